"""One image file as a row, with simplejpeg and without."""

import re
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile

from streams import open_dataset
from streams.formats.images import jpeg
from tests.formats.pictures import as_pillow_reads, encoded, put, scene

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tests")
PHOTO = Image.fromarray(scene(61, 83))


@pytest.fixture(params=["simplejpeg", "Pillow alone"])
def decoder(request, monkeypatch):
    if request.param == "simplejpeg":
        pytest.importorskip("simplejpeg")
    else:
        monkeypatch.setattr(jpeg, "_turbo", lambda: None)
    return request.param


@pytest.fixture
def read(tmp_path):
    def row(data, name="x.JPEG", **options):
        return open_dataset(put(tmp_path, name, data), **options).read([0])["features"][0]

    return row


FILES = {
    "4:2:0": encoded(PHOTO),
    "4:2:2": encoded(PHOTO, subsampling=1),
    "4:4:4": encoded(PHOTO, subsampling=0, quality=96),
    "progressive": encoded(PHOTO, progressive=True),
    "restarts": encoded(PHOTO, restart_marker_rows=1),
    "stored as RGB": encoded(PHOTO, keep_rgb=True),
    "grey": encoded(PHOTO.convert("L")),
    "CMYK": encoded(PHOTO.convert("CMYK")),
    "middle grey": encoded(Image.new("RGB", (40, 30), (128,) * 3)),
    "bytes after the end": encoded(PHOTO) + b"trailer",
    "padding before the end": encoded(PHOTO)[:-2] + bytes(40) + b"\xff\xd9",
    "a gap in the header": encoded(PHOTO)[:20] + b"ab" + encoded(PHOTO)[20:],
    "two views": encoded(PHOTO, "MPO", save_all=True, append_images=[PHOTO.rotate(9)]),
    "XMP": encoded(PHOTO, xmp=b'<x tiff:Orientation="6"/>'),
    "palette": encoded(PHOTO.convert("P"), "PNG"),
    "alpha": encoded(PHOTO.convert("RGBA"), "PNG"),
    "one bit": encoded(PHOTO.convert("1"), "PNG"),
    **{kind: encoded(PHOTO, kind) for kind in ("PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")},
}


@pytest.mark.parametrize("mode", [None, "L"])
def test_every_kind_of_file_has_pillows_pixels_whatever_its_name(read, decoder, mode):
    for kind, data in FILES.items():
        row, expected = read(data, mode=mode), as_pillow_reads(data, mode or "RGB")
        np.testing.assert_array_equal(row, expected, kind, strict=True)
        assert row.flags.writeable and row.transpose(1, 2, 0).flags.c_contiguous, kind


def test_simplejpeg_decodes_an_ordinary_file_without_pillow(read, monkeypatch):
    pytest.importorskip("simplejpeg")
    monkeypatch.delattr(Image, "open")
    assert read(FILES["4:2:0"]).shape == (3, 61, 83)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_images_are_turned_upright(read, decoder, kind):
    for orientation in range(1, 10):
        data = encoded(PHOTO, kind, orientation)
        np.testing.assert_array_equal(read(data), as_pillow_reads(data), str(orientation))


