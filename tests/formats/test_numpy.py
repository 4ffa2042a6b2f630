import io
import zipfile

import numpy as np
import pytest
import scipy.sparse

from streams.builders import convert
from streams.opening import available_splits
from tests.builders.helpers import class_names, everything, peak_bytes, provenance

X = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
Y = np.array([0, 1, -1, 1])


@pytest.fixture
def converted(tmp_path):
    def converted(options=(), save=np.savez, **arrays):
        save(tmp_path / "in.npz", **arrays)
        return convert(tmp_path / "in.npz", tmp_path / "out.hdf5", **dict(options))

    return converted


def header(shape, dtype="|u1"):
    file = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


@pytest.mark.parametrize("names", ["features targets", "X y", "Images Labels", "pixels label"])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_usual_names_become_features_and_targets(converted, names, save):
    rows = everything(converted(save=save, **dict(zip(names.split(), [X, Y], strict=True))))
    np.testing.assert_array_equal(rows["features"], X, strict=True)
    np.testing.assert_array_equal(rows["targets"], Y, strict=True)


def test_names_give_the_splits(converted):
    path = converted(
        x_train=X,
        y_train=Y,
        val_images=X[1:],
        val_labels=Y[1:],
        Xtest=X[2:],
        ytest=Y[2:],
        x_unlabeled=X[3:],
    )
    assert available_splits(path) == ("train", "valid", "test", "unlabeled")
    for start, split in enumerate(available_splits(path)):
        np.testing.assert_array_equal(everything(path, split)["features"], X[start:])
    assert everything(path, "unlabeled").keys() == {"features"}


def test_other_arrays_are_sources_class_names_or_left_out_with_a_warning(converted):
    with pytest.warns(UserWarning, match="'mean' in .* is left out"):
        path = converted(X=X, y=Y, mask=X > 5, mean=X[0], classes=["cat", "dog"])
    assert everything(path).keys() == {"features", "targets", "mask"}
    assert class_names(path) == ["cat", "dog"]


def test_class_names_are_not_attached_to_labels_that_count_from_one(converted):
    with pytest.warns(UserWarning, match="'classes'"):
        assert class_names(converted(X=X, y=[1, 2, 2, 1], classes=["cat", "dog"])) == []


def test_unnamed_arrays_are_refused_until_they_are_named(converted):
    with pytest.raises(ValueError, match=r"'arr_0' \(4, 2, 3\) float32.* --features ARRAY"):
        converted(arr_0=X, arr_1=Y)
    path = converted({"target": "arr_1"}, arr_0=X, arr_1=Y)
    assert everything(path)["targets"].tolist() == Y.tolist()
    assert provenance(path)["options"]["target"] == "arr_1"


def test_naming_the_array_of_one_split_settles_the_others(converted):
    arrays = {"x_train": X, "data_train": -X, "x_test": X[:1], "data_test": -X[:1]}
    with pytest.raises(ValueError, match="'x_train', 'data_train' could each be the features"):
        converted(**arrays)
    path = converted({"features": "data_train"}, **arrays)
    np.testing.assert_array_equal(everything(path, "test")["features"], -X[:1])


@pytest.mark.parametrize(
    "array", [X, np.asfortranarray(X), X.astype(">i2"), X > 5], ids=["C", "Fortran", "big", "bool"]
)
def test_rows_are_the_same_in_every_layout_of_npy_and_npz(tmp_path, converted, array):
    np.save(tmp_path / "x.npy", array)
    np.save(tmp_path / "y.npy", ["a", "ü", "b", "a"])
    path = convert(tmp_path / "x.npy", tmp_path / "npy.hdf5", target=str(tmp_path / "y.npy"))
    np.testing.assert_array_equal(everything(path)["features"], array)
    np.testing.assert_array_equal(everything(converted(X=array))["features"], array)
    assert len(provenance(path)["inputs"]) == 2


