"""Images with their channels apart, which is how the colour steps work on them."""

from streams.spec import Array
from streams.transforms.images.copying import reordered
from streams.transforms.images.layout import Layout


def planar(values: Array, layout: Layout) -> Array:
    """Return a fresh copy of stacked images as (rows, channels, *spatial axes)."""
    return reordered(layout.planes(values), last=False)


def in_layout(planes: Array, layout: Layout) -> Array:
    """Undo `planar`, with no copy unless the channels go last."""
    if layout.channel is None:
        return planes[:, 0]
    return reordered(planes, last=True) if layout.channel else planes
