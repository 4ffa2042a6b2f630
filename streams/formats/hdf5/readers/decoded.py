"""Rows that are costly to reach one by one, decoded all at once: each chunk once, in tiles."""

import contextlib
import itertools
import math
import mmap
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streams.datasets import Extents, Take, gathering
from streams.datasets.passes import taken_in_order
from streams.datasets.sharing import Once, Threads
from streams.formats.disk_cache import cached_copy
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.readers.chunks import ChunkDecoder, ChunkIndex, obstacle
from streams.formats.hdf5.readers.library import read_block
from streams.formats.hdf5.stored import StoredArray
from streams.formats.local import Handle, StoredFile
from streams.formats.maps import without_read_ahead
from streams.progress import progress_bar
from streams.settings import memory_budget, thread_count
from streams.spec import Array, Spec

# Below this size, decoding an array takes less time than starting Python.
_WORTH_REPACKING = 16 << 20

Tile = tuple[slice, ...]
Advance = Callable[[int], object]

# A tile of raw chunks is put together within a core's cache. One of tall chunks has to be larger,
# or writing it would touch a new page of the result for every few bytes.
_RAW_TILE_BYTES = 512 << 10
_RUN_BYTES = 512
_LARGEST_TILE_BYTES = 2 << 20
_SCAN_SHARE = 64  # Of the memory budget, for one block of a scan.


