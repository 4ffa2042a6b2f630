"""What a transform knows of the rows that it will get, and how it finds out the rest."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from streams.spec import Array, Batch, Spec, is_ragged, ragged

MOST_CHANNELS = 4
_STAND_IN_SIZE = 64


class Specs(dict[str, Spec]):
    """The spec of each source.

    Attributes:
        exact: Whether every batch bears it out. After `Pad()`, rows of varying size are stacked.
        guessed: Whether it is only a hint, as after a user's function.
        whites: The value of a white pixel, for sources whose type no longer tells it.
    """

    whites: Mapping[str, int | None] = MappingProxyType({})

    def __init__(self, spec: Any = (), exact: bool = True, guessed: bool | None = None) -> None:
        super().__init__(spec)
        self.exact = exact
        self.guessed = not exact if guessed is None else guessed


def observed(batch: Batch, hints: Mapping[str, Spec]) -> Specs:
    """Describe the rows of `batch`, keeping each of the `hints` that they bear out."""
    specs = Specs({name: _observed(array, hints.get(name)) for name, array in batch.items()})
    specs.whites = getattr(hints, "whites", specs.whites)
    return specs


def _observed(array: Array, hint: Spec | None) -> Spec:
    if array.dtype == object and hint is not None and hint.ragged and not len(array):
        return hint
    shape: tuple[int | None, ...]
    if is_ragged(array):
        dtype, shapes = array[0].dtype, {row.shape for row in array}
        if hint is not None and hint.ragged and all(fits(shape, hint) for shape in shapes):
            shape = hint.shape
        else:
            # An axis that happens to agree in this batch may differ in the next, unless it is
            # as short as channels are.
            sizes = [set(axis) for axis in zip(*shapes, strict=True)]
            shape = tuple(
                max(n) if len(n) == 1 and max(n) <= MOST_CHANNELS else None for n in sizes
            )
            shape = shape if None in shape else (None,) * len(shape)
    else:
        dtype, shape = array.dtype, array.shape[1:]
    if hint is None:
        return Spec(shape, dtype)
    if (shape, dtype) == (hint.shape, hint.dtype):
        return hint
    if fits(shape, hint):
        return replace(hint, shape=shape, dtype=dtype, class_names=())
    return Spec(shape, dtype, kind=hint.kind, hidden=hint.hidden)


def fits(shape: tuple[int | None, ...], spec: Spec) -> bool:
    """Whether a row of `shape` is one that `spec` allows."""
    return len(shape) == len(spec.shape) and all(
        allowed in (None, size) for size, allowed in zip(shape, spec.shape, strict=True)
    )


def is_empty(batch: Batch) -> bool:
    """Whether `batch` has no rows, as a rank's last slice of an evaluation may."""
    return all(array.shape[:1] == (0,) for array in batch.values())


def on_stand_in(call: Callable[[Batch, Array], Batch], specs: Mapping[str, Spec]) -> Batch:
    """Return what `call` makes of one row of zeros, or of one letter for text."""
    batch = {}
    for name, spec in specs.items():
        row = np.zeros([_STAND_IN_SIZE if n is None else n for n in spec.shape], spec.dtype)
        if spec.dtype.kind in "OSU":
            row[...] = "a"
        batch[name] = ragged([row]) if spec.ragged else row[None]
    with np.errstate(all="ignore"):
        return call(batch, np.zeros(1, np.uint64))
