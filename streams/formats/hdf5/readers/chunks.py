"""Finding an array's chunks in its file, and decoding them without h5py's lock."""

import contextlib
import functools
import io
import math
import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from streams.formats.hdf5.readers import filters
from streams.formats.hdf5.readers.filters import Bytes, DamagedChunkError
from streams.formats.hdf5.readers.library import read_block
from streams.formats.hdf5.stored import StoredArray
from streams.spec import Array, Rows

_LARGE_CHUNK_BYTES = 16 << 20


def obstacle(array: StoredArray) -> str | None:
    """Say why only h5py can read `array`, or return `None` if its raw chunks will do."""
    if array.layout != "chunked":
        return f"it is {array.layout}"
    if not array.plain:
        return "HDF5 has to convert its type"
    if not filters.can_undo(array.filters):
        return f"it is stored with {' and '.join(array.filter_names)}"
    if len(array.unlimited_axes) == 1 and array.unlimited_axes != [0]:
        # In the newest file format, `chunk_iter` gives wrong coordinates for these.
        return "it can grow along an axis other than the first"
    if math.prod(array.chunks or ()) * array.dtype.itemsize > max(array.nbytes, _LARGE_CHUNK_BYTES):
        return "a chunk is larger than the whole array"
    if not hasattr(os, "pread"):
        return "this system has no pread"
    return None


