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
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe, changed
from streams.datasets import checked_rows
from streams.schemes.limits import check_fillable, limited
from streams.spec import INFINITE, Length, Rows

_Scheme = TypeVar("_Scheme", bound="Scheme")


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
        size, start = self.batch_size, first_step * self.batch_size
        total = count * size
        if isinstance(length := self.length, int):
            epoch, offset = divmod(first_step, length)
            start, total = epoch * self.size + offset * size, min(total, self.size - offset * size)
        positions = self.positions(key, start, start + total)
        rows = positions if self._rows is None else self._rows.take(positions)
        return Plan(rows, np.minimum(np.arange(count + 1) * size, total), start)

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
