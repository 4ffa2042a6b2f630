"""A dataset whose classes and columns are read in the coding of another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets.base import Dataset, Reader
from streams.datasets.column import Column
from streams.datasets.computed import no_label
from streams.datasets.derived import Derived
from streams.datasets.sparse import Reordered, SparseRows, sparse_rows
from streams.datasets.wrappers import Wrapper
from streams.spec import Array, Batch, Rows, Spec, is_ragged, known, ragged, text


@dataclass(frozen=True, eq=False)
class Recoding(Recipe):
    """How the rows of one source become rows of `spec`.

    Attributes:
        values: The new value of some stored ones. Other numbers stay numbers, and where numbers
            become text or text numbers, any other value means no label.
        columns: For each new place along the last axis, the stored one, or -1 for none.
            That gives zeros among classes, and -1 or NaN among named columns.
        categories: For each new column of codes, the new code of each stored one.
    """

    spec: Spec
    values: Mapping[Any, Any] | None = None
    columns: Sequence[int] | None = None
    categories: Sequence[Sequence[int]] | None = None

    def __call__(self, rows: Array) -> Array:
        if is_ragged(rows):
            return ragged(self._converted(row) for row in rows)
        if self.spec.ragged:
            return ragged(self._converted(rows)) if rows.ndim > 1 else rows
        return self._converted(rows).reshape(len(rows), *known(self.spec.shape))

    def sparse(self, rows: SparseRows) -> SparseRows | None:
        """Return what this makes of sparse `rows`, if their zeros stay zeros."""
        is_plain = (self.values, self.categories) == (None, None) and self.spec.dtype.kind in "biuf"
        is_whole = min(self.columns or [0]) >= 0 and len(self.spec.shape) == 1
        return Reordered(rows, self.spec, self.columns) if is_plain and is_whole else None

    def _converted(self, rows: Array) -> Array:
        dtype = self.spec.dtype
        if self.columns is not None:
            rows = rows.take(self._columns, -1)
            if len(self._missing):
                rows[..., self._missing] = no_label(rows.dtype) if self.spec.columns else 0
        if self.categories is not None:
            starts, codes = self._categories
            return codes.take(rows + starts)
        if dtype.kind == "O" or (self.values is not None and rows.dtype.kind in "OSU"):
            return np.array([*map(self._one, rows.ravel().tolist())], dtype).reshape(rows.shape)
        result = rows.astype(dtype, copy=False)
        if not self.values:
            return result
        stored, new = self._table
        places = stored[:-1].searchsorted(rows)
        return np.where(stored[places] == rows, new[places], result)

    def _one(self, value: object) -> object:
        to_text = self.spec.dtype.kind == "O"
        if isinstance(value, str | bytes):
            value = text(value)
            return (self.values or {}).get(value, value if to_text else -1)
        return value if self.values is None else self.values.get(value, "" if to_text else -1)

    @cached_property
    def _columns(self) -> Array:
        return np.array(self.columns, np.intp)

    @cached_property
    def _missing(self) -> Array:
        return np.flatnonzero(self._columns < 0)

    @cached_property
    def _categories(self) -> tuple[Array, Array]:
        """The codes of all columns in one table, each after a -1, and where each column's start."""
        tables = [[-1, *codes] for codes in self.categories or ()]
        starts = np.cumsum([1, *map(len, tables[:-1])])
        return starts, np.concatenate(tables).astype(self.spec.dtype)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        stored, new = zip(*sorted((self.values or {}).items()), strict=True)
        return np.array(stored), np.array(new, self.spec.dtype)


class Recoded(Wrapper):
    """`base` under the specs `spec`, with `recodings` for the sources whose values must change.

    `notes` say in words what was matched, for the report.
    """

    def __init__(
        self,
        base: Dataset,
        spec: Mapping[str, Spec],
        recodings: Mapping[str, Recoding],
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(base)
        self.spec, self.recodings, self.notes = spec, recodings, notes

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        changes = {name: self.recodings[s] for name, s in wanted.items() if s in self.recodings}
        found = {name: sparse_rows(self.stored_column(wanted[name])) for name in changes}
        sparse = {name: rows.open() for name, rows in found.items() if rows is not None}
        read = self.base.reader({name: s for name, s in wanted.items() if name not in sparse})

        def read_recoded(rows: Rows) -> Batch:
            batch = read(rows)
            for name, recoding in changes.items():
                batch[name] = sparse[name](rows) if name in sparse else recoding(batch[name])
            return {name: batch[name] for name in wanted} if sparse else batch

        return read_recoded if changes else read

    def stored_column(self, source: str) -> Column:
        column, recoding = self.base.stored_column(source), self.recodings.get(source)
        return column if recoding is None else Derived([column], recoding, self.spec[source])

    def whole(self, source: str) -> Array:
        stored = self.base.whole(source)
        if source not in self.recodings:
            return stored
        rows = self.recodings[source](np.ma.getdata(stored))
        if np.ma.is_masked(stored) and rows.size == stored.size:
            return np.ma.masked_array(rows, np.ma.getmaskarray(stored).reshape(rows.shape))
        return rows
