"""The datasets that are known by name."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import h5py

from streams.errors import unknown_name
from streams.formats.hdf5.writer import PROVENANCE


@dataclass(frozen=True)
class Entry:
    """A dataset that `streams build` makes.

    Attributes:
        recipe: The function in this package, as `module.function`, that turns `Inputs` into splits.
        file_names: The name that a build gets, then those that other programs gave the same data.
        label_column: The column of `targets` that holds the class, where it has several.
        sources: Where `features` and `targets` are, in a file that calls them something else.
    """

    recipe: str
    file_names: tuple[str, ...]
    label_column: int | None = None
    sources: Mapping[str, str] | None = None


ENTRIES = {
    "digits": Entry("digits.digits", ("digits.hdf5",)),
    "mnist": Entry("mnist.mnist", ("mnist.hdf5",)),
    "fashion-mnist": Entry("mnist.fashion_mnist", ("fashion-mnist.hdf5",)),
    "cifar10": Entry("cifar.cifar10", ("cifar10.hdf5",)),
    "cifar100": Entry(
        "cifar.cifar100",
        ("cifar100.hdf5",),
        sources={"features": "features", "targets": "fine_labels"},
    ),
    "svhn": Entry("svhn.svhn", ("svhn_format_2.hdf5",)),
    "stl10": Entry("stl10.stl10", ("stl10.hdf5",)),
    "shapes50k20x20": Entry(
        "shapes.shapes", ("shapes50k20x20.hdf5", "shapes50k_20x20_compressed.h5")
    ),
    "freq20-1mnist": Entry(
        "textured_mnist.one_digit", ("freq20-1mnist.hdf5", "freq20-1MNIST_compressed.h5")
    ),
    "freq20-2mnist": Entry(
        "textured_mnist.two_digits",
        ("freq20-2mnist.hdf5", "freq20-2MNIST_compressed.h5"),
        label_column=0,
    ),
}
NAMES = tuple(ENTRIES)


def entry(name: str) -> Entry:
    """Look `name` up, or list the names that there are."""
    if name not in ENTRIES:
        raise unknown_name("dataset", name, NAMES)
    return ENTRIES[name]


def name_of_file(path: Path) -> str | None:
    """Recognise a build by its record of how it was made, or another program's by its name."""
    if not path.is_file():
        return None
    # Opening a bad file for its rows says what is wrong with it.
    with suppress(OSError, ValueError, TypeError, KeyError, RuntimeError), h5py.File(path) as file:
        record = dict(json.loads(file.attrs.get(PROVENANCE, "{}")))
        while "earlier" in record:  # A repacked file keeps the record of the one it came from.
            record = dict(record["earlier"])
        builder = record.get("builder")
        for name, known in ENTRIES.items():
            named = builder == name or (builder not in ENTRIES and path.name in known.file_names)
            if named and all(array in file for array in (known.sources or {}).values()):
                return name
    return None
