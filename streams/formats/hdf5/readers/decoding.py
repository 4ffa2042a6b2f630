"""Decoding many consecutive rows at once, each chunk once, in bounded memory."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from streams.datasets.sharing import Threads
from streams.formats.hdf5.readers.chunks import ChunkDecoder, ChunkIndex, obstacle
from streams.formats.hdf5.readers.library import read_block
from streams.formats.hdf5.stored import StoredArray
from streams.spec import Array

Tile = tuple[slice, ...]

# A tile of raw chunks is put together within a core's cache. One of tall chunks has to be larger,
# or writing it would touch a new page of the result for every few bytes.
_RAW_TILE_BYTES = 512 << 10
_RUN_BYTES = 512
_LARGEST_TILE_BYTES = 2 << 20


def decode_into(
    out: Array, array: StoredArray, window: range, advance: Callable[[int], object] = int
) -> None:
    """Fill `out` with `array[window]`, telling `advance` how many bytes each step has filled."""
    if not out.size:
        return
    is_raw = obstacle(array) is None
    read = _raw_tiles(array, window) if is_raw else partial(read_block, array, array.reopen())
    rows_last = out.ndim > 1 and not out.flags.c_contiguous
    size = _LARGEST_TILE_BYTES
    if is_raw and array.chunks:
        size = min(size, max(_RAW_TILE_BYTES, array.chunks[0] * _RUN_BYTES))
    tiles = _tiles(array, window, size, rows_last)

    def fill(tile: Tile) -> None:
        part = out[(slice(tile[0].start - window.start, tile[0].stop - window.start), *tile[1:])]
        part[...] = read(tile)
        advance(part.nbytes)

    Threads().each(fill, tiles, alone=not is_raw)
    array.check()


def _raw_tiles(array: StoredArray, window: range) -> Callable[[Tile], Array]:
    index = ChunkIndex.of(array, window)
    decoder = ChunkDecoder(array, index)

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
