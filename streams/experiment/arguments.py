"""The datasets of an experiment: what to train on, what the pool is, and what to evaluate on."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from streams.datasets import Concatenated, Dataset, Subset
from streams.errors import listed
from streams.opening import Openable, Sources, available_splits, open_dataset
from streams.selection import Selection, select
from streams.selection.quotas import is_budget
from streams.spec import Rows


@dataclass(frozen=True)
class Parts:
    """The datasets that the arguments of `semi_supervised` stand for.

    Attributes:
        dataset: The training split, as stored.
        training: The same, with any targets that the selection overrides.
        second: The pool, where it is a dataset of its own.
    """

    dataset: Dataset
    training: Dataset
    selection: Selection
    second: Dataset | None
    valid: Dataset | None
    test: Dataset | None
    valid_is_held_out: bool

    @property
    def pool_dataset(self) -> Dataset:
        return self.dataset if self.second is None else self.second

    @cached_property
    def pool_rows(self) -> Rows:
        return self.selection.pool if self.second is None else np.arange(len(self.second))

    def trained_rows(self) -> Rows:
        """The rows of `dataset` that are labeled or in the pool, ascending."""
        labeled, pool = self.selection.labeled, self.selection.pool
        if self.second is not None or not len(pool):
            return labeled
        outside = labeled[pool[np.minimum(pool.searchsorted(labeled), len(pool) - 1)] != labeled]
        return np.insert(pool, pool.searchsorted(outside), outside) if len(outside) else pool

    def trained(self, dataset: Dataset, second: Dataset | None) -> tuple[Dataset, Rows]:
        """Each training row of these forms of the datasets once, and where the labeled ones lie.

        The result has no targets, and only the sources that both have.
        """
        rows = self.trained_rows()
        parts = [Subset(dataset, rows)] + ([] if second is None else [second])
        shared = [s for s in inputs(parts[0]) if all(s in part.spec for part in parts)]
        parts = [Subset(part, sources=shared) for part in parts]
        joined = parts[0] if second is None else Concatenated(parts, ["the dataset", "the pool"])
        return joined, rows.searchsorted(self.selection.labeled)

    def for_fitting(self) -> Dataset:
        """The rows that a transform may learn from. No held-out row is among them."""
        if self.second is None:
            return Subset(self.training, self.trained_rows())
        try:
            return self.trained(self.training, self.second)[0]
        except ValueError:  # Rows of another shape than the labeled ones cannot be read as one.
            return Subset(self.second, sources=inputs(self.second))


def inputs(dataset: Dataset) -> list[str]:
    """The sources that an unlabeled row may show."""
    return [source for source in dataset.sources if source != "targets"]


def open_parts(
    given: Openable,
    *,
    labeled: Any,
    unlabeled: Any,
    valid: Any,
    test: Any,
    selection: Selection | str | os.PathLike[str] | None,
    seed: int,
    sources: Sources,
) -> Parts:
    """Open the datasets and choose the rows. Reads the labels and nothing else."""
    dataset = open_dataset(given, sources=sources)
    if not inputs(dataset) and not _is_data(unlabeled):
        raise ValueError(
            "The dataset has only 'targets', which unlabeled rows never show. "
            "Give it another source, such as 'features'; sources= has to name every one."
        )
    splits = _own_splits(given, sources)
    if "unlabeled" in splits and unlabeled is None and selection is None:
        warnings.warn(
            f"{given} has a split 'unlabeled', which is not used: the pool is the training rows. "
            "To make that split the pool, pass the same data as unlabeled= too. To keep the "
            "training rows without this warning, pass unlabeled= the pool's size.",
            stacklevel=3,
        )
    counts = {
        "labeled": labeled,
        "unlabeled": None if _is_data(unlabeled) else unlabeled,
        "valid": None if _is_data(valid) else valid,
    }
    if selection is None:
        selection = select(dataset, seed=seed, **counts)
    else:
        selection = _given_selection(selection, counts)
        selection.check(dataset)

    def evaluated(split: str, own: Any) -> Dataset | None:
        if own is not None:
            return _other(split, own, (split,), sources, dataset)
        found = open_dataset(given, split, sources=splits[split]) if split in splits else None
        return found if found is not None and len(found) else None

    if test is not None and not _is_data(test):
        raise TypeError(
            f"test={test!r} is not a dataset. Only valid= holds rows out; pass test= a file or "
            "arrays, or leave it out for the file's own test split."
        )
    training = selection.apply(dataset)
    held_out = bool(len(selection.valid)) and not _is_data(valid)
    validation: Dataset | None = Subset(training, selection.valid) if held_out else None
    if not held_out and counts["valid"] is None:
        validation = evaluated("valid", valid)
    second = None
    if _is_data(unlabeled):
        second = _other("unlabeled", unlabeled, ("unlabeled", "train"), sources, dataset)
    return Parts(
        dataset, training, selection, second, validation, evaluated("test", test), held_out
    )


def _is_data(value: Any) -> bool:
    """Tell a dataset, in any of its forms, from a count, a fraction or a budget."""
    return value is not None and not is_budget(value)


def _given_selection(selection: Any, counts: Mapping[str, Any]) -> Selection:
    if doubled := [f"{name}={count!r}" for name, count in counts.items() if count is not None]:
        raise ValueError(
            f"selection= already says which rows play which part, so {' and '.join(doubled)} "
            "would be ignored. Pass one or the other."
        )
    if isinstance(selection, str | os.PathLike):
        return Selection.load(selection)
    if not isinstance(selection, Selection):
        raise TypeError(
            f"selection= got this {type(selection).__name__}. Pass what select() returns or the "
            "path of a saved selection; for a list of rows, Selection.from_rows(dataset, rows)."
        )
    return selection


def _own_splits(given: Openable, sources: Sources) -> dict[str, Sources]:
    """The splits of the training data, each with its `sources`: some may lack the targets."""
    places = _places(sources)
    choices = [sources]
    if "targets" in places and len(places) > 1:
        choices.insert(0, _as(sources, {s: places[s] for s in places if s != "targets"}))
    return {split: some for some in choices for split in available_splits(given, sources=some)}


def _other(
    option: str, given: Any, wanted: tuple[str, ...], sources: Sources, training: Dataset
) -> Dataset:
    """Open the data of another option: its `wanted` split, or the only one that it has.

    Each of `sources` is taken from the place that it names, or else under its own name. The data
    may lack some, such as the targets.
    """
    offered: dict[str, dict[str, Any]] = {}
    for name, place in _places(sources).items():
        for tried in (place, name):
            for split in _splits_with(given, _as(sources, {name: tried})):
                offered.setdefault(split, {}).setdefault(name, tried)
    splits = list(offered or available_splits(given))
    split = next((split for split in wanted if split in splits), splits[0])
    if split not in wanted and len(splits) > 1:
        raise ValueError(
            f"{option}={given!r} has the splits {listed(splits)}, and none is {wanted[0]!r}. "
            f"Say which you mean, as in {option}=open_dataset({given!r}, {splits[-1]!r})."
        )
    dataset = open_dataset(given, split, sources=_as(sources, offered[split]) if offered else None)
    if inputs(training) and set(inputs(training)).isdisjoint(dataset.sources):
        raise ValueError(
            f"{option}= gives {listed(dataset.sources)}, and none of the training data's inputs: "
            f"{listed(inputs(training))}. Give its sources the same names, in a mapping of arrays "
            "or with open_dataset(..., sources={name: path})."
        )
    return dataset


def _places(sources: Sources) -> dict[str, Any]:
    """Return `sources`, in any of its forms, as `{name: where it lies}`."""
    if isinstance(sources, Mapping):
        return dict(sources)
    names = [] if sources is None else [sources] if isinstance(sources, str) else sources
    return {name: name for name in names}


def _as(sources: Sources, places: dict[str, Any]) -> Sources:
    """Return `places` in the form of `sources`: in a file, a name may mean more than a path."""
    return places if isinstance(sources, Mapping) else list(places)


def _splits_with(given: Any, sources: Sources) -> tuple[str, ...]:
    """The splits of `given` that have `sources`."""
    if isinstance(given, Mapping | Dataset) and not isinstance(given, h5py.File):
        present = list(given.sources if isinstance(given, Dataset) else given)
        return ("train",) if all(place in present for place in _places(sources).values()) else ()
    try:
        return available_splits(given, sources=sources)
    except KeyError:
        return ()
