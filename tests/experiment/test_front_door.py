import pickle
import subprocess
import sys
from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import streams
from streams import Loader, Shuffled, Stream, semi_supervised, transforms
from streams.builders import build
from streams.datasets.wrappers import Wrapper
from tests.helpers import numbered, numbered_arrays, plains, rows_of

KEYS = ["features_labeled", "targets_labeled", "features_unlabeled"]


def experiment(dataset=None, **options):
    options = {"labeled": 20, "batch_size": 4} | options
    return semi_supervised(numbered_arrays(100) if dataset is None else dataset, **options)


def joined(loader, key):
    return np.concatenate([batch[key] for batch in loader]).tolist()


class Watched(Wrapper):
    """Stands where a file would, and notes the rows that each source is asked for."""

    def __init__(self, base, on_disk=False):
        super().__init__(base)
        self.on_disk, self.asked = on_disk, {source: [] for source in base.sources}

    def _open(self, keys):
        read = self.base.reader(keys)

        def noting(rows):
            for source in keys.values():
                self.asked[source] += rows.tolist()
            return read(rows)

        return noting


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.update(numbered_arrays(20))
    return tmp_path / "rows.h5"


def test_mnist_gives_600_balanced_steps_an_epoch(shared, tmp_path):
    path = build("mnist", folder=shared / "data" / "mnist", output=tmp_path / "mnist.hdf5")
    data = semi_supervised(path, labeled=100, batch_size=100, seed=1)
    steps = 0
    for batch in data.train:
        assert np.bincount(batch["targets_labeled"].ravel()).tolist() == [10] * 10
        assert batch["features_unlabeled"].shape == (100, 1, 28, 28)
        steps += 1
    assert (steps, data.valid, len(data.test)) == (600, None, 100)


def test_the_front_door_is_the_pieces_put_together():
    data, dataset = experiment(seed=5, valid=10), numbered(100)
    chosen = streams.select(dataset, labeled=20, valid=10, seed=5)
    sides = [Stream(dataset, Shuffled(rows, 4)) for rows in (chosen.labeled, chosen.pool)]
    by_hand = Loader(streams.combine(*sides), seed=5, selection=chosen)
    assert plains(data.train) == plains(by_hand)
    assert data.train.state_dict() == by_hand.state_dict() | {"selection": chosen.fingerprint}


def test_opening_reads_the_labels_alone_and_labeled_rows_come_from_disk_once():
    dataset = Watched(numbered(100), on_disk=True)
    data = experiment(dataset)
    assert dataset.asked == {"features": [], "targets": list(range(100))}
    labeled = data.selection.labeled.tolist()
    assert plains(data.train) == plains(experiment().train)
    assert sorted(dataset.asked["features"]) == sorted([*range(100), *labeled])
    assert dataset.asked["targets"][100:] == labeled


def test_held_out_rows_come_in_file_order_under_the_training_keys():
    data = experiment(valid=10, with_rows=True)
    held, batches = data.selection.valid.tolist(), list(data.valid)
    assert [len(batch["targets_labeled"]) for batch in batches] == [4, 4, 2]
    assert set(batches[0]) == set(data.train.batch_at(0))
    assert rows_of(batches) == rows_of(batches, "features_labeled") == held
    assert joined(data.valid, "rows_labeled") == held
    assert sorted(rows_of(data.train) + held) == list(range(100))


def test_own_evaluation_data_may_have_other_shapes_and_no_targets(path):
    data = experiment(valid=path, test={"features": np.zeros((3, 7))}, valid_batch_size=50)
    assert rows_of(data.valid) == list(range(20))
    assert [array.shape for array in data.test.batch_at(0).values()] == [(3, 7), (3, 7)]
    assert len(data.selection.pool) == 100


