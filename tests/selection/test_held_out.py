"""Test rows, lists of groups, labels counted in rows, and published lists in `select`."""

import json
import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import Selection, open_dataset, per_class, select, semi_supervised
from tests.helpers import numbered_arrays, rows_of

pytestmark = pytest.mark.filterwarnings("error")

ROWS = numbered_arrays(120, 3)
SUBJECTS = ROWS | {"subject": np.array([f"s{row // 10}" for row in range(120)])}


def subjects(rows):
    return set(SUBJECTS["subject"][rows].tolist())


def by_subject():
    options = {"groups": "subject", "label_by": "row", "seed": 3}
    return select(SUBJECTS, labeled=per_class(2), valid=2, test=["s1", "s10"], **options)


@pytest.mark.parametrize("budget", [12, 0.25, per_class(4)])
def test_test_rows_are_held_out_as_validation_rows_are(budget):
    tested, validated = (select(ROWS, labeled=9, **{part: budget}) for part in ("test", "valid"))
    assert tested.test.tolist() == validated.valid.tolist()
    assert tested.pool.tolist() == validated.pool.tolist()
    assert (len(tested.valid), len(validated.test)) == (0, 0)
    assert tested != validated


@given(st.integers(0, 99), st.integers(3, 9), st.integers(1, 3), st.sampled_from([None, "subject"]))
def test_the_parts_are_apart_and_the_test_rows_follow_no_other_budget(seed, labeled, valid, groups):
    options = {"test": 2, "seed": seed, "groups": groups}
    chosen = select(SUBJECTS, labeled=labeled, valid=valid, label_by="row", **options)
    assert sorted([*chosen.pool, *chosen.valid, *chosen.test]) == list(range(120))
    assert len(chosen.labeled) == labeled and set(chosen.labeled) <= set(chosen.pool)
    assert chosen.test.tolist() == select(SUBJECTS, labeled=None, **options).test.tolist()


def test_both_fractions_are_of_all_rows_with_a_label():
    chosen = select(ROWS, labeled=0.5, valid=0.25, test=0.25)
    assert [len(rows) for rows in (chosen.labeled, chosen.valid, chosen.test)] == [30, 30, 30]


def test_listed_groups_are_held_out_whole_and_labels_are_counted_in_rows():
    chosen = by_subject()
    assert subjects(chosen.test) == {"s1", "s10"}
    assert subjects(chosen.pool).isdisjoint(subjects(chosen.valid) | subjects(chosen.test))
    assert np.bincount(ROWS["targets"][chosen.labeled]).tolist() == [2, 2, 2]
    assert chosen.groups == {
        "labeled": len(subjects(chosen.labeled)),
        "pool": 8,
        "valid": 2,
        "test": 2,
    }


@pytest.mark.parametrize(("inside", "extra"), [(True, 1), (False, 0)])
def test_beside_labels_by_row_the_pool_still_counts_groups(inside, extra):
    options = {"groups": "subject", "label_by": "row", "pool_has_labeled": inside}
    chosen = select(SUBJECTS, labeled=30, unlabeled=2, **options)
    assert len(subjects(np.setdiff1d(chosen.pool, chosen.labeled))) == 2
    assert np.isin(chosen.labeled, chosen.pool).mean() == extra


def test_categorical_groups_go_by_name_and_a_missing_one_warns(tmp_path):
    anndata, pd = pytest.importorskip("anndata"), pytest.importorskip("pandas")
    donors = pd.Categorical(["2", "1", "7", "7"] * 3, ["7", "1", "2"])
    obs = {"label": [0, 1] * 6, "donor": donors, "site": donors.remove_categories("1")}
    anndata.AnnData(np.zeros((12, 2)), obs).write_h5ad(tmp_path / "a.h5ad")
    sources = {"targets": "obs/label", "donor": "obs/donor", "site": "obs/site"}
    cells = open_dataset(tmp_path / "a.h5ad", sources=sources)
    chosen = select(cells, labeled=None, valid=["1"], test=np.array([2]), groups="donor")
    assert (chosen.valid.tolist(), chosen.test.tolist()) == ([1, 5, 9], [0, 4, 8])
    with pytest.warns(UserWarning, match="no category for 3 rows"):
        select(cells, labeled=None, valid=1, groups="site")


def test_a_test_groups_rows_without_a_label_are_used_nowhere(tmp_path):
    rows = SUBJECTS | {"targets": np.where(np.arange(120) == 15, -1, ROWS["targets"])}
    select(rows, labeled=2, test={"s1"}, groups="subject").save(tmp_path / "a.json")
    chosen = Selection.load(tmp_path / "a.json")
    assert 15 not in [*chosen.pool, *chosen.test]
    for row, message in ((15, "its group is held out"), (16, "both labeled and held out")):
        with pytest.raises(ValueError, match=message):
            chosen.with_labels([row], [0])
    assert chosen.with_labels([0]).test.tolist() == chosen.test.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": ["s1"], "groups": None}, "pass groups= too"),
        ({"test": "s1"}, r"For one group, pass \['s1'\]"),
        ({"test": ["s12"]}, "'s12', which names no group"),
        ({"test": ["s1"], "valid": ["s2", "s1"]}, "valid= and test= both have the group of row 10"),
        ({"test": 6, "valid": 6}, "valid=6 holds out every group"),
        ({"test": 6, "valid": 7}, "more than the 6 groups"),
        ({"test": 0.5, "valid": 0.6}, "valid=0.6 needs 7 of the 12 groups"),
        ({"test": 1.0}, "test=1.0 is not a fraction.*int[.]"),
        ({"label_by": "slice"}, "label_by='slice' is not known"),
        ({"labeled": 121, "label_by": "row"}, "rows from each of 3 classes"),
    ],
)
def test_bad_parts_are_refused_with_the_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select(SUBJECTS, **{"labeled": 1, "groups": "subject", **options})


