"""`ColorJitter`, `Grayscale`, `GaussianBlur` and `Erase`, against Pillow, SciPy and colorsys."""

import colorsys

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage, stats

from streams import transforms as T
from streams.spec import ragged
from streams.transforms.images import blur, planes
from tests.transforms.helpers import assert_same, keys, pictures, run

ENHANCERS = [ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color]
STEPS = [T.ColorJitter(0.8, 0.8, 0.8, 0.5), T.Grayscale(0.5), T.GaussianBlur(p=0.7)]


def made(step, rows):
    return run(step, rows)["features"]


@pytest.mark.parametrize("shape", [(21, 38, 3), (21, 38)], ids=str)
def test_jitter_gives_the_pixels_that_pillow_gives_in_the_drawn_order(shape):
    step, rows = T.ColorJitter(0.8, 0.8, 0.8), pictures(30, shape)
    _, orders, factors = step._draw(keys(30))
    for row, result, order, amounts in zip(rows, made(step, rows), orders, factors, strict=True):
        image = Image.fromarray(row)
        for code, factor in zip(order, amounts, strict=True):
            image = ENHANCERS[code](image).enhance(factor)
        np.testing.assert_array_equal(result, image)


@pytest.mark.parametrize("turn", [-0.5, -0.31, -0.02, 0.1, 0.5])
def test_hue_turns_as_in_exact_hsv(turn):
    rows = pictures(1, (20, 20, 3))
    rows[0, 0, :4] = [(0, 0, 0), (9, 9, 9), (255, 255, 0), (255, 0, 255)]
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in rows.reshape(-1, 3).tolist()]
    exact = np.reshape([colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv], rows.shape)
    step = T.ColorJitter(hue=(turn, turn))
    np.testing.assert_allclose(made(step, rows), exact, rtol=0, atol=0.501)
    np.testing.assert_allclose(made(step, rows / 255), exact / 255, rtol=0, atol=1e-6)


def test_jitter_draws_each_amount_and_order_evenly():
    _, orders, amounts = T.ColorJitter(0.4, 1.5, (2, 3), 0.1)._draw(keys(4000))
    for code, (low, high) in enumerate([(0.6, 1.4), (0, 2.5), (2, 3), (-0.1, 0.1)]):
        assert stats.kstest(amounts[orders == code], "uniform", (low, high - low)).pvalue > 0.001
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 0.001


def test_jitter_of_nothing_changes_nothing():
    rows = pictures(5) / np.float32(255)
    np.testing.assert_array_equal(made(T.ColorJitter(), rows), rows)


