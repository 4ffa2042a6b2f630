"""A folder of images as a store, read where they lie."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from streams.datasets import Column
from streams.formats.encoded import IMAGE
from streams.formats.folders.store import FileStore, FolderClasses
from streams.formats.images.folders import find_pictures
from streams.spec import Rows


class PhotographStore(FileStore):
    """The images below a folder, by class and then by path, with the unlabeled ones last."""

    def __init__(self, paths: Sequence[Path], *, mode: str | None = None) -> None:
        [root] = paths
        parts, self._classes = find_pictures(root)
        files = [file for part in parts.values() for file in part]
        codes = {name: code for code, name in enumerate(self._classes)}
        self._codes = np.array([codes.get(file.label or "", -1) for file in files], np.int64)
        homes = np.array([split for split, part in parts.items() for _ in part], object)
        splits = {split: np.flatnonzero(homes == split) for split in parts}
        super().__init__(root, [file.name for file in files], splits, IMAGE, mode)

    def offered(self, rows: Rows) -> Collection[str]:
        return ["targets"] if (self._codes[rows] >= 0).any() else []

    def column(self, name: str, rows: Rows) -> Column:
        return FolderClasses(self._codes[rows], self._classes)
