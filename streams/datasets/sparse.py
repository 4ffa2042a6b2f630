"""Rows that are mostly zeros. They are picked, reordered and joined as CSR matrices of SciPy's, and
only a batch is ever dense."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streams.datasets.column import Column, Take
from streams.datasets.passes import in_order
from streams.datasets.sharing import Once
from streams.spec import Array, Rows, Spec

Matrix = Any
"""A CSR matrix whose indices all lie within it. SciPy is imported only once there is one."""

SparseTake = Callable[[Rows], Matrix]

BLOCK_VALUES = 1 << 18


class SparseRows(Column):
    """A column of flat rows that it can give sparse. A new one needs `matrices` in place of `open`.

    Attributes:
        stored: How many values it stores, at most.
        reason: Why a row cannot be read alone, if so, to follow "since" in the report.
    """

    stored: int
    reason: str | None = None

    @abstractmethod
    def matrices(self) -> SparseTake:
        """Like `open`, for a function that gives the rows as a matrix."""

    def blocks(self) -> Iterator[Matrix]:
        """Yield all rows in order, a few megabytes at a time."""
        take, step = self.matrices(), max(1, BLOCK_VALUES * len(self) // (self.stored + 1))
        for start in range(0, len(self), step):
            yield take(np.arange(start, min(start + step, len(self))))

    def open(self) -> Take:
        take, dtype = self.matrices(), self.spec.dtype
        return lambda rows: take(rows).toarray().astype(dtype, copy=False)

    def sparse(self) -> "SparseRows":
        return self

    @property
    def width(self) -> int:
        return self.spec.shape[0] or 0


class MatrixColumn(SparseRows):
    """A SciPy matrix in memory. Only CSR is read as it is: any other is converted at first use."""

    storage = "sparse rows made dense for each batch; in memory"

    def __init__(self, matrix: Any, columns: Iterable[str] = ()) -> None:
        self.matrix, self.stored = matrix, matrix.nnz
        self.spec = Spec(matrix.shape[1:], matrix.dtype, columns=columns)
        self._by_rows: Once[Matrix] = Once()

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def matrices(self) -> SparseTake:
        return self._by_rows.get(self.matrix.tocsr).__getitem__  # type: ignore[no-any-return]

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return id(self.matrix), rows


class Sparsified(SparseRows):
    """A dense column among sparse ones."""

    def __init__(self, base: Column) -> None:
        self.parts, self.spec, self.storage = (base,), base.spec, base.storage
        self.stored = len(base) * self.width
        reasons = (getattr(column, "reason", None) for column in base.innermost())
        self.reason = next(filter(None, reasons), None)

    def __len__(self) -> int:
        return len(self.parts[0])

    def matrices(self) -> SparseTake:
        take = self.parts[0].open()
        return lambda rows: sparsified(take(rows))

    def blocks(self) -> Iterator[Matrix]:
        return map(sparsified, in_order(self.parts[0]))


class PickedRows(SparseRows):
    """The listed `rows` of `base`, numbered from 0."""

    def __init__(self, base: SparseRows, rows: Rows) -> None:
        self.parts, self.base, self.rows = (base,), base, rows
        self.spec, self.storage, self.reason = base.spec, base.storage, base.reason
        self.stored = base.stored * int(np.unique(rows, return_counts=True)[1].max(initial=0))

    def __len__(self) -> int:
        return len(self.rows)

    def matrices(self) -> SparseTake:
        take, pick = self.base.matrices(), self.rows.take
        return lambda rows: take(pick(rows))

    def beneath(self, rows: Rows) -> Rows:
        return self.rows[rows]


class Reordered(SparseRows):
    """`base` as rows of `spec`. `columns` has, for each new place, the stored one."""

    def __init__(self, base: SparseRows, spec: Spec, columns: Sequence[int] | None) -> None:
        self.parts, self.base, self.spec = (base,), base, spec
        self.storage, self.stored, self.reason = base.storage, base.stored, base.reason
        self._places: Array | None = None
        if columns is not None:
            self._places = np.full(base.width, -1, np.int32)
            self._places[np.array(columns)] = np.arange(len(columns))
            self._drops = len(columns) < base.width

    def __len__(self) -> int:
        return len(self.base)

    def matrices(self) -> SparseTake:
        take = self.base.matrices()
        return lambda rows: self._reordered(take(rows))

    def beneath(self, rows: Rows) -> Rows:
        return rows

    def blocks(self) -> Iterator[Matrix]:
        return map(self._reordered, self.base.blocks())

    def _reordered(self, matrix: Matrix) -> Matrix:
        values, places, starts = matrix.data, matrix.indices, matrix.indptr
        if self._places is not None:
            places = self._places.take(places)
            if self._drops:
                kept = np.flatnonzero(places >= 0)
                values, places, starts = values[kept], places[kept], kept.searchsorted(starts)
        return csr(values.astype(self.spec.dtype, copy=False), places, starts, self.width)


class Chained(SparseRows):
    """The rows of several columns of one spec, in turn."""

    parts: tuple[SparseRows, ...]

    def __init__(self, parts: Sequence[SparseRows]) -> None:
        self.parts, self.spec = tuple(parts), parts[0].spec
        self.storage = "; ".join(dict.fromkeys(part.storage for part in parts))
        self.stored = sum(part.stored for part in parts)
        self.reason = next(filter(None, (part.reason for part in parts)), None)
        self._starts = np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def matrices(self) -> SparseTake:
        return partial(self._take, self._starts[1:-1])

    def _take(self, inner: Rows, rows: Rows) -> Matrix:
        owners = inner.searchsorted(rows, "right")
        order = np.argsort(owners, kind="stable")
        owners, places = owners[order], (rows - self._starts[owners])[order]
        edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(rows)]
        # Opened for this read alone: there may be more files than descriptors.
        found = [
            self.parts[owners[low] if high else 0].matrices()(places[low:high])
            for low, high in pairwise(edges)
        ]
        return stacked(found)[np.argsort(order)] if found[1:] else found[0]

    def blocks(self) -> Iterator[Matrix]:
        return (block for part in self.parts for block in part.blocks())


def sparse_rows(column: Column) -> SparseRows | None:
    """Return `column` as sparse rows, if that is how they are stored. Such a one has `sparse`."""
    return column.sparse() if hasattr(column, "sparse") else None


def is_sparse(values: object) -> bool:
    """Whether `values` is one of SciPy's sparse matrices or arrays. Imports nothing."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(values))


