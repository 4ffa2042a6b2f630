"""A file's splits and sources: the ones it declares or spells out, or the ones the user names."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py

from streams.errors import NeedsOption, UnknownNameError, listed, unknown_name
from streams.formats.entries import SOURCES, Entry, Found, Location, Locations, settled, sound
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
        self._known: dict[tuple[Any, ...], Locations] = {}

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
                or unknown_name("source", source, present, f"split {split!r} of {self.path}")
                for source in each
            }
        return found

    def name_of(self, split: str, found: Found) -> str:
        """Return the name that `found` has for `split`, which may be spelled another usual way."""
        if split not in found and usual_split(split) not in found:
            error = unknown_name("split", split, found, str(self.path))
            if split == "train" and found:
                raise UnknownNameError(f"{error} {self._how_to_open(*next(iter(found.items())))}")
            raise error
        return split if split in found else usual_split(split)

    def _how_to_open(self, split: str, held: Locations) -> str:
        named = (f"{source}={path}" for source, at in sound(held).items() for path in at.paths)
        flags = shlex.join(word for one in named for word in ("--source", one))
        return (
            f"Open that split with open_dataset(path, {split!r}), which semi_supervised takes as "
            "its dataset too. On the command line, "
            + (f"use: streams select --split {split}" if self.is_fuel else f"add: {flags}")
        )

    def _has_another_case(self, path: str | tuple[str, ...]) -> bool:
        """Whether the file has `path`, but for the case of its letters."""
        return any(entry.path.lower() == str(path).strip("/").lower() for entry in self.entries)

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

    def _locate_once(self, *question: Any) -> Locations:
        if question not in self._known:
            self._known[question] = self._locate(*question)
        return self._known[question]

    def _locate(
        self, path: str | tuple[str, ...], outright: bool, asked: tuple[str, ...]
    ) -> Locations:
        """Return the location in each split of a source's name, or of a path in the file."""
        if isinstance(path, tuple):
            return _side_by_side([self._locate(column, outright, asked) for column in path])
        entry = entry_at(self.file, path)
        if self.is_fuel or not (entry and outright):
            name = entry.path if entry and self.is_fuel else path
            if by_split := {s: found[name] for s, found in self.found.items() if name in found}:
                return by_split
        if entry is None:
            if by_split := self._in_other_splits(parse(path).stem if not parse(path).split else ()):
                return by_split
            names = (source for sources in self.found.values() for source in sound(sources))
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
        by_split: Locations = {}
        for entry in () if is_anndata(self.file) else self.entries:
            name = parse(entry.path)
            if not name.split or name.stem != stem:
                continue
            other = by_split.get(name.split)
            by_split[name.split] = entry.problem or Location(entry.path)
            if isinstance(other, Location):
                by_split[name.split] = NeedsOption(
                    f"{self.file.filename} is ambiguous: {listed([other.path, entry.path])} are "
                    f"both in split {name.split!r}. Name one in full with ",
                    SOURCES,
                    ".",
                )
        return {split: by_split[split] for split in SPLITS if split in by_split}

    def _like_a_declared_source(self, entry: Entry) -> Locations:
        """An array that Fuel's table leaves out is split like a source of the same length."""
        by_split: Locations = {}
        for split, sources in self.found.items():
            for location in settled(sources).values():
                declared = entry_at(self.file, str(location.path))
                if declared and declared.shape[:1] == entry.shape[:1]:
                    by_split.setdefault(split, replace(location, path=entry.path))
        return by_split or {"train": Location(entry.path)}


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
