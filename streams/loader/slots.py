"""Slots: files with no name, through which processes pass arrays.

Arrays are copied in and out through a map of the file, which takes half the time of `write` and
`read`. NumPy does the copying, since it releases the interpreter's lock meanwhile.
"""

import mmap
import os
import pickle
import struct
import sys
import tempfile
from itertools import accumulate, pairwise
from multiprocessing import reduction
from typing import IO, Any

import numpy as np

from streams.spec import Array

_LENGTH = struct.Struct("Q")


class Slot:
    """Room for one value, in `/dev/shm` or else the temporary folder, for one user at a time.

    Only a process that is being started can be given it.
    """

    _room: Array = np.empty(0, np.uint8)

    def __init__(self) -> None:
        self._folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
        self._file: IO[bytes] = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115

    def write(self, value: object) -> None:
        """Replace the value. The file never shrinks, so it keeps its pages from step to step."""
        buffers: list[pickle.PickleBuffer] = []
        frame = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        head = pickle.dumps((frame, [buffer.raw().nbytes for buffer in buffers]))
        parts: list[bytes | memoryview] = [_LENGTH.pack(len(head)), head]
        parts += [buffer.raw() for buffer in buffers]
        ends = list(accumulate(map(len, parts)))
        self._reserve(ends[-1])
        room = self._mapped(ends[-1])
        for part, end in zip(parts, ends, strict=True):
            room[end - len(part) : end] = np.frombuffer(part, np.uint8)

    def read(self) -> Any:
        """Return the value, with arrays of its own."""
        start = _LENGTH.size + _LENGTH.unpack_from(self._mapped(_LENGTH.size).data)[0]
        frame, sizes = pickle.loads(self._mapped(start)[_LENGTH.size : start].data)
        bounds = list(accumulate(sizes, initial=start))
        room = self._mapped(bounds[-1])
        return pickle.loads(frame, buffers=[room[a:b].copy() for a, b in pairwise(bounds)])

    def close(self) -> None:
        """Let go of the file. It is gone when every process has, or has ended."""
        self._room = Slot._room
        self._file.close()

    def _reserve(self, size: int) -> None:
        """Grow the file by writing. Through a map, a full folder would kill with SIGBUS."""
        if size <= len(self._room):
            return
        try:
            while (missing := size - self._file.seek(0, os.SEEK_END)) > 0:
                self._file.write(bytes(min(missing, 1 << 20)))
        except OSError as error:
            raise OSError(
                f"Batches cannot pass through {self._folder}: {error.strerror}. Give it more room "
                "(for Docker, --shm-size), or use fewer workers or threads."
            ) from error

    def _mapped(self, size: int) -> Array:
        """Return the file's bytes, mapped again if either process has grown it to `size`."""
        if size > len(self._room):
            self._room = np.frombuffer(mmap.mmap(self._file.fileno(), 0), np.uint8)
        return self._room

    def __getstate__(self) -> tuple[str, Any]:
        if sys.platform == "win32":  # There the file has a name, until its last handle closes.
            return self._folder, self._file.name
        return self._folder, reduction.DupFd(self._file.fileno())

    def __setstate__(self, state: tuple[str, Any]) -> None:
        self._folder, shared = state
        if sys.platform == "win32":
            descriptor = os.open(shared, os.O_RDWR | os.O_BINARY | os.O_TEMPORARY)
        else:
            descriptor = shared.detach()
        self._file = open(descriptor, "r+b", buffering=0)  # noqa: SIM115
