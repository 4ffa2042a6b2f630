import numpy as np
import pytest

import streams
from streams import transforms as T
from streams.spec import Spec, ragged
from tests.transforms.helpers import assert_fresh, assert_same, keys, pictures, run


def jitter(row, rng):
    return {**row, "features": row["features"] + rng.random(2)}


def jitter_all(batch, keys):
    return {**batch, "features": batch["features"] + T.uniform(keys, 2)}


@pytest.mark.parametrize(
    "step", [T.RowFunction(jitter, random=True), T.BatchFunction(jitter_all, random=True)], ids=str
)
def test_a_random_function_draws_by_the_row_not_by_the_batch(step):
    whole = run(step, np.zeros((8, 2)))["features"]
    assert len(np.unique(whole)) == 16
    np.testing.assert_array_equal(
        step({"features": np.zeros((3, 2))}, keys(8)[5:])["features"], whole[5:]
    )


def test_each_random_step_has_its_own_draw_which_deterministic_steps_do_not_change():
    noise, zeros = T.GaussianNoise(1), np.zeros((4, 5), np.float32)
    once, twice = (run(T.Compose([noise] * count), zeros) for count in (1, 2))
    assert not np.isclose(twice["features"], 2 * once["features"]).any()
    assert_same(
        run(T.Compose(T.Flatten(), noise, [None, dict.copy], T.Compose(noise)), zeros), twice
    )


def test_a_row_function_stacks_rows_that_came_ragged_and_passes_others_on():
    rows = ragged([np.arange(3), np.arange(5)])
    step = T.RowFunction(lambda row: {**row, "features": row["features"][-2:]})
    batch = run(step, rows, words=rows, names=np.array(["a", "bc"]))
    assert batch["features"].tolist() == [[1, 2], [3, 4]]
    assert batch["words"].dtype == object and batch["names"].tolist() == ["a", "bc"]


def test_rows_of_varying_size_must_be_declared_and_then_are_never_stacked():
    def encode(row):
        return {"features": list(row["features"].encode())}

    text = np.array(["", "ab"], object)
    with pytest.raises(ValueError, match=r"ragged='features'"):
        run(T.RowFunction(encode), text)
    step = T.RowFunction(encode, ragged="features")
    assert run(step, text[1:])["features"].dtype == object
    padded = run(T.Compose(step, T.Pad()), text)["features"]
    assert padded.dtype.kind == "i" and padded.tolist() == [[0, 0], [97, 98]]


def test_a_row_function_may_reuse_a_buffer():
    buffer = np.zeros(1)
    step = T.RowFunction(lambda row: {"features": np.add(row["features"], 1, out=buffer)})
    assert run(step, np.arange(3.0))["features"].tolist() == [[1], [2], [3]]


def test_whatever_a_function_returns_is_handed_out_fresh():
    constant = np.ones((4, 3), ">f4")

    def careless(batch):
        values = batch["features"]
        return {
            "a": values,
            "b": values,
            "c": values[:, ::-1],
            "d": constant,
            "e": np.broadcast_to(1, 4),
        }

    assert_fresh(run(T.Compose(careless), np.zeros((4, 3))), constant)


@pytest.mark.parametrize(
    "step",
    [
        lambda batch: {"features": batch["features"].reshape(len(batch["features"]), -1) / 2},
        T.RowFunction(lambda row: {"features": row["features"].ravel() / 2}),
    ],
)
def test_a_function_never_meets_an_empty_batch(step):
    steps = T.Compose(step, T.Cast("float32")).bound({"features": Spec((3, 4), "uint8")})
    result = run(steps, np.zeros((0, 3, 4), np.uint8))["features"]
    assert (result.shape, result.dtype) == ((0, 12), np.float32)


def test_an_empty_slice_of_text_goes_through_a_tokenizer():
    encode = T.RowFunction(
        lambda row: {"features": list(row["features"].encode())}, ragged="features"
    )
    steps = T.Compose(encode, T.Pad(4)).bound({"features": Spec((), object)})
    assert_same(
        run(steps, np.empty(0, object)),
        {k: v[:0] for k, v in run(steps, np.array(["a"], object)).items()},
    )


class Halve(T.Transform):
    def __call__(self, batch, keys=None):
        return {name: rows[::2] for name, rows in batch.items()}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Halve(), "Halve gave 2 rows of 'features' for a batch of 4"),
        (lambda batch: {**batch, "mean": 0.5}, "a single value of 'mean'"),
        (lambda batch: batch["features"], "returned ndarray, not a dict"),
        (lambda batch: None, "returned NoneType, not a dict"),
        (lambda batch: batch["targets"], "unlabeled rows come without them"),
        (T.RowFunction(lambda row: {str(row["features"]): 1}), "same sources for every row"),
    ],
)
def test_a_function_that_breaks_the_batch_is_refused(step, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        run(T.Compose(step), np.arange(4))


def albumentations_step():
    import albumentations as A

    def augment(row, rng):
        steps = A.Compose([A.RandomCrop(8, 8), A.HorizontalFlip()], seed=int(rng.integers(2**31)))
        result = steps(image=row["features"], mask=row["mask"])
        return {**row, "features": result["image"], "mask": result["mask"]}

    return augment


def monai_step():
    from monai.transforms import RandSpatialCropd

    def augment(row, rng):
        step = RandSpatialCropd(["features", "mask"], roi_size=(8, 2))
        return step.set_random_state(int(rng.integers(2**31)))(row)

    return augment


@pytest.mark.frameworks
def test_a_transform_with_a_generator_of_its_own_is_refused_unwrapped(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    import albumentations
    from monai.transforms import RandFlipd

    for step in (albumentations.Compose([albumentations.HorizontalFlip()]), RandFlipd("features")):
        with pytest.raises(TypeError, match="Call it in a RowFunction"):
            T.Compose(step)


@pytest.mark.frameworks
@pytest.mark.parametrize("make", [albumentations_step, monai_step])
def test_other_libraries_seeded_by_the_row_give_the_same_with_any_workers(make, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    images = pictures(1, (12, 16, 3)).repeat(12, 0)
    dataset = streams.ArrayDataset({"features": images, "mask": images})
    step = T.RowFunction(make(), random=True, writes=("features", "mask"))
    stream = streams.Stream(dataset, streams.Shuffled(12, 4)).map(step)
    for alone, threaded in zip(
        streams.Loader(stream), streams.Loader(stream, workers=2), strict=True
    ):
        assert_same(alone, threaded)
        np.testing.assert_array_equal(alone["features"], alone["mask"])
        assert len(np.unique(alone["features"], axis=0)) > 1


@pytest.mark.parametrize(
    ("function", "kind", "hint"),
    [
        (np.log1p, TypeError, "log1p gets a dict of NumPy arrays, 'features'"),
        (lambda x: x / 255, TypeError, "gets a dict of NumPy arrays"),
        (T.RowFunction(jitter), TypeError, r"RowFunction\(\.\.\., random=True\)"),
        (jitter_all, TypeError, r"BatchFunction\(\.\.\., random=True\)"),
        (lambda batch: batch["features_labeled"], KeyError, "side only after the transforms"),
        (lambda batch: len(1), TypeError, r"has no len\(\)$"),
    ],
)
def test_common_slips_in_a_function_are_told_the_way_out(function, kind, hint):
    rows = {"features": np.ones((4, 2)), "targets": np.arange(4) % 2}
    with pytest.raises(kind, match=hint):
        streams.semi_supervised(rows, transform=function).train.batch_at(0)
