"""Sparse matrices in HDF5 files: AnnData's in lists, Cell Ranger's, MATLAB's and SciPy's."""

import pickle
import tracemalloc
import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import streams
from streams.cli import main
from streams.datasets.repeats import made_unique
from streams.formats.entries import AmbiguousFileError
from streams.formats.hdf5.readers.decoded import DecodedColumn
from tests.formats.hdf5.helpers import assert_fresh, flip_a_bit, write, write_cells, write_matlab

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RANDOM = np.random.default_rng(0)
COUNTS = (RANDOM.integers(1, 9, (30, 6)) * (RANDOM.random((30, 6)) < 0.5)).astype(np.float32)
SYMBOLS = ["CD4", "TBCE", "CD8A", "TBCE", "MS4A1", "NKG7"]
GENES = ["CD4", "TBCE", "CD8A", "TBCE-1", "MS4A1", "NKG7"]
BARCODES = [f"AC{number}-1" for number in range(30)]
TYPES = np.array(["B", "T", "NK"] * 10)
ROWS = [29, 3, 3, 14, 0, 21]


def cells(rows=slice(None), order=range(6), form="csr", labeled=True, genes=GENES, names=None):
    values = COUNTS[rows][:, order]
    obs = {"cell_type": pd.Categorical(TYPES[rows])} if labeled else {}
    return anndata.AnnData(
        scipy.sparse.csr_matrix(values).asformat(form) if form != "dense" else values,
        pd.DataFrame(obs, names or BARCODES[rows]),
        pd.DataFrame(index=[genes[place] for place in order]),
    )


def saved(path, data, **options):
    path.parent.mkdir(exist_ok=True)
    data.write_h5ad(path, **options)
    return path


def write_ranger(path, counts=COUNTS, symbols=SYMBOLS, types=None, genomes=()):
    """Write the layout that 10x Genomics documents: version 2 with `genomes`, and else 3."""
    matrix = scipy.sparse.csc_matrix(counts.T.astype(np.int32))
    arrays = {"data": matrix.data, "shape": np.int32(matrix.shape)}
    arrays |= {"indices": np.int64(matrix.indices), "indptr": np.int64(matrix.indptr)}
    arrays["barcodes"] = np.array(BARCODES, "S")
    names, ids = np.array(symbols, "S"), np.array([f"ENSG{n}" for n in range(len(symbols))], "S")
    if genomes:
        arrays |= {"gene_names": names, "genes": ids}
    else:
        arrays |= {"features/name": names, "features/id": ids}
        arrays["features/feature_type"] = np.array(types or ["Gene Expression"] * len(ids), "S")
    groups = genomes or ["matrix"]
    path.parent.mkdir(exist_ok=True)
    arrays = {f"{group}/{name}": array for group in groups for name, array in arrays.items()}
    return write(path, arrays, compression="gzip", shuffle=True)


def assert_rows(dataset, expected=COUNTS):
    batch = dataset.read(ROWS)["features"]
    np.testing.assert_array_equal(batch, expected[ROWS], strict=True)
    assert_fresh(batch)


@pytest.mark.parametrize("budget", ["0", "64"])
@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_files_of_any_form_and_order_of_genes_are_one_matrix(
    tmp_path, monkeypatch, budget, compression
):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    parts = [
        cells(slice(2)),
        cells(slice(2, 10), [5, 4, 3, 2, 1, 0], "csc"),
        cells(slice(10, 20), [1, 0, 2, 3, 5, 4], "dense"),
        cells(slice(20, 30), [2, 1, 0, 3, 4, 5], labeled=False),
    ]
    for number, part in enumerate(parts):
        saved(tmp_path / f"{number}.h5ad", part, compression=compression)
    dataset = streams.open_dataset(str(tmp_path / "*.h5ad"))
    for rows in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert_rows(rows)
    names = np.array([*dataset.spec["targets"].class_names, ""])
    assert names[dataset.whole("targets")].tolist() == [*TYPES[:20], *[""] * 10]
    assert dataset.spec["features"].columns == tuple(GENES)
    assert dataset.names == BARCODES
    assert ("disk cache" in dataset.storage("features")) == (budget == "0")


def test_files_objects_and_zarr_stores_are_one_matrix(tmp_path):
    warnings.filterwarnings("ignore", "Writing zarr v2")
    cells(slice(20, 30), [2, 1, 0, 3, 4, 5], "csc", labeled=False).write_zarr(tmp_path / "c.zarr")
    first = saved(tmp_path / "a.h5ad", cells(slice(10)), compression="gzip")
    dataset = streams.open_dataset(
        [first, cells(slice(10, 20), range(6)[::-1]), tmp_path / "c.zarr"]
    )
    for rows in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert_rows(rows)
    assert dataset.storage("features").startswith("sparse rows")
    assert dataset.names == BARCODES
    assert dataset.whole("targets")[20:].tolist() == [-1] * 10


