"""A folder of images as a store, read where they lie: in classes, or beside their masks."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from streams.datasets import Column, Dataset
from streams.errors import NeedsOption, Option, listed, warn
from streams.formats.encoded import IMAGE
from streams.formats.folders.files import Files
from streams.formats.folders.layouts import Contents
from streams.formats.folders.places import SPLITS, placed, rows_by_split
from streams.formats.folders.store import FileStore, FolderClasses
from streams.formats.images.folders import images_among
from streams.formats.images.pairs import Pairs, paired, refuse_strays, warn_of_masks
from streams.formats.names import usual_split
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store
from streams.formats.text import read_text
from streams.spec import Rows

# Folders that say what they hold, and no class.
_PLAIN = r"(jpe?g|png)?[ _-]?(images?|imgs?)"
# Pascal VOC keeps all images in one folder, and lists those that are held out.
_HELD_OUT = re.compile(r"(?:.*/)?ImageSets/Segmentation/(val|test)\.txt")


def open_photographs(paths: Sequence[Path], *, mode: str | None = None) -> Store:
    """Open the images below a folder. It reads none, and asks for no file's size."""
    [root] = paths
    files = Files.below(root)
    images = images_among(files, root)
    if not images:
        raise ValueError(
            f"There is nothing to open in {root}: no images, sounds, tables, arrays or shards. "
            + (f"It has files such as {files[0]!r}." if files else "It is empty. Check the path.")
        )
    if pairs := paired(images):
        [are_lists] = files.ending_in([".txt"])
        return MaskStore(root, pairs, files.picked(are_lists), mode)
    warn_of_masks(root, images)
    return ClassStore(root, images, mode)


class ClassStore(FileStore):
    """`images` by class and then by path, with the unlabeled ones last, as in a build."""

    def __init__(self, root: Path, images: Files, mode: str | None) -> None:
        self._doubts: list[str] = []  # They concern only whoever reads the classes.
        kind = Contents("image", "open", _PLAIN, warn=self._doubts.append)
        files, self._codes, self._classes, splits = placed(root, images, kind)
        super().__init__(root, files, splits, IMAGE, mode)

    def offered(self, rows: Rows) -> Collection[str]:
        return ["targets"] if (self._codes[rows] >= 0).any() else []

    def column(self, name: str, rows: Rows) -> Column:
        for doubt in self._doubts:
            warn(doubt)
        return FolderClasses(self._codes[rows], self._classes)


class MaskStore(FileStore):
    """The images of `pairs` by path, with their masks as `targets`. `texts` may list splits."""

    def __init__(self, root: Path, pairs: Pairs, texts: Files, mode: str | None) -> None:
        refuse_strays(root, pairs.strays)
        splits = np.array([SPLITS.index(s) if s in SPLITS else 0 for s in pairs.splits])
        lists = list(filter(None, map(_HELD_OUT.fullmatch, texts)))
        for found in lists:
            splits[_listed_in(root / found[0], pairs.images)] = SPLITS.index(usual_split(found[1]))
        self.lists, self.masks = [root / found[0] for found in lists], pairs.masks
        super().__init__(root, pairs.images, rows_by_split(splits), IMAGE, mode)

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        refuse_several(self.root, self.masks, sources)
        return super().dataset(split, sources)


def _listed_in(path: Path, images: Files) -> list[bool]:
    """Mark the `images` that have a line in one of VOC's lists, as a stem or a path."""
    stems = [Path(name).stem for name in images]
    known, held, absent = set(stems), set(), []
    for line in filter(None, map(str.strip, read_text(path, "a list of images").splitlines())):
        files = [Path(line)] * ("/" not in line) + [Path(line.split()[0])]
        found = [name for file in files for name in (file.name, file.stem) if name in known]
        held.update(found[:1])
        absent += [line[:120]] * (not found)
    if absent:
        warn(
            f"{path} lists {listed(absent, 3)}, which no image is called. If they are there by "
            "other names, they are not held out. Correct those lines, or take them out."
        )
    return [stem in held for stem in stems]


def refuse_several(root: Path, kinds: Collection[str], sources: SourceMap) -> None:
    """Refuse to choose among several `kinds` of masks."""
    if "targets" not in kinds and (not sources.paths or "targets" in sources.paths.values()):
        likeliest = min(kinds, key=lambda kind: ("label" not in kind.lower(), kind))
        raise NeedsOption(
            f"The images in {root} have several masks each: {listed(kinds)}. Say which, as in ",
            Option("sources", {"features": "features", "targets": likeliest}),
            ".",
        )
