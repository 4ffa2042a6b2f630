"""What the published image datasets share: Fuel's layout for images and classes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streams.formats.hdf5.writer import Split
from streams.spec import IMAGE_AXES, Array, Batch, Spec


def image_spec(shape: Sequence[int | None], dtype: DTypeLike = np.uint8) -> Spec:
    """An image with its channels first."""
    return Spec(shape, dtype, IMAGE_AXES)


def label_spec(class_names: Sequence[str] = ()) -> Spec:
    """A class as one byte in a column."""
    return Spec((1,), np.uint8, ("index",), class_names)


def image_split(
    shape: Sequence[int],
    blocks: Iterable[Array],
    targets: Array | None,
    class_names: Sequence[str] = (),
    *,
    by_columns: bool = False,
) -> Split:
    """The (N, C, H, W) images whose bytes `blocks` yields, by rows or else `by_columns`."""

    def batches() -> Iterator[Batch]:
        done = 0
        for block in blocks:
            images = block.reshape(-1, *shape[1:])
            batch = {"features": images.swapaxes(2, 3) if by_columns else images}
            if targets is not None:
                batch["targets"] = targets[done : done + len(images)].reshape(-1, 1)
            done += len(images)
            yield batch

    spec = {"features": image_spec(shape[1:])}
    if targets is not None:
        spec["targets"] = label_spec(class_names)
    return Split(shape[0], spec, batches())


def as_floats(split: Split, dtype: np.dtype[Any]) -> Split:
    """Return `split` with its pixels in 0..1. Those that are floats already keep their values."""
    stored = split.spec["features"]
    white = dtype.type(255 if stored.dtype == np.uint8 else 1)
    batches = ({**b, "features": b["features"].astype(dtype) / white} for b in split.batches)
    spec = {**split.spec, "features": replace(stored, dtype=dtype)}
    return replace(split, spec=spec, batches=batches)


def checked_labels(labels: Array, name: object, first: int, last: int) -> Array:
    """Return `labels` as a uint8 column, if all are whole numbers from `first` to `last`."""
    labels = labels.reshape(-1, 1)
    wrong = ~np.isin(labels, np.arange(first, last + 1))
    if wrong.any():
        raise ValueError(
            f"{name} has the label {labels[wrong][0]}, but its classes are {first} to {last}. "
            "It is damaged, or of another dataset: get the file again."
        )
    return labels.astype(np.uint8)
