"""Numbers as spreadsheets write them, with either decimal mark and with grouped thousands."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import NamedTuple

_WORDS = {"true": "1", "false": "0", "nan": "nan"}
_SPACES = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"[+-]?(?=[.,]?\d)\d*(?P<decimal>[.,])?\d*(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(
    r"[+-]?(?:[1-9]\d?(?:,\d\d)+(?=,\d{3}(?![,\d]))|[1-9]\d{0,2})"  # India writes 12,34,567.
    rf"(?P<group>[.,{_SPACES}])(?:\d{{3}}(?P=group))*\d{{3}}"
    r"(?:(?!(?P=group))(?P<decimal>[.,])\d*)?"
)
_ACCOUNTING = re.compile(r"\((.+)\)|(.+)-")
_MISSING = re.compile(
    r"#?n[/.]?a\.?|nan|none|null|missing|unknown|[?.\-\u2013\u2014]+", re.IGNORECASE
)
_LONGEST = 400


class _Numeral(NamedTuple):
    """A number's text with what its marks do. `either` is a mark that could do both jobs."""

    text: str
    decimal: str | None = None
    group: str | None = None
    either: str | None = None


class Numerals:
    """Reads the numbers of one file, once `observe` has seen them all.

    Most cells say for themselves what their marks mean. One such as `1,125` doesn't, and follows
    `decimal` if that is given, or else the file's other cells.
    """

    def __init__(self, separator: str, decimal: str | None = None) -> None:
        self._given = decimal
        self._usual = "," if separator == ";" else "."
        self._decimals: set[str] = set()
        self._groups: set[str] = set()
        self._either: dict[str, str] = {}

    def observe(self, cells: Sequence[str]) -> int | None:
        """Learn what the marks in `cells` do. Return the place of the first that isn't a number."""
        if self._plain(cells, self._decimals) is not None:
            return None
        for place, cell in enumerate(cells):
            numeral = _numeral(cell)
            if numeral is None:
                return place
            self._decimals.update(numeral.decimal or "")
            self._groups.update(numeral.group or "")
            if numeral.either:
                self._either.setdefault(numeral.either, numeral.text)
        return None

    def learn(self, cells: Sequence[str]) -> list[float] | None:
        """Like `observe`, but quick, for a column of plain numbers. Return them, or else `None`."""
        for mark in ".,":
            if (values := self._plain(cells, {mark})) is None:
                continue
            if mark not in self._decimals and (marked := [c.strip() for c in cells if mark in c]):
                self.observe([next(filterfalse(_EITHER.fullmatch, marked), marked[0])])
            return values
        return None

    def include(self, other: "Numerals") -> None:
        """Learn what `other` has, from another column of the file."""
        self._decimals |= other._decimals
        self._groups |= other._groups
        self._either = other._either | self._either

    def unsettled(self, column: "Numerals") -> str | None:
        """A cell that `column` has seen, and that could be read in two ways."""
        return next((c for m, c in column._either.items() if self._is_decimal(m) is None), None)

    @property
    def has_points(self) -> bool:
        """Whether a cell has shown that its point is a decimal one, and none the opposite."""
        return "." in self._decimals and bool(self._is_decimal("."))

    def guessed(self) -> str | None:
        """A cell such as `12,000` whose comma only the semicolons make a decimal mark."""
        is_settled = self._given or self._decimals or "," in self._groups
        return self._either.get(",") if self._usual == "," and not is_settled else None

    def values(self, cells: Sequence[str]) -> list[float] | None:
        """Read `cells` at once, or return `None` if they need `value`, one by one."""
        return self._plain(cells, {mark for mark in ".," if self._is_decimal(mark)})

    def value(self, cell: str) -> float:
        """Read one cell, or raise `ValueError` with the end of a sentence about it."""
        numeral = _numeral(cell)
        if numeral is None:
            raise ValueError("is not a number. If the file changed meanwhile, build it again.")
        text, group = numeral.text, numeral.group
        if numeral.either:
            is_decimal = self._is_decimal(numeral.either)
            if is_decimal is None:
                raise ValueError(
                    f"could be {float(text.replace(',', '.'))} or {re.sub('[.,]', '', text)}. "
                    "Say which mark starts the decimals: pass --decimal . or --decimal ,"
                )
            group = None if is_decimal else numeral.either
        return float(text.replace(group or "", "").replace(",", "."))

    def _is_decimal(self, mark: str) -> bool | None:
        if self._given:
            return mark == self._given
        if (mark in self._decimals) != (mark in self._groups):
            return mark in self._decimals
        return True if mark == self._usual and not self._decimals else None

    @staticmethod
    def _plain(cells: Sequence[str], decimals: set[str]) -> list[float] | None:
        """The quick way, for a row in which every mark is one of `decimals`."""
        joined = "\0".join(cells)
        # Python would also read 1_000 and infinity.
        if any(mark in joined for mark in ".,_fF" if mark not in decimals):
            return None
        with suppress(ValueError):
            return list(
                map(float, joined.replace(",", ".").split("\0") if "," in joined else cells)
            )
        return None


def is_number(cell: str) -> bool:
    """Whether `cell` is written in digits, unlike `nan` or `TRUE`."""
    return cell.strip().lower() not in _WORDS and _numeral(cell) is not None


def is_value(cell: str) -> bool:
    """Whether `cell` could be a feature."""
    return _numeral(cell) is not None


def is_missing(cell: str) -> bool:
    """Whether people write `cell` for a value that they don't have."""
    return _MISSING.fullmatch(cell) is not None


def _numeral(cell: str) -> _Numeral | None:
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if len(text) > _LONGEST:
        return None
    if match := _ACCOUNTING.fullmatch(text):
        text = "-" + (match[1] or match[2])
    if text.lower() in _WORDS:
        return _Numeral(_WORDS[text.lower()])
    if match := _EITHER.fullmatch(text):
        return _Numeral(text, either=match[1])
    if match := _PLAIN.fullmatch(text):
        is_finite = math.isfinite(float(text.replace(",", ".")))
        return _Numeral(text, match["decimal"]) if is_finite else None
    if match := _GROUPED.fullmatch(text):
        return _Numeral(text, match["decimal"], match["group"])
    return None
