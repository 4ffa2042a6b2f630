"""Encoded rows, such as images and sounds, kept in an HDF5 file with their bytes unchanged.

The files of a source lie end to end in the array `.encoded/<source>`. The source itself is a table
with a line for each row: where its bytes start, how many they are, and its shape once decoded. So
opening knows every length, and a row is one slice of a memory map. Nine bytes come before a mask's
file, as `images.masks` describes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from streams.datasets import Column
from streams.formats.encoded import MASKS, PACKED, Codec, EncodedColumn
from streams.formats.hdf5.files import WordedOSError
from streams.formats.images import masks
from streams.formats.ranges import ByteRanges
from streams.formats.runs import Run
from streams.spec import Spec, text

BYTES = ".encoded"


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
        # Of masks too, the first name is that of a codec which reads them all.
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
            labeled=sizes > masks.HEAD.size if PACKED[facts["encoded"]] in MASKS.values() else None,
        )
        column.parts = (self.stored, self.table)
        if (array := getattr(next(self.stored.innermost()), "array", None)) and array.offset:
            owners = np.zeros(len(starts), np.int8)
            column.files = ByteRanges([array.holder], owners, starts + array.offset, sizes)
        return column

    def _fetch(self, row: int) -> bytes:
        start, size = self.lines[row, :2].tolist()
        if (held := self.stored.in_place()) is None:
            return self.stored.open()(np.arange(start, start + size)).tobytes()
        return bytes(held[start : start + size])

    def _name(self, row: int) -> str:
        name = repr(text(self.names.open()(np.array([row]))[0])) if self.names else f"row {row}"
        return f"{name} of {self.title}"
