"""Whatever lies over the image moves with it, and nothing else does."""

import pickle

import h5py
import numpy as np
import pytest

import streams
from streams import Source, Spec
from streams import transforms as T
from streams.spec import ragged
from streams.transforms.compose import applicable
from tests.transforms.helpers import assert_same, numbered_pixels, pictures, run

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 12
IMAGE = Spec((3, 8, 10), "uint8")
MOVES = [T.Flip(), T.Shift(2), T.Crop(7), T.Resize(6, nearest=True)]
MOVES += [T.RandAugment(operations="rotate")]


def experiment(arrays, kinds=(), **options):
    arrays = {"targets": np.arange(ROWS) % 2} | arrays
    sources = {name: Source(kind=dict(kinds).get(name)) for name in arrays}
    return streams.semi_supervised(arrays, sources=sources, batch_size=ROWS, **options)


def bound(step, **spec):
    return T.Compose(step).bound({"features": IMAGE} | spec)


def test_a_scribble_in_a_file_agrees_with_its_label_after_any_move(tmp_path):
    label = pictures(ROWS, (8, 10)) % 4
    with h5py.File(tmp_path / "slices.h5", "w") as file:
        file["image"], file["label"], file["scribble"] = label + np.float32(1), label, label
    sources = {"features": "image", "targets": "label", "scribble": Source(hidden=True)}
    dataset = streams.open_dataset(tmp_path / "slices.h5", sources=sources)
    stream = streams.Stream(dataset, streams.Shuffled(ROWS, ROWS)).map([T.Flip(), T.Shift(2)])
    batch = streams.Loader(stream).batch_at(0)
    assert (batch["targets"] == 255).any()
    np.testing.assert_array_equal(batch["scribble"], batch["targets"])


@pytest.mark.parametrize("step", MOVES, ids=str)
@pytest.mark.parametrize(
    "before", [{}, {"transform": dict.copy, "cache": True}], ids=["", "cached"]
)
@pytest.mark.parametrize("varies", [False, True])
def test_a_source_of_the_image_s_size_moves_with_it_in_every_view(step, before, varies):
    rows = [numbered_pixels(1, 8 + n % 3 * varies, 10, dtype=np.uint8)[0] for n in range(ROWS)]
    arrays = {
        "features": [row[None] for row in rows],
        "edges": rows,
        "depth": [row[..., None].astype(np.float32) for row in rows],
        "age": np.arange(ROWS),
    }
    views = {"a": step, "b": [dict.copy, step]}
    batch = experiment(arrays, views=views, **before).train.batch_at(0)
    assert "age_unlabeled" in batch
    for view in views:
        moved = (batch[f"{name}_unlabeled_{view}"] for name in ("features", "edges", "depth"))
        for image, edges, depth in zip(*moved, strict=True):
            assert image[0].tolist() == edges.tolist() == depth[..., 0].tolist()


@pytest.mark.parametrize("cache", [None, True])
def test_a_hidden_mask_moves_on_every_side_that_shows_it(cache):
    rows = [pictures(1, (8 + row % 3, 10), row)[0] % 9 + 1 for row in range(ROWS)]
    data = streams.semi_supervised(
        {"features": rows, "scribble": rows, "targets": np.arange(ROWS) % 2},
        sources={"features": "features", "targets": "targets", "scribble": Source(hidden=True)},
        labeled=4,
        batch_size=ROWS,
        transform=T.Cast("int16", source="scribble"),
        augment=T.Crop(9, move="scribble", fill={"scribble": 0}),
        finish=T.Normalize(0, 1),
        cache=cache,
    )
    batch, mixed = data.train.batch_at(0), data.mixed.batch_at(0)
    assert "scribble_unlabeled" not in batch
    np.testing.assert_array_equal(batch["scribble_labeled"], batch["features_labeled"])
    shown = mixed["is_labeled"][:, None, None] | (mixed["features"] == 0)
    np.testing.assert_array_equal(mixed["scribble"], np.where(shown, mixed["features"], -1))


def test_a_source_that_a_function_adds_moves_too():
    def with_edges(batch):
        return {**batch, "edges": batch["features"][:, 0]}

    data = experiment({"features": pictures(ROWS)}, transform=with_edges, augment=T.Shift(3))
    batch = data.train.batch_at(0)
    np.testing.assert_array_equal(batch["edges_labeled"], batch["features_labeled"][:, 0])


