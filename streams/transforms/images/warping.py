"""Reading images along slanted lines. With and without numba, the pixels are the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streams.spec import Array
from streams.transforms.images.passes import BLENDING_COST, Compiler

_BITS = 32  # After the point, in a place.

compiler = Compiler(least=0, module="warping_loops")


def warped(
    values: Array, axes: list[int], steps: Array, view: Sequence[int], fill: Array, linear: bool
) -> Array:
    """Return fresh rows, whose two `axes` have the sizes `view`.

    Args:
        steps: For each row, six numbers with 32 bits after the point. The centre of the new pixel
            (i, j) lies at the old y = a * i + b * j + c, and at the x that the other three give.
        fill: The value of a pixel whose centre lies outside the old image.
        linear: Whether to blend the four pixels around that place, or take the one under it.
    """
    planes = np.moveaxis(values, axes, (-2, -1))
    slabs = planes.reshape(len(planes), -1, *planes.shape[-2:])
    exact = np.promote_types(values.dtype, np.float32)
    if linear:
        kind = values.dtype if values.dtype in (np.uint8, exact) else exact
        slabs, fill = slabs.astype(kind, copy=False), fill.astype(kind)
    result = np.empty((*slabs.shape[:2], *view), slabs.dtype)
    compiler.ready(result.size * (BLENDING_COST if linear else 4))
    loops = compiler.loops
    if linear:
        half = exact.type(0.5 * (slabs.dtype == np.uint8))
        if loops:
            loops.blend(*_flat(slabs), steps, fill[()], half, result)
        else:
            _blend(slabs, steps, fill, half, result)
        if result.dtype != values.dtype:
            result = (result if values.dtype.kind == "f" else np.rint(result)).astype(values.dtype)
    elif loops and values.dtype.kind in "biuf" and values.itemsize <= 8:
        word = f"u{values.itemsize}"  # One compiled loop serves all types of a width.
        loops.pick(*_flat(slabs.view(word)), steps, fill.view(word)[()], result.view(word))
    else:
        _pick(slabs, steps, fill, result)
    result = result.reshape(*planes.shape[:-2], *view)
    return np.ascontiguousarray(np.moveaxis(result, (-2, -1), axes))


def _flat(slabs: Array) -> tuple[Array, tuple[int, ...], tuple[int, ...]]:
    """Return the elements of `slabs`, its shape and its strides. A decoded image isn't copied."""
    if not slabs.transpose(0, 2, 3, 1).flags.c_contiguous:
        slabs = np.ascontiguousarray(slabs)
    flat = slabs.ravel("K")
    flat.flags.writeable = False  # Or numba would compile once more for rows that are.
    return flat, slabs.shape, tuple(stride // slabs.itemsize for stride in slabs.strides)


def _places(steps: Array, sizes: Sequence[int], view: Sequence[int]) -> tuple[Array, Array, Array]:
    """Return the old y and x of each new pixel, and whether that is outside the image."""
    down, across = np.ogrid[: view[0], : view[1]]
    ys, xs = (a * down + b * across + c for a, b, c in steps.reshape(2, 3))
    outside = (ys < 0) | (ys >= sizes[0] << _BITS) | (xs < 0) | (xs >= sizes[1] << _BITS)
    return ys, xs, outside


def _pick(slabs: Array, steps: Array, fill: Array, result: Array) -> None:
    for old, own, new in zip(slabs, steps, result, strict=True):
        ys, xs, outside = _places(own, old.shape[1:], new.shape[1:])
        places = (ys >> _BITS) * old.shape[2] + (xs >> _BITS)
        old.reshape(len(old), old.shape[1] * old.shape[2]).take(places, 1, new, "clip")
        np.copyto(new, fill, where=outside)


def _blend(slabs: Array, steps: Array, fill: Any, half: Any, result: Array) -> None:
    for old, own, new in zip(slabs, steps, result, strict=True):
        ys, xs, outside = _places(own, old.shape[1:], new.shape[1:])
        (top, bottom, down), (left, right, across) = map(_around, (ys, xs), old.shape[1:])
        down, across = down.astype(half.dtype), across.astype(half.dtype)
        lines, flat = [], old.reshape(len(old), -1).astype(half.dtype, copy=False)
        for line in (top * old.shape[2], bottom * old.shape[2]):
            start, end = flat.take(line + left, 1), flat.take(line + right, 1)
            lines.append(start + (end - start) * across)
        new[...] = np.where(outside, fill, lines[0] + (lines[1] - lines[0]) * down + half)


def _around(places: Array, size: int) -> tuple[Array, Array, Array]:
    """Return the pixels before and after `places`, and the share of the second, to 24 bits."""
    places = places - (1 << _BITS - 1)
    before, share = places >> _BITS, (places >> 8 & 0xFFFFFF) / (1 << 24)
    return before.clip(0, size - 1), (before + 1).clip(0, size - 1), share
