"""A step tells where it moves pixels, without touching any."""

import numpy as np
import pytest

from streams import Spec
from streams import transforms as T
from streams.transforms.specs import Specs
from tests.transforms.helpers import keys, numbered_pixels

SIZES = (12, 20)
SPECS = Specs({"features": Spec((3, *SIZES), "uint8"), "mask": Spec(SIZES, "int32")})


@pytest.mark.parametrize(
    "transform",
    [
        T.Flip(axis=(0, 1)),
        T.Shift(3),
        T.Crop((8, 24), padding=1),
        T.CenterCrop(9),
        T.Resize((30, 7)),
        T.Cutout(2, move="mask"),
        T.RandAugment(1),
    ],
    ids=repr,
)
def test_each_pixel_comes_from_where_the_warp_says(transform):
    step, mask = transform.plan(SPECS), numbered_pixels(60, *SIZES)
    moved = step({"features": np.zeros((60, 3, *SIZES), np.uint8), "mask": mask}, keys(60))["mask"]
    warps = step.warp(keys(60), SIZES)
    rows, *places = np.nonzero(moved)
    centres = np.stack([*(place + 0.5 for place in places), np.ones(len(rows))], 1)
    told = np.einsum("nij,nj->ni", np.linalg.inv(warps)[rows], centres)[:, :2]
    found = np.stack(np.divmod(moved[moved > 0] - 1, SIZES[1]), 1) + 0.5
    assert len(rows) > moved.size / 2
    assert np.abs(told - found).max() <= 0.501


@pytest.mark.parametrize("transform", [T.Scale(), T.BatchFunction(dict)], ids=repr)
def test_a_step_that_is_not_geometric_has_no_warp(transform):
    assert transform.plan(SPECS).warp(keys(2), SIZES) is None
