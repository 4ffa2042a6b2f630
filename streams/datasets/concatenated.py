"""The rows of several datasets, one after another."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import numpy as np

from streams.compat import Recipe
from streams.datasets.arrays import Held
from streams.datasets.base import Dataset, Reader, SourceColumn
from streams.datasets.column import Column, Extents, Take
from streams.datasets.columnar import ColumnDataset
from streams.datasets.extents import extents_in, joined
from streams.datasets.names import chained
from streams.datasets.passes import in_order
from streams.datasets.sharing import concurrently
from streams.datasets.sparse import Chained, SparseRows, Sparsified, sparse_rows
from streams.errors import NeedsOption, Option, listed
from streams.spec import Array, Batch, Rows

# Asking a part for some rows costs as much as copying this many one by one.
_ROWS_WORTH_A_GATHER = 32


@runtime_checkable
class Viewable(Protocol):
    """A column that may have all its rows at hand as one array."""

    def view(self) -> Array | None: ...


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
        self.names = chained([part.names for part in parts])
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
        starts, inner = self._starts, self._starts[1:-1]
        views = {name: self._views_of(source) for name, source in wanted.items()}
        viewed = [(name, own, self.spec[wanted[name]].dtype) for name, own in views.items() if own]
        sparse = {name: take for name, s in wanted.items() if (take := self._sparse_take(s))}
        dense = {name: source for name, source in wanted.items() if name not in sparse}
        others = {name: source for name, source in dense.items() if not views[name]}

        def read(rows: Rows) -> Batch:
            owners = inner.searchsorted(rows, "right")
            places = rows - starts[owners]
            if not viewed or not 0 < len(rows) < _ROWS_WORTH_A_GATHER * len(self.parts):
                batch = self._by_part(dense, owners, places) if dense else {}
            else:
                pairs = list(zip(owners.tolist(), places.tolist(), strict=True))
                batch = self._by_part(others, owners, places) if others else {}
                for name, arrays, dtype in viewed:
                    batch[name] = np.array([arrays[owner][place] for owner, place in pairs], dtype)
            for name, take in sparse.items():
                batch[name] = take(rows)
            return {name: batch[name] for name in wanted}

        return read

    def _by_part(self, wanted: Mapping[str, str], owners: Rows, places: Rows) -> Batch:
        """Read the `places` of each part together."""
        order = np.argsort(owners, kind="stable")
        edges = np.flatnonzero(np.diff(owners[order])) + 1
        batch: Batch = {}

        def read(slots: Rows) -> tuple[Rows, Batch]:
            # Opened for this read alone: there may be more files than descriptors.
            part = self.parts[owners[slots[0]] if len(slots) else 0]
            return slots, part.reader(wanted)(places[slots])

        each: Any = concurrently if self._is_remote else map
        shares = [order[low:high] for low, high in pairwise([0, *edges.tolist(), len(order)])]
        for slots, found in each(read, shares):
            for name, array in found.items():
                if name not in batch:
                    batch[name] = np.empty((len(order), *array.shape[1:]), array.dtype)
                batch[name][slots] = array
        return batch

    @cached_property
    def _is_remote(self) -> bool:
        return any(self.stored_column(source).is_remote() for source in self.spec)

    @cached_property
    def _sparse_takes(self) -> dict[str, Take | None]:
        return {}

    def _sparse_take(self, source: str) -> Take | None:
        """Sparse rows are put together before they are made dense."""
        if source not in self._sparse_takes:
            rows = sparse_rows(self.stored_column(source))
            self._sparse_takes[source] = None if rows is None else rows.open()
        return self._sparse_takes[source]

    @cached_property
    def _views(self) -> dict[str, list[Any]]:
        return {}

    def _views_of(self, source: str) -> list[Any]:
        """The rows of `source` in each part as an array, if every part that has rows offers one."""
        if source not in self._views:
            views: list[Array | None] = []
            for part in self.parts:
                column = part.columns[source] if type(part) is ColumnDataset else None
                views.append(column.view() if isinstance(column, Viewable) else None)
                if views[-1] is None and len(part):
                    views.clear()
                    break
            self._views[source] = views
        return self._views[source]

    def check(self) -> None:
        for part in self.parts:
            part.check()

    def storage(self, source: str) -> str:
        return "; ".join(dict.fromkeys(part.storage(source) for part in self.parts))

    def stored_column(self, source: str) -> Column:
        return ChainedColumn(self, source, (part.stored_column(source) for part in self.parts))

    def _arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}


class ChainedColumn(SourceColumn):
    """One source of a `Concatenated`, whose `parts` follow each other."""

    def scan(self) -> Iterator[Array]:
        return (block for part in self.parts for block in in_order(part))

    def extents(self) -> Extents | None:
        each = [extents_in(part) for part in self.parts if len(part)]
        known = [own for own in each if own is not None]
        return joined(known) if known and len(known) == len(each) else None

    def fetched(self, start: int, stop: int) -> Take:
        starts, takes = self._starts, []
        first, last = starts.searchsorted([start, stop - 1], "right") - 1
        for part, at in zip(self.parts[first : last + 1], starts[first:].tolist(), strict=False):
            if len(part):
                takes.append((at, part.fetched(max(start - at, 0), min(stop - at, len(part)))))
        if len(takes) == 1:
            [(at, take)] = takes
            if isinstance(take, Held):
                return Held(take.start + at, take.rows)
            return lambda rows: take(rows - at)

        def take_of_several(rows: Rows) -> Array:
            owners = np.searchsorted([at for at, _ in takes], rows, "right") - 1
            found = [take(rows[owners == n] - at) for n, (at, take) in enumerate(takes)]
            return np.concatenate(found)[owners.argsort(kind="stable").argsort()]

        return take_of_several

    @cached_property
    def _starts(self) -> Rows:
        return np.cumsum([0, *map(len, self.parts)])

    def sparse(self) -> SparseRows | None:
        found = [sparse_rows(part) for part in self.parts]
        if all(rows is None for rows in found):
            return None
        pairs = zip(self.parts, found, strict=True)
        return Chained([Sparsified(part) if rows is None else rows for part, rows in pairs])

    def shapes(self) -> Array | None:
        each = [part.shapes() for part in self.parts if len(part)]
        known = [shapes for shapes in each if shapes is not None]
        return np.concatenate(known) if known and len(known) == len(each) else None

    def labeled(self) -> Array | None:
        each = [part.labeled() for part in self.parts]
        known = [labeled for labeled in each if labeled is not None]
        return np.concatenate(known) if len(known) == len(each) else None

    def in_place(self) -> Any:
        starts = self._starts

        def row(number: int) -> Any:
            owner = starts.searchsorted(number, "right") - 1
            # Asked for this row alone: there may be more files than descriptors.
            part, place = self.parts[owner], number - starts[owner]
            if (rows := part.in_place()) is None:
                return part.open()(np.array([place]))[0]
            return rows(place) if callable(rows) else rows[place]

        return row
