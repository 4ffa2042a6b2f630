"""A file's splits and sources: the ones it declares or spells out, or the ones the user names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import h5py

from streams.errors import listed, unknown_name
from streams.formats.entries import Layout, Place, Sources
from streams.formats.hdf5.contents import Entry, contents, entry_at, no_such_array
from streams.formats.hdf5.dialects import fuel as fuel_format
from streams.formats.hdf5.dialects.anndata import anndata_layout, is_anndata
from streams.formats.names import SPLITS, parse, usual_split
from streams.formats.search import find_by_names

Wanted = str | Sequence[str] | Mapping[str, str | Sequence[str]] | None
"""The `sources` option: names, or `{name: path in the file}`. Several paths are columns."""


def file_layout(
    file: h5py.File, wanted: Wanted, asked: Collection[str] = (), *, has_rows: bool = True
) -> Layout:
    """Return the `wanted` sources of every split of `file`. `asked` are the splits to be opened."""
    fuel_format.check_version(file)
    finder = _Finder(file, has_rows, {usual_split(split) for split in asked})
    if wanted is None:
        return finder.found
    by_source = {
        source: finder.locate(path, outright=isinstance(wanted, Mapping))
        for source, path in _checked(wanted).items()
    }
    layout: Layout = {}
    for split in dict.fromkeys(split for places in by_source.values() for split in places):
        present = [source for source, places in by_source.items() if split in places]
        layout[split] = {
            source: places.get(split)
            or unknown_name("source", source, present, f"split {split!r} of {file.filename}")
            for source, places in by_source.items()
        }
    return layout


def split_in(layout: Layout, split: str, where: str) -> str:
    """Return the name that `layout` has for `split`, which may be spelled another usual way."""
    if split in layout:
        return split
    if usual_split(split) in layout:
        return usual_split(split)
    raise unknown_name("split", split, layout, where)


def settled(sources: Sources) -> dict[str, Place]:
    """Return the places of `sources`, or raise the error of the first that has none."""
    places = {}
    for source, place in sources.items():
        if isinstance(place, Exception):
            raise place
        places[source] = place
    return places


def _checked(wanted: Wanted) -> dict[str, str | tuple[str, ...]]:
    pairs: list[tuple[Any, Any]]
    if isinstance(wanted, Mapping):
        pairs = [(k, tuple(v) if isinstance(v, list | tuple) else v) for k, v in wanted.items()]
    else:
        names = (
            wanted if isinstance(wanted, Collection) and not isinstance(wanted, str) else [wanted]
        )
        pairs = [(name, name) for name in names]
    if not pairs:
        raise ValueError("sources is empty. Name at least one, such as 'features'.")
    for source, path in pairs:
        words = [source, *(path if isinstance(path, tuple) and path else [path])]
        if not all(isinstance(word, str) for word in words):
            raise TypeError(
                f"sources={wanted!r} is neither names nor paths. Pass ['features', 'targets'], or "
                "{'features': 'path/in/file'}."
            )
    return dict(pairs)


class _Finder:
    def __init__(self, file: h5py.File, has_rows: bool, asked: set[str]) -> None:
        self.file = file
        self.has_rows = has_rows
        self.asked = asked
        self.is_fuel = fuel_format.has_split_table(file)

    @cached_property
    def found(self) -> Layout:
        if self.is_fuel:
            table = fuel_format.split_table(self.file)
            usual = [usual_split(split) for split in table]
            return {
                name if usual.count(name) == 1 else split: dict(table[split])
                for split, name in zip(table, usual, strict=True)
            }
        if is_anndata(self.file):
            return anndata_layout(self.file)
        return find_by_names(self.file, has_rows=self.has_rows)

    @cached_property
    def entries(self) -> list[Entry]:
        try:
            return [] if is_anndata(self.file) else contents(self.file)
        except ValueError:  # Too many to search for the arrays of other splits.
            return []

    def locate(self, path: str | tuple[str, ...], outright: bool) -> Sources:
        """Return the place in each split of a source's name, or of a path in the file."""
        if isinstance(path, tuple):
            return _side_by_side([self.locate(column, outright) for column in path])
        entry = entry_at(self.file, path)
        if self.is_fuel or not (entry and outright):
            name = entry.path if entry and self.is_fuel else path
            if places := {s: found[name] for s, found in self.found.items() if name in found}:
                return places
        if entry is None:
            if places := self._in_other_splits(parse(path).stem if not parse(path).split else ()):
                return places
            names = (
                s for found in self.found.values() for s in found if isinstance(found[s], Place)
            )
            raise no_such_array(self.file, path, names)
        if entry.problem:
            raise entry.problem
        if self.is_fuel:
            return self._like_a_declared_source(entry)
        split, stem = parse(entry.path).split, parse(entry.path).stem
        if split in (None, "train"):
            others = {s: p for s, p in self._in_other_splits(stem).items() if s != "train"}
            return {"train": Place(entry.path), **others}
        # Another split's array may be trained on, but is then not also that split.
        return {split if split in self.asked else "train": Place(entry.path)}

    def _in_other_splits(self, stem: tuple[str, ...]) -> Sources:
        """The arrays whose paths differ from `stem` only in naming a split."""
        places: Sources = {}
        for entry in self.entries:
            name = parse(entry.path)
            if not name.split or name.stem != stem:
                continue
            other = places.get(name.split)
            places[name.split] = entry.problem or Place(entry.path)
            if isinstance(other, Place):
                places[name.split] = ValueError(
                    f"{self.file.filename} is ambiguous: {listed([other.path, entry.path])} are "
                    f"both in split {name.split!r}. Name one in full with sources=."
                )
        return {split: places[split] for split in SPLITS if split in places}

    def _like_a_declared_source(self, entry: Entry) -> Sources:
        """An array that Fuel's table leaves out is split like a source of the same length."""
        places: Sources = {}
        for split, sources in self.found.items():
            for place in settled(sources).values():
                declared = entry_at(self.file, str(place.path))
                if declared and declared.shape[:1] == entry.shape[:1]:
                    places.setdefault(split, replace(place, path=entry.path))
        return places or {"train": Place(entry.path)}


def _side_by_side(columns: Sequence[Sources]) -> Sources:
    places: Sources = {}
    for split, first in columns[0].items():
        parts = [column[split] for column in columns if split in column]
        if errors := [part for part in parts if isinstance(part, Exception)]:
            places[split] = errors[0]
        elif isinstance(first, Place) and len(parts) == len(columns):
            paths = tuple(str(part.path) for part in parts if isinstance(part, Place))
            places[split] = Place(paths, first.rows)
    return places
