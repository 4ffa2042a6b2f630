"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), from the binary archives or the pickled ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streams.builders.downloads import Download
from streams.builders.inputs import Inputs
from streams.builders.published.archives import Archive, Form, Member, record_count
from streams.builders.published.pickles import load_arrays, text
from streams.builders.published.pictures import checked_labels, image_spec, label_spec
from streams.formats.hdf5.writer import Split
from streams.spec import Batch

_URL = "https://www.cs.toronto.edu/~kriz/"
_SHAPE, _PIXELS = (3, 32, 32), 3 * 32 * 32
_FULL_ROWS = [50_000, 10_000]
_LARGEST_PICKLE = 512 << 20  # A pickle is read whole. The largest published one has 155 MB.


class _Label(NamedTuple):
    """A source of labels, its key in the pickles, and the binary form's file of class names."""

    source: str
    classes: int
    key: str
    names_file: str


# In each form the last file is the test split.
CIFAR10 = (
    Form(
        Download(_URL + "cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530"),
        dict.fromkeys([*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]),
        ["batches.meta.txt"],
    ),
    Form(
        Download(_URL + "cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"),
        {
            "data_batch_1": "c99cafc152244af753f735de768cd75f",
            "data_batch_2": "d4bba439e000b95fd0a9bffe97cbabec",
            "data_batch_3": "54ebc095f3ab1f0389bbae665268c751",
            "data_batch_4": "634d18415352ddfa80567beed471001a",
            "data_batch_5": "482c414d41f54cd18b22e5b47cb7c3cb",
            "test_batch": "40351d587109b95175f43aff81a1287e",
        },
        ["batches.meta"],
    ),
)
CIFAR100 = (
    Form(
        Download(_URL + "cifar-100-binary.tar.gz", "03b5dce01913d631647c71ecec9e9cb8"),
        dict.fromkeys(["train.bin", "test.bin"]),
        ["coarse_label_names.txt", "fine_label_names.txt"],
    ),
    Form(
        Download(_URL + "cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),
        {"train": "16019d7e3df5f24257cddd939b257f8d", "test": "f0ef6b0ae62326f3e7ffdfab6717acfc"},
        ["meta"],
    ),
)


def cifar10(inputs: Inputs) -> dict[str, Split]:
    """Colour images of 32x32 in 10 classes."""
    return _splits(inputs, CIFAR10, [_Label("targets", 10, "labels", "batches.meta.txt")])


def cifar100(inputs: Inputs) -> dict[str, Split]:
    """Colour images of 32x32 with `coarse_labels` and `fine_labels`, as Fuel names them."""
    labels = [
        _Label("coarse_labels", 20, "coarse_labels", "coarse_label_names.txt"),
        _Label("fine_labels", 100, "fine_labels", "fine_label_names.txt"),
    ]
    return _splits(inputs, CIFAR100, labels)


def _splits(inputs: Inputs, forms: Sequence[Form], labels: Sequence[_Label]) -> dict[str, Split]:
    archive = Archive(inputs, forms)
    pickled = archive.form is not forms[0]

    def rows(member: Member) -> int:
        if pickled:
            return len(_unpickled(member, labels)["features"])
        return record_count(member, len(labels) + _PIXELS)

    def batches(members: Sequence[Member]) -> Iterator[Batch]:
        for member in members:
            yield from [_unpickled(member, labels)] if pickled else _binary(member, labels)

    spec = {"features": image_spec(_SHAPE)}
    for label in labels:
        spec[label.source] = label_spec(_class_names(archive, label, pickled))
    *train, test = (archive.members[name] for name in archive.form.files)
    splits = {
        name: Split(sum(map(rows, members)), spec, batches(members))
        for name, members in {"train": train, "test": [test]}.items()
    }
    archive.compare(full_size=[split.rows for split in splits.values()] == _FULL_ROWS)
    return splits


def _class_names(archive: Archive, label: _Label, pickled: bool) -> Sequence[str]:
    if not pickled:
        return archive.class_names(label.names_file, label.classes)
    meta = archive.members.get(archive.form.extras[0])
    values = {} if meta is None else load_arrays(meta.read(), meta.label)
    names = values.get(label.key.replace("labels", "label_names"))
    return list(map(text, names)) if isinstance(names, list) and len(names) == label.classes else ()


def _binary(member: Member, labels: Sequence[_Label]) -> Iterator[Batch]:
    for block in member.records(len(labels) + _PIXELS):
        batch = {"features": block[:, len(labels) :].reshape(-1, *_SHAPE)}
        for column, label in zip(block.T, labels, strict=False):
            batch[label.source] = checked_labels(column, member.label, 0, label.classes - 1)
        yield batch


def _unpickled(member: Member, labels: Sequence[_Label]) -> Batch:
    values = load_arrays(member.read(_LARGEST_PICKLE), member.label)
    data = values.get("data")
    if not isinstance(data, np.ndarray) or data.dtype != np.uint8 or data.shape[1:] != (_PIXELS,):
        raise ValueError(
            f"{member.label} is not a CIFAR batch: it has no 'data' with {_PIXELS:,} bytes to a "
            "row. Get the file again."
        )
    batch = {"features": data.reshape(-1, *_SHAPE)}
    for label in labels:
        column = values.get(label.key)
        if not (
            isinstance(column, list | np.ndarray)
            and all(isinstance(value, int | np.integer) for value in column)
            and len(column) == len(data)
        ):
            raise ValueError(
                f"{member.label} is not a CIFAR batch: it has no {label.key!r} with a number for "
                f"each of its {len(data):,} images. Get the file again."
            )
        batch[label.source] = checked_labels(np.array(column), member.label, 0, label.classes - 1)
    return batch