@pytest.mark.parametrize("budget", ["0", "64"])
def test_spawned_workers_read_joined_rows(tmp_path, monkeypatch, budget):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    parts = [cells(slice(15)), cells(slice(15, 30), range(6)[::-1], "csc")]
    paths = [saved(tmp_path / f"{number}.h5ad", part) for number, part in enumerate(parts)]
    data = streams.semi_supervised(paths, labeled=6, with_rows=True, workers=1, processes="spawn")
    batch = next(iter(data.train))
    np.testing.assert_array_equal(batch["features_unlabeled"], COUNTS[batch["rows_unlabeled"]])


def test_repacked_files_stay_sparse_with_their_genes_and_barcodes(tmp_path):
    paths = [saved(tmp_path / "a.h5ad", cells(form="csc")), write_ranger(tmp_path / "b.h5")]
    assert main(["repack", *map(str, paths), "--output", str(tmp_path / "out.hdf5")]) == 0
    given, found = streams.open_dataset(paths), streams.open_dataset(tmp_path / "out.hdf5")
    assert (found.spec, found.names) == (given.spec, given.names)
    assert found.storage("features").startswith("sparse rows made dense for each batch; memory map")
    np.testing.assert_array_equal(found.whole("features"), np.tile(COUNTS, (2, 1)))


def test_an_inner_join_keeps_the_shared_genes(tmp_path):
    paths = [
        saved(tmp_path / "a.h5ad", cells(slice(15), [0, 1, 2, 3, 5])),
        saved(tmp_path / "b.h5ad", cells(slice(15, 30), [5, 4, 3, 0])),
    ]
    with pytest.raises(ValueError, match="join='inner'"):
        streams.open_dataset(paths)
    assert_rows(streams.open_dataset(paths, join="inner"), COUNTS[:, [0, 3, 5]].copy())


def test_opening_and_selecting_decode_no_counts_and_reading_decodes_them_once(
    tmp_path, monkeypatch
):
    decoded = []
    for name in ("scan", "_decode"):
        method = getattr(DecodedColumn, name)

        def counting(column, *arguments, method=method):
            decoded.append(column.array.path)
            return method(column, *arguments)

        monkeypatch.setattr(DecodedColumn, name, counting)
    big = anndata.concat([cells()] * 9, index_unique="-")
    paths = [saved(tmp_path / f"{n}.h5ad", big, compression="gzip") for n in range(3)]
    dataset = streams.open_dataset(paths)
    streams.select(dataset, labeled=6)
    assert not [path for path in decoded if path.startswith("X")]
    for _ in range(3):
        assert_rows(dataset)
    assert decoded.count("X/data") == decoded.count("X/indices") == 3


