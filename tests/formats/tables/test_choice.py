"""Which columns make each source, and what is said of tables that leave that in doubt."""

import re

import numpy as np
import pandas as pd
import pytest

import streams
from streams import Source, open_dataset

pytestmark = pytest.mark.filterwarnings("error")
ROWS = np.arange(60)
REVIEWS = [f"the film number {n} was quite good" for n in ROWS]


def frame(*numbers, **others):
    return pd.DataFrame({**dict.fromkeys(numbers, ROWS % 3), **others})


def advised(message):
    """The option `sources` as a user would paste it from `message`."""
    return eval(re.search(r"sources=(\{.*?\})", str(message))[1])


def columns(dataset):
    return {source: spec.columns for source, spec in dataset.spec.items()}


@pytest.mark.parametrize("name", ["label", "Label", " target ", "labels", "y"])
def test_the_labels_are_found_by_a_usual_name(name):
    assert columns(open_dataset(frame("a", name, "b"))) == {"features": ("a", "b"), "targets": ()}


@pytest.mark.parametrize("others", [[], ["idx"], ["id", "label_text"], ["Unnamed: 0"]])
def test_one_column_of_text_is_the_features(others):
    dataset = open_dataset(frame("label", *others, sentence=REVIEWS))
    assert dataset.sources == ("features", "targets")
    assert dataset.read([7])["features"].tolist() == [REVIEWS[7]]


def test_a_column_with_a_usual_name_is_the_features_beside_any_others():
    dataset = open_dataset(frame("label", "weight", features=[[n, n] for n in ROWS]))
    assert dataset.spec["features"].shape == (2,)


def test_a_table_of_nothing_but_categories_has_no_features():
    data = streams.semi_supervised(frame("label", cap=["a", "b"] * 30, odor="c"), labeled=6)
    assert set(next(iter(data.train))) == {
        "categories_labeled",
        "categories_unlabeled",
        "targets_labeled",
    }


def test_the_rest_is_every_column_that_is_not_named_elsewhere():
    sources = {"features": ..., "targets": "c", "pair": ["d", "a"]}
    dataset = open_dataset(frame(*"abcdef"), sources=sources, names="e")
    assert columns(dataset) == {"features": ("b", "f"), "targets": (), "pair": ("d", "a")}


@pytest.mark.parametrize("sources", [{"features": ...}, ["features"]])
def test_labels_that_nobody_asks_for_are_still_no_features(sources):
    assert columns(open_dataset(frame("a", "b", "label"), sources=sources)) == {
        "features": ("a", "b")
    }


def test_a_dataset_opens_again_by_the_names_of_its_sources():
    table = frame("a", "label", b="text")
    assert open_dataset(table, sources=open_dataset(table).sources).spec == open_dataset(table).spec


def test_the_categories_can_be_asked_for_alone():
    assert columns(open_dataset(frame("a", "label", b="x"), sources="categories")) == {
        "categories": ("b",)
    }
    with pytest.raises(KeyError, match="no column 'categories'"):
        open_dataset(frame("a", "b"), sources=["features", "categories"])


def test_two_columns_of_labels_are_refused_with_the_call_that_settles_it():
    table = frame("x", "y", "z", "label")
    with pytest.raises(ValueError, match="could be the labels: 'y', 'label'") as refusal:
        open_dataset(table)
    dataset = open_dataset(table, sources=advised(refusal.value))
    assert dataset.spec["features"].columns == ("x", "y", "z")


def test_a_coordinate_called_x_is_not_taken_for_all_the_features():
    with pytest.raises(ValueError, match=r"column 'x'.*beside 'carat', 'z', 'price'.*'COLUMN'"):
        open_dataset(frame("carat", "x", "y", "z", "price"))
    assert open_dataset(frame("x", "y")).sources == ("features", "targets")


def test_names_and_tickets_are_refused_with_a_call_that_leaves_them_and_the_id_out():
    table = frame(
        "PassengerId", "Survived", "Pclass", Name=REVIEWS, Sex="f", Ticket=[f"A{n}" for n in ROWS]
    )
    with pytest.raises(ValueError, match=r"'Name' \(free text\), 'Ticket' \(text that") as refusal:
        streams.semi_supervised(table, labeled=6)
    dataset = open_dataset(table, sources=advised(refusal.value))
    assert columns(dataset) == {"features": ("Pclass",), "categories": ("Sex",), "targets": ()}


def test_in_a_wide_table_the_call_names_what_is_kept_out():
    table = frame(*(f"c{n}" for n in range(30)), "label", notes=REVIEWS)
    with pytest.raises(ValueError, match="free text") as refusal:
        open_dataset(table)
    assert advised(refusal.value) == {"features": ..., "targets": "label", "notes": "notes"}


def test_two_columns_of_text_are_advised_as_two_sources():
    table = frame("label", "idx", premise=REVIEWS, hypothesis=REVIEWS)
    with pytest.raises(ValueError, match="free text") as refusal:
        open_dataset(table)
    assert advised(refusal.value) == {
        "features": "premise",
        "targets": "label",
        "hypothesis": "hypothesis",
    }


