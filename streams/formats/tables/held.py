"""Tables that Arrow holds in memory or has mapped: its own, polars' and Hugging Face's."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streams.formats.tables.batches import BatchTable, rows_at_once
from streams.formats.tables.table import Field
from streams.formats.tables.types import pa
from streams.spec import Rows


class HeldTable(BatchTable):
    """The `rows` of an Arrow `table`, or all of them."""

    reason = "Arrow is stored by column"

    def __init__(self, title: str, table: Any, rows: Rows | None = None) -> None:
        super().__init__(title, table.schema)
        self.table, self.rows = table, rows
        self.counted(len(table if rows is None else rows))

    @property
    def place(self) -> Hashable:
        return id(self)

    def known(self, column: str) -> Field:
        is_whole = column in self.schema.names and not self.table[column].null_count
        return replace(self.fields[column], gaps=False) if is_whole else self.fields[column]

    def fetcher(self, column: str) -> Callable[[int], Any]:
        stored, rows = self.table[column], range(self.length) if self.rows is None else self.rows
        return lambda row: self.values(column, stored.slice(int(rows[row]), 1))[0]

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        table = self.table.select(columns)
        step = rows_at_once(table.nbytes / max(len(table), 1))
        if self.rows is None:
            for start in range(0, len(table), step):  # Hugging Face's chunks are small.
                yield from table.slice(start, step).combine_chunks().to_batches()
            return
        # Arrow's `take` would first join all the chunks in memory.
        chunks = table.to_batches()
        starts = np.cumsum([0, *map(len, chunks)])
        for start in range(0, self.length, step):
            order = np.argsort(rows := self.rows[start : start + step])
            rows = rows[order]
            cuts = enumerate(pairwise(rows.searchsorted(starts).tolist()))
            parts = [chunks[n].take(rows[a:b] - starts[n]) for n, (a, b) in cuts if a < b]
            yield from pa.Table.from_batches(parts).take(np.argsort(order)).to_batches()


class SharedTable(HeldTable):
    """Hugging Face's, whose splits and slices share one table. A row is known by its memory."""

    @property
    def place(self) -> Hashable:
        return "memory"

    def located(self, column: str, rows: Rows) -> Rows:
        chunks = [chunk for chunk in self.table[column].chunks if len(chunk)]
        # Any buffer but that of the gaps has a bit at least for each row.
        buffers = (next(b for b in chunk.buffers()[1:] if b is not None) for chunk in chunks)
        firsts = [8 * own.address + one.offset for own, one in zip(buffers, chunks, strict=True)]
        starts = np.cumsum([0, *map(len, chunks)])
        rows = rows if self.rows is None else self.rows[rows]
        owners = starts.searchsorted(rows, "right") - 1
        return np.array(firsts, np.int64)[owners] + rows - starts[owners]


class PolarsTable(BatchTable):
    """A polars frame, of which a block at a time becomes Arrow."""

    reason = "a frame is stored by column"

    def __init__(self, title: str, frame: Any) -> None:
        super().__init__(title, frame.head(0).to_arrow().schema)
        self.frame, self.length = frame, len(frame)
        for column in frame.iter_columns():
            field = replace(self.fields[column.name], gaps=bool(column.null_count()))
            if column.dtype.base_type().__name__ == "Enum":
                field = replace(field, classes=tuple(column.dtype.categories))
            elif field.kind == "category":  # Its codes depend on what else the process has seen.
                field = replace(field, classes=tuple(sorted(column.unique().drop_nulls())))
            elif column.dtype.base_type().__name__ == "Object":
                field = Field("other", what="Python's objects")
            self.fields[column.name] = field

    @property
    def place(self) -> Hashable:
        return id(self.frame)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        frame = self.frame[list(columns)]
        for rows in frame.iter_slices(rows_at_once(frame.estimated_size() / max(self.length, 1))):
            yield from rows.to_arrow().to_batches()
