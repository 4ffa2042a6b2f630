"""Images with their channels apart, which is how the colour steps work on them."""

import numpy as np

from streams.spec import Array
from streams.transforms.images.copying import reordered
from streams.transforms.images.layout import Layout
from streams.transforms.images.passes import Compiler

compiler = Compiler(module="colour_loops")


def planar(values: Array, layout: Layout) -> Array:
    """Return a fresh copy of stacked images as (rows, channels, *spatial axes)."""
    planes = layout.planes(values)
    pixels = np.moveaxis(planes, 1, -1)
    if not (pixels.flags.carray and _compiles(planes)):
        return reordered(planes, last=False)
    result = np.empty(planes.shape, planes.dtype)
    compiler.loops.split(pixels.reshape(len(planes), -1), result.reshape(len(planes), 3, -1))
    return result


def in_layout(planes: Array, layout: Layout) -> Array:
    """Undo `planar`, with no copy unless the channels go last."""
    if not layout.channel:
        return planes[:, 0] if layout.channel is None else planes
    if not _compiles(planes):
        return reordered(planes, last=True)
    result = np.empty(np.moveaxis(planes, 1, -1).shape, planes.dtype)
    compiler.loops.join(planes.reshape(len(planes), 3, -1), result.reshape(len(planes), -1))
    return result


def packed(values: Array, layout: Layout) -> Array:
    """Return a C-contiguous copy, which NumPy is slow to make of a decoder's buffer."""
    return planar(values, layout) if layout.channel == 0 else values.copy()


def _compiles(planes: Array) -> bool:
    is_rgb = planes.shape[1] == 3 and planes.dtype == np.uint8 and planes.size > 0
    return is_rgb and compiler.ready(planes.size)
