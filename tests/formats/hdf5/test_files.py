"""Files that are not what they seem, or don't stay as they were."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
import scipy.io

import streams
from streams.formats.hdf5.store import open_hdf5
from tests.formats.hdf5.helpers import numbered, numbers, write

STORAGES = [{}, {"chunks": (1, 3)}, {"chunks": (10, 3)}, {"chunks": (1, 3), "compression": "lzf"}]
any_storage = pytest.mark.parametrize("storage", STORAGES, ids=["map", "raw", "decoded", "h5py"])


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "rows.h5", {"features": numbered(20, 3)})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        (b"<html><body>Not found", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d\n", "git lfs pull"),
        (b"PK\x03\x04rest", "zip"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"a,b\n1,2\n", "not an HDF5 file.*a,b.*suffixes"),
    ],
)
def test_another_kind_of_file_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(OSError, match=f"rows.h5 .*{cause}"):
        open_hdf5(path)


def test_an_older_matlab_file_is_named(tmp_path):
    scipy.io.savemat(tmp_path / "old.mat", {"X": np.eye(3)})
    with pytest.raises(OSError, match=r"MATLAB file from before v7.3.*-v7.3"):
        open_hdf5(tmp_path / "old.mat")


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file .*absent.h5"):
        open_hdf5(tmp_path / "absent.h5")
    with pytest.raises(OSError, match="is a folder"):
        open_hdf5(tmp_path)


@pytest.mark.parametrize("size", [9, 60, 1000, -1])
def test_a_cut_off_file_is_named(path, size):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(OSError, match="cut off"):
        open_hdf5(path)


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 100)}, {"compression": "gzip"}])
def test_a_small_file_that_declares_an_enormous_array_is_refused(tmp_path, options):
    with h5py.File(tmp_path / "hollow.h5", "w") as file:
        features = file.create_dataset("features", (10**12, 100), "f4", **options)
        if options:
            features[0] = 1
    with pytest.raises(ValueError, match=r"declares 372,529.0 GiB"):
        open_hdf5(tmp_path / "hollow.h5")


@contextmanager
def another_writer(path, setup=""):
    code = f"import h5py, sys; f = h5py.File(sys.argv[1], 'w', libver='latest'); {setup}"
    code += "\nf.flush(); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as writer:
        writer.stdout.readline()
        yield


@pytest.mark.parametrize("setup", ["", "f.swmr_mode = True"])
def test_a_file_that_another_program_is_writing_is_refused(path, setup):
    with another_writer(path, setup), pytest.raises(OSError, match="Another program is writing"):
        open_hdf5(path)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_the_user_may_have_the_file_open_too(path, mode):
    with h5py.File(path, mode) as file:
        if mode == "r+":
            file["features"][1] = 7
        assert numbers(open_hdf5(file).read([1])["features"]) == [7 if mode == "r+" else 1]
        assert file["features"][2, 0] == 2


@any_storage
@pytest.mark.parametrize("read_first", [False, True])
@pytest.mark.parametrize("change", ["rewritten", "emptied"])
def test_a_file_that_changed_is_never_read(path, storage, read_first, change):
    dataset = open_hdf5(write(path, {"features": numbered(20, 3)}, **storage))
    if read_first:
        dataset.read([1])
    modified = path.stat().st_mtime_ns
    if change == "emptied":  # As when another program fails to open it with "w".
        os.truncate(path, 0)
    else:
        write(path, {"features": numbered(20, 3, start=100)}, **storage)
        os.utime(path, ns=(modified + 1, modified + 1))  # A clock tick may outlast this test.
    with pytest.raises(OSError, match=r"rows.h5 has changed since it was opened"):
        dataset.read([1])


def test_a_loop_notices_a_change_within_a_block_of_steps(path):
    stream = streams.Stream(open_hdf5(path), streams.Shuffled(20, 5))
    batches = streams.Loader(stream).forever()
    next(batches)
    os.utime(path, ns=(0, 0))
    with pytest.raises(OSError, match="has changed"):
        for _ in range(10_000):
            next(batches)


def test_a_replaced_file_keeps_its_rows_for_a_live_map_and_is_refused_on_reopening(path, tmp_path):
    dataset = open_hdf5(path)
    dataset.read([1])
    other = write(tmp_path / "new.h5", {"features": numbered(20, 3, start=100)})
    os.utime(other, ns=(0, path.stat().st_mtime_ns))
    os.replace(other, path)
    assert numbers(dataset.read([19])["features"]) == [19]
    with pytest.raises(OSError, match="it was replaced"):
        pickle.loads(pickle.dumps(dataset)).read([19])


def test_a_pickled_loop_goes_on_in_a_new_process_and_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    loader = streams.Loader(streams.Stream(open_hdf5(path.name), streams.Sequential(20, 4)))
    batches = iter(loader)
    next(batches), next(batches)
    code = (
        "import pickle, sys; loader = pickle.load(sys.stdin.buffer)\n"
        "print([int(batch['features'][0, 0]) for batch in loader])"
    )
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(command, input=pickle.dumps(loader), cwd="/")
    assert output.strip() == b"[8, 12, 16]"


@any_storage
def test_with_the_file_gone_only_the_read_fails(path, storage):
    pickled = pickle.dumps(open_hdf5(write(path, {"features": numbered(20, 3)}, **storage)))
    path.unlink()
    dataset = pickle.loads(pickled)
    assert (len(dataset), dataset.spec["features"].shape) == (20, (3,))
    with pytest.raises(FileNotFoundError, match=r"rows.h5 is gone"):
        dataset.read([0])


@pytest.fixture
def virtual(path, tmp_path):
    layout = h5py.VirtualLayout((20, 3), "f4")
    layout[:] = h5py.VirtualSource(path.name, "features", (20, 3))
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("features", layout)
    return tmp_path / "virtual.h5"


def test_a_virtual_array_whose_file_is_gone_is_not_read_as_zeros(virtual, path):
    dataset = open_hdf5(virtual)
    path.unlink()
    with pytest.raises(OSError, match=r"rows.h5 is gone"):
        dataset.read([1])
    with pytest.raises(OSError, match=r"virtual.*rows.h5, which is gone"):
        open_hdf5(virtual)


def test_a_virtual_array_whose_source_was_renamed_is_not_read_as_zeros(virtual, path):
    write(path, {"renamed": numbered(20, 3)})
    with pytest.raises(OSError, match=r"virtual.*'features' in .*rows.h5, which is gone"):
        open_hdf5(virtual)


def test_external_storage_is_found_beside_its_file_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path / "head.h5", {"features": numbered(20, 3)}, external="rows.bin")
    monkeypatch.chdir("/")
    assert numbers(open_hdf5(path).read([19, 2])["features"]) == [19, 2]
    os.truncate(tmp_path / "rows.bin", 100)
    with pytest.raises(OSError, match=r"rows.bin, which is gone or cut off"):
        open_hdf5(path)


@pytest.mark.parametrize("signature", [b"SNOD", b"HEAP", b"TREE"])
def test_damaged_metadata_is_named(path, signature):
    write(path, {"features": numbered(20, 3)}, chunks=(1, 3))
    before, _, after = path.read_bytes().rpartition(signature)
    path.write_bytes(before + b"????" + after)
    with pytest.raises(OSError, match=r"rows.h5.* is damaged"):
        open_hdf5(path).read([0])