class DecodedColumn(StoredColumn):
    """Rows kept in memory, or in a copy in the folder `cache`.

    If `transposed`, all axes are reversed, so that rows lie along the last stored one.
    """

    def __init__(
        self,
        array: StoredArray,
        window: range,
        reason: str,
        *,
        cache: Path | None = None,
        transposed: bool = False,
    ) -> None:
        storage = f"decoded once into memory, since {reason}"
        if cache:
            storage = f"decoded once into the disk cache, since {reason}, over the memory budget"
        super().__init__(array, window, storage)
        self.cache, self.reason = cache, reason
        if cache:
            self.slowness = "has to be decoded into the disk cache before its first batch"
        elif array.nbytes >= _WORTH_REPACKING and not array.dtype.hasobject:
            self.slowness = f"is decoded into {array.nbytes / 1e6:,.0f} MB of memory in every run"
        self.transposed = transposed
        self._shape = (len(window), *array.shape[1:], *array.dtype.shape)
        if transposed:
            self._shape = self._shape[::-1]
            self.spec = Spec(self._shape[1:], array.dtype)
        self._rows: Once[Array] = Once()
        self._copy: StoredFile | None = None

    def __len__(self) -> int:
        return self._shape[0]

    def open(self) -> Take:
        if self.cache is None or not all(self._shape):
            return gathering(self._rows.get(self._in_memory))
        mapping = self._open_copy(self.cache).map
        rows = np.ndarray(self._shape, self.spec.dtype, mapping)
        return without_read_ahead(gathering(rows), mapping, 0, rows)

    def extents(self) -> Extents | None:
        return None if self.transposed else super().extents()

    def scan(self) -> Iterator[Array]:
        """Yield the rows in order, a few megabytes at a time, and keep none."""
        array, start, stop = self.array, self.window.start, self.window.stop
        if self.transposed or start >= stop:
            yield from taken_in_order(self)
            return
        height = array.chunks[0] if array.chunks else 1
        size = min(memory_budget() // _SCAN_SHARE, thread_count() * _LARGEST_TILE_BYTES)
        step = height * max(1, max(size, _RAW_TILE_BYTES) // (height * (self.spec.nbytes or 1)))
        decode = _decoding(array, self.window)
        for low in range(start - start % step, stop, step):
            part = range(max(low, start), min(low + step, stop))
            rows = np.empty((len(part), *self._shape[1:]), self.spec.dtype)
            decode(rows, part, int)
            yield rows

    def in_place(self) -> Array:
        if self.cache is None or not all(self._shape):
            return self._rows.get(self._in_memory)
        return np.ndarray(self._shape, self.spec.dtype, self._open_copy(self.cache).map)

    def _in_memory(self) -> Array:
        rows = np.empty(self._shape, self.spec.dtype)
        self._decode(rows)
        return rows

    def _open_copy(self, folder: Path) -> Handle:
        if self._copy is not None:
            with contextlib.suppress(OSError):  # Anyone may empty the cache at any time.
                self._copy.check()
                return self._copy.handle()

        part = f"{self.window} {self.transposed} {self.spec.dtype.str}"
        size = math.prod(self._shape) * self.spec.dtype.itemsize

        def fill(file: BinaryIO) -> None:
            mapping = mmap.mmap(file.fileno(), size)
            self._decode(np.ndarray(self._shape, self.spec.dtype, mapping))
            mapping.flush()

        self._copy = StoredFile(cached_copy(folder, self.array, part, size, fill))
        return self._copy.handle()

    def _decode(self, rows: Array) -> None:
        with progress_bar(f"Decoding {self.array.path!r}", rows.nbytes, "B") as bar:
            decode_into(rows.T if self.transposed else rows, self.array, self.window, bar.update)


def decode_into(out: Array, array: StoredArray, window: range, advance: Advance = int) -> None:
    """Fill `out` with `array[window]`, telling `advance` how many bytes each step has filled."""
    if out.size:
        _decoding(array, window)(out, window, advance)


def _decoding(array: StoredArray, whole: range) -> Callable[[Array, range, Advance], None]:
    """Return what does as `decode_into` for any window within `whole`, whose chunks it lists."""
    is_raw, threads = obstacle(array) is None, Threads()
    read = (
        raw_tiles(array, ChunkIndex.of(array, whole))
        if is_raw
        else partial(read_block, array, array.reopen())
    )
    size = _LARGEST_TILE_BYTES
    if is_raw and array.chunks:
        size = min(size, max(_RAW_TILE_BYTES, array.chunks[0] * _RUN_BYTES))

    def decode(out: Array, window: range, advance: Advance) -> None:
        def fill(tile: Tile) -> None:
            rows = slice(tile[0].start - window.start, tile[0].stop - window.start)
            part = out[(rows, *tile[1:])]
            part[...] = read(tile)
            advance(part.nbytes)

        rows_last = out.ndim > 1 and not out.flags.c_contiguous
        threads.each(fill, _tiles(array, window, size, rows_last), alone=not is_raw)
        array.check()

    return decode


def raw_tiles(
    array: StoredArray, index: ChunkIndex, by_runs: bool = False
) -> Callable[[Tile], Array]:
    """Return what decodes any tile within `index`. With `by_runs`, neighbours share a read."""
    decoder = ChunkDecoder(array, index, by_runs=by_runs)

    def read(tile: Tile) -> Array:
        numbers, grid, inside = np.array(-index.first_band), [], []
        for axis, (part, size) in enumerate(zip(tile, decoder.shape, strict=True)):
            cells = np.arange(part.start // size, -(-part.stop // size))
            numbers = np.add.outer(numbers * index.grid[axis] if axis else numbers, cells)
            grid.append(len(cells))
            inside.append(slice(part.start % size, part.start % size + part.stop - part.start))
        chunks = decoder.decoded(numbers.ravel())
        joined = chunks[0] if len(chunks) == 1 else b"".join(chunks)
        return decoder.assembled(joined, grid)[tuple(inside)]

    return read


def _tiles(array: StoredArray, window: range, size: int, rows_last: bool) -> Iterator[Tile]:
    """Cover `array[window]` with blocks of whole chunks, grown first to span whole rows."""
    stops = (window.stop, *array.shape[1:])
    steps = list(array.chunks or [1] * len(stops))
    for axis in range(len(stops)) if rows_last else reversed(range(len(stops))):
        times = max(1, size // (math.prod(steps) * array.dtype.itemsize))
        steps[axis] *= min(times, -(-stops[axis] // steps[axis]))
    starts = (window.start, *[0] * (len(stops) - 1))
    return itertools.product(
        *(
            [slice(max(at, start), min(at + n, stop)) for at in range(start - start % n, stop, n)]
            for start, stop, n in zip(starts, stops, steps, strict=True)
        )
    )