def test_a_files_own_splits_are_found_and_sources_narrow_them_all(recorded):
    path = recorded / "fuel-files" / "rows.hdf5"
    assert {"codes_labeled", "codes_unlabeled", "masks_unlabeled"} < set(
        experiment(path).train.spec
    )
    data = experiment(path, sources=["features", "targets"])
    for loader in (data.train, data.valid, data.test):
        assert list(loader.batch_at(0)) == KEYS
    assert experiment(path, valid=0).valid is None


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("name", ["codes", "features"])
def test_other_data_gives_each_source_from_its_place_or_under_its_name(name, as_file, tmp_path):
    features, targets = numbered_arrays(20).values()
    other = {name: features, "targets": targets, "unused": 3}
    pool = {name: features, "first": features[:3], "second": features[:4]}
    if as_file:
        for path, arrays in [("other.h5", other), ("pool.h5", pool)]:
            with h5py.File(tmp_path / path, "w") as file:
                file.update(arrays)
        other, pool = tmp_path / "other.h5", tmp_path / "pool.h5"
    data = experiment(
        {"codes": features + 100, "targets": targets},
        sources={"features": "codes", "targets": "targets"},
        test=other,
        unlabeled=pool,
    )
    assert list(data.test.spec) == KEYS
    assert rows_of(data.test) == sorted(rows_of(data.train)) == list(range(20))


@pytest.mark.parametrize(
    "sources", [None, ["features", "targets"], {"targets": "targets", "features": "features"}]
)
def test_a_files_own_split_may_lack_targets_and_an_empty_one_is_absent(sources, tmp_path):
    with h5py.File(tmp_path / "splits.h5", "w") as file:
        file.create_group("train").update(numbered_arrays(20))
        file.create_group("valid").update(numbered_arrays(0))
        file["test/features"] = numbered_arrays(6)["features"]
    data = experiment(tmp_path / "splits.h5", sources=sources)
    assert (data.valid, rows_of(data.test)) == (None, list(range(6)))


def test_files_may_come_from_a_pattern(path):
    data = experiment(path.parent.glob("*.h5"), test=path.parent.glob("*.h5"))
    assert (data.name, rows_of(data.test)) == (str(path), list(range(20)))


@pytest.mark.parametrize("sources", [None, ["features", "targets"]])
def test_a_files_unlabeled_split_is_pointed_out_until_it_is_the_pool(sources, tmp_path):
    path = tmp_path / "splits.h5"
    with h5py.File(path, "w") as file:
        file.create_group("train").update(numbered_arrays(20))
        file["unlabeled/features"] = numbered_arrays(30)["features"]
    with pytest.warns(UserWarning, match="split 'unlabeled', which is not used"):
        assert len(rows_of(experiment(path, sources=sources).train)) == 20
    assert len(rows_of(experiment(path, sources=sources, unlabeled=path).train)) == 30


def test_a_slash_in_a_stored_name_is_no_view():
    data = experiment(numbered_arrays(100) | {"obs/batch": np.zeros(100)}, valid=4)
    for loader in (data.train, data.valid):
        assert set(loader.batch_at(0)) == {*KEYS, "obs/batch_labeled", "obs/batch_unlabeled"}


class Animals(streams.Dataset):
    def __len__(self):
        return 20

    def read(self, rows):
        names = np.stack([["ox", "horse"][row % 2] for row in rows])
        return {"features": np.asarray(rows)[:, None], "targets": names}


@pytest.mark.parametrize(
    ("dataset", "shown"),
    [
        (Animals(), {"ox": 1, "horse": 1, "": 18}),
        (numbered_arrays(20) | {"targets": [3, 7, None, 3] * 5}, {3: 1, 7: 1, -1: 18}),
    ],
)
def test_mixed_keeps_the_form_of_unusual_targets(dataset, shown):
    assert Counter(joined(experiment(dataset, labeled=2).mixed, "targets")) == shown


def test_rows_and_positions_say_where_each_row_lies():
    data = experiment(unlabeled=50, with_rows=True)
    for batch in data.train:
        assert batch["rows_labeled"].tolist() == rows_of([batch], "features_labeled")
        assert batch["rows_unlabeled"].tolist() == rows_of([batch])
        assert data.selection.pool[batch["positions_unlabeled"]].tolist() == rows_of([batch])


def test_in_order_gives_the_pool_with_row_numbers_and_targets_only_on_request():
    data = experiment(unlabeled=50, augment=transforms.GaussianNoise(5))
    pool = data.selection.pool.tolist()
    assert joined(data.in_order(), "rows_unlabeled") == rows_of(data.in_order()) == pool
    assert not any(key.startswith("targets") for key in data.in_order().spec)
    assert joined(data.in_order([9, 2, 9], targets=True), "targets_labeled") == [1, 0, 1]


