"""Parts of one experiment that were written by different hands."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from streams import open_dataset, select, semi_supervised
from streams.cli import main
from streams.transforms import ClassIndex

pytestmark = pytest.mark.filterwarnings("error", "ignore:Writing zarr v2")

ROWS = pd.DataFrame({"u": np.arange(10.0), "v": 1.0, "label": ["a", "b"] * 5})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def held_targets(data):
    return data.test.batch_at(0)["targets_labeled"]


@pytest.mark.parametrize("name", ["test.csv", "more.csv.gz", "unlabeled.csv", "station1.csv"])
def test_a_folder_names_the_tables_that_its_format_leaves_out(name, tmp_path):
    ROWS.to_parquet("train.parquet")
    ROWS.to_csv(name, index=False)
    with pytest.warns(UserWarning, match=f"one format, which leaves out '{name}'"):
        assert len(open_dataset(tmp_path)) == 10


@pytest.mark.parametrize("name", ["train.csv", "_more.csv", "sample_submission.csv", "notes.txt"])
def test_a_copy_and_what_describes_the_data_are_left_out_without_a_word(name, tmp_path):
    ROWS.to_parquet("train.parquet")
    ROWS.to_csv(name, index=False)
    assert len(open_dataset(tmp_path)) == 10


def cells(**obs):
    frame = pd.DataFrame({"label": ["a", "b"] * 2, **obs}, index=list("wxyz"))
    return anndata.AnnData(np.eye(4, dtype="f4"), frame)


def test_a_folder_of_h5ad_files_names_a_zarr_store(tmp_path):
    cells().write_h5ad("day1.h5ad")
    cells().write_zarr("day2.zarr")
    with pytest.warns(UserWarning, match=r"leaves out 'day2\.zarr'\."):
        open_dataset(tmp_path)


def test_a_column_of_cells_that_marks_a_split_warns():
    cells(subset=["train", "train", "Test", "Test"]).write_h5ad("a.h5ad")
    (stored := anndata.read_h5ad("a.h5ad")).write_zarr("a.zarr")
    for data in ("a.h5ad", "a.zarr", stored):
        with pytest.warns(UserWarning, match="'obs/subset' marks several"):
            open_dataset(data)
    assert len(open_dataset("a.h5ad", sources={"features": "X", "targets": "obs/label"})) == 4
    cells(subset=pd.Categorical(["train"] * 4, ["train", "test"])).write_h5ad("b.h5ad")
    assert len(open_dataset("b.h5ad")) == 4


@pytest.mark.parametrize(
    ("trained", "gap"), [([-40, 5, 80, -2], np.nan), ([-1, 1, -1, 1], np.nan), ([0, 1, 0, 1], -1)]
)
def test_an_empty_label_stays_none_beside_negative_ones(trained, gap, tmp_path):
    (tmp_path / "test.csv").write_text("u,target\n1,1\n2,\n")
    train = open_dataset(pd.DataFrame({"u": 1.0, "target": trained}))
    chosen = select(train, labeled=None, stratify=None, no_label=None)
    np.testing.assert_array_equal(
        held_targets(semi_supervised(train, selection=chosen, test="test.csv")), [1, gap]
    )
    joined = open_dataset([train, open_dataset("test.csv")])
    np.testing.assert_array_equal(joined.whole("targets"), [*trained, 1, gap])


def test_dates_beside_numbers_warn():
    frame = ROWS.assign(seen=pd.date_range("2024-01-01", periods=10))
    frame.to_parquet("train.parquet")
    frame.to_json("iso.jsonl", orient="records", lines=True, date_format="iso")
    frame.assign(seen=20240101).to_csv("numbers.csv", index=False)
    with pytest.warns(UserWarning, match="'seen' holds dates in the training data"):
        semi_supervised("train.parquet", test="numbers.csv")
    data = semi_supervised("train.parquet", test="iso.jsonl")
    assert data.test.batch_at(0)["features_labeled"][0, -1] == 19723
    frame.assign(seen=np.nan).to_parquet("empty.parquet")
    data = semi_supervised("train.parquet", test="empty.parquet")
    assert np.isnan(data.test.batch_at(0)["features_labeled"][0, -1])


def test_numbers_in_an_index_name_numbered_folders(tmp_path):
    for name in [*(f"train/{n}/a.png" for n in range(1, 13)), "test/a.png", "test/b.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(name)
    (tmp_path / "test.csv").write_text("file,label\na.png,2\nb.png,7\n")
    test = open_dataset("test", index="test.csv")
    with pytest.warns(UserWarning, match="taken as such names"):
        data = semi_supervised(open_dataset("train"), test=test, transform=ClassIndex())
    assert [data.class_names[index] for index in held_targets(data)] == ["2", "7"]


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
def test_each_split_may_have_its_own_class_names(name):
    arrays = {"y_train": [0, 1, 2], "classes_train": ["ant", "bee", "cat"], "X_train": np.eye(3)}
    arrays |= {"y_test": [0, 1], "classes_test": ["bee", "cat"], "X_test": np.ones((2, 3))}
    np.savez("a.npz", **arrays)
    with h5py.File("a.h5", "w") as file:
        file.update(arrays)
    assert not main(["repack", name, "--output", "packed.hdf5"])
    for path in (name, "packed.hdf5"):
        data = semi_supervised(path)
        assert [data.class_names[code] for code in held_targets(data)] == ["bee", "cat"]


def test_names_for_each_row_are_no_list_of_classes():
    arrays, names = {}, np.array(["ant", "bee", "cat"])
    for split, codes in {"train": [0, 0, 1, 2], "test": [2, 1, 1, 0]}.items():
        arrays |= {f"X_{split}": np.eye(4), f"y_{split}": codes, f"classes_{split}": names[codes]}
    np.savez("a.npz", **arrays)
    assert held_targets(semi_supervised("a.npz")).tolist() == [2, 1, 1, 0]


def test_an_empty_label_stays_an_integer_beside_a_mark_of_none(tmp_path):
    (tmp_path / "test.csv").write_text("u,target\n1,1\n2,\n")
    train = open_dataset(pd.DataFrame({"u": 1.0, "target": [0, 1, -100]}))
    chosen = select(train, labeled=2, no_label=-100)
    targets = held_targets(semi_supervised(train, selection=chosen, test="test.csv"))
    assert (targets.dtype.kind, targets.tolist()) == ("i", [1, -1])
