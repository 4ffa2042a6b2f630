"""Opening the data of an experiment's sides, and aligning it with the training data."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streams.datasets import Dataset, Subset, inputs_of
from streams.datasets.alignment import aligned
from streams.datasets.base import joins_inner
from streams.datasets.matching import matched
from streams.errors import NeedsOption, Option, hearing, listed, warn
from streams.experiment.lookup import heading_of, offered
from streams.formats import store_of_object
from streams.formats.annotated import NoLabelsError
from streams.formats.entries import AmbiguousFileError
from streams.formats.folders.store import FolderClasses
from streams.formats.opened import opened_in
from streams.formats.remote import shown
from streams.formats.sources import SourceMap
from streams.formats.store import Store
from streams.opening import open_split, open_store

TITLES = {"unlabeled": "the pool", "valid": "the validation data", "test": "the test data"}
_LISTS = (".txt", ".list", ".lst", ".csv", ".tsv", ".json")


def aligned_with(
    training: Dataset, others: Mapping[str, Dataset]
) -> tuple[Dataset, dict[str, Dataset]]:
    """Give the data of other sides the classes and the columns of `training`."""
    # Classes of the pool alone get the last codes.
    names = [name for name in ("valid", "test", "unlabeled") if name in others]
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
    is_at_hand = isinstance(given, Dataset | Mapping) and not store_of_object(given)
    if (indexed := _as_index(option, given, sources, training)) is not None:
        return indexed
    for own, options in () if is_at_hand else _ways(sources, training):
        with hearing(quiet=True) as doubts:
            try:
                alike = _opened(option, given, own, training, **options)
            except (ValueError, KeyError, TypeError):  # It is stored in another way.
                continue
        if _has_such_rows(alike, training, option):
            for doubt in dict.fromkeys(doubts):
                warn(doubt)
            return alike
    return _opened(option, given, sources, training)


def _as_index(option: str, given: Any, sources: SourceMap, training: Dataset) -> Dataset | None:
    """Open the files that `given` lists, if it is an index of the training data's folder."""
    is_list = isinstance(given, str | os.PathLike) and os.fspath(given).lower().endswith(_LISTS)
    opened = opened_in(training) if is_list and os.path.isfile(given) else None
    if opened is None or (folder := opened.store.folder()) is None:
        return None
    ways = [*_ways(sources, training), (sources, {})]
    if option == "unlabeled":  # Its masks need not be there.
        ways += [(SourceMap.of(inputs_of(training)), options) for _, options in ways]
    causes = []
    for own, options in ways:
        with hearing(quiet=True, alone=True) as doubts:
            try:
                dataset = _opened(option, folder, own, training, index=given, **options)
            except (ValueError, KeyError) as error:
                causes.append(error)
                continue
        for doubt in dict.fromkeys(doubts):
            warn(doubt)
        return dataset
    if all(len(training.spec[s].shape) < 2 and not training.spec[s].rate for s in training.spec):
        return None  # A table could hold such rows itself.
    raise NeedsOption(
        Option(option),
        f" was tried as an index of {folder}: {causes[0]}",
        call=f"If its files are elsewhere, pass open_dataset(folder, index={os.fspath(given)!r}).",
    )


def _ways(sources: SourceMap, training: Dataset) -> list[tuple[SourceMap, dict[str, Any]]]:
    """The sources and options with which the training files were opened, and then fewer options."""
    if (opened := opened_in(training)) is None:
        return []
    options = opened.options()
    own = SourceMap.of(options.pop("sources", None))
    options.pop("index", None)  # It lists the training files.
    names = {"names": options.pop("names")} if "names" in options else {}
    ways: list[dict[str, Any]] = []
    for way in (options | names, options, names, {}):
        if way not in ways and (way or (own.paths and not sources.paths)):
            ways.append(way)
    return [(sources if sources.paths else own, way) for way in ways]


def _has_such_rows(dataset: Dataset, training: Dataset, option: str) -> bool:
    """Whether the sources that both have agree in their number of axes. A pool's truth needn't."""
    compared = inputs_of(training) if option == "unlabeled" else training.sources
    pairs = ((dataset.spec[s].shape, training.spec[s].shape) for s in compared if s in dataset.spec)
    return all(len(own) == len(other) or {own, other} == {(), (1,)} for own, other in pairs)


def _opened(
    option: str, given: Any, sources: SourceMap, training: Dataset, **options: Any
) -> Dataset:
    """Open the split that has the name of `option`, or the only one that `given` has.

    The data may lack some of `sources`, such as the targets.
    """
    with open_store(given, **options) as store:
        splits = offered(store, sources, training)
        splits = splits or dict.fromkeys(store.splits() or ["train"], replace(sources, paths={}))
        usual = [option, "train"] if option == "unlabeled" else [option]
        split = next((split for split in usual if split in splits), next(iter(splits)))
        if split not in usual and len(splits) > 1:
            named = repr(shown(given)) if isinstance(given, str | os.PathLike) else "..."
            call = f"{option}=open_dataset({named}, {[*splits][-1]!r})"
            raise NeedsOption(
                f"{store.title} has the splits {listed(splits)}, and none is {option!r}. Give ",
                Option(option),
                " data with such a split, or with only one.",
                call=f"Or say which you mean, as in {call}.",
            )
        try:
            opening = _open_pool if option == "unlabeled" else open_split
            dataset = opening(store, split, splits[split])
        except AmbiguousFileError as error:
            inputs = [name for name in store.splits(splits[split])[split] if name != "targets"]
            # A pool needs no labels, and no data needs those of a column that is not called so.
            if not inputs or not (option == "unlabeled" or isinstance(error, NoLabelsError)):
                raise
            rest = splits[split].within(inputs) if splits[split].paths else SourceMap.of(inputs)
            dataset = open_split(store, split, rest)
    if inputs_of(training) and set(inputs_of(training)).isdisjoint(dataset.sources):
        raise NeedsOption(
            Option(option),
            f" gives {listed(dataset.sources)}, and none of the training data's inputs: "
            f"{listed(inputs_of(training))}. Give its sources the same names.",
            call="Do that in a mapping of arrays, or with open_dataset(..., sources={name: path}).",
        )
    ours, theirs = (heading_of(rows, "features") for rows in (dataset, training))
    if ours and theirs and not matched([ours], [theirs]) and not isinstance(given, Dataset):
        warn(
            f"The features are the column {ours!r} in {TITLES[option]}, but {theirs!r} in the "
            "training data. Name them alike, or open each with its own sources=."
        )
    # A side whose dataset is the training one reads rows of the selection, and this side doesn't.
    return Subset(dataset) if dataset is training else dataset


def _open_pool(store: Store, split: str, sources: SourceMap) -> Dataset:
    """A pool's folders are never labels, so they are no cause for a warning either."""
    with hearing(quiet=True, alone=True) as doubts:
        pool = open_split(store, split, sources)
    columns = pool.stored_column("targets").innermost() if "targets" in pool.spec else ()
    if inputs_of(pool) and any(isinstance(column, FolderClasses) for column in columns):
        paths = {s: sources.paths.get(s, s) for s in pool.sources if s != "targets"}
        return open_split(store, split, replace(sources, paths=paths))
    for doubt in doubts:
        warn(doubt)
    return pool
