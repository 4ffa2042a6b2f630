"""Finding the separator and the header of a file from its first rows, with no column named."""

import csv
import itertools
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streams.errors import NeedsOption, Option, listed
from streams.formats.csv import headers
from streams.formats.csv.dates import is_dated
from streams.formats.csv.headers import SEPARATORS, WITHIN, Header, count_up, is_word, tidy
from streams.formats.csv.numerals import is_number, is_value
from streams.formats.names import FEATURES, TARGETS

LINES = "\n"
"""The separator of a file that has one document to a line."""

_USUAL_NAMES = {*FEATURES, *TARGETS, "id", "text", "sentence", "class"} - {"x", "y"}
_TITLE_LINES = 10


class _Row(NamedTuple):
    """Tidy cells, and the lines from `start` to `stop` that they take."""

    cells: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


def found(path: Path, lines: Iterator[str], header: bool | None, separator: str | None) -> Header:
    """Return the header of `lines`. Without `header`, one that passes for data is refused."""
    head = list(itertools.islice(lines, 2 * WITHIN))
    if not any(line.strip(f"{SEPARATORS} \n") for line in head):
        raise ValueError(f"{path} is empty. Write it again, or leave it out.")
    chosen = separator or _separator(path, head, header)
    if chosen == LINES:
        return Header(["text"], LINES, int(bool(header)))
    rows = _rows(head, chosen)
    if not rows:
        raise ValueError(f"{path} has no row that can be read. Close the quote in its first line.")
    if header is False:
        width = len(rows[0].cells) - (chosen == " " and not rows[0].cells[-1])
        return Header(list(map(str, range(width))), chosen, 0)
    row, *below = rows[_header_place(rows, trusted=bool(header)) :]
    if not header and not _is_evident(row, below) and _passes_for_data(row, below):
        raise NeedsOption(
            f"{path}, line {row.start + 1} ({listed(row.cells, 5)[:100]}), looks like a row of "
            "data. If it is the header, pass ",
            Option("header", True),
            ". If the file has none, pass ",
            Option("header", False),
            ", and name columns by their numbers from 0, as in ",
            Option(
                "sources",
                {"features": ..., "targets": (last := len(row.cells) - 1)},
                python=f"sources={{'features': ..., 'targets': {last}}}",
            ),
            ".",
        )
    is_ruled = below and row.cells[1:] and not "".join(below[0].cells).strip("-")
    return Header(row.cells, chosen, (below[0] if is_ruled else row).stop)


def _rows(head: Sequence[str], separator: str) -> list[_Row]:
    """The rows that aren't empty. A stray quote in a title takes only its own line."""
    rows, start = [], 0
    while start < len(head):
        reader, cells = headers.reader(head[start:], separator), []
        with suppress(csv.Error):
            cells = next(reader)
        taken = reader.line_num
        if taken > 1 and "".join(head[start : start + taken]).count('"') % 2:
            cells, taken = head[start].split(separator), 1
        rows.append(_Row(list(map(tidy, cells)), start, start := start + taken))
    return [row for row in rows if row.filled]


def _separator(path: Path, head: Sequence[str], header: bool | None) -> str:
    """The separator that gives most rows one width."""
    rows = {separator: _rows(head, separator) for separator in f"{SEPARATORS} "}
    suffixes = [suffix.lower() for suffix in path.suffixes]

    def fit(separator: str) -> tuple[float, bool, int, bool]:
        """A comma may be a decimal mark, so it loses a tie. Spaces part nothing but numbers."""
        own = rows[separator]
        widths = [len(row.filled if separator == " " else row.cells) for row in own] or [1]
        width = max(statistics.multimode(widths))
        values = sum(is_value(cell) for row in own[:_TITLE_LINES] for cell in row.cells)
        share = widths.count(width) / len(widths) * (width > 1)
        if separator == " ":
            share *= 0.5 * all(map(is_value, own[-1].filled if own else ()))
        return share, separator == "\t" and ".tsv" in suffixes, values, separator != ","

    best = max(rows, key=fit)
    share = fit(best)[0]
    if ".txt" not in suffixes:
        return best if share else "\t" if ".tsv" in suffixes else ","
    if not share:
        return LINES
    row, *below = rows[best][_header_place(rows[best], trusted=False) :]
    is_even = all(len(other.cells) == len(row.cells) for other in below[:-1])
    has_values = any(map(is_value, rows[best][-1].cells))
    if best == " " or (share > 0.5 and _is_evident(row, below)):
        return best
    if not is_even or share <= 0.5:
        return LINES
    if header is not None or has_values or best == "\t":
        return best
    raise NeedsOption(
        f"{path} could be a table, since each of its lines has {best!r} equally often. If it is, "
        "pass ",
        Option("separator", best),
        ". If each line is one document, pass ",
        Option("separator", "lines"),
        ".",
    )


def _header_place(rows: Sequence[_Row], *, trusted: bool) -> int:
    """The first row that has a cell for each column in use, if those above it are titles."""
    columns = list(itertools.zip_longest(*(row.cells for row in rows), fillvalue=""))
    # pandas and R leave the first column without a name.
    used = [n for n, cells in enumerate(columns) if n and 2 * sum(map(bool, cells)) > len(rows)]
    width = max(statistics.multimode(len(row.cells) for row in rows))

    def is_full(row: _Row) -> bool:
        is_wide = len(row.filled) >= min(2, width - (not row.cells[0]))
        return is_wide and all(n < len(row.cells) and row.cells[n] for n in used)

    full = [n for n, row in enumerate(rows) if is_full(row)] or [0]
    apart = [
        n
        for n, (above, row) in enumerate(itertools.pairwise(rows), 1)
        if row.start > above.stop or above.cells[0].startswith(("# ", "sep="))
    ]
    for place in [full[0], *(n for n in full if n in apart and n < _TITLE_LINES)]:
        if _is_evident(rows[place], rows[place + 1 :]):
            return place
    titles = rows[: full[0]]
    are_padded = all(len(row.cells) == width and len(row.filled) == 1 for row in titles)
    return full[0] if trusted or are_padded or full[0] in apart else 0


def _is_evident(row: _Row, below: Sequence[_Row]) -> bool:
    """Whether `row` has a word above numbers or dates, or a usual name that no row below has."""
    for place, name in enumerate(row.cells):
        cells = [o.cells[place] for o in below if o.cells[place:] and o.cells != row.cells]
        cells = list(filter(None, cells))
        if not is_word(name) or name in cells or is_dated(name):
            continue
        typed = [is_number(cell) or is_dated(cell) for cell in cells[:_TITLE_LINES]]
        if name.lower() in _USUAL_NAMES or (typed[:1] == [True] and 2 * sum(typed) > len(typed)):
            return True
    return False


def _passes_for_data(row: _Row, below: Sequence[_Row]) -> bool:
    values = [name for name in row.filled if is_value(name) or is_dated(name)]
    others = (other.cells for other in below if other.cells != row.cells)
    recurs = any(a == b != "" for cells in others for a, b in zip(row.cells, cells, strict=False))
    return not count_up(values) if values else recurs
