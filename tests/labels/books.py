"""Data for the tests of the label book. Row n is named rn, and holds its own number."""

import numpy as np

import streams
from streams.datasets.wrappers import Described

ANIMALS = ["cat", "dog"]


def named(rows, targets=None, class_names=(), prefix="r", **more):
    rows = np.arange(rows) if isinstance(rows, int) else np.array(rows)
    arrays = {"features": rows[:, None].astype("float32"), "id": [f"{prefix}{n}" for n in rows]}
    arrays |= more if targets is None else {"targets": targets, **more}
    dataset = streams.open_dataset(arrays, names="id", sources=[s for s in arrays if s != "id"])
    return Described(dataset, {"targets": {"class_names": class_names}}) if class_names else dataset


def names(rows, prefix="r"):
    return [f"{prefix}{n}" for n in rows]


def by_row(batches, key, side="labeled"):
    """What `key` holds for each row, which is known by its features."""
    return {
        int(row[0]): np.asarray(value).tolist()
        for batch in batches
        for row, value in zip(batch[f"features_{side}"], batch[f"{key}_{side}"], strict=True)
    }


def numbers(batches, side="labeled"):
    return sorted({int(row[0]) for batch in batches or () for row in batch[f"features_{side}"]})
