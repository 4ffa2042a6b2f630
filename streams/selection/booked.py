"""The selection that a label book gives, with the data as the book labels it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from streams.compat import Recipe
from streams.datasets import ArrayColumn, Dataset, Subset, Wrapper
from streams.datasets.arrays import ArrayDataset
from streams.datasets.columnar import ColumnDataset
from streams.datasets.computed import SparseTargets, beside
from streams.datasets.wrappers import Described, Joined
from streams.labels.classes import Labels
from streams.labels.entries import spelling
from streams.labels.naming import with_names
from streams.labels.reading import as_dataset
from streams.labels.values import marked
from streams.labels.view import BookView
from streams.selection.basis import Basis
from streams.selection.selection import Selection
from streams.spec import Array, Rows, Spec


@dataclass(frozen=True, eq=False, repr=False)
class Booked(Recipe):
    """The data of an experiment, as one version of a book labels it.

    Attributes:
        options: The arguments of `select` that it was made with.
        given: The first dataset.
        dataset: Its rows, and then the rows of a second pool that have a label or are
            promoted. Its targets are the book's over the file's, and never a guess.
        origins: The number of each of those rows among the first dataset's and the pool's.
        pool: A second pool, with names, or `None`.
        pool_rows: Its rows that aren't held out.
        truth: The fields of the `Labels` of `dataset`.
        labels: The same, in which promoted guesses count.
        targets: The targets with those guesses, if there are any.
        promoted: The rows of `dataset` that they label.
        guesses: A row for each of the first dataset's and the pool's, if the book has any.
        facts: What a report says of it, as JSON values.
    """

    view: BookView
    options: Mapping[str, Any]
    given: Dataset
    dataset: Dataset
    origins: Rows
    pool: Dataset | None
    pool_rows: Rows
    truth: Mapping[str, Any]
    labels: Mapping[str, Any]
    targets: Array | None
    promoted: Rows
    guesses: Array | None
    facts: Mapping[str, Any]

    @property
    def size(self) -> int:
        """The number of rows that the first dataset has of its own."""
        return len(self.given)

    @property
    def state(self) -> dict[str, Any]:
        """What a loader's state says of the book."""
        return {"book_version": self.view.version, "book": self.facts["call"]}

    def own_rows(self, dataset: Dataset) -> Dataset:
        """The first dataset as it was given, where `dataset` is the one that the book labeled."""
        return self.given if dataset is self.dataset else dataset

    def class_names(self) -> Array:
        """The classes as a book takes them: numbers as they are, and codes by their names."""
        classes, names = self.labels["classes"], self.labels["names"]
        is_bare = tuple(map(spelling, classes.tolist())) == names
        return classes if is_bare else np.array(names)

    def unlabeled_in_pool(self, labeled: Rows) -> Rows:
        """The rows of a second pool that are not among the `labeled` ones of `dataset`."""
        own = self.origins[labeled[labeled >= self.size] - self.size] - self.size
        return np.setdiff1d(self.pool_rows, own, assume_unique=True)

    def taught(self, dataset: Dataset) -> Dataset:
        """Return `dataset`, which stands for this one's, with the promoted guesses as targets."""
        if self.targets is None:
            return dataset
        dataset = with_targets(dataset, self.targets, dataset.spec["targets"])
        if not (hidden := [source for source, spec in dataset.spec.items() if spec.hidden]):
            return dataset
        # Nobody has labeled a promoted row, so it shows no other truth. The end is no row's number.
        rows = np.setdiff1d(np.arange(len(dataset) + 1), self.promoted, assume_unique=True)
        truth = SparseTargets(len(dataset), rows, Subset(dataset, rows % len(dataset), hidden))
        return Joined(dataset, Subset(truth, sources=hidden))

    def beside_labeled(self, dataset: Dataset, labeled: Rows) -> Dataset:
        """With `promote=`, add `is_guess`, and `guesses`, which are one-hot for a true label."""
        if self.view.promote is None or not len(labeled):
            return dataset
        count, indices = len(self.labels["names"]), self.labels["indices"]
        table = np.zeros((len(labeled), count), np.float32)
        table[np.arange(len(labeled)), indices[labeled]] = 1
        if self.guesses is not None:
            own = np.append(np.arange(self.size), self.origins)[self.promoted]
            table[labeled.searchsorted(self.promoted)] = self.guesses[own]
        places = np.zeros(len(dataset), np.int64)
        places[labeled] = np.arange(len(labeled))
        dataset = beside(dataset, Subset(ArrayDataset({"guesses": table}), places))
        return beside(dataset, ArrayDataset({"is_guess": marked(self.promoted, len(dataset))}))

    def beside_mixed(self, dataset: Dataset, places: Rows, labeled: Rows) -> Dataset:
        """With `promote=`, add `is_guess` to a pass that has the `labeled` rows in `places`."""
        if self.view.promote is None:
            return dataset
        is_guess = marked(places[labeled.searchsorted(self.promoted)], len(dataset))
        return beside(dataset, ArrayDataset({"is_guess": is_guess}))

    def beside_pool(self, dataset: Dataset, is_second: bool) -> Dataset:
        """Add `guesses`, if the book has any, to the first dataset's rows or a second pool's."""
        if self.guesses is None:
            return dataset
        if is_second:
            return beside(dataset, ArrayDataset({"guesses": self.guesses[self.size :]}))
        rows = np.append(np.arange(self.size), self.origins) if self.pool is not None else None
        return beside(dataset, Subset(ArrayDataset({"guesses": self.guesses}), rows))


