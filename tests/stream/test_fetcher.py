"""Fetching blocks ahead: from a server, and from local files."""

import gc
import io
import itertools
import pickle
import subprocess
import sys
import tarfile
import threading
import time
import tracemalloc
from collections import Counter

import h5py
import numpy as np
import pytest
from PIL import Image

import streams
from streams import transforms
from streams.formats.encoded import EncodedColumn
from streams.formats.local import StoredFile
from streams.formats.remote import RemoteError
from streams.sampling import by_block, weighted
from streams.schemes.orders import Sequential

KIB = 1 << 10
COUNT, WIDTH = 4096, 256  # 64 blocks of 64 rows.
SIZE, BLOCK, WINDOW = COUNT * WIDTH * 4, 64 * KIB, 512 * KIB
ROWS = np.arange(COUNT, dtype="float32")[:, None].repeat(WIDTH, 1)
LABELED = {"features": ROWS[:20], "targets": np.arange(20) % 2}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    np.save(path := tmp_path_factory.mktemp("pool") / "pool.npy", ROWS)
    return path


@pytest.fixture
def remote(server, proxy, local, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))

    def opened(path=local):
        options = proxy.storage_options | {"retry_config": {"max_retries": 0}}
        address = server.upload(f"fetcher/{tmp_path.name}/{path.name}", path)
        dataset = streams.open_dataset(address, storage_options=options)
        proxy.reset()
        return dataset

    return opened


def experiment(pool, window=WINDOW, **options):
    options = {"batch_size": 4, "unlabeled_batch_size": 64, "with_rows": True} | options
    sampling = window and by_block(window)
    return streams.semi_supervised(LABELED, unlabeled=pool, unlabeled_sampling=sampling, **options)


def rows_of(batches):
    """The rows of each batch, whose features must be theirs."""
    found = []
    for batch in batches:
        rows, features = batch["rows_unlabeled"], batch["features_unlabeled"]
        assert np.array_equal(np.asarray(features), ROWS[np.asarray(rows)])
        found.append(rows.tolist())
    return found


def settle():
    """Wait until no block is being fetched."""
    while any(
        frame.f_code.co_name != "wait" or frame.f_back.f_code.co_name != "wait_for"
        for thread in threading.enumerate()
        if thread.name == "streams-fetcher" and (frame := sys._current_frames().get(thread.ident))
    ):
        time.sleep(0.01)


def ranges(proxy):
    return Counter(request.headers["range"] for request in proxy.log)


@pytest.mark.parametrize(
    "loading", [{}, {"workers": 2}, {"workers": 2, "processes": "fork"}], ids=str
)
def test_ranks_fetch_only_their_own_blocks_and_give_the_batches_of_memory(remote, proxy, loading):
    pool, expected = remote(), rows_of(experiment({"features": ROWS}).train)
    parts = []
    for rank in range(2):
        with experiment(pool, rank=rank, world_size=2, **loading).train as train:
            parts.append(rows_of(train))
    settle()
    assert [a + b for a, b in zip(*parts, strict=True)] == expected
    # Each rank has also begun the next epoch.
    assert SIZE <= proxy.nbytes <= SIZE + 2 * WINDOW + 2 * BLOCK
    assert proxy.requests == proxy.nbytes // BLOCK


def write_hdf5(path, **layout):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", data=ROWS, **layout)


