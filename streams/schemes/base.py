"""Schemes: the order in which a dataset's rows are drawn, and how many to a batch.

A scheme is an endless chain of passes over its rows. Draw `p` is entry `p % N` of pass `p // N`,
and is computed from a key alone. A finite scheme cuts each pass into the batches of one epoch; an
endless one cuts full batches from the chain, across the ends of passes.
"""

import copy
import hashlib
import numbers
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streams.datasets import checked_rows
from streams.errors import whole_number
from streams.seeding import make_key, shuffled
from streams.spec import INFINITE, Length, Rows

_Scheme = TypeVar("_Scheme", bound="Scheme")


class Scheme(ABC):
    """An order over `rows`, in batches of `batch_size`.

    Args:
        rows: A count, or row numbers.
        batch_size: Rows in a batch, over all ranks.
        endless: Give full batches for ever. One may then hold a row twice.
        drop_last: Leave out a short last batch, in training.
    """

    order: str

    def __init__(
        self,
        rows: int | ArrayLike,
        batch_size: int,
        *,
        endless: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.endless = bool(endless)
        self.drop_last = bool(drop_last)
        self.size: int
        self._rows: Rows | None = None
        if isinstance(rows, numbers.Real):
            self.size = whole_number("rows", rows)
            return
        chosen = checked_rows(rows)
        self.size = len(chosen)
        if not np.array_equal(chosen, np.arange(self.size)):
            # A Selection's rows are read-only, and too large to copy for nothing.
            self._rows = chosen.copy() if chosen.flags.writeable else chosen

    @abstractmethod
    def _positions(self, key: int, start: int, stop: int) -> Rows:
        """Return draws `start` to `stop`, as positions among the scheme's rows."""

    def draw(self, key: int, start: int, stop: int) -> Rows:
        """Return the rows of draws `start` to `stop`. The cost doesn't depend on `start`."""
        positions = self._positions(key, start, stop)
        return positions if self._rows is None else self._rows.take(positions)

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
        return self._with(endless=True, drop_last=False)

    def complete(self: _Scheme) -> _Scheme:
        """Return this scheme with its short last batch."""
        return self._with(drop_last=False)

    def renumbered(self: _Scheme) -> _Scheme:
        """Return the same order for a dataset that holds only this scheme's rows."""
        return self._with(_rows=None, fingerprint=self.fingerprint)

    def _with(self: _Scheme, **changes: object) -> _Scheme:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def __repr__(self) -> str:
        options = "".join(f", {name}=True" for name in ("endless", "drop_last") if vars(self)[name])
        return f"{type(self).__name__}({self.size} rows, batch_size={self.batch_size}{options})"


class Sequential(Scheme):
    """The rows in the order given, on every pass."""

    order = "sequential"

    def _positions(self, key: int, start: int, stop: int) -> Rows:
        first = start % self.size
        return np.arange(first, first + stop - start, dtype=np.int64) % self.size


class Shuffled(Scheme):
    """Each row once in a pass, in a new order that follows from the loader's seed."""

    order = "cycle"

    def _positions(self, key: int, start: int, stop: int) -> Rows:
        return shuffled(key, self.size, start, stop)


class Balanced(Scheme):
    """An endless scheme that draws all classes equally often, whatever their sizes.

    Each round of K draws holds each of the K classes once, in a new order. A class cycles through
    its own rows as `Shuffled` does. `classes` has the class of each of `rows`.
    """

    order = "balanced"

    def __init__(self, rows: int | ArrayLike, batch_size: int, *, classes: ArrayLike) -> None:
        super().__init__(rows, batch_size, endless=True)
        classes = np.asarray(classes)
        if classes.shape != (self.size,):
            raise ValueError(
                f"classes has shape {classes.shape}, but there are {self.size} rows. "
                "Give one class for each row."
            )
        _, indices, counts = np.unique(classes, return_inverse=True, return_counts=True)
        self._members = np.split(np.argsort(indices, kind="stable"), np.cumsum(counts)[:-1])
        grouping = self.fingerprint.encode() + indices.astype("<i8").tobytes()
        self.fingerprint = hashlib.sha256(grouping).hexdigest()[:16]

    def _positions(self, key: int, start: int, stop: int) -> Rows:
        count = len(self._members)
        first, last = start // count, (stop - 1) // count + 1
        picks = np.empty((last - first, count), np.int64)
        for number, members in enumerate(self._members):
            picks[:, number] = members[shuffled(make_key(key, number), len(members), first, last)]
        turns = shuffled(key, count, first * count, last * count).reshape(picks.shape)
        chain = np.take_along_axis(picks, turns, axis=1).ravel()
        return chain[start - first * count : stop - first * count]
