import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from streams import transforms as T
from streams.spec import Spec, ragged
from tests.transforms.helpers import keys, numbered_pixels, pictures, run

MOVES = [
    T.Flip(),
    T.Shift(3),
    T.Crop(9, padding=3),
    T.CenterCrop((8, 20)),
    T.Resize((5, 23), nearest=True),
    T.RandAugment(operations=["rotate", "shear_x", "translate_y"]),
]


def windows(image, size):
    view = np.lib.stride_tricks.sliding_window_view(image, size)
    return {view[corner].tobytes() for corner in np.ndindex(view.shape[: image.ndim])}


@given(
    st.data(), st.sampled_from(["uint8", "float32"]), st.sampled_from(["fill", "reflect", "edge"])
)
def test_crops_are_windows_of_the_padded_row_in_any_layout(data, dtype, border):
    ndim = data.draw(st.integers(1, 3))
    sizes, padding = (data.draw(st.tuples(*[st.integers(low, 5)] * ndim)) for low in (1, 0))
    size = tuple(
        data.draw(st.integers(1, n + 2 * pad)) for n, pad in zip(sizes, padding, strict=True)
    )
    rows = numbered_pixels(6, *sizes, dtype=dtype)
    margins = [(pad, pad) for pad in padding]
    allowed = windows(np.pad(rows[0], margins, border.replace("fill", "constant")), size)

    def crop(features, layout):
        return run(T.Crop(size, padding=padding, border=border, layout=layout), features)[
            "features"
        ]

    plain = crop(rows, "DHW"[-ndim:])
    assert {row.tobytes() for row in plain} <= allowed
    for axis, layout in ((1, "C" + "DHW"[-ndim:]), (-1, "DHW"[-ndim:] + "C")):
        both = crop(np.stack([rows, 2 * rows], axis), layout)
        np.testing.assert_array_equal(both, np.stack([plain, 2 * plain], axis))


@pytest.mark.parametrize(
    ("step", "places"), [(T.Shift((1, 2)), 15), (T.Crop((5, 6)), 12), (T.Crop((9, 9)), 4)], ids=str
)
def test_every_place_is_equally_likely(step, places):
    result = run(step, numbered_pixels(3000, 8, 8))["features"]
    counts = np.unique(result.reshape(3000, -1), axis=0, return_counts=True)[1]
    assert len(counts) == places
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("width", [7, 12, 16])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_flip_mirrors_left_to_right_in_any_layout(width, dtype):
    images = pictures(3, (3, 5, width)).astype(dtype)
    np.testing.assert_array_equal(run(T.Flip(1), images)["features"], images[..., ::-1])
    np.testing.assert_array_equal(run(T.Flip(1, axis=0), images)["features"], images[:, :, ::-1])
    last = images.transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(run(T.Flip(1), last)["features"], last[:, :, ::-1])


def test_flips_happen_at_their_rate_and_each_axis_draws_alone():
    corners = run(T.Flip(0.25, axis=(0, 1)), numbered_pixels(4000, 2, 2))["features"][:, 0, 0]
    assert stats.chisquare(np.bincount(corners)[1:], np.array([9, 3, 3, 1]) * 250).pvalue > 0.001


def test_a_centre_crop_takes_the_middle_and_pads_a_small_row():
    result = run(T.CenterCrop((1, 5), fill=9), numbered_pixels(1, 3, 3))
    assert result["features"].tolist() == [[[9, 4, 5, 6, 9]]]


@pytest.mark.parametrize("step", MOVES, ids=str)
def test_masks_and_image_shaped_targets_move_with_their_image(step):
    rows = numbered_pixels(30, 12, 16, dtype=np.uint8)
    batch = run(
        step, rows[:, None], mask=rows[..., None].astype(np.float32), targets=rows.astype(np.int64)
    )
    image = batch["features"][:, 0]
    np.testing.assert_array_equal(batch["mask"][..., 0], image)
    np.testing.assert_array_equal(batch["targets"], np.where(image, image, 255))
    assert (batch["mask"].dtype, batch["targets"].dtype) == (np.float32, np.int64)


@pytest.mark.parametrize("step", MOVES, ids=str)
def test_inside_is_false_exactly_on_padding_through_later_steps(step):
    rows = numbered_pixels(30, 12, 16, dtype=np.uint8)
    batch = run(T.Compose(T.Shift(2, inside=True), step), rows)
    assert batch["inside"].dtype == bool and not batch["inside"].all()
    np.testing.assert_array_equal(batch["inside"], batch["features"] > 0)


def test_reflected_pixels_are_not_inside():
    rows = numbered_pixels(20, 8, 8)
    reflected = run(T.Shift(2, border="reflect", inside=True), rows)
    assert reflected["features"].all()
    np.testing.assert_array_equal(reflected["inside"], run(T.Shift(2), rows)["features"] > 0)


@pytest.mark.parametrize("shape", [(), (1,), (12,), (1, 1, 1), (7, 3)])
def test_other_targets_stay_as_they_are(shape):
    targets = np.zeros((2, *shape))
    assert run(T.Flip(), pictures(2), targets=targets)["targets"] is targets


def test_move_and_fill_choose_the_sources_and_their_padding():
    rows = numbered_pixels(1, 1, 1)
    step = T.CenterCrop((1, 3), move=["depth", "targets"], fill={"features": 7, "targets": -1})
    batch = run(step, rows, mask=rows, depth=rows, targets=rows)
    assert {name: array.ravel().tolist() for name, array in batch.items()} == {
        "features": [7, 1, 7],
        "mask": [1],
        "depth": [0, 1, 0],
        "targets": [-1, 1, -1],
    }


