import json
import pickle

import numpy as np
import pytest

from streams import semi_supervised
from streams.selection import Selection, per_class, select

PETS = np.array(["cat", "dog", "eel", "?"])[np.arange(300) % 4]


def pets_selection():
    chosen = select(PETS, labeled=per_class(2), valid=12, unlabeled=200, no_label="?", seed=5)
    return chosen.with_labels([3, 7], ["dog", "eel"])


@pytest.fixture
def saved(tmp_path):
    pets_selection().save(tmp_path / "pets.json")
    return tmp_path / "pets.json"


def assert_same(found, expected):
    for part in ("labeled", "pool", "valid"):
        assert getattr(found, part).tolist() == getattr(expected, part).tolist()
        assert not getattr(found, part).flags.writeable
    assert (found, found.settings, found.groups) == (expected, expected.settings, expected.groups)


def test_a_selection_survives_a_file_and_a_pickle(saved):
    assert_same(Selection.load(saved), pets_selection())
    assert_same(pickle.loads(pickle.dumps(pets_selection())), pets_selection())


def test_a_file_of_version_1_opens_and_is_what_the_seed_still_gives(recorded):
    loaded = Selection.load(recorded / "formats" / "selection-v1.json")
    assert_same(loaded, pets_selection())
    assert loaded.apply(PETS).read([3, 7, 11])["targets"].tolist() == ["dog", "eel", "?"]


def test_the_file_of_a_large_dataset_is_small(tmp_path):
    select(np.arange(1_000_000) % 10, labeled=100).save(tmp_path / "large.json")
    assert (tmp_path / "large.json").stat().st_size < 3000
    assert len(Selection.load(tmp_path / "large.json").pool) == 1_000_000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_survives_reformatting(saved, encoding):
    text = json.dumps(json.loads(saved.read_text(), parse_int=float), indent=4, sort_keys=True)
    saved.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert_same(Selection.load(saved), pets_selection())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:400], "damaged.*not whole JSON"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"labeled": [', '"labeled": [0, '), "damaged.*checksum"),
        (lambda text: text.replace('"seed": 5', '"seed": 6'), "damaged.*checksum"),
        (lambda text: text.replace('"targets"', '"target"'), "damaged.*no 'targets'"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3.*Upgrade"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "damaged.*no 'test'"),
        (lambda text: "[1, 2, 3]", "not a saved selection.*from_rows"),
        (lambda text: "[" * 100_000, "not a saved selection"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(saved, change, message):
    saved.write_text(change(saved.read_text()))
    with pytest.raises(ValueError, match=message):
        Selection.load(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Cannot read a selection from .*gone\.json"):
        Selection.load(tmp_path / "gone.json")


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (np.roll(PETS, 1), "other labels.*another order"),
        (PETS[:299], "300 rows, but this one has 299"),
        (np.arange(300) / 7, "other labels"),
    ],
)
def test_other_data_is_refused(saved, targets, message):
    with pytest.raises(ValueError, match=message):
        semi_supervised({"features": np.arange(len(targets)), "targets": targets}, selection=saved)


def test_the_same_labels_in_another_form_are_accepted(saved):
    rows = {"features": np.arange(300), "targets": PETS.astype("S8")[:, None]}
    assert semi_supervised(rows, selection=saved).selection == pets_selection()


def test_values_that_are_not_classes_are_checked_too():
    values = np.arange(50) / 7
    chosen = select(values, labeled=5, stratify="quantile")
    chosen.check(values.astype(np.float32)[:, None])
    with pytest.raises(ValueError, match="other labels"):
        chosen.check(values[::-1])


def test_a_fingerprint_follows_the_rows_and_not_the_settings():
    labels = np.arange(100) % 10
    assert select(labels, labeled=20) == select(labels, labeled=per_class(2))
    assert select(labels, labeled=20) != select(labels, labeled=20, seed=1)
    assert select(labels, labeled=20) != select(labels, labeled=20, unlabeled=99)


def test_a_state_is_refused_under_another_selection():
    rows = {"features": np.arange(100), "targets": np.arange(100) % 10}
    first, second = (
        semi_supervised(rows, selection=select(rows, labeled=20, seed=n)).train for n in (0, 1)
    )
    with pytest.raises(ValueError, match="selection"):
        second.load_state_dict(first.state_dict())
