"""A state names the selection, and goes on wherever the order of rows is the same."""

import json
import pickle

import h5py
import pytest

from streams import Selection, select, semi_supervised
from tests.helpers import numbered_arrays, plain, two_sides

ARRAYS = numbered_arrays(40)
CHOSEN = select(ARRAYS, labeled=6, valid=4, seed=1)
FIRST = CHOSEN.labeled[:1]
RELABELED = CHOSEN.with_labels(FIRST, 1 - ARRAYS["targets"][FIRST])

training = pytest.mark.parametrize("name", ["train", "labels_only", "mixed"])


def experiment(selection=CHOSEN, **options):
    return semi_supervised(ARRAYS, selection=selection, batch_size=4, **options)


def state_at(step, loader):
    loader.seek(step)
    return json.loads(json.dumps(loader.state_dict()))


def test_every_loader_of_an_experiment_names_the_selections_own_fingerprint():
    data = experiment(test=ARRAYS, world_size=2)
    for loader in (
        data.train,
        data.labels_only,
        data.mixed,
        data.valid,
        data.test,
        data.in_order(),
    ):
        for form in (loader, loader.shard(1, 2), pickle.loads(pickle.dumps(loader))):
            assert form.state_dict()["selection"] == CHOSEN.fingerprint
    assert two_sides().state_dict()["selection"] is None


@training
@pytest.mark.parametrize("options", [{}, {"unlabeled": ARRAYS}])
def test_new_labels_on_the_same_rows_go_on_with_a_warning(name, options):
    state = state_at(5, getattr(experiment(**options), name))
    loader = getattr(experiment(RELABELED, **options), name)
    with pytest.warns(UserWarning, match=f"{CHOSEN.fingerprint}.*{RELABELED.fingerprint}"):
        loader.load_state_dict(state)
    assert plain(next(iter(loader))) == plain(loader.batch_at(5))


@training
def test_other_rows_are_refused_though_as_many(name):
    one, other = (experiment(Selection.from_rows(ARRAYS, rows)) for rows in ([0, 1], [2, 3]))
    with pytest.raises(ValueError, match=r"selection is.*rows is"):
        getattr(one, name).load_state_dict(getattr(other, name).state_dict())


def test_new_labels_that_change_a_balanced_order_are_refused():
    state = experiment(labeled_sampling="balanced").train.state_dict()
    with pytest.raises(ValueError, match="other labels"):
        experiment(RELABELED, labeled_sampling="balanced").train.load_state_dict(state)


@pytest.mark.parametrize("sampling", ["cycle", "balanced"])
def test_labeled_rows_read_from_a_file_have_the_state_that_they_have_in_memory(sampling, tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.update(ARRAYS)

    def train(data, rows):
        chosen = Selection.from_rows(ARRAYS, rows)
        return semi_supervised(data, selection=chosen, labeled_sampling=sampling).train

    state = train(tmp_path / "rows.h5", [2, 5]).state_dict()
    assert state == train(ARRAYS, [2, 5]).state_dict()
    with pytest.raises(ValueError, match="rows is"):
        train(tmp_path / "rows.h5", [4, 7]).load_state_dict(state)
