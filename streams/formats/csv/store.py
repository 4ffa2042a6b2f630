"""A CSV file as a store: one column holds the targets, and the others the features.

The file is read twice, a row at a time: once to learn what its cells are, and once for its rows.
"""

import itertools
import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from streams.datasets.scanned import Scanned
from streams.errors import listed, unknown_name, warn
from streams.formats.blocks import block_rows
from streams.formats.csv.numerals import Numerals, is_number
from streams.formats.csv.sheets import Sheet, tidy
from streams.formats.store import DatasetStore
from streams.progress import tracked
from streams.spec import Array, Batch, Spec

MOST_CLASSES = 100_000
_BYTES_A_CELL = 40  # A float and its place in a list.


class CSVStore(DatasetStore):
    """One split of all rows: the column `target`, and as float32 the others but for `drop`."""

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        target: str | None = None,
        drop: Sequence[str] = (),
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        [path] = self.paths = paths
        if target is None:
            raise ValueError(f"Say which column of {path} holds the labels: pass --target COLUMN.")
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal={decimal!r} is not a decimal mark. Pass '.' or ','.")
        sheet = self._sheet = Sheet(path, target, encoding)
        self._numerals = Numerals(sheet.separator, decimal)
        self._dropped = {sheet.target}
        for name in drop:
            if not sheet.places(name):
                raise unknown_name("column", name, filter(None, sheet.header), str(sheet.path))
            self._dropped.update(sheet.places(name))
        self._columns = [
            n for n, name in enumerate(sheet.header) if name and n not in self._dropped
        ]
        if not self._columns:
            raise ValueError(f"{sheet.path} has no column left for the features. Drop fewer.")
        self.notes = {"feature_names": [sheet.header[place] for place in self._columns]}
        self._targets = _Targets(sheet, self._numerals)
        count, (targets, encode) = self._survey(), self._targets.coding()
        spec = {
            "features": Spec((len(self._columns),), np.float32, ("feature",)),
            "targets": targets,
        }
        super().__init__(str(path), {"train": Scanned(count, spec, partial(self._batches, encode))})

    def _survey(self) -> int:
        sheet, count = self._sheet, 0
        unnamed = [place for place, name in enumerate(sheet.header) if not name]
        for line, cells in tracked("Checking", sheet.rows()):
            count += 1
            wrong = self._numerals.observe([cells[place] for place in self._columns])
            if wrong is not None:
                raise self._not_a_number(line, self._columns[wrong], cells)
            self._targets.observe(line, cells[sheet.target])
            for place in [place for place in unnamed if cells[place].strip()]:
                if place:
                    raise ValueError(
                        f"{sheet.where(line, place)}: {cells[place][:50]!r} is in a column without "
                        "a name. Name the column in the header, or empty it."
                    )
                unnamed.remove(place)
                warn(
                    f"The first column of {sheet.path} has no name, like the row numbers that "
                    "pandas and R write, so it is left out. Name it to keep it."
                )
        if not count:
            raise ValueError(f"{sheet.path} has a header but no rows. Add one for each example.")
        return count

    def _not_a_number(self, line: int, place: int, cells: Sequence[str]) -> ValueError:
        cell = cells[place].strip()
        return ValueError(
            f"{self._sheet.where(line, place)}: "
            + (f"{cell[:50]!r} is not a number" if cell else "the cell is empty")
            + ". Write a plain number, or nan for a missing one, or leave the column out with "
            f"--drop {self._sheet.header[place]!r}."
        )

    def _batches(self, encode: Callable[[int, str], float]) -> Iterator[Batch]:
        rows = self._sheet.rows()
        count = block_rows(_BYTES_A_CELL * (len(self._columns) + 8))
        rounded: set[int] = set()
        while block := list(itertools.islice(rows, count)):
            exact = np.array([self._features(line, cells) for line, cells in block])
            targets = [[encode(line, cells[self._sheet.target])] for line, cells in block]
            yield {"features": self._narrowed(exact, block, rounded), "targets": np.array(targets)}

    def _features(self, line: int, cells: Sequence[str]) -> list[float]:
        return self._numerals.values([cells[place] for place in self._columns]) or [
            _value(self._sheet, self._numerals, line, place, cells[place])
            for place in self._columns
        ]

    def _narrowed(
        self, exact: Array, block: Sequence[tuple[int, list[str]]], rounded: set[int]
    ) -> Array:
        """Cast to float32, warning once for each column in which that changes a whole part."""
        with np.errstate(over="ignore", invalid="ignore"):
            features = exact.astype(np.float32)
            changed = np.isinf(features) | (np.abs(features - exact) >= 1)
        for row, column in zip(*np.nonzero(changed), strict=True):
            (line, cells), place = block[row], self._columns[column]
            if np.isinf(features[row, column]):
                raise ValueError(
                    f"{self._sheet.where(line, place)}: {cells[place][:50]!r} is too large for "
                    "float32. Rescale the column, or write nan for a missing value."
                )
            if place not in rounded:
                rounded.add(place)
                warn(
                    f"{self._sheet.where(line, place)}: float32 rounds {cells[place]!r} to "
                    f"{features[row, column]:.0f}. If the last digits matter, rescale the column."
                )
        return features


