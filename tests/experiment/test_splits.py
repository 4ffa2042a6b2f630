"""`arrays` of each split, and the splits that a Dataset leaves behind."""

import re

import h5py
import numpy as np
import pytest

from streams import open_dataset, select, semi_supervised, windows
from streams.transforms import ClassIndex, Normalize
from tests.helpers import numbered_arrays

pytestmark = pytest.mark.filterwarnings("error")

ROWS = numbered_arrays(40)


def test_arrays_of_held_out_rows_are_transformed_as_for_evaluation():
    rows = ROWS | {"targets": ROWS["targets"] * 5 + 3}
    data = semi_supervised(rows, labeled=4, valid=6, test=8, transform=Normalize())
    for split in ("valid", "test"):
        features, classes = data.arrays(split)
        [batch] = getattr(data, split)
        assert np.array_equal(features, batch["features_labeled"])
        assert classes.dtype == np.int64
        assert classes.tolist() == (getattr(data.selection, split) % 2).tolist()
    assert len(data.arrays("train")[0]) == 26


@pytest.mark.parametrize(
    ("training", "tested", "expected"),
    [
        (["cat", "dog"], ["dog", "eel", "cat"], [1, -1, 0]),
        ([4, 9], np.ma.masked_array([9, 9, 4], [0, 1, 0]), [1, -1, 0]),
        (np.eye(2), np.eye(2)[[1, 1, 0]], [1, 1, 0]),
        ([4, 9], None, [-1, -1, -1]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*eel")
def test_arrays_of_other_data_have_the_training_classes(training, tested, expected):
    test = {"features": np.zeros((3, 1))} | ({} if tested is None else {"targets": tested})
    data = semi_supervised({"features": np.zeros((2, 1)), "targets": training}, test=test)
    assert data.arrays("test")[1].tolist() == expected


def test_arrays_of_a_split_that_is_absent_are_refused():
    with pytest.raises(KeyError, match=r"no split 'test'.*'train', 'valid'"):
        semi_supervised(ROWS, valid=4).arrays("test")


@pytest.fixture
def dataset(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({f"{s}/{name}": ROWS[name] for s in ("train", "val", "test") for name in ROWS})
    return open_dataset(tmp_path / "a.h5")


@pytest.mark.parametrize("cut", [False, True])
def test_a_datasets_unused_splits_give_a_warning_with_a_call_that_uses_them(dataset, cut):
    dataset = windows(dataset, 1) if cut else dataset
    with pytest.warns(UserWarning, match="the splits 'valid', 'test'") as caught:
        assert "'valid', 'test'" in semi_supervised(dataset).report().warnings[0]
    call = re.search(r"semi_supervised\(.*\)", str(caught[0].message))[0].replace(", ...", "")
    data = eval(call, {"semi_supervised": semi_supervised, "dataset": dataset})
    assert data.valid_dataset.sources == data.test_dataset.sources == dataset.sources


def test_splits_with_something_in_their_place_give_no_warning(dataset):
    for options in (
        {"valid": 4, "test": ROWS},
        {"valid": 0, "test": 0},
        {"selection": select(dataset, labeled=2, valid=4), "test": 0},
        {"selection": select(dataset, labeled=2, valid=4, test=4)},
    ):
        assert semi_supervised(dataset, **options).doubts == ()


def test_arrays_warn_that_they_leave_a_tables_categories_out():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(
        {"a": 1.0, "b": 2.0, "c": pd.Categorical([*"uvuv"]), "label": [0, 1, 1, 0]}
    )
    with pytest.warns(UserWarning, match="without the columns in 'categories'"):
        assert semi_supervised(table).arrays()[0].shape == (4, 2)


@pytest.mark.parametrize("categorical", [False, True])
def test_a_class_can_be_declared_to_mean_no_label(categorical):
    pd = pytest.importorskip("pandas")
    labels = pd.Series(["B", "Unknown", "T"] * 4, dtype="category" if categorical else object)
    cells = open_dataset(pd.DataFrame({"a": range(12), "b": 0.0, "label": labels}))
    chosen = select(cells, labeled=None, no_label="Unknown")
    data = semi_supervised(cells, selection=chosen, transform=ClassIndex(), batch_size=8)
    assert data.arrays()[1].tolist() == [0, -1, 1] * 4
    assert sorted(data.train.batch_at(0)["targets_labeled"]) == [0] * 4 + [1] * 4
