"""Schemes that work out any draw alone, so that a rank plans only its own rows."""

from collections.abc import Iterator

import numpy as np

from streams.schemes.base import Dealt, Scheme
from streams.schemes.share import Share
from streams.spec import Rows


class Direct(Scheme):
    """A scheme that defines `at` in place of `positions`."""

    def at(self, key: int, draws: Rows) -> Rows:
        """Return each of `draws`, as a position among the scheme's rows."""
        raise NotImplementedError

    def positions(self, key: int, start: int, stop: int) -> Rows:
        return self.at(key, np.arange(start, stop, dtype=np.int64))

    def dealt(self, key: int, first_step: int, count: int, share: Share) -> Iterator[Dealt]:
        for draws in self._draws(first_step, count, share):
            yield self._rows_at(self.at(key, draws.ravel())).reshape(draws.shape), draws

    def rows_planned(self, share: Share) -> int:
        return -(-self.batch_size // share.world_size)

    def _draws(self, first_step: int, count: int, share: Share) -> Iterator[Rows]:
        """A rank's draws, with a line for each step: the full ones, and then a short last one."""
        size, (start, total) = self.batch_size, self._stretch(first_step, count)
        (full, rest), end, mine = divmod(total, size), start + total, share.part(size)
        if full:
            yield start + size * np.arange(full)[:, None] + np.arange(mine.start, mine.stop)
        if rest:
            again = end - self.size + np.arange(share.missing(rest)) % min(size, self.size)
            last = np.append(np.arange(end - rest, end), again)
            yield last[None, share.part(len(last))]
