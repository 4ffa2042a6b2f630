"""Reading an array that its library slices chunk by chunk, within the memory budget."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streams.datasets import Column, Extents, Take
from streams.datasets.arrays import Held
from streams.datasets.extents import evenly
from streams.datasets.scanned import ScannedColumn
from streams.errors import many
from streams.files import scratch_file
from streams.formats.blocks import BLOCK_BYTES, block_rows, budget_share, has_room, require_room
from streams.formats.ranges import Ranged
from streams.spec import Array, Rows, Spec

FEW_ROWS = 8

_TEXT_BYTES = 64  # A guess, which need only be the same everywhere.
_LARGE_ROW = 64 << 10  # Decoding it takes longer than asking the library for it.


@dataclass(frozen=True)
class Chunked:
    """An array in chunks.

    Attributes:
        read: Gives the values at a tuple of slices, of which the first may be ascending rows.
        length: Its rows.
        spec: One of them.
        chunks: The shape of the least that can be decoded.
        title: Names it in messages.
        place: Tells it from all other arrays.
        keeping: For an array on a server, a `read` that keeps its chunks in the cache folder.
    """

    read: Callable[[tuple[Any, ...]], Array]
    length: int
    spec: Spec
    chunks: tuple[int, ...]
    title: str
    place: Hashable
    keeping: Callable[[tuple[Any, ...]], Array] | None = None

    def column(self) -> Column:
        """Return its rows: to be decoded once, unless they are large and too many to keep."""
        chunk = math.prod(self.chunks) * self.spec.dtype.itemsize
        require_room(f"A chunk of {self.title}", chunk, "write the array in smaller chunks")
        size = self.spec.nbytes or 0
        if self.keeping:
            return Ranged(self._scanned(), replace(self, read=self.keeping)._scanned())
        if self.chunks[0] <= FEW_ROWS and size >= _LARGE_ROW and not has_room(size * self.length):
            return _ByChunk(self)
        return self._scanned()

    def extents(self) -> Extents:
        return evenly(self.length, self.spec.nbytes or _TEXT_BYTES, self.chunks[0])

    def _scanned(self) -> ScannedColumn:
        reason = f"a chunk spans {many(min(self.chunks[0], self.length), 'row')}"
        rows = self.spec, self.length, self.blocks
        return ScannedColumn(*rows, reason, self.place, self.extents, self.blocks)

    def blocks(self, first: int = 0, stop: int | None = None) -> Iterator[Array]:
        """Yield all rows, or those of some whole chunks, decoding each chunk once."""
        stop = self.length if stop is None else stop
        height, size = self.chunks[0], self.spec.nbytes or 0
        most = budget_share()
        # Several chunks to a read, which the library decodes on threads.
        step = height * max(1, min(most, 4 * BLOCK_BYTES) // max(1, height * size))
        tiles = self._tiles(min(step, self.length), most)
        for start in range(first, stop, step):
            band = slice(start, min(start + step, stop))
            yield from self._spooled(band, tiles) if tiles[1:] else [self.read((band,))]

    def _tiles(self, height: int, most: int) -> list[tuple[slice, ...]]:
        """Cut a row into pieces of whole chunks, so that `height` of them fit in `most` bytes."""
        shape: Any = self.spec.shape
        if self.spec.dtype.hasobject or height * (self.spec.nbytes or 0) <= most:
            return [()]
        steps = list(map(min, self.chunks[1:], shape))
        for axis in reversed(range(len(shape))):
            times = max(1, most // (height * math.prod(steps) * self.spec.dtype.itemsize))
            steps[axis] = min(steps[axis] * times, shape[axis])
        cuts = (
            [slice(at, at + step) for at in range(0, size, step)]
            for size, step in zip(shape, steps, strict=True)
        )
        return list(itertools.product(*cuts))

    def _spooled(self, band: slice, tiles: list[tuple[slice, ...]]) -> Iterator[Array]:
        """Put a band that is too large for memory together from its tiles, by way of a file."""
        shape: Any = self.spec.shape
        height, step = band.stop - band.start, block_rows(self.spec.nbytes or 0)
        with scratch_file() as file:
            starts = []
            for tile in tiles:
                starts.append(file.tell())
                file.write(np.ascontiguousarray(self.read((band, *tile)), self.spec.dtype).data)
            for row in range(0, height, step):
                block = np.empty((min(step, height - row), *shape), self.spec.dtype)
                for tile, start in zip(tiles, starts, strict=True):
                    part = block[(slice(None), *tile)]
                    file.seek(start + row * part[0].nbytes)
                    part[...] = np.frombuffer(file.read(part.nbytes), part.dtype).reshape(
                        part.shape
                    )
                yield block


class _ByChunk(Column):
    """Large rows that have chunks of their own, which a copy on disk would hardly speed up."""

    def __init__(self, array: Chunked) -> None:
        self.array, self.spec = array, array.spec
        self.storage = (
            f"each batch's chunks, since a chunk holds {many(array.chunks[0], 'row')}, "
            "over the memory budget"
        )

    def __len__(self) -> int:
        return self.array.length

    def open(self) -> Take:
        def take(rows: Rows) -> Array:
            unique, inverse = np.unique(rows, return_inverse=True)
            return self.array.read((unique,)).astype(self.spec.dtype, copy=False).take(inverse, 0)

        return take

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self.array.place, rows

    def extents(self) -> Extents:
        return self.array.extents()

    def fetched(self, start: int, stop: int) -> Take:
        return Held(start, self.open()(np.arange(start, stop)))


def places_of(
    where: tuple[Any, ...], shape: tuple[int, ...], chunks: tuple[int, ...]
) -> Iterator[tuple[int, ...]]:
    """Yield the place of each chunk that a `read` of `where` decodes."""
    axes = [
        range(*at.indices(size))[::step] if isinstance(at, slice) else at.tolist()
        for at, size, step in zip(
            (*where, *[slice(None)] * len(shape)), shape, chunks, strict=False
        )
    ]
    return itertools.product(
        *({at // n for at in own} for own, n in zip(axes, chunks, strict=True))
    )


def rows_with_holes(present: Collection[tuple[int, ...]], length: int, height: int) -> int:
    """How many of `length` rows lack a chunk that data would hardly leave blank.

    `present` are the places of the stored chunks, of `height` rows each. Columns that are blank in
    every row don't count, nor do blank tiles of a few rows, such as an image's background.
    """
    needed = len({place[1:] for place in present}) if height > FEW_ROWS else 1
    bands = Counter(place[0] for place in present)
    whole = (band for band, count in bands.items() if count >= needed)
    return length - sum(max(0, min(height, length - band * height)) for band in whole)
