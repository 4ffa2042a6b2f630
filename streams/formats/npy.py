"""One array in NumPy's format, alone or zipped: its header, and its rows mapped or in blocks."""

import math
import mmap
import shutil
import struct
import tokenize
import zipfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from streams.compat import changed
from streams.datasets import Column, Extents, Take, gathering
from streams.datasets.extents import evenly
from streams.datasets.scanned import ScannedColumn
from streams.files import scratch_file
from streams.formats.blocks import block_rows, reading, records
from streams.formats.entries import Entry
from streams.formats.local import StoredFile
from streams.formats.maps import without_read_ahead
from streams.formats.ranges import Ranged, contiguous
from streams.formats.remote import Address
from streams.spec import Array, Rows, Spec

LARGEST_ROW = 1 << 30

_LENGTHS_OF_NAME_AND_EXTRA = 26


@dataclass(frozen=True)
class Member:
    """The array in the file at `path`, or in its zipped file `name`; or one `field` of that.

    `offset` is where its values begin in the file, unless they are compressed.
    """

    path: Path
    name: str | None
    shape: tuple[int, ...] = ()
    stored: np.dtype[Any] = np.dtype(float)  # noqa: RUF009
    by_columns: bool = False
    field: str | None = None
    offset: int | None = None

    def __str__(self) -> str:
        return f"{self.name[:-4]!r} in {self.path}" if self.name else str(self.path)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.stored.itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.stored.itemsize

    @property
    def spec(self) -> Spec:
        dtype = self.stored[self.field] if self.field else self.stored
        return Spec(self.shape[1:] + dtype.shape, dtype.base)

    def entry(self, key: str, *, needs_rows: bool = True) -> Entry:
        """Describe it for the search by name, with the reason if it cannot be a source."""
        dtype, cause = self.stored[self.field] if self.field else self.stored, ""
        if self.stored.hasobject:
            cause = (
                "holds pickled Python objects, which are not safe to load. Save it as numbers or "
                "text, for example with .astype(float) or .astype(str)."
            )
        elif dtype.base.kind not in "biufcSU":
            cause = f"has the dtype {dtype}. Save it as numbers or text."
        elif needs_rows and not (self.shape and self.nbytes):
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

    def in_place(self, key: str) -> Entry:
        """Describe it as HDF5's arrays and fields are, which may be single values or empty."""
        return replace(self.entry(key, needs_rows=False), kind="field" if self.field else "array")

    def column(self, large: bool) -> Column:
        """Return its rows, unread. A `large` array is not expected to stay cached."""
        if not self.shape:
            return replace(self, shape=(1,)).column(large)
        by_columns = self.by_columns and self.row_bytes > self.stored.itemsize
        if self.offset is not None and not by_columns:
            return MappedArray(self, large).readable()
        reason = "it is in Fortran order" if by_columns else "it is compressed"
        column = ScannedColumn(self.spec, self.shape[0], self.blocks, reason, self.place)
        if (is_remote := isinstance(self.path, Address)) and by_columns and not self.name:
            raise ValueError(
                f"{self} is in Fortran order, in which no range holds a row. Save it again "
                "after numpy.ascontiguousarray, or download it."
            )
        return changed(column, remote=is_remote)

    @property
    def place(self) -> str:
        """What tells its rows from those of any other array."""
        return str(replace(self, path=self.path.resolve()))

    def blocks(self, step: int = 0) -> Iterator[Array]:
        """Yield the rows, `step` or a few megabytes at a time."""
        step = step or block_rows(self.row_bytes)
        if self.name and not self.by_columns:
            return map(self._own, self._unzipped(self.name, step))
        return map(self._own, self._mapped(step))

    def _own(self, block: Array) -> Array:
        return np.array(block[self.field] if self.field else block)

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        with reading(self.path), self.path.open("rb") as file, zipfile.ZipFile(file) as archive:
            yield archive

    def _unzipped(self, name: str, step: int) -> Iterator[Array]:
        """`numpy.load` would hold a zipped array whole."""
        with self._archive() as zipped, zipped.open(name) as stream:
            _header(stream)
            for block in records(stream, self, self.shape[0], self.row_bytes, step):
                yield block.view(self.stored).reshape(-1, *self.shape[1:])

    def _mapped(self, step: int) -> Iterator[Array]:
        with self._mapping() as mapped:
            for start in range(0, self.shape[0], step):
                # A map for each block, so that the pages that have been read are let go.
                yield mapped()[start : start + step]

    @contextmanager
    def _mapping(self) -> Iterator[Callable[[], Array]]:
        if not self.name:
            yield partial(np.load, self.path, mmap_mode="r")
            return
        # In Fortran order a row is spread over the array, and a zip can't seek.
        with scratch_file() as copy:
            with self._archive() as zipped, zipped.open(self.name) as stream:
                _header(stream)
                shutil.copyfileobj(stream, copy)
            copy.flush()
            yield partial(np.memmap, copy, self.stored, "r", shape=self.shape, order="F")

    def examined(self, stream: IO[bytes], size: int, start: int | None) -> "Member":
        """Read the header in `stream`, of `size` bytes, which lies at `start` in the file."""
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
        offset = None if start is None else start + stream.tell()
        return replace(self, shape=shape, stored=dtype, by_columns=by_columns, offset=offset)


