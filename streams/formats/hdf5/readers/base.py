"""What the readers of one stored array share."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from streams.datasets import Column, Dataset, Extents, Take
from streams.datasets.extents import evenly
from streams.formats.hdf5.stored import StoredArray
from streams.spec import Rows, Spec


class StoredColumn(Column):
    """The rows of `array` that lie in `window`, numbered from 0.

    Attributes:
        slowness: What reading it costs that contiguous storage would save, if anything.
        runs: What fetches a run of the rows, unless all are in memory.
    """

    slowness: str | None = None
    runs: Column | None = None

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

    def is_remote(self) -> bool:
        return self.array.holder.is_remote

    def extents(self) -> Extents | None:
        array, count = self.array, max(1, self.array.shape[0])
        if array.dtype.hasobject:  # Nothing tells the lengths, but they are never compressed.
            return evenly(len(self), array.holder.identity.size // count)
        return evenly(len(self), array.nbytes // count, (array.chunks or [0])[0], self.window.start)

    def fetched(self, start: int, stop: int) -> Take:
        return self.open() if self.runs is None else self.runs.fetched(start, stop)


def readers_of(dataset: Dataset, sources: Iterable[str] | None = None) -> Iterator[Any]:
    """Yield the columns that read the bytes of `sources`, in every file, their values first."""
    for source in sources or dataset.sources:
        columns = dataset.stored_column(source).innermost()
        yield from (column for column in columns if hasattr(column, "arrays"))  # Not blank targets.


def arrays_behind(dataset: Dataset, sources: Iterable[str] | None = None) -> Iterator[StoredArray]:
    """Yield the HDF5 arrays that those columns read."""
    return (array for reader in readers_of(dataset, sources) for array in reader.arrays)
