"""Giving images other sizes: by the nearest pixel, or linearly with antialiasing.

Flat uint8 images are interpolated in whole numbers, with Pillow's weights, and along lines first.
So NumPy and the compiled pass give the same pixels on any processor, within a level of Pillow's.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from streams.spec import Array
from streams.transforms.builtin import row_blocks
from streams.transforms.images import passes
from streams.transforms.images.layout import Layout
from streams.transforms.images.passes import BLENDING_COST, BORDERS, Pass, framed

_BITS = 22  # Of a weight. With a level's 8, a sum fits in int32.


def resized(
    values: Array,
    layout: Layout,
    sizes: tuple[Any, ...],
    nearest: bool = False,
    box: Sequence[slice] | None = None,
) -> Array:
    """Return fresh stacked rows of spatial `sizes`, made of a `box`: a slice for each such axis."""
    box = tuple(box or [slice(None)] * len(sizes))
    part = values[(slice(None), *layout.resized((slice(None),) * layout.ndim, box))]
    has_levels = values.dtype == np.uint8 and len(sizes) == 2
    if has_levels and part.size and passes.compiler.ready(part.size * (nearest or BLENDING_COST)):
        olds = zip(box, layout.sizes(values.shape[1:]), strict=True)
        starts = [[axis.indices(old)[0] for axis, old in olds]] * len(values)
        frames = framed(starts, layout.sizes(part.shape[1:]), sizes)[:, None].copy()
        result = np.empty((len(values), *layout.resized(values.shape[1:], sizes)), np.uint8)
        own = Pass(layout, layout, (BORDERS.index("fill"),), -1 if nearest else 0)
        return own.write(values, frames, result)
    return (_nearest if nearest else _levelled if has_levels else _linear)(part, layout, sizes)


def _nearest(values: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    for axis, new in zip(layout.spatial, sizes, strict=True):
        old = values.shape[axis + 1]
        values = values.take((2 * np.arange(new) + 1) * old // (2 * new), axis + 1)
    return values


def _levelled(values: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    result = np.empty((len(values), *layout.resized(values.shape[1:], sizes)), np.uint8)
    for rows in row_blocks(max(values, result, key=np.size)):
        block = values[rows]
        for axis, new in reversed(list(zip(layout.spatial, sizes, strict=True))):
            if (old := block.shape[axis + 1]) != new:
                total = _weighted(block, axis + 1, *_level_taps(old, new))
                total += 1 << _BITS - 1
                total >>= _BITS
                block = np.minimum(total, 255, out=total).astype(np.uint8)
        result[rows] = block
    return result


def _linear(values: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    result = np.empty((len(values), *layout.resized(values.shape[1:], sizes)), values.dtype)
    exact = np.promote_types(values.dtype, np.float32)
    for rows in row_blocks(max(values, result, key=np.size)):
        block = values[rows]
        for axis, new in zip(layout.spatial, sizes, strict=True):
            if (old := block.shape[axis + 1]) != new:
                places, weights = _taps(old, new)
                block = _weighted(block, axis + 1, places, weights.astype(exact))
        result[rows] = (
            np.rint(block) if block.dtype != result.dtype and result.dtype.kind != "f" else block
        )
    return result


def _weighted(values: Array, axis: int, places: Array, weights: Array) -> Array:
    # A matrix product would round differently for each size of batch.
    lines = np.ascontiguousarray(np.moveaxis(values, axis, 0))
    total = np.zeros((places.shape[1], *lines.shape[1:]), weights.dtype)
    for place, weight in zip(places, weights, strict=True):
        total += lines[place] * weight.reshape(-1, *[1] * (lines.ndim - 1))
    return np.moveaxis(total, 0, axis)


@lru_cache(256)
def _taps(old: int, new: int) -> tuple[Array, Array]:
    """Return the old pixels under each new one and their weights, both of shape (taps, new)."""
    reach = max(old / new, 1)
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    places = np.floor(centres - reach) + np.arange(1, np.ceil(2 * reach) + 1)[:, None]
    weights = np.maximum(1 - np.abs(places - centres) / reach, 0) * ((places >= 0) & (places < old))
    return places.clip(0, old - 1).astype(np.intp), weights / weights.sum(0)


@lru_cache(256)
def _level_taps(old: int, new: int) -> tuple[Array, Array]:
    """Return `_taps` with whole weights. Each rounding here has its twin in `loops._taps`."""
    scale = old / new
    reach = max(scale, 1.0)
    centres = (np.arange(new) + 0.5) * scale
    starts, stops = ((centres + way + 0.5).astype(np.intp).clip(0, old) for way in (-reach, reach))
    places = starts + np.arange((stops - starts).max())[:, None]
    weights = np.maximum(1 - np.abs((places - centres + 0.5) * (1 / reach)), 0) * (places < stops)
    weights = weights / weights.cumsum(0)[-1] * (1 << _BITS) + 0.5
    return np.minimum(places, stops - 1), weights.astype(np.int32)
