"""How ranks share a batch."""

from typing import NamedTuple


class Share(NamedTuple):
    """One rank's part of every batch. In `training`, no rank may have fewer rows than another."""

    rank: int = 0
    world_size: int = 1
    training: bool = True

    def part(self, count: int) -> slice:
        """This rank's part of `count` rows, as `numpy.array_split` cuts them."""
        each, extra = divmod(count, self.world_size)
        start = self.rank * each + min(self.rank, extra)
        return slice(start, start + each + (self.rank < extra))

    def missing(self, count: int) -> int:
        """How many rows a batch of `count` needs before the ranks can train on equal parts."""
        return -count % self.world_size if self.training else 0
