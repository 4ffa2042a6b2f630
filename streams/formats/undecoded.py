"""Taking a column of encoded rows apart, so that one process can fetch and another decode."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from streams.datasets import Column, Take
from streams.datasets.concatenated import ChainedColumn
from streams.datasets.derived import Derived, Picked
from streams.formats.encoded import EncodedColumn
from streams.formats.ranges import gathered
from streams.spec import Array, Rows, Spec

Decode = Callable[[Rows, Array], Array]
"""From some rows' numbers and their bytes to their batch."""


def undecoded(column: Column) -> tuple[Column, Decode] | None:
    """The column of each row's bytes, and what decodes them, if all rows are stored as files."""
    if isinstance(column, EncodedColumn):
        own = column.original if isinstance(column.original, EncodedColumn) else column
        return None if own.files is None else (own.files, column.decoded)
    if isinstance(column, ChainedColumn):
        each = [undecoded(part) for part in column.parts if len(part)]
        if not each or None in each:
            return None
        parts, decoders = zip(*filter(None, each), strict=True)
        return _Chained(parts), partial(_by_part, np.cumsum([0, *map(len, parts)]), decoders)
    is_wrapper = isinstance(column, Picked | Derived) and len(column.parts) == 1
    if not is_wrapper or not (inner := undecoded(column.parts[0])):
        return None
    files, decode = inner
    if isinstance(column, Picked):
        return Picked(files, column.rows), lambda rows, data: decode(column.rows[rows], data)
    return files, lambda rows, data: column.convert(decode(rows, data))  # type: ignore[attr-defined]


class _Chained(ChainedColumn):
    """The bytes of several columns, one after another."""

    def __init__(self, parts: Sequence[Column]) -> None:
        self.parts, self.spec, self.storage = tuple(parts), Spec((), object), parts[0].storage

    def __len__(self) -> int:
        return int(self._starts[-1])

    def open(self) -> Take:
        return partial(gathered, self)


def _by_part(starts: Rows, decoders: Sequence[Decode], rows: Rows, data: Array) -> Array:
    owners = starts.searchsorted(rows, "right") - 1
    found = [
        decoders[owner](rows[owners == owner] - starts[owner], data[owners == owner])
        for owner in np.unique(owners).tolist()
    ]
    return np.concatenate(found)[owners.argsort(kind="stable").argsort()]
