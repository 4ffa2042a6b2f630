"""Images with masks: by their folders, and from lists."""

import numpy as np
import pytest
from PIL import Image

import streams
from streams import open_dataset, select, semi_supervised
from streams.formats import encoded
from streams.opening import available_splits
from tests.formats.pictures import as_pillow_reads, numbered, numbers, put, scene, with_palette

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def pairs(dataset, source="targets"):
    return list(zip(*(numbers(dataset.whole(s)) for s in ("features", source)), strict=True))


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("images/a.jpg images/b.jpg masks/b.png", {"train": [(0, 255), (1, 2)]}),
        ("images/a.jpg unlabeled/b.jpg masks/a.png", {"train": [(0, 2), (1, 255)]}),
        (
            "train/img/1.png val/img/1.png train/mask/1_m.png val/mask/1_m.png",
            {"train": [(0, 2)], "valid": [(1, 3)]},
        ),
        (
            "images/training/1.jpg images/validation/1.jpg annotations/validation/1.png "
            "annotations/training/1.png",
            {"train": [(0, 3)], "valid": [(1, 2)]},
        ),
        (
            "train_images/1.png test_images/1.png test_masks/1.png train_masks/1.png",
            {"train": [(0, 3)], "test": [(1, 2)]},
        ),
        ("train/a_01.jpg train_masks/a_01_mask.png", {"train": [(0, 1)]}),
        ("images/pug_1.jpg annotations/trimaps/pug_1.png", {"train": [(0, 1)]}),
        ("images/img_2.png images/img_10.png masks/mask_2.png", {"train": [(1, 255), (0, 2)]}),
        ("a/images/1.png b/images/1.png b/masks/1.png a/masks/1.png", {"train": [(0, 3), (1, 2)]}),
        (
            "images/a.jpg images/b.jpg masks/train/a.png masks/val/b.png",
            {"train": [(0, 2)], "valid": [(1, 3)]},
        ),
        (
            "leftImg8bit/train/ulm/u_1_leftImg8bit.png gtFine/train/ulm/u_1_gtFine_labelIds.png",
            {"train": [(0, 1)]},
        ),
    ],
)
def test_masks_are_paired_with_their_images_in_the_usual_layouts(root, layout, expected):
    numbered(root, *layout.split())
    assert {split: pairs(open_dataset(root, split)) for split in available_splits(root)} == expected


def test_a_split_with_no_mask_has_no_targets_and_stays_out_of_training(root):
    numbered(root, "images/a.jpg", "masks/a.png", "test_images/b.jpg")
    assert (len(open_dataset(root)), open_dataset(root, "test").sources) == (1, ("features",))


@pytest.fixture
def voc(root):
    names = [f"JPEGImages/2007_{n}.jpg" for n in range(4)]
    names += [f"Segmentation{kind}/2007_{n}.png" for kind in ("Class", "Object") for n in (0, 1, 3)]
    put(numbered(root, *names), "ImageSets/Segmentation/val.txt", b"2007_3\n")
    return root


def test_of_several_kinds_of_masks_one_must_be_named_and_voc_keeps_its_split(voc):
    with pytest.raises(ValueError, match=r"'SegmentationClass', 'SegmentationObject'. Say which"):
        open_dataset(voc)
    sources = {"features": "features", "targets": "SegmentationClass", "ids": "SegmentationObject"}
    train = open_dataset(voc, sources=sources)
    assert (pairs(train), pairs(train.split("valid"), "ids")) == (
        [(0, 4), (1, 5), (2, 255)],
        [(3, 9)],
    )
    assert "ids_unlabeled" not in semi_supervised(voc, sources=sources).train.spec


def test_a_list_of_stems_takes_the_masks_that_have_those_names(voc):
    sources = {"features": "features", "targets": "SegmentationClass"}
    assert pairs(open_dataset(voc, index="ImageSets/Segmentation/val.txt", sources=sources)) == [
        (3, 6)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "JPEGImages/2007_1.jpg SegmentationObject/2007_0.png\nJPEGImages/2007_2.jpg\n",
        "/JPEGImages/2007_1.jpg\t/SegmentationObject/2007_0.png\r\n/JPEGImages/2007_2.jpg\r\n",
        "image_path,mask_path,site\nJPEGImages/2007_1.jpg,SegmentationObject/2007_0.png,a\n"
        "JPEGImages/2007_2.jpg,,b\n",
        "mask;image\nSegmentationObject/2007_0.png;JPEGImages/2007_1.jpg\n;JPEGImages/2007_2.jpg\n",
    ],
)
def test_a_list_names_each_images_mask(voc, text):
    dataset = open_dataset(voc, index=put(voc.parent, "pairs.txt", text.encode()))
    assert (dataset.sources, pairs(dataset)) == (("features", "targets"), [(1, 7), (2, 255)])