@pytest.mark.parametrize("step", [T.Flip(1, move=()), T.Cutout(4)], ids=str)
def test_nothing_moves_where_move_says_so_or_no_pixel_does(step):
    boxes = Spec((2, 4), "float32", kind="boxes")
    assert bound(step, seg=IMAGE, boxes=boxes, other=Spec((2, 4), int)).writes == ("features",)


def test_a_source_with_a_step_of_its_own_moves_once():
    images, depth = pictures(2), pictures(2, (12, 16), seed=1).astype(np.float32)
    both = T.Compose(T.Resize(5), T.Resize(5, source="depth"))
    wanted = {"features": run(T.Resize(5), images), "depth": run(T.Resize(5), depth)}
    for steps in (both, T.Compose(both.steps[::-1])):
        assert_same(run(steps, images, depth=depth), {n: b["features"] for n, b in wanted.items()})


@pytest.mark.parametrize("name", ["seg", "targets"])
def test_a_declared_mask_that_does_not_fit_is_refused(name):
    with pytest.raises(ValueError, match=f"cannot move '{name}'"):
        bound(T.Flip(), **{name: Spec((80,), "uint8", kind="mask")})


def test_a_declared_mask_is_resized_by_nearest_pixel_even_alone():
    seg = 100 * (pictures(2, (8, 10)) // 128)
    steps = bound(T.Resize(13, source="seg"), seg=Spec((8, 10), "uint8", kind="mask"))
    assert set(run(steps, pictures(2, IMAGE.shape), seg=seg)["seg"].flat) == {0, 100}


@pytest.mark.parametrize(
    ("dtype", "traits", "fill"),
    [
        ("uint8", {"kind": "mask"}, 0),
        ("uint8", {"hidden": True}, 255),
        ("float32", {"hidden": True}, 0),
        ("float32", {"kind": "mask", "hidden": True}, 255),
    ],
)
def test_hidden_labels_are_padded_as_targets_are(dtype, traits, fill):
    steps = bound([dict.copy, T.CenterCrop(12)], seg=Spec((8, 10), dtype, **traits))
    assert (
        run(steps, pictures(1, IMAGE.shape), seg=np.ones((1, 8, 10), dtype))["seg"][0, 0, 0] == fill
    )


def test_move_and_fill_may_name_a_hidden_source_that_a_side_lacks():
    step = T.Shift(1, move="seg", fill={"seg": 9})
    for steps in (step, T.Views({"a": step})):
        (kept,) = applicable([T.Compose(steps)], {"features": IMAGE}, ["seg"])
        assert len(run(pickle.loads(pickle.dumps(bound(kept))), pictures(2, IMAGE.shape))) == 1


@pytest.mark.parametrize("shape", [(2, 1, 8, 10), (None, None)])
def test_a_source_that_may_lie_over_the_image_but_stays_is_warned_of(shape):
    with pytest.warns(UserWarning, match="not 'seg'.*kind=\"mask\""):
        assert bound(T.Flip(), seg=Spec(shape, "uint8")).writes == ("features",)


def test_a_ragged_mask_that_turns_out_not_to_fit_is_refused():
    images, others = (ragged([np.ones((6, 7)), np.ones((8, width))]) for width in (9, 5))
    for step, name in [(T.Flip(), "mask"), (T.Flip(move="other"), "other")]:
        with pytest.raises(ValueError, match=rf"cannot move '{name}'.*move=\(\)"):
            run(step, images, **{name: others})


@pytest.mark.parametrize("steps", [*MOVES, [T.Resize(6), T.Flip()]], ids=str)
@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_an_unrelated_source_beside_images_of_mixed_sizes_stays(steps, cache, channels):
    images = [pictures(1, (3, 8 + n % 3, 10 + n % 2), n)[0] for n in range(ROWS)]
    others = [pictures(1, (*channels, 5 + n % 2, 6 + n % 3), n)[0] for n in range(ROWS)]
    arrays = {"features": images, "other": others}
    with pytest.warns(UserWarning, match=r"not 'other'.*move=\(\)"):
        data = experiment(arrays, augment=steps, with_rows=True, cache=cache)
        batch = data.train.batch_at(0)
    for row, other in zip(batch["rows_unlabeled"], batch["other_unlabeled"], strict=True):
        np.testing.assert_array_equal(other, others[row])


def test_a_source_of_the_same_mixed_sizes_becomes_one_array_with_the_image():
    rows = [pictures(1, (8 + n % 3, 10 + n % 2), n)[0] for n in range(ROWS)]
    data = experiment({"features": rows, "edges": rows}, augment=[T.Crop(7), T.Flip()])
    batch = data.train.batch_at(0)
    assert batch["edges_labeled"].shape[1:] == (7, 7)
    np.testing.assert_array_equal(batch["edges_labeled"], batch["features_labeled"], strict=True)


SIGNAL = Spec((6, 20), "float32", kind="signal")


def test_a_vector_as_long_as_a_signal_stays():
    table = Spec((20,), "float32", columns=map(str, range(20)))
    hot = [T.OneHot(20), T.Shift(2)]
    assert bound(T.Shift(2), features=SIGNAL, table=table).writes == ("features",)
    steps = bound(hot, features=SIGNAL, targets=Spec((), int))
    batch = run(steps, np.ones((9, 6, 20), np.float32), targets=np.arange(9))
    np.testing.assert_array_equal(batch["targets"], np.eye(20)[:9])
    with pytest.warns(UserWarning, match="not 'embedding'"):
        steps = bound(T.Shift(2), features=SIGNAL, embedding=Spec((20,), "float32"))
    assert steps.writes == ("features",)


def test_a_mask_and_a_second_signal_follow_a_signal():
    steps = bound(T.Shift(4), features=SIGNAL, gyro=SIGNAL, phase=Spec((20,), int, kind="mask"))
    rows = numbered_pixels(9, 6, 20, dtype=np.float32)
    batch = run(steps, rows, gyro=rows, phase=numbered_pixels(9, 20, dtype=int))
    np.testing.assert_array_equal(batch["gyro"], batch["features"])
    np.testing.assert_array_equal(batch["phase"], batch["features"][:, 0])


@pytest.mark.parametrize(
    ("name", "shape"), [("b", (3, 4)), ("targets", (None, 4)), ("bbox", (4,)), ("boxes", (4, 4))]
)
def test_undeclared_boxes_that_stay_are_warned_of(name, shape):
    with pytest.warns(UserWarning, match=f"not '{name}'.*kind=\"boxes\""):
        bound(T.Flip(), **{name: Spec(shape, "float32")})


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("keypoints", Spec((5, 2), "f4")),
        ("joints", Spec((None, 3), "f4")),
        ("landmarks", Spec((10,), "f4")),
        ("targets", Spec((68, 2), "i8")),
        ("targets", Spec((2,), "f4", columns=["nose_x", "nose_y"])),
    ],
)
def test_points_that_stay_are_warned_of(name, spec):
    with pytest.warns(UserWarning, match=f"not '{name}', which looks like points"):
        bound(T.Flip(), **{name: spec})


