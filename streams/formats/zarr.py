"""Zarr stores of version 2 and 3: plain arrays, xarray's and AnnData's."""

import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streams.compat import changed
from streams.datasets import Column, derived
from streams.errors import warn
from streams.formats.annotated import ELEMENTS, unmasked
from streams.formats.arrays import ArrayStore
from streams.formats.chunked import FEW_ROWS, Chunked, places_of, rows_with_holes
from streams.formats.entries import TEXT, Entry, Found, Location
from streams.formats.matrices import whole
from streams.formats.remote import Address, RemoteError
from streams.formats.sparse import StoredSparse
from streams.formats.unapplied import packing_doubt
from streams.formats.zarr_keys import Keys
from streams.spec import Array, Spec, texts

_LOCAL_STORES = ("LocalStore", "DirectoryStore", "NestedDirectoryStore", "ZipStore")
_UNLIKELY_RUN = 16  # A chunk in which the label would change so often is not all one class.


def open_group(node: Any, *, names: str | None = None) -> "ZarrStore":
    """Open one of zarr's groups or arrays. One on this machine is read from its files."""
    store = getattr(node, "chunk_store", node.store)  # Behind zarr 2's consolidated metadata.
    if type(store).__name__ in _LOCAL_STORES:
        store = Path(getattr(store, "path", None) or store.root)
    return ZarrStore([store], names=names, group=node.path)


