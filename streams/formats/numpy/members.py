"""The arrays of `.npy` and `.npz` files, read a block at a time whatever their size."""

import math
import tempfile
import tokenize
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from streams.formats.blocks import block_rows, reading, records
from streams.formats.entries import Entry
from streams.spec import Array

LARGEST_ROW = 1 << 30


@dataclass(frozen=True)
class Member:
    """The array in the file at `path`, or in its zipped file `name`; or one `field` of that."""

    path: Path
    name: str | None
    shape: tuple[int, ...] = ()
    stored: np.dtype[Any] = np.dtype(float)  # noqa: RUF009
    by_columns: bool = False
    field: str | None = None

    def __str__(self) -> str:
        return f"{self.name[:-4]!r} in {self.path}" if self.name else str(self.path)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.stored.itemsize

    def entry(self, key: str) -> Entry:
        """Describe it for the search by name, with the reason if it cannot be a source."""
        dtype, cause = self.stored[self.field] if self.field else self.stored, ""
        if self.stored.hasobject:
            cause = (
                "holds pickled Python objects, which are not safe to load. Save it as numbers or "
                "text, for example with .astype(float) or .astype(str)."
            )
        elif dtype.base.kind not in "biufcSU":
            cause = f"has the dtype {dtype}. Save it as numbers or text."
        elif not self.shape or not self.shape[0] or not self.row_bytes:
            cause = f"is {self.shape} {dtype}, which has no rows of values. Save some."
        elif self.row_bytes > LARGEST_ROW:
            cause = (
                f"declares rows of {self.row_bytes:,} bytes, and the limit is {LARGEST_ROW:,}. "
                "Save it with the examples along its first axis."
            )
        problem = ValueError(f"{self} {cause}") if cause else None
        return Entry(
            key, "array", self.shape + dtype.shape, dtype.base, target=key, problem=problem
        )

    def blocks(self, step: int = 0) -> Iterator[Array]:
        """Yield the rows, `step` or a few megabytes at a time."""
        step = step or block_rows(self.row_bytes)
        for block in (self._unzipped if self.name and not self.by_columns else self._mapped)(step):
            yield np.array(block[self.field] if self.field else block)

    def _unzipped(self, step: int) -> Iterator[Array]:
        """`numpy.load` would hold a zipped array whole."""
        with self._opened() as (stream, _):
            _header(stream)
            for block in records(stream, self, self.shape[0], self.row_bytes, step):
                yield block.view(self.stored).reshape(-1, *self.shape[1:])

    def _mapped(self, step: int) -> Iterator[Array]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path: Any = self.path
            if self.name:  # In Fortran order a row is spread over the array, and a zip can't seek.
                with reading(self), zipfile.ZipFile(path) as archive:
                    path = archive.extract(self.name, folder)
            for start in range(0, self.shape[0], step):
                # A map for each block, so that the pages that have been read are let go.
                yield np.load(path, mmap_mode="r")[start : start + step]

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], int]]:
        if self.name is None:
            with self.path.open("rb") as file:
                yield file, self.path.stat().st_size
            return
        with (
            reading(self.path),
            zipfile.ZipFile(self.path) as zipped,
            zipped.open(self.name) as own,
        ):
            yield own, zipped.getinfo(self.name).file_size

    def _examined(self) -> "Member":
        with self._opened() as (stream, size):
            try:
                shape, by_columns, dtype = _header(stream)
            except (ValueError, RuntimeError, SyntaxError, tokenize.TokenError) as error:
                raise ValueError(
                    f"{self} is not a NumPy array ({str(error).splitlines()[0][:100]}). "
                    "Save it again with numpy.save or numpy.savez."
                ) from None
            declared, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
        if not dtype.hasobject and (declared != held or min(shape, default=0) < 0):
            raise ValueError(
                f"{self} is cut off or damaged: it declares {shape} {dtype}, which is {declared:,} "
                f"bytes, but holds {held:,}. Save it again, one array to a file."
            )
        return replace(self, shape=shape, stored=dtype, by_columns=by_columns)


def members_of(path: Path) -> dict[str, Member]:
    """Read the headers in `path`. The one array of a `.npy` file is called features."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    if not zipped:
        array = Member(path, None)._examined()
        fields = {name: replace(array, field=name) for name in array.stored.names or ()}
        return fields or {"features": array}
    with reading(path), zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.endswith(".npy") and "__MACOSX/" not in n]
    return {name[:-4]: Member(path, name)._examined() for name in names}


def _header(stream: IO[bytes]) -> tuple[Any, ...]:
    first = np.lib.format.read_magic(stream) == (1, 0)
    return getattr(np.lib.format, f"read_array_header_{2 - first}_0")(stream)
