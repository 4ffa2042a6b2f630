"""Lists of rows as projects publish them: numbers or file names, in memory or in a file."""

import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.datasets import Dataset, checked_rows
from streams.errors import listed
from streams.files import PathLike
from streams.formats.text import read_bytes, read_text
from streams.labels.values import as_text, column_blocks
from streams.selection.units import source_of
from streams.spec import Rows

# 17, 17.0, or 1.700000000000000000e+01 from `savetxt`; but 1.000 may mean a thousand.
_NUMBER = re.compile(r"[+-]?\d{1,18}(\.0{1,2}|\.0{4,})?|\d(\.\d+)?e\+\d{1,2}", re.IGNORECASE)
_FIELD = re.compile(r"""[^\s,;"'\[\]]+""")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}(\.gz)?$")
_HEADING = re.compile(r"(?!(nan?|inf(inity)?|null|none)$)[^\W\d]{2}", re.IGNORECASE)
# A spreadsheet's #N/A or #REF! stands where a row was meant to be.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")

Entries = Mapping[str, str]
"""The text of each entry, by its place as a message gives it, such as "line 3"."""


def distinct_rows(rows: ArrayLike, length: int, name: str) -> Rows:
    """Return `rows` as row numbers below `length`, refusing any that comes twice."""
    rows = checked_rows(sorted(rows) if isinstance(rows, set | frozenset) else rows, length, name)
    ascending = np.sort(rows)
    if len(repeated := ascending[1:][ascending[1:] == ascending[:-1]]):
        raise ValueError(
            f"{name} holds row {repeated[0]} more than once. Give each row once; the labeled "
            "side repeats its rows by itself."
        )
    return rows


def listed_rows(dataset: Dataset, lists: Mapping[str, Any], names: Any) -> dict[str, Rows]:
    """Resolve each list that isn't `None` to distinct row numbers of `dataset`."""
    index = _Names(dataset, names)
    found = {}
    for part, given in lists.items():
        if given is None:
            continue
        where = f"{part}="
        if isinstance(given, str | os.PathLike):
            where, given = str(given), _read_list(given)
        if isinstance(given, _Lines):
            given = _resolve_lines(given, index, where)
        elif _is_text(given := list(given) if isinstance(given, Iterator | set) else given):
            entries = {f"entry {n}": as_text(entry) for n, entry in enumerate(given)}
            given = _resolve(entries, index, where)
        found[part] = distinct_rows(given, len(dataset), where)
    return found


class _Lines(dict[int, str]):
    """The entries of a text file, by the number of their line."""


class _Names:
    """Finds a row by its name, or by the end of its path, with any extension."""

    def __init__(self, dataset: Dataset, names: Any) -> None:
        self.asked = names is not None
        self.names: Sequence[str] = dataset.names or ()
        if names is not None:
            blocks = column_blocks(*source_of(dataset, "names", names))
            self.names = [as_text(name) for block in blocks for name in block.tolist()]

    def find(self, entry: str) -> list[int]:
        """The rows that match the longest ending of `entry` that any row has."""
        for ending in _endings(entry):
            rows = self._by_ending.get(ending, [])
            # "a/1" is not "b/1" where "a" is a folder of the dataset: it is a row that is missing.
            folder = entry.replace("\\", "/").split("/")[: -ending.count("/") - 1][-1:]
            if rows and not self._folders.intersection(folder):
                return rows
        return []

    @cached_property
    def _folders(self) -> set[str]:
        return {ending.partition("/")[0] for ending in self._by_ending if "/" in ending}

    @cached_property
    def _by_ending(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.names):
            for ending in _endings(str(name)):
                rows.setdefault(ending, []).append(row)
        return rows


