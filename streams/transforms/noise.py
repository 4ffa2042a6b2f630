"""Additive noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.errors import real_number
from streams.seeding import Keys, bits
from streams.spec import Array, Batch
from streams.transforms.builtin import Arithmetic, float_type, row_blocks
from streams.transforms.specs import Specs


@dataclass(frozen=True, eq=False, repr=False)
class GaussianNoise(Arithmetic):
    """Add normal noise of standard deviation `std`, in the units of the values, to each element.

    Floats keep their type and integers become float32. Nothing is clipped.
    """

    std: float

    random = True

    def __post_init__(self) -> None:
        real_number("std", self.std)

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        result = values.astype(float_type(values.dtype), order="C")
        flat = result.reshape(len(result), -1)
        for rows in row_blocks(flat):
            flat[rows] += _normal(keys[rows], flat.shape[1], self.std)
        return {self.source: result}


def _normal(keys: Keys, count: int, std: float) -> Array:
    # Box and Muller's method, on all rows at once: a NumPy generator for each row would cost more
    # to seed than a small image costs to draw.
    pairs = (count + 1) // 2
    words = bits(keys, pairs)
    angle = words.astype(np.int32).astype(np.float32)
    angle *= np.float32(np.pi * 2.0**-31)
    words >>= np.uint64(33)
    radius = words.astype(np.int32).astype(np.float32)
    radius += np.float32(0.5)
    radius *= np.float32(2.0**-31)
    np.log(radius, out=radius)
    radius *= np.float32(-2)
    np.sqrt(radius, out=radius)
    radius *= np.float32(std)
    noise = np.empty((len(keys), 2, pairs), np.float32)
    np.multiply(radius, np.cos(angle), out=noise[:, 0])
    np.multiply(radius, np.sin(angle), out=noise[:, 1])
    return noise.reshape(len(keys), -1)[:, :count]
