"""What is written comes back: every field of a spec, names, and rows of every kind."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.sparse

import streams
from streams.datasets import ColumnDataset
from streams.datasets.arrays import column_of
from streams.formats.hdf5.dialects import fuel
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.spec import ragged
from tests.formats.hdf5.helpers import numbered, write

RECORDED = Path(__file__).parents[2] / "recorded" / "formats" / "dataset-2.hdf5"
SPARSE = scipy.sparse.csr_array(numbered(4, 3) * [[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1]])
PLAIN = {
    "text": (["a", "", "né", "b" * 300], {}),
    "table": (numbered(4, 2), {"columns": ("age", "mass")}),
    "words": (np.array([["a", "b"]] * 4, object), {"columns": ("title", "body")}),
    "codes": (
        np.int32([[0, 1], [-1, 0]] * 2),
        {"columns": "xy", "categories": [["f"], ["p", "q"]]},
    ),
    "sound": (ragged(numbered(2, n) for n in (3, 1, 0, 3)), {"rate": 8000}),
    "points": (ragged(numbered(n, 2) for n in (3, 1, 0, 3)), {"columns": ("x", "y")}),
    "dates": (np.array(["2020-01-02", "NaT", "1969-03-04", "2020-01-01"], "M8[D]"), {}),
    "flags": (ragged(np.ones(n, bool) for n in range(4)), {}),
}
NEWER = {
    "mask": (numbered(4, 2, 2, dtype="u1"), {"kind": "mask"}),
    "truth": (np.arange(4), {"hidden": True}),
    "odd text": (ragged(["a\0b", None, "\ufdd0[]", "\udc80"]), {}),
    "bytes": ([b"", b"\xff\0", b"plain", b"\0"], {}),
    "tokens": (ragged(np.array(list("abc")[:n], object) for n in (2, 0, 3, 1)), {"axes": ["word"]}),
    "counts": (SPARSE, {"columns": ("CD4", "CD8A", "NKG7")}),
    "tags": (SPARSE > 0, {"class_names": ("a", "b", "c")}),
    "zeros": (SPARSE * 0, {}),
}


def dataset_of(sources):
    columns = {source: column_of(values) for source, (values, _) in sources.items()}
    for source, (_, fields) in sources.items():
        columns[source].spec = replace(columns[source].spec, **fields)
    return ColumnDataset(columns, names=("w", "x", "y", "z"))


def splits_of(dataset):
    return {"train": streams.datasets.Subset(dataset, [0, 1, 2]), "test": dataset}


def written(path, splits, **options):
    write_hdf5(path, {name: Split.of(rows) for name, rows in splits.items()}, **options)
    return path


def assert_same(path, splits):
    for name, given in splits.items():
        found, rows = streams.open_dataset(path, name), np.arange(len(given))[::-1]
        assert dict(found.spec) == dict(given.spec)
        assert found.names == given.names
        for source, expected in given.read(rows).items():
            batch = found.read(rows)[source]
            assert batch.dtype == expected.dtype
            assert list(map(repr, batch)) == list(map(repr, expected))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("source", PLAIN | NEWER)
def test_a_source_comes_back_as_it_was_in_the_oldest_version_that_holds_it(
    tmp_path, source, compress
):
    splits = splits_of(dataset_of({source: (PLAIN | NEWER)[source]}))
    path = written(tmp_path / "a.hdf5", splits, compress=compress)
    assert_same(path, splits)
    with h5py.File(path) as file:
        assert file.attrs[fuel.VERSION] == 1 + (source in NEWER)
    opened = {split: streams.open_dataset(path, split) for split in splits}
    assert_same(written(tmp_path / "again.hdf5", opened), splits)


def test_a_stored_file_of_version_2_still_opens():
    assert_same(RECORDED, splits_of(dataset_of(PLAIN | NEWER)))


def test_sparse_rows_stay_sparse_and_are_mapped(tmp_path):
    size = 100_000
    dataset = streams.open_dataset({"features": scipy.sparse.eye(size), "targets": np.arange(size)})
    path = written(tmp_path / "a.hdf5", {"train": dataset})
    assert path.stat().st_size < 30 * size
    found = streams.open_dataset(path)
    assert "memory map" in found.storage("features")
    assert found.read([99_999, 5])["features"].argmax(1).tolist() == [99_999, 5]


def test_a_split_that_is_dense_joins_one_that_is_sparse(tmp_path):
    splits = {"train": SPARSE, "test": SPARSE.toarray()[::-1]}
    splits = {name: dataset_of({"features": (values, {})}) for name, values in splits.items()}
    assert_same(written(tmp_path / "a.hdf5", splits), splits)


@pytest.mark.parametrize(("field", "values"), [("rate", (8, 9)), ("categories", (["a"], ["b"]))])
def test_splits_that_mean_different_things_are_refused(tmp_path, field, values):
    splits = {str(v): dataset_of({"features": (numbered(4, 1), {field: v})}) for v in values}
    with pytest.raises(ValueError, match=r"differ in the .* of 'features'"):
        written(tmp_path / "a.hdf5", splits)


@pytest.mark.parametrize(("channels", "expected"), [((3, 3, 3, 3), 3), ((3, 1, 3, 3), None)])
def test_images_of_mixed_sizes_have_their_channels_where_all_agree(tmp_path, channels, expected):
    images = ragged(np.zeros((count, 2 + n, 5 - n), "u1") for n, count in enumerate(channels))
    fields = {"shape": [None] * 3, "axes": streams.spec.IMAGE_AXES}
    path = written(tmp_path / "a.hdf5", {"train": dataset_of({"features": (images, fields)})})
    column = streams.open_dataset(path).stored_column("features")
    assert column.spec.shape == (expected, None, None)
    assert column.lengths().tolist() == ([2, 3, 4, 5] if expected else list(channels))


def test_an_array_can_name_the_rows_of_each_split(tmp_path):
    arrays = {"train/X": numbered(2, 3), "train/id": [7, 8]}
    path = write(tmp_path / "a.h5", arrays | {"test/X": numbered(1, 3), "test/id": [9]})
    dataset = streams.open_dataset(path, names="id")
    assert (dataset.sources, dataset.names) == (("features",), ("7", "8"))
    assert dataset.split("test").names == ("9",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"names": "short"}, "names='short' gives 1 rows"),
        ({"names": "X"}, r"names='X' gives 2 rows of \(3,\)"),
        ({"names": "shirt"}, "Did you mean 'short'"),
        ({"decimal": ","}, r"decimal= doesn't apply to .*a\.h5, an HDF5 file"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(tmp_path, options, cause):
    path = write(tmp_path / "a.h5", {"X": numbered(2, 3), "short": ["a"]})
    with pytest.raises((ValueError, KeyError), match=cause):
        streams.open_dataset(path, **options)
