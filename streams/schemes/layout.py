"""Blocks: the rows that one request fetches, and how many are mixed at once.

All of it follows from how the rows are stored, the window and the batch size. None of it depends on
the machine or the number of ranks.
"""

from typing import NamedTuple

import numpy as np

from streams.datasets import Extents
from streams.spec import Rows

DEFAULT_WINDOW = 2 << 30
LARGEST_BLOCK = 512 << 10
SMALLEST_BLOCK = 64 << 10  # Below this, requests cost more than bytes.
_BLOCKS_IN_A_WINDOW = 4096  # So many give 98% of a full shuffle's class entropy.
_BLOCKS_IN_A_LANE = 32  # At least. Each lane splits a block, which is then fetched twice.


class Layout(NamedTuple):
    """Block `i` has a scheme's rows `edges[i]` up to `edges[i + 1]`, and takes `nbytes[i]`.

    Those rows take `used` bytes in all, which is less than the blocks where they have holes.
    """

    edges: Rows
    nbytes: Rows
    used: int


def layout_of(extents: Extents, window: int, rows: Rows | None = None) -> Layout:
    """The blocks that hold any of the ascending `rows`; by default, of all rows."""
    size = min(max(window // _BLOCKS_IN_A_WINDOW, SMALLEST_BLOCK), LARGEST_BLOCK)
    bounds, nbytes = _merged(_divided(extents, size), size)
    edges = bounds if rows is None else rows.searchsorted(bounds)
    held = np.flatnonzero(counts := np.diff(edges))
    used = (nbytes[held] * (counts[held] / np.diff(bounds)[held])).astype(np.int64).sum()
    return Layout(np.append(edges[held], edges[-1]), nbytes[held], int(used))


def _divided(extents: Extents, size: int) -> Extents:
    """Cut the divisible extents into parts of at most `size` bytes, or of one row."""
    bounds, nbytes = (np.asarray(array, np.int64) for array in extents[:2])
    counts = np.maximum(np.diff(bounds), 1)
    each = np.maximum(-(-nbytes // counts), 1)
    steps = np.where(extents.divisible & (nbytes > size), np.maximum(size // each, 1), counts)
    parts = -(-counts // steps)
    owners = np.arange(len(parts)).repeat(parts)
    numbers = np.arange(len(owners)) - (parts.cumsum() - parts)[owners]
    cuts = np.append(bounds[owners] + numbers * steps[owners], bounds[-1])
    nbytes = np.where(parts[owners] > 1, np.diff(cuts) * each[owners], nbytes[owners])
    return Extents(cuts, nbytes, extents.breaks)


def _merged(extents: Extents, size: int) -> tuple[Rows, Rows]:
    """Join neighbours as far as `size` bytes hold them, and return the bounds and the bytes."""
    bounds, sums = extents.bounds, np.append(0, extents.nbytes.cumsum())
    own = np.arange(len(bounds) - 1)
    ends = sums.searchsorted(sums[:-1] + size, "right") - 1
    if extents.breaks is not None:
        breaks = np.append(np.sort(bounds.searchsorted(extents.breaks)), len(own))
        ends = np.minimum(ends, breaks[breaks.searchsorted(own, "right")])
    if (ends <= own + 1).all():
        return bounds, extents.nbytes
    end_of, firsts, first = np.maximum(ends, own + 1).item, np.zeros(len(bounds), bool), 0
    while first < len(own):
        firsts[first], first = True, end_of(first)
    firsts[-1] = True
    return bounds[firsts], np.diff(sums[firsts])


def lanes_for(nbytes: Rows, batch_size: int, window: int) -> tuple[int, int]:
    """The number of lanes, and of the blocks that each mixes at once."""
    # A large block stays in use longer, so the mean is over bytes. Whole KiB keep the sums exact.
    sizes = np.maximum(-(-nbytes // 1024), 1)
    block = int(sizes @ sizes) * 1024 // int(sizes.sum())
    most = max(min(window // block, len(nbytes) // _BLOCKS_IN_A_LANE, batch_size), 1)
    divisors = (count for count in range(1, most + 1) if not batch_size % count)
    # World sizes are mostly powers of two, and a rank should have whole lanes.
    lanes = max(divisors, key=lambda count: (count & -count, count))
    return lanes, max(window // (lanes * block), 1)
