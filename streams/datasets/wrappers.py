"""Datasets made of other datasets, without a copy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe, changed
from streams.datasets.base import Dataset, Reader, SourceColumn, checked_rows
from streams.datasets.column import Column
from streams.datasets.columnar import ColumnDataset
from streams.datasets.derived import Derived, Picked, cast_to
from streams.errors import NeedsOption, Option, listed
from streams.spec import Array, Batch, Rows, enum_names


class Wrapper(Recipe, Dataset):
    """The rows of `base`, passed on unchanged until a subclass says otherwise."""

    def __init__(self, base: Dataset) -> None:
        self.base = base
        self.spec = base.spec
        self.names = base.names
        self.label_column = base.label_column
        self.on_disk = base.on_disk

    def __len__(self) -> int:
        return len(self.base)

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        return self.base.reader(wanted)

    def check(self) -> None:
        self.base.check()

    def storage(self, source: str) -> str:
        return self.base.storage(source)

    def stored_column(self, source: str) -> Column:
        return self.base.stored_column(source)


class Subset(Wrapper):
    """Some `rows` of `base`, numbered from 0 in the order given, and some of its `sources`.

    As `{new name: its name}`, the sources are renamed too.
    """

    def __init__(
        self, base: Dataset, rows: ArrayLike | None = None, sources: Iterable[str] | None = None
    ) -> None:
        super().__init__(base)
        renamed = isinstance(sources, Mapping)
        known = base._known(sources.values() if isinstance(sources, Mapping) else sources)
        self._sources = dict(zip(sources if sources and renamed else known, known, strict=True))
        self.spec = {name: base.spec[source] for name, source in self._sources.items()}
        if self._sources.get("targets", "targets") != "targets":
            self.label_column = None
        self.rows = None if rows is None else checked_rows(rows, len(base))
        if self.rows is not None and base.names is not None:
            self.names = tuple(base.names[row] for row in self.rows)

    def __len__(self) -> int:
        return len(self.base if self.rows is None else self.rows)

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        read = self.base.reader({name: self._sources[source] for name, source in wanted.items()})
        chosen = self.rows
        return read if chosen is None else lambda rows: read(chosen[rows])

    def whole(self, source: str) -> Array:
        if self.rows is not None and self.on_disk:
            return super().whole(source)
        # Asking the base keeps the mask of a masked array, which reading rows drops.
        values = self.base.whole(self._sources[self._known([source])[0]])
        return values if self.rows is None else values[self.rows]

    def storage(self, source: str) -> str:
        return self.base.storage(self._sources[source])

    def stored_column(self, source: str) -> Column:
        column = self.base.stored_column(self._sources[source])
        return column if self.rows is None else Picked(column, self.rows)

    def _arguments(self) -> dict[str, Any]:
        return {"base": self.base, "rows": self.rows, "sources": self._sources}


class Joined(Wrapper):
    """`base` with the sources of `extra` beside its own, or in their place."""

    def __init__(self, base: Dataset, extra: Dataset) -> None:
        super().__init__(base)
        if len(extra) != len(base):
            raise ValueError(
                f"Sources of {len(extra):,} rows cannot join a dataset of {len(base):,}. "
                "Give them one row for each example."
            )
        self.extra = extra
        self.spec = {**base.spec, **extra.spec}

    def _owner(self, source: str) -> Dataset:
        return self.extra if source in self.extra.spec else self.base

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        added = {name: source for name, source in wanted.items() if source in self.extra.spec}
        own = {name: source for name, source in wanted.items() if name not in added}
        readers = [part.reader(its) for part, its in ((self.base, own), (self.extra, added)) if its]

        def read(rows: Rows) -> Batch:
            found = {name: array for reader in readers for name, array in reader(rows).items()}
            return {name: found[name] for name in wanted}

        return read

    def whole(self, source: str) -> Array:
        return self._owner(source).whole(source)

    def check(self) -> None:
        self.base.check()
        self.extra.check()

    def storage(self, source: str) -> str:
        return self._owner(source).storage(source)

    def stored_column(self, source: str) -> Column:
        return self._owner(source).stored_column(source)


class Concatenated(Recipe, Dataset):
    """The rows of several datasets with the same sources, one after another."""

    def __init__(self, parts: Sequence[Dataset], titles: Sequence[str] | None = None) -> None:
        """`titles` name the parts in messages."""
        titles = titles or [f"dataset {number}" for number in range(len(parts))]
        self.parts = tuple(parts)
        self.spec = parts[0].spec
        for title, part in zip(titles, parts, strict=True):
            self._check_alike(titles[0], title, part)
        self.on_disk = any(part.on_disk for part in parts)
        self.label_column = parts[0].label_column
        self._starts = np.cumsum([0, *map(len, parts)])

    def _check_alike(self, first: str, title: str, part: Dataset) -> None:
        if set(part.spec) != set(self.spec):
            raise NeedsOption(
                f"{title} has the sources {listed(part.spec)}, but {first} has "
                f"{listed(self.spec)}. Pick the ones they share with ",
                Option("sources"),
                ".",
            )
        for source, spec in self.spec.items():
            other = part.spec[source]
            if (other.shape, other.dtype) != (spec.shape, spec.dtype):
                raise ValueError(
                    f"A row of {source!r} is {other} in {title}, but {spec} in {first}. "
                    "Datasets that are read as one need the same shapes and dtypes."
                )
            if other.class_names != spec.class_names:
                raise ValueError(
                    f"The codes of {source!r} stand for {listed(other.class_names)} in {title}, "
                    f"but for {listed(spec.class_names)} in {first}. Store them with one coding."
                )

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        def read(rows: Rows) -> Batch:
            owners = np.searchsorted(self._starts[:-1], rows, side="right") - 1
            batch: Batch = {}
            for owner in np.unique(owners) if len(rows) else [0]:
                places = np.flatnonzero(owners == owner)
                # Opened for this read alone: there may be more files than descriptors.
                part = self.parts[owner].reader(wanted)(rows[places] - self._starts[owner])
                for name, array in part.items():
                    if name not in batch:
                        batch[name] = np.empty((len(rows), *array.shape[1:]), array.dtype)
                    batch[name][places] = array
            return batch

        return read

    def check(self) -> None:
        for part in self.parts:
            part.check()

    def storage(self, source: str) -> str:
        return "; ".join(dict.fromkeys(part.storage(source) for part in self.parts))

    def stored_column(self, source: str) -> Column:
        return SourceColumn(self, source, (part.stored_column(source) for part in self.parts))

    def _arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}


def end_to_end(parts: Sequence[ColumnDataset]) -> Dataset:
    """Return the rows of several files or splits in turn. Their values may differ in width."""
    if len(parts) == 1:
        return parts[0]
    widest = {source: _widest(source, parts) for source in parts[0].spec}
    widened = []
    for part in parts:
        columns = {source: _widened(c, widest.get(source)) for source, c in part.columns.items()}
        spec = {source: column.spec for source, column in columns.items()}
        widened.append(changed(part, columns=columns, spec=spec))
    return Concatenated(widened, [part.title for part in parts])


def _widest(source: str, parts: Sequence[ColumnDataset]) -> np.dtype[Any] | None:
    """The dtype that holds `source` in all parts, where they differ in nothing but their width."""
    dtypes = {part.title: part.spec[source].dtype for part in parts if source in part.spec}
    expected = enum_names(dtypes[parts[0].title])
    for title, dtype in dtypes.items():  # To NumPy, enums of different names are the same dtype.
        if expected and (found := enum_names(dtype)) and found != expected:
            raise ValueError(
                f"The codes of {source!r} are {found} in {title}, but {expected} in "
                f"{parts[0].title}. Store them with one coding."
            )
    # Pixels of 8 and 16 bits differ in their scale too.
    kinds = {dtype.kind for dtype in dtypes.values()}
    if len(kinds) == 1 and kinds <= set("Sfiu" if source == "targets" else "Sf"):
        return max(dtypes.values(), key=lambda dtype: dtype.itemsize)
    return None


def _widened(column: Column, dtype: np.dtype[Any] | None) -> Column:
    if dtype is None or column.spec.dtype == dtype or column.spec.ragged:
        return column
    return Derived([column], partial(cast_to, dtype), replace(column.spec, dtype=dtype))
