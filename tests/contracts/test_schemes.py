"""What every scheme promises, checked on each, and on one whose steps differ in size."""

import pickle

import numpy as np
import pytest

from streams import ArrayDataset, Loader, Sequential, Shuffled, Stream, sampling
from streams.schemes import Plan, Scheme
from streams.schemes.orders import Balanced
from streams.transforms import GaussianNoise
from tests.helpers import numbered, plains, rows_of

ROWS = np.arange(3, 25, 2)


class Backwards(Scheme):
    order = "backwards"

    def positions(self, key, start, stop):
        return ~np.arange(start, stop) % self.size


class Uneven(Scheme):
    order, length = "uneven", 3

    def plan(self, key, first_step, count):
        epoch, offset = divmod(first_step, 3)
        bounds = np.array([0, 4, 5, 11])[offset : offset + count + 1]
        rows = np.roll(self.rows, epoch)[bounds[0] : bounds[-1]]
        return Plan(rows, bounds - bounds[0], epoch * 11 + int(bounds[0]))


def sampled(choice, **options):
    """Rows of 40 KB, so that each is a block, and with lengths that come in pairs."""
    wide = np.broadcast_to(np.uint8(0), (25, 40_000))
    dataset = ArrayDataset({"features": wide, "length": np.arange(25) // 4 + 1})
    return choice.scheme(dataset, 4, ROWS, **options)


ALIKE, BLOCKS = sampling.by_length("length"), sampling.by_block(130_000)
BUDGETED = sampled(sampling.by_length("length", budget=9))
WEIGHTED = sampled(sampling.weighted(np.arange(25) + 50))
FINITE = [Sequential(ROWS, 4), Shuffled(ROWS, 4), Backwards(ROWS, 4), Uneven(ROWS, 4)]
FINITE += [sampled(ALIKE), BUDGETED, sampled(BLOCKS), sampled(sampling.by_block())]
SCHEMES = [
    *FINITE,
    Shuffled(ROWS, 4, drop_last=True),
    Shuffled(ROWS, 4, endless=True),
    Balanced(ROWS, 4, classes=ROWS % 3),
    sampled(sampling.classes_per_batch(2), classes=np.arange(25) % 3),
    WEIGHTED,
    *(sampled(choice, drop_last=True) for choice in (ALIKE, BLOCKS)),
    *(scheme.cycled() for scheme in (WEIGHTED, sampled(ALIKE), BUDGETED, sampled(BLOCKS))),
]
each = pytest.mark.parametrize("scheme", SCHEMES, ids=repr)


def steps_of(scheme):
    return scheme.length if isinstance(scheme.length, int) else 3


def steps(scheme, first, count, key=7):
    """Each step's rows and draw numbers."""
    plan = scheme.plan(key, first, count)
    assert plan.rows.dtype == np.int64 and (plan.bounds[0], plan.bounds[-1]) == (0, len(plan.rows))
    pairs = list(zip(plan.rows.tolist(), range(plan.first_draw, 2**62), strict=False))
    return [pairs[plan.bounds[n] : plan.bounds[n + 1]] for n in range(count)]


def loader_of(scheme):
    stream = Stream(numbered(25), scheme).map(GaussianNoise(0.01))
    return Loader(stream, seed=1, steps_per_epoch=3 if scheme.endless else None)


@each
@pytest.mark.parametrize("epoch", [0, 1, 10**12])
def test_a_step_is_the_same_alone_and_in_a_longer_plan(scheme, epoch):
    count = steps_of(scheme)
    alone = [steps(scheme, epoch * count + n, 1)[0] for n in range(count)]
    assert steps(scheme, epoch * count, count) == alone


@each
def test_it_draws_its_own_rows_and_no_draw_number_twice(scheme):
    count = steps_of(scheme)
    drawn = [pair for epoch in range(12) for s in steps(scheme, epoch * count, count) for pair in s]
    assert {row for row, _ in drawn} == set(ROWS)
    assert len({draw for _, draw in drawn}) == len(drawn)
    sizes = {len(step) for epoch in range(4) for step in steps(scheme, epoch * count, count)}
    assert scheme.step_sizes in (None, sizes)


@pytest.mark.parametrize("scheme", FINITE, ids=repr)
def test_an_epoch_has_each_row_once(scheme):
    loader = Loader(Stream(numbered(25), scheme))
    assert sorted(rows_of(loader, "features")) == sorted(rows_of(loader, "features")) == list(ROWS)


@each
def test_a_pickle_plans_the_same(scheme):
    again = pickle.loads(pickle.dumps(scheme))
    assert (steps(again, 3, 1), again.fingerprint) == (steps(scheme, 3, 1), scheme.fingerprint)


@pytest.mark.parametrize("scheme", [s for s in SCHEMES if s.equal_shares], ids=repr)
def test_ranks_share_each_step_and_top_it_up_with_the_first_draws_of_its_epoch(scheme):
    loader, ranks = loader_of(scheme), [loader_of(scheme).shard(rank, 4) for rank in range(4)]
    for _ in range(2):
        whole = [batch["features"] for batch in plains(loader)]
        for rows, *parts in zip(whole, *map(plains, ranks), strict=True):
            joined = [row for part in parts for row in part["features"]]
            assert joined == rows + whole[0][: -len(rows) % 4]


def test_an_order_that_cannot_cycle_or_plans_too_few_steps_is_refused():
    with pytest.raises(ValueError, match="has to cycle here"):
        Loader(Stream(numbered(25), Uneven(ROWS, 4)), steps_per_epoch=9)
    longer = type("Longer", (Uneven,), {"length": 5})
    with pytest.raises(ValueError, match="asked for 5 steps from step 0, and planned 3"):
        list(Loader(Stream(numbered(25), longer(ROWS, 4))))
