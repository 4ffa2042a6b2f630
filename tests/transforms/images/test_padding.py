"""`Pad(multiple=)`, on images with their masks and on sequences."""

import numpy as np
import pytest

import streams
from streams import Spec
from streams import transforms as T
from streams.spec import ragged
from tests.transforms.helpers import pictures, run

pytestmark = pytest.mark.filterwarnings("error")

SIZES = [(9, 20), (17, 6), (12, 12)]
LABELS = [pictures(1, sizes)[0] % 9 + 1 for sizes in SIZES]


def padded(step, **rows):
    dataset = streams.ArrayDataset(rows)
    return T.Compose(step).bound(dataset.spec)(dataset.read(range(len(dataset))))


@pytest.mark.parametrize("before", [None, dict.copy])
@pytest.mark.parametrize("channel", [0, 2])
def test_images_and_masks_reach_a_multiple_on_all_spatial_axes(channel, before):
    images = [np.stack([row] * 3, channel) for row in LABELS]
    step = [before, T.Pad(multiple=8, inside=True)]
    batch = padded(step, features=images, targets=LABELS, depth=[row / 2 for row in LABELS])
    planes = np.moveaxis(batch["features"], channel + 1, 1)
    assert planes.shape == (3, 3, 24, 24)
    assert batch["features_lengths"].tolist() == list(map(list, SIZES))
    for plane, row in zip(planes[:, 1], LABELS, strict=True):
        np.testing.assert_array_equal(plane, np.pad(row, [(0, 24 - n) for n in row.shape]))
    np.testing.assert_array_equal(batch["inside"], planes[:, 0] > 0, strict=True)
    np.testing.assert_array_equal(batch["targets"], np.where(batch["inside"], planes[:, 0], 255))
    np.testing.assert_array_equal(batch["depth"], planes[:, 0] / 2)


@pytest.mark.parametrize(
    ("step", "shapes", "wanted"),
    [
        (T.Pad(multiple=8), [(3, 10, 16)] * 2, (3, 16, 16)),
        (T.Pad(multiple=8), [(10, 13)] * 2, (16, 16)),
        (T.Pad(multiple=8), [(3, 5, 13), (3, 9, 13)], (3, 16, 16)),
        (T.Pad(multiple=1), [(5, 13), (9, 7)], (9, 13)),
        (T.Pad(multiple=4, layout="DHW"), [(5, 6, 9), (9, 6, 7)], (12, 8, 12)),
        (T.Pad(multiple=8, layout="HW"), [(5, 13), (9, 13)], (16, 16)),
        (T.Pad(multiple=8), [(5, 13), (9, 13)], (16, 13)),
        ([dict.copy, T.Pad(multiple=8)], [(5, 13), (9, 13)], (16, 13)),
        (T.Pad(multiple=8), [(5,), (9,)], (16,)),
        (T.Pad(multiple=8, axis=-1), [(3, 10, 13)] * 2, (3, 10, 16)),
    ],
)
def test_an_image_grows_on_every_spatial_axis_and_a_sequence_on_its_length(step, shapes, wanted):
    assert padded(step, features=list(map(np.ones, shapes)))["features"].shape == (2, *wanted)


def test_a_signal_grows_in_time_and_its_transcript_stays():
    spec = {"features": Spec((2, None), "float32", kind="signal"), "targets": Spec((None,), int)}
    sounds, words = ragged([np.ones((2, 9), "f4")]), ragged([np.arange(3)])
    batch = run(T.Compose(T.Pad(multiple=8)).bound(spec), sounds, targets=words)
    assert batch["features"].shape == (1, 2, 16) and batch["targets"] is words


def test_a_later_step_s_inside_leaves_out_this_padding():
    batch = padded([T.Pad(multiple=8), T.CenterCrop(20, inside=True)], features=LABELS)
    np.testing.assert_array_equal(batch["inside"], batch["features"] > 0)


def test_each_source_takes_its_fill_or_a_step_of_its_own():
    steps = [T.Pad(multiple=8, fill={"targets": 99}), T.Pad(source="depth", fill=7)]
    batch = padded(steps, features=LABELS, targets=LABELS, depth=LABELS)
    assert [batch[name][0, -1, -1] for name in ("features", "targets", "depth")] == [0, 99, 7]
    assert batch["depth"].shape == (3, 17, 20)


def test_a_source_of_other_sizes_stays_and_a_mask_is_refused():
    with pytest.warns(UserWarning, match="not 'other'"):
        batch = padded(T.Pad(multiple=8), features=LABELS, other=LABELS[::-1])
    assert [row.shape for row in batch["other"]] == SIZES[::-1]
    with pytest.raises(ValueError, match=r"Pad\(multiple=8\) cannot move 'targets'"):
        padded(T.Pad(multiple=8), features=LABELS, targets=LABELS[::-1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Pad(multiple=0), "too small"),
        (lambda: T.Pad(64, multiple=32), "Pass one"),
        (lambda: T.Pad(inside=True), "multiple=1"),
        (lambda: T.Pad(multiple=8, axis=0, move=()), "without axis="),
        (lambda: T.Pad(multiple=8, layout="NCHW"), "a capital for each axis"),
        (lambda: padded(T.Pad(multiple=8), features=np.ones((1, 9, 9, 9))), "layout="),
    ],
)
def test_a_bad_pad_is_refused_with_the_way_out(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
