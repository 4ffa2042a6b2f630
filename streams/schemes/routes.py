"""Routes: which blocks of rows a rank needs, and when. A fetcher follows one."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from streams.schemes.base import Scheme
from streams.schemes.layout import Layout
from streams.schemes.share import Share
from streams.spec import Rows

_ALONG_BYTES = 32 << 20  # Enough to keep 32 requests in flight.


class Use(NamedTuple):
    """A rank first reads `block` at step `first`, and not after `last`; with `None`, for ever."""

    block: int
    first: int
    last: int | None


class Route:
    """Block `i` has the `edges[i]`-th up to the `edges[i + 1]`-th of some ascending rows."""

    edges: Rows
    nbytes: Rows
    _rows: Rows | None

    def uses(self, key: int, first_step: int, share: Share) -> Iterator[Use]:
        """Yield the blocks that a rank needs from `first_step` on, in the order of first use."""
        raise NotImplementedError

    def in_use(self, share: Share) -> int:
        """About how many bytes of blocks a rank has in use at once."""
        return int(self.nbytes.sum())

    def rows_in(self, block: int) -> Rows:
        """The ascending row numbers in `block`."""
        low, high = self.edges[block : block + 2]
        return np.arange(low, high) if self._rows is None else self._rows[low:high]

    def located(self, rows: Rows) -> tuple[Rows, Rows]:
        """The block of each of `rows`, which are among the route's, and its place in that."""
        positions = rows if self._rows is None else self._rows.searchsorted(rows)
        blocks = self.edges.searchsorted(positions, "right") - 1
        return blocks, positions - self.edges[blocks]


class Whole(Route):
    """For any order of a few `rows`, or of all with `None`: each block comes once, and is kept."""

    def __init__(self, layout: Layout, rows: Rows | None) -> None:
        self.edges, self.nbytes, self._rows = layout.edges, layout.nbytes, rows

    def uses(self, key: int, first_step: int, share: Share) -> Iterator[Use]:
        return (Use(block, first_step, None) for block in range(len(self.nbytes)))


class Along(Whole):
    """For a `scheme` that reads its ascending rows in order."""

    def __init__(self, layout: Layout, scheme: Scheme) -> None:
        super().__init__(layout, scheme.chosen)
        self.scheme = scheme

    def in_use(self, share: Share) -> int:
        return max(int(self.nbytes.max()), _ALONG_BYTES)

    def uses(self, key: int, first_step: int, share: Share) -> Iterator[Use]:
        scheme, size = self.scheme, self.scheme.batch_size
        # Slots number the places of all batches, and an epoch's short last one leaves some empty.
        stride = scheme.length * size if isinstance(scheme.length, int) else scheme.size
        first_pass, start = divmod(first_step * size, stride)
        mine = share.part(size)
        for opening in count(first_pass * stride, stride):
            found = start > 0
            for block in range(int(self.edges.searchsorted(start, "right")) - 1, len(self.nbytes)):
                low, high = self.edges[block : block + 2].tolist()
                low, high = opening + max(low, start), opening + min(high, stride)
                first = (low - mine.stop) // size + 1
                last = (high - 1 - mine.start) // size
                if first <= last and low < high:
                    found = True
                    yield Use(block, first, last)
            if not found:
                return  # The rank gets no row in a whole pass, and would search for ever.
            start = 0
