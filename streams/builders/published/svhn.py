"""The cropped digits of Street View House Numbers (Netzer et al. 2011), from MATLAB files."""

import math

from streams.builders.downloads import Download
from streams.builders.inputs import Inputs
from streams.builders.published.pictures import checked_labels, image_split
from streams.errors import warn
from streams.formats import matlab5
from streams.formats.hdf5.writer import Split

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
            warn(f"{inputs.folder} has no {download.name}, so the build has no 'extra' split.")
            continue
        path = inputs.get(download)
        shapes = matlab5.shapes(path, "X", "y")
        rows = math.prod(shapes["y"])
        # MATLAB drops a last axis of size 1.
        if (*shapes["X"], 1)[:4] != (*_SHAPE[::-1], rows):
            raise ValueError(
                f"{path} has X as {shapes['X']} and y as {shapes['y']}, where SVHN's cropped "
                "digits have (32, 32, 3, N) uint8 and (N, 1). Get the file again."
            )
        inputs.compare(path, inputs.record(path), download.md5, full_size=rows == _FULL_ROWS[name])
        targets = checked_labels(matlab5.whole(path, "y"), path, 0, 10) % 10
        blocks = matlab5.byte_records(path, "X", rows, math.prod(_SHAPE))
        splits[name] = image_split((rows, *_SHAPE), blocks, targets, by_columns=True)
    return splits
