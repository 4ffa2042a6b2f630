import numpy as np
import pytest
import torch
from PIL import Image

import streams
from streams.adapters.map_style import dataset
from tests.adapters.helpers import arrays, epochs, experiment, plain

OPTIONS = {"labeled": 6, "batch_size": 4, "unlabeled_batch_size": 6, "seed": 3}


def tensors(count=22, start=0):
    return torch.utils.data.TensorDataset(*map(torch.from_numpy, arrays(count, start).values()))


def assert_either_side(items):
    assert epochs(streams.semi_supervised(items, **OPTIONS).train, 2) == epochs(
        experiment().train, 2
    )
    as_pool = experiment(10, unlabeled=items, workers=2).train
    assert epochs(as_pool) == epochs(experiment(10, unlabeled=arrays(22)).train)


def test_a_pytorch_dataset_is_either_side():
    assert_either_side(dataset(tensors()))
    assert_either_side(dataset(torch.utils.data.Subset(tensors(30), range(22))))


@pytest.mark.frameworks
def test_a_monai_cache_is_either_side_and_is_never_changed():
    from monai import data, transforms

    rows = [{"image": x, "label": y} for x, y in zip(*arrays(22).values(), strict=True)]
    cached = data.CacheDataset(rows, transforms.EnsureTyped("image"), progress=False)
    items = dataset(cached, sources={"features": "image", "targets": "label"})
    items.read([5])["features"] += 1
    assert_either_side(items)


