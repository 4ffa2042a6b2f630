import json
import pickle

import h5py
import numpy as np
import pytest

from streams import ArrayDataset, open_dataset, semi_supervised
from streams.errors import NeedsOption
from streams.selection import Selection, select
from streams.selection.file import _FIELDS, _checksum
from streams.selection.selection import doubts_of, for_second_pool

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
CODES = np.arange(60) % 3


def with_rows(values, rows, value):
    values = np.array(values)
    values[rows] = value
    return values


MASKS = RANDOM.integers(4, size=(60, 4, 4)).astype(np.uint8)
TAGS = [np.array([-100, *RANDOM.integers(5, size=n % 4 + 1)]) for n in range(60)]


@pytest.mark.parametrize(
    ("targets", "value"),
    [
        (with_rows(RANDOM.normal(size=60), [4, 9], -999), -999),
        (with_rows(RANDOM.lognormal(12, size=60), [4], -999), -999),
        (with_rows(RANDOM.normal(size=60), [4], 9999), 9999),
        (with_rows(RANDOM.normal(size=(60, 3)), (4, 1), -9999), -9999),
        (with_rows(np.arange(60) % 9 + 20, [4], -999), -999),
        (with_rows(MASKS, [4], 255), 255),
        (with_rows(MASKS * 0, [4], 255), 255),
        ([np.full(3, -100) if n == 4 else row for n, row in enumerate(TAGS)], -100),
    ],
)
def test_a_marker_that_counts_as_a_label_warns(targets, value, tmp_path):
    with pytest.warns(UserWarning, match=f"row 4 on.*no_label={value}") as caught:
        chosen = select(targets, labeled=5, stratify=None)
    assert doubts_of(chosen) == (str(caught[0].message),)
    assert doubts_of(pickle.loads(pickle.dumps(chosen))) == doubts_of(chosen)
    chosen.check(targets)
    chosen.save(tmp_path / "chosen.json")
    loaded = Selection.load(tmp_path / "chosen.json")
    with pytest.warns(UserWarning, match="counts as a label"):
        loaded.check(targets)
    assert doubts_of(loaded) == doubts_of(chosen)
    for settled in (value, None):
        select(targets, labeled=5, stratify=None, no_label=settled)
    Selection.from_rows(targets, [0, 1])


@pytest.mark.parametrize(
    "targets",
    [
        np.arange(1000) * 1.0,
        with_rows(RANDOM.normal(0, 2000, size=60), [4], -999),
        with_rows(MASKS, (slice(None), 0), 255),
        with_rows((MASKS > 1) * 255, [4], 255),
        TAGS,
        np.arange(600) % 200 * 2 - 100,
        -RANDOM.random((60, 3)),
        RANDOM.random((60, 3)) + 300,
    ],
)
def test_the_same_values_among_their_like_do_not(targets):
    select(targets, labeled=5, stratify=None)


@pytest.mark.parametrize("ragged", [False, True])
def test_a_tag_with_no_labeled_row_warns_until_it_has_one(ragged):
    tags = np.zeros((60, 4), int)
    tags[:, 0], tags[::2, 1], tags[::3, 2], tags[59, 3] = 1, 1, 1, 1
    targets = [np.flatnonzero(row) for row in tags] if ragged else tags
    options = {"stratify": "multilabel"} if ragged else {}
    with pytest.warns(UserWarning, match="No labeled row has the tag 3,"):
        chosen = Selection.from_rows(targets, [0, 1], **options)
    for grown in (chosen.with_labels([59]), chosen.with_labels([5], [targets[59]])):
        grown.check(targets)
        assert not doubts_of(grown)
    select(targets, labeled=4, stratify="multilabel")


SENTENCES = [f"this is sentence {n}" for n in range(60)]


def test_sentences_as_classes_warn():
    with pytest.warns(UserWarning, match="first in the alphabet.*stratify=None"):
        select(SENTENCES, labeled=10)
    select(SENTENCES * 3, labeled=10)


@pytest.mark.parametrize("form", [list, np.array, lambda texts: np.array(texts, "S"), "file"])
def test_a_random_choice_takes_a_new_sentence(form, tmp_path):
    if form == "file":
        with h5py.File(tmp_path / "texts.h5", "w") as file:
            file["features"], file["targets"] = np.zeros((60, 2)), SENTENCES
        rows = open_dataset(tmp_path / "texts.h5")
    else:
        rows = ArrayDataset({"features": np.zeros((60, 2)), "targets": form(SENTENCES)})
    new = "a new one, and longer than any that the café has stored"
    select(rows, labeled=10, stratify=None).with_labels([3], [new]).save(tmp_path / "grown.json")
    data = semi_supervised(rows, selection=tmp_path / "grown.json", batch_size=11)
    found = data.train.batch_at(0)["targets_labeled"].tolist()
    assert new in found or new.encode() in found
    assert len(set(map(type, found))) == 1


def test_sentences_keep_their_fingerprint():
    assert Selection.from_rows(SENTENCES, [1], stratify=None) == Selection.from_rows(SENTENCES, [1])


def folders(tmp_path, names):
    kind = h5py.enum_dtype({name: code for code, name in enumerate(names)}, "i1")
    return {"targets": CODES.astype(kind)}


