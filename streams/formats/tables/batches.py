"""A table that Arrow reads in batches, with what pandas and Hugging Face note in its schema."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from streams.formats.blocks import BLOCK_BYTES
from streams.formats.remote import RemoteError
from streams.formats.tables.table import Block, Field, Table, refuse_repeats
from streams.formats.tables.types import field_of, pa, values_of

_INDEX = re.compile(r"__index_level_\d+__")
_FEWEST_ROWS = 64


class BatchTable(Table):
    """A table of `schema`. A format sets `length`, and writes `batches`."""

    first = 0  # The number of its first row, where it is a part of a file.

    def __init__(self, title: str, schema: Any) -> None:
        refuse_repeats(schema.names, title)
        self.title, self.schema = title, schema
        features = _noted(schema, b"huggingface").get("info", {}).get("features") or {}
        self.fields: dict[str, Field] = {
            column.name: field_of(column.type, features.get(column.name)) for column in schema
        }
        self._computed: dict[str, Callable[[int, int], Any]] = {}
        self._index = _noted(schema, b"pandas").get("index_columns", [])
        self.index = tuple(n for n in schema.names if n in self._index or _INDEX.fullmatch(n))

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        """Yield `columns` of all rows, as record batches of any size."""

    def counted(self, length: int) -> None:
        """Set the length, and with it any index that pandas has noted only as a range."""
        self.length = length
        for noted in (noted for noted in self._index if isinstance(noted, dict)):
            index = range(noted["start"], noted["stop"], noted["step"])
            if len(index) == length and (noted["name"] is not None or index != range(length)):
                name = str(noted["name"] or "__index_level_0__")
                if name not in self.fields:
                    self.add(name, pa.int64(), partial(_part_of, index))
                    self.index = (name,)

    def add(self, column: str, kind: Any, compute: Callable[[int, int], Any]) -> None:
        """Add a column that is not stored. `compute` gives so many rows from a first one."""
        self.fields[column], self._computed[column] = field_of(kind), compute

    def scan(self, columns: Sequence[str]) -> Iterator[Block]:
        stored = [column for column in columns if column not in self._computed]
        start = self.first
        for count, batch in self._slices(stored):
            arrays = {c: self._computed[c](start, count) for c in columns if c in self._computed}
            arrays |= zip(batch.schema.names, batch.columns, strict=True) if stored else ()
            start += count
            yield {column: self.values(column, arrays[column]) for column in columns}

    def values(self, column: str, array: Any) -> Any:
        """A block of `column` from an Arrow array."""
        try:
            return values_of(array, self.fields[column])
        except ValueError as error:
            raise ValueError(
                f"The column {column!r} of {self.title} cannot be read: {error}. Mend it, or "
                "leave it out."
            ) from None

    def _slices(self, stored: Sequence[str]) -> Iterator[tuple[int, Any]]:
        if not stored:
            step = BLOCK_BYTES // 8
            yield from ((min(step, self.length - n), None) for n in range(0, self.length, step))
            return
        for batch in filter(len, self.batches(stored)):
            step = rows_at_once(max(batch.nbytes / len(batch), 4 * len(stored)))
            for start in range(0, len(batch), step):
                yield min(step, len(batch) - start), batch.slice(start, step)


def rows_at_once(row_bytes: float) -> int:
    """How many rows of so many bytes make a block."""
    return max(_FEWEST_ROWS, int(BLOCK_BYTES / max(row_bytes, 8)))


@contextmanager
def reading_as(what: str, path: object) -> Iterator[None]:
    """Name `path` in the errors that Arrow raises for a damaged file."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError | RemoteError):
            raise
        cause = str(error).partition("\n")[0].rstrip(". ")[:200]
        raise ValueError(
            f"{path} cannot be read as {what}: it is cut off or damaged, or in another format "
            f"({cause}). Get the file again."
        ) from None


def refuse_empty(table: Table) -> None:
    """A file without rows was most likely written by a job that failed."""
    if not table.length:
        raise ValueError(
            f"{table.title} is empty: it has no rows. Write it again, or leave it out."
        )


def _noted(schema: Any, writer: bytes) -> dict[str, Any]:
    return json.loads((schema.metadata or {}).get(writer, "{}"))


def _part_of(index: range, start: int, count: int) -> Any:
    return pa.array(index.start + index.step * np.arange(start, start + count))
