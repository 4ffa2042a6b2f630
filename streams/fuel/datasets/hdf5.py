"""Datasets in Fuel's HDF5 format."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from streams import datasets as core
from streams.errors import unknown_name
from streams.formats.hdf5.dialects import fuel
from streams.formats.hdf5.files import open_file
from streams.formats.hdf5.store import open_hdf5
from streams.fuel.datasets.base import checked_sources, requested_rows
from streams.fuel.datasets.stored import StoredDataset
from streams.spec import Array


class H5PYDataset(StoredDataset):
    """Some splits of a file in Fuel's format, read by the core's readers.

    Args:
        file_or_path: A path, or an open `h5py.File`. A file that lives in memory is copied, and
            its rows are part of a pickle.
        which_sets: The names of the splits. Several give the sorted union of their rows, and the
            sources that all have.
        subset: A slice or a list of those rows. A list is used sorted, without repeats.
        load_in_memory: Read all rows now.
        driver: Ignored: the file's layout decides how it is read.
        sort_indices: Ignored: requests may always come in any order.
        **kwargs: `sources` (default: all, sorted by name) and `axis_labels`.
    """

    interface_version = "0.3"

    def __init__(
        self,
        file_or_path: str | os.PathLike[str] | h5py.File,
        which_sets: Iterable[str],
        subset: slice | Sequence[int] | None = None,
        load_in_memory: bool = False,
        driver: str | None = None,
        sort_indices: bool = True,
        **kwargs: Any,
    ) -> None:
        self.which_sets = _split_names(which_sets)
        self.driver, self.sort_indices = driver, sort_indices
        sources = kwargs.get("sources")
        if isinstance(file_or_path, h5py.File):
            self.path = file_or_path.filename
            rows = self._open_handle(file_or_path, sources)
        else:
            self.path = os.fspath(file_or_path)
            rows = self._open_path(self.path, sources)
        # To Fuel an empty list means no subset.
        if isinstance(subset, slice) or (subset is not None and np.size(subset)):
            rows = core.Subset(rows, np.unique(requested_rows(subset, len(rows), "subset")))
        kwargs.setdefault("axis_labels", self.default_axis_labels)
        super().__init__(rows, load_in_memory, **kwargs)

    def _open_path(self, path: str | Path, sources: Iterable[str] | None) -> core.Dataset:
        with open_file(path) as file:
            if not fuel.has_split_table(file):
                raise ValueError(
                    f"{self.path} is not in Fuel's format: it has no 'split' attribute. Add one "
                    "with H5PYDataset.create_split_array, or use streams.open_dataset."
                )
            table = fuel.split_table(file)
            for split in self.which_sets:
                if split not in table:
                    raise ValueError(str(unknown_name("split", split, table, self.path)))
            common = set.intersection(*(set(table[split]) for split in self.which_sets))
            self.default_axis_labels = self.get_axis_labels(file)
        self.provides_sources = tuple(sorted(common))
        chosen = None if sources is None else checked_sources(sources, self.provides_sources)
        return open_hdf5(path, self.which_sets, sources=chosen or self.provides_sources or None)

    def _open_handle(self, file: h5py.File, sources: Iterable[str] | None) -> core.Dataset:
        file.flush()
        if file.driver not in ("core", "fileobj"):
            return self._open_path(file.filename, sources)
        # The core's readers need bytes on disk.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            copy = Path(folder, "copy.hdf5")
            copy.write_bytes(file.id.get_file_image())
            rows = self._open_path(copy, sources)
            return core.ArrayDataset(rows.read(range(len(rows))))

    @staticmethod
    def create_split_array(split_dict: Mapping[str, Mapping[str, Sequence[Any]]]) -> Array:
        """Make a file's `split` attribute from `{split: {source: (start, stop)}}`.

        A third item is a reference to a list of rows, which takes the place of the range, and a
        fourth is a comment. A source that a split doesn't name is marked as unavailable there.
        """
        sources = sorted({source for places in split_dict.values() for source in places})
        if not sources:
            raise ValueError("split_dict names no source. Pass {'train': {'features': (0, n)}}.")
        for split, places in split_dict.items():
            for source, place in places.items():
                if not isinstance(place, Sequence) or not 2 <= len(place) <= 4:
                    raise ValueError(
                        f"Source {source!r} of split {split!r} is {place!r}. Pass (start, stop), "
                        "then perhaps a reference to a list of rows and a comment."
                    )
        return fuel.split_array(split_dict, sources)

    @staticmethod
    def get_all_splits(h5file: h5py.File) -> tuple[str, ...]:
        """The splits of an open file."""
        return tuple(fuel.split_table(h5file))

    @staticmethod
    def get_all_sources(h5file: h5py.File) -> tuple[str, ...]:
        """The sources that any split of an open file has."""
        return tuple(sorted(set().union(*fuel.split_table(h5file).values())))

    @staticmethod
    def get_provided_sources(h5file: h5py.File, split: str) -> tuple[str, ...]:
        """The sources that one split of an open file has."""
        return tuple(fuel.split_table(h5file).get(split, ()))

    @staticmethod
    def get_axis_labels(h5file: h5py.File) -> dict[str, tuple[str, ...]]:
        """The names of each source's axes in an open file."""
        sources = H5PYDataset.get_all_sources(h5file)
        return {name: fuel.axis_labels(h5file[name]) for name in sources if name in h5file}


def _split_names(which_sets: Any) -> tuple[str, ...]:
    if isinstance(which_sets, str):
        raise ValueError(f"which_sets is one string. Pass which_sets=({which_sets!r},).")
    names = tuple(which_sets) if isinstance(which_sets, Iterable) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"which_sets={which_sets!r} names no splits. Pass one like ('train',).")
    return names
