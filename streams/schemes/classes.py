"""Batches of a few classes each."""

import numpy as np
from numpy.typing import ArrayLike

from streams.schemes.direct import Direct
from streams.seeding import make_key, permuted, row_keys
from streams.spec import Rows


class FewClasses(Direct):
    """An endless scheme whose batches hold `count` classes in equal shares, class by class.

    A round shuffles the classes and deals them out to batches, less those that would not fill one.
    A class deals its rows out to rounds in the same way. So no batch has a class twice, and none
    has a row twice unless its class is smaller than a share. `classes` has the class of each row.
    """

    def __init__(
        self, rows: int | ArrayLike, batch_size: int, *, classes: ArrayLike, count: int
    ) -> None:
        super().__init__(rows, batch_size, endless=True)
        classes = self._one_each("classes", classes, "class")
        _, self.classes, self._sizes = np.unique(classes, return_inverse=True, return_counts=True)
        self.count, self.order = count, f"classes_per_batch({count})"
        if self.batch_size % count:
            raise ValueError(
                f"{self.order} cannot give each class an equal share of a batch of "
                f"{self.batch_size}. Use a batch size that {count} divides, such as "
                f"{self.batch_size + -self.batch_size % count}."
            )
        if self.size and count > len(self._sizes):
            raise ValueError(
                f"{self.order} needs {count} classes, and the labeled rows have "
                f"{len(self._sizes)}. Ask for fewer, or label more classes."
            )
        self._members = np.argsort(self.classes, kind="stable")
        self._firsts = self._sizes.cumsum() - self._sizes
        self._depends_on(self.classes)

    def at(self, key: int, draws: Rows) -> Rows:
        share, known = self.batch_size // self.count, len(self._sizes)
        turns, seats = np.divmod(draws, share)
        is_new = np.diff(turns, prepend=-1) != 0  # A class is worked out once for its share.
        rounds, places = np.divmod(turns[is_new], known - known % self.count)
        classes = permuted(row_keys(make_key(key, "classes"), rounds), known, places)
        owners = is_new.cumsum() - 1
        keys, sizes = row_keys(key, classes)[owners], self._sizes[classes]
        dealt = np.where(sizes < share, sizes, sizes - sizes % share)
        passes, places = np.divmod(rounds[owners] * share + seats, dealt[owners])
        members = permuted(row_keys(keys, passes), sizes[owners], places)
        return self._members[self._firsts[classes][owners] + members]

    @property
    def frequencies(self) -> tuple[float, float]:
        shares = self.batch_size / len(self._sizes) / self._sizes
        return float(shares.min()), float(shares.max())
