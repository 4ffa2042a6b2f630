"""The front door: one call from a dataset and a label budget to the loaders of an experiment."""

import os
from collections.abc import Mapping
from typing import Any

from streams.cache import Cache
from streams.datasets import Dataset, Subset, inputs_of
from streams.errors import NeedsOption, Option, hearing, plainly, warn, whole_number
from streams.experiment.arguments import advising, is_data, selection_for, warn_of_unused
from streams.experiment.booked import has_book, rows_of_other, with_book
from streams.experiment.data import TITLES, aligned_with, other_data, other_splits
from streams.experiment.doubts import warn_of_misfits
from streams.experiment.loaders import SemiSupervised
from streams.experiment.pipeline import Pipeline
from streams.formats.sources import SourceMap, Sources
from streams.opening import Openable, open_split, open_store
from streams.sampling import Sampling
from streams.sampling.base import Cycle, sampling_for
from streams.schemes.limits import limited
from streams.schemes.orders import Sequential
from streams.selection import Selection
from streams.selection.selection import for_second_pool
from streams.stream.side import Side
from streams.transforms.base import TransformLike

_MOST_SIDES = 1000


@advising
@plainly()
def semi_supervised(
    dataset: Openable,
    *,
    labeled: Any = None,
    unlabeled: Any = None,
    valid: Any = None,
    test: Any = None,
    selection: Selection | str | os.PathLike[str] | None = None,
    seed: int = 0,
    batch_size: int = 100,
    unlabeled_batch_size: int | None = None,
    valid_batch_size: int | None = None,
    drop_last: bool = False,
    steps_per_epoch: int | None = None,
    sources: Sources = None,
    with_rows: bool = False,
    labeled_sampling: str | Sampling = "cycle",
    unlabeled_sampling: str | Sampling | None = None,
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

    Reads the labels and nothing else, but to fit a transform, fill a cache or measure lengths.

    Args:
        dataset: A built dataset's name, an HDF5 path, a mapping of arrays, or a Dataset.
        labeled: A count, a fraction, `{class: count}`, `per_class(n)`, `long_tailed(head, ratio)`,
            the path of a published list of names or rows, a `LabelBook`, or `None` for every row
            with a label.
        unlabeled: The pool's size; a second dataset, which is then the whole pool; or `None` for
            all training rows.
        valid: A count, a fraction or `per_class(n)` to hold out; data of your own; or `None` for
            the file's split, if it has one.
        test: Likewise. Rows that are held out take the place of the file's split.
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
        labeled_sampling: "cycle" shows labeled rows equally often; "balanced", classes. Or one of
            `streams.sampling`, such as `classes_per_batch(4)`.
        unlabeled_sampling: The pool's order, such as `by_length()`; by default a shuffle, or
            `by_block()` for a pool on a server.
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

    def size(name: str, value: int | None) -> int:
        return whole_number(name, batch_size if value is None else value, 1)

    # Check all that needs no data.
    batch_size, seed = size("batch_size", batch_size), whole_number("seed", seed)
    pool_batch_size = size("unlabeled_batch_size", unlabeled_batch_size)
    valid_batch_size = size("valid_batch_size", valid_batch_size)
    unlabeled_sides = limited("unlabeled_sides", unlabeled_sides, 1, _MOST_SIDES)
    sampling = sampling_for("labeled", labeled_sampling)
    pool_sampling = sampling_for("unlabeled", unlabeled_sampling)
    wanted, cache = SourceMap.of(sources), Cache.of(cache)
    pipeline = Pipeline(
        transform=transform,
        augment=augment,
        views=views,
        labeled_views=labeled_views,
        eval_transform=eval_transform,
        finish=finish,
    )

    with hearing() as doubts:
        # Open the data, and choose the rows.
        with open_store(dataset) as store:
            training, splits = open_split(store, "train", wanted), other_splits(store, wanted)
            if not inputs_of(training) and not is_data(unlabeled):
                raise NeedsOption(
                    "The dataset has only 'targets', which unlabeled rows never show. "
                    "Give it another source, such as 'features'; ",
                    Option("sources"),
                    " has to name every one.",
                )
            if "unlabeled" in splits and unlabeled is None and selection is None:
                warn(
                    f"{store.title} has a split 'unlabeled', which is not used: the pool is the "
                    "training rows. To make that split the pool, pass the same data as unlabeled= "
                    "too. To keep the training rows without this warning, pass unlabeled= the "
                    "pool's size."
                )
            parts = {"unlabeled": unlabeled, "valid": valid, "test": test}
            others = {k: other_data(k, v, wanted, training) for k, v in parts.items() if is_data(v)}
            if has_book(labeled, selection):
                chosen, training, others = with_book(
                    training, others, selection, seed, labeled=labeled, **parts
                )
            else:
                chosen = selection_for(training, selection, seed, labeled=labeled, **parts)
                chosen = for_second_pool(chosen, is_data(unlabeled))
            held = {"valid": chosen.valid, "test": chosen.test}
            own_rows = {"unlabeled": chosen.pool} | {k: v for k, v in held.items() if len(v)}
            for name, given in parts.items():
                if given is None and name not in own_rows and name in splits:
                    split = open_split(store, name, splits[name])
                    others.update({name: split} if len(split) else {})
        if isinstance(dataset, Dataset):
            unset = [name for name in parts if parts[name] is None and not len(held.get(name, ()))]
            warn_of_unused(dataset, [name for name in unset if name in held or selection is None])
        training, others = aligned_with(training, others)

        # Give each side its order. Nothing so far has read a feature.
        classes = chosen.labels(training).indices
        sampling = sampling if len(chosen.labeled) else Cycle()  # A book may have no label yet.
        scheme = sampling.scheme(training, batch_size, chosen.labeled, classes=classes)
        sides = [Side("labeled", training, chosen.labeled, scheme)]
        for name in filter({*own_rows, *others}.__contains__, TITLES):
            read = others.get(name, training)
            rows = rows_of_other(name, read, chosen) if name in others else own_rows[name]
            if name == "unlabeled":
                shown = Subset(read, sources=inputs_of(read))
                scheme = pool_sampling.scheme(shown, pool_batch_size, rows, drop_last=drop_last)
            else:
                scheme = Sequential(rows, valid_batch_size)
            sides.append(Side(name, read, rows, scheme))

        data = SemiSupervised(
            store.title,
            chosen,
            sides,
            pipeline,
            pool_sampling=pool_sampling,
            cache=cache,
            with_rows=with_rows,
            unlabeled_sides=unlabeled_sides,
            valid_batch_size=valid_batch_size,
            steps_per_epoch=steps_per_epoch,
            shard=(rank, world_size),
            loading={"seed": seed, "workers": workers, "processes": processes},
        )
        warn_of_misfits(data)
    data.doubts = tuple(doubts)
    return data
