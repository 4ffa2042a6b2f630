"""Datasets in which each file is one example, as medical images come."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np

from streams.datasets import Column, ColumnDataset, Dataset, Take
from streams.datasets.column import Seekable
from streams.datasets.derived import as_text
from streams.datasets.names import ListedNames
from streams.errors import NeedsOption, Option, listed
from streams.formats.entries import SOURCES, settled
from streams.formats.hdf5.catalog import Catalog
from streams.formats.hdf5.contents import readable_entry
from streams.formats.hdf5.dialects import fuel
from streams.formats.hdf5.readers.decoded import decode_into
from streams.formats.hdf5.readers.library import read_block, worth_seeking
from streams.formats.hdf5.stored import StoredArray
from streams.formats.local import StoredFile
from streams.formats.sources import SourceMap
from streams.spec import Array, Rows, Spec, native, ragged


class FileColumn(Column):
    """One whole array from each file. Arrays that differ in shape make a ragged source.

    A file is checked for changes whenever it is read, since there may be too many to check often.
    """

    storage = "a whole array from each file, since each file is one example"

    def __init__(
        self, arrays: Sequence[StoredArray], reverse: Sequence[bool], axes: Sequence[str]
    ) -> None:
        self.arrays = tuple(arrays)
        self.reverse = tuple(reverse)
        shapes = [
            (array.shape + array.dtype.shape)[:: -1 if backwards else 1]
            for array, backwards in zip(arrays, reverse, strict=True)
        ]
        self._shapes = shapes
        first = arrays[0].dtype.base
        for array, shape in zip(arrays, shapes, strict=True):
            is_like = (array.dtype.base.kind in "biuf") == (first.kind in "biuf")
            if len(shape) != len(shapes[0]) or not is_like:
                raise ValueError(
                    f"The {array.title} is {shape} {array.dtype.base}, but the {arrays[0].title} "
                    f"is {shapes[0]} {first}. Examples need the same axes and kind of values."
                )
        sizes = [axis[0] if len(set(axis)) == 1 else None for axis in zip(*shapes, strict=True)]
        dtypes = dict.fromkeys(native(array.dtype.base) for array in arrays)
        self.spec = Spec(sizes, reduce(np.promote_types, dtypes), axes if any(axes) else ())

    def __len__(self) -> int:
        return len(self.arrays)

    @property
    def slowness(self) -> str | None:
        is_plain = all(array.offset is not None for array in self.arrays if array.shape)
        return None if is_plain else "is decoded anew for every batch"

    def is_remote(self) -> bool:
        return any(array.holder.is_remote for array in self.arrays)

    def lengths(self) -> Array:
        pairs = zip(self.arrays, self.reverse, strict=True)
        return np.array([(array.shape or (1,))[-backwards] for array, backwards in pairs])

    def shapes(self) -> Array:
        return np.array(self._shapes)

    def in_place(self) -> Callable[[int], Array | Seekable]:
        def mapped(row: int) -> Array | Seekable:
            array = self.arrays[row]
            chunks = None if self.reverse[row] else array.chunks
            if chunks and worth_seeking(array, array.shape, chunks):
                return Seekable(array.shape, chunks, partial(read_block, array, array.reopen()))
            if array.offset is None or array.holder.is_remote:
                return self._read(row)
            for file in array.files:
                file.check_path()
            values = np.ndarray(array.shape, array.dtype, array.holder.handle().map, array.offset)
            return values.T if self.reverse[row] else values

        return mapped

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        arrays = (self.arrays[row] for row in rows.tolist())
        places = [hash((array.holder.path.resolve(), array.path)) for array in arrays]
        return FileColumn, np.array(places, np.int64)

    def open(self) -> Take:
        def take(rows: Rows) -> Array:
            if self.spec.ragged:
                return ragged(map(self._read, rows.tolist()))
            batch = np.empty((len(rows), *map(int, self.spec.shape)), self.spec.dtype)  # type: ignore[arg-type]
            for place, row in enumerate(rows.tolist()):
                batch[place, ...] = self._read(row)
            return batch

        return take

    def _read(self, row: int) -> Array:
        array = self.arrays[row]
        for file in array.files:
            file.check_path()
        values = np.empty(array.shape + array.dtype.shape, array.dtype.base)
        if array.offset is not None:
            with array.holder.path.open("rb") as stream:
                stream.seek(array.offset)
                stream.readinto(values.reshape(-1).view(np.uint8).data)
            array.holder.check_path()
        elif array.shape:
            decode_into(values, array, range(array.shape[0]))
        else:
            values[...] = array.reopen()[()]
        if values.dtype == object:
            values = as_text(values)
        return np.asarray(values.T if self.reverse[row] else values, self.spec.dtype, order="C")


Example = Mapping[str, tuple[StoredArray, bool, tuple[str, ...]]]
"""For each source of one file: its array, whether its axes are reversed, and their labels."""


def one_row_each(paths: Sequence[Path], examples: Sequence[Example]) -> Dataset:
    """Return the `examples` in `paths` as the rows of one dataset."""
    for path, example in zip(paths, examples, strict=True):
        if set(example) != set(examples[0]):
            raise NeedsOption(
                f"{path} has the sources {listed(example)}, but {paths[0]} has "
                f"{listed(examples[0])}. Pick the ones they share with ",
                SOURCES,
                ", or open the files without targets on their own and pass them as unlabeled=.",
            )
    columns = {}
    for source in examples[0]:
        arrays, reverse, axes = zip(*(example[source] for example in examples), strict=True)
        columns[source] = FileColumn(arrays, reverse, axes[0])
    return ColumnDataset(columns, "the files", on_disk=True, names=ListedNames(map(str, paths)))


def example_in(catalog: Catalog, split: str, sources: SourceMap) -> Example:
    """Learn the shapes of the example that a file is."""
    example, file, stored = {}, catalog.file, StoredFile(catalog.path)
    found = catalog.wanted(sources, [split])
    for source, location in settled(found[catalog.name_of(split, found)]).items():
        entry = readable_entry(file, location.path) if isinstance(location.path, str) else None
        is_plain = entry and entry.kind == "array" and "ragged" not in entry.type_name
        if not entry or not is_plain or location.rows is not None:
            raise NeedsOption(
                "With ",
                Option("one_row_per_file", True),
                f" a source is one plain array, but {source!r} in {catalog.path} has rows of its "
                "own. Leave that option out, or name another array.",
            )
        dataset = file[entry.path]
        array = StoredArray(stored, dataset, entry.path, source)
        example[source] = (array, entry.matlab, fuel.axis_labels(dataset))
    return example
