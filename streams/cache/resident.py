"""The labeled rows of a file, which are read so often that they stay in memory."""

from collections.abc import Mapping

import numpy as np

from streams.datasets import Dataset, Reader, Wrapper
from streams.datasets.arrays import in_memory
from streams.datasets.sharing import Once
from streams.settings import Allowance


class Resident(Wrapper):
    """`base`, read into memory at its first use if it fits. A pickle holds none of it.

    It may take `max_bytes`, by default a quarter of the budget.
    """

    def __init__(self, base: Dataset, max_bytes: int | None = None) -> None:
        super().__init__(base)
        self.max_bytes = Allowance().portion(1, of=4).left if max_bytes is None else max_bytes
        self._copies: dict[tuple[str, ...], Once[Dataset]] = {}

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        sources = tuple(wanted.values())
        copy = self._copies.setdefault(sources, Once()).get(lambda: self._copy(sources))
        return copy.reader(wanted)

    def _copy(self, sources: tuple[str, ...]) -> Dataset:
        blocks, allowance, size = [], Allowance(self.max_bytes), self.base.row_bytes(sources)
        if not allowance.admits((size or 0) * len(self)):
            return self.base
        for block in self.base.blocks(sources):
            blocks.append(block)
            rows = (row for array in block.values() for row in array)
            if size is None and not allowance.spend(sum(np.asarray(row).nbytes for row in rows)):
                return self.base  # Ragged rows have to be read to be measured.
        return in_memory(blocks)
