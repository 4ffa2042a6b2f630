import struct

import numpy as np
import pytest
import scipy.io

from streams.builders import build
from streams.formats import matlab5
from streams.opening import available_splits
from tests.builders.helpers import NOT_PUBLISHED, everything, numbered_images, peak_bytes

pytestmark = pytest.mark.filterwarnings(NOT_PUBLISHED)


def save(folder, split, images, labels=None, **options):
    labels = np.arange(len(images), dtype=np.uint8) % 10 + 1 if labels is None else labels
    folder.mkdir(exist_ok=True)
    variables = {"note": "text", "y": labels[:, None], "X": images.transpose(2, 3, 1, 0)}
    scipy.io.savemat(folder / f"{split}_32x32.mat", variables, **options)


@pytest.fixture
def folder(tmp_path):
    for split in ("train", "test", "extra"):
        save(tmp_path / "in", split, numbered_images(3, (3, 32, 32)))
    return tmp_path / "in"


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_all_three_parts_are_upright_with_the_digit_zero_as_class_zero(tmp_path, compressed, dtype):
    sizes = {"train": 12, "test": 1, "extra": 1500}
    images = {split: numbered_images(rows, (3, 32, 32), rows) for split, rows in sizes.items()}
    for split, rows in sizes.items():
        labels = (np.arange(rows) % 10 + 1).astype(dtype)
        save(tmp_path / "in", split, images[split], labels, do_compression=compressed)
    path = build("svhn", folder=tmp_path / "in")
    assert path.name == "svhn_format_2.hdf5"
    for split, rows in sizes.items():
        np.testing.assert_array_equal(everything(path, split)["features"], images[split])
        assert everything(path, split)["targets"].tolist() == [[(n + 1) % 10] for n in range(rows)]


def test_without_the_extra_file_it_builds_the_rest_and_says_so(folder):
    (folder / "extra_32x32.mat").unlink()
    with pytest.warns(UserWarning, match="no 'extra' split|not the published") as caught:
        assert available_splits(build("svhn", folder=folder)) == ("train", "test")
    assert "no 'extra' split" in str(caught[-1].message)


def test_a_large_part_is_never_held_whole(folder):
    save(folder, "extra", numbered_images(15_000, (3, 32, 32)), do_compression=True)
    assert peak_bytes(lambda: build("svhn", folder=folder)) < 25 << 20


@pytest.mark.parametrize(
    ("compressed", "spoil", "message"),
    [
        (False, lambda data: data[:-50], "cut off"),
        (True, lambda data: data[:-4] + bytes(4), "incorrect data check"),
        (False, lambda data: b"<html>" * 50, "not a MATLAB file"),
        (False, lambda data: data[:128], "no numeric array 'X'"),
        (
            False,
            lambda data: data.replace(
                struct.pack("<4i", 32, 32, 3, 3), struct.pack("<4i", 32, 32, 3, 2**30)
            ),
            r"has X as \(32, 32, 3, 1073741824\) and y as \(3, 1\)",
        ),
    ],
)
def test_a_damaged_file_is_named(folder, compressed, spoil, message):
    save(folder, "test", numbered_images(3, (3, 32, 32)), do_compression=compressed)
    path = folder / "test_32x32.mat"
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"test_32x32\.mat .*{message}"):
        build("svhn", folder=folder)


def test_arrays_of_another_dataset_are_refused(folder):
    save(folder, "test", numbered_images(3, (1, 28, 28)))
    with pytest.raises(ValueError, match=r"has X as \(28, 28, 1, 3\)"):
        build("svhn", folder=folder)


def test_a_big_endian_file_of_doubles_stored_as_integers_reads_as_in_scipy(tmp_path):
    matrix = struct.pack(">4I4I", 6, 8, 6, 0, 5, 8, 2, 1) + struct.pack(">HH4s", 1, 1, b"y")
    matrix += struct.pack(">HH2h", 4, 3, 7, 300)
    pixels = struct.pack(">4I4I", 6, 8, 9, 0, 5, 8, 8, 2) + struct.pack(">HH4s", 1, 1, b"X")
    pixels += struct.pack(">2I", 2, 16) + bytes(range(16))
    elements = (struct.pack(">2I", 14, len(element)) + element for element in (matrix, pixels))
    path = tmp_path / "a.mat"
    path.write_bytes(b"MATLAB 5.0".ljust(124) + b"\1\0MI" + b"".join(elements))
    assert matlab5.whole(path, "y").tolist() == [[7], [300]]
    [records] = matlab5.byte_records(path, "X", 2, 8)
    assert records.tolist() == scipy.io.loadmat(path)["X"].T.tolist()
