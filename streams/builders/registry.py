"""The datasets that are known by name."""

from collections.abc import Mapping
from dataclasses import dataclass

from streams.errors import unknown_name
from streams.formats.sources import SourceMap
from streams.formats.store import Store


@dataclass(frozen=True)
class Known:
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


KNOWN = {
    "digits": Known("digits.digits", ("digits.hdf5",)),
    "mnist": Known("mnist.mnist", ("mnist.hdf5",)),
    "fashion-mnist": Known("mnist.fashion_mnist", ("fashion-mnist.hdf5",)),
    "cifar10": Known("cifar.cifar10", ("cifar10.hdf5",)),
    "cifar100": Known(
        "cifar.cifar100",
        ("cifar100.hdf5",),
        sources={"features": "features", "targets": "fine_labels"},
    ),
    "svhn": Known("svhn.svhn", ("svhn_format_2.hdf5",)),
    "stl10": Known("stl10.stl10", ("stl10.hdf5",)),
    "shapes50k20x20": Known(
        "shapes.shapes", ("shapes50k20x20.hdf5", "shapes50k_20x20_compressed.h5")
    ),
    "freq20-1mnist": Known(
        "textured_mnist.one_digit", ("freq20-1mnist.hdf5", "freq20-1MNIST_compressed.h5")
    ),
    "freq20-2mnist": Known(
        "textured_mnist.two_digits",
        ("freq20-2mnist.hdf5", "freq20-2MNIST_compressed.h5"),
        label_column=0,
    ),
}
NAMES = tuple(KNOWN)


def known_as(name: str) -> Known:
    """Look `name` up, or list the names that there are."""
    if name not in KNOWN:
        raise unknown_name("dataset", name, NAMES)
    return KNOWN[name]


def name_of(store: Store) -> str | None:
    """Recognise a build by its record of how it was made, or another program's by its name."""
    record = store.provenance
    while isinstance(record, dict) and "earlier" in record:  # Repacking keeps the earlier record.
        record = record["earlier"]
    builder = str(record.get("builder")) if isinstance(record, dict) else None
    for name, known in KNOWN.items():
        named = builder == name or (
            builder not in KNOWN and store.paths[0].name in known.file_names
        )
        if named and (not known.sources or store.complete_splits(SourceMap.of(known.sources))):
            return name
    return None
