"""Experiments whose labels come from a label book."""

import json
import pickle

import h5py
import numpy as np
import pandas
import pytest
from PIL import Image

import streams
from streams import LabelBook, select, semi_supervised
from streams.transforms import ClassIndex, OneHot
from tests.helpers import plains
from tests.labels.books import ANIMALS, by_row, named, names, numbers

pytestmark = pytest.mark.filterwarnings("error")

HELD_OUT = [2, 3, 5, 12, 13, 15, 18, 19, 20, 24]  # Of r0 to r29, at valid=0.2.


@pytest.fixture
def book(tmp_path):
    return LabelBook(tmp_path / "labels.sqlite")


def pets(count):
    return [ANIMALS[n % 2] for n in range(count)]


def test_the_books_labels_lie_over_the_files(book):
    book.add({"r1": "cat", "r3": "dog"})
    data = semi_supervised(named(6, ["cat", "dog", "", "", "", ""]), labeled=book)
    assert by_row(data.train, "targets") == {0: "cat", 1: "cat", 3: "dog"}
    assert numbers(data.train, "unlabeled") == list(range(6))
    assert numbers(data.in_order("unlabeled")) == [2, 4, 5]


def test_labels_follow_their_names_through_new_rows_and_orders(book):
    book.add(names([2, 7]), ["dog", "cat"])
    for rows in (range(10), [20, 7, 3, 2, 11]):
        data = semi_supervised(named(rows), labeled=book)
        assert by_row(data.train, "targets") == {2: 0, 7: 1}
        assert data.classes.tolist() == ["dog", "cat"]


def test_base_is_a_budget_of_the_files_labels_and_adding_names_reveals_more(book):
    dataset = named(40, np.arange(40) % 4)
    four = select(dataset, labeled=4, seed=3).labeled.tolist()
    more = sorted(set(range(40)) - set(four))[:2]
    book.add(names(more))
    found = {
        base: by_row(semi_supervised(dataset, labeled=book.at(base=base), seed=3).train, "targets")
        for base in (0, 4, None)
    }
    assert found[0] == {row: row % 4 for row in more}
    assert found[4] == {row: row % 4 for row in four + more}
    assert len(found[None]) == 40


def test_revealing_a_row_without_a_label_is_refused(book):
    book.add(["r1"])
    with pytest.raises(ValueError, match="reveals the label of 'r1', but the data has none"):
        semi_supervised(named(3, [0, -1, 2]), labeled=book)


def test_masks_can_be_revealed_but_not_given(book):
    dataset = named(4, np.arange(4).repeat(6).reshape(4, 2, 3))
    book.add(["r2"])
    data = semi_supervised(dataset, labeled=book.at(base=0))
    assert by_row(data.train, "targets") == {2: [[2] * 3] * 2}
    book.add(["r1"], ["cat"])
    with pytest.raises(ValueError, match="one class, number or text"):
        semi_supervised(dataset, labeled=book)


