"""Turning images and volumes: by any angle, or by quarter turns."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.errors import real_number, whole_number
from streams.seeding import Keys, uniform
from streams.spec import Array
from streams.transforms.images.geometric import Geometric, Moved
from streams.transforms.images.ranges import Range, checked_range, drawn
from streams.transforms.images.resize import blends
from streams.transforms.images.warping import warped


@dataclass(frozen=True, eq=False, repr=False)
class _Turn(Geometric):
    """A turn about the centre, from the first of two spatial `axes` towards the second."""

    _: KW_ONLY
    axes: tuple[int, int] = (-2, -1)

    random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.axes) != (2,):
            raise TypeError(f"axes={self.axes!r} names no plane. Pass two axes, such as (0, 1).")
        self._set(axes=tuple(whole_number("axes", axis, -32) for axis in self.axes))

    def _plane(self, count: int) -> list[int]:
        """Return the two axes, counted from 0 among `count` spatial ones, or refuse them."""
        plane = [axis % count for axis in self.axes if -count <= axis < count]
        if len(set(plane)) < 2:
            raise ValueError(
                f"{self!r} needs two different spatial axes, and {self.source!r} has {count}. "
                "Count them from 0 in axes=, without the batch and the channels."
            )
        return plane

    def _varied(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        plane = self._plane(len(sizes))
        return tuple(None if axis in plane else size for axis, size in enumerate(sizes))

    def _turned(self, cos: Array, sin: Array, sizes: tuple[int, ...], views: Array) -> Array:
        """The warps that turn images of `sizes`, and centre their plane in each row's view."""
        first, second = plane = self._plane(len(sizes))
        high, wide = (sizes[axis] / 2 for axis in plane)
        warps = np.tile(np.eye(len(sizes) + 1), (len(cos), 1, 1))
        warps[:, first, first], warps[:, first, second] = cos, -sin
        warps[:, second, first], warps[:, second, second] = sin, cos
        warps[:, first, -1] = views[:, 0] / 2 - cos * high + sin * wide
        warps[:, second, -1] = views[:, 1] / 2 - sin * high - cos * wide
        return warps


@dataclass(frozen=True, eq=False, repr=False)
class Rotate(_Turn):
    """Turn each row anticlockwise about its centre, by an angle that is drawn evenly.

    Args:
        degrees: The range (low, high) of the angle, or the most that it may be either way.
        nearest: Take the nearest pixel, as masks always do. Otherwise interpolate linearly.
        expand: Enlarge each row to hold all of its image, so that rows come out ragged.
        fill: Also a number for each channel.
        axes: The two spatial axes of a volume in whose plane it turns: by default the last.
    """

    degrees: Range
    _: KW_ONLY
    nearest: bool = True
    expand: bool = False

    _marks_padding = _takes_colours = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.ndim(self.degrees):
            self._set(degrees=checked_range("degrees", self.degrees, -360, 360))
        else:
            real_number("degrees", self.degrees, 0, 360)

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        varied = self._varied(sizes)
        return varied if self.expand else sizes

    def _pads(self, sizes: tuple[int | None, ...]) -> bool:
        return True

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> tuple[Array, Array, Array]:
        """Return the cosine and the sine of each row's angle, and the new sizes of its plane."""
        ends = self.degrees if isinstance(self.degrees, tuple) else (-self.degrees, self.degrees)
        angles = np.radians(drawn(ends, uniform(keys, 1)))
        cos, sin = np.cos(angles).round(15), np.sin(angles).round(15)  # Right angles are exact.
        plane = np.array([sizes[axis] for axis in self._plane(len(sizes))])
        views = np.broadcast_to(plane, (len(keys), 2))
        if self.expand:
            spans = abs(cos) * plane + abs(sin) * plane[::-1]
            # Whole pixels on either side, so that a slight turn keeps the old grid of pixels.
            views = np.where(cos * sin == 0, spans, plane + 2 * np.ceil((spans - plane) / 2))
        return cos[:, 0], sin[:, 0], views.astype(np.int64)

    def _warp(self, draws: Any, sizes: tuple[int, ...]) -> Array:
        cos, sin, views = draws
        return self._turned(cos, sin, sizes, views)

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        sizes, (cos, sin, views) = sources[0].sizes, draws
        plane, view = self._plane(len(sizes)), views[0].tolist()
        high, wide = (sizes[axis] / 2 for axis in plane)
        top, left = ((1 - size) / 2 for size in view)  # The first pixel, from the view's centre.
        lines = [cos, sin, high + cos * top + sin * left, -sin, cos, wide - sin * top + cos * left]
        # Pillow steps through nearest pixels with 16 bits after the point. Blending needs more.
        bits = 16 if self.nearest else 32
        steps = np.floor(np.stack(lines, 1) * (1 << bits) + 0.5).astype(np.int64) << 32 - bits
        results = []
        for one in sources:
            axes = [one.layout.spatial[axis] + 1 for axis in plane]
            linear = not self.nearest and blends(one, self.source)
            fills = self._levels(one.name, one.spec, one.channels)
            channel = (one.layout.channel or 0) + 1  # Each with a fill of its own is turned alone.
            parts = np.split(one.values, len(fills), channel) if len(fills) > 1 else [one.values]
            turned = [
                warped(part, axes, steps, view, fills[n, ...], linear)
                for n, part in enumerate(parts)
            ]
            results.append(np.concatenate(turned, channel) if turned[1:] else turned[0])
        return results


@dataclass(frozen=True, eq=False, repr=False)
class Rot90(_Turn):
    """Turn each row by 0, 1, 2 or 3 quarter turns, as `numpy.rot90` does. Each is as likely.

    Rows that are not square in that plane come out ragged.

    Args:
        axes: The two spatial axes of a volume in whose plane it turns: by default the last.
    """

    _keeps_all_in_view = True

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        high, wide = (sizes[axis] for axis in self._plane(len(sizes)))
        return sizes if high == wide else self._varied(sizes)

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> Array:
        """Return each row's number of quarter turns."""
        return (uniform(keys, 1)[:, 0] * 4).astype(np.int64)

    def _warp(self, draws: Array, sizes: tuple[int, ...]) -> Array:
        plane = [sizes[axis] for axis in self._plane(len(sizes))]
        cos, sin = np.array([[1, 0, -1, 0], [0, 1, 0, -1]])[:, draws]
        return self._turned(cos, sin, sizes, np.where(draws[:, None] % 2, plane[::-1], plane))

    def _move(self, sources: list[Moved], draws: Array) -> list[Array]:
        results = []
        for one in sources:
            first, second = (one.layout.spatial[n] + 1 for n in self._plane(len(one.sizes)))
            turned = [np.rot90(one.values, turns, (first, second)) for turns in range(4)]
            result = np.empty(turned[draws[0]].shape, one.values.dtype)
            for row, turns in enumerate(draws.tolist()):
                result[row] = turned[turns][row]
            results.append(result)
        return results
