"""Each format gives from a server what it gives from a disk, and fetches little else."""

import pickle

import numpy as np
import pytest
import webdataset

import streams
from streams.datasets.extents import extents_in

ROWS, WIDTH = 1200, 512
FEATURES = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
FEATURES[:, 0] = np.arange(ROWS)
TARGETS = np.arange(ROWS) % 3
THIRDS = np.split(np.arange(ROWS), 3)

WRITERS = {}


def writer(write):
    """`write` fills a folder, and returns the name or the pattern to open in it."""
    WRITERS[write.__name__] = write
    return write


@writer
def npy(folder):
    np.save(folder / "rows.npy", FEATURES)
    return "rows.npy"


@writer
def npy_folder(folder):
    np.save(folder / "X.npy", FEATURES.astype(">f4"))
    np.save(folder / "y.npy", TARGETS)
    return ""


@writer
def npy_glob(folder):
    for number, rows in enumerate(THIRDS):
        np.save(folder / f"part-{number}.npy", FEATURES[rows])
    return "part-*.npy"


@writer
def npz(folder):
    np.savez(folder / "rows.npz", X=FEATURES, y=TARGETS)
    return "rows.npz"


@writer
def tar(folder):
    for number, rows in enumerate(THIRDS):
        with webdataset.TarWriter(str(folder / f"shard-{number}.tar")) as shard:
            for row in rows.tolist():
                shard.write({"__key__": f"k{row}", "npy": FEATURES[row], "cls": row % 3})
    return "shard-{0..2}.tar"


@pytest.fixture(scope="module", params=WRITERS)
def written(request, tmp_path_factory, server):
    folder = tmp_path_factory.mktemp(request.param)
    name = WRITERS[request.param](folder)
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    return str(folder / name), f"{server.upload(request.param, folder)}/{name}", size


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for source in found:
        assert found[source].dtype == expected[source].dtype
        for row, other in zip(found[source], expected[source], strict=True):
            np.testing.assert_array_equal(row, other)


def test_rows_names_and_extents_are_those_of_a_local_copy(written, bucket):
    local, remote = streams.open_dataset(written[0]), bucket.open(written[1])
    assert (remote.spec, list(remote.names or ())) == (local.spec, list(local.names or ()))
    rows = np.array([ROWS - 1, 5, 700, 5, 0, 399, 400])
    for dataset in (remote, pickle.loads(pickle.dumps(remote))):
        assert_same(dataset.read(rows), local.read(rows))
    assert_same(remote.read([]), local.read([]))
    here, there = (dataset.stored_column("features") for dataset in (local, remote))
    assert there.is_remote() and not here.is_remote()
    np.testing.assert_equal(tuple(extents_in(there)), tuple(extents_in(here)))


def test_a_fetched_run_costs_its_own_bytes_and_is_then_taken_without_a_request(written, bucket):
    local, remote = streams.open_dataset(written[0]), bucket.open(written[1])
    column, rows = remote.stored_column("features"), np.array([449, 350, 400, 399, 350])
    column.fetched(350, 450)
    bucket.proxy.reset()
    takes = [own.fetched(350, 450) for own in (column, local.stored_column("features"))]
    assert 0 < bucket.proxy.nbytes < written[2] / 5
    bucket.proxy.reset()
    for take in takes:
        assert_same({"features": take(rows)}, local.read(rows, ["features"]))
    assert not bucket.proxy.requests


def test_layout_labels_and_names_are_fetched_once_on_a_machine(written, bucket):
    for _ in range(2):
        bucket.proxy.reset()
        dataset = bucket.open(written[1])
        list(dataset.names or ())
        if "targets" in dataset.spec:
            assert len(dataset.whole("targets")) == ROWS
    # All that is left is to ask for the ETags.
    assert {request.headers.get("range") for request in bucket.proxy.log} <= {None, "bytes=0-0"}