def test_the_fields_of_a_structured_array_are_its_sources(tmp_path):
    table = np.zeros(4, [("image", "f4", (2, 3)), ("label", "i1")])
    table["image"], table["label"] = X, Y
    np.save(tmp_path / "in.npy", table)
    rows = everything(convert(tmp_path / "in.npy", tmp_path / "out"))
    np.testing.assert_array_equal(rows["features"], X)
    np.testing.assert_array_equal(rows["targets"], Y)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": X, "y": Y[:3]}, "4 rows, but 'y' .* has 3"),
        ({"X": X, "y": Y.astype(object)}, r"'y' .* pickled Python objects.*astype\(str\)"),
        ({"X": X[:0]}, "no rows"),
        ({"X": np.zeros(4, "M8[s]")}, "datetime64"),
        ({}, "no arrays"),
    ],
)
def test_arrays_that_are_no_dataset_are_refused(converted, arrays, message):
    with pytest.raises(ValueError, match=message):
        converted(**arrays)


def test_a_sparse_matrix_is_not_read_as_its_nonzero_values(tmp_path):
    scipy.sparse.save_npz(tmp_path / "in.npz", scipy.sparse.csr_matrix(X[0]))
    with pytest.raises(ValueError, match="sparse"):
        convert(tmp_path / "in.npz", tmp_path / "out")


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (header((10**9, 10**6)) + bytes(10), "declares .* but holds 10"),
        (header((10**15, 0)), "no rows of values"),
        (header((-2, -5)) + bytes(10), "cut off or damaged"),
        (b"version https://git-lfs.github.com/spec/v1", "not a NumPy array"),
        (b"", "not a NumPy array"),
    ],
    ids=range(5),
)
def test_a_header_is_not_believed_beyond_the_file(tmp_path, suffix, data, message):
    (tmp_path / "in.npy").write_bytes(data)
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        archive.writestr("X.npy", data)
    with pytest.raises(ValueError, match=message):
        convert(tmp_path / f"in{suffix}", tmp_path / "out")


@pytest.mark.parametrize("spoil", [lambda d: d[:-30], lambda d: d[:9000] + b"?" + d[9001:]])
def test_a_damaged_npz_is_named(tmp_path, spoil):
    np.savez(tmp_path / "in.npz", X=np.zeros((100, 100)))
    (tmp_path / "in.npz").write_bytes(spoil((tmp_path / "in.npz").read_bytes()))
    with pytest.raises(ValueError, match=r"in\.npz is cut off or damaged"):
        convert(tmp_path / "in.npz", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_is_never_held_whole(tmp_path, order):
    np.savez(tmp_path / "in.npz", X=np.zeros((12_000, 4096), np.uint8, order), y=np.arange(12_000))
    assert peak_bytes(lambda: convert(tmp_path / "in.npz", tmp_path / "out")) < 24 << 20
    assert everything(tmp_path / "out")["targets"].tolist() == list(range(12_000))


def test_a_further_array_of_objects_or_dates_is_left_out(converted):
    paths, days = np.array(list("abcd"), object), np.arange(4).astype("M8[D]")
    with pytest.warns(UserWarning, match="'paths', 'days' .* left out"):
        path = converted(X=X, y=Y, paths=paths, days=days)
    assert everything(path).keys() == {"features", "targets"}


def test_a_file_of_labels_goes_with_the_training_split(converted, tmp_path):
    np.save(tmp_path / "y.npy", Y)
    path = converted({"target": str(tmp_path / "y.npy")}, X_train=X, X_test=X[:2])
    np.testing.assert_array_equal(everything(path)["targets"], Y)


@pytest.mark.parametrize("as_target", [False, True])
def test_an_array_past_the_limit_is_refused_before_it_is_hashed(tmp_path, monkeypatch, as_target):
    monkeypatch.setattr("streams.formats.blocks.md5", lambda stream: pytest.fail("It was hashed."))
    np.save(tmp_path / "x.npy", [[1]])
    np.lib.format.open_memmap(tmp_path / "wide.npy", "w+", np.uint8, (1, (1 << 30) + 1))
    name, target = ("x.npy", str(tmp_path / "wide.npy")) if as_target else ("wide.npy", None)
    with pytest.raises(ValueError, match="the limit is 1,073,741,824"):
        convert(tmp_path / name, tmp_path / "out", target=target)
