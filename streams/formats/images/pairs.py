"""Noticing masks among a folder's images, which would pass for a class or for images."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path

from streams.errors import warn
from streams.formats.folders.layouts import FILLERS, Folder, words_of
from streams.formats.names import SPLITS, usual_split

_IMAGES = r"images?|imgs?|inputs?|photos|frames|scans|rgb"
_MASKS = r"masks|labels|annotations?|anns?|gts?|ground.?truths?|seg(s|mentations?)?|trimaps?"
_FORMS = r"jpe?g|png|tiff?|raw|original|binary|class|object|semantic|instance|fine|left|bit|aug"


def refuse_pairs(where: Path, held: Mapping[str, set[str]]) -> None:
    """Refuse `images` beside `masks`, but not the classes `mask` and `no_mask`."""
    masks = [name for name in held if _has_word(f"{_MASKS}|mask|label", name)]
    for mask, other in itertools.product(masks, [name for name in held if name not in masks]):
        is_images = _has_word(_IMAGES, other)
        stems = held[mask] | {re.sub(r"[ _.-][^\W\d_]+$", "", stem) for stem in held[mask]}
        is_paired = stems & held[other] and (is_images or _has_word(_MASKS, mask))
        is_named = is_images and not _has_word(_IMAGES, mask) and _rest(mask) == _rest(other)
        if is_paired or is_named:
            raise ValueError(
                f"In {where}, {other!r} and {mask!r} look like images and their masks, which a "
                "build cannot pair. Save them as the arrays images and labels of a .npz, or rename "
                "the folders if they are classes."
            )


def _rest(name: str) -> list[str]:
    """What a folder's name says besides images or masks: `face` in `train_face_masks`."""
    words = re.sub(rf"\b({_IMAGES}|{_MASKS}|mask|label|{_FORMS})\b", "", " ".join(words_of(name)))
    return [
        word for word in words.split() if word not in FILLERS and usual_split(word) not in SPLITS
    ]


def warn_of_masks(root: Path, stems: Mapping[Folder, set[str]]) -> None:
    """Warn of `a_mask` beside `a`."""
    ending = re.compile(rf"(.+)[ _.-](?:{_MASKS}|mask|label)", re.IGNORECASE)
    for folder, own in stems.items():
        if masks := [s for s in own if (match := ending.fullmatch(s)) and match[1] in own]:
            return warn(
                f"In {root.joinpath(*folder)}, files such as {min(masks)!r} look like the masks of "
                "others, but count as images. Move them out of the folder."
            )


def _has_word(pattern: str, name: str) -> bool:
    return re.search(rf"\b({pattern})\b", " ".join(words_of(name))) is not None
