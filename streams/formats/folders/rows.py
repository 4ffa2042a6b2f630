"""Reading a row from each of some files, and noticing one that has changed."""

import os
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streams.compat import changed
from streams.formats.encoded import TEXT, Codec, EncodedColumn
from streams.formats.folders.files import Files
from streams.formats.local import Identity, StoredFile
from streams.progress import tracked
from streams.spec import Array, Rows

# Asking about a file takes several times as long as listing it.
_NOTED_AT_ONCE = 4096


class FileRows:
    """The bytes of some `files` below `root`.

    Each read makes sure that its file is as it first was: now, or among many, at its first read.
    """

    def __init__(self, root: Path, files: Files) -> None:
        self.root, self.files, self._folder = root, files, os.path.join(root.absolute(), "")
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
