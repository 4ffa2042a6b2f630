"""The SQLite file of a label book.

A change is one transaction, which adds a version and alters nothing of an earlier one. So a reader
of one version needs no lock between its queries, and holds no writer up. The journal is SQLite's
plain one: between changes the book is one file that can be copied, and it works on shared disks,
where a write-ahead log doesn't. Each call has its own connection, so threads and forks are safe.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streams.files import writable
from streams.spec import Array

VERSION = 1
REVEALED = ""
"""The label of a row whose label is the one in the dataset's own file."""

_APPLICATION = int.from_bytes(b"stLB", "big")
_PATIENCE = 120  # Seconds to wait for another process's change.
_PART_VALUES = 1 << 18
_PARTS_AT_ONCE = 16
_NEWEST = 1 << 62
_TABLES = (
    "book (seed INTEGER NOT NULL)",
    "versions (version INTEGER PRIMARY KEY, time TEXT NOT NULL, change TEXT NOT NULL, holds TEXT)",
    "classes (name TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER)",
    # A label of NULL is a removal.
    "labels (name TEXT, version INTEGER, label TEXT, PRIMARY KEY (name, version)) WITHOUT ROWID",
    # Two JSON lists, and little-endian float32 with a row for each name.
    "guesses (version INTEGER NOT NULL, classes TEXT, names TEXT, probabilities BLOB)",
    # The last two have no versions. They tell what names mean, and when people saw them.
    "met (prefix TEXT, rows INTEGER, shape TEXT, fingerprint TEXT)",
    "sheets (name TEXT, sheet TEXT, version INTEGER, PRIMARY KEY (name, sheet)) WITHOUT ROWID",
)


class Page(NamedTuple):
    """A book at one version, but for its labels and guesses.

    Attributes:
        holds: "classes", "numbers" or "text"; `None` until something has told.
    """

    version: int
    seed: int
    holds: str | None
    classes: tuple[str, ...]


class Guessed(NamedTuple):
    """Some guesses: a row of `probabilities` for each of `names`, a column for each class."""

    names: list[str]
    classes: tuple[str, ...]
    probabilities: Array


class Met(NamedTuple):
    """Data that a book has numbered: so many `rows` of that `shape`, and a hash of them."""

    rows: int
    shape: str
    fingerprint: str


