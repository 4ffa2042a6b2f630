"""What datasets name in their `default_transformers`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streams.fuel.streams import checked_stream
from streams.fuel.transformers.base import SourcewiseTransformer, like
from streams.fuel.transformers.values import Cast, ScaleAndShift


def uint8_pixels_to_floatX(which_sources: Sequence[str]) -> tuple[Any, ...]:
    """Return the `default_transformers` that take pixels from 0..255 to 0..1 in `config.floatX`."""
    chosen = {"which_sources": which_sources}
    return (ScaleAndShift, [1 / 255, 0], chosen), (Cast, ["floatX"], chosen)


class ToBytes(SourcewiseTransformer):
    """Makes each example the `bytes` of its array, and so each batch a list."""

    def __init__(self, stream: Any, **kwargs: Any) -> None:
        labels = dict(checked_stream(stream).axis_labels or {})
        chosen = kwargs.get("which_sources")
        for source in stream.sources if chosen is None else chosen:
            is_batched = "batch" in (labels.get(source) or ())
            labels[source] = ("batch", "bytes") if is_batched else ("bytes",)
        super().__init__(stream, **like(stream, {"axis_labels": labels} | kwargs))

    def transform_source_example(self, source_example: Any, source_name: str) -> bytes:
        if getattr(source_example, "dtype", np.dtype(object)).hasobject:
            raise TypeError(
                f"ToBytes needs arrays of numbers, but {source_name!r} has the example "
                f"{source_example!r:.60}. Name the sources that hold them in which_sources."
            )
        return source_example.tobytes()

    def transform_source_batch(self, source_batch: Any, source_name: str) -> list[bytes]:
        return [self.transform_source_example(example, source_name) for example in source_batch]
