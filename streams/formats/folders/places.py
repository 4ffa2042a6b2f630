"""The split and the class that each file's place gives it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streams.errors import listed
from streams.formats.folders.files import Files, Folder, spelled
from streams.formats.folders.layouts import Contents, Part, lay_out
from streams.formats.folders.metadata import other_labels
from streams.spec import Array, Rows

SPLITS = ("train", "valid", "test")


class Placed(NamedTuple):
    """Some `files`, the `codes` of their `classes` or -1 for none, and the rows of each split."""

    files: Files
    codes: Array
    classes: list[str]
    splits: dict[str, Rows]


def placed(root: Path, files: Files, kind: Contents) -> Placed:
    """Order `files` by split and by class, and otherwise as they come.

    The unlabeled come last. Classes are sorted as text or, if all are numbers, by value.
    """
    held = files.by_folder()
    parts = lay_out(root, held, kind)
    classes = sorted({spelled(part.label) for part in parts.values() if part.label})
    if all(name.isdecimal() for name in classes):
        classes.sort(key=int)
    code_of = {label: code for code, label in enumerate(classes)}
    parts = {folder: parts[folder] for folder in held}
    for folder, part in parts.items():
        if part.labeled and not part.label:
            raise ValueError(
                f"{root / held[folder][0]} has no class. Move it to a subfolder named for one."
            )
    _warn_of_odd_classes(root, parts, classes, kind)
    for doubt in other_labels(root) if classes else ():
        kind.warn(doubt)
    # From here on, each array has a value for each folder or for each file.
    codes = np.array([code_of.get(spelled(part.label or ""), -1) for part in parts.values()])
    splits = np.array([SPLITS.index(part.split or "train") for part in parts.values()], np.int8)
    ranks = splits * np.int64(len(classes) + 1) + codes % (len(classes) + 1)
    homes = files.folders()[1]
    order = np.argsort(ranks[homes], kind="stable")
    homes = homes[order]
    return Placed(files.picked(order), codes[homes], classes, rows_by_split(splits[homes]))


def rows_by_split(splits: Array) -> dict[str, Rows]:
    """The rows of each split that has any, from each row's place in `SPLITS`."""
    found = {split: np.flatnonzero(splits == place) for place, split in enumerate(SPLITS)}
    return {split: rows for split, rows in found.items() if len(rows)}


def _warn_of_odd_classes(
    root: Path, parts: Mapping[Folder, Part], classes: Sequence[str], kind: Contents
) -> None:
    """A folder that only wraps the classes, or the files, would pass for a class."""
    training = {f: part.label for f, part in parts.items() if part.split in (None, "train")}
    trained = {spelled(label or "") for label in training.values()}
    if len(classes) == 1 and any(label in folder[:-1] for folder, label in training.items()):
        kind.warn(
            f"All labeled {kind.noun}s in {root} have the one class {classes[0]!r}. If the classes "
            f"are folders inside it, {kind.verb} that folder."
        )
    elif trained and (unseen := [label for label in classes if label not in trained]):
        kind.warn(
            f"No training {kind.noun} in {root} has the class {listed(unseen)}. If that is a "
            "mistake, name the classes' folders alike in every split."
        )
