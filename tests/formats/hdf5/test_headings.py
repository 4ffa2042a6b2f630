"""The names of columns and of rows, wherever a file has them."""

import pickle

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from streams import open_dataset
from streams.builders import convert
from streams.cli import main
from streams.datasets import names
from tests.formats.hdf5.helpers import numbered, write, write_cells


def repacked(*paths):
    output = paths[0].with_name("repacked.hdf5")
    assert main(["repack", *map(str, paths), "--output", str(output)]) == 0
    return output


def columns(path, split="train", **options):
    return open_dataset(path, split, **options).spec["features"].columns


def test_a_built_table_names_its_columns(tmp_path):
    (tmp_path / "a.csv").write_text("age,kind,mass\n1,x,2\n3,y,4\n")
    path = convert(tmp_path / "a.csv", tmp_path / "a.hdf5", target="kind")
    assert columns(path) == columns(repacked(path)) == ("age", "mass")
    assert open_dataset(path).spec["targets"].columns == ()
    assert open_dataset(path).names is None


@pytest.mark.parametrize("rows", [2, 5])
@pytest.mark.parametrize("name", ["feature_names", "columns", "Gene_Names", "train/colnames"])
def test_a_list_with_a_usual_name_names_the_columns(tmp_path, name, rows):
    path = write(tmp_path / "a.h5", {"train/X": numbered(rows, 2), name: [b"age", b"mass"]})
    assert columns(path) == columns(path, sources={"features": "train/X"}) == ("age", "mass")
    assert open_dataset(path).sources == ("features",)


@pytest.mark.parametrize("holder", ["X", "/"])
def test_an_attribute_names_the_columns_if_it_fits(tmp_path, holder):
    for given, expected in [(["a", "b"], ("a", "b")), (["a"], ()), ([1, 2], ()), ("ab", ())]:
        with h5py.File(write(tmp_path / "a.h5", {"X": numbered(5, 2)}), "r+") as file:
            file[holder].attrs["feature_names"] = given
        assert columns(tmp_path / "a.h5") == expected


def test_each_split_may_name_its_own_columns(tmp_path):
    arrays = {"X_train": numbered(5, 2), "X_test": numbered(3, 2)}
    path = write(tmp_path / "a.h5", arrays | {"columns": ["a", "b"], "test_columns": ["b", "a"]})
    assert (columns(path), columns(path, "test")) == (("a", "b"), ("b", "a"))


def test_columns_side_by_side_are_named_alike_in_every_split(tmp_path):
    shapes = {"age": (), "left/size": (), "right/size": (1,), "place": (2,)}
    arrays = {f"{n}_{s}": numbered(4, *shapes[n]) for n in shapes for s in ("train", "test")}
    path, sources = write(tmp_path / "a.h5", arrays), {"features": [f"{n}_train" for n in shapes]}
    expected = ("age", "left/size", "right/size", "place[0]", "place[1]")
    assert columns(path, sources=sources) == columns(path, "test", sources=sources) == expected


def test_fields_side_by_side_keep_their_names(tmp_path):
    path = write(tmp_path / "a.h5", {"t": np.zeros(3, [("Age", "u1"), ("test_score", "f4")])})
    assert columns(path, sources={"features": ["t/test_score", "t/Age"]}) == ("test_score", "Age")


@pytest.mark.parametrize("index", [list, pd.CategoricalIndex, pd.array])
@pytest.mark.parametrize("title", [None, "symbol"])
def test_anndata_names_its_genes_and_cells(tmp_path, index, title):
    data = anndata.AnnData(numbered(3, 3))
    data.obs.index = pd.Index(index(["c", "é", "a"]), name=title)
    data.var.index = pd.Index(index(["z", "x", "y"]), name=title)
    data.raw = data
    data = data[:, [2, 0]].copy()
    data.layers["counts"], data.obsm["pca"] = data.X, data.X
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(tmp_path / "a.h5ad")
    genes = {"X": "yz", "layers/counts": "yz", "raw/X": "zxy", "obsm/pca": ""}
    for path, expected in genes.items():
        dataset = open_dataset(tmp_path / "a.h5ad", sources={"features": path})
        assert dataset.spec["features"].columns == tuple(expected)
        assert dataset.names == ("c", "é", "a")


def test_anndata_before_0_7_names_them_too(tmp_path):
    frames = {"obs": "abc", "var": "xy", "raw.var": "xyz"}
    arrays = {k: np.array([(n, 0) for n in v], "S2,f4") for k, v in frames.items()}
    path = write(tmp_path / "a.h5ad", arrays | {"X": numbered(3, 2), "raw.X": numbered(3, 3)})
    assert (columns(path), open_dataset(path).names) == (("x", "y"), ("a", "b", "c"))
    assert columns(path, sources={"features": "raw.X"}) == ("x", "y", "z")


def test_the_names_of_several_files_follow_each_other_and_survive_repacking(tmp_path):
    paths = [write_cells(tmp_path / f"{cells}.h5ad", cells) for cells in ("cd", "abe")]
    for dataset in (
        open_dataset(paths),
        open_dataset(repacked(repacked(*paths).rename(tmp_path / "b"))),
    ):
        assert dataset.names == tuple("cdabe")
        assert dataset.spec["features"].columns == ("x", "y")


def test_more_columns_than_an_attribute_usually_holds_survive_repacking(tmp_path):
    genes = [f"gene{number}" for number in range(20_000)]
    path = write(tmp_path / "a.h5", {"X": numbered(2, len(genes)), "genes": genes})
    assert columns(repacked(path)) == tuple(genes)


def test_a_built_folder_names_the_rows_of_each_split(tmp_path):
    files = ["train/cat/1.png", "train/dog/2.png", "test/cat/3.png", "test/dog/4.png"]
    for name in files:
        (tmp_path / "pets" / name).parent.mkdir(parents=True)
        Image.new("L", (2, 2), int(name[-5])).save(tmp_path / "pets" / name)
    built = convert(tmp_path / "pets", tmp_path / "pets.hdf5")
    for path in (built, repacked(built)):
        assert open_dataset(path).names == tuple(files[:2])
        assert open_dataset(path, "test", sources=["targets"]).names == tuple(files[2:])
        both = open_dataset(path, ["test", "train"])
        assert [int(name[-5]) for name in both.names] == both.whole("features")[:, 0, 0, 0].tolist()


def test_a_source_of_file_names_names_the_rows(tmp_path):
    arrays = {"X_train": numbered(2, 3), "X_test": numbered(1, 3)}
    path = write(
        tmp_path / "a.h5", arrays | {"filenames_train": ["a", "b"], "filenames_test": ["c"]}
    )
    assert open_dataset(path, ["test", "train"]).names == ("c", "a", "b")


def test_opening_and_pickling_read_no_names_of_rows(tmp_path, monkeypatch):
    lengths, read = [], names._values
    monkeypatch.setattr(names, "_values", lambda rows: lengths.append(len(rows)) or read(rows))
    dataset = open_dataset(write_cells(tmp_path / "a.h5ad", "☃bc"))
    saved = pickle.dumps(dataset)
    assert len(pickle.loads(saved).names) == 3 not in lengths
    assert pickle.loads(saved).names[np.array([2, 0])].tolist() == ["c", "☃"]
    assert dataset.names[0] == "☃"
    assert "☃".encode() not in pickle.dumps(dataset)
    assert b"streams.formats" not in saved
