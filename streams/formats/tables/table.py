"""What a format tells of a table: its columns, their types, and their values in order."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from streams.errors import listed
from streams.spec import Array

Kind = Literal["number", "date", "text", "category", "list", "bytes", "file", "empty", "other"]


@dataclass(frozen=True)
class Field:
    """The type of a column. What is left as `None` is learned by reading it, if it is used.

    Attributes:
        kind: It also says what a block of the column is.
            A "number", booleans included, is an array. Missing values are NaN or masked.
            A "date" is an array of datetime64 or timedelta64, with NaT.
            A "text" or a "category" is `Coded`, or an object array of `str` with `None`.
            A "list" is a dense array, or an object array of arrays with `None`.
            "bytes" and a "file", which is a sound or an image, are an object array of `bytes`.
            An "empty" column has no value, and so no type. It is never read, and nor is an "other".
        dtype: Of a number, a date, or the elements of a list.
        gaps: Whether any row is missing.
        classes: The names of a category's codes, in order.
        shape: Of a list's rows, with `None` for a size that varies.
        what: What messages call an "other", such as "records", or a "file".
        rate: The samples in a second that a sound is declared to have.
        mode: The mode that an image is declared to have.
    """

    kind: Kind
    dtype: np.dtype[Any] = np.dtype(object)  # noqa: RUF009
    gaps: bool | None = None
    classes: tuple[str, ...] | None = None
    shape: tuple[int | None, ...] | None = None
    what: str = ""
    rate: int | None = None
    mode: str | None = None


class Coded(NamedTuple):
    """A block of text as places in its own list of `words`, with -1 for missing."""

    codes: Array
    words: Sequence[str | None]


SOUNDS, IMAGES = "sounds", "images"
"""The `what` of a "file"."""

Values = Array | Coded
Block = Mapping[str, Values]


class Table(ABC):
    """Named columns of one length, which can be read in order.

    Attributes:
        title: What messages call it.
        fields: The type of each column, in the table's order.
        length: The number of rows.
        index: The columns that name its rows, such as a frame's index.
        reason: Why a row cannot be read alone, to follow "since" in the report.
        is_remote: Whether it is on a server.
        surveyed: The bytes that scans of all its rows have asked of that server, and not kept.
        bounds: The rows between its groups, if a scan can begin with any. It then has `within`,
            and `sizes`.
    """

    title: str
    fields: Mapping[str, Field]
    length: int
    index: tuple[str, ...] = ()
    reason = "a table is stored by column"
    is_remote, surveyed = False, 0
    bounds: Array | None = None

    @abstractmethod
    def scan(self, columns: Sequence[str]) -> Iterator[Block]:
        """Yield `columns` of all rows in one pass, in blocks of a few megabytes, none empty."""

    def known(self, column: str) -> Field:
        """The field of `column`, with whatever more can be told without reading it all."""
        return self.fields[column]

    def within(self, start: int, stop: int, keeps: bool) -> "Table":
        """The rows between two `bounds`. What it `keeps` from a server is fetched only once."""
        raise NotImplementedError

    def sizes(self, columns: Sequence[str]) -> Array:
        """The bytes that `columns` have in each group, uncompressed."""
        raise NotImplementedError

    def remembered(self, what: str, make: Callable[[], bytes]) -> bytes:
        """What `make` gives. For a table on a server, it is made once on a machine."""
        return make()

    def fetcher(self, column: str) -> Callable[[int], Any] | None:
        """What gives the value of any row of `column`, where that costs no more than the row."""
        return None

    @property
    def place(self) -> Hashable:
        """The same for two tables that read the same stored rows."""
        return self.title

    def located(self, column: str, rows: Array) -> Array:
        """The numbers of `rows` within `place`."""
        return rows


def coded(values: Values) -> Coded:
    """Return a block of text as codes."""
    if isinstance(values, Coded):
        return values
    places: dict[str | None, int] = {}
    codes = [places.setdefault(word, len(places)) for word in values.tolist()]
    return Coded(np.array(codes, np.int32), list(places))


def is_missing(values: Values) -> Array:
    """Which rows of a block have no value. Blank text has none."""
    if isinstance(values, Coded):
        return np.array([*map(is_blank, values.words), True])[values.codes]
    if values.ndim > 1:
        return np.zeros(len(values), bool)
    if values.dtype == object:
        return np.fromiter(map(is_blank, values), bool, len(values))
    return np.ma.getmaskarray(values) | (np.ma.getdata(values) != np.ma.getdata(values))


def is_blank(value: object) -> bool:
    """Whether one value is missing."""
    return value is None or (isinstance(value, str) and not value.strip())


def refuse_repeats(columns: Iterable[str], title: str) -> None:
    """Columns go by their names, so each needs its own."""
    if twice := [name for name, count in Counter(columns).items() if count > 1]:
        raise ValueError(
            f"{title} has several columns called {listed(twice)}. Give each a name of its own."
        )
