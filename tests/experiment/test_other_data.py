"""A pool, validation data and test data are opened with the training data's sources."""

import numpy as np
import pandas as pd
import pytest

from streams import open_dataset
from streams.cli import main
from tests.experiment.named import as_anndata, experiment, stored, whole
from tests.formats.hdf5.helpers import write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_test_files_that_lack_a_source_are_still_read_as_the_training_files_are(tmp_path):
    arrays = {"image": np.zeros((16, 16), "f4"), "label": np.eye(16, dtype="u1")}
    hint = {"hint": np.ones((16, 16), "u1")}
    training = [write(tmp_path / f"a{n}.h5", arrays | hint) for n in range(3)]
    test = [write(tmp_path / f"b{n}.h5", arrays) for n in range(2)]
    sources = {"features": "image", "targets": "label", "hint": "hint"}
    for early, late in ((sources, None), (None, sources), (None, None)):
        slices = open_dataset(training, one_row_per_file=True, sources=early)
        batch = experiment(slices, test=test, sources=late and list(late)).test.batch_at(0)
        assert batch["targets_labeled"].shape == (2, 16, 16)


@pytest.mark.parametrize("sources", [None, {"features": "X", "targets": "obs/label"}])
@pytest.mark.parametrize("column", ["donor", "cell_type"])
def test_cells_without_a_label_column_are_a_pool(tmp_path, sources, column):
    cells = stored(as_anndata, tmp_path / "cells", ["a", "b"] * 2)
    obs = {name: pd.Categorical(["x", "y"]) for name in (column, "site")}
    pool = as_anndata(tmp_path / "pool", np.ones((2, 2), "f4"), ["age", "mass"], None, None, **obs)
    data = experiment(cells, unlabeled=pool, sources=sources)
    assert (data.pool_dataset.sources, len(data.pool_rows)) == (("features",), 2)


def test_a_file_of_other_splits_is_refused_in_the_words_of_each_face(tmp_path, capsys):
    arrays = {"X_train": np.zeros((4, 2)), "y_train": [0, 1] * 2}
    training = write(tmp_path / "a.h5", arrays)
    other = write(tmp_path / "b.h5", arrays | {"X_valid": np.zeros((2, 2)), "y_valid": [0, 1]})
    with pytest.raises(
        ValueError, match=r"none is 'test'.* test=open_dataset\('.*b.h5', 'valid'\)"
    ):
        experiment(training, test=other)
    assert main(["preview", str(training), "--test", str(other)]) == 1
    said = capsys.readouterr().err
    assert "Give --test data" in said
    assert "open_dataset" not in said


HOUSES = pd.DataFrame(
    {
        "code": ["a", "b", "c", "d"],
        "area": [50.0, 60, 70, 80],
        "town": ["Ulm", "Kiel", "Ulm", "Kiel"],
        "rooms": [1, 2, 3, 4],
        "street": [7, 7, 8, 8],
        "sold": [0, 1, 0, 1],
    }
)
OTHERS = HOUSES.assign(town=["Bonn", "Kiel", None, "Ulm"], note="Sunny, and near the park.")
OTHERS = OTHERS[OTHERS.columns[::-1]]


@pytest.mark.parametrize("features", [..., ["area", "town", "rooms"]])
@pytest.mark.parametrize("lacking", [[], ["sold"], ["code"], ["sold", "code", "street"]])
def test_a_table_gives_only_the_columns_that_the_training_table_gave(features, lacking):
    sources = {"features": features, "targets": "sold", "street": "street"}
    other = OTHERS.drop(columns=lacking)
    for data in (
        experiment(
            open_dataset(HOUSES, sources=sources, names="code"), unlabeled=other, test=other
        ),
        experiment(HOUSES.drop(columns="code"), sources=sources, unlabeled=other, test=other),
    ):
        batch = whole(data.in_order())
        assert batch["features_unlabeled"].tolist() == HOUSES[["area", "rooms"]].values.tolist()
        [towns] = data.dataset.spec["categories"].categories
        found = [(*towns, None)[code] for code in batch["categories_unlabeled"][:, 0]]
        assert (found, towns[2:]) == (["Bonn", "Kiel", None, "Ulm"], ("Bonn",))
        assert ("targets_labeled" in data.test.batch_at(0)) == ("sold" not in lacking)
        with pytest.warns(UserWarning, match="without the columns in 'categories'"):
            assert len(data.arrays()[0]) == len(whole(data.mixed)["features"]) == 8


@pytest.mark.parametrize("sources", [None, ["features", "targets"]])
def test_a_table_without_labels_is_a_pool_with_no_option(sources):
    training = HOUSES.drop(columns="code").rename(columns={"sold": "label"})
    test = OTHERS.rename(columns={"sold": "Label"})
    for pool in (OTHERS, open_dataset(OTHERS.drop(columns="note"))):
        data = experiment(training, unlabeled=pool, test=test, sources=sources)
        assert data.pool_dataset.spec["features"].columns == ("area", "rooms", "street")
        assert data.train.batch_at(0)["categories_unlabeled"].shape == (4, 1)
        assert whole(data.test)["targets_labeled"].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("features", [..., ["area", "town", "rooms", "street"]])
@pytest.mark.parametrize("column", ["rooms", "town"])
def test_a_table_that_lacks_a_column_is_refused_unless_the_join_is_inner(features, column):
    sources = {"features": features, "targets": "sold"}
    other = OTHERS.drop(columns=column)
    with pytest.raises(ValueError, match=rf"test data lacks the column '{column}'.*join='inner'"):
        experiment(open_dataset(HOUSES, sources=sources, names="code"), test=other)
    training = open_dataset(HOUSES, sources=sources, names="code", join="inner")
    data = experiment(training, test=other)
    assert data.test_dataset.spec == data.dataset.spec
    assert column not in repr(data.dataset.spec)


def test_tables_and_files_of_arrays_serve_each_other(tmp_path):
    frame = pd.DataFrame({"mass": [1.0, 1], "age": [0.0, 0], "size": 2, "kind": ["b", "a"]})
    cells = stored(as_anndata, tmp_path / "cells", ["a", "b"])
    for training, sources, pool in [
        (cells, {"features": "X", "targets": "obs/label"}, frame),
        (frame.drop(columns="size"), {"features": ..., "targets": "kind"}, cells),
        (frame, {"features": ["age", "mass"], "targets": "kind"}, cells),
    ]:
        batch = experiment(training, sources=sources, unlabeled=pool).train.batch_at(0)
        assert (batch["features_unlabeled"][0] % 100 == batch["features_labeled"][0] % 100).all()


def test_a_lone_column_is_found_among_others_by_its_name():
    reviews = pd.DataFrame({"review": ["It is good.", "It is bad."], "label": [1, 0]})
    pool = reviews.drop(columns="label").assign(stars=[5, 1], text="None of these.")
    batch = whole(experiment(reviews, unlabeled=pool).in_order())
    assert batch["features_unlabeled"].tolist() == reviews["review"].tolist()
    with pytest.warns(UserWarning, match="column 'text' in the pool, but 'review'"):
        experiment(reviews, unlabeled=pool[["text"]])