class MappedArray(Column):
    """The rows of `member`, at the speed of memory once the system caches them.

    A `large` array is not expected to stay cached, so each batch asks for just its own pages.
    """

    def __init__(self, member: Member, large: bool) -> None:
        self.member, self.large = member, large
        self.spec, self.file = member.spec, StoredFile(member.path)
        self.storage = "memory map, since it is contiguous"
        self.storage += "; without read-ahead, since it is over the memory budget" * large

    def __len__(self) -> int:
        return self.member.shape[0]

    def open(self) -> Take:
        mapping, member = self.file.handle().map, self.member
        rows = self._within(mapping)
        take = gathering(rows[member.field] if member.field else rows)
        return without_read_ahead(take, mapping, member.offset or 0, rows) if self.large else take

    def view(self) -> Array | None:
        """All rows, without a copy, unless they are large."""
        return None if self.large else self.in_place()

    def in_place(self) -> Array | None:
        if (mapping := self.file.kept_map()) is None:
            return None
        rows = self._within(mapping)
        return rows[self.member.field] if self.member.field else rows

    def readable(self) -> Column:
        """Itself or, for an object on a server, what reads it there."""
        is_remote = self.file.is_remote
        return Ranged(self, changed(self, file=self.file.keeping())) if is_remote else self

    def extents(self) -> Extents:
        return evenly(len(self), self.member.row_bytes)

    def fetched(self, start: int, stop: int) -> Take:
        member = self.member
        layout = member.offset or 0, member.shape[1:], member.stored, member.field
        return contiguous(self.file, *layout, start, stop)

    def check(self) -> None:
        self.file.check()

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self.member.place, rows

    def _within(self, mapping: mmap.mmap) -> Array:
        return np.ndarray(self.member.shape, self.member.stored, mapping, self.member.offset or 0)


def members_of(path: Path) -> dict[str, Member]:
    """Read the headers in `path`. The one array of a `.npy` file is called features."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
        file.seek(0)
        if zipped:
            return dict(_zipped_members(path, file))
        array = Member(path, None).examined(file, path.stat().st_size, 0)
    fields = {name: replace(array, field=name) for name in array.stored.names or ()}
    return fields or {"features": array}


def _zipped_members(path: Path, file: IO[bytes]) -> Iterator[tuple[str, Member]]:
    with reading(path), zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            if not info.filename.endswith(".npy") or "__MACOSX/" in info.filename:
                continue
            with archive.open(info) as stream:
                start = None
                if (
                    info.compress_type == zipfile.ZIP_STORED
                    and info.compress_size == info.file_size
                ):
                    # A member's bytes follow its own header, which zipfile doesn't tell the end of.
                    file.seek(info.header_offset + _LENGTHS_OF_NAME_AND_EXTRA)
                    start = sum(struct.unpack("<HH", file.read(4))) + file.tell()
                member = Member(path, info.filename).examined(stream, info.file_size, start)
            yield info.filename[:-4], member


def _header(stream: IO[bytes]) -> tuple[Any, ...]:
    first = np.lib.format.read_magic(stream) == (1, 0)
    return getattr(np.lib.format, f"read_array_header_{2 - first}_0")(stream)
