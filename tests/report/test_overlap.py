"""A held-out file that a glob has also put among the training rows."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import streams


def write(path, features, labels):
    if path.suffix == ".parquet":
        pd.DataFrame({"features": list(features), "label": labels}).to_parquet(path)
    elif path.suffix == ".csv":
        pd.DataFrame(features, columns=list("abcd")).assign(label=labels).to_csv(path, index=False)
    elif path.suffix == ".npz":
        np.savez(path, X=features, y=labels)
    elif path.suffix == ".h5ad":
        cells = pd.DataFrame({"label": labels}, pd.Index(map(str, range(40)), dtype=object))
        anndata.AnnData(scipy.sparse.csr_matrix(features), cells).write_h5ad(path)
    else:
        with h5py.File(path, "w") as file:
            file["features"], file["labels"] = features, labels


@pytest.fixture(params=["parquet", "csv", "npz", "h5ad", "h5"])
def part(request, tmp_path):
    for number in range(3):
        features = np.random.default_rng(number).random((40, 4), np.float32)
        write(tmp_path / f"part-{number}.{request.param}", features, np.arange(40) % 2)
    return str(tmp_path / f"part-{{}}.{request.param}").format


def warnings_of(dataset, **options):
    return " ".join(streams.semi_supervised(dataset, labeled=10, **options).report().warnings)


def test_a_held_out_file_among_the_training_files_is_a_leak(part):
    assert "40 are also in the pool" in warnings_of(part("*"), valid=part(2))
    assert "8 are also in the pool" in warnings_of(part(0), unlabeled=part("*"), valid=8)


def test_other_files_of_the_same_length_are_none(part):
    assert not warnings_of(part("[01]"), valid=part(2))
    assert not warnings_of(part(0), unlabeled=part("[12]"), valid=8)
