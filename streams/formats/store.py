"""A store: whatever was opened, with its splits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from streams.datasets import ArrayDataset, Dataset, Subset
from streams.datasets.alignment import end_to_end
from streams.datasets.base import SourceColumn
from streams.datasets.wrappers import Named
from streams.errors import unknown_name
from streams.formats.blocks import file_md5
from streams.formats.sources import ALL, SourceMap

Self = TypeVar("Self")


class Store(ABC):
    """Opened once, however many splits are asked for. Its datasets outlive it.

    After `close` it still answers, and opens again what it needs.

    Attributes:
        title: What reports and messages call it.
        paths: The files or folders that were opened.
        notes: Lists of text for a converted file to keep, such as the names of the columns.
        provenance: Its own record of how it was made, if it has one.
        pickles_rows: Whether its datasets pickle as they are, which spares a worker the opening.
    """

    title: str
    paths: Sequence[Path] = ()
    notes: Mapping[str, Sequence[str]] = {}
    provenance: Any = None
    pickles_rows = False

    @abstractmethod
    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        """Name each split that has any of `sources`, and those that it has."""

    @abstractmethod
    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        """Return `sources` of a split, or of several as one. Reads no features."""

    def complete_splits(self, sources: SourceMap = ALL) -> tuple[str, ...]:
        """The splits that have all of `sources`."""
        held = self.splits(sources)
        return tuple(split for split in held if set(held[split]) >= set(sources.paths))

    def options(self, sources: SourceMap) -> dict[str, Any]:
        """The keywords with which `open_dataset` would open `sources` of other data alike."""
        return {"sources": sources.option} if sources.paths else {}

    def folder(self) -> Path | None:
        """The folder whose files are its rows, and which an index could list."""
        return None

    def unused(self, sources: SourceMap) -> list[str]:
        """What it offers besides `sources`, but only to whoever names it."""
        return []

    def meet(self, parts: Sequence["Store"]) -> None:  # noqa: B027
        """Learn that `parts` are read as one. Only one of each class among them is told."""

    def files(self) -> Iterable[Path]:
        """The files that its rows come from."""
        inside = (sorted(path.rglob("*")) if path.is_dir() else [path] for path in self.paths)
        return [file for files in inside for file in files if file.is_file()]

    def watched(self) -> Iterable[Path]:
        """The files to check for changes, and to hash for a pickle. Of a great many, a sample."""
        return self.files()

    def checksums(self) -> dict[str, str]:
        """The MD5 sum of each file, for a converted file's record."""
        return {path.name: file_md5(path) for path in self.files()}

    def close(self) -> None:  # noqa: B027
        """Let go of whatever was held open for finding splits and sources."""

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class DatasetStore(Store):
    """A store whose splits are at hand, each as a dataset or as a mapping of arrays."""

    def __init__(
        self,
        title: str,
        splits: Mapping[str, Dataset | Mapping[str, Any]],
        names: str | None = None,
    ) -> None:
        """`names` is the source that names the rows, and so is no longer one."""
        self.title, self._splits, self._names = title, splits, names

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        found = {}
        for split, rows in self._splits.items():
            own = rows.sources if isinstance(rows, Dataset) else tuple(rows)
            own = own if sources.paths else tuple(name for name in own if name != self._names)
            held = tuple(name for name, path in sources.paths.items() if path in own)
            found[split] = held if sources.paths else own
        return {split: held for split, held in found.items() if held}

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        if not isinstance(split, str):
            return end_to_end([self.dataset(name, sources) for name in split_list(split)])
        if split not in self._splits:
            raise unknown_name("split", split, self._splits, self.title)
        rows = self._splits[split]
        if self._names is None:
            return self._picked(rows, sources.paths)
        names = SourceColumn(self._picked(rows, {"names": self._names}), "names")
        paths = sources.paths or {name: name for name in self.splits()[split]}
        return Named(self._picked(rows, paths), names)

    def _picked(self, rows: Dataset | Mapping[str, Any], paths: Any) -> Dataset:
        if isinstance(rows, Dataset):
            return Subset(rows, sources=paths) if paths else rows
        for path in paths.values():
            if path not in rows:
                raise unknown_name("source", path, rows, "the dataset")
        return ArrayDataset({name: rows[path] for name, path in paths.items()} or rows)


def split_list(split: Any) -> list[str]:
    """Return the argument `split`, which names one or several, as a list."""
    names = list(split) if isinstance(split, list | tuple) else [split]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"split={split!r} names no split. Pass one like 'train', or a list.")
    return list(dict.fromkeys(names))


def title_of(paths: Sequence[object]) -> str:
    """What to call some files."""
    return str(paths[0]) + (f" and {len(paths) - 1:,} more" if paths[1:] else "")