def test_a_cutout_covers_one_box_of_the_image_alone():
    rows = numbered_pixels(400, 12, 16)
    batch = run(T.Cutout((4, 6), p=0.5), np.stack([rows] * 3, -1), targets=rows)
    assert batch["targets"] is rows
    covered = batch["features"] == 0
    assert (covered == covered[..., :1]).all()
    covered = covered[..., 0]
    heights, widths = covered.any(2).sum(1), covered.any(1).sum(1)
    np.testing.assert_array_equal(covered.sum((1, 2)), heights * widths)
    assert set(heights) == {0, 2, 3, 4} and set(widths) == {0, 3, 4, 5, 6}
    assert 160 < np.count_nonzero(heights) < 240
    np.testing.assert_array_equal(
        run(T.Cutout((4, 6), p=0.5, inside=True), rows)["inside"], ~covered
    )


@pytest.mark.parametrize("size", [(5, 7), (12, 9), (30, 41), (1, 1)])
def test_resize_gives_what_pillow_gives(size):
    image = pictures(1, (12, 16)).astype(np.float32)
    wanted = np.asarray(Image.fromarray(image[0]).resize(size[::-1], Image.Resampling.BILINEAR))
    np.testing.assert_allclose(run(T.Resize(size), image)["features"][0], wanted, atol=1e-3)
    rounded = run(T.Resize(size), image.astype(np.uint8))["features"][0]
    assert rounded.dtype == np.uint8 and np.abs(rounded - wanted).max() < 1


def test_a_resized_mask_has_no_new_values():
    mask = 100 * (pictures(2, (12, 16)) // 128)
    batch = run(T.Resize((24, 48)), pictures(2), mask=mask)
    np.testing.assert_array_equal(batch["mask"], mask.repeat(2, 1).repeat(3, 2))


def test_ragged_volumes_come_out_stacked():
    rows = ragged(np.ones((1, 6 + n, 12, 9 + n), np.float32) for n in range(3))
    assert run(T.Crop((4, 5, 6)), rows)["features"].shape == (3, 1, 4, 5, 6)
    np.testing.assert_allclose(run(T.Resize(5), rows)["features"], np.ones((3, 1, 5, 5, 5)), 1e-6)
    assert run(T.Resize(3, keep_aspect=True), rows)["features"][0].shape == (1, 3, 6, 4)


def test_the_names_of_the_axes_settle_a_layout_that_sizes_cannot():
    images = pictures(2, (3, 3, 3))
    for axes, axis in ((("channel", "height", "width"), 3), (("height", "width", "channel"), 2)):
        # A function in between hides the spec, but not the names.
        flip = T.Compose(dict.copy, T.Flip(1)).bound({"features": Spec((3, 3, 3), "uint8", axes)})
        np.testing.assert_array_equal(run(flip, images)["features"], np.flip(images, axis))


def test_a_layout_once_told_holds_for_later_steps():
    steps = T.Compose(T.Crop((3, 6, 6)), T.Flip(1, axis=0), T.ChannelsFirst())
    volumes = numbered_pixels(2, 3, 6, 6)
    result = run(steps.bound({"features": Spec.of(volumes)}), volumes)["features"]
    np.testing.assert_array_equal(result, volumes[:, None, ::-1])


IMAGE = Spec((3, 8, 8), "uint8")


@pytest.mark.parametrize(
    ("step", "spec", "message"),
    [
        (T.Flip(), {"features": Spec((3, 3, 3), "uint8")}, "layout='CHW', 'HWC' or 'DHW'"),
        (T.Flip(), {"features": Spec((9, 9, 9), "uint8")}, "cannot tell which axes"),
        (T.Flip(), {"features": Spec((784,), "uint8")}, "before Flatten"),
        (T.Flip(layout="HW"), {}, "names 2 axes"),
        (T.Flip(axis=2), {}, "it has 2 spatial axes"),
        (T.Crop((4,)), {}, "gives 1 sizes"),
        (T.Shift(9), {}, "past its own border"),
        (T.Shift(1, fill=0.5), {}, "0.5, which uint8 cannot hold"),
        (T.Shift(1, fill={"msk": 1}), {"mask": IMAGE}, "Did you mean 'mask'"),
        (T.Shift(1, move="depth"), {}, "no source 'depth'"),
        (T.Shift(1), {"targets": Spec((8, 8), "int8")}, "255, which int8 cannot hold"),
        (T.Flip(), {"mask": Spec((64,), "uint8")}, r"cannot move 'mask'.*move=\(\)"),
        (T.Flip(), {"targets": Spec((16, 16), "uint8")}, "cannot move 'targets'"),
        (T.RandAugment(), {"features": Spec((3, 8, 8), "float32")}, "after it, in finish="),
        (T.RandAugment(), {"features": Spec((4, 8, 8), "uint8")}, "1 or 3 channels"),
    ],
    ids=str,
)
def test_rows_that_do_not_suit_a_step_are_refused_from_their_spec(step, spec, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        T.Compose(step).bound({"features": IMAGE} | spec)


def test_a_ragged_mask_of_another_size_than_its_image_is_refused():
    images, masks = (ragged([np.ones((6, 7)), np.ones((8, width))]) for width in (9, 5))
    with pytest.raises(ValueError, match=r"cannot move 'mask'.*\(8, 5\).*\(8, 9\)"):
        T.Flip()({"features": images, "mask": masks}, keys(2))
