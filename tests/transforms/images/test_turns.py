"""`Rotate` and `Rot90`, against Pillow and NumPy."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from streams import Spec
from streams import transforms as T
from streams.spec import ragged
from streams.transforms.images import warping
from streams.transforms.images.passes import Compiler
from tests.transforms.helpers import assert_same, numbered_pixels, pictures, run

pytestmark = pytest.mark.filterwarnings("error")

ANGLES = [0, 0.4, 17.3, -45, 90, 123.4, 180, -90]


def pillow(image, angle, resample=Image.NEAREST, expand=False):
    turned = Image.fromarray(image.transpose(1, 2, 0)).rotate(
        angle, resample, expand, fillcolor=(7, 7, 7)
    )
    return np.asarray(turned).transpose(2, 0, 1)


def angles(step, count):
    matrices = run(step, np.zeros((count, 2, 2), np.uint8))["geometry"]
    return np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 0, 0]))


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("sizes", [(32, 32), (37, 50), (1, 9), (375, 500)])
def test_a_turn_gives_pillow_s_very_pixels(sizes, expand):
    (image,) = images = pictures(1, (3, *sizes))
    for angle in ANGLES:
        (turned,) = run(T.Rotate((angle, angle), expand=expand, fill=7), images)["features"]
        np.testing.assert_array_equal(turned, pillow(image, angle, expand=expand), strict=True)


@pytest.mark.parametrize("sizes", [(37, 50), (375, 500)])
def test_a_blended_turn_is_within_a_level_of_pillow_s_which_rounds_down(sizes):
    (image,) = images = pictures(1, (3, *sizes))
    for angle in ANGLES:
        (turned,) = run(T.Rotate((angle, angle), nearest=False, fill=7), images)["features"]
        above = turned.astype(int) - pillow(image, angle, Image.BILINEAR)
        assert above.min() == 0 and above.max() <= 1


def test_floats_are_blended_as_pillow_blends_them():
    image = np.random.default_rng(0).normal(size=(30, 41)).astype(np.float32)
    (turned,) = run(T.Rotate((20, 20), nearest=False), image[None])["features"]
    np.testing.assert_allclose(turned, Image.fromarray(image).rotate(20, Image.BILINEAR), atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "nearest"),
    [
        *((dtype, False) for dtype in ["uint8", "int16", "float16", "float32"]),
        *((dtype, True) for dtype in ["uint8", "bool", "float32"]),
    ],
)
def test_the_pixels_are_the_same_without_numba(dtype, nearest, monkeypatch):
    steps = [T.Rotate(angle, nearest=nearest, fill=1) for angle in (180, 0, (90, 90))]
    images = pictures(19, (3, 19, 26)).astype(dtype)
    decoded = ragged(np.moveaxis(np.dstack(image[:, n:]), 2, 0) for n, image in enumerate(images))
    results = []
    for patience in (np.inf, 0):
        monkeypatch.setattr(warping, "compiler", Compiler(patience, 0, "warping_loops"))
        results.append([run(step, rows) for step in steps for rows in (images, decoded)])
    assert warping.compiler.loops
    for plain, compiled in zip(*results, strict=True):
        assert_same(plain, compiled)
        assert compiled["features"][0].dtype == dtype


@pytest.mark.parametrize(("degrees", "low", "high"), [(30, -30, 30), ([10, 170], 10, 170)])
def test_angles_are_even_over_their_range(degrees, low, high):
    drawn = angles(T.Rotate(degrees, geometry=True), 4000)
    assert stats.kstest(drawn, stats.uniform(low, high - low).cdf).pvalue > 0.01


@pytest.mark.parametrize("nearest", [True, False])
def test_labels_are_never_blended_and_are_ignored_where_the_image_is_made_up(nearest):
    labels = pictures(9, (12, 16)) // 128 * 100
    step = T.Rotate(90, nearest=nearest, inside=True)
    batch = run(step, pictures(9) | 1, targets=labels)
    assert set(batch["targets"].flat) == {0, 100, 255}
    np.testing.assert_array_equal(batch["targets"] != 255, batch["inside"])
    np.testing.assert_array_equal(batch["features"][:, 0] > 0, batch["inside"])


@pytest.mark.parametrize("nearest", [True, False])
def test_a_volume_turns_slice_by_slice_in_the_plane_of_its_axes(nearest):
    volumes = pictures(4, (9, 5, 11, 2))
    turned = run(T.Rotate(60, axes=(0, 2), nearest=nearest), volumes)["features"]
    flat = run(T.Rotate(60, layout="HWC", nearest=nearest), volumes[:, :, 3])["features"]
    np.testing.assert_array_equal(turned[:, :, 3], flat)


def test_each_quarter_turn_is_as_likely():
    turns = np.round(angles(T.Rot90(geometry=True), 4000) / 90).astype(int) % 4
    assert stats.chisquare(np.bincount(turns, minlength=4)).pvalue > 0.01


@pytest.mark.parametrize(
    ("sizes", "axes", "shape"),
    [
        ((6, 6), (-2, -1), (6, 6)),
        ((5, 7), (1, 0), (None, None)),
        ((6, 6, 5), (0, 1), (6, 6, 5)),
        ((6, 7, 5), (0, 2), (None, 7, None)),
    ],
)
def test_quarter_turns_are_numpy_s_for_an_image_and_its_mask(sizes, axes, shape):
    masks = numbered_pixels(24, *sizes)
    spec = {"features": Spec((1, *sizes), "int32"), "targets": Spec(sizes, "int32")}
    steps = T.Compose(T.Rot90(axes=axes)).bound(spec)
    assert steps._chain.after["targets"].shape == shape
    batch, seen = run(steps, masks[:, None], targets=masks), set()
    for image, mask in zip(batch["features"], batch["targets"], strict=True):
        (turns,) = (n for n in range(4) if np.array_equal(mask, np.rot90(masks[0], n, axes)))
        np.testing.assert_array_equal(image[0], mask)
        seen.add(turns)
    assert len(seen) == 4


def test_a_decoded_row_turns_as_its_copy_does():
    rows = [pictures(1, (9 + n, 14, 3), n)[0].transpose(2, 0, 1) for n in range(5)]
    for row in rows:
        row.flags.writeable = False
    for step in (T.Rotate(40), T.Rotate(40, nearest=False), T.Rot90()):
        assert_same(run(step, ragged(rows)), run(step, ragged(row.copy() for row in rows)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Rotate(-10), "from 0 to 360"),
        (lambda: T.Rotate((30, -30)), r"Pass \(-30, 30\)"),
        (lambda: T.Rotate((0, 90, 180)), "not a range"),
        (lambda: T.Rotate("30"), "not a number"),
        (lambda: T.Rot90(axes=1), "two axes"),
        (lambda: run(T.Rot90(axes=(1, 2)), pictures(1)), "without the batch and the channels"),
        (lambda: run(T.Rotate(9, axes=(1, -1)), pictures(1)), "two different spatial axes"),
        (lambda: run(T.Rotate(9, layout="CL"), pictures(1, (6, 20))), "has 1"),
    ],
)
def test_a_bad_turn_is_refused_with_the_way_out(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
