"""What every built-in promises, checked on each of them."""

import pickle

import numpy as np
import pytest

import streams
from streams import transforms as T
from streams.spec import Spec, fresh, is_ragged, ragged
from streams.transforms.specs import fits
from tests.transforms.helpers import assert_fresh, assert_same, keys, pictures

ROWS = 70
TRAINING = streams.ArrayDataset({"features": pictures(ROWS)})
ANY_SIZE = [
    T.Scale(),
    T.Cast("float64"),
    T.Flatten(),
    T.ChannelsFirst(),
    T.ChannelsLast(),
    T.ClassIndex([1, 3]),
    T.OneHot(5),
    T.Resize((7, 21), inside=True),
    T.Resize(9, keep_aspect=True),
    T.ResizedCrop((7, 9), geometry=True),
    T.CenterCrop(14),
    T.Normalize([1, 2, 3], [4, 5, 6]),
    T.ContrastNormalize(),
    T.Impute().fit(TRAINING),
    T.GaussianNoise(3),
    T.Flip(axis=(0, 1)),
    T.Zoom((0.5, 2), geometry=True),
    T.Zoom(shortest=10, longest=12),
    T.Rotate(180, inside=True, geometry=True),
    T.Rotate(30, nearest=False, expand=True),
    T.Rot90(),
    T.Shift(3, inside=True),
    T.Shift(3, border="reflect"),
    T.Crop(8, padding=1),
    T.Cutout(5, inside=True),
    T.RandAugment(3, inside=True),
    T.ColorJitter(0.4, 0.4, 0.4, 0.1),
    T.Grayscale(0.5),
    T.GaussianBlur(p=0.7),
    T.Erase(0.8, inside=True, fill="random"),
    T.Maybe(0.6, [T.Shift(2), T.GaussianNoise(1)]),
    T.OneOf(T.Flip(), T.Shift(2, inside=True), None, p=[1, 3, 1]),
    T.Views({"a": T.Flip(), "b": [T.Shift(2), T.Cutout(3)]}, finish=[T.Scale(), T.OneHot(5)]),
]
CASES = [
    *((step, form) for step in ANY_SIZE for form in ("first", "last", "ragged")),
    (T.ZCA().fit(TRAINING), "first"),
    (T.Corrupt(0.4).fit(TRAINING), "first"),
    (T.Pad(20), "ragged"),
    (T.OneOf(T.Crop(8), T.Flip()), "first"),
    *(
        (T.Repeat(3, steps), form)
        for steps in (T.Shift(2, inside=True), [T.Crop(8, geometry=True), T.OneHot(5)], None)
        for form in ("first", "last", "ragged")
    ),
    (T.Pad(multiple=7, inside=True, geometry=True), "last"),
]
each = pytest.mark.parametrize(("step", "form"), CASES, ids=str)


def prepared(step, form):
    features = pictures(ROWS)
    mask = features[:, 0] // 64
    if form == "last":
        features = features.transpose(0, 2, 3, 1)
    if form == "ragged":
        features, mask = (
            ragged(row[..., : 9 + n % 3, : 10 + n % 5] for n, row in enumerate(rows))
            for rows in (features, mask)
        )
    dataset = streams.ArrayDataset(
        {"features": features, "mask": mask, "targets": np.arange(ROWS) % 5}
    )
    return T.Compose(step).bound(dataset.spec), dataset


@each
def test_a_row_is_the_same_to_the_bit_in_any_batch(step, form):
    steps, dataset = prepared(step, form)
    whole = steps(dataset.read(range(ROWS)), keys(ROWS))
    for rows in ([69], [5, 3], list(range(1, 34))):
        part = steps(dataset.read(rows), keys(ROWS)[rows])
        assert_same(part, {name: array[rows] for name, array in whole.items()})


@each
def test_no_rows_give_the_keys_shapes_and_types_of_some(step, form):
    steps, dataset = prepared(step, form)
    some = steps(dataset.read([0, 1]), keys(2))
    assert_same(steps(dataset.read([]), keys(0)), {name: rows[:0] for name, rows in some.items()})


@each
def test_a_stream_declares_the_rows_that_come(step, form):
    steps, dataset = prepared(step, form)
    loader = streams.Loader(streams.Stream(dataset, streams.Sequential(ROWS, 7)).map(steps))
    batch = loader.batch_at(0)
    assert set(loader.spec) == set(batch)
    for name, spec in loader.spec.items():
        assert is_ragged(batch[name]) == spec.ragged
        assert fits((7, *np.shape(batch[name][3])), spec) and batch[name][3].dtype == spec.dtype


@each
def test_results_are_fresh_and_the_input_is_unchanged(step, form):
    steps, dataset = prepared(step, form)
    batch = dataset.read(range(6))
    result = steps(batch, keys(6))
    assert_same(batch, dataset.read(range(6)))
    assert_fresh(result)
    assert_fresh({name: result[name] for name in steps.writes}, *batch.values())
    assert all(result[name] is batch[name] for name in result if name not in steps.writes)


@each
def test_a_pickled_or_rebound_step_gives_the_same(step, form):
    steps, dataset = prepared(step, form)
    batch = dataset.read(range(6))
    for again in (pickle.loads(pickle.dumps(steps)), steps.bound(dataset.spec)):
        assert_same(again(fresh_batch(batch), keys(6)), steps(batch, keys(6)))


