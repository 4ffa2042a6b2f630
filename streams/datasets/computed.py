"""Sources that are computed rather than stored: row numbers, and which rows have a label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets.base import Dataset, Reader
from streams.datasets.column import Column, Take
from streams.datasets.columnar import ColumnDataset
from streams.datasets.wrappers import Joined
from streams.spec import Array, Batch, Rows, Spec, known, ragged


class RowNumbers(Recipe, Column):
    """Each row's number, or its position `among` some ascending rows."""

    spec = Spec((), np.int64)
    storage = "computed"

    def __init__(self, length: int, among: Rows | None) -> None:
        self.length, self.among = length, among

    def __len__(self) -> int:
        return self.length

    def open(self) -> Take:
        if self.among is None or len(self.among) == self.length:
            return np.ndarray.copy
        return self.among.searchsorted


def numbered(dataset: Dataset, source: str, among: Rows | None = None) -> Dataset:
    """Add `source`: each row's number, or its position `among` some ascending rows."""
    return beside(dataset, ColumnDataset({source: RowNumbers(len(dataset), among)}))


def beside(dataset: Dataset, extra: Dataset) -> Dataset:
    """Add the sources of `extra`, refusing to hide one that `dataset` has."""
    if taken := set(dataset.sources) & set(extra.sources):
        raise ValueError(
            f"The dataset has a source called {min(taken)!r}, a name that the loader needs here. "
            "Leave it out, or give it another name, with sources=."
        )
    return Joined(dataset, extra)


class SparseTargets(Recipe, Dataset):
    """`is_labeled` and `targets` for `length` rows, of which only `labeled` have a target.

    `targets` holds those of these rows, in the same ascending order. The others get -1 (so unsigned
    and boolean targets become signed), NaN, empty text, or an empty row where targets are ragged.
    """

    def __init__(self, length: int, labeled: Rows, targets: Dataset) -> None:
        self.length, self.labeled, self.targets = length, labeled, targets
        row = targets.spec["targets"]
        dtype = row.dtype
        if dtype.kind in "ub":
            dtype = np.dtype(np.int64) if dtype.itemsize == 8 else np.promote_types(dtype, np.int8)
        self.spec = {
            "targets": Spec(row.shape, dtype, row.axes, row.class_names),
            "is_labeled": Spec((), bool),
        }

    def __len__(self) -> int:
        return self.length

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        read_known = self.targets.reader({"targets": "targets"})
        blank = _blank(self.spec["targets"].dtype, read_known(np.zeros(1, np.int64))["targets"][0])

        def read(rows: Rows) -> Batch:
            slots = np.minimum(self.labeled.searchsorted(rows), len(self.labeled) - 1)
            is_labeled = self.labeled[slots] == rows
            targets = self._filled(read_known(slots[is_labeled])["targets"], is_labeled, blank)
            found = {"targets": targets, "is_labeled": is_labeled}
            return {name: found[source] for name, source in wanted.items()}

        return read

    def _filled(self, given: Array, is_labeled: Array, blank: object) -> Array:
        row = self.spec["targets"]
        shape = known(row.shape)
        if row.ragged:
            rows = iter(given)
            return ragged(
                next(rows).astype(row.dtype) if has_label else np.full(shape, blank, row.dtype)
                for has_label in is_labeled
            )
        # The text of a user's own dataset may be wider than in the row that gave its spec.
        dtype = np.promote_types(row.dtype, given.dtype) if row.dtype.kind in "US" else row.dtype
        targets = np.full((len(is_labeled), *shape), blank, dtype)
        targets[is_labeled] = given
        return targets

    def check(self) -> None:
        self.targets.check()


def _blank(dtype: np.dtype[Any], example: object) -> object:
    """The value that stands for no label among targets such as `example`."""
    if dtype.kind == "O":
        return example[:0] if isinstance(example, str | bytes) else -1
    return {"i": -1, "f": np.nan, "c": np.nan}.get(dtype.kind, "")
