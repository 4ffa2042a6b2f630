"""JPEG files through simplejpeg: Pillow's pixels sooner, and word of damage that Pillow hides."""

import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from streams.formats.images.frames import MOST_PIXELS, too_large
from streams.spec import Array

_START, _END, _APP1, _SCAN = b"\xff\xd8", b"\xff\xd9", 0xE1, 0xDA
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd([0-79])")
_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST|progression", re.IGNORECASE)
_MOST_SLACK = 8  # Some cameras leave a few bytes after the last pixel.


def is_one(data: bytes) -> bool:
    """Whether `data` begins as a JPEG does."""
    return data.startswith(_START)


def decoded(data: bytes, grey: bool) -> Array | None:
    """The stored pixels as (H, W, 3), or if `grey` as (H, W, 1); `None` if that takes Pillow."""
    if not is_one(data) or not (turbo := _turbo()):
        return None
    try:
        height, width, colours, _ = turbo.decode_jpeg_header(data)
    except ValueError:
        return None
    if height * width > MOST_PIXELS:
        raise too_large()
    try:
        pixels: Array = turbo.decode_jpeg(
            data, "GRAY" if grey and colours == "Gray" else "RGB", fastdct=False, fastupsample=False
        )
    except ValueError as error:
        if _is_damage(str(error), data):
            raise ValueError(f"it is cut off or damaged: {error}") from None
        return None
    # The two libraries round differently when they convert colours.
    return pixels if colours == "Gray" or (colours in ("YCbCr", "RGB") and not grey) else None


def may_be_turned(data: bytes) -> bool:
    """Whether the file has a place for an orientation, in EXIF or XMP."""
    place = len(_START)
    while data[place] == 0xFF and data[place + 1] not in (_APP1, _SCAN, 0xFF):
        place += 2 + (data[place + 2] << 8 | data[place + 3])
    return data[place] != 0xFF or data[place + 1] != _SCAN


def continued(data: bytes) -> bytes:
    """The file with further bytes before its end. They change no pixel, unless some were lost."""
    return data[: data.rfind(_END)] + bytes(range(1, 255)) + _END


def _is_damage(message: str, data: bytes) -> bool:
    """Whether libjpeg's complaint is about the pixels, and not about padding or a header."""
    if not (left := _LEFT_OVER.search(message)):
        return bool(_DAMAGE.search(message))
    count, end = int(left[1]), data.rfind(_END)
    return count > _MOST_SLACK and (left[2] != "9" or len(set(data[end - count : end])) > 1)


@cache
def _turbo() -> Any:
    return find_spec("simplejpeg") and import_module("simplejpeg")
