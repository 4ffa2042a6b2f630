"""Files, folders and other packages' objects, each in its own format, as one store."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from streams.compat import Recipe
from streams.datasets import Dataset
from streams.errors import NeedsOption, Option, listed, plainly, printable, unknown_name, warn
from streams.formats import (
    HDF5,
    Maker,
    files_within,
    format_of,
    main_format,
    resolved,
    store_of_object,
)
from streams.formats.kept import Keeper, kept
from streams.formats.left_out import warn_of_other_formats
from streams.formats.local import StoredFile, spelled
from streams.formats.names import SPLITS, parse, usual_split
from streams.formats.opened import Opened
from streams.formats.remote import Address, warm
from streams.formats.several import ListStore
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store, split_list, title_of
from streams.progress import tracked
from streams.settings import Allowance

_BY_RANGES = ("hdf5", "arrays", "parquet", "zarr", "tar", "images", "pictures", "indexed", "folder")


class Parts(Recipe, Store):
    """The rows of `parts` in turn, matched by name.

    Args:
        parts: Paths, and objects such as data frames.
        join: With "inner", only the named columns that all parts have are kept.
        settings: The formats' options. Each part gets those that its format takes.
    """

    def __init__(
        self, parts: Sequence[Any], join: str | None = None, settings: Mapping[str, Any] = {}
    ) -> None:
        self.parts = [Path(part) if isinstance(part, str) else part for part in parts]
        self.join, self.settings = join, dict(settings)
        self.paths = [part for part in self.parts if is_path(part)]
        names = [part if is_path(part) else type(part).__name__ for part in self.parts]
        self.title = printable(title_of(names))
        self._allowance = Allowance()
        self._keepers: dict[str, Keeper] = {}

    @cached_property
    def _store(self) -> Store:
        # Noted before anything is read, so that no change can slip in between.
        before = {path.absolute(): _noted(path) for path in self.paths if not path.is_dir()}
        store = _together(self.parts, self.join, self.settings)
        paths = dict.fromkeys(path.absolute() for path in store.watched())
        self._files = [before.get(path) or StoredFile(path) for path in paths]
        return store

    @property
    def notes(self) -> Mapping[str, Sequence[str]]:  # type: ignore[override]
        return self._store.notes

    def files(self) -> Iterable[Path]:
        return self._store.files()

    def folder(self) -> Path | None:
        return self._store.folder()

    def unused(self, sources: SourceMap) -> list[str]:
        return self._store.unused(sources)

    @plainly()
    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        return self._store.splits(sources)

    @plainly()
    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        splits = split_list(split)
        rows = self._store.dataset(splits if splits[1:] else splits[0], sources)
        _warn_of_mixed_splits(self.paths)
        recipe = ascii([self._arguments() | {"parts": 0}, splits, sources.paths, sources.outright])
        # An object has nothing by which to know its decoded copy again.
        files = self._files if len(self.paths) == len(self.parts) else []
        keeper = Keeper(self.title, files, recipe, self._allowance)
        keeper = self._keepers.setdefault(recipe, keeper)
        return Opened(self, splits, sources, self._files, kept(rows, keeper, self._files))

    def options(self, sources: SourceMap) -> dict[str, Any]:
        given = {"sources": sources.option, "join": self.join, **self.settings}
        return {name: value for name, value in given.items() if value is not None}

    def close(self) -> None:
        if "_store" in vars(self):
            self._store.close()

    def _arguments(self) -> dict[str, Any]:
        parts = [spelled(part) if is_path(part) else part for part in self.parts]
        settings = dict(self.settings)
        if isinstance(index := settings.get("index"), str | Path) and Path(index).is_file():
            settings["index"] = str(Path(index).absolute())
        return {"parts": parts, "join": self.join, "settings": settings}


class FolderStore(Store):
    """A folder of files of one format, such as shards, whose names or folders give splits."""

    def __init__(self, paths: Sequence[Path], **options: Any) -> None:
        [folder] = self.paths = paths
        self.title = str(folder)
        found: dict[Path, Path] = {}
        for file in files_within(folder):
            if not file.name.startswith("_"):
                found.setdefault(file.resolve(), file)  # A link such as `latest` repeats no rows.
        files = list(found.values())
        if (kind := main_format(files)) is None:
            raise ValueError(
                f"The data files in {folder} all begin with '_', which marks files that are not "
                f"parts. To read them, pass a pattern such as {folder / '_*'}."
            )
        warn_of_other_formats(folder, files, kind)
        groups = defaultdict(list)
        for file in filter(kind.matches, files):
            # Hugging Face's IMDB calls its pool so.
            name = file.relative_to(folder).as_posix().replace("unsupervised-", "unlabeled-")
            groups[parse(name).split].append(file)
        if None in groups and "train" in groups:
            raise ValueError(
                f"{folder} has {groups['train'][0].name} for training, and {groups[None][0].name}, "
                "whose name gives no split. Pass a list or a pattern of the files that you mean."
            )
        join = options.pop("join", None)
        self._stores = {
            split or "train": _together(groups[split], join, options)
            for split in (None, *SPLITS)
            if split in groups
        }

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        if list(self._stores) == ["train"]:  # Its files may have splits of their own.
            return self._stores["train"].splits(sources)
        each = {split: store.splits(sources) for split, store in self._stores.items()}
        return {split: held["train"] for split, held in each.items() if "train" in held}

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        if list(self._stores) == ["train"]:
            return self._stores["train"].dataset(split, sources)
        names = [usual_split(name) for name in split_list(split)]
        for name in names:
            if name not in self._stores:
                raise unknown_name("split", name, self._stores, self.title)
        stores = [self._stores[name] for name in names]
        return (ListStore(stores, None) if stores[1:] else stores[0]).dataset("train", sources)

    def files(self) -> Iterable[Path]:
        return [file for store in self._stores.values() for file in store.files()]

    def unused(self, sources: SourceMap) -> list[str]:
        return ListStore(list(self._stores.values()), None).unused(sources)

    def close(self) -> None:
        for store in self._stores.values():
            store.close()


def is_path(part: object) -> bool:
    """Whether `part` is a file or a folder, here or on a server."""
    return isinstance(part, Path | Address)


def _together(parts: Sequence[Any], join: str | None, options: Mapping[str, Any]) -> Store:
    """Open each of `parts` in its format."""
    kinds = [_maker_of(part, options) for part in parts]
    makers = {maker: resolved(maker) for maker, _ in kinds}
    taken = {maker: _taken(make, {**options, "join": join}) for maker, make in makers.items()}
    for name in options:
        if not any(name in own for own in taken.values()):
            where = parts[0] if is_path(parts[0]) else "this"
            raise NeedsOption(
                Option(name), f" doesn't apply to {where}, {kinds[0][1]}. Leave it out."
            )
    first = kinds[0][0]
    # HDF5 shares its memory out among its files, and shards read a batch in one go.
    if len(makers) == 1 and (first == HDF5.store or getattr(makers[first], "takes_lists", False)):
        return makers[first](parts, **taken[first])
    warm(part for part in parts if is_path(part) and part.suffix in (".npy", ".npz"))
    stores = [
        makers[maker]([part] if is_path(part) else part, **taken[maker])
        for part, (maker, _) in tracked(
            "Opening", zip(parts, kinds, strict=True), len(parts), "files"
        )
    ]
    for store in {type(store): store for store in stores}.values():
        store.meet(stores)
    return ListStore(stores, join, refuses_empty=True) if stores[1:] else stores[0]


def _maker_of(part: Any, options: Mapping[str, Any]) -> tuple[Maker, str]:
    """What makes the store of `part`, and what messages call such a part."""
    if maker := store_of_object(part):
        return maker, f"a {type(part).__name__}"
    kind = format_of(part, list(options))
    if part.is_file() and not part.stat().st_size:
        raise ValueError(f"{part} is empty. Write it again, or leave it out.")
    if isinstance(part, Address) and kind.name not in _BY_RANGES:
        raise ValueError(
            f"{part} is {kind.title}, which cannot be read from a server. Download it, or write "
            "its rows as HDF5, Parquet, Zarr, .npy or tar shards."
        )
    return kind.store, kind.title


def _taken(make: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(make).parameters
    takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    given = {name: value for name, value in options.items() if value is not None}
    return {name: value for name, value in given.items() if takes_all or name in parameters}


def _noted(path: Path) -> StoredFile:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check the path.")
    return StoredFile(path)


def _warn_of_mixed_splits(paths: Sequence[Path]) -> None:
    named = {parse("/".join(path.parts[-2:])).split: path for path in paths[::-1]}
    if "train" in named and (held_out := [named[s] for s in ("valid", "test") if s in named]):
        warn(
            f"{listed(map(str, held_out))} is read as one dataset with {named['train']}, so its "
            "rows count as training rows. Pass their folder, whose names give splits, or a list "
            "of datasets opened one by one if you mean to train on all."
        )
