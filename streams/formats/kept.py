"""Rows that a format can only scan, decoded once: into memory, or else into the disk cache."""

import contextlib
import itertools
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, BinaryIO

import numpy as np

from streams.compat import changed
from streams.datasets import Column, Dataset, Extents, Take, Wrapper, gathering
from streams.datasets.base import Reader, SourceColumn
from streams.datasets.columnar import ColumnDataset
from streams.datasets.scanned import ScannedColumn
from streams.datasets.sharing import Once
from streams.datasets.sparse import Matrix, SparseRows, SparseTake, sparse_rows
from streams.formats.blocks import block_rows
from streams.formats.disk_cache import cached_copy, copy_path
from streams.formats.encoded import EncodedColumn
from streams.formats.local import StoredFile, Watch
from streams.formats.maps import without_read_ahead
from streams.formats.packing import pack, unpacking
from streams.formats.ranges import warn_if_fetched_whole
from streams.formats.runs import pictures_in
from streams.formats.sparse import kept_bytes, kept_rows
from streams.progress import progress_bar
from streams.settings import Allowance, cache_folder
from streams.spec import Array, Batch, Rows, Spec, known, no_rows, ragged

Scan = Callable[[], Iterable[Array]]

# Below this size, decoding takes less time than starting Python.
WORTH_REPACKING = 16 << 20

_OBJECT_BLOCK_ROWS = 256
_BLOCKS_A_CHECK = 64  # Checking a hundred files takes far longer than reading a block of labels.
_OBJECT_BYTES = 120  # What Python takes for a string or an array, besides its contents.


@dataclass
class Keeper:
    """Gives a place to the decoded columns of one dataset.

    Attributes:
        title: Names the dataset in messages.
        files: All that its rows depend on. Without any, a copy on disk ends with the process.
        path: Tells it from other datasets of the same files.
        allowance: The memory that it shares with them.
    """

    title: str
    files: list[StoredFile]
    path: str
    allowance: Allowance
    _columns: dict[str, "KeptColumn"] = field(default_factory=dict)

    def column(self, name: str, spec: Spec, length: int, scan: Scan, reason: str) -> "KeptColumn":
        """Return the rows that `scan` yields, to be decoded at their first read."""
        if name not in self._columns:
            self._columns[name] = KeptColumn(self, name, spec, length, scan, reason)
        return self._columns[name]

    def sparse(self, name: str, rows: SparseRows) -> "KeptColumn":
        """Return `rows`, to be joined into one matrix at their first read."""
        if name not in self._columns:
            self._columns[name] = KeptSparse(self, name, rows)
        return self._columns[name]


