"""Tables that meet. Each puts a column among its numbers or its categories by what it holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from streams.datasets.base import Dataset, Reader, SourceColumn, inputs_of
from streams.datasets.column import Column
from streams.datasets.columnar import ColumnDataset
from streams.datasets.computed import NoLabels
from streams.datasets.headings import lacking, with_columns
from streams.datasets.matching import matched
from streams.datasets.recoded import Recoded, Recoding
from streams.datasets.wrappers import Joined, Subset, Wrapper
from streams.spec import Batch, Rows, Spec

_WHOLE = re.compile(r"\s*[+-]?\d+(\.0*)?\s*")
_EXACT_IN_FLOAT32 = 1 << 24


def laid_out_alike(
    datasets: Sequence[Dataset], titles: Sequence[str], inner: bool, as_one: bool
) -> list[Dataset]:
    """Return `datasets` with each column in the same source, and so with the same such sources.

    A column without any value follows the others, and so do whole numbers where some of their
    categories are such. Any other that has numbers here and text there is refused.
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
            if not (n or as_one) or has_values(datasets[n], source, spelled[n][column])
        ]
        with_text = [n for n in filled if as_one and having[n] in coded]
        model = [*with_text, *filled, *having][0]
        home, like = having[model], datasets[model].spec[having[model]]
        for n, source in having.items():
            if (source in coded) == (home in coded):
                continue
            name, names = spelled[n][column], {}
            if n in filled and home in coded:
                known = like.categories[like.columns.index(spelled[model][column])]
                names = _names_of_numbers(datasets[n], source, name, known)
            if n in filled and not names:
                text, numbers = (n, model) if source in coded else (model, n)
                raise ValueError(
                    f"The column {column!r} holds categories in {titles[text]}, but numbers in "
                    f"{titles[numbers]}. Store it with one type, or leave it out of sources=."
                )
            moved = _moved(datasets[n], name, source, home, like)
            datasets[n] = Spelled(moved, home, datasets[n], source, names) if names else moved
    for source in (*coded, "features"):
        datasets = _in_all_or_none(source, datasets, titles, inner, as_one)
    return datasets


class Spelled(Wrapper):
    """`base`, whose last column of `home` is read from that column of numbers in `stored`.

    `spellings` has the category of each number, in ascending order.
    """

    def __init__(
        self, base: Dataset, home: str, stored: Dataset, source: str, spellings: Mapping[float, str]
    ) -> None:
        super().__init__(base)
        self.home, self.stored, self.source, self.spellings = home, stored, source, spellings
        own = base.spec[home]
        categories = (*own.categories[:-1], tuple(spellings.values()))
        self.spec = {**base.spec, home: replace(own, categories=categories)}

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        read, read_numbers = self.base.reader(wanted), self.stored.reader({"rows": self.source})
        place = self.stored.spec[self.source].columns.index(self.spec[self.home].columns[-1])
        known = np.array(list(self.spellings))
        filled = [name for name, source in wanted.items() if source == self.home]

        def read_spelled(rows: Rows) -> Batch:
            batch, numbers = read(rows), read_numbers(rows)["rows"][:, place]
            for name in filled:
                batch[name][:, -1] = np.where(np.isnan(numbers), -1, known.searchsorted(numbers))
            return batch

        return read_spelled if filled else read

    def stored_column(self, source: str) -> Column:
        column = self.base.stored_column(source)
        if source != self.home:
            return column
        return SourceColumn(self, source, [column, self.stored.stored_column(self.source)])


def without(dataset: Dataset, source: str) -> Dataset:
    """Return `dataset` with every source but one."""
    others = [other for other in dataset.spec if other != source]
    return Subset(dataset, sources=others) if source in dataset.spec else dataset


def _homes(dataset: Dataset) -> Mapping[str, str]:
    """The source of each named column."""
    specs = [(source, spec) for source, spec in dataset.spec.items() if source != "targets"]
    return {column: source for source, spec in specs[::-1] for column in spec.columns}


def has_values(dataset: Dataset, source: str, column: str) -> bool:
    """Whether any row has a value in that `column` of `source`."""
    spec = dataset.spec[source]
    place = spec.columns.index(column)
    if spec.categories:
        return bool(spec.categories[place])
    blocks = (block[source][..., place] for block in dataset.blocks([source]))
    return spec.dtype.kind != "f" or any(not np.isnan(block).all() for block in blocks)


def _names_of_numbers(
    dataset: Dataset, source: str, column: str, known: Sequence[str]
) -> dict[float, str]:
    """The category of each number in `column`, if they are exact and some `known` ones are such."""
    spellings = [(float(name), name) for name in known if _WHOLE.fullmatch(name)]
    if not spellings or len(dict(spellings)) < len(spellings):
        return {}
    place = dataset.spec[source].columns.index(column)
    blocks = [np.unique(block[source][:, place]) for block in dataset.blocks([source])]
    numbers = np.unique(np.concatenate(blocks).astype(float))
    numbers, names = numbers[~np.isnan(numbers)], dict(spellings)
    if (np.abs(numbers) >= _EXACT_IN_FLOAT32).any() or (numbers % 1).any():
        return {}
    return {number: names.get(number, str(int(number))) for number in numbers.tolist()}


def _moved(dataset: Dataset, column: str, source: str, home: str, like: Spec) -> Dataset:
    """Move `column` from `source` to the end of `home`, without any values."""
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
    has_more = set(inputs_of(datasets[0])) - {source}
    if (has_more and not shared) or not (as_one or specs[0]):
        return [without(dataset, source) for dataset in datasets]
    if None in specs:
        raise lacking(source, columns, titles[specs.index(None)], titles[first])
    return datasets
