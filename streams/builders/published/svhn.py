"""The cropped digits of Street View House Numbers (Netzer et al. 2011), from MATLAB files."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streams.builders.inputs import Download, Inputs, reading, records
from streams.builders.published.matlab import Variable, open_variable
from streams.builders.published.pictures import checked_labels, image_spec, label_spec
from streams.formats.hdf5.writer import Split
from streams.spec import Batch

_URL = "http://ufldl.stanford.edu/housenumbers/"
SVHN = {
    "train": Download(_URL + "train_32x32.mat", "e26dedcc434d2e4c54c9b2d4a06d8373"),
    "test": Download(_URL + "test_32x32.mat", "eb5a983be6a315427106f1b164d9cef3"),
    "extra": Download(_URL + "extra_32x32.mat", "a93ce644f1a588dc4d68dda5feec44a7"),
}
_FULL_ROWS = {"train": 73_257, "test": 26_032, "extra": 531_131}
_SHAPE = (3, 32, 32)


def svhn(inputs: Inputs) -> dict[str, Split]:
    """Colour images of 32x32. The digit 0 is class 0, where the published files have 10."""
    splits = {}
    for name, download in SVHN.items():
        if name == "extra" and inputs.folder is not None and not inputs.find(download.name):
            warnings.warn(
                f"{inputs.folder} has no {download.name}, so the build has no 'extra' split.",
                stacklevel=2,
            )
            continue
        path = inputs.get(download)
        images, labels = (
            open_variable(inputs.stack.enter_context(path.open("rb")), path, variable)
            for variable in ("X", "y")
        )
        rows = math.prod(labels.shape)
        # MATLAB drops a last axis of size 1.
        if (*images.shape, 1)[:4] != (*_SHAPE[::-1], rows) or images.dtype != np.uint8:
            raise ValueError(
                f"{path} has X as {images.shape} {images.dtype} and y as {labels.shape}, where "
                "SVHN's cropped digits have (32, 32, 3, N) uint8 and (N, 1). Get the file again."
            )
        inputs.compare(path, inputs.record(path), download.md5, full_size=rows == _FULL_ROWS[name])
        spec = {"features": image_spec(_SHAPE), "targets": label_spec()}
        splits[name] = Split(rows, spec, _batches(path, images, labels, rows))
    return splits


def _batches(path: Path, images: Variable, labels: Variable, rows: int) -> Iterator[Batch]:
    for block in records(images.stream, path, rows, math.prod(_SHAPE)):
        [stored] = records(labels.stream, path, len(block), labels.dtype.itemsize)
        yield {
            "features": block.reshape(-1, *_SHAPE).swapaxes(2, 3),
            "targets": checked_labels(stored.view(labels.dtype), path, 0, 10) % 10,
        }
    with reading(path):  # A compressed array's checksum comes after its padding.
        images.stream.read(16)
        labels.stream.read(16)
