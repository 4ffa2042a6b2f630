"""The front door: one call from a dataset and a label budget to the loaders of an experiment."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from streams.cache import Cache
from streams.errors import whole_number
from streams.experiment.arguments import open_parts
from streams.experiment.loaders import Batching, SemiSupervised
from streams.experiment.pipeline import Pipeline
from streams.opening import Openable, Sources
from streams.selection import Selection
from streams.transforms.base import TransformLike


def semi_supervised(
    dataset: Openable,
    *,
    labeled: Any = None,
    unlabeled: Any = None,
    valid: Any = None,
    test: Openable | None = None,
    selection: Selection | str | os.PathLike[str] | None = None,
    seed: int = 0,
    batch_size: int = 100,
    unlabeled_batch_size: int | None = None,
    valid_batch_size: int | None = None,
    drop_last: bool = False,
    steps_per_epoch: int | None = None,
    sources: Sources = None,
    with_rows: bool = False,
    labeled_sampling: str = "cycle",
    unlabeled_sides: int = 1,
    transform: TransformLike = None,
    augment: TransformLike | Mapping[str, TransformLike] = None,
    views: Mapping[str, TransformLike] | None = None,
    labeled_views: Mapping[str, TransformLike] | None = None,
    eval_transform: TransformLike = None,
    finish: TransformLike = None,
    cache: Cache | bool | None = None,
    workers: int = 0,
    processes: bool | str = False,
    rank: int = 0,
    world_size: int = 1,
) -> SemiSupervised:
    """Choose the labeled rows of `dataset`, and return the loaders of an experiment.

    Reads the labels and nothing else, unless a transform has to be fitted or a cache filled.

    Args:
        dataset: A built dataset's name, an HDF5 path, a mapping of arrays, or a Dataset.
        labeled: A count, a fraction, `{class: count}`, `per_class(n)`, `long_tailed(head, ratio)`,
            or `None` for every row that has a label.
        unlabeled: The pool's size; a second dataset, which is then the whole pool; or `None` for
            all training rows.
        valid: A count, a fraction or `per_class(n)` to hold out; data of your own; or `None` for
            the file's split, if it has one.
        test: Data of your own, or `None` for the file's split, if it has one.
        selection: A Selection or its path, in place of the counts above.
        seed: Fixes the selection, every order and every random draw.
        batch_size: Labeled rows in a step, over all ranks.
        unlabeled_batch_size: Rows of the pool in a step; by default `batch_size`.
        valid_batch_size: Rows in a step of evaluation; by default `batch_size`.
        drop_last: Leave out an epoch's short last batch.
        steps_per_epoch: Make an epoch this many steps. The pool then cycles too.
        sources: The sources to read, or `{name: path in the file}`.
        with_rows: Add `rows_labeled`, `rows_unlabeled` (row numbers within the split) and
            `positions_unlabeled` (0 to the pool's size).
        labeled_sampling: "cycle" shows labeled rows equally often; "balanced", classes.
        unlabeled_sides: Independent passes over the pool in each step: `unlabeled`, `unlabeled2`...
        transform: Deterministic, and first on every split.
        augment: Random, on training rows of both sides or as `{"labeled": t}`; shared by views.
        views: `{name: transform}`, each giving `features_unlabeled_<name>` from a draw of its own.
        labeled_views: The same for the labeled side.
        eval_transform: Deterministic, in place of `augment` on `valid`, `test` and `in_order`.
        finish: Deterministic, and last on every split and view.
        cache: `True` or a `Cache`, to keep rows as they are before the first random step.
        workers: How many threads load ahead.
        processes: Use processes in place of threads: `True`, "fork" or "spawn".
        rank: Which slice of each training batch this process gets.
        world_size: How many processes share each training batch.
    """
    if labeled_sampling not in ("cycle", "balanced"):
        raise ValueError(
            f"labeled_sampling={labeled_sampling!r} is unknown. Pass 'cycle' or 'balanced'."
        )

    def size(name: str, value: int | None) -> int:
        return whole_number(name, batch_size if value is None else value, 1)

    batching = Batching(
        batch_size=size("batch_size", batch_size),
        unlabeled_batch_size=size("unlabeled_batch_size", unlabeled_batch_size),
        valid_batch_size=size("valid_batch_size", valid_batch_size),
        drop_last=drop_last,
        steps_per_epoch=steps_per_epoch,
        with_rows=with_rows,
        labeled_sampling=labeled_sampling,
        unlabeled_sides=whole_number("unlabeled_sides", unlabeled_sides, 1),
        loader_options={"seed": seed, "workers": workers, "processes": processes},
        shard=(rank, world_size),
        cache=Cache.of(cache),
    )
    pipeline = Pipeline(
        transform=transform,
        augment=augment,
        views=views,
        labeled_views=labeled_views,
        eval_transform=eval_transform,
        finish=finish,
    )
    # Files are opened more than once, which would use up an iterator such as `Path.glob` gives.
    dataset, unlabeled, valid, test = map(_repeatable, (dataset, unlabeled, valid, test))
    parts = open_parts(
        dataset,
        labeled=labeled,
        unlabeled=unlabeled,
        valid=valid,
        test=test,
        selection=selection,
        seed=whole_number("seed", seed),
        sources=sources,
    )
    return SemiSupervised(_name(dataset), parts, pipeline, batching)


def _repeatable(given: Any) -> Any:
    return list(given) if isinstance(given, Iterator) else given


def _name(dataset: Any) -> str:
    """What the report calls the data."""
    if isinstance(dataset, str | os.PathLike):
        return str(os.fspath(dataset))
    if isinstance(dataset, list | tuple):
        return _name(dataset[0]) + (f" and {len(dataset) - 1:,} more" if dataset[1:] else "")
    if isinstance(dataset, Mapping):
        return str(getattr(dataset, "filename", None) or "arrays")
    return type(dataset).__name__
