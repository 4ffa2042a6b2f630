"""Turns, zooms and boxes against the real torchvision: pixels, defaults and draws."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from streams import Spec
from streams import transforms as T
from streams.spec import ragged
from tests.transforms.helpers import pictures, run

pytestmark = pytest.mark.torchvision

SIZES = (45, 60)
SPEC = {
    "features": Spec((3, *SIZES), "uint8"),
    "boxes": Spec((None, 4), "float32", kind="boxes"),
    "targets": Spec((None,), "int64"),
}


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def v2(torch):
    from torchvision.transforms import v2

    return v2


@pytest.mark.parametrize("expand", [{}, {"expand": True}])
@pytest.mark.parametrize("angle", [-150.5, -12, 33.3, 90])
def test_a_turn_has_torchvision_s_defaults_and_pixels(torch, v2, angle, expand):
    (image,) = images = pictures(1, (3, *SIZES))
    (ours,) = run(T.Rotate((angle, angle), **expand), images)["features"]
    theirs = v2.RandomRotation((angle, angle), **expand)
    from_pillow = theirs(Image.fromarray(image.transpose(1, 2, 0)))
    np.testing.assert_array_equal(ours.transpose(1, 2, 0), from_pillow)
    if angle != 90:  # There each centre lies between two pixels, and its two back ends differ too.
        assert (theirs(torch.from_numpy(image)).numpy() == ours).mean() > 0.995


@pytest.mark.parametrize("degrees", [25, (-10, 80)])
def test_angles_are_drawn_as_torchvision_draws_them(v2, degrees):
    theirs = v2.RandomRotation(degrees)
    matrices = run(T.Rotate(degrees, geometry=True), np.ones((3000, 2, 2), bool))["geometry"]
    ours = np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 0, 0]))
    assert stats.ks_2samp(ours, [theirs.make_params([])["angle"] for _ in ours]).pvalue > 0.01


@pytest.mark.parametrize("sizes", [(30, 40), (50, 22), (9, 60)])
def test_sizes_are_drawn_as_by_random_shortest_size_which_rounds_down(torch, v2, sizes):
    theirs, image = v2.RandomShortestSize(list(range(32, 41)), 66), [torch.empty(1, *sizes)]
    rows = run(T.Zoom(shortest=(32, 40), longest=66), np.ones((1500, *sizes), bool))["features"]
    ours = np.array([row.shape for row in rows])
    wanted = np.array([theirs.make_params(image)["size"] for _ in rows])
    assert np.isin([ours.min(0) - wanted.min(0), ours.max(0) - wanted.max(0)], (0, 1)).all()
    assert np.abs(ours.mean(0) - wanted.mean(0)).max() <= 1


def test_a_zoom_has_torchvision_s_pixels(torch, v2):
    images = pictures(8, (3, *SIZES))
    for image, ours in zip(images, run(T.Zoom((0.3, 2)), images)["features"], strict=True):
        theirs = v2.functional.resize(torch.from_numpy(image), ours.shape[1:])
        assert np.abs(theirs.numpy().astype(int) - ours).max() <= 1


@pytest.mark.parametrize(
    ("ours", "make"),
    [
        (T.Flip(1), lambda v2: v2.RandomHorizontalFlip(1)),
        (T.CenterCrop((21, 20)), lambda v2: v2.CenterCrop((21, 20))),
        (T.CenterCrop((55, 30)), lambda v2: v2.CenterCrop((55, 30))),
        (T.Zoom(shortest=90), lambda v2: v2.Resize(90)),
        (T.Rotate((40, 40)), lambda v2: v2.RandomRotation((40, 40))),
        (T.Rotate((-100, -100)), lambda v2: v2.RandomRotation((-100, -100))),
    ],
    ids=lambda value: repr(value) if isinstance(value, T.Transform) else "",
)
def test_boxes_move_and_are_dropped_with_their_classes_as_torchvision_s_are(torch, v2, ours, make):
    from torchvision import tv_tensors

    rng = np.random.default_rng(0)
    corners = rng.uniform(0, [54, 39], (200, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 6, (200, 2))]).astype(np.float32)
    images, classes = pictures(1, (3, *SIZES)), np.arange(200)
    steps = T.Compose(ours).bound(SPEC)
    batch = run(steps, images, boxes=ragged([boxes]), targets=ragged([classes]))
    sample = {
        "image": tv_tensors.Image(images[0]),
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=SIZES),
        "labels": torch.from_numpy(classes),
    }
    theirs = v2.Compose([make(v2), v2.SanitizeBoundingBoxes(1, 1)])(sample)
    sides = batch["boxes"][0][:, 2:] - batch["boxes"][0][:, :2]
    large = sides.min(1) >= 1  # It drops what is under a pixel too.
    assert batch["targets"][0][large].tolist() == theirs["labels"].tolist()
    np.testing.assert_allclose(batch["boxes"][0][large], theirs["boxes"], atol=1e-3)
    assert sides.min() > 0
