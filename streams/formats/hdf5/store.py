"""HDF5 files as a store: one, or several whose rows follow each other."""

import copy
import inspect
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

import h5py

from streams.compat import Recipe, changed
from streams.datasets import ColumnDataset, Dataset
from streams.datasets.alignment import end_to_end
from streams.datasets.names import names_in
from streams.datasets.repeats import told_apart
from streams.errors import (
    NeedsOption,
    Option,
    UnknownNameError,
    listed,
    plainly,
    printable,
    warn,
    warn_if_misspelled,
)
from streams.formats.annotated import NoLabelsError
from streams.formats.axes import RowAxis, checked_row_axis, has_labels_in_one_row, oriented
from streams.formats.entries import ONE_ROW_PER_FILE, Entry, Found, Location, Order, settled, sound
from streams.formats.hdf5.catalog import Catalog
from streams.formats.hdf5.columns import ColumnMaker
from streams.formats.hdf5.contents import entry_at, readable_entry
from streams.formats.hdf5.dialects import cellranger, fuel
from streams.formats.hdf5.files import naming_damage, stream_of
from streams.formats.hdf5.joining import joined
from streams.formats.hdf5.per_file import example_in, one_row_each
from streams.formats.hdf5.readers.base import arrays_behind
from streams.formats.hdf5.readers.choice import Room
from streams.formats.hdf5.twins import Twins, is_plain
from streams.formats.kept import Keeper
from streams.formats.local import path_of, spelled
from streams.formats.opened import Opened
from streams.formats.remote import Address, warm
from streams.formats.sources import ALL, SourceMap, Sources
from streams.formats.store import Store, split_list, title_of
from streams.progress import progress_bar
from streams.settings import Allowance

_MOST_EXAMINED = 16  # Closing a file takes h5py longer for each one that is open.
_OPTIONS = ("one_row_per_file", "row_axis", "join", "names")
_NAMES = "\0"  # The rows' names are joined as a source is, under a key that none can have.


def open_hdf5(
    paths: Any, split: str | Sequence[str] = "train", *, sources: Sources = None, **options: Any
) -> Dataset:
    """Like `open_dataset`, for files that are HDF5 and are never taken for a published dataset."""
    with HDF5Store(paths, **options) as store:
        return store.dataset(split, SourceMap.of(sources))


def _refusing_others(make: Callable[..., None]) -> Callable[..., None]:
    """Word the refusal of another format's option. The signature stays, since `Parts` reads it."""
    known = list(inspect.signature(make).parameters)[2:]

    @wraps(make)
    def checked(self: Any, paths: Any, **options: Any) -> None:
        for name in options.keys() - known:
            raise NeedsOption(
                Option(name),
                f" doesn't apply to {title_of(_paths(paths))}, an HDF5 file. Leave it out. Such a "
                f"file takes {listed(['sources', *known])}.",
            )
        make(self, paths, **options)

    return checked