@pytest.mark.frameworks
def test_a_hugging_face_dataset_is_either_side_and_keeps_its_class_names(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    table = datasets.Dataset.from_dict(dict(zip("xy", arrays(22).values(), strict=True)))
    table = table.cast_column("y", datasets.ClassLabel(names=["even", "odd"]))
    sources = {"features": "x", "targets": "y"}
    for form in (None, "numpy", "torch"):
        items = dataset(table.with_format(form), sources=sources)
        assert_either_side(items)
        assert items.spec["targets"].class_names == ("even", "odd")
    made = table.with_transform(lambda rows: {"features": rows["x"], "targets": rows["y"]})
    assert_either_side(dataset(made))
    with pytest.raises(TypeError, match="pass one split"):
        dataset(datasets.DatasetDict(train=table))


def labels_of(rows):
    """Each row's class by name, or None."""
    labels = streams.select(rows, labeled=None).labels(rows)
    return [labels.names[index] if index >= 0 else None for index in labels.indices]


ANIMALS = [None, "cat", "bee", None, "cat", "bee"]
CODES = [None, 1, 0, None, 1, 0]


@pytest.mark.parametrize("labels", [ANIMALS, CODES, [None, -1, -5, None, 2, 2]])
def test_none_is_no_label_in_targets_and_in_items(labels):
    expected = [label if label is None else str(label) for label in labels]
    for targets in (labels, np.array(labels, object)):
        assert labels_of(dataset(np.zeros((6, 3)), targets=targets))[::3] == [None, None]
    if -1 not in labels:
        assert labels_of(dataset(np.zeros((6, 3)), targets=labels)) == expected
        assert labels_of(dataset([(np.zeros(3), label) for label in labels])) == expected


@pytest.mark.frameworks
def test_nulls_in_arrow_and_hugging_face_columns_are_no_label():
    import datasets
    import pandas as pd
    import pyarrow as pa

    coded = pa.array(ANIMALS).dictionary_encode()
    for targets in (coded, pa.chunked_array([coded[:2], coded[2:]]), pd.Categorical(ANIMALS)):
        assert labels_of(dataset(np.zeros((6, 3)), targets=targets)) == ANIMALS
    table = datasets.Dataset.from_dict({"x": np.zeros((6, 3)), "name": ANIMALS, "code": CODES})
    table = table.cast_column("code", datasets.ClassLabel(names=["bee", "cat"]))
    for form in (None, "numpy", "torch"):
        for column in ("name", "code"):
            rows = table.with_format(form).select([5, 4, 3, 2, 1, 0])
            rows = dataset(rows, sources={"features": "x", "targets": column})
            assert labels_of(rows) == ANIMALS[::-1]
    made = table.with_transform(lambda rows: {"features": rows["x"], "targets": rows["code"]})
    assert labels_of(dataset(made)) == ANIMALS
    only_x = {"features": "x"}
    assert labels_of(dataset(table, sources=only_x, targets=table["code"])) == ANIMALS
    others = dataset(table, sources=only_x, targets=[0, 0, 0, 1, 1, 1])
    assert others.spec["targets"].class_names == ()


class Folder(torch.utils.data.Dataset):
    """Has the attributes of torchvision's ImageFolder."""

    def __init__(self, target_transform=int):
        self.classes, self.targets = ["ant", "bee", "cat"], [0, 0, 1, 1, 2, 2]
        self.target_transform = target_transform

    def __len__(self):
        return 6

    def __getitem__(self, row):
        return np.zeros(3), self.target_transform(self.targets[row])


def test_the_classes_of_a_torchvision_dataset_name_its_own_codes_and_no_others():
    folder, names = Folder(), ["ant", "ant", "bee", "bee", "cat", "cat"]
    assert labels_of(dataset(folder)) == names
    assert labels_of(dataset(folder, targets=folder.targets)) == names
    assert labels_of(dataset(torch.utils.data.Subset(folder, [5, 2]))) == ["cat", "bee"]
    for rows in (dataset(Folder(lambda code: code // 2)), dataset(folder, targets=[0, 1] * 3)):
        assert rows.spec["targets"].class_names == ()


def test_given_targets_spare_the_selection_from_reading_items():
    class Counted(list):
        reads = 0

        def __getitem__(self, row):
            self.reads += 1
            return super().__getitem__(row)

    columns = arrays(22)
    items = Counted(zip(columns["features"], ["ignored"] * 22, strict=True))
    rows = dataset(items, targets=columns["targets"].tolist())
    items.reads = 0
    streams.semi_supervised(rows, **OPTIONS)
    assert items.reads == 0
    assert_either_side(rows)


def test_rows_come_in_any_order_with_repeats_or_none_at_all():
    items = dataset([(Image.new("L", (2, 1), row), f"class {row**3}") for row in range(6)])
    assert plain(items.read([5, 1, 5])) == {
        "features": [[[5, 5]], [[1, 1]], [[5, 5]]],
        "targets": ["class 125", "class 1", "class 125"],
    }
    empty = items.read([])["features"]
    assert (empty.shape, empty.dtype) == ((0, 1, 2), np.uint8)


def test_parts_are_named_by_key_or_by_place():
    assert dataset([(1, 2, 3)], sources={"features": 2}).read([0]) == {"features": [3]}
    assert dataset([(1, 2, 3)], sources=["a", "b"]).sources == ("a", "b")
    assert dataset([{"a": 1, "b": {}}], sources=["a"]).sources == ("a",)
    assert dataset(np.zeros((2, 3))).sources == ("features",)


def test_rows_of_several_sizes_need_a_spec():
    items = [np.ones(1), np.ones(2)]
    with pytest.raises(ValueError, match=r"'features' of item 1, but found \(2,\).*spec="):
        dataset(items).read([1])
    batch = dataset(items, spec={"features": ((None,), "float64")}).read([1, 0])
    assert [len(row) for row in batch["features"]] == [2, 1]


def test_a_dataset_with_randomness_of_its_own_is_reported():
    class Noisy(torch.utils.data.TensorDataset):
        def __getitem__(self, row):
            return torch.rand(3)

    with pytest.warns(UserWarning, match="random transform of its own.*augment="):
        dataset(Noisy(torch.zeros(2)))


@pytest.mark.parametrize(
    ("items", "options", "error", "message"),
    [
        (iter([1]), {}, TypeError, "from_generator"),
        ([], {}, ValueError, "no items"),
        ([(1, 2, 3)], {}, ValueError, "3 parts.*sources="),
        ([{"image": 1}], {"sources": {"features": "img"}}, KeyError, "Did you mean 'image'"),
        ([(1, 2)], {"sources": {"features": 2}}, KeyError, "no part 2 in item 0"),
        ([{"image": 1, "meta": {}}], {}, TypeError, "'meta' of item 0 is a dict.*sources="),
        ([[{"image": 1}, {"image": 2}]], {}, TypeError, "list of crops"),
        ([1, 2], {"targets": [0]}, ValueError, "1 rows, but there are 2 items"),
        ([1], {"spec": {"image": ((), "int64")}}, KeyError, "no source 'image'"),
    ],
)
def test_bad_input_is_refused_when_it_is_built(items, options, error, message):
    with pytest.raises(error, match=message):
        dataset(items, **options)
