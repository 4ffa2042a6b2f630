"""Datasets of arrays in memory."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets.column import Column, Take
from streams.datasets.columnar import ColumnDataset
from streams.datasets.names import pandas_index
from streams.datasets.sparse import MatrixColumn, is_sparse
from streams.errors import listed, warn
from streams.settings import memory_budget
from streams.spec import Array, Batch, Rows, Spec, as_array, fresh, is_ragged, native, ragged


class ArrayColumn(Recipe, Column):
    """An array, or a list of rows that may differ in shape. `source` names it in messages."""

    storage = "in memory"

    def __init__(self, values: Any, source: str = "features") -> None:
        values, headings = _columns_alike(values, source)
        self.array = as_array(values, [str, bytes])
        if not self.array.ndim:
            raise TypeError(
                f"Source {source!r} is a {type(values).__name__}, which NumPy doesn't read as "
                "rows. Pass a dense array, or a list with one entry for each example."
            )
        if is_ragged(self.array):
            self.array = _with_empty_rows_shaped(self.array)
        spec = _ragged_spec(self.array, source) if is_ragged(self.array) else Spec.of(self.array)
        headings = _headings(values) if self.array.ndim == 2 else headings
        self.spec = replace(spec, columns=headings)

    def __len__(self) -> int:
        return len(self.array)

    def open(self) -> Take:
        array, dtype = self.array, self.spec.dtype
        if self.spec.ragged:
            return lambda rows: ragged(np.array(row, dtype, order="C") for row in array[rows])
        take = gathering(array)
        return (lambda rows: fresh(take(rows))) if array.dtype == object else take

    def view(self) -> Array | None:
        """All rows, without a copy, unless they are objects."""
        return None if self.array.dtype.hasobject else self.array

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        owner = array = self.array
        if not (array.size and array.strides[0]):
            return super().address(rows)
        while isinstance(owner.base, np.ndarray):  # Slices of one array share their rows.
            owner = owner.base
        return id(owner), rows * array.strides[0] + array.ctypes.data

    def lengths(self) -> Array | None:
        return np.fromiter(map(len, self.array), np.int64) if self.spec.ragged else None

    def shapes(self) -> Array | None:
        return np.array([np.shape(row) for row in self.array]) if self.spec.ragged else None

    def in_place(self) -> Any:
        return self.array.__getitem__ if self.spec.ragged else self.array

    def _arguments(self) -> dict[str, Any]:
        return {"values": self.array}


class ArrayDataset(ColumnDataset):
    """A dataset of `{source: array}`, with one row of each array for each example.

    The arrays are not copied, so leave them unchanged. A list of rows of different shapes is a
    ragged source. In a masked array of targets, the masked rows have no label; a batch that shows
    such a row holds the value under its mask. A data frame's columns keep their names. A SciPy
    sparse matrix stays sparse until a batch is made.
    """

    _learned, _derived = ("spec",), ("columns", "title")

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        if not isinstance(arrays, Mapping) or not all(isinstance(key, str) for key in arrays):
            raise TypeError(
                f"ArrayDataset needs a mapping from names to arrays, not this "
                f"{type(arrays).__name__}. Pass {{'features': X, 'targets': y}}."
            )
        values = dict(arrays)
        columns = {source: column_of(array, source) for source, array in values.items()}
        super().__init__(columns, "the arrays")
        _warn_of_other_orders(values)
        self._whole = {
            source: column.array
            if isinstance(column, ArrayColumn) and not np.ma.isMaskedArray(values[source])
            else values[source]
            for source, column in columns.items()
        }

    def whole(self, source: str) -> Array:
        if is_sparse(values := self._whole[self._known([source])[0]]):
            return super().whole(source)
        view = values.view()
        view.flags.writeable = False
        return view

    def _arguments(self) -> dict[str, Any]:
        return {"arrays": self._whole}


def column_of(values: Any, source: str = "features") -> Column:
    """Return the column of an array, a list of rows or a SciPy sparse matrix."""
    if not is_sparse(values):
        _warn_if_read_whole(values, source)
        return ArrayColumn(values, source)
    if values.ndim > 2:
        raise TypeError(
            f"Source {source!r} is a sparse array of the shape {values.shape}. Give it flat rows, "
            f"with .reshape({values.shape[0]}, -1)."
        )
    return MatrixColumn(values) if values.ndim == 2 else ArrayColumn(values.toarray(), source)


def in_memory(blocks: Iterable[Batch]) -> ArrayDataset:
    """Return the rows of `blocks`, of which there must be one at least, end to end."""
    held = list(blocks)
    return ArrayDataset({name: np.concatenate([block[name] for block in held]) for name in held[0]})


def gathering(array: Array) -> Take:
    """Return the quickest function that copies rows out of `array`, in native byte order."""
    dtype, row_shape = array.dtype, array.shape[1:]
    wanted = native(dtype)
    # `take` would copy the whole of a strided or misaligned array for every batch.
    if array.flags.c_contiguous and array.flags.aligned and dtype.isnative:
        take = array.take
        return lambda rows: take(rows, 0)
    if not array.flags.c_contiguous or not array.size or dtype.hasobject:
        return lambda rows: np.ascontiguousarray(array[rows], wanted)
    take_bytes = array.reshape(len(array), -1).view(np.uint8).take
    if dtype.isnative:
        return lambda rows: np.ndarray((len(rows), *row_shape), dtype, take_bytes(rows, 0))
    return lambda rows: take_bytes(rows, 0).view(dtype).reshape(-1, *row_shape).astype(wanted)


class Held:
    """The take of `rows` that have been fetched, of which the first has the number `start`."""

    def __init__(self, start: int, rows: Array) -> None:
        self.start, self.rows = start, rows

    def __call__(self, wanted: Rows) -> Array:
        rows = gathering(self.rows)(wanted - self.start)
        return fresh(rows) if rows.dtype.hasobject else rows

    def is_just(self, wanted: Rows) -> bool:
        """Whether it holds those rows, in that order, and no others."""
        count = len(self.rows)  # Held labels may be a whole column.
        return len(wanted) == count and np.array_equal(wanted, self.start + np.arange(count))


def _headings(table: Any) -> tuple[str, ...]:
    """The names of the columns of a data frame or an Arrow table."""
    return tuple(map(str, getattr(table, "column_names", getattr(table, "columns", ()))))


def _columns_alike(values: Any, source: str) -> tuple[Any, tuple[str, ...]]:
    """Rows that are frames get the first one's order of columns, whose names come with them."""
    if not isinstance(values, list | tuple) or not values or not (first := _headings(values[0])):
        return values, ()
    rows = list(values)
    for number, own in enumerate(map(_headings, values)):
        if own in ((), first):
            continue
        if sorted(own) != sorted(first) or len(set(own)) < len(own):
            raise ValueError(
                f"Row {number} of {source!r} has the columns {listed(own, 10)}, but row 0 has "
                f"{listed(first, 10)}. Give all the same names, or pass frame.to_numpy() to pair "
                "them by position."
            )
        rows[number] = np.asarray(rows[number])[:, [own.index(name) for name in first]]
    return rows, first


