import numpy as np
import pytest

import streams
from streams import transforms as T
from streams.experiment.pipeline import Pipeline
from tests.transforms.helpers import assert_fresh, assert_same, numbered_pixels, pictures

ROWS = 28


class Counting(streams.Dataset):
    """Rows that hold their own number, and a record of each read."""

    def __init__(self):
        self.spec = {"features": streams.Spec((1,), float), "targets": streams.Spec((), int)}
        self.reads = []

    def __len__(self):
        return ROWS

    def _open(self, keys):
        def read(rows):
            self.reads += [(source, row) for source in keys.values() for row in rows.tolist()]
            values = {"features": rows[:, None].astype(float), "targets": rows % 2}
            return {key: values[source] for key, source in keys.items()}

        return read


def experiment(features=None, sources=(), **options):
    features = np.zeros((ROWS, 1)) if features is None else features
    arrays = {"features": features, "targets": np.arange(ROWS) % 2, **dict(sources)}
    options = {"labeled": 4, "batch_size": 2, "unlabeled_batch_size": 14} | options
    return streams.semi_supervised(arrays, **options)


def appending(digit):
    def append(batch):
        batch["features"] *= 10
        batch["features"] += digit
        return batch

    return append


def test_the_options_run_in_order_each_on_its_own_splits():
    data = experiment(
        valid=4,
        transform=appending(1),
        augment=appending(2),
        views={"a": appending(3), "b": appending(4), "plain": None},
        eval_transform=appending(5),
        finish=appending(6),
    )

    def values(loader):
        return {k: set(v.ravel()) for k, v in loader.batch_at(0).items() if "features" in k}

    assert values(data.train) == {
        "features_labeled": {126},
        "features_unlabeled_a": {1236},
        "features_unlabeled_b": {1246},
        "features_unlabeled_plain": {126},
    }
    assert values(data.valid) == {"features_labeled": {156}, "features_unlabeled": {156}}
    assert values(data.in_order())["features_unlabeled"] == {156}


def test_augment_may_name_one_side():
    batch = experiment(augment={"labeled": appending(1)}).train.batch_at(0)
    assert batch["features_labeled"].all() and not batch["features_unlabeled"].any()


@pytest.mark.parametrize("workers", [{"workers": 2}, {"workers": 2, "processes": "fork"}], ids=str)
def test_workers_repeat_no_draw_and_change_none(workers):
    def noises(**options):
        arrays = {"features": np.zeros((8, 3)), "targets": np.arange(8) % 2}
        data = streams.semi_supervised(arrays, batch_size=2, augment=T.GaussianNoise(1), **options)
        rows = [batch["features_unlabeled"] for _ in range(2) for batch in data.train]
        data.train.close()
        return np.concatenate(rows)

    assert len(np.unique(noises(), axis=0)) == 16
    np.testing.assert_array_equal(noises(**workers), noises())


@pytest.mark.parametrize("processes", [False, "fork", "spawn"])
def test_randaugment_is_the_same_in_workers_and_across_ranks(processes):
    def loader(**more):
        return experiment(pictures(ROWS), views={"strong": T.RandAugment()}, **more).train

    alone, parallel = list(loader()), loader(workers=2, processes=processes, cache=True)
    for batch, other in zip(alone, parallel, strict=True):
        assert_same(batch, other)
    parallel.close()
    halves = [loader(rank=rank, world_size=2).batch_at(1) for rank in (0, 1)]
    assert_same({key: np.concatenate([half[key] for half in halves]) for key in alone[1]}, alone[1])


