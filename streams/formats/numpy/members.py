"""The arrays of `.npy` and `.npz` files, read a block at a time whatever their size."""

import math
import shutil
import tempfile
import tokenize
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from streams.builders.inputs import block_rows, reading, records
from streams.spec import Array

LARGEST_ROW = 1 << 30


@dataclass(frozen=True)
class NpyArray:
    """An array of `shape` and `stored` dtype at `offset` of a file, or one field of it."""

    label: str
    open: Callable[[], IO[bytes]]
    offset: int
    shape: tuple[int, ...]
    stored: np.dtype[Any]
    by_columns: bool
    field: str | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored if self.field is None else self.stored[self.field]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.stored.itemsize

    @property
    def is_plain(self) -> bool:
        """Whether it holds numbers or text."""
        return not self.stored.hasobject and self.dtype.base.kind in "biufcSU"

    def __str__(self) -> str:
        return f"{self.shape + self.dtype.shape} {self.dtype.base}"

    def check(self) -> None:
        """Raise `ValueError` unless the array can be a source."""
        if self.stored.hasobject:
            raise ValueError(
                f"{self.label} holds pickled Python objects, which are not safe to load. Save it "
                "as numbers or text, for example with .astype(float) or .astype(str)."
            )
        if not self.is_plain:
            raise ValueError(
                f"{self.label} has the dtype {self.dtype}. Save it as numbers or text."
            )
        if not self.shape or not self.shape[0] or not self.row_bytes:
            raise ValueError(f"{self.label} is {self}, which has no rows of values. Save some.")
        if self.row_bytes > LARGEST_ROW:
            raise ValueError(
                f"{self.label} declares rows of {self.row_bytes:,} bytes, and the limit is "
                f"{LARGEST_ROW:,}. Save it with the examples along its first axis."
            )

    def blocks(self, step: int = 0) -> Iterator[Array]:
        """Yield the rows, `step` or a few megabytes at a time."""
        step = step or block_rows(self.row_bytes)
        with reading(self.label), self.open() as stream:
            stream.read(self.offset)
            for block in (self._columns if self.by_columns else self._rows)(stream, step):
                yield block if self.field is None else block[self.field]

    def _rows(self, stream: IO[bytes], step: int) -> Iterator[Array]:
        for block in records(stream, self.label, self.shape[0], self.row_bytes, step):
            yield block.view(self.stored).reshape(-1, *self.shape[1:])

    def _columns(self, stream: IO[bytes], step: int) -> Iterator[Array]:
        # In Fortran order each row is spread over the whole array, which a zip cannot seek in.
        with ExitStack() as stack:
            file, offset = stream, self.offset
            if isinstance(stream, zipfile.ZipExtFile):
                file, offset = stack.enter_context(tempfile.TemporaryFile()), 0
                shutil.copyfileobj(stream, file)
                file.flush()
            array = np.memmap(file, self.stored, "r", offset, self.shape, "F")
            for start in range(0, len(array), step):
                yield np.ascontiguousarray(array[start : start + step])


def arrays_in(path: Path, stack: ExitStack) -> dict[str, NpyArray]:
    """Read the headers in `path`. The one array of a `.npy` file has an empty name."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    if not zipped:
        array = _array(str(path), lambda: path.open("rb"), path.stat().st_size)
        return {name: replace(array, field=name) for name in array.stored.names or ()} or {
            "": array
        }
    with reading(path):
        archive = stack.enter_context(zipfile.ZipFile(path))
        return {
            name: _array(f"{name!r} in {path}", partial(archive.open, member), member.file_size)
            for member in archive.infolist()
            if (name := member.filename.removesuffix(".npy")) != member.filename
            and not name.startswith("__MACOSX/")
        }


def _array(label: str, opener: Callable[[], IO[bytes]], size: int) -> NpyArray:
    formats = np.lib.format
    try:
        with opener() as stream:
            first = formats.read_magic(stream) == (1, 0)
            read = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
            shape, by_columns, dtype = read(stream)
            offset = stream.tell()
    except (ValueError, RuntimeError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(
            f"{label} is not a NumPy array ({str(error).splitlines()[0][:100]}). "
            "Save it again with numpy.save or numpy.savez."
        ) from None
    declared = math.prod(shape) * dtype.itemsize
    if not dtype.hasobject and (declared != size - offset or min(shape, default=0) < 0):
        raise ValueError(
            f"{label} is cut off or damaged: it declares {shape} {dtype}, which is {declared:,} "
            f"bytes, but holds {size - offset:,}. Save it again, one array to a file."
        )
    return NpyArray(label, opener, offset, shape, dtype, by_columns)
