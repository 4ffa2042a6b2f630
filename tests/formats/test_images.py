import itertools
import os
import re
import struct
import zlib

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import streams
from streams.builders import convert
from streams.formats.images.store import ImageStore
from streams.opening import available_splits
from tests.builders.helpers import class_names, everything, peak_bytes, provenance


@pytest.fixture
def root(tmp_path):
    return tmp_path / "images"


def save(root, name, value=0, mode="L", size=(4, 2), **options):
    """An image whose every pixel is `value`."""
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, value).convert(mode).save(root / name, **options)


def converted(root, **options):
    return convert(root, root.parent / "out.hdf5", **options)


def values_and_targets(path, split="train"):
    rows = everything(path, split)
    return list(
        zip(rows["features"][:, 0, 0, 0].tolist(), rows["targets"][:, 0].tolist(), strict=True)
    )


def test_subfolders_are_classes_and_the_rest_is_unlabeled(root):
    names = ["cat/a.png", "cat/deeper/b.PNG", "dog/a.BMP", "Unlabeled/x/a.png", "loose.tif"]
    for value, name in reversed(list(enumerate(names))):
        save(root, name, value)
    path = converted(root)
    assert values_and_targets(path) == [(0, 0), (1, 0), (2, 1), (3, -1), (4, -1)]
    assert class_names(path) == ["cat", "dog"]
    assert provenance(path)["inputs"].keys() == {"images"}
    with h5py.File(path) as file:
        assert file["file_names"].asstr()[...].tolist() == names
    data = streams.semi_supervised(path, labeled=None, batch_size=2)
    assert (data.selection.labeled.tolist(), len(data.selection.pool)) == ([0, 1, 2], 5)


def test_numbered_classes_keep_their_numbers(root):
    for number in range(12):
        save(root, f"{number}/a.png", number)
    assert values_and_targets(converted(root)) == [(number, number) for number in range(12)]


@pytest.mark.filterwarnings("error")
def test_stray_files_and_a_link_back_up_change_nothing(root):
    save(root, "cat/a.png", 7)
    save(root, "cat/.ipynb_checkpoints/a.png")
    save(root, "__MACOSX/cat/a.png")
    (root / "empty").mkdir()
    (root / "cat" / "up").symlink_to(root)
    for name in ("README.md", "paper.pdf", "old.h5", "cat/Thumbs.db", "cat/._a.png", ".DS_Store"):
        (root / name).write_bytes(b"not a picture")
    path = converted(root)
    assert (values_and_targets(path), class_names(path)) == ([(7, 0)], ["cat"])


def test_pictures_that_cannot_be_read_are_not_left_out_in_silence(root):
    save(root, "cat/a.png")
    (root / "cat" / "b.HEIC").touch()
    with pytest.warns(UserWarning, match=r"left out: .*b\.HEIC"):
        converted(root)


def test_folders_named_for_splits_are_splits_with_one_coding(root):
    names = ["train/cat/a", "train/dog/a", "unlabeled/a", "val/dog/a", "test/a"]
    for value, name in enumerate(names):
        save(root, f"{name}.png", value)
    path = converted(root)
    assert available_splits(path) == ("train", "valid", "test")
    assert values_and_targets(path) == [(0, 0), (1, 1), (2, -1)]
    assert values_and_targets(path, "valid") == [(3, 1)]
    assert everything(path, "test").keys() == {"features"}


def test_a_class_may_be_called_train_but_splits_may_not_mix_with_classes(root):
    save(root, "train/a.png")
    save(root, "bus/a.png")
    assert class_names(converted(root)) == ["bus", "train"]
    save(root, "test/a.png")
    with pytest.raises(ValueError, match="both the splits 'test', 'train' and the folders 'bus'"):
        converted(root)