class KeptColumn(Column):
    """The rows of a scan, at the speed of memory where they fit, and of a memory map where not.

    Attributes:
        slowness: What reading it costs that contiguous storage would save, if anything.
    """

    def __init__(
        self, keeper: Keeper, name: str, spec: Spec, length: int, scan: Scan, reason: str
    ) -> None:
        self.keeper, self.name, self.spec, self.length, self.scan = keeper, name, spec, length, scan
        self.size = self._bytes()
        varies = self.size is None
        self._fits = not self.size or keeper.allowance.admits(self.size)
        if self._fits:
            keeper.allowance.spend(self.size or 0)
        place = "memory" if self._fits else "the disk cache"
        place += ", or the disk cache if it is over the memory budget" * varies
        self.storage = f"decoded once into {place}, since {reason}"
        self.storage += ", over the memory budget" * (not self._fits)
        self.slowness = None
        if not self._fits:
            self.slowness = "has to be decoded into the disk cache before its first batch"
        elif self.size and self.size >= WORTH_REPACKING:
            self.slowness = f"is decoded into {self.size / 1e6:,.0f} MB of memory in every run"
        self._part = ascii([name, spec, length, [str(file.path) for file in keeper.files]])
        self._folder = cache_folder().absolute() / "decoded"
        self._take: Once[Take] = Once()
        self._in_place: Any = None

    def __len__(self) -> int:
        return self.length

    def _bytes(self) -> int | None:
        varies = self.spec.ragged or self.spec.dtype.hasobject
        return None if varies else self.length * (self.spec.nbytes or 0)

    def open(self) -> Take:
        return self._take.get(self._varying if self.size is None else self._fixed)

    def beneath(self, rows: Rows) -> Rows | None:
        return rows if self.parts else None

    def extents(self) -> Extents | None:
        return self.parts[0].extents() if self._has_runs else None

    def fetched(self, start: int, stop: int) -> Take:
        """Rows that are over the budget come from their files, which spares the copy on disk."""
        is_direct = self._has_runs and not (self._fits and self.size is not None)
        return self.parts[0].fetched(start, stop) if is_direct else self.open()

    @cached_property
    def _has_runs(self) -> bool:
        return any(not _read_in_one_pass(part) and part.extents() for part in self.parts)

    def lengths(self) -> Array | None:
        return self.parts[0].lengths() if self.parts else None

    def shapes(self) -> Array | None:
        return self.parts[0].shapes() if self.parts else None

    def in_place(self) -> Any:
        self.open()
        return self._in_place

    def _blocks(self) -> Iterator[Array]:
        """Scan, and make sure that the files stood still meanwhile."""
        for file in self.keeper.files:
            file.check_path()
        with progress_bar(f"Decoding {self.name!r}", self.length) as bar:
            for block in self.scan():
                yield block
                bar.update(block.shape[0])
        for file in self.keeper.files:
            file.check_path()

    def _fixed(self) -> Take:
        shape, dtype = (self.length, *known(self.spec.shape)), self.spec.dtype
        if self._fits:
            rows, start = np.empty(shape, dtype), 0
            for block in self._blocks():
                rows[start : (start := start + len(block))] = block
            self._in_place = rows
            return gathering(rows)

        def fill(file: BinaryIO) -> None:
            for block in self._blocks():
                file.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)

        mapping = self._on_disk(fill)
        rows = self._in_place = np.ndarray(shape, dtype, mapping)
        return without_read_ahead(gathering(rows), mapping, 0, rows)

    def _varying(self) -> Take:
        """Text and ragged rows show their size only as they come."""
        keeper, held, size, blocks = self.keeper, [], 0, self._blocks()
        if not (keeper.files and copy_path(self._folder, keeper, self._part).exists()):
            for block in blocks:
                held.append(block)
                size += sum(map(_size, block.flat))
                if not keeper.allowance.admits(size):
                    break
            else:
                keeper.allowance.spend(size)
                take = gathering(rows := np.concatenate(held) if held else no_rows(self.spec))
                self._in_place = rows.__getitem__
                return partial(_copies, take) if self.spec.ragged else take
        mapping = self._on_disk(partial(pack, self.spec, itertools.chain(held, blocks)))
        views = unpacking(self.spec, self.length, mapping, copy=False)
        self._in_place = lambda row: views(np.array([row]))[0]
        return unpacking(self.spec, self.length, mapping)

    def _on_disk(self, fill: Callable[[BinaryIO], None]) -> mmap.mmap:
        with contextlib.ExitStack() as stack:
            if self.keeper.files:
                path = cached_copy(self._folder, self.keeper, self._part, self.size, fill)
                file: BinaryIO = stack.enter_context(path.open("rb"))
            else:
                self._folder.mkdir(parents=True, exist_ok=True)
                fill(file := stack.enter_context(tempfile.TemporaryFile(dir=self._folder)))
                file.flush()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class KeptSparse(SparseRows, KeptColumn):
    """Sparse `rows` as one matrix, whichever files and orders of columns they came in."""

    def __init__(self, keeper: Keeper, name: str, rows: SparseRows) -> None:
        # With the reason, a list of stores joins these rows to the others', and these stay unkept.
        self.rows, self.stored, self.reason = rows, rows.stored, rows.reason
        super().__init__(keeper, name, rows.spec, len(rows), rows.blocks, rows.reason or "")
        self.storage = f"sparse rows made dense for each batch; {self.storage}"
        self._part += " sparse"

    def _bytes(self) -> int:
        return kept_bytes(self.rows)

    def matrices(self) -> SparseTake:
        on_disk = None if self._fits else self._on_disk
        return self._take.get(lambda: kept_rows(self.rows, self._blocks(), on_disk))

    def blocks(self) -> Iterator[Matrix]:
        return self._blocks()


