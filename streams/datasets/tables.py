"""Tables that meet. Each puts a column among its numbers or its categories by what it holds."""

from collections.abc import Mapping, Sequence

import numpy as np

from streams.datasets.base import Dataset
from streams.datasets.columnar import ColumnDataset
from streams.datasets.computed import NoLabels
from streams.datasets.headings import lacking, with_columns
from streams.datasets.matching import matched
from streams.datasets.recoded import Recoded, Recoding
from streams.datasets.wrappers import Joined, Subset
from streams.spec import Spec


def laid_out_alike(
    datasets: Sequence[Dataset], titles: Sequence[str], inner: bool, as_one: bool
) -> list[Dataset]:
    """Return `datasets` with each column in the same source, and so with the same such sources.

    A column without any value follows the others. One of numbers here and text there is refused.
    """
    datasets = list(datasets)
    coded = dict.fromkeys(s for one in datasets for s, spec in one.spec.items() if spec.categories)
    layouts = {tuple((s, spec.columns) for s, spec in one.spec.items()) for one in datasets}
    if not coded or len(layouts) == 1:
        return datasets
    homes = [_homes(dataset) for dataset in datasets]
    wanted = dict.fromkeys(column for own in homes[: None if as_one else 1] for column in own)
    spelled = [matched(wanted, own) for own in homes]
    for column in wanted:
        having = {n: homes[n][own[column]] for n, own in enumerate(spelled) if column in own}
        if len({source in coded for source in having.values()}) == 1:
            continue
        # Other data never changes the training data's columns.
        filled = [
            n
            for n, source in having.items()
            if not (n or as_one) or _has_values(datasets[n], source, spelled[n][column])
        ]
        model = [*filled, *having][0]
        home = having[model]
        for n, source in having.items():
            if (source in coded) == (home in coded):
                continue
            if n in filled:
                text, numbers = (n, model) if source in coded else (model, n)
                raise ValueError(
                    f"The column {column!r} holds categories in {titles[text]}, but numbers in "
                    f"{titles[numbers]}. Store it with one type, or leave it out of sources=."
                )
            like = datasets[model].spec[home]
            datasets[n] = _moved(datasets[n], spelled[n][column], source, home, like)
    for source in (*coded, "features"):
        datasets = _in_all_or_none(source, datasets, titles, inner, as_one)
    return datasets


def without(dataset: Dataset, source: str) -> Dataset:
    """Return `dataset` with every source but one."""
    others = [other for other in dataset.spec if other != source]
    return Subset(dataset, sources=others) if source in dataset.spec else dataset


def _homes(dataset: Dataset) -> Mapping[str, str]:
    """The source of each named column."""
    specs = [(source, spec) for source, spec in dataset.spec.items() if source != "targets"]
    return {column: source for source, spec in specs[::-1] for column in spec.columns}


def _has_values(dataset: Dataset, source: str, column: str) -> bool:
    spec = dataset.spec[source]
    place = spec.columns.index(column)
    if spec.categories:
        return bool(spec.categories[place])
    blocks = (block[source][..., place] for block in dataset.blocks([source]))
    return spec.dtype.kind != "f" or any(not np.isnan(block).all() for block in blocks)


def _moved(dataset: Dataset, column: str, source: str, home: str, like: Spec) -> Dataset:
    """Move a `column` that has no values from `source` to the end of `home`."""
    own = dataset.spec[source]
    kept = [place for place, name in enumerate(own.columns) if name != column]
    rest = with_columns(own, [own.columns[place] for place in kept], kept)
    recodings = {source: Recoding(rest, columns=kept)}
    if spec := dataset.spec.get(home):
        places = [*range(len(spec.columns)), -1]
        recodings[home] = Recoding(
            with_columns(spec, [*spec.columns, column], places), None, places
        )
    specs = {**dataset.spec, **{name: recoding.spec for name, recoding in recodings.items()}}
    dataset = Recoded(dataset, specs, recodings)
    if not spec:
        blanks = NoLabels(len(dataset), with_columns(like, [column], [-1]))
        dataset = Joined(dataset, ColumnDataset({home: blanks}))
    return dataset if kept else without(dataset, source)


def _in_all_or_none(
    source: str, datasets: list[Dataset], titles: Sequence[str], inner: bool, as_one: bool
) -> list[Dataset]:
    """A table that lacks all columns of `source` lacks the source."""
    specs = [dataset.spec.get(source) for dataset in datasets]
    first = next((n for n, spec in enumerate(specs) if spec and spec.columns), None)
    if first is None:
        return datasets
    columns = shared = datasets[first].spec[source].columns
    for spec in specs if inner else ():
        shared = tuple(matched(shared, spec.columns or shared)) if spec else ()
    if not shared or not (as_one or specs[0]):
        return [without(dataset, source) for dataset in datasets]
    if None in specs:
        raise lacking(source, columns, titles[specs.index(None)], titles[first])
    return datasets
