"""The files below a folder, and the split and class that each one's place gives it."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from streams.errors import listed
from streams.formats.folders.layouts import Contents, Folder, lay_out

_SPLITS = ("train", "valid", "test")
_HIDDEN = (".", "__MACOSX", "@eaDir")


class Placed(NamedTuple):
    """A file's path within the folder, and its class if it has one."""

    name: str
    label: str | None


def walk(folder: str, prefix: str = "", above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the files under `folder` in any order, following links unless they lead back up."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(_HIDDEN):
                continue
            if entry.is_dir():
                yield from walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            else:
                yield prefix + entry.name


def placed(
    root: Path, names: Sequence[str], kind: Contents
) -> tuple[dict[str, list[Placed]], list[str]]:
    """Return the files `names` of each split, by class and then by path, and the classes.

    The unlabeled come last. Classes are sorted as text or, if all are numbers, by value.
    """
    parts = lay_out(root, stems_by_folder(names), kind)
    splits: dict[str, list[Placed]] = {split: [] for split in _SPLITS}
    labels = {part.label: spelled(part.label) for part in parts.values() if part.label}
    for name in sorted(names, key=spelled):
        part = parts[tuple(name.split("/")[:-1])]
        if part.labeled and not part.label:
            raise ValueError(f"{root / name} has no class. Move it to a subfolder named for one.")
        splits[part.split or "train"].append(Placed(name, labels.get(part.label or "")))
    classes = sorted(set(labels.values()))
    if all(name.isdecimal() for name in classes):
        classes.sort(key=int)
    places = {label: place for place, label in enumerate([*classes, None])}
    for files in splits.values():
        files.sort(key=lambda file: places[file.label])
    _warn_of_odd_classes(root, splits, classes, kind)
    return {split: files for split, files in splits.items() if files}, classes


def stems_by_folder(names: Iterable[str]) -> dict[Folder, set[str]]:
    """The names of the files directly in each folder, without their extensions."""
    stems: dict[Folder, set[str]] = {}
    for name in names:
        *folder, file = name.split("/")
        stems.setdefault(tuple(folder), set()).add(file.rpartition(".")[0])
    return stems


def spelled(name: str) -> str:
    """A file's name as every system spells it."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _warn_of_odd_classes(
    root: Path, splits: Mapping[str, Sequence[Placed]], classes: Sequence[str], kind: Contents
) -> None:
    """A folder that only wraps the classes, or the files, would pass for a class."""
    trained = {file.label for file in splits["train"]}
    nested = (f"/{f.label}/" in f"/{f.name}".rpartition("/")[0] for f in splits["train"])
    if len(classes) == 1 and any(nested):
        kind.warn(
            f"All labeled {kind.noun}s in {root} have the one class {classes[0]!r}. If the classes "
            f"are folders inside it, {kind.verb} that folder."
        )
    elif trained and (unseen := [label for label in classes if label not in trained]):
        kind.warn(
            f"No training {kind.noun} in {root} has the class {listed(unseen)}. If that is a "
            "mistake, name the classes' folders alike in every split."
        )
