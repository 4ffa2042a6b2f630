"""Text and ragged rows as the bytes of one file, from which any row can be read."""

import json
import math
import mmap
import shutil
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from streams.datasets import Take
from streams.files import scratch_file
from streams.spec import Array, Rows, Spec, known, ragged, text


def pack(spec: Spec, blocks: Iterable[Array], file: BinaryIO) -> None:
    """Write each row's bytes, and then a table of where each one ends, with its shape."""
    end = 0
    with scratch_file() as table:
        for block in blocks:
            entries = []
            for row in block:
                end += file.write(_packed(spec, row))
                entries.append([end, *np.shape(row)] if spec.shape else [end])
            table.write(np.array(entries, np.int64).tobytes())
        file.write(bytes(8 - end % 8))
        table.seek(0)
        shutil.copyfileobj(table, file)


def _packed(spec: Spec, row: Any) -> bytes:
    if not spec.dtype.hasobject:
        return np.asarray(row, spec.dtype).tobytes()
    if not spec.shape and isinstance(row, bytes):
        return b"b" + row
    return b"j" + json.dumps(
        row.ravel().tolist() if spec.shape else row, default=text, ensure_ascii=False
    ).encode(errors="surrogatepass")


def unpacking(spec: Spec, length: int, mapping: mmap.mmap, copy: bool = True) -> Take:
    """Return what reads the rows that `pack` wrote."""
    width = 1 + len(spec.shape)
    table = np.ndarray((length, width), np.int64, mapping, len(mapping) - 8 * length * width)

    def unpacked(start: int, end: int, *shape: int) -> Any:
        if not spec.dtype.hasobject:
            row = np.frombuffer(mapping, spec.dtype, math.prod(shape), start).reshape(shape)
            return row.copy() if copy else row
        data = mapping[start + 1 : end]
        value = data if mapping[start] == ord("b") else json.loads(data)
        return ragged(value).reshape(shape) if shape else value

    def take(rows: Rows) -> Array:
        starts = np.where(rows, table[rows - 1, 0], 0).tolist()
        found = [
            unpacked(start, *entry)
            for start, entry in zip(starts, table[rows].tolist(), strict=True)
        ]
        if spec.ragged or not spec.shape:
            return ragged(found)
        return np.array(found, object).reshape(len(rows), *known(spec.shape))

    return take
