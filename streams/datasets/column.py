"""A column: the rows of one source, and what it knows of how they are stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streams.spec import Array, Rows, Spec, fresh

Take = Callable[[Rows], Array]


class Extents(NamedTuple):
    """Rows that are fetched together: `bounds[i]` up to `bounds[i + 1]` take `nbytes[i]`.

    Attributes:
        breaks: Those `bounds` that no request can span, such as the first row of each file.
        divisible: For all extents or for each: whether its rows, of one size, can be had alone.
    """

    bounds: Rows
    nbytes: Array
    breaks: Rows | None = None
    divisible: bool | Array = False


class Seekable(NamedTuple):
    """A long row, of which `read` gives a block. Blocks that are `grains` apart share no work."""

    shape: tuple[int, ...]
    grains: tuple[int, ...]
    read: Callable[[tuple[slice, ...]], Array]


class Column(ABC):
    """The rows of one source. A new one needs `spec`, `storage`, `__len__` and `open`.

    Attributes:
        spec: The shape and dtype of a row.
        storage: How it is read and why, in a phrase for the report.
        parts: The columns that it is made of, if any.
        heading: What a table calls it, where it is one of a table's columns alone.
        kinds: For a table's numbers side by side, which columns were a "date" and which a "number".
        has_gaps: Whether it is a table's labels in which -1 stands for empty cells, and only so.
        hint: Where labels for its rows may be found, for the refusal of a dataset without any.
    """

    spec: Spec
    storage: str
    parts: tuple["Column", ...] = ()
    heading: str | None = None
    kinds: Mapping[str, str] = {}
    has_gaps = False
    hint: str = ""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def open(self) -> Take:
        """Return a thread-safe function from valid row numbers to a fresh array of those rows.

        It runs for every step, so decide all that can be decided here.
        """

    def check(self) -> None:
        """Raise `OSError` if a file behind the column has changed since it was opened."""
        for part in self.parts:
            part.check()

    def innermost(self) -> Iterator["Column"]:
        """Yield the columns that read its bytes."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.innermost()

    def beneath(self, rows: Rows) -> Rows | None:
        """The numbers of `rows` in the first of `parts`, if this column only wraps that."""
        return None

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        """What finally stores `rows`, and where in it, so that two ways to one row can be told."""
        own = self.beneath(rows)
        return (id(self), rows) if own is None else self.parts[0].address(own)

    def extents(self) -> Extents | None:
        """Which rows are fetched together, alike for a local copy. Reads no rows."""
        return None

    def is_remote(self) -> bool:
        """Whether any of its rows come from a server."""
        return any(part.is_remote() for part in self.parts)

    def fetched(self, start: int, stop: int) -> Take:
        """Fetch the rows from `start` up to `stop`, with as few requests as can be, on any thread.

        The result takes those rows, by their numbers in the column, and reads nothing more. It
        holds what `extents` count: images stay bytes, and sparse rows sparse.
        """
        if not self.is_remote():
            return self.open()
        held = self.open()(np.arange(start, stop))
        return lambda rows: fresh(held[rows - start])

    def lengths(self) -> Array | None:
        """Each ragged row's size along the first axis that varies, if known without reading."""
        return None

    def shapes(self) -> Array | None:
        """The whole shape of each ragged row, where that is known without reading the rows."""
        shape = self.spec.shape
        if shape.count(None) != 1 or (lengths := self.lengths()) is None:
            return None
        return np.column_stack([np.full(len(self), size) if size else lengths for size in shape])

    def labeled(self) -> Array | None:
        """Which rows have a label, where that is known without decoding them, as of masks."""
        return None

    def in_place(self) -> Any:
        """The rows where they lie, if a part of one can be had without the rest; else `None`.

        It is an array, or a function from a row's number to an array or a `Seekable`. Never write
        to them.
        """
        return None
