"""A folder with an index as a store: the files that it lists, in its order, with their labels."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from streams.datasets import Column, ColumnDataset, Dataset
from streams.datasets.names import Names as RowNames
from streams.datasets.names import names_in
from streams.errors import NeedsOption, Option, listed, unknown_name
from streams.files import PathLike
from streams.formats import HDF5, resolved
from streams.formats.encoded import IMAGE, TEXT, codec_for, codec_of
from streams.formats.folders.files import Files, spelled
from streams.formats.folders.store import FileStore, Values
from streams.formats.images.coco import CocoStore
from streams.formats.images.pairs import NO_IMAGE, names_masks, paired, refuse_strays
from streams.formats.images.photographs import refuse_several
from streams.formats.lists.index import Cells, Index
from streams.formats.lists.matching import matched, unmatched
from streams.formats.lists.names import SEVERAL, Names
from streams.formats.remote import is_address
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store
from streams.spec import Array, Rows

_READ = "images, WAV and FLAC, .npy, .txt, or HDF5 with one example to a file"


def open_listed(
    paths: Sequence[Path], *, index: PathLike, names: str | None = None, mode: str | None = None
) -> Store:
    """Open the files below a folder that `index` lists.

    Args:
        paths: The folder.
        index: A list, a CSV file or COCO's JSON. A path that doesn't exist is looked for within the
            folder.
        names: The column that names the rows, in place of their paths.
        mode: How images or sounds are decoded.
    """
    [root] = paths
    path = _index_path(root, index)
    return (CocoStore if path.suffix.lower() == ".json" else ListedFiles)(root, path, names, mode)


class ListedFiles(FileStore):
    """The files below `root` that the index at `path` lists. Their folders give no class or split.

    Images have the masks that it lists or, if it gives no labels, those that have their names.
    """

    def __init__(self, root: Path, path: Path, names: str | None, mode: str | None) -> None:
        own = path.resolve()
        self._found = [name for name in Files.below(root) if not _is_same(root, name, own)]
        self._everything = Names(list(map(spelled, self._found)))
        self._index, self._names, self.lists = Index(path, self._everything), names, [path]
        if names is not None and names not in (self._index.key, *self._index.columns):
            raise unknown_name("column", names, self._index.columns, f"{path}, for names=")
        files = _of_one_kind(self._index, self._found, root)
        are_images, beside, self._strays = codec_of(files[0]) is IMAGE, {}, {}
        if are_images and (pairs := paired(Files.of(files))):
            images, first = list(pairs.images), self._index.entries[0]
            if Names(list(map(spelled, images))).exactly(first):
                files, beside = images, {} if self._index.label_columns else pairs.masks
                self._strays = pairs.strays
        rows, self._lines = matched(self._index, files, root)
        self.masks = {name: paths[rows] for name, paths in beside.items()}
        self._absent: dict[str, ValueError] = {}
        self._choices = list(self.masks)
        if are_images:
            self.masks |= self._listed_masks(root, {files[row] for row in rows})
        homes = self._index.splits()[self._lines]
        splits = {split: np.flatnonzero(homes == split) for split in dict.fromkeys(homes)}
        files = [files[row] for row in rows]
        super().__init__(root, Files.of(files), splits, codec_for(files), mode)

    def offered(self, rows: Rows) -> Collection[str]:
        index = self._index
        labels = (index.cells(column) for column in index.label_columns)
        has_labels = any(cells.given()[self._lines[rows]].any() for cells in labels)
        columns = [c for c in index.columns if c != "targets" and c not in self.masks]
        masks = [*super().offered(rows), *self._absent]
        return list(dict.fromkeys([*["targets"] * has_labels, *masks, *columns]))

    def column(self, name: str, rows: Rows) -> Column:
        if name in self._absent:
            raise self._absent[name]
        if name in self._choices:
            # A mask without an image may be the misnamed one of an image that seems to have none.
            lack = not self.masks[name][rows].all()
            strays = {path: why for path, why in self._strays.items() if lack or why != NO_IMAGE}
            refuse_strays(self.root, strays)
        if name in self.masks:
            return super().column(name, rows)
        cells = self._targets if name == "targets" else self._index.cells(name)
        column = Values(cells.values[self._lines[rows]], cells.classes)
        column.heading = name
        return column

    def hint(self) -> str:
        index = self._index
        several = " Columns of 0 and 1 may be the labels together, as a list."
        return (
            f" Its index has the columns {listed([index.key, *index.columns], 40)}."
            + several * (len(index.columns) > 1)
        )

    def unused(self, sources: SourceMap) -> list[str]:
        taken = {"targets", *self._index.label_columns, self._index.split_column, self._names}
        named = {one for path in sources.paths.values() if isinstance(path, tuple) for one in path}
        return [name for name in super().unused(sources) if name not in taken | named]

    def names(self, rows: Rows) -> RowNames:
        if self._names in (None, self._index.key):
            return super().names(rows)
        cells = self._index.cells(str(self._names))
        return names_in(Values(cells.values[self._lines[rows]], cells.classes))

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        if self._codec:
            return super().splits(sources)
        return {
            split: tuple({**self._inside(rows, sources, look=True), **self._beside(rows, sources)})
            for split, rows in self._splits.items()
        }

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        if self._choices:
            refuse_several(self.root, self._choices, sources)
        if self._codec:
            return super().dataset(split, sources)
        _, rows = self._rows(split)
        columns = self._inside(rows, sources)
        columns |= {s: self._further(name, rows) for s, name in self._beside(rows, sources).items()}
        return ColumnDataset(columns, self.title, on_disk=True, names=self.names(rows))

    def _held(self, rows: Rows, sources: SourceMap) -> dict[str, Any]:
        """The column of the files stands for their contents."""
        paths = {s: "features" if p == self._index.key else p for s, p in sources.paths.items()}
        return super()._held(rows, SourceMap(paths))

    def _beside(self, rows: Rows, sources: SourceMap) -> dict[str, Any]:
        """Those of `sources` that the index gives for HDF5 files."""
        return {s: name for s, name in self._held(rows, sources).items() if name != "features"}

    def _inside(self, rows: Rows, sources: SourceMap, look: bool = False) -> dict[str, Any]:
        """The other sources, which are arrays in each file. To `look` only names them."""
        rest = sources.within(sources.paths.keys() - self._beside(rows, sources))
        if sources.paths and not rest.paths:
            return {}
        paths = [self.root / name for name in self._files.picked(rows[:1] if look else rows)]
        with resolved(HDF5.store)(paths, one_row_per_file=True) as store:
            if look:
                return dict.fromkeys(store.splits(rest).get("train", ()))
            examples = store.dataset("train", rest)
        return {source: examples.stored_column(source) for source in examples.sources}

    def _listed_masks(self, root: Path, images: Collection[str]) -> dict[str, Array]:
        """The columns that list images too. One that lacks a file is refused if it is asked for."""
        index, masks = self._index, {}
        columns = [column for column in index.columns if _kind(index.example(column)) == IMAGE.what]
        others = [n for n in self._found if n not in images and codec_of(n) is IMAGE] * bool(
            columns
        )
        names = Names(list(map(spelled, others)))
        for column in columns:
            entries = index.texts(column)
            found = [_same_file(names, entry) for entry in entries]
            absent = [n for n, row in enumerate(found) if entries[n] and row in (None, SEVERAL)]
            for line in absent[:1]:
                cause = entries[line], found[line], index.where(line), root, len(absent)
                self._absent[column] = NeedsOption(
                    f"{unmatched(names, *cause)} For a pool, which needs no masks, pass ",
                    Option("sources", ["features"]),
                    ".",
                )
            paths = ["" if row is None or row == SEVERAL else others[row] for row in found]
            masks[column] = np.array(paths, object)[self._lines]
        labels = index.label_columns or list(filter(names_masks, columns))
        if len(labels) == 1 and labels[0] in masks:
            masks["targets"], self._choices = masks[labels[0]], []
            if labels[0] in self._absent:
                self._absent["targets"] = self._absent[labels[0]]
        return masks

    @cached_property
    def _targets(self) -> Cells:
        targets = self._index.targets()
        labels = targets.classes or (targets.values[:1] if targets.values.dtype == object else ())
        files = self._everything
        if masks := [name for name in labels[:3] if "." in name and files.find(name) is not None]:
            raise ValueError(
                f"The labels in {self._index.path} are files, such as {masks[0]!r}, and only "
                "images open as pairs of files. Save each pair as the two arrays of an HDF5 file."
            )
        return targets


def _index_path(root: Path, index: Any) -> Path:
    if not isinstance(index, str | Path):
        raise TypeError(f"index= is a {type(index).__name__}. Pass the path of a list or a CSV.")
    if is_address(index):
        raise ValueError("index= is an address. Pass its path within the folder, or a local copy.")
    path = Path(index).expanduser()
    if path.suffix.lower() in (".jsonl", ".xlsx", ".xls", ".parquet"):
        raise ValueError(f"index={str(index)!r} is neither a list nor a CSV file. Save it as one.")
    return root / path if not path.exists() and (root / path).exists() else path


def _is_same(root: Path, name: str, path: Path) -> bool:
    return name.endswith(path.name) and (root / name).resolve() == path


def _kind(name: str) -> str:
    """What messages call such a file, if it could be a row."""
    if codec := codec_of(name):
        return codec.what
    return "HDF5" * name.lower().endswith(HDF5.suffixes)


def _same_file(names: Names, entry: str) -> int | None:
    """The row of `entry`. Another folder's mask of that name is no stand-in for an absent one."""
    row = names.find(entry)
    return None if row is None or (row != SEVERAL and names.differs(entry, row)) else row


def _of_one_kind(index: Index, files: Sequence[str], root: Path) -> list[str]:
    """The files that the entries may mean: those of their own kind, or else of the commonest."""
    kinds = list(map(_kind, files))
    counts = Counter(filter(None, kinds))
    named = [kind for kind in dict.fromkeys(map(_kind, index.entries)) if kind in counts]
    if named[1:]:
        examples = [next(e for e in index.entries if _kind(e) == kind) for kind in named]
        raise ValueError(
            f"{index.path} lists files of several kinds, such as {listed(examples)}. The rows of "
            "a dataset are of one, so list those alone."
        )
    # Text goes beside other files, as their transcripts or notes.
    kind = max(named or counts, key=lambda kind: (kind != TEXT.what, counts[kind]), default="")
    if not kind or (kind == TEXT.what and not named and "." in index.entries[0][-5:]):
        raise ValueError(
            f"{index.path} lists files such as {index.entries[0]!r}, and {root} has none that can "
            f"be a row. Check the path; rows are {_READ}."
        )
    return [name for name, own in zip(files, kinds, strict=True) if own == kind]
