"""Choosing the pool, once the labeled and the held-out units are known."""

import bisect
from dataclasses import dataclass

import numpy as np

from streams.errors import NeedsOption, Option
from streams.selection.order import earliest, earliest_by_class
from streams.selection.quotas import Demand, nearest
from streams.selection.strata import ByClass
from streams.selection.units import Units
from streams.spec import Array

_APART = Option("pool_has_labeled", False, "select")


@dataclass(frozen=True, eq=False)
class Pool:
    """What a pool is made of: all that is `included`, and the earliest that is `free`."""

    units: Units
    order: Array
    included: Array
    free: Array

    def whole(self) -> Array:
        """Every unit that may be in the pool."""
        return self.included | self.free

    def cut(self, demand: Demand) -> Array:
        """A pool of the size that `demand` gives."""
        size = self._size(demand)
        if size < (labeled := _count(self.included)):
            raise NeedsOption(
                demand.option,
                f" is the size of the pool, which counts the {labeled:,} labeled "
                f"{demand.unit}s. Ask for at least {labeled}, or keep them apart with ",
                _APART,
                ".",
            )
        return self.included | earliest(self.order, self.free, size - labeled)

    def by_class(self, demand: Demand, strata: ByClass) -> Array:
        """A pool with `demand`'s count of each class, and every unit whose class is unknown."""
        quotas = demand.quotas(strata.counts(self.whole()), strata.classes, "", False)
        labeled = strata.counts(self.included)
        if len(over := np.flatnonzero(labeled > quotas)):
            raise NeedsOption(
                demand.option,
                f" gives {strata.classes.title(over[0])} {quotas[over[0]]:,} "
                f"{demand.unit}s of the pool, which counts its {labeled[over[0]]:,} labeled ones. "
                "Ask for more, or keep them apart with ",
                _APART,
                ".",
            )
        chosen = earliest_by_class(self.order, self.free, strata.indices, quotas - labeled)
        return chosen | self.included | (self.free & ~self.units.known)

    def mismatched(self, demand: Demand | None, share: float) -> Array:
        """A pool with `share` from classes that get no labels: the largest, unless asked."""
        foreign = self.free & self.units.known & ~self.units.eligible
        own = self.free & ~foreign
        labeled, spare, others = _count(self.included), _count(own), _count(foreign)

        def too_large(size: int) -> bool:
            outside = nearest(share, size)
            return outside > others or size - outside > labeled + spare

        largest = bisect.bisect(range(labeled + spare + others + 1), False, key=too_large) - 1
        size = largest if demand is None else self._size(demand)
        outside, unit = nearest(share, size), self.units.name
        if size > largest:
            raise NeedsOption(
                *((demand.option, " with ") if demand else ()),
                Option("mismatch", share),
                f" needs {size - outside:,} {unit}s of the labeled "
                f"classes and {outside:,} of the others, but there are {labeled + spare:,} and "
                f"{others:,}. Ask for at most {largest}.",
            )
        if size - outside < labeled:
            raise NeedsOption(
                Option("mismatch", share),
                f" leaves room for {size - outside:,} {unit}s of the labeled "
                f"classes in a pool of {size:,}, which counts the {labeled:,} labeled ones. Pass ",
                Option("pool_has_labeled", False),
                ", or a smaller share.",
            )
        inside = earliest(self.order, own, size - outside - labeled)
        return self.included | inside | earliest(self.order, foreign, outside)

    def _size(self, demand: Demand) -> int:
        return demand.total(_count(self.included) + _count(self.free), "that the pool can have")


def _count(marked: Array) -> int:
    return int(np.count_nonzero(marked))
