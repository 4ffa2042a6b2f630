import pickle

import numpy as np
import pytest
import scipy.sparse

import streams
from streams.datasets import ArrayColumn
from streams.datasets.scanned import ScannedColumn
from streams.formats import sparse
from streams.formats.sparse import StoredSparse
from streams.spec import Spec

RANDOM = np.random.default_rng(0)
DENSE = (RANDOM.integers(1, 9, (60, 17)) * (RANDOM.random((60, 17)) < 0.3)).astype(np.float32)
DENSE[[0, 7, 8, 59]] = DENSE[:, [0, 16]] = 0
ROWS = [59, 3, 3, 0, 21, 8]


def scanned(array, scans=None):
    def scan():
        if scans is not None:
            scans.append(1)
        return (array[start : start + 13] for start in range(0, len(array), 13))

    return ScannedColumn(Spec.of(array), len(array), scan)


def stored(matrix, make=ArrayColumn):
    arrays = map(make, (matrix.data, matrix.indices, matrix.indptr))
    return StoredSparse(*arrays, matrix.shape, "'X'", by_columns=matrix.format == "csc")


@pytest.fixture
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(sparse, "BLOCK_VALUES", 40)
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path))


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_a_matrix_of_any_format_opens_in_a_mapping_and_pickles(form, kind):
    matrix = getattr(scipy.sparse, f"{form}_{kind}")(DENSE)
    dataset = streams.open_dataset({"features": matrix, "targets": np.arange(60) % 3})
    for rows in (dataset, pickle.loads(pickle.dumps(dataset))):
        batch = rows.read(ROWS)["features"]
        assert type(batch) is np.ndarray
        assert batch.flags.c_contiguous
        np.testing.assert_array_equal(batch, DENSE[ROWS], strict=True)
        assert rows.read([])["features"].shape == (0, 17)


@pytest.mark.parametrize("make", [ArrayColumn, scanned])
@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    "dense", [DENSE, DENSE * 0, DENSE[:0], DENSE > 0], ids=str.split("a 0 - ?")
)
def test_stored_arrays_give_their_rows_in_any_order_and_in_blocks(small_blocks, form, make, dense):
    column = stored(scipy.sparse.csr_array(dense).asformat(form), make)
    rows = np.array(ROWS[: len(dense)], np.int64)
    np.testing.assert_array_equal(column.open()(rows), dense[rows], strict=True)
    blocks = [block.toarray() for block in column.blocks()]
    np.testing.assert_array_equal(np.concatenate([dense[:0], *blocks]), dense, strict=True)


def test_columns_become_rows_in_one_scan_and_in_small_pieces(small_blocks):
    scans = []
    column = stored(scipy.sparse.csc_array(DENSE), lambda array: scanned(array, scans))
    assert max(block.nnz for block in column.blocks()) < 40
    assert len(scans) == 3


@pytest.mark.parametrize(("form", "line"), [("csr", "row"), ("csc", "column")])
@pytest.mark.parametrize(("part", "value"), [("indices", 60), ("indices", -1), ("indptr", 9999)])
def test_a_matrix_that_points_outside_itself_is_damaged(form, line, part, value):
    matrix = scipy.sparse.csr_array(DENSE).asformat(form)
    getattr(matrix, part)[5] = value
    with pytest.raises(OSError, match=rf"'X' is damaged in {line} \d: its '{part}'"):
        stored(matrix).open()(np.arange(60))
