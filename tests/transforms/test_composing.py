"""`Maybe`, `OneOf` and `Repeat`."""

import pickle

import numpy as np
import pytest
from scipy import stats

import streams
from streams import transforms as T
from streams.spec import is_ragged, ragged
from tests.helpers import case_name
from tests.transforms.helpers import assert_fresh, assert_same, keys, numbered_pixels, pictures, run

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 24


def adding(number):
    def add(batch):
        batch["features"] += number
        return batch

    return add


def scenes(is_ragged=False, detection=False):
    """Pixels hold their number. Each has a mask that does too, or a box on each of five pixels."""
    features = numbered_pixels(ROWS, 12, 16, dtype=np.uint8)[:, None].repeat(3, 1)
    places = np.array([[0, 0], [15, 1], [7, 6], [2, 11], [12, 9]])
    arrays = {"features": features, "mask": features[:, 0], "targets": np.arange(ROWS) % 2}
    if is_ragged:
        for name in ("features", "mask"):
            arrays[name] = ragged(row[..., : 12 - n % 2, :] for n, row in enumerate(arrays[name]))
    sources = {name: name for name in arrays}
    if detection:
        some = [places[[0, 1, 2, 4][: n % 5]] for n in range(ROWS)]
        arrays["boxes"] = ragged(np.hstack([one, one + 1]).astype(np.float32) for one in some)
        arrays["targets"] = ragged(one[:, 1] * 16 + one[:, 0] + 1 for one in some)
        sources["boxes"] = streams.Source(kind="boxes", hidden=True)
    return streams.open_dataset(arrays, sources=sources)


def through(steps, dataset):
    return T.Compose(steps).bound(dataset.spec)(dataset.read(range(ROWS)), keys(ROWS))


def test_maybe_runs_all_its_steps_on_a_share_of_the_rows():
    result = run(T.Maybe(0.3, [adding(1), adding(2)]), np.zeros((3000, 2)))["features"]
    assert set(result.ravel()) == {0, 3}
    assert stats.binomtest((result[:, 0] == 3).sum(), 3000, 0.3).pvalue > 0.001


@pytest.mark.parametrize(("p", "shares"), [(None, [1, 1, 1]), ([2, 0, 6], [2, 0, 6])])
def test_one_of_runs_one_choice_by_its_weight(p, shares):
    zeros = np.zeros((3000, 1), int)
    counts = np.bincount(run(T.OneOf(None, adding(1), adding(2), p=p), zeros)["features"][:, 0])
    np.testing.assert_allclose(counts / 3000, np.divide(shares, sum(shares)), atol=0.03)
    assert (counts == 0).tolist() == [not share for share in shares] and not zeros.any()


def test_a_choice_and_the_draws_within_it_are_independent():
    rows = numbered_pixels(4000, 1, 2)
    flipped = run(T.Maybe(0.5, T.Maybe(0.5, T.Flip())), rows)["features"][:, 0, 0] == 2
    assert stats.binomtest(flipped.sum(), 4000, 1 / 8).pvalue > 0.001


MOVES = [
    T.Maybe(0.5, [T.Flip(), T.Shift(3)]),
    T.OneOf(T.Shift(3), T.Crop(9), None),
    T.Repeat(3, T.Crop(9, padding=3)),
    T.Repeat(2, [T.OneOf(T.Flip(1), T.Maybe(0.5, T.Crop(9))), T.Crop(10)]),
]


def copies(batch, step):
    """Each row, or each copy of each row, as a dict."""
    rows = [{name: array[n] for name, array in batch.items()} for n in range(ROWS)]
    if not isinstance(step, T.Repeat):
        return rows
    return [
        {name: value[n] if np.ndim(value) else value for name, value in row.items()}
        for row in rows
        for n in range(len(row["features"]))
    ]


@pytest.mark.parametrize("asks", ["before", "after"])
@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize("step", MOVES, ids=case_name)
def test_masks_inside_and_geometry_follow(step, is_ragged, asks):
    asking = T.Flip(inside=True, geometry=True)
    batch = through([asking, step] if asks == "before" else [step, asking], scenes(is_ragged))
    np.testing.assert_array_equal(batch["targets"], np.arange(ROWS) % 2)
    padded = 0
    for row in copies(batch, step):
        np.testing.assert_array_equal(row["mask"], row["features"][0])
        np.testing.assert_array_equal(row["inside"], row["mask"] > 0)
        y, x = np.divmod(row["mask"][row["inside"]] - 1, 16)
        places = row["geometry"] @ [x + 0.5, y + 0.5, np.ones(len(x))]
        np.testing.assert_array_equal(places[1::-1] - 0.5, np.nonzero(row["inside"]))
        padded += not row["inside"].all()
    assert padded