def write_parquet(path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    column = arrow.FixedSizeListArray.from_arrays(ROWS.ravel(), WIDTH)
    parquet.write_table(arrow.table({"features": column}), path, row_group_size=100)


def write_zarr(path):
    group = pytest.importorskip("zarr").open_group(str(path), mode="w")
    group.zeros(name="features", shape=ROWS.shape, chunks=(50, WIDTH), dtype="f4")[:] = ROWS


WRITERS = {
    "plain.h5": write_hdf5,
    "chunks.h5": lambda path: write_hdf5(path, chunks=(50, WIDTH), compression="gzip"),
    "pool.parquet": write_parquet,
    "pool.zarr": write_zarr,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_same_batches_from_a_server_and_from_a_local_copy(
    remote, proxy, tmp_path, name
):
    WRITERS[name](path := tmp_path / name)
    ours, theirs = experiment(remote(path)), experiment(path)
    assert rows_of(ours.train) == rows_of(theirs.train) and proxy.requests < 150
    state = ours.train.state_dict()
    assert state.pop("objects") and state == theirs.train.state_dict()


def test_spawned_workers_mixed_and_a_cache_give_the_rows_of_a_remote_pool(remote, proxy):
    pool, expected = remote(), rows_of(experiment({"features": ROWS}).train)
    assert rows_of(experiment(pool, workers=1, processes="spawn").train) == expected
    assert proxy.requests < 100
    mixed = np.concatenate([batch["features"][:, 0] for batch in experiment(pool).mixed])
    assert sorted(mixed) == sorted([*range(20), *range(COUNT)])
    cached = experiment(pool, cache=True).train
    settle()
    proxy.reset()
    assert rows_of(cached) == expected and not proxy.requests


def test_the_report_reads_only_a_sample_of_a_remote_pool(remote, proxy, monkeypatch):
    monkeypatch.setattr("streams.report.facts._SAMPLE_BYTES", SIZE // 4)
    facts = experiment(remote()).report().to_dict()
    low, high = facts["sources"]["pool"]["features"]["range"]
    assert low < 300 and high > COUNT - 300 and proxy.nbytes < SIZE // 2 and proxy.requests < 100


def test_pytorchs_workers_fetch_nothing_themselves(remote, proxy):
    adapter = pytest.importorskip("streams.adapters.torch")
    expected, train = rows_of(experiment({"features": ROWS}).train), experiment(remote()).train
    assert rows_of(adapter.dataloader(train, num_workers=2)) == expected
    assert proxy.requests <= (SIZE + 2 * WINDOW) // BLOCK


def test_the_next_epoch_is_ready_before_its_loop_begins(remote, proxy):
    train, expected = experiment(remote()).train, experiment({"features": ROWS}).train
    assert rows_of(train) == rows_of(expected)
    settle()
    proxy.faults = lambda request: "503"
    assert rows_of([next(iter(train))]) == rows_of([next(iter(expected))])


def test_a_loop_that_pauses_has_fetched_no_more_than_two_windows(remote, proxy):
    batches = iter(experiment(remote()).train)
    for _ in range(3):
        next(batches)
    settle()
    assert WINDOW < proxy.nbytes <= 2 * WINDOW


def test_a_local_file_is_read_by_blocks_within_a_bound_on_memory(local, monkeypatch):
    reads, read = [], StoredFile.read
    monkeypatch.setattr(StoredFile, "read", lambda *at: reads.append(at[2]) or read(*at))
    train, expected = (experiment(pool, WINDOW // 2).train for pool in (local, {"features": ROWS}))
    assert rows_of(train) == rows_of(expected)
    assert set(reads) == {BLOCK} and SIZE <= sum(reads) <= SIZE + WINDOW
    tracemalloc.start()
    held = []
    for _ in train:
        settle()
        large = tracemalloc.take_snapshot().traces if train.step % 16 == 0 else ()
        held.append(sum(0 <= trace.size - BLOCK < 100 for trace in large))
    tracemalloc.stop()
    assert 4 < max(held) <= WINDOW // BLOCK + 4  # The others are batches, of the same size.


def test_a_failed_fetch_raises_at_its_own_step_and_the_state_resumes_exactly(remote, proxy):
    pool, expected = remote(), rows_of(experiment({"features": ROWS}).train)
    broken = expected[40][0] // 64
    due = next(step for step, rows in enumerate(expected) if broken in np.array(rows) // 64)
    start = f"bytes={128 + broken * BLOCK}-"
    for workers in (0, 2):
        proxy.faults = lambda request: "503" if request.headers["range"].startswith(start) else None
        train, seen = experiment(pool, workers=workers).train, []
        with pytest.raises(RemoteError, match=r"pool\.npy could not be reached"):
            for batch in train:
                seen += rows_of([batch])
        assert len(seen) == train.step == due
        proxy.faults = lambda request: None
        train.load_state_dict(train.state_dict())
        assert seen + rows_of(train) == expected


def test_batch_at_fetches_only_its_rows_and_a_seek_only_a_window(remote, proxy):
    train = experiment(remote(), unlabeled_batch_size=2).train
    expected = rows_of([experiment({"features": ROWS}, unlabeled_batch_size=2).train.batch_at(999)])
    assert rows_of([train.batch_at(999)]) == expected and proxy.nbytes < BLOCK
    batches = iter(train)
    next(batches)
    settle()
    proxy.reset()
    train.seek(999)
    assert rows_of([next(batches)]) == expected
    settle()
    assert proxy.nbytes <= 2 * WINDOW


@pytest.mark.parametrize("steps_per_epoch", [None, 7])
def test_short_batches_top_ups_and_loops_left_early_change_no_batch(local, steps_per_epoch):
    options = {"batch_size": 3, "unlabeled_batch_size": 300, "steps_per_epoch": steps_per_epoch}
    for rank in (0, 2):
        ours, theirs = (
            experiment(pool, rank=rank, world_size=3, workers=1, **options).train
            for pool in (local, {"features": ROWS})
        )
        for most in (None, 3, None, None):
            assert rows_of(itertools.islice(ours, most)) == rows_of(itertools.islice(theirs, most))


def test_a_remote_pool_is_read_by_block_and_one_that_fits_is_fetched_once(remote, proxy):
    data = experiment(remote(), None)
    assert data.train.state_dict()["unlabeled_sampling"] == f"by_block(window={2 << 30})"
    expected = experiment({"features": ROWS}, None).train
    for _ in range(2):
        assert rows_of(data.train) == rows_of(expected)
    assert proxy.nbytes == SIZE
    assert rows_of(pickle.loads(pickle.dumps(data.train))) == rows_of(expected)


def test_another_order_of_a_remote_pool_is_kept_if_it_fits_and_else_fetched_by_step(
    remote, proxy, monkeypatch
):
    def first_batches(pool):
        sampling = weighted(np.arange(COUNT))
        options = {"batch_size": 4, "with_rows": True, "unlabeled_sampling": sampling}
        train = streams.semi_supervised(LABELED, unlabeled=pool, **options).train
        found = rows_of(itertools.islice(train, 3))
        settle()
        return found

    pool, expected = remote(), first_batches({"features": ROWS})
    assert first_batches(pool) == expected and proxy.nbytes == SIZE
    proxy.reset()
    monkeypatch.setenv("STREAMS_MEMORY_MB", "1")
    assert first_batches(pool) == expected and proxy.nbytes < SIZE // 20


@pytest.fixture
def whole(remote, tmp_path):
    np.savez(path := tmp_path / "whole.npz", features=ROWS, targets=np.arange(COUNT) % 2)
    return remote(path)


def test_labeled_and_held_out_rows_are_fetched_once_and_alone(whole, proxy):
    data = streams.semi_supervised(whole, labeled=10, valid=10, batch_size=5, with_rows=True)
    proxy.reset()
    for batch in itertools.chain(*[itertools.islice(data.labels_only, 9), data.valid] * 2):
        assert np.array_equal(batch["features_labeled"], ROWS[batch["rows_labeled"]])
    assert set(ranges(proxy).values()) == {1} and proxy.nbytes < SIZE // 20


def test_labeled_rows_beyond_the_budget_get_a_warning_unless_they_go_by_block(whole, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "1")
    with pytest.warns(UserWarning, match=r"labeled_sampling=sampling\.by_block"):
        streams.semi_supervised(whole)
    data = streams.semi_supervised(whole, labeled_sampling=by_block(WINDOW), with_rows=True)
    for batch in itertools.islice(data.labels_only, 50):
        assert np.array_equal(batch["features_labeled"], ROWS[batch["rows_labeled"]])
    assert not data.doubts


def test_rows_in_order_are_read_ahead_once_and_not_past_the_end(remote, proxy, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "1")
    data = experiment(remote(), valid_batch_size=100)
    assert np.concatenate(rows_of(data.in_order())).tolist() == list(range(COUNT))
    settle()
    assert (proxy.nbytes, proxy.requests) == (SIZE, SIZE // (512 * KIB))


@pytest.mark.parametrize("split", ["train", "valid"])
@pytest.mark.parametrize("endless", [False, True])
def test_ranks_that_read_in_order_skip_each_others_blocks(
    remote, proxy, monkeypatch, split, endless
):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "1")
    pool, rows, found = remote(), np.arange(5, COUNT), []
    stream = streams.Stream(pool, Sequential(rows, 1500))
    loader = streams.Loader(stream, split=split, steps_per_epoch=3 if endless else None)
    for rank in range(3):
        found += [batch["features"][:, 0] for batch in loader.shard(rank, 3)]
    assert set(np.concatenate(found)) == set(rows)
    assert split == "train" or endless or proxy.nbytes < 1.6 * SIZE


def test_truth_that_is_never_read_is_never_fetched(remote, proxy, tmp_path):
    np.savez(path := tmp_path / "pairs.npz", features=ROWS[:, :64], targets=np.hstack([ROWS] * 8))
    pool = remote(path)
    stream = streams.Stream(pool, by_block().scheme(pool, 512))
    assert len(list(streams.Loader(streams.combine(None, stream)))) == 8
    assert proxy.nbytes == SIZE // 4


def test_images_reach_the_workers_as_their_files_bytes(remote, proxy, tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (96, 40, 40, 3), "uint8")
    with tarfile.open(path := tmp_path / "pool.tar", "w") as tar:
        for number, pixels in enumerate(noise):
            Image.fromarray(pixels).save(file := io.BytesIO(), "png")
            member = tarfile.TarInfo(f"{number:03}.png")
            member.size = file.tell()
            tar.addfile(member, io.BytesIO(file.getvalue()))
    pool, threads, decoded = remote(path), set(), EncodedColumn.decoded
    monkeypatch.setattr(
        EncodedColumn,
        "decoded",
        lambda *given: threads.add(threading.current_thread().name) or decoded(*given),
    )
    twice = streams.open_dataset([pool, streams.open_dataset(path)])
    rows = streams.datasets.Subset(twice, np.arange(1, 191))
    for dataset, shift in ((pool, 0), (rows, 1)):
        scheme = by_block(128 * KIB).scheme(dataset, 8)
        loader, threads = streams.Loader(streams.Stream(dataset, scheme), workers=1), set()
        order = scheme.plan(streams.stream.origins.Run().key("order"), 0, len(loader)).rows
        images = np.stack([image for batch in loader for image in batch["features"]])
        assert np.array_equal(images.transpose(0, 2, 3, 1), noise[(order + shift) % 96])
        assert threads == {"streams-worker"}


def test_sparse_rows_stay_sparse_until_their_step(tmp_path, monkeypatch):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.random(3000, 2000, 0.02, "csr", "float32", 0)
    with h5py.File(path := tmp_path / "cells.h5ad", "w") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
    pool = streams.open_dataset(path)
    scheme = by_block(256 * KIB).scheme(pool, 10)
    loader = streams.Loader(streams.Stream(pool, scheme))
    order = scheme.plan(streams.stream.origins.Run().key("order"), 0, 300).rows.reshape(300, 10)
    tracemalloc.start()
    for rows, batch in zip(order, loader, strict=True):
        assert np.array_equal(batch["features"], matrix[rows].toarray())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 2000  # A quarter of the dense rows, as a window is of the file.


def test_a_fit_reads_a_fixed_sample_that_a_local_copy_shares(remote, proxy, local, monkeypatch):
    monkeypatch.setattr("streams.experiment.loaders._FITTED_BYTES", SIZE // 4)
    fits = [
        experiment(pool, transform=transforms.Normalize(), rank=rank, world_size=2, seed=rank)
        for rank, pool in enumerate([remote(), local])
    ]
    assert SIZE // 8 < proxy.nbytes < SIZE // 3
    ours, theirs = (next(iter(data.in_order()))["features_unlabeled"] for data in fits)
    assert np.array_equal(ours, theirs)
    assert ours[0, 0] == pytest.approx(-ROWS.mean() / ROWS.std(), rel=0.1)


def test_a_dropped_loader_leaves_no_thread_and_an_open_one_lets_python_exit(remote, proxy):
    batches = iter(experiment(remote()).train)
    next(batches)
    del batches
    gc.collect()
    for thread in threading.enumerate():
        if thread.name == "streams-fetcher":
            thread.join(20)
            assert not thread.is_alive()
    program = f"""
import streams
from streams.schemes.orders import Sequential
pool = streams.open_dataset({proxy.url + proxy.log[0].target!r})
order = Sequential(len(pool), 1)
batches = iter(streams.Loader(streams.Stream(pool, order)))
print(next(batches)["features"].shape)
"""
    proxy.faults = lambda request: "stall" if first_byte(request) > SIZE // 2 else None
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=25)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"(1, 256)\n", b"")


def first_byte(request):
    return int(request.headers["range"].removeprefix("bytes=").partition("-")[0])
