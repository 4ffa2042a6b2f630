"""A file, here or on a server: its bytes by range, and noticing that it has changed."""

import mmap
import os
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streams.compat import Recipe, changed
from streams.errors import printable
from streams.files import PathLike
from streams.formats.remote import Address, concurrently
from streams.spec import Array

_holders: "deque[weakref.ref[StoredFile]]" = deque()
_kept_maps: "weakref.WeakValueDictionary[object, mmap.mmap]" = weakref.WeakValueDictionary()


def descriptor_limit() -> int:
    """How many files this process may have open."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
    return limit if limit > 0 else sys.maxsize


def most_held_open() -> int:
    """How many files to hold: a dataset may span more than a process has descriptors.

    A handle takes two descriptors and a kept map one, so a quarter always stays free.
    """
    return min(descriptor_limit() // 4, 8192)


def path_of(given: Any) -> Path:
    """`given` as a path, unless it is an address."""
    return given if isinstance(given, Address) else Path(given)


def keeping(path: Path, keeps: bool = True) -> Path:
    """The same file. What this `keeps` of an object is fetched once on a machine."""
    return path.keeping(keeps) if isinstance(path, Address) else path


def spelled(path: Path) -> Any:
    """`path` as a recipe holds it."""
    return path if isinstance(path, Address) else str(path.absolute())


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


class StoredFile(Recipe):
    """A file as it was when a dataset was opened. A pickle holds its path and identity only.

    A process that has begun to read keeps the old rows if the file is replaced or deleted. Any
    other change, and any later attempt to reopen a replaced file, is an `OSError`. An object on a
    server is checked by each request for its bytes, and has no `handle`.

    Attributes:
        touched_ns: When the system last saw it change. Unlike its time of modification, no archive
            or copy can set this, but a new name or new permissions move it too.
    """

    GAP = 32 << 10  # Reading so many bytes in vain costs less than another request.

    touched_ns, is_remote = 0, False
    _may_be_a_copy = True  # Until its first check, in the first release's pickles.

    def __init__(
        self, path: PathLike, identity: tuple[int, int, int] | None = None, touched_ns: int = 0
    ) -> None:
        self.path, self._may_be_a_copy = path_of(path).absolute(), False
        self.is_remote = isinstance(path, Address)
        if not identity:
            status = self.path.stat()
            identity, touched_ns = Identity.of(status), status.st_ctime_ns
        self.identity, self.touched_ns = Identity(*identity), touched_ns
        self._handle: Handle | None = None

    def check(self) -> None:
        """Raise `OSError` if the bytes being read are no longer the ones that were opened."""
        handle = self._handle
        self._compare(handle.descriptor if handle else self.path)

    def check_path(self) -> None:
        """Raise `OSError` unless the path still leads to the file that was opened."""
        self._compare(self.path)

    def read(self, offset: int, size: int) -> bytes | memoryview:
        """Return `size` bytes, on any thread. A map would read far ahead, and count as memory."""
        if isinstance(self.path, Address):
            return self.path.read(offset, size)
        handle = self.handle()
        data = os.pread(handle.descriptor, size, offset) if hasattr(os, "pread") else b""
        if len(data) < size:  # One read gives 2 GB at most.
            self.check()
            data = handle.map[offset : offset + size]
        return data

    def ranges(self, offsets: Array, sizes: Array) -> list[memoryview]:
        """Return the bytes of several ranges. Those that lie close together share a request."""
        spans = self.spans(offsets, sizes)
        owners = np.searchsorted([start for start, _ in spans], offsets, "right") - 1
        return [
            spans[owner][1][(at := offset - spans[owner][0]) : at + size]
            for owner, offset, size in zip(
                owners.tolist(), offsets.tolist(), sizes.tolist(), strict=True
            )
        ]

    def spans(self, offsets: Array, sizes: Array) -> list[tuple[int, memoryview]]:
        """Fetch what covers those ranges, and return each request's offset and bytes."""
        if not len(offsets):
            return []
        order = np.argsort(offsets, kind="stable")
        starts = offsets[order].astype(np.int64)
        ends = np.maximum.accumulate(starts + sizes[order].astype(np.int64))
        cuts = np.flatnonzero(starts[1:] - ends[:-1] > self.GAP)
        starts, ends = starts[np.append(0, cuts + 1)], ends[np.append(cuts, -1)]
        wanted = zip(starts.tolist(), (ends - starts).tolist(), strict=True)
        each: Any = concurrently if self.is_remote else map
        return list(each(lambda span: (span[0], memoryview(self.read(*span))), wanted))

    def keeping(self, keeps: bool = True) -> "StoredFile":
        """The same file. See the function of this name."""
        return changed(self, path=keeping(self.path, keeps)) if self.is_remote else self

    def handle(self) -> Handle:
        """Return the open file. It stays open while anyone holds the result."""
        handle = self._handle
        if handle is None:
            self.check_path()
            handle = Handle(self.path)
            self._compare(handle.descriptor)
            self._handle = handle
            _holders.append(weakref.ref(self))
            while len(_holders) > most_held_open():  # The limit may have been lowered.
                if oldest := _holders.popleft()():
                    oldest._handle = None
        return handle

    def kept_map(self) -> mmap.mmap | None:
        """Return a map that the caller may keep, or `None` if too many files are kept already."""
        key = (self.path, self.identity)
        if (mapping := _kept_maps.get(key)) is None and len(_kept_maps) < most_held_open():
            mapping = _kept_maps[key] = self.handle().map
        return mapping

    def _compare(self, target: int | Path) -> None:
        if self.is_remote:
            return
        try:
            found = Identity.of(os.stat(target))
        except FileNotFoundError:
            raise FileNotFoundError(
                f"{printable(str(self.path))} is gone: it was moved or deleted after the dataset "
                "was opened. Put it back, or open the dataset again from its new place."
            ) from None
        if self._may_be_a_copy:
            # Two versions share a time of whole seconds easily, but not one of nanoseconds.
            if found[1:] == self.identity[1:] and found.modified_ns % 10**9:
                self.identity = found
            self._may_be_a_copy = False
        if found != self.identity:
            raise self.changed("replaced" if found.inode != self.identity.inode else "written to")

    def changed(self, how: str = "replaced") -> OSError:
        """Return the error for a file that is no longer the one that was opened."""
        return OSError(
            f"{printable(str(self.path))} has changed since it was opened: it was {how}, so its "
            "rows may differ. Open the dataset again. If rows have moved, a saved state no longer "
            "fits."
        )

    def _arguments(self) -> dict[str, Any]:
        identity = tuple(self.identity)
        return {"path": spelled(self.path), "identity": identity, "touched_ns": self.touched_ns}


class Watch:
    """Notices a change to any of `files`. Where they are many, each check takes the next few."""

    AT_ONCE = 1024

    def __init__(self, files: Sequence[StoredFile]) -> None:
        self.files, self._next = files, 0

    def check(self) -> None:
        start = self._next if self._next < len(self.files) else 0
        for file in self.files[start : start + self.AT_ONCE]:
            file.check()
        self._next = start + self.AT_ONCE
