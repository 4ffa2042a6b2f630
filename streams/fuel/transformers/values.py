"""Transformers that change the values of some sources, and take `which_sources`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streams.fuel import config
from streams.fuel.streams import AxisLabels
from streams.fuel.transformers.base import (
    AgnosticSourcewiseTransformer,
    SourcewiseTransformer,
    like,
)
from streams.spec import Array


class Flatten(SourcewiseTransformer):
    """Makes each example a vector."""

    def __init__(self, data_stream: Any, **kwargs: Any) -> None:
        chosen = kwargs.get("which_sources")

        def flat(labels: Any) -> tuple[str, ...] | None:
            if not labels:
                return None
            return ("feature",) if data_stream.produces_examples else (labels[0], "feature")

        def relabel(old: dict[str, Any]) -> AxisLabels:
            sources = data_stream.sources if chosen is None else chosen
            return {name: flat(axes) if name in sources else axes for name, axes in old.items()}

        super().__init__(data_stream, **like(data_stream, kwargs, relabel))

    def transform_source_example(self, source_example: Any, source_name: str) -> Array:
        return np.asarray(source_example).flatten()

    def transform_source_batch(self, source_batch: Any, source_name: str) -> Array:
        return np.reshape(source_batch, (len(source_batch), -1))


class ScaleAndShift(AgnosticSourcewiseTransformer):
    """Multiplies by `scale`, then adds `shift`, in the dtype that NumPy 1 chose."""

    def __init__(self, data_stream: Any, scale: Any, shift: Any, **kwargs: Any) -> None:
        super().__init__(data_stream, **like(data_stream, kwargs))
        self.scale = scale
        self.shift = shift

    def transform_any_source(self, source_data: Any, source_name: str) -> Array:
        values = np.asarray(source_data)
        scaled = np.asarray(values * _operand(self.scale, values))
        return scaled + _operand(self.shift, scaled)


def _operand(number: Any, values: Array) -> Any:
    """Give a scalar the least dtype that holds it.

    NumPy 2 refuses `uint8_pixels + -128`, and widens float32 pixels for a float64 scalar. Fuel's
    NumPy went by the scalar's value, unless `values` was a scalar too.
    """
    kind = values.dtype.kind
    if not isinstance(number, int | float | np.integer | np.floating) or kind not in "iuf":
        return number
    if values.ndim == 0:
        return np.asarray(number)
    if kind == "f":
        return float(number)
    if isinstance(number, float | np.floating):
        return number
    signed = -int(number) - 1 if kind == "i" and number >= 0 else int(number)
    return np.promote_types(values.dtype, np.min_scalar_type(signed)).type(number)


class Cast(AgnosticSourcewiseTransformer):
    """Converts to `dtype`, which may be "floatX" for `config.floatX`."""

    def __init__(self, data_stream: Any, dtype: DTypeLike, **kwargs: Any) -> None:
        super().__init__(data_stream, **like(data_stream, kwargs))
        self.dtype = floatx() if isinstance(dtype, str) and dtype == "floatX" else dtype
        np.dtype(self.dtype)  # Refused now, and not at the first batch.

    def transform_any_source(self, source_data: Any, source_name: str) -> Array:
        return np.asarray(source_data, self.dtype)


class ForceFloatX(AgnosticSourcewiseTransformer):
    """Converts arrays of floats to `config.floatX` as it is now, and leaves the rest."""

    def __init__(self, data_stream: Any, **kwargs: Any) -> None:
        super().__init__(data_stream, **like(data_stream, kwargs))
        self._dtype = floatx()

    def transform_any_source(self, source_data: Any, source_name: str) -> Any:
        if isinstance(source_data, np.ndarray) and source_data.dtype.kind == "f":
            return source_data.astype(self._dtype, copy=False)
        return source_data


def floatx() -> str:
    """Return `config.floatX`, if it names a dtype."""
    name = config.floatX
    try:
        np.dtype(name)
    except TypeError:
        raise ValueError(
            f"config.floatX is {name!r}, which is not a dtype. Set it, FUEL_FLOATX or the line in "
            "~/.fuelrc to float32 or float64."
        ) from None
    return name
