"""What the front door's arguments of data and of budgets stand for."""

import inspect
import numbers
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from streams.builders import NAMES
from streams.datasets import Dataset
from streams.datasets.base import sibling_splits
from streams.errors import NeedsOption, Option, listed, warn
from streams.selection import Selection, select
from streams.selection.file import is_saved_selection
from streams.selection.quotas import is_budget
from streams.selection.settings import is_path

P = ParamSpec("P")
T = TypeVar("T")
_OPENING = ("split", "join", "index", "names", "one_row_per_file", "row_axis", "storage_options")
_OF_PYTORCH = ("num_workers", "pin_memory", "persistent_workers", "collate_fn", "device")
_HELD_OUT = ("valid", "test")


def advising(front_door: Callable[P, T]) -> Callable[P, T]:
    """Answer an option that belongs to `select` or `open_dataset` with the call that takes it."""

    @wraps(front_door)
    def checked(*data: P.args, **options: P.kwargs) -> T:
        known = inspect.signature(front_door).parameters.keys()
        foreign = sorted(options.keys() - known)
        if wrong := [
            f"{name}=..." for name in foreign if name in inspect.signature(select).parameters
        ]:
            raise TypeError(f"{wrong[0][:-3]} is an option of select(). {_call(options, wrong)}")
        for name in filter(lambda name: _lists_groups(options.get(name)), _HELD_OUT):
            raise TypeError(
                f"{name}= takes a budget or data here, and this list names no files. If it holds "
                "groups, such as subjects, say which source has them. "
                f"{_call(options, ['groups=...'])} For a list of rows, use Selection.from_rows."
            )
        if wrong := [f"{name}=..." for name in foreign if name in _OPENING]:
            raise TypeError(
                f"{wrong[0][:-3]} is an option of open_dataset(). "
                f"Write semi_supervised(open_dataset(..., {', '.join(wrong)}), ...)."
                + " For a pool, write unlabeled=open_dataset(...)."
                * ("storage_options" in foreign)
            )
        if foreign:
            raise TypeError(
                f"semi_supervised() got an unexpected keyword argument {foreign[0]!r}."
                + _instead(foreign[0], known)
            )
        return front_door(*data, **options)

    return checked


def _instead(name: str, known: Collection[str]) -> str:
    """What to write for the unknown option `name`, as a further sentence, if that can be told."""
    import difflib

    if name in _OF_PYTORCH:
        return f" Write dataloader(data.train, {name}=...), from streams.adapters.torch." + (
            " Without PyTorch, pass workers= here." * (name == "num_workers")
        )
    if name == "shuffle":
        return " Training rows are shuffled anyway, and data.in_order() gives them in order."
    return "".join(f" Did you mean {one}=?" for one in difflib.get_close_matches(name, known, 1))


def _call(given: Mapping[str, Any], rarer: list[str]) -> str:
    """The call that takes the `rarer` options, and those of `given` that choose rows."""
    budgets = [
        f"{name}=..."
        for name in ("unlabeled", *_HELD_OUT)
        if is_budget(given.get(name)) or _lists_groups(given.get(name))
    ]
    return (
        "Write dataset = open_dataset(...), then semi_supervised(dataset, "
        f"selection=select(dataset, labeled=..., {', '.join(budgets + rarer)}))."
    )


def _lists_groups(value: object) -> bool:
    """Whether `value` is a list of numbers, or of words that name no file and no dataset."""

    def is_word(one: object) -> bool:
        is_bare = isinstance(one, str) and re.fullmatch(r"[\w -]+", one)
        return bool(is_bare) and one not in NAMES and not os.path.exists(str(one))

    if not isinstance(value, list | tuple | set | range | np.ndarray) or not len(value):
        return False
    return all(isinstance(one, numbers.Real) or is_word(one) for one in value)


def is_data(value: Any) -> bool:
    """Tell a dataset, in any of its forms, from a count, a fraction or a budget."""
    return value is not None and not is_budget(value)


def selection_for(dataset: Dataset, selection: Any, seed: int, **options: Any) -> Selection:
    """Select by those `options` that are budgets, or check the `selection` given in their place."""
    budgets: Any = {k: None if k != "labeled" and is_data(v) else v for k, v in options.items()}
    if selection is None and is_path(path := budgets["labeled"]) and is_saved_selection(path):
        selection = budgets.pop("labeled")
    if selection is None:
        return select(dataset, seed=seed, **budgets)
    # 0 does without the file's split, which no selection can say.
    budgets |= {name: None for name in _HELD_OUT if budgets[name] == 0}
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
    if len(selection.test) and is_data(options["test"]):
        raise NeedsOption(
            f"The selection holds out {len(selection.test):,} test rows, and ",
            Option("test"),
            " gives a second test set. Leave it out, or select without test rows.",
        )
    selection.check(dataset)
    return selection


def warn_of_unused(dataset: Dataset, wanted: Collection[str]) -> None:
    """Warn if any of the `wanted` splits, for which nothing was given, lies beside `dataset`."""
    siblings = sibling_splits(dataset) if wanted else ()
    if unused := [name for name in wanted if name in siblings]:
        options = ", ".join(f"{name}=dataset.split({name!r})" for name in unused)
        warn(
            f"The data also has the split{'s' * bool(unused[1:])} {listed(unused)}, which a "
            f"Dataset doesn't bring along. Pass semi_supervised(dataset, {options}, ...)."
            + f" To do without, pass {unused[-1]}=0."
            * (unused[-1] in _HELD_OUT)
        )
