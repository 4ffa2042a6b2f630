"""Values that count as labels, and look as if they were meant as "no label"."""

import math
from collections import Counter, defaultdict

import numpy as np

from streams.spec import Array, Rows

# The codes of surveys and instruments, PyTorch's `ignore_index`, and the -1 of unsigned types.
_USUAL = (-99999, -32768, -9999, -999, -100, -99, 255, 999, 9999, 65535, 99999)
# What netCDF holds where nothing was written, in each of its types, and R's NA among integers.
_FILLS = (-127, -32767, 1 - 2**31, -(2**31), 2**32 - 1, -(2.0**63), 2.0**64, 15.0 * 2**119)
_LEAST_GAP = 5


class Suspects:
    """Watches targets go by, for the usual markers where they stand apart from all other values.

    A row counts if it holds nothing else, since masks and tags may mark some of their values. With
    `measured` rows, one such value is enough.
    """

    def __init__(self, measured: bool) -> None:
        self.measured = measured
        self._rows: defaultdict[int, list[Rows]] = defaultdict(list)
        self._times: Counter[int] = Counter()
        self._beside_others: set[int] = set()
        self._low, self._high = math.inf, -math.inf

    def add(self, start: int, table: Array, absent: Array, given: Array) -> None:
        """Take the rows from `start` on. `given` are the values of `table` that aren't `absent`."""
        while given.size:
            ends = given.min().item(), given.max().item()
            if not (found := {int(end) for end in ends if float(end) in (*_USUAL, *_FILLS)}):
                self._low, self._high = min(self._low, ends[0]), max(self._high, ends[1])
                return
            for value in found:
                stored = given.dtype.type(value)
                hits = (table == stored) & ~absent
                some, only = hits.any(axis=1), (hits | absent).all(axis=1)
                self._rows[value].append(start + np.flatnonzero(some & (only | self.measured)))
                self._times[value] += int(np.count_nonzero(hits))
                if (some & ~only).any():
                    self._beside_others.add(value)
                given = given[given != stored]

    def found(self) -> tuple[tuple[int, Rows], ...]:
        """Each suspect value, with its rows."""
        rows = {value: np.concatenate(parts) for value, parts in sorted(self._rows.items())}
        return tuple((v, rows[v]) for v in rows if len(rows[v]) and self._stands_apart(v))

    def _stands_apart(self, value: int) -> bool:
        low, high = self._low, self._high
        if value == 255 and low == high == 0 and value in self._beside_others:
            return False  # The foreground of a black and white mask.
        gap = max(low - value, value - high)
        odd = self._times[value] > 2 or 2 * gap > high - low or value < 0 <= low
        return gap > _LEAST_GAP and odd


def suspect_classes(classes: Array, indices: Array) -> tuple[tuple[int, Rows], ...]:
    """The same for numbers read as classes, such as ages: a marker beyond all the rest."""
    if classes.dtype.kind not in "iuf" or len(classes) < 2:
        return ()
    values = classes.astype(float)
    count = int(np.isin(values[values < 0], [*_USUAL, *_FILLS]).cumprod().sum())
    is_apart = 0 < count < len(values) and values[count] - values[count - 1] > _LEAST_GAP
    below = range(count * is_apart)
    # Two classes may well be 0 and 255.
    is_fill = values[-1] in _FILLS or (values[-1] in (255, 65535) and len(values) > 2)
    above = [len(values) - 1] * bool(is_fill and values[-1] > max(4 * values[-2], 0))
    return tuple((int(classes[n]), np.flatnonzero(indices == n)) for n in (*below, *above))
