"""Lists of rows as projects publish them: numbers or file names, in memory or in a file."""

import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.datasets import Dataset, checked_rows
from streams.datasets.names import spelled
from streams.errors import listed, warn
from streams.files import PathLike
from streams.formats.lists.entries import Entries, Lines
from streams.formats.lists.names import NUMBER, SEVERAL, Names, ends_in, stem_of
from streams.formats.text import read_bytes, read_text
from streams.labels.reading import row_shape
from streams.labels.values import as_text, column_blocks, encode, marked
from streams.selection.units import read_groups, source_of
from streams.spec import Array, Rows, enum_names

_HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".mat", ".nc")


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


def listed_rows(
    dataset: Dataset, lists: Mapping[str, Any], names: Any, groups: Any = None
) -> tuple[dict[str, Rows], Array | None]:
    """Resolve each list that isn't `None` to distinct rows. With `groups`, give each row's too."""
    if names is not None and groups is not None:
        raise ValueError("With groups=, the lists name groups and not rows. Leave names= out.")
    values, owners = (None, None) if groups is None else read_groups(dataset, groups)
    finder = _Finder(dataset, names if groups is None else groups, values)
    found = {}
    for part, given in lists.items():
        if given is None:
            continue
        where = str(given) if isinstance(given, str | os.PathLike) else f"{part}="
        rows = finder.rows(given, where)
        if values is None or owners is None:
            found[part] = distinct_rows(rows, len(dataset), where)
        else:
            found[part] = np.flatnonzero(marked(np.array(rows, np.int64), len(values))[owners])
    return found, owners


