import json

import h5py
import numpy as np
import pytest

from streams.formats.hdf5.dialects.fuel import FORMAT_VERSION, VERSION
from streams.formats.hdf5.store import open_hdf5
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.opening import available_splits
from streams.spec import Spec
from tests.formats.hdf5.helpers import assert_fresh, numbered, numbers, write_fuel


def test_reads_equal_the_ones_recorded_from_fuel(recorded):
    recording = json.loads((recorded / "fuel-reads.json").read_text())
    for case in recording["cases"]:
        options = case["options"]
        dataset = open_hdf5(
            recorded / recording["file"], case["which_sets"], sources=options.get("sources")
        )
        rows = np.array(options.get("subset", range(len(dataset))))
        assert len(rows) == case["num_examples"]
        assert list(dataset.sources) == case["sources"]
        batch = dataset.read(rows[case["request"]])
        assert {name: [row.tolist() for row in batch[name]] for name in batch} == case["data"]


ARRAYS = {"features": numbered(12, 2), "targets": np.arange(12)}


def test_axis_labels_name_the_axes_of_a_row(recorded):
    rows = open_hdf5(recorded / "fuel-files/rows.hdf5")
    assert (rows.spec["features"].axes, rows.spec["mask"].axes) == (("feature",), ())
    images = open_hdf5(recorded / "fuel-files/layouts.hdf5").spec["images"]
    assert (images.shape, images.axes) == ((None, None), ("height", "width"))


def test_a_split_has_only_its_available_sources(recorded):
    path = recorded / "fuel-files/layouts.hdf5"
    assert available_splits(path) == ("test", "train", "unlabeled")
    assert available_splits(path, sources=["features", "targets"]) == ("test", "train")
    with pytest.raises(KeyError, match=r"no source 'targets' in split 'unlabeled'"):
        open_hdf5(path, "unlabeled", sources=["features", "targets"])


def test_repeated_ragged_rows_share_no_memory(recorded):
    first, second = open_hdf5(recorded / "fuel-files/layouts.hdf5").read([2, 2])["images"]
    assert not np.shares_memory(first, second)
    assert_fresh(first)


def test_ragged_rows_of_one_length_are_still_a_ragged_batch(tmp_path):
    with h5py.File(tmp_path / "ragged.h5", "w") as file:
        rows = file.create_dataset("features", (3,), h5py.vlen_dtype("i2"))
        rows[0], rows[1] = [1, 2], [3, 4]
    dataset = open_hdf5(tmp_path / "ragged.h5")
    assert [row.tolist() for row in dataset.read([1, 0])["features"]] == [[3, 4], [1, 2]]
    assert [row.dtype for row in dataset.read([2, 0])["features"]] == ["i2", "i2"]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("listed", [1, 4, 9]),
        (["c", "a"], [0, 1, 2, 8, 9]),
        (["b", "a"], [0, 1, 2, 3, 4]),
        (["listed", "a"], [0, 1, 2, 4, 9]),
        (["a", "a"], [0, 1, 2]),
        (["none", "c"], [8, 9]),
        ("none", []),
    ],
)
@pytest.mark.parametrize("chunks", [None, True])
def test_splits_give_the_sorted_union_of_their_rows(tmp_path, asked, expected, chunks):
    splits = {"a": (0, 3), "b": (2, 5), "c": (8, 10), "listed": [9, 1, 4], "none": (0, 0)}
    dataset = open_hdf5(write_fuel(tmp_path / "f.h5", ARRAYS, splits, chunks=chunks), asked)
    assert numbers(dataset.whole("features")) == dataset.whole("targets").tolist() == expected


def test_a_split_spelled_val_is_the_valid_split(tmp_path):
    path = write_fuel(tmp_path / "f.h5", ARRAYS, {"train": (0, 9), "val": (9, 12)})
    assert available_splits(path) == ("train", "valid")
    assert len(open_hdf5(path, "val")) == len(open_hdf5(path, "valid")) == 3


def test_renamed_and_undeclared_arrays_keep_the_splits(tmp_path):
    path = write_fuel(tmp_path / "f.h5", ARRAYS, {"train": (0, 9), "test": (9, 12)})
    with h5py.File(path, "r+") as file:
        file["later/labels"] = np.arange(12) * 10
    dataset = open_hdf5(path, "test", sources={"x": "/features", "targets": "later/labels"})
    assert numbers(dataset.whole("x")) == [9, 10, 11]
    assert dataset.whole("targets").tolist() == [90, 100, 110]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ((5, 13), "rows 5 to 12.*has 12"),
        ([3, 12], "has 12"),
        ([-1, 3], "-1"),
        ((5, 2), "backwards"),
    ],
)
def test_a_split_outside_its_arrays_is_refused(tmp_path, rows, cause):
    with pytest.raises(ValueError, match=cause):
        open_hdf5(write_fuel(tmp_path / "f.h5", ARRAYS, {"train": rows}))


def test_an_unknown_split_or_source_lists_the_known_ones(recorded):
    path = recorded / "fuel-files/rows.hdf5"
    with pytest.raises(KeyError, match=r"no split 'trian'.*Did you mean 'train'"):
        open_hdf5(path, "trian")
    with pytest.raises(KeyError, match=r"'masks'.*Did you mean 'mask'"):
        open_hdf5(path, sources=["masks"])


def test_what_the_writer_adds_comes_back(tmp_path):
    targets = np.array([[1, 0], [0, 1]])
    spec = {"targets": Spec((2,), targets.dtype, class_names=["cat", "dög"])}
    splits = {"train": Split(2, spec, [{"targets": targets}])}
    write_hdf5(tmp_path / "f.h5", splits, label_column=1)
    dataset = open_hdf5(tmp_path / "f.h5")
    assert (dataset.spec, dataset.label_column) == (spec, 1)


def test_a_newer_format_is_refused(tmp_path):
    path = write_fuel(tmp_path / "f.h5", ARRAYS, {"train": (0, 12)})
    with h5py.File(path, "r+") as file:
        file.attrs[VERSION] = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match=f"format version {FORMAT_VERSION + 1}.*upgrade"):
        open_hdf5(path)
