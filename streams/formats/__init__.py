"""A file or folder for each way of storing rows, and beside them what all share.

A format only finds columns and reads rows. To add one, write its `Store` and list it here.
"""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streams.formats.store import Store


@dataclass(frozen=True)
class Format:
    """One way of storing rows.

    Attributes:
        name: What a converted file's record calls it.
        title: What messages call one.
        store: Makes the `Store` of some paths, with options as keywords. As `"module:name"`, it is
            imported only when a file needs it.
        suffixes: The ends of its files' names, or "/" for a folder.
        in_place: Whether `open_dataset` takes it. Any format can be converted.
    """

    name: str
    title: str
    store: str | Callable[..., Store]
    suffixes: tuple[str, ...] = ()
    in_place: bool = True

    def matches(self, path: Path) -> bool:
        """Whether `path` is meant to be in this format. Reads nothing."""
        return ("/" if path.is_dir() else path.suffix.lower()) in self.suffixes

    def open(self, paths: Sequence[Path], **options: Any) -> Store:
        """Open `paths` as one store, whose rows follow in their order."""
        return self.maker(paths, **options)

    @property
    def maker(self) -> Callable[..., Store]:
        """What makes its stores."""
        return pkgutil.resolve_name(self.store) if isinstance(self.store, str) else self.store


# HDF5 files have any name, so whatever matches no other format is opened as one.
HDF5 = Format("hdf5", "an HDF5 file", "streams.formats.hdf5.store:HDF5Store")

FORMATS = [
    Format("arrays", "a NumPy file", "streams.formats.numpy:NumpyStore", (".npy", ".npz"), False),
    Format(
        "csv",
        "a CSV file",
        "streams.formats.csv.store:CSVStore",
        (".csv", ".tsv", ".txt", ".data", ".test"),
        False,
    ),
    Format(
        "images", "a folder of images", "streams.formats.images.store:ImageStore", ("/",), False
    ),
]
