"""Opening a file with h5py, or saying why it won't open."""

import errno
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from streams.errors import UnknownNameError, plainly
from streams.files import PathLike
from streams.formats.local import descriptor_limit, path_of
from streams.formats.remote import Address, RemoteError
from streams.formats.remote.files import RemoteFile

_IMPOSTORS = {
    rb"%%MatrixMarket": "is a matrix in text. Pass {'features': scipy.io.mmread(path)}, or for "
    "Cell Ranger's folder the AnnData that scanpy.read_10x_mtx gives.",
    rb"\Z": "is empty. Download or write it again.",
    rb"version https://git-lfs": (
        "is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)": (
        "is a web page (HTML), not HDF5. Download the file itself, through the site's raw or "
        "download link."
    ),
    rb"MATLAB 5\.0": (
        "is a MATLAB file from before v7.3, which is not HDF5. Give it the suffix .mat, or save "
        "it again with save(name, '-v7.3')."
    ),
    rb"PK\x03\x04": (
        "is a zip archive, not HDF5. Unpack it, or give it the suffix .npz or .zarr.zip if it is "
        "NumPy's or Zarr's."
    ),
    rb"\x1f\x8b": "is a gzip archive, not HDF5. Unpack it first.",
    rb"\x0e\x03\x13\x01": "is HDF4, not HDF5. Convert it with h4toh5.",
    rb"CDF[\x01\x02\x05]": "is classic NetCDF, not HDF5. Convert it with `nccopy -k nc4`.",
}
_NODES_KEPT = 32  # Closing a file takes h5py longer for each array that is open.

_streams: "weakref.WeakValueDictionary[Any, RemoteFile]" = weakref.WeakValueDictionary()


class ExaminedFile(h5py.File):  # type: ignore[misc]
    """A file that keeps the first arrays and groups asked for, since h5py is slow to open one."""

    def __getitem__(self, name: Any) -> Any:
        nodes = self.__dict__.setdefault("_nodes", {})
        if not isinstance(name, str) or (name not in nodes and len(nodes) >= _NODES_KEPT):
            return super().__getitem__(name)
        if name not in nodes:
            nodes[name] = super().__getitem__(name)
        return nodes[name]

    def get(self, name: Any, default: Any = None, **options: Any) -> Any:
        try:
            return super().get(name, default, **options) if options else self[name]
        except KeyError:
            return default

    def close(self) -> None:
        self.__dict__.pop("_nodes", None)
        super().close()


@plainly()
def open_file(path: PathLike, kind: type[h5py.File] = h5py.File, lent: Any = ()) -> h5py.File:
    """Open `path` for reading with h5py, or raise an `OSError` that names the cause.

    `lent` are bytes of an object that have been fetched, as `StoredFile.spans` gives them.
    """
    stream = RemoteFile(path, lent) if isinstance(path, Address) else None
    try:
        file = kind(stream or path, "r")
    except OSError as error:
        raise (stream and stream.failure) or _explained(path_of(path), error) from None
    if stream:
        _streams[file.id.fileno] = stream
    if file.mode != "r":  # This process has it open for writing, and maps see only the disk.
        file.flush()
    return file


def stream_of(node: Any) -> RemoteFile | None:
    """What h5py reads the file of `node` from, if that is on a server."""
    return _streams.get(node.id.fileno) if _streams else None


class WordedOSError(OSError):
    """A fault of a file that has been put in words already."""


@contextmanager
def naming_damage(path: PathLike) -> Iterator[None]:
    """Report as damage whatever h5py raises within the block, which may be nearly anything."""
    try:
        yield
    except (
        WordedOSError,
        RemoteError,
        UnknownNameError,
        FileNotFoundError,
        PermissionError,
        BlockingIOError,
        IsADirectoryError,
    ):
        raise
    except (RuntimeError, KeyError, OSError, TypeError, UnicodeError, OverflowError) as error:
        raise WordedOSError(
            f"{path} is damaged: {error}. Download, copy or build it again."
        ) from error


def _explained(path: Path, error: OSError) -> OSError:
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(f"There is no file {path}. Check the path.")
    if path.is_dir():
        return IsADirectoryError(
            f"{path} is a folder. Name an HDF5 file or a list of them, or convert a folder of "
            "images with `streams build --from PATH --output FILE`."
        )
    if isinstance(error, PermissionError):
        return PermissionError(f"{path} may not be read by this user. Check its permissions.")
    if isinstance(error, BlockingIOError):
        return BlockingIOError(
            f"Another program is writing {path}, and holds its lock. Wait until it has finished, "
            "or close the file there."
        )
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return WordedOSError(
            f"{path} cannot be opened, since the program is at its limit of "
            f"{descriptor_limit():,} open files. Close some, or raise it with `ulimit -n`."
        )
    if re.search("lock.* flag values don't match|flag not the same|degree doesn't", str(error)):
        return WordedOSError(
            f"This program has {path} open already with other options, such as locking=False, "
            "and HDF5 allows only one set. Close it there, or leave the option out. "
            "HDF5_USE_FILE_LOCKING=FALSE turns locking off for all files."
        )
    if "unable to lock file" in str(error):
        return WordedOSError(
            f"The file system of {path} has no locks. Set HDF5_USE_FILE_LOCKING=FALSE."
        )
    if "already open for write" in str(error):
        return WordedOSError(
            f"Another program is writing {path}, or died while it did. Wait until it has "
            "finished, or clear the mark with `h5clear -s`."
        )
    if "truncated file" in str(error):
        whole = re.search(r"stored_eof = (\d+)", str(error))
        return WordedOSError(
            f"{path} is cut off: it has {path.stat().st_size:,} bytes"
            f"{f' of {int(whole[1]):,}' if whole else ''}. Download, copy or build it again."
        )
    if "signature not found" not in str(error):
        return WordedOSError(
            f"{path} is damaged or cut off: {error}. Download, copy or build it again."
        )
    with path.open("rb") as file:
        head = file.read(512)
    for pattern, cause in _IMPOSTORS.items():
        if re.match(pattern, head):
            return WordedOSError(f"{path} {cause}")
    return WordedOSError(
        f"{path} is not an HDF5 file: it begins with {head[:16]!r}. Other formats are known by "
        "their suffixes, such as .csv, .parquet and .npy, so give it its own, or save it as one. "
        "If it lists the files of a folder, open that folder with it as index=."
    )
