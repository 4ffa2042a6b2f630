"""One pass over a column's rows, in order."""

from collections.abc import Iterator

import numpy as np

from streams.datasets.column import Column
from streams.spec import Array

_BLOCK_BYTES = 2 << 20


def in_order(column: Column) -> Iterator[Array]:
    """Yield all rows, a few megabytes at a time. A column that has a `scan` then keeps none."""
    if hasattr(column, "scan") and not hasattr(column, "matrices"):  # That scan would be sparse.
        return iter(column.scan())
    return taken_in_order(column)


def taken_in_order(column: Column) -> Iterator[Array]:
    """Like `in_order`, by asking for the rows as any batch does."""
    take, step = column.open(), max(1, _BLOCK_BYTES // ((column.spec.nbytes or 0) + 8))
    for start in range(0, len(column), step):
        yield take(np.arange(start, min(start + step, len(column))))
