"""Encoded rows, such as sounds, kept in an HDF5 file with their bytes unchanged.

The files of a source lie end to end in the array `.encoded/<source>`. The source itself is a table
with a line for each row: where its bytes start, how many they are, and its shape once decoded. So
opening knows every length, and a row is one slice of a memory map.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from streams.datasets import Column
from streams.datasets.concatenated import ChainedColumn
from streams.datasets.derived import Derived, Picked
from streams.datasets.recoded import Recoding
from streams.formats.blocks import BLOCK_BYTES
from streams.formats.encoded import PACKED, Codec, EncodedColumn
from streams.formats.hdf5.files import WordedOSError
from streams.formats.kept import KeptColumn
from streams.spec import Array, Rows, Spec, text

BYTES = ".encoded"


@dataclass(frozen=True)
class Run:
    """Some `rows` of a column with an `EncodedColumn`'s `codec`, `sizes`, `encoded`, `decoded`."""

    column: Any
    rows: Rows

    @cached_property
    def sizes(self) -> Array:
        """The bytes in each row. Where the column doesn't know, this reads them."""
        if self.column.sizes is not None:
            return np.asarray(self.column.sizes, np.int64)[self.rows]
        return np.array([len(self.column.encoded(row)[0]) for row in self.rows[:, None]], np.int64)

    @property
    def nbytes(self) -> int:
        return int(self.sizes.sum())

    def blocks(self) -> Iterator[list[tuple[bytes, tuple[int, ...]]]]:
        """Yield each row's bytes and shape. It is decoded, so that no damaged one is packed."""
        edges = np.diff(self.sizes.cumsum() // BLOCK_BYTES)
        for rows in np.split(self.rows, np.flatnonzero(edges) + 1):
            self.column.check()
            files = self.column.encoded(rows)
            shapes = [row.shape for row in self.column.decoded(rows, files)]
            yield list(zip(files, shapes, strict=True))


def encoded_runs(column: Column, rows: Rows | None = None) -> list[Run] | None:
    """The `rows` of `column` in order, if all are stored in an encoding that is worth keeping."""
    rows = np.arange(len(column)) if rows is None else rows
    if not len(rows):
        return []
    if codec := getattr(column, "codec", None):
        return [Run(column, rows)] if codec.packed else None
    if isinstance(column, Picked):
        return encoded_runs(column.parts[0], column.rows[rows])
    if isinstance(column, ChainedColumn):
        starts = np.cumsum([0, *map(len, column.parts)])
        owners, runs = starts[1:].searchsorted(rows, "right"), []
        for places in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(owners)) + 1):
            owner = owners[places[0]]
            if not (own := encoded_runs(column.parts[owner], rows[places] - starts[owner])):
                return None
            runs += own
        return runs
    recoding = column.convert if isinstance(column, Derived) else None
    is_loosened = isinstance(recoding, Recoding) and not (recoding.values or recoding.columns)
    if isinstance(column, KeptColumn) or is_loosened:
        return encoded_runs(column.parts[0], rows)
    return None


class Packer:
    """Makes `source` in `file` for the rows of `runs`, whose blocks it then takes in order."""

    def __init__(
        self,
        file: h5py.File,
        source: str,
        rows: int,
        spec: Spec,
        runs: Sequence[Run],
        facts: dict[str, Any],
    ) -> None:
        if sum(len(run.rows) for run in runs) != rows:
            raise ValueError(
                f"Only some splits have {source!r} as encoded files, and a file keeps one source "
                "in one way. Write them to separate files."
            )
        # Sounds of one channel are their own mean, so any may go with those that are averaged.
        codecs: list[Codec] = [run.column.codec for run in runs]
        facts.pop("shape", None)
        facts["encoded"] = min(codec.packed for codec in codecs)
        facts["compressed"] = any(codec.compressed for codec in codecs)
        facts |= {"axes": spec.axes, "dtype": spec.dtype.name}
        self.table = file.create_dataset(source, (rows, 2 + len(spec.shape)), np.int64)
        size = sum(run.nbytes for run in runs)
        self.bytes, self.end = file.create_dataset(f"{BYTES}/{source}", size, np.uint8), 0

    def __call__(self, start: int, block: Sequence[tuple[bytes, tuple[int, ...]]]) -> None:
        lines, first = [], self.end
        for data, shape in block:
            lines.append((self.end, len(data), *shape))
            self.end += len(data)
        self.table[start : start + len(lines)] = lines
        self.bytes[first : self.end] = np.frombuffer(b"".join(data for data, _ in block), np.uint8)


class Packed:
    """The rows that `table` locates in the column of bytes `stored`, and their `names`, if any."""

    def __init__(self, table: Column, stored: Column, names: Column | None, title: str) -> None:
        self.table, self.stored, self.names, self.title = table, stored, names, title
        self.lines = table.open()(np.arange(len(table)))

    def column(self, facts: Mapping[str, Any]) -> Column:
        """Return them decoded, as the `facts` that were written with them say."""
        if facts["encoded"] not in PACKED:
            raise ValueError(
                f"The {self.title} is encoded as {facts['encoded']!r}, which this release doesn't "
                "know. To read it, upgrade streams."
            )
        starts, sizes, shapes = self.lines[:, 0], self.lines[:, 1], self.lines[:, 2:]
        if (self.lines < 0).any() or (starts + sizes > len(self.stored)).any():
            raise WordedOSError(
                f"The {self.title} is damaged: it places rows outside their bytes. Repack it."
            )
        traits = {name: facts[name] for name in ("kind", "hidden", "rate") if name in facts}
        column = EncodedColumn(
            replace(PACKED[facts["encoded"]], compressed=facts["compressed"]),
            len(self.table),
            self._fetch,
            self._name,
            sizes=sizes,
            headers=(Spec((), facts["dtype"], facts["axes"], **traits), shapes),
            address=self.table.address,
        )
        column.parts = (self.stored, self.table)
        return column

    def _fetch(self, row: int) -> bytes:
        start, size = self.lines[row, :2].tolist()
        if (held := self.stored.in_place()) is None:
            return self.stored.open()(np.arange(start, start + size)).tobytes()
        return bytes(held[start : start + size])

    def _name(self, row: int) -> str:
        name = repr(text(self.names.open()(np.array([row]))[0])) if self.names else f"row {row}"
        return f"{name} of {self.title}"
