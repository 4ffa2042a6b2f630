"""MATLAB files before v7.3, as SciPy writes them and as MATLAB wrote those that SciPy ships."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import streams
from streams import open_dataset
from streams.formats import blocks

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(60.0).reshape(12, 5)
Y = np.arange(12) % 3
ROWS = [5, 1, 5, 11, 0]
MATLABS_OWN = Path(scipy.io.matlab.__file__).parent / "tests" / "data"


@pytest.fixture
def saved(tmp_path):
    def save(options=None, **variables):
        scipy.io.savemat(tmp_path / "a.mat", variables, **options or {})
        return tmp_path / "a.mat"

    return save


def features(dataset, rows=ROWS):
    return dataset.read(rows)["features"].tolist()


def cells(*values):
    return np.array(values, object)


@pytest.mark.parametrize("options", [{}, {"do_compression": True}, {"format": "4"}])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("y", [Y[:, None], Y[None]])
@pytest.mark.parametrize("x", [X, X.T])
def test_the_labels_tell_where_the_examples_lie(saved, options, form, x, y):
    path = saved(options, X=form(x), y=y)
    assert features(open_dataset(path)) == X[ROWS].tolist()
    assert features(open_dataset(path, sources=["features"])) == X[ROWS].tolist()
    assert open_dataset(path).read(ROWS)["targets"].tolist() == Y[ROWS, None].tolist()


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
def test_svhns_images_come_as_matlab_shows_them(saved, monkeypatch, is_large, compressed):
    images = np.random.default_rng(0).integers(0, 256, (5, 7, 3, 13), "u1")
    path = saved({"do_compression": compressed}, X=images, y=np.arange(13)[:, None] % 10 + 1)
    if is_large:
        monkeypatch.setattr(blocks, "_ALWAYS_ROOM", 500)
        monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    assert features(open_dataset(path)) == np.moveaxis(images, -1, 0)[ROWS].tolist()


def test_a_variable_over_the_budget_is_not_loaded(saved, monkeypatch):
    path = saved({"do_compression": True}, X=np.zeros((3000, 1000)), y=np.zeros(3000))
    monkeypatch.setenv("STREAMS_MEMORY_MB", "20")
    with pytest.raises(ValueError, match=r"'X' in .* read whole, which takes 22 MB.*STREAMS_MEM"):
        open_dataset(path)
    assert len(open_dataset(path, sources=["targets"])) == 3000


def test_only_the_wanted_variables_are_loaded_and_once(saved, monkeypatch):
    path, loaded, load = saved(X=X, y=Y, weights=np.ones((7, 7))), [], scipy.io.loadmat
    monkeypatch.setattr(
        scipy.io, "loadmat", lambda f, **k: loaded.extend(k["variable_names"]) or load(f, **k)
    )
    dataset = open_dataset(path)
    streams.select(dataset, labeled=6)
    assert loaded == ["y"]
    for _ in range(3):
        dataset.read(ROWS)
    assert loaded == ["y", "X"]


def test_a_cube_needs_row_axis_and_other_splits_follow_the_training_one(saved):
    cube = np.arange(48.0).reshape(4, 3, 4)
    with pytest.raises(ValueError, match="row_axis='first'"):
        open_dataset(saved(X=cube, y=np.arange(4)))
    assert features(open_dataset(saved(X=cube), row_axis="last"), [1]) == [cube[..., 1].tolist()]
    with pytest.raises(ValueError, match="is no axis"):
        open_dataset(saved(X=cube), row_axis=0)
    path = saved(X_train=X.T, y_train=Y[:, None], X_test=X[:5].T, y_test=Y[:5, None])
    assert features(open_dataset(path, "test"), [1]) == [X[1].tolist()]


def test_cells_of_text_and_matrices_of_characters_are_labels_and_names(saved):
    kinds, ids = ["setosa", "", "virginica"] * 4, [f"r{n}" for n in range(12)]
    path = saved(meas=X.T, labels=cells(*kinds), id=ids, var_names=cells(*"vwxyz"), note="Iris")
    dataset = open_dataset(path, sources={"features": "meas", "targets": "labels"}, names="id")
    assert (features(dataset), dataset.whole("targets").tolist()) == (X[ROWS].tolist(), kinds)
    assert (dataset.names, dataset.spec["features"].columns) == (ids, tuple("vwxyz"))


@pytest.mark.parametrize(("y", "names"), [(Y, ("a", "b", "c")), (Y + 1, ()), (Y % 2 + 1, ())])
@pytest.mark.parametrize("oned_as", ["row", "column"])
def test_labels_that_may_count_from_one_get_no_class_names(saved, y, names, oned_as):
    path = saved({"oned_as": oned_as}, X=X, y=y, class_names=cells("a", "b", "c"))
    assert open_dataset(path).spec["targets"].class_names == names


def test_structs_are_groups_as_in_emnist(saved):
    train, test = {"images": X, "labels": Y[:, None]}, {"images": X[:3] + 1, "labels": Y[:3, None]}
    path = saved(dataset={"train": train, "test": test, "mapping": np.ones((3, 2))})
    assert features(open_dataset(path)) == X[ROWS].tolist()
    assert features(open_dataset(path, "test"), [2]) == [(X[2] + 1).tolist()]


def test_cells_of_matrices_are_refused_by_name(saved):
    views = np.empty(2, object)
    views[:] = X, X[:, :2]
    with pytest.raises(ValueError, match=r"'X' in .*a\.mat is a cell array, and no list of text"):
        open_dataset(saved(X=views, y=Y))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kept", [20, 140, 400, -9])
def test_a_cut_off_file_is_refused_when_it_opens(saved, compressed, kept):
    path = saved({"do_compression": compressed}, y=Y, X=np.random.default_rng(0).random((12, 5)))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"a\.mat is cut off"):
        open_dataset(path)


@pytest.mark.skipif(not MATLABS_OWN.is_dir(), reason="needs the test files of SciPy")
@pytest.mark.parametrize("version", ["6.1_SOL2", "7.4_GLNX86"])
@pytest.mark.parametrize(
    ("file", "path", "dtype"),
    [
        ("testmatrix", "testmatrix", "f8"),
        ("test3dmatrix", "test3dmatrix", "f8"),
        ("testsparse", "testsparse", "f8"),
        ("testsparsecomplex", "testsparsecomplex", "c16"),
        ("teststruct", "teststruct/complexfield", "c16"),
        ("teststructnest", "teststructnest/one", "f8"),
    ],
)
def test_matlabs_own_files_keep_their_classes(version, file, path, dtype):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*spmatrix")
        value = scipy.io.loadmat(own := MATLABS_OWN / f"{file}_{version}.mat")[file]
    value = value[0, 0][path.partition("/")[2]].reshape(-1, 1) if "/" in path else value
    rows = open_dataset(own, sources={"features": path}, row_axis="first").whole("features")
    assert rows.dtype == dtype
    assert rows.tolist() == (value.toarray() if scipy.sparse.issparse(value) else value).tolist()
