"""Rows that are costly to reach one by one, decoded all at once at the first read."""

import contextlib
import math
import mmap
from pathlib import Path

import numpy as np

from streams.datasets import Take, gathering
from streams.datasets.sharing import Once
from streams.formats.disk_cache import cached_copy
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.readers.decoding import decode_into
from streams.formats.hdf5.readers.mapped import without_read_ahead
from streams.formats.hdf5.stored import StoredArray
from streams.formats.local import Handle, StoredFile
from streams.progress import progress_bar
from streams.spec import Array, Spec

# Below this size, decoding an array takes less time than starting Python.
_WORTH_REPACKING = 16 << 20


class DecodedColumn(StoredColumn):
    """Rows kept in memory, or in a copy in the folder `cache`.

    If `transposed`, all axes are reversed, so that rows lie along the last stored one.
    """

    def __init__(
        self,
        array: StoredArray,
        window: range,
        reason: str,
        *,
        cache: Path | None = None,
        transposed: bool = False,
    ) -> None:
        storage = f"decoded once into memory, since {reason}"
        if cache:
            storage = f"decoded once into the disk cache, since {reason}, over the memory budget"
        super().__init__(array, window, storage)
        self.cache = cache
        if cache:
            self.slowness = "has to be decoded into the disk cache before its first batch"
        elif array.nbytes >= _WORTH_REPACKING and not array.dtype.hasobject:
            self.slowness = f"is decoded into {array.nbytes / 1e6:,.0f} MB of memory in every run"
        self.transposed = transposed
        self._shape = (len(window), *array.shape[1:], *array.dtype.shape)
        if transposed:
            self._shape = self._shape[::-1]
            self.spec = Spec(self._shape[1:], array.dtype)
        self._rows: Once[Array] = Once()
        self._copy: StoredFile | None = None

    def __len__(self) -> int:
        return self._shape[0]

    def open(self) -> Take:
        if self.cache is None or not all(self._shape):
            return gathering(self._rows.get(self._in_memory))
        mapping = self._open_copy(self.cache).map
        rows = np.ndarray(self._shape, self.spec.dtype, mapping)
        return without_read_ahead(gathering(rows), mapping, 0, rows)

    def _in_memory(self) -> Array:
        rows = np.empty(self._shape, self.spec.dtype)
        self._decode(rows)
        return rows

    def _open_copy(self, folder: Path) -> Handle:
        if self._copy is not None:
            with contextlib.suppress(OSError):  # Anyone may empty the cache at any time.
                self._copy.check()
                return self._copy.handle()

        def fill(mapping: mmap.mmap) -> None:
            self._decode(np.ndarray(self._shape, self.spec.dtype, mapping))

        part = f"{self.window} {self.transposed} {self.spec.dtype.str}"
        size = math.prod(self._shape) * self.spec.dtype.itemsize
        self._copy = StoredFile(cached_copy(folder, self.array, part, size, fill))
        return self._copy.handle()

    def _decode(self, rows: Array) -> None:
        with progress_bar(f"Decoding {self.array.path}", rows.nbytes, "B") as bar:
            decode_into(rows.T if self.transposed else rows, self.array, self.window, bar.update)
