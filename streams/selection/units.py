"""What a budget counts: rows, or groups of rows that stay together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.datasets import ArrayDataset, Dataset
from streams.datasets.names import are_reordered, pandas_index
from streams.datasets.windows import windows_behind
from streams.errors import many, unknown_name, warn
from streams.formats.opened import is_named_on_request
from streams.labels.reading import row_shape
from streams.labels.values import column_blocks, encode, marked
from streams.spec import Array


@dataclass(frozen=True, eq=False)
class Units:
    """The things that are permuted and counted.

    Attributes:
        known: Which have a label.
        eligible: Which have a label of a class that may be labeled or held out.
        owners: Each row's group, or `None` where the units are the rows.
    """

    known: Array
    eligible: Array
    owners: Array | None = None

    @classmethod
    def of(cls, known: Array, eligible: Array, owners: Array | None) -> "Units":
        """Gather rows into their groups. A group has a label if any of its rows has."""
        if owners is None:
            return cls(known, eligible)
        marks = np.zeros((2, int(owners.max()) + 1), bool)
        marks[0, owners[known]] = True
        marks[1, owners[eligible]] = True
        return cls(marks[0], marks[1], owners)

    def __len__(self) -> int:
        return len(self.known)

    @property
    def name(self) -> str:
        """What one unit is called."""
        return "row" if self.owners is None else "group"

    def rows(self, chosen: Array) -> Array:
        """Mark the rows of the `chosen` units."""
        return chosen if self.owners is None else chosen[self.owners]

    def touched(self, rows: Array) -> Array:
        """Mark the units of some `rows`, which are numbers or a mask."""
        return marked(rows if self.owners is None else self.owners[rows], len(self))

    def count(self, rows: Array) -> int:
        """How many units some `rows` touch."""
        return int(np.count_nonzero(self.touched(rows)))

    def only_class(self, indices: Array, counted: Array) -> Array | None:
        """Each unit's class among its `counted` rows, or `None` if some unit has two."""
        if self.owners is None:
            return indices
        owners, classes = self.owners[counted], indices[counted]
        found = np.full(len(self), -1, indices.dtype)
        found[owners] = classes
        return found if np.array_equal(found[owners], classes) else None

    def commonest(self, indices: Array, counted: Array) -> Array:
        """Each unit's commonest class among its `counted` rows."""
        if (found := self.only_class(indices, counted)) is not None:
            return found
        assert self.owners is not None
        width = int(indices.max()) + 1
        codes = self.owners[counted].astype(np.int64) * width + indices[counted]
        pairs, sizes = np.unique(codes, return_counts=True)
        groups, classes = np.divmod(pairs, width)
        # The sort is stable, so of equally common classes the lowest comes first.
        ranked = np.lexsort((-sizes, groups))
        found, firsts = np.unique(groups[ranked], return_index=True)
        commonest = np.full(len(self), -1, indices.dtype)
        commonest[found] = classes[ranked[firsts]]
        return commonest

    def mean(self, values: Array, counted: Array) -> Array:
        """Each unit's mean over its `counted` rows."""
        if self.owners is None:
            return values
        owners = self.owners[counted]
        sums = np.bincount(owners, values[counted], len(self))
        return sums / np.maximum(np.bincount(owners, minlength=len(self)), 1)


def source_of(dataset: Dataset, option: str, given: Any) -> tuple[Dataset, str]:
    """Resolve an `option` that names a source, or gives one value for each row."""
    if isinstance(given, str):
        if given not in dataset.spec:
            raise unknown_name("source", given, dataset.sources, f"the dataset, for {option}=")
        return dataset, given
    if not hasattr(given, "__len__"):
        raise TypeError(
            f"{option}={given!r} is neither a source nor an array. Pass a source's name, or one "
            "value for each row."
        )
    column = ArrayDataset({option: given})
    if len(column) != len(dataset):
        raise ValueError(
            f"{option}= has {len(column):,} values, but the dataset has {len(dataset):,} rows. "
            "Pass one value for each row, or a source's name."
        )
    _warn_of_another_order(dataset, option, given)
    return column, option


def _warn_of_another_order(dataset: Dataset, option: str, given: Any) -> None:
    if (index := pandas_index(given)) is None or dataset.names is None:
        return
    if not is_named_on_request(dataset) and are_reordered([*map(str, index)], [*dataset.names]):
        warn(
            f"The index of {option}= names the dataset's rows in another order, and its values go "
            "by position. Order it by the data, as in values.loc[frame.index], or pass "
            "values.to_numpy() if the order is right."
        )


def read_groups(dataset: Dataset, groups: Any) -> tuple[Array, Array]:
    """Return the groups' values, ascending, and each row's place among them."""
    dataset, source = source_of(dataset, "groups", groups)
    if shape := row_shape(dataset.spec[source]):
        raise ValueError(
            f"A row of groups= has shape {shape}. Give one value for each row, such as a "
            "patient's number."
        )
    if len({id(windows.base) for windows in windows_behind(dataset, source)}) > 1:
        warn(
            f"Each part of the dataset numbers its {source!r} from 0, so recordings of different "
            "parts count as one group. Join first and then cut, as in windows([a, b], ...)."
        )
    values, owners = encode(column_blocks(dataset, source))
    if len(missing := np.flatnonzero(owners < 0)):
        raise ValueError(
            f"groups= has no value for row {missing[0]} ({len(missing):,} in all), so that row "
            "could leak across the validation cut. Give it a group, if only one of its own."
        )
    if dataset.spec[source].class_names and values.dtype.kind == "i" and values[0] < 0:
        warn(
            f"groups= has no category for {many(int((owners == 0).sum()), 'row')}. They count as "
            "one group, and could leak across the validation cut. Give each row its group."
        )
    return values, owners


def with_their_groups(rows: Array, owners: Array) -> Array:
    """Mark every row that shares a group with one of `rows`."""
    return marked(owners[rows], int(owners.max()) + 1)[owners]
