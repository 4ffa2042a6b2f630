"""Which images a folder holds, and the split and class that each one's place gives it."""

import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from streams.errors import listed, warn
from streams.formats.images.layouts import lay_out

FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TGA", "TIFF", "WEBP")

_SPLITS = ("train", "valid", "test")
_HIDDEN = (".", "__MACOSX", "@eaDir")
# Pictures that Pillow cannot read, which it would be wrong to pass over in silence.
_UNREAD = (".heic", ".heif", ".dcm", ".dng", ".cr2", ".nef", ".arw", ".exr", ".jxl", ".svg")


class Picture(NamedTuple):
    """An image's path within the folder, and its class if it has one."""

    name: str
    label: str | None


def find_pictures(root: Path) -> tuple[dict[str, list[Picture]], list[str]]:
    """Return the pictures of each split, by class and then by path, and the classes.

    The unlabeled come last. Classes are sorted as text or, if all are numbers, by value.
    """
    names = _image_names(root)
    folders = {name: tuple(name.split("/")[:-1]) for name in names}
    stems: dict[tuple[str, ...], set[str]] = {}
    for name, folder in folders.items():
        stems.setdefault(folder, set()).add(name.rpartition("/")[2].rpartition(".")[0])
    parts = lay_out(root, stems)
    splits: dict[str, list[Picture]] = {split: [] for split in _SPLITS}
    labels = {part.label: spelled(part.label) for part in parts.values() if part.label}
    for name in sorted(names, key=spelled):
        part = parts[folders[name]]
        if part.labeled and not part.label:
            raise ValueError(f"{root / name} has no class. Move it to a subfolder named for one.")
        splits[part.split or "train"].append(Picture(name, labels.get(part.label or "")))
    classes = sorted(set(labels.values()))
    if all(name.isdecimal() for name in classes):
        classes.sort(key=int)
    places = {label: place for place, label in enumerate([*classes, None])}
    for pictures in splits.values():
        pictures.sort(key=lambda picture: places[picture.label])
    _warn_of_odd_classes(root, splits, classes)
    return {split: pictures for split, pictures in splits.items() if pictures}, classes


def spelled(name: str) -> str:
    """A file's name as every system spells it."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _image_names(root: Path) -> list[str]:
    ends = tuple(end for end, name in Image.registered_extensions().items() if name in FORMATS)
    files = list(_walk(str(root), "", frozenset()))
    if unread := [name for name in files if name.lower().endswith(_UNREAD)]:
        warn(
            f"Pictures in a format that Pillow doesn't read are left out: {listed(unread, 3)}. "
            "Save them as PNG or JPEG to include them."
        )
    if names := [name for name in files if name.lower().endswith(ends)]:
        return names
    raise ValueError(
        f"There are no images in {root}. Give --from a folder with a subfolder for each class, "
        "or name the published dataset that these files are: streams build NAME --from FOLDER"
    )


def _warn_of_odd_classes(
    root: Path, splits: Mapping[str, Sequence[Picture]], classes: Sequence[str]
) -> None:
    """A folder that only wraps the classes, or the images, would pass for a class."""
    trained = {picture.label for picture in splits["train"]}
    nested = (f"/{p.label}/" in f"/{p.name}".rpartition("/")[0] for p in splits["train"])
    if len(classes) == 1 and any(nested):
        warn(
            f"All labeled images in {root} have the one class {classes[0]!r}. If the classes are "
            "folders inside that one, give it to --from."
        )
    elif trained and (unseen := [label for label in classes if label not in trained]):
        warn(
            f"No training image in {root} has the class {listed(unseen)}. If that is a mistake, "
            "name the classes' folders alike in every split."
        )


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    """Yield the files under `folder`, following links unless they lead back up."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(_HIDDEN):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            else:
                yield prefix + entry.name