def test_grey_is_pillows_in_a_tenth_of_the_rows():
    rows = pictures(1500, (5, 6, 3))
    grey = np.stack([Image.fromarray(row).convert("L").convert("RGB") for row in rows])
    result = made(T.Grayscale(), rows)
    is_grey = (result == grey).all((1, 2, 3))
    assert stats.binomtest(is_grey.sum(), len(rows), 0.1).pvalue > 0.001
    np.testing.assert_array_equal(result[~is_grey], rows[~is_grey])
    np.testing.assert_array_equal(T.Grayscale(1)({"features": rows})["features"], grey)


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_the_layout_and_raggedness_change_no_pixel(step):
    first = pictures(20)
    last, expected = first.transpose(0, 2, 3, 1).copy(), made(step, first)
    np.testing.assert_array_equal(made(step, last), expected.transpose(0, 2, 3, 1))
    decoded = ragged(row.transpose(2, 0, 1) for row in last)
    np.testing.assert_array_equal(np.stack(list(made(step, decoded))), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint16"])
@pytest.mark.parametrize("step", STEPS, ids=str)
def test_other_types_keep_theirs_and_give_the_same_picture(step, dtype):
    rows, white = pictures(20), 65535 if dtype == "uint16" else 1
    result = made(step, (rows / 255 * white).astype(dtype))
    assert result.dtype == dtype and result.min() >= 0 and result.max() <= white * (1 + 1e-6)
    assert np.abs(result / float(white) - made(step, rows) / 255).mean() < 2 / 255


def test_floats_that_were_cast_from_bytes_keep_their_white():
    rows, step = pictures(9), T.ColorJitter((2, 2))
    result = made(T.Compose(T.Cast("float32"), step), rows)
    np.testing.assert_array_equal(result, made(step, rows))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("step", [*STEPS, T.GaussianBlur(9.0)], ids=str)
def test_without_numba_every_bit_is_the_same(step, dtype, monkeypatch):
    rows = pictures(4, (3, 130, 131))  # More than one block of pixels.
    rows = rows if dtype == "uint8" else rows / np.float32(255)
    last = rows.transpose(0, 2, 3, 1)
    forms = [rows, rows[:, 0], last[:, :5, :7].copy(), ragged(last.copy().transpose(0, 3, 1, 2))]
    results = []
    for patience in (np.inf, 0):
        for compiler in (planes.compiler, blur.compiler):
            for name, value in {"patience": patience, "least": 0, "loops": None}.items():
                monkeypatch.setattr(compiler, name, value)
        results.append({number: made(step, form) for number, form in enumerate(forms)})
        assert bool(planes.compiler.loops or blur.compiler.loops) == (not patience)
    assert_same(*results)


@pytest.mark.parametrize(
    ("layout", "shape"),
    [("CHW", (5, 40, 150)), ("HWC", (2, 1, 3)), ("DHW", (7, 8, 9)), ("CL", (6, 3000))],
)
@pytest.mark.parametrize("sigma", [0.1, 0.8, 2.0])
def test_blur_is_scipys_along_the_spatial_axes_alone(sigma, layout, shape):
    rows = pictures(2, shape)
    sigmas = [0, *(sigma * (letter != "C") for letter in layout)]
    exact = ndimage.gaussian_filter(rows.astype(float), sigmas, mode="mirror", truncate=8)
    assert np.abs(made(T.GaussianBlur(sigma, layout=layout), rows) - exact).max() < 1


def test_a_kernel_size_cuts_the_blur_off():
    rows = pictures(2) / 255
    exact = ndimage.gaussian_filter(rows, 2, mode="mirror", radius=1, axes=(2, 3))
    np.testing.assert_allclose(made(T.GaussianBlur(2, kernel_size=3), rows), exact)


def test_blur_draws_its_sigma_evenly_in_a_share_of_the_rows():
    points = np.zeros((1500, 31), np.float32)
    points[:, 15] = 1
    spread = made(T.GaussianBlur((0.5, 2), p=0.3, layout="L"), points)
    spread = spread[spread[:, 15] < 1]
    sigmas = (2 * np.log(spread[:, 15] / spread[:, 16])) ** -0.5
    assert stats.binomtest(len(sigmas), len(points), 0.3).pvalue > 0.001
    assert stats.kstest(sigmas, "uniform", (0.5, 1.5)).pvalue > 0.001


def test_erasing_covers_one_box_of_the_drawn_area_and_shape():
    step = T.Erase(0.8, scale=(0.02, 0.1), ratio=(1, 4))
    covered = made(step, np.ones((1000, 120, 100), np.uint8)) == 0
    covered = covered[covered.any((1, 2))]
    heights, widths = covered.any(2).sum(1), covered.any(1).sum(1)
    np.testing.assert_array_equal(covered.sum((1, 2)), heights * widths)
    assert stats.binomtest(len(covered), 1000, 0.8).pvalue > 0.001
    assert stats.kstest(heights * widths / 12000, "uniform", (0.02, 0.08)).pvalue > 0.001
    assert stats.kstest(np.log(heights / widths), "uniform", (0, np.log(4))).pvalue > 0.001
    assert all(side.any() for side in (covered[:, 0], covered[:, -1], covered[..., -1]))


def test_a_box_that_never_fits_erases_nothing():
    rows = pictures(20)
    np.testing.assert_array_equal(made(T.Erase(1, (0.9, 1), (3, 4)), rows), rows)


def test_erasing_fills_with_a_colour_or_with_noise():
    black = np.zeros((40, 30, 30, 3), np.uint8)
    coloured = made(T.Erase(1, fill=[1, 2, 3]), black)
    assert np.unique(coloured.reshape(-1, 3), axis=0).tolist() == [[0, 0, 0], [1, 2, 3]]
    noise = made(T.Erase(1, fill="random"), black.astype(np.float32))
    np.testing.assert_array_equal(noise != 0, coloured != 0)
    assert stats.kstest(noise[noise != 0], "norm").pvalue > 0.001
    levels = made(T.Erase(1, fill="random"), black)[coloured != 0]
    assert stats.chisquare(np.bincount(levels, minlength=256)).pvalue > 0.001


def test_erasing_leaves_masks_unless_asked():
    white, mask = np.full((9, 3, 12, 16), 255, np.uint8), np.ones((9, 12, 16), np.uint8)
    assert run(T.Erase(1), white, targets=mask)["targets"] is mask
    batch = run(T.Erase(1, move="targets", inside=True, fill=(0, 9, 9)), white, targets=mask)
    np.testing.assert_array_equal(batch["inside"], batch["features"][:, 0] > 0)
    np.testing.assert_array_equal(batch["targets"], np.where(batch["inside"], 1, 255))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: T.ColorJitter(-0.1), "brightness=-0.1 is out of range"),
        (lambda: T.ColorJitter(hue=20), "from 0 to 0.5"),
        (lambda: T.ColorJitter(contrast=(1.4, 0.6)), r"Pass \(0.6, 1.4\)"),
        (lambda: T.Grayscale(3), "from 0 to 1"),
        (lambda: T.GaussianBlur(23), "Pass kernel_size=23"),
        (lambda: T.GaussianBlur((5, 9)), "looks like a kernel size"),
        (lambda: T.GaussianBlur(0), "sigma=0 is out of range"),
        (lambda: T.GaussianBlur(kernel_size=4), "an odd number"),
        (lambda: T.Erase(scale=0.2), "two numbers"),
        (lambda: T.Erase(fill="noise"), "not understood"),
        (lambda: made(T.Erase(fill=(1, 2)), pictures(2)), "has 3 channels"),
        (lambda: made(T.Erase(fill=(0.4, 0.5, 0.4)), pictures(2)), "uint8 cannot hold"),
        (lambda: made(T.Erase(), pictures(2, (1, 8, 8, 8))), "Use Cutout"),
        (lambda: made(T.Grayscale(), pictures(2, (4, 8, 8))), "1 or 3 channels"),
        (lambda: made(T.ColorJitter(0.1), pictures(2).astype(int)), r"Scale\(maximum=\)"),
        (lambda: made(T.ColorJitter(0.1), pictures(2) / 64 - 2), "before Normalize"),
        (lambda: made(T.GaussianBlur(), pictures(2) > 9), "holds booleans"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_out(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
