"""Contiguous rows, gathered straight from a memory map of the file."""

import mmap
from collections.abc import Iterator

import numpy as np

from streams.datasets import Take, gathering
from streams.formats.blocks import block_rows
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.stored import StoredArray
from streams.formats.maps import without_read_ahead
from streams.formats.ranges import contiguous
from streams.spec import Array, Spec


class MappedColumn(StoredColumn):
    """Rows, or one `field` of a table's rows, at the speed of memory once the system caches them.

    A `large` array is not expected to stay cached, so each batch asks for just its own pages.
    """

    def __init__(
        self, array: StoredArray, window: range, *, large: bool, field: str | None = None
    ) -> None:
        storage = "memory map, since it is contiguous"
        if large:
            storage += "; without read-ahead, since it is over the memory budget"
        super().__init__(array, window, storage)
        self.large = large
        self.field = field
        if field is not None:
            self.spec = Spec(array.shape[1:] + array.dtype[field].shape, array.dtype[field].base)

    def open(self) -> Take:
        mapping = self.array.holder.handle().map
        start, rows = self._within(mapping)
        take = gathering(rows if self.field is None else rows[self.field])
        return without_read_ahead(take, mapping, start, rows) if self.large else take

    def fetched(self, start: int, stop: int) -> Take:
        array = self.array
        offset = (array.offset or 0) + self.window.start * (array.nbytes // array.shape[0])
        layout = offset, array.shape[1:], array.dtype, self.field
        return contiguous(array.holder, *layout, start, stop)

    def view(self) -> Array | None:
        """All rows, without a copy, unless they are large or no more files may stay open."""
        if self.large or (mapping := self.array.holder.kept_map()) is None:
            return None
        rows = self._within(mapping)[1]
        return rows if self.field is None else rows[self.field]

    def in_place(self) -> Array:
        rows = self._within(self.array.holder.handle().map)[1]
        return rows if self.field is None else rows[self.field]

    def scan(self) -> Iterator[Array]:
        """Yield the rows in order. They may be views of the file."""
        rows, step = self.in_place(), block_rows(self.spec.nbytes or 0)
        for start in range(0, len(rows), step):
            yield np.asarray(rows[start : start + step], self.spec.dtype)

    def _within(self, mapping: mmap.mmap) -> tuple[int, Array]:
        """Where the stored rows begin in `mapping`, and the rows."""
        array = self.array
        assert array.offset is not None
        start = array.offset + self.window.start * (array.nbytes // array.shape[0])
        return start, np.ndarray((len(self), *array.shape[1:]), array.dtype, mapping, start)
