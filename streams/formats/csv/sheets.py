"""The rows of a CSV file as spreadsheets save it."""

import csv
import itertools
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from streams.errors import listed
from streams.formats.blocks import block_rows
from streams.formats.csv import headers
from streams.formats.csv.headers import Header, tidy
from streams.formats.csv.numerals import Numerals, is_value
from streams.formats.text import read_lines
from streams.spec import Array

Cells = Sequence[str] | Array
Row = tuple[int, list[str]]
"""The number of the line that a row starts on, and its cells."""

_BYTES_A_CELL = 60  # A `str` and its place in a list, besides its characters.
_WIDE = 500
_OPEN_QUOTE = "a quoted cell runs on over the next lines"


class QuoteError(ValueError):
    """A file whose quotes don't enclose cells."""


class Sheet:
    """The rows below a `header`. Empty rows and repeats of the header are passed over.

    Attributes:
        header: The names of the columns, tidied.
        doubtful: Whether the header looks like the rows below it.
        quoting: Changes to the way in which the module `csv` reads quotes.
    """

    def __init__(self, path: Path, header: Header, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding
        self.header, self.separator, self.above, self.doubtful = header
        self.quoting: dict[str, Any] = {}
        self._regular: dict[int, bool] = {}  # For each block, by the lines above it.
        self._named = [place for place, column in enumerate(self.header) if column]
        self._could_be_data = all(map(is_value, filter(None, self.header)))

    def places(self, name: str) -> list[int]:
        """The columns of this `name`."""
        return headers.places(self.header, name)

    def rows(self) -> Iterator[Row]:
        """Yield each row, as long as the header."""
        return filter(self._is_example, self._parsed(self._lines(), self.above))

    def blocks(
        self, places: Sequence[int], numeric: Container[int] = ()
    ) -> Iterator[tuple[Sequence[int], list[Cells]]]:
        """Yield the same rows a few megabytes at a time: their lines, and the columns at `places`.

        Cells may have spaces around them. Where those of the `numeric` places are all empty or as
        Python writes numbers, they may come as floats, with NaN for an empty one.
        """
        lines, done = self._lines(), self.above
        while chunk := self._chunk(lines):
            if done not in self._regular:
                self._regular[done] = self._is_regular(chunk)
            if self._regular[done]:
                found = self._floats(chunk, [place for place in places if place in numeric])
                if rest := [place for place in places if place not in found]:
                    found.update(zip(rest, self._cut(chunk, rest, object).tolist(), strict=True))
                yield range(done + 1, done + len(chunk) + 1), [found[place] for place in places]
                done += len(chunk)
                continue
            rows = list(self._parsed(chunk, done, lines))
            done = rows[-1][0] + sum(cell.count("\n") for cell in rows[-1][1])
            if rows := list(filter(self._is_example, rows)):
                columns = list(zip(*(cells for _, cells in rows), strict=True))
                yield [line for line, _ in rows], [columns[place] for place in places]

    def _cut(self, lines: Sequence[str], places: Sequence[int], dtype: type) -> Array:
        """The columns at `places` of regular `lines`. NumPy makes no string of any other cell."""
        options: Any = {"comments": None, "delimiter": self.separator, "encoding": None}
        return np.loadtxt(lines, dtype, usecols=places, ndmin=2, **options).T

    def _floats(self, lines: Sequence[str], places: Sequence[int]) -> dict[int, Cells]:
        if not places:
            return {}
        with suppress(ValueError):
            return dict(zip(places, self._cut(lines, places, float), strict=True))
        mark, text = self.separator, "".join(["\n", *lines]).rstrip("\n") + "\n"
        for before, after in ((mark, mark), (mark, mark), (mark, "\n"), ("\n", mark)):
            text = text.replace(before + after, f"{before}nan{after}")
        with suppress(ValueError):
            return dict(zip(places, self._cut(text.split("\n")[1:-1], places, float), strict=True))
        return {}

    def _lines(self) -> Iterator[str]:
        return itertools.islice(read_lines(self.path, self._encoding), self.above, None)

    def _chunk(self, lines: Iterator[str]) -> list[str]:
        # Each column of a block costs a few calls, so a wide table gets larger blocks.
        chunk, room = [], block_rows(1) * min(1 + len(self.header) // _WIDE, 16)
        overhead = _BYTES_A_CELL * len(self.header)
        for line in lines:
            chunk.append(line)
            if (room := room - len(line) - overhead) <= 0:
                break
        return chunk

    def _is_regular(self, lines: Sequence[str]) -> bool:
        """Whether each line is an example, and has just its cells, with no quotes."""
        separator, count = self.separator, len(self.header) - 1
        if separator.isspace() and separator != "\t":
            return False
        # Spaces and accents aside, a repeat of the header holds this.
        name = max(re.findall(r"[!-~]+", " ".join(self.header)), key=len, default="")
        if '"' in (text := "".join(lines)) or (name in text and self._has_header(lines, name)):
            return False
        return all(
            line.count(separator) == count and not line.lstrip(f"{separator} ")[:1].isspace()
            for line in lines
        ) and bool(lines[-1].strip(f"{separator} "))

    def _has_header(self, lines: Iterable[str], name: str) -> bool:
        rows = (line.split(self.separator) for line in lines if name in line)
        return not self._could_be_data and any(
            len(cells) == len(self.header) and self.is_header(cells) for cells in rows
        )

    def _parsed(self, lines: Iterable[str], above: int, more: Iterable[str] = ()) -> Iterator[Row]:
        """Yield the rows of `lines`, empty ones too. The last may run on into `more`."""
        ended, width, line = False, len(self.header), above + 1
        stop = above + len(lines) if isinstance(lines, list) else None

        def all_lines() -> Iterator[str]:
            nonlocal ended
            yield from itertools.chain(lines, more)
            ended = True

        if self.separator == "\n":
            yield from ((number, [text.rstrip("\n")]) for number, text in enumerate(lines, line))
            return
        reader = headers.reader(all_lines(), self.separator, **self.quoting)
        try:
            for cells in reader:
                first, line = line, above + reader.line_num + 1
                # Only an open quote makes the reader look past the last line for a row's end.
                if ended or (line > first + 1 and self._runs_on(cells)):
                    line = first
                    raise csv.Error(_OPEN_QUOTE)
                if len(cells) != width and any(map(str.strip, cells)):
                    if len(cells) <= self._named[-1] or any(map(str.strip, cells[width:])):
                        raise self._wrong_width(first, cells, self._named[-1] + 1)
                    cells = (cells + [""] * width)[:width]
                yield first, cells
                if stop is not None and line > stop:
                    return
        except csv.Error as error:
            raise QuoteError(
                f"{self.path} cannot be read from line {line:,} ({error}). Close the quote that "
                "opens there, or save the file again as CSV."
            ) from None

    def _runs_on(self, cells: Sequence[str]) -> bool:
        """Whether a row of several lines is really several rows, joined by stray quotes."""
        lines, count = self.separator.join(cells).split("\n"), len(self.header) - 1
        is_prose = self.separator != "\t" and any(" " in c for c in cells if "\n" in c)
        return count > 0 and not is_prose and {n.count(self.separator) for n in lines} == {count}

    def _is_example(self, row: Row) -> bool:
        is_filled = any(map(str.strip, cells := row[1]))
        return is_filled and (self._could_be_data or not self.is_header(cells))

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether `cells` say what the header says."""
        is_alike = tidy(cells[self._named[0]]) == self.header[self._named[0]]
        return is_alike and self.separator != "\n" and list(map(tidy, cells)) == self.header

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


class LabeledSheet(Sheet):
    """A table whose header is the first row that names the column `target`.

    The separator is the one that shows that name. With `header=False`, columns go by number.

    Attributes:
        target: The place of the target's column.
    """

    def __init__(
        self, path: Path, target: str, header: bool | None = None, encoding: str | None = None
    ) -> None:
        lines = read_lines(path, encoding)
        found = (
            headers.numbered(path, lines, target)
            if header is False
            else headers.named(path, lines, target, trusted=bool(header))
        )
        super().__init__(path, found, encoding)
        [self.target, *others] = self.places(target)
        if others:
            raise ValueError(
                f"{path} has {len(others) + 1} columns named {target!r}. Rename all but one."
            )

    def _runs_on(self, cells: Sequence[str]) -> bool:
        return "\n" in "".join(cells[self.target : self.target + 1]).strip()
