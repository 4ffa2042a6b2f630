"""Finding the files that an index lists."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from streams.errors import listed, warn
from streams.formats.folders.files import spelled
from streams.formats.lists.names import SEVERAL, Names, ends_in
from streams.spec import Rows


class Listing(Protocol):
    """The file at `path`, which spells some files as `entries`."""

    path: Path
    entries: list[str]

    def where(self, row: int) -> str:
        """Name an entry in a message."""


def matched(index: Listing, files: Sequence[str], root: Path) -> tuple[Rows, Rows]:
    """The `files` that `index` lists, and the entry of each. A folder stands for all of its own."""
    names, entries = Names(list(map(spelled, files))), index.entries
    lines: dict[int, int] = {}
    strangers, found = [], names.find_all(entries)
    for line, (entry, row) in enumerate(zip(entries, found, strict=True)):
        if row is None or row == SEVERAL:
            rows = names.within(entry) if row is None and entry else []
            if len(rows) != 1:
                raise unmatched(names, entry, row, index.where(line), root, found.count(None))
        elif (rows := [[row]]) and not ends_in(names.names[row], entry):
            strangers += [(entry, names.names[row])] * names.differs(entry, row)
        for own in rows[0]:
            if lines.setdefault(own, line) != line:
                raise ValueError(
                    f"{index.where(line)}, lists {files[own]!r} again, after "
                    f"{index.where(lines[own])}. A file is one row with one label, so list it once."
                )
    if strangers:
        warn(
            f"{index.path} lists {strangers[0][0]!r}, which is taken for {strangers[0][1]!r} "
            f"({len(strangers):,} in all) and may be another file. Check that it is the index of "
            f"{root}; to list them without this warning, leave out the part that differs."
        )
    return np.fromiter(lines, np.int64), np.fromiter(lines.values(), np.int64)


def unmatched(
    names: Names, entry: str, row: int | None, where: str, root: Path, absent: int
) -> ValueError:
    """The refusal of an `entry` that fits no file or several, where so many are `absent`."""
    where = f"{where}, is {entry[:120]!r}"
    folders = names.within(entry) if row is None and entry else []
    if row is None and not folders:
        like = f" Those are like {names.names[0]!r}." if names.names else ""
        tally = f" In all, {absent:,} entries name none." * (absent > 1)
        return ValueError(
            f"{where}, which names no file in {root}.{like}{tally} Correct it, or take it out."
        )
    alike = [names.names[rows[0]] for rows in folders] or names.alike(entry)
    return ValueError(f"{where}, which could be any of {listed(alike, 3)}. Give more of its path.")
