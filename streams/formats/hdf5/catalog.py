"""An HDF5 file's splits and sources: those of Fuel's table, or else as for any arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py

from streams.errors import NeedsOption
from streams.formats import catalog
from streams.formats.entries import Entry, Found, Location, Locations, settled, sound
from streams.formats.hdf5.contents import MOST_ENTRIES, blocks_of, contents, entry_at, no_such_array
from streams.formats.hdf5.dialects import anndata, fuel
from streams.formats.hdf5.files import ExaminedFile, open_file
from streams.formats.hdf5.matrices import declared_form
from streams.formats.hdf5.stored import StoredArray
from streams.formats.local import keeping
from streams.formats.names import usual_split
from streams.spec import Array


class Catalog(catalog.Catalog):
    """The splits and sources of one file. It keeps what it finds, even once the file is closed.

    Without `has_rows` the file is one example.
    """

    has_links = True

    def __init__(self, path: Path, has_rows: bool = True) -> None:
        self.path, self.title, self.has_rows = path, str(path), has_rows

    @cached_property
    def file(self) -> h5py.File:
        """The open file."""
        return open_file(keeping(self.path), ExaminedFile)

    def close(self) -> None:
        if (file := vars(self).pop("file", None)) is not None:
            file.close()

    @cached_property
    def entries(self) -> list[Entry]:
        """All that it holds, or nothing if that is too much to list."""
        try:
            return contents(self.file)
        except NeedsOption:
            return []

    def blocks(self, entry: Entry) -> Iterable[Array]:
        return blocks_of(self.file, entry)

    def entry(self, path: str) -> Entry | None:
        return entry_at(self.file, path)

    def members(self, group: str) -> list[Entry]:
        node = self.file.get(group or "/", ())
        names = (node.dtype.names or ()) if isinstance(node, h5py.Dataset) else node
        prefix = f"{group}/" if group else ""
        paths = [f"{prefix}{name}" for name in names] if len(names) <= MOST_ENTRIES else []
        return [entry for path in paths if (entry := self.entry(path))]

    def attributes(self, path: str) -> Mapping[str, Any]:
        return getattr(self.file.get(path or "/"), "attrs", {})

    @property
    def is_anndata(self) -> bool:
        return anndata.is_anndata(self.file)

    def index_of(self, frame: str) -> str | None:
        return anndata.index_of(self.file, frame)

    def categories(self, entry: Entry) -> tuple[str, ...]:
        return anndata.categories(self.file, entry)

    @cached_property
    def is_fuel(self) -> bool:
        """Whether it is in Fuel's format. A later version of this library's own is refused."""
        fuel.check_version(self.file)
        return fuel.has_split_table(self.file)

    def row_names(
        self, split: str, held: Mapping[str, Location], names: str | None = None
    ) -> Location | None:
        entry = self.entry(fuel.FILE_NAMES) if self.is_fuel and names is None else None
        if entry and entry.is_text:
            # The list has the rows of all splits, as does any source of its length.
            for location in sound(self.found.get(split, {})).values():
                if getattr(self.entry(location.paths[0]), "shape", ())[:1] == entry.shape:
                    return replace(location, path=entry.path)
        return super().row_names(split, held, names)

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

    def _find(self) -> Found:
        if not self.is_fuel:
            return {
                split: {name: at for name, at in held.items() if not self._is_graph(name, at)}
                for split, held in super()._find().items()
            }
        table = fuel.split_table(self.file)
        usual = [usual_split(split) for split in table]
        return {
            name if usual.count(name) == 1 else split: dict(table[split])
            for split, name in zip(table, usual, strict=True)
        }

    def _is_graph(self, source: str, at: Location | Exception) -> bool:
        """A further sparse matrix, unless AnnData wrote it, is a source only if it is named."""
        if source in ("features", "targets") or not isinstance(at, Location):
            return False
        entry = self.entry(at.paths[0])
        return bool(entry and entry.kind == "sparse" and not declared_form(self.file[entry.path]))

    def _searched(self) -> list[Entry]:
        return self.entries or contents(self.file)  # Which says so, if there are too many.

    def _flags_for(self, split: str, held: Locations) -> str:
        if self.is_fuel:
            return f"use: streams select --split {split}"
        return super()._flags_for(split, held)

    def _unknown(self, path: str, sources: Sequence[str]) -> KeyError:
        return no_such_array(self.file, path, sources)

    def _locate(
        self, path: str | tuple[str, ...], outright: bool, asked: tuple[str, ...]
    ) -> Locations:
        if isinstance(path, tuple) or not self.is_fuel or not (entry := self.entry(path)):
            return super()._locate(path, outright, asked)
        return self._source_called(entry.path) or self._like_a_declared_source(entry)

    def _like_a_declared_source(self, entry: Entry) -> Locations:
        """An array that Fuel's table leaves out is split like a source of the same length."""
        if entry.problem:
            raise entry.problem
        by_split: Locations = {}
        for split, sources in self.found.items():
            for location in settled(sources).values():
                declared = self.entry(str(location.path))
                if declared and declared.shape[:1] == entry.shape[:1]:
                    by_split.setdefault(split, replace(location, path=entry.path))
        return by_split or {"train": Location(entry.path)}
