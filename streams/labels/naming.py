"""Finding a label book's names among the rows of a dataset and a second pool."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat

import numpy as np

from streams.datasets import Dataset, Wrapper, inputs_of
from streams.datasets.names import Names
from streams.labels.entries import tidied
from streams.labels.ledger import Ledger
from streams.labels.reading import hash_values
from streams.spec import Array, Rows

POOL = "pool:"
"""What stands before the number of a second pool's row, to make its name."""

_SAMPLE_ROWS, _SAMPLE_BYTES, _RAGGED_ROWS = 4096, 8 << 20, 32


class ByNumber(Wrapper):
    """`base`, whose rows have no names, with `prefix` and its number as each row's name."""

    def __init__(self, base: Dataset, prefix: str) -> None:
        super().__init__(base)
        self.prefix, self.names = prefix, Names(len(base), partial(_numbers, prefix, len(base)))

    def whole(self, source: str) -> Array:
        return self.base.whole(source)

    def could_have(self, name: str) -> bool:
        """Whether `name` is of the form that these rows' names have."""
        return name.startswith(self.prefix) and name.removeprefix(self.prefix).isdecimal()


def with_names(dataset: Dataset, prefix: str = "") -> Dataset:
    """Return `dataset` with the names by which a book knows its rows."""
    return ByNumber(dataset, prefix) if dataset.names is None else dataset


class RowFinder:
    """The rows of named `datasets`, numbered end to end."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.names = tidied(chain.from_iterable(dataset.names or () for dataset in datasets))
        self._rows = dict(zip(self.names, range(len(self.names)), strict=True))
        if len(self._rows) < len(self.names):
            first = int(np.argmax(self.find(self.names) != np.arange(len(self.names))))
            size, name = len(datasets[0]), self.names[first]
            one, other = (
                f"row {row} of the dataset" if row < size else f"row {row - size} of the pool"
                for row in (first, self._rows[name])
            )
            raise ValueError(
                f"A label book needs a name of its own for each row, but {name!r} names {one} and "
                f"{other}. Open the data with names= of a column that tells all rows apart."
            )

    def find(self, names: Iterable[str]) -> Rows:
        """The row of each name, or -1."""
        return np.fromiter(map(self._rows.get, names, repeat(-1)), np.int64)


def check_numbered(ledger: Ledger, dataset: ByNumber, is_free: bool) -> None:
    """Refuse rows that go by number, unless they are those that the book first met, or more.

    A book that `is_free` has nothing on such rows yet, and takes any.
    """
    known, length = ledger.numbered(dataset.prefix), len(dataset)
    shared = max((count for count in known if count <= length), default=0)
    if known and known.get(shared) != _fingerprint(dataset, shared):
        if not is_free:
            raise ValueError(
                f"The rows of the {'pool' if dataset.prefix else 'dataset'} have no names, so they "
                f"go by number, but the label book {ledger.path} has numbered other rows: "
                f"{max(known):,} of them, which these {length:,} don't begin with. Use that data "
                "in its order, or a new book. Rows opened with names= may come in any order."
            )
        known = {}
    if length > max(known, default=0):
        with suppress(PermissionError):  # A book that cannot be written still serves.
            ledger.number(dataset.prefix, known | {length: _fingerprint(dataset, length)})


def _fingerprint(dataset: Dataset, length: int) -> str:
    """A hash of a sample of the first `length` rows. Their labels may change, so it has none."""
    source = "features" if "features" in dataset.spec else [*inputs_of(dataset), "targets"][0]
    shape, digest = dataset.spec[source].shape, hashlib.sha256()
    size = None if None in shape else 4 * int(np.prod(shape))  # type: ignore[arg-type]
    most = _RAGGED_ROWS if size is None else min(_SAMPLE_ROWS, _SAMPLE_BYTES // (size or 1) + 2)
    count = min(most, length)
    batch = dataset.read(np.arange(count) * (length - 1) // max(count - 1, 1), [source])[source]
    for values in batch if size is None else [batch]:
        hash_values(digest, np.asarray(values))
    return digest.hexdigest()[:32]


def _numbers(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{row}" for row in range(count)]
