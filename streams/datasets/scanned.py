"""Rows that can only be read in order, as those of a CSV file or a zip archive."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from streams.datasets.arrays import in_memory
from streams.datasets.base import Dataset, Reader
from streams.datasets.sharing import Once
from streams.spec import Batch, Spec


class Scanned(Dataset):
    """The `length` rows that each call of `scan` yields, in blocks.

    A pass in order holds one block at a time. The first read by number takes all into memory.
    """

    on_disk = True

    def __init__(
        self, length: int, spec: Mapping[str, Spec], scan: Callable[[], Iterable[Batch]]
    ) -> None:
        self.length, self.spec, self.scan = length, spec, scan
        self._copy: Once[Dataset] = Once()

    def __len__(self) -> int:
        return self.length

    def blocks(self, sources: Iterable[str] | None = None) -> Iterator[Batch]:
        specs = {source: self.spec[source] for source in self._known(sources)}
        for block in self.scan():
            yield {
                source: np.ascontiguousarray(block[source], object if row.ragged else row.dtype)
                for source, row in specs.items()
            }

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        return self._copy.get(lambda: in_memory(self.blocks())).reader(wanted)
