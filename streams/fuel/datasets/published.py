"""The datasets that Fuel knows by name, in files that `streams build` or Fuel itself made."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streams.builders import locate
from streams.builders.registry import known_as
from streams.fuel import config
from streams.fuel.datasets.hdf5 import H5PYDataset
from streams.fuel.datasets.stored import StoredDataset
from streams.fuel.transformers.defaults import uint8_pixels_to_floatX

UNIT_PIXELS = uint8_pixels_to_floatX(("features",))


def unit_pixels(dataset: StoredDataset) -> tuple[Any, ...]:
    """Return what takes the pixels to 0..1 in `config.floatX`. Stored floats are there already."""
    spec = dataset._rows.spec.get("features")
    return UNIT_PIXELS[1:] if spec and spec.dtype.kind == "f" else UNIT_PIXELS


def find(name: str, file_name: str | None = None) -> Path:
    """Return the file of the registry's `name`: from `config.data_path`, or where the core looks.

    A `file_name` that the registry doesn't know is sought in `config.data_path` alone.
    """
    known = known_as(name).file_names
    folders = config.as_folders(config.data_path)
    for folder in folders:
        for candidate in [file_name] if file_name else known:
            if (path := Path(folder, candidate).expanduser()).is_file():
                return path
    if file_name and file_name not in known:
        raise FileNotFoundError(
            f"There is no {file_name} in config.data_path, which is {folders}, and `streams build` "
            "doesn't make it. Name its folder there, or in FUEL_DATA_PATH."
        )
    return locate(name)


class _Pictures(H5PYDataset):
    """Pixels from 0 to 255, which the default stream scales to 0..1 in `config.floatX`."""

    default_transformers = UNIT_PIXELS
    filename: str
    _name: str

    def __init__(self, which_sets: Iterable[str], **kwargs: Any) -> None:
        super().__init__(find(self._name, self.filename), which_sets, **kwargs)
        if self.default_transformers is UNIT_PIXELS:  # A subclass may have its own.
            self.default_transformers = unit_pixels(self)


class MNIST(_Pictures):
    """MNIST, with the splits "train" and "test". Other arguments are `H5PYDataset`'s."""

    filename = "mnist.hdf5"
    _name = "mnist"


class CIFAR10(_Pictures):
    """CIFAR-10, with the splits "train" and "test". Other arguments are `H5PYDataset`'s."""

    filename = "cifar10.hdf5"
    _name = "cifar10"


class CIFAR100(_Pictures):
    """CIFAR-100, like `CIFAR10` but with `coarse_labels` and `fine_labels` for targets."""

    filename = "cifar100.hdf5"
    _name = "cifar100"


class SVHN(_Pictures):
    """SVHN: cropped digits (`which_format` 2), or whole numbers (1) from a file that Fuel made."""

    _name = "svhn"

    def __init__(self, which_format: int, which_sets: Iterable[str], **kwargs: Any) -> None:
        if str(which_format) not in ("1", "2"):
            raise ValueError(
                f"which_format={which_format!r} is neither of SVHN's. Pass 2 for cropped digits, "
                "or 1 for whole numbers."
            )
        self.which_format = which_format
        self.filename = f"svhn_format_{which_format}.hdf5"
        super().__init__(which_sets, **kwargs)
