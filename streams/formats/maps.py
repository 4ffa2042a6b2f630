"""Gathering rows from a memory map that is larger than memory."""

import contextlib
import mmap

import numpy as np

from streams.datasets import Take
from streams.spec import Array, Rows

_ADVICE_BYTES = 128 << 10


def without_read_ahead(take: Take, mapping: mmap.mmap, start: int, array: Array) -> Take:
    """Wrap `take` of `array`, which lies at `start` in `mapping`, to fetch only the pages it needs.

    A page fault would read a hundred times a row's bytes, and wait for each row in turn.
    """
    if not array.size or not hasattr(mmap, "MADV_WILLNEED"):
        return take
    row_bytes, page = array.nbytes // len(array), mmap.PAGESIZE
    with contextlib.suppress(OSError):
        mapping.madvise(mmap.MADV_RANDOM, start - start % page, array.nbytes + start % page)
    advise = mapping.madvise

    def take_announced(rows: Rows) -> Array:
        if len(rows):
            begins = start + np.sort(rows) * row_bytes
            ends = begins + row_bytes
            begins -= begins % page
            gaps = np.flatnonzero(begins[1:] > ends[:-1])
            begins, ends = begins[np.append(0, gaps + 1)], ends[np.append(gaps, -1)]
            for begin, end in zip(begins.tolist(), ends.tolist(), strict=True):
                # Linux honours one request only up to the size of its read-ahead window.
                for piece in range(begin, end, _ADVICE_BYTES):
                    advise(mmap.MADV_WILLNEED, piece, min(_ADVICE_BYTES, end - piece))
        return take(rows)

    return take_announced
