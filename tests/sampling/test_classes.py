import numpy as np
import pytest

import streams
from streams.sampling import by_length, classes_per_batch
from tests.helpers import numbered, numbered_arrays, rows_of

MEASURED = numbered_arrays(60) | {"targets": np.arange(60) / 7}


def planned(sizes, n, share, steps, first=0):
    """The class of each row, and the rows of each step, with a line for each of its classes."""
    classes = np.random.default_rng(0).permutation(np.arange(len(sizes)).repeat(sizes))
    scheme = classes_per_batch(n).scheme(numbered(len(classes)), n * share, classes=classes)
    return classes, scheme.plan(5, first, steps).rows.reshape(steps, n, share)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6, 7])
@pytest.mark.parametrize("first", [0, 10**13])
def test_a_batch_has_n_classes_in_runs_and_no_row_twice_that_it_could_avoid(n, first):
    sizes = np.array([1, 3, 4, 5, 7, 9, 40])
    classes, steps = planned(sizes, n, 4, 300, first)
    for step in steps:
        assert (classes[step] == classes[step[:, :1]]).all()
        assert len(set(classes[step[:, 0]])) == n
        for run in step:
            assert len(set(run)) == 4 or sizes[classes[run[0]]] < 4


@pytest.mark.parametrize("n", [2, 3, 4])
def test_classes_are_as_likely_whatever_their_size_and_so_are_a_classs_rows(n):
    sizes = np.array([2, 3, 5, 11, 30])
    classes, steps = planned(sizes, n, 2, 6000)
    counts, expected = np.bincount(steps.ravel()), steps.size / 5 / sizes[classes]
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()
    pairs = np.unique(classes[steps[:, :2, 0]], axis=0, return_counts=True)[1]
    assert len(pairs) == 20 and pairs.max() < 1.5 * pairs.min()


def test_where_all_divides_every_row_comes_once_before_any_comes_again():
    _, steps = planned([6] * 8, 4, 3, 12)
    passes = np.sort(steps.reshape(3, 48))
    assert (passes == np.arange(48)).all() and not np.array_equal(steps[:4], steps[4:8])


def experiment(arrays=None, **options):
    options = {"labeled": 24, "batch_size": 8, "labeled_sampling": classes_per_batch(4)} | options
    return streams.semi_supervised(arrays or numbered_arrays(60, classes=6), **options)


def test_the_front_door_draws_labeled_rows_and_ranks_get_whole_classes():
    data = experiment(rank=1, world_size=2)
    batches = [data.train.batch_at(step) for step in range(100)]
    assert set(rows_of(batches, "features_labeled")) == set(data.selection.labeled)
    for a, b, c, d in (batch["targets_labeled"] for batch in batches):
        assert a == b != c == d


def test_the_state_names_the_number_of_classes_and_follows_the_labels():
    state = experiment(labeled=None).train.state_dict()
    with pytest.raises(ValueError, match=r"'classes_per_batch\(4\)' in the state"):
        experiment(labeled=None, labeled_sampling=classes_per_batch(2)).train.load_state_dict(state)
    with pytest.raises(ValueError, match="other labels"):
        experiment(numbered_arrays(60, classes=5), labeled=None).train.load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 10}, "that 4 divides, such as 12"),
        ({"labeled_sampling": classes_per_batch(8)}, "needs 8 classes.* have 6"),
        ({"arrays": MEASURED, "labeled": None}, "one class for each"),
        ({"unlabeled_sampling": classes_per_batch(2)}, "pool shows no labels"),
        ({"unlabeled_sampling": "balanced"}, "pool shows no labels"),
        ({"unlabeled_sampling": "shuffle"}, "unlabeled_sampling='shuffle' is unknown"),
        ({"labeled_sampling": [1, 2]}, r"unknown.*weighted\(weights\)"),
        ({"labeled_sampling": by_length}, r"Call it: by_length\("),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        experiment(**options)


def test_bad_arguments_by_hand_are_refused():
    with pytest.raises(ValueError, match="n=0 is too small"):
        classes_per_batch(0)
    with pytest.raises(ValueError, match="every row of the dataset"):
        classes_per_batch(2).scheme(numbered(9), 4, [1, 2], classes=[0, 1])
    with pytest.raises(TypeError, match="needs a Dataset"):
        classes_per_batch(2).scheme(numbered_arrays(9), 4)