@pytest.mark.parametrize(
    ("modes", "channels"), [(["L", "LA", "1"], 1), (["L", "RGB", "RGBA", "P", "CMYK", "LA"], 3)]
)
def test_mixed_modes_become_grey_or_colour(root, modes, channels):
    for number, mode in enumerate(modes):
        save(root, f"a/{number}.tiff", 255, mode)
    expected = np.full((len(modes), channels, 2, 4), 255, np.uint8)
    np.testing.assert_array_equal(everything(converted(root))["features"], expected, strict=True)


def test_sixteen_bits_are_kept_or_beside_eight_scaled_and_never_clipped(root):
    (root / "a").mkdir(parents=True)
    Image.fromarray(np.full((2, 4), 0x8001, np.uint16)).save(root / "a" / "deep.png")
    assert values_and_targets(converted(root)) == [(0x8001, 0)]
    assert values_and_targets(converted(root, size=(1, 1))) == [(0x8001, 0)]
    save(root, "a/plain.png", 7)
    with pytest.warns(UserWarning, match=r"deep\.png, are reduced"):
        assert values_and_targets(converted(root)) == [(0x80, 0), (7, 0)]
    Image.fromarray(np.zeros((2, 4), np.float32)).save(root / "a" / "float.tif")
    with pytest.raises(ValueError, match=r"float\.tif is float32"):
        converted(root)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_a_photo_is_turned_as_its_camera_says(root, suffix):
    upright = np.zeros((16, 32, 3), np.uint8)
    upright[:8, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    root.mkdir()
    Image.fromarray(np.rot90(upright)).save(root / f"a.{suffix}", exif=exif, quality=100)
    found = everything(converted(root))["features"][0]
    np.testing.assert_allclose(found, upright.transpose(2, 0, 1), atol=20)


def test_sizes_that_differ_are_kept_or_made_one(root):
    save(root, "a/1.png", 1, size=(4, 2))
    save(root, "a/2.png", 2, size=(6, 9))
    with pytest.warns(UserWarning, match="--size"):
        rows = everything(converted(root))["features"]
    assert [row.shape for row in rows] == [(1, 2, 4), (1, 9, 6)]
    rows = everything(converted(root, size=(3, 5)))["features"]
    assert rows.tolist() == [[[[1] * 5] * 3], [[[2] * 5] * 3]]


def test_a_name_that_is_not_text_is_kept_readable(root):
    save(root, os.fsdecode(b"caf\xe9/a.png"))
    assert class_names(converted(root)) == ["caf\\xe9"]


def declaring(side):
    def spoil(data):
        header = b"IHDR" + struct.pack(">2I", side, side) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "empty, or not a picture"),
        (lambda data: data[:45], "truncated"),
        (declaring(10_000), "limit of 80,000,000 pixels"),
        (declaring(10**9), "limit of 80,000,000 pixels"),
    ],
)
def test_a_bad_image_is_named_and_nothing_is_written(root, spoil, message):
    save(root, "a/good.png")
    (root / "a" / "bad.png").write_bytes(spoil((root / "a" / "good.png").read_bytes()))
    with pytest.raises(ValueError, match=rf"bad\.png .*{message}"):
        converted(root)
    assert not (root.parent / "out.hdf5").exists()


def test_a_stack_is_not_cut_to_its_first_frame(root):
    save(root, "a/stack.tif", save_all=True, append_images=[Image.new("L", (4, 2), 9)])
    with pytest.raises(ValueError, match="several frames"):
        converted(root)


def test_a_folder_without_images_is_refused(root):
    root.mkdir()
    with pytest.raises(ValueError, match="no images in"):
        converted(root)


def test_the_pixels_of_all_images_are_never_held_together(root):
    save(root, "a/0.png", size=(700, 700))
    for number in range(1, 100):
        os.link(root / "a" / "0.png", root / "a" / f"{number}.png")
    assert peak_bytes(lambda: converted(root)) < 24 << 20


