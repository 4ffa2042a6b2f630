"""Transforms of a source's values: their type, their range, their shape, and added noise."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from streams.errors import real_number
from streams.seeding import Keys, bits
from streams.spec import Array, Batch, Spec, known, native
from streams.transforms.builtin import WHITE, Arithmetic, Builtin, float_type, row_blocks
from streams.transforms.specs import Specs


@dataclass(frozen=True, eq=False, repr=False)
class Scale(Builtin):
    """Divide pixels by their largest value, giving float32 in 0..1.

    Args:
        maximum: The value that becomes 1. It is known for uint8, uint16 and booleans.
    """

    _: KW_ONLY
    maximum: float | None = None

    def __post_init__(self) -> None:
        if self.maximum is not None:
            real_number("maximum", self.maximum, float(np.finfo(np.float32).tiny))

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own = self._numbers(spec)
        if self.maximum is None and own.dtype.name not in WHITE:
            raise TypeError(
                f"Scale() cannot tell the range of {self.source!r}, which holds {own.dtype}, not "
                "uint8 or uint16. Pass Scale(maximum=255) with its largest value, or leave Scale "
                "out if it is scaled already."
            )
        return {self.source: replace(own, dtype=np.dtype(np.float32), class_names=())}

    def _white(self, white: int | None) -> int | None:
        return 1

    def _divisor(self, dtype: np.dtype[Any]) -> np.float32:
        return np.float32(self.maximum or WHITE[dtype.name])

    def _join(self, fused: Any, spec: Specs) -> bool:
        return fused.divide(self._divisor(spec[self.source].dtype))

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        divisor = self._divisor(values.dtype)
        return {self.source: np.divide(values, divisor, dtype=np.float32, order="C")}


@dataclass(frozen=True, eq=False, repr=False)
class Cast(Builtin):
    """Convert to `dtype`. Floats are rounded to a narrower float; any other loss is an error."""

    dtype: Any

    def __post_init__(self) -> None:
        try:
            dtype = native(np.dtype(self.dtype))
        except TypeError:
            dtype = np.dtype(object)
        if self.dtype is None or dtype.kind not in "biuf":
            raise TypeError(
                f"Cast({self.dtype!r}) names no NumPy type of number. Pass one like 'float32'."
            )
        self._set(dtype=dtype)

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        return {self.source: replace(self._numbers(spec), dtype=self.dtype)}

    def _join(self, fused: Any, spec: Specs) -> bool:
        return self.dtype == np.float32 and fused.divide(None)

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        with np.errstate(invalid="ignore", over="ignore"):
            result = values.astype(self.dtype, order="C")
        if not np.can_cast(values.dtype, self.dtype):
            rounds = self.dtype.kind == "f"
            lost = np.isinf(result) & np.isfinite(values) if rounds else result != values
            if lost.any():
                raise ValueError(
                    f"{self!r} would turn {values[lost][0]} in {self.source!r} into "
                    f"{result[lost][0]}. Cast to a wider type, or round and clip the values first."
                )
        return {self.source: result}


@dataclass(frozen=True, eq=False, repr=False)
class Flatten(Builtin):
    """Make each row a vector."""

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own = spec[self.source]
        if len(own.shape) == 1:
            return {self.source: own}
        size = None if own.ragged else math.prod(known(own.shape))
        kind = None if own.kind == "signal" else own.kind  # Its one axis is no longer time.
        return {self.source: Spec([size], own.dtype, kind=kind, hidden=own.hidden)}

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        return {self.source: values.copy().reshape(len(values), -1)}


@dataclass(frozen=True, eq=False, repr=False)
class GaussianNoise(Arithmetic):
    """Add normal noise of standard deviation `std`, in the units of the values, to each element.

    Floats keep their type and integers become float32. Nothing is clipped.
    """

    std: float

    random = True

    def __post_init__(self) -> None:
        real_number("std", self.std)

    def _white(self, white: int | None) -> int | None:
        return white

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
