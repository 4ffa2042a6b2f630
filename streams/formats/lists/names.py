"""Finding the row that a listed name means."""

import mimetypes
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import TypeVar

from streams.formats.names import SPLITS, usual_split

Key = TypeVar("Key")

SEVERAL = -1
"""In place of a row, where a name fits more than one."""

# 17, 17.0, or 1.700000000000000000e+01 from `savetxt`; but 1.000 may mean a thousand.
NUMBER = re.compile(r"[+-]?\d{1,18}(\.0{1,2}|\.0{4,})?|\d(\.\d+)?e\+\d{1,2}", re.IGNORECASE)
EXTENSION = r"\.[A-Za-z]\w{0,4}(?:\.gz)?"
_AT_END = re.compile(rf"{EXTENSION}$", re.MULTILINE)
_DIGITS = re.compile(r"\d+")
_MOST_SCANS = 64
_DATA = "hdf hdf5 h5 h5ad mat npy npz nii nii.gz nrrd mha mhd dcm pt pth pkl flac webp ogg"


class Names:
    """Finds a row by its name, or by the end of its path, with any extension.

    Each way of looking is one dict, made when an entry first needs it.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._text = "\n".join(names)
        if (plain := _plain(self._text)) != self._text:
            names, self._text = list(map(_plain, names)), plain
        self.names = names
        self._tables: dict[tuple[int, bool], dict[str, int]] = {}
        self._mentioned: dict[str, bool] = {}

    def find_all(self, entries: list[str]) -> list[int | None]:
        """`find` each entry. Whole names need only one pass, and no dict of all the rest."""
        whole: dict[str, int] = {}
        if entries and entries[0] in self.names:
            wanted = set(entries)
            rows = [row for row, name in enumerate(self.names) if name in wanted]
            places = _rows_by([self.names[row] for row in rows])
            whole = {name: rows[n] for name, n in places.items() if n != SEVERAL}
        return [whole[entry] if entry in whole else self.find(entry) for entry in entries]

    def find(self, entry: str) -> int | None:
        """The row whose name ends most like `entry`, `SEVERAL`, or `None`."""
        entry = _plain(entry)
        stem = stem_of(entry)
        if stem == entry:
            return self._look(entry, True) if entry else None
        row = None
        if len(self._mentioned) > _MOST_SCANS or self.mentions(entry[len(stem) :]):
            row = self._look(entry, False)
            if row is not None and self._agrees(entry, row):
                return row
            if row is None:
                row = self._look(entry, True)  # What looks like an extension may be none.
        # The same folder counts for more than the same extension.
        other = self._look(stem, True)
        return other if row is None or (other is not None and self._agrees(stem, other)) else row

    def exactly(self, entry: str) -> bool:
        """Whether `entry` is a row's name, or its ending, but perhaps for the extension."""
        row = self.find(entry)
        if row == SEVERAL:
            return "/" not in entry
        return row is not None and self._agrees(_plain(entry), row)

    def mentions(self, text: str) -> bool:
        """Whether any name holds `text`. It is one scan, and saves making a dict."""
        if text not in self._mentioned:
            self._mentioned[text] = text in self._text
        return self._mentioned[text]

    def by_number(self, entry: str) -> int | None:
        """The row whose name is the same number, however it is padded."""
        return self._numbers.get(Decimal(entry)) if NUMBER.fullmatch(entry) else None

    def within(self, entry: str) -> list[list[int]]:
        """The rows of each folder that ends in `entry`. One that holds every row is no case."""
        entry = _plain(entry).rstrip("/")
        found = list(self._folders.get(entry, {}).values())
        for end in _endings(entry):  # The entry may spell out more than the names do.
            if not found and end in self._folders.get(end, ()):
                found = [self._folders[end][end]]
        return [rows for rows in found if len(rows) < len(self.names) or len(rows) == 1]

    def alike(self, entry: str) -> list[str]:
        """The names that `entry` cannot tell apart."""
        stem = stem_of(_plain(entry)).rpartition("/")[2]
        return [name for name in self.names if stem_of(name).rpartition("/")[2] == stem]

    def has_sibling(self, entry: str) -> bool:
        """Whether a name with a space differs from `entry` only in its numbers."""
        return _DIGITS.sub("0", _plain(entry).rpartition("/")[2]) in self._spaced

    def differs(self, entry: str, row: int) -> bool:
        """Whether `entry` may well be another file than `row`, and not a copy in another format."""
        entry, name = _plain(entry), self.names[row]
        if ends_in(name, entry):
            return False
        ours, theirs = (text[len(stem_of(text)) :].lower() for text in (name, entry))
        if ours != theirs:
            both = ours and theirs and not ends_in(stem_of(name), entry.rpartition("/")[2])
            return bool(both) and not {ours, theirs} <= self._formats
        folders = ([f for f in text.split("/")[-2::-1] if f.strip(".")] for text in (name, entry))
        for depth, pair in enumerate(zip(*folders, strict=False)):
            if pair[0] != pair[1]:
                # Where the data lies on each machine is no part of a name.
                moved = any(text[0] == "/" or text[1:3] == ":/" for text in (name, entry))
                return not (depth and moved) or any(usual_split(f) in SPLITS for f in pair)
        return False

    def _agrees(self, entry: str, row: int) -> bool:
        """Whether the name of `row` has all the folders of `entry`."""
        folder, own = entry.rpartition("/")[0], self.names[row].rpartition("/")[0]
        return row != SEVERAL and (not folder or ends_in(own, folder))

    def _look(self, entry: str, stems: bool) -> int | None:
        """Look by the last part of the path, and by more of it while several rows fit."""
        row = self._table(1, stems).get(entry.rpartition("/")[2])
        if row is None or (row != SEVERAL and ends_in(self.names[row], entry)):
            return row
        parts, depth = entry.split("/"), 1
        while row == SEVERAL and depth <= len(parts):
            longer = self._table(depth + 1, stems).get("/".join(parts[-depth - 1 :]))
            if longer is None:
                break
            row, depth = longer, depth + 1
        own = [] if row == SEVERAL else self.names[row].split("/")
        while depth < min(len(parts), len(own)) and parts[-depth - 1] == own[-depth - 1]:
            depth += 1
        # "a/1" is not "b/1" where "a" is a folder of the dataset: it is a row that is missing.
        return None if depth < len(parts) and parts[-depth - 1] in self._folder_names else row

    def _table(self, depth: int, stems: bool) -> dict[str, int]:
        if (table := self._tables.get((depth, stems))) is None:
            if depth == 1:
                keys = [name.rpartition("/")[2] for name in self.names]
            else:
                keys = ["/".join(name.split("/")[-depth:]) for name in self.names]
            table = self._tables[depth, stems] = _rows_by(_stems(keys) if stems else keys)
        return table

    @cached_property
    def _numbers(self) -> dict[Decimal | None, int]:
        return _rows_by([Decimal(name) if NUMBER.fullmatch(name) else None for name in self.names])

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = {name.rpartition("/")[0] for name in self.names}
        return {part for folder in folders for part in folder.split("/")} - {"", ".", ".."}

    @cached_property
    def _folders(self) -> dict[str, dict[str, list[int]]]:
        """For each ending of a folder's path, the rows below each such folder."""
        direct: dict[str, list[int]] = {}
        for row, name in enumerate(self.names):
            direct.setdefault(name.rpartition("/")[0], []).append(row)
        found: dict[str, dict[str, list[int]]] = {}
        for folder, rows in direct.items():
            while folder:
                for end in _endings(folder):
                    found.setdefault(end, {}).setdefault(folder, []).extend(rows)
                folder = folder.rpartition("/")[0]
        return found

    @cached_property
    def _spaced(self) -> set[str]:
        spaced = (name.rpartition("/")[2] for name in self.names if " " in name)
        return {_DIGITS.sub("0", stem_of(name)) for name in spaced}

    @cached_property
    def _formats(self) -> set[str]:
        known = mimetypes.MimeTypes().types_map[True]  # Python's own, whatever the machine adds.
        return {*known, *(f".{extension}" for extension in _DATA.split())}


def stem_of(name: str) -> str:
    """`name` without its extension."""
    return name[: found.start()] if (found := _AT_END.search(name)) else name


def ends_in(path: str, end: str) -> bool:
    """Whether `end` is the last parts of `path`, whole: `female/3` doesn't end in `male/3`."""
    return path == end or path.endswith(f"/{end}")


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _stems(names: list[str]) -> list[str]:
    stems = _AT_END.sub("", "\n".join(names)).split("\n")
    return stems if len(stems) == len(names) else list(map(stem_of, names))


def _plain(name: str) -> str:
    return (name if name.isascii() else unicodedata.normalize("NFC", name)).replace("\\", "/")


def _rows_by(keys: list[Key]) -> dict[Key, int]:
    rows = dict(zip(keys, range(len(keys)), strict=True))
    if len(rows) < len(keys):
        rows.update((key, SEVERAL) for key, count in Counter(keys).items() if count > 1)
    return rows
