"""`select`: from budgets and a seed to rows."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from streams.datasets import Dataset
from streams.errors import NeedsOption, Option, choice, hearing, plainly
from streams.labels.classes import Classes, Labels
from streams.labels.reading import as_dataset
from streams.labels.values import AUTO
from streams.selection.order import ladder_order, usb_order
from streams.selection.pool import Pool
from streams.selection.quotas import Budget, Demand
from streams.selection.selection import Selection
from streams.selection.settings import Settings
from streams.selection.strata import ByClass, Strata
from streams.selection.stratify import Stratify, by_class, not_classes
from streams.selection.units import Units, read_groups
from streams.spec import Array


@plainly()
def select(
    data: Any,
    *,
    labeled: Budget | None,
    unlabeled: Budget | None = None,
    valid: Budget | None = None,
    seed: int = 0,
    protocol: Literal["ladder", "usb"] = "ladder",
    pool_has_labeled: bool = True,
    stratify: Any = AUTO,
    shares: Literal["balanced", "proportional"] = "balanced",
    groups: Any = None,
    no_label: Any = AUTO,
    short: Literal["refuse", "take_all"] = "refuse",
    classes: Iterable[Any] | None = None,
    mismatch: float | None = None,
    valid_unlabeled: int | float | None = None,
) -> Selection:
    """Choose which rows are labeled, which are the pool, and which are held out.

    The seed gives one order of the rows. Validation takes the last ones that have a label, each
    class's first ones are labeled, and the pool is those and the earliest others. So for one seed
    a smaller budget is a subset of a larger one, and validation doesn't depend on either. It reads
    the labels once, costs about one permutation of the rows, and uses no global random state.

    Args:
        data: A `Dataset`, a mapping of arrays, or the labels alone.
        labeled: A count, a fraction of the rows with a label that validation leaves,
            `{class: count}`, `per_class(n)`, `long_tailed(head, ratio)`, or `None` for all.
        unlabeled: The pool, as any such budget; `None` for all training rows. It counts the
            labeled rows, unless `pool_has_labeled` is false.
        valid: How many of the rows that have a label to hold out, as any such budget.
        seed: From 0 to 2**32 - 1.
        protocol: Whose order to follow: the Ladder code's, or that of USB and FixMatch.
        pool_has_labeled: Whether the labeled rows are in the pool too.
        stratify: What to spread the labels over: `"class"`, `"multilabel"`, `"quantile"`, another
            source or an array, a column such as `("targets", 0)`, or `None` for a random choice.
            Left out, it is the classes, and targets that are not plainly classes are refused.
        shares: Whether a count or a fraction is split evenly, or by the classes' sizes.
        groups: A source, or an array, of each row's patient or speaker. A group stays together,
            and every budget then counts groups.
        no_label: The value, or values, that mean "no label" in place of -1; `None` for no such
            value. NaN, empty text and masked values never are labels.
        short: With `"take_all"`, a class that cannot supply its share gives what it has. The
            other classes make up a count or a fraction.
        classes: The only classes that are labeled and held out.
        mismatch: The share of the pool that comes from the other classes.
        valid_unlabeled: A fraction or a count of the rows without a label to hold out as well.
    """
    settings = Settings(
        labeled=labeled,
        unlabeled=unlabeled,
        valid=valid,
        valid_unlabeled=valid_unlabeled,
        seed=seed,
        protocol=protocol,
        shares=shares,
        short=short,
        pool_has_labeled=pool_has_labeled,
        classes=classes,
        mismatch=mismatch,
    )
    dataset = as_dataset(data)
    try:
        return _select(dataset, settings, Stratify.parse(stratify, no_label, dataset), groups)
    except NeedsOption as error:
        raise (_with_call(error, settings) if error.example else error) from None


def _select(dataset: Dataset, settings: Settings, stratify: Stratify, groups: Any) -> Selection:
    owners = None if groups is None else read_groups(dataset, groups)[1]
    labels, reading = stratify.labels(dataset)
    guessing = stratify.kind == "auto" and groups is None and settings.labeled is not None
    if labels.indices is None and (guessing or stratify.kind == "class"):
        raise not_classes(dataset, asked=not guessing)
    with hearing() as heard:
        chooser = _Choice(labels, settings, stratify, owners)
        marks, group_counts = chooser.rows()
    recorded = {**settings.recorded(), "stratify": chooser.stratified_by()}
    if groups is not None:
        recorded["groups"] = groups if isinstance(groups, str) else "<array>"
    # The order is as large as the pool's row numbers, so it goes before they come.
    del chooser
    return Selection._of(dataset, labels, reading, marks, recorded, group_counts, heard, owners)


class _Choice:
    """One run of `select`. Sets of units are boolean masks."""

    def __init__(
        self, labels: Labels, settings: Settings, stratify: Stratify, owners: Array | None
    ) -> None:
        self.labels, self.settings, self.stratify = labels, settings, stratify
        self.eligible = self._eligible_rows()
        self.units = Units.of(labels.known, self.eligible, owners)
        self.strata = self._strata()
        self.order = self._order()

    def rows(self) -> tuple[list[Array], dict[str, int]]:
        """Masks of the labeled, pool and held-out rows, and how many groups each holds."""
        units, settings = self.units, self.settings
        held = self._held_out()
        labeled = self._labeled(units.eligible & ~held)
        pool = self._pool(labeled, held)
        labeled_rows = units.rows(labeled) & self.eligible
        pool_rows, valid_rows = units.rows(pool), units.rows(held)
        if units.owners is not None:
            # A held-out group's other rows must not be trained on, and cannot be scored.
            unknown = ~self.labels.known if settings.valid_unlabeled else False
            valid_rows &= self.eligible | unknown
            if settings.unlabeled is None and settings.mismatch is None:
                pool_rows |= units.rows(labeled) & ~labeled_rows
        if not pool_rows.any():
            raise NeedsOption(
                f"The pool is empty, which leaves the unlabeled side nothing: of {len(units):,} "
                f"{units.name}s, {labeled.sum():,} are labeled and {held.sum():,} held out. Label "
                "fewer, ask for a larger pool, or keep ",
                Option("pool_has_labeled", True),
                ".",
            )
        marks = {"labeled": labeled_rows, "pool": pool_rows, "valid": valid_rows}
        return list(marks.values()), {
            part: units.count(rows) for part, rows in marks.items() if units.owners is not None
        }

    def stratified_by(self) -> object:
        """The argument `stratify`, or what it came to where it was left out."""
        by_classes = self.stratify.kind == "auto" and isinstance(self.strata, ByClass)
        return "class" if by_classes else self.stratify.setting

    def _eligible_rows(self) -> Array:
        labels, wanted = self.labels, self.settings.classes
        if not labels.known.any():
            raise NeedsOption(
                f"None of the {len(labels):,} rows has a label, which leaves the labeled side "
                "empty. Data without labels can be the pool of a labeled dataset, as ",
                Option("unlabeled"),
                ". If -1 is a class here, pass ",
                Option("no_label", None),
                ".",
                example=Option("no_label", None),
            )
        if wanted is None:
            return labels.known
        if labels.indices is None:
            raise NeedsOption(Option("classes"), " needs targets that are classes. Leave it out.")
        classes = Classes.of(labels.classes, labels.names)
        chosen = np.zeros(len(classes) + 1, bool)
        chosen[[classes.index(key, "classes=") for key in wanted]] = True
        classes.warn_of_codes(wanted, "classes=")
        return chosen[labels.indices]

    def _strata(self) -> Strata:
        settings, demand = self.settings, self._demand("labeled")
        proportional = settings.shares == "proportional"
        strata = self.stratify.strata(
            self.labels, self.units, self.eligible, proportional, settings.seed
        )
        if proportional and demand is not None and demand.by_class:
            raise NeedsOption(
                demand.option,
                " and ",
                choice("shares", "proportional"),
                " both set the counts of the classes. Pass a count or a fraction, or leave ",
                Option("shares"),
                " out.",
            )
        by_classes = proportional or (demand is not None and demand.by_class)
        mixed_groups = self.stratify.kind == "auto" and not isinstance(strata, ByClass)
        if by_classes and mixed_groups and self.labels.indices is not None:
            return by_class(self.labels, self.units, self.eligible, proportional)
        return strata

    def _order(self) -> Array:
        if self.settings.protocol == "ladder":
            return ladder_order(len(self.units), self.settings.seed)
        if self.units.owners is not None or not isinstance(self.strata, ByClass):
            raise NeedsOption(
                choice("protocol", "usb"),
                " orders the rows of each class, so it cannot serve groups, or rows that are not "
                "chosen by class. Pass ",
                choice("protocol", "ladder"),
                ".",
            )
        return usb_order(self.strata.indices, len(self.strata.classes), self.settings.seed)

    def _held_out(self) -> Array:
        units, backwards = self.units, self.order[::-1]
        held = np.zeros(len(units), bool)
        if demand := self._demand("valid"):
            strata = self._classes(self.eligible) if demand.by_class else Strata()
            held = strata.take(demand, backwards, units.eligible, "that have a label")
            if np.array_equal(held, units.eligible):
                raise NeedsOption(
                    demand.option,
                    f" holds out every {units.name} that has a label, which leaves the "
                    "labeled side empty. Hold out fewer.",
                )
        if demand := self._demand("valid_unlabeled"):
            held |= Strata().take(demand, backwards, ~units.known, "without a label")
        return held

    def _labeled(self, allowed: Array) -> Array:
        if not (demand := self._demand("labeled")):
            return allowed
        left = " and are not held out" if self.settings.valid else ""
        labeled = self.strata.take(demand, self.order, allowed, f"that have a label{left}")
        if not labeled.any():
            raise NeedsOption(
                demand.option,
                " leaves the labeled side empty, because validation took its classes. "
                "Hold out fewer.",
            )
        return labeled

    def _pool(self, labeled: Array, held: Array) -> Array:
        included = labeled if self.settings.pool_has_labeled else np.zeros_like(labeled)
        pool = Pool(self.units, self.order, included, ~(labeled | held))
        demand = self._demand("unlabeled")
        if self.settings.mismatch is not None:
            return pool.mismatched(demand, self.settings.mismatch)
        if demand is None:
            return pool.whole()
        if demand.by_class and isinstance(strata := self._classes(self.labels.known), ByClass):
            return pool.by_class(demand, strata)
        return pool.cut(demand)

    def _classes(self, counted: Array) -> Strata:
        """What a budget by class means for validation and the pool: the targets' own classes."""
        if self.labels.indices is None:
            return self.strata if isinstance(self.strata, ByClass) else Strata()
        return by_class(self.labels, self.units, counted)

    def _demand(self, name: str) -> Demand | None:
        return self.settings.demand(name, self.units.name)


def _with_call(error: NeedsOption, settings: Settings) -> NeedsOption:
    """Show the whole call, since `semi_supervised` has none of the rarer options."""
    given = [settings.demand(name, "") for name in ("unlabeled", "valid")]
    arguments = [settings.demand("labeled", "") or "labeled=None", *filter(None, given)]
    arguments += [f"seed={settings.seed}"] if settings.seed else []
    call = f"select(open_dataset(...), {', '.join(map(str, arguments))}, {error.example})"
    advice = f"With semi_supervised, pass selection={call}."
    return NeedsOption(*error.words, example=error.example, call=advice)
