"""Opening one HDF5 file, or several, as a dataset."""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import h5py

from streams.datasets import Dataset
from streams.datasets.joining import Part, end_to_end
from streams.formats.entries import Layout, Order, Place
from streams.formats.hdf5.catalog import Wanted, file_layout, settled, split_in
from streams.formats.hdf5.columns import ColumnMaker
from streams.formats.hdf5.contents import Entry, entry_at, readable_entry
from streams.formats.hdf5.dialects import fuel as fuel_format
from streams.formats.hdf5.dialects import matlab
from streams.formats.hdf5.dialects.matlab import RowAxis
from streams.formats.hdf5.files import FilePath, StoredFile, examining
from streams.formats.hdf5.per_file import one_row_each
from streams.formats.hdf5.readers.choice import Budget
from streams.formats.hdf5.writer import LABEL_COLUMN
from streams.settings import memory_budget

Paths: TypeAlias = FilePath | h5py.File | Iterable[FilePath]


def open_hdf5(
    paths: Paths,
    split: str | Sequence[str] = "train",
    *,
    sources: Wanted = None,
    one_row_per_file: bool | None = None,
    row_axis: RowAxis | None = None,
) -> Dataset:
    """Open a split of an HDF5 file, and pick a reader for each source. Reads no features.

    Args:
        paths: A file, or several with the same sources, whose rows follow in the order given.
        split: The part to open. Several give the sources that they share: in Fuel's format the
            sorted union of their rows, and otherwise one split after another.
        sources: The names of the sources to keep, or `{name: path in the file}`. A table's field
            is `table/field`, and a list of paths puts those columns side by side.
        one_row_per_file: Whether each file is one example, of its own shape. It has to be stated
            for several files whose targets have the shape of their features.
        row_axis: Whether the examples lie along the "first" or "last" axis of MATLAB's arrays,
            where their shapes don't tell.
    """
    return Opener(as_paths(paths), sources, one_row_per_file, row_axis).open(split)


def split_names(
    paths: Paths,
    *,
    sources: Wanted = None,
    one_row_per_file: bool | None = None,
    row_axis: RowAxis | None = None,
) -> tuple[str, ...]:
    """Return the splits that every file has, with `sources`. A file without any has "train"."""
    return Opener(as_paths(paths), sources, one_row_per_file, row_axis).splits()


def as_paths(paths: Paths) -> tuple[Path, ...]:
    """Return one path or several as a tuple."""
    if isinstance(paths, h5py.File):
        paths = paths.filename
    is_many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    given: list[Any] = list(paths) if is_many else [paths]  # type: ignore[arg-type]
    if not given:
        raise ValueError("The list of files is empty. If it came from a pattern, nothing matched.")
    if isinstance(paths, set | frozenset):
        raise TypeError("A set of files has no order, and so its rows have none. Sort it.")
    for path in given:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"{path!r} is not a path. Pass an HDF5 file's, or a list of them.")
    return tuple(Path(path).expanduser() for path in given)


