"""Opening a file, saying why it won't open, and noticing that it has changed."""

import mmap
import os
import re
import traceback
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import h5py

FilePath = str | os.PathLike[str]

# A dataset may span more files than a process has descriptors.
_MOST_HELD_OPEN = 64
_holders: "deque[weakref.ref[StoredFile]]" = deque()

_IMPOSTORS = {
    rb"\Z": "is empty. Download or write it again.",
    rb"version https://git-lfs": (
        "is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)": (
        "is a web page (HTML), not HDF5. Download the file itself, through the site's raw or "
        "download link."
    ),
    rb"MATLAB 5\.0": (
        "is a MATLAB file from before v7.3, which is not HDF5. Save it again with "
        "save(name, '-v7.3'), or pass the arrays that scipy.io.loadmat gives."
    ),
    rb"PK\x03\x04": (
        "is a zip or .npz archive, not HDF5. Unpack it, or convert an .npz with "
        "`streams build --from PATH --output FILE`."
    ),
    rb"\x1f\x8b": "is a gzip archive, not HDF5. Unpack it first.",
    rb"\x0e\x03\x13\x01": "is HDF4, not HDF5. Convert it with h4toh5.",
    rb"CDF[\x01\x02\x05]": "is classic NetCDF, not HDF5. Convert it with `nccopy -k nc4`.",
}


def open_file(path: FilePath) -> h5py.File:
    """Open `path` for reading with h5py, or raise an `OSError` that names the cause."""
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise _explained(Path(path), error) from None
    if file.mode != "r":  # This process has it open for writing, and maps see only the disk.
        file.flush()
    return file


@contextmanager
def examining(path: FilePath) -> Iterator[h5py.File]:
    """Like `open_file`, for a `with` block in which damaged metadata is named as such."""
    with open_file(path) as file:
        try:
            yield file
        except (RuntimeError, KeyError, OSError, TypeError, UnicodeError, OverflowError) as error:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            if not frame.f_globals.get("__name__", "").startswith("h5py"):
                raise
            raise OSError(
                f"{path} is damaged: {error}. Download, copy or build it again."
            ) from None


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
    if "already open for write" in str(error):
        return OSError(
            f"Another program is writing {path}, or died while it did. Wait until it has "
            "finished, or clear the mark with `h5clear -s`."
        )
    if "truncated file" in str(error):
        whole = re.search(r"stored_eof = (\d+)", str(error))
        return OSError(
            f"{path} is cut off: it has {path.stat().st_size:,} bytes"
            f"{f' of {int(whole[1]):,}' if whole else ''}. Download, copy or build it again."
        )
    if "signature not found" not in str(error):
        return OSError(f"{path} is damaged or cut off: {error}. Download, copy or build it again.")
    with path.open("rb") as file:
        head = file.read(512)
    for pattern, cause in _IMPOSTORS.items():
        if re.match(pattern, head):
            return OSError(f"{path} {cause}")
    return OSError(
        f"{path} is not an HDF5 file: it begins with {head[:16]!r}. Convert CSV and NumPy files "
        "with `streams build --from PATH --output FILE`."
    )


class Identity(NamedTuple):
    """What tells one state of a file from another, without reading it."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Identity":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


class Handle:
    """A descriptor and a read-only map of a whole file. Both survive a fork, and hold no lock."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)

    @cached_property
    def map(self) -> mmap.mmap:
        return mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ)


class StoredFile:
    """A file as it was when a dataset was opened. A pickle holds its path and identity only.

    A process that has begun to read keeps the old rows if the file is replaced or deleted. Any
    other change, and any later attempt to reopen a replaced file, is an `OSError`.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).absolute()
        self.identity = Identity.of(self.path.stat())
        self._handle: Handle | None = None

    def check(self) -> None:
        """Raise `OSError` if the bytes being read are no longer the ones that were opened."""
        handle = self._handle
        self._compare(handle.descriptor if handle else self.path)

    def check_path(self) -> None:
        """Raise `OSError` unless the path still leads to the file that was opened."""
        self._compare(self.path)

    def handle(self) -> Handle:
        """Return the open file. It stays open while anyone holds the result."""
        handle = self._handle
        if handle is None:
            self.check_path()
            handle = Handle(self.path)
            self._compare(handle.descriptor)
            self._handle = handle
            _holders.append(weakref.ref(self))
            if len(_holders) > _MOST_HELD_OPEN and (oldest := _holders.popleft()()):
                oldest._handle = None
        return handle

    def reopen(self) -> h5py.File:
        """Open the file with h5py again, if its path still leads to the same file."""
        self.check_path()
        return open_file(self.path)

    def _compare(self, target: int | Path) -> None:
        try:
            found = Identity.of(os.stat(target))
        except FileNotFoundError:
            raise FileNotFoundError(
                f"{self.path} is gone: it was moved or deleted after the dataset was opened. "
                "Put it back, or open the dataset again from its new place."
            ) from None
        if found != self.identity:
            how = "replaced" if found.inode != self.identity.inode else "written to"
            raise OSError(
                f"{self.path} has changed since it was opened: it was {how}, so its rows may "
                "differ. Open the dataset again."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_handle": None}
