"""What the readers of one stored array share."""

from streams.datasets import Column
from streams.formats.hdf5.stored import StoredArray
from streams.spec import Spec


class StoredColumn(Column):
    """The rows of `array` that lie in `window`, numbered from 0."""

    def __init__(self, array: StoredArray, window: range, storage: str) -> None:
        self.array = array
        self.window = window
        self.storage = storage
        self.spec = Spec(array.shape[1:] + array.dtype.shape, array.dtype.base)

    def __len__(self) -> int:
        return len(self.window)

    def check(self) -> None:
        self.array.check()
