"""The index of a folder: the files that it lists, and what it says of each.

It is a table if it has a header and separators, and otherwise lines of a file and perhaps a label.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streams.datasets.names import spelled
from streams.errors import NeedsOption, Option, listed, warn
from streams.formats.cells import cells_of
from streams.formats.csv.numerals import Numerals, is_number
from streams.formats.csv.seen import MARKERS
from streams.formats.csv.table import CSVTable
from streams.formats.csv.targets import warn_of_spellings
from streams.formats.lists.entries import Lines
from streams.formats.lists.names import Names
from streams.formats.names import SPLITS, usual_split
from streams.formats.sources import SourceMap
from streams.formats.text import read_text
from streams.spec import Array

_HEAD_LINES = 200
_LABEL = re.compile(r"(labels?|targets?|class|category|y)([ _]?(id|name|index|idx))?", re.I)
_NO_LABEL = re.compile(
    r".*(id|speaker|subject|patient|group|fold|split|duration|length|size|path|file|name)s?", re.I
)
_SPLIT = re.compile(r"split|subset|set|partition", re.I)


class Cells(NamedTuple):
    """One column of an index. With `classes`, the values are their codes, or -1 for none."""

    values: Array
    classes: tuple[str, ...] = ()

    def given(self) -> Array:
        """Which rows have a value."""
        blank = "" if self.values.dtype == object else -1
        return (self.values != blank) & (self.values == self.values)


class Index:
    """The file at `path`, which lists some of `files`.

    Attributes:
        entries: The files as it spells them.
        key: The column that has them.
        columns: The names of the other columns.
    """

    def __init__(self, path: Path, files: Names) -> None:
        self.path, self._table, self._cells = path, None, dict[str, Cells]()
        lines = read_text(path, "an index").splitlines()
        reader = Lines(files, True, False, "", lambda word: False)
        head = reader.of_file("\n".join(lines[:_HEAD_LINES]), str(path))
        if head.key is not None:
            self._table = CSVTable([path], names=head.key or None, header=True)
            fields = self._table.tables["train"][0].fields
            self.key = head.key or next(reversed(list(fields)))
            self.columns = [column for column in fields if column != self.key]
            self.entries = list(self._table.dataset("train", self._only(self.key)).names or ())
            self._lines: Sequence[int] = ()
        else:
            found = reader.of_file("\n".join(lines), str(path))
            self.entries, self._lines, self.key = found.texts, found.places, "features"
            self._labels = [self._label(n, lines[line - 1]) for n, line in enumerate(self._lines)]
            self.columns = ["label"] if any(self._labels) else []
        if not self.entries:
            raise ValueError(f"{path} lists no file. Give it a line for each.")

    def where(self, row: int) -> str:
        """Name a row in a message."""
        return f"{self.path}, " + (f"line {self._lines[row]}" if self._lines else f"row {row + 1}")

    def cells(self, column: str) -> Cells:
        """Read one of the `columns`. Words become classes, but sentences stay text."""
        if column not in self._cells:
            values = self._read(column) if self._table else _typed(self._labels, self.path)
            self._cells[column] = (
                _coded(values) if values.dtype == object else Cells(_whole(values))
            )
        return self._cells[column]

    def texts(self, column: str) -> list[str]:
        """The cells of a column of words, with "" for none."""
        values, classes = self.cells(column)
        return list((np.array([*classes, ""], object)[values] if classes else values).tolist())

    def example(self, column: str) -> str:
        """One of the words in a column, or "" if it holds numbers."""
        values, classes = self.cells(column)
        return next(filter(None, classes[-1:] or (values if values.dtype == object else ())), "")

    def targets(self) -> Cells:
        """The labels. Two columns may say the same, one by number and one by name."""
        filled = (cells for cells in map(self.cells, self.label_columns) if cells.given().any())
        found = sorted(filled, key=lambda cells: bool(cells.classes))
        first, last = found[0], found[-1]
        texts = [cells.values.astype(str).tolist() for cells in found]
        if {len(set(own)) for own in texts} != {len(set(zip(*texts, strict=True)))}:
            raise NeedsOption(
                f"{self.path} has several columns that could be the labels, and they disagree: "
                f"{listed(self.label_columns)}. Say which, as in ",
                Option("sources", {"features": self.key, "targets": self.label_columns[0]}),
                ".",
            )
        warn_of_spellings(self.path, last.classes)
        if several := _several_in_one(last.classes):
            warn(
                f"Labels in {self.path} such as {several[:50]!r} look like several each, but count "
                "as one class. Give each class a column of 0 and 1, and list those as 'targets' "
                "in sources=."
            )
        elif (
            0
            < 2 * len(words := [c for c in first.classes if not is_number(c)])
            < len(first.classes)
        ):
            row = int(np.argmax(first.values == first.classes.index(words[0])))
            warn(
                f"{self.where(row)}: {words[0][:50]!r} counts as a class, among labels that are "
                "numbers. If it stands for no label, leave it out."
            )
        if first.classes or first.values.dtype.kind != "i" or not last.classes:
            return first
        names = dict(zip(first.values.tolist(), last.values.tolist(), strict=True))
        codes = [names.get(number, -1) for number in range(len(last.classes))]
        return first if -1 in codes else Cells(first.values, tuple(last.classes[c] for c in codes))

    @cached_property
    def label_columns(self) -> list[str]:
        """Those with a usual name for labels, or else the only one."""
        usual = [column for column in self.columns if _LABEL.fullmatch(column)]
        others = [column for column in self.columns if column != self.split_column]
        return usual or (others if len(others) == 1 and not _NO_LABEL.fullmatch(others[0]) else [])

    def splits(self) -> Array:
        """The split of each row, which is "train" unless a column says otherwise."""
        if self.split_column is None:
            return np.full(len(self.entries), "train", object)
        codes, names = self.cells(self.split_column)
        splits = np.array([*map(usual_split, names), ""], object)[codes]
        for row in np.flatnonzero(splits == "")[:1]:
            raise ValueError(f"{self.where(row)}, has no {self.split_column!r}. Give it one.")
        return splits

    @cached_property
    def split_column(self) -> str | None:
        for column in filter(_SPLIT.fullmatch, self.columns):
            if any(usual_split(name) in SPLITS for name in self.cells(column).classes):
                return column
        return None

    def _only(self, column: str) -> SourceMap:
        return SourceMap({"targets": column}, outright=True)

    def _read(self, column: str) -> Array:
        assert self._table
        rows = self._table.dataset("train", self._only(column))
        values, spec = rows.whole("targets"), rows.spec["targets"]
        return np.array(spelled(values, spec), object) if spec.class_names else values

    def _label(self, row: int, line: str) -> str:
        """What follows the file on its `line`."""
        if self._lines[row] in (*self._lines[row + 1 : row + 2], *self._lines[row - 1 : row]):
            return ""  # The line is a list of files.
        before, _, rest = line.partition(self.entries[row])
        rest = rest[rest[:1] in "\"'" :].strip(" \xa0")
        is_parted = rest[:1] in tuple(",;|\t")
        cells = cells_of(rest[1:], rest[0]) if is_parted else [rest]
        if not is_parted and all(map(is_number, rest.split())):
            cells = rest.split()
        cells = [cell for cell in (cell.strip().strip('"') for cell in cells) if cell.strip("[]")]
        if before.strip(" \xa0\t\"'[,;") or cells[1:]:
            raise ValueError(
                f"{self.where(row)}, is {line.strip()[:80]!r}, and not a file followed by one "
                "label. Save it as a CSV file with a header that names each column."
            )
        return "".join(cells)


def _typed(cells: Sequence[str], path: Path) -> Array:
    """Numbers if all `cells` that aren't blank are, and otherwise text."""
    cells = ["" if cell in MARKERS else cell for cell in cells]
    given, numerals = sorted(set(cells) - {""}), Numerals(" ")
    if not given or not all(map(is_number, given)):
        return np.array(cells, object)
    numerals.observe(given)
    try:
        numbers = {cell: numerals.value(cell) for cell in given}
    except ValueError:
        raise ValueError(
            f"The labels in {path} have marks that could part decimals or thousands, as in "
            f"{next(cell for cell in given if ',' in cell or '.' in cell)!r}. Write plain numbers."
        ) from None
    return np.array([numbers.get(cell, np.nan) for cell in cells])


def _several_in_one(classes: Sequence[str]) -> str:
    """A class whose parts are all whole numbers, or all classes themselves."""
    known = set(classes)
    for name in classes:
        parts = re.split(r"[\s,;|]+", name)
        if parts[1:] and (all(map(str.isdecimal, parts)) or known.issuperset(parts)):
            return name
    return ""


def _whole(values: Array) -> Array:
    """Classes that gaps made floats of, as in pandas, as int64 with -1 for none."""
    if values.dtype.kind != "f":
        return values
    filled = np.where(np.isnan(values), -1, values)
    are_classes = ((filled >= -1) & (filled < 2**53) & (filled == filled.round())).all()
    return filled.astype(np.int64) if are_classes else values


def _coded(texts: Array) -> Cells:
    classes = sorted(set(texts.tolist()) - {"", "-1"})
    words = sum(len(name.split()) for name in classes)
    if 2 * len(classes) > len(texts) and words >= 3 * len(classes):
        return Cells(texts)
    codes = {name: code for code, name in enumerate(classes)}
    return Cells(np.array([codes.get(text, -1) for text in texts], np.int64), tuple(classes))
