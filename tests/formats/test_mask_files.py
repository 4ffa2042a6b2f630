"""Masks that would go wrong unseen: scaled, turned, astray, or absent from a whole folder."""

import pickle
import struct
import zlib

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from streams import open_dataset, select, semi_supervised
from streams.cli.repack import repack
from streams.formats.images.frames import turned
from streams.opening import open_store
from tests.formats.pictures import numbered, numbers, put, scene

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def grey_png(bits, line):
    """Four pixels. Pillow writes so few bits only with a palette."""
    head = b"IHDR" + struct.pack(">IIBBBBB", 4, 1, bits, 0, 0, 0, 0)
    chunks = head, b"IDAT" + zlib.compress(b"\0" + line), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks
    )


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.png", grey_png(2, bytes([0b00_01_10_11]))),
        ("a.png", grey_png(4, b"\x01\x23")),
        ("a.pgm", b"P5 4 1 3\n\0\1\2\3"),
        ("a.pgm", b"P5 4 1 255\n\0\1\2\3"),
        ("a.pgm", b"P2 4 1 20\n0 1 2 3\n"),
        ("a.pgm", b"P5 4 1 1000\n\0\0\0\1\0\2\0\3"),
    ],
)
def test_a_mask_of_few_levels_keeps_its_values(tmp_path, name, data):
    put(tmp_path, "images/a.png", scene(1, 4))
    put(tmp_path, f"masks/{name}", data)
    assert open_dataset(tmp_path).whole("targets")[0].tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16])
def test_a_mask_whose_tiff_calls_zero_white_is_not_inverted(tmp_path, dtype):
    put(tmp_path, "images/a.png", scene(1, 4))
    white = {} if dtype is bool else {"photometric": "miniswhite"}  # So booleans are by default.
    tifffile.imwrite(put(tmp_path, "masks/a.tif", b""), np.array([[0, 1, 0, 0]], dtype), **white)
    assert open_dataset(tmp_path).whole("targets")[0].tolist() == [[0, 1, 0, 0]]


@pytest.mark.parametrize("bands", [2, 4])
def test_a_mask_that_is_drawn_only_in_its_transparency_is_refused(tmp_path, bands):
    mask = np.zeros((4, 5, bands), np.uint8)
    mask[:2, :, -1] = 255
    put(tmp_path, "images/a.png", scene(4, 5))
    put(tmp_path, "masks/a.png", mask)
    with pytest.raises(ValueError, match=r"a\.png.* only in its transparency"):
        open_dataset(tmp_path).read([0])
    mask[:2, :, :-1] = 3
    put(tmp_path, "masks/a.png", mask)
    assert open_dataset(tmp_path).whole("targets")[0][:, 0].tolist() == [3, 3, 0, 0]


def tagged_tiff(path, pixels, orientation):
    path.parent.mkdir(exist_ok=True)
    kind = "rgb" if pixels.ndim == 3 else "minisblack"
    tifffile.imwrite(path, pixels, photometric=kind, extratags=[(274, "H", 1, orientation)])


@pytest.mark.parametrize(("mode", "dtype"), [("RGB", "u1"), ("stored", "u1"), ("stored", "u2")])
@pytest.mark.parametrize(("tag", "mask"), [(6, "a.png"), (7, "a.png"), (3, "a.tif"), (8, "a.tif")])
def test_a_tiff_with_an_orientation_and_its_mask_are_turned_alike(tmp_path, mode, dtype, tag, mask):
    pixels = scene(4, 6)
    tagged_tiff(tmp_path / "images/a.tif", pixels.astype(dtype), tag)
    if mask == "a.tif":
        tagged_tiff(tmp_path / "masks/a.tif", pixels[..., 0], tag)
    else:
        put(tmp_path, "masks/a.png", pixels[..., 0].copy())
    row = open_dataset(tmp_path, mode=mode).read([0])
    assert_array_equal(row["features"][0], turned(pixels, tag).transpose(2, 0, 1))
    assert_array_equal(row["targets"][0], row["features"][0][0])


def test_a_tiff_that_is_upside_down_warns_that_its_mask_may_not_be(tmp_path):
    tagged_tiff(tmp_path / "images/a.tif", scene(4, 6), 3)
    put(tmp_path, "masks/a.png", np.zeros((4, 6), np.uint8))
    with pytest.warns(UserWarning, match="nothing tells whether"):
        open_dataset(tmp_path).read([0])


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ("masks/b01.png", "no image has its name"),
        ("masks/b1.png masks/b1.bmp", "its image has the mask"),
        ("images/b1.png masks/b1.png", "several have its name"),
    ],
)
def test_an_index_of_images_hides_no_mask_that_is_astray(tmp_path, others, cause):
    numbered(tmp_path, "images/a.jpg", "images/b1.jpg", "masks/a.png", *others.split())
    (tmp_path / "all.txt").write_text("images/a.jpg\nimages/b1.jpg\n")
    with pytest.raises(ValueError, match=rf"b0?1\.png is a mask, and {cause}"):
        open_dataset(tmp_path, index="all.txt")
    assert len(open_dataset(tmp_path, index="all.txt", sources=["features"])) == 2


def test_masks_of_absent_images_do_no_harm_where_all_listed_ones_have_theirs(tmp_path):
    numbered(tmp_path, "images/a.jpg", "masks/a.png", "masks/gone.png")
    (tmp_path / "all.txt").write_text("a\n")
    assert numbers(open_dataset(tmp_path, index="all.txt").whole("targets")) == [1]


def test_vocs_list_holds_images_out_however_it_spells_them(tmp_path):
    names = ["a", "b", "c.1", "d e", "f"]
    numbered(tmp_path, *(f"JPEGImages/{name}.jpg" for name in names), "SegmentationClass/a.png")
    lines = b"JPEGImages/a.jpg SegmentationClass/a.png\r\nb.jpg\r\nc.1 \r\nd e\r\n\r\n"
    put(tmp_path, "ImageSets/Segmentation/val.txt", lines)
    assert list(open_dataset(tmp_path).names) == ["JPEGImages/f.jpg"]
    put(tmp_path, "ImageSets/Segmentation/val.txt", b"a\nbb\n")
    with pytest.warns(UserWarning, match=r"val\.txt lists 'bb'"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("given", [str, open_dataset])
def test_a_folder_without_masks_joins_one_with_them_and_has_no_labels(tmp_path, given):
    numbered(tmp_path / "some", "images/a.png", "images/b.png", "masks/a.png", "masks/b.png")
    put(tmp_path, "none/c.jpg", scene(5, 7))
    joined = open_dataset([given(tmp_path / "none"), given(tmp_path / "some")])
    data = semi_supervised(joined, selection=select(joined, labeled=2, stratify=None), batch_size=1)
    assert data.selection.labeled.tolist() == [1, 2]
    with open_store([tmp_path / "none", tmp_path / "some"]) as store:
        repack(store, tmp_path / "a.hdf5")
    for rows in (
        joined,
        pickle.loads(pickle.dumps(joined)),
        open_dataset(tmp_path / "a.hdf5"),
    ):
        blank, *masks = rows.whole("targets")
        assert (blank.shape, set(blank.flat), numbers(masks)) == ((5, 7), {255}, [2, 3])
        assert rows.stored_column("targets").labeled().tolist() == [False, True, True]


def test_ragged_targets_that_only_some_parts_have_point_to_the_pool():
    images = [np.zeros((3, 4)), np.zeros((4, 4))]
    with pytest.raises(ValueError, match=r"Only some of the parts have 'targets'.*unlabeled="):
        open_dataset([{"features": images, "targets": images}, {"features": images}])
