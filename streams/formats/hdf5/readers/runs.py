"""Runs of rows, each fetched by as few ranges of the file as hold it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from streams.compat import changed
from streams.datasets import Column, Take
from streams.datasets.arrays import Held
from streams.datasets.sharing import Once
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.readers.chunks import ChunkIndex, obstacle
from streams.formats.hdf5.readers.decoded import raw_tiles
from streams.formats.hdf5.readers.exiting import holding_off_exit
from streams.formats.hdf5.readers.library import read_block
from streams.formats.hdf5.readers.mapped import MappedColumn
from streams.formats.hdf5.stored import StoredArray
from streams.formats.ranges import BY_RANGES, Ranged, gathered
from streams.spec import Array


class RunsColumn(StoredColumn):
    """Rows of any layout. h5py reads only the layout, and decodes what nothing else can."""

    def __init__(self, array: StoredArray, window: range) -> None:
        super().__init__(array, window, BY_RANGES)
        self._index: Once[ChunkIndex] = Once()

    def remote(self) -> Column:
        """The column of an array on a server."""
        file = self.array.holder.keeping()
        return Ranged(self, changed(self, array=changed(self.array, holder=file, files=[file])))

    def open(self) -> Take:
        return partial(gathered, self)

    def fetched(self, start: int, stop: int) -> Take:
        array, first = self.array, self.window.start
        if array.offset is not None:
            return MappedColumn(array, self.window, large=True).fetched(start, stop)
        tile = slice(first + start, first + stop), *(slice(0, size) for size in array.shape[1:])
        rows = self._reader(tile[0])(tile)
        return Held(start, np.array(rows, self.spec.dtype, order="C"))

    def _reader(self, rows: slice) -> Callable[[tuple[slice, ...]], Array]:
        array, lent = self.array, []
        if obstacle(array) is None:
            return raw_tiles(array, self._chunks(), by_runs=True)
        is_listed = array.layout == "chunked" and array.unlimited_axes in ([], [0])
        if array.chunks and is_listed and array.holder.is_remote:  # h5py would ask one by one.
            index, height = self._chunks(), array.chunks[0]
            bands = np.array([rows.start, rows.stop + height - 1]) // height - index.first_band
            own = slice(*bands * math.prod(index.grid[1:]))
            is_written = index.sizes[own] > 0
            lent = array.holder.spans(index.offsets[own][is_written], index.sizes[own][is_written])
        return holding_off_exit()(lambda tile: read_block(array, array.reopen(lent), tile))

    def _chunks(self) -> ChunkIndex:
        return self._index.get(holding_off_exit()(lambda: ChunkIndex.of(self.array, self.window)))
