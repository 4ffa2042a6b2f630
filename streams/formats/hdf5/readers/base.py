"""What the readers of one stored array share."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from streams.datasets import Column, Dataset, Extents
from streams.formats.hdf5.stored import StoredArray
from streams.spec import Rows, Spec


class StoredColumn(Column):
    """The rows of `array` that lie in `window`, numbered from 0.

    Attributes:
        slowness: What reading it costs that contiguous storage would save, if anything.
    """

    slowness: str | None = None

    def __init__(self, array: StoredArray, window: range, storage: str) -> None:
        self.array = array
        self.window = window
        self.storage = storage
        self.spec = Spec(array.shape[1:] + array.dtype.shape, array.dtype.base)

    def __len__(self) -> int:
        return len(self.window)

    def check(self) -> None:
        self.array.check()

    @property
    def arrays(self) -> tuple[StoredArray]:
        return (self.array,)

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        start = self.window.start
        return (self.array.holder.path.resolve(), self.array.path), rows + start if start else rows

    def extents(self) -> Extents | None:
        if not self.array.chunks or len(self) != len(self.window):
            return None
        height, start, stop = self.array.chunks[0], self.window.start, self.window.stop
        bounds = np.arange(start - start % height, stop + height, height).clip(start, stop) - start
        return Extents(bounds, np.diff(bounds) * (self.spec.nbytes or 0))


def readers_of(dataset: Dataset, sources: Iterable[str] | None = None) -> Iterator[Any]:
    """Yield the columns that read the bytes of `sources`, in every file, their values first."""
    for source in sources or dataset.sources:
        columns = dataset.stored_column(source).innermost()
        yield from (column for column in columns if hasattr(column, "arrays"))  # Not blank targets.


def arrays_behind(dataset: Dataset, sources: Iterable[str] | None = None) -> Iterator[StoredArray]:
    """Yield the HDF5 arrays that those columns read."""
    return (array for reader in readers_of(dataset, sources) for array in reader.arrays)
