"""Columns made from the rows of other columns."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from streams.datasets.column import Column, Extents, Take
from streams.datasets.extents import picked
from streams.datasets.passes import in_order, taken_in_order
from streams.datasets.sparse import PickedRows, SparseRows, sparse_rows
from streams.spec import Array, Rows, Spec, native, ragged, text


class Derived(Column):
    """`convert(*batches)` of the same rows of `parts`. `convert` must pickle."""

    def __init__(self, parts: Sequence[Column], convert: Callable[..., Array], spec: Spec) -> None:
        self.parts = tuple(parts)
        self.convert = convert
        self.spec = spec
        self.storage = parts[0].storage

    def __len__(self) -> int:
        return len(self.parts[0])

    def open(self) -> Take:
        takes, convert = [part.open() for part in self.parts], self.convert
        return lambda rows: convert(*[take(rows) for take in takes])

    def beneath(self, rows: Rows) -> Rows:
        return rows

    def extents(self) -> Extents | None:
        return self.parts[0].extents()

    def fetched(self, start: int, stop: int) -> Take:
        takes, convert = [part.fetched(start, stop) for part in self.parts], self.convert
        return lambda rows: convert(*[take(rows) for take in takes])

    def labeled(self) -> Array | None:
        return None if self.parts[1:] else self.parts[0].labeled()

    def scan(self) -> Iterator[Array]:
        if self.parts[1:]:
            return taken_in_order(self)
        return map(self.convert, in_order(self.parts[0]))

    def sparse(self) -> SparseRows | None:
        """The rows stay sparse if `convert` can convert sparse rows, with its method `sparse`."""
        rows = sparse_rows(self.parts[0]) if hasattr(self.convert, "sparse") else None
        return None if rows is None else self.convert.sparse(rows)  # type: ignore[attr-defined]


class Picked(Column):
    """The listed `rows` of `base`, numbered from 0."""

    def __init__(self, base: Column, rows: Rows) -> None:
        self.parts = (base,)
        self.rows = rows
        self.spec = base.spec
        self.storage = base.storage

    def __len__(self) -> int:
        return len(self.rows)

    def open(self) -> Take:
        take, pick = self.parts[0].open(), self.rows.take
        return lambda rows: take(pick(rows))

    def beneath(self, rows: Rows) -> Rows:
        return self.rows[rows]

    def extents(self) -> Extents | None:
        found = self.parts[0].extents() if _ascend(self.rows) else None
        return found and picked(found, self.rows)

    def fetched(self, start: int, stop: int) -> Take:
        if not _ascend(own := self.rows[start:stop]):
            return super().fetched(start, stop)
        take, pick = self.parts[0].fetched(int(own[0]), int(own[-1]) + 1), self.rows.take
        return lambda rows: take(pick(rows))

    def sparse(self) -> SparseRows | None:
        rows = sparse_rows(self.parts[0])
        return None if rows is None else PickedRows(rows, self.rows)

    def lengths(self) -> Array | None:
        lengths = self.parts[0].lengths()
        return None if lengths is None else lengths[self.rows]

    def shapes(self) -> Array | None:
        shapes = self.parts[0].shapes()
        return None if shapes is None else shapes[self.rows]

    def labeled(self) -> Array | None:
        labeled = self.parts[0].labeled()
        return None if labeled is None else labeled[self.rows]

    def in_place(self) -> Any:
        if (rows := self.parts[0].in_place()) is None:
            return None
        row = rows if callable(rows) else rows.__getitem__
        return lambda number: row(self.rows[number])


class Unflattened(Derived):
    """Ragged rows from flat ones, and from the column of their shapes if there is a second part."""

    def __init__(self, parts: Sequence[Column], title: str, spec: Spec) -> None:
        super().__init__(parts, partial(unflattened, title, spec.dtype), spec)

    def lengths(self) -> Array | None:
        shapes = self.shapes()
        return None if shapes is None else shapes[:, self.spec.shape.index(None)]

    def shapes(self) -> Array | None:
        return self.parts[1].open()(np.arange(len(self))) if self.parts[1:] else None


def _ascend(rows: Rows) -> bool:
    return len(rows) > 0 and bool((rows[1:] >= rows[:-1]).all())


def field_of(name: str, records: Array) -> Array:
    """One field of a table's rows."""
    return np.ascontiguousarray(records[name], native(records[name].dtype))


def cast_to(dtype: np.dtype, batch: Array) -> Array:
    """`batch` as `dtype`."""
    return batch.astype(dtype, copy=False)


def as_text(strings: Array) -> Array:
    """Strings of any length as `str`, where h5py gives bytes."""
    return np.fromiter(map(text, strings.flat), object, strings.size).reshape(strings.shape)


def side_by_side(*columns: Array) -> Array:
    """Columns of numbers, or blocks of them, as one table."""
    return np.column_stack(columns)


def rows_reversed(batch: Array) -> Array:
    """Each row with its axes in the opposite order."""
    return np.ascontiguousarray(batch.transpose(0, *range(batch.ndim - 1, 0, -1)))


def masked_as(missing: object, dtype: np.dtype, values: Array, mask: Array) -> Array:
    """`values` as `dtype`, with `missing` where `mask` is set."""
    values = values.astype(dtype, copy=False)
    values[mask.astype(bool)] = missing
    return values


def unflattened(title: str, dtype: np.dtype, flat: Array, shapes: Array | None = None) -> Array:
    """Ragged rows, each a copy, in the `shapes` that Fuel's format keeps beside them."""
    if shapes is None:
        return ragged(np.array(row, dtype) for row in flat)
    pairs = list(zip(flat, shapes.tolist(), strict=True))
    for row, shape in pairs:
        if row.size != math.prod(shape):
            raise ValueError(
                f"A row of {title} holds {row.size} values, but its stored shape is "
                f"{tuple(shape)}. Mend the file's 'shapes' scale."
            )
    return ragged(np.array(row, dtype).reshape(shape) for row, shape in pairs)
