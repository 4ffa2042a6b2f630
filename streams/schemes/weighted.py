"""Rows in proportion to their weights."""

import numpy as np
from numpy.typing import ArrayLike

from streams.schemes.base import hash_of
from streams.schemes.direct import Direct
from streams.seeding import row_keys, uniform
from streams.spec import Rows


class Weighted(Direct):
    """Independent draws, with replacement. `weights` has a finite one, 0 or more, for each row."""

    def __init__(
        self,
        rows: int | ArrayLike,
        batch_size: int,
        *,
        weights: ArrayLike,
        endless: bool = False,
        drop_last: bool = False,
    ) -> None:
        super().__init__(rows, batch_size, endless=endless, drop_last=drop_last)
        self.weights = self._one_each("weights", weights, "weight").astype(np.float64) + 0.0
        # Scaled, so that no sum overflows. Unlike `sum`, `cumsum` rounds alike on every machine.
        self._sums = np.cumsum(self.weights / self.weights.max(initial=0))
        self.order = f"weighted({hash_of(self.weights.view(np.int64))})"

    def at(self, key: int, draws: Rows) -> Rows:
        marks = uniform(row_keys(key, draws), 1)[:, 0] * self._sums[-1]
        rising, positions = marks.argsort(), np.empty(len(draws), np.int64)
        positions[rising] = self._sums.searchsorted(marks[rising], "right")  # Kind to the cache.
        return positions

    @property
    def frequencies(self) -> tuple[float, float]:
        most = self.batch_size / float(self._sums[-1])
        return most * float(self.weights.min() / self.weights.max()), most