def csr(values: Array, places: Array, starts: Array, width: int) -> Matrix:
    """Return the matrix of these arrays, unchecked. SciPy's constructor would copy a memory map."""
    import scipy.sparse

    index = places.dtype if places.dtype == index_type(len(values), width) else np.int64
    matrix = scipy.sparse.csr_array((len(starts) - 1, width))
    matrix.data = values.astype(summable(values.dtype), copy=False)
    matrix.indices, matrix.indptr = (part.astype(index, copy=False) for part in (places, starts))
    return matrix


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    """The rows of `matrices` in turn, in a fraction of the time that SciPy's `vstack` takes."""
    values = np.concatenate([matrix.data for matrix in matrices])
    places = np.concatenate([matrix.indices for matrix in matrices])
    counts = np.concatenate([[0], *(matrix.indptr[1:] - matrix.indptr[:-1] for matrix in matrices)])
    return csr(values, places, counts.cumsum(), matrices[0].shape[1])


def sparsified(rows: Array) -> Matrix:
    """Return the matrix of dense `rows`."""
    import scipy.sparse

    return scipy.sparse.csr_array(rows.astype(summable(rows.dtype), copy=False))


def index_type(stored: int, width: int) -> np.dtype[Any]:
    """The one dtype that SciPy needs for the places and the starts of a matrix of this size."""
    return np.dtype(np.int32 if max(stored, width) < 2**31 else np.int64)


def summable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which SciPy holds values of `dtype`. It has no float16."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype
