"""An object as an open file, for the libraries that parse one, and what is kept of it on disk."""

import io
import os
import shutil
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

from streams.settings import cache_folder

PAGE = 8 << 10  # HDF5's records are a few KB each, and lie scattered among the rows.

_VERSION = 1
_MOST_AHEAD = 8 << 20


def remembered(name: str, mark: str, part: str, make: Callable[[], Any], adds: bool) -> Any:
    """Return a `part` of the object `name` from the cache folder, or else from `make`.

    A part is one file in zlib's format, which tells a damaged one. The parts of one state of an
    object share a folder that is named by its `mark`, and that replaces those of other states.
    """
    folder = cache_folder() / f"remote.v{_VERSION}" / name[:2] / name / mark
    with suppress(OSError, zlib.error):
        return zlib.decompress((folder / part).read_bytes())
    data = make()
    with suppress(OSError):  # Without a cache, opening only takes longer.
        if adds and not folder.is_dir():
            for other in folder.parent.glob("*"):
                if other != folder:
                    shutil.rmtree(other, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
        if adds:
            (written := folder / f".{os.urandom(6).hex()}").write_bytes(zlib.compress(data, 1))
            written.replace(folder / part)
    return data


class RemoteFile(io.RawIOBase):
    """The object at `address`. It reads ahead only of reads that follow each other.

    Attributes:
        lent: Bytes that were fetched ahead, each after its offset.
    """

    def __init__(self, address: Any, lent: Sequence[tuple[int, memoryview]] = ()) -> None:
        self.address, self.name, self._size = address, str(address), address.version.size
        self.lent = lent
        self._failure: OSError | None = None
        self._last, self._at, self._streak = (-1, memoryview(b"")), 0, 0

    @property
    def failure(self) -> OSError | None:
        """What a request raised, which a library may take for damage, or pass over.

        It is a copy. A traceback that was kept here would lead back to h5py's hold on this file,
        which Python cannot collect, and over which HDF5 crashes the process as it ends.
        """
        return copy(self._failure)

    def __repr__(self) -> str:
        return self.name  # h5py takes this for the file's name.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError(f"{self.name} is too short.")
        self._at = at
        return at

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._at)) or b""

    def readinto(self, buffer: Any) -> int:
        out, done = memoryview(buffer).cast("B")[: max(0, self._size - self._at)], 0
        while done < len(out):
            held = (own for own in (*self.lent, self._last) if 0 <= self._at - own[0] < len(own[1]))
            if self._failure:
                raise copy(self._failure)
            try:
                start, data = next(held, None) or self._fetched(len(out) - done)
            except OSError as error:
                self._failure = copy(error)
                raise
            part = data[self._at - start :][: len(out) - done]
            out[done : done + len(part)] = part
            done, self._at = done + len(part), self._at + len(part)
        return done

    def _fetched(self, size: int) -> tuple[int, memoryview]:
        address, (start, last) = self.address, self._last
        self._streak = self._streak + 1 if self._at == start + len(last) else 0
        goes_on = self._streak > 2 and not address.keeps
        if size > PAGE or goes_on:
            ahead = min(2 * len(last), _MOST_AHEAD) if goes_on else 0
            self._last = self._at, address.read(self._at, max(size, ahead))
        else:
            start = self._at - self._at % PAGE
            fetch = partial(address.keeping(False).read, start, PAGE)
            page = address.remembered(f"{start}+{PAGE}", fetch, adds=address.keeps is not False)
            self._last = start, memoryview(page)
        return self._last
