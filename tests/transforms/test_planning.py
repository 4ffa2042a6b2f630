"""A transform is planned when its stream is built, and not for each batch."""

from dataclasses import dataclass

import numpy as np

import streams
from streams import transforms as T
from streams.spec import IMAGE_AXES
from streams.transforms.builtin import Builtin
from tests.transforms.helpers import pictures, run

PLANNED = []


@dataclass(frozen=True, eq=False, repr=False)
class Noting(Builtin):
    def _plan(self, spec):
        PLANNED.append(spec)
        return {self.source: spec[self.source]}

    def _apply(self, batch, keys, spec):
        return {self.source: batch[self.source].copy()}


def experiment(**options):
    arrays = {"features": pictures(8), "targets": np.arange(8) % 2}
    return streams.semi_supervised(arrays, batch_size=2, **options)


def test_no_loop_plans_again():
    data = experiment(transform=Noting(), views={"a": [T.Flip(), Noting()]}, finish=Noting())
    PLANNED.clear()
    assert len([*data.train, *data.train, data.train.batch_at(3)]) == 9
    assert PLANNED == []


def test_the_call_of_a_built_in_s_subclass_still_runs():
    class Inverted(T.Scale):
        def __call__(self, batch, keys=None):
            return {**batch, "features": 1 - super().__call__(batch)["features"]}

    own, plain = (experiment(transform=step).train.batch_at(0) for step in (Inverted(), T.Scale()))
    np.testing.assert_array_equal(own["features_labeled"], 1 - plain["features_labeled"])


def test_a_cache_leaves_the_keys_of_views_as_they_are():
    views = {"big": None, "small": T.Resize(4)}
    cached, plain = (experiment(views=views, cache=cache).train for cache in (True, False))
    assert list(cached.batch_at(0)) == list(plain.batch_at(0)) == list(cached.spec)
    assert "features_unlabeled_big" in cached.spec


class OwnFlip(T.Flip):
    def __call__(self, batch, keys=None):
        return super().__call__(batch, keys)


def test_a_built_in_s_subclass_knows_the_names_of_the_axes():
    spec, rows = {"features": streams.Spec((3, 3, 3), "uint8", IMAGE_AXES)}, pictures(2, (3, 3, 3))
    flipped = run(T.Compose(OwnFlip(1)).bound(spec), rows)["features"]
    np.testing.assert_array_equal(flipped, rows[..., ::-1])


def test_a_transform_of_your_own_may_have_an_attribute_called_plan():
    step = T.BatchFunction(dict)
    step.plan = "mine"
    assert len(experiment(transform=step).train.batch_at(0)) == 3