def _endings(name: str) -> list[str]:
    """`a/b.png` gives `a/b.png`, `a/b`, `b.png` and `b`."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    paths = ["/".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys(end for path in paths for end in (path, _EXTENSION.sub("", path))))


def _is_text(given: Any) -> bool:
    if not isinstance(given, list | tuple):
        given = np.asarray(given)
        if given.ndim != 1:
            return False
    return len(given) > 0 and isinstance(given[0], str | bytes | os.PathLike)


def _read_list(path: PathLike) -> Any:
    suffix = Path(path).suffix.lower()
    if suffix not in (".npy", ".json"):
        lines = enumerate(map(str.strip, read_text(path, "a list of rows").splitlines()), 1)
        return _Lines(
            (n, line) for n, line in lines if _FIELD.search(line) and not _COMMENT.match(line)
        )
    data = read_bytes(path, "a list of rows")
    try:
        rows = json.loads(data) if suffix == ".json" else np.lib.format.read_array(io.BytesIO(data))
    except (ValueError, RecursionError, MemoryError) as error:
        raise ValueError(
            f"{path} is not a whole {suffix} file of rows: {error}. Get a fresh copy, or save the "
            "rows as text, one to a line."
        ) from None
    if isinstance(rows, dict) and len(rows) == 1:  # As FixMatch's {"label": [...]}.
        [rows] = rows.values()
    if isinstance(rows, dict):
        raise ValueError(
            f"{path} holds the fields {listed(rows)}, not one list. Pass the list that you mean; "
            "a saved selection opens with Selection.load."
        )
    return rows


def _heading_end(lines: _Lines, index: _Names) -> int:
    """The last line of a title that a blank line ends, and of one line of words after it."""
    end = 0
    for number, line in lines.items():
        words = " ".join(_FIELD.findall(line))
        if not _HEADING.match(words) or _rows_named(line, index):
            break
        alone = number - 1 not in lines and not re.search(r"\d", line)
        if alone or number + 1 not in lines:
            end = number
    return end


def _resolve_lines(numbered: _Lines, index: _Names, where: str) -> list[int]:
    """Lines may follow a heading, hold a whole list of numbers, or go on after a name."""
    end = _heading_end(numbered, index)
    lines = {f"line {number}": line for number, line in numbered.items()}
    entries = {f"line {number}": line for number, line in numbered.items() if number > end}
    fields = {place: _FIELD.findall(line) for place, line in entries.items()}
    numbers = [field for line in fields.values() for field in line]
    if index.asked or not numbers or not all(map(_NUMBER.fullmatch, numbers)):
        # Among names, a heading cannot be told from a name that is wrong.
        return _resolve(lines if index.names or not entries else entries, index, where)
    whole_list = len(fields) == 1 or next(iter(entries.values())).startswith("[")
    for place, found in fields.items():
        if len(found) > 1 and not whole_list:
            raise ValueError(
                f"{where}, {place}, is {entries[place][:60]!r}: which of its numbers is the row? "
                "Put one row number on each line, with no separator of thousands."
            )
    places = {f"{p}, entry {n}": text for p in fields for n, text in enumerate(fields[p], 1)}
    return _resolve(places, index, where)


def _resolve(entries: Entries, index: _Names, where: str) -> list[int]:
    numeric = all(map(_NUMBER.fullmatch, entries.values()))
    if numeric and not index.asked:
        rows = [int(float(text)) for text in entries.values()]
        named = [index.find(text) for text in entries.values()]
        if not all(named) or named == [[row] for row in rows]:
            return rows
        if not any(len(text) > 1 and text[0] == "0" for text in entries.values()):
            raise ValueError(
                f"The entries of {where} are both row numbers and names of other rows. For names, "
                "pass names=dataset.names; for row numbers, pass a list of ints."
            )
    if not index.names:
        place, text = next(item for item in entries.items() if not _NUMBER.fullmatch(item[1]))
        raise ValueError(
            f"{where}, {place}, is {text[:60]!r}, which is not a row number, and the dataset's "
            "rows have no names. Give whole numbers, or pass names= with a source or a list."
        )
    return [_row_named(text, index, f"{where}, {place},") for place, text in entries.items()]


def _rows_named(entry: str, index: _Names) -> list[int]:
    """The rows that `entry` names: as a whole, or before a class or the path of a mask."""
    cell = re.split(r"[,;\t]", entry.lstrip(",;"))[0].strip("\"' ")
    first = "".join(_FIELD.findall(entry)[:1])
    # The end of "a/1.jpg masks/2.png" is the name of another file, so such a line is cut first.
    whole = [entry, cell] if "/" not in entry.partition(first)[2] else []
    return next(filter(None, map(index.find, [*whole, first, cell])), [])


def _row_named(entry: str, index: _Names, where: str) -> int:
    rows = _rows_named(entry, index)
    if not rows:
        raise ValueError(
            f"{where} is {entry[:80]!r}, which names no row. The dataset's names are like "
            f"{str(index.names[0])!r}. Correct it, or if it is a heading, begin it with #."
        )
    if len(rows) > 1:
        raise ValueError(
            f"{where} is {entry!r}, which names {len(rows):,} rows: "
            f"{listed([str(index.names[row]) for row in rows], 3)}. Give more of its path."
        )
    return rows[0]
