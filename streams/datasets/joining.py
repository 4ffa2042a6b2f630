"""Making one dataset of the columns of several files or splits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import h5py
import numpy as np

from streams.datasets import Column, ColumnDataset, Concatenated, Dataset
from streams.datasets.derived import Derived, cast_to
from streams.spec import Spec


class Part(NamedTuple):
    """Consecutive rows of a dataset. `label` names them in messages."""

    label: str
    columns: Mapping[str, Column]
    label_column: int | None


def end_to_end(parts: Sequence[Part]) -> Dataset:
    """Return the rows of `parts`, one after another."""
    dtypes: dict[str, list[np.dtype[Any]]] = defaultdict(list)
    for part in parts:
        for source, column in part.columns.items():
            _check_enum(source, parts[0], part)
            dtypes[source].append(column.spec.dtype)
    widest = {source: _widest(source, found) for source, found in dtypes.items()}
    datasets = []
    for part in parts:
        columns = {source: _widened(c, widest[source]) for source, c in part.columns.items()}
        dataset = ColumnDataset(columns, part.label)
        dataset.on_disk = True
        dataset.label_column = part.label_column
        datasets.append(dataset)
    if len(datasets) == 1:
        return datasets[0]
    return Concatenated(datasets, [part.label for part in parts])


def _widest(source: str, dtypes: Sequence[np.dtype[Any]]) -> np.dtype[Any] | None:
    """The dtype that holds all of `dtypes`, where they differ in nothing but their width.

    Pixels of 8 and 16 bits differ in their scale too.
    """
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) == 1 and kinds <= set("Sfiu" if source == "targets" else "Sf"):
        return max(dtypes, key=lambda dtype: dtype.itemsize)
    return None


def _widened(column: Column, dtype: np.dtype[Any] | None) -> Column:
    spec = column.spec
    if dtype is None or spec.dtype == dtype or spec.ragged:
        return column
    wider = Spec(spec.shape, dtype, spec.axes, spec.class_names)
    return Derived([column], partial(cast_to, dtype), wider)


def _check_enum(source: str, first: Part, part: Part) -> None:
    """To NumPy, enums of different names are the same dtype."""
    if source not in first.columns:
        return
    expected, found = (h5py.check_enum_dtype(p.columns[source].spec.dtype) for p in (first, part))
    if expected and found and expected != found:
        raise ValueError(
            f"The codes of {source!r} are {found} in {part.label}, but {expected} in "
            f"{first.label}. Store them with one coding."
        )