class Kept(Wrapper):
    """`base`, with `columns` in place of the sources that it can only scan, watching `files`."""

    def __init__(
        self, base: Dataset, columns: Mapping[str, Column], files: Sequence[StoredFile]
    ) -> None:
        super().__init__(base)
        self.columns, self.on_disk, self._watch = columns, bool(files), Watch(files)

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        if self.columns.keys().isdisjoint(wanted.values()):
            return self.base.reader(wanted)
        columns = {source: self._column(source) for source in wanted.values()}
        return ColumnDataset(columns).reader(wanted)

    def _column(self, source: str) -> Column:
        return self.columns[source] if source in self.columns else SourceColumn(self.base, source)

    def blocks(self, sources: Iterable[str] | None = None) -> Iterator[Batch]:
        """A pass in order, as a build makes, keeps nothing, unless it is over the labels alone."""
        sources = self._known(sources)
        read = (self if sources == ("targets",) else self.base).reader(
            {source: source for source in sources}
        )
        specs = [self.spec[source] for source in sources]
        for number, rows in enumerate(_in_order(specs, len(self))):
            if not number % _BLOCKS_A_CHECK or rows[-1] == len(self) - 1:
                self.check()
            yield read(rows)

    def whole(self, source: str) -> Array:
        self.check()
        return self._column(self._known([source])[0]).open()(np.arange(len(self)))

    def check(self) -> None:
        self._watch.check()
        self.base.check()

    def storage(self, source: str) -> str:
        return self.stored_column(source).storage

    def stored_column(self, source: str) -> Column:
        return self.columns[source] if source in self.columns else self.base.stored_column(source)


def kept(dataset: Dataset, keeper: Keeper, files: Sequence[StoredFile]) -> Dataset:
    """Return `dataset` fit for random reads. Small sources, such as labels, get memory first."""
    columns: dict[str, Column] = {}
    for source in sorted(dataset.spec, key=lambda source: dataset.spec[source].nbytes or 0):
        stored = dataset.stored_column(source)
        scanned = [column for column in stored.innermost() if isinstance(column, ScannedColumn)]
        if stored.is_remote() and not (reason := _read_in_one_pass(stored)):
            continue
        if stored.is_remote() and source != "targets":
            size = sum(file.identity.size for file in files)
            warn_if_fetched_whole(stored, f"{source!r} in {keeper.title}", size, reason)
        if (rows := sparse_rows(stored)) is not None:
            if rows.reason:
                column = keeper.sparse(source, rows)
                column.parts, columns[source] = (stored,), column
        elif scanned and (pictures := pictures_in(stored, sounds=True)) is not None:
            scan = partial(_files, pictures)
            column = keeper.column(source, Spec((), object), len(dataset), scan, scanned[0].reason)
            column.parts = (stored,)
            columns[source] = changed(pictures.held_in(column), original=stored)
        elif scanned:
            scan = partial(_scan, dataset, source)
            column = keeper.column(
                source, dataset.spec[source], len(dataset), scan, scanned[0].reason
            )
            column.parts, columns[source] = (stored,), column
    return Kept(dataset, columns, files)


def _read_in_one_pass(column: Column) -> str:
    """Why a run of the rows of `column` cannot be fetched alone, if so."""
    if getattr(column, "by_columns", False):
        return "it is stored by columns"
    if isinstance(column, ScannedColumn) and not column.groups:
        return column.reason
    return next(filter(None, map(_read_in_one_pass, column.parts)), "")


def _scan(dataset: Dataset, source: str) -> Iterator[Array]:
    read = dataset.reader({source: source})
    return (read(rows)[source] for rows in _in_order([dataset.spec[source]], len(dataset)))


def _files(pictures: EncodedColumn) -> Iterator[Array]:
    """Images and sounds are kept as their files, which are far smaller."""
    return map(pictures.encoded, _in_order([pictures.spec], len(pictures)))


def _in_order(specs: Sequence[Spec], length: int) -> Iterator[Rows]:
    step = block_rows(sum(spec.nbytes or 0 for spec in specs) + 8)
    if any(spec.ragged or spec.dtype.hasobject for spec in specs):
        step = min(step, _OBJECT_BLOCK_ROWS)
    return (np.arange(start, min(start + step, length)) for start in range(0, length, step))


def _size(value: object) -> int:
    own = len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 0)
    return own + _OBJECT_BYTES


def _copies(take: Take, rows: Rows) -> Array:
    return ragged(row.copy() for row in take(rows))
