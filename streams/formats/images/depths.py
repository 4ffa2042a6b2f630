"""Images whose values Pillow would change without a word: further bands, deep colour, signs."""

import struct
from contextlib import suppress
from typing import Any, BinaryIO

from PIL import Image, ImageMode, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from streams.errors import many

AS_ARRAY = (
    "Save it as 8-bit colour or as 16-bit grey, or stack such images in a .npy file and build "
    "from that. A folder of TIFFs also opens in place, and can be repacked, with --mode stored."
)

_KINDS = {1: "uint", 2: "int", 3: "float"}
_KEPT = ("uint12", "uint16", "int16", "int32", "float32")
_JPEG2000_START, _JPEG2000_DEPTH = b"\xff\x4f\xff\x51", 42


def loss(image: Any) -> str | None:
    """Say what `image`, opened but not yet decoded, has that decoding would lose."""
    if image.format == "TIFF":
        return None if _is_kept(image) else _described(image.tag_v2)
    is_deep = ImageMode.getmode(image.mode).typestr == "|u1" and _declares_over_8_bits(image)
    return "has several bands of more than 8 bits" if is_deep else None


def stretch(image: Any) -> float:
    """By how much decoding will multiply the values of `image`, to make its highest level white."""
    if image.mode not in ("L", "I", "RGB") or not image.tile:
        return 1
    arguments = image.tile[0].args
    if image.format == "PPM" and image.tile[0].codec_name != "raw":
        return float((65535 if image.mode == "I" else 255) / arguments[-1])
    layout = arguments[0] if isinstance(arguments, tuple) else arguments
    return {"L;2": 85, "L;4": 17}.get(str(layout)[:3], 1)


def is_inverted(image: Any) -> bool:
    """Whether decoding will invert the values of `image`, a TIFF that stores white as 0."""
    is_shallow = image.format == "TIFF" and image.mode in ("1", "L")
    return is_shallow and image.tag_v2.get(Tag.PhotometricInterpretation, 0) == 0


def has_white_at_zero(image: Any) -> bool:
    """Whether `image` is a grey TIFF that stores white as 0. Pillow inverts those of 8 bits."""
    is_such = image.format == "TIFF" and image.tag_v2.get(Tag.PhotometricInterpretation) == 0
    return is_such and _sample(image.tag_v2) not in ("uint1", "uint2", "uint4")


def tiff_layout(file: BinaryIO) -> str | None:
    """Say what the pixels are of a TIFF that Pillow doesn't open, if `file` is one."""
    with suppress(SyntaxError, ValueError, OSError, struct.error):
        file.seek(0)
        start = file.read(16)
        tags = TiffImagePlugin.ImageFileDirectory_v2(start if start[2:3] == b"+" else start[:8])
        file.seek(tags.next)
        tags.load(file)
        has_pixels = Tag.StripByteCounts in tags or Tag.TileByteCounts in tags
        return _described(tags) if has_pixels else None
    return None


def _is_kept(image: Any) -> bool:
    tags = image.tag_v2
    bands, sample = tags.get(Tag.SamplesPerPixel, 1), _sample(tags)
    # A band beyond the colours is of the kind 0 unless it is alpha.
    if bands > Image.getmodebands(image.mode) or 0 in tags.get(Tag.ExtraSamples, ()):
        return False
    if sample in ("uint1", "uint2", "uint4", "uint8"):
        return True
    # libtiff turns compressed values to this machine's order, and Pillow turns them again.
    is_swapped = tags.prefix == b"MM" and tags.get(Tag.Compression, 1) != 1 and sample != "uint16"
    return bands == 1 and sample in _KEPT and not is_swapped


def _sample(tags: Any) -> str:
    kind, bits = (tags.get(tag, (1,))[0] for tag in (Tag.SampleFormat, Tag.BitsPerSample))
    return f"{_KINDS.get(kind, 'complex')}{bits}"


def _described(tags: Any) -> str:
    order = "big-endian " * (tags.prefix == b"MM")
    packed = "compressed " * bool(order and tags.get(Tag.Compression, 1) != 1)
    bands = many(tags.get(Tag.SamplesPerPixel, 1), "band")
    return f"is a TIFF with {bands} of {packed}{order}{_sample(tags)}"


def _declares_over_8_bits(image: Any) -> bool:
    if image.format == "JPEG2000":
        image.fp.seek(0)
        head = image.fp.read(1 << 16).partition(_JPEG2000_START)
        depth = b"".join(head[1:])[_JPEG2000_DEPTH : _JPEG2000_DEPTH + 1]
        return any(byte & 0x7F >= 8 for byte in depth)
    decoding = image.tile[0].args if image.format in ("PNG", "PPM") and image.tile else ""
    return ";16" in decoding if isinstance(decoding, str) else decoding[-1] > 255
