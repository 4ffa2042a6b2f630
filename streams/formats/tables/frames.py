"""A pandas frame as a table. Only columns that Arrow holds need pyarrow."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from streams.formats.blocks import block_rows
from streams.formats.tables.table import Block, Coded, Field, Table, Values, refuse_repeats
from streams.spec import Array, ragged

Read = Callable[[Any], Any]

_LIST_BLOCK_ROWS = 1024
_NUMBERS = {
    "integer": "Int64",
    "boolean": "boolean",
    **dict.fromkeys(["floating", "mixed-integer-float", "decimal", "integer-na"], "float64"),
}


class FrameTable(Table):
    """The columns of `frame`, which is not copied. An index that only counts names no rows."""

    reason = "a frame is stored by column"

    def __init__(self, title: str, frame: pd.DataFrame) -> None:
        self.title, self.length, self._frame = title, len(frame), frame
        headings = [_heading(column) for column in frame.columns]
        refuse_repeats(headings, self.title)
        series = dict(zip(headings, (column for _, column in frame.items()), strict=True))
        if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
            for level, name in enumerate(frame.index.names):
                name = f"__index_level_{level}__" if name is None or str(name) in series else name
                series[str(name)] = pd.Series(frame.index.get_level_values(level))
                self.index += (str(name),)
        self.fields: dict[str, Field] = {}
        self._slicers: dict[str, Callable[[slice], Values]] = {}
        for name, column in series.items():
            self.fields[name], read = _typed(column)
            # NumPy slices a hundred times as fast as pandas, which counts in a wide frame.
            is_plain = read is pd.Series.to_numpy
            self._slicers[name] = (
                read(column).__getitem__ if is_plain else partial(_part, read, column)
            )

    @property
    def place(self) -> Hashable:
        return id(self._frame)

    def scan(self, columns: Sequence[str]) -> Iterator[Block]:
        step = max(block_rows(8 * len(columns)), _LIST_BLOCK_ROWS)
        if any(self.fields[name].kind in ("list", "bytes") for name in columns):
            step = _LIST_BLOCK_ROWS
        for start in range(0, self.length, step):
            rows = slice(start, start + step)
            yield {name: self._slicers[name](rows) for name in columns}


def _part(read: Read, series: pd.Series, rows: slice) -> Values:
    return read(series.iloc[rows])


def _heading(column: object) -> str:
    return "/".join(filter(None, map(str, column))) if isinstance(column, tuple) else str(column)


def _typed(series: pd.Series) -> tuple[Field, Read]:
    """The type of a column, and what turns a slice of it into a block."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        classes = tuple(map(str, dtype.categories))
        return Field("category", classes=tuple(filter(str.strip, classes))), partial(
            _codes, classes
        )
    if isinstance(dtype, pd.ArrowDtype):
        from streams.formats.tables import types

        field = types.field_of(dtype.pyarrow_dtype)
        return field, lambda rows: types.values_of(rows.array.__arrow_array__(), field)
    if isinstance(dtype, pd.PeriodDtype):
        return _converted(series, lambda rows: rows.dt.start_time)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _converted(series, lambda rows: rows.dt.tz_convert(None))
    if isinstance(dtype, pd.SparseDtype):
        return _converted(series, lambda rows: rows.sparse.to_dense())
    if dtype.kind in "mM":
        return Field("date", dtype), pd.Series.to_numpy
    if dtype.kind in "biuf" and isinstance(dtype, np.dtype):
        return Field("number", dtype, gaps=None if dtype.kind == "f" else False), pd.Series.to_numpy
    if dtype.kind in "biuf":
        return Field("number", dtype.numpy_dtype), _masked
    return _typed_objects(series)


def _typed_objects(series: pd.Series) -> tuple[Field, Read]:
    held = pd.api.types.infer_dtype(series, skipna=True)
    if held == "string":
        return Field("text"), lambda rows: Coded(*_listed(*pd.factorize(rows)))
    given = series.dropna()
    if given.empty:
        return Field("empty"), _objects
    if held == "bytes":
        return Field("bytes"), _objects
    if held in _NUMBERS:
        return _converted(series, lambda rows: pd.Series(_objects(rows)).astype(_NUMBERS[held]))
    if held in ("date", "datetime", "datetime64"):
        return Field("date", np.dtype("M8[us]")), _dates
    kinds = set(map(type, given))
    if kinds <= {list, tuple, np.ndarray}:
        return _typed_lists(given)
    names = sorted(kind.__name__ for kind in kinds)
    return Field("other", what=f"Python's {' and '.join(names[:3])}"), _objects


def _typed_lists(given: pd.Series) -> tuple[Field, Read]:
    try:
        rows = {(row.dtype, row.shape) for row in map(np.asarray, given)}
    except ValueError:  # NumPy refuses lists of lists that differ in length.
        return Field("other", what="uneven lists of lists"), _objects
    dtypes = {dtype for dtype, shape in rows if all(shape)} or {np.dtype(np.float32)}
    if all(dtype.kind in "biuf" for dtype in dtypes):
        dtype = np.result_type(*dtypes)
    elif all(isinstance(item, str) for row in given for item in row):
        dtype = np.dtype(object)
    else:
        return Field("other", what="lists that are not all numbers or all text"), _objects
    return Field("list", dtype), lambda part: ragged(
        row if row is None else np.asarray(row, dtype) for row in _objects(part)
    )


def _converted(series: pd.Series, convert: Callable[[Any], Any]) -> tuple[Field, Read]:
    field, read = _typed(convert(series.iloc[:0]))
    return field, lambda rows: read(convert(rows))


def _codes(classes: Sequence[str], rows: pd.Series) -> Coded:
    return Coded(rows.cat.codes.to_numpy(np.int32), classes)


def _listed(codes: Array, words: Any) -> tuple[Array, list[str]]:
    return codes, words.tolist()


def _dates(rows: pd.Series) -> Array:
    """pandas would count in nanoseconds, which end before the 9999-12-31 that databases hold."""
    dates = (
        d.replace(tzinfo=None) - d.utcoffset() if getattr(d, "tzinfo", None) else d
        for d in _objects(rows)
    )
    return np.array(list(dates), "M8[us]")


def _masked(rows: pd.Series) -> Array:
    dtype = rows.dtype.numpy_dtype
    return np.ma.masked_array(rows.to_numpy(dtype, na_value=dtype.type(0)), rows.isna().to_numpy())


def _objects(rows: pd.Series) -> Array:
    values = rows.to_numpy(object, copy=True)
    values[rows.isna().to_numpy()] = None
    return values
