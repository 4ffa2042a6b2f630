"""Finding the header of a CSV file, and telling it from a row of data."""

import csv
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streams.errors import NeedsOption, Option, listed
from streams.formats.csv.numerals import is_missing, is_number, is_value

WITHIN = 100
NO_HEADER = (
    "If it has no header, pass ",
    Option("header", False),
    ", with which ",
    Option("target"),
    " counts columns from 0.",
)

SEPARATORS = ",;\t|"
_LEAST_YEAR = 1000


class Header(NamedTuple):
    """The names of a table's columns, and the number of lines `above` its first row.

    It is `doubtful` if it looks like the rows below it.
    """

    names: list[str]
    separator: str
    above: int
    doubtful: bool = False


def named(path: Path, lines: Iterator[str], target: str, *, trusted: bool) -> Header:
    """The first row that holds `target`. Unless `trusted`, one that passes for data is refused."""
    head: list[str] = []
    widest: list[str] = []
    for start in range(WITHIN):
        head += itertools.islice(lines, 1)
        if head[start:] and head[start].count('"') % 2:  # A quoted name may run on.
            head += itertools.islice(lines, WITHIN)
        found = []
        for separator in SEPARATORS:
            names, length = _first_row(head[start:], separator)
            filled = list(filter(None, names))
            widest = max(widest, filled, key=len)
            if len(filled) > 1 and places(names, target):
                found.append(Header(names, separator, start + length))
        if found:
            header = max(found, key=lambda header: len(header.names))
            return header if trusted else _checked(path, header, target, head, start, lines)
    if not widest:
        raise ValueError(f"{path} has no header with {target!r}. It is empty.")
    raise NeedsOption(
        f"{path} has no header with {target!r} and another column in its first {WITHIN} lines. "
        f"Its columns seem to be {listed(widest)[:500]}. Pass ",
        Option("target"),
        " the name of the labels' column. ",
        *NO_HEADER,
    )


def numbered(path: Path, lines: Iterator[str], target: str) -> Header:
    """Numbers from 0 for the columns of a file that has no header."""
    line = next((line for line in lines if line.strip(f"{SEPARATORS} \n")), "")
    rows = {separator: _first_row([line], separator)[0] for separator in SEPARATORS}

    def fit(separator: str) -> tuple[bool, int, bool]:
        """A comma may be a decimal mark, so it loses a tie."""
        return len(rows[separator]) > 1, sum(map(is_value, rows[separator])), separator != ","

    separator = max(rows, key=fit)
    names = [str(place) for place in range(len(rows[separator]))]
    if len(names) < 2:
        raise ValueError(
            f"{path} does not start with a row of cells, but with {line.strip()[:50]!r}. Remove "
            "any title, and part the cells by commas, semicolons, tabs or bars."
        )
    if target not in names:
        raise NeedsOption(
            f"{path} has no column {target!r}. Without a header, pass ",
            Option("target"),
            f" the number of the labels' column, from 0 to {names[-1]}.",
        )
    return Header(names, separator, 0)


def mistaken(path: Path, line: int, names: Sequence[str]) -> NeedsOption:
    """The refusal of a header that is probably a row of data."""
    return NeedsOption(
        f"{path}, line {line} ({listed(names, 5)[:100]}), looks like a row of data, and not like "
        "a header. If the header is another line, pass ",
        Option("target"),
        " a name from it; if it is this one, pass ",
        Option("header", True),
        ". ",
        *NO_HEADER,
    )


def tidy(cell: str) -> str:
    """`cell` without the differences that a reader cannot see."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell)
        cell = cell.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\N{ZERO WIDTH SPACE}", "")
    return " ".join(cell.split())


def places(names: Sequence[str], name: str) -> list[int]:
    """Where `names` has `name` or, failing that, `name` in another letter case."""
    name = tidy(name)
    exact = [place for place, column in enumerate(names) if column == name]
    return exact or [n for n, column in enumerate(names) if column.casefold() == name.casefold()]


def reader(lines: Iterable[str], separator: str, **quoting: Any) -> Any:
    """The cells of each row."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **quoting)


def _first_row(lines: Iterable[str], separator: str) -> tuple[list[str], int]:
    """The tidy cells of the first row, and the number of lines that it takes."""
    rows = reader(lines, separator)
    try:
        return list(map(tidy, next(rows, []))), rows.line_num
    except csv.Error:
        return [], 1


def _checked(
    path: Path, header: Header, target: str, head: list[str], start: int, rest: Iterator[str]
) -> Header:
    names, separator = header.names, header.separator
    if not any(map(is_value, names)):
        return header
    below = (
        _first_row([line], separator)[0] for line in itertools.chain(head[header.above :], rest)
    )
    pairs = zip(names, next(filter(any, below), []), strict=False)
    if any(is_word(name) and is_number(cell) for name, cell in pairs):
        return header
    above = (_first_row([line], separator)[0] for line in head[:start])
    if any(len(row) == len(names) and sum(map(bool, row)) > len(row) / 2 for row in above) or (
        is_value(target) and not count_up([name for name in names if is_value(name)])
    ):
        raise mistaken(path, start + 1, names)
    return header._replace(doubtful=True)


def is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not (is_value(cell) or is_missing(cell))


def count_up(numbers: Sequence[str]) -> bool:
    """Whether they are 0, 1, 2, as pandas names columns, or years in a row."""
    first = int(numbers[0]) if numbers[0].isdecimal() else 0
    is_run = numbers == [str(first + place) for place in range(len(numbers))]
    return is_run and len(numbers) > 1 and not 0 < first < _LEAST_YEAR
