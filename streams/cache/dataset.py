"""The datasets that keep rows in memory: what a cache gives, and the labeled rows of a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streams.cache.shelves import Arrays, Records, reservable
from streams.datasets import Column, Dataset, Reader, Wrapper
from streams.datasets.arrays import in_memory
from streams.datasets.base import SourceColumn
from streams.datasets.sharing import Once
from streams.errors import listed
from streams.progress import progress_bar
from streams.settings import Allowance
from streams.spec import Array, Batch, Rows, Spec, fresh, is_ragged, no_rows, ragged, row_count
from streams.transforms.compose import Compose
from streams.transforms.specs import Specs

_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 256
# Ragged rows are not kept, if the first suggest that all take so many times the room.
_HOPELESS = 2


class Cached(Wrapper):
    """`base` after deterministic `steps`, which give `spec`, with the results of `rows` in memory.

    They may take `capacity` bytes, and are `likely` to take so many. Forked processes share that
    memory. A pickle holds none of it, and fills lazily when loaded.
    """

    likely = 0

    def __init__(
        self,
        base: Dataset,
        steps: Compose,
        spec: Mapping[str, Spec],
        rows: Rows,
        capacity: int,
        on_disk: bool,
        likely: int = 0,
    ) -> None:
        super().__init__(base)
        self.steps, self.spec, self.rows = steps, dict(spec), rows
        self.capacity, self.on_disk, self.likely = capacity, on_disk, likely
        count = len(rows)
        # All rows that aren't kept point at one last slot, which is never filled.
        self._slots = np.full(len(self), count, np.min_scalar_type(count))
        self._slots[self.rows] = np.arange(count)
        self._shelf: Arrays | Records = (
            Records(reservable(capacity, likely), count + 1)
            if varies(self.spec)
            else Arrays(self.spec, count + 1)
        )

    @property
    def _everything(self) -> dict[str, str]:
        return {source: source for source in self.base.spec}

    @property
    def nbytes(self) -> int:
        """The memory that the kept rows take."""
        return self._shelf.nbytes if isinstance(self._shelf, Records) else self.capacity

    def keep_first(self, batch: Batch) -> None:
        """Keep what `batch` has of the first rows, which were computed to learn their size."""
        if count := min(row_count(batch), len(self.rows)):
            self._shelf.put(np.arange(count), {name: batch[name][:count] for name in batch})

    def fill(self, threads: int, row_bytes: int) -> None:
        """Compute the rows on `threads` threads and keep them, in order, while there is room."""
        from concurrent.futures import ThreadPoolExecutor

        self.check()
        read = self.base.reader(self._everything)
        slots = np.flatnonzero(~self._shelf.filled[:-1])
        largest = max(row_bytes, self.base.row_bytes() or 0, 1)
        size = max(1, min(_BLOCK_ROWS, _BLOCK_BYTES // largest, len(slots) // (8 * threads)))
        blocks = _groups(slots, size)
        with progress_bar("Caching", len(slots)) as bar, ThreadPoolExecutor(threads) as pool:
            # A few blocks at a time bound the memory, and the wait after an error or Ctrl-C.
            for group in _groups(blocks, 4 * threads):
                made = pool.map(lambda block: self._computed(read(self.rows[block])), group)
                for block, batch in zip(group, made, strict=True):
                    if not self._shelf.put(block, batch):
                        return
                    bar.update(len(block))

    def _computed(self, stored: Batch) -> Batch:
        batch = self.steps(stored)
        if batch.keys() != self.spec.keys():
            raise self._unsteady(listed(self.spec), listed(batch))
        for source, array in batch.items():
            row = self.spec[source]
            if row.ragged and (is_ragged(array) or array.ndim == 1 + len(row.shape)):
                batch[source] = array = _as_declared(array, row)
            shape, kind = ((), "O") if row.ragged else (row.shape, row.dtype.kind)
            same_type = array.dtype.kind == kind if kind in "OSU" else array.dtype == row.dtype
            if array.shape[1:] != shape or not same_type:
                raise self._unsteady(f"{source!r} as {row}", f"as {Spec.of(array)}")
        return batch

    def _unsteady(self, first: str, later: str) -> ValueError:
        return ValueError(
            f"The cached steps {self.steps!r} gave {first} for some rows, and {later} for others. "
            "They must treat each row alike in any batch. For rows of varying size use "
            "RowFunction(..., ragged=), and Pad them afterwards."
        )

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        shelf, slot_of, nowhere = self._shelf, self._slots, len(self.rows)
        read_base = self.base.reader(self._everything)

        def read(rows: Rows) -> Batch:
            if not len(rows):
                return {name: no_rows(self.spec[source]) for name, source in wanted.items()}
            slots = slot_of.take(rows)
            held = shelf.filled.take(slots)
            if held.all():
                return shelf.get(slots, wanted)
            missing, places = np.unique(rows[~held], return_inverse=True)
            made = self._computed(read_base(missing))
            if len(keep := np.flatnonzero(slot_of[missing] != nowhere)):
                shelf.put(slot_of[missing[keep]], {name: made[name][keep] for name in made})
            batch = {name: _copies(made[source], places) for name, source in wanted.items()}
            if not held.any():
                return batch
            found = shelf.get(slots[held], wanted)
            order = np.argsort(np.argsort(held, kind="stable"))
            return {name: np.concatenate([batch[name], found[name]])[order] for name in wanted}

        return read

    def whole(self, source: str) -> Array:
        return self.base.whole(source) if self._is_untouched(source) else super().whole(source)

    def stored_column(self, source: str) -> Column:
        untouched = self._is_untouched(source)
        return self.base.stored_column(source) if untouched else SourceColumn(self, source)

    def _is_untouched(self, source: str) -> bool:
        chain = self.steps.plan(Specs(self.base.spec))
        return chain.trusted and source in self.spec and source not in chain.writes

    def storage(self, source: str) -> str:
        held = np.count_nonzero(self._shelf.filled)
        count = f"{held:,}" if held == len(self.rows) else f"{held:,} of up to {len(self.rows):,}"
        origin = source if source in self.base.spec else self.base.sources[0]
        size = f"{self.nbytes / 1e6:,.1f} MB" if self.nbytes >= 1e5 else f"{self.nbytes:,} bytes"
        return f"{count} rows cached in {size}; {self.base.storage(origin)}"


class Resident(Wrapper):
    """`base`, read into memory at its first use if it fits. A pickle holds none of it.

    It may take `max_bytes`, by default a quarter of the budget.
    """

    def __init__(self, base: Dataset, max_bytes: int | None = None) -> None:
        super().__init__(base)
        self.max_bytes = Allowance().portion(1, of=4).left if max_bytes is None else max_bytes
        self._copies: dict[tuple[str, ...], Once[Dataset]] = {}

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        sources = tuple(wanted.values())
        copy = self._copies.setdefault(sources, Once()).get(lambda: self._copy(sources))
        return copy.reader(wanted)

    def _copy(self, sources: tuple[str, ...]) -> Dataset:
        blocks, allowance, size = [], Allowance(self.max_bytes), self.base.row_bytes(sources)
        if not allowance.admits((size or 0) * len(self)):
            return self.base
        for block in self.base.blocks(sources):
            blocks.append(block)
            rows = (row for array in block.values() for row in array)
            if size is None and not allowance.spend(sum(np.asarray(row).nbytes for row in rows)):
                return self.base  # Ragged rows have to be read to be measured.
            share = sum(map(row_count, blocks)) / len(self) if len(blocks) == 1 else 1
            if self.max_bytes - allowance.left > _HOPELESS * share * self.max_bytes:
                return self.base
        return in_memory(blocks)


def varies(spec: Mapping[str, Spec]) -> bool:
    """Whether rows of `spec` differ in their size."""
    return any(
        row.ragged or row.dtype.kind in "OSU" or row.dtype.hasobject for row in spec.values()
    )


def _as_declared(rows: Array, spec: Spec) -> Array:
    """Undo what a few ragged rows have by chance: one shape, or no values to tell their type."""
    return ragged(row if row.size else row.astype(spec.dtype) for row in rows)


def _copies(array: Array, places: Array) -> Array:
    return fresh(array[places]) if array.dtype == object else array[places]


def _groups(items: Any, size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]
