"""Making one dataset of several files or splits, whose values may differ in their width."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streams.compat import changed
from streams.datasets.base import Dataset
from streams.datasets.column import Column
from streams.datasets.columnar import ColumnDataset
from streams.datasets.derived import Derived, cast_to
from streams.datasets.wrappers import Concatenated
from streams.spec import enum_names


def end_to_end(parts: Sequence[ColumnDataset]) -> Dataset:
    """Return the rows of `parts`, one after another."""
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
