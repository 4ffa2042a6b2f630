"""What the folders above an image say of it: its split, and its class or that it has none.

A name is judged among its neighbours: `train` is a split beside `test`, and a class beside `bus`.
"""

import itertools
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from streams.errors import listed, warn
from streams.formats.names import FEATURES, SPLITS, parse, usual_split

Folder = tuple[str, ...]

_LABELED = re.compile(r"(un[ _-]?|non[ _-]?)?labell?ed", re.IGNORECASE)
_FILLERS = {*FEATURES, "", "set", "dataset", "split", "dir", "folder"}
_IMAGES = r"images?|imgs?|inputs?|photos|frames|scans|rgb"
_MASKS = r"masks|labels|annotations?|anns?|gts?|ground.?truths?|seg(s|mentations?)?|trimaps?"
_FORMS = r"jpe?g|png|tiff?|raw|original|binary|class|object|semantic|instance|fine|left|bit|aug"


class Part(NamedTuple):
    """What a folder's images are. `labeled` is `None` unless a folder's name says which."""

    split: str | None = None
    labeled: bool | None = None
    label: str | None = None


class _Name(NamedTuple):
    """A folder's name taken apart: `seg_train` is the split "train" and the rest "seg"."""

    split: str | None
    labeled: bool | None
    rest: str

    @classmethod
    def of(cls, name: str) -> "_Name":
        mark = _LABELED.search(name)
        parsed = parse(re.sub(r"\d+", "_", _LABELED.sub("_", name)))
        rest = "_".join(word for word in _words(parsed.leaf) if word not in _FILLERS)
        return cls(parsed.split, None if mark is None else not mark[1], rest)


def lay_out(root: Path, stems: Mapping[Folder, set[str]]) -> dict[Folder, Part]:
    """Give each folder its part, from the `stems` of the images directly in each."""
    tree: dict[Folder, dict[str, None]] = {}
    for folder in sorted(stems):
        for depth, name in enumerate(folder):
            tree.setdefault(folder[:depth], {})[name] = None
    parts: dict[Folder, Part] = {(): Part()}
    for above, names in tree.items():
        where = root.joinpath(*above)
        held = {name: stems.get((*above, name), set()) for name in names}
        _refuse_pairs(where, held)
        inner = _parts(where, parts[above], held)
        parts.update({(*above, name): part for name, part in inner.items()})
    _warn_of_masks(root, stems)
    for above, names in tree.items():
        outer = parts[above[:-1]]
        if outer.label and not outer.split and parts[above].split and len(names) > 1:
            warn(
                f"The images in {root.joinpath(*above)} have the class {outer.label!r}. If the "
                f"classes are {listed(names, 3)}, give --from the folder that holds the splits."
            )
            break
    return parts


def _parts(where: Path, outer: Part, held: Mapping[str, Collection[str]]) -> dict[str, Part]:
    """The part of each folder in `where`, given the images that each has `held` directly."""
    names = {folder: _Name.of(folder) for folder in held}
    splits = _splits(where, outer, names, held)
    parts = {}
    for folder, name in names.items():
        part = outer._replace(split=name.split) if folder in splits else outer
        is_marked = name.labeled is False or (name.labeled and (folder in splits or not name.rest))
        if is_marked or (name.labeled and _has_unlabeled_twin(name, names.values())):
            part = part._replace(labeled=name.labeled, label=part.label if name.labeled else None)
        elif folder not in splits and part.labeled is not False:
            part = part._replace(label=part.label or folder)
        parts[folder] = part
    return parts


def _has_unlabeled_twin(name: _Name, names: Collection[_Name]) -> bool:
    return any(other.labeled is False and other.rest == name.rest for other in names)


def _splits(
    where: Path, outer: Part, names: Mapping[str, _Name], held: Mapping[str, Collection[str]]
) -> list[str]:
    """Those of the folders in `where` that are splits, and not classes that sound like one."""
    found = {folder: name for folder, name in names.items() if name.split}
    others = [f for f, name in names.items() if not name.split and name.labeled is None]
    pairs = list(itertools.combinations(found, 2))
    differing = [(found[a], found[b]) for a, b in pairs if found[a].split != found[b].split]
    is_sure = any(first.rest == second.rest for first, second in differing)
    is_plain = {f: not name.rest for f, name in found.items()}
    if outer.split and not outer.label:  # Here are the classes, unless an archive doubled a folder.
        is_doubled = not others and {name.split for name in found.values()} == {outer.split}
        if is_doubled and len(found) == 1 and (any(is_plain.values()) or where.name in found):
            return list(found)
        if others or not is_sure:
            return []
    if others:
        is_top = outer == Part()
        if is_sure or any(is_top and is_plain[f] and not held[f] for f in found):
            raise ValueError(
                f"{where} has both the splits {listed(found)} and the folders {listed(others)}. "
                "Keep only train, valid, test and unlabeled there, with the classes inside them."
            )
        return []
    hold_classes = all(is_plain[f] or not (held[f] or outer.label) for f in found)
    if not (is_sure or hold_classes or (differing and any(is_plain.values()))):
        return []
    for a, b in pairs:
        if found[a][:2] == found[b][:2] and not all(usual_split(f) in SPLITS for f in (a, b)):
            raise ValueError(
                f"In {where}, both {a!r} and {b!r} could be the split {found[a].split!r}. Keep one "
                "folder for each split, with the classes inside it."
            )
    if outer.split not in (None, "train") and any(n.split != outer.split for n in found.values()):
        raise ValueError(
            f"{where} is in the split {outer.split!r}, but holds the splits {listed(found)}. "
            "Rename one or the other."
        )
    return list(found)


def _refuse_pairs(where: Path, held: Mapping[str, set[str]]) -> None:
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
    words = re.sub(rf"\b({_IMAGES}|{_MASKS}|mask|label|{_FORMS})\b", "", " ".join(_words(name)))
    return [
        word for word in words.split() if word not in _FILLERS and usual_split(word) not in SPLITS
    ]


def _warn_of_masks(root: Path, stems: Mapping[Folder, set[str]]) -> None:
    ending = re.compile(rf"(.+)[ _.-](?:{_MASKS}|mask|label)", re.IGNORECASE)
    for folder, own in stems.items():
        if masks := [s for s in own if (match := ending.fullmatch(s)) and match[1] in own]:
            return warn(
                f"In {root.joinpath(*folder)}, files such as {min(masks)!r} look like the masks of "
                "others, but count as images. Move them out of the folder."
            )


def _has_word(pattern: str, name: str) -> bool:
    return re.search(rf"\b({pattern})\b", " ".join(_words(name))) is not None


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())
