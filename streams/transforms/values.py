"""Transforms of the type, the range and the shape of a source's values."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.errors import real_number
from streams.spec import Batch, Spec, known, native
from streams.transforms.builtin import Builtin
from streams.transforms.specs import Specs

_WHITE = {"bool": 1, "uint8": 255, "uint16": 65535}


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
        if self.maximum is None and own.dtype.name not in _WHITE:
            raise TypeError(
                f"Scale() cannot tell the range of {self.source!r}, which holds {own.dtype}, not "
                "uint8 or uint16. Pass Scale(maximum=255) with its largest value, or leave Scale "
                "out if it is scaled already."
            )
        return {self.source: Spec(own.shape, np.float32, own.axes)}

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        maximum = np.float32(self.maximum or _WHITE[values.dtype.name])
        return {self.source: np.divide(values, maximum, dtype=np.float32, order="C")}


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
        own = self._numbers(spec)
        return {self.source: Spec(own.shape, self.dtype, own.axes, own.class_names)}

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
        size = None if own.ragged else math.prod(known(own.shape))
        return {self.source: Spec([size], own.dtype)}

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        return {self.source: values.copy().reshape(len(values), -1)}
