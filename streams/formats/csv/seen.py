"""What the cells of one column show, as they pass in blocks."""

import math
import operator
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from streams.formats.csv.dates import is_dated, moment
from streams.formats.csv.numerals import Numerals, is_missing, is_number
from streams.formats.csv.sheets import Cells, Sheet

# What programs write for a missing value. Among numbers, people's `-` and `unknown` count too.
MARKERS = frozenset(
    ["NA", "N/A", "n/a", "<NA>", "#N/A", "NaN", "nan", "NaT", "NULL", "null", "?", r"\N"]
)
INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
FEW_WORDS = 20

_MOST_WORDS = 1000
_WHOLE = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,17})")
_WHOLES = re.compile(rf"(?: *{_WHOLE.pattern} *\0)+")
_DIGITS = re.compile(
    r"[0-9]+"
)  # No whole number, so `007` or too long: a number would lose digits.


class Example(NamedTuple):
    """A cell, and where it is."""

    cell: str
    where: str


class Seen:
    """The column at `place` in `sheet`. `missing` are the user's spellings of no value, if any.

    Attributes:
        forms: How many cells have each form: "whole", "fraction", "boolean", "digits", "day",
            "time", "dated" (in another order) or "text".
        examples: The first cell of a form.
        gaps: The cells that are missing values, unless the column turns out to be text.
        words: Its distinct cells, with their counts, as long as it is `listed`.
        numerals: What the marks in its numbers do.
        total: The sum of its numbers, or NaN if they are not all plain.
        last: Its last cell.
        longest: The most characters in a cell, but for those that came as floats.
    """

    def __init__(self, sheet: Sheet, place: int, missing: Collection[str] | None) -> None:
        self.sheet, self.place, self.missing = sheet, place, missing
        self.forms, self.words = Counter[str](), Counter[str]()
        self.examples: dict[str, Example] = {}
        self.gaps: set[str] = set()
        self.numerals = Numerals(sheet.separator)
        self.listed, self.total, self.last, self.longest = True, 0.0, "", 0

    @property
    def takes_floats(self) -> bool:
        """Whether the way in which its further numbers are written would tell nothing new."""
        is_settled = not self.listed and self.numerals.has_points
        return (
            is_settled and self.missing is None and self.has_plain_gaps and "text" not in self.forms
        )

    @property
    def has_plain_gaps(self) -> bool:
        """Whether a parser of floats would find each of its gaps."""
        return self.gaps <= {"", "nan", "NaN"}

    def observe(self, lines: Sequence[int], cells: Cells) -> None:
        """Take the next block."""
        if isinstance(cells, np.ndarray):
            known = cells[cells == cells]
            self.forms["fraction"] += len(known)
            self.gaps.update([""] * (len(known) < len(cells)))
            with np.errstate(all="ignore"):
                self.total += known.sum()
            self.last = str(cells[-1]).replace("nan", "")
            return
        self.last, counts = cells[-1].strip(), Counter(cells)
        self.gaps |= self._gaps_in(counts)
        self.longest = max(self.longest, *map(len, counts))
        if self._took_numbers(counts):
            return
        self._list(counts, _MOST_WORDS)
        is_text = not self.listed and 2 * self.forms["text"] > self.forms.total()
        for cell in filterfalse(self.gaps.__contains__, counts):
            self.total = math.nan
            form = "text" if is_text else _form(cell.strip())
            self.forms[form] += counts[cell]
            if form not in self.examples:
                where = self.sheet.where(lines[cells.index(cell)], self.place)
                self.examples[form] = Example(cell.strip(), where)
            if form == "fraction":
                self.numerals.observe([cell])

    def _gaps_in(self, cells: Collection[str]) -> set[str]:
        if self.missing is not None:
            return {cell for cell in cells if not (word := cell.strip()) or word in self.missing}
        others = ((cell, cell.strip()) for cell in filterfalse(_DIGITS.search, cells))
        return {cell for cell, word in others if not word or word in MARKERS or is_missing(word)}

    def _took_numbers(self, counts: Counter[str]) -> bool:
        """The quick way, for a block of nothing but plain numbers and gaps."""
        filled = list(filterfalse(self.gaps.__contains__, counts))
        joined, times = "\0".join(filled) + "\0", list(map(counts.__getitem__, filled))
        is_whole = "." not in joined and "," not in joined
        if (is_whole and not _WHOLES.fullmatch(joined)) or "n" in joined.lower():
            return False
        if (values := self.numerals.learn(filled)) is None:
            return False
        self.forms["whole" if is_whole else "fraction"] += sum(times)
        self.total += sum(map(operator.mul, values, times))
        self._list(counts, 2 * FEW_WORDS)
        return True

    def _list(self, counts: Counter[str], most: int) -> None:
        """Keep the distinct cells, or `most` of them as a sample."""
        if self.listed:
            self.words.update(counts)
            if len(self.words) > most:
                self.words, self.listed = Counter(dict(self.words.most_common(most))), False


def _form(cell: str) -> str:
    if _WHOLE.fullmatch(cell):
        return "whole"
    if _DIGITS.fullmatch(cell):
        return "digits"
    if cell.lower() in ("true", "false"):
        return "boolean"
    if is_number(cell) or INFINITE.fullmatch(cell):
        return "fraction"
    if not is_dated(cell):
        return "text"
    return "dated" if moment(cell) is None else "time" if ":" in cell else "day"
