"""`select`: from budgets and a seed to rows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from streams.datasets import Dataset
from streams.errors import NeedsOption, Option, choice, hearing, many, plainly
from streams.files import PathLike
from streams.labels.classes import Classes, Labels
from streams.labels.reading import as_dataset
from streams.labels.values import AUTO, marked
from streams.labels.view import Book, view_in
from streams.selection.listed import listed_parts
from streams.selection.order import ladder_order, usb_order
from streams.selection.pool import Pool
from streams.selection.quotas import Budget, Demand
from streams.selection.selection import Selection
from streams.selection.settings import Settings
from streams.selection.strata import ByClass, Strata
from streams.selection.stratify import Stratify, by_class, not_classes
from streams.selection.units import Units, read_groups
from streams.spec import Array, Rows


@plainly()
def select(
    data: Any,
    *,
    labeled: Budget | PathLike | Book | None,
    unlabeled: Budget | Dataset | None = None,
    valid: Budget | Iterable[Any] | None = None,
    test: Budget | Iterable[Any] | None = None,
    seed: int = 0,
    protocol: Literal["ladder", "usb"] = "ladder",
    pool_has_labeled: bool = True,
    stratify: Any = AUTO,
    shares: Literal["balanced", "proportional"] = "balanced",
    groups: Any = None,
    label_by: Literal["group", "row"] = "group",
    no_label: Any = AUTO,
    short: Literal["refuse", "take_all"] = "refuse",
    classes: Iterable[Any] | None = None,
    mismatch: float | None = None,
    valid_unlabeled: int | float | None = None,
) -> Selection:
    """Choose which rows are labeled, which are the pool, and which are held out.

    The seed gives one order of the rows. The test rows and then validation take the last ones that
    have a label, each class's first ones are labeled, and the pool is those and the earliest
    others. So for one seed a smaller budget is a subset of a larger one, validation doesn't depend
    on either, and the test rows depend on no other budget. It reads the labels once, costs about
    one permutation of the rows, and uses no global random state.

    Args:
        data: A `Dataset`, a mapping of arrays, or the labels alone.
        labeled: A count, a fraction of the rows with a label that aren't held out,
            `{class: count}`, `per_class(n)`, `long_tailed(head, ratio)`, or `None` for all. Or the
            path of a published list, as `Selection.from_rows` reads it. Or a `LabelBook`.
        unlabeled: The pool, as any such budget; `None` for all training rows. It counts the
            labeled rows, unless `pool_has_labeled` is false. With a book, a second Dataset.
        valid: How many of the rows that have a label to hold out, as any such budget. With
            `groups`, it may also be a list of groups.
        test: Likewise, for testing. Each fraction is of all the rows that have a label.
        seed: From 0 to 2**32 - 1.
        protocol: Whose order to follow: the Ladder code's, or that of USB and FixMatch.
        pool_has_labeled: Whether the labeled rows are in the pool too.
        stratify: What to spread the labels over: `"class"`, `"multilabel"`, `"quantile"`, another
            source or an array, a column such as `("targets", 0)`, or `None` for a random choice.
            Left out, it is the classes, and targets that are not plainly classes are refused.
        shares: Whether a count or a fraction is split evenly, or by the classes' sizes.
        groups: A source, or an array, of each row's patient or speaker. A group stays together,
            and every budget then counts groups.
        label_by: With `"row"`, `labeled` counts rows, from all groups that aren't held out.
        no_label: The value, or values, that mean "no label" in place of -1; `None` for no such
            value. NaN, empty text and masked values never are labels.
        short: With `"take_all"`, a class that cannot supply its share gives what it has. The
            other classes make up a count or a fraction.
        classes: The only classes that are labeled and held out.
        mismatch: The share of the pool that comes from the other classes.
        valid_unlabeled: A fraction or a count of the rows without a label to hold out as well.
    """
    options: dict[str, Any] = {
        "unlabeled": unlabeled,
        "valid": valid,
        "test": test,
        "valid_unlabeled": valid_unlabeled,
        "seed": seed,
        "protocol": protocol,
        "shares": shares,
        "short": short,
        "pool_has_labeled": pool_has_labeled,
        "classes": classes,
        "mismatch": mismatch,
        "label_by": label_by,
    }
    if view := view_in(labeled):
        from streams.selection.from_book import select_from_book  # Only a book needs SQLite.

        options |= {"stratify": stratify, "groups": groups, "no_label": no_label}
        return select_from_book(as_dataset(data, needs_targets=False), view, options, select)
    settings = Settings(labeled=labeled, grouped=groups is not None, **options)
    dataset = as_dataset(data)
    try:
        return _select(dataset, settings, Stratify.parse(stratify, no_label, dataset), groups)
    except NeedsOption as error:
        raise (_with_call(error, settings) if error.example else error) from None


def _select(dataset: Dataset, settings: Settings, stratify: Stratify, groups: Any) -> Selection:
    with hearing() as of_groups:
        owners = None if groups is None else read_groups(dataset, groups)[1]
    labels, reading = stratify.labels(dataset)
    guessing = stratify.kind == "auto" and groups is None and settings.labeled is not None
    if labels.indices is None and (guessing or stratify.kind == "class"):
        raise not_classes(dataset, asked=not guessing)
    with hearing() as heard:
        listed = listed_parts(dataset, settings, groups)
        chooser = _Choice(labels, settings, stratify, owners, listed)
        marks, group_counts = chooser.rows()
    recorded = {**settings.recorded(), "stratify": chooser.stratified_by()}
    if groups is not None:
        recorded["groups"] = groups if isinstance(groups, str) else "<array>"
    # The order is as large as the pool's row numbers, so it goes before they come.
    del chooser
    heard += of_groups
    return Selection._of(dataset, labels, reading, marks, recorded, group_counts, heard, owners)


class _Choice:
    """One run of `select`. Sets of units are boolean masks.

    Attributes:
        units: What is held out and pooled: rows, or groups.
        labeled_units: What is labeled. With `label_by="row"` these are rows beside groups.
        listed: The rows of the parts that were given as lists.
    """

    def __init__(
        self,
        labels: Labels,
        settings: Settings,
        stratify: Stratify,
        owners: Array | None,
        listed: Mapping[str, Rows],
    ) -> None:
        self.labels, self.settings, self.stratify, self.listed = labels, settings, stratify, listed
        self.eligible = self._eligible_rows()
        self.units = Units.of(labels.known, self.eligible, owners)
        self.labeled_units = Units(labels.known, self.eligible) if settings.label_by else self.units
        self.strata = self._strata(self.labeled_units)
        self.order = self._order()

    def rows(self) -> tuple[list[Array], dict[str, int]]:
        """Masks of the labeled, pool and held-out rows, and how many groups each holds."""
        units, settings = self.units, self.settings
        valid, test = self._held_out()
        labeled = self._labeled(held := valid | test)
        labeled_rows = self.labeled_units.rows(labeled) & self.eligible
        pool_rows, valid_rows = self._pool_rows(labeled, labeled_rows, held), units.rows(valid)
        if units.owners is not None:
            # A held-out group's other rows must not be trained on, and cannot be scored.
            unknown = ~self.labels.known if settings.valid_unlabeled else False
            valid_rows &= self.eligible | unknown
        if not pool_rows.any():
            raise NeedsOption(
                f"The pool is empty, which leaves the unlabeled side nothing: of {len(units):,} "
                f"{units.name}s, {units.count(labeled_rows):,} are labeled and {held.sum():,} "
                "held out. Label fewer, ask for a larger pool, or keep ",
                Option("pool_has_labeled", True),
                ".",
            )
        marks = {"labeled": labeled_rows, "pool": pool_rows, "valid": valid_rows}
        if test.any():
            marks["test"] = units.rows(test) & self.eligible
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

    def _strata(self, units: Units) -> Strata:
        settings, demand = self.settings, self._demand("labeled")
        proportional = settings.shares == "proportional"
        strata = self.stratify.strata(
            self.labels, units, self.eligible, proportional, settings.seed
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
            return by_class(self.labels, units, self.eligible, proportional)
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

    def _held_out(self) -> tuple[Array, Array]:
        """The units of validation and of the test. No budget draws on what a list names."""
        units, nothing = self.units, np.zeros(len(self.units), bool)
        held = {part: units.touched(rows) for part, rows in self.listed.items()}
        free = units.eligible
        for part, named in held.items():
            self._check_listed(part, named)
            free = free & ~named
        for part in ("test", "valid"):
            if demand := self._demand(part):
                held[part] = self._drawn(demand, free)
                free = free & ~held[part]
            if part in held and "labeled" not in held and not free.any():
                raise NeedsOption(
                    demand.option if demand else Option(part),
                    f" holds out every {units.name} that has a label"
                    + " and is not held out already" * (held[part] != units.eligible).any().item()
                    + ", which leaves the labeled side empty. Hold out fewer.",
                )
        valid = held.get("valid", nothing)
        if demand := self._demand("valid_unlabeled"):
            valid = valid | Strata().take(demand, self.order[::-1], ~units.known, "without a label")
        return valid, held.get("test", nothing)

    def _drawn(self, demand: Demand, free: Array) -> Array:
        """The last `free` units that meet `demand`. A fraction is of all that have a label."""
        of, everything = "that have a label", int(np.count_nonzero(self.units.eligible))
        if isinstance(demand.budget, float):
            if (count := demand.total(everything, of)) > np.count_nonzero(free):
                raise NeedsOption(
                    demand.option,
                    f" needs {count:,} of the {everything:,} {demand.unit}s {of}, but the other "
                    f"parts leave {np.count_nonzero(free):,}. Hold out fewer.",
                )
            demand = replace(demand, budget=count)
        strata = self._classes(self.eligible) if demand.by_class else Strata()
        left = " and no other part" * (int(np.count_nonzero(free)) < everything)
        return strata.take(demand, self.order[::-1], free, of + left)

    def _check_listed(self, part: str, named: Array) -> None:
        """Refuse a list that names a row, or a whole group, with no label to use."""
        rows, units = self.listed[part], self.units
        if part == "labeled" and self.settings.label_by:
            units, named = self.labeled_units, marked(rows, len(self.labels))
        if len(bare := np.flatnonzero(units.rows(named & ~units.eligible))):
            what = "row" if units.owners is None else "the group of row"
            raise NeedsOption(
                Option(part),
                f" lists {what} {bare[0]}, which has no label"
                + " of the chosen classes" * (self.settings.classes is not None)
                + f" ({many(units.count(bare), units.name)} in all). Leave such {units.name}s out.",
            )

    def _labeled(self, held: Array) -> Array:
        units, order = self.labeled_units, self.order
        if "labeled" in self.listed:
            return units.touched(self.listed["labeled"])
        if units is not self.units:
            held, order = self.units.rows(held), ladder_order(len(units), self.settings.seed)
        allowed = units.eligible & ~held
        if not (demand := self.settings.demand("labeled", units.name)):
            return allowed
        left = " and are not held out" * bool((held & units.eligible).any())
        try:
            labeled = self.strata.take(demand, order, allowed, f"that have a label{left}")
        except NeedsOption as error:
            count = demand.budget
            if units.owners is None or not isinstance(count, int) or count <= allowed.sum():
                raise
            by_row = choice("label_by", "row")
            raise NeedsOption(*error.words, " To count rows, pass ", by_row, ".") from None
        if not labeled.any():
            raise NeedsOption(
                demand.option,
                " leaves the labeled side empty, because validation took its classes. "
                "Hold out fewer.",
            )
        return labeled

    def _pool_rows(self, labeled: Array, labeled_rows: Array, held: Array) -> Array:
        units, settings = self.units, self.settings
        if settings.label_by:  # Nearly every group has a labeled row, so none is kept for that.
            rows = units.rows(self._pool(np.zeros_like(held), held))
            return rows | labeled_rows if settings.pool_has_labeled else rows & ~labeled_rows
        rows = units.rows(self._pool(labeled, held))
        if units.owners is not None and settings.unlabeled is None and settings.mismatch is None:
            rows |= units.rows(labeled) & ~labeled_rows
        return rows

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
            strata = self._strata(self.units) if self.settings.label_by else self.strata
            return strata if isinstance(strata, ByClass) else Strata()
        return by_class(self.labels, self.units, counted)

    def _demand(self, name: str) -> Demand | None:
        return self.settings.demand(name, self.units.name)


def _with_call(error: NeedsOption, settings: Settings) -> NeedsOption:
    """Show the whole call, since `semi_supervised` has none of the rarer options."""
    given = [settings.demand(name, "") for name in ("unlabeled", "valid", "test")]
    path = settings.lists.get("labeled")
    labeled = settings.demand("labeled", "") or f"labeled={path and str(path)!r}"
    arguments = [labeled, *filter(None, given)]
    arguments += [f"seed={settings.seed}"] if settings.seed else []
    call = f"select(open_dataset(...), {', '.join(map(str, arguments))}, {error.example})"
    advice = f"With semi_supervised, pass selection={call}."
    return NeedsOption(*error.words, example=error.example, call=advice)
