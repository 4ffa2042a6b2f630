"""Boxes, their classes and `geometry` follow every geometric step."""

import pickle

import numpy as np
import pytest

import streams
from streams import Source, Spec
from streams import transforms as T
from streams.spec import ragged
from streams.transforms.images import passes
from streams.transforms.images.geometric import Geometric
from tests.transforms.helpers import assert_same, keys, numbered_pixels, pictures, run

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 16
BOXES = np.array([[0, 0, 6, 5], [12, 9, 22, 16], [30, 19, 36, 24], [28, 0, 36, 4]])
UPRIGHT = [
    T.Flip(axis=(0, 1)),
    T.Shift(9),
    T.Crop(14),
    T.Crop((30, 20), padding=3),
    T.CenterCrop((16, 26)),
    T.Resize((48, 72), nearest=True),
    T.Zoom((1, 2), nearest=True),
    T.Rot90(),
    T.ResizedCrop((40, 50), nearest=True),
    [T.Maybe(0.5, T.Crop(14)), T.OneOf(T.Rot90(), T.Shift(5), None)],
    T.RandAugment(3, operations=["translate_x", "translate_y"]),
    [T.Zoom(2, nearest=True), T.Crop(30), T.Rot90(), T.Pad(multiple=8)],
]
SLANTED = [
    T.Rotate(180),
    T.Rotate(50, expand=True),
    T.RandAugment(operations=["rotate", "shear_x"]),
]
IMAGE = Spec((3, 24, 36), "uint8")
LISTED = Spec((None, 4), "float32", kind="boxes", hidden=True)


def scenes(varies=True):
    """Images that show the object of class `n` as pixels of `n`, within its box."""
    images = np.zeros((ROWS, 1, 24, 36), np.uint8)
    classes = [np.arange(row % 5 if varies else 4) + 1 for row in range(ROWS)]
    for image, own in zip(images, classes, strict=True):
        for n, (x1, y1, x2, y2) in zip(own, BOXES, strict=False):
            image[:, y1:y2, x1:x2] = n
    return {"features": images, "boxes": [BOXES[own - 1] for own in classes], "targets": classes}


def detection(arrays, **options):
    sources = {name: Source(hidden=name not in ("features", "targets")) for name in arrays}
    sources["boxes"] = Source(kind="boxes", hidden=True)
    dataset = streams.open_dataset(arrays, sources=sources)
    selection = streams.select(dataset, labeled=ROWS - 2, stratify=None)
    return streams.semi_supervised(dataset, selection=selection, batch_size=ROWS, **options)


def frame(pixels):
    ys, xs = pixels.nonzero()
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])


def labeled(batch, *names, view=""):
    return zip(*(batch[f"{name}_labeled{view}"] for name in names), strict=True)


def bound(step, **spec):
    return T.Compose(step).bound({"features": IMAGE} | spec)


@pytest.mark.parametrize("steps", UPRIGHT, ids=str)
@pytest.mark.parametrize("varies", [True, False])
def test_exactly_the_objects_in_view_keep_their_box_and_class(steps, varies):
    batch = detection(scenes(varies), augment=steps).train.batch_at(0)
    assert "boxes_unlabeled" not in batch
    for image, boxes, classes in labeled(batch, "features", "boxes", "targets"):
        assert list(classes) == sorted(set(image.flat) - {0})
        for box, n in zip(boxes, classes, strict=True):
            np.testing.assert_allclose(box, frame(image[0] == n), atol=0.501)


@pytest.mark.parametrize("steps", SLANTED, ids=str)
def test_a_slanted_object_stays_within_its_box(steps):
    batch = detection(scenes(), augment=steps).train.batch_at(0)
    for image, boxes, classes in labeled(batch, "features", "boxes", "targets"):
        assert set(image.flat) - {0} <= set(classes)
        assert ((boxes >= 0) & (boxes <= np.tile(image.shape[:0:-1], 2) + 1e-4)).all()
        for box, n in zip(boxes, classes, strict=True):
            if n in image:
                slack = (frame(image[0] == n) - box) * [1, 1, -1, -1]
                assert slack.min() > -1.1 and (n != 2 or slack.max() < 2)


@pytest.mark.parametrize(
    "options", [{}, {"transform": dict.copy, "cache": True}], ids=["", "cached"]
)
def test_whatever_has_an_entry_for_each_box_loses_it_in_each_view(options):
    arrays = scenes()
    arrays["area"] = [own * 10.0 for own in arrays["targets"]]
    arrays["word"] = [own.astype(str) for own in arrays["targets"]]
    arrays["scores"] = [np.eye(6)[own] for own in arrays["targets"]]
    arrays["age"] = np.arange(ROWS)
    views = {"cut": [T.Flip(), T.Crop(14)], "whole": None}
    batch = detection(arrays, labeled_views=views, **options).train.batch_at(0)
    assert "age_labeled" in batch
    counts = {view: sum(map(len, batch[f"boxes_labeled_{view}"])) for view in views}
    assert 0 < counts["cut"] < counts["whole"]
    for view in views:
        names = ("boxes", "targets", "area", "word", "scores")
        for boxes, classes, area, word, scores in labeled(batch, *names, view=f"_{view}"):
            assert len(boxes) == len(classes) and list(area) == list(classes * 10)
            assert list(word) == list(map(str, classes)) and list(scores.argmax(1)) == list(classes)


