"""A CSV file as a store: one column holds the targets, and the others the features.

The file is read twice, a row at a time: once to learn what its cells are, and once for its rows.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from streams.datasets.scanned import Scanned
from streams.errors import unknown_name, warn
from streams.formats.blocks import block_rows
from streams.formats.csv.headers import mistaken
from streams.formats.csv.numerals import Numerals
from streams.formats.csv.sheets import LabeledSheet
from streams.formats.csv.targets import Targets
from streams.formats.csv.totals import Totals
from streams.formats.store import DatasetStore
from streams.formats.text import garbled
from streams.progress import tracked
from streams.spec import Array, Batch, Spec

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
        header: bool | None = None,
        encoding: str | None = None,
    ) -> None:
        [path] = self.paths = paths
        if target is None:
            raise ValueError(
                f"Say which column of {path} holds the labels: pass --target COLUMN. If it has "
                "none, pass --table."
            )
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal={decimal!r} is not a decimal mark. Pass '.' or ','.")
        sheet = self._sheet = LabeledSheet(path, target, header, encoding)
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
        names = [] if header is False else [sheet.header[place] for place in self._columns]
        self.notes = {"feature_names": names} if names else {}
        others = set(range(len(sheet.header))) - {*self._columns, sheet.target}
        self._totals = Totals(sheet, sorted(others))
        self._targets = Targets(sheet, self._numerals)
        count, (targets, encode) = self._survey(), self._targets.coding()
        self._warn_of_guesses(encoding)
        spec = {
            "features": Spec((len(self._columns),), np.float32, ("feature",), columns=names),
            "targets": targets,
        }
        super().__init__(str(path), {"train": Scanned(count, spec, partial(self._batches, encode))})

    def _survey(self) -> int:
        sheet, count, echo = self._sheet, 0, 0
        unnamed = [place for place, name in enumerate(sheet.header) if not name]
        for line, cells in tracked("Checking", sheet.rows()):
            count += 1
            wrong = self._numerals.observe([cells[place] for place in self._columns])
            if wrong is not None:
                raise self._not_a_number(line, self._columns[wrong], cells)
            self._totals.observe(line, cells, self._targets.observe(line, cells[sheet.target]))
            if sheet.doubtful and not echo and sheet.is_header(cells):
                echo = line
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
        if echo:
            warn(
                f"{sheet.path}, line {echo}, has the same numbers as the header, and counts as an "
                "example. If it repeats the header, remove it."
            )
        self._totals.end()
        return count

    def _warn_of_guesses(self, encoding: str | None) -> None:
        path = self._sheet.path
        if cell := self._numerals.guessed():
            warn(
                f"In {path}, {cell!r} is read as {self._numerals.value(cell)}, since semicolons "
                "part the cells. Pass --decimal , to accept that, or --decimal . if the comma "
                "groups thousands."
            )
        if encoding is None and (name := garbled([*self._targets.labels, *self._sheet.header])):
            warn(
                f"{path} has the name {name[:50]!r}, which looks garbled. Name the file's "
                "encoding, as in --encoding cp1251."
            )

    def _not_a_number(self, line: int, place: int, cells: Sequence[str]) -> ValueError:
        cell, sheet = cells[place].strip(), self._sheet
        if sheet.doubtful and cell == sheet.header[place]:
            return mistaken(sheet.path, sheet.above, sheet.header)
        return ValueError(
            f"{sheet.where(line, place)}: "
            + (f"{cell[:50]!r} is not a number" if cell else "the cell is empty")
            + ". Write a plain number, or nan for a missing one, or leave the column out with "
            f"--drop {sheet.header[place]!r}. To keep empty cells, categories and dates, pass "
            "--table." + " If that line is a header, leave out --no-header." * (line == 1)
        )

    def _batches(self, encode: Callable[[int, str], float]) -> Iterator[Batch]:
        rows = self._sheet.rows()
        count = block_rows(_BYTES_A_CELL * (len(self._columns) + 8))
        rounded: set[int] = set()
        totals = copy.copy(self._totals)
        while block := list(itertools.islice(rows, count)):
            exact = np.array([self._features(line, cells) for line, cells in block])
            totals.add(exact)
            targets = [[encode(line, cells[self._sheet.target])] for line, cells in block]
            yield {"features": self._narrowed(exact, block, rounded), "targets": np.array(targets)}
        totals.end_sums()

    def _features(self, line: int, cells: Sequence[str]) -> list[float]:
        return self._numerals.values([cells[place] for place in self._columns]) or [
            self._sheet.number(self._numerals, line, place, cells[place]) for place in self._columns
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
