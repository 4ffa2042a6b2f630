"""Memory for large batches, used again once nothing refers to the batch that had it.

The system maps a large array anew each time, and must zero it first. For a batch of photographs
that takes longer than resizing them.
"""

import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from streams.spec import Array

_LEAST_BYTES = 1 << 22
_MOST_KEPT = 2
_CACHE_LINE = 64  # A vector that straddles two takes twice as long to write.


class Recycler:
    """Makes arrays as `numpy.empty` does. While it lives, it keeps the memory of up to two."""

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=_MOST_KEPT)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < _LEAST_BYTES:
            return np.empty(shape, dtype)
        block = None
        with suppress(IndexError):
            block = self._spare.pop()
        if block is None or len(block) != size:
            block = np.empty(size + _CACHE_LINE, np.uint8)
            block = block[-block.ctypes.data % _CACHE_LINE :][:size]
        # Every view of an array over a foreign buffer refers to that array, and so keeps it alive.
        lent = np.frombuffer(block.data, dtype)
        weakref.finalize(lent, _returned, weakref.ref(self), block).atexit = False
        return lent.reshape(shape)


def _returned(owner: "weakref.ref[Recycler]", block: Array) -> None:
    if recycler := owner():
        recycler._spare.append(block)