@dataclass(frozen=True)
class ChunkIndex:
    """Where the chunks of some rows lie, numbered in C order. It takes 16 bytes a chunk.

    A *band* is all the chunks that hold the same rows.

    Attributes:
        first_band: The band of chunk 0.
        grid: The number of chunks along each axis.
        offsets: Where each begins in the file.
        sizes: Its stored size, or 0 if it was never written.
        masks: A bit for each filter that it skipped.
        fill: The value of an element that was never written.
    """

    first_band: int
    grid: tuple[int, ...]
    offsets: Array
    sizes: Array
    masks: Array
    fill: Any

    @classmethod
    def of(cls, array: StoredArray, window: range) -> "ChunkIndex":
        """List the chunks that hold the rows in `window`. It visits all of the array's."""
        assert array.chunks
        chunks, height = array.chunks, array.chunks[0]
        first = window.start // height
        stops = (window.stop - first * height, *array.shape[1:])
        grid = tuple(-(-stop // size) for stop, size in zip(stops, chunks, strict=True))
        count = math.prod(grid)
        offsets = np.zeros(count, np.int64)
        sizes, masks = np.zeros(count, np.uint32), np.zeros(count, np.uint32)
        found: list[Any] = []

        def file_found() -> None:
            corners, *columns = zip(*found, strict=True)
            cells = np.array(corners, np.int64) // chunks
            cells[:, 0] -= first
            inside = ((cells >= 0) & (cells < grid)).all(axis=1)
            numbers = np.ravel_multi_index(tuple(cells[inside].T), grid)
            tables: list[Array] = [masks, offsets, sizes]
            for table, column in zip(tables, columns, strict=True):
                table[numbers] = np.array(column)[inside]
            found.clear()

        def visit(chunk: Any) -> None:
            found.append(chunk)
            if len(found) == 4096:
                file_found()

        dataset = array.reopen(keeps=True)
        try:
            with _small_metadata_cache(dataset.file):
                dataset.id.chunk_iter(visit)
        except (OSError, RuntimeError) as error:
            raise array.damaged(window.start, window.stop, error) from None
        if found:
            file_found()
        if dataset.file.userblock_size and not _offsets_count_the_user_block():
            offsets += dataset.file.userblock_size
        if int((offsets + sizes).max()) > array.holder.identity.size:
            raise array.damaged(window.start, window.stop, "a chunk lies beyond the file's end")
        return cls(first, grid, offsets, sizes, masks, _fill_value(dataset))

    def corner(self, number: int, chunks: tuple[int, ...]) -> tuple[int, ...]:
        """The coordinates of a chunk's first element."""
        band, *cells = map(int, np.unravel_index(number, self.grid))
        return tuple(map(operator.mul, (self.first_band + band, *cells), chunks))


@contextlib.contextmanager
def _small_metadata_cache(file: h5py.File) -> Iterator[None]:
    """HDF5 would keep some 20 MB of the chunks' tree, though each node is visited once."""
    usual, small = file.id.get_mdc_config(), file.id.get_mdc_config()
    small.set_initial_size = True
    small.initial_size = small.min_size = small.max_size = 128 << 10
    file.id.set_mdc_config(small)
    try:
        yield
    finally:  # The user may have the same file open.
        usual.set_initial_size = True
        file.id.set_mdc_config(usual)


@functools.cache
def _offsets_count_the_user_block() -> bool:
    """Releases of HDF5 differ in this, so try it on a file in memory."""
    image, offsets = io.BytesIO(), []
    with h5py.File(image, "w", userblock_size=512) as file:
        probe = file.create_dataset("probe", data=np.array([b"probe"]), chunks=(1,))
        file.flush()
        probe.id.chunk_iter(lambda chunk: offsets.append(chunk.byte_offset))
    return image.getvalue().startswith(b"probe", offsets[0])


def _fill_value(dataset: h5py.Dataset) -> Any:
    # h5py cannot report the fill value of every type, but the default is always zeros.
    if dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
        return dataset.fillvalue
    return np.zeros((), dataset.dtype.base)


class ChunkDecoder:
    """Decodes the chunks in `index`, on any thread.

    Slicing a map is quicker than a read for each chunk, but reads ahead. So `mapped` suits small
    chunks in a file that stays cached.
    """

    def __init__(
        self, array: StoredArray, index: ChunkIndex, *, mapped: bool = False, by_runs: bool = False
    ) -> None:
        assert array.chunks
        self.array = array
        self.index = index
        self.shape = array.chunks
        self.size = math.prod(array.chunks) * array.dtype.itemsize
        self._has_edges = bool(np.remainder(array.shape, array.chunks).any())
        self._handle = None if by_runs or array.holder.is_remote else array.holder.handle()
        self._map = self._handle.map if self._handle and mapped else None
        self._undo = filters.undoing(array.filters, self.size, array.dtype.itemsize)

    def decoded(self, numbers: Rows) -> Sequence[Bytes]:
        """Return the bytes of each chunk at its full shape, in the file's byte order."""
        sizes = self.index.sizes[numbers].tolist()
        maybe_unfiltered = self.array.filters and self.size in sizes and self._has_edges
        if not (0 in sizes or maybe_unfiltered or self.index.masks[numbers].any()):
            with contextlib.suppress(DamagedChunkError):  # The careful way names the chunk.
                return self._undo(self._stored(self.index.offsets[numbers].tolist(), sizes))
        return [self._carefully(number) for number in numbers.tolist()]

    def assembled(self, chunks: Bytes, grid: Sequence[int]) -> Array:
        """Join the decoded `chunks` of a `grid` into one array, with what edge chunks overhang."""
        dtype, rank = self.array.dtype, len(grid)
        shape = [count * size for count, size in zip(grid, self.shape, strict=True)]
        if math.prod(grid[1:]) > 1:
            # As single items, the short runs along a chunk's last axis are copied far faster.
            runs = np.ndarray(
                (*grid, *self.shape[:-1]), f"V{self.shape[-1] * dtype.itemsize}", chunks
            )
            paired = [axis for first in range(rank) for axis in (first, rank + first)][:-1]
            chunks = np.ascontiguousarray(runs.transpose(paired)).reshape(-1).view(np.uint8).data
        return np.ndarray(shape, dtype, chunks)

    def _stored(self, offsets: list[int], sizes: list[int]) -> Sequence[Bytes]:
        if self._handle is None:
            return self.array.holder.ranges(np.array(offsets), np.array(sizes))
        descriptor, mapping = self._handle.descriptor, self._map
        places = zip(offsets, sizes, strict=True)
        if mapping is not None:
            return [mapping[offset : offset + size] for offset, size in places]
        return [os.pread(descriptor, size, offset) for offset, size in places]

    def _carefully(self, number: int) -> Bytes:
        array, index = self.array, self.index
        size, mask = int(index.sizes[number]), int(index.masks[number])
        corner = index.corner(number, self.shape)
        ends = [start + length for start, length in zip(corner, self.shape, strict=True)]
        at_edge = any(end > limit for end, limit in zip(ends, array.shape, strict=True))
        # A file may leave its edge chunks unfiltered, and only HDF5 knows whether this one does.
        if not size or (at_edge and array.filters and size == self.size):
            chunk = np.full(self.shape + array.dtype.shape, index.fill, array.dtype.base)
            if size:
                part = read_block(array, array.reopen(), tuple(map(slice, corner, ends)))
                chunk[tuple(map(slice, part.shape))] = part
            return chunk.tobytes()
        applied = [code for place, code in enumerate(array.filters) if not mask >> place & 1]
        undo = filters.undoing(applied, self.size, array.dtype.itemsize) if mask else self._undo
        try:
            return undo(self._stored([int(index.offsets[number])], [size]))[0]
        except DamagedChunkError as error:
            raise array.damaged(corner[0], min(ends[0], array.shape[0]), error) from None
