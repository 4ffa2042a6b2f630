import numpy as np
import pytest

import streams
from streams.sampling import weighted
from tests.helpers import Counting, numbered, numbered_arrays, rows_of


def experiment(count=40, **options):
    options = {"labeled": 10, "batch_size": 6} | options
    return streams.semi_supervised(numbered_arrays(count), **options)


def test_rows_come_in_proportion_to_their_weights_and_never_with_none():
    weights = np.array([0, 1, 2, 0, 0, 5, 0.5, 0])
    rows = weighted(weights).scheme(numbered(8), 100).cycled().plan(1, 10**9, 1000).rows
    counts, expected = np.bincount(rows, minlength=8), weights / weights.sum() * len(rows)
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()


def test_weights_go_by_row_of_the_dataset_and_an_epoch_keeps_its_steps():
    weights = np.arange(40) % 4 == 1
    data = experiment(
        valid=8, labeled_sampling=weighted(weights), unlabeled_sampling=weighted(weights)
    )
    batches = [batch for _ in range(5) for batch in data.train]
    assert len(batches) == 5 * len(experiment(valid=8).train)
    for side, own in (("labeled", data.selection.labeled), ("unlabeled", data.pool_rows)):
        assert set(rows_of(batches, f"features_{side}")) == set(own[weights[own]])


def test_a_second_pool_has_weights_of_its_own_and_the_labeled_batches_stay():
    pool = {"features": np.arange(100, 107, dtype="float32")[:, None]}
    data = experiment(unlabeled=pool, unlabeled_sampling=weighted([0, 0, 1, 0, 0, 0, 0]))
    batches = list(data.train)
    assert rows_of(batches) == [102] * 7
    usual = experiment(unlabeled=pool).train
    assert rows_of(batches, "features_labeled") == rows_of(usual, "features_labeled")
    with pytest.raises(ValueError, match="covers only the pool"):
        _ = data.mixed


def test_mixed_follows_the_pools_weights():
    data = experiment(valid=8, unlabeled_sampling=weighted(np.arange(40) >= 30))
    assert set(rows_of(data.mixed, "features")) <= set(range(30, 40)) - set(data.selection.valid)


@pytest.mark.parametrize("scale", [1e-320, 1e308])
def test_the_scale_of_the_weights_changes_nothing(scale):
    plain, scaled = (weighted([s, 0, s]).scheme(numbered(3), 3).plan(1, 0, 1) for s in (1, scale))
    assert plain.rows.tolist() == scaled.rows.tolist()


def test_weights_are_copied_and_a_state_of_others_is_refused():
    weights = np.ones(40)
    choice = weighted(weights)
    state = experiment(unlabeled_sampling=choice).train.state_dict()
    weights[3] = 2
    experiment(unlabeled_sampling=choice).train.load_state_dict(state)
    with pytest.raises(ValueError, match=r"unlabeled_sampling is 'weighted\(\w+\)' in the state"):
        experiment(unlabeled_sampling=weighted(weights)).train.load_state_dict(state)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 3, -1], "-2 for row 1, and 1 more"),
        ([1, np.nan], "nan for row 1"),
        ([np.inf, 1], "inf for row 0"),
        (np.ma.array([1, 2], mask=[0, 1]), "nan for row 1"),
        ([0, 0], "No weight is above 0"),
        ([], "No weight is above 0"),
        (np.ones((4, 2)), r"shape \(4, 2\)"),
        (["1", "2"], "one number for each row"),
        ({0: 1.0, 1: 2.0}, "one number for each row"),
        (2.0, "one number for each row"),
    ],
)
def test_bad_weights_are_refused_at_once(weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        weighted(weights)


def test_miscounted_weights_and_a_side_without_any_are_refused():
    with pytest.raises(ValueError, match=r"39 weights, but that side's dataset has 40 rows"):
        experiment(unlabeled_sampling=weighted(np.ones(39)))
    with pytest.raises(ValueError, match="not only for the 10 that the side draws from"):
        experiment(labeled_sampling=weighted(np.ones(10)))
    others = ~np.isin(np.arange(40), experiment().selection.labeled)
    with pytest.raises(ValueError, match="All 10 rows of that side have the weight 0"):
        experiment(labeled_sampling=weighted(others))


def test_it_reads_no_row_to_seek():
    rows = Counting(50)
    loader = streams.Loader(streams.Stream(rows, weighted(np.ones(50)).scheme(rows, 5)))
    rows.asked.clear()
    loader.batch_at(10**14)
    assert len(rows.asked) == 5


def test_the_report_tells_how_often_labeled_rows_are_seen():
    chosen = streams.Selection.from_rows(numbered_arrays(40), [0, 1])
    order = weighted([1, 3] + [9] * 38)
    data = experiment(labeled=None, selection=chosen, batch_size=4, labeled_sampling=order)
    assert "seen 10 to 30 times" in str(data.report())
