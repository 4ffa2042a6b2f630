"""A label book's guesses, as one table with a row for each row of the data."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from streams.labels.ledger import Guessed, Ledger, Page
from streams.labels.naming import RowFinder
from streams.spec import Array


class GuessTable:
    """The newest guess for each row that `finder` knows.

    Attributes:
        table: float32 with a column for each of `classes`, and zeros for no guess.
        used: The classes that any of those guesses was made over.
        strangers: The names that match no row.
        is_guessed: Which rows have had a guess, and `matches` whether any has.
    """

    def __init__(self, parts: Iterable[Guessed], classes: Sequence[str], finder: RowFinder) -> None:
        count = len(finder.names)
        self.classes, self.table = classes, np.zeros((0, len(classes)), np.float32)
        self.used: set[str] = set()
        self.strangers: set[str] = set()
        is_open = np.arange(count + 1) < count  # The last one is for the names of no row.
        for names, columns, values in parts:
            rows = finder.find(names)
            if rows.min() < 0:
                self.strangers.update(compress(names, rows < 0))
            if not (is_new := is_open[rows]).any():
                continue
            if not len(self.table):
                self.table = np.zeros((count, len(classes)), np.float32)
            if not is_new.all():
                rows, values = rows[is_new], values[is_new]
            is_open[rows] = False
            self.used.update(columns)
            self.table[rows] = _under(classes, columns, values)
        self.is_guessed, self.matches = ~is_open[:-1], bool(len(self.table))

    @cached_property
    def best(self) -> Array:
        """Each row's greatest probability."""
        return np.take_along_axis(self.table, self.table.argmax(axis=1)[:, None], 1)[:, 0]

    def in_order(self, places: dict[str, int], count: int) -> Array:
        """The table with `count` columns, and each class in its place."""
        if [places.get(name) for name in self.classes] == list(range(count)):
            return self.table
        table = np.zeros((len(self.table), count), np.float32)
        for column, name in enumerate(self.classes):
            if name in places:
                table[:, places[name]] += self.table[:, column]
        return table


def newest_guesses(ledger: Ledger, page: Page) -> Iterator[Guessed]:
    """Yield each guess that holds at `page` once, with a column for each of its classes."""
    seen: set[str] = set()
    for names, columns, values in ledger.guesses(page.version):
        places = {name: place for place, name in enumerate(names) if name not in seen}
        seen.update(places)
        table = _under(page.classes, columns, values[list(places.values())])
        if len(is_given := np.flatnonzero(table.any(axis=1))):
            own = list(places)
            yield Guessed([own[row] for row in is_given.tolist()], page.classes, table[is_given])


def _under(classes: Sequence[str], columns: Sequence[str], values: Array) -> Array:
    """`values`, which have `columns`, with a column for each of `classes`."""
    if columns == classes:
        return values
    own = {name: place for place, name in enumerate(columns)}
    return np.pad(values, [(0, 0), (0, 1)])[:, [own.get(name, -1) for name in classes]]
