"""Parquet files, and folders of them that are partitioned as Hive and Spark do."""

import hashlib
import itertools
import json
import math
import mmap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from streams.compat import changed
from streams.errors import require
from streams.files import scratch_file
from streams.formats import files_within
from streams.formats.blocks import BLOCK_BYTES
from streams.formats.local import StoredFile, keeping
from streams.formats.names import SPLITS, parse, usual_split
from streams.formats.remote import Address
from streams.formats.remote.files import RemoteFile
from streams.formats.tables.batches import BatchTable, reading_as, refuse_empty, rows_at_once
from streams.formats.tables.store import TableStore
from streams.formats.tables.table import Field
from streams.formats.tables.types import OF_NUMBERS, pa
from streams.progress import tracked
from streams.settings import memory_budget
from streams.spec import Array

pq = require("pyarrow.parquet", "Reading Parquet")

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_LISTS_SEEN = 64  # Fewer may share a length by chance.
# Arrow holds a column's dictionary as stored and as decoded, and a page. Each is about this large.
_PAGES_HELD, _PAGE_BYTES = 3, 1 << 20
_LEAST_MEMORY = 16 << 20
_SMALLEST_BUFFER = 16 << 10
_KEPT_ROW_BYTES = 64


class ParquetTable(BatchTable):
    """One file, of which opening reads the footer."""

    reason = "Parquet is compressed by column"
    _is_part = False

    def __init__(self, path: Path) -> None:
        self.path, self.title = path.absolute(), str(path)
        self.is_remote, self._footer = isinstance(path, Address), None
        with self._opened(path=keeping(self.path)) as file:
            super().__init__(self.title, file.schema_arrow)
            self.counted(file.metadata.num_rows)
            self._groups = range(file.num_row_groups)
            counts = [file.metadata.row_group(number).num_rows for number in self._groups]
            self._edges = np.cumsum([0, *counts])
            self.bounds = np.unique(self._edges)
            self._footer = file.metadata if self.is_remote else None
        refuse_empty(self)
        for column in (self.schema.pandas_metadata or {}).get("columns", ()):
            name, field = column.get("field_name"), self.fields.get(column.get("field_name"))
            if column["pandas_type"] == "categorical" and field and field.kind == "number":
                self.fields[name] = self._categories_of(name)

    @property
    def place(self) -> Hashable:
        return str(self.path.resolve())

    def within(self, start: int, stop: int, keeps: bool) -> "ParquetTable":
        groups = range(*self._edges.searchsorted([start, stop]))
        path = keeping(self.path, keeps)
        return changed(
            self, path=path, _groups=groups, first=start, length=stop - start, _is_part=True
        )

    def sizes(self, columns: Sequence[str]) -> Array:
        with self._opened() as file:
            leaves, groups = self._leaves(file, columns), map(file.metadata.row_group, self._groups)
            own = (map(group.column, leaves) for group in groups if group.num_rows)
            return np.array([sum(chunk.total_uncompressed_size for chunk in c) for c in own])

    def remembered(self, what: str, make: Callable[[], bytes]) -> bytes:
        if not isinstance(self.path, Address):
            return make()
        return bytes(self.path.remembered(hashlib.sha256(ascii(what).encode()).hexdigest(), make))

    @contextmanager
    def _opened(self, columns: int = 1, path: Any = None) -> Iterator[Any]:
        # Without a buffer's size, Arrow reads each column of a row group whole.
        size = max(BLOCK_BYTES // columns, _SMALLEST_BUFFER)
        path = path or self.path
        source = RemoteFile(path) if isinstance(path, Address) else path
        options = {"buffer_size": size, "pre_buffer": False, "page_checksum_verification": True}
        with (
            reading_as("Parquet", self.title),
            pq.ParquetFile(source, metadata=self._footer, **options) as file,
        ):
            file.source = source
            yield file

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        with self._opened(len(columns)) as file:
            leaves = self._leaves(file, columns)
            for number in self._groups:
                group = file.metadata.row_group(number)
                chunks = list(map(group.column, leaves))
                if self.is_remote:
                    self._fetch(file.source, chunks, group.num_rows)
                size = sum(map(_decoded_bytes, chunks))
                step = rows_at_once(size / max(group.num_rows, 1))
                read = partial(file.reader.iter_batches, step, [number], use_threads=False)
                held = sum(
                    _PAGES_HELD * min(c.total_uncompressed_size, _PAGE_BYTES) for c in chunks
                )
                turns = min(-(-held // max(memory_budget() // 4, _LEAST_MEMORY)), len(leaves))
                if turns > 1:
                    yield from _in_turns([read(leaves[turn::turns]) for turn in range(turns)])
                else:
                    yield from read(leaves)

    def _fetch(self, source: RemoteFile, chunks: Sequence[Any], rows: int) -> None:
        """Fetch the `chunks` of a group side by side, unless the scan may want only a few rows."""
        starts = np.array([c.dictionary_page_offset or c.data_page_offset for c in chunks])
        sizes = np.array([chunk.total_compressed_size for chunk in chunks])
        if self._is_part:
            source.lent = StoredFile(self.path).spans(starts, sizes)
        elif sizes.sum() <= _KEPT_ROW_BYTES * rows:  # Opening surveys labels and categories.
            source.lent = StoredFile(keeping(self.path)).spans(starts, sizes)
        else:
            self.surveyed += int(sizes.sum())

    def _leaves(self, file: Any, columns: Sequence[str]) -> list[int]:
        """The stored columns that hold `columns`. Arrow would take a dot in a name for nesting."""
        wanted = set(columns)
        return [n for n, path in enumerate(file.reader.column_paths) if path[0] in wanted]

    def known(self, column: str) -> Field:
        """The footer counts the gaps, and the values, which tells lists of one length."""
        field = self.fields[column]
        if field.kind not in ("number", "list") or column not in self.schema.names:
            return field
        with self._opened() as file:
            [leaf], groups = self._leaves(file, [column]), range(file.num_row_groups)
            counts = [(g.num_rows, g.column(leaf)) for g in map(file.metadata.row_group, groups)]
            if not all(c.is_stats_set and c.statistics.null_count == 0 for _, c in counts):
                return field
        if field.kind == "list" and field.shape is None:
            shape = json.loads(self.remembered(f"shape {column}", partial(self._shape, column)))
            is_sample = len(shape) > 1 and shape[0] >= _LISTS_SEEN
            if is_sample and all(c.num_values == n * math.prod(shape[1:]) for n, c in counts):
                field = replace(field, shape=tuple(shape[1:]))
        return replace(field, gaps=False)

    def _shape(self, column: str) -> bytes:
        """That of the first rows, as far as they are alike."""
        shapes: list[tuple[int, ...]] = []
        for block in self.scan([column]):
            shapes.append(np.shape(block[column]))  # type: ignore[arg-type]
            count = sum(shape[0] for shape in shapes)
            if (differ := shapes[-1][1:] != shapes[0][1:]) or count >= _LISTS_SEEN:
                break
        return json.dumps([count, *(() if differ else shapes[0][1:])]).encode()

    def _categories_of(self, column: str) -> Field:
        """Parquet keeps a categorical of numbers as plain numbers."""
        values = {v for batch in self.batches([column]) for v in batch[0].unique().to_pylist()}
        classes = tuple(map(str, sorted(values - {None})))
        return Field("category", classes=classes, what=OF_NUMBERS)


class ParquetStore(TableStore):
    """A file, or a partitioned folder. `names` is the column that names the rows."""

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        names: str | None = None,
        join: str | None = None,
        mode: str | None = None,
    ) -> None:
        [path] = paths
        self._tables = _partitioned(path) if path.is_dir() else {"train": [ParquetTable(path)]}
        super().__init__(str(path), self._tables, names, paths, join, mode)

    def files(self) -> Iterable[Path]:
        return [table.path for tables in self._tables.values() for table in tables]


def _decoded_bytes(chunk: Any) -> int:
    """A guess, since the footer counts a value that repeats only once."""
    least = 256 if chunk.physical_type == "BYTE_ARRAY" else 8
    return max(chunk.total_uncompressed_size, least * chunk.num_values)


def _in_turns(readers: Sequence[Iterator[Any]]) -> Iterator[Any]:
    """Put the batches of `readers` side by side, through a file, so that one reads at a time."""
    with scratch_file() as file:
        starts = []
        for batches in readers:
            starts.append(file.tell())
            first = next(batches)
            with pa.ipc.new_stream(file, first.schema) as writer:
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
        file.flush()
        data = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    for parts in zip(*(pa.ipc.open_stream(data[start:]) for start in starts), strict=True):
        columns = [column for part in parts for column in part.columns]
        yield pa.record_batch(columns, names=[name for part in parts for name in part.schema.names])


def _partitioned(folder: Path) -> dict[str, list[ParquetTable]]:
    """The files of each split, with a column for each `key=value` in their folders' names."""
    if (folder / "_delta_log").exists():
        raise ValueError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet, "
            "or pass the Arrow table that deltalake reads."
        )
    places = [file.relative_to(folder) for file in files_within(folder)]
    places = [
        place
        for place in places
        if place.suffix.lower() in (".parquet", ".pq")
        and not any(part.startswith("_") and "=" not in part for part in place.parts)
    ]
    if not places:
        raise ValueError(f"{folder} has no finished Parquet file. Write it again.")
    keys = list(map(_keys_of, places))
    splits = [
        parse("/".join(p for p in place.parent.parts if "=" not in p)).split for place in places
    ]
    if all(usual_split(own.get("split", "")) in SPLITS for own in keys):
        splits = [usual_split(own.pop("split")) for own in keys]
    if None in splits and "train" in splits:
        raise ValueError(
            f"{folder} has {places[splits.index('train')]} for training, and "
            f"{places[splits.index(None)]}, whose folders give no split. Pass the folder you mean."
        )
    tables = [ParquetTable(folder / p) for p in tracked("Opening", places, len(places), "files")]
    for key in dict.fromkeys(key for own in keys for key in own):
        values = _typed(
            [None if own.get(key, _NO_VALUE) == _NO_VALUE else own[key] for own in keys]
        )
        for table, value in zip(tables, values, strict=True):
            if key not in table.fields:
                table.add(key, values.type, partial(_repeated, value))
    found = defaultdict(list)
    for split, table in zip(splits, tables, strict=True):
        found[split or "train"].append(table)
    return dict(found)


def _keys_of(place: Path) -> dict[str, str]:
    pairs = (part.split("=", 1) for part in place.parent.parts if "=" in part)
    return {unquote(key): unquote(value) for key, value in pairs}


def _typed(values: Sequence[str | None]) -> Any:
    """The values of a partition's key, as the first type that holds them all."""
    text = pa.array(values, pa.string())
    is_padded = any(value and value[0] == "0" and value[1:2].isdigit() for value in values)
    for kind in () if is_padded else (pa.int64(), pa.float64(), pa.bool_(), pa.date32()):
        try:
            typed = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        if len(typed.unique()) == len(text.unique()):  # Version 1.10 is not 1.1.
            return typed
    return text


def _repeated(value: Any, start: int, count: int) -> Any:
    return pa.repeat(value, count)
