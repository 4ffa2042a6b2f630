"""The files below a folder, listed quickly and kept in little memory."""

import copy
import itertools
import os
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streams.formats.remote import Address
from streams.progress import tracked
from streams.spec import Array, Rows

Folder = tuple[str, ...]

_HIDDEN = (".", "__MACOSX", "@eaDir")
_ANY_HIDDEN = re.compile(f"\0(?:{'|'.join(map(re.escape, _HIDDEN))})")
_TAIL = 8  # So many of a name's last bytes are compared as one number.
_BLOCK = 1 << 16
_MOST_PADDED = 64


class Files(Sequence[str]):
    """Paths within a folder, from `runs` of a folder's path and some names in it, joined by /.

    The names lie in one string. A million objects would take thrice the memory, and every forked
    worker would come to copy them.
    """

    def __init__(self, runs: Iterable[tuple[str, str]]) -> None:
        folders: dict[str, int] = {}
        text, homes, counts = bytearray(b"/" * _TAIL), [], []
        for folder, names in runs:
            text += os.fsencode(names) + b"/"
            homes.append(folders.setdefault(folder, len(folders)))
            counts.append(names.count("/") + 1)
        self._text, self._folders = text, list(folders)
        self._edges = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("/"))[_TAIL - 1 :]
        self._homes = np.repeat(np.array(homes, np.int32), counts)
        self._rows = np.arange(len(self._homes))

    @classmethod
    def below(cls, root: Path) -> "Files":
        """All files but hidden ones, in the order of their paths. It asks for no file's size."""
        if isinstance(root, Address):
            hidden = re.compile(f"(^|/)({'|'.join(map(re.escape, _HIDDEN))})")
            return cls.of(sorted(itertools.filterfalse(hidden.search, root.below()), key=spelled))
        return cls(tracked("Listing", _runs(str(root)), unit="folders"))

    @classmethod
    def of(cls, paths: Iterable[str]) -> "Files":
        """The `paths`, in their order."""
        runs = itertools.groupby(paths, lambda path: path[: path.rfind("/") + 1])
        return cls((folder, "/".join(path[len(folder) :] for path in run)) for folder, run in runs)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: Any) -> Any:
        place = self._rows.item(row)
        name = self._text[self._edges.item(place) + 1 : self._edges.item(place + 1)]
        return self._folders[self._homes.item(place)] + os.fsdecode(bytes(name))

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _BLOCK):
            rows = self._rows[start : start + _BLOCK]
            folders = map(self._folders.__getitem__, self._homes[rows].tolist())
            yield from map(str.__add__, folders, os.fsdecode(self._bytes(rows)[:-1]).split("/"))

    def picked(self, rows: Rows | Array) -> "Files":
        """Those at `rows`, which may be a mask."""
        files = copy.copy(self)
        files._rows = self._rows[rows]
        return files

    def ending_in(self, *groups: Iterable[str]) -> list[Array]:
        """For each group of extensions, mark the files that have one, in any letter case."""
        words = np.ndarray(len(self._text) - _TAIL + 1, ">u8", self._text, strides=(1,))
        tails = words[self._edges[self._rows + 1] - _TAIL].astype(np.uint64)
        tails |= np.uint64(0x2020202020202020)  # It puts letters in lower case, and leaves dots.
        marks = [np.zeros(len(self), bool) for _ in groups]
        for marked, endings in zip(marks, groups, strict=True):
            for length, alike in itertools.groupby(sorted(endings, key=len), len):
                own = tails & np.uint64(256**length - 1)
                if (own >> np.uint64(8 * length - 8) == ord(".")).any():
                    for ending in alike:
                        marked |= own == np.uint64(int.from_bytes(ending.encode(), "big"))
        return marks

    def folders(self) -> tuple[list[Folder], Array]:
        """The folders that hold any of them, and each file's place in that list."""
        homes = self._homes[self._rows]
        is_used = np.bincount(homes, minlength=len(self._folders)) > 0
        used = itertools.compress(self._folders, is_used)
        places = (is_used.cumsum(dtype=np.int32) - 1)[homes]
        return [tuple(folder.split("/")[:-1]) for folder in used], places

    def by_folder(self) -> dict[Folder, "Files"]:
        """The files directly in each folder."""
        folders, homes = self.folders()
        if len(folders) == 1:
            return {folders[0]: self}
        rows = np.split(np.argsort(homes, kind="stable"), np.bincount(homes).cumsum())
        return dict(zip(folders, map(self.picked, rows), strict=False))

    def mention(self, *words: str) -> bool:
        """Whether any file's own name holds one of the lower-case `words`. It is quick."""
        text = self._bytes(self._rows).lower()
        return any(word.encode() in text for word in words)

    def digest(self) -> int:
        """A number that tells these paths, in this order, from others."""
        sums = np.array([zlib.crc32(os.fsencode(folder)) for folder in self._folders], np.uint32)
        digest = zlib.crc32(sums[self._homes[self._rows]].data)
        for start in range(0, len(self), _BLOCK):
            digest = zlib.crc32(self._bytes(self._rows[start : start + _BLOCK]), digest)
        return digest

    def _bytes(self, rows: Rows) -> bytes:
        """The names at `rows`, each before a slash. Neighbours are copied together."""
        breaks = np.flatnonzero(np.diff(rows) != 1)
        starts = self._edges[rows[np.append(0, breaks + 1)]] + 1
        stops = self._edges[rows[np.append(breaks, -1)] + 1] + 1
        return b"".join(map(self._text.__getitem__, map(slice, starts.tolist(), stops.tolist())))


def spelled(name: str) -> str:
    """A file's name as every system spells it."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _runs(
    folder: str, prefix: str = "", above: frozenset[str] = frozenset()
) -> Iterator[tuple[str, str]]:
    """Walk in the order of the paths, following links unless they lead back up."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        names = [entry.name + "/" if entry.is_dir() else entry.name for entry in entries]
    text = "\0".join(["", *names])
    if _ANY_HIDDEN.search(text):
        names = [name for name in names if not name.startswith(_HIDDEN)]
    if "/" not in text:
        yield from [(prefix, _in_order(names, text.isascii()))] if names else ()
        return
    names.sort(key=spelled)
    for are_folders, run in itertools.groupby(names, lambda name: name[-1] == "/"):
        if not are_folders:
            yield prefix, "/".join(run)
        for name in run if are_folders else ():
            yield from _runs(os.path.join(folder, name), prefix + name, above | {real})


def _in_order(names: list[str], are_ascii: bool) -> str:
    """Sort and join `names`, which this uses up."""
    if len(names) < _BLOCK or not are_ascii or (longest := max(map(len, names))) >= _MOST_PADDED:
        return "/".join(sorted(names, key=None if are_ascii else spelled))
    # So many objects miss the processor's cache. As rows of numbers, they sort in half the time.
    words = np.array(names, f"S{longest // 8 * 8 + 8}").view(">u8").reshape(len(names), -1)
    names.clear()
    table = words[np.lexsort(words.T[::-1])].view(np.uint8)
    table[:, -1] = ord("/")
    return table[table > 0][:-1].tobytes().decode()
