"""The dataset that a cache gives."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from streams.cache.stores import Records, Table, record
from streams.datasets import Dataset, Reader
from streams.datasets.wrappers import View
from streams.errors import listed
from streams.progress import progress_bar
from streams.settings import memory_budget
from streams.spec import Array, Batch, Rows, Spec, fresh, is_ragged, ragged
from streams.transforms.base import Compose
from streams.transforms.specs import Specs, no_rows, observed

_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 256
_SAMPLE_ROWS = 16


class Budget:
    """The bytes still to be had: of `max_bytes`, or else of the machine's memory."""

    def __init__(self, max_bytes: int | None) -> None:
        known = hasattr(os, "sysconf")
        machine = (
            os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else memory_budget()
        )
        self.is_bound = max_bytes is not None and max_bytes <= machine
        self.left = max_bytes if max_bytes is not None and self.is_bound else machine

    def rows(self, count: int, row_bytes: int) -> int:
        """How many of `count` rows fit. Refuses to fill the machine where no bound was given."""
        if count * row_bytes > self.left and not self.is_bound:
            raise ValueError(
                f"A cache of {count:,} rows would take {count * row_bytes / 2**30:,.1f} GiB, more "
                "than this machine has. Bound it with Cache(max_bytes=) or Cache(rate=)."
            )
        return min(count, self.left // max(row_bytes, 1))

    def room(self, count: int, row_bytes: int, sparing: bool) -> int:
        """The bytes to set aside for `count` rows of which a sample took `row_bytes` each."""
        self.rows(count, row_bytes)
        return min(self.left, 2 * count * row_bytes) if sparing and self.is_bound else self.left


class Cached(View):
    """`base` after deterministic `steps`, with the results of `rows` kept in memory.

    Forked processes share that memory. A pickle holds none of it, and fills lazily when loaded.
    """

    def __init__(
        self, base: Dataset, steps: Compose, rows: Rows, budget: Budget, sparing: bool
    ) -> None:
        """With `sparing`, rows of varying size leave the budget that they are unlikely to need."""
        super().__init__(base)
        self.steps = steps
        self.spec = likely = steps._bind(Specs(base.spec))[1]
        sample: Batch = {}
        sampled = min(len(rows), _SAMPLE_ROWS if _varies(likely) else 0 if likely.exact else 1)
        if sampled:
            sample = steps(base.reader(self._everything)(rows[:sampled]))
            self.spec = likely if likely.exact else observed(sample, likely)
        if _varies(self.spec):
            self._row_bytes = sum(len(record(sample, row)) for row in range(sampled)) // sampled
            self.rows, self.capacity = rows, budget.room(len(rows), self._row_bytes, sparing)
        else:
            self._row_bytes = self.row_bytes() or 0
            self.rows = rows[: budget.rows(len(rows), self._row_bytes)]
            self.capacity = len(self.rows) * self._row_bytes
        self._start()
        if kept := min(sampled, len(self.rows)):
            self._store.put(np.arange(kept), {name: sample[name][:kept] for name in sample})

    def _start(self) -> None:
        count = len(self.rows)
        # All rows that aren't kept point at one last slot, which is never filled.
        self._slots = np.full(len(self), count, np.min_scalar_type(count))
        self._slots[self.rows] = np.arange(count)
        self._store: Table | Records = (
            Records(self.capacity, count + 1) if _varies(self.spec) else Table(self.spec, count + 1)
        )

    @property
    def _everything(self) -> dict[str, str]:
        return {source: source for source in self.base.spec}

    @property
    def nbytes(self) -> int:
        """The memory that the kept rows take."""
        return self._store.nbytes if isinstance(self._store, Records) else self.capacity

    def fill(self, threads: int) -> None:
        """Compute the rows on `threads` threads and keep them, in order, while there is room."""
        from concurrent.futures import ThreadPoolExecutor

        self.check()
        read = self.base.reader(self._everything)
        slots = np.flatnonzero(~self._store.filled[:-1])
        largest = max(self._row_bytes, self.base.row_bytes() or 0, 1)
        size = max(1, min(_BLOCK_ROWS, _BLOCK_BYTES // largest, len(slots) // (8 * threads)))
        blocks = [slots[start : start + size] for start in range(0, len(slots), size)]
        with progress_bar("Caching", len(slots)) as bar, ThreadPoolExecutor(threads) as pool:
            # A few blocks at a time bound the memory, and the wait after an error or Ctrl-C.
            for group in _groups(blocks, 4 * threads):
                made = pool.map(lambda block: self._computed(read(self.rows[block])), group)
                for block, batch in zip(group, made, strict=True):
                    if not self._store.put(block, batch):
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

    def _open(self, keys: Mapping[str, str]) -> Reader:
        store, slot_of, nowhere = self._store, self._slots, len(self.rows)
        read_base = self.base.reader(self._everything)

        def read(rows: Rows) -> Batch:
            if not len(rows):
                return {key: no_rows(self.spec[source]) for key, source in keys.items()}
            slots = slot_of.take(rows)
            held = store.filled.take(slots)
            if held.all():
                return store.get(slots, keys)
            missing, places = np.unique(rows[~held], return_inverse=True)
            made = self._computed(read_base(missing))
            if len(keep := np.flatnonzero(slot_of[missing] != nowhere)):
                store.put(slot_of[missing[keep]], {name: made[name][keep] for name in made})
            batch = {key: _copies(made[source], places) for key, source in keys.items()}
            if not held.any():
                return batch
            found, order = store.get(slots[held], keys), np.argsort(np.argsort(held, kind="stable"))
            return {key: np.concatenate([batch[key], found[key]])[order] for key in keys}

        return read

    def whole(self, source: str) -> Array:
        untouched = self.steps._trusted and source in self.spec and source not in self.steps.writes
        return self.base.whole(source) if untouched else super().whole(source)

    def storage(self, source: str) -> str:
        held = np.count_nonzero(self._store.filled)
        count = f"{held:,}" if held == len(self.rows) else f"{held:,} of up to {len(self.rows):,}"
        origin = source if source in self.base.spec else self.base.sources[0]
        size = f"{self.nbytes / 1e6:,.1f} MB" if self.nbytes >= 1e5 else f"{self.nbytes:,} bytes"
        return f"{count} rows cached in {size}; {self.base.storage(origin)}"

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_store", "_slots")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()


def _varies(spec: Mapping[str, Spec]) -> bool:
    return any(
        row.ragged or row.dtype.kind in "OSU" or row.dtype.hasobject for row in spec.values()
    )


def _as_declared(rows: Array, spec: Spec) -> Array:
    """Undo what a few ragged rows have by chance: one shape, or no values to tell their type."""
    return ragged(row if row.size else row.astype(spec.dtype) for row in rows)


def _copies(array: Array, places: Array) -> Array:
    return fresh(array[places]) if array.dtype == object else array[places]


def _groups(items: list[Array], size: int) -> Iterator[list[Array]]:
    return (items[start : start + size] for start in range(0, len(items), size))
