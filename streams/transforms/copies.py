"""Rows that hold several copies of a source, and running steps on each copy.

The copies become rows of their own for the steps, which need know nothing of them.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streams.compat import Recipe, changed
from streams.seeding import Keys, bits
from streams.spec import Array, Batch, Spec, fresh, is_ragged, ragged, row_count
from streams.transforms.axes import CLASS_AXIS
from streams.transforms.base import AdaptingStep, Transform, Writers
from streams.transforms.names import Viewed
from streams.transforms.specs import Specs, observed

COPY_AXIS = "copies"


@dataclass(frozen=True, eq=False, repr=False)
class Copies(Recipe, Transform):
    """Marks where a `Repeat` starts: from here on, a row has `n` copies of `sources`."""

    n: int
    sources: tuple[str, ...]

    random = True

    @property
    def writes(self) -> tuple[str, ...]:
        return self.sources

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        raise TypeError(f"{self!r} runs with the steps after it. Call the Repeat that it is from.")

    def __repr__(self) -> str:
        return f"Repeat({self.n})"


def copied(specs: Mapping[str, Spec]) -> dict[str, int]:
    """The sources whose rows hold copies, and how many."""
    return {name: row.shape[0] or 0 for name, row in specs.items() if row.axes[:1] == (COPY_AXIS,)}


class OnCopies(AdaptingStep):
    """The steps of a `Compose` on each copy: those that the rows hold, or that its first makes.

    A source gets copies once a step writes it that draws, or that also writes one which has them.
    """

    def __init__(self, steps: Any, specs: Specs) -> None:
        self.held = copied(specs)
        self.marks = () if self.held else steps.steps[:1]
        self.n = self.marks[0].n if self.marks else max(self.held.values())
        single = Specs(specs | {name: one_copy(specs[name]) for name in self.held})
        vars(single).update(vars(specs))
        chain = self.chain = changed(steps, steps=steps.steps[len(self.marks) :]).plan(single)
        made = [name for mark in self.marks for name in mark.sources]
        varying = self.varying = {*self.held, *made}
        for step in chain.steps:
            if views := [name for name in step.writes if isinstance(name, Viewed)]:
                varying.update(views)
            elif step.random or not step.trusted or not varying.isdisjoint(step.writes):
                varying.update(step.writes)
        after = Specs({n: _many(r, self.n) if n in varying else r for n, r in chain.after.items()})
        vars(after).update(vars(chain.after))
        super().__init__(type(chain.transform)(self.marks, chain.transform), specs, after)
        self.settled = not specs.guessed
        self.writes = tuple(dict.fromkeys([*(n for n in made if n in after), *chain.writes]))

    def suited(self, batch: Batch, hints: Mapping[str, Spec]) -> AdaptingStep:
        # However a user's function has reshaped the copies, their axis is still the first.
        specs = observed(batch, hints)
        for name in (self.held.keys() & specs.keys()) - copied(specs).keys():
            specs[name] = _many(replace(one_copy(specs[name]), axes=()), self.n)
        return super().suited(batch, specs)

    def run(self, batch: Batch, keys: Keys | None) -> Batch:
        n, count = self.n, row_count(batch)
        given = {
            name: _as_rows(rows) if name in self.held else rows.repeat(n, 0)
            for name, rows in batch.items()
        }
        own = given if self.chain.trusted else {name: fresh(rows) for name, rows in given.items()}
        made = self.chain(own, None if keys is None else bits(keys, n).ravel())
        check_declared(self.transform, self.writes, given, made)
        result = {}
        for name, rows in made.items():
            if name not in self.writes:
                result[name] = batch[name]
            elif name not in self.varying:
                result[name] = rows[::n].copy()
            elif rows.dtype != object or (count and not is_ragged(rows)):
                result[name] = rows.reshape(count, n, *rows.shape[1:])
            else:
                starts = range(0, len(rows), n)
                result[name] = ragged(self._stacked(name, made, slice(s, s + n)) for s in starts)
        return result

    def _stacked(self, name: str, made: Batch, part: slice) -> Array:
        """One row's copies. Each may have lost other boxes, so those get padded."""
        copies = list(made[name][part])
        if len({copy.shape for copy in copies}) == 1:
            return np.stack(copies)
        specs, lengths = self.chain.after, [len(copy) for copy in copies]
        counts = [
            list(made[f"{one}_lengths"][part] if made[one].ndim > 1 else map(len, made[one][part]))
            for one in made
            if one in specs and specs[one].kind == "boxes"
            if made[one].ndim == 1 or f"{one}_lengths" in made  # Ragged, or after a `Pad`.
        ]
        shapes = {copy.shape[1:] for copy in copies}
        if len(shapes) > 1 or lengths not in counts:
            raise ValueError(
                f"The copies of {name!r} that Repeat made of one row have the shapes "
                f"{' and '.join(map(str, sorted({copy.shape for copy in copies})[:2]))}, and "
                "cannot be stacked. Give them one size within the Repeat, or use views=."
            )
        dtype = copies[0].dtype
        is_plain = dtype.kind in "iuf" and specs[name].kind != "mask"
        fill = -1 if is_plain and CLASS_AXIS not in specs[name].axes else np.zeros((), dtype)
        result = np.full((self.n, max(lengths), *shapes.pop()), np.array(fill).astype(dtype))
        for place, copy in zip(result, copies, strict=True):
            place[: len(copy)] = copy
        return result

    def noted_in(self, writers: Writers) -> Writers:
        for mark in self.marks:
            later = {name.source if isinstance(name, Viewed) else name for name in self.varying}
            writers = writers | {
                name: [*steps, repr(mark)] for name, steps in writers.items() if name in later
            }
        return self.chain.noted_in(writers)


def check_declared(step: Transform, writes: Collection[str], before: Batch, after: Batch) -> None:
    """Refuse a change that a function within `step` made to a source that it doesn't declare."""
    for name, rows in after.items():
        if name not in writes and not (name in before and same(rows, before[name])):
            raise ValueError(
                f"A function in {step!r} writes {name!r} without declaring it. Wrap it in "
                f"BatchFunction or RowFunction, with writes=('features', {name!r})."
            )


def same(one: Array, other: Array) -> bool:
    """Whether two batches of a source hold the same values."""
    if one is other:
        return True
    if is_ragged(one) or is_ragged(other):
        return all(map(same, map(np.asarray, one), map(np.asarray, other)))
    return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")


def one_copy(row: Spec) -> Spec:
    """The spec of one of the copies that `row` holds."""
    return replace(row, shape=row.shape[1:], axes=row.axes[1:] if any(row.axes[1:]) else ())


def _many(row: Spec, n: int) -> Spec:
    return replace(
        row, shape=(n, *row.shape), axes=(COPY_AXIS, *(row.axes or [""] * len(row.shape)))
    )


def _as_rows(rows: Array) -> Array:
    if rows.ndim == 1:
        return ragged(copy for row in rows for copy in row)
    return rows.reshape(rows.shape[0] * rows.shape[1], *rows.shape[2:])
