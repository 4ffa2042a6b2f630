"""A file's splits and sources: the ones it declares or spells out, or the ones the user names."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py

from streams.errors import NeedsOption, UnknownNameError, listed, unknown_name
from streams.formats.entries import SOURCES, Entry, Found, Location, Locations, settled
from streams.formats.hdf5.contents import blocks_of, contents, entry_at, no_such_array
from streams.formats.hdf5.dialects import fuel
from streams.formats.hdf5.dialects.anndata import anndata_splits, is_anndata
from streams.formats.hdf5.files import open_file
from streams.formats.hdf5.stored import StoredArray
from streams.formats.names import SPLITS, parse, usual_split
from streams.formats.search import Search
from streams.formats.sources import SourceMap


class Catalog:
    """The splits and sources of one file. It keeps what it finds, even once the file is closed.

    Without `has_rows` the file is one example.
    """

    def __init__(self, path: Path, has_rows: bool = True) -> None:
        self.path, self.has_rows = path, has_rows
        self._located: dict[tuple[Any, ...], Locations] = {}

    @cached_property
    def file(self) -> h5py.File:
        """The open file."""
        return open_file(self.path)

    def close(self) -> None:
        if (file := vars(self).pop("file", None)) is not None:
            file.close()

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
            return self.found
        others = tuple(sorted(set(map(usual_split, asked)) - {"train"}))
        places = {
            s: self._locate_once(p, sources.outright, others) for s, p in sources.paths.items()
        }
        found: Found = {}
        for split in dict.fromkeys(split for splits in places.values() for split in splits):
            present = [source for source in places if split in places[source]]
            found[split] = {
                source: places[source].get(split)
                or unknown_name("source", source, present, f"split {split!r} of {self.path}")
                for source in places
            }
        return found

    def name_of(self, split: str, found: Found) -> str:
        """Return the name that `found` has for `split`, which may be spelled another usual way."""
        if split not in found and usual_split(split) not in found:
            raise unknown_name("split", split, found, str(self.path))
        return split if split in found else usual_split(split)

    @cached_property
    def is_fuel(self) -> bool:
        """Whether it is in Fuel's format. A later version of this library's own is refused."""
        fuel.check_version(self.file)
        return fuel.has_split_table(self.file)

    @cached_property
    def found(self) -> Found:
        """The sources that it declares or spells out."""
        if self.is_fuel:
            table = fuel.split_table(self.file)
            usual = [usual_split(split) for split in table]
            return {
                name if usual.count(name) == 1 else split: dict(table[split])
                for split, name in zip(table, usual, strict=True)
            }
        if is_anndata(self.file):
            return anndata_splits(self.file)
        entries, blocks = self.entries or contents(self.file), partial(blocks_of, self.file)
        search = Search(self.file.filename, entries, blocks, has_rows=self.has_rows)
        found = search.found()
        if self.has_rows:
            search.warn_of_unused(found)
        return found

    @cached_property
    def entries(self) -> list[Entry]:
        """All that it holds, or nothing if that is too much to list."""
        try:
            return contents(self.file)
        except NeedsOption:
            return []

    def unread(self, arrays: Iterable[StoredArray]) -> list[str]:
        """What it holds besides `arrays`. In Fuel's format, nothing counts."""
        read = {array.path.strip("/") for array in arrays}
        entries = [] if self.is_fuel else self.entries
        # A link is read with its target, and a sparse matrix or a categorical through its parts.
        targets = {entry.target for entry in entries if entry.path in read}
        read |= {part.rpartition("/")[0] for part in read}
        return [
            entry.path
            for entry in entries
            if entry.path not in read and entry.target not in targets
            if entry.kind != "field" or entry.path.rpartition("/")[0] not in read
        ]

    def _locate_once(self, path: Any, outright: bool, asked: tuple[str, ...]) -> Locations:
        if (path, outright, asked) not in self._located:
            self._located[path, outright, asked] = self._locate(path, outright, asked)
        return self._located[path, outright, asked]

    def _locate(
        self, path: str | tuple[str, ...], outright: bool, asked: tuple[str, ...]
    ) -> Locations:
        """Return the place in each split of a source's name, or of a path in the file."""
        if isinstance(path, tuple):
            return _side_by_side([self._locate(column, outright, asked) for column in path])
        entry = entry_at(self.file, path)
        if self.is_fuel or not (entry and outright):
            name = entry.path if entry and self.is_fuel else path
            if places := {s: found[name] for s, found in self.found.items() if name in found}:
                return places
        if entry is None:
            if places := self._in_other_splits(parse(path).stem if not parse(path).split else ()):
                return places
            names = (
                s for found in self.found.values() for s in found if isinstance(found[s], Location)
            )
            raise no_such_array(self.file, path, names)
        if entry.problem:
            raise entry.problem
        if self.is_fuel:
            return self._like_a_declared_source(entry)
        split, stem = parse(entry.path).split, parse(entry.path).stem
        if split in (None, "train"):
            others = {s: p for s, p in self._in_other_splits(stem).items() if s != "train"}
            return {"train": Location(entry.path), **others}
        # Another split's array may be trained on, but is then not also that split.
        return {split if split in asked else "train": Location(entry.path)}

    def _in_other_splits(self, stem: tuple[str, ...]) -> Locations:
        """The arrays whose paths differ from `stem` only in naming a split."""
        places: Locations = {}
        for entry in () if is_anndata(self.file) else self.entries:
            name = parse(entry.path)
            if not name.split or name.stem != stem:
                continue
            other = places.get(name.split)
            places[name.split] = entry.problem or Location(entry.path)
            if isinstance(other, Location):
                places[name.split] = NeedsOption(
                    f"{self.file.filename} is ambiguous: {listed([other.path, entry.path])} are "
                    f"both in split {name.split!r}. Name one in full with ",
                    SOURCES,
                    ".",
                )
        return {split: places[split] for split in SPLITS if split in places}

    def _like_a_declared_source(self, entry: Entry) -> Locations:
        """An array that Fuel's table leaves out is split like a source of the same length."""
        places: Locations = {}
        for split, sources in self.found.items():
            for place in settled(sources).values():
                declared = entry_at(self.file, str(place.path))
                if declared and declared.shape[:1] == entry.shape[:1]:
                    places.setdefault(split, replace(place, path=entry.path))
        return places or {"train": Location(entry.path)}


def _side_by_side(columns: Sequence[Locations]) -> Locations:
    places: Locations = {}
    for split, first in columns[0].items():
        parts = [column[split] for column in columns if split in column]
        if errors := [part for part in parts if isinstance(part, Exception)]:
            places[split] = errors[0]
        elif isinstance(first, Location) and len(parts) == len(columns):
            paths = tuple(str(part.path) for part in parts if isinstance(part, Location))
            places[split] = Location(paths, first.rows)
    return places
