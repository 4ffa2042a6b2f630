import h5py
import numpy as np
import pytest
import scipy.sparse

from streams.formats.entries import AmbiguousFileError
from streams.formats.hdf5.store import open_hdf5
from tests.formats.hdf5.helpers import assert_fresh, numbered

DENSE = numbered(12, 5) * (np.random.default_rng(0).random((12, 5)) < 0.4)
CODES = np.array([0, 1, -1] * 4, "i1")


def element(file, path, encoding, arrays, **storage):
    group = file.create_group(path)
    group.attrs["encoding-type"] = encoding
    for name, array in arrays.items():
        group.create_dataset(name, data=array, **storage)
    return group


def write_h5ad(path, columns=("cell_type",), matrix=None, **storage):
    matrix = scipy.sparse.csr_matrix(DENSE) if matrix is None else matrix
    with h5py.File(path, "w") as file:
        file.attrs["encoding-type"] = "anndata"
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
        element(file, "X", f"{matrix.format}_matrix", parts, **storage).attrs["shape"] = (12, 5)
        element(file, "obs", "dataframe", {"_index": ["cell"] * 12}).attrs["_index"] = "_index"
        for column in columns:
            element(
                file, f"obs/{column}", "categorical", {"codes": CODES, "categories": ["B", "T"]}
            )
        file["layers/counts"], file["obsm/X_pca"] = DENSE * 2, DENSE[:, :2]
    return path


@pytest.mark.parametrize("budget", ["0", "64"])
@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize("rows", [[5, 0, 5, 11], []])
def test_sparse_rows_come_dense(tmp_path, monkeypatch, budget, storage, rows):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    batch = open_hdf5(write_h5ad(tmp_path / "a.h5ad", **storage)).read(rows)
    np.testing.assert_array_equal(batch["features"], DENSE[rows], strict=True)
    assert_fresh(batch["features"])


def test_entries_for_one_place_add_up_as_in_scipy(tmp_path):
    matrix = scipy.sparse.csr_matrix(([1, 2, 4], [3, 0, 3], [0] + [3] * 12), shape=(12, 5))
    dataset = open_hdf5(write_h5ad(tmp_path / "a.h5ad", matrix=matrix))
    np.testing.assert_array_equal(dataset.whole("features"), matrix.toarray())


def test_categories_are_the_class_names_of_their_codes(tmp_path):
    dataset = open_hdf5(write_h5ad(tmp_path / "a.h5ad"))
    assert dataset.spec["targets"].class_names == ("B", "T")
    np.testing.assert_array_equal(dataset.whole("targets"), CODES)


@pytest.mark.parametrize("columns", [["batch"], ["cell_type", "louvain"]])
def test_a_column_is_never_guessed(tmp_path, columns):
    path = write_h5ad(tmp_path / "a.h5ad", columns)
    with pytest.raises(AmbiguousFileError, match=f"'layers/counts'.*'obs/{columns[-1]}'") as caught:
        open_hdf5(path)
    assert open_hdf5(path, sources=caught.value.sources).sources == ("features", "targets")
    assert open_hdf5(path, sources=["features"]).sources == ("features",)


def test_layers_and_embeddings_can_be_the_features(tmp_path):
    sources = {"features": "layers/counts", "pca": "obsm/X_pca"}
    batch = open_hdf5(write_h5ad(tmp_path / "a.h5ad"), sources=sources).read([3])
    np.testing.assert_array_equal(batch["features"], DENSE[[3]] * 2)
    np.testing.assert_array_equal(batch["pca"], DENSE[[3], :2])


@pytest.mark.parametrize(
    ("encoding", "values", "expected"),
    [("integer", np.full(12, 200, "u1"), [200, -1]), ("string-array", ["B"] * 12, ["B", ""])],
)
def test_a_missing_value_is_no_label(tmp_path, encoding, values, expected):
    with h5py.File(write_h5ad(tmp_path / "a.h5ad"), "r+") as file:
        element(file, "obs/label", f"nullable-{encoding}", {"values": values, "mask": CODES < 0})
    assert open_hdf5(tmp_path / "a.h5ad").read([0, 2])["targets"].tolist() == expected


def test_categories_of_older_files_are_found(tmp_path):
    with h5py.File(tmp_path / "0.7.h5ad", "w") as file:
        file["X"], file["var/_index"], file["obs/label"] = DENSE, [0], CODES
        file["obs/__categories/label"] = ["B", "T"]
        file["obs/label"].attrs["categories"] = file["obs/__categories/label"].ref
    with h5py.File(tmp_path / "0.6.h5ad", "w") as file:
        file["X"], file["var"], file["uns/label_categories"] = DENSE, [0], ["B", "T"]
        file["obs"] = np.rec.fromarrays([CODES], names=["label"])
    for name in ("0.7.h5ad", "0.6.h5ad"):
        assert open_hdf5(tmp_path / name).spec["targets"].class_names == ("B", "T")


@pytest.mark.parametrize("part", ["indices", "indptr"])
@pytest.mark.parametrize("value", [-1, 999])
def test_a_sparse_matrix_that_points_outside_itself_is_damaged(tmp_path, part, value):
    with h5py.File(write_h5ad(tmp_path / "a.h5ad"), "r+") as file:
        file["X"][part][4] = value
    with pytest.raises(OSError, match=f"damaged in row .*{part}"):
        open_hdf5(tmp_path / "a.h5ad").whole("features")
