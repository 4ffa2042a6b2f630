"""Sparse matrices in files of any format, and a place for their rows that keeps them sparse.

A format gives the three arrays of a matrix as 1-D columns. They may be mapped or scanned:

    StoredSparse(data, indices, indptr, (rows, width), title, by_columns=is_csc, columns=genes)

A matrix in memory is a `datasets.sparse.MatrixColumn(matrix, columns=genes)`.
"""

import mmap
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import pairwise
from typing import IO, Any

import numpy as np

from streams.compat import Recipe
from streams.datasets import Column, Extents, Take
from streams.datasets.extents import extents_in, of_sizes
from streams.datasets.passes import in_order
from streams.datasets.sharing import Once, concurrently
from streams.datasets.sparse import (
    BLOCK_VALUES,
    Matrix,
    SparseRows,
    SparseTake,
    csr,
    index_type,
    stacked,
    summable,
)
from streams.files import scratch_file
from streams.formats.ranges import holding
from streams.settings import memory_budget
from streams.spec import Array, Rows, Spec

OnDisk = Callable[[Callable[[IO[bytes]], None]], mmap.mmap]
"""Maps the file that the given function writes, or has written before."""

WIDEST_ROW = 100_000_000
_RUN_SHARE = 512  # Of the budget's bytes, in values. Sorting a value takes some 50 bytes.


