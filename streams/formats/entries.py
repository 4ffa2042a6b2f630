"""Where a file keeps its sources and splits, before anything is read."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass

from streams.spec import Rows


class AmbiguousFileError(ValueError):
    """A file whose sources have to be named. `sources` is a likely answer, as an example."""

    def __init__(self, cause: str, sources: Mapping[str, str | list[str]]) -> None:
        super().__init__(cause, sources)
        self.cause = cause
        self.sources = sources

    def __str__(self) -> str:
        return f"{self.cause} Say which to use, as in sources={self.sources}."


class Order(enum.Enum):
    """How an array's stored axes become rows. MATLAB stores every array reversed."""

    STORED = enum.auto()
    MATLAB_ROWS_FIRST = enum.auto()
    MATLAB_ROWS_LAST = enum.auto()


@dataclass(frozen=True, eq=False)
class Place:
    """One source in one split.

    Attributes:
        path: An array, a table's field as `table/field`, or an AnnData element. Several paths are
            columns to put side by side.
        rows: The ascending rows of it that belong to the split; `None` for all.
        order: How its axes are stored.
        class_names: The names of its codes, where the file keeps them apart from it.
    """

    path: str | tuple[str, ...]
    rows: range | Rows | None = None
    order: Order = Order.STORED
    class_names: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path


Sources = dict[str, Place | Exception]
"""A split's sources. One that is ambiguous or broken holds the error to raise if it is wanted."""

Layout = dict[str, Sources]
"""The sources of each split."""