class HDF5Store(Recipe, Store):
    """HDF5 files with the same sources.

    Args:
        paths: A file, or several, whose rows follow in the order given.
        one_row_per_file: Whether each file is one example, of its own shape. It has to be stated
            for several files whose targets have the shape of their features.
        row_axis: Whether the examples lie along the "first" or "last" axis of MATLAB's arrays,
            where their shapes don't tell.
        join: With "inner", only the named columns that all files have are kept.
        names: The array, or the column of a table or of AnnData's `obs`, that names the rows.
    """

    pickles_rows = True

    @_refusing_others
    def __init__(
        self,
        paths: Any,
        *,
        one_row_per_file: bool | None = None,
        row_axis: RowAxis | None = None,
        join: str | None = None,
        names: str | None = None,
    ) -> None:
        if one_row_per_file not in (None, True, False):
            raise TypeError(f"one_row_per_file={one_row_per_file!r}: pass True or False.")
        checked_row_axis(row_axis)
        if join not in (None, "inner"):
            raise ValueError(f"join={join!r} is not known. Pass 'inner', or leave it out.")
        if names is not None and one_row_per_file:
            raise NeedsOption(
                "With ",
                ONE_ROW_PER_FILE,
                " the files name the rows. Leave ",
                Option("names"),
                " out.",
            )
        self.join, self.names = join, names
        self._keepers: dict[str, Keeper] = {}
        self._allowance = Allowance()
        self.paths, self.one_row_per_file, self.row_axis = _paths(paths), one_row_per_file, row_axis
        self.title = printable(title_of(self.paths))
        self._catalogs = [Catalog(path, has_rows=not one_row_per_file) for path in self.paths]

    @cached_property
    def _twins(self) -> Twins:
        warm(self.paths)
        return Twins(self.paths)

    @contextmanager
    def examining(self, number: int = 0) -> Iterator[Catalog]:
        """Yield the catalog of one of the files. Unless they are many, it then stays open."""
        catalog = self._catalogs[number]
        try:
            with plainly(), naming_damage(self.paths[number]):
                yield catalog
        finally:
            stream = stream_of(file) if (file := vars(catalog).get("file")) else None
            if number >= _MOST_EXAMINED or (stream and stream.failure):
                catalog.close()
            if stream and stream.failure:  # What was found meanwhile may lack anything.
                self._catalogs[number] = Catalog(catalog.path, catalog.has_rows)
                raise stream.failure from None

    def close(self) -> None:
        for catalog in self._catalogs[:_MOST_EXAMINED]:
            catalog.close()

    @property
    def provenance(self) -> Any:  # type: ignore[override]
        with self.examining() as catalog:
            return fuel.provenance(catalog.file)

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        each, sources = [], sources.in_a_file()
        for number in _opening(self.paths[:1] if self.one_row_per_file else self.paths):
            if self._twins.model(number, self.examining) == number:
                with self.examining(number) as catalog:
                    each.append(self._splits_of(catalog, sources))
        shared = [split for split in each[0] if all(split in other for other in each)]
        return {split: _shared_sources([own[split] for own in each]) for split in shared}

    def _splits_of(self, catalog: Catalog, sources: SourceMap) -> dict[str, tuple[str, ...]]:
        splits = catalog.splits(sources)
        for split in splits if self.names is not None and not sources.paths else ():
            naming = catalog.naming_source(split, self.names)
            splits[split] = tuple(source for source in splits[split] if source != naming)
        return splits

    @plainly()
    def dataset(
        self, split: str | Sequence[str], sources: SourceMap = ALL, room: Room | None = None
    ) -> Dataset:
        """Pick a reader for each source, sharing `room` out among the files by their sizes.

        Several splits give the sources that they share: in Fuel's format the sorted union of their
        rows, and otherwise one split after another.
        """
        allowance = self._allowance if room is None else Allowance(room.allowance.left)
        splits, sources, room = split_list(split), sources.in_a_file(), room or Room()
        if self.one_row_per_file and len(splits) > 1:
            raise ValueError(f"split={split!r}: with one_row_per_file=True, name one split.")
        sizes, examples, parts = self._twins.sizes, [], []
        total = sum(sizes)
        made: dict[int, list[ColumnDataset]] = {}
        unlabeled: list[tuple[Exception, Path]] = []
        for number in _opening(self.paths):
            model = number if self.one_row_per_file else self._twins.model(number, self.examining)
            if model in made and all(map(is_plain, made[model])):
                made[number] = [self._twins.part(part, number) for part in made[model]]
                parts += made[number]
                continue
            with self.examining(number) as catalog:
                if self.one_row_per_file:
                    examples.append(example_in(catalog, splits[0], sources))
                else:
                    own = replace(room, allowance=room.allowance.portion(sizes[number], total))
                    made[number] = self._parts(catalog, splits, sources, own, unlabeled)
                    parts += made[number]
        labeled = {"targets" in part.spec for part in parts}
        if unlabeled and True not in labeled:
            raise unlabeled[0][0]
        for lack, path in unlabeled:
            warn_if_misspelled(lack, path)
        if len(labeled) > 1 and len(splits) > 1:  # A file's splits give only what they share.
            raise ValueError(
                f"Only some of {self.title} have targets in all of {listed(splits)}. Open each "
                "split on its own, and pass the list of those datasets."
            )
        rows = one_row_each(self.paths, examples) if examples else end_to_end(parts, self.join)
        arrays = list(arrays_behind(rows))
        for doubt in {array.source: array.doubt for array in arrays[::-1] if array.doubt}.values():
            warn(doubt)
        files = list({file.path: file for array in arrays for file in array.files}.values())
        if len(parts) == len(self.paths) > 1:
            rows = changed(rows, names=told_apart(parts, self.paths))
        recipe = ascii([self.options(sources), splits, sources.outright, room.glance, room.cache])
        keeper = self._keepers.setdefault(recipe, Keeper(self.title, files, recipe, allowance))
        # A look, or one pass in order, gains nothing from a copy of all the files.
        rows = joined(rows, keeper, dense=not (room.glance or room.cache))
        return Opened(copy.copy(self), splits, sources, files, rows)

    def options(self, sources: SourceMap) -> dict[str, Any]:
        """The keywords with which `open_dataset` would open `sources` of these files."""
        given = {name: getattr(self, name) for name in _OPTIONS}
        return {k: v for k, v in ({"sources": sources.option} | given).items() if v is not None}

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"paths": list(map(spelled, self.paths))}

    def _parts(
        self,
        catalog: Catalog,
        splits: Sequence[str],
        sources: SourceMap,
        room: Room,
        unlabeled: list[tuple[Exception, Path]],
    ) -> list[ColumnDataset]:
        """The splits of one file. If it has no labels to give, the cause joins `unlabeled`."""
        file, found = catalog.file, catalog.wanted(sources, splits)
        names = list(dict.fromkeys(catalog.name_of(split, found) for split in splits))
        maker = ColumnMaker(catalog, replace(room, needed=_bytes_read(file, found)))
        each = []
        for name in names:
            own = dict(found[name])
            cause = own.get("targets")
            if isinstance(cause, UnknownNameError | NoLabelsError) and len(own) > 1:
                unlabeled.append((cause, catalog.path))
                del own["targets"]
            each.append(held := settled(own))
            location = catalog.row_names(name, held, self.names)
            if self.names is not None and not sources.paths:
                held.pop(catalog.naming_source(name, self.names), None)
            if location := location or _barcodes(file, held):
                held[_NAMES] = location
        parts = []
        training = sound(found.get("train", {}))
        for name, held in zip(names, _joined(each), strict=False):
            naming = held.pop(_NAMES, None)
            held = self._oriented(catalog, held, {} if name == "train" else training)
            self._refuse_if_one_example(file, held)
            columns = {source: maker.column(source, held[source]) for source in held}
            title = f"split {name!r} of {catalog.path}" if len(found) > 1 else str(catalog.path)
            column = _label_column(file, held)
            part = ColumnDataset(columns, printable(title), on_disk=True, label_column=column)
            parts.append(part if naming is None else self._named(part, maker, naming))
        return parts

    def _named(self, part: ColumnDataset, maker: ColumnMaker, at: Location) -> ColumnDataset:
        """Return `part` with the names that lie `at` a place, which are read at their first use."""
        column = maker.glanced(at)
        if len(column) == len(part) and column.spec.shape in ((), (1,)):
            return changed(part, names=names_in(column))
        if self.names is None:
            return part
        raise NeedsOption(
            Option("names", self.names),
            f" gives {len(column):,} rows of {column.spec}, for the {len(part):,} of {part.title}. "
            "Name an array with one value for each row.",
        )

    def _oriented(
        self, catalog: Catalog, held: dict[str, Location], training: Mapping[str, Location]
    ) -> dict[str, Location]:
        entries = _entries(catalog.file, held)
        if not any(entry.matlab for entry in entries.values()):
            if self.row_axis == "last":
                raise NeedsOption(
                    Option("row_axis", "last"),
                    f" applies to MATLAB's arrays, and {catalog.title} has none. "
                    "Store the examples along the first axis.",
                )
            if len(self.paths) == 1 and has_labels_in_one_row(entries):
                held["targets"] = replace(held["targets"], order=Order.MATLAB_ROWS_FIRST)
            return held
        return oriented(catalog, held, training, self.row_axis)

    def _refuse_if_one_example(self, file: h5py.File, held: Mapping[str, Location]) -> None:
        if len(self.paths) == 1 or self.one_row_per_file is not None:
            return
        if "features" not in held or "targets" not in held:
            return
        entries = _entries(file, held)
        features, targets = entries["features"], entries["targets"]
        if len(features.shape) < 2 or isinstance(held["features"].path, tuple):
            return
        is_whole = held["features"].rows is None and not features.matlab
        if is_whole and features.shape[:1] != targets.shape[:1]:
            raise NeedsOption(
                f"The sources of {file.filename} differ in their number of rows: {features}, but "
                f"{targets}. Give each one row for each example, or use ",
                ONE_ROW_PER_FILE,
                " if each file is one example.",
            )
        if features.shape == targets.shape:
            raise NeedsOption(
                f"In {file.filename} the targets have the features' shape, {features.shape}, so "
                "the file may be one image and its mask. Use ",
                ONE_ROW_PER_FILE,
                " if each file is one example, or ",
                Option("one_row_per_file", False),
                " if each holds several.",
            )


