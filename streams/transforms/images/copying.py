"""Mirroring, padding and cutting batches of small images at close to the speed of a plain copy.

NumPy pays for every run of adjacent elements that it copies, and a line of a small image is a short
run. So these functions view a whole line, or a whole pixel, as one opaque element.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streams.spec import Array
from streams.transforms.images.layout import Layout
from streams.transforms.specs import MOST_CHANNELS


def mirrored(values: Array, axis: int) -> Array:
    """Return C-contiguous `values` reversed along `axis`. It may change them."""
    width = values.shape[axis]
    if axis == values.ndim - 1 and values.itemsize == 1 and width % 4 == 0:
        # Swapping the bytes of a word mirrors several pixels at once.
        words = values.view(np.uint64 if width % 8 == 0 else np.uint32).byteswap(inplace=True)
        result = np.empty_like(words)
        for column in range(words.shape[-1]):
            result[..., column] = words[..., -1 - column]
        return result.view(values.dtype)
    return values.take(np.arange(width)[::-1], axis)


def reordered(planes: Array, last: bool) -> Array:
    """Copy `planes`, of shape (rows, channels, ...), with the channels first or `last`."""
    shape = (len(planes), *planes.shape[2:], planes.shape[1]) if last else planes.shape
    result = np.empty(shape, planes.dtype)
    target = np.moveaxis(result, -1, 1) if last else result
    if target.strides == planes.strides or planes.shape[1] > MOST_CHANNELS:
        target[...] = planes
    else:
        for channel in range(planes.shape[1]):
            target[:, channel] = planes[:, channel]
    return result


def padded(
    values: Array, layout: Layout, margins: Sequence[tuple[int, int]], border: Array | str
) -> Array:
    """Widen each spatial axis by its `margins`, with a fill value or a mode of `numpy.pad`."""
    sizes = layout.sizes(values.shape[1:])
    wider = tuple(size + sum(margin) for size, margin in zip(sizes, margins, strict=True))
    result = np.empty((len(values), *layout.resized(values.shape[1:], wider)), values.dtype)
    if not isinstance(border, str):
        result[...] = border
    corner = layout.resized((0,) * layout.ndim, tuple(before for before, _ in margins))
    lines = _windows(np.ascontiguousarray(values), layout, sizes)
    middle = _windows(result, layout, sizes)[(slice(None), *corner)]
    middle[...] = lines.reshape(middle.shape)
    if isinstance(border, str):
        pixel = np.dtype((np.void, result.itemsize * result.shape[-1]))
        pixels = result.view(pixel) if layout.channel else result
        for axis, size, margin in zip(layout.spatial, sizes, margins, strict=True):
            slabs = np.moveaxis(pixels, axis + 1, 0)
            origins = np.pad(np.arange(size) + margin[0], margin, border)  # type: ignore[call-overload]
            for place, origin in enumerate(origins.tolist()):
                if place != origin:
                    slabs[place] = slabs[origin].copy()
    return result


def cut(values: Array, layout: Layout, starts: Array, sizes: tuple[Any, ...]) -> Array:
    """Return each row's window of spatial `sizes`, from its own row of `starts`."""
    corner = layout.resized((0,) * layout.ndim, tuple(starts.T))
    lines = _windows(np.ascontiguousarray(values), layout, sizes)[(np.arange(len(values)), *corner)]
    shape = (len(values), *layout.resized(values.shape[1:], sizes))
    return np.ascontiguousarray(lines).view(values.dtype).reshape(shape)


def _windows(values: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    """View every window of `sizes`, by row and then by its corner, as an array of whole lines."""
    window, last = layout.resized(values.shape[1:], sizes), layout.spatial[-1]
    corners = [size - part + 1 for size, part in zip(values.shape[1:], window, strict=True)]
    steps = [values.itemsize]
    for size in values.shape[:0:-1]:
        steps.insert(0, steps[0] * size)
    line = np.dtype((np.void, window[last] * steps[last + 1]))
    shape, strides = (len(values), *corners, *window[:last]), (*steps, *steps[1 : last + 1])
    return np.ndarray(shape, line, values, strides=strides)
