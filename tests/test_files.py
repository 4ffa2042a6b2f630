import errno
import os
import stat
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from streams import files, open_dataset
from streams.files import replacing, replacing_file

KILLED_WRITER = """
import sys
from streams import files
if sys.argv[2] == "named":
    files._nameless_file = lambda folder: None
with files.replacing_file(sys.argv[1]) as file:
    file.write(b"half" * 10_000)
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["path", "nameless file", "named file"])
def write(request, monkeypatch):
    """A function that writes bytes to a path in each of the three ways, and may then fail."""
    if request.param == "named file":
        monkeypatch.setattr(files, "_nameless_file", lambda folder: None)

    def write(path, data, failure=None):
        by_path = request.param == "path"
        with (replacing if by_path else replacing_file)(path) as target:
            (target.write_bytes if by_path else target.write)(data)
            if failure:
                raise failure

    return write


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def kill_a_writer(path, way):
    command = [sys.executable, "-c", KILLED_WRITER, path, way]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        writer.kill()


def test_a_write_makes_its_folders_and_leaves_only_the_file(tmp_path, write):
    write(tmp_path / "a" / "b" / "file.txt", b"new")
    assert (tmp_path / "a" / "b" / "file.txt").read_bytes() == b"new"
    assert names(tmp_path / "a" / "b") == ["file.txt"]


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path, write):
    write(tmp_path / "file", b"old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "file", b"new", KeyboardInterrupt())
    assert (tmp_path / "file").read_bytes() == b"old"
    assert names(tmp_path) == ["file"]


def test_a_reader_of_the_old_file_keeps_it(tmp_path, write):
    write(tmp_path / "file", b"old")
    with (tmp_path / "file").open("rb") as reader:
        write(tmp_path / "file", b"newer")
        assert reader.read() == b"old"


def test_a_new_file_has_the_usual_mode_and_an_old_one_keeps_its_own(tmp_path, write):
    (tmp_path / "plain").touch()
    write(tmp_path / "file", b"old")
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "file").chmod(0o640)
    write(tmp_path / "file", b"new")
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o640


def test_a_link_is_written_through(tmp_path, write):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


def test_the_longest_name_can_be_written(tmp_path, write):
    write(tmp_path / ("n" * 255), b"new")
    assert names(tmp_path) == ["n" * 255]


def test_a_folder_a_pipe_and_a_path_below_a_file_are_refused(tmp_path, write):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").touch()
    for path, cause in [("", "a folder"), ("pipe", "a pipe"), ("file/x", "not a directory")]:
        with pytest.raises(OSError, match=cause):
            write(tmp_path / path, b"new")


def test_a_full_disk_is_reported_under_the_name_of_the_target(tmp_path, write):
    with pytest.raises(OSError, match=r"wanted\.txt: no space left on device\. Free some") as error:
        write(tmp_path / "wanted.txt", b"new", OSError(errno.ENOSPC, "full"))
    assert error.value.errno == errno.ENOSPC


def test_a_missing_input_is_not_blamed_on_the_target(tmp_path, write):
    with pytest.raises(FileNotFoundError, match="the input"):
        write(tmp_path / "file", b"new", FileNotFoundError(errno.ENOENT, "the input"))


def test_a_temporary_path_has_the_suffix_that_libraries_go_by(tmp_path):
    with replacing(tmp_path / "picture.png") as temporary:
        assert temporary.suffix == ".png"


def test_a_killed_writer_leaves_nothing(tmp_path):
    descriptor = files._nameless_file(tmp_path)
    if descriptor is None:
        pytest.skip("this file system has no nameless files")
    os.close(descriptor)
    (tmp_path / "file").write_bytes(b"old")
    kill_a_writer(tmp_path / "file", "nameless")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_without_nameless_files_the_next_writer_clears_what_a_killed_one_left(
    tmp_path, monkeypatch
):
    kill_a_writer(tmp_path / "file", "named")
    assert names(tmp_path) == [".file.partial"]
    monkeypatch.setattr(files, "_nameless_file", lambda folder: None)
    with replacing_file(tmp_path / "file") as file:
        file.write(b"new")
    assert names(tmp_path) == ["file"]
    assert (tmp_path / "file").read_bytes() == b"new"


def zipped_by_columns(folder):
    np.savez_compressed(folder / "a.npz", features=np.asfortranarray(np.arange(6).reshape(3, 2)))
    return folder / "a.npz"


def gzipped_shard(folder):
    with tarfile.open(folder / "a.tar.gz", "w:gz") as tar:
        for number, row in enumerate(np.arange(6).reshape(3, 2)):
            np.save(folder / "row.npy", row)
            tar.add(folder / "row.npy", f"{number}.npy")
    return folder / "a.tar.gz"


@pytest.mark.parametrize("write", [zipped_by_columns, gzipped_shard])
def test_whole_files_are_unpacked_in_the_cache_folder(tmp_path, monkeypatch, write):
    path = write(tmp_path)
    monkeypatch.setenv("STREAMS_CACHE", str(path / "cache"))
    with pytest.raises(OSError, match="Set STREAMS_CACHE to another folder"):
        open_dataset(path).read([1])
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert open_dataset(path).read([1])["features"].tolist() == [[2, 3]]
