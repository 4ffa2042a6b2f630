"""The arguments of `select`, checked before any row is read."""

import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import InitVar, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streams.errors import NeedsOption, Option, listed, whole_number
from streams.selection.order import PROTOCOLS
from streams.selection.quotas import Budget, Demand, checked_budget

LISTED = "<list> "  # How a selection records a published list, before the name of its file.

_BUDGETS = ("labeled", "unlabeled", "valid", "test", "valid_unlabeled")
_CHOICES = {
    "protocol": PROTOCOLS,
    "shares": ("balanced", "proportional"),
    "short": ("refuse", "take_all"),
    "pool_has_labeled": (True, False),
    "label_by": ("group", "row"),
}


@dataclass
class Settings:
    """The arguments of `select` that don't depend on the data.

    Attributes:
        label_by: "row" where groups are kept together and labels counted in rows, or else `None`.
        lists: The arguments that list rows or groups in place of a budget.
    """

    labeled: Any
    unlabeled: Budget | None
    valid: Any
    test: Any
    valid_unlabeled: Budget | None
    seed: int
    protocol: str
    shares: str
    short: str
    pool_has_labeled: bool
    classes: Iterable[Any] | None
    mismatch: float | None
    label_by: str | None
    grouped: InitVar[bool]

    def __post_init__(self, grouped: bool) -> None:
        self.lists: dict[str, Any] = {}
        self._set_lists_apart(grouped)
        for name in _BUDGETS:
            setattr(self, name, checked_budget(name, getattr(self, name)))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name}={value!r} is not known. Choose from {listed(choices)}.")
        self.label_by = "row" if grouped and self.label_by == "row" else None
        self.test = self.test or None
        self.pool_has_labeled = bool(self.pool_has_labeled)
        self.seed = whole_number("seed", self.seed)
        if self.seed >> 32:
            raise ValueError(
                f"seed={self.seed} is too large for NumPy's RandomState, which orders the rows. "
                "Pass a seed below 2**32."
            )
        self._check_sides()
        self._check_mismatch()

    def demand(self, name: str, unit: str) -> Demand | None:
        """The budget `name`, or `None` if it wasn't given."""
        budget = getattr(self, name)
        return None if budget is None else Demand(name, budget, unit, self.short == "take_all")

    def recorded(self) -> dict[str, Any]:
        """The settings as JSON values, without those that were left out."""
        given = {**vars(self), **self.lists, "lists": None}
        if "labeled" in self.lists:
            given["labeled"] = LISTED + Path(self.lists["labeled"]).name
        return {name: _plain(value) for name, value in given.items() if value is not None}

    def _set_lists_apart(self, grouped: bool) -> None:
        if is_path(self.labeled):
            self.lists["labeled"], self.labeled = self.labeled, None
        for name in ("valid", "test"):
            given = getattr(self, name)
            if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping):
                continue
            if not grouped:
                raise TypeError(
                    f"{name}= is a list, which is not a budget. For a list of patients, "
                    "pass groups= too. For a list of rows, use Selection.from_rows."
                )
            groups = sorted(given, key=str) if isinstance(given, set | frozenset) else given
            if found := [one.item() if isinstance(one, np.generic) else one for one in groups]:
                self.lists[name] = found
            setattr(self, name, None)

    def _check_sides(self) -> None:
        for name, way_out in (
            ("labeled", "Ask for at least one label"),
            ("unlabeled", "For training without a pool, use data.labels_only"),
        ):
            budget = getattr(self, name)
            if budget == 0 or (isinstance(budget, Mapping) and not any(budget.values())):
                raise NeedsOption(
                    Option(name, budget),
                    f" leaves the {name} side empty. {way_out}, or pass ",
                    Option(name, None),
                    " for all rows.",
                )
        if not isinstance(self.valid_unlabeled, int | float | None):
            raise TypeError(
                f"valid_unlabeled={self.valid_unlabeled} counts by class, and rows without a label "
                "have none. Pass a fraction or a count."
            )

    def _check_mismatch(self) -> None:
        if self.classes is not None:
            if isinstance(self.classes, str | bytes) or not isinstance(self.classes, Iterable):
                raise TypeError(
                    f"classes={self.classes!r} is not a list. Pass the classes that get labels, "
                    "such as [2, 3, 4]."
                )
            self.classes = [c.item() if isinstance(c, np.generic) else c for c in self.classes]
            if not self.classes:
                raise ValueError("classes=[] leaves the labeled side empty. Name at least one.")
        if self.mismatch is None:
            return
        number = isinstance(self.mismatch, numbers.Real) and not isinstance(self.mismatch, bool)
        if not number or not 0 <= self.mismatch <= 1:
            raise ValueError(f"mismatch={self.mismatch!r} is not a share. Pass one from 0 to 1.")
        self.mismatch = float(self.mismatch)
        if self.classes is None:
            raise NeedsOption(
                Option("mismatch", self.mismatch),
                " is the pool's share from classes that get no labels, but every class gets them. "
                "Name those that do, with ",
                Option("classes"),
                ".",
            )
        if not isinstance(self.unlabeled, int | float | None):
            raise NeedsOption(
                Option("unlabeled", self.unlabeled),
                " and ",
                Option("mismatch", self.mismatch),
                " both set the pool's classes. Give the pool's size as a count, or leave ",
                Option("mismatch"),
                " out.",
            )


def is_path(labeled: object) -> bool:
    """Whether the argument `labeled` is meant as a file, which a count in quotes is not."""
    if not isinstance(labeled, str):
        return isinstance(labeled, os.PathLike)
    return os.path.isfile(labeled) or "/" in labeled or Path(labeled).suffix[1:].isalpha()


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): count for key, count in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if isinstance(value, bool | int | float | str) else repr(value)
