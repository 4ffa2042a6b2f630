"""Decoding once: in memory, or in a copy on disk that processes share."""

import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

from streams.formats.hdf5.readers import decoded
from streams.formats.hdf5.store import open_hdf5
from tests.formats.hdf5.helpers import numbered, numbers, write


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    return tmp_path / "cache" / "decoded"


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "rows.h5", {"X": numbered(40, 6)}, chunks=(20, 2), compression="gzip")


@pytest.fixture
def decodings(monkeypatch):
    """The path of each array that is decoded."""
    paths, decode = [], decoded.decode_into

    def counted(out, array, *rest):
        paths.append(array.path)
        decode(out, array, *rest)

    monkeypatch.setattr(decoded, "decode_into", counted)
    return paths


def copies(cache):
    return [file for file in cache.iterdir() if file.suffix != ".lock"]


def reading(path, before_decoding):
    """Start a process that reads row 33, and runs a line of code if it has to decode."""
    code = (
        "import os, sys, time\n"
        "from streams.formats.hdf5.store import open_hdf5\n"
        "from streams.formats.hdf5.readers import decoded\n"
        "decode = decoded.decode_into\n"
        f"def watched(out, *rest): {before_decoding}; decode(out, *rest)\n"
        "decoded.decode_into = watched\n"
        "print(int(open_hdf5(sys.argv[1]).read([33])['features'][0, 0]))"
    )
    return subprocess.Popen([sys.executable, "-c", code, path], stdout=subprocess.PIPE, text=True)


def test_a_source_is_decoded_once_and_only_when_it_is_read(tmp_path, decodings):
    arrays = {"X": numbered(40, 6), "y": np.arange(40)}
    dataset = open_hdf5(write(tmp_path / "rows.h5", arrays, compression="gzip"))
    assert decodings == []
    dataset.whole("targets")
    assert decodings == ["y"]
    dataset.read([3]), dataset.read([39])
    assert decodings == ["y", "X"]


def test_later_openings_and_pickles_use_the_copy(path, cache, decodings):
    dataset = open_hdf5(path)
    for reader in (dataset, open_hdf5(path), pickle.loads(pickle.dumps(dataset))):
        assert numbers(reader.read([33, 2])["features"]) == [33, 2]
    assert (decodings, len(copies(cache))) == (["X"], 1)


def test_a_changed_file_gets_a_new_copy_in_place_of_the_old(path, cache, tmp_path):
    open_hdf5(path).read([0])
    arrays = {"X": numbered(40, 6, start=100)}
    os.replace(write(tmp_path / "new.h5", arrays, chunks=(20, 2), compression="gzip"), path)
    assert numbers(open_hdf5(path).read([1])["features"]) == [101]
    assert len(copies(cache)) == 1


@pytest.mark.parametrize("damage", ["emptied", "cut off"])
def test_a_lost_copy_is_made_again(path, cache, damage):
    dataset = open_hdf5(path)
    dataset.read([0])
    if damage == "emptied":
        shutil.rmtree(cache)
    else:
        os.truncate(copies(cache)[0], 10)
    for reader in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert numbers(reader.read([39])["features"]) == [39]


def test_of_processes_that_start_together_one_decodes(path, cache):
    processes = [reading(path, "print('decoding'); time.sleep(1)") for _ in range(2)]
    assert sorted(process.communicate()[0] for process in processes) == ["33\n", "decoding\n33\n"]


def test_a_process_killed_while_decoding_leaves_nothing_that_is_read(path, cache):
    killed = reading(path, "out[:] = -1; os.kill(os.getpid(), 9)")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    assert numbers(open_hdf5(path).read([33])["features"]) == [33]
    assert len(copies(cache)) == 1


def test_a_full_disk_is_named_and_leaves_no_copy(path, cache, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.raises(OSError, match=r"decoded copy.*No space left.*STREAMS_CACHE"):
        open_hdf5(path).read([0])
    assert copies(cache) == []


@pytest.mark.parametrize("chunks", [None, (1, 2500), (500, 50)])
def test_a_file_ten_times_the_budget_is_read_within_it(tmp_path, cache, monkeypatch, chunks):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "8")
    monkeypatch.setattr("streams.datasets.sharing.thread_count", lambda: 2)
    rows = np.broadcast_to(np.arange(8400, dtype="f4")[:, None], (8400, 2500))
    path = write(tmp_path / "large.h5", {"X": rows}, chunks=chunks)
    tracemalloc.start()
    try:
        dataset = open_hdf5(path)
        for wanted in np.random.default_rng(0).permutation(8400).reshape(-1, 50)[:20]:
            assert numbers(dataset.read(wanted)["features"]) == wanted.tolist()
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
        shutil.rmtree(tmp_path)


def test_a_new_version_of_the_same_size_and_time_gets_a_new_copy(path, cache):
    storage = {"chunks": (20, 2), "fletcher32": True}
    for start in (0, 100):
        write(path, {"X": numbered(40, 6, start=start)}, **storage)
        os.utime(path, (1000, 1000))
        assert numbers(open_hdf5(path).read([33])["features"]) == [start + 33]
        time.sleep(0.02)  # The system's clock for files ticks slowly.
    assert len(copies(cache)) == 1
