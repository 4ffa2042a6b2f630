"""Turning the location of a source into the column that reads it."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from streams.compat import changed
from streams.datasets import Column, derived
from streams.datasets.derived import Derived, Picked
from streams.datasets.names import names_in
from streams.errors import NeedsOption, printable
from streams.formats.annotated import unmasked
from streams.formats.entries import (
    ONE_ROW_PER_FILE,
    SOURCES,
    Entry,
    Location,
    Order,
    sparse_refusal,
)
from streams.formats.hdf5.catalog import Catalog
from streams.formats.hdf5.contents import blocks_of, is_sparse_part, readable_entry
from streams.formats.hdf5.dialects import cellranger, fuel, own
from streams.formats.hdf5.matrices import SCIPY, compressed_in
from streams.formats.hdf5.packed import BYTES, Packed
from streams.formats.hdf5.readers.choice import Room, reader_for, transposed_reader_for
from streams.formats.hdf5.readers.mapped import MappedColumn
from streams.formats.hdf5.stored import StoredArray
from streams.formats.headings import column_lists, noted_classes, side_by_side
from streams.formats.local import StoredFile
from streams.formats.ranges import as_source, holding
from streams.formats.search import holds_codes
from streams.formats.sparse import StoredSparse
from streams.spec import Spec, enum_names, texts


class ColumnMaker:
    """Makes the columns of one open file. They outlive it, and read no rows until asked."""

    def __init__(self, catalog: Catalog, room: Room) -> None:
        file = self.file = catalog.file
        self.catalog = catalog
        self.stored = StoredFile(catalog.path)
        self.room = room
        self._is_own = fuel.VERSION in file.attrs
        # The fields of a table share one reader, so that it is decoded once.
        self._tables: dict[tuple[str, range | None], Column] = {}

    def column(self, source: str, location: Location) -> Column:
        """Return the rows of `source` that lie at `location`."""
        if isinstance(location.path, tuple):
            parts = [self.column(source, replace(location, path=path)) for path in location.path]
            return side_by_side(self.catalog, source, location.path, parts)
        entry = readable_entry(self.file, location.path)
        if not entry.shape:
            raise NeedsOption(
                f"{entry.path!r} in {self.stored.path} is a single value, with no rows. Name an "
                "array, or use ",
                ONE_ROW_PER_FILE,
                " if each file is one example.",
            )
        if source == "features" and len(entry.shape) == 1 and is_sparse_part(self.file, entry):
            raise sparse_refusal(self.file.filename, entry.path)
        window = location.rows
        if isinstance(window, np.ndarray):
            window = range(int(window[0]), int(window[-1]) + 1) if len(window) else range(0)
        if window and (window.start < 0 or window.stop > entry.shape[0]):
            raise ValueError(
                f"A split of {self.stored.path} takes rows {window.start} to {window.stop - 1} "
                f"of {entry.path!r}, which has {entry.shape[0]:,}. Mend the file's 'split' "
                "attribute, or build it again."
            )
        column = self._of_entry(source, entry, window, location.order)
        node = self.file.get(entry.path) if self._is_own else None
        if (facts := own.facts_in(node)).get("encoded"):
            return self._packed(source, location, holding(column, True), window).column(facts)
        column = as_source(column, source)
        if facts.get("escaped"):
            column = Derived([column], own.unescaped, column.spec)
        column = changed(column, spec=own.described(column.spec, facts)) if facts else column
        if window is not None and isinstance(location.rows, np.ndarray):
            column = Picked(column, location.rows - window.start)
        names = location.class_names or self.catalog.categories(entry)
        axes: tuple[str, ...] = ()
        if node is not None and entry.kind == "sparse":
            names = fuel.class_names(node)
        if entry.kind == "array" and not entry.matlab and (array := self.file[entry.path]).attrs:
            stored = fuel.class_names(array)
            # Another program's labels may count from 1.
            if stored and (
                fuel.VERSION in array.file.attrs
                or holds_codes(entry, partial(blocks_of, self.file), len(stored))
            ):
                names = stored
            axes = fuel.axis_labels(array)[1:]
        is_plain = entry.kind == "array" and not entry.matlab
        if is_plain and not (names or enum_names(column.spec.dtype)):
            noted = noted_classes(self.catalog, source, entry.path)
            if noted and holds_codes(entry, partial(blocks_of, self.file), len(noted)):
                names = noted
        spec, shape = column.spec, column.spec.shape
        axes = spec.axes or (axes if any(axes) and len(axes) == len(shape) else ())
        headings = self._headings(source, entry, shape[-1]) if shape and shape[-1] else ()
        spec = replace(spec, axes=axes, class_names=names, columns=spec.columns or headings)
        return changed(column, spec=spec)

    def _packed(self, source: str, at: Location, table: Column, window: range | None) -> Packed:
        path = at.paths[0]
        if window is not None and isinstance(at.rows, np.ndarray):
            table = Picked(table, at.rows - window.start)
        names = None
        if getattr(self.file.get(fuel.FILE_NAMES), "shape", None) == self.file[path].shape[:1]:
            names = self.glanced(replace(at, path=fuel.FILE_NAMES))
        stored = holding(self._reader(source, f"{BYTES}/{path}"), False)
        return Packed(table, stored, names, self._title(source, path))

    def glanced(self, location: Location) -> Column:
        """Return the names at `location`, as a column that keeps nothing."""
        return changed(self, room=Room(glance=True), _tables={}).column("names", location)

    def _headings(self, source: str, entry: Entry, width: int) -> tuple[str, ...]:
        """The names of the `width` columns of `entry`. Files that are read as one share them."""
        may_have = self._is_own or not entry.is_text
        for found in column_lists(self.catalog, source, entry.path) if may_have else ():
            if isinstance(found, str) and readable_entry(self.file, found).shape != (width,):
                continue
            names = (
                names_in(self.glanced(Location(found))) if isinstance(found, str) else texts(found)
            )
            if len(names) == width:
                return tuple(map(sys.intern, names))
        return ()

    def _of_entry(self, source: str, entry: Entry, window: range | None, order: Order) -> Column:
        path = entry.path
        if entry.kind == "sparse":
            return self._sparse(source, path, window, order is Order.MATLAB_ROWS_FIRST)
        if order is Order.MATLAB_ROWS_FIRST:
            return transposed_reader_for(self._array(source, path), self.room)
        if order is Order.MATLAB_ROWS_LAST and len(entry.shape) > 2:
            stored = self._reader(source, path, window)
            spec = Spec(stored.spec.shape[::-1], stored.spec.dtype)
            return Derived([stored], derived.rows_reversed, spec)
        if entry.kind == "categorical":
            return self._reader(source, f"{path}/codes", window)
        if entry.kind == "nullable":
            return self._nullable(source, entry, window)
        if entry.kind == "field":
            return self._unpacked(source, entry, self._field(source, path, window), window)
        return self._unpacked(source, entry, self._reader(source, path, window), window)

    def _sparse(self, source: str, path: str, window: range | None, transposed: bool) -> Column:
        home = cellranger.matrix_at(self.file, path) or path
        group = self.file[home]
        matrix = compressed_in(group)
        assert matrix is not None
        shape, by_columns = (
            matrix.shape[:: -1 if transposed else 1],
            matrix.by_columns or transposed,
        )
        values, places, starts = (f"{home}/{name}" for name in matrix.arrays)
        if window is None or by_columns:
            parts = [self._reader(source, array) for array in (values, places, starts)]
        else:  # Only the values of these rows are read, and count against the budget.
            shape, ends = (len(window), shape[1]), self.file[starts]
            first = max(0, int(ends[window.start]))
            span = range(first, min(int(ends[window.stop]), *map(len, map(group.get, SCIPY[:2]))))
            bounds = self._reader(source, starts, range(window.start, window.stop + 1))
            parts = [self._reader(source, array, span) for array in (values, places)]
            parts.append(Derived([bounds], partial(np.add, np.int64(-first)), Spec((), np.int64)))
        title = self._title(source, path)
        rows = StoredSparse(parts[0], parts[1], parts[2], shape, title, by_columns=by_columns)
        if window is not None and by_columns:
            return Picked(rows, np.arange(window.start, window.stop))
        if cellranger.is_matrix(group):
            return cellranger.features_of(rows, group, path[len(home) + 1 :])
        return rows

    def _array(self, source: str, path: str) -> StoredArray:
        return StoredArray(self.stored, self.file[path], path, source)

    def _title(self, source: str, path: str) -> str:
        return printable(f"source {source!r} ({path!r} in {self.stored.path})")

    def _reader(self, source: str, path: str, window: range | None = None) -> Column:
        array = self._array(source, path)
        if not array.shape:
            raise NeedsOption(
                f"There are no rows in {array.title}. Name another with ", SOURCES, "."
            )
        return reader_for(array, range(array.shape[0]) if window is None else window, self.room)

    def _field(self, source: str, path: str, window: range | None) -> Column:
        table, _, name = path.rpartition("/")
        while not isinstance(self.file.get(table), h5py.Dataset):  # A field's name may hold a "/".
            table, _, outer = table.rpartition("/")
            name = f"{outer}/{name}"
        if (table, window) not in self._tables:
            self._tables[table, window] = self._reader(source, table, window)
        records = self._tables[table, window]
        if isinstance(records, MappedColumn):
            return MappedColumn(records.array, records.window, large=records.large, field=name)
        dtype = records.spec.dtype[name]
        spec = Spec(records.spec.shape + dtype.shape, dtype.base)
        return Derived([records], partial(derived.field_of, name), spec)

    def _unpacked(self, source: str, entry: Entry, column: Column, window: range | None) -> Column:
        """Turn what h5py gives for values of varying length into text or ragged rows."""
        element: Any = h5py.check_vlen_dtype(column.spec.dtype)
        if element is None:
            return column
        if element in (str, bytes):
            return Derived([column], derived.as_text, Spec(column.spec.shape, object))
        title = self._title(source, entry.path)
        if column.spec.shape or np.dtype(element).hasobject:
            raise ValueError(
                f"Each row of {title} holds several arrays of varying length. Store one flattened "
                "array for each row."
            )
        parts, shape = [column], list[int | None]([None])
        shapes = fuel.scale(self.file[entry.path], "shapes") if entry.kind == "array" else None
        if shapes is not None:
            if shapes.ndim != 2 or len(shapes) != entry.shape[0]:
                raise ValueError(
                    f"The 'shapes' scale of {title} has the shape {shapes.shape}, and not one row "
                    f"for each of its {entry.shape[0]:,}. Build the file again."
                )
            parts, shape = (
                [column, holding(self._reader(source, shapes.name, window), True)],
                [None] * shapes.shape[1],
            )
            axes = fuel.axis_labels(self.file[entry.path])[1:]
            if "channel" in axes and 1 < len(axes) == len(shape):
                sizes = np.unique(shapes[:, axes.index("channel")])
                shape[axes.index("channel")] = int(sizes[0]) if len(sizes) == 1 else None
        return derived.Unflattened(parts, title, Spec(shape, element))

    def _nullable(self, source: str, entry: Entry, window: range | None) -> Column:
        values = self._reader(source, f"{entry.path}/values", window)
        mask = self._reader(source, f"{entry.path}/mask", window)
        return unmasked(self._unpacked(source, entry, values, window), mask)
