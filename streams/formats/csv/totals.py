"""Noticing the row of totals that a spreadsheet often has below its examples."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from streams.errors import warn
from streams.formats.csv.sheets import LabeledSheet
from streams.spec import Array

_TOTAL = re.compile(
    r"\W*((grand |sub.?)?tota(l|ls|le|al|ux)|sum(s|me|ma)?|gesamt\w*|итого|всего|合計|合计|总计)"
    r"([\s:(].*)?",
    re.IGNORECASE,
)
# As a label, one of these is likelier to be a class.
_AVERAGE = re.compile(r"\W*(averages?|avg|mean|median)\W*", re.IGNORECASE)
FEWEST_SUMMED = 5


class Totals:
    """Knows such a row by a word in one of the columns of `notes`, or as the last and a sum."""

    def __init__(self, sheet: LabeledSheet, notes: Iterable[int]) -> None:
        self._sheet, self._notes = sheet, list(notes)
        self._warned = False
        self._count, self._sums = 0, np.zeros(1)
        self._last: tuple[int, Sequence[str], bool] = (0, (), False)
        self._features = np.zeros(1)

    def observe(self, line: int, cells: Sequence[str], is_new: bool) -> None:
        """Take the next row. Its label `is_new` if no row above has it."""
        self._last = line, cells, is_new
        if not cells[self._sheet.target].strip():
            self._check(line, cells, self._notes)

    def end(self) -> None:
        """Judge the last row by its words."""
        line, cells, is_new = self._last
        self._check(line, cells, self._notes + [self._sheet.target] * is_new)

    def add(self, features: Array) -> None:
        """Take the numbers of the next rows."""
        self._count += len(features)
        self._sums, self._features = self._sums + np.nansum(features, axis=0), features[-1]

    def end_sums(self) -> None:
        """Judge the last row by its numbers."""
        line, cells, is_new = self._last
        is_odd = is_new or not cells[self._sheet.target].strip()
        is_sum = self._sums.any() and np.allclose(2 * self._features, self._sums, 1e-9, 0)
        if is_odd and is_sum and self._count > FEWEST_SUMMED:
            self._warn(f"{self._sheet.path}, line {line}, holds the sums of the rows above")

    def _check(self, line: int, cells: Sequence[str], places: Iterable[int]) -> None:
        for place in places:
            cell = cells[place].strip()
            if is_summary(cell, as_label=place not in self._notes):
                self._warn(f"{self._sheet.where(line, place)}: {cell[:50]!r} names a summary")

    def _warn(self, cause: str) -> None:
        if not self._warned:
            warn(as_total(cause))
        self._warned = True


def is_summary(cell: str, *, as_label: bool = False) -> bool:
    """Whether `cell` is a word such as "Total"."""
    return bool(_TOTAL.fullmatch(cell) or (not as_label and _AVERAGE.fullmatch(cell)))


def as_total(cause: str) -> str:
    """The warning about a row that is probably one of totals."""
    return f"{cause}, but counts as an example. If it is a total, remove that row."
