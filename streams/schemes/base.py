"""What every scheme offers: the rows of any steps, from a key alone.

A scheme is an endless chain of passes over its rows. Draw `p` is entry `p % N` of pass `p // N`. A
finite scheme cuts each pass into the steps of one epoch; an endless one cuts full batches from the
chain, across the ends of passes. So a new order is one method:

    class Backwards(Scheme):
        order = "backwards"

        def positions(self, key, start, stop):
            return ~np.arange(start, stop) % self.size

One whose steps differ in size defines `plan` instead, and `length` unless it is endless.
"""

import hashlib
import numbers
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe, changed
from streams.datasets import checked_rows
from streams.schemes.limits import check_fillable, limited
from streams.schemes.share import Share
from streams.spec import INFINITE, Array, Length, Rows

_Scheme = TypeVar("_Scheme", bound="Scheme")
Dealt = tuple[Iterable[Rows], Iterable[Rows | range]]  # Some steps' rows, and their draw numbers.


class Plan(NamedTuple):
    """The rows of consecutive steps.

    Attributes:
        rows: Those of all the steps, end to end.
        bounds: Step `i` has `rows[bounds[i] : bounds[i + 1]]`.
        first_draw: The number of the first row's draw, which the others follow. A row's random
            transforms depend on it, so no two draws of a run may share a number.
    """

    rows: Rows
    bounds: Rows
    first_draw: int


def hash_of(*parts: Rows) -> str:
    """Return a short hash of several sets of rows, to stand as a scheme's fingerprint."""
    digest = hashlib.sha256(str([len(rows) for rows in parts]).encode())
    for rows in parts:
        digest.update(np.ascontiguousarray(rows, "<i8").data)
    return digest.hexdigest()[:16]


