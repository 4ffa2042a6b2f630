"""A folder with an index as a store: the files that it lists, in its order, with their labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from streams.datasets import Column, ColumnDataset, Dataset
from streams.datasets.names import Names as RowNames
from streams.datasets.names import names_in
from streams.errors import listed, unknown_name, warn
from streams.files import PathLike
from streams.formats import HDF5, IMAGES, resolved
from streams.formats.encoded import TEXT, codec_of
from streams.formats.folders.places import spelled, walk
from streams.formats.folders.store import FileStore, Values
from streams.formats.lists.index import Cells, Index
from streams.formats.lists.names import SEVERAL, Names, ends_in
from streams.formats.sources import ALL, SourceMap
from streams.spec import Rows

_READ = "WAV and FLAC, .npy, .txt, or HDF5 with one example to a file"


class ListedStore(FileStore):
    """The files below a folder that `index` lists. Their folders say nothing of them.

    Args:
        paths: The folder.
        index: A list or a CSV file. A path that doesn't exist is looked for within the folder.
        names: The column that names the rows, in place of their paths.
        mode: With "mono", a sound is the mean of its channels.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        index: PathLike,
        names: str | None = None,
        mode: str | None = None,
    ) -> None:
        [root] = paths
        path = _index_path(root, index)
        own = path.resolve()
        found = [n for n in sorted(walk(str(root))) if not _is_same(root, n, own)]
        self._index, self._names = Index(path, Names(list(map(spelled, found)))), names
        if names is not None and names not in (self._index.key, *self._index.columns):
            raise unknown_name("column", names, self._index.columns, f"{path}, for names=")
        files, self._lines = _matched(self._index, _of_one_kind(self._index, found, root), root)
        self._found = found
        homes = self._index.splits()[self._lines]
        splits = {split: np.flatnonzero(homes == split) for split in dict.fromkeys(homes)}
        codecs = filter(None, map(codec_of, files))
        super().__init__(
            root, files, splits, max(codecs, key=lambda c: c.compressed, default=None), mode
        )

    def offered(self, rows: Rows) -> Collection[str]:
        index = self._index
        labels = (index.cells(column) for column in index.label_columns)
        has_labels = any(cells.given()[self._lines[rows]].any() for cells in labels)
        return ["targets"] * has_labels + [
            column for column in index.columns if column != "targets"
        ]

    def column(self, name: str, rows: Rows) -> Column:
        cells = self._targets if name == "targets" else self._index.cells(name)
        return Values(cells.values[self._lines[rows]], cells.classes)

    def names(self, rows: Rows) -> RowNames:
        if self._names in (None, self._index.key):
            return super().names(rows)
        return names_in(self.column(str(self._names), rows))

    def files(self) -> Iterable[Path]:
        return [self._index.path, *super().files()]

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        if self._codec:
            return super().splits(sources)
        return {
            split: tuple({**self._inside(rows, sources, look=True), **self._beside(rows, sources)})
            for split, rows in self._splits.items()
        }

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        if self._codec:
            return super().dataset(split, sources)
        _, rows = self._rows(split)
        columns = self._inside(rows, sources)
        columns |= {s: self.column(name, rows) for s, name in self._beside(rows, sources).items()}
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
        paths = [self.root / name for name in self._files[rows[:1] if look else rows]]
        with resolved(HDF5.store or "")(paths, one_row_per_file=True) as store:
            if look:
                return dict.fromkeys(store.splits(rest).get("train", ()))
            examples = store.dataset("train", rest)
        return {source: examples.stored_column(source) for source in examples.sources}

    @cached_property
    def _targets(self) -> Cells:
        targets = self._index.targets()
        labels = targets.classes or (targets.values[:1] if targets.values.dtype == object else ())
        files = Names(self._found)
        if masks := [name for name in labels[:3] if "." in name and files.find(name) is not None]:
            raise ValueError(
                f"The labels in {self._index.path} are files, such as {masks[0]!r}, and pairs of "
                "files cannot be opened. Save each pair as the two arrays of an HDF5 file."
            )
        return targets


def _index_path(root: Path, index: Any) -> Path:
    if not isinstance(index, str | Path):
        raise TypeError(f"index= is a {type(index).__name__}. Pass the path of a list or a CSV.")
    path = Path(index).expanduser()
    if path.suffix.lower() in (".json", ".jsonl", ".xlsx", ".xls", ".parquet"):
        raise ValueError(f"index={str(index)!r} is neither a list nor a CSV file. Save it as one.")
    return root / path if not path.exists() and (root / path).exists() else path


def _is_same(root: Path, name: str, path: Path) -> bool:
    return name.endswith(path.name) and (root / name).resolve() == path


def _kind(name: str) -> str:
    """What messages call such a file, if it could be a row."""
    if codec := codec_of(name):
        return codec.what
    lower = name.lower()
    return "HDF5" if lower.endswith(HDF5.suffixes) else "an image" * lower.endswith(IMAGES.holds)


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
    if kind == "an image":
        raise ValueError(
            f"{index.path} lists images, which don't open in place. Put them in a folder for each "
            f"class, and run: streams build --from {root} --output images.hdf5"
        )
    if not kind or (kind == TEXT.what and not named and "." in index.entries[0][-5:]):
        raise ValueError(
            f"{index.path} lists files such as {index.entries[0]!r}, and {root} has none that can "
            f"be a row. Check the path; rows are {_READ}."
        )
    return [name for name, own in zip(files, kinds, strict=True) if own == kind]


def _matched(index: Index, files: Sequence[str], root: Path) -> tuple[list[str], Rows]:
    """The `files` that `index` lists, and the entry of each. A folder stands for all of its own."""
    names, entries = Names(list(map(spelled, files))), index.entries
    lines: dict[int, int] = {}
    strangers = []
    for line, (entry, row) in enumerate(zip(entries, names.find_all(entries), strict=True)):
        if row is None or row == SEVERAL:
            rows = _otherwise(names, entry, row, index, line, root)
        elif (rows := [row]) and not ends_in(names.names[row], entry) and names.differs(entry, row):
            strangers.append((entry, names.names[row]))
        for own in rows:
            if lines.setdefault(own, line) != line:
                raise ValueError(
                    f"{index.where(line)}, lists {files[own]!r} again, after "
                    f"{index.where(lines[own])}. A file is one row with one label, so list it once."
                )
    if strangers:
        warn(
            f"{index.path} lists {strangers[0][0]!r}, which is taken for {strangers[0][1]!r} "
            f"({len(strangers):,} in all) and may be another file. Check that it is the index of "
            f"{root}; to list them without this warning, leave out the part that differs."
        )
    return [files[row] for row in lines], np.fromiter(lines.values(), np.int64)


def _otherwise(
    names: Names, entry: str, row: int | None, index: Index, line: int, root: Path
) -> list[int]:
    """The files of an `entry` that is not one's name: those of a folder, if it is one."""
    where = f"{index.where(line)}, is {entry[:80]!r}"
    folders = names.within(entry) if row is None and entry else []
    if len(folders) == 1:
        return folders[0]
    if row is None and not folders:
        raise ValueError(
            f"{where}, which names no file in {root}. Those are like {names.names[0]!r}. Correct "
            "it, or take it out."
        )
    alike = [names.names[rows[0]] for rows in folders] or names.alike(entry)
    raise ValueError(f"{where}, which could be any of {listed(alike, 3)}. Give more of its path.")
