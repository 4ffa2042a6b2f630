"""Reading a row from each of some files, and noticing one that has changed."""

import os
from collections.abc import Hashable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streams.compat import changed
from streams.datasets import Column, Extents, Take
from streams.datasets.arrays import Held
from streams.datasets.extents import of_sizes
from streams.datasets.sharing import Once, concurrently
from streams.formats.encoded import TEXT, Codec, EncodedColumn
from streams.formats.folders.files import Files
from streams.formats.local import Identity, StoredFile
from streams.formats.remote import Address
from streams.progress import tracked
from streams.spec import Array, Rows, Spec, ragged

# Asking about a file takes several times as long as listing it.
_NOTED_AT_ONCE = 4096


class FileRows:
    """The bytes of some `files` below `root`.

    Each read makes sure that its file is as it first was: now, or among many, at its first read.
    """

    def __init__(self, root: Path, files: Files) -> None:
        self.root, self.files = root, files
        self._folder = os.path.join(str(root.absolute()), "")
        self._stamps = np.zeros(len(files), np.int64)
        if len(files) <= _NOTED_AT_ONCE:
            self._address(np.arange(len(files)))

    def column(self, codec: Codec) -> EncodedColumn:
        """Decode them with `codec`."""
        column = EncodedColumn(
            codec,
            len(self.files),
            self.fetch,
            self.name,
            sizes=None if codec is TEXT else self._sizes,
            peek=None if codec is TEXT else self._peek,
            address=self._address,
        )
        column.files = _Bytes(self)
        column.parts = (column.files,) * column.is_remote()
        return changed(column, slowness="is read from a file for each row")

    def name(self, row: int) -> str:
        return str(self.root / self.files[row])

    def fetch(self, row: int) -> bytes:
        with self._opened(row, 0) as file:
            data = file.read()
            self._compare(row, os.fstat(file.fileno()))
        return data

    def _peek(self, row: int) -> BinaryIO:
        self._status(row)
        return self._opened(row, 1024)

    def _opened(self, row: int, buffer: int) -> BinaryIO:
        try:
            return open(self._folder + self.files[row], "rb", buffer)
        except FileNotFoundError:
            self._stored(row).check_path()
            raise

    def _status(self, row: int) -> os.stat_result:
        try:
            status = os.stat(self._folder + self.files[row])
        except FileNotFoundError:
            self._stored(row).check_path()
            raise
        self._compare(row, status)
        return status

    def _compare(self, row: int, status: os.stat_result) -> None:
        stamp, first = hash(Identity.of(status)), self._stamps.item(row)
        if not first:
            self._stamps[row] = stamp
        elif stamp != first:
            raise self._stored(row).changed("replaced or written to")

    def _stored(self, row: int) -> StoredFile:
        """The file, for the wording of its errors."""
        return StoredFile(self._folder + self.files[row], (0, 0, 0))

    def _sizes(self) -> Array:
        rows = tracked("Measuring", range(len(self.files)), len(self.files), "files")
        return np.fromiter((self._status(row).st_size for row in rows), np.int64)

    def _address(self, rows: Rows) -> tuple[Hashable, Rows]:
        """A file is the same in every dataset, and under every link to it."""
        for row in rows[self._stamps[rows] == 0].tolist():
            self._status(row)
        return FileRows, self._stamps[rows]


class ObjectRows(FileRows):
    """The same below an `Address`. The listing has every size and ETag, and each request checks."""

    def fetch(self, row: int) -> bytes:
        return (self.root / self.files[row]).read_bytes()

    def _peek(self, row: int) -> BinaryIO:
        return (self.root / self.files[row]).open("rb")

    def _status(self, row: int) -> os.stat_result:
        status = (file := self.root / self.files[row]).stat()
        self._stamps[row] = hash((bytes(file), status))
        return status


def rows_below(root: Path, files: Files) -> FileRows:
    """Return what reads `files`, here or on a server."""
    return (ObjectRows if isinstance(root, Address) else FileRows)(root, files)


class _Bytes(Column):
    """The bytes of each file. Every one is a request, and those of a run go side by side."""

    spec, storage = Spec((), object), "a file for each row"

    def __init__(self, rows: FileRows) -> None:
        self.rows, self._extents = rows, Once[Extents]()

    def __len__(self) -> int:
        return len(self.rows.files)

    def is_remote(self) -> bool:
        return isinstance(self.rows, ObjectRows)

    def extents(self) -> Extents:
        return self._extents.get(lambda: of_sizes(self.rows._sizes()))

    def open(self) -> Take:
        each: Any = concurrently if self.is_remote() else map
        return lambda rows: ragged(each(self.rows.fetch, rows.tolist()))

    def fetched(self, start: int, stop: int) -> Take:
        return Held(start, self.open()(np.arange(start, stop)))
