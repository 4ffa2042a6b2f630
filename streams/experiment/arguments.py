"""What the front door's arguments of data and of budgets stand for."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from streams.datasets import Dataset
from streams.selection import Selection, select
from streams.selection.quotas import is_budget

P = ParamSpec("P")
T = TypeVar("T")
_OPENING = ("split", "join", "one_row_per_file", "row_axis")


def advising(front_door: Callable[P, T]) -> Callable[P, T]:
    """Answer an option that belongs to `select` or `open_dataset` with the call that takes it."""

    @wraps(front_door)
    def checked(*data: P.args, **options: P.kwargs) -> T:
        foreign = sorted(options.keys() - inspect.signature(front_door).parameters.keys())
        if wrong := [
            f"{name}=..." for name in foreign if name in inspect.signature(select).parameters
        ]:
            raise TypeError(
                f"{wrong[0][:-3]} is an option of select(). Write dataset = open_dataset(...), "
                "then semi_supervised(dataset, selection=select(dataset, labeled=..., "
                f"{', '.join(wrong)}))."
            )
        if wrong := [f"{name}=..." for name in foreign if name in _OPENING]:
            raise TypeError(
                f"{wrong[0][:-3]} is an option of open_dataset(). "
                f"Write semi_supervised(open_dataset(..., {', '.join(wrong)}), ...)."
            )
        return front_door(*data, **options)

    return checked


def is_data(value: Any) -> bool:
    """Tell a dataset, in any of its forms, from a count, a fraction or a budget."""
    return value is not None and not is_budget(value)


def selection_for(dataset: Dataset, selection: Any, seed: int, **options: Any) -> Selection:
    """Select by those `options` that are budgets, or check the `selection` given in their place."""
    budgets: Any = {k: None if k != "labeled" and is_data(v) else v for k, v in options.items()}
    if selection is None:
        return select(dataset, seed=seed, **budgets)
    if doubled := [f"{name}={count!r}" for name, count in budgets.items() if count is not None]:
        raise ValueError(
            f"selection= already says which rows play which part, so {' and '.join(doubled)} "
            "would be ignored. Pass one or the other."
        )
    if isinstance(selection, str | os.PathLike):
        selection = Selection.load(selection)
    if not isinstance(selection, Selection):
        raise TypeError(
            f"selection= got this {type(selection).__name__}. Pass what select() returns or the "
            "path of a saved selection; for a list of rows, Selection.from_rows(dataset, rows)."
        )
    selection.check(dataset)
    return selection
