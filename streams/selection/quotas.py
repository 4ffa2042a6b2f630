"""Budgets, and how many rows each class gives to one.

Every rule here is monotone: a larger budget never takes a row away from a class.
"""

import bisect
import heapq
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from streams.errors import NeedsOption, Option, choice, many, whole_number
from streams.labels.classes import Classes
from streams.spec import Array

_CLASSES_NAMED = 6
_TRAINED = ("labeled", "unlabeled")


@dataclass(frozen=True, repr=False)
class per_class:
    """A budget of `count` rows from every class."""

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number("per_class's count", self.count, 1))

    def __repr__(self) -> str:
        return f"per_class({self.count})"


@dataclass(frozen=True, repr=False)
class long_tailed:
    """A budget that falls geometrically from `head` rows of the first class to `head / ratio`.

    Counts are rounded down, as in the long-tailed CIFAR benchmarks. With `reverse=True` the last
    class is the head.
    """

    head: int
    ratio: float
    reverse: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "head", whole_number("long_tailed's head", self.head, 1))
        if not _is_number(self.ratio):
            raise TypeError(f"long_tailed's ratio={self.ratio!r} is not a number. Pass 1 or more.")
        if not 1 <= self.ratio < math.inf:
            raise ValueError(
                f"long_tailed's ratio={self.ratio} is not the largest class's count over the "
                "smallest's. Pass 1 or more, with reverse=True to make the last class the largest."
            )
        object.__setattr__(self, "ratio", float(self.ratio))

    def counts(self, classes: int) -> list[int]:
        """The count for each of this many classes."""
        if classes == 1:
            return [self.head]
        factor = (1 / self.ratio) ** (1 / (classes - 1))
        counts = [int(self.head * factor**index) for index in range(classes - 1)]
        counts.append(int(self.head / self.ratio))
        return counts[::-1] if self.reverse else counts

    def __repr__(self) -> str:
        ratio = int(self.ratio) if self.ratio % 1 == 0 else self.ratio
        return f"long_tailed({self.head}, {ratio}{', reverse=True' if self.reverse else ''})"


Budget = int | float | Mapping[Any, int] | per_class | long_tailed


def is_budget(value: object) -> bool:
    """Whether `value` is meant as a budget, even a bad one, rather than as data."""
    if isinstance(value, Mapping):
        return all(isinstance(count, numbers.Number) for count in value.values())
    return isinstance(value, numbers.Number | np.bool_ | per_class | long_tailed)


def checked_budget(name: str, budget: Any) -> Budget | None:
    """Return the argument `name` in plain Python values, or say what is wrong with it."""
    if budget is None or isinstance(budget, per_class | long_tailed):
        return budget
    if isinstance(budget, Mapping) and is_budget(budget):
        keys = (key.item() if isinstance(key, np.generic) else key for key in budget)
        return {key: whole_number(f"{name}[{key!r}]", budget[key]) for key in keys}
    if not _is_number(budget):
        shown = repr(budget) if np.isscalar(budget) else f"<{type(budget).__name__}>"
        rows = isinstance(budget, list | tuple | range | np.ndarray)
        text = isinstance(budget, str)
        raise TypeError(
            f"{name}={shown} is not a budget. Pass a count, a fraction, {{class: count}}, "
            "per_class(n), long_tailed(head, ratio) or None."
            + " For a list of rows, use Selection.from_rows." * rows
            + " A published list must be a file's path." * (name == "labeled" and text)
            + f" For one group, pass [{shown}]." * (name in ("valid", "test") and text)
        )
    if isinstance(budget, numbers.Integral):
        return whole_number(name, budget)
    if not 0 < budget < 1:
        everything = (", or ", Option(name, None), " for all rows") if name in _TRAINED else ()
        raise NeedsOption(
            Option(name, float(budget)),
            " is not a fraction strictly between 0 and 1. Pass a count as an int",
            *everything,
            ".",
        )
    # Through its digits, so that a float32 0.1 is 0.1.
    return float(str(budget) if isinstance(budget, np.floating) else budget)


def nearest(share: float, total: int) -> int:
    """`share` of `total`, to the nearest row. A half rounds up, whatever its binary error."""
    return math.floor(Fraction(str(share)) * total + Fraction(1, 2))


