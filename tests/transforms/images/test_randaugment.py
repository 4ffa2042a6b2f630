import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats

from streams import transforms as T
from streams.transforms.images.randaugment import OPERATIONS
from tests.transforms.helpers import keys, pictures, run

FILL = 128


def with_pillow(image, name, value):
    fill = (FILL,) * len(image.getbands())
    if name in ("brightness", "contrast", "color", "sharpness"):
        return getattr(ImageEnhance, name.title())(image).enhance(value)
    if name in ("autocontrast", "equalize"):
        return getattr(ImageOps, name)(image)
    if name == "posterize":
        return ImageOps.posterize(image, min(int(value), 8))
    if name == "solarize":
        return ImageOps.solarize(image, int(value * 256))
    if name == "rotate":
        return image.rotate(value, fillcolor=fill)
    matrix = {
        "identity": (1, 0, 0, 0, 1, 0),
        "shear_x": (1, value, 0, 0, 1, 0),
        "shear_y": (1, 0, 0, value, 1, 0),
        "translate_x": (1, 0, value * image.width, 0, 1, 0),
        "translate_y": (1, 0, 0, 0, 1, value * image.height),
    }[name]
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=fill)


def assert_as_pillow(step, images):
    result = run(step, images)["features"]
    codes, values = step._draw(keys(len(images)))
    for row, stored in enumerate(images):
        image = Image.fromarray(stored)
        for code, value in zip(codes[row], values[row], strict=True):
            image = with_pillow(image, list(OPERATIONS)[code], value)
        np.testing.assert_array_equal(result[row], image)


def varied(shape):
    """Pictures of every contrast, a flat one among them."""
    spans = np.linspace(0, 1, 40).reshape(-1, *[1] * len(shape))
    return (pictures(40, shape) * spans + 90 * (1 - spans)).astype(np.uint8)


@pytest.mark.parametrize("shape", [(32, 32, 3), (21, 38), (2, 5)], ids=str)
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_gives_the_pixels_that_pillow_gives(name, shape):
    assert_as_pillow(T.RandAugment(1, operations=name, fill=FILL), varied(shape))


def test_operations_follow_each_other_as_in_pillow():
    assert_as_pillow(T.RandAugment(4, fill=FILL), varied((24, 30, 3)))


def test_the_layout_changes_no_pixel():
    images = pictures(40)
    first = run(T.RandAugment(), images)["features"]
    last = run(T.RandAugment(), images.transpose(0, 2, 3, 1))["features"]
    np.testing.assert_array_equal(last, first.transpose(0, 2, 3, 1))
    grey = run(T.RandAugment(), images[:, :1])["features"]
    np.testing.assert_array_equal(run(T.RandAugment(), images[:, 0])["features"], grey[:, 0])


def test_operations_and_strengths_are_drawn_evenly():
    codes, values = T.RandAugment()._draw(keys(7000))
    assert (
        stats.chisquare(np.bincount(codes[:, 0] * 14 + codes[:, 1], minlength=196)).pvalue > 0.001
    )
    angles = values[codes == list(OPERATIONS).index("rotate")]
    assert stats.kstest(angles, "uniform", (-30, 60)).pvalue > 0.001


def test_a_magnitude_fixes_the_strength():
    images = pictures(5)
    posterized = run(T.RandAugment(operations="posterize", magnitude=0), images)["features"]
    np.testing.assert_array_equal(posterized, images & 0xF0)


def test_colour_operations_leave_the_mask_alone():
    mask = pictures(20, (12, 16))
    batch = run(T.RandAugment(operations=["solarize", "equalize"]), pictures(20), mask=mask)
    assert batch["mask"] is mask


def test_without_numba_the_others_work_and_randaugment_names_the_package():
    program = (
        "import sys; sys.modules['numba'] = None\n"
        "import numpy as np; from streams import transforms as T\n"
        "T.Compose(T.Flip(), T.Shift(1))({'features': np.ones((1, 4, 4))}, np.ones(1, 'u8'))\n"
        "T.RandAugment()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install numba" in done.stderr


def test_a_strength_of_0_changes_nothing():
    images = pictures(200) // 2
    np.testing.assert_array_equal(run(T.RandAugment(strength=0), images)["features"], images)


@pytest.mark.parametrize("strength", [0.25, 1])
@pytest.mark.parametrize("name", ["brightness", "contrast", "color", "sharpness"])
def test_a_strength_goes_either_way_as_pillow_would(name, strength):
    images = pictures(1, (12, 16, 3)).repeat(30, 0)
    found = run(T.RandAugment(1, operations=name, strength=strength), images)["features"]
    enhancer = getattr(ImageEnhance, name.title())(Image.fromarray(images[0]))
    wanted = {enhancer.enhance(1 + sign * 0.9 * strength).tobytes() for sign in (1, -1)}
    assert {row.tobytes() for row in found} == wanted


def test_the_full_strength_of_operations_with_one_direction_and_of_a_shift():
    def strongest(name, images):
        return run(T.RandAugment(1, operations=name, strength=1), images)["features"]

    images = pictures(20)
    np.testing.assert_array_equal(strongest("posterize", images), images & 0xF0)
    np.testing.assert_array_equal(strongest("solarize", images), 255 - images)
    lines = strongest("translate_x", np.ones((20, 1, 10), np.uint8))[:, 0]
    assert np.unique(lines, axis=0).tolist() == [[0] * 3 + [1] * 7, [1] * 7 + [0] * 3]


def test_a_strength_and_a_magnitude_together_are_refused():
    with pytest.raises(ValueError, match="Pass one"):
        T.RandAugment(strength=0.5, magnitude=0.5)
