"""Slots: files with no name, through which processes pass arrays."""

import os
import pickle
import sys
import tempfile
from multiprocessing import reduction
from typing import IO, Any

import numpy as np


class Slot:
    """Room for one value, in `/dev/shm` or else the temporary folder, for one user at a time.

    Only a process that is being started can be given it.
    """

    def __init__(self) -> None:
        self._folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir()
        self._file: IO[bytes] = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115

    def write(self, value: object) -> None:
        """Replace the value. The file is not truncated, so it keeps its pages from step to step."""
        buffers: list[pickle.PickleBuffer] = []
        frame = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        try:
            with self._rewound("wb") as file:
                pickle.dump((frame, [buffer.raw().nbytes for buffer in buffers]), file)
                file.writelines(buffer.raw() for buffer in buffers)
        except OSError as error:
            raise OSError(
                f"Batches cannot pass through {self._folder}: {error.strerror}. Give it more room "
                "(for Docker, --shm-size), or use fewer workers or threads."
            ) from error

    def read(self) -> Any:
        """Return the value, with arrays of its own."""
        with self._rewound("rb") as file:
            frame, sizes = pickle.load(file)
            buffers = [np.empty(size, np.uint8) for size in sizes]
            for buffer in buffers:
                file.readinto(buffer.data)
        return pickle.loads(frame, buffers=buffers)

    def close(self) -> None:
        """Let go of the file. It is gone when every process has, or has ended."""
        self._file.close()

    def _rewound(self, mode: str) -> Any:
        self._file.seek(0)
        return open(self._file.fileno(), mode, closefd=False)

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
