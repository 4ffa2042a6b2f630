"""Rows from chunks that hold few of them, decoded anew for each batch."""

import math
import time
from collections.abc import Callable

import numpy as np

from streams.datasets import Take
from streams.datasets.column import Seekable
from streams.datasets.sharing import Once, Pace, Threads
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.readers.chunks import ChunkDecoder, ChunkIndex
from streams.formats.hdf5.readers.library import seekable_rows
from streams.formats.hdf5.stored import StoredArray
from streams.spec import Array, Rows

# Waking a thread costs about as much as inflating this many bytes.
_THREAD_BYTES = 64 << 10
_TASK_BYTES = 1 << 20


class RowChunksColumn(StoredColumn):
    """Reads just the chunks of a batch, on threads. It keeps their index, and none of the rows.

    The file of a `large` array is not expected to stay cached, and is read without read-ahead.
    """

    slowness = "is read chunk by chunk for every batch"

    def __init__(self, array: StoredArray, window: range, *, large: bool) -> None:
        assert array.chunks
        rows = "1 row" if array.chunks[0] == 1 else f"{array.chunks[0]} rows"
        super().__init__(array, window, f"raw chunks on threads, since a chunk holds {rows}")
        self.large = large
        self._index: Once[ChunkIndex] = Once()
        self._pace: Once[Pace] = Once()

    def in_place(self) -> Callable[[int], Seekable] | None:
        return seekable_rows(self.array, self.window)

    def open(self) -> Take:
        array, dtype = self.array, self.spec.dtype
        index = self._index.get(lambda: ChunkIndex.of(array, self.window))
        decoder = ChunkDecoder(array, index, mapped=not self.large)
        threads, pace = Threads(), self._pace.get(Pace)
        height, across = decoder.shape[0], np.arange(math.prod(index.grid[1:]))
        shift = self.window.start - index.first_band * height
        row_shape = array.shape[1:] + array.dtype.shape

        def decoded(numbers: Rows) -> Array:
            chunks = np.empty(len(numbers) * decoder.size, np.uint8)
            shares = min(threads.count, chunks.nbytes // _THREAD_BYTES)
            threaded = shares > 1 and pace.threaded()
            step = -(-len(numbers) // max(shares if threaded else 1, chunks.nbytes // _TASK_BYTES))
            size, target, began = decoder.size, chunks.data, time.perf_counter()

            def fill(start: int) -> None:
                at = start * size
                for chunk in decoder.decoded(numbers[start : start + step]):
                    target[at : at + size] = chunk
                    at += size

            threads.each(fill, range(0, len(numbers), step), alone=not threaded)
            if shares > 1:
                pace.record(threaded, (time.perf_counter() - began) / len(numbers))
            return chunks

        def take(rows: Rows) -> Array:
            if not len(rows):
                return np.empty((0, *row_shape), dtype)
            array.holder.check()  # Touching the map of a file that has shrunk would be fatal.
            bands, within = np.divmod(rows + shift, height)
            if height > 1:
                bands, places = np.unique(bands, return_inverse=True)
            chunks = decoded((bands[:, None] * len(across) + across).ravel())
            batch = decoder.assembled(chunks.data, (len(bands), *index.grid[1:]))
            batch = batch[(slice(None), *map(slice, array.shape[1:]))]
            if height > 1:
                batch = batch[places * height + within]
            return np.ascontiguousarray(batch, dtype)

        return take
