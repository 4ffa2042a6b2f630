"""What the stores of folders share: a row for each file, and further columns at hand."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streams.compat import changed
from streams.datasets import Column, ColumnDataset, Dataset
from streams.datasets.arrays import ArrayColumn
from streams.datasets.names import Names
from streams.errors import choice, unknown_name
from streams.formats.encoded import IMAGE, MONO, TEXT, Codec, EncodedColumn
from streams.formats.folders.places import spelled
from streams.formats.local import Identity, StoredFile
from streams.formats.names import usual_split
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store, split_list
from streams.progress import tracked
from streams.spec import Array, Rows


class Values(ArrayColumn):
    """What is known of each file. With `classes`, the values are their codes."""

    def __init__(self, values: Array, classes: Sequence[str] = ()) -> None:
        super().__init__(values)
        self.spec = replace(self.spec, class_names=tuple(classes))


class FolderClasses(Values):
    """Classes that only the names of folders give. A pool's may mean anything, and are dropped."""

    storage = "from the names of the folders"


class FileRows:
    """The bytes of some files below `root`. Each read makes sure that its file hasn't changed."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        self.root, self.names, self._folder = root, names, os.path.join(root.absolute(), "")
        self.identities = [
            Identity.of(os.stat(self._folder + name))
            for name in tracked("Listing", names, len(names), "files")
        ]

    def column(self, codec: Codec) -> EncodedColumn:
        """Decode them with `codec`. Reads every header."""
        column = EncodedColumn(
            codec,
            len(self.names),
            self._fetch,
            lambda row: str(self.root / self.names[row]),
            sizes=[identity.size for identity in self.identities],
            peek=None if codec in (TEXT, IMAGE) else self._peek,
            address=self._address,
        )
        return changed(column, slowness="is read from a file for each row")

    def _peek(self, row: int) -> BinaryIO:
        StoredFile(path := self._folder + self.names[row], self.identities[row]).check_path()
        return open(path, "rb", 1024)

    def _fetch(self, row: int) -> bytes:
        path, identity = self._folder + self.names[row], self.identities[row]
        try:
            with open(path, "rb", 0) as file:
                data = file.readall()
                if Identity.of(os.fstat(file.fileno())) == identity:
                    return data
        except FileNotFoundError:
            pass
        (stored := StoredFile(path, identity)).check_path()
        raise stored.changed()

    def _address(self, rows: Rows) -> tuple[Hashable, Rows]:
        """A file is the same in every dataset, and under every link to it."""
        return FileRows, np.array([hash(self.identities[row]) for row in rows.tolist()], np.int64)


class FileStore(Store):
    """The `files` below `root`, which `codec` reads as `features`, and the rows of each split.

    With `mode="mono"`, a sound is the mean of its channels.
    """

    def __init__(
        self,
        root: Path,
        files: Sequence[str],
        splits: Mapping[str, Rows],
        codec: Codec | None,
        mode: str | None,
    ) -> None:
        are_sounds = codec is not None and codec.what == MONO.what
        if mode is not None and (mode != "mono" or not are_sounds):
            raise ValueError(
                f"mode={mode!r} doesn't apply to {root}. Pass 'mono' to average the channels of "
                "each sound, or leave it out."
            )
        if codec and mode:
            codec = replace(MONO, compressed=codec.compressed)
        elif codec and are_sounds:
            codec = replace(codec, remedy=choice("mode", "mono"))
        self.root, self.title, self.paths = root, str(root), [root]
        self._files, self._splits, self._codec = np.array(files, object), splits, codec
        self._features: dict[tuple[str, ...], Column] = {}

    def offered(self, rows: Rows) -> Collection[str]:
        """The columns that `rows` have besides `features`. Only `targets` comes unasked."""
        return ()

    def column(self, name: str, rows: Rows) -> Column:
        """One of those columns."""
        raise NotImplementedError

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        found = {split: tuple(self._held(rows, sources)) for split, rows in self._splits.items()}
        return {split: held for split, held in found.items() if held}

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        splits, rows = self._rows(split)
        held, columns = self._held(rows, sources), {}
        for source, path in sources.paths.items():
            if source not in held:
                raise unknown_name("source", path, ["features", *self.offered(rows)], self.title)
        for source, name in held.items():
            if name == "features" and splits not in self._features:
                assert self._codec
                files = FileRows(self.root, self._files[rows].tolist())
                self._features[splits] = files.column(self._codec)
            is_files = name == "features"
            columns[source] = self._features[splits] if is_files else self.column(name, rows)
        return ColumnDataset(columns, self.title, on_disk=True, names=self.names(rows))

    def names(self, rows: Rows) -> Names:
        """What names `rows`: their paths within the folder."""
        return Names(len(rows), partial(_spelled, self._files[rows]))

    def files(self) -> Iterable[Path]:
        return [self.root / name for name in self._files]

    def _rows(self, split: str | Sequence[str]) -> tuple[tuple[str, ...], Rows]:
        splits = tuple(dict.fromkeys(map(usual_split, split_list(split))))
        for name in splits:
            if name not in self._splits:
                raise unknown_name("split", name, self._splits, self.title)
        return splits, np.concatenate([self._splits[name] for name in splits])

    def _held(self, rows: Rows, sources: SourceMap) -> dict[str, Any]:
        """The column of each of `sources` that `rows` have."""
        wanted = sources.in_a_file().paths or {"features": "features", "targets": "targets"}
        offered = {"features", *self.offered(rows)}
        return {source: name for source, name in wanted.items() if name in offered}


def _spelled(names: Array) -> list[str]:
    return list(map(spelled, names))