@pytest.mark.parametrize("budget", ["0", "64"])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_rows_of_many_columns_never_become_dense(tmp_path, monkeypatch, form, budget):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    size = 20_000
    diagonal = scipy.sparse.diags(np.arange(1.0, size + 1), format=form)
    data = anndata.AnnData(diagonal, var=pd.DataFrame(index=[f"g{n}" for n in range(size)]))
    paths = [saved(tmp_path / "a.h5ad", data), saved(tmp_path / "b.h5ad", data[:, ::-1].copy())]
    dataset = streams.open_dataset(paths)
    tracemalloc.start()
    batch = dataset.read([7, size + 7])["features"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch[:, 7].tolist() == batch.sum(1).tolist() == [8, 8]
    assert peak < 8e6
    assert sum(file.stat().st_size for file in tmp_path.glob("cache/*/*")) < 1e6


def test_a_damaged_chunk_names_its_file(tmp_path):
    big = anndata.concat([cells()] * 9, index_unique="-")
    paths = [saved(tmp_path / f"{name}.h5ad", big, compression="gzip") for name in "ab"]
    flip_a_bit(paths[1], "X/data", (0,))
    with pytest.raises(OSError, match=r"b\.h5ad.*damaged"):
        streams.open_dataset(paths).read([0])


def test_barcodes_that_repeat_between_files_get_their_file_in_front(tmp_path):
    paths = [
        saved(tmp_path / "day1" / "cells.h5ad", cells(slice(3), names=["AA", "CC", "GG"])),
        saved(tmp_path / "day2" / "cells.h5ad", cells(slice(3), names=["TT", "AA", "AC"])),
    ]
    dataset = streams.open_dataset(paths)
    assert list(dataset.names[[0, 4]]) == ["day1/cells.h5ad/AA", "day2/cells.h5ad/AA"]
    chosen = streams.Selection.from_rows(dataset, labeled=["CC", "day2/cells.h5ad/AA"])
    assert chosen.labeled.tolist() == [1, 4]
    with pytest.raises(ValueError, match="AA"):
        streams.Selection.from_rows(dataset, labeled=["AA"])


@pytest.mark.parametrize("genomes", [(), ["GRCh38"]])
def test_cell_rangers_barcodes_are_rows_and_its_genes_columns(tmp_path, genomes):
    dataset = streams.open_dataset(write_ranger(tmp_path / "a.h5", genomes=genomes))
    assert_rows(dataset)
    assert dataset.sources == ("features",)
    assert dataset.spec["features"].columns == tuple(GENES)
    assert dataset.names == BARCODES


def test_of_several_genomes_one_is_named(tmp_path):
    path = write_ranger(tmp_path / "a.h5", genomes=["hg19", "mm10"])
    with pytest.raises(AmbiguousFileError, match=r"'hg19'.*'mm10'"):
        streams.open_dataset(path)
    assert_rows(streams.open_dataset(path, sources={"features": "mm10"}))


def test_other_features_are_left_out_with_a_warning_that_tells_how_to_name_them(tmp_path):
    types = ["Antibody Capture"] * 2 + ["Gene Expression"] * 4
    path = write_ranger(tmp_path / "a.h5", types=types)
    with pytest.warns(UserWarning, match="the 2 of 'Antibody Capture'.*matrix/Antibody Capture"):
        assert_rows(streams.open_dataset(path), COUNTS[:, 2:])
    sources = {"features": "matrix/Gene Expression", "proteins": "matrix/Antibody Capture"}
    dataset = streams.open_dataset(path, sources=sources)
    with pytest.raises(KeyError, match="Did you mean 'matrix/Antibody Capture'"):
        streams.open_dataset(path, sources={"features": "matrix/Antibody"})
    assert dataset.spec["features"].columns == ("CD8A", "TBCE", "MS4A1", "NKG7")
    np.testing.assert_array_equal(dataset.whole("proteins"), COUNTS[:, :2])
    assert dataset.names == BARCODES


@pytest.mark.parametrize("sources", [None, {"features": "X", "targets": "obs/cell_type"}])
def test_cell_rangers_file_is_the_pool_of_one_that_scanpy_made_from_it(tmp_path, sources):
    training = saved(tmp_path / "a.h5ad", cells(order=[5, 3, 0]))
    pool = write_ranger(tmp_path / "pool.h5")
    data = streams.semi_supervised(
        training, unlabeled=pool, sources=sources, labeled=6, batch_size=3, with_rows=True
    )
    batch = next(iter(data.train))
    expected = COUNTS[batch["rows_unlabeled"]][:, [5, 3, 0]]
    np.testing.assert_array_equal(batch["features_unlabeled"], expected, strict=True)
    both = streams.open_dataset([training, pool], sources=sources, join="inner")
    np.testing.assert_array_equal(both.whole("features"), np.tile(COUNTS[:, [5, 3, 0]], (2, 1)))


def test_repeats_are_numbered_as_anndata_numbers_them():
    warnings.filterwarnings("ignore", "Suffix used")
    for _ in range(200):
        names = RANDOM.choice(["a", "b", "a-1", "a-2", "a-1-1"], 7).tolist()
        assert made_unique(names) == tuple(anndata.utils.make_index_unique(pd.Index(names)))


@pytest.mark.parametrize("lost", ["data", "indices"])
def test_a_matrix_without_one_of_its_arrays_is_refused(tmp_path, lost):
    with h5py.File(write_ranger(tmp_path / "a.h5"), "r+") as file:
        del file["matrix"][lost]
    with pytest.raises(ValueError, match=rf"a\.h5 lacks its '{lost}'"):
        streams.open_dataset(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("array", "values", "cause"),
    [
        ("barcodes", [b"AC"], "30 rows, and not as many 'barcodes'"),
        ("features/name", [b"CD4"], "for 6 features"),
        ("shape", [6, 31], "'indptr' that doesn't fit"),
        ("indices", [0.5], r"has rows of \(\) float64"),
        ("data", [1], "points outside the matrix"),
    ],
)
def test_arrays_that_do_not_fit_each_other_are_refused(tmp_path, array, values, cause):
    with h5py.File(write_ranger(tmp_path / "a.h5"), "r+") as file:
        del file["matrix"][array]
        file["matrix"][array] = values
    with pytest.raises((ValueError, OSError), match=rf"a\.h5.*{cause}"):
        streams.open_dataset(tmp_path / "a.h5").read([0])


@pytest.mark.parametrize("transposed", [False, True])
def test_matlabs_sparse_variable_has_its_rows_along_the_labels(tmp_path, transposed):
    path = write_matlab(tmp_path / "a.mat", {"y": np.arange(30)[:, None] % 3})
    matrix = scipy.sparse.csc_matrix(COUNTS.T if transposed else COUNTS, dtype=float)
    with h5py.File(path, "r+") as file:
        file["X/data"], file["X/ir"] = matrix.data, np.uint64(matrix.indices)
        file["X/jc"] = np.uint64(matrix.indptr)
        file["X"].attrs.update(MATLAB_sparse=np.uint64(matrix.shape[0]), MATLAB_class=b"double")
    assert_rows(streams.open_dataset(path), COUNTS.astype(float))


def write_scipys(path, matrix, name="X", others=(), **attributes):
    arrays = {f"{name}/{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}
    with h5py.File(write(path, arrays | dict(others)), "r+") as file:
        file[name].attrs.update(attributes, shape=matrix.shape)
    return path


@pytest.mark.parametrize("budget", ["0", "64"])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_group_of_scipys_arrays_with_their_shape_opens(tmp_path, monkeypatch, form, budget):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    matrix = scipy.sparse.csr_matrix(COUNTS).asformat(form)
    dataset = streams.open_dataset(write_scipys(tmp_path / "a.h5", matrix, others={"y": range(30)}))
    assert_rows(dataset)
    assert ("memory map" in dataset.storage("features")) == (form == "csr")


def test_a_square_matrix_has_to_say_its_format(tmp_path):
    matrix = scipy.sparse.csc_matrix(COUNTS[:6])
    with pytest.raises(ValueError, match="lacks the attribute 'format'"):
        streams.open_dataset(write_scipys(tmp_path / "a.h5", matrix))
    dataset = streams.open_dataset(write_scipys(tmp_path / "a.h5", matrix, format="csc"))
    np.testing.assert_array_equal(dataset.whole("features"), COUNTS[:6])


def test_a_graph_beside_dense_features_is_a_source_only_if_it_is_named(tmp_path):
    graph, arrays = scipy.sparse.eye(30, format="csr"), {"X": COUNTS, "y": range(30)}
    path = write_scipys(tmp_path / "a.h5", graph, "graph", arrays, format="csr")
    assert streams.open_dataset(path).sources == ("features", "targets")
    named = streams.open_dataset(path, sources=["features", "graph"])
    np.testing.assert_array_equal(named.whole("graph"), np.eye(30))


def test_symbols_that_were_never_made_unique_match_in_the_same_order(tmp_path):
    with pytest.warns(UserWarning, match="not unique"):
        training = saved(tmp_path / "a.h5ad", cells(genes=SYMBOLS))
    paths = [training, write_ranger(tmp_path / "pool.h5")]
    for listed, join in [(paths, None), (paths[::-1], "inner")]:
        both = streams.open_dataset(listed, join=join)
        np.testing.assert_array_equal(both.whole("features"), np.tile(COUNTS, (2, 1)))


def test_cells_without_a_label_stay_so_beside_a_class_that_is_named_as_none(tmp_path):
    files = [
        write_cells(tmp_path / "1.h5ad", "abcd", "xy", cell_type=["B", "Unknown", None, "T"]),
        write_cells(tmp_path / "2.h5ad", "ef", "xy"),
    ]
    chosen = streams.select(streams.open_dataset(files), labeled=None, no_label="Unknown")
    assert list(chosen.labeled) == [0, 3]


@pytest.mark.parametrize("form", ["object", "h5ad", "zarr"])
def test_a_column_that_goes_side_by_side_as_other_numbers_is_pointed_out(tmp_path, form):
    given = cells(slice(3))
    given.obs["dose"], given.obs["plate"] = pd.Categorical([10, 500, 20]), pd.Categorical([0, 2, 1])
    given.obs["age"], given.obs["day"] = (pd.array([3, n, 5], "Int64") for n in (None, 4))
    if form != "object":
        warnings.filterwarnings("ignore", "Writing zarr v2")
        getattr(given, f"write_{form}")(given := tmp_path / f"a.{form}")
    for column, doubt in {"dose": "codes 0, 1, ... of its categories '10'", "age": "-1"}.items():
        with pytest.warns(UserWarning, match=f"'obs/{column}' beside other numbers.*{doubt}"):
            streams.open_dataset(given, sources={"features": [f"obs/{column}", "obs/day"]})
    streams.open_dataset(given, sources={"features": ["obs/plate", "obs/day", "obs/cell_type"]})


@pytest.mark.parametrize("given", [".", "matrix.mtx"])
def test_cell_rangers_folder_of_text_is_refused_with_the_way_out(tmp_path, given):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", scipy.sparse.coo_matrix(COUNTS.T))
    (tmp_path / "barcodes.tsv").write_text("\n".join(BARCODES))
    (tmp_path / "genes.tsv").write_text("".join(f"ENSG{n}\t{s}\n" for n, s in enumerate(SYMBOLS)))
    with pytest.raises((ValueError, OSError), match=r"scanpy\.read_10x_mtx"):
        streams.open_dataset(tmp_path / given)