def test_a_second_dataset_is_the_whole_pool_and_needs_no_targets():
    data = experiment(unlabeled={"features": np.float32(np.arange(1000, 1030))[:, None]})
    assert sorted(rows_of(data.train)) == rows_of(data.in_order()) == list(range(1000, 1030))
    everything = data.selection.labeled.tolist() + list(range(1000, 1030))
    assert (
        sorted(rows_of(data.mixed, "features")) == data.arrays()[0].ravel().tolist() == everything
    )


def test_the_baseline_has_the_same_steps_and_labeled_batches_and_reads_no_pool():
    dataset = Watched(numbered(90))
    data = experiment(dataset, labeled=10, batch_size=5, augment=transforms.GaussianNoise(1))
    baseline = plains(data.labels_only) + plains(data.labels_only)
    assert set(dataset.asked["features"]) == set(data.selection.labeled)
    assert len(data.labels_only) == 18
    full = plains(data.train) + plains(data.train)
    assert baseline == [{key: batch[key] for key in KEYS[:2]} for batch in full]


def test_balanced_sampling_evens_out_a_long_tail():
    data = experiment(labeled={0: 9, 1: 1}, labeled_sampling="balanced")
    assert Counter(joined(data.train, "targets_labeled")) == {0: 50, 1: 50}
    with pytest.raises(ValueError, match="labeled_sampling is"):
        experiment(labeled={0: 9, 1: 1}).train.load_state_dict(data.train.state_dict())


@pytest.mark.parametrize("pool_has_labeled", [True, False])
@pytest.mark.parametrize(("dtype", "blank"), [("uint8", "-1"), ("float32", "nan"), ("U3", "")])
def test_mixed_shows_each_row_once_with_targets_for_the_selected(dtype, blank, pool_has_labeled):
    arrays = numbered_arrays(30)
    arrays["targets"] = arrays["targets"].astype(dtype)
    chosen = streams.select(
        arrays["targets"], labeled=6, valid=4, pool_has_labeled=pool_has_labeled
    )
    batches = list(experiment(arrays, labeled=None, selection=chosen).mixed)
    rows = rows_of(batches, "features")
    assert sorted(rows + chosen.valid.tolist()) == list(range(30))
    assert joined(batches, "is_labeled") == [row in chosen.labeled for row in rows]
    expected = [str(arrays["targets"][row]) if row in chosen.labeled else blank for row in rows]
    assert list(map(str, joined(batches, "targets"))) == expected


def test_classes_are_the_stored_values_without_the_marker_of_no_label():
    arrays = numbered_arrays(6) | {"targets": np.array([7, 3, -1] * 2)}
    assert experiment(arrays, labeled=2).classes.tolist() == [3, 7]
    assert experiment(arrays | {"targets": np.arange(6) / 7}, labeled=None).classes is None


def test_mixed_takes_views_and_class_indices():
    arrays = numbered_arrays(8) | {"targets": np.uint8([3, 7] * 4)}
    noise = transforms.GaussianNoise(1)
    data = experiment(
        arrays, labeled=2, transform=transforms.ClassIndex(), views={"a": noise, "b": noise}
    )
    assert set(data.mixed.spec) == {"features_a", "features_b", "targets", "is_labeled"}
    assert Counter(joined(data.mixed, "targets")) == {-1: 6, 0: 1, 1: 1}


@pytest.mark.parametrize(
    "model",
    [LabelSpreading(kernel="knn"), SelfTrainingClassifier(KNeighborsClassifier(3))],
)
def test_scikit_learn_fits_the_arrays(model):
    data = semi_supervised("digits", labeled=100, valid=200, transform=transforms.Scale())
    X, y = data.arrays()
    assert (X.shape, y.dtype, (y != -1).sum()) == ((len(data.dataset) - 200, 64), np.int64, 100)
    held = np.reshape(joined(data.valid, "features_labeled"), (200, 64))
    assert model.fit(X, y).score(held, np.ravel(joined(data.valid, "targets_labeled"))) > 0.8


def test_added_labels_reach_batches_from_a_saved_selection(tmp_path):
    chosen = streams.select(numbered(100), labeled=2)
    row = next(row for row in range(0, 100, 2) if row not in chosen.labeled)
    chosen.with_labels([row], [1]).save(tmp_path / "grown.json")
    data = experiment(labeled=None, selection=tmp_path / "grown.json", batch_size=3)
    batch = data.train.batch_at(0)
    assert batch["targets_labeled"][rows_of([batch], "features_labeled").index(row)] == 1
    assert data.arrays()[1][row] == 1


