"""A file on this machine: holding it open, and noticing that it has changed."""

import mmap
import os
import weakref
from collections import deque
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from streams.compat import Recipe
from streams.files import PathLike

# A dataset may span more files than a process has descriptors.
MOST_HELD_OPEN = 64
_holders: "deque[weakref.ref[StoredFile]]" = deque()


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
    other change, and any later attempt to reopen a replaced file, is an `OSError`.
    """

    def __init__(self, path: PathLike, identity: tuple[int, int, int] | None = None) -> None:
        self.path = Path(path).absolute()
        self.identity = Identity(*identity) if identity else Identity.of(self.path.stat())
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
            if len(_holders) > MOST_HELD_OPEN and (oldest := _holders.popleft()()):
                oldest._handle = None
        return handle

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

    def _arguments(self) -> dict[str, Any]:
        return {"path": str(self.path), "identity": tuple(self.identity)}
