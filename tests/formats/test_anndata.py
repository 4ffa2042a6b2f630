"""AnnData as an object and as a Zarr store gives what its `.h5ad` file does."""

import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import streams
from streams import open_dataset

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning:(anndata|zarr)", "ignore:zarr v3 autosharding"
)

DENSE = np.where(np.arange(60).reshape(12, 5) % 3, 0, np.arange(60).reshape(12, 5)).astype("f4")
ROWS = [5, 1, 5, 0]
FORMS = [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_array]


def cells(form=np.asarray, **obs):
    columns = obs or {
        "labels": pd.Categorical(["T", "B", None] * 4, ["T", "NK", "B"]),
        "donor": ["d10", "d2", None] * 4,
        "well": [f"w{n}" for n in range(12)],
        "age": pd.array([3, None, 5] * 4, "UInt8"),
        "alive": pd.array([True, None, False] * 4, "boolean"),
        "depth": np.arange(12.0),
    }
    frame = pd.DataFrame(columns, index=pd.Index([f"c{n}" for n in range(12)], name="barcode"))
    adata = anndata.AnnData(form(DENSE), frame, pd.DataFrame(index=list("vwxyz")))
    adata.raw = anndata.AnnData(form(np.tile(DENSE, 2)), var=pd.DataFrame(index=list("qrstuvwxyz")))
    adata.layers["counts"], adata.obsm["X_pca"] = form(DENSE * 2), DENSE[:, :2] + 1
    adata.obsm["protein"] = pd.DataFrame({"CD4": DENSE[:, 3]}, index=frame.index)
    adata.uns["note"] = {"version": 1, "colors": ["red", "blue"]}
    return adata


def h5ad(adata, folder):
    adata.copy().write_h5ad(folder / "a.h5ad")
    return folder / "a.h5ad"


def zarr_store(adata, folder, version=2):
    if version == 3 and not hasattr(anndata.settings, "zarr_write_format"):
        pytest.skip("needs zarr 3")
    with anndata.settings.override(**{"zarr_write_format": 3} if version == 3 else {}):
        adata.copy().write_zarr(folder / "a.zarr")
    return folder / "a.zarr"


WAYS = {
    "object": lambda adata, folder: adata,
    "backed": lambda adata, folder: anndata.read_h5ad(h5ad(adata, folder), backed="r"),
    "zarr 2": zarr_store,
    "zarr 3": lambda adata, folder: zarr_store(adata, folder, 3),
}
SOURCES = {
    "features": "X",
    **{name: f"obs/{name}" for name in ("labels", "donor", "well", "age", "alive", "depth")},
    **{"raw": "raw/X", "counts": "layers/counts", "pca": "obsm/X_pca"},
    "table": ["obsm/protein/CD4", "obs/depth"],
}


def contents(given, **options):
    dataset = open_dataset(given, **options)
    rows = {source: values.tolist() for source, values in dataset.read(ROWS).items()}
    return dataset.spec, list(dataset.names), rows


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("way", WAYS)
def test_every_path_gives_what_the_h5ad_file_does(tmp_path, way, form):
    expected = contents(h5ad(cells(form), tmp_path), sources=SOURCES)
    given = WAYS[way](cells(form), tmp_path)
    assert contents(given, sources=SOURCES) == expected
    spec, names, rows = contents(given)
    assert rows == {"features": DENSE[ROWS].tolist(), "targets": [-1, 2, -1, 0]}
    assert (spec["features"].columns, names[11]) == (tuple("vwxyz"), "c11")
    assert open_dataset(given, names="well").names[3] == "w3"


@pytest.mark.parametrize("way", WAYS)
def test_a_doubt_about_the_labels_is_worded_as_for_the_file(tmp_path, way):
    adata = cells(cell_type=["T", "B"] * 6, batch=pd.Categorical([1, 2] * 6))
    messages = []
    for given in (h5ad(adata, tmp_path), WAYS[way](adata, tmp_path)):
        with pytest.raises(ValueError, match="'targets': 'obs/cell_type'") as caught:
            open_dataset(given)
        messages.append(str(caught.value).partition(" is ambiguous")[2])
    assert messages[0] == messages[1]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("way", ["object", "backed"])
@pytest.mark.parametrize(
    "index",
    [np.s_[2:9, :], np.s_[np.arange(12) % 3 > 0, ["z", "v"]], np.s_[[9, 3, 1, 0, 8, 4], 1:4]],
)
def test_a_view_gives_its_own_cells_and_genes_and_stays_a_view(tmp_path, way, form, index):
    view = WAYS[way](cells(form), tmp_path)[index]
    sources = {name: SOURCES[name] for name in ("features", "labels", "raw", "counts", "table")}
    assert contents(view, sources=sources) == contents(cells(form)[index].copy(), sources=sources)
    assert view.is_view


def test_the_object_is_neither_changed_nor_copied():
    adata = cells()
    dataset = open_dataset(adata[3:], sources=SOURCES)
    assert adata.obs["donor"].dtype != "category"
    adata.X[3, 0] = 7
    assert dataset.read([0])["features"][0, 0] == 7


def test_a_backed_object_has_its_own_names_and_labels_over_the_files(tmp_path):
    adata = WAYS["backed"](cells(scipy.sparse.csr_matrix), tmp_path)
    adata.var_names, adata.obs["labels"] = list("ABCDE"), pd.Categorical(["x", "y"] * 6)
    spec, _, rows = contents(adata)
    assert (spec["features"].columns, rows["targets"]) == (tuple("ABCDE"), [1, 1, 1, 0])


@pytest.mark.parametrize("way", WAYS)
def test_a_loader_pickles(tmp_path, way):
    data = streams.semi_supervised(WAYS[way](cells(), tmp_path), labeled=4, batch_size=4)
    copy = pickle.loads(pickle.dumps(data.train))
    assert str(next(iter(copy))) == str(next(iter(data.train)))


def test_a_list_matches_genes_and_classes_and_may_hold_cells_without_labels(tmp_path):
    query = cells(scipy.sparse.csr_matrix, batch=["a", "b"] * 6)[:, ["z", "v", "w"]]
    other = cells(labels=["B", "Mono"] * 6)
    dataset = open_dataset([cells(), query, zarr_store(other, tmp_path)], join="inner")
    batch = dataset.read([1, 13, 24, 25])
    assert batch["features"].tolist() == DENSE[[1, 1, 0, 1]][:, [0, 1, 4]].tolist()
    names = (*dataset.spec["targets"].class_names, None)
    assert [names[code] for code in batch["targets"]] == ["B", None, "B", "Mono"]


def test_a_sparse_store_that_lacks_a_chunk_gives_a_warning(tmp_path):
    path = zarr_store(cells(scipy.sparse.csr_matrix), tmp_path)
    next((path / "X" / "data").rglob("0")).unlink()
    with pytest.warns(UserWarning, match="'X/data' in .* lacks chunks"):
        open_dataset(path)