class ZarrStore(ArrayStore):
    """The arrays in a store, or in one `group` of it. A lone array is called features.

    Consolidated metadata is passed over: it may be older than the arrays.
    """

    def __init__(self, paths: Sequence[Any], *, names: str | None = None, group: str = "") -> None:
        [store], group = paths, group.strip("/")
        is_path = isinstance(store, Path | Address)
        super().__init__(store / group if is_path else f"the Zarr store's /{group}", names)
        self.paths = [store] * is_path
        self._keys = Keys(store.absolute() if is_path else store, group)
        self._nodes = self._keys.nodes
        self._arrays: dict[str, Any] = {}
        self._place = store.resolve() if is_path else id(store)
        if not self._nodes:
            raise ValueError(
                f"{self.title} has no Zarr metadata: no zarr.json, .zgroup or .zarray. Check the "
                "path, or copy the store again with its hidden files."
            )

    def files(self) -> list[Path]:
        return self._keys.files

    def listed(self) -> list[Entry]:
        if "shape" in self._nodes.get("", ()):
            array = self._array_entry("")
            return self._fields(array) or [replace(array, path="features")]
        elements = tuple(f"{path}/" for path in self._nodes if self._encoding(path) in ELEMENTS)
        entries = []
        for path, node in self._nodes.items():
            if path.startswith(elements):
                continue
            if "shape" in node:
                entries += self._fields(array := self._array_entry(path)) or [array]
            elif f"{path}/" in elements:
                entries.append(self._element(path))
        return entries

    def attributes(self, path: str) -> Mapping[str, Any]:
        return self._nodes.get(self._node_of(path), {}).get("attributes") or {}

    @property
    def is_anndata(self) -> bool:
        return self._encoding("") == "anndata" or {"obs", "var", "X"} <= self._nodes.keys()

    def index_of(self, frame: str) -> str | None:
        path = f"{frame}/{self.attributes(frame).get('_index', 'index')}"
        entry = self.entry(path) if self.is_anndata else None
        return path if entry and not entry.problem else None

    def categories(self, entry: Entry) -> tuple[str, ...]:
        path = self.attributes(entry.path).get("categories")  # As AnnData 0.7 refers to them.
        if entry.kind == "categorical" and not entry.problem:
            path = f"{entry.path}/categories"
        elif self.is_anndata and isinstance(path, str):
            path = posixpath.join(posixpath.dirname(entry.path), path)
        else:
            return ()
        return texts(whole(self._rows(path if "shape" in self._nodes[path] else f"{path}/values")))

    def row_names(
        self, split: str, held: Mapping[str, Location], names: str | None = None
    ) -> Location | None:
        own = super().row_names(split, held, names)
        coordinate = self._coordinate(held["features"].paths[0], 0) if "features" in held else None
        return own or (Location(coordinate.path) if coordinate else None)

    def oriented(self, split: str, held: dict[str, Location], found: Found) -> dict[str, Location]:
        own = [self._axes(held[s].paths[0]) for s in ("features", "targets") if s in held]
        if len(own) == 2 and own[1][:1] != own[0][:1] and set(own[1][:1]) & set(own[0]):
            raise ValueError(
                f"In {self.title} the targets lie along {own[1][0]!r}, but the features have the "
                f"axes {own[0]}. Write them with that one first, by .transpose({own[1][0]!r}, ...)."
            )
        return super().oriented(split, held, found)

    def source(self, name: str, location: Location) -> Column:
        column = super().source(name, location)
        if isinstance(location.path, tuple) or not (entry := self.entry(location.path)):
            return column
        title, spec = f"source {name!r} ({entry.path!r} in {self.title})", column.spec
        doubts = packing_doubt(self.attributes(entry.path), title), self._holes(name, entry, column)
        for doubt in filter(None, doubts):
            warn(doubt)
        if len(axes := self._axes(entry.path)[1:]) != len(spec.shape) or not axes:
            return column
        last = None if spec.columns else self._coordinate(entry.path, -1)
        columns = texts(whole(self.stored(last))) if last else spec.columns
        return changed(column, spec=replace(spec, axes=axes, columns=columns))

    def stored(self, entry: Entry) -> Column:
        path = self._node_of(entry.path)
        if entry.kind == "field":
            table, _, name = entry.path.rpartition("/")
            spec = Spec(entry.shape[1:], np.dtype(entry.dtype))
            return derived.Derived([self._rows(table)], partial(derived.field_of, name), spec)
        if entry.kind == "array":
            return self._rows(path)
        if entry.kind == "categorical":
            return self._rows(f"{path}/codes")
        parts = [self._rows(f"{path}/{part}") for part in ELEMENTS[self._encoding(path)][1:]]
        if entry.kind == "nullable":
            return unmasked(*parts)
        title, by_columns = f"{path!r} in {self.title}", self._encoding(path) == "csc_matrix"
        return StoredSparse(parts[0], parts[1], parts[2], entry.shape, title, by_columns=by_columns)

    def _node_of(self, path: str) -> str:
        return "" if path == "features" and "shape" in self._nodes.get("", ()) else path

    def _encoding(self, path: str) -> str:
        return str(self.attributes(path).get("encoding-type"))

    def _axes(self, path: str) -> tuple[str, ...]:
        """The names that xarray gives the axes of an array, if it has any."""
        node = self._nodes.get(self._node_of(path), {})
        names = node.get("dimension_names") or self.attributes(path).get("_ARRAY_DIMENSIONS") or ()
        return tuple(names) if all(names) else ()

    def _coordinate(self, path: str, axis: int) -> Entry | None:
        """The text with which xarray names the places along an axis."""
        names, own = self._axes(path), self.entry(path)
        entry = self.entry(posixpath.join(posixpath.dirname(path), names[axis])) if names else None
        fits = entry and own and entry.is_text and entry.shape == (own.shape[axis],)
        return entry if fits else None

    def _array_entry(self, path: str) -> Entry:
        node, title = self._nodes[path], f"{path or 'features'!r} in {self.title}"
        codecs = json.dumps([node.get(key) for key in ("compressor", "filters", "codecs")])
        cause = "holds pickled Python objects, which are not safe to load. Save numbers or text"
        if "pickle" not in codecs.lower():
            try:
                array = self._arrays[path] = self._keys.array(path)
            except Exception as error:  # Each codec and data type fails in a way of its own.
                cause = f"cannot be opened ({error}). Install what it needs, or write it again"
            else:
                dtype = TEXT if "vlen-utf8" in codecs or "vlen-bytes" in codecs else array.dtype
                cause = f"has the dtype {dtype}. Save it as numbers or text"
                if (
                    dtype is TEXT
                    or dtype.kind in "biufcSU"
                    or (dtype.names and not dtype.hasobject)
                ):
                    is_scale = self._axes(path) == (posixpath.basename(path),)
                    return Entry(path, "array", array.shape, dtype, target=path, is_scale=is_scale)
        shape = tuple(node["shape"]) if isinstance(node["shape"], list) else ()
        return Entry(path, "array", shape, problem=ValueError(f"{title} {cause}."))

    def _fields(self, table: Entry) -> list[Entry]:
        fields = table.dtype.fields if table.dtype and table.shape else None
        paths = {posixpath.join(table.path, name): own[0] for name, own in (fields or {}).items()}
        return [
            Entry(path, "field", table.shape + dtype.shape, dtype.base, target=path)
            for path, dtype in paths.items()
        ]

    def _element(self, path: str) -> Entry:
        """One of AnnData's groups that stand for an array."""
        kind, *names = ELEMENTS[self._encoding(path)]
        parts = []
        for name in names:
            if (part := f"{path}/{name}") not in self._nodes:
                lack = ValueError(f"{path!r} in {self.title} lacks its {name!r}. Copy it again.")
                return Entry(path, kind, problem=lack)
            parts.append(
                (self._array_entry if "shape" in self._nodes[part] else self._element)(part)
            )
        shape = (
            tuple(self.attributes(path).get("shape", ())) if kind == "sparse" else parts[0].shape
        )
        problem = next((part.problem for part in parts if part.problem), None)
        return Entry(path, kind, shape, parts[0].dtype, target=path, problem=problem)

    def _rows(self, path: str) -> Column:
        array, title = self._arrays[path], f"{path or 'features'!r} in {self.title}"
        if (
            self._keys.is_old
            and array.fill_value is None
            and array.nchunks > len(self._keys.chunks(path))
        ):
            raise ValueError(
                f"{title} lacks some chunks and has no fill value, so that zarr 2 would make their "
                "values up. Copy the store again, or read it with zarr 3."
            )
        spec = Spec(array.shape[1:], object if array.dtype.kind in "OT" else array.dtype)
        read, place = partial(self._read, path, title), (self._place, self._keys.root, path)
        keeping = partial(read, keeps=True) if self._keys.is_remote else None
        length, chunks = (*array.shape, 1)[0], array.chunks or (1,)
        return Chunked(read, length, spec, chunks, title, place, keeping).column()

    def _read(self, path: str, title: str, where: tuple[Any, ...], keeps: bool = False) -> Array:
        array = self._keys.array(path, keeps)
        try:
            self._keys.check_lengths(path, places_of(where, array.shape, array.chunks))
            values = array.oindex[where] if array.shape else np.reshape(array[()], 1)
        except (MemoryError, RemoteError):
            raise
        except Exception as error:  # As above.
            rows = np.r_[where[0]]
            raise OSError(
                f"{title} is cut off or damaged within rows {rows[0]:,} to {rows[-1]:,} ({error}). "
                "Copy the store again."
            ) from None
        return derived.as_text(values) if values.dtype.kind in "OT" else values

    def _holes(self, source: str, entry: Entry, column: Column) -> str | None:
        """Zarr stores no chunk that is all fill value, so a lost one can only be suspected."""
        for path, holes, height in self._parts_with_holes(entry):
            if source == "targets" and entry.kind != "sparse":
                is_vector = column.spec.shape in ((), (1,)) and column.spec.dtype.kind in "biuf"
                if not is_vector or self._arrays[path].fill_value or holes <= FEW_ROWS:
                    continue
                labels, stored = whole(column).ravel(), len(column) - holes
                changes = np.count_nonzero(labels[1:] != labels[:-1])
                if changes * min(height, holes) < _UNLIKELY_RUN * stored:
                    continue
            elif source != "features" or (entry.kind == "sparse" and holes <= FEW_ROWS):
                continue
            array = self._arrays[path]
            return (
                f"{path or 'features'!r} in {self.title} lacks chunks in {holes:,} of its "
                f"{array.shape[0]:,} rows, where it reads as {array.fill_value or 0}. If the store "
                "was only partly written or copied, finish that. If those are the true values, "
                "write it with write_empty_chunks=True."
            )
        return None

    def _parts_with_holes(self, entry: Entry) -> Iterator[tuple[str, int, int]]:
        path = entry.path.rpartition("/")[0] if entry.kind == "field" else self._node_of(entry.path)
        names = ("data", "indices", "indptr") if entry.kind == "sparse" else ("codes", "values")
        for part in [path] if path in self._arrays else (f"{path}/{name}" for name in names):
            if (array := self._arrays.get(part)) is not None and array.shape and array.size:
                height = (getattr(array, "shards", None) or array.chunks)[0]
                if holes := rows_with_holes(self._keys.chunks(part), array.shape[0], height):
                    yield part, holes, height
