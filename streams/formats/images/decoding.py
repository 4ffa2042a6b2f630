"""From an image file's bytes to a row: Pillow's pixels, upright, with the channels first.

A row is a view of the decoder's own buffer, in which the channels come last. Pillow is imported
only when a file needs it.
"""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from streams.errors import NeedsOption, choice, require
from streams.formats.images import jpeg
from streams.formats.images.frames import MOST_PIXELS, Frame, too_large, turned
from streams.spec import IMAGE_AXES, Array, Spec, native

STORED = "stored"
# The channels and the dtype of each mode, by Pillow's names.
MODES = {
    "RGB": (3, "u1"),
    "RGBA": (4, "u1"),
    "L": (1, "u1"),
    "I;16": (1, "u2"),
    "I": (1, "i4"),
    "F": (1, "f4"),
}

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_VALUES = 16 * MOST_PIXELS


def spec_in(mode: str) -> Spec:
    """The spec of any image in one of the `MODES`."""
    channels, dtype = MODES[mode]
    return Spec((channels, None, None), dtype, IMAGE_AXES)


def image_spec(mode: str, file: BinaryIO) -> Spec:
    """Describe the row that an open file gives. Only its header is read."""
    if mode == STORED and _is_tiff(file):
        with _tiff(file) as (series, order, frame):
            return Spec(((*series.shape, 1)[order[2]], *frame[:2]), series.dtype, IMAGE_AXES)
    with _opened(file) as image:
        channels, dtype = MODES[_settled(mode, image)]
        return Spec((channels, *_pillow().frame_of(image)[:2]), dtype, IMAGE_AXES)


def frame_in(file: BinaryIO) -> Frame:
    """The frame of the image in an open file, whatever its pixels are."""
    pillow = _pillow()
    try:
        with pillow.opened(file) as image:
            return Frame(*pillow.frame_of(image))
    except pillow.Lossy:
        with _tiff(file) as (_, _, frame):
            return frame


def decode_image(mode: str, data: bytes) -> tuple[Array, None]:
    """Return the row of `data`. The decoders let other threads run meanwhile."""
    if mode in ("RGB", "L") and (pixels := jpeg.decoded(data, mode == "L")) is not None:
        if jpeg.may_be_turned(data):
            pixels = turned(pixels, frame_in(io.BytesIO(data)).orientation)
        return pixels.transpose(2, 0, 1), None
    if mode == STORED and data.startswith(_TIFF_STARTS):
        with _tiff(io.BytesIO(data)) as (series, order, frame):
            pixels = np.atleast_3d(series.asarray(maxworkers=1)).transpose(order)
            pixels = turned(pixels.astype(native(pixels.dtype), copy=False), frame.orientation)
            return pixels.transpose(2, 0, 1), None
    pillow = _pillow()
    with _opened(pillow.stream(data)) as image:
        mode, orientation = _settled(mode, image), pillow.turn_left(image)
        pillow.load(image, data)
        dtype = MODES[mode][1]
        if mode != "RGBA":  # It would only cause a warning.
            image.info.pop("transparency", None)
        is_ready = image.mode == mode or dtype != "u1"
        pixels = np.array(image if is_ready else image.convert(mode), dtype)
    return np.atleast_3d(turned(pixels, orientation)).transpose(2, 0, 1), None


def _settled(mode: str, image: Any) -> str:
    """The one of the `MODES` in which to read `image`, unless that would change its values."""
    from streams.formats.images.depths import loss

    pillow = _pillow()
    if lost := loss(image):
        raise pillow.Lossy(lost)
    if dtype := pillow.GREY_DTYPES.get(image.mode):
        own = next(name for name, form in MODES.items() if form == (1, dtype))
    else:
        own = "RGBA" if image.mode == "RGBA" else "RGB"
    if mode == STORED:
        return own
    held, wanted = MODES[own][1], MODES[mode][1]
    if held != wanted and (held, wanted) not in (("u2", "i4"), ("u2", "f4")):
        raise NeedsOption(
            f"has pixels of {np.dtype(held)}, but the rows are {np.dtype(wanted)}. If all the "
            "images are like it, pass ",
            choice("mode", own),
            ". If not, save them alike.",
        )
    return mode


@contextmanager
def _opened(file: BinaryIO) -> Iterator[Any]:
    pillow = _pillow()
    try:
        with pillow.opened(file) as image:
            yield image
    except pillow.Lossy as error:
        advice = ["Pass "] if _is_tiff(file) else ["Save it as a TIFF, and pass "]
        raise pillow.unreadable(error, *advice, choice("mode", STORED), ".") from None


@contextmanager
def _tiff(file: BinaryIO) -> Iterator[tuple[Any, list[int], Frame]]:
    """The first series of a TIFF, which of its axes are y, x and the bands, and its frame."""
    tifffile = require("tifffile", "Reading a TIFF as it is stored")
    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            series = tiff.series[0]
            if series.ndim > 3:
                raise ValueError(f"it has the {series.ndim} axes {series.axes}")
            y, x = map(series.axes.index, "YX")
            if series.shape[y] * series.shape[x] > MOST_PIXELS:
                raise too_large()
            if math.prod(series.shape) > _MOST_VALUES:
                raise ValueError(f"it declares more than the limit of {_MOST_VALUES:,} values")
            tag = series.keyframe.tags.valueof("Orientation")
            yield series, [y, x, 3 - y - x], Frame.of(series.shape[y], series.shape[x], tag)
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # Each of its decompressors has errors of its own.
        raise ValueError(f"it is cut off or damaged: {error}") from None


def _is_tiff(file: BinaryIO) -> bool:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start in _TIFF_STARTS


def _pillow() -> ModuleType:
    from streams.formats.images import pillow

    return pillow
