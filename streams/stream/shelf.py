"""Gathering a batch from many blocks with one call of NumPy's.

Each row of a batch may lie in another block. A loop in Python would take twice as long as the copy,
and hold the interpreter's lock against the threads that fetch. So the rows are indexed by their
addresses, each of which is first checked against a block that the shelf keeps alive.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from streams.spec import Array, Rows

_WIDEST = 1 << 14  # NumPy must be able to count a row's bytes times the addresses. Loops do beyond.


class Shelf:
    """Holds some of `count` numbered blocks, whose rows have `size` bytes. For one thread."""

    def __init__(self, count: int, size: int) -> None:
        self._size, self._row = size, np.dtype((np.void, size))
        self._blocks: dict[int, Array] = {}
        self._places = np.zeros((count, 2), np.uint64)  # The address of each, and its rows.

    def __setitem__(self, number: int, block: Array) -> None:
        self._blocks[number] = rows = np.frombuffer(block, self._row)
        self._places[number] = rows.ctypes.data, len(rows)

    def __delitem__(self, number: int) -> None:
        self._places[number] = 0
        del self._blocks[number]

    def taken(self, blocks: Rows, places: Rows) -> Array:
        """Return a copy of the bytes of one or more rows, each from its place in its block."""
        (starts, lengths), within = self._places[blocks].T, places.astype(np.uint64)
        if (within >= lengths).any():
            raise IndexError("A row was asked of a block that doesn't hold it.")
        if self._size > _WIDEST:
            pairs = zip(blocks.tolist(), places.tolist(), strict=True)
            return np.concatenate([self._blocks[own][at : at + 1] for own, at in pairs])
        addresses = starts + within * np.uint64(self._size)
        lowest = addresses.argmin()
        offsets = (addresses - addresses[lowest]).view(np.int64)
        first = self._blocks[blocks.item(lowest)][places.item(lowest) :]
        # With one axis, NumPy would hold the interpreter's lock for up to 500 rows.
        shape = offsets.max() + 1, self._size
        return as_strided(first.view(np.uint8), shape, (1, 1), writeable=False)[offsets]
