"""What every dataset offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe
from streams.datasets.column import Column, Take
from streams.errors import unknown_name
from streams.spec import (
    Array,
    Batch,
    Rows,
    Spec,
    as_array,
    emptied,
    fresh,
    is_ragged,
    no_rows,
    truth_in,
)

Reader = Callable[[Rows], Batch]

_BLOCK_BYTES = 8 << 20
_RAGGED_BLOCK_ROWS = 64


class Dataset(ABC):
    """Numbered rows of named sources. Immutable, and picklable without any open handle.

    A dataset of your own needs `__len__` and `read(rows)`, which returns a dict of fresh arrays,
    tensors or lists. The library never asks it for no rows. If it also has `read_targets(rows)`,
    which returns just the targets, choosing the labeled rows makes no features.

    Attributes:
        names: The name of each row, where it has one: its file, barcode, key or index.
        label_column: The column of `targets` that holds the class, where it has several.
        on_disk: Whether reads go to a file, so that rows read often are worth keeping in memory.
    """

    names: Sequence[str] | None = None
    label_column: int | None = None
    on_disk: bool = False
    _doubts: tuple[str, ...] = ()
    _inner = False

    @abstractmethod
    def __len__(self) -> int: ...

    @cached_property
    def spec(self) -> Mapping[str, Spec]:
        """The shape and dtype of one row of each source."""
        if type(self).read is Dataset.read:
            raise TypeError(f"{type(self).__name__} has no rows to give. Define read(rows).")
        first = self._through_read(np.zeros(1, np.int64))
        return {source: Spec.of(array) for source, array in first.items()}

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(self.spec)

    def read(self, rows: ArrayLike, sources: Iterable[str] | None = None) -> Batch:
        """Return fresh arrays of `rows`, which may come in any order and repeat."""
        rows = checked_rows(rows, len(self))
        self.check()
        return self._open({source: source for source in self._known(sources)})(rows)

    def reader(self, wanted: Mapping[str, str]) -> Reader:
        """Return a function that reads valid int64 rows into `{name: source's rows}`, unchecked.

        Streams call this once for a loop. The function is thread-safe, and serves this process.
        """
        self._known(wanted.values())
        if type(self).read is Dataset.read:
            return self._open(wanted)

        targets_alone = set(wanted.values()) == {"targets"} and hasattr(self, "read_targets")

        def read(rows: Rows) -> Batch:
            batch = self._through_read(rows, targets_alone)
            for source in batch.keys() & self.spec.keys():
                if not (row := self.spec[source]).ragged and is_ragged(batch[source]):
                    raise ValueError(
                        f"{type(self).__name__}.read gave rows of {source!r} that differ in shape, "
                        f"but its spec, by default from row 0, is {row}. Return such rows as "
                        "np.fromiter(arrays, dtype=object), however many are asked for."
                    )
            return {name: batch[source] for name, source in wanted.items()}

        return read

    def _through_read(self, rows: Rows, targets_alone: bool = False) -> Batch:
        """Call a subclass's own `read`, and hold what it returns to the rules of a batch."""
        if not len(rows):  # `np.stack`, which most such methods end with, needs a row.
            return emptied(self._through_read(np.zeros(1, np.int64), targets_alone))
        own: Any = self
        found = {"targets": own.read_targets(rows)} if targets_alone else own.read(rows)
        if not isinstance(found, Mapping):
            raise TypeError(
                f"{type(self).__name__}.read returned a {type(found).__name__}, not a dict of "
                "sources. Return one like {'features': X[rows], 'targets': y[rows]}."
            )
        batch = {}
        for source, values in found.items():
            array = as_array(values, [str, bytes])
            if array.shape[:1] != rows.shape:
                raise ValueError(
                    f"{type(self).__name__}.read gave {source!r} the shape {array.shape} for "
                    f"{len(rows)} rows. Return one entry for each row asked for, repeats included."
                )
            # The objects in a batch, such as ragged rows, are usually the dataset's own.
            is_fit = array.flags.carray and array.dtype.isnative and array.dtype != object
            batch[source] = array if is_fit else fresh(array)
        return batch

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        """Make the reader. The library's own datasets define this in place of `read`."""
        raise NotImplementedError

    def split(self, name: str) -> "Dataset":
        """Open another split of the same data, such as `"valid"`, with the same options."""
        raise ValueError(
            f"This {type(self).__name__} was not opened from data with splits, so it has no "
            f"{name!r}. Call split on what open_dataset returned for a file or a folder."
        )

    def _siblings(self) -> tuple[str, ...]:
        return ()

    def check(self) -> None:  # noqa: B027
        """Raise `OSError` if a file behind the dataset has changed since it was opened."""

    def blocks(self, sources: Iterable[str] | None = None) -> Iterator[Batch]:
        """Yield all rows in order, a few megabytes at a time."""
        sources = self._known(sources)
        size = self.row_bytes(sources)
        count = _RAGGED_BLOCK_ROWS if size is None else max(1, _BLOCK_BYTES // (size + 8))
        read = self.reader({source: source for source in sources})
        for start in range(0, len(self), count):
            self.check()
            yield read(np.arange(start, min(start + count, len(self)), dtype=np.int64))

    def whole(self, source: str) -> Array:
        """Return all rows of one source, such as the labels. Treat the result as read-only."""
        spec = self.spec[self._known([source])[0]]
        parts = [block[source] for block in self.blocks([source])]
        if not parts:
            return no_rows(spec)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def row_bytes(self, sources: Iterable[str] | None = None) -> int | None:
        """The size of one row of `sources`, or `None` where it varies."""
        sizes = [self.spec[source].nbytes for source in self._known(sources)]
        return None if None in sizes else sum(size or 0 for size in sizes)

    def storage(self, source: str) -> str:
        """Say how `source` is read and why, in a phrase for the report."""
        return f"read by {type(self).__name__}"

    def stored_column(self, source: str) -> Column:
        """Return `source` on its own, to ask it where and how its rows are stored."""
        return SourceColumn(self, source)

    def _known(self, sources: Iterable[str] | None) -> tuple[str, ...]:
        if sources is None:
            return self.sources
        sources = (sources,) if isinstance(sources, str) else tuple(sources)
        for source in sources:
            if source not in self.spec:
                raise unknown_name("source", source, self.spec, "the dataset")
        return sources

    def __repr__(self) -> str:
        sources = "; ".join(f"{source} {spec}" for source, spec in self.spec.items())
        ours = type(self).__module__.startswith("streams.")  # Its name tells a user nothing.
        return f"<{'Dataset' if ours else type(self).__name__} of {len(self):,} rows: {sources}>"


class SourceColumn(Recipe, Column):
    """One source of any dataset, which in the end is read from `parts`."""

    def __init__(self, dataset: Dataset, source: str, parts: Iterable[Column] = ()) -> None:
        self.dataset, self.source, self.parts = dataset, source, tuple(parts)
        self.spec, self.storage = dataset.spec[source], dataset.storage(source)

    def __len__(self) -> int:
        return len(self.dataset)

    def open(self) -> Take:
        read = self.dataset.reader({"rows": self.source})
        return lambda rows: read(rows)["rows"]

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return id(self.dataset), rows


def doubts_about(dataset: Dataset) -> tuple[str, ...]:
    """The warnings that opening `dataset` gave, which a report repeats."""
    return dataset._doubts


def sibling_splits(dataset: Dataset) -> tuple[str, ...]:
    """The other splits that `dataset.split` can open."""
    return dataset._siblings()


def joins_inner(dataset: Dataset) -> bool:
    """Whether `dataset` was opened with `join="inner"`."""
    return dataset._inner


def inputs_of(dataset: Dataset) -> list[str]:
    """The sources that an unlabeled row may show."""
    return [source for source in dataset.sources if source not in truth_in(dataset.spec)]


def checked_rows(rows: ArrayLike, length: int | None = None, name: str = "rows") -> Rows:
    """Return `rows` as 1-D int64 row numbers below `length`, or say what is wrong with them."""
    array = (
        np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else np.asarray(rows)
    )
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must be a flat list of whole row numbers, but has shape {array.shape} and "
            f"dtype {array.dtype}. "
            + ("Pass np.flatnonzero(mask)." if array.dtype == bool else "Pass one like [5, 1, 3].")
        )
    if array.size:
        low, high = array.min(), array.max()
        if low < 0:
            raise ValueError(f"{name} holds row {low}. Row numbers count up from 0.")
        if length is not None and high >= length:
            raise ValueError(
                f"{name} holds row {high}, but the dataset has {length:,} rows. "
                f"Use row numbers below {length}, counted within the split."
            )
    return np.ascontiguousarray(array, dtype=np.int64)
