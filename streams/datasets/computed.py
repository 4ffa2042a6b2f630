"""Sources that are computed rather than stored: row numbers, and which rows have a label."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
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


class NoLabels(Recipe, Column):
    """`length` rows of targets like `spec`, none of which is a label."""

    storage = "no labels"

    def __init__(self, length: int, spec: Spec) -> None:
        self.length, self.spec = length, spec

    def __len__(self) -> int:
        return self.length

    def open(self) -> Take:
        shape, dtype = known(self.spec.shape), self.spec.dtype
        return lambda rows: np.full((len(rows), *shape), no_label(dtype), dtype)

    def innermost(self) -> Iterator[Column]:
        return iter(())


def has_blanks(column: Column) -> bool:
    """Whether some rows of `column` stand in for those of a part without it."""
    return isinstance(column, NoLabels) or any(map(has_blanks, column.parts))


class SparseTargets(Recipe, Dataset):
    """`is_labeled`, and the truth of `length` rows, of which only `labeled` show it.

    `targets` holds that of these rows, in the same ascending order. The others get -1 (so unsigned
    and boolean sources become signed), NaN, empty text, or an empty row where a source is ragged.
    """

    def __init__(self, length: int, labeled: Rows, targets: Dataset) -> None:
        self.length, self.labeled, self.targets = length, labeled, targets
        specs = {
            s: replace(row, dtype=with_room_for_none(row.dtype)) for s, row in targets.spec.items()
        }
        self.spec = {**specs, "is_labeled": Spec((), bool)}

    def __len__(self) -> int:
        return self.length

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        read_truth = self.targets.reader({source: source for source in self.targets.spec})
        first = read_truth(np.zeros(1, np.int64))
        blanks = {source: no_label(self.spec[source].dtype, first[source][0]) for source in first}

        def read(rows: Rows) -> Batch:
            slots = np.minimum(self.labeled.searchsorted(rows), len(self.labeled) - 1)
            is_labeled = self.labeled[slots] == rows
            found = {
                source: _filled(self.spec[source], given, is_labeled, blanks[source])
                for source, given in read_truth(slots[is_labeled]).items()
            }
            return {name: found.get(source, is_labeled) for name, source in wanted.items()}

        return read

    def check(self) -> None:
        self.targets.check()


def _filled(row: Spec, given: Array, is_labeled: Array, blank: object) -> Array:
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


def with_room_for_none(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a dtype that holds `dtype`, and the value for no label."""
    if dtype.kind not in "ub":
        return dtype
    return np.dtype(np.int64) if dtype.itemsize == 8 else np.promote_types(dtype, np.int8)


def no_label(dtype: np.dtype[Any], example: object = "") -> Any:
    """The value that stands for no label among targets such as `example`."""
    if dtype.kind == "O":
        return example[:0] if isinstance(example, str | bytes) else -1
    return {"i": -1, "f": np.nan, "c": np.nan}.get(dtype.kind, "")
