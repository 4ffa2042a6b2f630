"""A seed keeps the order of each sampling in every release. Never record these again."""

import io
import json
import pickle

import numpy as np
import pytest

import streams
from streams.sampling import by_block, by_length, classes_per_batch, weighted
from streams.seeding import permuted, row_keys
from tests.compat.test_pickles import Relocating
from tests.helpers import Counting, numbered_arrays, rows_of

ROWS = np.arange(203)
ALIKE, BUDGETED = by_length("length"), by_length("length", budget=300)
# The labeled side's sampling, the pool's, and further options.
EXPERIMENTS = {
    "weighted": (weighted(ROWS % 7 / 3), weighted(np.sqrt(ROWS)), {}),
    "classes per batch": (classes_per_batch(2), None, {}),
    "by length": (ALIKE, ALIKE, {}),
    "by length, drop last": ("cycle", ALIKE, {"drop_last": True}),
    "by budget": (BUDGETED, BUDGETED, {}),
    "by budget, a rank": (BUDGETED, BUDGETED, {"rank": 4, "world_size": 5}),
}


def experiment(case):
    labeled, pool, options = EXPERIMENTS[case]
    rows = numbered_arrays(203, classes=5) | {"length": ROWS * 37 % 101 + 1}
    options = options | {"labeled_sampling": labeled, "unlabeled_sampling": pool}
    return streams.semi_supervised(
        rows, labeled=35, valid=10, batch_size=8, seed=1, **options
    ).train


def blocks(**options):
    """250 blocks, in 4 lanes of 3."""
    rows = Counting(2_048_000 - 5)
    stream = streams.Stream(rows, by_block(800_000).scheme(rows, 12))
    return streams.Loader(stream, seed=1, **options)


LOADERS = {case: lambda case=case: experiment(case) for case in EXPERIMENTS}
LOADERS |= {"by block": blocks, "by block, endless": lambda: blocks(steps_per_epoch=1000)}


def observed(loader):
    batches = map(loader.batch_at, [0, 1, len(loader) - 1, len(loader), 10**12])
    rows = [{k: rows_of([batch], k) for k in batch if "features" in k} for batch in batches]
    return {"state": loader.state_dict(), "steps": len(loader), "rows": rows}


def entries():
    sizes = np.array([2, 3, 10, 1000, 2**40 + 1])
    return permuted(row_keys(1, range(5)), sizes, sizes // 2).tolist()


@pytest.fixture
def frozen(recorded):
    return json.loads((recorded / "sampling.json").read_text())


@pytest.mark.parametrize("case", LOADERS)
def test_the_order_and_the_state_are_the_recorded_ones(case, frozen):
    loader = LOADERS[case]()
    loader.load_state_dict(frozen[case]["state"])
    assert observed(loader) | {"state": None} == frozen[case] | {"state": None}


def test_permuted_entries_are_the_recorded_ones(frozen):
    assert entries() == frozen["permuted"]


def test_recorded_pickles_give_the_recorded_order(frozen, recorded):
    with (recorded / "formats" / "sampling-2.pkl").open("rb") as file:
        loaders, choices = Relocating(file, recorded).load()
    assert [observed(loaders[case])["rows"] for case in LOADERS] == [
        frozen[case]["rows"] for case in LOADERS
    ]
    assert choices[1:] == [classes_per_batch(2), BUDGETED, by_block(800_000)]
    assert choices[0].weights.tolist() == [1, 2]


def test_a_pickle_names_no_module_of_an_order():
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    data = streams.semi_supervised(numbered_arrays(9))
    things = [data, *(make() for make in LOADERS.values()), *EXPERIMENTS.values(), by_block()]
    Noting(io.BytesIO(pickle.dumps(things))).load()
    assert not [module for module in modules if "sampling" in module or "schemes" in module]
