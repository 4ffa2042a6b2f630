"""One contract, held against h5py, for the reader of every storage layout."""

import multiprocessing
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.formats.hdf5.store import open_hdf5
from tests.formats.hdf5.helpers import assert_fresh, numbered, numbers, write, write_fuel

ROWS = numbered(50, 3, 700)


def stored_with(**storage):
    return lambda file, folder: file.create_dataset("features", data=ROWS, **storage)


def compact(file, folder):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_layout(h5py.h5d.COMPACT)
    file.create_dataset("features", data=ROWS[:, :, :5], dcpl=creation)


def external_storage(file, folder):
    file.create_dataset("features", data=ROWS, external=[(folder / "raw", 8, ROWS.nbytes)])


def external_link(file, folder):
    write(folder / "other.h5", {"padding": np.zeros(999), "inner/rows": ROWS})
    file["features"] = h5py.ExternalLink("other.h5", "inner/rows")


def virtual(**storage):
    def make(file, folder):
        layout = h5py.VirtualLayout(ROWS.shape, ROWS.dtype)
        for name, part in {"a.h5": slice(0, 20), "b.h5": slice(20, 50)}.items():
            write(folder / name, {"rows": ROWS[part]}, **storage)
            layout[part] = h5py.VirtualSource(name, "rows", ROWS[part].shape)
        file.create_virtual_dataset("features", layout)

    return make


GZIP = {"compression": "gzip"}
# name: (what makes it, the memory budget in MB, the reader)
LAYOUTS = {
    "contiguous": (stored_with(), 64, "memory map"),
    "contiguous, large": (stored_with(), 0, "memory map.*without read-ahead"),
    "big-endian": (stored_with(dtype=">f8"), 64, "memory map"),
    "a row to a chunk": (stored_with(chunks=(1, 3, 700)), 64, "raw chunks"),
    "a row to a gzip chunk": (stored_with(chunks=(1, 3, 700), **GZIP), 64, "raw chunks"),
    "a row to a gzip chunk, large": (stored_with(chunks=(1, 3, 700), **GZIP), 0, "raw chunks"),
    "few rows, all filters": (
        stored_with(chunks=(4, 2, 300), shuffle=True, fletcher32=True, **GZIP),
        64,
        "raw chunks.*4 rows",
    ),
    "few rows, lzf": (stored_with(chunks=(2, 3, 700), compression="lzf"), 64, "h5py.*lzf"),
    "few rows, zstd": (stored_with(chunks=(1, 3, 700), **hdf5plugin.Zstd()), 64, "h5py.*zstd"),
    "many rows": (stored_with(chunks=(16, 2, 64), **GZIP), 64, "once into memory.*16 rows"),
    "many rows, large": (stored_with(chunks=(16, 2, 64), **GZIP), 0, "disk cache"),
    "many rows, blosc": (stored_with(chunks=(16, 2, 64), **hdf5plugin.Blosc()), 64, "memory"),
    "many rows, lzf, large": (stored_with(chunks=(16, 2, 64), compression="lzf"), 0, "disk cache"),
    "compact": (compact, 64, "h5py.*compact"),
    "external storage": (external_storage, 64, "h5py.*external"),
    "external link": (external_link, 64, "memory map"),
    "virtual": (virtual(), 64, "h5py.*virtual"),
    "virtual, many rows": (virtual(chunks=(10, 1, 700), **GZIP), 64, "once into memory"),
}


@pytest.fixture(params=LAYOUTS)
def case(request, tmp_path, monkeypatch):
    """A dataset in one layout, its features as h5py reads them, and the reader it should get."""
    make, budget, reader = LAYOUTS[request.param]
    monkeypatch.setenv("STREAMS_MEMORY_MB", str(budget))
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file["targets"] = np.arange(50, dtype="u1")
        make(file, tmp_path)
    with h5py.File(tmp_path / "rows.h5") as file:
        expected = file["features"][()]
    return open_hdf5(tmp_path / "rows.h5"), expected, reader


def test_the_reader_suits_the_layout_and_says_why(case):
    dataset, _, reader = case
    assert re.search(reader, dataset.storage("features"))
    assert "since" in dataset.storage("features")
    assert dataset.on_disk


def test_rows_come_in_the_order_asked_with_repeats_and_sources_aligned(case):
    batch = case[0].read([5, 1, 5, 3])
    assert numbers(batch["features"]) == batch["targets"].tolist() == [5, 1, 5, 3]


