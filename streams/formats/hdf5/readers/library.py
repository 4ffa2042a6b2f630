"""Rows read by h5py, for whatever only the HDF5 library can decode."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import h5py
import numpy as np

from streams.datasets import Take
from streams.datasets.column import Seekable
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.stored import StoredArray
from streams.spec import Array, Rows

# One call to h5py costs about as much as reading this many unwanted bytes.
_GAP_BYTES = 32 << 10
_GAP_OBJECTS = 4
_SPAN_BYTES = 4 << 20
_LONG_BYTES = 1 << 20


class LibraryColumn(StoredColumn):
    """Rows read as a few slices, under h5py's one lock for all threads.

    h5py refuses lists of rows that are unsorted or repeat, and takes quadratic time on long ones.
    """

    def __init__(self, array: StoredArray, window: range, reason: str) -> None:
        super().__init__(array, window, f"h5py, since {reason}")
        if not array.dtype.hasobject:
            self.slowness = "is read through h5py, one thread at a time"

    def in_place(self) -> Callable[[int], Seekable] | None:
        return seekable_rows(self.array, self.window)

    def open(self) -> Take:
        dataset, first = self.array.reopen(), self.window.start
        row_shape, dtype = self.array.shape[1:] + self.array.dtype.shape, self.spec.dtype
        row_bytes = max(self.spec.nbytes or 0, 1)
        if dtype.hasobject:
            gap = _GAP_OBJECTS
        else:
            gap = self.array.chunks[0] if self.array.chunks else _GAP_BYTES // row_bytes
        span = max(1, _SPAN_BYTES // row_bytes)

        def take(rows: Rows) -> Array:
            batch = np.empty((len(rows), *row_shape), dtype)
            if not batch.size:
                return batch
            order = np.argsort(rows, kind="stable")
            wanted = rows[order] + first
            cuts = np.flatnonzero((np.diff(wanted) > gap + 1) | (np.diff(wanted // span) > 0)) + 1
            edges = [0, *cuts.tolist(), len(rows)]
            for low, high in pairwise(edges):
                start, stop = int(wanted[low]), int(wanted[high - 1]) + 1
                block = read_block(self.array, dataset, (slice(start, stop),))
                batch[order[low:high]] = block[wanted[low:high] - start]
            return batch

        return take


def seekable_rows(array: StoredArray, window: range) -> Callable[[int], Seekable] | None:
    """Each row to be read in parts, if rows are long and span several chunks."""
    shape, chunks = array.shape[1:], array.chunks
    if not chunks or not worth_seeking(array, shape, chunks[1:]):
        return None
    dataset = array.reopen()

    def read(row: int, block: tuple[slice, ...]) -> Array:
        return read_block(array, dataset, (slice(row, row + 1), *block))[0]

    return lambda row: Seekable(shape, chunks[1:], partial(read, window[row]))


def worth_seeking(array: StoredArray, shape: tuple[int, ...], chunks: tuple[int, ...]) -> bool:
    """Whether a part of a row of `shape` costs much less than all of it."""
    is_plain = not array.dtype.hasobject and not array.dtype.shape
    return is_plain and chunks != shape and math.prod(shape) * array.dtype.itemsize > _LONG_BYTES


def read_block(array: StoredArray, dataset: h5py.Dataset, block: tuple[slice, ...]) -> Array:
    """Read `block` of the open `dataset`, naming the first damaged rows if that fails."""
    try:
        values = dataset[block]
    except OSError as error:
        if array.layout == "virtual":
            array.check_descriptors()
        start, stop = block[0].start, block[0].stop
        step = array.chunks[0] if array.chunks else stop
        for low in range(start - start % step, stop, step):
            high = min(low + step, array.shape[0])
            try:
                dataset[(slice(max(low, start), min(high, stop)), *block[1:])]
            except OSError:
                raise array.damaged(low, high, error) from None
        raise array.damaged(start, stop, error) from None
    if array.layout == "virtual":
        array.check_descriptors()
    return values
