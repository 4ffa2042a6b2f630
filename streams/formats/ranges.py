"""Columns that are read by ranges of bytes, because they are on a server or too large to map."""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streams.compat import changed
from streams.datasets import Column, Extents, Take
from streams.datasets.arrays import Held
from streams.datasets.derived import Derived
from streams.datasets.extents import of_sizes, runs_of
from streams.datasets.sharing import Once
from streams.errors import warn
from streams.formats.blocks import budget_share, has_room
from streams.formats.local import StoredFile
from streams.formats.remote import concurrently
from streams.settings import memory_budget
from streams.spec import Array, Rows, Spec, no_rows, ragged

BY_RANGES = "fetched by ranges"
WORTH_A_WARNING = 64 << 20

_SCAN_BYTES = 32 << 20
_LARGE_EXTENT = 1 << 20
_WIDEST_LABEL = 4096

# Batches that are read in order ask for the same large extent many times.
_recent: dict[Hashable, tuple[int, Once[Take]]] = {}


class Ranged(Column):
    """The remote column `base`, of which it uses only `extents` and `fetched`.

    `keeping` gives the same rows, and keeps their bytes in the cache folder.

    Attributes:
        is_held: Whether it is fetched once on a machine and held whole, as labels and names are.
    """

    def __init__(self, base: Column, keeping: Column) -> None:
        self.parts, self.spec, self.heading = (base,), base.spec, base.heading
        self._keeping, self._rows = keeping, Once[Take]()
        self._extents: Once[Extents] = Once()
        self.is_held = self.spec.shape in ((), (1,)) and self._fits()

    def __len__(self) -> int:
        return len(self.parts[0])

    @property
    def storage(self) -> str:  # type: ignore[override]
        return "fetched once, and kept in the cache folder" if self.is_held else BY_RANGES

    def is_remote(self) -> bool:
        return True

    def beneath(self, rows: Rows) -> Rows:
        return rows

    def extents(self) -> Extents:
        return self._extents.get(self.parts[0].extents)  # type: ignore[arg-type]

    def fetched(self, start: int, stop: int) -> Take:
        return self.open() if self.is_held else self.parts[0].fetched(start, stop)

    def open(self) -> Take:
        if self.is_held:
            return self._rows.get(lambda: self._keeping.fetched(0, len(self)))
        return partial(gathered, self.parts[0])

    def scan(self) -> Iterator[Array]:
        size = min(_SCAN_BYTES, budget_share())
        take, step = self.open(), max(1, size * len(self) // max(1, self.extents().nbytes.sum()))
        for start in range(0, len(self), step):
            yield take(np.arange(start, min(start + step, len(self))))

    def _fits(self) -> bool:
        size = self.spec.nbytes or 0
        return len(self) > 0 and size <= _WIDEST_LABEL and has_room(len(self) * size)


def holding(column: Column, is_held: bool) -> Column:
    """Return `column`, to be held whole or never, if it is remote and that is not settled."""
    if isinstance(column, Ranged):
        return changed(column, is_held=is_held and column._fits())
    if isinstance(column, Derived) and column.is_remote():  # Any further part has its shapes.
        return changed(column, parts=(holding(column.parts[0], is_held), *column.parts[1:]))
    return column


def as_source(column: Column, source: str) -> Column:
    """Of remote sources, labels and names are held whole, and features or other text never."""
    if source in ("targets", "names"):
        return holding(column, not column.spec.ragged)
    varies = column.spec.ragged or column.spec.dtype.hasobject
    return holding(column, False) if source == "features" or varies else column


def warn_if_fetched_whole(column: Column, title: str, size: int, reason: str) -> None:
    """Say that the `size` bytes of a remote column cannot be read by ranges, if they are many."""
    if size >= WORTH_A_WARNING and column.is_remote():
        warn(
            f"All {size / 1e6:,.0f} MB of {title} are fetched before the first batch, since "
            f"{reason}. To stream it, rewrite it with `streams repack`, and upload that."
        )


def gathered(column: Column, rows: Rows) -> Array:
    """Read `rows`, in any order, with a request for each run of them, side by side."""
    if not len(rows):
        return no_rows(column.spec)
    extents: Any = column.extents()
    unique, places = np.unique(rows, return_inverse=True)
    owners = extents.bounds.searchsorted(unique, "right") - 1
    is_large = (extents.nbytes[owners] > _LARGE_EXTENT) & (extents.divisible is False)
    is_large &= np.diff(extents.bounds)[owners] > 1
    edges = np.flatnonzero((np.diff(owners) > 0) & (is_large[1:] | is_large[:-1])) + 1
    edges = np.union1d(edges, np.cumsum([len(run) for run in runs_of(extents, unique)]))

    def read(run: tuple[int, int]) -> Array:
        wanted, owner = unique[slice(*run)], owners[run[0]]
        if is_large[run[0]]:
            low, high = extents.bounds[owner : owner + 2].tolist()
            return _kept_extent(column, low, high, int(extents.nbytes[owner]))(wanted)
        return column.fetched(int(wanted[0]), int(wanted[-1]) + 1)(wanted)

    runs, parts = list(pairwise([0, *edges.tolist()])), []
    at_once = max(1, memory_budget() // 4 // max(1, int(extents.nbytes[owners].max())))
    at_once = at_once if is_large.any() else len(runs)
    for start in range(0, len(runs), at_once):
        parts += concurrently(read, runs[start : start + at_once])
    return Held(0, np.concatenate(parts) if parts[1:] else parts[0])(places)


def _kept_extent(column: Column, start: int, stop: int, size: int) -> Take:
    key, entry = (column, start), (size, Once[Take]())
    entry = _recent.setdefault(key, entry)
    entries, room = list(_recent.copy().items())[::-1], memory_budget() // 16
    for number, (old, (own, _)) in enumerate(entries):
        if (room := room - own) < 0 and number > 1:
            _recent.pop(old, None)
    return entry[1].get(lambda: column.fetched(start, stop))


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
    return Held(start, rows if field is None else rows[field])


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
        return lambda rows: gathered(self, rows)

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