def test_a_listed_group_without_any_label_is_refused():
    rows = SUBJECTS | {"targets": np.where(np.arange(120) < 10, -1, ROWS["targets"])}
    with pytest.raises(ValueError, match="test= lists the group of row 0, which has no label"):
        select(rows, labeled=2, test=["s0"], groups="subject")


def test_from_rows_takes_test_rows_too():
    chosen = Selection.from_rows(SUBJECTS, ["s0"], valid=["s2"], test=["s1"], groups="subject")
    assert (chosen.test.tolist(), len(chosen.pool)) == (list(range(10, 20)), 100)
    for lists, message in (({"valid": [1]}, "both valid= and test="), ({"labeled": [1]}, "held")):
        with pytest.raises(ValueError, match=message):
            Selection.from_rows(ROWS, **{"labeled": [0], "test": [1], **lists})


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ({"valid": 2, "test": 0, "label_by": "group"}, 1),
        ({"valid": 2, "label_by": "row", "groups": None}, 1),
        ({"test": 2}, 2),
        ({"valid": ["s3"]}, 2),
        ({"label_by": "row"}, 2),
    ],
)
def test_only_a_selection_that_needs_it_is_saved_as_version_2(options, version, tmp_path):
    chosen = select(SUBJECTS, **{"labeled": 3, "groups": "subject", **options})
    chosen.save(tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["version"] == version
    for again in (Selection.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(chosen))):
        assert (again, again.settings, again.groups) == (chosen, chosen.settings, chosen.groups)
        assert again.test.tolist() == chosen.test.tolist()


def test_a_file_of_version_2_opens_and_is_what_the_seed_still_gives(recorded, tmp_path):
    by_subject().save(tmp_path / "a.json")
    path = recorded / "formats" / "selection-v2.json"
    assert Selection.load(path) == by_subject()
    assert (tmp_path / "a.json").read_text() == path.read_text()


def test_a_published_list_gives_the_labeled_rows_beside_other_budgets(tmp_path):
    (path := tmp_path / "labeled.txt").write_text("5\n119\n7\n")
    assert select(ROWS, labeled=path) == Selection.from_rows(ROWS, path)
    chosen = semi_supervised(ROWS, labeled=str(path), valid=100, test=17).selection
    assert chosen.labeled.tolist() == chosen.pool.tolist() == [5, 7, 119]
    assert chosen.settings["labeled"] == "<list> labeled.txt"


def test_a_published_list_names_groups_unless_labels_go_by_row(tmp_path):
    (tmp_path / "groups.txt").write_text("s3\ns4\n")
    (tmp_path / "rows.json").write_text("[30, 41]")
    for name, label_by, count in (("groups.txt", "group", 20), ("rows.json", "row", 2)):
        options = {"labeled": tmp_path / name, "groups": "subject", "label_by": label_by}
        chosen = select(SUBJECTS, test=10, **options)
        assert (len(chosen.labeled), subjects(chosen.pool)) == (count, {"s3", "s4"})
        with pytest.raises(ValueError, match="labeled= and test= both have the group"):
            select(SUBJECTS, test=["s4"], **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "lists no rows"), ("0\n1\n", "lists row 1, which has no label"), (None, "Cannot read")],
)
def test_a_list_that_gives_no_labels_is_refused(text, message, tmp_path):
    if text is not None:
        (tmp_path / "a.txt").write_text(text)
    with pytest.raises((ValueError, OSError), match=message):
        select([0, -1, 1, 2], labeled=str(tmp_path / "a.txt"))


@pytest.mark.parametrize("option", ["selection", "labeled"])
def test_the_front_door_tests_on_a_saved_selections_rows(option, tmp_path):
    by_subject().save(tmp_path / "a.json")
    data = semi_supervised(SUBJECTS, **{option: tmp_path / "a.json"})
    assert rows_of(data.test, "features_labeled") == by_subject().test.tolist()
    assert sorted(rows_of(data.train)) == by_subject().pool.tolist()
    assert "20 rows in 2 groups, held out of the training split" in repr(data.report())
    assert sum(entry["test"] for entry in data.report().to_dict()["classes"]) == 20


def test_held_out_rows_take_the_place_of_the_files_test_split_and_refuse_a_second(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({f"{split}/{name}": ROWS[name] for split in ("train", "test") for name in ROWS})
    data = semi_supervised(tmp_path / "a.h5", labeled=3, test=0.1)
    assert rows_of(data.test, "features_labeled") == select(ROWS, labeled=3, test=12).test.tolist()
    with pytest.raises(ValueError, match="12 test rows, and test= gives a second test set"):
        semi_supervised(ROWS, selection=data.selection, test=ROWS)


@pytest.mark.parametrize("options", [{}, {"groups": "subject"}])
@pytest.mark.parametrize("groups", [["s1", "s2"], [3, 4]])
def test_a_list_of_groups_at_the_front_door_is_answered_with_the_call(groups, options):
    call = r"select\(dataset, labeled=\.\.\., valid=\.\.\., test=\.\.\., groups=\.\.\.\)"
    with pytest.raises(TypeError, match=call):
        semi_supervised(SUBJECTS, labeled=3, valid=2, test=groups, **options)


def test_a_state_notices_other_test_rows():
    first, second = (
        semi_supervised(ROWS, selection=Selection.from_rows(ROWS, [0], pool=[1], test=[row]))
        for row in (2, 3)
    )
    with pytest.warns(UserWarning, match="held-out rows have changed"):
        second.train.load_state_dict(first.train.state_dict())
