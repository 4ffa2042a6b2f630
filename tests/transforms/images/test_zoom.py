"""`Zoom`, against Pillow, and with the crop that follows it in segmentation."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import streams
from streams import transforms as T
from tests.transforms.helpers import numbered_pixels, pictures, run

pytestmark = pytest.mark.filterwarnings("error")


def new_sizes(step, sizes, count=1):
    rows = run(step, np.zeros((count, *sizes), bool))["features"]
    return np.array([row.shape for row in rows])


def test_an_image_gets_pillow_s_pixels_and_its_mask_the_nearest():
    images, masks = pictures(12, (3, 37, 53)), numbered_pixels(12, 37, 53)
    batch = run(T.Zoom((0.3, 2.5)), images, targets=masks)
    assert len({row.shape for row in batch["features"]}) > 9
    for image, zoomed, mask in zip(images, batch["features"], batch["targets"], strict=True):
        wanted = Image.fromarray(image.transpose(1, 2, 0)).resize(mask.shape[::-1], Image.BILINEAR)
        assert np.abs(zoomed.transpose(1, 2, 0).astype(int) - wanted).max() <= 1
        for found, axis in zip(np.divmod(mask - 1, 53), (0, 1), strict=True):
            centres = (np.indices(mask.shape)[axis] + 0.5) * (37, 53)[axis] / mask.shape[axis]
            assert np.abs(found + 0.5 - centres).max() <= 0.5 + 1e-9


def test_factors_are_even_and_keep_the_shape():
    sizes = new_sizes(T.Zoom((0.5, 2)), (10, 400), 1000)
    assert stats.kstest(sizes[:, 1] / 400, stats.uniform(0.5, 1.5).cdf).pvalue > 0.01
    assert np.abs(sizes[:, 0] - sizes[:, 1] / 40).max() < 0.52


def test_each_length_of_the_shortest_side_is_as_likely_with_both_ends():
    lengths = new_sizes(T.Zoom(shortest=[6, 10]), (21, 14), 1000).min(1)
    assert set(lengths) == {6, 7, 8, 9, 10}
    assert stats.chisquare(np.bincount(lengths - 6)).pvalue > 0.01


@pytest.mark.parametrize(
    ("step", "sizes", "wanted"),
    [
        (T.Zoom(shortest=800, longest=1333), (480, 640), (800, 1067)),
        (T.Zoom(shortest=800, longest=1333), (640, 300), (1333, 625)),
        (T.Zoom(shortest=(700, 800), longest=1333), (100, 500), (267, 1333)),
        (T.Zoom(longest=50), (20, 100), (10, 50)),
        (T.Zoom(longest=50), (20, 30), (20, 30)),
        (T.Zoom(0.1), (2, 30), (1, 3)),
        (T.Zoom(2, layout="DHW"), (3, 4, 5), (6, 8, 10)),
    ],
)
def test_sizes_are_rounded_and_bounded(step, sizes, wanted):
    assert tuple(new_sizes(step, sizes)[0]) == wanted


def test_one_size_draws_nothing_and_so_suits_evaluation():
    data = streams.semi_supervised("digits", valid=10, eval_transform=T.Zoom(shortest=12))
    assert data.valid.spec["features_labeled"].shape[1:] == (1, 12, 12)
    assert data.valid.batch_at(0)["features_labeled"].shape[1:] == (1, 12, 12)
    with pytest.raises(ValueError, match="which is random"):
        streams.semi_supervised("digits", eval_transform=T.Zoom((1, 2)))


@pytest.mark.parametrize("cache", [None, True])
def test_a_crop_pads_what_a_zoom_made_too_small_and_says_where(cache):
    labels = [pictures(1, (14 + n % 5, 30 - n), n)[0] % 20 + 1 for n in range(16)]
    scenes = streams.ArrayDataset({"features": [row[None] for row in labels], "targets": labels})
    data = streams.semi_supervised(
        scenes,
        selection=streams.select(scenes, labeled=12, stratify=None),
        batch_size=12,
        augment=[T.Zoom((0.5, 2), nearest=True), T.Crop(16, inside=True), T.Flip()],
        cache=cache,
    )
    assert data.train.spec["targets_labeled"].shape[1:] == (16, 16)
    batch = data.train.batch_at(0)
    inside = batch["inside_labeled"]
    assert 0 < inside.all((1, 2)).sum() < 12
    wanted = np.where(inside, batch["features_labeled"][:, 0], 255)
    np.testing.assert_array_equal(batch["targets_labeled"], wanted)
    np.testing.assert_array_equal(batch["features_unlabeled"][:, 0] > 0, batch["inside_unlabeled"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (T.Zoom, "needs a size"),
        (lambda: T.Zoom(2, shortest=9), "Pass one"),
        (lambda: T.Zoom((2, 0.5)), r"Pass \(0.5, 2\)"),
        (lambda: T.Zoom((0, 2)), "out of range"),
        (lambda: T.Zoom((640, 800)), "shortest="),
        (lambda: T.Zoom(shortest=(480, 512, 544)), "not a range"),
        (lambda: T.Zoom(shortest=(800, 640)), "backwards"),
        (lambda: T.Zoom(shortest=0.5), "not a whole number"),
        (lambda: new_sizes(T.Zoom(shortest=800), (1, 500)), "400,000 pixels.*longest="),
        (lambda: T.Zoom(longest=(800, 1333)), "a limit"),
    ],
)
def test_a_bad_zoom_is_refused_with_the_way_out(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
