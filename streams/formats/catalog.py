"""The splits and sources of some named arrays: those that their names spell out, or the user names.

A format says which arrays there are. All that follows from their names is decided here, so that
HDF5, NumPy, MATLAB, Zarr and AnnData agree.
"""

import posixpath
import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from streams.errors import NeedsOption, Option, UnknownNameError, listed, unknown_name, warn
from streams.formats.annotated import MATRICES, cell_splits
from streams.formats.entries import SOURCES, Entry, Found, Location, Locations, sound
from streams.formats.names import ROW_NAMES, SPLITS, parse, usual_split
from streams.formats.search import Search
from streams.formats.sources import SourceMap
from streams.spec import Array


class Catalog(ABC):
    """Where each split keeps each source. A format gives `entries` and `blocks`.

    Attributes:
        title: Names the arrays' file in messages.
        has_rows: Without it the file is one example.
        has_links: Whether its format can link to another file.
    """

    title: str
    has_rows, has_links = True, False

    @property
    @abstractmethod
    def entries(self) -> list[Entry]:
        """All that it holds."""

    @abstractmethod
    def blocks(self, entry: Entry) -> Iterable[Array]:
        """Yield the rows of a plain array. Only targets and lists of names are read."""

    def entry(self, path: str) -> Entry | None:
        """Return what lies at `path`, if anything does."""
        return self._by_path.get(path.strip("/"))

    def members(self, group: str) -> list[Entry]:
        """Return what lies right within `group`, of which the top one is `""`."""
        return [entry for entry in self.entries if posixpath.dirname(entry.path) == group]

    def attributes(self, path: str) -> Mapping[str, Any]:
        """Return the attributes of an array or a group, in formats that have any."""
        return {}

    @property
    def is_anndata(self) -> bool:
        """Whether it is laid out as AnnData is."""
        return False

    def index_of(self, frame: str) -> str | None:
        """Return the path of the index of one of AnnData's tables, such as `obs`."""
        return None

    def categories(self, entry: Entry) -> tuple[str, ...]:
        """Return the names of a categorical column's codes, of which -1 stands for none."""
        return ()

    @cached_property
    def found(self) -> Found:
        """The sources that it declares or spells out."""
        return self._find()

    @cached_property
    def _unasked(self) -> Found:
        """What is `found`, where no sources are named. Cells have no splits but in a column."""
        for entry in self.members("obs") if self.is_anndata else ():
            splits = dict(enumerate(map(usual_split, self.categories(entry))))
            if "train" not in splits.values():
                continue
            blocks = self.blocks(self.entry(f"{entry.path}/codes") or entry)
            given = {splits.get(code) for block in blocks for code in np.unique(block)}
            if "train" in given and given & {"valid", "test"}:
                warn(
                    f"All cells of {self.title} are read as one split, though {entry.path!r} "
                    "marks several. To hold some out, make it a source, and give select() that as "
                    "groups= and lists of its values as valid= and test=. To accept this, name the "
                    "sources with sources=."
                )
        return self.found

    def splits(self, sources: SourceMap) -> dict[str, tuple[str, ...]]:
        """Name each split that has any of `sources`, and those that it has."""
        if not sources.paths:
            return {split: tuple(held) for split, held in self.found.items() if held}
        splits: dict[str, tuple[str, ...]] = {}
        for source, path in sources.paths.items():
            with suppress(UnknownNameError):
                for split in self._locate_once(path, sources.outright, ()):
                    splits[split] = (*splits.get(split, ()), source)
        return splits

    def wanted(self, sources: SourceMap, asked: Collection[str]) -> Found:
        """Return `sources` in every split. `asked` are the splits that are to be opened."""
        if not sources.paths:
            return self._unasked
        others = tuple(sorted(set(map(usual_split, asked)) - {"train"}))
        each, absent = {}, {}
        for source, path in sources.paths.items():
            try:
                each[source] = self._locate_once(path, sources.outright, others)
            except UnknownNameError as error:
                if source != "targets" or len(sources.paths) == 1 or self._has_another_case(path):
                    raise
                each[source], absent[source] = {}, error  # Another file may have the labels.
        found: Found = {}
        for split in dict.fromkeys(split for splits in each.values() for split in splits):
            present = [source for source in each if split in each[source]]
            found[split] = {
                source: each[source].get(split)
                or absent.get(source)
                or unknown_name("source", source, present, f"split {split!r} of {self.title}")
                for source in each
            }
        return found

    def name_of(self, split: str, found: Found) -> str:
        """Return the name that `found` has for `split`, which may be spelled another usual way."""
        if split not in found and usual_split(split) not in found:
            error = unknown_name("split", split, found, self.title)
            if split == "train" and found:
                other, held = next(iter(found.items()))
                raise UnknownNameError(
                    f"{error} Open that split with open_dataset(path, {other!r}), which "
                    "semi_supervised takes as its dataset too. On the command line, "
                    + self._flags_for(other, held)
                )
            raise error
        return split if split in found else usual_split(split)

    def row_names(
        self, split: str, held: Mapping[str, Location], names: str | None = None
    ) -> Location | None:
        """Return what names the rows of `split`, of which the sources `held` are being opened.

        `names` is the user's choice: a source, a path, or a column of AnnData's `obs`.
        """
        if names is not None:
            return self._named_by(split, names)
        if cells := self.index_of("obs"):
            return Location(cells)
        for source, location in held.items():
            is_list = source.lower() in ROW_NAMES and isinstance(location.path, str)
            if is_list and (entry := self.entry(location.paths[0])) and entry.is_text:
                return location
        return None

    def naming_source(self, split: str, names: str | None) -> str:
        """Return the further source of `split` that `names` takes, and that so is no longer one."""
        path = None if names is None else self._named_by(split, names).path
        held = sound(self.found[split]).items()
        return next(
            (s for s, at in held if at.path == path and s not in ("features", "targets")), ""
        )

    def entries_of(self, held: Mapping[str, Location]) -> dict[str, Entry]:
        """Return the array of each source, or the first of those that it puts side by side."""
        return {s: entry for s, at in held.items() if (entry := self.entry(at.paths[0]))}

    def labels_of(self, features: Location) -> dict[str, Location]:
        """Return `{"targets": ...}` if names alone pair these `features` with any."""
        for held in map(sound, self._search[1].values() if self.entries else ()):
            if "targets" in held and "features" in held and held["features"].path == features.path:
                return {"targets": held["targets"]}
        return {}

    def _named_by(self, split: str, names: str) -> Location:
        if not isinstance(names, str):
            raise TypeError(f"names={names!r} is no path. Pass that of one array, as text.")
        path = f"obs/{names}" if self.is_anndata and self.entry(f"obs/{names}") else names
        located = self._locate_once(path, False, () if split == "train" else (split,))
        location = located.get(split)
        if location is None:
            raise NeedsOption(
                Option("names", names),
                f" names no rows of split {split!r} of {self.title}. Store such an array for "
                "every split, or open that one without the option.",
            )
        if isinstance(location, Exception):
            raise location
        return location

    def _find(self) -> Found:
        if self.is_anndata:
            matrices = [entry for path in MATRICES if (entry := self.entry(path))]
            matrices += self.members("layers") + self.members("obsm")
            index = self.index_of("obs")
            columns = [entry for entry in self.members("obs") if entry.path != index]
            classes = [entry for entry in columns if entry.is_text or self.categories(entry)]
            return cell_splits(self.title, matrices, columns, classes)
        search, found = self._search
        if self.has_rows:
            search.warn_of_unused(found)
        return found

    @cached_property
    def _search(self) -> tuple[Search, Found]:
        search = Search(
            self.title,
            self._searched(),
            self.blocks,
            has_rows=self.has_rows,
            has_links=self.has_links,
        )
        return search, search.found()

    def _searched(self) -> list[Entry]:
        return self.entries

    def _flags_for(self, split: str, held: Locations) -> str:
        named = (f"{source}={path}" for source, at in sound(held).items() for path in at.paths)
        return f"add: {shlex.join(word for one in named for word in ('--source', one))}"

    @cached_property
    def _by_path(self) -> dict[str, Entry]:
        return {entry.path: entry for entry in self.entries}

    def _has_another_case(self, path: str | tuple[str, ...]) -> bool:
        """Whether it has `path`, but for the case of its letters."""
        return any(entry.path.lower() == str(path).strip("/").lower() for entry in self.entries)

    @cached_property
    def _known(self) -> dict[tuple[Any, ...], Locations]:
        return {}

    def _locate_once(self, *question: Any) -> Locations:
        if question not in self._known:
            self._known[question] = self._locate(*question)
        return self._known[question]

    def _locate(
        self, path: str | tuple[str, ...], outright: bool, asked: tuple[str, ...]
    ) -> Locations:
        """Return the location in each split of a source's name, or of a path."""
        if isinstance(path, tuple):
            return _side_by_side([self._locate(column, outright, asked) for column in path])
        entry = self.entry(path)
        if not (entry and outright) and (by_split := self._source_called(path)):
            return by_split
        if entry is None:
            if by_split := self._in_other_splits(parse(path).stem if not parse(path).split else ()):
                return by_split
            names = [source for sources in self.found.values() for source in sound(sources)]
            raise self._unknown(path, names)
        if entry.problem:
            raise entry.problem
        split, stem = parse(entry.path).split, parse(entry.path).stem
        if split in (None, "train"):
            others = {s: p for s, p in self._in_other_splits(stem).items() if s != "train"}
            return {"train": Location(entry.path), **others}
        # Another split's array may be trained on, but is then not also that split.
        return {split if split in asked else "train": Location(entry.path)}

    def _source_called(self, name: str) -> Locations:
        return {split: held[name] for split, held in self.found.items() if name in held}

    def _unknown(self, path: str, sources: Sequence[str]) -> KeyError:
        known = dict.fromkeys([*sources, *self._by_path])
        return unknown_name("source or array", path, known, self.title)

    def _candidates(self, stem: tuple[str, ...]) -> list[Entry]:
        return self.entries

    def _in_other_splits(self, stem: tuple[str, ...]) -> Locations:
        """The arrays whose paths differ from `stem` only in naming a split."""
        by_split: Locations = {}
        for entry in () if self.is_anndata else self._candidates(stem):
            name = parse(entry.path)
            if not name.split or name.stem != stem:
                continue
            other = by_split.get(name.split)
            by_split[name.split] = entry.problem or Location(entry.path)
            if isinstance(other, Location):
                by_split[name.split] = NeedsOption(
                    f"{self.title} is ambiguous: {listed([other.path, entry.path])} are "
                    f"both in split {name.split!r}. Name one in full with ",
                    SOURCES,
                    ".",
                )
        return {split: by_split[split] for split in SPLITS if split in by_split}


def _side_by_side(columns: Sequence[Locations]) -> Locations:
    by_split: Locations = {}
    for split, first in columns[0].items():
        parts = [column[split] for column in columns if split in column]
        if errors := [part for part in parts if isinstance(part, Exception)]:
            by_split[split] = errors[0]
        elif isinstance(first, Location) and len(parts) == len(columns):
            paths = tuple(str(part.path) for part in parts if isinstance(part, Location))
            by_split[split] = Location(paths, first.rows)
    return by_split