@dataclass(frozen=True)
class Opener:
    """Files and the options of `open_hdf5`, from which any split can be opened."""

    paths: tuple[Path, ...]
    sources: Wanted = None
    one_row_per_file: bool | None = None
    row_axis: RowAxis | None = None

    def __post_init__(self) -> None:
        if self.one_row_per_file not in (None, True, False):
            raise TypeError(f"one_row_per_file={self.one_row_per_file!r}: pass True or False.")
        if self.row_axis not in (None, "first", "last"):
            raise ValueError(f"row_axis={self.row_axis!r} is no axis. Pass 'first' or 'last'.")

    def splits(self) -> tuple[str, ...]:
        """The splits that all files have, leaving out any that lacks a wanted source."""
        shared: list[str] | None = None
        for path in self.paths[:1] if self.one_row_per_file else self.paths:
            with examining(path) as file:
                layout = file_layout(file, self.sources, has_rows=not self.one_row_per_file)
            complete = [
                split
                for split, sources in layout.items()
                if sources and not any(isinstance(place, KeyError) for place in sources.values())
            ]
            shared = complete if shared is None else [s for s in shared if s in complete]
        return tuple(shared or ())

    def open(self, split: str | Sequence[str], budget: Budget | None = None) -> Dataset:
        """Open `split`, sharing `budget` out among the files by their sizes."""
        splits = list(split) if isinstance(split, list | tuple) else [split]
        names = [name for name in splits if isinstance(name, str)]
        if not names or len(names) < len(splits):
            raise TypeError(f"split={split!r} names no split. Pass one like 'train', or a list.")
        if self.one_row_per_file:
            if len(names) > 1:
                raise ValueError(f"split={split!r}: with one_row_per_file=True, name one split.")
            return one_row_each(self.paths, names[0], self.sources)
        budget = budget or Budget(memory_budget())
        sizes = [path.stat().st_size if os.path.isfile(path) else 0 for path in self.paths]
        total = sum(sizes) or 1
        parts = []
        for path, size in zip(self.paths, sizes, strict=True):
            parts += self._parts(path, names, replace(budget, memory=budget.memory * size // total))
        return end_to_end(parts)

    def _parts(self, path: Path, splits: Sequence[str], budget: Budget) -> list[Part]:
        with examining(path) as file:
            stored = StoredFile(path)
            layout = file_layout(file, self.sources, splits)
            names = list(dict.fromkeys(split_in(layout, split, str(path)) for split in splits))
            maker = ColumnMaker(file, stored, replace(budget, needed=_bytes_read(file, layout)))
            joined, parts = _joined([settled(layout[name]) for name in names]), []
            training = {s: p for s, p in layout.get("train", {}).items() if isinstance(p, Place)}
            for name, places in zip(names, joined, strict=False):
                places = self._oriented(file, places, {} if name == "train" else training)
                self._refuse_if_one_example(file, places)
                columns = {source: maker.column(source, place) for source, place in places.items()}
                label = f"split {name!r} of {path}" if len(layout) > 1 else str(path)
                parts.append(Part(label, columns, _label_column(file, places)))
        return parts

    def _oriented(
        self, file: h5py.File, places: dict[str, Place], training: Mapping[str, Place]
    ) -> dict[str, Place]:
        entries = _entries(file, places)
        if not any(entry.matlab for entry in entries.values()):
            if self.row_axis == "last":
                raise ValueError(
                    f"row_axis='last' applies to MATLAB's arrays, and {file.filename} has none. "
                    "Store the examples along the first axis."
                )
            if len(self.paths) == 1 and _has_labels_in_one_row(entries):
                places["targets"] = replace(places["targets"], order=Order.MATLAB_ROWS_FIRST)
            return places
        like = None
        if any(entry.matlab for entry in _entries(file, training).values()):
            like = matlab.orders(_entries(file, training), self.row_axis, file.filename).get(
                "features"
            )
        orders = matlab.orders(entries, self.row_axis, file.filename, like)
        return {s: replace(p, order=orders.get(s, Order.STORED)) for s, p in places.items()}

    def _refuse_if_one_example(self, file: h5py.File, places: Mapping[str, Place]) -> None:
        if len(self.paths) == 1 or self.one_row_per_file is not None:
            return
        if "features" not in places or "targets" not in places:
            return
        features, targets = (
            readable_entry(file, places[source].paths[0]) for source in ("features", "targets")
        )
        if len(features.shape) < 2 or isinstance(places["features"].path, tuple):
            return
        is_whole = places["features"].rows is None and not features.matlab
        if is_whole and features.shape[:1] != targets.shape[:1]:
            raise ValueError(
                f"The sources of {file.filename} differ in their number of rows: {features}, but "
                f"{targets}. Give each one row for each example, or use "
                "open_dataset(..., one_row_per_file=True) if each file is one example."
            )
        if features.shape == targets.shape:
            raise ValueError(
                f"In {file.filename} the targets have the features' shape, {features.shape}, so "
                "the file may be one image and its mask. Use "
                "open_dataset(..., one_row_per_file=True) if each file is one example, or "
                "one_row_per_file=False if each holds several."
            )


def _joined(splits: Sequence[dict[str, Place]]) -> list[dict[str, Place]]:
    """The sources that `splits` share: as one part if they are rows of the same arrays."""
    shared = [source for source in splits[0] if all(source in split for split in splits)]
    rows = {
        source: [own for split in splits if (own := split[source].rows) is not None]
        for source in shared
    }
    if all(len(parts) == len(splits) for parts in rows.values()):
        return [{s: replace(splits[0][s], rows=fuel_format.union(rows[s])) for s in shared}]
    return [{source: split[source] for source in shared} for split in splits]


def _entries(file: h5py.File, places: Mapping[str, Place]) -> dict[str, Entry]:
    return {source: readable_entry(file, place.paths[0]) for source, place in places.items()}


def _has_labels_in_one_row(entries: Mapping[str, Entry]) -> bool:
    """Whether the targets are a row vector with a column for each row of the features."""
    features, targets = entries.get("features"), entries.get("targets")
    if not features or not targets or targets.kind != "array" or len(targets.shape) != 2:
        return False
    return targets.shape == (1, *features.shape[:1]) != (1, 1)


def _bytes_read(file: h5py.File, layout: Layout) -> int:
    """The size of the arrays behind all splits, which an experiment holds open together."""
    places = [p for sources in layout.values() for p in sources.values() if isinstance(p, Place)]
    entries = (entry_at(file, path) for path in {path for p in places for path in p.paths})
    sizes = {
        entry.path.rpartition("/")[0] if entry.kind == "field" else entry.path: entry.nbytes
        for entry in entries
        if entry
    }
    return sum(sizes.values())


def _label_column(file: h5py.File, places: Mapping[str, Place]) -> int | None:
    targets = file.get(places["targets"].paths[0]) if "targets" in places else None
    column = None if targets is None else targets.attrs.get(LABEL_COLUMN)
    return int(column) if isinstance(column, numbers.Integral) else None
