"""The orders that the library knows."""

import hashlib
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from streams.schemes.base import Scheme
from streams.seeding import make_keys, shuffled, shuffled_each
from streams.spec import Rows

# Shuffling a class costs the same for one of its rows as for all, so `Balanced` works ahead: by a
# pass over an average class, or at least this many rounds, as far as this many draws allow.
_ROUNDS_AHEAD = 32
_DRAWS_AHEAD = 1 << 22


class Sequential(Scheme):
    """The rows in the order given, on every pass."""

    order = "sequential"

    def positions(self, key: int, start: int, stop: int) -> Rows:
        first = start % self.size
        return np.arange(first, first + stop - start, dtype=np.int64) % self.size


class Shuffled(Scheme):
    """Each row once in a pass, in a new order that follows from the loader's seed."""

    order = "cycle"

    def positions(self, key: int, start: int, stop: int) -> Rows:
        return shuffled(key, self.size, start, stop)


class Balanced(Scheme):
    """An endless scheme that draws all classes equally often, whatever their sizes.

    Each round of K draws holds each of the K classes once, in a new order. A class cycles through
    its own rows as `Shuffled` does. `classes` has the class of each of `rows`.
    """

    order = "balanced"
    _ahead: tuple[int, range, Rows] | None = None  # A key, some rounds, and all classes' picks.

    def __init__(self, rows: int | ArrayLike, batch_size: int, *, classes: ArrayLike) -> None:
        super().__init__(rows, batch_size, endless=True)
        classes = self._one_each("classes", classes, "class")
        _, indices, counts = np.unique(classes, return_inverse=True, return_counts=True)
        self._members = np.split(np.argsort(indices, kind="stable"), np.cumsum(counts)[:-1])
        grouping = self.fingerprint.encode() + indices.astype("<i8").tobytes()
        self.fingerprint = hashlib.sha256(grouping).hexdigest()[:16]

    def positions(self, key: int, start: int, stop: int) -> Rows:
        count = len(self._members)
        turns = shuffled(key, count, start, stop)
        rounds = np.arange(start, stop) // count
        needed = range(start // count, (stop - 1) // count + 1)
        if stop - start <= self.batch_size:  # One step alone pays for its own classes only.
            classes, turns = np.unique(turns, return_inverse=True)
            return self._picks(key, classes, needed)[turns, rounds - needed.start]
        ahead = self._ahead
        if not (ahead and ahead[0] == key and needed[0] in ahead[1] and needed[-1] in ahead[1]):
            more = min(max(self.size // count, _ROUNDS_AHEAD), _DRAWS_AHEAD // count)
            span = range(needed.start, max(needed.stop, needed.start + more))
            ahead = self._ahead = key, span, self._picks(key, np.arange(count), span)
        return ahead[2][turns, rounds - ahead[1].start]

    def _picks(self, key: int, classes: Rows, rounds: range) -> Rows:
        """The position that each of `classes` gives in each of `rounds`."""
        members, firsts, sizes = self._joined
        chains = shuffled_each(make_keys(key, classes), sizes[classes], rounds.start, rounds.stop)
        return members[chains + firsts[classes, None]]

    @cached_property
    def _joined(self) -> tuple[Rows, Rows, Rows]:
        """The members of all classes end to end, and where each class begins, and its size."""
        sizes = np.array(list(map(len, self._members)))
        return np.concatenate(self._members), sizes.cumsum() - sizes, sizes

    @property
    def frequencies(self) -> tuple[float, float]:
        shares = self.batch_size / len(self._members) / self._joined[2]
        return float(shares.min()), float(shares.max())

    @property
    def classes(self) -> Rows:
        """The class of each of `rows`, counted from 0."""
        members, _, sizes = self._joined
        return np.arange(len(sizes)).repeat(sizes)[np.argsort(members)]
