"""What the front door's arguments of data and of budgets stand for."""

import os
from dataclasses import replace
from typing import Any

from streams.datasets import Dataset, Subset, inputs_of
from streams.errors import listed
from streams.formats.sources import SourceMap
from streams.formats.store import Store
from streams.opening import open_split, open_store
from streams.selection import Selection, select
from streams.selection.quotas import is_budget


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


def other_splits(store: Store, sources: SourceMap) -> dict[str, SourceMap]:
    """The splits of the training data that have its `sources`, but perhaps for the targets."""
    needed = set(sources.paths) - {"targets"}
    splits = store.splits(sources).items()
    return {split: sources.within(held) for split, held in splits if needed <= set(held)}


def other_data(option: str, given: Any, sources: SourceMap, training: Dataset) -> Dataset:
    """Open the data of another `option`: the split of that name, or the only one that it has.

    Each of `sources` is taken from the path that it names, or else under its own name. The data may
    lack some, such as the targets.
    """
    with open_store(given) as store:
        offered: dict[str, dict[str, Any]] = {}
        for tried in (replace(sources, paths={name: name for name in sources.paths}), sources):
            for split, held in store.splits(tried).items() if sources.paths else ():
                offered.setdefault(split, {}).update(tried.within(held).paths)
        splits = list(offered or store.splits() or ["train"])
        usual = [option, "train"] if option == "unlabeled" else [option]
        split = next((split for split in usual if split in splits), splits[0])
        if split not in usual and len(splits) > 1:
            raise ValueError(
                f"{option}={given!r} has the splits {listed(splits)}, and none is {option!r}. "
                f"Say which you mean, as in {option}=open_dataset({given!r}, {splits[-1]!r})."
            )
        paths = {
            name: offered[split][name] for name in sources.paths if name in offered.get(split, ())
        }
        dataset = open_split(store, split, replace(sources, paths=paths))
    if inputs_of(training) and set(inputs_of(training)).isdisjoint(dataset.sources):
        raise ValueError(
            f"{option}= gives {listed(dataset.sources)}, and none of the training data's inputs: "
            f"{listed(inputs_of(training))}. Give its sources the same names, in a mapping of "
            "arrays or with open_dataset(..., sources={name: path})."
        )
    # A side whose dataset is the training one reads rows of the selection, and this side doesn't.
    return Subset(dataset) if dataset is training else dataset
