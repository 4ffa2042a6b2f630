"""Resizing, in any number of dimensions."""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from streams.spec import Array
from streams.transforms.builtin import row_blocks
from streams.transforms.images.companions import is_mask
from streams.transforms.images.geometric import Geometric, Moved, Sizes, affine, per_axis


@dataclass(frozen=True, eq=False, repr=False)
class Resize(Geometric):
    """Resize each row to `size`, keeping its dtype. Ragged rows come out stacked.

    Images are interpolated linearly, over a wider span when they shrink, as Pillow's bilinear
    filter does. Booleans, masks, `targets` and all that moves along, but for a signal, take the
    nearest pixel.

    Args:
        size: A whole number for all spatial axes, or one for each.
        keep_aspect: Scale all axes alike, just enough to cover `size`, ready for a crop.
        nearest: Take the nearest pixel for the image too.
    """

    size: Sizes
    _: KW_ONLY
    keep_aspect: bool = False
    nearest: bool = False

    _least_sizes = (("size", 1),)
    _keeps_all_in_view = True

    def _new_sizes(self, sizes: tuple[Any, ...]) -> tuple[int | None, ...]:
        wanted = per_axis(self.size, len(sizes))
        if not self.keep_aspect:
            return wanted
        if not all(sizes):
            return (None,) * len(sizes)
        factor = max(new / old for new, old in zip(wanted, sizes, strict=True))
        return tuple(round(old * factor) for old in sizes)

    def _warp(self, draws: Any, sizes: tuple[int, ...]) -> Array:
        return affine(np.array(self._new_sizes(sizes)) / sizes, 0)

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        sizes = self._new_sizes(sources[0].sizes)
        return [(_linear if self._blends(one) else _nearest)(one, sizes) for one in sources]

    def _blends(self, source: Moved) -> bool:
        name, values, _, row = source
        codes = self.nearest or values.dtype == bool or name == "targets" or is_mask(name, row)
        return not codes and (name == self.source or row.kind == "signal")


def _nearest(source: Moved, sizes: tuple[Any, ...]) -> Array:
    values = source.values
    for axis, old, new in zip(source.layout.spatial, source.sizes, sizes, strict=True):
        values = values.take((2 * np.arange(new) + 1) * old // (2 * new), axis + 1)
    return values


def _linear(source: Moved, sizes: tuple[Any, ...]) -> Array:
    values, layout = source.values, source.layout
    result = np.empty((len(values), *layout.resized(values.shape[1:], sizes)), values.dtype)
    exact = np.promote_types(values.dtype, np.float32)
    for rows in row_blocks(max(values, result, key=np.size)):
        block = values[rows]
        for axis, old, new in zip(layout.spatial, source.sizes, sizes, strict=True):
            if old != new:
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
