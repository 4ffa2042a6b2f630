"""The store of any format that holds named arrays, but for HDF5, which has readers of its own."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streams.compat import changed
from streams.datasets import Column, ColumnDataset, Dataset
from streams.datasets.alignment import end_to_end
from streams.datasets.names import Names, names_in
from streams.datasets.passes import taken_in_order
from streams.datasets.scanned import ScannedColumn
from streams.errors import NeedsOption, Option, printable
from streams.formats.annotated import NoLabelsError
from streams.formats.axes import has_labels_in_one_row
from streams.formats.catalog import Catalog
from streams.formats.entries import SOURCES, Entry, Found, Location, Order, settled, sound
from streams.formats.headings import column_lists, noted_classes, side_by_side, text_list
from streams.formats.matrices import Matrices, whole
from streams.formats.ranges import as_source
from streams.formats.search import holds_codes
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store, split_list
from streams.spec import Array, Spec, texts


class ArrayStore(Catalog, Store):
    """Named arrays. A format gives `listed` and `stored`, and all else follows from the names.

    Args:
        title: Names it in messages.
        names: The array that names the rows, which is then no source unless it is asked for.
    """

    def __init__(self, title: object, names: str | None = None) -> None:
        self.title, self.names = printable(str(title)), names

    @abstractmethod
    def listed(self) -> list[Entry]:
        """Describe each array, without reading it."""

    @abstractmethod
    def stored(self, entry: Entry) -> Column:
        """Return the rows of one of those `listed`, unread. A single value is one row."""

    @cached_property
    def entries(self) -> list[Entry]:
        return self._matrices.entries

    def column(self, entry: Entry) -> Column:
        """Return the rows of one of the `entries`."""
        return self._matrices.column(entry) or self.stored(entry)

    def blocks(self, entry: Entry) -> Iterator[Array]:
        return taken_in_order(self.column(entry))

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        splits = split_list(split)
        found = self.wanted(sources.in_a_file(), splits)
        names = list(dict.fromkeys(self.name_of(split, found) for split in splits))
        shared = [source for source in found[names[0]] if all(source in found[n] for n in names)]
        parts = [self._split(name, shared, found, sources) for name in names]
        return end_to_end(parts) if parts[1:] else parts[0]

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        splits = super().splits(sources.in_a_file())
        for split in () if sources.paths else splits:
            naming = self.naming_source(split, self.names)
            splits[split] = tuple(source for source in splits[split] if source != naming)
        return splits

    def unused(self, sources: SourceMap) -> list[str]:
        found = self.wanted(sources.in_a_file(), ())
        used = {path for held in found.values() for at in sound(held).values() for path in at.paths}
        used |= {self.names, f"obs/{self.names}"} if self.names else set()
        return [entry.path for entry in self.entries if entry.path not in used]

    def meet(self, parts: Sequence[Store]) -> None:
        """Beside cells with labels, those whose columns have no name for labels have none."""
        cells = [p.found["train"] for p in parts if isinstance(p, ArrayStore) and p.is_anndata]
        if any("targets" in sound(held) for held in cells):
            for held in cells:
                if isinstance(held.get("targets"), NoLabelsError):
                    del held["targets"]

    def oriented(self, split: str, held: dict[str, Location], found: Found) -> dict[str, Location]:
        """Return `held`, each with the order in which its axes are stored."""
        if has_labels_in_one_row(self.entries_of(held)):
            return held | {"targets": replace(held["targets"], order=Order.MATLAB_ROWS_FIRST)}
        return held

    def turned(self, entry: Entry, order: Order) -> Column:
        """Return the rows of an array that is not stored row by row: here, labels in one row."""
        row = self.column(entry)
        spec, reason = Spec((1,), row.spec.dtype), "it is stored as one row"
        return ScannedColumn(spec, entry.shape[1], lambda: [whole(row).T], reason)

    def source(self, name: str, location: Location) -> Column:
        """Return the rows at `location`, with the names of their classes and columns."""
        if isinstance(location.path, tuple):
            parts = [self.source(name, replace(location, path=path)) for path in location.path]
            return side_by_side(self, name, location.path, parts)
        entry = self.entries_of({name: location})[name]
        if not entry.shape:
            raise NeedsOption(
                f"{entry.path!r} in {self.title} is a single value, with no rows. Name an array "
                "with ",
                SOURCES,
                ".",
            )
        is_turned = location.order is not Order.STORED
        column = self.turned(entry, location.order) if is_turned else self.column(entry)
        column = as_source(column, name)
        classes = location.class_names or self.categories(entry)
        own = texts(text_list(self.attributes(entry.path).get("class_names")))
        own = own or (() if classes else noted_classes(self, name, entry.path))
        if own and holds_codes(entry, self.blocks, len(own)):  # Labels may count from 1.
            classes = own
        headings = self._headings(name, entry, column.spec)
        return changed(column, spec=replace(column.spec, class_names=classes, columns=headings))

    @cached_property
    def _matrices(self) -> Matrices:
        return Matrices(self.title, self.listed(), self.stored)

    def _find(self) -> Found:
        """A further sparse matrix, such as a graph, is a source only if it is named."""
        found = super()._find()
        for held in found.values():
            for source, entry in self.entries_of(sound(held)).items():
                if entry.kind == "sparse" and source not in ("features", "targets"):
                    del held[source]
        return found

    def _split(
        self, split: str, shared: Sequence[str], found: Found, sources: SourceMap
    ) -> ColumnDataset:
        held = settled({source: found[split][source] for source in shared})
        naming = self.row_names(split, held, self.names)
        if not sources.paths:
            held.pop(self.naming_source(split, self.names), None)
        held = self.oriented(split, held, found)
        columns = {source: self.source(source, location) for source, location in held.items()}
        title = f"split {split!r} of {self.title}" if len(found) > 1 else self.title
        rows = ColumnDataset(columns, title, on_disk=bool(self.paths))
        names = self._row_names(split, naming, len(rows)) if naming else None
        return changed(rows, names=names)

    def _row_names(self, split: str, naming: Location, length: int) -> Names | None:
        column = self.source("names", self.oriented(split, {"names": naming}, {})["names"])
        if len(column) == length and column.spec.shape in ((), (1,)):
            return names_in(column)
        if self.names:
            raise NeedsOption(
                Option("names", self.names),
                f" gives {len(column):,} rows of {column.spec}, for the {length:,} of "
                f"{self.title}. Name an array with one value for each row.",
            )
        return None

    def _headings(self, source: str, entry: Entry, spec: Spec) -> tuple[str, ...]:
        """The names of the places along a row's last axis. Stores read as one share them."""
        has_columns = spec.shape and not entry.is_text
        for names in column_lists(self, source, entry.path) if has_columns else ():
            listing = self.entry(names) if isinstance(names, str) else None
            if (listing.shape if listing else np.shape(names)) == spec.shape[-1:]:
                found = names_in(self.source("names", Location(listing.path))) if listing else names
                return tuple(map(sys.intern, texts(found)))
        return ()
