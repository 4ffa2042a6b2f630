"""Where raw chunks differ from what their array's description suggests."""

import ctypes
import itertools
import subprocess
import sys
import threading
import zlib

import h5py
import numpy as np
import pytest

from streams.datasets.sharing import Pace, Threads
from streams.formats.hdf5.readers.filters import fletcher32
from streams.formats.hdf5.store import open_hdf5
from tests.formats.hdf5.helpers import flip_a_bit, numbered, numbers, write, write_fuel

ROWS = numbered(25, 7, dtype="i4")
heights = pytest.mark.parametrize("height", [2, 10], ids=["few rows", "many rows"])


def assert_reads_as_h5py(path):
    with h5py.File(path) as file:
        expected = file["features"][()]
    rows = np.random.default_rng(0).permutation(len(expected))
    np.testing.assert_array_equal(open_hdf5(path).read(rows)["features"], expected[rows])
    return expected


def create(file, creation):
    space = h5py.h5s.create_simple(ROWS.shape)
    h5py.h5d.create(file.id, b"features", h5py.h5t.STD_I32LE, space, creation)
    file["features"][:] = ROWS


@heights
@pytest.mark.parametrize(
    "order", list(itertools.permutations(["deflate", "shuffle", "fletcher32"]))
)
def test_filters_are_undone_in_the_reverse_of_the_files_own_order(tmp_path, height, order):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk((height, 3))
    for name in order:
        getattr(creation, f"set_{name}")()
    with h5py.File(tmp_path / "order.h5", "w") as file:
        create(file, creation)
    np.testing.assert_array_equal(assert_reads_as_h5py(tmp_path / "order.h5"), ROWS)


@heights
def test_a_chunk_may_skip_some_filters(tmp_path, height):
    path = tmp_path / "mask.h5"
    write(path, {"features": ROWS}, chunks=(height, 7), shuffle=True, compression="gzip")
    with h5py.File(path, "r+") as file:
        put = file["features"].id.write_direct_chunk
        put((0, 0), zlib.compress(ROWS[:height].tobytes()), filter_mask=0b01)
        put((10, 0), ROWS[10 : 10 + height].tobytes(), filter_mask=0b11)
    np.testing.assert_array_equal(open_hdf5(path).whole("features"), ROWS)


@heights
@pytest.mark.parametrize("fill", [None, -3])
@pytest.mark.parametrize("written", [slice(10, 13), slice(0, 0)])
def test_chunks_never_written_hold_the_fill_value(tmp_path, height, fill, written):
    with h5py.File(tmp_path / "holes.h5", "w") as file:
        options = {"chunks": (height, 4), "compression": "gzip", "fillvalue": fill}
        file.create_dataset("features", ROWS.shape, ">i4", **options)[written] = ROWS[written]
    assert assert_reads_as_h5py(tmp_path / "holes.h5")[24, 6] == (fill or 0)


@heights
@pytest.mark.parametrize("name", ["deflate", "shuffle"])
def test_edge_chunks_may_be_unfiltered_without_saying_so(tmp_path, height, name):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk((height, 4))
    getattr(creation, f"set_{name}")()
    # h5py has no call for H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS.
    assert ctypes.CDLL(h5py.defs.__file__).H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2) >= 0
    with h5py.File(tmp_path / "edges.h5", "w", libver="latest") as file:
        create(file, creation)
    np.testing.assert_array_equal(assert_reads_as_h5py(tmp_path / "edges.h5"), ROWS)


@heights
@pytest.mark.parametrize("maxshape", [(25, None), (None, 7), (None, None), (40, 30), (None, 30)])
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_arrays_that_can_grow_read_right_in_every_index(tmp_path, height, maxshape, libver):
    with h5py.File(tmp_path / "grows.h5", "w", libver=libver) as file:
        file.create_dataset("features", data=ROWS, chunks=(height, 3), maxshape=maxshape)
    assert_reads_as_h5py(tmp_path / "grows.h5")


@heights
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_chunks_behind_a_user_block_are_found(tmp_path, height, compression):
    with h5py.File(tmp_path / "block.h5", "w", userblock_size=512) as file:
        rows = np.concatenate([np.zeros((200, 7), "i4"), ROWS])
        file.create_dataset("features", data=rows, chunks=(height, 7), compression=compression)
    assert_reads_as_h5py(tmp_path / "block.h5")


@heights
def test_elements_that_are_arrays_add_their_axes(tmp_path, height):
    with h5py.File(tmp_path / "atoms.h5", "w") as file:
        options = {"chunks": (height, 2), "shuffle": True, "compression": "gzip"}
        file.create_dataset("features", (25, 3), (">f4", (5,)), **options)[:] = numbered(25, 3, 5)
    assert assert_reads_as_h5py(tmp_path / "atoms.h5").shape == (25, 3, 5)


