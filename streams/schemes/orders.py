"""The orders that the library knows."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from streams.schemes.base import Scheme
from streams.seeding import make_key, shuffled
from streams.spec import Rows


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

    def positions(self, key: int, start: int, stop: int) -> Rows:
        count = len(self._members)
        first, last = start // count, (stop - 1) // count + 1
        picks = np.empty((last - first, count), np.int64)
        for number, members in enumerate(self._members):
            picks[:, number] = members[shuffled(make_key(key, number), len(members), first, last)]
        turns = shuffled(key, count, first * count, last * count).reshape(picks.shape)
        chain = np.take_along_axis(picks, turns, axis=1).ravel()
        return chain[start - first * count : stop - first * count]

    @property
    def classes(self) -> Rows:
        """The class of each of `rows`, counted from 0."""
        sizes = list(map(len, self._members))
        return np.arange(len(sizes)).repeat(sizes)[np.argsort(np.concatenate(self._members))]
