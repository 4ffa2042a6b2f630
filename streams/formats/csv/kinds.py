"""The type of a column, decided once for all the files that have it, and its cells in that type."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streams.errors import Option
from streams.formats.csv.dates import moment
from streams.formats.csv.headers import tidy
from streams.formats.csv.numerals import Numerals
from streams.formats.csv.seen import FEW_WORDS, INFINITE, MARKERS, Seen
from streams.formats.csv.sheets import Cells
from streams.formats.csv.targets import amounts_in
from streams.formats.tables.table import Coded, Field, Values
from streams.spec import Array

Words = tuple[str | Option, ...]

_WORDS_OF_A_SENTENCE = 4
_EXACT_DIGITS = 16
_NUMBERS = {"whole", "fraction", "boolean"}
_DATES = {"day", "time"}
_NUMBERED_FILE = re.compile(r"\d\.[a-z]", re.IGNORECASE)


class Kind:
    """What `parts` have seen of one column. With `is_text`, it is text whatever it looks like.

    Attributes:
        words: Its distinct cells as they are read, with their counts: all, or a sample.
        absent: The words that are no category.
    """

    def __init__(self, parts: Sequence[Seen], *, is_text: bool = False) -> None:
        self._parts, self._is_text, self._missing = parts, is_text, parts[0].missing
        self._forms = sum((part.forms for part in parts), Counter[str]())
        self._examples = {form: e for part in parts[::-1] for form, e in part.examples.items()}
        self._listed = all(part.listed for part in parts)

    @cached_property
    def _cells(self) -> Counter[str]:
        cells = Counter[str]()
        for part in self._parts:
            cells.update(part.words)
        return cells

    @cached_property
    def is_prose(self) -> bool:
        """Whether its cells are sentences."""
        lengths = [len(cell.split()) for cell in self._cells if cell.strip()]
        return sum(lengths) >= _WORDS_OF_A_SENTENCE * len(lengths) > 0

    @cached_property
    def words(self) -> Counter[str]:
        words = Counter[str]()
        for cell, count in self._cells.items():
            words[self._cleaned(cell)] += count
        return Counter({w: n for w, n in words.items() if w and w not in (self._missing or ())})

    @cached_property
    def absent(self) -> frozenset[str]:
        others = self.words.keys() - MARKERS
        # Namibia, or North America.
        are_codes = len(others) > 1 and all(len(word) == 2 and word.isupper() for word in others)
        return frozenset() if self._missing is not None else MARKERS - {"NA" * are_codes}

    @cached_property
    def _field(self) -> Field:
        forms = set(self._forms)
        if forms and not self._is_text:
            if forms in ({"whole"}, {"boolean"}):
                return Field("number", np.dtype(np.int64 if "whole" in forms else bool))
            if forms <= _NUMBERS or ("fraction" in forms and forms <= {*_NUMBERS, "digits"}):
                return Field("number", np.dtype(np.float64))
            if forms <= _DATES:
                return Field("date", np.dtype("M8[us]" if "time" in forms else "M8[D]"))
        words = self.words
        repeats = 2 * len(words) <= words.total() or (len(words) <= FEW_WORDS and not self.is_prose)
        classes = tuple(sorted(words.keys() - self.absent)) if self._listed and repeats else None
        return Field("text", classes=classes)

    def field(self, part: Seen) -> Field:
        """Its type in one of the files."""
        kind, dtype, classes = self._field.kind, self._field.dtype, self._field.classes
        if not part.forms and not self._is_text:
            blanks = {"", *(MARKERS if self._missing is None else self._missing)}
            if kind != "text" or {cell.strip() for cell in part.gaps} <= blanks:
                return Field("empty")
        return Field(kind, dtype, bool(part.gaps), classes)

    def takes_floats(self, part: Seen, numerals: Numerals) -> bool:
        """Whether the floats that Python would make of a part's cells are its values."""
        if self._field.dtype.kind == "i":
            return part.longest < _EXACT_DIGITS and part.has_plain_gaps
        return self._field.dtype.kind == "f" and numerals.has_points and part.has_plain_gaps

    def values(self, cells: Cells, part: Seen, numerals: Numerals) -> Values:
        """Read a block of one of the files, whose numbers follow `numerals`."""
        dtype = self._field.dtype
        if isinstance(cells, np.ndarray):
            if dtype.kind == "f":
                return cells
            return np.ma.masked_array(np.nan_to_num(cells).astype(dtype), np.isnan(cells))
        if dtype.kind in "if":
            return _numbers(cells, part, numerals, dtype)
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
        if dtype.kind == "M":
            return np.array([moment(cell.strip()) for cell in places], dtype)[codes]
        if dtype.kind == "b":
            truth = np.array([cell.strip().lower() == "true" for cell in places])[codes]
            gaps = np.array([cell in part.gaps for cell in places])[codes]
            return np.ma.masked_array(truth, gaps) if part.gaps else truth
        # Declared classes leave the markers out of the categories, and in a lone column.
        keeps_markers = self._field.classes is not None or self._is_text or self.is_prose
        blanks = {"", *(self._missing or ()), *(() if keeps_markers else self.absent)}
        return Coded(codes, [None if w in blanks else w for w in map(self._cleaned, places)])

    def _cleaned(self, cell: str) -> str:
        return cell.strip() if self._is_text or self.is_prose else tidy(cell)

    def doubt(self, *, as_labels: bool = False) -> Words:
        """Why this text may be meant as numbers or dates, with the way out. Empty if it isn't."""
        forms, examples = self._forms, self._examples
        if self._field.kind != "text" or self._is_text or not forms:
            return ()

        def stray(what: str, *kinds: str) -> Words:
            cell, where = next(e for form, e in examples.items() if form not in kinds)
            return (
                f"{where}: {cell[:50]!r} is not {what}, as most of its column is. Correct it or, "
                "if it stands for no value, pass ",
                Option("missing", [cell[:50]]),
                ".",
            )

        numbers, dates = forms["whole"] + forms["fraction"], forms["day"] + forms["time"]
        are_many = forms["fraction"] or not self._listed or len(self.words) > FEW_WORDS
        # A row of units has one word, where `3+` is a category beside `1` and `2`.
        is_alone = forms["text"] == 1 and not any(map(str.isdigit, examples["text"].cell))
        are_meant = are_many or is_alone or as_labels
        if 2 * numbers > forms.total() and not forms["digits"] and are_meant:
            return stray("a number", "whole", "fraction")
        if 2 * dates > forms.total():
            return stray("a date", *_DATES)
        if 2 * (dates + forms["dated"]) > forms.total():
            cell, where = examples["dated"]
            return (
                f"{where}: {cell[:50]!r} looks like a date, but only those that start with the "
                "year are read, since day and month come in either order. Write them as in "
                "2024-12-31.",
            )
        words = [word for word in self.words.keys() - MARKERS if not _NUMBERED_FILE.search(word)]
        amounts = amounts_in(words, forms.total())
        if 2 * len(amounts) > len(self.words) and "text" in examples:
            cell, where = examples["text"]
            return (
                f"{where}: cells such as {cell[:50]!r} are text. If they are amounts, write them "
                "as plain numbers.",
            )
        return ()


def _numbers(cells: Sequence[str], part: Seen, numerals: Numerals, dtype: np.dtype) -> Array:
    if part.gaps:
        fills = dict.fromkeys(part.gaps, "nan" if dtype.kind == "f" else "0")
        given, cells = cells, list(map(fills.get, cells, cells))
    if dtype.kind == "f":
        return np.array(numerals.values(cells) or [_number(numerals, cell) for cell in cells])
    numbers = np.fromiter(map(int, cells), dtype, len(cells))
    if not part.gaps:
        return numbers
    return np.ma.masked_array(numbers, np.fromiter(map(fills.__contains__, given), bool))


def _number(numerals: Numerals, cell: str) -> float:
    if INFINITE.fullmatch(cell := cell.strip()):
        return -math.inf if cell[0] == "-" else math.inf
    return numerals.value(cell)
