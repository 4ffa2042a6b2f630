"""`Resize` and `ResizedCrop` against Pillow's pixels and torchvision's boxes."""

import numpy as np
import pytest
from PIL import Image

from streams import transforms as T
from streams.spec import Spec
from streams.transforms.specs import Specs
from tests.transforms.helpers import keys, numbered_pixels, pictures, run
from tests.transforms.test_fusing import numba


def pillow(image, *sizes, box=None):
    picture = Image.fromarray(image.transpose(1, 2, 0)).crop(box)
    for step in sizes:
        picture = picture.resize(step[::-1], Image.Resampling.BILINEAR)
    return np.asarray(picture).transpose(2, 0, 1).astype(int)


def boxes(step, sizes, row_keys):
    """Each row's top, left, height and width, as its warp tells them."""
    planned = step.plan(Specs({"features": Spec((3, *sizes), "uint8")}))
    back = np.linalg.inv(planned.warp(row_keys, sizes))
    return np.rint(np.c_[back[:, :2, 2], back[:, [0, 1], [0, 1]] * step.size]).astype(int)


@pytest.mark.parametrize("compiled", [False, True])
def test_bytes_are_resized_as_by_pillow(compiled):
    rng = np.random.default_rng(0)
    cases = [*rng.integers(1, 90, (40, 4)).tolist(), (375, 500, 224, 224), (900, 40, 3, 300)]
    with numba(compiled):
        for seed, (height, width, *size) in enumerate(cases):
            image = pictures(1, (3, height, width), seed)
            image[:, 0] = (image[:, 0] > 127) * 255
            made = run(T.Resize(size, layout="CHW"), image)["features"]
            assert np.abs(made[0] - pillow(image[0], size)).max() <= 1
            # Pillow chooses which axis goes first. With the width first, no pixel differs.
            np.testing.assert_array_equal(made[0], pillow(image[0], (height, size[1]), size))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_resized_crop_is_pillows_crop_and_then_its_resize(compiled):
    images, step = pictures(12, (3, 75, 100)), T.ResizedCrop((40, 56))
    with numba(compiled):
        made = run(step, images)["features"]
    for image, row, box in zip(images, made, boxes(step, (75, 100), keys(12)), strict=True):
        top, left, height, width = box
        wanted = pillow(image, (height, 56), (40, 56), box=(left, top, left + width, top + height))
        np.testing.assert_array_equal(row, wanted)


# The means and deviations of 30,000 boxes from RandomResizedCrop.get_params of torchvision 0.28.0.
@pytest.mark.parametrize(
    "sizes, options, means, deviations, correlation",
    [
        ((375, 500), {}, [52.26, 108.48, 270.31, 282.18], [50.71, 80.0, 70.44, 86.3], 0.84),
        (
            (500, 200),
            {"scale": (0.4, 1)},
            [123.47, 1.89, 252.07, 196.25],
            [51.69, 3.76, 19.44, 6.05],
            0.646,
        ),
        (
            (60, 90),
            {"scale": (0.05, 0.3), "ratio": (0.3, 2)},
            [12.97, 31.44, 34.12, 27.63],
            [10.07, 19.17, 11.24, 9.89],
            -0.174,
        ),
    ],
)
def test_boxes_are_spread_as_torchvisions(sizes, options, means, deviations, correlation):
    drawn = boxes(T.ResizedCrop(8, **options), sizes, keys(30_000))
    assert (np.abs(drawn.mean(0) - means) < 0.025 * np.array(deviations)).all()
    np.testing.assert_allclose(drawn.std(0), deviations, rtol=0.03)
    assert np.corrcoef(drawn[:, 2], drawn[:, 3])[0, 1] == pytest.approx(correlation, abs=0.02)
    assert drawn[:, :2].min() == 0 and (drawn[:, :2] + drawn[:, 2:] <= sizes).all()


@pytest.mark.parametrize(
    "sizes, box",
    [((10, 101), [0, 44, 10, 13]), ((101, 10), [44, 0, 13, 10]), ((1, 1), [0, 0, 1, 1])],
)
def test_where_no_box_fits_the_middle_is_taken_as_in_torchvision(sizes, box):
    step = T.ResizedCrop(8, scale=(0.9, 1), layout="CHW")
    assert boxes(step, sizes, keys(3)).tolist() == [box] * 3


def test_a_mask_takes_the_nearest_pixels_of_the_same_box():
    numbers = numbered_pixels(6, 30, 40)
    lines, columns = np.divmod(numbers - 1, 40)
    made = run(T.ResizedCrop(16), np.stack([lines, columns, lines], 1) * 1.0, targets=numbers)
    assert made["targets"].dtype == numbers.dtype and len(np.unique(made["targets"][:, 0, 0])) > 3
    places = np.stack(np.divmod(made["targets"] - 1, 40), 1)
    assert np.abs(places - made["features"][:, :2]).max() < 0.9


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: T.ResizedCrop(8, scale=(1, 0.2)), "runs backwards"),
        (lambda: T.ResizedCrop(8, scale=0.2), "not a range"),
        (lambda: T.ResizedCrop(8, scale=(8, 100)), "share of the image's area"),
        (lambda: T.ResizedCrop(8, ratio=(0, 1)), "no width"),
        (lambda: run(T.ResizedCrop(8), pictures(1, (1, 9, 9, 9))), "needs flat images"),
    ],
)
def test_bad_arguments_and_volumes_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_seed_keeps_its_boxes():
    assert boxes(T.ResizedCrop(8), (375, 500), keys(2)).tolist() == [
        [10, 145, 249, 294],
        [4, 137, 306, 348],
    ]
