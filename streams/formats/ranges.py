"""Columns that are read by ranges of bytes, because they are on a server or too large to map."""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from streams.datasets import Column, Extents, Take, gathering
from streams.datasets.extents import extents_in, of_sizes, runs_of
from streams.datasets.sharing import Once
from streams.formats.blocks import has_room
from streams.formats.local import StoredFile
from streams.formats.remote import concurrently
from streams.spec import Array, Rows, Spec, fresh, no_rows, ragged

BY_RANGES = "fetched by ranges"

_SCANNED_AT_ONCE = 8


class Ranged(Column):
    """The remote column `base`, of which it uses only `extents` and `fetched`.

    A batch's requests run side by side. With `whole`, which gives the same rows and keeps their
    bytes in the cache folder, a column of labels or names is fetched once, and held in memory.
    """

    def __init__(self, base: Column, whole: Column | None = None) -> None:
        self.parts, self.spec, self.heading = (base,), base.spec, base.heading
        self.storage = "fetched once, and kept" if whole else BY_RANGES
        self._whole, self._rows = whole, Once[Take]()
        self._extents: Once[Extents] = Once()

    def __len__(self) -> int:
        return len(self.parts[0])

    def is_remote(self) -> bool:
        return True

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self.parts[0].address(rows)

    def lengths(self) -> Array | None:
        return self.parts[0].lengths()

    def extents(self) -> Extents | None:
        return self.parts[0].extents()

    def fetched(self, start: int, stop: int) -> Take:
        return self.open() if self._whole else self.parts[0].fetched(start, stop)

    def open(self) -> Take:
        if (whole := self._whole) is not None:
            return self._rows.get(
                lambda: held(0, whole.fetched(0, len(self))(np.arange(len(self))))
            )
        return lambda rows: gathered(self.parts[0], self._known(), rows)

    def scan(self) -> Iterator[Array]:
        take, bounds = self.open(), np.arange(len(self))
        runs = runs_of(self._known(), bounds)
        for start in range(0, len(runs), _SCANNED_AT_ONCE):
            yield from concurrently(take, runs[start : start + _SCANNED_AT_ONCE])

    def _known(self) -> Extents:
        return self._extents.get(lambda: extents_in(self.parts[0]) or of_sizes(np.ones(len(self))))


def is_narrow(spec: Spec, length: int) -> bool:
    """Whether a column has one value in a row, as labels and names have, and fits in memory."""
    return spec.shape in ((), (1,)) and length > 0 and has_room(length * spec.dtype.itemsize)


def gathered(column: Column, extents: Extents, rows: Rows) -> Array:
    """Read `rows`, in any order, with a request for each run of them."""
    if not len(rows):
        return no_rows(column.spec)
    unique, places = np.unique(rows, return_inverse=True)
    parts = concurrently(
        lambda run: column.fetched(int(run[0]), int(run[-1]) + 1)(run), runs_of(extents, unique)
    )
    return held(0, np.concatenate(parts) if parts[1:] else parts[0])(places)


def held(start: int, rows: Array) -> Take:
    """Return the take of `rows`, of which the first has the number `start`."""
    take = gathering(rows)
    if rows.dtype.hasobject:
        return lambda wanted: fresh(take(wanted - start))
    return lambda wanted: take(wanted - start)


def contiguous(
    file: StoredFile,
    offset: int,
    row: tuple[int, ...],
    dtype: np.dtype[Any],
    field: str | None,
    start: int,
    stop: int,
) -> Take:
    """`Column.fetched`, for rows of the shape `row` that lie end to end from `offset` on."""
    size = math.prod(row) * dtype.itemsize
    data = file.read(offset + start * size, (stop - start) * size)
    rows = np.ndarray((stop - start, *row), dtype, data)
    return held(start, rows if field is None else rows[field])


class ByteRanges(Column):
    """The bytes of each row: `sizes` from `offsets` in the one of `files` that `owners` gives."""

    spec, storage = Spec((), object), BY_RANGES

    def __init__(
        self, files: Sequence[StoredFile], owners: Array, offsets: Array, sizes: Array
    ) -> None:
        self.files, self.owners, self.offsets, self.sizes = files, owners, offsets, sizes
        self._remote = any(file.is_remote for file in files)
        self._extents: Once[Extents] = Once()

    def __len__(self) -> int:
        return len(self.owners)

    def is_remote(self) -> bool:
        return self._remote

    def extents(self) -> Extents:
        return self._extents.get(self._measured)

    def open(self) -> Take:
        return lambda rows: gathered(self, self.extents(), rows)

    def fetched(self, start: int, stop: int) -> Take:
        cuts = np.flatnonzero(np.diff(self.owners[start:stop])) + start + 1
        pieces: list[memoryview] = []
        for low, high in pairwise([start, *cuts.tolist(), stop]):
            file = self.files[self.owners[low]]
            pieces += file.ranges(self.offsets[low:high], self.sizes[low:high])
        return lambda rows: ragged(bytes(pieces[row]) for row in (rows - start).tolist())

    def _measured(self) -> Extents:
        """A row takes up what lies between it and the next too, unless that is worth skipping."""
        offsets, sizes = self.offsets.astype(np.int64), self.sizes.astype(np.int64)
        gaps, is_new = np.diff(offsets) - sizes[:-1], np.diff(self.owners) != 0
        sizes[:-1] += np.where(is_new | (gaps < 0) | (gaps > StoredFile.GAP), 0, gaps)
        return of_sizes(sizes, np.flatnonzero(is_new) + 1)
