"""An order that reads each block of storage once in a pass, and still mixes well.

1. Each pass shuffles the blocks, and lays their rows end to end on a *tape*.
2. The places of a batch are shared among the *lanes*, in equal runs. The tape is cut into one
   stretch for each lane, as long as that lane has places in the pass. A cut may split a block.
3. Block `i` of lane `j`'s stretch is in *window* `(i + j) // depth`, whose rows are shuffled. The
   `j` keeps the lanes from all starting a window at once.
4. A lane's n-th place takes its stretch's n-th row.

Ranks slice a batch as always. Where their number divides that of the lanes, each has whole lanes,
and so blocks of its own. A tape is all that a pass keeps, so memory follows blocks and not rows.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator
from itertools import count as counting
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streams.schemes.base import Dealt, Scheme
from streams.schemes.direct import Direct
from streams.schemes.layout import lanes_for
from streams.schemes.routes import Route, Use
from streams.schemes.share import Share
from streams.seeding import make_key, permuted, row_keys, shuffled
from streams.spec import Array, Rows

_TAPES_KEPT = 4  # A loop and its fetcher may be in different passes, on each of two sides.
_FEWEST_TRACED, _MOST_TRACED = 1 << 12, 1 << 16  # Draws at a time.
_JUDGED_BATCHES, _JUDGED_PLACES, _JUDGED_ROWS = 32, 8, 1 << 20
_FEWEST_JUDGED = 32  # Rows. The entropy of a smaller batch is mostly chance.
_SUPPOSED_CLASSES = 1000


class _Found(NamedTuple):
    """For each of some draws: its position, its block, and the block's place in its lane."""

    positions: Rows
    blocks: Rows
    pieces: Rows  # A number for each block of each stretch.
    closing: Rows  # The step of the pass in which its window ends.