FORMS = {
    "text": lambda: named(4, ["dog", "cat", "", ""]),
    "fixed text": lambda: named(4, np.array(["dog", "cat", "", ""])),
    "bytes": lambda: named(4, np.array([b"dog", b"cat", b"", b""])),
    "codes": lambda: named(4, np.array([1, 0, -1, -1], "int8"), ANIMALS),
    "padded codes": lambda: named(4, np.array([[1], [0], [-1], [-1]]), ANIMALS),
    "float codes": lambda: named(4, np.array([1, 0, np.nan, np.nan]), ANIMALS),
    "masked": lambda: named(4, np.ma.masked_array(np.uint8([1, 0, 0, 0]), [0, 0, 1, 1]), ANIMALS),
    "one-hot": lambda: named(4, np.float32([[0, 1], [1, 0], [0, 0], [0, 0]]), ANIMALS),
    "enum": lambda: named(
        4, np.array([7, 3, -1, -1], np.dtype("int8", metadata={"enum": {"cat": 3, "dog": 7}}))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_new_classes_follow_the_files_as_they_came(book, form):
    book.add(["r2"], ["zebra finch"])
    book.add(["r3"], ["ant"])
    book.guess(["r0"], [[0.25, 0.75]], classes=["ant", "cat"])
    test = named(3, ["ant", "dog", "zebra finch"], prefix="t") if form != "one-hot" else None
    data = semi_supervised(FORMS[form](), labeled=book, test=test, transform=ClassIndex())
    assert data.classes.tolist() == ["cat", "dog", "zebra finch", "ant"]
    assert by_row(data.train, "targets") == {0: 1, 1: 0, 2: 2, 3: 3}
    assert by_row(data.train, "guesses", "unlabeled")[0] == [0.75, 0, 0, 0.25]
    assert data.arrays()[1].tolist() == [1, 0, 2, 3]
    assert test is None or by_row(data.test, "targets") == {0: 3, 1: 1, 2: 2}
    assert [entry["name"] for entry in data.report().to_dict()["classes"]] == [*data.classes]


def test_numbers_are_the_names_of_bare_classes(book):
    book.add(names([2, 3]), [0, 300])
    dataset = named(4, np.int8([5, 1, -1, -1]))
    data = semi_supervised(dataset, labeled=book)
    assert data.classes.tolist() == [1, 5, 0, 300]
    assert by_row(data.train, "targets") == {0: 5, 1: 1, 2: 0, 3: 300}
    hot = by_row(semi_supervised(dataset, labeled=book, transform=OneHot()).train, "targets")
    assert hot[2] == [0, 0, 1, 0]


def test_a_class_that_the_file_names_keeps_its_place_before_its_first_label(book):
    dataset = named(3, [2, 0, -1], ["ant", "bee", "cat"])
    before = semi_supervised(dataset, labeled=book).classes.tolist()
    book.add(["r2"], ["Bee"])
    data = semi_supervised(dataset, labeled=book)
    assert before == data.classes.tolist() == ["ant", "bee", "cat"]
    assert by_row(data.train, "targets")[2] == 1


def test_codes_in_place_of_names_are_refused_until_they_are_corrected(book):
    dataset = named(3, [0, 1, -1], ["1", "2"])
    book.guess(["r2"], [[0.9, 0.1]], classes=[0, 1])
    with pytest.raises(ValueError, match="'0', which is the code of the dataset's class '1'"):
        semi_supervised(dataset, labeled=book)
    book.guess(["r2"], [[0.9, 0.1]], classes=["1", "2"])
    assert semi_supervised(dataset, labeled=book).classes.tolist() == ["1", "2"]


def test_of_several_columns_only_the_class_is_given(book):
    book.add(["r0"], [1])
    dataset = named(3, np.uint8([[7, 0], [8, 1], [9, 0]]))
    chosen = select(dataset, labeled=book, stratify=("targets", 1))
    found = by_row(semi_supervised(dataset, selection=chosen).train, "targets")
    assert found == {0: [-1, 1], 1: [8, 1], 2: [9, 0]}


@pytest.mark.parametrize("own", [None, [0.5, np.nan, np.nan], [4, -1, -1]])
def test_a_book_of_numbers(book, own):
    book.add(names([1, 2]), [-1.0, 2.25])
    data = semi_supervised(named(3, own), labeled=book)
    assert by_row(data.train, "targets") == {1: -1, 2: 2.25} | ({0: own[0]} if own else {})
    assert data.classes is None


def test_a_book_of_text(tmp_path):
    book = LabelBook(tmp_path / "b", holds="text")
    book.add(names([1, 2]), ["Turn left here", "turn left here"])
    data = semi_supervised(named(3, np.array(["go", "", ""])), labeled=book)
    assert by_row(data.train, "targets") == {0: "go", 1: "Turn left here", 2: "turn left here"}
    assert data.classes is None


def test_guesses_reach_the_pool_and_never_replace_a_label(book):
    book.add(["r0"], ["cat"])
    book.guess(names([0, 1, 2, 3]), [[0, 1], [0, 1], [0.5, 0.5], [1, 0]], classes=ANIMALS)
    book.guess(names([2, 3]), [[0.05, 0.95], [0, 0]], classes=ANIMALS)
    plain = semi_supervised(named(5), labeled=book)
    sure = np.float32([0.05, 0.95]).tolist()
    expected = {0: [0, 1], 1: [0, 1], 2: sure, 3: [0, 0], 4: [0, 0]}
    assert by_row(plain.train, "guesses", "unlabeled") == expected
    assert plain.train.spec["guesses_unlabeled"].dtype == np.float32
    assert by_row(plain.train, "targets") == {0: 0}
    assert "is_guess_labeled" not in plain.train.spec
    for options in ({}, {"cache": True}):
        data = semi_supervised(named(5), labeled=book.at(promote=0.95), **options)
        assert by_row(data.train, "targets") == {0: 0, 1: 1, 2: 1}
        assert by_row(data.train, "is_guess") == {0: False, 1: True, 2: True}
        assert by_row(data.train, "guesses") == {0: [1, 0], 1: [0, 1], 2: sure}
        assert by_row(data.train, "guesses", "unlabeled") == expected
    assert numbers(data.in_order("unlabeled")) == [3, 4]
    (mixed,) = data.mixed
    order = mixed["features"][:, 0].argsort()
    assert mixed["targets"][order].tolist() == [0, 1, 1, -1, -1]
    assert mixed["is_guess"][order].tolist() == [False, True, True, False, False]
    assert mixed["guesses"][order].tolist() == list(expected.values())


def test_a_promoted_guess_is_no_truth(book):
    book.guess(names(range(4)), [[0, 1]] * 4, classes=[0, 1])
    data = semi_supervised(named(4, [0, 0, 0, 1]), labeled=book.at(base=0, promote=0.9))
    assert by_row(data.train, "targets") == dict.fromkeys(range(4), 1)
    assert by_row(data.in_order(targets=True), "targets") == {0: 0, 1: 0, 2: 0, 3: 1}


def test_no_label_changes_sides_as_labels_and_rows_arrive(book):
    sides, generator = {}, np.random.default_rng(0)
    for turn in range(1, 6):
        rows = generator.permutation(200 * turn)
        book.add(names(rows[:60]), pets(60))
        data = semi_supervised(named(rows), labeled=book, valid=0.2, test=0.1, seed=turn)
        found = {name: numbers(getattr(data, name)) for name in ("valid", "test")}
        found["train"] = rows[data.selection.labeled].tolist()
        assert sum(map(len, found.values())) == len(book.labels())
        assert all(sides.setdefault(row, side) == side for side in found for row in found[side])
        assert not set(numbers(data.train, "unlabeled")) & {*found["valid"], *found["test"]}
    assert 0.13 < len(found["valid"]) / len(sides) < 0.27
    assert 0.05 < len(found["test"]) / len(sides) < 0.15


def test_the_books_seed_fixes_what_is_held_out(tmp_path):
    dataset = named(30, np.arange(30) % 2)
    held = [
        select(dataset, labeled=LabelBook(tmp_path / f"{n}", seed=n), valid=0.2) for n in (0, 1)
    ]
    assert held[0].valid.tolist() == HELD_OUT  # Another release must hold out the same.
    assert held[1].valid.tolist() != HELD_OUT


def test_a_row_that_would_be_held_out_is_never_promoted_and_no_guess_is_scored(book):
    dataset = named(30, np.arange(30) % 2)
    book.guess(names(range(30)), [[0, 1]] * 30, classes=[0, 1])
    data = semi_supervised(dataset, labeled=book.at(base=0, promote=0.9), valid=0.2)
    assert data.valid is None
    assert numbers(data.in_order("unlabeled")) == HELD_OUT
    book.add(names(HELD_OUT[:2]))
    data = semi_supervised(dataset, labeled=book.at(base=0, promote=0.9), valid=0.2)
    assert by_row(data.valid, "targets") == {row: row % 2 for row in HELD_OUT[:2]}


def test_groups_are_held_out_whole_by_their_names(book):
    book.add(names(range(0, 120, 2)), pets(60))
    held = []
    for rows in (np.arange(120), np.arange(160)[::-1]):
        dataset = named(rows, patient=[f"p{row // 4}" for row in rows])
        chosen = select(dataset, labeled=book, valid=0.3, groups="patient")
        data = semi_supervised(dataset, selection=chosen)
        held.append({row // 4 for row in numbers(data.valid)})
        assert held[-1].isdisjoint(row // 4 for row in numbers(data.train, "unlabeled"))
        assert chosen.groups["valid"] == len(held[-1]) > 3
    assert held[0] == held[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"valid": 5}, "valid= is a fraction"),
        ({"test": streams.per_class(1)}, "test= is a fraction"),
        ({"valid": 0.6, "test": 0.5}, "every label"),
        ({"unlabeled": 5}, "doesn't go with a label book"),
    ],
)
def test_budgets_that_would_move_rows_are_refused(book, options, message):
    with pytest.raises(ValueError, match=message):
        semi_supervised(named(9), labeled=book, **options)


@pytest.mark.parametrize(
    "options", [{}, {"transform": ClassIndex(), "labeled_sampling": "balanced"}]
)
def test_with_no_labels_yet_in_order_works_and_training_is_refused(book, options):
    data = semi_supervised(named(5), labeled=book.at(promote=0.9), valid=0.2, cache=True, **options)
    (batch,) = data.in_order("unlabeled")
    assert data.pool_dataset.names[batch["rows_unlabeled"]].tolist() == names(range(5))
    assert "version  0" in repr(data.report())
    for loader in (
        data.train,
        data.labels_only,
        data.mixed,
        pickle.loads(pickle.dumps(data.train)),
    ):
        for use in (list, lambda one: one.batch_at(0), lambda one: next(one.forever())):
            with pytest.raises(ValueError, match="nothing to train on yet"):
                use(loader)


def test_labels_on_a_second_pool_join_the_labeled_side_and_stay_in_the_pool(book):
    first, pool = named(2, [0, 1], ANIMALS), named(range(100, 106), prefix="p")
    book.add(["p101"], ["bird"])
    book.guess(["p102", "p103"], [[0, 1], [0.5, 0.5]], classes=ANIMALS)
    data = semi_supervised(first, unlabeled=pool, labeled=book.at(promote=0.9), with_rows=True)
    assert by_row(data.train, "targets") == {0: 0, 1: 1, 101: 2, 102: 1}
    assert by_row(data.train, "guesses")[102] == [0, 1, 0]
    assert by_row(data.train, "rows", "unlabeled") == {100 + n: n for n in range(6)}
    assert by_row(data.train, "guesses", "unlabeled")[103] == [0.5, 0.5, 0]
    assert data.dataset.names[by_row(data.train, "rows")[101]] == "p101"
    assert numbers(data.in_order("unlabeled")) == [100, 103, 104, 105]
    features, classes = data.arrays()
    assert features[:, 0].tolist() == [0, 1, 101, 102, 100, 103, 104, 105]
    assert classes.tolist() == [0, 1, 2, 1, -1, -1, -1, -1]
    (mixed,) = data.mixed
    assert mixed["features"][mixed["is_guess"]].tolist() == [[102]]
    assert not data.report().warnings


def test_held_out_labels_leave_a_second_pool(book):
    pool = named(30, np.arange(30) % 2, ["dog", "cat"])
    book.add(names(range(30)))
    first = named([100, 101], [0, 1], ANIMALS, prefix="f")
    data = semi_supervised(first, unlabeled=pool, labeled=book.at(base=0), valid=0.2)
    assert by_row(data.valid, "targets") == {row: 1 - row % 2 for row in HELD_OUT}
    assert numbers(data.train, "unlabeled") == numbers(data.train)
    assert numbers(data.train) == sorted(set(range(30)) - set(HELD_OUT))
    assert sorted(data.arrays()[0][:, 0]) == numbers(data.train)


def test_names_must_be_unique_over_the_dataset_and_the_pool(book):
    with pytest.raises(ValueError, match="'r1' names row 1 of the dataset and row 0 of the pool"):
        semi_supervised(named(2, [0, 1]), unlabeled=named([1, 5]), labeled=book)
    with pytest.raises(ValueError, match="'r4' names row 0 of the dataset and row 2 of the data"):
        select(named([4, 5, 4]), labeled=book)


def test_names_of_no_row_are_counted_and_a_book_of_none_else_is_refused(book):
    book.add(["r1", "gone"], ANIMALS)
    book.guess(["r2", "x", "y"], [[0, 1]] * 3, classes=ANIMALS)
    with pytest.warns(UserWarning, match="without 1 label .* 'gone', which names no row") as heard:
        report = semi_supervised(named(3), labeled=book.at(promote=0.9)).report()
    assert str(heard[0].message) in report.warnings
    facts = json.loads(json.dumps(report.to_dict()))["book"]
    assert (facts["version"], facts["labels_of_no_row"], facts["guesses_of_no_row"]) == (2, 1, 2)
    assert [(c["labels"], c["guesses"], c["promoted"]) for c in facts["classes"]] == [
        (1, 0, 0),
        (0, 1, 1),
    ]
    assert "1 label and 2 guessed, such as 'gone'" in repr(report)
    assert "book.at(2, promote=0.9)" in report._repr_html_()
    with pytest.raises(ValueError, match=r"None of the names .* 'gone'.* the rows are 'q0'"):
        semi_supervised(named(3, prefix="q"), labeled=book)


def test_a_name_that_a_spreadsheet_has_shortened_is_pointed_out(book):
    book.add(["001", "2"], ANIMALS)
    with pytest.warns(UserWarning, match="'2', which names no row, but is almost '002'"):
        semi_supervised(named(3, prefix="00"), labeled=book)


def arrays(rows):
    return {"features": np.array(rows, "float32")[:, None]}


def test_a_book_of_row_numbers_belongs_to_the_data_that_it_last_met_while_empty(book):
    semi_supervised(arrays(range(5)), labeled=book)
    semi_supervised(arrays([9, 8, 7, 6]), labeled=book)
    book.add(np.array([1, 3]), ANIMALS)
    assert numbers(semi_supervised(arrays([9, 8, 7, 6]), labeled=book).train) == [6, 8]
    with pytest.raises(ValueError, match="has numbered other rows"):
        semi_supervised(arrays(range(5)), labeled=book)


def test_numbered_rows_may_grow_at_the_end_but_not_move(book):
    book.add(np.array([1, 3]), ANIMALS)
    for count in (5, 8, 5):
        data = semi_supervised(arrays(range(count)), labeled=book)
        assert by_row(data.train, "targets") == {1: 0, 3: 1}
    for rows in ([1, 0, 2, 3, 4], range(4), [*range(5), 0, 0, 0]):
        with pytest.raises(ValueError, match="has numbered other rows"):
            semi_supervised(arrays(rows), labeled=book)


def test_a_second_pool_without_names_has_numbers_of_its_own(book):
    first = {"features": np.float32([[0], [1]]), "targets": [0, 1]}
    pool = {"features": np.float32([[10], [11]])}
    data = semi_supervised(first, unlabeled=pool, labeled=book)
    book.add(data.pool_dataset.names[[0]], [1])
    data = semi_supervised(first, unlabeled=pool, labeled=book)
    assert by_row(data.train, "targets") == {0: 0, 1: 1, 10: 1}
    book.add([0, 1], [1, 0])
    with pytest.warns(UserWarning, match="numbers count in the first dataset"):
        semi_supervised(first, unlabeled=pool, labeled=book)


def test_a_state_names_its_version_and_its_refusal_gives_the_call(book):
    book.add(names(range(6)), pets(6))
    book.guess(["r9"], [[0.4, 0.6]], classes=ANIMALS)

    def train(labeled):
        return semi_supervised(named(20), labeled=labeled, batch_size=4).train

    loader = train(book.at(promote=0.9))
    loader.seek(2)
    state, rest = json.loads(json.dumps(loader.state_dict())), plains(loader)
    assert state["book_version"] == 2
    changes = (
        lambda: book.guess(["r9"], [[0.3, 0.7]], classes=ANIMALS),
        lambda: book.add(["r0"], ["dog"]),
        lambda: book.add(["r12"], ["dog"]),
    )
    for change in changes:
        state_before = train(book.at(promote=0.9)).state_dict()
        change()
        with pytest.raises(
            ValueError, match=rf"labeled=book.at\({book.version - 1}, promote=0.9\)"
        ):
            train(book.at(promote=0.9)).load_state_dict(state_before)
    again = train(book.at(2, promote=0.9))
    again.load_state_dict(state)
    assert plains(again) == rest


def test_labels_of_other_data_do_not_stop_a_resume(book):
    book.add(["r1"], ["cat"])
    state = semi_supervised(named(4), labeled=book).train.state_dict()
    book.add(["elsewhere"], ["cat"])
    with pytest.warns(UserWarning, match="names no row"):
        loader = semi_supervised(named(4), labeled=book).train
    loader.load_state_dict(state | {"step": 3, "epoch": 3})
    assert loader.step == 3


def test_an_experiment_is_fixed_and_pickles_without_its_book(book):
    book.add(names(range(4)), pets(4))
    book.guess(["p7"], [[0, 1]], classes=ANIMALS)
    options = {"unlabeled": named(9, prefix="p"), "batch_size": 4}
    data = semi_supervised(named(12), labeled=book.at(promote=0.9), **options)
    forked = semi_supervised(
        named(12), labeled=book.at(promote=0.9), workers=2, processes=True, **options
    )
    pickled, expected = pickle.dumps(data), plains(data.train)
    book.path.unlink()
    copy = pickle.loads(pickled)
    assert b"streams.selection" not in pickled
    assert plains(copy.train) == plains(forked.train) == expected
    assert copy.train.state_dict() == data.train.state_dict()
    assert copy.report().to_dict()["book"]["promoted"] == 1
    assert numbers(copy.in_order("unlabeled")) == [0, 1, 2, 3, 4, 5, 6, 8]


def test_a_books_selection_is_checked_and_points_to_the_book_for_changes(book, tmp_path):
    book.add(["r1"], [1])
    chosen = select(named(4, [0, 0, 1, 9]), labeled=book, no_label=9)
    data = semi_supervised(named(4, [0, 0, 1, 9]), selection=chosen)
    assert by_row(data.train, "targets") == {0: 0, 1: 1, 2: 1}
    assert (
        data.selection
        == chosen
        == semi_supervised(data.dataset, selection=data.selection).selection
    )
    with pytest.raises(ValueError, match="made for other rows"):
        chosen.check(named([1, 0, 2, 3], [0, 0, 1, 9]))
    with pytest.raises(ValueError, match="made for other labels"):
        chosen.check(named(4, [1, 0, 1, 9]))
    with pytest.raises(ValueError, match=r"labeled=LabelBook\(.*\).at\(1\)"):
        chosen.save(tmp_path / "s.json")
    with pytest.raises(ValueError, match=r"book\.add"):
        chosen.with_labels([3], [1])


def test_in_order_of_the_unlabeled_needs_no_book():
    data = semi_supervised(named(6, [0, 1] * 3), labeled=2)
    assert numbers(data.in_order("unlabeled")) == sorted({*range(6)} - {*data.selection.labeled})
    with pytest.raises(ValueError, match='Pass "unlabeled"'):
        data.in_order("pool")


@pytest.mark.parametrize("classes", [None, ["dog", "cat"]])
def test_test_data_is_matched_by_name_from_before_the_first_label(tmp_path, classes):
    book, test = LabelBook(tmp_path / "b", classes=classes), named(2, [0, 1], ANIMALS, prefix="t")
    semi_supervised(named(4), labeled=book, test=test, transform=ClassIndex())
    book.add(["r0"], ["dog"])
    data = semi_supervised(named(4), labeled=book, test=test)
    assert by_row(data.train, "targets") == {0: 0}
    assert by_row(data.test, "targets") == {0: 1, 1: 0}
    with pytest.warns(UserWarning, match="the test data has numbers without names"):
        semi_supervised(named(4), labeled=book, test=named(2, [0, 1], prefix="t"))


def test_many_classes_with_a_label_each_are_still_classes(book):
    book.add(["r30"], [30])
    data = semi_supervised(named(40, [*range(30), *[-1] * 10]), labeled=book)
    assert data.classes.tolist() == list(range(31))


@pytest.mark.parametrize("kind", ["csv", "parquet", "hdf5", "folder"])
def test_files_that_arrive_keep_their_labels(book, tmp_path, kind):
    def write(number, labels):
        ids, path = [f"{number}-{n}" for n in range(3)], tmp_path / f"part{number}.{kind}"
        values = [10 * number + n for n in range(3)]
        frame = pandas.DataFrame({"id": ids, "size": np.float32(values), "label": labels})
        if kind == "hdf5":
            with h5py.File(path, "w") as file:
                file.update(
                    id=ids, features=frame[["size"]], targets=frame.label.fillna("").tolist()
                )
        elif kind == "folder":
            for name, value, label in zip(ids, values, labels, strict=True):
                (folder := tmp_path / "images" / (label or "unlabeled")).mkdir(
                    exist_ok=True, parents=True
                )
                Image.new("L", (2, 2), value).save(folder / f"{name}.png")
        else:
            getattr(frame, f"to_{kind}")(path, index=False)

    def opened():
        if kind == "folder":
            return streams.open_dataset(tmp_path / "images")
        return streams.open_dataset(tmp_path / f"part*.{kind}", names="id")

    write(2, ["dog", "cat", None])
    book.add([name for name in opened().names if "2-2" in name], ["ant"])
    write(1, [None, None, "bee"])
    data = semi_supervised(opened(), labeled=book, transform=ClassIndex(), batch_size=4)
    (batch, *_) = data.train
    values = [int(row.flat[0]) for row in batch["features_labeled"]]
    found = dict(zip(values, data.classes[batch["targets_labeled"]], strict=True))
    assert found == {20: "dog", 21: "cat", 22: "ant", 12: "bee"}
    assert data.classes[-1] == "ant"


@pytest.mark.parametrize("labels", [0, 1])
def test_a_promoted_row_shows_no_hidden_truth(book, labels):
    rows = {"features": np.float32([[0], [1]]), "targets": [0, 1], "kind": [7, 8]}
    sources = {"features": "features", "targets": "targets", "kind": streams.Source(hidden=True)}
    book.add(range(labels))
    book.guess([0, 1], [[0, 1]] * 2, classes=[0, 1])
    data = semi_supervised(rows, sources=sources, labeled=book.at(base=0, promote=0.9))
    assert by_row(data.train, "kind") == {0: 7 if labels else -1, 1: -1}


def test_the_path_of_a_book_stands_for_its_newest_version(book):
    book.add(["r1"], ["cat"])
    assert numbers(semi_supervised(named(3), labeled=str(book.path)).train) == [1]
