"""A font for the names in a picture. Pillow's own has little more than ASCII."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import ImageFont

# What Linux, macOS and Windows usually have, for alphabets and then for East Asian scripts.
_FONTS = (
    *("DejaVuSans.ttf", "NotoSans-Regular.ttf", "LiberationSans-Regular.ttf", "Arial Unicode.ttf"),
    *("arial.ttf", "NotoSansCJK-Regular.ttc", "msyh.ttc", "malgun.ttf"),
)


def lettering(names: list[str], size: int) -> tuple[Any, list[str]]:
    """Return the font that shows most of `names`, and them with escapes for letters it lacks."""
    names = [unicodedata.normalize("NFC", name) for name in names]
    letters = {letter for name in names for letter in name if not letter.isascii()}
    fonts = list(_installed(size)) if letters else []
    font = min([ImageFont.load_default(size), *fonts], key=lambda one: len(_lacking(one, letters)))
    escapes = {ord(letter): ascii(letter)[1:-1] for letter in _lacking(font, letters)}
    return font, [name.translate(escapes) for name in names]


def _installed(size: int) -> Iterator[Any]:
    for name in _FONTS:
        with suppress(OSError):
            yield ImageFont.truetype(name, size)


def _lacking(font: Any, letters: set[str]) -> set[str]:
    box = bytes(font.getmask("\uffff"))  # No font has this one.
    return {letter for letter in letters if bytes(font.getmask(letter)) == box}