class ByBlock(Direct, Route):
    """Each row once in a pass, from blocks of about `window` bytes at a time.

    `edges`, `nbytes` and `used` are those of a `Layout`, and `rows` ascend.

    Attributes:
        fits: Whether all blocks fit the window. The order is then that of `Shuffled`.
        lanes: How many stretches of the tape are read side by side.
        depth: How many blocks each lane mixes at once.
    """

    def __init__(
        self,
        rows: int | ArrayLike,
        batch_size: int,
        *,
        edges: Rows,
        nbytes: Rows,
        used: int,
        window: int,
        endless: bool = False,
        drop_last: bool = False,
    ) -> None:
        super().__init__(rows, batch_size, endless=endless, drop_last=drop_last)
        if len(edges) != len(nbytes) + 1 or (edges[0], edges[-1]) != (0, self.size):
            raise ValueError(
                f"The blocks hold {edges[-1] - edges[0]:,} rows, but there are {self.size:,}. "
                "Give extents that cover every row of the dataset."
            )
        self.edges, self.nbytes, self.used, self.window = edges, nbytes, used, window
        self.fits = int(nbytes.sum()) <= window
        self.lanes, self.depth = 1, len(nbytes)
        if not self.fits:
            self.lanes, self.depth = lanes_for(nbytes, self.batch_size, window)
            self._depends_on(edges, np.array([self.lanes, self.depth]))
        self.order = f"by_block(window={window})"
        self._tapes: OrderedDict[tuple[int, int], tuple[Rows, Rows]] = OrderedDict()

    # The order.

    def positions(self, key: int, start: int, stop: int) -> Rows:
        if self.fits:
            return shuffled(key, self.size, start, stop)
        return super().positions(key, start, stop)

    def dealt(self, key: int, first_step: int, count: int, share: Share) -> Iterator[Dealt]:
        return (Scheme if self.fits else Direct).dealt(self, key, first_step, count, share)

    def rows_planned(self, share: Share) -> int:
        return self.batch_size if self.fits else super().rows_planned(share)

    def at(self, key: int, draws: Rows) -> Rows:
        return self._found(key, draws).positions

    def _found(self, key: int, draws: Rows) -> _Found:
        passes, slots = np.divmod(draws, self.size)
        cuts = np.flatnonzero(np.diff(passes)) + 1
        parts = [
            self._in_pass(key, int(numbers[0]) if len(numbers) else 0, own)
            for numbers, own in zip(np.split(passes, cuts), np.split(slots, cuts), strict=True)
        ]
        return _Found(*map(np.concatenate, zip(*parts, strict=True))) if cuts.size else parts[0]

    def _in_pass(self, key: int, number: int, slots: Rows) -> _Found:
        blocks, starts = self._tape(key, number)
        size, width, depth = self.batch_size, self.batch_size // self.lanes, self.depth
        opening = number * self.size % size if self.endless else 0
        cuts = self._cuts(opening)
        steps, places = np.divmod(slots + opening, size)
        lanes, seats = np.divmod(places, width)
        begin, end = cuts[lanes], cuts[lanes + 1]
        # Where the lane's first step would have begun on the tape, had it all been in this pass.
        origin = begin - np.clip(opening - lanes * width, 0, width)
        spots = origin + steps * width + seats

        shifts = (starts.searchsorted(cuts[:-1], "right") - 1)[lanes] - lanes
        lowest = (starts.searchsorted(spots, "right") - 1 - shifts) // depth * depth + shifts
        low = np.maximum(starts.take(lowest, mode="clip"), begin)
        high = np.minimum(starts.take(lowest + depth, mode="clip"), end)
        keys = row_keys(make_key(key, number, "windows"), low)
        spots = low + permuted(keys, high - low, spots - low)

        taped = starts.searchsorted(spots, "right") - 1
        own = blocks[taped]
        positions = self.edges[own] + spots - starts[taped]
        return _Found(positions, own, taped + lanes, (high - 1 - origin) // width)

    def _cuts(self, opening: int) -> Rows:
        """Where each lane's stretch begins, in a pass that opens at that place of a batch."""
        places = np.arange(self.lanes + 1) * (self.batch_size // self.lanes)
        full, rest = divmod(opening + self.size, self.batch_size)
        return full * places + np.minimum(places, rest) - np.minimum(places, opening)

    def _tape(self, key: int, number: int) -> tuple[Rows, Rows]:
        """The blocks of a pass in their order, and where each begins."""
        if (tape := self._tapes.get((key, number))) is None:
            count = len(self.nbytes)
            blocks = shuffled(make_key(key, number, "blocks"), count, 0, count)
            starts = np.zeros(count + 1, np.int64)
            np.diff(self.edges)[blocks].cumsum(out=starts[1:])
            tape = self._tapes[key, number] = blocks, starts
            if len(self._tapes) > _TAPES_KEPT:
                self._tapes.popitem(last=False)
        return tape

    # For a fetcher.

    def in_use(self, share: Share) -> int:
        if self.fits:
            return super().in_use(share)
        mine, width = share.part(self.batch_size), self.batch_size // self.lanes
        return self.window * (-(-mine.stop // width) - mine.start // width) // self.lanes

    def uses(self, key: int, first_step: int, share: Share) -> Iterator[Use]:
        """Yield the blocks that a rank needs from `first_step` on, in the order of their first use.

        It goes on across epochs without end. A use lasts to the end of its window. A block comes
        again in each pass, and within one where a cut splits it or a short last batch is shared out
        anew. Such uses may overlap. Blocks that all fit come once, in file order, and are kept.
        """
        if self.fits:
            yield from (Use(block, first_step, None) for block in range(len(self.nbytes)))
            return
        if not share.training and share.rank >= min(self.batch_size, self.size):
            return  # It never gets a row.
        live: dict[tuple[int, int], int] = {}
        for step, draws in self._onward(first_step, share):
            live = {name: last for name, last in live.items() if last >= step}
            for name, block, first, last in self._traced(key, step, draws):
                if name not in live:
                    live[name] = last
                    yield Use(block, first, last)

    def _onward(self, step: int, share: Share) -> Iterator[tuple[int, Rows]]:
        """Yield a step and a rank's draws from there, a line for each step, for ever."""
        for doublings in counting():
            rows = min(_FEWEST_TRACED << min(doublings, 16), _MOST_TRACED)
            count = max(rows // self.rows_planned(share), 1)
            if isinstance(length := self.length, int):
                count = min(count, length - step % length)
            for draws in self._draws(step, count, share):
                yield step, draws
                step += len(draws)

    def _traced(
        self, key: int, step: int, draws: Rows
    ) -> Iterator[tuple[tuple[int, int], int, int, int]]:
        """Yield the name, the block, and the first and closing step of each piece that is drawn."""
        if not (width := draws.shape[1]):
            return
        draws = draws.ravel()
        found, passes = self._found(key, draws), draws // self.size
        if isinstance(length := self.length, int):
            closing = passes * length + found.closing
            # A top-up goes back to the epoch's first rows, whose blocks have long been let go.
            is_again = draws - passes * self.size < (step % length) * self.batch_size
        else:
            closing = passes * self.size // self.batch_size + found.closing
            is_again = np.zeros(len(draws), bool)
        pieces = found.pieces * 2 + is_again
        names = (passes - passes[0]) * 2 * (len(self.nbytes) + self.lanes) + pieces
        firsts = np.sort(np.unique(names, return_index=True)[1])
        steps = step + firsts // width
        yield from zip(
            zip(passes[firsts].tolist(), pieces[firsts].tolist(), strict=True),
            found.blocks[firsts].tolist(),
            steps.tolist(),
            np.maximum(closing[firsts], steps).tolist(),
            strict=True,
        )

    # For the report.

    def fetched(self, key: int, world_size: int = 1) -> int:
        """The bytes that all ranks fetch in the first pass. Divide by `used` for each one used.

        It is exact where ranks have whole lanes and batches are full, and otherwise close.
        """
        if self.fits:
            return int(self.nbytes.sum()) * world_size
        (blocks, starts), cuts = self._tape(key, 0), self._cuts(0)
        width, each = self.batch_size // self.lanes, max(self.batch_size // world_size, 1)
        bounds = np.union1d(starts, cuts)
        places = (cuts.searchsorted(bounds[:-1], "right") - 1) * width
        ranks = (places + width - 1) // each - places // each + 1
        readers = ranks * (1 - (1 - 1 / ranks) ** np.diff(bounds))  # Expected, of a shared lane.
        total = readers @ self.nbytes[blocks[starts.searchsorted(bounds[:-1], "right") - 1]]
        if world_size > 1 and not (self.endless or self.drop_last):
            total += self._fetched_for_the_last(key, world_size, each)
        return round(float(total))

    def _fetched_for_the_last(self, key: int, world_size: int, each: int) -> int:
        """What ranks fetch of each other's blocks, when they share out a short last batch."""
        if not (rest := self.size % self.batch_size):
            return 0
        again = np.arange(-rest % world_size) % min(self.batch_size, self.size)
        draws = np.append(np.arange(self.size - rest, self.size), again)
        places = np.arange(len(draws))
        ranks = places // (len(draws) // world_size)
        foreign = (ranks != places // each) | (places >= rest)
        pairs = np.unique(self._found(key, draws).blocks[foreign] * world_size + ranks[foreign])
        return int(self.nbytes[pairs // world_size].sum())

    def window_for(self, world_size: int) -> int:
        """A window in whole MiB at which ranks have lanes of their own, or else all blocks fit."""
        window, whole = (-(-size >> 20) << 20 for size in (self.window, int(self.nbytes.sum())))
        while window < whole and lanes_for(self.nbytes, self.batch_size, window)[0] % world_size:
            window *= 2
        return min(window, whole)

    def mixing(self, key: int, classes: Array | None = None) -> float:
        """The class entropy of the batches, as a share of what a full shuffle gives.

        It is the worse of two: that of single batches, which shows too few blocks at once, and that
        of 32 in a row, which shows blocks that last too long. `classes` has that of every row of
        the dataset. Without them it takes the worst case: a file that is sorted into 1,000 classes.
        """
        if self.fits:
            return 1.0
        count = min(_JUDGED_BATCHES * self.batch_size, self.size, _JUDGED_ROWS)
        steps = (self.size - count) // self.batch_size
        own, full = np.zeros((2, 2))
        for place in range(_JUDGED_PLACES):
            start = steps * (2 * place + 1) // (2 * _JUDGED_PLACES) * self.batch_size
            own += self._entropies(self.positions(key, start, start + count), classes)
            full += self._entropies(shuffled(key, self.size, start, start + count), classes)
        return float((own / full).min(initial=1)) if full.all() else 1.0

    def _entropies(self, positions: Rows, classes: Array | None) -> Array:
        """That of all `positions`, and the sum over their batches."""
        if classes is None:
            drawn = positions * _SUPPOSED_CLASSES // self.size
        else:
            drawn = classes[self._rows_at(positions)]
        batches = np.array_split(drawn, max(len(drawn) // max(self.batch_size, _FEWEST_JUDGED), 1))
        return np.array([_entropy(drawn), sum(map(_entropy, batches))])


def _entropy(classes: Array) -> float:
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    return -math.fsum(shares * np.log(shares))
