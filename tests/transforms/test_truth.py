"""Hidden sources stay hidden through every step, and likely mistakes are warned of once."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import streams
from streams import Source, Spec
from streams import transforms as T
from streams.transforms.compose import applicable
from streams.transforms.specs import Specs
from streams.transforms.statistics import fitted
from tests.helpers import case_name
from tests.transforms.helpers import pictures, run

pytestmark = pytest.mark.filterwarnings("error")

ARRAYS = {"features": pictures(8), "targets": np.arange(8) % 2}
TABLE = Spec((3,), "uint8", columns="abc", hidden=True)
ZCA = T.ZCA(mean=np.zeros(3), matrix=np.eye(3))
BY_VALUE = [
    T.Scale(),
    T.Cast("int32"),
    T.GaussianNoise(1),
    T.Normalize(9, 9),
    T.ContrastNormalize(),
]
BY_PLACE = [T.Flip(), T.Crop(4), T.Resize(4), T.Cutout(2), T.ChannelsLast(), T.RandAugment()]


def hidden_coarse():
    sources = {"features": "features", "targets": "targets", "coarse": Source(hidden=True)}
    return streams.open_dataset(ARRAYS | {"coarse": np.arange(8) // 4}, sources=sources)


@pytest.mark.parametrize(
    "step",
    [*BY_VALUE, *BY_PLACE, T.Flatten(), T.Pad(9, fill=0), T.OneHot(2, source="features")],
    ids=case_name,
)
def test_every_step_carries_the_kind_and_what_is_hidden(step):
    after = step.plan(Specs({"features": Spec((8, 8), "uint8", kind="mask", hidden=True)})).after
    assert after["features"].kind == "mask"
    assert all(row.hidden for row in after.values())


@pytest.mark.parametrize("step", [*BY_VALUE, ZCA, T.Flatten()], ids=case_name)
def test_columns_keep_their_names_while_they_keep_their_places(step):
    assert step.plan(Specs({"features": TABLE})).after["features"].columns == TABLE.columns


@pytest.mark.parametrize("step", [T.Flip(layout="L"), T.Pad(5, fill=0)], ids=case_name)
def test_columns_that_move_lose_their_names(step):
    assert step.plan(Specs({"features": TABLE})).after["features"].columns == ()


def test_a_source_is_still_hidden_after_a_function_and_a_cache():
    def widened(batch):
        return {**batch, "coarse": batch["coarse"][:, None] / 2}

    cached, _ = streams.Cache().wrap(hidden_coarse(), widened)
    assert cached.spec["coarse"] == Spec((1,), float, hidden=True)


@pytest.mark.parametrize("wrap", [T.BatchFunction, T.RowFunction])
def test_a_function_that_asks_for_a_withheld_source_is_told_why(wrap):
    stage = T.Compose(wrap(lambda batch: batch["coarse"]), T.OneHot(2, source="coarse"))
    (steps,) = applicable([stage], {"features": Spec.of(pictures(1))}, ["coarse"])
    assert len(steps.steps) == 1
    with pytest.raises(KeyError, match=r"unlabeled rows come without.*writes='coarse'"):
        run(steps, pictures(1))


def test_a_fit_never_sees_a_hidden_source_unless_it_is_fitted_by_hand():
    seen = set()
    before = [T.OneHot(2, source="coarse"), lambda batch: seen.update(batch) or batch]
    T.Normalize().fit(hidden_coarse(), after=before)
    assert seen == {"features"}
    own = T.Normalize(source="coarse")
    with pytest.raises(ValueError, match="'coarse' is hidden"):
        fitted(own, [hidden_coarse()], T.Compose())
    assert own.fit(hidden_coarse()).mean == 0.5


def everything(arrays, **options):
    """Build an experiment, and use all that plans its steps again."""
    data = streams.semi_supervised(arrays, test=arrays, batch_size=2, cache=True, **options)
    data.report(), list(data.train), list(data.test), list(data.in_order())
    list(pickle.loads(pickle.dumps(data.train)))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (T.Normalize(0.45, 0.22), r"up to 255\. Put Scale\(\)"),
        ([T.Cast("float32"), T.Resize(4), T.Normalize([0.4] * 3, [0.2] * 3)], r"Put Scale\(\)"),
        ([dict.copy, T.Normalize(0.45, 0.22)], r"Put Scale\(\)"),
        ([T.Scale(), T.ChannelsLast(), T.Normalize(127.5, 127.5)], r"Leave Scale\(\) out"),
    ],
    ids=case_name,
)
def test_statistics_in_other_units_than_the_pixels_warn_once_in_each_experiment(steps, message):
    for _ in range(2):
        with pytest.warns(UserWarning, match=message) as caught:
            everything(ARRAYS, transform=steps)
        assert len(caught) == 1


def scaled(batch):
    return {**batch, "features": batch["features"] / 255}


@pytest.mark.parametrize(
    "steps",
    [
        [T.Scale(), T.Normalize(0.45, 0.22)],
        [scaled, T.Cast("float32"), T.Normalize(0.45, 0.22)],
        [T.Normalize(0, 255), T.Normalize(0.45, 0.22)],
        T.Normalize(127.5, 127.5),
        T.Normalize(0, 1),
        T.Normalize(),
    ],
    ids=case_name,
)
def test_statistics_in_the_right_units_give_no_warning(steps):
    everything(ARRAYS | {"features": pictures(8) // 128}, transform=steps)


TAGS = Spec((None,), "int64")


@pytest.mark.parametrize("before", [None, dict.copy])
@pytest.mark.parametrize(("name", "row"), [("targets", TAGS), ("tags", replace(TAGS, hidden=True))])
def test_padding_labels_with_a_class_warns_unless_the_fill_is_given(name, row, before):
    with pytest.warns(UserWarning, match=f"pads '{name}' with 0.*fill=") as caught:
        T.Compose(before, T.Pad(source=name)).bound({name: row}).bound({name: row})
    assert len(caught) == 1
    T.Compose(before, T.Pad(source=name, fill=0), T.Pad()).bound({name: row, "features": TAGS})
