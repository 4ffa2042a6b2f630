"""What the targets' column of a CSV file holds, and how it is stored."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from streams.errors import listed, warn
from streams.formats.csv.headers import mistaken, tidy
from streams.formats.csv.numerals import Numerals, is_missing, is_number
from streams.formats.csv.sheets import LabeledSheet
from streams.spec import Spec

MOST_CLASSES = 100_000
_FEW_CLASSES = 20
_AMOUNT = re.compile(r"[(+\u2212-]?(?P<before>[^\d<>]*?)[+-]?(?P<number>\d[\d.,' ]*)(?P<after>\D*)")
_CURRENCIES = ("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "Rs", "Rs.", "kr")


class Targets:
    """What the target's column holds: classes as text, whole numbers, or measurements."""

    def __init__(self, sheet: LabeledSheet, numerals: Numerals) -> None:
        self._sheet = sheet
        self._numerals = numerals
        self._first_lines: dict[str, int] = {}
        self._too_many = self._has_empty = False
        self._labeled = 0
        self._text: tuple[int, str] | None = None

    @property
    def labels(self) -> Collection[str]:
        """The distinct cells."""
        return self._first_lines.keys()

    def observe(self, line: int, cell: str) -> bool:
        """Take the next row's cell, and return whether it is a label that no row above has."""
        label, sheet = tidy(cell), self._sheet
        self._has_empty |= not label
        self._labeled += bool(label)
        if not label or label in self._first_lines:
            return False
        if is_number(label):
            self._numerals.observe([label])
        elif sheet.doubtful and label == sheet.header[sheet.target]:
            raise mistaken(sheet.path, sheet.above, sheet.header)
        else:
            self._text = self._text or (line, label)
        if len(self._first_lines) < MOST_CLASSES:
            self._first_lines[label] = line
        else:
            self._too_many = True
        return True

    def coding(self) -> tuple[Spec, Callable[[int, str], float]]:
        """The spec of the targets, and a function from a line and its cell to what is stored."""
        if not self._first_lines:
            warn(f"No row of {self._sheet.path} has a label, so it can only be a pool.")
        if self._text:
            self._check_classes(*self._text)
            names = sorted(self._first_lines)
            return self._classes({name: code for code, name in enumerate(names)}, names)
        values = {label: self._number(line, label) for label, line in self._first_lines.items()}
        numbers = set(values.values())
        are_whole = all(number.is_integer() and abs(number) < 2**53 for number in numbers)
        # Among other negative numbers, -1 is neither a class nor the mark of an empty cell.
        are_signed = min(numbers, default=0) < -1 and (-1 in numbers or self._has_empty)
        if self._too_many or are_signed or not are_whole:
            return Spec((1,), np.float64, ("index",)), self._number
        if -1 not in numbers:
            return self._classes(values, ())
        # As stored, -1 would mean no label.
        codes = {value: code for code, value in enumerate(sorted(numbers))}
        if numbers != {-1, 1}:
            warn(
                f"{self._sheet.path} has the label -1, which counts as a class. If it stands for "
                "no label, leave those cells empty."
            )
        names = [str(int(value)) for value in codes]
        return self._classes({label: codes[value] for label, value in values.items()}, names)

    def _check_classes(self, line: int, text: str) -> None:
        where = f"{self._sheet.where(line, self._sheet.target)}: {text[:50]!r}"
        numbers = [label for label in self._first_lines if is_number(label)]
        if self._too_many:
            raise ValueError(
                f"{where} is text, in a column with more than the limit of {MOST_CLASSES:,} "
                "classes. Check --target, and leave a cell empty for no label."
            )
        words = [label for label in self._first_lines if not is_missing(label)]
        if 2 * len(numbers) > len(self._first_lines) or (numbers and numbers == words):
            if not all(self._number(self._first_lines[n], n).is_integer() for n in numbers):
                raise ValueError(
                    f"{where} is not a number, as the other targets are. Correct it, or leave the "
                    "cell empty for no label."
                )
            warn(
                f"{where} counts as a class, among labels that are numbers. If it stands for no "
                "label, leave the cell empty."
            )
        elif 2 * len(amounts := amounts_in(words, self._labeled)) > len(words):
            warn(
                f"{self._sheet.where(self._first_lines[amounts[0]], self._sheet.target)}: targets "
                f"such as {amounts[0][:50]!r} count as classes. If they are amounts, write them as "
                "plain numbers."
            )
        warn_of_spellings(self._sheet.path, self._first_lines)

    def _classes(
        self, stored: dict[str, float], names: Sequence[str]
    ) -> tuple[Spec, Callable[[int, str], float]]:
        codes = {"": -1} | {label: int(value) for label, value in stored.items()}
        return Spec((1,), np.int64, ("index",), names), partial(_code, codes)

    def _number(self, line: int, cell: str) -> float:
        if not tidy(cell):
            return math.nan
        return self._sheet.number(self._numerals, line, self._sheet.target, tidy(cell))


def warn_of_spellings(path: object, labels: Collection[str]) -> None:
    """Warn of `labels` that differ only in their letter case, or in a full stop."""
    spellings: dict[str, list[str]] = {}
    for label in labels:
        core = unicodedata.normalize("NFKC", label).casefold().rstrip(".,;:")
        spellings.setdefault(core, []).append(label)
    if alike := next((labels for labels in spellings.values() if len(labels) > 1), None):
        warn(
            f"{path} has the labels {listed(alike)}, which count as different classes. If they "
            "are one, spell them alike."
        )


def _code(codes: dict[str, int], line: int, cell: str) -> int:
    return codes[tidy(cell)]


def amounts_in(labels: Collection[str], rows: int) -> list[str]:
    """Those that are a number with a sign or a unit, such as `$3` or `3.5 kg`, unlike `5 mg`.

    Whole numbers of one unit count too, where they are too many to be the classes of `rows`.
    """
    matches = [match for label in labels if (match := _AMOUNT.fullmatch(label))]
    units = Counter(match["after"] for match in matches if not match["before"])

    def is_amount(before: str, number: str, after: str) -> bool:
        marks = before + after
        if marks.strip() in _CURRENCIES or any(unicodedata.category(m) == "Sc" for m in marks):
            return True
        is_varied = units[after] > max(2, min(_FEW_CLASSES, rows / 2))
        has_decimals = bool(re.search(r"[.,]\d", number))
        return not before and (after == "%" or has_decimals or (bool(after) and is_varied))

    return [match[0] for match in matches if is_amount(*match.groups())]
