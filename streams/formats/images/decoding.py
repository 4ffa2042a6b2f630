"""From an image file's bytes to Pillow's pixels, upright and with the channels first."""

import io
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, BinaryIO

import numpy as np

from streams.spec import IMAGE_AXES, Array, Spec


def image_spec(file: BinaryIO) -> Spec:
    return Spec((3, None, None), np.uint8, IMAGE_AXES)


def decode_image(data: bytes) -> tuple[Array, None]:
    """A (3, H, W) view of the decoder's own buffer, in which the channels come last."""
    if data[:2] == b"\xff\xd8" and b"Exif\0" not in data[:4096] and (turbo := _turbo()):
        if turbo.decode_jpeg_header(data)[2] in ("YCbCr", "Gray"):
            return turbo.decode_jpeg(data).transpose(2, 0, 1), None
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(data)) as image:
            return np.array(ImageOps.exif_transpose(image).convert("RGB")).transpose(2, 0, 1), None
    except OSError as error:
        raise ValueError(str(error)) from None


@cache
def _turbo() -> Any:
    return find_spec("simplejpeg") and import_module("simplejpeg")