@dataclass(frozen=True)
class Demand:
    """One budget argument, such as `labeled=40`, with what its refusals need.

    Attributes:
        unit: What it counts: "row" or "group".
        take_all: Whether a class may give less than its share.
    """

    name: str
    budget: Budget
    unit: str = "row"
    take_all: bool = False

    def __str__(self) -> str:
        text = repr(self.budget)
        return f"{self.name}={text if len(text) < 80 else text[:60] + ' ...}'}"

    @property
    def option(self) -> Option:
        """The argument, for a refusal to quote."""
        return Option(self.name, self.budget, python=str(self))

    @property
    def by_class(self) -> bool:
        """Whether the budget gives each class its own count."""
        return not isinstance(self.budget, int | float)

    def total(self, available: int, of: str) -> int:
        """Resolve a count or a fraction of the `available` units, which `of` describes."""
        if isinstance(self.budget, float):
            if not (total := nearest(self.budget, available)):
                raise NeedsOption(
                    self.option,
                    f" of the {many(available, self.unit)} {of} rounds to nothing. Pass a "
                    "larger fraction, or a count.",
                )
            return total
        if not isinstance(self.budget, int):
            raise NeedsOption(
                self.option,
                f" counts by class, but these {self.unit}s are not chosen by class. Pass a "
                "count or a fraction, or choose by class with ",
                choice("stratify", "class"),
                ".",
            )
        if self.budget > available:
            raise NeedsOption(
                self.option,
                f" is more than the {many(available, self.unit)} {of}. "
                f"Ask for at most {available}.",
            )
        return self.budget

    def quotas(self, available: Array, classes: Classes, of: str, proportional: bool) -> Array:
        """How many units each class gives, of those `available` in it."""
        if self.by_class:
            return self._supplied(self._listed_counts(classes), available, classes)
        total = int(available.sum())
        # An even count that is too large is refused by its classes, which gives the true limit.
        even = isinstance(self.budget, int) and not proportional and not self.take_all
        total = self.budget if even and isinstance(self.budget, int) else self.total(total, of)
        if proportional:
            return proportional_quotas(total, available)
        if not self.take_all:
            self._check_even(total, available, classes)
        return even_quotas(total, available)

    def _listed_counts(self, classes: Classes) -> list[int]:
        if isinstance(self.budget, per_class):
            return [self.budget.count] * len(classes)
        if isinstance(self.budget, long_tailed):
            return self.budget.counts(len(classes))
        assert isinstance(self.budget, Mapping)
        counts: dict[int, int] = {}
        for key, count in self.budget.items():
            index = classes.index(key, self.name)
            if index in counts:
                raise NeedsOption(
                    self.option, f" names {classes.title(index)} twice. Give it one count."
                )
            counts[index] = count
        classes.warn_of_codes(self.budget, f"{self.name}=")
        return [counts.get(index, 0) for index in range(len(classes))]

    def _supplied(self, wanted: list[int], available: Array, classes: Classes) -> Array:
        supplied = list(map(min, wanted, available.tolist()))
        short = [index for index, count in enumerate(wanted) if count > supplied[index]]
        if short and not self.take_all:
            found = [
                f"{classes.title(index)} has {supplied[index]:,} of {wanted[index]:,}"
                for index in short
            ]
            raise self._short(
                f"needs more {self.unit}s than there are: {_joined(found)}.",
                self._largest(available, classes, supplied),
            )
        return np.array(supplied, np.int64)

    def _largest(self, available: Array, classes: Classes, supplied: list[int]) -> object:
        if isinstance(self.budget, per_class):
            return per_class(int(available.min())) if available.min() else None
        if isinstance(self.budget, long_tailed):
            tail = self.budget

            def too_large(head: int) -> bool:
                return bool((replace(tail, head=head).counts(len(classes)) > available).any())

            heads = range(1, min(tail.head, int(available.max()) + 1))
            head = bisect.bisect(heads, False, key=too_large)
            return replace(tail, head=head) if head else None
        counts_by_class = {value: n for value, n in zip(classes.values, supplied, strict=True) if n}
        return counts_by_class if len(counts_by_class) <= 20 else "what each class has"

    def _check_even(self, total: int, available: Array, classes: Classes) -> None:
        least = int(available.min())
        largest = least * len(available) + int(np.count_nonzero(available > least))
        if total <= largest:
            return
        share, extra = divmod(total, len(available))
        short = np.flatnonzero(available < max(share, least + 1)).tolist()
        found = [f"{classes.title(index)} has {available[index]:,}" for index in short]
        needs = f"{share:,} or {many(share + 1, self.unit)}" if extra else many(share, self.unit)
        raise self._short(
            f"needs {needs} from each of {len(classes):,} classes, but {_joined(found)}.",
            largest,
            helps=total <= available.sum(),
        )

    def _short(self, cause: str, largest: object, helps: bool = True) -> ValueError:
        limit = f"Ask for at most {largest}" if largest else "Ask for less"
        if not helps:
            return NeedsOption(
                self.option,
                f" {cause} {limit}, or pass ",
                Option(self.name, None),
                " for all of them.",
            )
        counts = "" if isinstance(self.budget, Mapping) else " give counts per class,"
        return NeedsOption(
            self.option,
            f" {cause} {limit},{counts} or pass ",
            choice("short", "take_all"),
            ".",
            example=Option("short", "take_all"),
        )


def even_quotas(total: int, available: Array) -> Array:
    """Deal `total` to the classes in rounds, lowest class first, passing over spent ones."""
    possible = range(1, int(available.max()) + 1)
    rounds = bisect.bisect(possible, total, key=lambda count: np.minimum(available, count).sum())
    quotas = np.minimum(available, rounds)
    quotas[np.flatnonzero(available > rounds)[: total - quotas.sum()]] += 1
    return quotas


def proportional_quotas(total: int, available: Array) -> Array:
    """Give each class its exact share of `total`, rounded up or down.

    Rounding each total on its own would not nest, so this is the quota method of Balinski and
    Young: each row in turn goes to the class that is due soonest, of those not yet at their share.
    It costs about a microsecond for each row of the budget.
    """
    sizes, everything = available.tolist(), int(available.sum())
    quotas = [0] * len(sizes)
    ready = [(1 / size, index) for index, size in enumerate(sizes) if size]
    heapq.heapify(ready)
    waiting: dict[int, list[tuple[float, int]]] = {}
    for given in range(total):
        for entry in waiting.pop(given, ()):
            heapq.heappush(ready, entry)
        index = heapq.heappop(ready)[1]
        count = quotas[index] = quotas[index] + 1
        below_share_at = max(count * everything // sizes[index], given + 1)
        waiting.setdefault(below_share_at, []).append(((count + 1) / sizes[index], index))
    return np.array(quotas, np.int64)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _joined(phrases: list[str]) -> str:
    if len(phrases) > _CLASSES_NAMED:
        more = len(phrases) - _CLASSES_NAMED + 1
        phrases = [*phrases[: _CLASSES_NAMED - 1], f"{more:,} more classes fall short"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