@pytest.mark.parametrize("top", ["labeled", "train/Labelled", "labeled/train"])
def test_a_folder_called_labeled_holds_the_classes(root, top):
    for value, name in enumerate([f"{top}/cat/a.png", f"{top}/dog/a.png", "unlabeled/a.png"]):
        save(root, name, value)
    path = converted(root)
    assert class_names(path) == ["cat", "dog"]
    assert values_and_targets(path) == [(0, 0), (1, 1), (2, -1)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/cat/a.png", "train/dog/a.png", "extra/a.png"], "the folders 'extra'"),
        (["labeled/a.png", "unlabeled/a.png"], "a.png has no class"),
        (["seg_train/a/1.png", "seg_test/a/1.png", "seg_pred/1.png"], "the folders 'seg_pred'"),
        (["cat/train/1.png", "cat/test/1.png", "cat/more/1.png"], "the folders 'more'"),
        (["cat_train/1.png", "cat_test/1.png", "dog_train/1.png"], "could be the split 'train'"),
        (["test/cat/train/1.png"], "in the split 'test', but holds the splits 'train'"),
        (["images/1.png", "masks/1.png"], "'images' and 'masks' look like images and their masks"),
        (["train/img/1.png", "train/mask/1_m.png"], "images and their masks"),
        (["JPEGImages/1.jpg", "SegmentationClass/1.png"], "images and their masks"),
        (["images/train/1.png", "annotations/train/1.png"], "images and their masks"),
        (["case1/ct/1.png", "case1/ground_truth/1.png"], "images and their masks"),
        (["JPEGImages/1.jpg", "SegmentationClass/2.png"], "images and their masks"),
        (["lung_images/1.png", "lung_masks/m1.png"], "images and their masks"),
        (["photos/1.png", "leaf_masks/1_seg.png"], "images and their masks"),
        (["train_images/1.png", "train_masks/1.png"], "images and their masks"),
    ],
)
def test_a_folder_that_is_no_class_is_refused(root, names, message):
    for name in names:
        save(root, name)
    with pytest.raises(ValueError, match=message):
        converted(root)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["photos/cat/a.png", "photos/dog/a.png"], "the one class 'photos'"),
        (["train/cat/a.png", "val/images/a.png"], "No training image .* class 'images'"),
        (["a/1.png", "a/1_mask.png", "b/1.png"], "'1_mask' look like the masks of others"),
        (["a/train/cat/1.png", "a/train/dog/1.png", "b/1.png"], "If the classes are 'cat', 'dog'"),
    ],
)
def test_a_folder_that_may_be_no_class_gets_a_warning(root, names, message):
    for name in names:
        save(root, name)
    with pytest.warns(UserWarning, match=message):
        converted(root)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "layout",
    [
        "training_set/cat=train:0 training_set/dog=train:1 test_set/dog=test:1",
        "seg_train/seg_train/cat=train:0 seg_train/seg_train/dog=train:1 seg_test/dog=test:1",
        "train/cat=train:0 train/dog=train:1 test1/test1=test:-1",
        "train=train:-1 test1=test:-1",
        "train2017/cat=train:0 train2017/dog=train:1 unlabeled2017=train:-1 val2017/dog=valid:1",
        "labeled_data/cat=train:0 labeled_data/dog=train:1 unlabeled_data/cat=train:-1",
        "TrainLabeled/a=train:0 TrainLabeled/b=train:1 TrainUnlabeled=train:-1",
        "train/cat=train:0 train/dog=train:1 test_unlabeled=test:-1",
        "cat/train=train:0 dog/train=train:1 cat/test=test:0 dog/Testing=test:1",
        "cat/labeled=train:0 dog=train:1 cat/unlabeled=train:-1",
        "train/bus=train:0 train/train=train:1 test/train=test:1",
    ],
)
def test_splits_are_known_by_the_names_that_arrays_have(root, layout):
    expected = dict(entry.split("=") for entry in layout.split())
    for folder in expected:
        save(root, f"{folder}/1.png")
    store, found = ImageStore([root]), {}
    for split in store.splits():
        dataset = store.dataset(split)
        targets = next(dataset.blocks()).get("targets", np.full((len(dataset), 1), -1))
        for name, [target] in zip(dataset.names, targets, strict=True):
            found[name.removesuffix("/1.png")] = f"{split}:{target}"
    assert found == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "classes",
    [
        "bus car train",
        "mask no_mask",
        "face mask",
        "mask_images no_mask_images",
        "bullet_train freight_train",
        "bullet_train test_tube train_station",
        "negative_test positive_test",
        "invalid valid",
        "correct mislabeled",
    ],
)
@pytest.mark.parametrize("top", ["", "train/"])
def test_classes_that_sound_like_splits_or_masks_stay_classes(root, top, classes):
    for name in classes.split():
        save(root, f"{top}{name}/1.png")
    assert class_names(converted(root)) == classes.split()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"])
