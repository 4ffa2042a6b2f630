"""Getting at the stored bytes of a source, through whatever has picked or joined its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streams.datasets import Column
from streams.datasets.concatenated import ChainedColumn
from streams.datasets.derived import Derived, Picked
from streams.datasets.recoded import Recoding
from streams.formats.blocks import BLOCK_BYTES
from streams.formats.encoded import EncodedColumn
from streams.spec import Array, Rows

_MOST_DECODED = 64  # A mask may be a thousand times its file.


@dataclass(frozen=True)
class Run:
    """Some `rows` of a column with an `EncodedColumn`'s `codec`, `sizes`, `encoded`, `decoded`."""

    column: Any
    rows: Rows

    @cached_property
    def sizes(self) -> Array:
        """The bytes in each row. Where the column doesn't know, this reads them."""
        if (sizes := self.column.sizes) is not None:
            return np.asarray(sizes, np.int64)[self.rows]
        return np.array([len(self.column.encoded(row)[0]) for row in self.rows[:, None]], np.int64)

    @property
    def nbytes(self) -> int:
        return int(self.sizes.sum())

    def blocks(self) -> Iterator[list[tuple[bytes, tuple[int, ...]]]]:
        """Yield each row's bytes and shape. It is decoded, so that no damaged one is packed."""
        least = BLOCK_BYTES // _MOST_DECODED if self.column.codec.is_picture else 0
        edges = np.diff(np.maximum(self.sizes, least).cumsum() // BLOCK_BYTES)
        for rows in np.split(self.rows, np.flatnonzero(edges) + 1):
            self.column.check()
            files = self.column.encoded(rows)
            shapes = [row.shape for row in self.column.decoded(rows, files)]
            yield list(zip(files, shapes, strict=True))


def encoded_runs(
    column: Column, rows: Rows | None = None, *, once: bool = True
) -> list[Run] | None:
    """The `rows` of `column` in order, if all are stored in an encoding that is worth keeping.

    Rows that are to be read `once`, in order, come from their files and not from a kept copy.
    """
    rows = np.arange(len(column)) if rows is None else rows
    if not len(rows):
        return []
    if once and (original := getattr(column, "original", None)) is not None:
        return encoded_runs(original, rows)
    if codec := getattr(column, "codec", None):
        return [Run(column, rows)] if codec.packed else None
    if isinstance(column, Picked):
        return encoded_runs(column.parts[0], column.rows[rows], once=once)
    if isinstance(column, ChainedColumn):
        starts = np.cumsum([0, *map(len, column.parts)])
        owners, runs = starts[1:].searchsorted(rows, "right"), []
        for places in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(owners)) + 1):
            owner = owners[places[0]]
            own = encoded_runs(column.parts[owner], rows[places] - starts[owner], once=once)
            if not own:
                return None
            runs += own
        modes = {run.column.codec.packed for run in runs if run.column.codec.is_picture}
        return runs if len(modes) < 2 else None
    recoding = column.convert if isinstance(column, Derived) else None
    is_loosened = isinstance(recoding, Recoding) and not (recoding.values or recoding.columns)
    if is_loosened or (once and hasattr(column, "keeper") and column.parts):
        return encoded_runs(column.parts[0], rows, once=once)
    return None


def pictures_in(
    column: Column, *, once: bool = False, sounds: bool = False
) -> EncodedColumn | None:
    """`column` as one column of files, if its rows are decoded from images, masks or `sounds`."""
    is_sound = sounds and column.spec.ragged and bool(column.spec.rate)
    may_be = is_sound or column.spec.shape[-2:] == (None, None)
    if not (runs := encoded_runs(column, once=once) if may_be else None):
        return None
    # A gzipped shard has no way to one row's bytes.
    kinds = {isinstance(run.column, EncodedColumn) and run.column.codec.packed for run in runs}
    if not (runs[0].column.codec.is_picture or (is_sound and len(kinds) == 1 and all(kinds))):
        return None
    starts = np.cumsum([0, *(len(run.rows) for run in runs)])

    def place(row: int) -> tuple[EncodedColumn, int]:
        owner = starts.searchsorted(row, "right") - 1
        return runs[owner].column, runs[owner].rows.item(row - starts[owner])

    def fetch(row: int) -> bytes:
        own, row = place(row)
        return own.fetch(row)

    def name(row: int) -> str:
        own, row = place(row)
        return own.name(row)

    first = runs[0].column
    if first.spec.dtype != column.spec.dtype:
        return None
    shapes = column.shapes()
    pictures = EncodedColumn(
        first.codec,
        len(column),
        fetch,
        name,
        headers=(column.spec, shapes),
        address=column.address,
        labeled=column.labeled(),
    )
    pictures.parts = (column,)
    return pictures
