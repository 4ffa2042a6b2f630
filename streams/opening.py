"""Turning whatever names some data into a store, and a split of that into a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streams.builders import NAMES, locate
from streams.builders.registry import KNOWN, Known, name_of
from streams.compat import changed
from streams.datasets import Dataset
from streams.datasets.wrappers import Described
from streams.errors import hearing, listed, plainly, unknown_name, warn
from streams.files import PathLike
from streams.formats import HDF5, format_of, resolved, store_of_object
from streams.formats.opened import opened_in
from streams.formats.parts import Parts, is_path
from streams.formats.patterns import addresses, expanded
from streams.formats.remote import is_address, shown
from streams.formats.several import ListStore
from streams.formats.sources import ALL, SourceMap, Sources
from streams.formats.store import DatasetStore, Store

Openable = PathLike | Sequence[Any] | Mapping[str, Any] | Dataset | Any


@plainly()
def open_dataset(
    path_or_name: Openable,
    split: str | Sequence[str] = "train",
    *,
    sources: Sources = None,
    index: PathLike | None = None,
    names: str | None = None,
    join: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Open one split of a dataset, without reading its rows.

    Args:
        path_or_name: The name of a built dataset, such as `"mnist"`; a file or a folder; a data
            frame, an Arrow table, a Hugging Face dataset or an AnnData; a mapping of arrays or a
            Dataset; or a list, a glob or a pattern of these, whose classes and columns are matched
            by name.
        split: The part to open, or several to open as one.
        sources: The names of the sources to keep, or `{name: path in the file}`. A `Source` in
            place of a path also says what the source is.
        index: For a folder, a list, a CSV or COCO's JSON of its files, each of which is a row.
        names: The column or array that names the rows.
        join: With `"inner"`, only the columns are kept that all parts of a list have, or that an
            experiment's other data has.
        storage_options: obstore's settings for an `s3://`, `gs://`, `az://` or `https://` address,
            such as its endpoint and keys. By default they come from the environment.
        **options: Those of a format. HDF5 takes `one_row_per_file=True` where each file is one
            example. MATLAB's files take `row_axis="first"` or `"last"` for the examples' axis.
            CSV takes `decimal=`, `header=`, `encoding=`, `separator=` and `missing=`.
            Images take `mode=`, such as `"L"` for grey, and sounds `mode="mono"`.
    """
    if join not in (None, "inner"):
        raise ValueError(f"join={join!r} is not known. Pass 'inner', or leave it out.")
    options |= {"index": index, "names": names, "storage_options": storage_options}
    with open_store(path_or_name, join, **options) as store:
        dataset = open_split(store, split, SourceMap.of(sources))
    return Described(dataset, {}, inner=True) if join else dataset


def open_split(store: Store, split: str | Sequence[str], sources: SourceMap) -> Dataset:
    """Return a split of `store`, with what `sources` declare and with the warnings that it gave."""
    if is_address(split):
        raise ValueError(f"{shown(split)} is no split. To open several objects, pass one list.")
    with hearing() as doubts:
        dataset = store.dataset(split, sources)
    return Described(dataset, sources.traits, doubts) if sources.traits or doubts else dataset


def available_splits(
    path_or_name: Openable, *, sources: Sources = None, **options: Any
) -> tuple[str, ...]:
    """The splits that `open_dataset` can open with the same arguments."""
    with open_store(path_or_name, **options) as store:
        return store.complete_splits(SourceMap.of(sources))


def open_store(given: Any, join: str | None = None, **options: Any) -> Store:
    """Open `given` in the format that it has. Use the result in a `with` block."""
    if isinstance(given, Store):
        return given
    if isinstance(given, Mapping) and hasattr(given, "userblock_size"):  # An open h5py.File.
        given = Path(given.filename)  # type: ignore[attr-defined]
    options = {name: value for name, value in options.items() if value is not None}
    storage = options.pop("storage_options", None)
    if _is_at_hand(given):
        names = options.pop("names", None)
        if options:
            raise TypeError(
                f"{listed(options)} applies to HDF5 and other files only. Leave it out."
            )
        title = "arrays" if isinstance(given, Mapping) else type(given).__name__
        title = opened.store.title if (opened := opened_in(given)) else title
        return DatasetStore(title, {"train": given}, names)
    is_one = isinstance(given, str | os.PathLike) and not is_address(given)
    parts = expanded(file_named(given)) if is_one else _parts(given, storage)
    if any(map(_is_at_hand, parts)):
        return ListStore([open_store(part, **options) for part in parts], join)
    if all(is_path(part) and format_of(part) is HDF5 for part in parts):
        options |= {"join": join} if join and parts[1:] else {}
        store = resolved(HDF5.store or "")(parts, **options)
    else:
        return Parts(parts, join, options)
    name = (given if given in NAMES else name_of(store)) if is_one else None
    return store if name is None else _Published(store, KNOWN[name], os.fspath(given))


def file_named(given: PathLike) -> Any:
    """Return the file that a dataset's name, or a path, stands for. An address stays as it is."""
    if is_address(given):
        return given
    if isinstance(given, str):
        if given in NAMES:
            return locate(given)
        if (
            Path(given).name == given
            and set(given).isdisjoint(".*?[{")
            and not os.path.exists(given)
        ):
            raise unknown_name("file or dataset", given, NAMES)
    return Path(given).expanduser()


def _is_at_hand(given: Any) -> bool:
    return isinstance(given, Dataset) or (isinstance(given, Mapping) and not store_of_object(given))


def _parts(given: Any, storage: Mapping[str, Any] | None) -> list[Any]:
    """The files and objects that `given` is or lists."""
    if store_of_object(given):
        return [given]
    given, services = [given] if is_address(given) else given, dict[Any, Any]()
    if isinstance(given, set | frozenset) and len(given) > 1:
        warn("A set of files has no order, so its rows may differ from run to run. Sort it.")
    if hasattr(given, "__iter__") and not hasattr(given, "shape"):
        parts: list[Any] = []
        for part in given:
            if is_address(part):
                parts += addresses(part, storage, services) if isinstance(part, str) else [part]
            elif isinstance(part, str | os.PathLike):
                parts += expanded(part)
            elif _is_at_hand(part) or store_of_object(part):
                parts.append(part)
            else:
                break
        else:
            return parts
    raise TypeError(
        f"This {type(given).__name__} is not a dataset. Pass a name such as 'mnist', the path of "
        "a file or a folder, a data frame, or arrays as {'features': X, 'targets': y}."
    )


class _Published(Store):
    """The file of a published dataset, with what the registry knows of where its classes are."""

    def __init__(self, store: Store, known: Known, title: str) -> None:
        self.store, self.known, self.title, self.paths = store, known, title, store.paths

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        return self.store.splits(self._aliased(sources))

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        dataset, column = self.store.dataset(split, self._aliased(sources)), self.known.label_column
        return dataset if column is None else changed(dataset, label_column=column)

    def close(self) -> None:
        self.store.close()

    def _aliased(self, sources: SourceMap) -> SourceMap:
        aliases = self.known.sources
        if aliases is None:
            return sources
        paths = sources.paths or aliases
        paths = {
            name: aliases.get(name, name) if paths[name] == name else paths[name] for name in paths
        }
        return replace(sources, paths=paths, outright=True)
