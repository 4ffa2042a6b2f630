"""Wherever two datasets meet, classes and columns go by their names."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streams
from streams import open_dataset
from tests.experiment.named import (
    FORMATS,
    as_anndata,
    as_csv,
    experiment,
    names_of,
    stored,
    table,
    whole,
)
from tests.formats.hdf5.helpers import write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ANIMALS = ["ant", "bee", "cat"] * 2
EVERY = ["age", "mass", "size", "span"]


@pytest.fixture
def training(tmp_path):
    return stored(as_csv, tmp_path / "train", ANIMALS)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.data())
def test_every_row_arrives_with_its_own_class_and_its_own_columns(tmp_path_factory, data):
    folder, classes = tmp_path_factory.mktemp("parts"), ["ant", "bee", "cat", "dog", "élan"]
    names, parts = [], []
    for number in range(data.draw(st.integers(4, 6))):
        # One shared class keeps a part from being taken for the same classes, spelled otherwise.
        own = ["ant", *data.draw(st.lists(st.sampled_from(classes), min_size=2, max_size=5))]
        coding, columns = data.draw(st.permutations(classes)), data.draw(st.permutations(EVERY))
        values = table(range(len(names), len(names) + len(own)), columns, EVERY)
        kind = data.draw(st.sampled_from(FORMATS))
        parts.append(kind(folder / f"part{number}", values, columns, own, coding))
        names += own
    *listed, pool, valid, test = parts
    both = experiment(listed, unlabeled=pool, valid=valid, test=test)
    order, seen = both.dataset.spec["features"].columns, []
    passes = [
        (both.in_order(range(len(both.dataset)), targets=True), both.dataset),
        (both.in_order(targets=True), both.pool_dataset),
        (both.valid, both.valid_dataset),
        (both.test, both.test_dataset),
    ]
    for loader, dataset in passes:
        batch = whole(loader)
        rows = (batch["features_labeled"][:, 0] // 100).astype(int).tolist()
        assert np.array_equal(batch["features_labeled"], table(rows, order, EVERY))
        assert names_of(batch["targets_labeled"], both.dataset, dataset) == [names[r] for r in rows]
        seen += rows
    assert seen == list(range(len(names)))
    pooled = whole(both.train)["features_unlabeled"]
    assert np.array_equal(pooled, table((pooled[:, 0] // 100).astype(int), order, EVERY))


@pytest.mark.parametrize("option", ["valid", "test"])
def test_evaluated_data_that_lacks_a_class_gets_the_training_codes(training, tmp_path, option):
    other = stored(as_csv, tmp_path / "other", ["bee", "cat", "cat"])
    data = experiment(training, **{option: other})
    for loader in (getattr(data, option), pickle.loads(pickle.dumps(getattr(data, option)))):
        assert whole(loader)["targets_labeled"].ravel().tolist() == [1, 2, 2]


def test_a_class_that_training_lacks_gets_the_next_code_and_the_report_says_so(training, tmp_path):
    data = experiment(training, test=stored(as_csv, tmp_path / "test", ["aphid", "cat"]))
    assert whole(data.test)["targets_labeled"].ravel().tolist() == [3, 2]
    assert "has the further 'aphid', coded as 3" in str(data.report())
    assert any("class 'aphid'" in warning for warning in data.report().warnings)


@pytest.mark.parametrize("kind", FORMATS)
def test_names_match_in_any_case_and_spacing(tmp_path, kind):
    cells = stored(as_anndata, tmp_path / "cells", ["T cell", "B cell", "NK"] * 2)
    other = stored(kind, tmp_path / "other", ["nk", "t_cell", "B  CELL"], columns=("mass", "age"))
    assert whole(experiment(cells, test=other).test)["targets_labeled"].ravel().tolist() == [
        1,
        2,
        0,
    ]


def test_as_many_classes_with_no_name_in_common_go_by_position_and_warn(training, tmp_path):
    other = stored(as_csv, tmp_path / "other", ["Ameise", "Biene", "Katze"])
    with pytest.warns(UserWarning, match="No name is shared, so they go by position") as caught:
        data = experiment(training, test=other)
    assert caught[0].filename.endswith("named.py")
    assert whole(data.test)["targets_labeled"].ravel().tolist() == [0, 1, 2]
    assert str(caught[0].message) in data.report().warnings


def test_the_classes_of_a_pool_are_not_trained_on_and_so_give_no_warning(training, tmp_path):
    data = experiment(training, unlabeled=stored(as_csv, tmp_path / "pool", ["x", "y", "z"]))
    assert "go by position" in data.report().to_dict()["matched"]["pool"][0]


def test_donors_are_matched_as_classes_are(tmp_path):
    def cells(name, donors):
        return stored(as_anndata, tmp_path / name, ANIMALS[:3], donor=pd.Categorical(donors))

    data = experiment(
        cells("train", ["d1", "d2", "d3"]),
        unlabeled=cells("pool", ["d3", "d4", "d3"]),
        sources={"features": "X", "targets": "obs/label", "donor": "obs/donor"},
    )
    assert whole(data.in_order())["donor_unlabeled"].tolist() == [2, 3, 2]
    assert sorted(whole(data.mixed)["donor"].tolist()) == [0, 1, 2, 2, 2, 3]


def test_a_list_of_files_has_the_union_of_their_classes_and_may_lack_labels(tmp_path):
    files = [
        stored(as_anndata, tmp_path / "a", ["bee", "cat"]),
        as_anndata(tmp_path / "b", table([2], EVERY[:2], EVERY), EVERY[:2], None, None),
        stored(as_anndata, tmp_path / "c", ["ant", "cat"], start=3),
    ]
    for sources in (None, {"features": "X", "targets": "obs/label"}):
        dataset = open_dataset(files, sources=sources)
        assert names_of(dataset.whole("targets"), dataset) == ["bee", "cat", -1, "ant", "cat"]
        assert experiment(dataset).selection.labeled.tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize("option", ["unlabeled", "valid", "test"])
def test_a_missing_column_is_refused_by_name_unless_the_join_is_inner(training, tmp_path, option):
    other = stored(as_anndata, tmp_path / "other", ANIMALS, columns=("size", "mass"))
    with pytest.raises(ValueError, match=r"lacks the column 'age'.*join='inner'"):
        experiment(training, **{option: other})
    data = experiment(open_dataset(training, join="inner"), **{option: other})
    batch = whole(data.train if option == "unlabeled" else getattr(data, option))
    assert {
        *(batch["features_labeled"] % 100).ravel(),
        *(batch["features_unlabeled"] % 100).ravel(),
    } == {1}


def test_a_list_keeps_the_shared_columns_only_if_asked(training, tmp_path):
    files = [training, stored(as_csv, tmp_path / "more", ANIMALS, columns=("size", "mass", "age"))]
    with pytest.raises(ValueError, match=r"lacks the column 'size'.*join='inner'"):
        open_dataset(files)
    dataset = open_dataset(files, join="inner")
    assert dataset.spec["features"].columns == ("age", "mass")
    assert (dataset.read([0, 7])["features"] % 100).tolist() == [[0, 1], [0, 1]]


def test_data_that_agrees_is_read_as_it_is(training, tmp_path):
    other = open_dataset(stored(as_csv, tmp_path / "other", ANIMALS))
    assert experiment(training, test=other).test_dataset is other


def test_a_list_may_hold_datasets_and_arrays(training):
    unlabeled = {"features": np.zeros((2, 2), "float32")}
    dataset = open_dataset([open_dataset(training), unlabeled])
    assert dataset.whole("targets").ravel().tolist() == [0, 1, 2, 0, 1, 2, -1, -1]


def images(folder, prefix, count, **more):
    image = {"image": np.zeros((16, 16), "f4")}
    return [write(folder / f"{prefix}{n}.h5", image | more) for n in range(count)]


def test_further_files_are_read_as_the_training_files_are(tmp_path):
    mask = {"label": np.ones((16, 16), "u1")}
    slices = open_dataset(images(tmp_path, "a", 4, **mask), one_row_per_file=True)
    data = experiment(
        slices, unlabeled=images(tmp_path, "b", 3), test=images(tmp_path, "c", 2, **mask)
    )
    assert data.train.batch_at(0)["features_unlabeled"].shape == (3, 16, 16)
    assert data.test.batch_at(0)["targets_labeled"].shape == (2, 16, 16)
    stack = write(tmp_path / "stack.h5", {"image": np.zeros((5, 16, 16), "f4")})
    assert len(experiment(slices, unlabeled=stack).pool_rows) == 5


def test_further_files_give_the_arrays_that_the_training_file_gave(tmp_path):
    arrays = {"X": np.zeros((4, 2)), "scaled": np.ones((4, 2)), "y": [0, 1, 0, 1]}
    one, other = (write(tmp_path / name, arrays) for name in ("one.h5", "other.h5"))
    scaled = open_dataset(one, sources={"features": "scaled", "targets": "y"})
    assert experiment(scaled, test=other).test.batch_at(0)["features_labeled"].all()


def test_a_pool_of_another_shape_warns_unless_a_transform_evens_it():
    small = {"features": np.zeros((4, 3, 8, 8), "u1"), "targets": [0, 1, 0, 1]}
    large = {"features": np.zeros((4, 3, 12, 12), "u1")}
    with pytest.warns(UserWarning, match=r"\(3, 12, 12\) in the pool, but \(3, 8, 8\)"):
        assert "in the pool" in experiment(small, unlabeled=large).report().warnings[0]
    for even in (
        streams.transforms.Resize((8, 8)),
        lambda b: b | {"features": b["features"][..., :8, :8]},
    ):
        assert not experiment(small, unlabeled=large, transform=even).report().warnings


def test_the_report_finds_a_table_of_another_width():
    rows = {"features": np.zeros((4, 3)), "targets": [0, 1, 0, 1]}
    report = experiment(rows, test=rows | {"features": np.zeros((4, 2))}).report()
    assert report.warnings == ("Source 'features' has 2 columns in test and 3 in train.",)


@pytest.mark.parametrize("note", [[0.5] * 4, ["a", "b", "c", "d"]])
def test_the_columns_of_data_frames_go_by_name(note):
    frame, labels = pd.DataFrame({"age": [1, 2, 3, 4], "note": note}), [0, 1, 0, 1]
    rows = pickle.loads(pickle.dumps(streams.ArrayDataset({"features": frame, "targets": labels})))
    data = experiment(rows, test={"features": frame[["note", "age"]], "targets": labels})
    assert data.test.batch_at(0)["features_labeled"].tolist() == frame.to_numpy().tolist()


def test_a_frame_and_labels_whose_indexes_disagree_warn():
    frame = pd.DataFrame({"age": [1, 2, 3, 4], "y": [0, 1, 0, 1]})
    turned = frame[["age"]][::-1]
    with pytest.warns(UserWarning, match="same rows in different orders"):
        data = experiment({"features": turned, "targets": frame["y"]})
    assert len(data.report().warnings) == 1
    assert not experiment({"features": turned, "targets": frame["y"][::-1]}).report().warnings


def test_sides_combined_by_hand_warn_if_their_columns_differ_in_order(training, tmp_path):
    def side(path):
        return streams.Stream(open_dataset(path), streams.Shuffled(2, 2))

    streams.combine(side(training), side(stored(as_csv, tmp_path / "a", ["bee", "cat"])))
    turned = stored(as_csv, tmp_path / "b", ANIMALS, columns=("mass", "age"))
    with pytest.warns(UserWarning, match="columns of 'features' in different orders"):
        streams.combine(side(training), side(turned))


def test_numbers_that_are_their_own_codes_give_no_warning(tmp_path):
    signs = stored(as_csv, tmp_path / "signs", [-1, 1, -1, 1])
    data = experiment(signs, test=stored(as_csv, tmp_path / "ones", [1, 1]))
    assert whole(data.test)["targets_labeled"].ravel().tolist() == [1, 1]


def test_columns_that_pandas_numbered_go_by_name_once_they_are_picked():
    frame, labels = pd.DataFrame(np.arange(12.0).reshape(4, 3)), [0, 1, 0, 1]

    def scored(training, test):
        rows = {"features": training, "targets": labels}
        return experiment(rows, test=rows | {"features": test}).test.batch_at(0)["features_labeled"]

    assert scored(frame, frame[[2, 1, 0]])[0].tolist() == [0, 1, 2]
    assert scored(frame[[2, 1]], frame)[0].tolist() == [2, 1]
    for names in (["a", "b", "c"], [1, 2, 3]):
        assert scored(frame, frame.set_axis(names, axis=1))[0].tolist() == [0, 1, 2]
        assert scored(frame.set_axis(names, axis=1), frame)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("unnamed", [np.array, pd.DataFrame])
def test_later_data_follows_the_first_that_has_names(unnamed):
    frame = pd.DataFrame({"age": [1.0, 1.0], "mass": [2.0, 2.0]})
    parts = [unnamed(frame.to_numpy()), frame, frame[["mass", "age"]]]
    first, valid, test = parts = [{"features": part, "targets": [0, 1]} for part in parts]
    joined = open_dataset(parts)
    assert joined.whole("features").tolist() == [[1, 2]] * 6
    assert joined.spec["features"].columns == ("age", "mass")
    batch = experiment(first, valid=valid, test=test).test.batch_at(0)
    assert batch["features_labeled"].tolist() == [[1, 2]] * 2
