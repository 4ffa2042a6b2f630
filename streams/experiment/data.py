"""Opening the data of an experiment's sides, and aligning it with the training data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streams.datasets import Dataset, Subset, Wrapper, inputs_of
from streams.datasets.alignment import aligned
from streams.datasets.base import doubts_about, joins_inner
from streams.errors import hearing, listed, warn
from streams.formats.opened import Opened
from streams.formats.sources import SourceMap
from streams.formats.store import Store
from streams.opening import open_split, open_store

TITLES = {"unlabeled": "the pool", "valid": "the validation data", "test": "the test data"}


def aligned_with(
    training: Dataset, others: Mapping[str, Dataset]
) -> tuple[Dataset, dict[str, Dataset]]:
    """Give the data of other sides the classes and the columns of `training`."""
    names = sorted(others, key="unlabeled".__eq__)  # Classes of the pool alone get the last codes.
    datasets = [training, *(others[name] for name in names)]
    training, *datasets = aligned(
        datasets,
        ["the training data", *(TITLES[name] for name in names)],
        inner=any(map(joins_inner, datasets)),
        pool=len(names) if "unlabeled" in names else None,
    )
    return training, dict(zip(names, datasets, strict=True))


def other_splits(store: Store, sources: SourceMap) -> dict[str, SourceMap]:
    """The splits of the training data that have its `sources`, but perhaps for the targets."""
    needed = set(sources.paths) - {"targets"}
    splits = store.splits(sources).items()
    return {split: sources.within(held) for split, held in splits if needed <= set(held)}


def other_data(option: str, given: Any, sources: SourceMap, training: Dataset) -> Dataset:
    """Open the data of another `option`, as the training files were if that gives such rows."""
    with hearing(quiet=True):
        alike = _opened_alike(option, given, sources, training)
    if alike is None:
        return _opened(option, given, sources, training)
    for doubt in doubts_about(alike):
        warn(doubt)
    return alike


def _opened_alike(option: str, given: Any, sources: SourceMap, training: Dataset) -> Dataset | None:
    opened = training
    while isinstance(opened, Wrapper) and not isinstance(opened, Opened):
        opened = opened.base
    if not isinstance(opened, Opened) or isinstance(given, Dataset | Mapping):
        return None
    options = opened.options()
    own = SourceMap.of(options.pop("sources", None))
    if not options and (sources.paths or not own.paths):
        return None
    try:
        alike = _opened(option, given, sources if sources.paths else own, training, **options)
        needed = inputs_of(training) if option == "unlabeled" else training.sources
        fits = all(len(alike.spec[s].shape) == len(training.spec[s].shape) for s in needed)
    except (ValueError, KeyError, TypeError):  # They are stored in another way.
        return None
    return alike if fits else None


def _opened(
    option: str, given: Any, sources: SourceMap, training: Dataset, **options: Any
) -> Dataset:
    """Open the split that has the name of `option`, or the only one that `given` has.

    Each of `sources` is taken from the path that it names, or else under its own name. The data may
    lack some, such as the targets.
    """
    with open_store(given, **options) as store:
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