def test_further_unlabeled_sides_are_independent_passes():
    data = experiment(unlabeled_sides=2, valid=4)
    epoch = list(data.train)
    assert (
        rows_of(epoch)
        == rows_of(experiment(valid=4).train)
        != rows_of(epoch, "features_unlabeled2")
    )
    assert sorted(rows_of(epoch)) == sorted(rows_of(epoch, "features_unlabeled2"))
    assert list(data.valid.spec) == list(epoch[0]) == [*KEYS, "features_unlabeled2"]


def test_rank_shards_training_and_leaves_evaluation_whole():
    data = experiment(test=numbered_arrays(20), rank=0, world_size=4)
    assert len(rows_of(data.train)) == len(rows_of(data.mixed, "features")) == 25
    assert (len(rows_of(data.test)), len(rows_of(data.test.shard(0, 4)))) == (20, 5)


@pytest.mark.parametrize("loader", ["train", "labels_only", "mixed"])
def test_a_state_under_another_selection_is_refused(loader):
    other = experiment(labeled=None, selection=streams.select(numbered(100), labeled=20, seed=9))
    with pytest.raises(ValueError, match="selection is"):
        getattr(other, loader).load_state_dict(getattr(experiment(), loader).state_dict())


def test_a_pickled_loader_holds_no_rows_and_continues_in_a_new_process(path):
    loader = experiment(path, labeled=4).train
    loop = iter(loader)
    next(loop), next(loop)
    pickled = pickle.dumps(loader)
    code = (
        "import pickle, sys; loader = pickle.load(sys.stdin.buffer); "
        "print([b['features_unlabeled'].tolist() for b in loader])"
    )
    done = subprocess.run([sys.executable, "-c", code], input=pickled, capture_output=True)
    assert done.stdout.decode().strip() == str([b["features_unlabeled"].tolist() for b in loop])
    path.unlink()
    orphan = pickle.loads(pickled)
    assert orphan.step == 2
    with pytest.raises(OSError, match=r"rows\.h5"):
        next(iter(orphan))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labeled": 0}, "labeled"),
        ({"unlabeled": {"features": np.zeros((0, 1))}}, "unlabeled side has no rows"),
        ({"unlabeled_batch_size": 200, "drop_last": True}, "unlabeled side has 100 rows"),
        ({"valid_batch_size": 0}, "valid_batch_size=0"),
        ({"labeled_sampling": "even"}, "'cycle' or 'balanced'"),
        ({"unlabeled_sides": 0}, "unlabeled_sides=0"),
        ({"test": 100}, "test=100 holds out every row"),
        ({"sources": ["targets"]}, "only 'targets'"),
        ({"test": {"X": [[0]], "y": [0]}}, "test= gives 'X', 'y', and none.*'features'"),
        (
            {"sources": ["features", "targets"], "valid": {"X": [[0]], "targets": [0]}},
            "valid= gives 'targets', and none",
        ),
        ({"selection": "chosen.json"}, "labeled=20 would be ignored"),
        ({"labeled": None, "selection": [1, 2]}, "from_rows"),
        ({"sources": ["features", "label"]}, "no source 'label'"),
        ({"valid": "digits"}, r"open_dataset\('digits', 'test'\)"),
        ({"world_size": 3}, "3 ranks"),
        ({"cache": 0.5}, "Cache"),
        (
            {"dataset": numbered_arrays(50) | {"rows": np.zeros(50)}, "with_rows": True},
            "called 'rows'",
        ),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        experiment(**options)


def test_class_names_follow_the_class_indices_where_a_stored_code_is_no_class():
    kinds = ["B", "Doublet", "NK", "T"] * 5
    cells = streams.open_dataset(
        pd.DataFrame({"x": np.arange(20.0), "label": pd.Categorical(kinds)})
    )
    chosen = streams.select(cells, labeled=None, no_label="Doublet")
    options = {"transform": streams.transforms.ClassIndex(), "with_rows": True}
    data = streams.semi_supervised(cells, selection=chosen, **options)
    batch = data.train.batch_at(0)
    found = [data.class_names[index] for index in batch["targets_labeled"].ravel()]
    assert found == [kinds[row] for row in batch["rows_labeled"]]
    numbers = {"features": np.ones((4, 2)), "targets": np.linspace(0, 1, 4)}
    assert streams.semi_supervised(numbers).class_names is None
