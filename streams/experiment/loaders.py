"""The loaders of one experiment, made from its sides."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from streams.cache import Cache
from streams.compat import Recipe, changed
from streams.datasets import Dataset, Subset, inputs_of
from streams.datasets.alignment import end_to_end
from streams.datasets.computed import SparseTargets, beside, numbered
from streams.errors import hearing, many, unknown_name, warn
from streams.experiment.booked import NoLabelsYet
from streams.experiment.pipeline import Pipeline
from streams.formats.opened import objects_of
from streams.labels.classes import class_indices
from streams.loader import Loader
from streams.sampling.base import Cycle, Sampling
from streams.sampling.measures import is_remote, sample_of
from streams.schemes.base import Scheme, hash_of
from streams.schemes.blocks import ByBlock
from streams.schemes.orders import Sequential
from streams.selection import Selection
from streams.selection.booked import Booked, booked_of
from streams.selection.selection import reading_of
from streams.spec import Array, Rows, truth_in
from streams.stream import Stream
from streams.stream.combination import combine
from streams.stream.naming import BothSides, Naming
from streams.stream.side import Side, every_row
from streams.transforms.names import unlabeled_sides as side_names

if TYPE_CHECKING:
    from streams.report import Report

_FITTED_BYTES = 128 << 20  # Of a pool that is remote or read by block. Each rank reads the same.


class SemiSupervised(Recipe):
    """The loaders of one experiment, as `semi_supervised` returns them.

    Attributes:
        train: A labeled batch and a batch of the pool in each step.
        valid: One pass in file order, under the training keys without views; or `None`.
        test: Likewise.
        dataset: The training split.
        selection: Which of its rows are labeled, in the pool, and held out.
        pool_dataset: The dataset of the pool, which is `dataset` unless a second one was given.
    """

    doubts: tuple[str, ...] = ()  # The warnings that making it gave, which its report repeats.
    _pool_sampling: Sampling = Cycle()

    def __init__(
        self,
        name: str,
        selection: Selection,
        sides: Sequence[Side],
        pipeline: Pipeline,
        *,
        pool_sampling: Sampling | None = None,
        cache: Cache | None,
        with_rows: bool,
        unlabeled_sides: int,
        valid_batch_size: int,
        steps_per_epoch: int | None,
        shard: tuple[int, int],
        loading: Mapping[str, Any],
    ) -> None:
        self.name, self.selection, self.unlabeled_sides = name, selection, unlabeled_sides
        self._cache, self._with_rows, self._valid_batch_size = cache, with_rows, valid_batch_size
        self._steps_per_epoch, self._shard, self._loading = steps_per_epoch, shard, loading
        self.sides = {side.name: side for side in sides}
        labeled, pool, *evaluated = self.sides.values()
        self.dataset, self.pool_dataset = labeled.dataset, pool.dataset
        self.batch_size, self.labeled_sampling = labeled.scheme.batch_size, labeled.scheme.order
        self.unlabeled_batch_size = pool.scheme.batch_size
        self._pool_sampling = pool_sampling or Cycle()
        self._relabeled = selection.apply(self.dataset)  # With the targets of `with_labels`.
        scored = {side.name: self._rows_of(side, numbers=False) for side in evaluated}
        self.valid_dataset, self.test_dataset = scored.get("valid"), scored.get("test")
        hidden = tuple(
            dict.fromkeys(
                name for side in sides for name, s in side.dataset.spec.items() if s.hidden
            )
        )
        pipeline = changed(pipeline, hidden=hidden)
        self.pipeline = pipeline.fitted(self._rows_to_fit_on(), lambda: self._stored_classes)

        # `sides` say what is stored. `prepared` ones have the sources and the steps of a batch.
        labeled, pool, *evaluated = self._cached(
            [self._for_training(labeled), self._for_training(pool)],
            [self._for_evaluation(side.name, self._rows_of(side, with_rows)) for side in evaluated],
        )
        self.prepared = {side.name: side for side in (labeled, pool, *evaluated)}
        pools = dict.fromkeys(side_names(unlabeled_sides), pool.stream())
        first = labeled.stream() if len(labeled.rows) else None
        self.train = self._training_loader(combine(first, **pools), steps_per_epoch)
        loaders = {side.name: self._evaluation_loader(side) for side in evaluated}
        self.valid, self.test = loaders.get("valid"), loaders.get("test")

    @cached_property
    def pool_rows(self) -> Rows:
        """The pool's rows in `pool_dataset`."""
        return self.sides["unlabeled"].row_numbers()

    @property
    def classes(self) -> Array | None:
        """The stored value of each class, ascending; `None` where targets are not classes.

        Class index `k`, as `arrays()` and `ClassIndex` give it, stands for `classes[k]`. With a
        label book, codes come as their names, and the book's new classes follow the file's.
        """
        classes = self._stored_classes
        return self._book.class_names() if self._book and classes is not None else classes

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """The name of each of `classes`, or its value as text where the data gives no names."""
        labels = self.selection.labels(self.dataset)
        return None if labels.indices is None else labels.names

    @property
    def _stored_classes(self) -> Array | None:
        labels = self.selection.labels(self.dataset)
        return None if labels.indices is None else labels.classes

    @cached_property
    def labels_only(self) -> Loader:
        """The matched baseline: the steps and labeled batches of `train`, with no pool read."""
        if not len(self.selection.labeled):
            return self.train
        return self._training_loader(
            combine(self.prepared["labeled"].stream(), None), len(self.train)
        )

    @cached_property
    def mixed(self) -> Loader:
        """One shuffled pass over the pool and the labeled rows, as the Pi model trains.

        Keys have no side: `features`, `targets` and `is_labeled`. Only selected rows have a target
        and hidden sources; the others hold -1, NaN or empty text. Batches are as large as the
        pool's, with its views and its sampling. With `cache=`, it fills a cache of its own.
        """
        if not len(self.selection.labeled):
            return self.train
        rows, labeled = self._trained(numbers=self._with_rows, guesses=True)
        known = Subset(self._taught, self.selection.labeled, truth_in(self.dataset.spec))
        rows = (
            self._book.beside_mixed(rows, labeled, self.selection.labeled) if self._book else rows
        )
        rows = self._numbered(beside(rows, SparseTargets(len(rows), labeled, known)), "positions")
        scheme = self._mixed_order(rows)
        # Its own rows are just 0 to N, which would not tell two selections apart.
        own = "" if scheme.order == "cycle" else scheme.fingerprint
        scheme = changed(scheme, fingerprint=hash_of(self._trained_rows(), labeled) + own)
        steps = self.pipeline.training("unlabeled", rows.spec)
        (side,) = self._cached([Side("mixed", rows, scheme.rows, scheme, steps)], [])
        return self._training_loader(side.stream().named(Naming(side="")), self._steps_per_epoch)

    def in_order(self, rows: ArrayLike | None = None, targets: bool = False) -> Loader:
        """Return a loader like `valid` over training `rows` (default: the pool), with row numbers.

        With `targets=True` it shows their labels, hidden ones too: keep those out of training.
        `rows` count within `dataset`, even where the pool is a second dataset. With
        `"unlabeled"`, they are the pool's rows that are not on the labeled side.
        """
        if (is_word := isinstance(rows, str)) and rows != "unlabeled":
            raise ValueError(f'in_order({rows!r}) is not known. Pass "unlabeled", or row numbers.')
        is_second = self._has_second and (is_word or rows is None)
        dataset = self._guessed(self.pool_dataset if is_second else self._relabeled, is_second)
        if not is_second or self._book:  # Otherwise they are all, and too many to list for nothing.
            rows = self._unlabeled_rows() if is_word else self.pool_rows if rows is None else rows
        else:
            rows = None
        sources = inputs_of(dataset)
        sources += dict.fromkeys(["targets", *truth_in(dataset.spec)] if targets else ())
        chosen = Subset(numbered(Subset(dataset, sources=sources), "rows"), rows)
        return self._evaluation_loader(self._for_evaluation("in_order", chosen))

    def arrays(self, split: str = "train") -> tuple[Array, Array]:
        """Return `(X, y)` for scikit-learn, of the split "train", "valid" or "test".

        `X` has flat rows, transformed as for evaluation. `y` has int64 class indices, and -1 where
        a row shows none of `classes`. Both are in memory. "train" has each labeled row and each
        row of the pool once, and only the labeled ones show their class. With a label book's
        `promote=`, promoted rows are among those, and show their guess.
        """
        splits = ["train", *(name for name in ("valid", "test") if name in self.sides)]
        if split not in splits:
            raise unknown_name("split", split, splits, "this experiment")
        labels = self.selection.labels(self.dataset)
        if labels.indices is None:
            raise ValueError(
                "arrays() gives class indices, and these targets are not classes. "
                "Read data.in_order() and data.dataset yourself."
            )
        if split == "train":
            rows, labeled = self._trained()
            y = np.full(len(rows), -1, np.int64)
            y[labeled] = labels.indices[self.selection.labeled]
            return self._flat_features(rows), y
        side = self.sides[split]
        rows = self._rows_of(side, numbers=False)
        if side.dataset is self.dataset:
            y = labels.indices[side.rows].astype(np.int64)
        elif "targets" in rows.spec:
            column = reading_of(self.selection).column
            y = class_indices(rows.whole("targets"), labels.classes, column)
        else:
            y = np.full(len(rows), -1, np.int64)
        return self._flat_features(Subset(rows, sources=inputs_of(rows))), y

    def report(self, *, duplicates: bool = False) -> "Report":
        """Describe the data, the selection and the batches, with warnings of what spoils a run.

        `duplicates=True` reads every row, to find evaluated rows that equal a training row.
        """
        from streams.report import Report

        return Report(self, duplicates=duplicates)

    def __repr__(self) -> str:
        return (
            f"<SemiSupervised {self.name!r}: {len(self.selection.labeled):,} labeled rows, "
            f"a pool of {len(self.sides['unlabeled'].rows):,}, "
            f"{many(len(self.train), 'step')} an epoch>"
        )

    @property
    def _has_second(self) -> bool:
        """Whether the pool is a dataset of its own."""
        return self.pool_dataset is not self.dataset

    @property
    def _book(self) -> Booked | None:
        return booked_of(self.selection)

    @property
    def _taught(self) -> Dataset:
        """The dataset with the targets that are trained on, which a book's guesses may be."""
        return self._book.taught(self._relabeled) if self._book else self._relabeled

    def _guessed(self, dataset: Dataset, is_second: bool) -> Dataset:
        return self._book.beside_pool(dataset, is_second) if self._book else dataset

    def _unlabeled_rows(self) -> Rows:
        if not self._has_second:
            return np.setdiff1d(self.pool_rows, self.selection.labeled, assume_unique=True)
        return (
            self._book.unlabeled_in_pool(self.selection.labeled) if self._book else self.pool_rows
        )

    def _mixed_order(self, mixed: Dataset) -> Scheme:
        """The pool's sampling, over the rows of `mixed`."""
        pool, sampling = self.sides["unlabeled"].scheme, self._pool_sampling
        size, drop_last = pool.batch_size, pool.drop_last
        if not self._has_second:
            rows = self._trained_rows()
            return sampling.scheme(self.dataset, size, rows, drop_last=drop_last).renumbered()
        if not sampling.suits_any_rows:
            raise ValueError(
                f"mixed joins the labeled rows to the second pool, and {sampling!r} covers only "
                "the pool. Use train, or open both as one dataset and give it all the weights."
            )
        return sampling.scheme(mixed, size, drop_last=drop_last)

    def _numbered(self, dataset: Dataset, source: str, among: Rows | None = None) -> Dataset:
        return numbered(dataset, source, among) if self._with_rows else dataset

    def _for_training(self, side: Side) -> Side:
        if side.name == "labeled":
            book, dataset = self._book, self._taught
            dataset = book.beside_labeled(dataset, side.rows) if book else dataset
            dataset = self._numbered(dataset, "rows")
        else:  # The pool's targets are never read.
            dataset = Subset(side.dataset, sources=inputs_of(side.dataset))
            dataset = self._numbered(self._guessed(dataset, self._has_second), "rows")
            dataset = self._numbered(dataset, "positions", among=side.rows)
        return replace(side, dataset=dataset, steps=self.pipeline.training(side.name, dataset.spec))

    def _rows_of(self, side: Side, numbers: bool) -> Dataset:
        """An evaluated side's rows. Held-out ones keep their `numbers` in the training split."""
        is_held_out = side.dataset is self.dataset
        dataset = self._relabeled if is_held_out else side.dataset
        dataset = numbered(dataset, "rows") if numbers else dataset
        return Subset(dataset, side.rows) if is_held_out else dataset

    def _for_evaluation(self, name: str, dataset: Dataset) -> Side:
        dataset = self._numbered(dataset, "positions")
        scheme = Sequential(len(dataset), self._valid_batch_size)
        try:
            steps = self.pipeline.evaluation(dataset.spec)
        except ValueError as error:
            if name in ("valid", "test"):
                error.args = (
                    f"In the split {name!r}: {error} A step for training rows alone goes in "
                    "augment=.",
                )
            raise
        return Side(name, dataset, every_row(dataset), scheme, steps)

    def _cached(self, training: list[Side], evaluation: list[Side]) -> list[Side]:
        sides = training + evaluation
        if self._cache is None:
            return sides
        reads, count = [(side.dataset, side.steps, side.rows) for side in sides], len(training)
        kept = self._cache.wrap_all(reads[:count], reads[count:], same_rows=not self._has_second)
        return [
            replace(side, dataset=dataset, steps=steps_left)
            for side, (dataset, steps_left) in zip(sides, kept, strict=True)
        ]

    def _training_loader(self, stream: Stream, steps_per_epoch: int | None) -> Loader:
        loader = (Loader if len(self.selection.labeled) else NoLabelsYet)(
            stream, steps_per_epoch=steps_per_epoch, selection=self.selection, **self._loading
        )
        loader._objects = objects_of([self.dataset, self.pool_dataset])
        return loader if self._shard == (0, 1) else loader.shard(*self._shard)

    def _evaluation_loader(self, side: Side) -> Loader:
        stream = side.stream().map(BothSides(self.unlabeled_sides, self.pipeline.hidden))
        return Loader(stream, split=side.name, selection=self.selection, **self._loading)

    def _flat_features(self, rows: Dataset) -> Array:
        is_table = any(row.categories for row in rows.spec.values())
        steps, features, start = self.pipeline.evaluation(rows.spec), None, 0
        for block in rows.blocks():
            if "features" not in (block := steps(block)):
                raise unknown_name("source", "features", block, "the rows that arrays() reads")
            if features is None and "categories" in block and is_table:
                warn(
                    "arrays() gives only 'features', without the columns in 'categories'. Encode "
                    "those into the features with transform=, or leave them out with sources=."
                )
            flat = block["features"].reshape(len(block["features"]), -1)
            if features is None:
                features = np.empty((len(rows), flat.shape[1]), flat.dtype)
            if flat.dtype == object or flat.shape[1] != features.shape[1]:
                raise ValueError(
                    "arrays() needs numeric rows of one size, and these features are not. "
                    "Pad or resize them to a fixed shape with transform=."
                )
            features[start : start + len(flat)] = flat
            start += len(flat)
        return np.asarray(features)

    def _trained_rows(self) -> Rows:
        """The rows of `dataset` that are labeled or in the pool, ascending."""
        labeled, pool = self.selection.labeled, self.selection.pool
        if self._has_second or not len(pool):
            return labeled
        outside = labeled[pool[np.minimum(pool.searchsorted(labeled), len(pool) - 1)] != labeled]
        return np.insert(pool, pool.searchsorted(outside), outside) if len(outside) else pool

    def _trained(self, numbers: bool = False, guesses: bool = False) -> tuple[Dataset, Rows]:
        """Each training row once, with the inputs that all have, and where the labeled ones lie."""
        parts = self._trained_parts(numbers, guesses)
        with hearing(quiet=True):  # The front door has warned of how the two differ.
            joined = end_to_end(parts, titles=["the dataset", "the pool"])
        return joined, self._trained_rows().searchsorted(self.selection.labeled)

    def _trained_parts(self, numbers: bool = False, guesses: bool = False) -> list[Dataset]:
        parts = [self._relabeled, *[self.pool_dataset] * self._has_second]
        parts = [self._guessed(part, bool(n)) if guesses else part for n, part in enumerate(parts)]
        parts = [numbered(part, "rows") if numbers else part for part in parts]
        shared = [s for s in inputs_of(parts[0]) if all(s in part.spec for part in parts)]
        return [
            Subset(parts[0], self._trained_rows(), shared),
            *(
                Subset(pool, self._unlabeled_rows() if self._book else None, shared)
                for pool in parts[1:]
            ),
        ]

    def _rows_to_fit_on(self) -> list[Dataset]:
        """The rows that a transform may learn from. No held-out row is among them."""
        side = self.sides["unlabeled"]
        if isinstance(side.scheme, ByBlock) or is_remote(side.dataset):
            rows = None if len(side.rows) == len(side.dataset) else np.asarray(side.rows)
            if (sample := sample_of(side.dataset, rows, _FITTED_BYTES)) is not rows:
                return [Subset(side.dataset, sample, inputs_of(side.dataset))]
        if not self._has_second:
            return [Subset(self._relabeled, self._trained_rows())]
        try:
            return [self._trained()[0]]
        except ValueError:  # Rows of other types or shapes cannot be read as one.
            own, pool = self._trained_parts()
        if all(row.shape == pool.spec[source].shape for source, row in own.spec.items()):
            return [own, pool]
        return [Subset(self.pool_dataset, sources=inputs_of(self.pool_dataset))]

    def _arguments(self) -> dict[str, Any]:
        return dict(vars(self))  # Its loaders have positions, so it is not made anew.

    def _remake(self, **arguments: Any) -> None:
        vars(self).update(arguments)
