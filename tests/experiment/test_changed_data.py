"""Selections and label books on data that has changed since, and lists that pandas labels."""

import gc
import pickle
import weakref

import anndata
import numpy as np
import pandas as pd
import pytest
import soundfile

from streams import LabelBook, Selection, open_dataset, select, semi_supervised, windows

pytestmark = pytest.mark.filterwarnings("error")

SOURCES = {"features": ["dose"], "targets": "label", "patient": "patient"}
VISITS = pd.DataFrame(
    {
        "id": [f"v{row}" for row in range(60)],
        "dose": np.random.default_rng(0).random(60),
        "patient": [f"p{row // 3:02}" for row in range(60)],
        "label": ["ill"] * 30 + ["well"] * 30,
    }
)
SORTED = VISITS.sort_values(["label", "dose"], ignore_index=True)  # The labels stay as they were.


def visits(frame, names="id"):
    return open_dataset(frame, sources=SOURCES, names=names)


def test_a_saved_selection_warns_where_named_rows_have_moved(tmp_path):
    select(visits(VISITS), labeled=4).with_labels([7]).save(path := tmp_path / "a.json")
    Selection.load(path).with_labels([8]).save(path)
    assert "v0" not in path.read_text()
    with pytest.warns(UserWarning, match="other names or another order"):
        data = semi_supervised(visits(SORTED), selection=path)
    assert "other names or another order" in data.report().warnings[0]


@pytest.mark.parametrize(
    ("frame", "names"),
    [(VISITS.assign(dose=1.0), "id"), (VISITS, None), (VISITS.assign(id=VISITS.id + ".png"), "id")],
)
def test_a_saved_selection_takes_other_features_and_another_way_of_naming(frame, names, tmp_path):
    chosen = select(visits(VISITS), labeled=4, valid=4, groups="patient")
    chosen.save(path := tmp_path / "a.json")
    assert semi_supervised(visits(frame, names), selection=path).selection == chosen


def test_a_saved_selection_warns_where_its_groups_are_on_both_sides(tmp_path):
    select(visits(VISITS, None), labeled=4, valid=4, groups="patient").save(tmp_path / "a.json")
    with pytest.warns(UserWarning, match="kept the groups of 'patient' apart"):
        semi_supervised(visits(SORTED, None), selection=tmp_path / "a.json")


def recordings(values):
    return windows({"features": [np.full((8, 3), value, "f4") for value in values]}, 4)


def cells_in_a_list(values):
    obs = pd.DataFrame(index=["AC-1", "AG-1"])
    return open_dataset([anndata.AnnData(np.full((2, 2), value, "f4"), obs) for value in values])


def counted_cells(values):
    return open_dataset(anndata.AnnData(np.array(values, "f4").repeat(2)[:, None]))


@pytest.mark.parametrize("make", [recordings, cells_in_a_list, counted_cells])
def test_a_book_warns_where_names_only_count_and_the_rows_have_moved(make, tmp_path):
    book, first = LabelBook(tmp_path / "a.sqlite"), make([1, 2])
    book.add([first.names[0], first.names[2]], ["one", "two"])
    for data in (first, make([1, 2, 3])):
        assert select(data, labeled=book).labeled.tolist() == [0, 2]
    for _ in range(2):
        with pytest.warns(UserWarning, match="only tell each row's place"):
            select(make([3, 1, 2]), labeled=book)


def test_ids_that_count_from_0_may_get_other_features(tmp_path):
    book, frame = LabelBook(tmp_path / "a.sqlite"), VISITS.assign(id=range(60), label=None)
    book.add(["0", "2"], ["ill", "well"])
    for own in (frame, frame.assign(dose=1.0)):
        assert select(visits(own), labeled=book).labeled.tolist() == [0, 2]


def test_a_books_held_out_recordings_stay_so_as_others_arrive(tmp_path):
    def record(number):
        soundfile.write(folder / f"r{number:02}.wav", np.zeros(400), 8000)

    def held_out():
        cut = windows(folder, 100)
        return set(cut.names[select(cut, labeled=book, valid=0.3, groups="parent").valid])

    (folder := tmp_path / "sounds").mkdir()
    for number in range(10, 30):
        record(number)
    book = LabelBook(tmp_path / "a.sqlite")
    book.add(windows(folder, 100).names, ["a", "b"] * 40)
    before = held_out()
    record(1)
    assert held_out() == before and len(before) % 4 == 0 < len(before)


def test_parents_of_windows_that_were_joined_warn():
    parts = [windows({"features": np.ones((4, 8, 3)), "targets": [0, 1] * 2}, 4) for _ in "ab"]
    with pytest.warns(UserWarning, match="numbers its 'parent' from 0"):
        chosen = select(joined := open_dataset(parts), labeled=2, groups="parent")
    assert "'parent' from 0" in semi_supervised(joined, selection=chosen).report().warnings[0]


