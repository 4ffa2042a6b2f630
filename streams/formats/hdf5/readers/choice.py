"""Which reader suits a stored array."""

from dataclasses import dataclass, field
from pathlib import Path

import h5py

from streams.datasets import Column
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.readers.chunks import obstacle
from streams.formats.hdf5.readers.decoded import DecodedColumn
from streams.formats.hdf5.readers.library import LibraryColumn
from streams.formats.hdf5.readers.mapped import MappedColumn
from streams.formats.hdf5.readers.row_chunks import RowChunksColumn
from streams.formats.hdf5.readers.runs import RunsColumn
from streams.formats.hdf5.stored import StoredArray
from streams.formats.ranges import warn_if_fetched_whole
from streams.settings import Allowance, cache_folder

FEW_ROWS = 8
"""The most rows in a chunk for which decoding it anew for each batch is worth the memory saved."""

_SMALL_SHARE = 16
_TEXT_OVERHEAD = 64


@dataclass(frozen=True)
class Room:
    """What one file's readers have.

    Attributes:
        allowance: What they may hold between them, over all splits.
        needed: The bytes of all the arrays that they read, over all splits.
        cache: Where decoded copies go; `None` for the user's cache.
        glance: Whether only a few rows will be read, so that decoding them all would be a waste.
    """

    allowance: Allowance = field(default_factory=Allowance)
    needed: int = 0
    cache: Path | None = None
    glance: bool = False

    def admits(self, array: StoredArray) -> bool:
        """Whether `array` may stay in memory. Small ones, such as labels, always may."""
        return self.allowance.admits(min(self.needed, array.nbytes * _SMALL_SHARE))

    def cache_for(self, array: StoredArray) -> Path | None:
        return None if self.admits(array) else self.cache or cache_folder().absolute() / "decoded"


def reader_for(array: StoredArray, window: range, room: Room) -> Column:
    """Return the column of `array[window]` that reads random rows fastest within `room`."""
    if not window or not array.nbytes:
        return DecodedColumn(array, window, "it is empty")
    if array.holder.is_remote:
        return RunsColumn(array, window).remote()
    column = _local_reader(array, window, room)
    if not isinstance(column, DecodedColumn) or column.cache:
        column.runs = RunsColumn(array, window)
    return column


def _local_reader(array: StoredArray, window: range, room: Room) -> StoredColumn:
    if array.offset is not None:
        return MappedColumn(array, window, large=not room.admits(array))
    if array.dtype.hasobject:
        if h5py.check_vlen_dtype(array.dtype) not in (None, str, bytes):
            return LibraryColumn(array, window, "its rows differ in length")
        # Nothing says how long the strings are, but they are never compressed.
        most = array.holder.identity.size + array.nbytes + _TEXT_OVERHEAD * array.shape[0]
        if not room.allowance.admits(most) or room.glance:
            return LibraryColumn(array, window, "it holds text, in a file over the memory budget")
        return DecodedColumn(array, window, "it holds text")
    if array.chunks and array.chunks[0] > FEW_ROWS:
        reason = f"a chunk spans {array.chunks[0]:,} rows"
        if room.glance:
            return LibraryColumn(array, window, reason)
        return DecodedColumn(array, window, reason, cache=room.cache_for(array))
    if array.layout == "contiguous":
        unmappable = "it was never written" if array.plain else "HDF5 has to convert its type"
        return LibraryColumn(array, window, unmappable)
    if cause := obstacle(array):
        return LibraryColumn(array, window, cause)
    return RowChunksColumn(array, window, large=not room.admits(array))


def transposed_reader_for(array: StoredArray, room: Room) -> Column:
    """Return the column of an array whose rows lie along its last axis, as MATLAB leaves them."""
    window, reason = range(array.shape[0]), "its rows lie along the last stored axis"
    column = DecodedColumn(array, window, reason, cache=room.cache_for(array), transposed=True)
    warn_if_fetched_whole(column, array.title, array.nbytes, reason)
    return column
