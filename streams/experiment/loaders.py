"""The loaders of one experiment, built from its datasets, its selection and its pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.cache import Cache, Part
from streams.datasets import Dataset, Subset, checked_rows
from streams.datasets.computed import SparseTargets, beside, numbered
from streams.errors import unknown_name
from streams.experiment.arguments import Parts, inputs
from streams.experiment.pipeline import Pipeline
from streams.loader import Loader
from streams.report import Report
from streams.schemes import Balanced, Scheme, Sequential, Shuffled
from streams.spec import Array
from streams.stream import Stream
from streams.stream.combination import BothSides, combine, unlabeled_names


@dataclass(frozen=True)
class Batching:
    """The options of `semi_supervised` that shape its loaders."""

    batch_size: int
    unlabeled_batch_size: int
    valid_batch_size: int
    drop_last: bool
    steps_per_epoch: int | None
    with_rows: bool
    labeled_sampling: str
    unlabeled_sides: int
    loader_options: Mapping[str, Any]
    shard: tuple[int, int]
    cache: Cache | None


class SemiSupervised:
    """The loaders of one experiment, as `semi_supervised` returns them.

    Attributes:
        train: A labeled batch and a batch of the pool in each step.
        valid: One pass in file order, under the training keys without views; or `None`.
        test: Likewise.
        dataset: The training split.
        selection: Which of its rows are labeled, in the pool, and held out.
    """

    def __init__(self, name: str, parts: Parts, pipeline: Pipeline, batching: Batching) -> None:
        self.name, self._parts, self._batching = name, parts, batching
        self.dataset, self.selection = parts.dataset, parts.selection
        self.pool_dataset, self.pool_rows = parts.pool_dataset, parts.pool_rows
        self.valid_dataset, self.test_dataset = parts.valid, parts.test
        self.batch_size = batching.batch_size
        self.unlabeled_batch_size = batching.unlabeled_batch_size
        self.labeled_sampling = batching.labeled_sampling
        self.unlabeled_sides = batching.unlabeled_sides
        self.pipeline = pipeline.fitted(parts.for_fitting(), lambda: self.classes)

        evaluated = {
            split: self._single_pass_part(self._in_split_numbers(dataset))
            for split, dataset in (("valid", parts.valid), ("test", parts.test))
            if dataset is not None
        }
        labeled, pool, *passes = self._cached(self._sides(), list(evaluated.values()))
        self.labeled_storage = labeled.dataset
        self.pool_storage = pool.dataset
        self._labeled = _stream(labeled, self._labeled_scheme())
        order = Shuffled(self.pool_rows, self.unlabeled_batch_size, drop_last=batching.drop_last)
        pools = dict.fromkeys(unlabeled_names(batching.unlabeled_sides), _stream(pool, order))
        self.train = self._training(combine(self._labeled, **pools), batching.steps_per_epoch)
        loaders = dict(zip(evaluated, map(self._single_pass, evaluated, passes), strict=True))
        self.valid, self.test = loaders.get("valid"), loaders.get("test")

    @property
    def classes(self) -> Array | None:
        """The stored value of each class, ascending; `None` where targets are not classes.

        Class index `k`, as `arrays()` and `ClassIndex` give it, stands for `classes[k]`.
        """
        labels = self.selection.labels(self.dataset)
        return None if labels.indices is None else labels.classes

    @cached_property
    def labels_only(self) -> Loader:
        """The matched baseline: the steps and labeled batches of `train`, with no pool read."""
        return self._training(combine(self._labeled, None), len(self.train))

    @cached_property
    def mixed(self) -> Loader:
        """One shuffled pass over the pool and the labeled rows, as the Pi model trains.

        Keys have no side: `features`, `targets` and `is_labeled`. Only selected rows have a target;
        the others hold -1, NaN or empty text. Batches are as large as the pool's, with its views.
        With `cache=`, it fills a cache of its own.
        """
        parts, batching = self._parts, self._batching
        training, second = self._with_rows(parts.training), parts.second
        rows, labeled = parts.trained(training, None if second is None else self._with_rows(second))
        known = Subset(training, self.selection.labeled, ["targets"])
        rows = beside(rows, SparseTargets(len(rows), labeled, known))
        rows = numbered(rows, "positions") if batching.with_rows else rows
        scheme = Shuffled(len(rows), self.unlabeled_batch_size, drop_last=batching.drop_last)
        scheme.fingerprint = self.selection.fingerprint  # Its own rows are just 0 to their count.
        (part,) = self._cached([Part(rows, self.pipeline.training("unlabeled", rows.spec))], [])
        return self._training(_stream(part, scheme).named(_without_side), batching.steps_per_epoch)

    def in_order(self, rows: ArrayLike | None = None, targets: bool = False) -> Loader:
        """Return a loader like `valid` over training `rows` (default: the pool), with row numbers.

        With `targets=True` it shows their labels, hidden ones too: keep those out of training.
        `rows` count within `dataset`, even where the pool is a second dataset.
        """
        parts = self._parts
        dataset = parts.second if rows is None and parts.second is not None else parts.training
        rows = self.pool_rows if rows is None else checked_rows(rows, len(dataset))
        sources = [*inputs(dataset), *["targets"] * bool(targets)]
        chosen = Subset(numbered(Subset(dataset, sources=sources), "rows"), rows)
        return self._single_pass("in_order", self._single_pass_part(chosen))

    def arrays(self) -> tuple[Array, Array]:
        """Return `(X, y)` for scikit-learn: each training row once, and none that is held out.

        `X` has flat rows, transformed as for evaluation. `y` has int64 class indices for the
        labeled rows and -1 for the others. Both are in memory.
        """
        indices = self.selection.labels(self.dataset).indices
        if indices is None:
            raise ValueError(
                "arrays() gives class indices, and these targets are not classes. "
                "Read data.in_order() and data.dataset yourself."
            )
        rows, labeled = self._parts.trained(self._parts.training, self._parts.second)
        y = np.full(len(rows), -1, np.int64)
        y[labeled] = indices[self.selection.labeled]
        steps, features, start = self.pipeline.evaluation(rows.spec), None, 0
        for block in rows.blocks():
            if "features" not in (block := steps(block)):
                raise unknown_name("source", "features", block, "the rows that arrays() reads")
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
        return np.asarray(features), y

    def report(self, *, duplicates: bool = False) -> Report:
        """Describe the data, the selection and the batches, with warnings of what spoils a run.

        `duplicates=True` reads every row, to find evaluated rows that equal a training row.
        """
        return Report(self, duplicates=duplicates)

    def __repr__(self) -> str:
        return (
            f"<SemiSupervised {self.name!r}: {len(self.selection.labeled):,} labeled rows, "
            f"a pool of {len(self.pool_rows):,}, {len(self.train):,} steps an epoch>"
        )

    def _with_rows(self, dataset: Dataset) -> Dataset:
        return numbered(dataset, "rows") if self._batching.with_rows else dataset

    def _sides(self) -> list[Part]:
        """Return what the labeled side reads and runs, and the same of the pool."""
        labeled = self._with_rows(self._parts.training)
        pool = self._with_rows(Subset(self.pool_dataset, sources=inputs(self.pool_dataset)))
        if self._batching.with_rows:
            pool = numbered(pool, "positions", among=self.pool_rows)
        apart = self._parts.second is not None
        return [
            Part(labeled, self.pipeline.training("labeled", labeled.spec), self.selection.labeled),
            Part(pool, self.pipeline.training("unlabeled", pool.spec), self.pool_rows, apart),
        ]

    def _cached(self, training: list[Part], evaluation: list[Part]) -> list[Part]:
        if (cache := self._batching.cache) is None:
            return training + evaluation
        return [Part(*wrapped) for wrapped in cache.wrap_all(training, evaluation)]

    def _labeled_scheme(self) -> Scheme:
        rows = self.selection.labeled
        if self.labeled_sampling == "cycle":
            return Shuffled(rows, self.batch_size)
        indices = self.selection.labels(self.dataset).indices
        if indices is None:
            raise ValueError(
                "labeled_sampling='balanced' needs one class for each row, and these targets are "
                "not classes. Use 'cycle', or select with stratify= naming the classes."
            )
        return Balanced(rows, self.batch_size, classes=indices[rows])

    def _training(self, stream: Stream, steps_per_epoch: int | None) -> Loader:
        batching = self._batching
        loader = Loader(stream, steps_per_epoch=steps_per_epoch, **batching.loader_options)
        return loader if batching.shard == (0, 1) else loader.shard(*batching.shard)

    def _in_split_numbers(self, dataset: Dataset) -> Dataset:
        """Number the rows on request. Held-out ones keep their numbers in the training split."""
        if dataset is self._parts.valid and self._parts.valid_is_held_out:
            return Subset(self._with_rows(self._parts.training), self.selection.valid)
        return self._with_rows(dataset)

    def _single_pass_part(self, dataset: Dataset) -> Part:
        dataset = numbered(dataset, "positions") if self._batching.with_rows else dataset
        return Part(dataset, self.pipeline.evaluation(dataset.spec))

    def _single_pass(self, split: str, part: Part) -> Loader:
        batching = self._batching
        stream = _stream(part, Sequential(len(part.dataset), batching.valid_batch_size))
        stream = stream.map(BothSides(batching.unlabeled_sides))
        return Loader(stream, split=split, **batching.loader_options)


def _stream(part: Part, scheme: Scheme) -> Stream:
    return Stream(part.dataset, scheme).map(part.steps)


def _without_side(source: str) -> str:
    return source.replace("/", "_")
