"""Pixel labels through the front door, on rows of differing sizes."""

import h5py
import numpy as np
import pytest

import streams
from streams import transforms as T
from tests.transforms.helpers import assert_same

ROWS = 12
SIZES = [(10 + row % 4, 12 + row % 3) for row in range(ROWS)]


def scenes(sizes=SIZES, dtype=np.uint8):
    """Images without a zero, and targets that are the parity of their pixels."""
    rng = np.random.default_rng(0)
    images = [rng.integers(1, 256, size, np.uint8) for size in sizes]
    return {"features": images, "targets": [(image % 2).astype(dtype) for image in images]}


def experiment(data, **options):
    dataset = streams.open_dataset(data)
    selection = streams.select(dataset, labeled=4, valid=2, stratify=None)
    return streams.semi_supervised(dataset, selection=selection, batch_size=4, **options)


def parity(images):
    return np.where(images > 0, images % 2, 255)


@pytest.mark.parametrize("cache", [None, True])
def test_volumes_in_a_file_each_keep_their_labels_in_every_view(tmp_path, cache):
    volumes = scenes([(8 + row % 3, *size) for row, size in enumerate(SIZES)])
    paths = [tmp_path / f"{row:02}.h5" for row in range(ROWS)]
    for row, path in enumerate(paths):
        with h5py.File(path, "w") as file:
            file["image"], file["label"] = volumes["features"][row], volumes["targets"][row]
    sources = {"features": "image", "targets": "label"}
    data = experiment(
        streams.open_dataset(paths, one_row_per_file=True, sources=sources),
        augment=[T.Crop((9, 9, 9), inside=True), T.Flip(axis=(0, 1, 2))],
        labeled_views={"moved": T.Shift(1), "still": None},
        eval_transform=T.CenterCrop((9, 9, 9)),
        cache=cache,
    )
    for batch in data.train:
        for view in ("labeled_moved", "labeled_still"):
            np.testing.assert_array_equal(
                batch[f"targets_{view}"], parity(batch[f"features_{view}"])
            )
        for view in ("labeled_moved", "labeled_still", "unlabeled"):
            np.testing.assert_array_equal(batch[f"inside_{view}"], batch[f"features_{view}"] > 0)
    (batch,) = data.valid
    np.testing.assert_array_equal(batch["targets_labeled"], parity(batch["features_labeled"]))


@pytest.mark.parametrize(
    "options",
    [
        {"views": {"a": [T.Crop(16), T.Shift(1, inside=True)]}},
        {"views": {"a": T.Shift(1, inside=True)}, "augment": T.Crop(16)},
        {"views": {"a": T.Flip(inside=True)}, "transform": T.CenterCrop(16), "cache": True},
        {
            "views": {"a": T.RandAugment(operations="rotate")},
            "finish": T.CenterCrop(13, inside=True),
        },
    ],
)
def test_padding_from_before_the_step_that_asks_is_not_inside(options):
    batch = experiment(scenes(), **options).train.batch_at(0)
    assert not batch["inside_unlabeled_a"].all()
    np.testing.assert_array_equal(batch["inside_unlabeled_a"], batch["features_unlabeled_a"] > 0)


def test_a_view_that_asks_for_inside_tells_the_others_the_layout():
    views = {"cut": T.Crop((8, 8, 8), inside=True), "whole": None}
    data = experiment(scenes([(9, 9, 9)] * ROWS), views=views)
    assert data.train.batch_at(0)["inside_unlabeled_whole"].shape == (4, 9, 9, 9)
    spec = {"features": data.dataset.spec["features"]}
    assert data.pipeline.describe("unlabeled", spec)["inside/whole"] == "all true"


def test_hidden_ragged_targets_of_the_mixed_pass_take_the_size_of_their_image():
    for batch in experiment(scenes(), augment=T.Crop(12)).mixed:
        images, known = batch["features"], batch["is_labeled"]
        np.testing.assert_array_equal(batch["targets"][known], parity(images[known]))
        np.testing.assert_array_equal(batch["targets"][~known], np.where(images[~known], -1, 255))


@pytest.mark.parametrize("axis", [0, -1])
def test_one_hot_pixels_are_the_same_before_and_after_padding(axis):
    hot, moves = T.OneHot(2, axis=axis), [T.Flip(), T.Crop(16)]
    before, after = (
        experiment(scenes(), augment=moves, **{option: hot}).train.batch_at(0)
        for option in ("transform", "finish")
    )
    assert_same(before, after)


def test_a_fill_that_ragged_targets_cannot_hold_is_refused_before_a_row_needs_it():
    with pytest.raises(ValueError, match=r"255, which bool cannot hold.*fill="):
        experiment(scenes(dtype=bool), augment=T.Crop(11))


def test_a_fill_for_masks_suits_a_pool_that_has_none():
    labeled = scenes()
    data = experiment(
        labeled | {"mask": labeled["targets"]},
        unlabeled={"features": labeled["features"]},
        augment=T.Crop(16, fill={"mask": 255}),
    )
    batch = data.train.batch_at(0)
    np.testing.assert_array_equal(batch["masks_labeled"], parity(batch["features_labeled"]))


def test_images_and_targets_are_each_padded_along_the_axes_that_vary():
    pads = [T.Pad(), T.Pad(source="targets", fill=255)]
    batch = experiment(scenes(), finish=pads).train.batch_at(0)
    np.testing.assert_array_equal(batch["targets_labeled"], parity(batch["features_labeled"]))


def test_a_scene_without_any_instance_mask_moves_like_the_others():
    data = scenes([(8, 8)] * ROWS)
    data["mask"] = [image[None].repeat(row % 3, 0) for row, image in enumerate(data["features"])]
    moves = [T.Flip(), T.Crop(10), T.RandAugment(operations="rotate")]
    for batch in experiment(data, augment=moves, with_rows=True).train:
        rows = (batch[f"{source}_unlabeled"] for source in ("rows", "features", "masks"))
        for row, image, masks in zip(*rows, strict=True):
            np.testing.assert_array_equal(masks, image[None].repeat(row % 3, 0))