@pytest.mark.parametrize(
    "mask", ["SegmentationClass/2007_2.png", "SegmentationClassAug/2007_0.png"]
)
def test_a_listed_mask_that_is_absent_is_refused_unless_only_images_are_wanted(voc, mask):
    (voc / "SegmentationObject/2007_0.png").unlink()
    lines = f"JPEGImages/2007_1.jpg SegmentationClass/2007_1.png\nJPEGImages/2007_2.jpg {mask}"
    index = put(voc, "pool.txt", lines.encode())
    with pytest.raises(ValueError, match=f"line 2, is '{mask}', which names no file"):
        open_dataset(voc, index=index)
    assert numbers(open_dataset(voc, index=index, sources="features").whole("features")) == [1, 2]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("images/a.jpg masks/a.png masks/b.png", r"masks/b\.png is a mask, and no image"),
        ("train/images/1.jpg train/masks/2.png val/images/2.jpg val/masks/2.png", "train/masks/2"),
        ("images/a.jpg images/a.png masks/a.png", "several have its name"),
        ("images/a.jpg masks/a.png masks/a.bmp", r"has the mask 'masks/a\.bmp' already"),
    ],
)
def test_a_mask_with_no_one_image_is_refused_by_name(root, layout, message):
    with pytest.raises(ValueError, match=message):
        open_dataset(numbered(root, *layout.split()))


def mask_of(root, mask, orientation=None, size=(4, 6), **options):
    put(root, "images/a.jpg", scene(*size), orientation=orientation)
    put(root, "masks/a.png", mask, **options)
    return open_dataset(root).read([0])["targets"][0]


CLASSES = np.arange(24, dtype=np.uint8).reshape(4, 6)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (with_palette(CLASSES), CLASSES),
        (CLASSES, CLASSES),
        (np.dstack([CLASSES] * 3), CLASSES),
        (CLASSES > 9, (CLASSES > 9).astype(np.uint8)),
        (CLASSES * np.uint16(1000), CLASSES * np.uint16(1000)),
    ],
    ids=["palette", "grey", "grey as colour", "one bit", "16 bits"],
)
def test_a_mask_holds_indices_or_values(root, mask, expected):
    np.testing.assert_array_equal(mask_of(root, mask), expected, strict=True)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (scene(4, 6), "is in colour"),
        (CLASSES.T, r"is 6 high and 4 wide, but its image .*a\.jpg is 4 high and 6 wide"),
        (b"\x89PNG", "cannot be read as a mask"),
    ],
)
def test_a_mask_that_cannot_be_its_images_is_refused_by_name(root, mask, message):
    with pytest.raises(ValueError, match=rf"masks/a\.png {message}"):
        mask_of(root, mask)


def test_masks_that_are_jpegs_are_warned_of(root):
    with pytest.warns(UserWarning, match=r"masks/a\.jpg are JPEGs"):
        open_dataset(numbered(root, "images/a.jpg", "masks/a.jpg"))


def test_values_beyond_the_first_masks_dtype_are_refused(root):
    numbered(root, "images/a.png", "images/b.png", "masks/a.png", size=(4, 6))
    put(root, "masks/b.png", CLASSES.astype(np.uint16) * 100)
    with pytest.raises(ValueError, match=r"b\.png has values beyond the uint8"):
        open_dataset(root).read([1])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_mask_agrees_with_its_turned_image_however_it_was_drawn(root, orientation):
    upright = as_pillow_reads(put(root.parent, "x.png", CLASSES, orientation=orientation), "L")[0]
    assert np.array_equal(mask_of(root, upright, orientation), upright)
    assert np.array_equal(mask_of(root, CLASSES, orientation), upright)
    tag = Image.Exif()
    tag[0x0112] = orientation
    assert np.array_equal(mask_of(root, CLASSES, orientation, exif=tag), upright)


def test_a_turn_that_no_size_reveals_is_warned_of(root):
    with pytest.warns(UserWarning, match=r"a\.jpg is turned upright .* whether .*a\.png"):
        assert np.array_equal(mask_of(root, CLASSES, 3), CLASSES)


@pytest.fixture
def half(root):
    """Six images, of which the even ones have masks that show their red above 128."""
    for n in range(6):
        pixels = scene(20 + n, 30, n)
        put(root, f"images/{n}.png", pixels)
        if n % 2 == 0:
            put(root, f"masks/{n}.png", with_palette(pixels[..., 0] > 128))
    return root


def test_an_image_with_no_mask_has_no_label_and_selecting_decodes_no_mask(half, monkeypatch):
    blank = open_dataset(half).read([1])["targets"][0]
    assert (blank.shape, set(blank.flat)) == ((21, 30), {255})
    monkeypatch.delattr(encoded.EncodedColumn, "_row")
    data = semi_supervised(half)
    assert (data.selection.labeled.tolist(), len(data.pool_rows)) == ([0, 2, 4], 6)
    assert select(open_dataset([half, half]), labeled=None).labeled.tolist() == [0, 2, 4, 6, 8, 10]
    assert select(streams.datasets.Subset(data.dataset, [1, 2]), labeled=None).labeled.tolist() == [
        1
    ]


def test_a_marker_makes_further_masks_no_labels(half):
    put(half, "masks/2.png", np.zeros((22, 30), np.uint8))
    assert select(open_dataset(half), labeled=None, no_label=0).labeled.tolist() == [0, 4]


def test_a_selection_is_refused_once_other_rows_have_masks(half):
    chosen = select(open_dataset(half), labeled=2, stratify=None)
    (half / "masks/4.png").rename(half / "masks/5.png")
    with pytest.raises(ValueError, match="made for other labels"):
        semi_supervised(half, selection=chosen)


def test_masks_move_with_their_images(half):
    steps = [streams.transforms.Flip(), streams.transforms.Crop(16)]
    data = semi_supervised(half, batch_size=3, augment=steps)
    for batch in data.train:
        assert np.array_equal(batch["features_labeled"][:, 0] > 128, batch["targets_labeled"])
    assert data.report().to_dict()["warnings"] == []