CORNERS = np.array([[n % 5, n % 3, 9 + n % 7, 8 + n % 4] for n in range(ROWS)])


@pytest.mark.parametrize(
    "boxes", [CORNERS, CORNERS / 16, CORNERS[:, [2, 1, 0, 3]] + [0, 0, 1, 0], CORNERS[:, ::-1] / 32]
)
def test_targets_whose_four_values_are_a_box_are_warned_of(boxes):
    arrays = {"features": pictures(ROWS, (3, 16, 24)), "targets": boxes + 1 / 64 * (boxes < 1)}
    with pytest.warns(UserWarning, match="not 'targets', which looks like boxes"):
        data = experiment(arrays, augment=T.Flip())
    assert len(data.report().warnings) == 1
    experiment(arrays, augment=T.Flip(move=())).train.batch_at(0)


@pytest.mark.parametrize(
    "targets",
    [
        np.eye(4)[np.arange(ROWS) % 4],
        np.tile([[0, 0, 1, 1], [1, 1, 1, 1]], (ROWS // 2, 1)),
        np.eye(4)[np.arange(ROWS) % 4] * 0.9 + 0.025,
        np.random.default_rng(0).random((ROWS, 4)),
        np.random.default_rng(0).integers(1, 6, (ROWS, 4)),
    ],
)
def test_four_classes_tags_or_scores_are_no_box(targets):
    experiment({"features": pictures(ROWS), "targets": targets}, augment=T.Flip()).train.batch_at(0)


def test_four_small_measurements_beside_a_large_image_are_no_box():
    targets = np.random.default_rng(0).uniform(5, 15, (ROWS, 4))
    experiment({"features": pictures(ROWS, (3, 96, 96)), "targets": targets}, augment=T.Flip())


def test_a_matrix_and_a_vector_of_four_are_no_boxes():
    bound(T.Flip(), time_points=Spec((5,), float), checkpoint=Spec((3,), float))
    bound(T.Flip(), affine=Spec((4, 4), float), pose=Spec((4,), float))


@pytest.mark.parametrize(
    "before", [{}, {"transform": dict.copy, "cache": True}], ids=["", "cached"]
)
def test_declared_boxes_still_frame_their_object(before):
    images = np.zeros((ROWS, 1, 8, 10), np.uint8)
    images[..., 1:3, 2:7] = 1
    boxes = [np.tile([2, 1, 7, 3], (row % 3, 1)) for row in range(ROWS)]
    moves = [T.Flip(axis=(0, 1)), T.Resize((16, 30), nearest=True)]
    data = experiment(
        {"features": images, "boxes": boxes}, {"boxes": "boxes"}, augment=moves, **before
    )
    batch = data.train.batch_at(0)
    assert len(np.unique(np.concatenate(batch["boxes_unlabeled"]), axis=0)) > 2
    for image, found in zip(batch["features_unlabeled"], batch["boxes_unlabeled"], strict=True):
        ys, xs = image[0].nonzero()
        assert (found == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]).all()


def test_padding_among_boxes_stays_and_another_form_is_refused():
    steps = bound(T.Flip(1), boxes=Spec((2, 4), int, kind="boxes"))
    images = pictures(1, IMAGE.shape)
    moved = run(steps, images, boxes=np.array([[[1, 2, 3, 4], [-1] * 4]]))["boxes"]
    assert moved.tolist() == [[[7, 2, 9, 4], [-1] * 4]]
    with pytest.raises(ValueError, match="x1 <= x2"):
        run(steps, images, boxes=np.array([[[5, 5, 2, 2]] * 2]))


@pytest.mark.parametrize("shape", [(), (12, 16)])
@pytest.mark.parametrize(
    "options",
    [{"augment": [dict.copy, T.Crop(8, inside=True)]}, {"views": {"a": T.Flip(inside=True)}}],
)
def test_a_stored_source_called_inside_is_refused(shape, options):
    with pytest.raises(ValueError, match=r"source called 'inside'.*sources="):
        experiment({"features": pictures(ROWS), "inside": np.ones((ROWS, *shape))}, **options)


def test_the_inside_of_an_earlier_step_is_no_clash():
    def cut(batch):
        return {**batch, **{name: batch[name][..., 1:, :] for name in ("features", "inside")}}

    first = [T.CenterCrop(14, inside=True), cut]
    data = experiment(
        {"features": pictures(ROWS)}, transform=first, augment=T.Shift(1, inside=True), cache=True
    )
    assert data.train.batch_at(0)["inside_labeled"].shape == (ROWS, 13, 14)


@pytest.mark.parametrize("name", ["targets", "mask", "depth"])
@pytest.mark.parametrize(
    "steps",
    [
        lambda name: [T.Flip(), T.Flip(source=name)],
        lambda name: [T.Rotate(30, source=name), T.Rotate(30)],
        lambda name: [T.Crop(6), T.Crop(6, source=name)],
        lambda name: [T.Shift(2, source=name)],
    ],
)
def test_a_random_step_that_parts_a_source_from_its_image_is_warned_of(steps, name):
    with pytest.warns(UserWarning, match=f"'{name}' lies over 'features', but has a random"):
        T.Compose(steps(name)).bound({"features": IMAGE, name: Spec((8, 10), "uint8")})


def test_a_second_image_or_a_source_said_to_be_apart_may_have_its_own_draws():
    spec = {"features": IMAGE, "other": IMAGE, "depth": Spec((8, 10), "uint8")}
    T.Compose(T.Flip(), T.Flip(source="other")).bound(spec)
    T.Compose(T.Flip(move=()), T.Flip(source="depth", move=())).bound(spec)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        lambda fill: T.Rotate(40, fill=fill),
        lambda fill: T.Rotate(40, fill=fill, nearest=False),
        lambda fill: T.RandAugment(operations=["rotate", "shear_x", "translate_y"], fill=fill),
    ],
)
def test_a_colour_fills_each_channel_with_its_own_level(step, last):
    images, masks, colour = pictures(4), np.ones((4, 12, 16), np.uint8), (124, 116, 104)
    images = np.moveaxis(images, 1, -1) if last else images
    made = run(step(colour), images, targets=masks)
    for channel, level in enumerate(colour):
        plain, axis = run(step(level), images, targets=masks), 3 if last else 1
        own, wanted = (batch["features"].take(channel, axis) for batch in (made, plain))
        assert np.array_equal(own, wanted) and np.array_equal(made["targets"], plain["targets"])
    with pytest.raises(ValueError, match="has 2 values to fill with"):
        run(step((1, 2)), images)