def test_views_show_the_same_rows_and_each_mask_moves_with_its_image():
    images = numbered_pixels(ROWS, 8, 8) + 100 * np.arange(ROWS)[:, None, None]
    views = {"weak": T.Flip(), "strong": T.Shift(2), "still": T.Cast("int32")}
    batch = experiment(images, {"mask": images}, views=views, with_rows=True).train.batch_at(0)
    assert len(batch["features_labeled"]) == 2 and "features_unlabeled" not in batch
    for view in views:
        rows = batch[f"features_unlabeled_{view}"]
        np.testing.assert_array_equal(rows.max((1, 2)) // 100, batch["rows_unlabeled"])
        np.testing.assert_array_equal(batch[f"masks_unlabeled_{view}"], rows)
    assert len(rows) == 14 and "masks_unlabeled" not in batch
    assert_fresh(batch)


def test_views_share_the_crop_of_augment_and_draw_their_own_noise():
    noise = T.GaussianNoise(0.01)
    data = experiment(
        numbered_pixels(ROWS, 8, 8), augment=T.Crop(4), views={"a": noise, "b": noise}
    )
    a, b = (data.train.batch_at(0)[f"features_unlabeled_{view}"] for view in "ab")
    np.testing.assert_array_equal(a.round(), b.round())
    assert (a != b).mean() > 0.99 and len(np.unique(a.round(), axis=0)) > 1


def test_a_view_keeps_its_draws_when_another_is_added():
    noise = T.GaussianNoise(1)
    one, two = (
        experiment(views=dict.fromkeys(names, noise)).train.batch_at(0) for names in ("b", "ab")
    )
    np.testing.assert_array_equal(one["features_unlabeled_b"], two["features_unlabeled_b"])


def test_every_view_gets_inside_if_one_asks():
    views = {"asks": T.Shift(2, inside=True), "moves": T.Crop(10), "still": None}
    batch = experiment(numbered_pixels(ROWS, 8, 8), views=views).train.batch_at(0)
    for view in views:
        np.testing.assert_array_equal(
            batch[f"inside_unlabeled_{view}"], batch[f"features_unlabeled_{view}"] > 0
        )


def test_finish_gives_each_view_its_lengths_and_the_targets_once():
    shorten = T.RowFunction(lambda row: {**row, "features": row["features"][1:]}, ragged="features")
    views = {"whole": None, "short": shorten}
    rows = [np.arange(2 + n % 5) for n in range(ROWS)]
    batch = experiment(rows, labeled_views=views, finish=[T.Pad(), T.OneHot()]).train.batch_at(0)
    assert set(batch) == {
        *(
            f"{source}_labeled_{view}"
            for source in ("features", "features_lengths")
            for view in views
        ),
        "targets_labeled",
        "features_unlabeled",
        "features_lengths_unlabeled",
    }
    np.testing.assert_array_equal(
        batch["features_lengths_labeled_short"] + 1, batch["features_lengths_labeled_whole"]
    )
    assert batch["targets_labeled"].shape == (2, 2)


def test_building_reads_no_features_and_a_row_is_read_once_for_all_its_views():
    dataset, calls = Counting(), []
    data = streams.semi_supervised(
        dataset,
        labeled=4,
        batch_size=2,
        unlabeled_batch_size=14,
        transform=[T.Normalize(0, 1), lambda batch: calls.append(1) or batch, T.OneHot()],
        views=dict.fromkeys("abc", T.GaussianNoise(1)),
    )
    assert not calls and {source for source, _ in dataset.reads} == {"targets"}
    dataset.reads.clear()
    data.train.batch_at(0)
    sources = [source for source, _ in dataset.reads]
    assert (sources.count("features"), sources.count("targets")) == (2 + 14, 2)


def test_a_function_of_the_targets_is_left_out_where_there_are_none():
    step = T.BatchFunction(
        lambda batch: {**batch, "targets": batch["targets"] + 5}, writes="targets"
    )
    batch = experiment(transform=step).train.batch_at(0)
    assert set(batch) == {"features_labeled", "targets_labeled", "features_unlabeled"}
    assert batch["targets_labeled"].min() >= 5


def test_row_numbers_outlive_a_function_that_returns_only_features():
    data = experiment(views={"a": lambda batch: {"features": batch["features"]}}, with_rows=True)
    assert {"rows_unlabeled", "positions_unlabeled"} <= set(data.train.batch_at(0))


def test_a_rank_with_no_rows_left_gets_an_empty_batch_of_the_right_shape():
    data = experiment(
        pictures(ROWS),
        valid=5,
        valid_batch_size=4,
        transform=[dict.copy, T.OneHot()],
        eval_transform=T.Resize(6),
        finish=T.Normalize(),
    )
    last = list(data.valid.shard(1, 2))[-1]
    assert (last["features_labeled"].shape, last["targets_labeled"].shape) == ((0, 3, 6, 6), (0, 2))


def test_a_view_must_declare_the_other_sources_that_it_writes():
    def invert(batch):
        batch["mask"] ^= 1
        return batch

    sources = {"mask": np.zeros((ROWS, 1), int)}
    with pytest.raises(ValueError, match=r"writes=\('features', 'mask'\)"):
        experiment(sources=sources, views={"a": invert}).train.batch_at(0)
    views = {"a": T.BatchFunction(invert, writes="mask"), "b": None}
    batch = experiment(sources=sources, views=views).train.batch_at(0)
    assert batch["masks_unlabeled_a"].all() and not batch["masks_unlabeled_b"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"transform": T.GaussianNoise(1)},
            r"transform= holds GaussianNoise\(1\), which is random",
        ),
        ({"eval_transform": [T.Flatten(), T.Flip()]}, "eval_transform= holds Flip"),
        ({"finish": T.RowFunction(dict, random=True)}, "finish= holds dict"),
        ({"augment": {"labelled": None}}, "Did you mean 'labeled'"),
        ({"views": [T.Flip()]}, "need a name each"),
        ({"views": {"a": T.Flip()}}, "cannot tell which axes"),
        ({"views": {"a": T.Pad(), "b": None}}, "Another view adds 'features_lengths'"),
        ({"transform": T.Flatten(source="image")}, "no source 'image'"),
    ],
)
def test_a_pipeline_that_cannot_work_is_refused_when_it_is_built(options, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        experiment(**options)


def test_each_key_is_described_by_the_steps_that_write_it():
    image = streams.Spec((3, 8, 8), "uint8")
    pipeline = Pipeline(
        transform=T.OneHot(2), views={"a": T.Shift(2, fill=9), "b": None}, finish=T.Scale()
    )
    assert pipeline.describe("unlabeled", {"features": image, "mask": image}) == {
        "features/a": "Shift(2, fill=9) as CHW -> Scale()",
        "mask/a": "Shift(2, fill=9) as CHW",
        "features/b": "Scale()",
        "mask/b": "as stored",
    }
    assert pipeline.describe(
        "evaluation", {"features": image, "targets": streams.Spec((), int)}
    ) == {
        "features": "Scale()",
        "targets": "OneHot(2)",
    }
