"""From a mask's bytes to its classes: the values or the palette's indices, never the colours.

A mask means nothing without its image, so its bytes begin with that image's `Frame`. With nothing
after that, the image has no mask, and the row is all 255.
"""

import io
import struct
from typing import Any, BinaryIO

import numpy as np

from streams.errors import NeedsOption
from streams.formats.images.frames import MOST_PIXELS, Frame, too_large, turned
from streams.spec import Array, Spec

NO_CLASS = 255
HEAD = struct.Struct("<IIB")  # The height, the width, and the orientation to give the mask.

_DTYPES = {"I;16": "u2", "I;16B": "u2", "I": "i4", "F": "f4"}


def framed(data: bytes, frame: Frame, title: str, image: str) -> bytes:
    """Return the file `data`, called `title`, as the mask of the `image` that has `frame`."""
    from streams.formats.images import pillow

    with pillow.opened(io.BytesIO(data)) as mask:
        own, left = pillow.frame_of(mask), pillow.turn_left(mask)
    if own.orientation != 1:  # It has a tag of its own, as its image has.
        turn = left if own[:2] == frame[:2] else None
    else:
        turn = frame.turn_of(own[:2], title, image)
    if turn is None:
        raise NeedsOption(f"is {own}, but its image {image} is {frame}. Give them one size.")
    return HEAD.pack(*frame[:2], turn) + data


def blank(frame: Frame) -> bytes:
    """The bytes that stand for no mask."""
    return HEAD.pack(*frame[:2], 1)


def spec_with(dtype: Any) -> Spec:
    return Spec((None, None), dtype, ("height", "width"), kind="mask")


def mask_spec(file: BinaryIO) -> Spec:
    """Describe masks like the one in an open file, which has no frame."""
    from streams.formats.images import pillow

    with pillow.opened(file) as mask:
        return spec_with(_DTYPES.get(mask.mode, "u1"))


def palette_in(file: BinaryIO) -> dict[int, bytes]:
    """The colour of each index of a mask's palette, without the black that pads one."""
    from streams.formats.images import pillow

    with pillow.opened(file) as mask:
        layout, data = mask.palette.getdata() if mask.mode == "P" else ("", b"")
    colours = [bytes(data[at : at + 3]) for at in range(0, len(data), 3)] if layout == "RGB" else []
    return {index: colour for index, colour in enumerate(colours) if any(colour) or not index}


def decode_mask(dtype: str, data: bytes) -> tuple[Array, None]:
    """Return the row of what `framed` or `blank` gave."""
    from streams.formats.images import depths, pillow

    (height, width, orientation), data = HEAD.unpack_from(data), data[HEAD.size :]
    if height * width > MOST_PIXELS:
        raise too_large()
    if not data:
        return np.full((height, width), NO_CLASS, dtype), None
    with pillow.opened(pillow.stream(data)) as mask:
        if lost := depths.loss(mask):
            raise ValueError(f"it {lost}")
        stretch, is_inverted = depths.stretch(mask), depths.is_inverted(mask)
        pillow.load(mask, data)
        stored = ~np.asarray(mask) if is_inverted else np.asarray(mask)
    stored = _grey(stored) if stored.ndim == 3 else stored
    if stretch != 1:
        stored = np.rint(stored / stretch).astype(stored.dtype)
    classes = np.array(turned(stored, orientation), dtype, order="C")
    if not np.can_cast(stored.dtype, dtype) and (classes != turned(stored, orientation)).any():
        raise NeedsOption(f"has values beyond the {dtype} of the first mask. Save the masks alike.")
    return classes, None


def _grey(bands: Array) -> Array:
    """The one value of each pixel of a mask that was saved with colours, or with transparency."""
    colours = 3 if bands.shape[2] > 2 else 1
    grey, alpha = bands[..., 0], bands[..., colours:]
    if (bands[..., :colours] != grey[..., None]).any():
        fault = "is in colour, and nothing says which class each colour is"
    elif alpha.size and np.ptp(alpha) and not np.ptp(grey):
        fault = "is drawn only in its transparency, and would read as one class"
    else:
        return grey
    raise NeedsOption(
        f"{fault}. Save the masks as palette images, or as grey ones whose values are the classes."
    )
