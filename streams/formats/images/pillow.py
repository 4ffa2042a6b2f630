"""Opening an image with Pillow, which by itself would pass over some damage.

A `ValueError` holds the bare cause. A `NeedsOption` holds all that follows the file's name.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

from PIL import ExifTags, Image, ImageFile

from streams.errors import NeedsOption
from streams.formats.images import jpeg
from streams.formats.images.depths import tiff_layout
from streams.formats.images.frames import MOST_PIXELS, Frame, too_large

FORMATS = ("JPEG", "PNG", "AVIF", "BMP", "GIF", "JPEG2000", "PPM", "TIFF", "WEBP", "TGA")
GREY_DTYPES = {"1": "u1", "L": "u1", "LA": "u1", "I;16": "u2", "I;16B": "u2", "I": "i4", "F": "f4"}

_PNG_SIGNATURE_BYTES = 8


class Lossy(ValueError):
    """An image whose values Pillow cannot give as they are stored. It says what the image has."""


@contextmanager
def opened(file: BinaryIO) -> Iterator[Any]:
    """Read the header of one image that is within the limit."""
    try:
        with Image.open(file, formats=_readable()) as image:
            if image.width * image.height > MOST_PIXELS:
                raise too_large()
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise ValueError("it has several frames")
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large() from None
    except Image.UnidentifiedImageError:
        if layout := tiff_layout(file):
            raise Lossy(layout) from None
        raise ValueError("it is empty, or not a picture") from None
    except (OSError, SyntaxError, EOFError, IndexError, TypeError, struct.error) as error:
        raise ValueError(error) from None


def frame_of(image: Any) -> Frame:
    """The frame of an image that is not yet decoded."""
    if image.format == "TIFF":  # Pillow gives their size upright.
        tag = image.tag_v2.get(ExifTags.Base.Orientation)
        return Frame(image.height, image.width, Frame.of(0, 0, tag).orientation)
    # PNG's own method would decode the image.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return Frame.of(image.height, image.width, orientation)


def turn_left(image: Any) -> int:
    """The orientation that an image still needs once it is decoded. Pillow turns TIFFs itself."""
    return 1 if image.format == "TIFF" else frame_of(image).orientation


def stream(data: bytes) -> BinaryIO:
    """`data` as a file for `load`."""
    return _Unpadded(data) if ImageFile.LOAD_TRUNCATED_IMAGES else io.BytesIO(data)


def load(image: Any, data: bytes) -> None:
    """Decode the `image` that was opened from `stream(data)`: all of it, or none."""
    if isinstance(image.fp, _Unpadded):
        image.fp.is_decoding = True
    if image.format == "PNG":
        _check_chunks(data)
    image.load()
    # libjpeg fills whatever comes after a premature mark of the end with middle grey.
    if image.format in ("JPEG", "MPO") and _ends_in_grey(image):
        with opened(io.BytesIO(jpeg.continued(data))) as longer:
            if longer.tobytes() != image.tobytes():
                raise ValueError("it is cut off or damaged: its pixels end early")


def unreadable(error: Lossy, *advice: Any) -> NeedsOption:
    """What follows the name of an image that Pillow would change."""
    return NeedsOption(f"{error}, which Pillow cannot read as stored. ", *advice)


class _Unpadded(io.BytesIO):
    """Some packages tell Pillow, for the whole process, to pad files that are cut off."""

    is_decoding = False

    def read(self, size: int | None = -1) -> bytes:
        if not (data := super().read(size)) and size and self.is_decoding:
            raise ValueError("image file is truncated")
        return data


def _ends_in_grey(image: Any) -> bool:
    corner = image.crop((image.width - 1, image.height - 1, *image.size))
    return set(corner.tobytes()) <= {127, 128}


def _check_chunks(data: bytes) -> None:
    """Pillow ignores the checksums of a PNG's pixels."""
    place, view = _PNG_SIGNATURE_BYTES, memoryview(data)
    while (kind := data[place + 4 : place + 8]) not in (b"IEND", b""):
        end = place + 8 + int.from_bytes(data[place : place + 4], "big")
        stored = data[end : end + 4]
        if kind == b"IDAT" and zlib.crc32(view[place + 4 : end]).to_bytes(4, "big") != stored:
            raise ValueError("it is damaged: a checksum differs" if stored else "it is truncated")
        place = end + 4


@cache
def _readable() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]
