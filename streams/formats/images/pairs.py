"""Noticing masks among a folder's images, and finding each one's image."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streams.errors import listed, warn
from streams.formats.folders.files import Files, Folder, spelled
from streams.formats.folders.layouts import FILLERS, splits_named, tree_of, words_of
from streams.formats.names import SPLITS, parse, usual_split
from streams.spec import Array

_IMAGES = r"images?|imgs?|inputs?|photos|frames|scans|rgb"
_MASKS = r"masks|labels|annotations?|anns?|gts?|ground.?truths?|seg(s|mentations?)?|trimaps?"
_FORMS = r"jpe?g|png|tiff?|raw|original|binary|class|object|semantic|instance|fine|left|bit|aug"
_MASK_ENDING = rf"[ _.-](?:{_MASKS}|mask|label)"
_LAST_WORD = re.compile(r"[ _.-][^\W\d_][^\W_]*$")
_FIRST_WORD = re.compile(rf"^({_MASKS}|mask|label|{_IMAGES})[ _.-]?(?=\d)", re.IGNORECASE)
NO_IMAGE = "no image has its name"
_LOOKED_AT = 20_000
_SHARED = -1  # In place of a row, where two images have one name.


class Pairs(NamedTuple):
    """The `images` of a folder without its masks.

    Attributes:
        masks: The path of each image's mask, or "". They are called "targets", unless an image has
            several. Then each kind is called by its folder and the ending of its names.
        splits: The split that the folders of each image, or of its mask, give it.
        strays: For each mask that has no one image, the reason.
    """

    images: Files
    masks: dict[str, Array]
    splits: Array
    strays: dict[str, str]


def paired(files: Files) -> Pairs | None:
    """Match the masks among `files` with their images, if some folders hold masks."""
    tree = tree_of(files.by_folder())
    tops = {(*above, mask) for above, held in tree.items() for _, mask in _pairs_in(held)}
    if not tops:
        return None
    folders, homes = files.folders()
    holds_masks = [any(f[:depth] in tops for depth in range(len(f) + 1)) for f in folders]
    is_mask = np.array(holds_masks)[homes]
    places = _Places(folders, holds_masks)
    images = files.picked(~is_mask)
    splits = np.array([places.split(folder) for folder in folders], object)[homes[~is_mask]]
    rows = _rows_by_key(images, places)
    kinds: dict[str, Array] = {}
    strays = {}
    for path in files.picked(is_mask):
        folder, stem = _parted(path)
        found = ((rows.get((places.key(folder), own)), end) for own, end in _stems_of_mask(stem))
        row, ending = next((pair for pair in found if pair[0] is not None), (None, ""))
        if row is None or row == _SHARED:
            strays[path] = NO_IMAGE if row is None else "several have its name"
            continue
        if (kind := places.own(folder) + f"/*{ending}" * bool(ending)) not in kinds:
            kinds[kind] = np.full(len(images), "", object)
        if kinds[kind][row]:
            strays[path] = f"its image has the mask {kinds[kind][row]!r} already"
        kinds[kind][row] = kinds[kind][row] or path
        splits[row] = splits[row] or places.split(folder)
    if kinds and np.sum([paths != "" for paths in kinds.values()], 0).max() == 1:
        kinds = {"targets": np.sum(list(kinds.values()), 0)}
    return Pairs(images, kinds, splits, strays)


def refuse_strays(root: Path, strays: Mapping[str, str]) -> None:
    """Refuse masks that belong to no one image."""
    for path, reason in strays.items():
        others = f" So it is with {listed([*strays][1:], 3)}." * (len(strays) > 1)
        raise ValueError(
            f"{root / path} is a mask, and {reason}.{others} Give each mask the name of its image, "
            "or list the pairs as lines of `image mask` in a file, and pass that as index=. If "
            "the folders are classes, rename them."
        )


def refuse_pairs(where: Path, held: Mapping[str, Collection[str]]) -> None:
    """Refuse `images` beside `masks`."""
    for images, masks in _pairs_in(held):
        raise ValueError(
            f"In {where}, {images!r} and {masks!r} look like images and their masks, which a build "
            "doesn't pair. Open the folder as it is, or make one file of it with streams repack. "
            "If they are classes, rename them."
        )


def warn_of_masks(root: Path, files: Files) -> None:
    """Warn of `a_mask` beside `a`, among the first of `files`."""
    files = files.picked(np.arange(min(len(files), _LOOKED_AT)))
    if not files.mention("mask", "label", "ann", "gt", "truth", "seg", "trimap"):
        return None
    ending = re.compile(rf"(.+){_MASK_ENDING}", re.IGNORECASE)
    for folder, own in files.by_folder().items():
        stems = _stems(own)
        if masks := [s for s in stems if (match := ending.fullmatch(s)) and match[1] in stems]:
            return warn(
                f"In {root.joinpath(*folder)}, files such as {min(masks)!r} look like the masks of "
                "others, but count as images. Move them out of the folder, into one called masks "
                "beside it."
            )


def names_masks(heading: str) -> bool:
    """Whether a folder or a column is named for masks."""
    return _has_word(f"{_MASKS}|mask|label", heading)


class _Places:
    """Compares the folders of images and of masks, by the names that both sides have.

    So `images/val/a` is the place of `masks/validation/a`, and `images` that of `ann/trimaps`.
    """

    def __init__(self, folders: Iterable[Folder], holds_masks: Iterable[bool]) -> None:
        sides: list[set[str]] = [set(), set()]
        for folder, side in zip(folders, holds_masks, strict=True):
            sides[side].update(folder)
        self._splits = splits_named(sides[0] | sides[1])
        self._shared = {*map(self._meant, sides[0])} & {*map(self._meant, sides[1])}

    def key(self, folder: Folder) -> tuple[str, ...]:
        return tuple(sorted(self._shared.intersection(map(self._meant, folder))))

    def split(self, folder: Folder) -> str:
        """The split that it names, or ""."""
        return next((self._splits[name] for name in folder[::-1] if name in self._splits), "")

    def own(self, folder: Folder) -> str:
        """What a folder of masks says besides its place."""
        names = (parse(name).leaf if name in self._splits else name for name in folder)
        return "/".join(name for name in names if name and spelled(name) not in self._shared)

    def _meant(self, name: str) -> str:
        return self._splits.get(name) or spelled(name)


def _pairs_in(held: Mapping[str, Collection[str]]) -> Iterator[tuple[str, str]]:
    """Yield `images` beside `masks`, but not the classes `mask` and `no_mask`."""
    masks = list(filter(names_masks, held))
    for mask, other in itertools.product(masks, [name for name in held if name not in masks]):
        is_images = _has_word(_IMAGES, other)
        if is_images and not _has_word(_IMAGES, mask) and _rest(mask) == _rest(other):
            yield other, mask
        elif is_images or _has_word(_MASKS, mask):
            stems = _stems(held[mask])
            stems |= {re.sub(r"[ _.-][^\W\d_]+$", "", stem) for stem in stems}
            if stems & _stems(held[other]):
                yield other, mask


def _rows_by_key(images: Files, places: _Places) -> dict[tuple[tuple[str, ...], str], int]:
    """Each image's row by its place and stem, with and without the words that all stems have."""
    parts = list(map(_parted, images))
    endings = {stem[len(_LAST_WORD.sub("", stem)) :] for _, stem in parts}
    common = endings.pop() if len(endings) == 1 else ""
    rows: dict[tuple[tuple[str, ...], str], int] = {}
    for is_whole in (False, True):
        own: dict[tuple[tuple[str, ...], str], int] = {}
        for row, (folder, stem) in enumerate(parts):
            short = stem if is_whole else _FIRST_WORD.sub("", stem.removesuffix(common))
            key = places.key(folder), short
            own[key] = _SHARED if key in own else row
        rows |= own
    return rows


def _stems_of_mask(stem: str) -> Iterator[tuple[str, str]]:
    """What its image may be called, with the ending that only the mask would then have."""
    short = stem
    for _ in range(3):
        yield short, stem[len(short) :]
        yield _FIRST_WORD.sub("", short), stem[len(short) :]
        short = _LAST_WORD.sub("", short)


def _parted(path: str) -> tuple[Folder, str]:
    *folder, name = path.split("/")
    return tuple(folder), spelled(name.rpartition(".")[0])


def _stems(paths: Iterable[str]) -> set[str]:
    return {_parted(path)[1] for path in paths}


def _rest(name: str) -> list[str]:
    """What a folder's name says besides images or masks: `face` in `train_face_masks`."""
    words = re.sub(rf"\b({_IMAGES}|{_MASKS}|mask|label|{_FORMS})\b", "", " ".join(words_of(name)))
    return [
        word for word in words.split() if word not in FILLERS and usual_split(word) not in SPLITS
    ]


def _has_word(pattern: str, name: str) -> bool:
    return re.search(rf"\b({pattern})\b", " ".join(words_of(name))) is not None
