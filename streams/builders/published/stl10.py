"""STL-10 (Coates, Lee and Ng 2011), from its binary archive."""

import numpy as np

from streams.builders.downloads import Download
from streams.builders.inputs import Inputs
from streams.builders.published.archives import Archive, Form, Member, record_count
from streams.builders.published.pictures import checked_labels, image_split
from streams.formats.hdf5.writer import Split
from streams.spec import Array

STL10 = Form(
    Download(
        "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz",
        "91f7769df0f17e558f3565bffb0c7dfb",
    ),
    {
        "train_X.bin": "918c2871b30a85fa023e0c44e0bee87f",
        "train_y.bin": "5a34089d4802c674881badbb80307741",
        "test_X.bin": "7f263ba9f9e0b06b93213547f721ac82",
        "test_y.bin": "36f9794fa4beb8a2c72628de14fa638e",
        "unlabeled_X.bin": "5242ba1fed5e4be9e1e742405eb56ca4",
    },
    ["class_names.txt"],
)
_SHAPE, _PIXELS = (3, 96, 96), 3 * 96 * 96
_CLASSES = 10
_FULL_ROWS = {"train": 5_000, "test": 8_000, "unlabeled": 100_000}


def stl10(inputs: Inputs) -> dict[str, Split]:
    """Colour images of 96x96 with classes 0 to 9, and an `unlabeled` split without targets."""
    archive = Archive(inputs, [STL10])
    classes, splits = archive.class_names("class_names.txt", _CLASSES), {}
    for name in _FULL_ROWS:
        images = archive.members[f"{name}_X.bin"]
        shape, blocks = (record_count(images, _PIXELS), *_SHAPE), images.records(_PIXELS)
        labels = archive.members.get(f"{name}_y.bin")
        targets = None if labels is None else _targets(labels, images)
        splits[name] = image_split(shape, blocks, targets, classes, by_columns=True)
    archive.compare(full_size={name: split.rows for name, split in splits.items()} == _FULL_ROWS)
    return splits


def _targets(labels: Member, images: Member) -> Array:
    if labels.size != record_count(images, _PIXELS):
        raise ValueError(
            f"{images.label} has {images.size // _PIXELS:,} images, but {labels.label} has "
            f"{labels.size:,} labels. Get the files again."
        )
    return checked_labels(np.frombuffer(labels.read(), np.uint8), labels.label, 1, _CLASSES) - 1
