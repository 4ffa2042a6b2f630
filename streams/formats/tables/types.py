"""Arrow's types as a table's fields, and its arrays as blocks."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from streams.errors import require
from streams.formats.tables.table import IMAGES, SOUNDS, Coded, Field, Values
from streams.spec import Array, ragged

pa = require("pyarrow", "Reading Parquet, Arrow and JSON Lines")

OF_NUMBERS = "categories of numbers"
"""The `what` of a category whose column holds its values, and not their codes."""

_FILES = {"Audio": SOUNDS, "Image": IMAGES}
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def field_of(kind: Any, feature: Any = None) -> Field:
    """The field of an Arrow type, given what Hugging Face has noted of the column, if anything."""
    feature = feature if isinstance(feature, Mapping) else {}
    noted = feature.get("_type")
    if isinstance(kind, pa.FixedShapeTensorType):
        if kind.permutation and kind.permutation != sorted(kind.permutation):
            return Field("other", what="tensors with permuted axes")
        return replace(field_of(kind.storage_type), shape=tuple(kind.shape))
    if isinstance(kind, pa.BaseExtensionType):
        return field_of(kind.storage_type, feature)
    if noted == "ClassLabel" and pa.types.is_integer(kind) and feature.get("names"):
        return Field("category", classes=tuple(map(str, feature["names"])))
    if noted in _FILES and pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        rate, mode = feature.get("sampling_rate"), feature.get("mode")
        return Field("file", rate=rate, mode=mode, what=_FILES[noted])
    if isinstance(kind, _LISTS):
        return _list_of(kind, feature.get("feature"))
    if pa.types.is_null(kind):
        return Field("empty")
    if pa.types.is_dictionary(kind):
        return Field("category")
    if kind in _TEXT:
        return Field("text")
    if kind in _BYTES or (pa.types.is_fixed_size_binary(kind) and not pa.types.is_decimal(kind)):
        return Field("bytes")
    if pa.types.is_decimal(kind):
        return Field("number", np.dtype(np.float64))
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return Field("date", np.dtype(f"M8[{getattr(kind, 'unit', 'D')}]"))
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        return Field("date", np.dtype(f"m8[{kind.unit}]"))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return Field("number", np.dtype(kind.to_pandas_dtype()))
    return Field("other", what="records" if pa.types.is_struct(kind) else str(kind)[:40])


def _list_of(kind: Any, feature: Any) -> Field:
    item = field_of(kind.value_type, feature)
    if item.kind == "category" and item.classes:
        return Field("list", np.dtype(kind.value_type.to_pandas_dtype()), classes=item.classes)
    if item.kind == "empty":
        return Field("list", np.dtype(bool))  # It gives way to the type of any other part.
    if item.kind not in ("number", "text", "list") or pa.types.is_decimal(kind.value_type):
        return Field("other", what=f"lists of {item.what or kind.value_type}")
    inner = item.shape if item.kind == "list" else ()
    is_fixed = isinstance(kind, pa.FixedSizeListType) and inner is not None
    shape = (kind.list_size, *(inner or ())) if is_fixed else None
    return Field("list", item.dtype, classes=item.classes, shape=shape)


def values_of(array: Any, field: Field) -> Values:
    """A block of `field` from an Arrow array. Raises `ValueError` with the bare cause."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if field.kind in ("text", "category"):
        return _coded(array, field)
    if field.kind == "list":
        rows = _lists(array)
        if field.shape is None or None in field.shape:
            return rows
        if rows.ndim > 1:
            return rows.reshape(len(rows), *field.shape)  # type: ignore[arg-type]
        return ragged(row if row is None else row.reshape(field.shape) for row in rows)
    if field.kind == "file":
        return ragged(map(_file, array.to_pylist()))
    if field.kind == "bytes":
        return ragged(array.to_pylist())
    if pa.types.is_time(array.type):
        ticks = array.cast(pa.int32() if array.type.bit_width == 32 else pa.int64())
        array = ticks.cast(pa.int64()).cast(pa.duration(array.type.unit))
    elif pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    if array.null_count and field.dtype.kind in "biu":
        filled = array.fill_null(field.dtype.type(0).item())
        return np.ma.masked_array(_numpy(filled), _numpy(array.is_null()))
    return _numpy(array).astype(field.dtype, copy=False)


def _numpy(array: Any) -> Array:
    return array.to_numpy(zero_copy_only=False)


def _coded(array: Any, field: Field) -> Coded:
    if pa.types.is_integer(array.type) and field.classes and field.what != OF_NUMBERS:
        codes = _numpy(array.cast(pa.int64()).fill_null(-1))
        if codes.max() >= len(field.classes):
            raise ValueError(f"it has the code {codes.max()}, but {len(field.classes)} classes")
        return Coded(np.maximum(codes, -1), field.classes)
    if array.type == pa.string_view():
        array = array.cast(pa.large_string())
    array = array.dictionary_encode()
    words = [word if word is None else str(word) for word in array.dictionary.to_pylist()]
    return Coded(_numpy(array.indices.cast(pa.int32()).fill_null(-1)), words)


def _lists(array: Any) -> Array:
    """A dense array, or where lists are missing or differ in length, an object array of them."""
    items = array.flatten()
    is_nested = isinstance(items.type, _LISTS)
    values = _lists(items) if is_nested else _numpy(items)
    if values.dtype == object and not is_nested and items.null_count:
        values = _with_gaps(items, values)
    lengths = _numpy(array.value_lengths().fill_null(0))
    is_uneven = is_nested and values.ndim == 1
    if len(array) and not (array.null_count or is_uneven or np.ptp(lengths)):
        return values.reshape(len(array), lengths[0], *values.shape[1:])
    rows = (values[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()]))
    found = ragged(map(_stacked, rows) if is_uneven else rows)
    found[_numpy(array.is_null())] = None
    return found


def _with_gaps(items: Any, values: Array) -> Array:
    if items.type in _TEXT:
        return np.where(_numpy(items.is_null()), "", values)
    return values.astype(np.float64)


def _stacked(lists: Array) -> Array:
    if any(row is None or row.shape != lists[0].shape for row in lists):
        raise ValueError("the lists within one row differ in length")
    return np.stack(list(lists)) if len(lists) else np.zeros((0, 0))


def _file(record: Mapping[str, Any] | None) -> bytes | None:
    """Hugging Face keeps a file's bytes, or else only its path."""
    if record is None or record["bytes"] is not None:
        return record and record["bytes"]  # type: ignore[return-value]
    if not os.path.isfile(path := record.get("path") or ""):
        raise ValueError(f"a row is kept only as the path {path!r}, where there is no file")
    return Path(path).read_bytes()
