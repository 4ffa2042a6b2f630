"""The ways to spread a budget over the data: by class, by quantile, by label, or not at all.

Each takes rows from the front of one seeded order, by a rule that doesn't look at the size of the
budget. So a smaller budget is always a subset of a larger one.
"""

from dataclasses import dataclass

import numpy as np

from streams.labels.classes import Classes
from streams.labels.values import code_dtype, tally
from streams.seeding import bits, make_key, row_keys
from streams.selection.order import earliest, earliest_by_class
from streams.selection.quotas import Demand, even_quotas
from streams.spec import Array

_QUANTILE_LEVELS = 10


class Strata:
    """No strata: a plain random sample."""

    def take(self, demand: Demand, order: Array, allowed: Array, of: str) -> Array:
        """Mark the units that meet `demand`, among those `allowed`, which `of` describes."""
        return earliest(order, allowed, demand.total(int(np.count_nonzero(allowed)), of))


@dataclass(frozen=True, eq=False)
class ByClass(Strata):
    """One class to a unit. Only the classes that occur `among` some units get a share."""

    indices: Array
    classes: Classes
    among: Array
    proportional: bool = False

    def take(self, demand: Demand, order: Array, allowed: Array, of: str) -> Array:
        available = self.counts(allowed)
        same = np.array_equal(allowed, self.among)
        sharing = np.flatnonzero(available if same else self.counts(self.among))
        quotas = np.zeros(len(self.classes), np.int64)
        quotas[sharing] = demand.quotas(
            available[sharing], self.classes.only(sharing), of, self.proportional
        )
        return earliest_by_class(order, allowed, self.indices, quotas)

    def counts(self, marked: Array) -> Array:
        """How many of the `marked` units each class has."""
        return tally(self.indices if marked.all() else self.indices[marked], len(self.classes))


@dataclass(frozen=True, eq=False)
class ByQuantile(Strata):
    """One number to a unit. Any budget is spread evenly over its halves, quarters and so on."""

    values: Array
    seed: int

    def take(self, demand: Demand, order: Array, allowed: Array, of: str) -> Array:
        count = int(np.count_nonzero(allowed))
        total = demand.total(count, of)
        turns = self._turns(min(_QUANTILE_LEVELS, count.bit_length() - 1))
        sizes = np.diff(np.arange(len(turns) + 1) * count // len(turns))
        ranked = np.argsort(self.values, kind="stable")
        indices = np.full(len(allowed), -1, code_dtype(len(turns)))
        ranks_allowed = allowed[ranked]
        in_rank_order = indices.copy()
        in_rank_order[ranks_allowed] = np.repeat(turns.astype(indices.dtype), sizes)
        indices[ranked] = in_rank_order
        quotas = even_quotas(total, tally(indices, len(turns)))
        return earliest_by_class(order, allowed, indices, quotas)

    def _turns(self, levels: int) -> Array:
        """When each of `2**levels` bins is served: always in the half that has had fewer."""
        bins = np.zeros(1, np.int64)
        for key in row_keys(make_key(self.seed, "quantile"), range(levels)):
            # A coin picks the half that goes first, or low values would be favoured.
            coins = (bits(key[None], len(bins))[0] >> np.uint64(63)).astype(np.int64)
            bins = np.concatenate([2 * bins + coins, 2 * bins + 1 - coins])
        return np.argsort(bins)


@dataclass(frozen=True, eq=False)
class ByLabel(Strata):
    """Any number of labels to a unit: `units[i]` has `labels[i]`, and `units` ascends.

    Each pick is the earliest unit of the label that is furthest behind, the rarer of equals, which
    is Sechidis, Tsoumakas and Vlahavas's idea made to nest. Having no positive label counts as a
    label. A pick costs a few microseconds.
    """

    units: Array
    labels: Array
    proportional: bool = False

    def take(self, demand: Demand, order: Array, allowed: Array, of: str) -> Array:
        total = demand.total(int(np.count_nonzero(allowed)), of)
        units, labels, sizes = self._pairs(allowed)
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order))
        queue = units[np.lexsort((places[units], labels))]
        ends = sizes.cumsum()
        heads = ends - sizes
        starts = np.searchsorted(units, np.arange(len(allowed) + 1))
        counts, weights = np.zeros(len(sizes)), sizes if self.proportional else 1
        chosen = np.zeros(len(allowed), bool)
        for _ in range(total):
            label = np.where(counts < sizes, counts / weights, np.inf).argmin()
            while chosen[unit := queue[heads[label]]]:
                heads[label] += 1
            chosen[unit] = True
            counts[labels[starts[unit] : starts[unit + 1]]] += 1
        return chosen

    def _pairs(self, allowed: Array) -> tuple[Array, Array, Array]:
        """The allowed pairs, with labels numbered from the rarest, and each label's size."""
        kept = allowed[self.units]
        bare = allowed.copy()
        bare[self.units] = False
        units = np.concatenate([self.units[kept], np.flatnonzero(bare)])
        labels = np.concatenate([self.labels[kept], np.full(np.count_nonzero(bare), -1)])
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        by_size, by_unit = np.argsort(sizes, kind="stable"), np.argsort(units, kind="stable")
        return units[by_unit], np.argsort(by_size)[labels[by_unit]], sizes[by_size]
