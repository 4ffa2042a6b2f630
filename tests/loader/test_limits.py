"""Sizes that would hang or overflow are refused at once, and large ones that work still do."""

import sys

import numpy as np
import pytest

from streams import Loader, Shuffled, Stream, from_function, from_generator, semi_supervised
from streams.transforms import GaussianNoise
from tests.helpers import Counting, numbered, numbered_arrays, two_sides

FAR = {"step": 6 * 2**63, "epoch": 2**63}
TOO_LARGE = {
    "labeled batch": lambda: two_sides(batch=10**10),
    "cycling pool": lambda: two_sides(pool_batch=10**10, steps_per_epoch=1),
    "endless scheme": lambda: Shuffled(3, 10**10, endless=True),
    "any batch": lambda: Shuffled(3, 2**63),
    "balanced": lambda: semi_supervised(Counting(9), batch_size=10**9, labeled_sampling="balanced"),
    "front door": lambda: semi_supervised(Counting(9), batch_size=10**10),
    "generator": lambda: from_generator(list, batch_size=10**10),
    "length": lambda: from_generator(list, length=2**63),
    "seek": lambda: two_sides().seek(2**63),
    "set_epoch": lambda: two_sides().set_epoch(10**15),
    "batch_at": lambda: two_sides().batch_at(2**63),
    "state": lambda: two_sides().load_state_dict(two_sides().state_dict() | FAR),
    "steps_per_epoch": lambda: two_sides(steps_per_epoch=2**63),
    "workers": lambda: two_sides(workers=10**5),
    "ranks": lambda: two_sides().shard(0, 10**10),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_a_size_past_its_limit_is_refused_with_the_limit(case):
    with pytest.raises(ValueError, match=r"too (large|far).* at most \d"):
        TOO_LARGE[case]()


def test_more_draws_than_can_be_numbered_are_refused():
    with pytest.raises(ValueError, match="draws that a run can have"):
        two_sides(batch=10**5).batch_at(10**15)


def test_the_last_step_can_be_loaded():
    noise, data = GaussianNoise(0.1), numbered_arrays(9)
    loaders = [
        Loader(from_function(lambda step, rng: np.zeros((2, 1))).map(noise)),
        semi_supervised(data, augment=noise).train,
        semi_supervised(data, augment=noise, labeled_sampling="balanced", world_size=2).train,
    ]
    assert all(loader.batch_at(10**15) for loader in loaders)


@pytest.mark.parametrize("size", [10**10, sys.maxsize])
def test_a_huge_batch_still_means_all_rows_of_a_pass(size):
    loader = Loader(Stream(numbered(7), Shuffled(7, size)))
    assert [len(batch["features"]) for _ in range(2) for batch in loader] == [7, 7]