@pytest.mark.parametrize("step", [T.Crop(14), *SLANTED, [T.Zoom((1, 2)), T.Flip()]], ids=str)
def test_a_mask_for_each_box_moves_and_is_dropped_with_it(step):
    arrays = scenes()
    pairs = zip(arrays["features"], arrays["targets"], strict=True)
    instances = ragged((image == own[:, None, None]) * own[:, None, None] for image, own in pairs)
    spec = {"boxes": LISTED, "targets": Spec((None,), int)}
    spec["instances"] = Spec((None, 24, 36), int, kind="mask")
    steps = bound(step, features=Spec((1, 24, 36), "uint8"), **spec)
    boxes, targets = (ragged(arrays[name]) for name in ("boxes", "targets"))
    batch = run(steps, arrays["features"], boxes=boxes, targets=targets, instances=instances)
    for image, masks, own in zip(
        *map(batch.get, ("features", "instances", "targets")), strict=True
    ):
        assert masks.shape == (len(own), *image.shape[1:])
        assert all(set(mask.flat) <= {0, n} for mask, n in zip(masks, own, strict=True))


def test_one_hot_classes_follow_their_boxes():
    batch = detection(scenes(), transform=T.OneHot(9), augment=T.Crop(14)).train.batch_at(0)
    for image, hot in labeled(batch, "features", "targets"):
        assert list(hot.argmax(1)) == sorted(set(image.flat) - {0})


def test_the_mixed_pass_shows_no_box_of_an_unlabeled_row():
    batch = detection(scenes(False), augment=T.Shift(1)).mixed.batch_at(0)
    assert not batch["is_labeled"].all()
    for name in ("boxes", "targets"):
        assert list(map(len, batch[name])) == list(4 * batch["is_labeled"])


def test_padding_among_boxes_is_dropped_and_the_image_s_class_stays():
    steps = bound(T.CenterCrop(20), boxes=Spec((3, 4), int, kind="boxes"), targets=Spec((), int))
    boxes = np.array([[[0] * 4, BOXES[1], [-1] * 4]])
    batch = run(steps, pictures(1, IMAGE.shape), boxes=boxes, targets=np.array([5]))
    assert batch["boxes"][0].tolist() == [[4, 7, 14, 14]] and batch["targets"].tolist() == [5]


def test_a_row_s_one_box_becomes_minus_one_when_it_leaves():
    steps = bound(T.CenterCrop(12), targets=Spec((4,), int, kind="boxes"))
    found = run(steps, pictures(2, IMAGE.shape), targets=BOXES[:2])["targets"]
    assert found.tolist() == [[-1] * 4, [0, 3, 10, 10]]


def test_a_box_that_only_touches_the_view_goes_and_a_point_within_it_stays():
    boxes = ragged([np.array([[2, 8, 12, 12], [15, 9, 15, 9]], np.float32)])
    batch = run(bound(T.CenterCrop(12), boxes=LISTED), pictures(1, IMAGE.shape), boxes=boxes)
    assert batch["boxes"][0].tolist() == [[3, 3, 3, 3]]


def test_a_list_that_is_not_one_for_each_box_is_refused_until_move_settles_it():
    rows = {
        "boxes": ragged([BOXES]),
        "targets": ragged([np.arange(4)]),
        "words": ragged([np.arange(7)]),
    }
    spec = {"boxes": LISTED, "targets": Spec((None,), int), "words": Spec((None,), int)}
    images = pictures(1, IMAGE.shape)
    with pytest.raises(ValueError, match=r"'words'.*has 7 of those and 4.*move='boxes'"):
        run(bound(T.CenterCrop(12), **spec), images, **rows)
    for move in ("boxes", ("boxes", "targets")):
        batch = run(
            bound([T.Flip(0, move=move), T.CenterCrop(12, move=move)], **spec), images, **rows
        )
        assert batch["targets"][0].tolist() == [1] and len(batch["words"][0]) == 7


def test_classes_follow_the_true_boxes_and_scores_the_proposed_ones():
    proposed = Spec((None, 4), "float32", kind="boxes")
    spec = {"truth": LISTED, "proposed": proposed, "targets": Spec((None,), int)}
    rows = {"truth": BOXES, "proposed": BOXES[1:], "targets": np.arange(4), "scores": np.arange(3)}
    steps = bound(T.CenterCrop(12), scores=spec["targets"], **spec)
    batch = run(steps, pictures(1, IMAGE.shape), **{n: ragged([row]) for n, row in rows.items()})
    assert (batch["targets"][0].tolist(), batch["scores"][0].tolist()) == ([1], [0])
    with pytest.raises(ValueError, match="Call its own boxes 'boxes'"):
        bound(T.CenterCrop(12), other=LISTED, **spec)


