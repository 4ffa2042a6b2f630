"""From an experiment's settings to its three streams."""

import logging
from typing import Any

import numpy as np

from streams.errors import listed, warn
from streams.fuel.tagger.combining import combine_datastreams
from streams.fuel.tagger.datasets import dataset_of
from streams.fuel.tagger.parameters import AttributeDict, as_settings, count
from streams.spec import Array, Rows

logger = logging.getLogger("streams.fuel.tagger")


def setup_data(p: Any, use_unlabeled: bool = True, use_labeled: bool = True) -> AttributeDict:
    """Return the streams `train`, `valid` and `test`, by key or attribute, as Tagger made them.

    The batches are the original's row for row, so its faults remain: the seed chooses the rows but
    not the shuffles, and a cut pool takes the lowest rows. A split that the file lacks is `None`.

    Args:
        p: The settings, by key or attribute. `dataset` is a name in `DATASETS` or an HDF5 path;
            `seed`, `batch_size` and `valid_batch_size` are needed too. `labeled_samples` (0: all),
            `unlabeled_samples` (the pool, with the labeled rows) and `train_set_size` default to
            all rows.
        use_unlabeled: Give the unlabeled side.
        use_labeled: Give the labeled side.
    """
    if not (use_labeled or use_unlabeled):
        raise ValueError(
            f"use_labeled={use_labeled} and use_unlabeled={use_unlabeled} leave nothing to "
            "stream. Set at least one to True."
        )
    p = as_settings(p)
    dataset = dataset_of(p)
    order = np.asarray(dataset.trn.ind)
    labeled_count, pool_count = _counts(p, len(order))
    if use_labeled and labeled_count < len(order):
        labeled = order[_balanced(dataset.get_train_labels(), labeled_count)]
    else:
        labeled = order[:labeled_count]
    pool = _pool(order, labeled, pool_count) if use_unlabeled else None

    def stream(kind: str, labeled: Rows | None = None, pool: Rows | None = None) -> Any:
        if getattr(dataset, kind, None) is None:
            return None
        return combine_datastreams(
            dataset.get_datastream(kind, labeled) if use_labeled else None,
            dataset.get_datastream(kind, pool) if use_unlabeled else None,
        )

    return AttributeDict(
        train=stream("trn", labeled, pool), valid=stream("val"), test=stream("tst")
    )


def _counts(p: Any, size: int) -> tuple[int, int]:
    labeled = count(p, "labeled_samples", 0) or size
    pool = count(p, "unlabeled_samples", size)
    for name, value in {"labeled_samples": labeled, "unlabeled_samples": pool}.items():
        if value > size:
            cut = " that train_set_size leaves" if p.get("train_set_size") == size else ""
            raise ValueError(
                f"{name}={value} is more than the {size} training rows{cut}. Pass at most {size}."
            )
    said = f"labeled_samples={p.get('labeled_samples')}"
    if not p.get("labeled_samples"):
        said += f" (all {size} rows)"
    if (batch_size := count(p, "batch_size", minimum=1)) > labeled:
        raise ValueError(
            f"batch_size={batch_size} is more than {said}. Pass at most {labeled}, or use "
            "streams.semi_supervised, which fills a batch from any number of labeled rows."
        )
    if labeled > pool:
        raise ValueError(
            f"{said} is more than unlabeled_samples={pool}, which counts the labeled rows too. "
            f"Label at most {pool}, or raise unlabeled_samples to {labeled} or more."
        )
    return labeled, pool


def _balanced(labels: Array, total: int) -> Rows:
    """The places of each class's first rows, class by class from 0 to the largest label."""
    labels = np.asarray(labels).reshape(len(labels), -1)[:, 0]
    if labels.dtype.kind not in "biuf" or not (labels.max() >= 0 and np.all(labels % 1 == 0)):
        raise ValueError(
            f"labeled_samples={total} is shared among the classes 0, 1 and so on, but the targets "
            f"begin {listed(labels[:3].tolist())}. Store class numbers, or use "
            "streams.semi_supervised."
        )
    classes = int(labels.max()) + 1
    share, left_over = divmod(total, classes)
    if left_over:
        nearest = " or ".join(str(n * classes) for n in (share, share + 1) if n)
        raise ValueError(
            f"labeled_samples={total} doesn't divide among the {classes} classes, 0 to "
            f"{classes - 1}. Pass a multiple of {classes}, such as {nearest}."
        )
    by_class = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[by_class], np.arange(classes + 1))
    chosen = [rows[:share] for rows in np.split(by_class, starts)[1:-1]]
    for label, rows in enumerate(chosen):
        if len(rows) < share:
            logger.warning("Class %d has only %d of its %d labeled rows.", label, len(rows), share)
    return np.concatenate(chosen)


def _pool(order: Rows, labeled: Rows, size: int) -> Rows:
    others = np.setdiff1d(order, labeled)
    room = size - len(labeled)
    if 0 < room < len(others):
        warn(
            f"unlabeled_samples={size} takes the lowest-numbered rows, as Tagger did, which skews "
            "the pool where the file is sorted by class. streams.semi_supervised takes a random "
            "sample."
        )
    return np.concatenate([others[:room], labeled])