class _Targets:
    """What the target's column holds: classes as text, whole numbers, or measurements."""

    def __init__(self, sheet: Sheet, numerals: Numerals) -> None:
        self._sheet = sheet
        self._numerals = numerals
        self._first_lines: dict[str, int] = {}
        self._too_many = False
        self._text: tuple[int, str] | None = None

    def observe(self, line: int, cell: str) -> None:
        label = tidy(cell)
        if not label or label in self._first_lines:
            return
        if is_number(label):
            self._numerals.observe([label])
        else:
            self._text = self._text or (line, label)
        if len(self._first_lines) < MOST_CLASSES:
            self._first_lines[label] = line
        else:
            self._too_many = True

    def coding(self) -> tuple[Spec, Callable[[int, str], float]]:
        """The spec of the targets, and a function from a line and its cell to what is stored."""
        if not self._first_lines:
            warn(f"No row of {self._sheet.path} has a label, so it can only be a pool.")
        if self._text:
            self._check_classes(*self._text)
            names = sorted(self._first_lines)
            return self._classes({name: code for code, name in enumerate(names)}, names)
        values = {label: self._number(line, label) for label, line in self._first_lines.items()}
        if self._too_many or not all(v.is_integer() and abs(v) < 2**53 for v in values.values()):
            return Spec((1,), np.float64, ("index",)), self._number
        if -1 not in values.values():
            return self._classes(values, ())
        # As stored, -1 would mean no label.
        codes = {value: code for code, value in enumerate(sorted(set(values.values())))}
        if 0 in codes and min(codes) == -1:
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
        if 2 * len(numbers) > len(self._first_lines):
            if not all(self._number(self._first_lines[n], n).is_integer() for n in numbers):
                raise ValueError(
                    f"{where} is not a number, as the other targets are. Correct it, or leave the "
                    "cell empty for no label."
                )
            warn(
                f"{where} counts as a class, among labels that are numbers. If it stands for no "
                "label, leave the cell empty."
            )
        spellings: dict[str, list[str]] = {}
        for label in self._first_lines:
            core = unicodedata.normalize("NFKC", label).casefold().rstrip(".,;:")
            spellings.setdefault(core, []).append(label)
        if alike := next((labels for labels in spellings.values() if len(labels) > 1), None):
            warn(
                f"{self._sheet.path} has the labels {listed(alike)}, which count as different "
                "classes. If they are one, spell them alike."
            )

    def _classes(
        self, stored: dict[str, float], names: Sequence[str]
    ) -> tuple[Spec, Callable[[int, str], float]]:
        codes = {"": -1} | {label: int(value) for label, value in stored.items()}
        return Spec((1,), np.int64, ("index",), names), partial(_code, codes)

    def _number(self, line: int, cell: str) -> float:
        if not tidy(cell):
            return math.nan
        return _value(self._sheet, self._numerals, line, self._sheet.target, tidy(cell))


def _code(codes: dict[str, int], line: int, cell: str) -> int:
    return codes[tidy(cell)]


def _value(sheet: Sheet, numerals: Numerals, line: int, place: int, cell: str) -> float:
    try:
        return numerals.value(cell)
    except ValueError as error:
        raise ValueError(f"{sheet.where(line, place)}: {cell[:50]!r} {error}") from None
