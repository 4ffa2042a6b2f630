"""MNIST and Fashion-MNIST, from IDX files that may be gzipped."""

import gzip
import math
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np

from streams.builders.downloads import Download
from streams.builders.inputs import Inputs
from streams.builders.published.pictures import image_split
from streams.formats.blocks import md5, reading, records
from streams.formats.hdf5.writer import Split


class Published(NamedTuple):
    """Where a dataset is, and for each file the MD5 sums of the archive and of what it holds."""

    url: str
    checksums: Mapping[str, tuple[str, str]]
    class_names: Sequence[str] = ()


MNIST = Published(
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    {
        "train-images-idx3-ubyte": (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "6bbc9ace898e44ae57da46a324031adb",
        ),
        "train-labels-idx1-ubyte": (
            "d53e105ee54ea40749a09fcbcd1e9432",
            "a25bea736e30d166cdddb491f175f624",
        ),
        "t10k-images-idx3-ubyte": (
            "9fb629c4189551a2d022fa330f9573f3",
            "2646ac647ad5339dbf082846283269ea",
        ),
        "t10k-labels-idx1-ubyte": (
            "ec29112dd5afa0611ce80d1b7f02629c",
            "27ae3e4e09519cfbb04c329615203637",
        ),
    },
)
FASHION_MNIST = Published(
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    {
        "train-images-idx3-ubyte": (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        ),
        "train-labels-idx1-ubyte": (
            "25c81989df183df01b3e8a0aad5dffbe",
            "9018921c3c673c538a1fc5bad174d6f9",
        ),
        "t10k-images-idx3-ubyte": (
            "bef4ecab320f06d8554ea6380940ec79",
            "8181f5470baa50b63fa0f6fddb340f0a",
        ),
        "t10k-labels-idx1-ubyte": (
            "bb300cfdad3c16e7a12a480ee83cd310",
            "15d484375f8d13e6eb1aabb0c3f46965",
        ),
    },
    (
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ),
)
_PARTS = {"train": ("train", 60_000), "test": ("t10k", 10_000)}
_UNSIGNED_BYTES = b"\0\0\x08"


def mnist(inputs: Inputs) -> dict[str, Split]:
    """The handwritten digits of LeCun, Cortes and Burges."""
    return _splits(inputs, MNIST)


def fashion_mnist(inputs: Inputs) -> dict[str, Split]:
    """Zalando's pictures of clothes, by Xiao, Rasul and Vollgraf."""
    return _splits(inputs, FASHION_MNIST)


def _splits(inputs: Inputs, published: Published) -> dict[str, Split]:
    splits = {}
    for split, (prefix, full_rows) in _PARTS.items():
        images = _IdxFile(inputs, published, f"{prefix}-images-idx3-ubyte", (full_rows, 28, 28))
        labels = _IdxFile(inputs, published, f"{prefix}-labels-idx1-ubyte", (full_rows,))
        if images.shape[0] != labels.shape[0]:
            raise ValueError(
                f"{images.path} has {images.shape[0]:,} images, but {labels.path} has "
                f"{labels.shape[0]:,} labels. Use the files of one dataset."
            )
        rows, height, width = images.shape
        blocks = records(images.stream, images.path, rows, height * width)
        targets = np.frombuffer(labels.stream.read(), np.uint8)
        shape = (rows, 1, height, width)
        splits[split] = image_split(shape, blocks, targets, published.class_names)
    return splits


class _IdxFile:
    """An array of bytes whose header is true: all of it is read once before any is used."""

    def __init__(
        self, inputs: Inputs, published: Published, name: str, full_shape: tuple[int, ...]
    ) -> None:
        archive_md5, content_md5 = published.checksums[name]
        download = Download(f"{published.url}{name}.gz", archive_md5)
        dotted = name.replace("-idx", ".idx")  # As some programs unpack them.
        self.path = inputs.get(download, name, dotted, f"{dotted}.gz")
        self.stream = inputs.stack.enter_context(_open(self.path))
        with reading(self.path):
            digest = inputs.record(self.path, name, md5(self.stream))
            size = self.stream.tell()
            self.stream.seek(0)
        self.shape = self._read_header(len(full_shape), size)
        inputs.compare(self.path, digest, content_md5, full_size=self.shape == full_shape)

    def _read_header(self, axes: int, size: int) -> tuple[int, ...]:
        header = self.stream.read(4 + 4 * axes)
        if len(header) < 4 + 4 * axes or header[:4] != _UNSIGNED_BYTES + bytes([axes]):
            raise ValueError(
                f"{self.path} is not an IDX file of {'labels' if axes == 1 else 'images'}: "
                f"it starts with {header!r}. Get the file again."
            )
        shape = struct.unpack(f">{axes}I", header[4:])
        if size - len(header) != math.prod(shape) or 0 in shape:
            raise ValueError(
                f"{self.path} is cut off or damaged: it declares an array of shape {shape}, but "
                f"holds {size - len(header):,} bytes. Get the file again."
            )
        return shape


def _open(path: Path) -> IO[bytes]:
    # Browsers unpack a download and keep its name, so the suffix cannot tell.
    with path.open("rb") as stream:
        zipped = stream.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if zipped else path.open("rb")