class _Finder:
    """Resolves lists by the dataset's names, by those `given`, or by the values of its `groups`."""

    def __init__(self, dataset: Dataset, given: Any, groups: Array | None) -> None:
        self.dataset, self.given, self.groups = dataset, given, groups
        self.asked, self.unit = given is not None, "row" if groups is None else "group"
        if self.asked:
            self.named = source_of(dataset, "names" if groups is None else "groups", given)

    @cached_property
    def lines(self) -> Lines:
        """What reads text. A list of ints has no need of it, nor of the dataset's names."""
        dataset, given = self.dataset, self.given
        names: list[Any] = []
        if self.asked:
            blocks = column_blocks(*self.named) if self.groups is None else [self.groups]
            spec = self.named[0].spec[self.named[1]]
            names = [name for block in blocks for name in spelled(block, spec)]
        elif dataset.names is not None:
            names = list(dataset.names)
        names = list(map(str.strip if set(map(type, names)) == {str} else as_text, names))
        # Names that a file stores beside its rows don't change what a list of numbers means.
        stored = dataset.on_disk and not "".join(names[:1]).lower().endswith(_HDF5)
        source = given if isinstance(given, str) else ""
        return Lines(Names(names), self.asked, stored and not self.asked, source, self._is_class)

    def _is_class(self, word: str) -> bool:
        return word.casefold() in self._classes

    @cached_property
    def _classes(self) -> set[str]:
        spec = self.dataset.spec.get("targets")
        if spec is None or spec.dtype.kind not in "OSU" or row_shape(spec):
            names = [*spec.class_names, *enum_names(spec.dtype)] if spec else []
        else:
            names = encode(column_blocks(self.dataset, "targets"))[0].tolist()
        return {str(name).casefold() for name in names}

    def rows(self, given: Any, where: str) -> Any:
        """The rows, or the groups, that the list or the file `given` stands for."""
        # In a list or an array, ints are surely meant as rows. A file or pandas may hold ids.
        may_be_ids = isinstance(given, str | os.PathLike) or hasattr(given, "equals")
        if isinstance(given, str | os.PathLike):
            if Path(given).suffix.lower() not in (".npy", ".json"):
                entries = self.lines.of_file(read_text(given, "a list of rows"), where)
                return self._resolve(entries, where, "line")
            given = _read_array(given)
        given = list(given) if isinstance(given, Iterator | set | frozenset) else given
        if not isinstance(given, list | tuple | range) and np.ndim(given) == 1:
            text = np.asarray(given).dtype.kind in "OSUT" or self.groups is not None
            given = np.asarray(given).tolist() if text else given
        if isinstance(given, list | tuple | range) and len(given):
            if self.groups is not None or isinstance(given[0], str | bytes | os.PathLike):
                texts = [one.strip() if type(one) is str else as_text(one) for one in given]
                return self._resolve(self.lines.of_list(texts), where, "entry")
        elif self.groups is not None and np.ndim(given) != 1:
            raise TypeError(f"{where} is not a list. With groups=, pass a list of groups.")
        is_open = self.asked or (may_be_ids and _are_numbered(self.dataset.names))
        if is_open and np.ndim(given) == 1 and not (isinstance(given, range) and 0 in given):
            self._doubt_ids(np.asarray(given[:100]).tolist(), where)
        return given

    def _doubt_ids(self, rows: list[Any], where: str) -> None:
        found = [self.lines.index.by_number(str(row)) for row in rows]
        if found != rows and 2 * found.count(None) <= len(rows):
            warn(
                f"{where} holds ints, which count as row numbers, but "
                + ("names= has" if self.asked else "the rows' names have")
                + " such numbers too. If they are ids, give them as text, as in "
                + f"{list(map(str, rows[:2]))}."
                + " For row numbers without this warning, pass a list of ints." * (not self.asked)
            )

    def _resolve(self, entries: Entries, where: str, place: str) -> list[int]:
        index, texts = self.lines.index, entries.texts
        numbers = not self.asked and all(map(NUMBER.fullmatch, texts))
        if numbers and not entries.only_names:
            rows = [int(Decimal(text)) for text in texts]
            if self._are_rows(entries, rows, where):
                return rows
        elif numbers and texts and None in map(index.find, texts):
            raise ValueError(
                f"{where} has numbers beside other values, and they don't all name rows. If they "
                "are row numbers, head their column 'row', or list them alone."
            )
        rows, strangers = [], list(entries.shortened)
        for number, text, row in zip(entries.places, texts, index.find_all(texts), strict=True):
            if row is None or row == SEVERAL:
                rows += self._otherwise(text, row, f"{where}, {place} {number},", place)
                continue
            rows.append(row)
            if not ends_in(index.names[row], text) and index.differs(text, row):
                strangers.append((text, index.names[row]))
        if strangers:
            warn(
                f"{where} lists {strangers[0][0]!r}, which is taken for {strangers[0][1]!r} "
                f"({len(strangers):,} in all) and may be another file. Check that the list is of "
                "this data; to list them without this warning, leave out the part that differs."
            )
        return rows

    def _are_rows(self, entries: Entries, rows: list[int], where: str) -> bool:
        """Whether numbers are row numbers, where they may also be the names of other rows."""
        index, texts, numbers_first = self.lines.index, entries.texts, self.lines.numbers_first
        if not index.names or not texts:
            return True
        # NumPy's savetxt writes 3 as 3.000e+00.
        pairs = zip(texts, rows, strict=True)
        named = [index.find(str(row) if "e" in text.lower() else text) for text, row in pairs]
        if named == rows:
            return True
        padded = any(len(text) > 1 and text[0] == "0" for text in texts)
        if None not in named and not numbers_first:
            if padded or entries.meaning == "name":
                return False
            if entries.meaning == "row":
                return True
            raise ValueError(
                f"The entries of {where} are both row numbers and names of other rows. For names, "
                "pass names=dataset.names; for row numbers, pass a list of ints."
            )
        own = [row for row in named if row not in (None, SEVERAL)]
        mostly_files = 2 * len(own) > len(rows) and (padded or None not in named)
        cases = not numbers_first and all(index.within(text) for text in texts)
        if cases and padded:
            return False
        if (mostly_files or cases) and entries.meaning != "row":
            warn(
                f"The entries of {where} count as row numbers, but they are also names of other "
                "rows. For names, pass names=dataset.names. For row numbers without this warning, "
                "pass a list of ints, or head the column 'row'."
            )
        return True

    def _otherwise(self, entry: str, row: int | None, where: str, place: str) -> list[int]:
        """The rows of an entry that is no row's name: a number padded otherwise, or a folder."""
        index, unit = self.lines.index, self.unit
        if not index.names:
            if NUMBER.fullmatch(entry):  # Another entry is at fault.
                return []
            raise ValueError(
                f"{where} is {entry[:60]!r}, which is not a row number, and the dataset's "
                "rows have no names. Give whole numbers, or pass names= with a source or a list."
            )
        if row is None and (row := index.by_number(entry)) not in (None, SEVERAL):
            return [row]  # type: ignore[list-item]
        if row is not None:
            alike = index.alike(entry) or [entry] * 2
            raise ValueError(
                f"{where} is {entry!r}, which names {len(alike):,} {unit}s: {listed(alike, 3)}. "
                "Give more of its path, or for a patient's slices, pass groups= in place of names=."
            )
        if len(folders := index.within(entry)) == 1:
            return folders[0]
        if folders:
            raise ValueError(
                f"{where} is {entry!r}, which names {len(folders):,} folders, those of "
                f"{listed([index.names[rows[0]] for rows in folders], 3)}. Give more of its path."
            )
        raise ValueError(
            f"{where} is {entry[:80]!r}, which names no {unit}. The dataset's are like "
            f"{listed(index.names[: 1 if self.groups is None else 20])}. Correct it"
            + (", or if it is a heading, begin it with #." if place == "line" else ".")
            + " For a list of patients, pass groups=."
            * (self.groups is None and stem_of(entry) == entry)
        )


def _are_numbered(names: Sequence[str] | None) -> bool:
    return bool(names and NUMBER.fullmatch(stem_of(names[0]).rpartition("/")[2]))


def _read_array(path: PathLike) -> Any:
    suffix, data = Path(path).suffix.lower(), read_bytes(path, "a list of rows")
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