def test_a_tiff_has_the_values_that_tifffile_reads_or_is_refused_by_name(root, dtype, bands):
    root.mkdir()
    pixels = np.random.default_rng(0).integers(-(2**31), 2**31, (bands, 6, 7)).astype(dtype)
    for order, packing, planes in itertools.product("<>", [None, "zlib"], ["contig", "separate"]):
        tifffile.imwrite(
            root / "a.tif",
            (pixels if planes == "separate" else pixels.transpose(1, 2, 0)).squeeze(),
            photometric="rgb" if bands in (3, 4) else "minisblack",
            extrasamples=[0] if bands == 4 else None,
            planarconfig=planes if bands > 1 else None,
            byteorder=order,
            compression=packing,
        )
        try:
            found = ImageStore([root]).dataset("train").whole("features")[0]
        except ValueError as error:
            assert re.search(rf"a\.tif is a TIFF with {bands} band.*{pixels.dtype}", str(error))
            assert (dtype, bands) not in [("u1", 1), ("u1", 3), ("u2", 1)]
        else:
            np.testing.assert_array_equal(found, pixels)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("packing", [None, "zlib"])
def test_a_tiff_with_white_at_zero_keeps_its_values_and_warns(root, dtype, packing):
    root.mkdir()
    pixels = np.arange(42, dtype=dtype).reshape(6, 7)
    tifffile.imwrite(root / "a.tif", pixels, photometric="miniswhite", compression=packing)
    with pytest.warns(UserWarning, match=r"a\.tif, 0 stands for white"):
        found = ImageStore([root]).dataset("train").whole("features")
    np.testing.assert_array_equal(found[0, 0], tifffile.imread(root / "a.tif"))


@pytest.mark.parametrize(
    "classes", ["face_masks picture_frames shoes", "invoices photos shipping_labels"]
)
def test_classes_with_a_word_for_masks_or_images_stay_classes(root, classes):
    for number, name in enumerate(classes.split()):
        save(root, f"{name}/{number}.png")
    assert class_names(converted(root)) == classes.split()


def deep_png(colour_type, bands):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">2I5B", 1, 1, 16, colour_type, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(b"\0" + b"\x0f\xff" * bands)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, pixels, b"IEND"]))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("rgb.png", deep_png(2, 3)),
        ("alpha.png", deep_png(4, 2)),
        ("rgb.ppm", b"P6 1 1 65535\n" + b"\x0f\xff" * 3),
    ],
    ids=range(3),
)
def test_deep_colour_is_not_cut_to_its_top_bits(root, name, data):
    root.mkdir()
    (root / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name} has several bands of more than 8 bits"):
        converted(root)


def test_a_jpeg_2000_of_deep_colour_is_refused(root):
    save(root, "a.jp2", mode="RGB")
    data = (root / "a.jp2").read_bytes()
    (root / "a.jp2").write_bytes(data.replace(b"\x07\x01\x01" * 3, b"\x0f\x01\x01" * 3))
    with pytest.raises(ValueError, match="more than 8 bits"):
        converted(root)


def test_each_format_of_8_bits_is_read(root):
    for end, mode in itertools.product(["png", "ppm", "jp2", "tif", "bmp"], ["L", "RGB"]):
        save(root, f"{mode}.{end}", 255, mode)
    for end in ["png", "pbm", "tif"]:
        save(root, f"1.{end}", 255, "1")
    assert (everything(converted(root))["features"] == 255).all()
