"""What a fit keeps of rows that pass in blocks: their moments, or an even sample."""

import numpy as np

from streams.seeding import make_key, row_keys
from streams.spec import Array

SAMPLE_BYTES = 1 << 24
_FEWEST_ROWS = 64


class Moments:
    """The mean and the standard deviation of each column, passing over NaN.

    A column with no values has the mean 0. It, and a constant one, have the deviation 1.
    """

    def __init__(self) -> None:
        self.count, self.mean, self._squares = np.zeros((3, 1))

    def add(self, planes: Array) -> None:
        """Take in values of the shape (rows, columns, ...)."""
        columns = np.moveaxis(planes, 1, 0).astype(np.float64, order="C")
        columns = columns.reshape(len(columns), -1)
        missing = np.isnan(columns)
        columns[missing] = 0
        # Merging centred sums keeps the precision of values that lie far from 0.
        added = columns.shape[1] - np.count_nonzero(missing, 1)
        centre = columns.sum(1) / np.maximum(added, 1)
        columns -= centre[:, None]
        columns[missing] = 0
        step, share = centre - self.mean, added / np.maximum(self.count + added, 1)
        squares = self._squares + np.einsum("ij,ij->i", columns, columns)
        self._squares = squares + step**2 * self.count * share
        self.count, self.mean = self.count + added, self.mean + step * share

    @property
    def std(self) -> Array:
        std = np.sqrt(self._squares / np.maximum(self.count, 1))
        return np.where(std > 1e-12 * np.abs(self.mean), std, 1)


class Sample:
    """All rows while they fit `SAMPLE_BYTES`, and else that many, drawn evenly from all.

    It keeps the rows whose numbers hash lowest, so neither a seed nor the blocks' size matters.
    """

    def __init__(self) -> None:
        self._rows: list[Array] = []
        self._hashes: list[Array] = []
        self._seen, self._highest = 0, ~np.uint64(0)

    def add(self, rows: Array) -> None:
        """Take in the next `rows`."""
        hashes = row_keys(make_key("sample"), range(self._seen, self._seen + len(rows)))
        self._seen += len(rows)
        self._room = max(_FEWEST_ROWS, SAMPLE_BYTES // max(rows[0].nbytes, 16))
        wanted = hashes <= self._highest
        self._rows.append(rows[wanted])
        self._hashes.append(hashes[wanted])
        if sum(map(len, self._hashes)) > 1.5 * self._room:
            self.rows()

    def rows(self) -> Array:
        """Return the sample, in the order in which its rows came."""
        rows, hashes = np.concatenate(self._rows), np.concatenate(self._hashes)
        if len(rows) > self._room:
            self._highest = np.partition(hashes, self._room - 1)[self._room - 1]
            self._rows.clear()
            rows, hashes = rows[hashes <= self._highest], hashes[hashes <= self._highest]
        self._rows, self._hashes = [rows], [hashes]
        return rows
