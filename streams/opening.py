"""Turning whatever names a dataset into a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py

from streams import builders
from streams.builders.registry import ENTRIES, Entry, name_of_file
from streams.datasets import ArrayDataset, Dataset, Reader, Subset
from streams.datasets.wrappers import View
from streams.errors import listed, unknown_name
from streams.files import PathLike
from streams.formats import hdf5
from streams.spec import Array

Openable = PathLike | Sequence[PathLike] | Mapping[str, Any] | Dataset
Sources = Sequence[str] | Mapping[str, str] | None


def open_dataset(
    path_or_name: Openable,
    split: str | Sequence[str] = "train",
    *,
    sources: Sources = None,
    **options: Any,
) -> Dataset:
    """Open one split of a dataset, without reading its rows.

    Args:
        path_or_name: The name of a built dataset, such as `"mnist"`; an HDF5 file, or several; a
            mapping of arrays; or a Dataset. The last two have only the split `"train"`.
        split: The part to open, or several to open as one.
        sources: The names of the sources to keep, or `{name: path in the file}`.
        **options: How to read HDF5 files: `one_row_per_file=True` where each file is one example,
            and `row_axis="first"` or `"last"` for the examples' axis in a MATLAB file.
    """
    if isinstance(path_or_name, Mapping | Dataset) and not isinstance(path_or_name, h5py.File):
        return _in_memory(path_or_name, split, sources, options)
    files, known = _files(path_or_name)
    dataset = hdf5.open_hdf5(files, split, sources=_aliased(sources, known), **options)
    if known is not None and known.label_column is not None:
        dataset.label_column = known.label_column
    return dataset


def available_splits(
    path_or_name: Openable, *, sources: Sources = None, **options: Any
) -> tuple[str, ...]:
    """The splits that `open_dataset` can open with the same arguments."""
    if isinstance(path_or_name, Mapping | Dataset) and not isinstance(path_or_name, h5py.File):
        return ("train",)
    files, known = _files(path_or_name)
    return hdf5.split_names(files, sources=_aliased(sources, known), **options)


def file_named(given: PathLike) -> Path:
    """Return the file that a dataset's name, or a path, stands for."""
    if isinstance(given, str):
        if given in builders.NAMES:
            return builders.locate(given)
        if Path(given).name == given and "." not in given and not os.path.exists(given):
            raise unknown_name("file or dataset", given, builders.NAMES)
    return Path(given).expanduser()


def _files(given: Any) -> tuple[Any, Entry | None]:
    """The file or files that `given` stands for, and what the registry knows of them."""
    if isinstance(given, h5py.File):
        given = Path(given.filename)
    if isinstance(given, str | os.PathLike):
        path = file_named(given)
        name = given if given in builders.NAMES else name_of_file(path)
        return path, ENTRIES.get(str(name))
    if hasattr(given, "__iter__") and not hasattr(given, "shape"):
        paths = list(given)
        if all(isinstance(path, str | os.PathLike) for path in paths):
            return paths, None
    raise TypeError(
        f"This {type(given).__name__} is not a dataset. Pass a name such as 'mnist', the path of "
        "an HDF5 file, or arrays as {'features': X, 'targets': y}."
    )


def _aliased(sources: Sources, known: Entry | None) -> Sources:
    if known is None or known.sources is None or isinstance(sources, Mapping):
        return sources
    if sources is None:
        return dict(known.sources)
    names = [sources] if isinstance(sources, str) else sources
    return {name: known.sources.get(name, name) for name in names}


def _in_memory(
    given: Mapping[str, Any] | Dataset,
    split: str | Sequence[str],
    sources: Sources,
    options: Mapping[str, Any],
) -> Dataset:
    if options:
        raise TypeError(f"{listed(options)} applies to HDF5 files only. Leave it out.")
    if split != "train" and list(split) != ["train"]:
        raise unknown_name("split", split, ["train"], "arrays or an open dataset")
    if sources is None:
        return given if isinstance(given, Dataset) else ArrayDataset(given)
    if not isinstance(sources, Mapping):
        sources = {name: name for name in ([sources] if isinstance(sources, str) else sources)}
    if not sources:
        raise ValueError("sources is empty. Name at least one, such as 'features'.")
    present = given.sources if isinstance(given, Dataset) else given
    for source in sources.values():
        if source not in present:
            raise unknown_name("source", source, present, "the dataset")
    if not isinstance(given, Dataset):
        return ArrayDataset({name: given[source] for name, source in sources.items()})
    if list(sources) == list(sources.values()):
        return Subset(given, sources=sources)
    return _Renamed(given, sources)


class _Renamed(View):
    """Some sources of `base`, as `{new name: its name}`."""

    def __init__(self, base: Dataset, sources: Mapping[str, str]) -> None:
        super().__init__(base)
        self._sources = dict(sources)
        self.spec = {name: base.spec[source] for name, source in sources.items()}
        if sources.get("targets") != "targets":
            self.label_column = None

    def _open(self, keys: Mapping[str, str]) -> Reader:
        return self.base.reader({key: self._sources[name] for key, name in keys.items()})

    def whole(self, source: str) -> Array:
        return self.base.whole(self._sources[self._known([source])[0]])

    def storage(self, source: str) -> str:
        return self.base.storage(self._sources[source])