def assert_tells_where_pixels_came_from(pixels, matrix, sizes, slack):
    places = np.stack([*np.nonzero(pixels)[::-1], np.full(np.count_nonzero(pixels), 0.5)]) + 0.5
    found = np.stack(np.unravel_index(pixels[pixels > 0] - 1, sizes)[::-1]) + 0.5
    assert places.size and np.abs((np.linalg.inv(matrix) @ places)[:-1] - found).max() <= slack


@pytest.mark.parametrize("steps", [*UPRIGHT[:-1], *SLANTED], ids=str)
@pytest.mark.parametrize("asked", ["first", "last"])
def test_geometry_asked_on_any_step_covers_them_all(steps, asked):
    first, last = (T.Flip(geometry=asked == place) for place in ("first", "last"))
    steps = bound([first, steps, last], mask=Spec((24, 36), "int32"))
    batch = run(steps, pictures(8, IMAGE.shape), mask=numbered_pixels(8, 24, 36))
    assert batch["geometry"].shape == (8, 3, 3) and batch["geometry"].dtype == np.float32
    for mask, matrix in zip(batch["mask"], batch["geometry"], strict=True):
        slack = 1.3 if "RandAugment" in repr(steps) else 0.502
        assert_tells_where_pixels_came_from(mask, matrix, (24, 36), slack)


def test_the_geometry_of_a_volume_is_in_x_y_z():
    steps = T.Compose(T.Crop((5, 6, 6), geometry=True), T.Rot90(axes=(0, 1)), T.Flip())
    batch = run(steps, numbered_pixels(9, 7, 8, 9))
    for volume, matrix in zip(batch["features"], batch["geometry"], strict=True):
        assert_tells_where_pixels_came_from(volume, matrix, (7, 8, 9), 1e-4)


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize("asked", ["transform", "strong", "finish"])
def test_every_view_gets_its_geometry_from_the_stored_image(asked, cache):
    data = streams.semi_supervised(
        {"features": numbered_pixels(ROWS, 1, 10, 12), "targets": np.arange(ROWS) % 2},
        batch_size=4,
        transform=[T.Resize((20, 24), nearest=True, geometry=asked == "transform"), dict.copy],
        augment=T.Flip(),
        views={"weak": None, "strong": [T.Crop(9, geometry=asked == "strong"), T.Cutout(2)]},
        finish=T.Pad(multiple=4, geometry=asked == "finish"),
        cache=cache,
    )
    batch = data.train.batch_at(0)
    assert_same(pickle.loads(pickle.dumps(data.train)).batch_at(0), batch)
    for view in ("weak", "strong"):
        found = (batch[f"{name}_unlabeled_{view}"] for name in ("features", "geometry"))
        for image, matrix in zip(*found, strict=True):
            assert_tells_where_pixels_came_from(image[0], matrix, (10, 12), 0.5)


@pytest.mark.parametrize("varies", [True, False])
@pytest.mark.parametrize("last", [T.Flip(), T.Crop(20), T.Shift(5)], ids=str)
def test_boxes_and_geometry_are_the_same_where_steps_are_fused(last, varies, monkeypatch):
    steps = [T.Flip(axis=(0, 1)), T.Resize((31, 40), geometry=True), last, T.Scale()]
    loader = detection(scenes(varies), augment=steps).train
    monkeypatch.setattr(passes, "compiler", passes.Compiler(np.inf, 0))
    apart = loader.batch_at(0)
    monkeypatch.setattr(passes, "compiler", passes.Compiler(0, 0))
    monkeypatch.setattr(Geometric, "_apply", None)  # No step may run on its own.
    fused = loader.batch_at(0)
    assert_same(fused, apart)


def test_a_stored_source_called_geometry_stays_or_is_refused():
    arrays = {"features": pictures(ROWS), "geometry": pictures(ROWS, (3, 3)).astype(np.float32)}
    stream = streams.Stream(streams.ArrayDataset(arrays), streams.Sequential(ROWS, ROWS))
    batch = streams.Loader(stream.map(T.Flip(1))).batch_at(0)
    np.testing.assert_array_equal(batch["geometry"], arrays["geometry"])
    with pytest.raises(ValueError, match=r"source called 'geometry'.*sources="):
        stream.map(T.Flip(geometry=True))


def test_geometry_is_that_of_one_image():
    spec = {"depth": Spec((5, 6), "float32")}
    steps = bound([T.Resize((48, 36), geometry=True), T.Resize(9, source="depth")], **spec)
    batch = steps(
        {"features": pictures(1, IMAGE.shape), "depth": np.ones((1, 5, 6), "f4")}, keys(1)
    )
    np.testing.assert_array_equal(batch["geometry"][0], np.diag([1, 2, 1]))
    with pytest.raises(ValueError, match="one image only"):
        bound([T.Flip(geometry=True), T.Flip(geometry=True, source="depth")], **spec)
