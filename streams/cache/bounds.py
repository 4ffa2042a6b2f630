"""Which rows a cache keeps, and which steps it runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike

from streams.cache.dataset import Cached, varies
from streams.cache.pictures import Decoded, Undecoded
from streams.cache.shelves import record
from streams.compat import Recipe
from streams.datasets import Dataset, checked_rows
from streams.errors import real_number, whole_number
from streams.settings import Allowance, machine_memory, thread_count
from streams.spec import Batch, Rows
from streams.transforms.base import TransformLike
from streams.transforms.compose import Compose
from streams.transforms.specs import Specs

_SAMPLE_ROWS = 16

Reads = tuple[Dataset, TransformLike, ArrayLike | None]
"""A dataset, the transforms that follow it, and the rows that are read, by default all."""


@dataclass(frozen=True, kw_only=True)
class Cache(Recipe):
    """How much of a pipeline's results to keep, up to its first random step.

    A cache changes no batch. Rows beyond its bounds are computed on each read. Images that no
    such step works on are kept as their files' bytes, and decoded on each read.

    Args:
        num: The most rows to keep.
        rate: The largest share of the rows to keep, from 0 to 1.
        max_bytes: The most memory that the rows may take.
        lazy: Keep each row when it is first read, instead of filling the cache at once.
        threads: How many threads fill it; by default one for each core, 8 at most.
    """

    num: int | None = None
    rate: float = 1.0
    max_bytes: int | None = None
    lazy: bool = False
    threads: int | None = None

    def __post_init__(self) -> None:
        real_number("rate", self.rate, 0, 1)
        for name, minimum in (("num", 0), ("max_bytes", 0), ("threads", 1)):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), minimum)

    @staticmethod
    def of(option: object) -> "Cache | None":
        """Return the cache that the option `cache=` asks for, if any."""
        if option is None or isinstance(option, Cache):
            return option
        if isinstance(option, bool):
            return Cache() if option else None
        raise TypeError(
            f"cache={option!r} is not understood. Pass True, or a bound such as Cache(num=1000), "
            "Cache(rate=0.5) or Cache(max_bytes=2**30)."
        )

    def wrap(
        self,
        dataset: Dataset,
        transform: TransformLike = None,
        *,
        rows: ArrayLike | None = None,
        first: ArrayLike | None = None,
    ) -> tuple[Dataset, Compose]:
        """Return `dataset` after the deterministic start of `transform`, and the steps left to run.

        Args:
            dataset: The result has the same row numbers.
            transform: With none, the rows are kept as they are read.
            rows: The rows worth keeping, if not all.
            first: The rows to keep before any other, such as the labeled ones.
        """
        wanted = _wanted(dataset, rows)
        if first is not None:
            wanted = np.concatenate([checked_rows(first, len(dataset), "first"), wanted])
        return self.wrap_all([(dataset, transform, wanted)])[0]

    def wrap_all(
        self, training: Sequence[Reads], evaluation: Sequence[Reads] = (), *, same_rows: bool = True
    ) -> list[tuple[Dataset, Compose]]:
        """Wrap several sides under one set of bounds, which serves them in order.

        Each has a shelf of its own, so one side never gets what was made from the other's sources.
        If the training sides number the `same_rows`, one that both read counts once in the bounds.
        """
        sides = [*training, *evaluation]
        wanted = [_wanted(dataset, rows) for dataset, _, rows in sides]
        stride = 0 if same_rows else max(len(dataset) for dataset, _, _ in sides)
        numbers = [rows + stride * n for n, rows in enumerate(wanted[: len(training)])]
        ranked = _distinct(np.concatenate(numbers))
        left = math.inf if self.num is None else self.num
        ranked = ranked[: self._count(len(ranked), left)]
        chosen = [rows[np.isin(own, ranked)] for rows, own in zip(wanted, numbers, strict=False)]
        left -= len(ranked)
        for rows in wanted[len(training) :]:
            chosen.append(rows[: self._count(len(rows), left)])
            left -= len(chosen[-1])
        allowance = Allowance(self.max_bytes if self._is_bound else machine_memory())
        return [
            self._wrapped(side, rows, len(read), allowance, last=side is sides[-1])
            for side, rows, read in zip(sides, chosen, wanted, strict=True)
        ]

    @property
    def _is_bound(self) -> bool:
        return self.max_bytes is not None and self.max_bytes <= machine_memory()

    def _count(self, length: int, left: float) -> int:
        # In floats, 0.29 * 100 is just under 29.
        return int(min(left, math.floor(length * self.rate + 1e-9)))

    def _wrapped(
        self, side: Reads, rows: Rows, read: int, allowance: Allowance, last: bool
    ) -> tuple[Dataset, Compose]:
        dataset, steps = side[0], Compose(side[1]).bound(side[0].spec)
        if not len(rows):
            return dataset, steps
        kept = Compose(*takewhile(lambda step: step.row_by_row and not step.random, steps.steps))
        kept = kept.bound(dataset.spec)
        if not kept.steps and (undecoded := Undecoded.of(dataset)) is not None:
            files, _ = self._wrapped((undecoded, None, None), rows, read, allowance, last)
            return Decoded(files, undecoded), steps
        spec, size, sample = _measured(dataset, kept, rows)
        if not (self._is_bound or allowance.admits(len(rows) * size)):
            raise ValueError(
                f"A cache of {len(rows):,} rows would take {len(rows) * size / 2**30:,.1f} GiB, "
                "more than this machine has. Bound it with Cache(max_bytes=) or Cache(rate=)."
            )
        reserves, capacity = self.lazy and self._is_bound, allowance.left
        if not varies(spec):
            rows = rows[: capacity // max(size, 1)]
            capacity = len(rows) * size
        elif reserves and not last:  # Leave the later sides what this one is unlikely to need.
            capacity = min(capacity, 2 * len(rows) * size)
        on_disk = dataset.on_disk and len(rows) < read
        cached = Cached(dataset, kept, spec, rows, capacity, on_disk, likely=len(rows) * size)
        if sample:
            cached.keep_first(sample)
        if not self.lazy:
            cached.fill(self.threads or thread_count(), size)
        allowance.spend(capacity if reserves else cached.nbytes)
        return cached, Compose(steps.steps[len(kept.steps) :]).bound(spec)


def _measured(dataset: Dataset, steps: Compose, rows: Rows) -> tuple[Specs, int, Batch]:
    """The spec and the usual bytes of what `steps` give, and the rows that it took to tell."""
    chain = steps.plan(Specs(dataset.spec))
    spec, sample = chain.after, Batch()
    if count := min(len(rows), _SAMPLE_ROWS if varies(spec) else 0 if spec.exact else 1):
        read = dataset.reader({source: source for source in dataset.spec})
        sample, found = chain.traced(read(rows[:count]))
        spec = spec if spec.exact else found
    if varies(spec):
        return spec, sum(len(record(sample, row)) for row in range(count)) // count, sample
    return spec, sum(row.nbytes or 0 for row in spec.values()), sample


def _wanted(dataset: Dataset, rows: ArrayLike | None) -> Rows:
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"A cache wraps a Dataset, not {type(dataset).__name__}. "
            "Pass what open_dataset or ArrayDataset returns."
        )
    return np.arange(len(dataset)) if rows is None else _distinct(checked_rows(rows, len(dataset)))


def _distinct(rows: Rows) -> Rows:
    """Drop repeats, keeping the order."""
    return rows[np.sort(np.unique(rows, return_index=True)[1])]