class Scheme(Recipe):
    """An order over `rows`, in batches of `batch_size`.

    Args:
        rows: A count, or row numbers.
        batch_size: Rows in a batch, over all ranks.
        endless: Give full batches for ever. One may then hold a row twice.
        drop_last: Leave out a short last batch, in training.
    """

    order: str  # What a loader's state compares: its name, and any settings of its own.
    equal_shares = True  # If not, `dealt` gives each rank in training at least one row.
    _learned = ("fingerprint",)

    def __init__(
        self,
        rows: int | ArrayLike,
        batch_size: int,
        *,
        endless: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.batch_size = limited("batch_size", batch_size, 1)
        self.endless = bool(endless)
        self.drop_last = bool(drop_last)
        if endless:
            check_fillable(self.batch_size)
        self.size: int
        self._rows: Rows | None = None
        if isinstance(rows, numbers.Real):
            self.size = limited("rows", rows)
            return
        chosen = checked_rows(rows)
        self.size = len(chosen)
        if not np.array_equal(chosen, np.arange(self.size)):
            # A Selection's rows are read-only, and too large to copy for nothing.
            self._rows = chosen.copy() if chosen.flags.writeable else chosen

    def positions(self, key: int, start: int, stop: int) -> Rows:
        """Return draws `start` to `stop`, as positions among the scheme's rows."""
        if earlier := getattr(self, "_positions", None):  # Its name in the first release.
            return earlier(key, start, stop)
        raise NotImplementedError(f"{type(self).__name__} has no order. Define positions().")

    def plan(self, key: int, first_step: int, count: int) -> Plan:
        """Return `count` steps, at a cost that doesn't depend on `first_step`.

        Steps are counted from the start of the run. Unless the scheme is `endless`, those of one
        call lie in one epoch. `key` is the only source of randomness.
        """
        start, total = self._stretch(first_step, count)
        rows = self._rows_at(self.positions(key, start, start + total))
        return Plan(rows, np.minimum(np.arange(count + 1) * self.batch_size, total), start)

    def dealt(self, key: int, first_step: int, count: int, share: Share) -> Iterator[Dealt]:
        """Yield one rank's part of what `plan` gives: all at once, as far as batches are full."""
        plan, size = self.plan(key, first_step, count), self.batch_size
        if len(plan.bounds) != count + 1:
            raise ValueError(
                f"{self!r} was asked for {count} steps from step {first_step}, and planned "
                f"{len(plan.bounds) - 1}. Return one more bound than there are steps."
            )
        full = int(np.logical_and.accumulate(np.diff(plan.bounds) == size).sum())
        start, stop, mine = plan.first_draw, plan.first_draw + full * size, share.part(size)
        if full:
            firsts = range(start + mine.start, stop + mine.start, size)
            lasts = range(start + mine.stop, stop + mine.stop, size)
            yield plan.rows[: full * size].reshape(full, size)[:, mine], map(range, firsts, lasts)
        opening = first_step - first_step % self.length if isinstance(self.length, int) else 0
        for low, high in pairwise(plan.bounds[full:].tolist()):
            rows, draws = plan.rows[low:high], np.arange(start + low, start + high)
            if missing := share.missing(len(rows)):
                # The top-up repeats the epoch's first rows, twice or more if ranks outnumber them.
                first = self.plan(key, opening, 1)
                again = np.arange(missing) % len(first.rows)
                rows = np.append(rows, first.rows[again])
                draws = np.append(draws, first.first_draw + again)
            part = share.part(len(rows))
            yield [rows[part]], [draws[part]]

    def rows_planned(self, share: Share) -> int:
        """About how many rows a rank works out for one step."""
        return self.batch_size

    def _stretch(self, first_step: int, count: int) -> tuple[int, int]:
        """The first draw of some steps, and their number of draws."""
        size = self.batch_size
        if not isinstance(length := self.length, int):
            return first_step * size, count * size
        epoch, offset = divmod(first_step, length)
        return epoch * self.size + offset * size, min(count * size, self.size - offset * size)

    def _rows_at(self, positions: Rows) -> Rows:
        return positions if self._rows is None else self._rows.take(positions)

    def _one_each(self, name: str, values: ArrayLike, noun: str) -> Array:
        """Return the argument `name`, which has one `noun` for each of the rows."""
        if (values := np.asarray(values)).shape != (self.size,):
            raise ValueError(
                f"{name} has shape {values.shape}, but there are {self.size} rows. "
                f"Give one {noun} for each row."
            )
        return values

    def _depends_on(self, *parts: Rows) -> None:
        """Make the fingerprint cover these arrays too."""
        self.fingerprint = hash_of(np.frombuffer(self.fingerprint.encode(), "<i8"), *parts)

    def facts(self, key: int, steps: int) -> dict[str, Any]:
        """What a report may say of an epoch of so many `steps`, as JSON values. Reads no rows."""
        return {}

    @property
    def frequencies(self) -> tuple[float, float]:
        """How often the rarest row and the commonest come in a step, on average."""
        return (self.batch_size / self.size,) * 2

    @property
    def step_sizes(self) -> set[int] | None:
        """The numbers of rows that a step may have, or `None` if only `plan` can tell."""
        if type(self).plan is not Scheme.plan:
            return None
        full, rest = divmod(self.size, self.batch_size)
        sizes = {self.batch_size} if full or self.endless else set()
        return sizes | {rest} if rest and not (self.endless or self.drop_last) else sizes

    @property
    def rows(self) -> Rows:
        """The row numbers, as given."""
        return np.arange(self.size, dtype=np.int64) if self._rows is None else self._rows

    @property
    def chosen(self) -> Rows | None:
        """The row numbers, or `None` where they are just 0 to `size`."""
        return self._rows

    @property
    def reach(self) -> int:
        """The number of rows that a dataset needs for this scheme."""
        return self.size if self._rows is None else int(self._rows.max()) + 1

    @property
    def length(self) -> Length:
        """The number of batches in an epoch."""
        if self.endless:
            return INFINITE
        full, rest = divmod(self.size, self.batch_size)
        return full + bool(rest and not self.drop_last)

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the rows."""
        digest = hashlib.sha256(str(self.size).encode())
        if self._rows is not None:
            digest.update(self._rows.astype("<i8", copy=False).data)
        return digest.hexdigest()[:16]

    def cycled(self: _Scheme) -> _Scheme:
        """Return the endless form of this scheme."""
        check_fillable(self.batch_size)
        endless = changed(self, endless=True, drop_last=False)
        if endless.length is not INFINITE:
            raise ValueError(
                f"{self!r} has to cycle here, but its length is {endless.length} even when it is "
                "endless. Where `self.endless`, give the length INFINITE, and plan any steps."
            )
        return endless

    def complete(self: _Scheme) -> _Scheme:
        """Return this scheme with its short last batch."""
        return changed(self, drop_last=False)

    def renumbered(self: _Scheme) -> _Scheme:
        """Return the same order for a dataset that holds only this scheme's rows."""
        return changed(self, _rows=None, fingerprint=self.fingerprint)

    def _arguments(self) -> dict[str, Any]:
        rows = self.size if self._rows is None else self._rows
        return super()._arguments() | {"rows": rows}

    def __repr__(self) -> str:
        options = "".join(f", {name}=True" for name in ("endless", "drop_last") if vars(self)[name])
        return f"{type(self).__name__}({self.size} rows, batch_size={self.batch_size}{options})"
