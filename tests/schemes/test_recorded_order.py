"""A seed keeps its rows and their order in every release. Never record these again."""

import json

import pytest

import streams
from streams.loader.state import VERSION
from streams.seeding import derive, make_key, row_keys, shuffled, uniform
from tests.helpers import numbered_arrays, rows_of


def experiment(rows=40, **options):
    return streams.semi_supervised(
        numbered_arrays(rows), labeled=6, batch_size=4, seed=1, **options
    )


def drawn(loader, step):
    batch = loader.batch_at(step)
    return {key: rows_of([batch], key) for key in batch if key.startswith("features")}


CASES = {
    "key": lambda: make_key(1, "train", "labeled"),
    "uniform": lambda: uniform(derive(row_keys(5, range(2)), "weak"), 2).tolist(),
    "largest sorted": lambda: shuffled(1, 16384, 16380, 16388).tolist(),
    "smallest feistel": lambda: shuffled(1, 16385, 16380, 16388).tolist(),
    "huge": lambda: shuffled(1, 2**40 + 1, 0, 4).tolist(),
    "first step": lambda: drawn(experiment().train, 0),
    "far step": lambda: drawn(experiment().train, 10**9),
    "large pool": lambda: drawn(experiment(60000).train, 15001),
    "two pool sides": lambda: drawn(experiment(unlabeled_sides=2).train, 11),
    "balanced": lambda: drawn(experiment(labeled_sampling="balanced").train, 3),
    "mixed": lambda: drawn(experiment().mixed, 12),
}


@pytest.mark.parametrize("case", CASES)
def test_the_order_is_the_recorded_one(case, recorded):
    assert CASES[case]() == json.loads((recorded / "order.json").read_text())[case]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_state_of_each_version_continues_with_its_recorded_batch(version, recorded):
    loader = experiment().train
    state = json.loads((recorded / "formats" / f"loader-state-{version}.json").read_text())
    loader.load_state_dict(state)
    assert version < VERSION or loader.state_dict() == state
    expected = json.loads((recorded / "order.json").read_text())["two pool sides"]
    assert rows_of([next(iter(loader))]) == expected["features_unlabeled"]
