"""The 1,797 small digits that ship inside the package.

They are the test part of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak,
from the UCI Machine Learning Repository (CC BY 4.0), in the order that scikit-learn ships them.
"""

from pathlib import Path

import numpy as np

from streams.builders.inputs import Inputs
from streams.builders.published.pictures import image_split
from streams.formats.hdf5.writer import Split

_FILE = Path(__file__).with_name("digits.npz")
_PARTS = {"train": slice(0, 1500), "test": slice(1500, None)}


def digits(inputs: Inputs) -> dict[str, Split]:
    """8x8 images, rescaled from 0..16 to 0..255: the first 1,500 to train on and 297 to test."""
    inputs.need_none()
    inputs.record(_FILE)
    with np.load(_FILE) as file:
        counts, targets = file["images"], file["labels"]
    images = ((counts.astype(np.uint16) * 255 + 8) // 16).astype(np.uint8)[:, None]
    return {
        name: image_split(images[rows].shape, [images[rows]], targets[rows])
        for name, rows in _PARTS.items()
    }
