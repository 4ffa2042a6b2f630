import gzip
import hashlib
import shutil
import struct

import numpy as np
import pytest

from streams.builders import build
from streams.opening import open_dataset
from streams.spec import Spec
from tests.builders.helpers import (
    NOT_PUBLISHED,
    class_names,
    everything,
    idx,
    idx_folder,
    provenance,
)

pytestmark = pytest.mark.filterwarnings(NOT_PUBLISHED)
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


@pytest.mark.filterwarnings("error")
def test_the_real_mnist_has_fuels_layout_and_every_byte_of_its_files(shared):
    folder = shared / "data" / "mnist"
    path = build("mnist", folder=folder)
    assert open_dataset("mnist").spec == {
        "features": Spec((1, 28, 28), np.uint8, ("channel", "height", "width")),
        "targets": Spec((1,), np.uint8, ("index",)),
    }
    for split, prefix in [("train", "train"), ("test", "t10k")]:
        rows = everything("mnist", split)
        for kind, array in [
            ("images-idx3", rows["features"][:, 0]),
            ("labels-idx1", rows["targets"][:, 0]),
        ]:
            assert idx(array) == gzip.decompress(
                (folder / f"{prefix}-{kind}-ubyte.gz").read_bytes()
            )
    path.unlink()


def test_the_files_of_another_dataset_are_refused_unless_the_check_is_off(shared):
    folder = shared / "data" / "mnist"
    with pytest.raises(ValueError, match=r"another dataset than fashion-mnist.*--no-check"):
        build("fashion-mnist", folder=folder)
    path = build("fashion-mnist", folder=folder, check=False)
    assert provenance(path)["options"]["check"] is False
    path.unlink()


@pytest.mark.parametrize("saved", ["zipped", "plain", "dotted", "unpacked as .gz", "nested"])
def test_files_are_found_as_people_keep_them(tmp_path, saved):
    folder = tmp_path / "in" / ("MNIST/raw" if saved == "nested" else "")
    parts = idx_folder(folder, zipped=saved in ("zipped", "nested"))
    for path in list(folder.iterdir()):
        names = {"dotted": path.name.replace("-idx", ".idx"), "unpacked as .gz": f"{path.name}.gz"}
        path.rename(folder / names.get(saved, path.name))
    path = build("mnist", folder=tmp_path / "in")
    for split, (images, labels) in parts.items():
        np.testing.assert_array_equal(everything(path, split)["features"][:, 0], images)
        np.testing.assert_array_equal(everything(path, split)["targets"][:, 0], labels)
    digest = hashlib.md5(idx(parts["train"][1])).hexdigest()
    assert provenance(path)["inputs"][LABELS] == f"md5:{digest}"


def test_files_of_another_size_build_with_one_warning(tmp_path):
    idx_folder(tmp_path / "in")
    with pytest.warns(UserWarning, match="not the published file of fashion-mnist") as caught:
        path = build("fashion-mnist", folder=tmp_path / "in")
    assert len(caught) == 1
    assert class_names(path)[9] == "Ankle boot"


def test_two_candidates_for_a_file_are_not_guessed_between(tmp_path):
    idx_folder(tmp_path / "in" / "MNIST")
    shutil.copytree(tmp_path / "in" / "MNIST", tmp_path / "in" / "Fashion")
    with pytest.raises(ValueError, match=r"Both .*Fashion.* and .*MNIST"):
        build("mnist", folder=tmp_path / "in")


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        (IMAGES, lambda data: data[:-1], "cut off or damaged: it declares"),
        (IMAGES, lambda data: gzip.compress(data)[:-100], "cut off or damaged"),
        (IMAGES, lambda data: gzip.compress(data)[:-8] + bytes(8), "CRC check failed"),
        (IMAGES, lambda data: data[:4] + struct.pack(">3I", *[2**31] * 3), "holds 0 bytes"),
        (IMAGES, lambda data: b"<!DOCTYPE html><html>", "not an IDX file of images.*DOCTYPE"),
        (LABELS, lambda data: b"", "not an IDX file of labels"),
        (LABELS, lambda data: idx(np.zeros(5, np.uint8)), "12 images, but .* 5 labels"),
    ],
)
def test_a_bad_file_is_named_and_the_old_build_stays(tmp_path, name, spoil, message):
    idx_folder(tmp_path / "in", zipped=False)
    old = build("mnist", folder=tmp_path / "in").read_bytes()
    path = tmp_path / "in" / name
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=message) as error:
        build("mnist", folder=tmp_path / "in")
    assert str(path) in str(error.value)
    assert [path.read_bytes() for path in (tmp_path / "built").iterdir()] == [old]


def test_a_missing_file_is_named_with_where_to_get_it(tmp_path):
    idx_folder(tmp_path / "in")
    (tmp_path / "in" / f"{LABELS}.gz").unlink()
    with pytest.raises(FileNotFoundError, match=f"has no {LABELS}.gz.* Get it from https"):
        build("mnist", folder=tmp_path / "in")


def test_an_input_is_never_written_over(tmp_path):
    idx_folder(tmp_path / "in")
    with pytest.raises(ValueError, match="also an input"):
        build("mnist", folder=tmp_path / "in", output=tmp_path / "in" / f"{LABELS}.gz")