@pytest.mark.parametrize(
    "data", [b"\0\0\0\0", b"\xff\xff", b"\xff" * 9999, b"\x01", b"abcde" * 999]
)
def test_the_checksum_equals_hdf5s_where_a_sum_is_a_multiple_of_65535(tmp_path, data):
    values = np.frombuffer(data, "u1")
    write(tmp_path / "sum.h5", {"x": values}, chunks=values.shape, fletcher32=True)
    with h5py.File(tmp_path / "sum.h5") as file:
        _, stored = file["x"].id.read_direct_chunk((0,))
    assert fletcher32(data) == int.from_bytes(stored[-4:], "little")


@pytest.mark.parametrize(
    "storage",
    [{"compression": "gzip"}, {"fletcher32": True}, {"compression": "lzf", "fletcher32": True}],
)
@pytest.mark.parametrize(
    ("height", "rows"), [(1, "row 10 "), (2, "rows 10 to 11"), (10, "10 to 19")]
)
def test_a_damaged_chunk_is_named_with_its_source_and_rows(tmp_path, storage, height, rows):
    path = write(tmp_path / "bad.h5", {"X": ROWS}, chunks=(height, 7), **storage)
    flip_a_bit(path, "X", (10, 0))
    with pytest.raises(OSError, match=f"'features'.*'X'.*bad.h5.*damaged.*{rows}"):
        open_hdf5(path).read(range(25))


@heights
def test_damage_in_one_split_leaves_the_others_readable(tmp_path, height):
    splits = {"train": (0, 10), "test": (10, 25)}
    path = tmp_path / "bad.h5"
    write_fuel(path, {"features": ROWS}, splits, chunks=(height, 7), compression="gzip")
    flip_a_bit(path, "features", (10, 0))
    assert numbers(open_hdf5(path).whole("features")) == list(range(10))


@heights
@pytest.mark.parametrize("size", [5, 5000])
def test_a_chunk_that_inflates_to_the_wrong_size_is_damaged(tmp_path, height, size):
    path = write(tmp_path / "short.h5", {"features": ROWS}, chunks=(height, 7), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["features"].id.write_direct_chunk((0, 0), zlib.compress(bytes(size)))
    with pytest.raises(OSError, match="damaged in rows 0 to"):
        open_hdf5(path).read([0])


@pytest.mark.parametrize("blocked", [False, True])
def test_a_plugin_is_loaded_when_needed_or_named_when_missing(tmp_path, blocked):
    import hdf5plugin

    path = write(tmp_path / "blosc.h5", {"features": ROWS}, **hdf5plugin.Blosc())
    code = (
        f"import sys; {blocked} and sys.modules.update(hdf5plugin=None)\n"
        "from streams.formats.hdf5.store import open_hdf5\n"
        "dataset = open_hdf5(sys.argv[1]); print(dataset.read([7])['features'][0, 0])"
    )
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    if blocked:
        message = done.stderr.splitlines()[-1]
        assert all(word in message for word in ("OSError", "blosc (32001)", "install hdf5plugin"))
    else:
        assert done.stdout == "7\n"


def test_an_unknown_filter_is_refused_when_the_file_opens(tmp_path):
    with h5py.File(tmp_path / "odd.h5", "w") as file:
        options = {"compression": 499, "allow_unknown_filter": True}
        file.create_dataset("features", (4, 2), "u1", chunks=(1, 2), **options)
    with pytest.raises(OSError, match=r"filter 499.*HDF5_PLUGIN_PATH"):
        open_hdf5(tmp_path / "odd.h5")


def test_a_failure_on_a_helper_thread_reaches_the_caller():
    threads, both_working, caller = Threads(), threading.Barrier(2), threading.current_thread()
    threads.count = 2

    def work(task):
        both_working.wait(30)
        if threading.current_thread() is not caller:
            raise OSError("on the helper")

    with pytest.raises(OSError, match="on the helper"):
        threads.each(work, [0, 1])


def test_decoding_threads_end_with_their_reader(tmp_path):
    path = write(tmp_path / "rows.h5", {"X": numbered(64, 2000)}, chunks=(1, 2000))
    before = set(threading.enumerate())
    read = open_hdf5(path).reader({"x": "features"})
    read(np.arange(64))
    started = set(threading.enumerate()) - before
    del read
    for thread in started:
        thread.join(30)
    assert not any(thread.is_alive() for thread in started)


def test_threads_are_used_while_they_are_faster_and_tried_again_later():
    pace = Pace()

    def share_threaded(cost_with_threads):
        choices = []
        for _ in range(5000):
            choices.append(pace.threaded())
            pace.record(choices[-1], cost_with_threads if choices[-1] else 1.0)
        return np.mean(choices)

    assert share_threaded(0.5) > 0.95
    assert share_threaded(8.0) < 0.01
    assert share_threaded(0.5) > 0.8