def _paths(paths: Any) -> tuple[Path, ...]:
    if isinstance(paths, h5py.File):
        paths = paths.filename
    is_many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    if not (given := list(paths) if is_many else [paths]):
        raise ValueError("The list of files is empty. If it came from a pattern, nothing matched.")
    if isinstance(paths, set | frozenset):
        raise TypeError("A set of files has no order, and so its rows have none. Sort it.")
    for path in given:
        if not isinstance(path, str | os.PathLike | Address):
            raise TypeError(f"{path!r} is not a path. Pass an HDF5 file's, or a list of them.")
    return tuple(path_of(path).expanduser() for path in given)


def _opening(paths: Sequence[Path]) -> Iterator[int]:
    """Number `paths`, under a progress bar if there are several."""
    if len(paths) == 1:
        yield 0
        return
    with progress_bar("Opening", len(paths), "files") as bar:
        for number in range(len(paths)):
            yield number
            bar.update()


def _shared_sources(each: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The sources that all files have, and the targets if any has them."""
    names = dict.fromkeys(name for held in each for name in held)
    return tuple(n for n in names if n == "targets" or all(n in held for held in each))


def _joined(splits: Sequence[dict[str, Location]]) -> list[dict[str, Location]]:
    """The sources that `splits` share: as one part if they are rows of the same arrays."""
    shared = [source for source in splits[0] if all(source in split for split in splits)]
    rows = {
        source: [own for split in splits if (own := split[source].rows) is not None]
        for source in shared
    }
    if all(len(parts) == len(splits) for parts in rows.values()):
        return [{s: replace(splits[0][s], rows=fuel.union(rows[s])) for s in shared}]
    return [{source: split[source] for source in shared} for split in splits]


def _barcodes(file: h5py.File, held: Mapping[str, Location]) -> Location | None:
    paths = (at.paths[0] for at in held.values())
    sparse = (path for path in paths if getattr(entry_at(file, path), "kind", "") == "sparse")
    group = next(filter(None, (cellranger.matrix_at(file, path) for path in sparse)), None)
    return Location(f"{group}/barcodes") if group else None


def _entries(file: h5py.File, held: Mapping[str, Location]) -> dict[str, Entry]:
    return {source: readable_entry(file, held[source].paths[0]) for source in held}


def _bytes_read(file: h5py.File, found: Found) -> int:
    """The size of the arrays behind all splits, which an experiment holds open together."""
    paths = {path for held in found.values() for own in sound(held).values() for path in own.paths}
    entries = filter(None, (entry_at(file, path) for path in paths))
    # A table is read whole, however many of its fields are sources.
    sizes = {e.path.rpartition("/")[0] if e.kind == "field" else e.path: e.nbytes for e in entries}
    return sum(sizes.values())


def _label_column(file: h5py.File, held: Mapping[str, Location]) -> int | None:
    targets = file.get(held["targets"].paths[0]) if "targets" in held else None
    column = None if targets is None else targets.attrs.get(fuel.LABEL_COLUMN)
    return int(column) if isinstance(column, numbers.Integral) else None
