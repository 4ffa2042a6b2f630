import h5py
import numpy as np
import pytest

from streams.formats.hdf5.store import open_hdf5
from tests.formats.hdf5.helpers import assert_fresh, numbered, write_matlab

ROWS = [5, 1, 5, 3]


@pytest.mark.parametrize("budget", ["0", "64"])
@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}, {"compression": "lzf"}])
@pytest.mark.parametrize("last", [False, True], ids=["examples first", "examples last"])
@pytest.mark.parametrize("shape", [(4,), (10,), (2, 3, 4)])
def test_rows_are_as_matlab_shows_them(tmp_path, monkeypatch, budget, storage, last, shape):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    features = numbered(10, *shape)
    arrays = {"X": features, "y": numbered(10, 1)}
    if last:
        arrays = {name: np.moveaxis(array, 0, -1) for name, array in arrays.items()}
    dataset = open_hdf5(write_matlab(tmp_path / "data.mat", arrays, **storage))
    batch = dataset.read(ROWS)
    assert (len(dataset), dataset.spec["features"].shape) == (10, shape)
    np.testing.assert_array_equal(batch["features"], features[ROWS])
    assert batch["targets"].tolist() == [[row] for row in ROWS]
    assert_fresh(batch["features"])


def test_the_length_of_the_labels_finds_the_examples_of_a_stack_of_images(tmp_path):
    images = numbered(10, 2, 3)
    arrays = {"images": np.moveaxis(images, 0, -1), "labels": numbered(10, 1), "scale": [[2]]}
    dataset = open_hdf5(write_matlab(tmp_path / "data.mat", arrays))
    assert dataset.sources == ("features", "targets")
    np.testing.assert_array_equal(dataset.whole("features"), images)


def test_images_and_masks_need_their_axis_stated(tmp_path):
    arrays = {"images": np.zeros((4, 5, 3, 7)), "labels": np.zeros((4, 5, 7))}
    path = write_matlab(tmp_path / "data.mat", arrays)
    with pytest.raises(ValueError, match=r"ambiguous.*\(4, 5, 3, 7\).*row_axis='last'"):
        open_hdf5(path)
    assert open_hdf5(path, row_axis="last").whole("features").shape == (7, 4, 5, 3)
    assert open_hdf5(path, row_axis="first").whole("targets").shape == (4, 5, 7)


def test_a_table_without_labels_has_an_example_in_each_row(tmp_path):
    dataset = open_hdf5(write_matlab(tmp_path / "data.mat", {"X": numbered(10, 4)}))
    np.testing.assert_array_equal(dataset.whole("features"), numbered(10, 4))


def test_a_cell_array_is_named_as_the_cause(tmp_path):
    path = write_matlab(tmp_path / "data.mat", {"X": numbered(2, 4), "#refs#/a": [[1]]})
    with h5py.File(path, "r+") as file:
        cells = file.create_dataset("y", data=[[file["#refs#/a"].ref] * 2], dtype=h5py.ref_dtype)
        cells.attrs["MATLAB_class"] = np.bytes_("cell")
    with pytest.raises(ValueError, match=r"'y'.*MATLAB cell"):
        open_hdf5(path)


def test_the_header_alone_marks_a_file_as_matlabs(tmp_path):
    path = write_matlab(tmp_path / "data.mat", {"X": numbered(10, 4), "y": numbered(10, 1)})
    with h5py.File(path, "r+") as file:
        for array in file.values():
            del array.attrs["MATLAB_class"]
    np.testing.assert_array_equal(open_hdf5(path).whole("features"), numbered(10, 4))


@pytest.mark.parametrize("turned", [np.asarray, np.transpose])
def test_splits_that_allow_either_axis_follow_the_training_split(tmp_path, turned):
    rows = {"X": numbered(10, 4), "Xtest": numbered(4, 4), "Xunlabeled": numbered(30, 4)}
    labels = {"y": np.zeros((10, 1)), "ytest": np.zeros((4, 1))}
    path = write_matlab(tmp_path / "a.mat", {n: turned(x) for n, x in rows.items()} | labels)
    for split in ("test", "unlabeled"):
        np.testing.assert_array_equal(open_hdf5(path, split).whole("features"), rows[f"X{split}"])


@pytest.mark.parametrize("labels", [(8, 1), (1, 8), (8, 5), (5, 8)])
@pytest.mark.parametrize("shape", [(8, 8, 3), (8, 8)])
def test_a_stack_as_long_as_its_images_are_high_needs_its_axis_stated(tmp_path, shape, labels):
    images = numbered(8, *shape)
    path = write_matlab(tmp_path / "a.mat", {"X": np.moveaxis(images, 0, -1), "y": np.ones(labels)})
    with pytest.raises(ValueError, match="row_axis='last'"):
        open_hdf5(path)
    np.testing.assert_array_equal(open_hdf5(path, row_axis="last").whole("features"), images)


def test_such_a_stack_follows_the_training_split(tmp_path):
    rows = {"Xtrain": numbered(20, 8, 8), "Xtest": numbered(8, 8, 8)}
    arrays = {name: np.moveaxis(images, 0, -1) for name, images in rows.items()}
    path = write_matlab(
        tmp_path / "a.mat", arrays | {"ytrain": np.ones((20, 1)), "ytest": np.ones((8, 1))}
    )
    np.testing.assert_array_equal(open_hdf5(path, "test").whole("features"), rows["Xtest"])


def test_the_labels_tell_the_axes_even_where_they_are_not_asked_for(tmp_path):
    path = write_matlab(tmp_path / "data.mat", {"X": numbered(10, 4).T, "y": numbered(10, 1)})
    features = open_hdf5(path, sources=["features"]).whole("features")
    np.testing.assert_array_equal(features, numbered(10, 4))