@pytest.mark.parametrize("names", [("1", "2", "3"), ("01", "02", "03")])
@pytest.mark.parametrize(
    "choose",
    [
        lambda rows, key: select(rows, labeled={key: 2}),
        lambda rows, key: select(rows, labeled=3, valid={key: 2}),
        lambda rows, key: select(rows, labeled=2, classes=[key]),
        lambda rows, key: select(rows, labeled=2, no_label=key),
        lambda rows, key: select(rows, labeled=3).with_labels([5], np.array([key])),
    ],
)
def test_a_number_that_is_a_code_and_another_classs_name_warns(tmp_path, choose, names):
    rows = folders(tmp_path, names)
    with pytest.warns(UserWarning, match=f"as text: '{names[0]}', or '{names[1]}'"):
        chosen = choose(rows, 1)
    assert chosen == choose(rows, names[1]) != choose(rows, names[0])
    assert len(doubts_of(chosen)) == 1
    chosen.save(tmp_path / "chosen.json")
    Selection.load(tmp_path / "chosen.json")
    choose(folders(tmp_path, ("0", "1", "2")), 1)


def test_a_marker_that_is_only_a_name_warns(tmp_path):
    with pytest.warns(UserWarning, match="code of no class.*'99'"):
        select(folders(tmp_path, ("0", "1", "99")), labeled=3, no_label=99)


def test_a_second_pools_row_numbers_warn():
    plain, rows = select(CODES, labeled=3), np.arange(30)
    marked = for_second_pool(plain)
    assert marked == plain
    unrelated = rows // 10
    for chosen in (marked, marked.with_labels([40]), pickle.loads(pickle.dumps(marked))):
        with pytest.warns(UserWarning, match="counts rows in the first dataset"):
            grown = chosen.with_labels(rows, unrelated)
        assert len(doubts_of(for_second_pool(grown))) == 1
    with pytest.warns(UserWarning, match="counts rows in the first dataset"):
        for_second_pool(plain.with_labels(rows, unrelated))
    for_second_pool(marked, has_one=False).with_labels(rows, unrelated)


def test_growing_the_first_dataset_beside_a_second_pool_is_silent():
    marked = for_second_pool(select(with_rows(CODES, [50, 51], -1), labeled=3))
    marked.with_labels(range(30))
    marked.with_labels(range(30), with_rows(CODES[:30], [1, 2, 4], 0))
    with pytest.warns(UserWarning, match="first dataset"):  # Nothing shows whose rows these are.
        marked.with_labels([50, 51], [0, 0])


SCANS = {"targets": np.where(np.arange(60) % 5, CODES, -1), "patient": np.arange(60) // 5}


def without_set_aside(path):
    document = json.loads(path.read_text())
    del document["dataset"]["set_aside"]
    document["checksum"] = _checksum({field: document[field] for field in _FIELDS})
    path.write_text(json.dumps(document))
    return Selection.load(path)


@pytest.mark.parametrize("pool", [None, 4])
def test_a_held_out_patients_unlabeled_rows_cannot_be_labeled(pool, tmp_path):
    chosen = select(SCANS, labeled=2, unlabeled=pool, valid=2, groups="patient")
    row, free = chosen.valid[0] - 1, np.setdiff1d(np.arange(0, 60, 5), chosen.valid - 1)
    grown = chosen.with_labels(free, [0] * len(free))
    grown.save(tmp_path / "grown.json")
    loaded = Selection.load(tmp_path / "grown.json")
    for selection in (chosen, grown, loaded, pickle.loads(pickle.dumps(grown))):
        with pytest.raises(ValueError, match=f"Row {row} .* its group is held out"):
            selection.with_labels([row], [0])
    older = without_set_aside(tmp_path / "grown.json")
    assert older == grown
    with pytest.raises(ValueError, match="its group is held out"):
        older.with_labels([row], [0]).check(SCANS)


@pytest.mark.parametrize(
    ("count", "rows", "classes"), [(20, 40, True), (21, 62, False), (21, 63, True)]
)
def test_over_twenty_whole_numbers_with_under_three_rows_each_are_measurements(
    count, rows, classes
):
    labels = np.arange(rows) % count
    assert (select(labels, labeled=None).labels(labels).indices is not None) == classes


def test_advice_carries_its_option():
    with pytest.raises(NeedsOption) as caught:
        select(CODES, labeled=1.0)
    assert "<labeled> for all rows" in caught.value.worded(lambda option: f"<{option.name}>")


def test_the_report_repeats_a_selections_warning():
    rows = {"features": np.zeros((60, 2)), "targets": with_rows(MASKS, [4], 255)}
    with pytest.warns(UserWarning, match="no_label=255") as caught:
        data = semi_supervised(rows)
    assert data.report().warnings.count(str(caught[0].message)) == 1


def test_a_fresh_selection_has_the_files_own_labels_to_score_guesses_by():
    rows, wrong = {"features": np.zeros((60, 2)), "targets": CODES}, (CODES + 1) % 3
    data = semi_supervised(rows, selection=select(rows, labeled=3).with_labels(range(60), wrong))
    truth = select(data.dataset, labeled=None).labels(data.dataset).indices
    assert not (truth == wrong).any()
