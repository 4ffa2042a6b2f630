"""The header and rows of a CSV file as spreadsheets save it."""

import csv
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from streams.errors import listed
from streams.formats.text import read_lines

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100


class Sheet:
    """A table whose header is the first row that names the column `target`.

    The separator is the one that shows that name. Lines above the header, empty rows and repeats
    of the header are passed over.

    Attributes:
        header: The names of the columns, tidied.
        target: The place of the target's column.
    """

    def __init__(self, path: Path, target: str, encoding: str | None = None) -> None:
        self.path = path
        self._encoding = encoding
        self._start, self.separator, self.header = self._find_header(target)
        [self.target, *others] = self.places(target)
        if others:
            raise ValueError(
                f"{path} has {len(others) + 1} columns named {target!r}. Rename all but one."
            )

    def places(self, name: str) -> list[int]:
        """Where the header has `name` or, failing that, `name` in another letter case."""
        return _places(self.header, name)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row, as long as the header, after the number of the line that it starts on."""
        ended = False

        def lines() -> Iterator[str]:
            nonlocal ended
            yield from itertools.islice(self._lines(), self._start, None)
            ended = True

        reader, line = _reader(lines(), self.separator), self._start + 1
        width, name = len(self.header), self.header[self.target]
        named = max(place for place, column in enumerate(self.header) if column) + 1
        try:
            for cells in reader:
                # Only an open quote makes the reader look past the last line for a row's end.
                if ended or "\n" in "".join(cells[self.target : self.target + 1]).strip():
                    raise csv.Error("a quoted cell runs on over the next lines")
                first, line = line, self._start + reader.line_num + 1  # type: ignore[attr-defined]
                if not any(map(str.strip, cells)):
                    continue
                if len(cells) != width:
                    if len(cells) < named or any(map(str.strip, cells[width:])):
                        raise self._wrong_width(first, cells, named)
                    cells = (cells + [""] * width)[:width]
                if tidy(cells[self.target]) != name or list(map(tidy, cells)) != self.header:
                    yield first, cells
        except csv.Error as error:
            raise ValueError(
                f"{self.path} cannot be read from line {line:,} ({error}). Close the quote that "
                "opens there, or save the file again as CSV."
            ) from None

    def where(self, line: int, place: int) -> str:
        """Name a cell in a message."""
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
            f"the header has {named:,}. {way_out}."
        )

    def _lines(self) -> Iterator[str]:
        return read_lines(self.path, self._encoding)

    def _find_header(self, target: str) -> tuple[int, str, list[str]]:
        widest: list[str] = []
        for start, line in enumerate(itertools.islice(self._lines(), _HEADER_WITHIN)):
            headers = {}
            for separator in _SEPARATORS:
                # A quoted name may run on over the next lines.
                rest = itertools.islice(self._lines(), start, None)
                try:
                    cells = next(_reader(rest if line.count('"') % 2 else [line], separator))
                except csv.Error:
                    continue
                header = list(map(tidy, cells))
                names = list(filter(None, header))
                widest = max(widest, names, key=len)
                if len(names) > 1 and _places(header, target):
                    headers[separator] = header
            if headers:
                separator = max(headers, key=lambda separator: len(headers[separator]))
                return start, separator, headers[separator]
        found = f"Its columns seem to be {listed(widest)[:500]}" if widest else "It is empty"
        raise ValueError(
            f"{self.path} has no header with {target!r} and another column in its first "
            f"{_HEADER_WITHIN} lines. {found}. Pass --target the name of the labels' column."
        )


def tidy(cell: str) -> str:
    """`cell` without the differences that a reader cannot see."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell)
        cell = cell.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\N{ZERO WIDTH SPACE}", "")
    return " ".join(cell.split())


def _places(header: Sequence[str], name: str) -> list[int]:
    name = tidy(name)
    exact = [place for place, column in enumerate(header) if column == name]
    return exact or [n for n, column in enumerate(header) if column.casefold() == name.casefold()]


def _reader(lines: Iterator[str] | list[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
