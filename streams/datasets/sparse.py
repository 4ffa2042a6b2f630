"""A sparse matrix in compressed rows (CSR), read as dense batches."""

import numpy as np

from streams.datasets.column import Column, Take
from streams.spec import Array, Rows, Spec


class SparseColumn(Column):
    """Rows of `width` values, from the matrix's three arrays. Only a batch is ever dense."""

    def __init__(
        self, values: Column, columns: Column, starts: Column, width: int, title: str
    ) -> None:
        self.parts = (values, columns, starts)
        self.width = width
        self.title = title
        self.spec = Spec((width,), values.spec.dtype)
        self.storage = f"sparse rows made dense for each batch; {values.storage}"

    def __len__(self) -> int:
        return len(self.parts[2]) - 1

    def open(self) -> Take:
        values, columns, starts = (part.open() for part in self.parts)
        stored = min(len(self.parts[0]), len(self.parts[1]))

        def take(rows: Rows) -> Array:
            begins, ends = starts(rows).astype(np.int64), starts(rows + 1).astype(np.int64)
            self._refuse(rows[(begins < 0) | (begins > ends) | (ends > stored)], "indptr")
            counts = ends - begins
            owners = np.repeat(np.arange(len(rows)), counts)
            entries = np.arange(len(owners)) + np.repeat(ends - np.cumsum(counts), counts)
            places = columns(entries).astype(np.int64)
            self._refuse(rows[owners[(places < 0) | (places >= self.width)]], "indices")
            batch = np.zeros((len(rows), self.width), self.spec.dtype)
            # Entries for one place add up, as they do in SciPy.
            np.add.at(batch.reshape(-1), owners * self.width + places, values(entries))
            return batch

        return take

    def _refuse(self, rows: Rows, array: str) -> None:
        if len(rows):
            raise OSError(
                f"The sparse {self.title} is damaged in row {rows[0]}: its {array!r} points "
                "outside the matrix. Write the file again."
            )
