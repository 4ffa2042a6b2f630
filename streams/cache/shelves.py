"""Where a cache keeps its rows: in memory that forked workers share, even as they fill it.

A shelf has numbered slots. A slot is marked as filled only after its row is in place, and anyone
who fills it again writes the same bytes, so readers need no lock.
"""

import math
import mmap
import os
import pickle
import sys
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streams.spec import Array, Batch, Rows, Spec


class Arrays:
    """Rows of fixed size, as one array for each source."""

    def __init__(self, spec: Mapping[str, Spec], slots: int) -> None:
        self.filled = _shared((slots,), bool)
        self.arrays = {name: _shared((slots, *row.shape), row.dtype) for name, row in spec.items()}

    def put(self, slots: Rows, batch: Batch) -> bool:
        """Keep the rows of `batch`, and say whether there was room for all."""
        for name, array in self.arrays.items():
            array[slots] = batch[name]
        self.filled[slots] = True
        return True

    def get(self, slots: Rows, wanted: Mapping[str, str]) -> Batch:
        """Return copies of filled `slots`."""
        return {name: self.arrays[source].take(slots, 0) for name, source in wanted.items()}


class Records:
    """Rows whose size varies, pickled end to end in `capacity` bytes. Unused bytes cost nothing."""

    def __init__(self, capacity: int, slots: int) -> None:
        self.filled = _shared((slots,), bool)
        self._spans = _shared((slots, 2), np.int64)
        self._used = _shared((1,), np.int64)
        self._bytes = _shared((capacity,), np.uint8).data
        self._lock = _lock()

    @property
    def nbytes(self) -> int:
        return int(self._used[0])

    def put(self, slots: Rows, batch: Batch) -> bool:
        """Keep the rows of `batch` until one doesn't fit, and say whether all did."""
        records = [record(batch, row) for row in range(len(slots))]
        # A worker may be killed while it holds the lock. Then rows go uncached, but nobody hangs.
        if not self._lock.acquire(timeout=0.1):
            return False
        try:
            for slot, data in zip(slots.tolist(), records, strict=True):
                if self.filled[slot]:
                    continue
                start, stop = self.nbytes, self.nbytes + len(data)
                if stop > len(self._bytes):
                    return False
                self._bytes[start:stop] = data
                self._used[0], self._spans[slot] = stop, (start, stop)
                self.filled[slot] = True
            return True
        finally:
            self._lock.release()

    def get(self, slots: Rows, wanted: Mapping[str, str]) -> Batch:
        """Return copies of filled `slots`, of which there must be one at least."""
        rows = [
            pickle.loads(self._bytes[start:stop]) for start, stop in self._spans[slots].tolist()
        ]
        return {
            name: np.concatenate([row[source] for row in rows]) for name, source in wanted.items()
        }


def reservable(capacity: int, likely: int) -> int:
    """How much of `capacity` to set aside. Under `ulimit -v` even unused bytes count."""
    if sys.platform == "win32":
        return capacity
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return capacity
    return min(capacity, likely + limit // 64)


def record(batch: Batch, row: int) -> bytes:
    """Return one row of `batch` as `Records` keeps it."""
    # Under this protocol an array comes back writable, whatever it was.
    return pickle.dumps({name: array[row : row + 1] for name, array in batch.items()}, protocol=4)


def _shared(shape: tuple[Any, ...], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, max(size, 1)))


def _lock() -> Any:
    if not hasattr(os, "fork"):
        return threading.Lock()
    import multiprocessing

    return multiprocessing.get_context("fork").Lock()
