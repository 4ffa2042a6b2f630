"""Following rows through subsets, joins and other wrappers, to the columns that hold them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streams.datasets.column import Column
from streams.datasets.concatenated import ChainedColumn
from streams.datasets.sparse import Chained
from streams.spec import Rows


class Holder(NamedTuple):
    """A `column` that wraps no other, its own `rows`, and where those stood `among` the traced."""

    column: Column
    rows: Rows
    among: Rows


def holders(column: Column, rows: Rows) -> Iterator[Holder]:
    """Yield every holder beneath `column`, with those of `rows` that it has. Reads none."""
    return _descend(column, rows, np.arange(len(rows)))


def _descend(column: Column, rows: Rows, among: Rows) -> Iterator[Holder]:
    if isinstance(column, ChainedColumn | Chained):
        order, start = rows.argsort(kind="stable"), 0
        rows, among = rows[order], among[order]
        for part in column.parts:
            low, high = rows.searchsorted([start, start + len(part)])
            yield from _descend(part, rows[low:high] - start, among[low:high])
            start += len(part)
    elif (own := column.beneath(rows)) is not None:
        yield from _descend(column.parts[0], own, among)
    else:
        yield Holder(column, rows, among)
