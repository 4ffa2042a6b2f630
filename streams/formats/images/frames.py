"""An image's size, and how it is turned upright. Its masks and boxes must be turned alike."""

from typing import NamedTuple

import numpy as np

from streams.errors import NeedsOption, warn
from streams.spec import Array

MOST_PIXELS = 80_000_000

# For each of EXIF's orientations: whether to swap the axes, and then to reverse y and x.
_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


class Frame(NamedTuple):
    """The size of an image when it is upright, and the EXIF `orientation` that makes it so."""

    height: int
    width: int
    orientation: int = 1

    @classmethod
    def of(cls, height: int, width: int, orientation: object) -> "Frame":
        """From the size as it is stored, and whatever the tag holds."""
        if not isinstance(orientation, int) or orientation not in _TURNS:
            return cls(height, width)
        size = (width, height) if _TURNS[orientation][0] else (height, width)
        return cls(*size, orientation)

    def turn_of(self, size: tuple[int, ...], title: str, image: str) -> int | None:
        """The orientation of what was drawn over the image at `size`; `None` if it doesn't fit.

        Some tools show an image upright, and some as it is stored. Only the size can tell which.
        """
        upright, fits_stored = self[:2], Frame.of(*size, self.orientation) == self  # type: ignore[call-arg]
        if size == upright and fits_stored and self.orientation != 1:
            warn(
                f"{image} is turned upright by its EXIF tag, and nothing tells whether {title} "
                "went by that tag. It is taken to have. If it didn't, remove the image's tag."
            )
        return 1 if size == upright else self.orientation if fits_stored else None

    def __str__(self) -> str:
        return f"{self.height:,} high and {self.width:,} wide"


def turned(pixels: Array, orientation: int) -> Array:
    """Stored `pixels`, whose first axes are y and x, made upright."""
    if orientation not in _TURNS:
        return pixels
    swap, *reverse = _TURNS[orientation]
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(np.flip(pixels, tuple(np.flatnonzero(reverse))))


def turned_boxes(boxes: Array, frame: Frame) -> Array:
    """Rows of (x1, y1, x2, y2) in the stored image, moved to the upright one."""
    swap, reverse_y, reverse_x = _TURNS.get(frame.orientation, (False,) * 3)
    boxes = boxes[:, [1, 0, 3, 2]] if swap else boxes.copy()
    if reverse_x:
        boxes[:, [0, 2]] = frame.width - boxes[:, [2, 0]]
    if reverse_y:
        boxes[:, [1, 3]] = frame.height - boxes[:, [3, 1]]
    return np.ascontiguousarray(boxes)


def too_large() -> NeedsOption:
    """What follows the name of an image past the limit."""
    return NeedsOption(
        f"declares more than the limit of {MOST_PIXELS:,} pixels. Shrink it, or leave it out."
    )