@pytest.mark.parametrize("step", MOVES, ids=case_name)
def test_boxes_follow_and_leave_with_their_classes(step):
    dataset = scenes(detection=True)
    batch = through([step, T.Flip()], dataset)
    rows, stored = copies(batch, step), dataset.read(range(ROWS))["targets"]
    for number, row in enumerate(rows):
        is_box = row["targets"] >= 0
        assert (row["boxes"][~is_box] == -1).all()
        x, y = row["boxes"][is_box, :2].astype(int).T
        np.testing.assert_array_equal(row["features"][0, y, x], row["targets"][is_box])
        seen = np.intersect1d(stored[number * ROWS // len(rows)], row["features"])
        np.testing.assert_array_equal(np.sort(row["targets"][is_box]), seen)


def test_one_branch_that_asks_for_inside_gives_it_to_all_rows():
    batch = through(T.OneOf(T.Shift(4, inside=True), T.Shift(4), None), scenes())
    np.testing.assert_array_equal(batch["inside"], batch["mask"] > 0)


@pytest.mark.parametrize("p", [0, 0.5, 1])
@pytest.mark.parametrize("wrap", [lambda step: step, lambda step: [adding(0), step]])
def test_the_form_of_a_batch_does_not_depend_on_the_draws(p, wrap):
    assert is_ragged(run(T.Maybe(p, wrap(T.Crop(8))), pictures(6))["features"])
    assert run(T.Maybe(p, wrap(T.GaussianNoise(1))), pictures(6))["features"].dtype == np.float32


def test_steps_within_a_choice_are_fitted_and_left_out_as_others_are():
    def halved(batch):
        return {**batch, "targets": batch["targets"] // 2}

    values = {"features": np.arange(40.0).reshape(20, 2), "targets": np.arange(20) % 2}
    steps = [adding(100), T.Normalize(), T.BatchFunction(halved, writes="targets")]
    data = streams.semi_supervised(values, labeled=4, batch_size=20, augment=T.Maybe(1, steps))
    batch = data.train.batch_at(0)
    np.testing.assert_allclose(batch["features_unlabeled"].mean(0), 0, atol=1e-9)
    assert not batch["targets_labeled"].any()


def test_each_copy_has_a_draw_of_its_own_also_in_later_steps():
    rows = pictures(1).repeat(5, 0)
    for steps in (T.Repeat(4, T.GaussianNoise(1)), [T.Repeat(4, None), T.GaussianNoise(1)]):
        result = run(T.Compose(steps), rows)["features"]
        assert result.shape == (5, 4, 3, 12, 16) and len(set(result[..., 0, 0, 0].ravel())) == 20


def test_more_copies_keep_the_first_ones():
    two, five = (run(T.Repeat(n, T.Crop(6)), pictures(4))["features"] for n in (2, 5))
    np.testing.assert_array_equal(two, five[:, :2])


def test_a_later_step_that_moves_a_mask_gives_it_copies_too():
    batch = through([T.Repeat(2, T.Grayscale()), T.Flip()], scenes())
    np.testing.assert_array_equal(batch["mask"], batch["features"][:, :, 0])
    assert through(T.Repeat(2, T.Grayscale()), scenes())["mask"].shape == (ROWS, 12, 16)


def test_repeats_nest():
    steps = T.Repeat(2, [T.Crop(9), T.Repeat(3, T.Crop(5))])
    bound = T.Compose(steps).bound(scenes().spec)
    stream = streams.Stream(scenes(), streams.Sequential(ROWS, 4)).map(bound).map(T.ChannelsLast())
    assert streams.Loader(stream).batch_at(0)["features"].shape == (4, 2, 3, 5, 5, 3)


def shrunk(batch):
    assert batch["features"].ndim == 4
    return {**batch, "features": batch["features"][..., :5, :5]}


@pytest.mark.parametrize("last", [T.CenterCrop(5, move=()), shrunk], ids=case_name)
@pytest.mark.parametrize("is_ragged", [False, True])
def test_multi_crop_through_the_front_door(is_ragged, last):
    def experiment(finish):
        return streams.semi_supervised(
            scenes(is_ragged),
            labeled=8,
            valid=4,
            batch_size=4,
            labeled_views={"global": T.Repeat(2, T.Crop(8))},
            views={"global": T.Repeat(2, T.Crop(8)), "local": T.Repeat(3, [T.Crop(6), last])},
            eval_transform=T.CenterCrop(8),
            finish=finish,
        )

    data = experiment([T.Normalize([1, 2, 3], [1, 2, 4]), T.ChannelsLast(), T.OneHot()])
    batch, plain = data.train.batch_at(0), experiment(None).train.batch_at(0)
    for key in ("features_labeled_global", "features_unlabeled_local"):
        np.testing.assert_allclose(
            batch[key], (np.moveaxis(plain[key], 2, 4) - [1, 2, 3]) / [1, 2, 4]
        )
    assert batch["features_unlabeled_local"].shape == (4, 3, 5, 5, 3)
    assert batch["targets_labeled"].shape == (4, 2)
    assert data.train.spec["features_labeled_global"].shape == (4, 2, 8, 8, 3) or last is shrunk
    assert_fresh(batch)
    assert_same(pickle.loads(pickle.dumps(data.train)).batch_at(0), batch)
    report = data.report().to_dict()
    assert report["keys"]["train"]["features_labeled_global"].startswith("Repeat(2) -> Crop(8)")
    assert not report["warnings"]


def test_a_pad_in_finish_gets_the_copies_as_they_were_made():
    dataset = scenes(detection=True)
    finish = [T.Pad(multiple=1), T.Pad(source="boxes", fill=-1)]
    views = T.Views({"a": T.Repeat(3, [T.Crop(9), T.Zoom((1, 2))])}, finish=finish)
    batch = through(views, dataset)
    assert len(set(batch["features_lengths/a"][0, :, 0])) > 1
    np.testing.assert_array_equal(batch["boxes_lengths/a"], (batch["boxes/a"][..., 0] >= 0).sum(2))


def test_views_after_a_repeat_get_each_copy():
    views = {"plain": None, "mirrored": T.Flip(1)}
    data = streams.semi_supervised(
        scenes(), labeled=8, batch_size=4, augment=T.Repeat(2, T.Crop(8)), views=views, cache=True
    )
    batch = data.train.batch_at(0)
    plain = batch["features_unlabeled_plain"]
    assert plain.shape == (4, 2, 3, 8, 8)
    np.testing.assert_array_equal(batch["features_unlabeled_mirrored"], plain[..., ::-1])


def test_a_fit_after_a_repeat_sees_the_deterministic_steps_within_it():
    steps = [T.Repeat(2, [T.Flip(), T.Scale()]), T.Normalize()]
    data = streams.semi_supervised(scenes(), labeled=8, batch_size=4, augment=steps)
    assert abs(data.train.batch_at(0)["features_unlabeled"].mean()) < 1e-5


def relabel(batch):
    return {**batch, "targets": batch["targets"] + 1}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Maybe(T.Flip(), 0.5), "not a number"),
        (lambda: T.Maybe(80, T.Flip()), "from 0 to 1"),
        (lambda: T.OneOf([T.Flip(), T.Shift(1)]), r"OneOf\(\*choices\)"),
        (lambda: T.OneOf(T.Flip(), T.Shift(1), p=0.5), r"Maybe\(p, OneOf"),
        (lambda: T.Repeat(0, T.Flip()), "too small"),
        (lambda: T.Maybe(0.5, T.Scale()), "more than one range"),
        (lambda: T.Maybe(0.5, T.ChannelsLast()), "more than one layout"),
        (lambda: T.Maybe(0.5, T.Repeat(2, T.Flip())), "more than one number of axes"),
        (lambda: T.Maybe(0.5, T.Pad(20)), "'features_lengths' to some rows only"),
        (lambda: T.Maybe(0.5, relabel), "writes 'targets' without declaring"),
        (lambda: T.Repeat(2, relabel), "writes 'targets' without declaring"),
        (lambda: T.Repeat(4, T.Maybe(0.5, T.Crop(8))), "Give them one size"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_out(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        through(make(), scenes())
