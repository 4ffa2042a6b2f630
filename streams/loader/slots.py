"""Slots: files with no name, through which processes pass arrays.

Arrays are copied in through a map of the file, which takes half the time of `write`.
NumPy does the copying, since it releases the interpreter's lock meanwhile.
"""

import mmap
import os
import pickle
import struct
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import accumulate
from multiprocessing import reduction
from typing import IO, Any

import numpy as np

from streams.spec import Array

_LENGTH = struct.Struct("Q")
_ALIGNMENT = 64
_LEAST_LENT = 1 << 18  # A smaller array is copied, so that keeping it doesn't keep the slot.
# Mapping all pages at once takes a tenth of the time of a fault for each.
_AT_ONCE: dict[str, Any] = (
    {"flags": mmap.MAP_SHARED | mmap.MAP_POPULATE} if sys.platform == "linux" else {}
)


class Slot:
    """Room for one value, for one user at a time.

    Only a process that is being started can be given it.
    """

    _room: Array = np.empty(0, np.uint8)

    def __init__(self) -> None:
        self._file: IO[bytes]
        if hasattr(os, "memfd_create"):  # Unlike /dev/shm, it is not limited to 64 MB by Docker.
            self._file = open(os.memfd_create("streams"), "r+b", buffering=0)  # noqa: SIM115
        else:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def write(self, value: object) -> None:
        """Replace the value. The file never shrinks, so it keeps its pages from step to step."""
        buffers: list[pickle.PickleBuffer] = []
        frame = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        head = pickle.dumps((frame, [buffer.raw().nbytes for buffer in buffers]))
        parts = [_LENGTH.pack(len(head)) + head, *(buffer.raw() for buffer in buffers)]
        for start, part in zip(_starts(map(len, parts)), parts, strict=False):
            self._put(start, part)

    def read(self, lend: Callable[[Array], None] | None = None) -> Any:
        """Return the value, with arrays of its own.

        With `lend`, large arrays stay in the slot. It is given the array that they all keep alive.
        """
        first = _LENGTH.size + _LENGTH.unpack_from(self._mapped(_LENGTH.size).data)[0]
        frame, sizes = pickle.loads(self._mapped(first)[_LENGTH.size : first].data)
        spans = list(zip(_starts([first, *sizes])[1:], sizes, strict=False))
        end = max((start + size for start, size in spans if size), default=0)
        # Every view of an array over a foreign buffer refers to that array, and so keeps it alive.
        room = np.frombuffer(self._mapped(end).data, np.uint8)
        parts = [room[start : start + size] for start, size in spans]
        if lend:
            lend(room)
        own = [part if lend and len(part) >= _LEAST_LENT else part.copy() for part in parts]
        return pickle.loads(frame, buffers=own)

    def close(self) -> None:
        """Let go of the file. It is gone when every process has, or has ended."""
        self._room = Slot._room
        self._file.close()

    def _put(self, start: int, part: Any) -> None:
        """The file grows by writing. Through a map, a lack of room would kill with SIGBUS."""
        end = start + len(part)
        if end <= len(self._room) or end <= os.fstat(self._file.fileno()).st_size:
            self._mapped(end)[start:end] = np.frombuffer(part, np.uint8)
            return
        try:
            self._file.seek(start)
            while len(part):
                part = part[self._file.write(part) :]
        except OSError as error:
            raise OSError(
                f"Batches cannot pass through shared memory: {error.strerror}. Free some memory "
                "or, outside Linux, room in the temporary folder; or use fewer workers, or threads."
            ) from error

    def _mapped(self, size: int) -> Array:
        """Return the file's bytes, mapped again if either process has grown it to `size`."""
        if size > len(self._room):
            self._room = np.frombuffer(mmap.mmap(self._file.fileno(), 0, **_AT_ONCE), np.uint8)
        return self._room

    def __getstate__(self) -> tuple[Any]:
        if sys.platform == "win32":  # There the file has a name, until its last handle closes.
            return (self._file.name,)
        return (reduction.DupFd(self._file.fileno()),)

    def __setstate__(self, state: tuple[Any]) -> None:
        if sys.platform == "win32":
            descriptor = os.open(state[0], os.O_RDWR | os.O_BINARY | os.O_TEMPORARY)
        else:
            descriptor = state[0].detach()
        self._file = open(descriptor, "r+b", buffering=0)  # noqa: SIM115


def _starts(sizes: Iterable[int]) -> list[int]:
    return list(accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0))
