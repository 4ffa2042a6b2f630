"""What a file holds, and where it keeps its sources and splits, before anything is read."""

import enum
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.errors import NeedsOption, Option
from streams.spec import Rows

TEXT = np.dtype(object, metadata={"vlen": str})
"""The dtype of an entry that holds strings of any length, as h5py writes it."""

_MOST_LISTED = 20


class _Placeholder(str):
    __repr__ = str.__str__


# What advice about opening a file names.
PATH = _Placeholder("PATH")
SOURCES = Option("sources")
ONE_ROW_PER_FILE = Option("one_row_per_file", True, "open_dataset")


class AmbiguousFileError(NeedsOption):
    """A file whose sources have to be named. `sources` is a likely answer, as an example."""

    lead = "Say which to use,"

    def __init__(self, cause: str, sources: Mapping[str, str | list[str]]) -> None:
        example = Option("sources", sources)
        super().__init__(cause, example=example, call=f"{self.lead} as in {example}.")
        self.sources = sources

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.words[0], self.sources)


@dataclass(frozen=True)
class Entry:
    """Something in a file that could be a source.

    Attributes:
        path: Where it is. A table's field is `table/field`.
        kind: "array", "field", "sparse", "categorical", "nullable", or "link" if that is broken.
        shape: Its stored shape, with the rows.
        dtype: The stored type of its elements.
        nbytes: The memory that reading all of it takes, with the rest of a field's table.
        matlab: Whether MATLAB wrote it, with its axes reversed.
        target: What it is, alike for all links to one array.
        problem: Why it cannot be read, if so.
        is_scale: Whether it only labels an axis of other arrays.
    """

    path: str
    kind: str
    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] | None = None
    nbytes: int = 0
    matlab: bool = False
    target: Hashable = None
    problem: Exception | None = None
    is_scale: bool = False

    @property
    def _element(self) -> Any:
        """The type of a row's elements, where rows vary in length."""
        return self.dtype is not None and self.dtype.metadata and self.dtype.metadata.get("vlen")

    @property
    def is_text(self) -> bool:
        return self.dtype is not None and (self.dtype.kind in "SU" or self._element in (str, bytes))

    @property
    def type_name(self) -> str:
        """The dtype, or a word for it where NumPy's name says little."""
        if self.problem or self.dtype is None:
            return "broken link" if self.kind == "link" else "unreadable"
        if self.is_text or self.kind == "categorical":
            return "text" if self.is_text else "categories"
        if self._element:
            return f"ragged {np.dtype(self._element).name}"
        return f"{'sparse ' * (self.kind == 'sparse')}{self.dtype.name}"

    def __str__(self) -> str:
        shape = self.shape[::-1] if self.matlab else self.shape
        return f"{self.path!r} {f'{shape} ' * (self.kind != 'link')}{self.type_name}"


def listing(entries: Iterable[Entry]) -> str:
    """Describe `entries` for a message, cutting a long list short."""
    described = [str(entry) for entry in entries]
    more = len(described) - _MOST_LISTED
    return ", ".join(described[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0) or "no arrays"


def sparse_refusal(where: str, path: str) -> ValueError:
    """Return the error for features at `path`, which is one part of a sparse matrix."""
    return ValueError(
        f"{path!r} in {where} is one part of a sparse matrix, and has no row for each example. "
        "Name the whole matrix. It opens from an .h5ad file, from scipy.sparse.save_npz, or from "
        "an HDF5 group of its own that has 'data', 'indices', 'indptr' and the attribute 'shape'."
    )


class Order(enum.Enum):
    """How an array's stored axes become rows. MATLAB stores every array reversed."""

    STORED = enum.auto()
    MATLAB_ROWS_FIRST = enum.auto()
    MATLAB_ROWS_LAST = enum.auto()


@dataclass(frozen=True, eq=False)
class Location:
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


Locations = dict[str, Location | Exception]
"""A split's sources. One that is ambiguous or broken holds the error to raise if it is wanted."""

Found = dict[str, Locations]
"""The sources of each split."""


def sound(sources: Locations) -> dict[str, Location]:
    """Return those of `sources` that have a location."""
    return {source: found for source, found in sources.items() if isinstance(found, Location)}


def settled(sources: Locations) -> dict[str, Location]:
    """Return the locations of `sources`, or raise the error of the first that has none."""
    for location in sources.values():
        if isinstance(location, Exception):
            raise location
    return sound(sources)
