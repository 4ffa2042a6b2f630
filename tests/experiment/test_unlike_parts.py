"""Parts of one experiment that were written by different hands."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import webdataset
import zarr
from PIL import Image

from streams import open_dataset, select, semi_supervised
from streams.adapters import map_style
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


@pytest.mark.parametrize("name", ["wavelengths", "feature_names"])
def test_a_matlab_vector_for_each_column_is_no_source(name):
    vector = np.array(list("abc"), object) if "names" in name else np.arange(3.0)
    scipy.io.savemat("a.mat", {"X": np.ones((8, 3)), "y": np.arange(8) % 2, name: vector})
    dataset = open_dataset("a.mat")
    assert (len(dataset), dataset.sources) == (8, ("features", "targets"))
    assert dataset.spec["features"].columns == tuple("abc" * ("names" in name))


def test_a_matlab_vector_that_turns_a_tall_matrix_warns():
    scipy.io.savemat("a.mat", {"X": np.ones((8, 3)), "wavelengths": np.arange(3.0)})
    with pytest.warns(UserWarning, match=r"8 x 3 features .* read as 3 examples"):
        open_dataset("a.mat")
    assert len(open_dataset("a.mat", sources=["features"])) == 8
    assert len(open_dataset("a.mat", row_axis="last")) == 3


@pytest.mark.parametrize("suffix", [".h5", ".zarr"])
@pytest.mark.parametrize(("holder", "key"), [("", "class_names"), ("y", "classes")])
def test_class_names_may_be_an_attribute(suffix, holder, key):
    for name, classes in {"train": ["ant", "bee"], "test": ["bee", "ant"]}.items():
        group = (h5py.File if suffix == ".h5" else zarr.open_group)(name + suffix, mode="w")
        group["X"], group["y"] = np.eye(2), np.arange(2)
        (group[holder] if holder else group).attrs[key] = classes
        del group
    assert held_targets(semi_supervised("train" + suffix, test="test" + suffix)).tolist() == [1, 0]


@pytest.mark.parametrize("is_shared", [True, False])
def test_masks_whose_palettes_differ_warn(is_shared, tmp_path):
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0]], np.uint8)
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for code in (1, 2):
        mask = Image.fromarray(classes := np.eye(8, dtype=np.uint8) * code)
        mask.putpalette(colours[: code + 1].tobytes())
        mask = mask if is_shared else Image.fromarray(colours[classes]).quantize(4)
        mask.save(f"masks/{code}.png")
        Image.new("RGB", (8, 8)).save(f"images/{code}.png")
    if is_shared:
        assert [mask.max() for mask in open_dataset(tmp_path).whole("targets")] == [1, 2]
    else:
        with pytest.warns(UserWarning, match=r"palette of .*2\.png.* differs"):
            open_dataset(tmp_path)


class Folder:
    def __init__(self, classes):
        self.classes, self.targets = classes, list(range(len(classes)))

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, row):
        return np.zeros(2), self.targets[row]


def test_the_parts_of_a_concat_dataset_keep_their_class_names_or_warn():
    join = pytest.importorskip("torch").utils.data.ConcatDataset
    joined = map_style.dataset(join([Folder(["ant", "bee"]), Folder(["ant", "bee"])]))
    assert joined.spec["targets"].class_names == ("ant", "bee")
    with pytest.warns(UserWarning, match="parts of this ConcatDataset have the classes"):
        map_style.dataset(join([Folder(["ant", "bee"]), Folder(["bee"])]))


def test_imdbs_unsupervised_files_are_the_unlabeled_split(tmp_path):
    for split in ("train", "unsupervised"):
        ROWS.to_parquet(f"{split}-00000-of-00001.parquet")
    assert len(open_dataset(tmp_path, "unlabeled")) == 10


def test_a_shard_with_masks_is_advised_to_take_the_image():
    with webdataset.TarWriter("a.tar") as writer:
        image = Image.new("L", (8, 8))
        writer.write({"__key__": "0", "png": image, "mask.png": image})
    with pytest.raises(ValueError, match="'features': 'png'"):
        open_dataset("a.tar")
