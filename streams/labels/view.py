"""One version of a label book, as an experiment is to use it."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streams.compat import Recipe


class Book(ABC):
    """What `labeled=` knows a label book by."""

    @abstractmethod
    def at(self) -> "BookView":
        """The version to use."""


@dataclass(frozen=True, repr=False)
class BookView(Recipe, Book):
    """What `LabelBook.at` returns, with its arguments. It never changes."""

    path: Path
    version: int
    base: Any = None
    promote: float | None = None

    def at(self) -> "BookView":
        return self

    @property
    def call(self) -> str:
        """The call that makes this view."""
        options = {"base": self.base, "promote": self.promote}
        given = "".join(f", {name}={v!r}" for name, v in options.items() if v is not None)
        return f"at({self.version}{given})"

    def __repr__(self) -> str:
        return f"LabelBook({str(self.path)!r}).{self.call}"


def view_in(labeled: object) -> BookView | None:
    """The view that `labeled=` stands for, if it is a book, a view, or the path of a book."""
    if isinstance(labeled, Book):
        return labeled.at()
    if not isinstance(labeled, str | os.PathLike):
        return None
    path = Path(os.path.expanduser(labeled)).absolute()
    if os.path.isfile(path):
        with path.open("rb") as file:
            if file.read(16) != b"SQLite format 3\0":
                return None
    elif path.suffix.lower() not in (".sqlite", ".sqlite3", ".db"):
        return None
    from streams.labels.ledger import Ledger  # Only a book needs SQLite.

    return BookView(path, Ledger(path).page().version)
