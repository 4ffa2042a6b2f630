"""Builds pipelines and files from JSON recipes, with any copy of Fuel or with ours.

The real Fuel runs this as a script, on Python 2.7 too: one job from stdin, its results to stdout.
"""

import importlib
import json
import os
import pickle
import sys
from collections import OrderedDict

import h5py
import numpy as np


def find(package, module, name):
    return getattr(importlib.import_module(package + "." + module), name)


def plain(value):
    """Describe `value` in JSON, with its type, dtype and shape."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": [plain(item) for item in value]}
    if hasattr(value, "dtype"):
        return {"dtype": value.dtype.name, "shape": list(value.shape), "values": value.tolist()}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return {type(value).__name__: [plain(item) for item in value]}
    return value


def doubled(values):
    return (np.add(values[0], values[0]),)


def reversed_order(values):
    return tuple(values[::-1])


def total(values):
    """A number that depends on all of an example or a batch, in whatever containers it comes."""
    if type(values) in (list, tuple) or np.asarray(values).dtype == object:
        return sum(total(value) for value in values)
    return int(np.asarray(values).astype("int64").sum())


def byte_values(values):
    """Show `bytes` as numbers, since on Python 2 they cannot be told from text."""
    if isinstance(values, bytes):
        return ["bytes", list(bytearray(values))]
    return type(values)(map(byte_values, values)) if type(values) in (list, tuple) else values


def is_kept(values):
    return total(values) % 3 != 0


def arrays(rows):
    numbers = np.arange(rows)
    return OrderedDict(
        [
            ("pixels", (np.arange(rows * 6) * 7 % 256).astype("uint8").reshape(rows, 2, 3)),
            ("floats", numbers.astype("float32").reshape(rows, 1) / np.float32(4)),
            ("numbers", numbers.astype("int16")),
            ("listed", numbers.tolist()),
            ("uneven", [list(range(row % 3 + 1)) for row in range(rows)]),
        ]
    )


def build(recipe, package, folder=""):
    """Make the object that `recipe` describes. `package()` names the Fuel of each class."""
    if isinstance(recipe, list):
        return tuple(build(item, package, folder) for item in recipe)
    if not isinstance(recipe, dict):
        return recipe
    if "$" not in recipe:
        return {key: build(item, package, folder) for key, item in recipe.items()}
    kind, args = recipe["$"], build(recipe["args"], package, folder)
    simple = {
        "arrays": arrays,
        "axis_labels_of": lambda stream: stream.axis_labels,
        "file": lambda name: os.path.join(folder, name),
        "function": globals().get,
        "list": lambda *items: list(items),
        "rng": np.random.RandomState,
        "scalar": lambda dtype, number: np.dtype(dtype).type(number),
        "slice": slice,
    }
    make = simple.get(kind) or find(package(), *kind.rsplit(".", 1))
    return make(*args, **build(recipe["kwargs"], package, folder))


def run(recipe, package, folder):
    """What a stream says of itself, then two epochs; the second is finished from a pickle."""
    stream = build(recipe, package, folder)
    result = {"sources": list(stream.sources), "examples": stream.produces_examples}
    result["axes"] = plain(stream.axis_labels)
    result["tuples"] = [plain(values) for values in stream.get_epoch_iterator()]
    epoch = stream.get_epoch_iterator(as_dict=True)
    result["first"] = plain(next(epoch, None))
    result["dicts"] = [plain(batch) for batch in pickle.loads(pickle.dumps(epoch, 2))]
    return result


def read(package, path, which_sets, in_memory):
    dataset = find(package, "datasets", "H5PYDataset")(path, which_sets, load_in_memory=in_memory)
    state = dataset.open()
    values = dataset.get_data(state, list(range(dataset.num_examples))[::-1])
    dataset.close(state)
    return plain({"axes": dataset.axis_labels, "data": dict(zip(dataset.sources, values))})  # noqa: B905


def write(package, path, compression):
    """Write ranges, lists of rows, a missing source and a ragged one, as Fuel's manual does."""
    with h5py.File(path, "w") as file:
        data = arrays(12)
        for name in ("pixels", "floats", "numbers"):
            file.create_dataset(name, data=data[name], compression=compression)
        for axis, label in enumerate(["batch", "height", "width"]):
            file["pixels"].dims[axis].label = label
        uneven = file.create_dataset("uneven", (12,), h5py.special_dtype(vlen=np.dtype("int32")))
        for row, values in enumerate(data["uneven"]):
            uneven[row] = values
        file["shapes"] = np.array([[1, len(values)] for values in data["uneven"]], "int32")
        file["shape_labels"] = np.array([b"height", b"width"])
        for name in ("shapes", "shape_labels"):
            file[name].make_scale(name)
            uneven.dims[0].attach_scale(file[name])
        file["odd"] = np.array([9, 1, 5, 3])
        sources = ["pixels", "floats", "numbers", "uneven"]
        splits = {
            "train": dict.fromkeys(sources, (0, 8)),
            "test": dict.fromkeys(sources, (-1, -1, file["odd"].ref, "by a list")),
            "unlabeled": dict.fromkeys(["pixels", "uneven"], (8, 12)),
        }
        file.attrs["split"] = find(package, "datasets", "H5PYDataset").create_split_array(splits)


def pipeline(package, recipe, folder):
    return run(recipe, lambda: package, folder)


def epochs(package, recipe, folder):
    """The start of an epoch, then three more, of a stream that need not pickle."""
    stream = build(recipe, lambda: package, folder)
    first = plain(next(stream.get_epoch_iterator(), None))
    later = [[plain(batch) for batch in stream.get_epoch_iterator(as_dict=True)] for _ in range(3)]
    return [list(stream.sources), stream.produces_examples, plain(stream.axis_labels), first, later]


def folds(package, name, rows, count, options):
    make = find(package, "schemes", "cross_validation")
    try:
        found = list(make(find(package, "schemes", name), rows, count, **options))
    except ValueError:
        return "refused"
    return [[[list(s.get_request_iterator()) for s in fold[:2]], list(fold[2:])] for fold in found]


def verdicts(package, calls):
    checker, found = find(package, "transformers", "ExpectsAxisLabels")(), []
    for expected, actual, source in calls:
        try:
            found.append(checker.verify_axis_labels(expected, actual, source))
        except find(package, "exceptions", "AxisLabelsMismatchError"):
            found.append("mismatch")
    return found


def mnist_pixels(package, path, dtype):
    pixels = find(package, "converters.mnist", "read_mnist_images")(path, dtype)
    return plain(pixels)


def main():
    name, calls = json.load(sys.stdin)
    json.dump([globals()[name]("fuel", *arguments) for arguments in calls], sys.stdout)


if __name__ == "__main__":
    main()
