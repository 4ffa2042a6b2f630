"""Experiments on folders of files: their lists, and what first tries are told."""

import json
import tarfile

import h5py
import numpy as np
import pytest
import webdataset
from PIL import Image

from streams import open_dataset, semi_supervised
from streams import transforms as T
from streams.cli import main
from tests.formats.pictures import numbered, numbers, put

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MASK = np.eye(6, 8, dtype=np.uint8)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbered(tmp_path / "voc", *(f"images/{n}.jpg" for n in range(6)))
    for n in range(4):
        put(tmp_path, f"voc/masks/{n}.png", MASK * (n + 1))
    for name, rows in {"train": (0, 1), "val": (3, 2), "pool": (4, 5)}.items():
        write(f"{name}.txt", *(f"images/{n}.jpg masks/{n}.png" for n in rows))
    return tmp_path


def write(name, *lines):
    with open(name, "w") as file:
        file.write("\n".join(lines))
    return name


def coco():
    outlines = [[[1, 2]], {"counts": [1]}]
    box = {"image_id": 7, "category_id": 1, "bbox": [1, 1, 2, 2]}
    document = {
        "images": [{"id": 7, "file_name": "0.jpg"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{**box, "segmentation": outline} for outline in outlines],
    }
    return write("boxes.json", json.dumps(document))


def test_a_list_for_another_side_is_an_index_of_the_training_folder():
    labeled = open_dataset("voc", index="train.txt")
    data = semi_supervised(labeled, unlabeled="pool.txt", valid="val.txt", batch_size=2)
    batch = next(iter(data.valid))
    assert (numbers(batch["features_labeled"]), numbers(batch["targets_labeled"])) == (
        [3, 2],
        [4, 3],
    )
    assert sorted(numbers(data.train.batch_at(0)["features_unlabeled"])) == [4, 5]
    assert (data.report().to_dict()["dataset"], data.report().warnings) == ("voc", ())


def test_a_list_of_other_files_is_refused_with_the_call_that_opens_it():
    with pytest.raises(ValueError, match=r"names no file.*open_dataset\(folder, index='v.txt'\)"):
        semi_supervised("voc", valid=write("v.txt", "images/0.jpg", "far/away.jpg"))


@pytest.mark.parametrize("side", ["unlabeled", "valid"])
def test_text_beside_numbers_is_warned_of_unless_a_function_reads_it(side):
    rows = {"features": np.zeros((2, 3, 4)), "targets": [0, 1]}
    other = {side: {**rows, "features": np.array(["a.jpg", "b.jpg"], object)}}
    with pytest.warns(UserWarning, match=r"is text in the .*, but \(3, 4\) float64 in"):
        semi_supervised(rows, **other)
    read = T.RowFunction(lambda row: {**row, "features": np.zeros((3, 4))})
    semi_supervised(rows, **other, transform=read)


def test_an_index_that_is_opened_as_data_points_to_the_option():
    for name in (coco(), "train.txt", write("val.list", "case1", "case2")):
        with pytest.raises((ValueError, OSError), match="folder with it as index="):
            semi_supervised(name)
    write("a.csv", "image_id,label", *(f"{n:04}.jpg,{n % 2}" for n in range(20)))
    with pytest.warns(UserWarning, match="files that 'image_id' lists.*index="):
        open_dataset("a.csv")


def test_absent_masks_are_refused_with_the_way_to_do_without():
    with pytest.raises(ValueError, match=r"names no file.*sources=\['features'\]"):
        open_dataset("voc", index="pool.txt")


@pytest.mark.parametrize("modes", ["LL", "1L"])
def test_the_report_tells_of_a_foreground_of_255_that_no_step_mends(here, modes):
    for n, mode in enumerate(modes):
        put(here, f"voc/masks/{n}.png", Image.fromarray(MASK * 255).convert(mode))
    labeled = open_dataset("voc", index="train.txt")
    [warning] = semi_supervised(labeled, augment=T.Crop(9)).report().warnings
    assert "255 beside 0 alone" in warning
    mend = T.RowFunction(
        lambda row: {**row, "targets": row["targets"].clip(0, 1)},
        writes="targets",
        ragged="targets",
    )
    assert not semi_supervised(labeled, transform=mend, augment=T.Crop(9)).report().warnings


def test_the_report_tells_of_validation_without_labels_but_not_of_such_a_test(here):
    numbered(here / "in", "train/a/0.jpg", "train/b/1.jpg", "val/2.jpg", "test/3.jpg")
    [warning] = semi_supervised("in").report().warnings
    assert "validation data has no 'targets'" in warning


@pytest.fixture
def slices(here):
    (here / "acdc").mkdir()
    shapes = {"p1": (5, 6, 8), "p10": (7, 8, 6), "p10_slice_0": (8, 6), "p10_slice_1": (6, 8)}
    for name, shape in shapes.items():
        with h5py.File(here / f"acdc/{name}.h5", "w") as file:
            file["image"], file["label"] = np.zeros(shape), np.ones(shape, np.uint8)
    return open_dataset("acdc", index=write("train.list", "p10_slice_0", "p10_slice_1"))


def test_the_report_tells_of_volumes_whose_slices_are_trained_on(slices):
    [warning] = semi_supervised(slices, valid=write("v.list", "p1", "p10")).report().warnings
    assert "of the 2 validation rows, 1 are also labeled" in warning


def test_a_step_that_only_evaluated_rows_refuse_names_their_split(slices):
    with pytest.raises(ValueError, match=r"In the split 'valid': .* augment="):
        semi_supervised(slices, valid=write("v.list", "p1"), finish=T.ChannelsFirst(layout="HW"))


def test_columns_of_an_index_go_side_by_side_as_in_a_table():
    lines = (f"{n}.jpg,{n % 2},{1 - n % 2},x" for n in range(4))
    index = write("hot.csv", "image_id,rust,scab,site", *lines)

    def opened(*columns):
        sources = {"features": "image_id", "targets": columns}
        return open_dataset("voc/images", index=index, sources=sources)

    table = open_dataset(index, sources={"features": "image_id", "targets": ["scab", "rust"]})
    assert opened("scab", "rust").spec["targets"] == table.spec["targets"]
    assert opened("scab", "rust").whole("targets").tolist() == [[1, 0], [0, 1]] * 2
    assert len(semi_supervised(opened("scab", "rust"), labeled=2).classes) == 2
    with pytest.raises(ValueError, match=r"'site' of .* is no column of numbers"):
        opened("rust", "site")
    with pytest.raises(KeyError, match="no source 'scap'"):
        opened("rust", "scap")


def test_a_repack_names_what_it_leaves_out_and_hides_its_own_arrays(capsys):
    main(["repack", "voc/images", "--index", coco(), "--output", "c.hdf5"])
    assert "Not copied as sources: 'image_id'" in capsys.readouterr().out
    with pytest.raises(KeyError, match="no source or array 'image_id'") as error:
        open_dataset("c.hdf5", sources=["features", "image_id"])
    assert "'." not in str(error.value).partition("Choose")[2].removesuffix("'.")


def test_folders_in_a_tar_are_said_to_be_no_labels():
    with tarfile.open("plain.tar", "w") as tar:
        tar.add("voc/images")
    with pytest.raises(ValueError, match="Folders within a tar are never labels"):
        semi_supervised("plain.tar")


def test_a_missing_file_in_a_list_gets_no_advice_on_patients():
    with pytest.raises(ValueError, match=r"names no row.*begin it with #\.$"):
        semi_supervised("voc", labeled=write("bad.txt", "0.jpg", "99.jpg"))


def test_a_function_of_an_image_is_told_what_it_gets():
    with pytest.raises(AttributeError, match=r"no attribute 'resize'.*RowFunction"):
        semi_supervised("voc", augment=lambda image: image.resize((3, 3))).train.batch_at(0)


def test_a_shard_without_cls_names_its_other_members():
    with webdataset.TarWriter("noted.tar") as shard:
        shard.write({"__key__": "a", "npy": np.ones(2), "json": {"label": 1}})
    with pytest.raises(ValueError, match=r"no member 'cls', but have 'json'.*'json/label'"):
        semi_supervised("noted.tar")