def reported(rows, step):
    option = "views" if isinstance(step, T.Views) else "augment" if step.random else "transform"
    steps = step.views if option == "views" else step
    report = streams.semi_supervised(rows, batch_size=8, **{option: steps}).report()
    return report.to_dict()["keys"]["train"], str(report)


@each
def test_the_report_names_a_step(step, form):
    keys, text = reported(prepared(step, form)[1], step)
    assert set(keys.values()) != {"as stored"} and all(steps in text for steps in keys.values())


@pytest.mark.parametrize("shape", [(6,), (40, 6)])
@pytest.mark.parametrize(
    "step",
    [T.Impute(), T.Impute("median"), T.Impute(0), T.Normalize(), T.Corrupt(0.5), T.ZCA()],
    ids=str,
)
def test_the_report_names_a_step_that_is_fitted_on_other_rows_than_images(step, shape):
    rows = {"features": np.random.default_rng(0).random((ROWS, *shape)), "targets": [0, 1] * 35}
    assert type(step).__name__ in reported(rows, step)[0]["features_labeled"]


def fresh_batch(batch):
    return {name: fresh(array) for name, array in batch.items()}


@pytest.mark.parametrize("step", ANY_SIZE, ids=str)
def test_a_step_called_by_hand_on_strided_rows_gives_what_a_bound_one_does(step):
    steps, dataset = prepared(step, "last")
    batch = {name: dataset.whole(name)[:6] for name in dataset.sources}
    assert not batch["features"].flags.c_contiguous
    assert_same(T.Compose(step)(batch, keys(6)), steps(dataset.read(range(6)), keys(6)))


@pytest.mark.parametrize("step", [step for step in ANY_SIZE if step.random], ids=str)
def test_a_random_step_draws_for_each_row_and_needs_keys(step):
    batch = {"features": pictures(1).repeat(20, 0), "targets": np.arange(20) % 5}
    for rows in step(batch, keys(20)).values():
        assert len({row.tobytes() for row in rows}) > 1
    with pytest.raises(TypeError, match="needs a key for each row"):
        step(batch)


@pytest.mark.parametrize("step", ANY_SIZE[:-1], ids=str)
def test_a_step_is_immutable_and_names_a_missing_source(step):
    with pytest.raises(AttributeError):
        step.source = "mask"
    with pytest.raises(KeyError, match=r"no source '(features|targets)'.*'image'"):
        T.Compose(step).bound({"image": Spec((3, 8, 8), "uint8")})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Scale(maximum=0), "maximum=0 is out of range"),
        (lambda: T.Cast("flaot"), "names no NumPy type"),
        (lambda: T.Cast(None), "names no NumPy type"),
        (lambda: T.GaussianNoise(-1), "std=-1 is out of range"),
        (lambda: T.GaussianNoise(float("nan")), "std=nan is out of range"),
        (lambda: T.GaussianNoise("0.1"), "not a number"),
        (lambda: T.Flip(50), "from 0 to 1"),
        (lambda: T.Shift(0.125), "not a whole number"),
        (lambda: T.Shift(2, border="mirror"), "'fill', 'reflect' or 'edge'"),
        (lambda: T.Shift(2, fill="grey"), "Pass a number for the image"),
        (lambda: T.Shift(2, move=False), r"\(\) for none"),
        (lambda: T.Crop(0), "size=0 is too small"),
        (lambda: T.Crop(10**9), "up to 65,536"),
        (lambda: T.Crop((8, 8), padding=(1, 1, 1)), "differ in their number of axes"),
        (lambda: T.Resize(8, layout="NCHW"), "a capital for each axis"),
        (lambda: T.RandAugment(0), "count=0 is too small"),
        (lambda: T.RandAugment(magnitude=10), "from 0 to 1"),
        (lambda: T.RandAugment(operations=["rotation"]), "Did you mean 'rotate'"),
        (lambda: T.RandAugment(operations=[]), "Choose from"),
        (lambda: T.Normalize(0.5), "Give both, or neither"),
        (lambda: T.Normalize(0.5, 0), "a std above 0"),
        (lambda: T.Impute("mode"), "'mean', 'median' or a number"),
        (lambda: T.Impute(float("nan")), "fill=nan is out of range"),
        (lambda: T.Corrupt(60), "from 0 to 1"),
        (lambda: T.ZCA(0), "epsilon=0 is out of range"),
        (lambda: T.ZCA(mean=[0, 0], matrix=np.eye(3)), "an n by n matrix"),
        (lambda: T.ClassIndex([3, 1]), "ascending"),
        (lambda: T.OneHot(0), "too small"),
        (lambda: T.Pad(truncate=True), "needs a length"),
        (lambda: T.Compose(T.Scale), r"Pass Scale\(\), with brackets"),
        (lambda: T.Compose("scale"), "not a transform"),
        (lambda: T.Views([T.Flip()]), "need a name each"),
        (lambda: T.Views({"a/b": None}), "without a slash"),
    ],
)
def test_a_bad_argument_is_refused_with_the_way_out(make, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        make()