class StoredSparse(Recipe, SparseRows):
    """A matrix of `shape`, stored as SciPy's CSR is, or `by_columns` as its CSC.

    Args:
        values: Its `data`. If this column has a `scan`, that reads it, and its `reason` says why.
        places: Its `indices`, likewise.
        starts: Its `indptr`.
        shape: The rows, and their width.
        title: Names it in messages, as in "'X' in cells.zarr".
        by_columns: Whether `starts` has an entry for each column, and `places` are rows.
        columns: The names of the columns, such as genes.
    """

    def __init__(
        self,
        values: Column,
        places: Column,
        starts: Column,
        shape: tuple[int, ...],
        title: str,
        *,
        by_columns: bool = False,
        columns: Iterable[str] = (),
    ) -> None:
        values, places = holding(values, False), holding(places, False)
        self.parts, self.title, self.by_columns = (values, places, starts), title, by_columns
        self.shape = shape = tuple(map(int, shape))
        if len(shape) != 2 or min(shape) < 0 or len(starts) != shape[by_columns] + 1:
            raise ValueError(self._damage(f": its 'indptr' doesn't fit its shape {shape}"))
        if shape[1] > WIDEST_ROW:
            raise ValueError(
                f"The sparse {title} declares rows of {shape[1]:,}, too wide for a dense batch."
            )
        for part, kinds in zip(self.parts, ("biufc", "iu", "iu"), strict=True):
            if part.spec.shape or (len(part) and part.spec.dtype.kind not in kinds):
                raise ValueError(self._damage(f": one of its three arrays has rows of {part.spec}"))
        self.spec = Spec(shape[1:], values.spec.dtype, columns=columns)
        self.stored = min(len(values), len(places))
        self.storage = f"sparse rows made dense for each batch; {values.storage}"
        reasons = (getattr(part, "reason", None) for part in (values, places))
        self.reason = "it is stored by columns" if by_columns else next(filter(None, reasons), None)
        self._starts: Once[Array] = Once()
        self._by_rows: Once[SparseTake] = Once()
        self._extents: Once[Extents] = Once()

    def __len__(self) -> int:
        return self.shape[0]

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self.parts[2].address(rows)

    def matrices(self) -> SparseTake:
        if self.by_columns:
            on_disk = None if kept_bytes(self) <= memory_budget() else _temporary_map
            return self._by_rows.get(lambda: kept_rows(self, self.blocks(), on_disk))
        starts = self._starts.get(self._checked_starts)
        if (whole := self._in_view(starts)) is not None:

            def take_in_view(rows: Rows) -> Matrix:
                found = whole[rows]
                self._check(found.indices, found.indptr, rows)
                return found

            return take_in_view
        values, places = (part.open() for part in self.parts[:2])

        def take(rows: Rows) -> Matrix:
            ends = starts[rows + 1]
            counts = ends - starts[rows]
            bounds = np.append(0, counts.cumsum())
            entries = np.repeat(ends - bounds[1:], counts)
            entries += np.arange(len(entries))
            return self._checked(values(entries), places(entries), bounds, rows)

        return take

    def extents(self) -> Extents | None:
        return None if self.by_columns else self._extents.get(self._measured)

    def fetched(self, start: int, stop: int) -> Take:
        if self.by_columns:
            return super().fetched(start, stop)
        starts = self._starts.get(self._checked_starts)[start : stop + 1].astype(np.int64)
        entries = np.arange(starts[0], starts[-1])

        def read(part: Column) -> Array:
            if not len(entries):
                return np.empty(0, part.spec.dtype)
            return part.fetched(int(starts[0]), int(starts[-1]))(entries)

        each: Any = concurrently if self.is_remote() else map
        values, places = each(read, self.parts[:2])
        matrix = self._checked(values, places, starts - starts[0], np.arange(start, stop))
        return lambda rows: matrix[rows - start].toarray().astype(self.spec.dtype, copy=False)

    def _measured(self) -> Extents:
        """Where the values are in chunks, an extent ends at the row with which a chunk does."""
        starts, parts = self._starts.get(self._checked_starts).astype(np.int64), self.parts[:2]
        size = sum(part.spec.dtype.itemsize for part in parts)
        chunked = [own.bounds for own in map(extents_in, parts) if own and own.divisible is False]
        if not chunked:
            return of_sizes(np.diff(starts) * size)
        bounds = starts.searchsorted(min(chunked, key=len)).clip(0, len(self))
        bounds = np.union1d(bounds, [0, len(self)])
        return Extents(bounds, np.diff(starts[bounds]) * size)

    def blocks(self) -> Iterator[Matrix]:
        return self._transposed() if self.by_columns else self._lines(min(BLOCK_VALUES, _run()))

    def _in_view(self, starts: Array) -> Matrix | None:
        """The whole matrix, unchecked, if SciPy can read its arrays where they lie."""
        values, places = (part.view() if hasattr(part, "view") else None for part in self.parts[:2])
        for array, dtype in ((values, summable(self.spec.dtype)), (places, starts.dtype)):
            if array is None or array.dtype != dtype or not array.flags.aligned:
                return None
        return csr(values, places, starts, self.width)  # type: ignore[arg-type]

    def _lines(self, size: int) -> Iterator[Matrix]:
        """Yield the stored rows, or the stored columns as rows, some `size` values at a time."""
        starts = self._starts.get(self._checked_starts)
        cuts = np.unique(np.r_[0, starts.searchsorted(np.arange(starts[0], starts[-1], size))])
        cuts = np.append(cuts[cuts < len(starts) - 1], len(starts) - 1)
        arrays = [_spans(part, starts[cuts]) for part in self.parts[:2]]
        for (low, high), values, places in zip(pairwise(cuts), *arrays, strict=True):
            bounds = starts[low : high + 1] - starts[low]
            yield self._checked(values, places, bounds, np.arange(low, high))

    def _transposed(self) -> Iterator[Matrix]:
        """Sort runs of columns by row into a file, and put each band of rows together from them."""
        import scipy.sparse

        size, (height, width) = _run(), self.shape
        if self.stored <= size and width:
            yield stacked(list(self._lines(size))).T.tocsr()
            return
        edges = np.append(np.arange(0, height, max(1, size * height // (self.stored + 1))), height)
        index, dtype = index_type(height, width), summable(self.spec.dtype)
        record = np.dtype([("row", index), ("column", index), ("value", dtype)])
        with scratch_file() as file:
            cuts, column = [], 0
            for lines in self._lines(size):
                run = lines.T.tocsr()
                records = np.empty(run.nnz, record)
                records["row"] = np.repeat(np.arange(height, dtype=index), np.diff(run.indptr))
                records["column"], records["value"] = run.indices + column, run.data
                cuts.append(file.tell() + run.indptr[edges].astype(np.int64) * record.itemsize)
                file.write(records.view(np.uint8).data)
                column += lines.shape[0]
            for band, (low, high) in enumerate(pairwise(edges)):
                pieces = (_read(file, *own[band : band + 2]) for own in cuts)
                found = np.frombuffer(b"".join(pieces), record)
                entries = found["value"], (found["row"] - low, found["column"])
                yield scipy.sparse.csr_array(entries, (high - low, width))

    def _checked_starts(self) -> Array:
        column = self.parts[2]
        starts = column.open()(np.arange(len(column))).astype(np.int64)
        wrong = (starts[:-1] < 0) | (starts[:-1] > starts[1:]) | (starts[1:] > self.stored)
        if wrong.any():
            raise self._outside(int(wrong.argmax()), "indptr")
        return starts.astype(index_type(self.stored, max(self.shape)))

    def _checked(self, values: Array, places: Array, bounds: Rows, lines: Rows) -> Matrix:
        self._check(places, bounds, lines)
        width = self.shape[not self.by_columns]
        return csr(values, places.astype(index_type(len(places), width), copy=False), bounds, width)

    def _check(self, places: Array, bounds: Rows, lines: Rows) -> None:
        """SciPy trusts the places, and would write outside its array."""
        width = self.shape[not self.by_columns]
        if len(places) and (places.min() < 0 or places.max() >= width):
            first = ((places < 0) | (places >= width)).argmax()
            raise self._outside(lines[bounds.searchsorted(first, "right") - 1], "indices")

    def _outside(self, line: int, array: str) -> OSError:
        where = f" in {'column' if self.by_columns else 'row'} {line}"
        return OSError(self._damage(f"{where}: its {array!r} points outside the matrix"))

    def _damage(self, how: str) -> str:
        return f"The sparse {self.title} is damaged{how}. Write the file again."


def kept_bytes(rows: SparseRows) -> int:
    """The room that `kept_rows` takes."""
    return _layout(rows)[1]


def kept_rows(rows: SparseRows, blocks: Iterable[Matrix], on_disk: OnDisk | None) -> SparseTake:
    """Join the `blocks` of `rows` into one matrix, in memory or else `on_disk`, and read that."""
    layout, size = _layout(rows)

    def fill(put: Callable[[int, Array], object]) -> None:
        row = done = 0
        for block in blocks:
            arrays = block.data, block.indices, block.indptr[1:].astype(np.int64) + done
            firsts = done, done, row + 1
            for (start, dtype, _), array, first in zip(layout, arrays, firsts, strict=True):
                put(start + first * dtype.itemsize, np.ascontiguousarray(array, dtype).view("u1"))
            row, done = row + block.shape[0], done + block.nnz

    def write(file: IO[bytes]) -> None:
        file.truncate(size)
        fill(lambda start, data: (file.seek(start), file.write(data.data)))

    buffer: Any = np.zeros(size, np.uint8) if on_disk is None else on_disk(write)
    if on_disk is None:
        fill(lambda start, data: np.copyto(buffer[start : start + len(data)], data))
    values, places, starts = (np.ndarray(n, dtype, buffer, start) for start, dtype, n in layout)
    take: SparseTake = csr(values, places, starts, rows.width).__getitem__
    if on_disk is None or not hasattr(mmap, "MADV_WILLNEED"):
        return take
    buffer.madvise(mmap.MADV_RANDOM)

    def take_announced(wanted: Rows) -> Matrix:
        """A page fault would read a hundred times a row's bytes, and wait for each row in turn."""
        spans = np.stack([starts[wanted], starts[wanted + 1]], 1).astype(np.int64)
        for start, dtype, _ in layout[:2]:
            for begin, end in (start + spans * dtype.itemsize).tolist():
                begin -= begin % mmap.PAGESIZE
                buffer.madvise(mmap.MADV_WILLNEED, begin, end - begin)
        return take(wanted)

    return take_announced


def _run() -> int:
    """How many values may be worked on at once within the memory budget."""
    return max(BLOCK_VALUES // 4, memory_budget() // _RUN_SHARE)


def _layout(rows: SparseRows) -> tuple[list[tuple[int, np.dtype[Any], int]], int]:
    """The first byte, the dtype and the length of values, places and starts, and where they end."""
    index, layout, end = index_type(rows.stored, rows.width), [], 0
    dtypes, lengths = (summable(rows.spec.dtype), index, index), (*[rows.stored] * 2, len(rows) + 1)
    for dtype, length in zip(dtypes, lengths, strict=True):
        layout.append((end, dtype, length))
        end += -(-length * dtype.itemsize // 64) * 64
    return layout, end


def _spans(column: Column, edges: Rows) -> Iterator[Array]:
    """Yield the values of a 1-D `column` between each two `edges`, in one pass."""
    blocks, start, block = in_order(column), 0, np.empty(0, column.spec.dtype)
    for low, high in pairwise(edges.tolist()):
        pieces = [block[max(0, low - start) : high - start]]
        while start + len(block) < high:
            start += len(block)
            if (following := next(blocks, None)) is None:
                raise OSError(f"{column.address(edges[:0])[0]} is cut off. Get the file again.")
            pieces.append((block := following)[max(0, low - start) : high - start])
        yield np.concatenate(pieces, dtype=column.spec.dtype)
    if edges[-1] == len(column):
        next(blocks, None)  # Checksums come last.


def _temporary_map(write: Callable[[IO[bytes]], None]) -> mmap.mmap:
    with scratch_file() as file:
        write(file)
        file.flush()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _read(file: IO[bytes], start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(stop - start)