def test_listed_text_is_categories_however_many_unless_it_is_prose(monkeypatch):
    monkeypatch.setattr("streams.formats.tables.doubts.MOST_CATEGORIES", 5)
    table = frame("a", item=[f"i{n % 10}" for n in ROWS], notes=REVIEWS)
    with pytest.raises(ValueError, match=r"'item' .*where you list it"):
        open_dataset(table)
    dataset = open_dataset(table, sources={"features": ["a", "item"]})
    assert len(dataset.spec["categories"].categories[0]) == 10
    with pytest.raises(ValueError, match="free text"):
        open_dataset(table, sources={"features": ["a", "notes"]})


@pytest.mark.parametrize(
    ("values", "what"),
    [([[1, 2]], "lists"), ([{"a": 1}], "dict"), ([b"a"], "bytes"), ([1, "a"], "int and str")],
)
def test_nested_and_mixed_columns_do_not_go_side_by_side(values, what):
    table = frame("a", "b", "label", odd=values * (60 // len(values)))
    with pytest.raises(ValueError, match=rf"'odd' \(.*{what}\)") as refusal:
        open_dataset(table)
    assert open_dataset(table, sources=advised(refusal.value)).spec["features"].shape == (2,)


@pytest.mark.parametrize(
    ("column", "doubt"),
    [
        *((name, "an id") for name in ["id", "patient_id", "CustomerID", "Unnamed: 0", "index"]),
        *((name, "a split") for name in ["split", "fold", "kfold", "is_valid"]),
        *((name, "a label") for name in ["label_name", "coarse_label", "target_2"]),
    ],
)
def test_a_doubtful_feature_draws_a_warning_whose_call_ends_it(column, doubt):
    table = frame("a", "b", "label", column)
    with pytest.warns(UserWarning, match=f"{column!r} looks like {doubt}") as heard:
        open_dataset(table)
    assert open_dataset(table, sources=advised(heard[0].message)).spec["features"].shape == (2,)
    assert open_dataset(table, sources={"features": ["a", column]}).spec["features"].shape == (2,)


@pytest.mark.parametrize(
    ("text", "what"),
    [
        *((text, "dates") for text in ["2020-01-{:02d}", "2020/01/{:02d}", "{} Jan 2020"]),
        *((text, "numbers") for text in ["{}.25", "{}"]),
    ],
)
def test_dates_and_numbers_that_are_stored_as_text_are_pointed_out(text, what):
    with pytest.warns(UserWarning, match=f"'c' looks like {what} stored as text"):
        open_dataset(frame("a", "label", c=[text.format(1 + n % 25) for n in ROWS]))


@pytest.mark.parametrize("code", ["c{}", "{:02d}", "104{:02d}"])
def test_a_few_rows_may_show_many_categories(code):
    dataset = open_dataset(frame("a", "label", country=[code.format(5 + n % 40) for n in ROWS]))
    assert len(dataset.spec["categories"].categories[0]) == 40


def test_labels_that_are_listed_among_the_features_draw_a_warning():
    table = frame("a", "sick")
    with pytest.warns(UserWarning, match="unlabeled rows will show them"):
        open_dataset(table, sources={"features": list(table), "targets": "sick"})


def test_ordinary_names_draw_no_warning():
    names = ["workclass", "Pclass", "class", "acid", "paid", "humid", "body_mass_index", "skinfold"]
    assert open_dataset(frame(*names, "label")).spec["features"].columns == tuple(names)


def test_a_label_under_an_unusual_name_is_pointed_out():
    with pytest.warns(UserWarning, match="'class' looks like a label") as heard:
        open_dataset(frame("age", "hours", "class"))
    assert advised(heard[0].message) == {"features": ["age", "hours"], "targets": "class"}


def test_without_labels_the_refusal_lists_the_columns():
    with pytest.raises(ValueError, match=r"no 'targets'.*'income'"):
        streams.semi_supervised(frame("age", income=["low", "high"] * 30), labeled=6)


def test_a_split_column_beside_text_warns_that_all_rows_are_trained_on():
    table = frame("label", text=REVIEWS, split=["train"] * 45 + ["test"] * 15)
    with pytest.warns(UserWarning, match="groups='split'"):
        open_dataset(table)
    dataset = open_dataset(table, sources=["features", "targets", "split"])
    selection = streams.select(dataset, labeled=4, groups="split", test=["test"], label_by="row")
    assert sorted(selection.test) == ROWS[45:].tolist()


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"features": ..., "categories": "a"}, "no other source can have that name"),
        ({"features": ["a", "c"], "more": ["d"]}, "Put all categories in one list"),
        ({"features": ["a"], "targets": ["c", "d"]}, "which unlabeled rows show"),
        ({"features": ["a"], "truth": Source(["c"], hidden=True)}, "which unlabeled rows show"),
        ({"features": ..., "more": ...}, "Only one source"),
    ],
)
def test_sources_that_clash_are_refused(sources, message):
    with pytest.raises(ValueError, match=message):
        open_dataset(frame("a", "b", c="x", d="y"), sources=sources)


@pytest.mark.parametrize(
    "options",
    [{"sources": {"targets": "incme"}}, {"sources": {"f": ["a", "incme"]}}, {"names": "incme"}],
)
def test_a_misspelled_column_is_answered_with_the_nearest(options):
    with pytest.raises(KeyError, match=r"no column 'incme'.*Did you mean 'income'"):
        open_dataset(frame("a", "income"), **options)


def test_columns_of_one_name_are_refused():
    with pytest.raises(ValueError, match="several columns called 'a'"):
        open_dataset(pd.DataFrame([[1, 2]], columns=["a", "a"]))
