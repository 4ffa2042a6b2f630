"""The colour steps and the choices against the real torchvision: pixels, defaults and draws."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from streams import transforms as T
from tests.transforms.helpers import keys, pictures, run

pytestmark = pytest.mark.torchvision

NAMES = ["brightness", "contrast", "saturation", "hue"]


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def v2(torch):
    from torchvision.transforms import v2

    return v2


def made(step, rows):
    return run(step, rows)["features"]


def jittered(v2, step, images):
    """Each image after torchvision's functions, in the order and by the amounts that we drew."""
    for image, *draws in zip(images, *step._draw(keys(len(images)))[1:], strict=True):
        for code, amount in zip(*draws, strict=True):
            image = getattr(v2.functional, f"adjust_{NAMES[code]}")(image, float(amount))
        yield np.asarray(image)


def test_jitter_of_floats_is_torchvisions(torch, v2):
    step, rows = T.ColorJitter(0.8, 0.8, 0.8, 0.5), pictures(100) / np.float32(255)
    theirs = list(jittered(v2, step, torch.from_numpy(rows)))
    # Its grey has weights that sum to 0.9999.
    np.testing.assert_allclose(made(step, rows), theirs, rtol=0, atol=5e-4)


def test_jitter_of_bytes_is_torchvisions_on_pillow_images_but_for_hue(v2):
    step, rows = T.ColorJitter(0.8, 0.8, 0.8), pictures(100, (12, 16, 3))
    theirs = list(jittered(v2, step, list(map(Image.fromarray, rows))))
    np.testing.assert_array_equal(made(step, rows), theirs)


def test_hue_of_bytes_is_within_a_level_of_torchvisions_on_tensors(torch, v2):
    step, rows = T.ColorJitter(hue=0.5), pictures(100)
    theirs = np.array(list(jittered(v2, step, torch.from_numpy(rows))), int)
    assert np.abs(made(step, rows) - theirs).max() <= 1


@pytest.mark.parametrize("options", [{}, {"kernel_size": 23}, {"kernel_size": 3}], ids=str)
@pytest.mark.parametrize("sigma", [0.1, 0.7, 1.3, 2.0])
def test_blur_is_within_a_level_of_torchvisions(torch, v2, sigma, options):
    rows = pictures(4, (3, 30, 40)) // 128 * 255
    theirs = v2.GaussianBlur(options.get("kernel_size", 23), sigma)(torch.from_numpy(rows))
    assert (
        np.abs(made(T.GaussianBlur(sigma, **options), rows) - theirs.numpy().astype(int)).max() <= 1
    )


def pairs(v2):
    jitter = 0.4, (0.5, 2), 1.2, 0.1
    return {
        "jitter": (T.ColorJitter(*jitter), v2.ColorJitter(*jitter)),
        "grey": (T.Grayscale(), v2.RandomGrayscale()),
        "blur": (T.GaussianBlur(), v2.GaussianBlur(23)),
        "erase": (T.Erase(), v2.RandomErasing()),
        "erase much": (T.Erase(1, (0.3, 0.9)), v2.RandomErasing(1, (0.3, 0.9))),
        "erase with noise": (T.Erase(fill="random"), v2.RandomErasing(value="random")),
        "maybe": (T.Maybe(0.3, T.Erase(1)), v2.RandomApply([v2.RandomErasing(1)], 0.3)),
        "one of": (
            T.OneOf(T.Erase(1), T.GaussianBlur(), p=[1, 3]),
            v2.RandomChoice([v2.RandomErasing(1), v2.GaussianBlur(23)], [1, 3]),
        ),
    }


@pytest.mark.parametrize(
    "name",
    ["jitter", "grey", "blur", "erase", "erase much", "erase with noise", "maybe", "one of"],
)
def test_results_are_distributed_as_torchvisions(torch, v2, name):
    ours, theirs = pairs(v2)[name]
    image = (pictures(1, (3, 14, 24)) * [[[0.9]], [[0.5]], [[0.3]]] / 255).astype(np.float32)
    both = [
        made(ours, image.repeat(2000, 0)),
        np.stack([theirs(torch.from_numpy(image[0])) for _ in range(2000)]),
    ]

    def measures(results):
        changed = (np.abs(results - image) > 1e-3).any(1)
        lines, columns = changed.any(2), changed.any(1)
        places = [lines.sum(1), columns.sum(1), lines.argmax(1), columns.argmax(1)]
        return [*places, *results.mean((2, 3)).T.round(3), results.std((1, 2, 3)).round(3)]

    for one, other in zip(*map(measures, both), strict=True):
        assert stats.ks_2samp(one, other, method="asymp").pvalue > 0.001