class BookSelection(Selection):
    """What `select` gives for a label book. The book is its record, so it has no file."""

    def __init__(
        self,
        rows: Iterable[Rows],
        basis: Basis,
        settings: Mapping[str, Any],
        groups: Mapping[str, int],
        booked: Booked,
    ) -> None:
        super().__init__(rows, basis, settings, groups)
        self._booked = booked

    def labels(self, dataset: Any) -> Labels:
        self.apply(dataset)
        return self._labels

    def apply(self, dataset: Any) -> Dataset:
        given = inner = as_dataset(dataset, needs_targets=False)
        while inner is not self._booked.dataset and isinstance(inner, Wrapper):
            if isinstance(inner, Subset) and inner.rows is not None:
                break
            inner = inner.base
        if inner is self._booked.dataset:
            return given
        booked = self._booked
        if tuple(with_names(given).names or ()) != tuple(booked.given.names or ()):
            raise ValueError(
                "The selection was made for other rows. A label book outlives changes to the "
                "data, so select again, with the same book."
            )
        if self._basis.fingerprint:
            replace(self._basis, length=booked.size).read(given)
        return booked.dataset

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the rows, the labels and the guesses."""
        both = super().fingerprint + self._booked.labels["fingerprint"]
        return hashlib.sha256(both.encode()).hexdigest()[:16]

    def save(self, path: Any) -> NoReturn:
        raise ValueError(
            "A selection from a label book has no file, since the book keeps every version. To "
            f"have it again, select with labeled={self._booked.view!r}."
        )

    def with_labels(self, rows: Any, targets: Any = None) -> NoReturn:
        raise ValueError(
            "This selection's labels come from a label book. Give new ones to the book, with "
            "book.add(data.dataset.names[rows], targets), and select again."
        )

    @cached_property
    def _labels(self) -> Labels:
        return Labels(**self._booked.labels)

    def _arguments(self) -> dict[str, Any]:
        own = {name: value for name, value in super()._arguments().items() if name != "overrides"}
        return own | {"booked": self._booked}


def booked_of(selection: object) -> Booked | None:
    """What the book gave, if `selection` comes from one."""
    return selection._booked if isinstance(selection, BookSelection) else None


def with_targets(dataset: Dataset, targets: Array, spec: Spec) -> Dataset:
    """Return `dataset` with `targets` of `spec` in place of any that it has."""
    added = ColumnDataset({"targets": ArrayColumn(targets, "targets")})
    return Joined(dataset, Described(added, {"targets": vars(spec)}))
