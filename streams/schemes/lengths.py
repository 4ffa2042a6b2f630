"""Rows of like length together.

The rows stand in a line, longest first, which is cut into *bands* of nearly one length. Each pass
shuffles every band within itself, cuts the line into batches, and shuffles the batches. The cuts
depend on the bands alone, so every pass has the same number of steps.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.schemes.base import Dealt, Plan, Scheme
from streams.schemes.direct import Direct
from streams.schemes.share import Share
from streams.seeding import Keys, derive, make_key, permuted, row_keys, shuffled
from streams.spec import INFINITE, Array, Length, Rows

_BAND = 31 / 32  # A band's shortest length, of its longest. Half of the rest becomes padding.
_MEASURED_ROWS = 1 << 20


class Banded(Scheme):
    """What both orders by length share. `source` is where the `lengths` of the rows came from."""

    def _band(self, lengths: ArrayLike, source: str) -> None:
        self.lengths = self._one_each("lengths", lengths, "length").astype(np.float64) + 0.0
        self.source = source
        self._line = np.argsort(-self.lengths, kind="stable")
        rising, edges = -self.lengths[self._line], [0]
        while edges[-1] < self.size:
            edges.append(int(rising.searchsorted(rising[edges[-1]] * _BAND, "right")))
        self._edges = np.array(edges, np.int64)
        self._depends_on(self.lengths.view(np.int64))

    def _in_line(self, keys: Keys, places: Rows) -> Rows:
        """The positions that stand at `places` of the line, in the passes that have `keys`."""
        bands = self._edges.searchsorted(places, "right") - 1
        firsts, sizes = self._edges[bands], np.diff(self._edges)[bands]
        return self._line[firsts + permuted(row_keys(keys, bands), sizes, places - firsts)]

    def facts(self, key: int, steps: int) -> dict[str, Any]:
        """The padding of global batches, and of shuffled ones as large. Samples a long epoch."""
        steps = min(steps, max(_MEASURED_ROWS // self.rows_planned(Share()), 1))
        rows, bounds, _ = self.renumbered().plan(key, 0, steps)
        sizes = np.diff(bounds)
        return {
            "rows": [int(sizes.min()), int(sizes.max())],
            "padding": _padding(self.lengths[rows], bounds),
            "padding_if_shuffled": _padding(
                self.lengths[shuffled(key, self.size, 0, len(rows))], bounds
            ),
        }


def _padding(lengths: Array, bounds: Rows) -> float:
    """The share of padding, where the `lengths` between two `bounds` grow to their longest."""
    padded = np.maximum.reduceat(lengths, bounds[:-1]) @ np.diff(bounds)
    return float(1 - lengths.sum() / padded) if padded else 0.0


class ByLength(Banded, Direct):
    """Batches of `batch_size` rows of like length, and each row once in a pass."""

    def __init__(
        self,
        rows: int | ArrayLike,
        batch_size: int,
        *,
        lengths: ArrayLike,
        source: str,
        endless: bool = False,
        drop_last: bool = False,
    ) -> None:
        super().__init__(rows, batch_size, endless=endless, drop_last=drop_last)
        self.order = f"by_length({source!r})"
        self._band(lengths, source)

    def at(self, key: int, draws: Rows) -> Rows:
        size = self.batch_size
        passes, places = np.divmod(draws, self.size)
        keys = row_keys(key, passes)
        # Only whole batches move. A part of one stays at its end of the pass.
        heads = (places - draws) % size * self.endless
        batches, counts = (places - heads) // size, (self.size - heads) // size
        whole = np.flatnonzero((batches >= 0) & (batches < counts))
        is_new = np.diff(draws[whole] - (places - heads)[whole] % size, prepend=-1) != 0
        firsts = whole[is_new]
        moved = permuted(derive(keys[firsts], "steps"), counts[firsts], batches[firsts])
        places[whole] += (moved - batches[firsts])[is_new.cumsum() - 1] * size
        if self.endless:  # Every other pass runs backwards, so a batch across two is alike too.
            places = np.where(passes % 2, self.size - 1 - places, places)
        elif self.drop_last:  # The line's end would always be the shortest rows: drop all along it.
            shifts = (derive(keys, "dropped") % np.uint64(self.size)).astype(np.int64)
            places = (places * self.size + shifts) // (self.size - self.size % size)
        return self._in_line(keys, places)


class Budgeted(Banded):
    """Rows of like length, as many as `budget` holds when they are padded, up to `batch_size`.

    No batch is short of a size that the others have, so `drop_last` drops nothing.
    """

    equal_shares = False
    _last: tuple[tuple[int, range], tuple[Rows, Rows]] | None = None

    def __init__(
        self,
        rows: int | ArrayLike,
        batch_size: int,
        *,
        lengths: ArrayLike,
        source: str,
        budget: float,
        endless: bool = False,
    ) -> None:
        super().__init__(rows, batch_size, endless=endless)
        self.budget, self.order = budget, f"by_length({source!r}, budget={budget:.15g})"
        self._band(lengths, source)
        cuts, cut, most = [np.zeros(1, np.int64)], 0, min(self.batch_size, self.size)
        for first, end in pairwise(self._edges.tolist()):
            longest = float(self.lengths[self._line[first]])
            size = most if longest * most <= budget else max(int(budget // longest), 1)
            if cut < end:  # The last batch that begins in this band may reach into the next.
                cuts.append(np.arange(cut, end, size) + size)
                cut = int(cuts[-1][-1])
        self._cuts = np.minimum(np.concatenate(cuts), self.size)
        self._steps = len(self._cuts) - 1

    @property
    def length(self) -> Length:
        return INFINITE if self.endless else self._steps

    @property
    def step_sizes(self) -> set[int]:
        return set(np.unique(np.diff(self._cuts)).tolist())

    @property
    def frequencies(self) -> tuple[float, float]:
        return (1 / self._steps,) * 2

    def facts(self, key: int, steps: int) -> dict[str, Any]:
        """Also how the budget suits the lengths, and how many batches have 0, 1, 2... rows."""
        return super().facts(key, steps) | {
            "budget": self.budget,
            "median_length": float(np.median(self.lengths)),
            "batches_by_rows": np.bincount(np.diff(self._cuts)).tolist(),
        }

    def rows_planned(self, share: Share) -> int:
        return -(-self.size // self._steps)

    def plan(self, key: int, first_step: int, count: int) -> Plan:
        passes = range(first_step // self._steps, (first_step + count - 1) // self._steps + 1)
        batches, starts = self._passes(key, passes)
        first = first_step - passes.start * self._steps
        batches, starts = batches[first : first + count], starts[first : first + count + 1]
        sizes, draws = np.diff(starts), np.arange(starts[0], starts[-1])
        places = draws + (self._cuts[batches] - starts[:-1]).repeat(sizes)
        keys = row_keys(key, np.arange(first_step, first_step + count) // self._steps)
        rows = self._rows_at(self._in_line(keys.repeat(sizes), places))
        return Plan(rows, starts - starts[0], passes.start * self.size + int(starts[0]))

    def _passes(self, key: int, passes: range) -> tuple[Rows, Rows]:
        """The batches of `passes` in their order, and how many rows come before each."""
        if not (last := self._last) or last[0] != (key, passes):
            steps = self._steps
            order = shuffled(
                make_key(key, "steps"), steps, passes.start * steps, passes.stop * steps
            )
            starts = np.append(0, np.diff(self._cuts)[order].cumsum())
            last = self._last = (key, passes), (order, starts)
        return last[1]

    def dealt(self, key: int, first_step: int, count: int, share: Share) -> Iterator[Dealt]:
        plan, rows, draws = self.plan(key, first_step, count), [], []
        for low, high in pairwise(plan.bounds.tolist()):
            mine = range(low, high)[share.part(high - low)]
            if not mine and share.training:  # A row of this step has the right length.
                mine = range(again := low + share.rank % (high - low), again + 1)
            rows.append(plan.rows[mine.start : mine.stop])
            draws.append(range(plan.first_draw + mine.start, plan.first_draw + mine.stop))
        yield rows, draws