def _warn_if_read_whole(values: Any, source: str) -> None:
    """An array of h5py, zarr or dask holds no rows until NumPy asks for them all."""
    is_lazy = isinstance(getattr(values, "chunks", None), tuple) or hasattr(values, "read_direct")
    if is_lazy and values.nbytes > memory_budget():
        warn(
            f"Source {source!r} is read whole, since it is given in a mapping. That takes "
            f"{int(values.nbytes) >> 20:,} MB, and the memory budget is {memory_budget() >> 20:,} "
            "MB. Pass its file or store, with sources= if need be, to read it where it lies."
        )


def _warn_of_other_orders(values: Mapping[str, Any]) -> None:
    """Rows pair by position, which pandas' indexes may contradict."""
    indexes = [(s, index) for s, v in values.items() if (index := pandas_index(v)) is not None]
    for (first, one), (second, other) in pairwise(indexes):
        if not one.equals(other) and one.is_unique and other.is_unique and one.isin(other).all():
            warn(
                f"The indexes of {first!r} and {second!r} name the same rows in different orders, "
                "and rows are paired by position. Order one by the other, as in y.loc[X.index], "
                "or pass y.to_numpy() if the order is right."
            )


def _with_empty_rows_shaped(rows: Array) -> Array:
    """`[]` cannot say that it is no rows of four numbers, as for an image without boxes."""
    inner = next((row.shape[1:] for row in rows if row.ndim > 1), ())
    return ragged(row.reshape(0, *inner) if row.shape == (0,) else row for row in rows)


def _ragged_spec(array: Array, source: str) -> Spec:
    shapes = {np.shape(row) for row in array}
    if len({len(shape) for shape in shapes}) > 1:
        raise ValueError(
            f"The rows of source {source!r} differ in their number of axes, from "
            f"{min(shapes, key=len)} to {max(shapes, key=len)}. Give every row the same axes."
        )
    shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    return Spec(shape if None in shape else [None] * len(shape), array[0].dtype)
