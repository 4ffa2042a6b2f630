"""Giving images other sizes: by the nearest pixel, or linearly with antialiasing."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from streams.spec import Array
from streams.transforms.builtin import row_blocks
from streams.transforms.images.layout import Layout


def resized(
    values: Array,
    layout: Layout,
    sizes: tuple[Any, ...],
    nearest: bool = False,
    box: Sequence[slice] | None = None,
) -> Array:
    """Return fresh stacked rows of spatial `sizes`, made of a `box`: a slice for each such axis."""
    if box is not None:
        values = values[(slice(None), *layout.resized((slice(None),) * layout.ndim, tuple(box)))]
    return (_nearest if nearest else _linear)(values, layout, sizes)


def _nearest(values: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    for axis, new in zip(layout.spatial, sizes, strict=True):
        old = values.shape[axis + 1]
        values = values.take((2 * np.arange(new) + 1) * old // (2 * new), axis + 1)
    return values


def _linear(values: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    result = np.empty((len(values), *layout.resized(values.shape[1:], sizes)), values.dtype)
    exact = np.promote_types(values.dtype, np.float32)
    for rows in row_blocks(max(values, result, key=np.size)):
        block = values[rows]
        for axis, new in zip(layout.spatial, sizes, strict=True):
            if block.shape[axis + 1] != new:
                block = _interpolated(block, axis + 1, new, exact)
        result[rows] = (
            np.rint(block) if block.dtype != result.dtype and result.dtype.kind != "f" else block
        )
    return result


def _interpolated(values: Array, axis: int, size: int, dtype: np.dtype[Any]) -> Array:
    # A matrix product would round differently for each size of batch.
    lines = np.ascontiguousarray(np.moveaxis(values, axis, 0))
    total = np.zeros((size, *lines.shape[1:]), dtype)
    for places, weights in zip(*_taps(len(lines), size), strict=True):
        total += lines[places] * weights.astype(dtype).reshape(-1, *[1] * (lines.ndim - 1))
    return np.moveaxis(total, 0, axis)


@lru_cache(256)
def _taps(old: int, new: int) -> tuple[Array, Array]:
    """Return the old pixels under each new one and their weights, both of shape (taps, new)."""
    reach = max(old / new, 1)
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    places = np.floor(centres - reach) + np.arange(1, np.ceil(2 * reach) + 1)[:, None]
    weights = np.maximum(1 - np.abs(places - centres) / reach, 0) * ((places >= 0) & (places < old))
    return places.clip(0, old - 1).astype(np.intp), weights / weights.sum(0)