@pytest.mark.parametrize(
    "rows", [[], [49], range(50), np.random.default_rng(0).integers(50, size=99)]
)
def test_rows_equal_the_ones_that_h5py_reads(case, rows):
    dataset, expected, _ = case
    batch = dataset.read(rows)["features"]
    np.testing.assert_array_equal(batch, expected[list(rows)])
    assert (batch.shape[1:], batch.dtype) == (expected.shape[1:], dataset.spec["features"].dtype)
    assert_fresh(batch)


def test_changing_a_batch_changes_nothing_else(case):
    dataset, expected, _ = case
    batch = dataset.read([7, 7])["features"]
    batch[0] = -1
    np.testing.assert_array_equal(batch[1], expected[7])
    np.testing.assert_array_equal(dataset.read([7])["features"][0], expected[7])


def test_a_pickle_holds_no_rows_and_reads_the_same(case):
    dataset, expected, _ = case
    dataset.read(range(50))
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 4000
    np.testing.assert_array_equal(pickle.loads(pickled).whole("features"), expected)


def test_threads_may_share_a_reader(case):
    dataset, expected, _ = case
    read = dataset.reader({"x": "features"})
    requests = np.random.default_rng(0).integers(50, size=(8, 30))
    with ThreadPoolExecutor(4) as threads:
        for rows, batch in zip(requests, threads.map(read, requests), strict=True):
            np.testing.assert_array_equal(batch["x"], expected[rows])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*:RuntimeWarning")
def test_forked_workers_read_right_after_the_parent_has_read(case):
    dataset, expected, _ = case
    inherited = dataset.reader({"features": "features"})
    inherited(np.arange(50))

    def work(seed):
        for rows in np.random.default_rng(seed).integers(50, size=(3, 40)):
            for read in (inherited, dataset.read):
                assert (read(rows)["features"] == expected[rows]).all()

    workers = [multiprocessing.get_context("fork").Process(target=work, args=(n,)) for n in (1, 2)]
    for worker in workers:
        worker.daemon = True
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0, 0]


DTYPES = [
    *(order + code for order in "<>" for code in ("i2", "u4", "i8", "f2", "f4", "f8", "c8")),
    *("u1", "?", "S3"),
    [("a", ">i2"), ("b", "<f4", (2,))],
]


@st.composite
def stored_arrays(draw):
    shape = (draw(st.integers(1, 40)), *draw(st.lists(st.integers(1, 7), max_size=3)))
    storage = {}
    if draw(st.integers(0, 5)):
        storage = {
            "chunks": tuple(draw(st.integers(1, size)) for size in shape),
            "compression": draw(st.sampled_from([None, "gzip", "gzip", "lzf"])),
            "shuffle": draw(st.booleans()),
            "fletcher32": draw(st.booleans()),
        }
    start = draw(st.integers(0, shape[0] - 1))
    window = start, draw(st.integers(start + 1, shape[0]))
    return shape, np.dtype(draw(st.sampled_from(DTYPES))), storage, window


@settings(max_examples=200)
@given(stored_arrays(), st.sampled_from(["0", "64"]), st.integers(0, 2**16))
def test_any_dtype_chunk_shape_and_filters_read_as_in_h5py(tmp_path_factory, stored, budget, seed):
    shape, dtype, storage, (start, stop) = stored
    random = np.random.default_rng(seed)
    path = tmp_path_factory.mktemp("any") / "rows.h5"
    values = random.integers(0, 100, shape).astype(dtype)
    write_fuel(path, {"features": values}, {"train": (start, stop)}, **storage)
    rows = random.integers(stop - start, size=12)
    with pytest.MonkeyPatch.context() as patch, h5py.File(path) as file:
        patch.setenv("STREAMS_MEMORY_MB", budget)
        batch = open_hdf5(path).read(rows)["features"]
        np.testing.assert_array_equal(batch, file["features"][start:stop][rows])
    assert batch.dtype == dtype.newbyteorder("=")
    assert_fresh(batch)


@pytest.mark.parametrize("storage", [{"compression": "lzf", "chunks": (8, 2)}, {"dtype": "f2"}])
def test_a_long_list_of_rows_takes_few_calls_to_h5py(tmp_path, monkeypatch, storage):
    path = write(tmp_path / "long.h5", {"features": numbered(200_000, 2) % 2048}, **storage)
    calls, read = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *args: calls.append(1) or read(*args))
    batch = open_hdf5(path).read(range(0, 200_000, 2))["features"]
    np.testing.assert_array_equal(batch[:, 0], np.arange(0, 200_000, 2) % 2048)
    assert len(calls) <= 2