def test_groups_whose_index_has_the_rows_in_another_order_warn():
    shuffled = VISITS.sample(frac=1, random_state=0)
    options = {"labeled": None, "valid": 2, "stratify": None}
    with pytest.warns(UserWarning, match="index of groups= names the dataset's rows in another"):
        select(visits(shuffled, None), groups=VISITS.patient, **options)
    for groups in (shuffled.patient, shuffled.patient.to_numpy()):
        assert select(visits(shuffled, None), groups=groups, **options).groups["valid"] == 2


@pytest.mark.parametrize("kind", ["index", "npy", "json", "txt"])
def test_ints_that_may_be_ids_warn(kind, tmp_path):
    dataset, ids = visits(VISITS.assign(id=range(1, 61))), [3, 40]
    np.save(tmp_path / "a.npy", ids)
    np.savetxt(tmp_path / "a.txt", ids)
    (tmp_path / "a.json").write_text(str(ids))
    with pytest.warns(UserWarning, match="count as row numbers"):
        Selection.from_rows(dataset, pd.Index(ids) if kind == "index" else tmp_path / f"a.{kind}")
    assert Selection.from_rows(dataset, ids).labeled.tolist() == ids


@pytest.mark.parametrize("names", [pd.Series(["p", "q"], ["p", "q"]), ["p", "q"]])
def test_a_book_refuses_values_whose_index_has_another_order(names, tmp_path):
    book, targets = LabelBook(tmp_path / "a.sqlite"), pd.Series(["Q", "P"], ["q", "p"])
    with pytest.raises(ValueError, match=r"index of targets .* another order"):
        book.add(names, targets)
    with pytest.raises(ValueError, match=r"index of probabilities .* another order"):
        book.guess(names, pd.DataFrame(np.eye(2), targets.index), classes=["P", "Q"])
    book.add(names, targets.sort_index())
    assert book.labels() == {"p": "P", "q": "Q"}


@pytest.mark.parametrize(
    ("columns", "guess"), [(["dog", "cat"], "dog"), (["p0", "p1"], "cat"), (None, "cat")]
)
def test_a_frame_of_guesses_goes_by_its_columns_where_they_are_the_classes(
    columns, guess, tmp_path
):
    book = LabelBook(tmp_path / "a.sqlite")
    book.guess(["a"], pd.DataFrame([[0.75, 0.25]], columns=columns), classes=["cat", "dog"])
    book.export(tmp_path / "a.csv", guesses=True)
    assert pd.read_csv(tmp_path / "a.csv").guess.tolist() == [guess]


@pytest.mark.parametrize("kind", [int, str])
def test_columns_of_guesses_that_count_are_class_indices(kind, tmp_path):
    book, classes = LabelBook(tmp_path / "a.sqlite"), sorted(map(str, range(12)))
    guesses = pd.DataFrame(np.eye(12)[[2]], columns=np.arange(12).astype(kind))
    book.guess(["a"], guesses, classes=classes)
    book.export(tmp_path / "a.csv", guesses=True)
    assert pd.read_csv(tmp_path / "a.csv").guess.tolist() == [10]


def test_a_sorted_sheet_of_row_numbers_is_taken(tmp_path):
    sheet = pd.DataFrame({"row": [2, 0, 1], "label": list("cab")}).sort_values("row")
    (book := LabelBook(tmp_path / "a.sqlite")).add(sheet.row.to_numpy(), sheet.label)
    assert book.labels() == {"0": "a", "1": "b", "2": "c"}


@pytest.mark.parametrize("limit", [0, 100])
def test_a_selection_needs_neither_its_dataset_nor_its_file(limit, tmp_path, monkeypatch):
    monkeypatch.setattr("streams.selection.selection.HASHED_AT_ONCE", limit)
    VISITS.to_parquet(path := tmp_path / "a.parquet")
    select(dataset := visits(path), labeled=4).save(saved := tmp_path / "a.json")
    assert "row_names" in saved.read_text()
    chosen = select(dataset := visits(path), labeled=4)
    path.unlink()
    chosen.save(saved)
    alive = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert alive() is None
    pickle.loads(pickle.dumps(chosen)).save(saved)
    assert ("row_names" in saved.read_text()) == bool(limit)


def test_a_book_takes_another_stride_and_a_new_pool_that_it_has_no_entry_for(tmp_path):
    rows = {"features": np.random.default_rng(0).random((2, 16, 3))}
    (book := LabelBook(tmp_path / "a.sqlite")).add(["0[0:4]", "1[0:4]"], ["a", "b"])
    for stride in (4, 2, 4):
        assert len(select(windows(rows, 4, stride), labeled=book).labeled) == 2
    named = open_dataset({"features": np.ones((2, 1), "f4"), "id": ["p", "q"]}, names="id")
    (book := LabelBook(tmp_path / "b.sqlite")).add(["p", "q"], ["a", "b"])
    for values in ([1, 2], [3, 4]):
        assert len(select(named, labeled=book, unlabeled=counted_cells(values)).labeled) == 2
