"""Where a memory map would be slow or wrong."""

import mmap
import tracemalloc

import h5py
import numpy as np
import pytest

from streams.datasets import gathering
from streams.formats.hdf5.readers.mapped import without_read_ahead
from streams.formats.hdf5.store import open_hdf5
from tests.formats.hdf5.helpers import assert_fresh, numbered, numbers, write


def peak_of_a_batch(dataset):
    read = dataset.reader({"x": "features"})
    tracemalloc.start()
    try:
        batch = read(np.array([5, 1, 5]))["x"]
        return batch, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_misaligned_array_is_not_copied_for_a_batch(tmp_path):
    arrays = {"targets": np.zeros(4001, "u1"), "features": numbered(4001, 100)}
    with h5py.File(write(tmp_path / "odd.h5", arrays)) as file:
        assert file["features"].id.get_offset() % 4
    batch, peak = peak_of_a_batch(open_hdf5(tmp_path / "odd.h5"))
    assert numbers(batch) == [5, 1, 5]
    assert peak < 20_000
    assert_fresh(batch)


def test_a_field_of_a_table_is_not_copied_for_a_batch(tmp_path):
    table = np.zeros(4000, [("label", "u1"), ("image", ">f4", (100,))])
    table["image"] = numbered(4000, 100)
    batch, peak = peak_of_a_batch(open_hdf5(write(tmp_path / "table.h5", {"table": table})))
    assert numbers(batch) == [5, 1, 5]
    assert peak < 20_000
    assert_fresh(batch)


def test_an_array_behind_a_user_block_is_mapped_unless_it_was_never_written(tmp_path):
    with h5py.File(tmp_path / "block.h5", "w", userblock_size=1024) as file:
        file["features"] = numbered(6, 2)
        file.create_dataset("targets", (6,), "i4", fillvalue=7)
    dataset = open_hdf5(tmp_path / "block.h5")
    assert numbers(dataset.whole("features")) == list(range(6))
    assert dataset.whole("targets").tolist() == [7] * 6
    assert "never written" in dataset.storage("targets")


def twelve_bits():
    kind = h5py.h5t.STD_I16LE.copy()
    kind.set_precision(12)
    kind.set_offset(2)
    return kind, np.array([-5, 3, 2000], "i2")


def bfloat16():
    kind = h5py.h5t.IEEE_F32LE.copy()
    kind.set_fields(15, 7, 8, 0, 7)
    kind.set_precision(16)
    kind.set_size(2)
    return kind, np.array([1.5, -2, 256], "f4")


def space_padded():
    kind = h5py.h5t.C_S1.copy()
    kind.set_size(5)
    kind.set_strpad(h5py.h5t.STR_SPACEPAD)
    return kind, np.array([b"a", b"bc", b"defgh"])


@pytest.mark.parametrize("make", [twelve_bits, bfloat16, space_padded])
@pytest.mark.parametrize("chunk", [None, 1])
def test_a_type_that_numpy_lacks_is_converted_by_hdf5(tmp_path, make, chunk):
    kind, values = make()
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if chunk:
        creation.set_chunk((chunk,))
    with h5py.File(tmp_path / "odd.h5", "w") as file:
        h5py.h5d.create(file.id, b"features", kind, h5py.h5s.create_simple((3,)), creation)
        file["features"][:] = values
    dataset = open_hdf5(tmp_path / "odd.h5")
    assert dataset.whole("features").tolist() == values.tolist()
    assert "convert" in dataset.storage("features")


@pytest.mark.parametrize("chunks", [None, (1,), (10,)])
@pytest.mark.parametrize("base", ["i1", ">i4"])
def test_an_enum_keeps_its_names(tmp_path, chunks, base):
    names = {"cat": 0, "dog": 5}
    values = np.array([5, 0] * 5, h5py.enum_dtype(names, base))
    dataset = open_hdf5(write(tmp_path / "enum.h5", {"X": values, "y": values}, chunks=chunks))
    assert h5py.check_enum_dtype(dataset.spec["targets"].dtype) == names
    assert dataset.read([1, 0])["targets"].tolist() == [0, 5]


@pytest.mark.parametrize("shape", [(0, 3), (4, 0)])
def test_an_array_without_values_opens(tmp_path, shape):
    dataset = open_hdf5(write(tmp_path / "empty.h5", {"features": np.zeros(shape)}))
    assert dataset.whole("features").shape == shape


@pytest.mark.skipif(not hasattr(mmap, "MADV_WILLNEED"), reason="needs madvise")
def test_a_large_array_asks_for_the_pages_of_a_batch_and_no_others():
    asked = []

    class Watched(mmap.mmap):
        def madvise(self, advice, start, length):
            if advice == mmap.MADV_WILLNEED:
                asked.extend(range(start // mmap.PAGESIZE, -(-(start + length) // mmap.PAGESIZE)))
            super().madvise(advice, start, length)

    start, size = 100, mmap.PAGESIZE * 3 // 4
    mapping = Watched(-1, start + 400 * size)
    array = np.ndarray((400, size), "u1", mapping, start)
    rows = np.array([399, 3, 4, 200, 3, 0])
    assert len(without_read_ahead(gathering(array), mapping, start, array)(rows)) == 6
    needed = {(start + row * size + at) // mmap.PAGESIZE for row in rows for at in (0, size - 1)}
    assert sorted(asked) == sorted(needed)