class Change:
    """The next version, while it is written. It comes to be only if it is `described`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection
        self.before = _page(connection, None)
        self.version, self.holds = self.before.version + 1, self.before.holds
        self.described: list[str] = []

    @property
    def outcome(self) -> int:
        """The book's version once the change is stored."""
        return self.version if self.described else self.before.version

    def labels_of(self, names: Iterable[str]) -> dict[str, tuple[str | None, int]]:
        """The present label of each of `names` that ever had one, and the version that gave it."""
        query = "SELECT label, version FROM labels WHERE name = ? ORDER BY version DESC LIMIT 1"
        found = ((name, self._sql.execute(query, (name,)).fetchone()) for name in names)
        return {name: row for name, row in found if row}

    def sheets_of(self, name: str) -> dict[str, int]:
        """The sheets that have had `name`, each with the version of its last writing or reading."""
        return dict(self._sql.execute("SELECT sheet, version FROM sheets WHERE name = ?", (name,)))

    def note_sheet(self, sheet: str, names: Iterable[str]) -> None:
        """Remember that this version has read `names` from `sheet`."""
        _note_sheet(self._sql, sheet, names, self.version)

    def labels(self) -> dict[str, str]:
        """All present labels."""
        return _labels(self._sql, self.version)

    def label(self, labels: Mapping[str, str | None]) -> None:
        """Give labels, or with `None` take them away."""
        rows = ((name, self.version, label) for name, label in labels.items())
        self._sql.executemany("INSERT INTO labels VALUES (?, ?, ?)", rows)

    def declare(self, classes: Iterable[str]) -> list[str]:
        """Append those `classes` that are new, and return them."""
        known = set(self.before.classes)
        new = [name for name in dict.fromkeys(classes) if name not in known]
        rows = ((name, self.version) for name in new)
        self._sql.executemany("INSERT INTO classes VALUES (?, ?, NULL)", rows)
        return new

    def drop(self, classes: Iterable[str]) -> None:
        """End `classes`."""
        rows = ((self.version, name) for name in classes)
        self._sql.executemany("UPDATE classes SET until = ? WHERE name = ? AND until IS NULL", rows)

    def guess(self, guessed: Guessed) -> None:
        """Store guesses, in parts of about a megabyte."""
        names, classes, probabilities = guessed
        size, columns = max(_PART_VALUES // len(classes), 1), json.dumps(classes)
        for start in range(0, len(names), size):
            values = np.ascontiguousarray(probabilities[start : start + size], "<f4")
            row = self.version, columns, json.dumps(names[start : start + size]), values.data
            self._sql.execute("INSERT INTO guesses VALUES (?, ?, ?, ?)", row)


@dataclass(frozen=True)
class Ledger:
    """The book at an absolute `path`."""

    path: Path

    def begin(self, seed: int) -> None:
        """Make an empty book, unless there is one."""
        if not self.path.is_file():
            writable(self.path)
        elif self.path.stat().st_size:
            with self._connected(checked=False) as sql:
                if not _is_blank(sql):  # It is blank again if its making was cut short.
                    return
        with self._connected("rwc", checked=False) as sql:
            sql.execute("BEGIN IMMEDIATE")
            if _is_blank(sql):
                sql.execute(f"PRAGMA application_id = {_APPLICATION}")
                sql.execute(f"PRAGMA user_version = {VERSION}")
                for table in _TABLES:
                    sql.execute(f"CREATE TABLE {table}")
                sql.execute("INSERT INTO book VALUES (?)", (seed,))
                _describe(sql, 0, "began the book", None)
                sql.execute("COMMIT")

    @contextmanager
    def changing(self) -> Iterator[Change]:
        """Yield a change that is stored whole at the end of the block, or else not at all."""
        with self._connected() as sql:
            sql.execute("PRAGMA synchronous = EXTRA")
            sql.execute("BEGIN IMMEDIATE")
            change = Change(sql)
            yield change
            if change.described:
                _describe(sql, change.version, ", ".join(change.described), change.holds)
                sql.execute("COMMIT")

    def page(self, version: int | None = None) -> Page:
        """Describe `version`, or the newest."""
        with self._connected() as sql:
            page = _page(sql, version)
        if version not in (None, page.version):
            raise ValueError(
                f"The label book {self.path} has no version {version}: its newest is "
                f"{page.version}. Check that it is the right book, and no older copy."
            )
        return page

    def history(self, version: int) -> list[tuple[int, str, str]]:
        """The number, the time in UTC and the change of each version up to this one."""
        with self._connected() as sql:
            query = "SELECT version, time, change FROM versions WHERE version <= ? ORDER BY 1"
            return sql.execute(query, (version,)).fetchall()

    def labels(self, version: int) -> dict[str, str]:
        """The label of each name that has one at `version`, in the order in which they came."""
        with self._connected() as sql:
            return _labels(sql, version)

    def every_label(self) -> set[tuple[str, str]]:
        """Each name with each label that it has had in any version."""
        with self._connected() as sql:
            return set(sql.execute("SELECT name, label FROM labels"))

    def guesses(self, version: int) -> Iterator[Guessed]:
        """Yield all guesses up to `version`, newest first. A name's first is the one that holds."""
        query = (
            "SELECT rowid, names, classes, probabilities FROM guesses "
            f"WHERE rowid < ? AND version <= ? ORDER BY rowid DESC LIMIT {_PARTS_AT_ONCE}"
        )
        with self._connected() as sql:
            last = _NEWEST
            while parts := sql.execute(query, (last, version)).fetchall():
                last = parts[-1][0]
                for _, names, classes, values in parts:
                    columns = tuple(json.loads(classes))
                    table = np.frombuffer(values, "<f4").reshape(-1, len(columns))
                    yield Guessed(json.loads(names), columns, table)

    def names(self) -> Iterator[str]:
        """Yield every name that has ever had a label, a place in a sheet or a guess."""
        yield from self.names_seen()
        for part in self.guesses(_NEWEST):
            yield from part.names

    def names_seen(self) -> dict[str, bool]:
        """The names that have been in a sheet or had a label, and whether they have had one."""
        with self._connected() as sql:
            query = "SELECT name, 0 FROM sheets UNION ALL SELECT name, 1 FROM labels"
            return dict(sql.execute(query).fetchall())

    def note_sheet(self, sheet: str, names: Iterable[str], version: int) -> None:
        """Remember that `names` were written to `sheet` at `version`."""
        with self._noting() as sql:
            _note_sheet(sql, sheet, names, version)

    def met(self, prefix: str) -> set[Met]:
        """The data whose rows go by `prefix` and a number."""
        with self._connected() as sql:
            query = "SELECT rows, shape, fingerprint FROM met WHERE prefix = ?"
            return {Met(*row) for row in sql.execute(query, (prefix,))}

    def note_met(self, prefix: str, met: Iterable[Met]) -> None:
        """Replace what `met` gives."""
        with self._noting() as sql:
            sql.execute("DELETE FROM met WHERE prefix = ?", (prefix,))
            sql.executemany("INSERT INTO met VALUES (?, ?, ?, ?)", ((prefix, *one) for one in met))

    @contextmanager
    def _noting(self) -> Iterator[sqlite3.Connection]:
        """A transaction that makes no version. A book that cannot be written serves without it."""
        with suppress(PermissionError), self._connected() as sql:
            sql.execute("BEGIN")
            yield sql
            sql.execute("COMMIT")

    @contextmanager
    def _connected(self, mode: str = "rw", checked: bool = True) -> Iterator[sqlite3.Connection]:
        """Closing the connection undoes whatever was not committed."""
        address = f"{self.path.as_uri()}?mode={mode}"
        try:
            with closing(
                sqlite3.connect(address, timeout=_PATIENCE, isolation_level=None, uri=True)
            ) as sql:
                if checked:
                    self._check(sql)
                yield sql
        except sqlite3.DatabaseError as error:
            raise self._refusal(str(error)) from None

    def _check(self, sql: sqlite3.Connection) -> None:
        if _one(sql, "PRAGMA application_id") != _APPLICATION:
            raise self._refusal("not a database")
        if (version := _one(sql, "PRAGMA user_version")) > VERSION:
            raise ValueError(
                f"{self.path} is a label book of format version {version}, and this release reads "
                f"up to version {VERSION}. Upgrade streams."
            )

    def _refusal(self, cause: str) -> Exception:
        book, kept = f"The label book {self.path}", "nothing was changed"
        if not os.path.exists(self.path):
            return FileNotFoundError(f"There is no label book at {self.path}. Check the path.")
        if "not a database" in cause:
            return ValueError(
                f"{self.path} is not a label book, and is left as it is. Give the book a file of "
                "its own, such as labels.sqlite; add() reads a sheet of labels into it."
            )
        if "locked" in cause:
            return TimeoutError(
                f"{book} has been locked for {_PATIENCE} seconds. Close the program that holds it, "
                f"such as a database browser; {kept}."
            )
        if "readonly" in cause or "unable to open" in cause:
            return PermissionError(
                f"{book} cannot be used ({cause}). Check your rights to it and its folder; {kept}."
            )
        if "full" in cause or "I/O" in cause:
            return OSError(
                f"{book} cannot be written ({cause}). Free some space on its disk; {kept}."
            )
        return ValueError(f"{book} is damaged ({cause}). Restore it from a copy.")


def _one(sql: sqlite3.Connection, query: str) -> Any:
    return sql.execute(query).fetchone()[0]


def _is_blank(sql: sqlite3.Connection) -> bool:
    return not _one(sql, "SELECT count(*) FROM sqlite_master")


def _describe(sql: sqlite3.Connection, version: int, change: str, holds: str | None) -> None:
    sql.execute("INSERT INTO versions VALUES (?, datetime(), ?, ?)", (version, change, holds))


def _note_sheet(sql: sqlite3.Connection, sheet: str, names: Iterable[str], version: int) -> None:
    sql.executemany("REPLACE INTO sheets VALUES (?, ?, ?)", ((n, sheet, version) for n in names))


def _page(sql: sqlite3.Connection, wanted: int | None) -> Page:
    query = "SELECT version, holds FROM versions WHERE version <= ? ORDER BY 1 DESC LIMIT 1"
    most = _NEWEST if wanted is None else min(wanted, _NEWEST)
    version, holds = sql.execute(query, (most,)).fetchone()
    classes: Sequence[tuple[str]] = sql.execute(
        "SELECT name FROM classes WHERE since <= ? AND (until IS NULL OR until > ?) ORDER BY rowid",
        (version, version),
    ).fetchall()
    return Page(version, _one(sql, "SELECT seed FROM book"), holds, tuple(n for (n,) in classes))


def _labels(sql: sqlite3.Connection, version: int) -> dict[str, str]:
    # Beside max(), SQLite takes the other columns from the row that has it.
    query = (
        "SELECT name, label, max(version) FROM labels WHERE version <= ? GROUP BY 1 ORDER BY 3, 1"
    )
    rows = sql.execute(query, (version,)).fetchall()
    return {name: label for name, label, _ in rows if label is not None}