@pytest.mark.filterwarnings("ignore:.*(Corrupt EXIF|Truncated File)")
@pytest.mark.parametrize("padding", [False, True], ids=["plainly", "where Pillow is told to pad"])
def test_a_cut_off_file_is_refused_by_name(read, decoder, padding, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", padding)
    for kind in ["4:2:0", "progressive", "CMYK", "PNG", "BMP", "GIF", "TIFF", "WEBP"]:
        data = FILES[kind]
        assert read(data).shape == (3, 61, 83)
        for size in (0, 1, 30, len(data) // 2, len(data) * 9 // 10):
            with pytest.raises(ValueError, match=r"x\.JPEG (cannot be read as an image|is empty)"):
                read(data[:size])


@pytest.mark.parametrize("kind", ["4:2:0", "4:4:4", "grey", "CMYK", "restarts"])
def test_a_cut_off_jpeg_that_was_given_an_end_is_never_half_grey(read, decoder, kind):
    with pytest.raises(ValueError, match=r"x\.JPEG .*cut off or damaged"):
        read(FILES[kind][: len(FILES[kind]) * 3 // 4] + b"\xff\xd9")


def test_a_jpeg_whose_pixels_end_long_before_its_bytes_is_damaged(read):
    pytest.importorskip("simplejpeg")
    data = FILES["4:4:4"]
    with pytest.raises(ValueError, match="damaged"):
        read(data[:3000] + data[1000:])


def test_a_png_with_a_changed_byte_is_refused(read):
    data = bytearray(encoded(PHOTO, "PNG", compress_level=0))
    data[-20] ^= 1  # In zlib's own checksum, which a decoder may never reach.
    with pytest.raises(ValueError, match="a checksum differs"):
        read(bytes(data))


@pytest.mark.filterwarnings("ignore:Image size")
def test_an_image_past_the_limit_is_refused_by_its_header(read, decoder):
    for side in (9000, 10_000, 60_000):
        start = FILES["grey"].index(b"\xff\xc0") + 5
        data = FILES["grey"][:start] + struct.pack(">HH", side, side) + FILES["grey"][start + 4 :]
        with pytest.raises(ValueError, match=r"x\.JPEG declares more than .* 80,000,000 pixels"):
            read(data)


def test_an_animation_is_refused(read):
    with pytest.raises(ValueError, match="several frames"):
        read(encoded(PHOTO, "GIF", save_all=True, append_images=[PHOTO.rotate(9)]))


@pytest.mark.parametrize(("dtype", "mode"), [("u2", "I;16"), ("i4", "I"), ("f4", "F")])
def test_deeper_pixels_are_refused_unless_a_mode_keeps_them(read, dtype, mode):
    pixels = (scene()[..., 0] * 200.5).astype(dtype)
    data = encoded(pixels, "PNG" if dtype == "u2" else "TIFF")
    for lesser in (None, "L"):
        with pytest.raises(ValueError, match=rf'x\.JPEG has pixels of .*mode="{mode}"'):
            read(data, mode=lesser)
    for keeping in (mode, "stored"):
        np.testing.assert_array_equal(read(data, mode=keeping), pixels[None], strict=True)
    with pytest.raises(ValueError, match=r'uint8.*mode="L"'):
        read(FILES["grey"], mode=mode)


def test_alpha_is_kept_on_request(read):
    pixels = np.dstack([scene(), scene(seed=1)[..., 0]])
    for mode in ("RGBA", "stored"):
        assert np.array_equal(read(encoded(pixels, "PNG"), mode=mode), pixels.transpose(2, 0, 1))


@pytest.mark.parametrize(("bands", "dtype"), [(13, "u2"), (13, "u1"), (3, "u2"), (1, ">f8")])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_a_tiff_that_pillow_would_change_is_read_as_stored(tmp_path, bands, dtype, planes):
    pixels = np.random.default_rng(0).integers(0, 4096, (bands, 6, 7)).astype(dtype)
    stored = pixels.transpose(1, 2, 0) if planes == "contig" else pixels
    layout = {"planarconfig": planes} if bands > 1 else {}
    kind = "rgb" if bands == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "x.tif", stored.squeeze(), photometric=kind, **layout)
    with pytest.raises(ValueError, match=r'x\.tif is a TIFF with .*mode="stored"'):
        open_dataset(tmp_path).read([0])
    dataset = open_dataset(tmp_path, mode="stored")
    assert dataset.spec["features"].shape == (bands, None, None)
    assert np.array_equal(dataset.read([0])["features"][0], pixels)
    (tmp_path / "y.tif").write_bytes((tmp_path / "x.tif").read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"y\.tif cannot be read"):
        open_dataset(tmp_path, mode="stored").read([1])


def test_deep_colour_in_a_png_is_refused(read):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header, pixels = struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0), zlib.compress(b"\0" + b"\x0f" * 6)
    chunks = map(chunk, [b"IHDR" + header, b"IDAT" + pixels, b"IEND"])
    with pytest.raises(ValueError, match="several bands of more than 8 bits"):
        read(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def test_an_image_that_is_stored_unlike_the_first_is_refused(tmp_path):
    put(tmp_path, "a.png", PHOTO.convert("L")), put(tmp_path, "b.png", PHOTO)
    with pytest.raises(ValueError, match=r"b\.png is \(3, 61, 83\) uint8, but .*a\.png"):
        open_dataset(tmp_path, mode="stored").read([1])


def test_an_unknown_mode_is_refused_with_the_known_ones(read):
    with pytest.raises(ValueError, match=re.escape("'I;16', 'I', 'F', 'stored', of which 'L' is")):
        read(FILES["grey"], mode="grey")
