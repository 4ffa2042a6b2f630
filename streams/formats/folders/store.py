"""What the stores of folders share: a row for each file, and further columns at hand."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from streams.datasets import Column, ColumnDataset, Dataset
from streams.datasets.arrays import ArrayColumn
from streams.datasets.names import Names
from streams.errors import unknown_name
from streams.formats.encoded import IMAGE, Codec, EncodedColumn, codec_for, in_mode
from streams.formats.folders.files import Files, spelled
from streams.formats.folders.metadata import as_index, metadata_in
from streams.formats.folders.rows import rows_below
from streams.formats.images.overlays import masks_over
from streams.formats.names import usual_split
from streams.formats.remote import is_address
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store, split_list, title_of
from streams.spec import Array, Rows

_PICTURES_WATCHED = 256


class Values(ArrayColumn):
    """What is known of each file. With `classes`, the values are their codes."""

    def __init__(self, values: Array, classes: Sequence[str] = ()) -> None:
        super().__init__(values)
        self.spec = replace(self.spec, class_names=tuple(classes))


class FolderClasses(Values):
    """Classes that only the names of folders give. A pool's may mean anything, and are dropped."""

    storage = "from the names of the folders"


class FileNames(Names):
    """The paths of `files`. By their `listing`, a pickle knows whether it finds the same ones."""

    def __init__(self, files: Files) -> None:
        super().__init__(len(files), lambda: list(map(spelled, files)))
        self.listing = files.digest()


class FileStore(Store):
    """The `files` below `root`, which `codec` reads as `features`, and the rows of each split.

    Attributes:
        unasked: The further columns that are sources even where `sources=` doesn't name them.
        lists: Other files that say what the rows are.
        masks: For each column of masks, the path of each row's, or "" for none.
    """

    unasked: tuple[str, ...] = ("targets",)
    lists: Sequence[Path] = ()
    masks: Mapping[str, Array] = {}

    def __init__(
        self,
        root: Path,
        files: Files,
        splits: Mapping[str, Rows],
        codec: Codec | None,
        mode: str | None,
    ) -> None:
        self.root, self.title, self.paths = root, str(root), [root]
        self._files, self._splits, self._codec = files, splits, in_mode(codec, mode, root)
        self._features: dict[tuple[str, ...], Column] = {}

    def offered(self, rows: Rows) -> Collection[str]:
        """The columns that `rows` have besides `features`."""
        return [name for name, paths in self.masks.items() if paths[rows].any()]

    def column(self, name: str, rows: Rows) -> Column:
        """One of those columns."""
        paths = self.masks[name][rows]
        labeled = paths != ""
        files = rows_below(self.root, Files.of(paths[labeled])).column(IMAGE)
        column = masks_over(self.features(rows), labeled, files)
        column.spec = replace(column.spec, hidden=name != "targets")
        return column

    def folder(self) -> Path | None:
        return self.root if self.paths == [self.root] else None

    def unused(self, sources: SourceMap) -> list[str]:
        rows = np.arange(len(self._files))
        used = set(self._held(rows, sources).values())
        return [name for name in self.offered(rows) if name not in used]

    def hint(self) -> str:
        """Where its labels may be, for whoever finds none."""
        return "".join(f" {path} {as_index(path)}" for path in metadata_in(self.root)[:1])

    def features(self, rows: Rows) -> EncodedColumn:
        """The files of `rows`."""
        assert self._codec
        return rows_below(self.root, self._files.picked(rows)).column(self._codec)

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        found = {split: tuple(self._held(rows, sources)) for split, rows in self._splits.items()}
        return {split: held for split, held in found.items() if held}

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        splits, rows = self._rows(split)
        held, columns = self._held(rows, sources), {}
        for source, path in sources.paths.items():
            if source not in held:
                known = ["features", *self.offered(rows)]
                lacking = [n for n in path if n not in known] if isinstance(path, tuple) else [path]
                raise unknown_name("source", lacking[0], known, self.title)
        for source, name in held.items():
            if name == "features" and splits not in self._features:
                self._features[splits] = self.features(rows)
                self._features[splits].hint = self.hint()
            is_files = name == "features"
            columns[source] = self._features[splits] if is_files else self._further(name, rows)
        if "targets" in columns:  # They are withheld as it is.
            columns["targets"].spec = replace(columns["targets"].spec, hidden=False)
        return ColumnDataset(columns, self.title, on_disk=True, names=self.names(rows))

    def names(self, rows: Rows) -> Names:
        """What names `rows`: their paths within the folder."""
        return FileNames(self._files.picked(rows))

    def files(self) -> Iterable[Path]:
        return self._every(1)

    def watched(self) -> Iterable[Path]:
        is_sampled = self._codec and self._codec.is_picture
        return self._every(-(-len(self._files) // _PICTURES_WATCHED) if is_sampled else 1)

    def _further(self, name: str | tuple[str, ...], rows: Rows) -> Column:
        """One of the further columns, or several side by side, as in a table."""
        if isinstance(name, str):
            return self.column(name, rows)
        parts = [self.column(one, rows) if one != "features" else None for one in name]
        for one, part in zip(name, parts, strict=True):
            is_plain = isinstance(part, Values) and not part.spec.class_names
            if not (part and is_plain and part.spec.dtype.kind in "biuf"):
                raise ValueError(
                    f"{one!r} of {self.title} is no column of numbers, so it cannot go side by "
                    "side with others. Make it a source of its own."
                )
        values = np.stack([part.open()(np.arange(len(rows))) for part in parts if part], 1)
        column = Values(values.astype(np.float32))
        column.spec = replace(column.spec, axes=("feature",), columns=name)
        return column

    def _every(self, step: int) -> Iterable[Path]:
        rows = np.arange(0, len(self._files), step)
        masks = dict.fromkeys(chain.from_iterable(paths[rows] for paths in self.masks.values()))
        names = chain(self._files.picked(rows), filter(None, masks))
        return chain(self.lists, map(self.root.joinpath, names))

    def _rows(self, split: str | Sequence[str]) -> tuple[tuple[str, ...], Rows]:
        splits = tuple(dict.fromkeys(map(usual_split, split_list(split))))
        for name in splits:
            if name not in self._splits:
                raise unknown_name("split", name, self._splits, self.title)
        return splits, np.concatenate([self._splits[name] for name in splits])

    def _held(self, rows: Rows, sources: SourceMap) -> dict[str, Any]:
        """The column of each of `sources` that `rows` have."""
        wanted = sources.in_a_file().paths or {name: name for name in ("features", *self.unasked)}
        offered = {"features", *self.offered(rows)}
        return {
            source: name
            for source, name in wanted.items()
            if offered.issuperset(name if isinstance(name, tuple) else [name])
        }


class LooseFiles(FileStore):
    """Files that a list or a pattern gives one by one: in that order, and with no labels."""

    takes_lists = True

    def __init__(self, paths: Sequence[Path], *, mode: str | None = None) -> None:
        whole = [path if is_address(path) else Path(os.path.abspath(path)) for path in paths]
        folders = zip(*{path.parent.parts for path in whole}, strict=False)
        if not (shared := list(takewhile(lambda names: len(set(names)) == 1, folders))):
            raise ValueError(f"{title_of(paths)} lie in several places. Open each as a dataset.")
        root = whole[0].parent
        while len(root.parts) > len(shared):
            root = root.parent
        names = ["/".join(path.parts[len(root.parts) :]) for path in whole]
        splits = {"train": np.arange(len(names))}
        super().__init__(root, Files.of(names), splits, codec_for(names), mode)
        self.title, self.paths = title_of(paths), paths
