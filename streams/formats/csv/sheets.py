"""The rows of a CSV file as spreadsheets save it."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from streams.errors import listed
from streams.formats.csv import headers
from streams.formats.csv.headers import tidy
from streams.formats.csv.numerals import Numerals, is_value
from streams.formats.text import read_lines


class Sheet:
    """A table whose header is the first row that names the column `target`.

    The separator is the one that shows that name. Lines above the header, empty rows and repeats
    of the header are passed over. With `header=False`, the columns are named by number.

    Attributes:
        header: The names of the columns, tidied.
        target: The place of the target's column.
        doubtful: Whether the header looks like the rows below it.
    """

    def __init__(
        self, path: Path, target: str, header: bool | None = None, encoding: str | None = None
    ) -> None:
        self.path, self._encoding = path, encoding
        lines = read_lines(path, encoding)
        self.header, self.separator, self.above, self.doubtful = (
            headers.numbered(path, lines, target)
            if header is False
            else headers.named(path, lines, target, trusted=bool(header))
        )
        [self.target, *others] = self.places(target)
        if others:
            raise ValueError(
                f"{path} has {len(others) + 1} columns named {target!r}. Rename all but one."
            )

    def places(self, name: str) -> list[int]:
        """The columns of this `name`."""
        return headers.places(self.header, name)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row, as long as the header, after the number of the line that it starts on."""
        ended = False

        def lines() -> Iterator[str]:
            nonlocal ended
            yield from itertools.islice(read_lines(self.path, self._encoding), self.above, None)
            ended = True

        reader, line = headers.reader(lines(), self.separator), self.above + 1
        width = len(self.header)
        named = max(place for place, column in enumerate(self.header) if column) + 1
        could_be_data = all(map(is_value, filter(None, self.header)))
        try:
            for cells in reader:
                # Only an open quote makes the reader look past the last line for a row's end.
                if ended or "\n" in "".join(cells[self.target : self.target + 1]).strip():
                    raise csv.Error("a quoted cell runs on over the next lines")
                first, line = line, self.above + reader.line_num + 1
                if not any(map(str.strip, cells)):
                    continue
                if len(cells) != width:
                    if len(cells) < named or any(map(str.strip, cells[width:])):
                        raise self._wrong_width(first, cells, named)
                    cells = (cells + [""] * width)[:width]
                if could_be_data or not self.is_header(cells):
                    yield first, cells
        except csv.Error as error:
            raise ValueError(
                f"{self.path} cannot be read from line {line:,} ({error}). Close the quote that "
                "opens there, or save the file again as CSV."
            ) from None

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether `cells` say what the header says."""
        is_alike = tidy(cells[self.target]) == self.header[self.target]
        return is_alike and list(map(tidy, cells)) == self.header

    def number(self, numerals: Numerals, line: int, place: int, cell: str) -> float:
        """Read one cell, or refuse it by its line and column."""
        try:
            return numerals.value(cell)
        except ValueError as error:
            raise ValueError(f"{self.where(line, place)}: {cell[:50]!r} {error}") from None

    def where(self, line: int, place: int) -> str:
        """Name a cell in a message."""
        if not self.above:
            return f"{self.path}, line {line}, column {place} (counting from 0)"
        name = f" ({self.header[place]!r})" if self.header[place] else ""
        return f"{self.path}, line {line}, column {place + 1}{name}"

    def _wrong_width(self, line: int, cells: Sequence[str], named: int) -> ValueError:
        way_out = (
            f"Quote any value that holds {self.separator!r}, or remove the extra cell"
            if len(cells) > named
            else "Give it every cell, with an empty one for no label, or remove it if it is a note"
        )
        return ValueError(
            f"{self.path}, line {line}, has {len(cells):,} cells ({listed(cells, 3)[:80]}), but "
            f"the {'header' if self.above else 'first row'} has {named:,}. {way_out}."
        )
