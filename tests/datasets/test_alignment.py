"""The codes of classes and categories, and rows without a label, where datasets meet."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams import ArrayDataset, Spec, select
from streams.datasets.alignment import aligned, end_to_end
from streams.datasets.recoded import Recoded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def labels(values, names=(), dtype=None):
    rows = ArrayDataset({"targets": np.ma.masked_array(values, dtype=dtype).data})
    spec = rows.spec["targets"]
    return Recoded(rows, {"targets": Spec(spec.shape, spec.dtype, (), names)}, {})


def scored(training, *others):
    """The targets of the last of `others`, as it is read beside `training`."""
    titles = ["training", *(f"other {n}" for n in range(len(others)))]
    return aligned([training, *others], titles)[-1].whole("targets").tolist()


def unlabeled_rows(parts):
    rows = end_to_end(parts)
    return sorted({*range(len(rows))} - {*select(rows, labeled=None, stratify=None).labeled})


def test_a_blank_among_ints_stays_one_beside_negative_floats():
    counts, floats = labels([3, -1, 4]), labels([-2.5, -1.0, 0.5])
    assert unlabeled_rows([counts, floats]) == [1]
    assert unlabeled_rows([floats, counts]) == [4]
    assert np.array_equal(scored(floats, counts), [3, np.nan, 4], equal_nan=True)
    assert scored(floats, labels([-3, -1])) == [-3, -1]
    assert end_to_end([labels([-1, 1]), labels([-1.0, 1.0])]).whole("targets")[0] == -1


@pytest.mark.parametrize("values", [[-1, 1], [-30, -1, *range(30)]])
def test_a_part_without_labels_gets_nan_where_minus_one_is_a_label(values):
    rows = {"features": np.zeros(len(values)), "targets": np.array(values)}
    hidden = rows | {"targets": np.ma.masked_array(values, True)}
    for blank in ({"features": rows["features"]}, hidden):
        targets = end_to_end([ArrayDataset(rows), ArrayDataset(blank)]).whole("targets")
        assert targets[: len(values)].tolist() == values
        assert np.isnan(targets[len(values) :]).all()


@pytest.mark.parametrize("blank", [[-1, -1], [np.nan] * 2, [None, None], ["", ""]])
@pytest.mark.parametrize(
    "named", [labels([1, 0], ["ant", "bee"], "u1"), labels(["bee", "ant"]), labels([1, 0])]
)
def test_a_part_whose_targets_are_all_blank_has_no_labels(blank, named):
    assert unlabeled_rows([named, labels(blank)]) == [2, 3]
    assert unlabeled_rows([labels(blank), named]) == [0, 1]


def test_bare_numbers_beside_classes_called_by_numbers():
    bare = labels([0, 1, 2])
    assert scored(bare, labels([0, 1], ["1", "2"])) == [1, 2]
    assert scored(labels([1, 2]), labels([0, 1, 2], ["1", "2", "3"])) == [1, 2, 3]
    with pytest.warns(UserWarning, match="taken as the codes of these"):
        assert scored(bare, labels([0, 1, 2], ["1", "2", "3"])) == [0, 1, 2]
    with pytest.warns(UserWarning, match="taken as the codes of these"):
        assert scored(labels(np.eye(3)), labels(np.eye(3), ["1", "2", "3"])) == np.eye(3).tolist()
    with pytest.warns(UserWarning, match="taken as such names"):
        assert scored(bare, labels([0, 1], ["2", "3"])) == [2, 3]


def test_bare_numbers_beside_classes_of_which_some_are_numbers():
    rooms = labels([0, 1, 2, 3], ["1", "2", "3", "4+"])
    for values in ([1, 2, 3], [1, 2, 4]):
        with pytest.warns(UserWarning, match="taken as codes"):
            scored(rooms, labels(values))
    assert scored(rooms, labels([0, 1, 3])) == [0, 1, 3]
    assert scored(labels([0, 1, 2], ["10", "20", "more"]), labels([20, 10])) == [1, 0]
    assert scored(labels([0, 1], ["0.1", "2.5"]), labels([2.5, 0.1], dtype="f4")) == [1, 0]


def test_a_class_called_minus_one_is_kept_or_refused():
    signs = labels([0, 1], ["-1", "1"])
    assert scored(signs, labels(["1", "-1"])) == [1, 0]
    assert scored(labels([0, 1], ["nan", "zh"]), labels(["zh", "nan"])) == [1, 0]
    assert scored(labels([-1, 1]), signs) == [-1, 1]
    assert scored(labels(["-1", "1"]), labels([1, -1])) == ["1", "-1"]
    assert end_to_end([signs, labels([-1, -1])]).whole("targets").tolist() == [0, 1, 0, 0]
    moods = labels([0, 1, 2], ["-1", "0", "1"])
    for first in (labels([0, 1]), labels(["0", "1"])):
        with pytest.raises(ValueError, match="a class called '-1'"):
            scored(first, moods)
    with pytest.raises(ValueError, match="a class called '-1'"):
        end_to_end([labels([-1, 0, 1]), moods])


def test_numbers_beside_text_are_spelled_in_full():
    ids = labels(["7", "1234567", "1234568", "0.1"])
    assert scored(ids, labels([7, 1234568, 2**60 + 1])) == ["7", "1234568", str(2**60 + 1)]
    assert scored(ids, labels([0.1, 1234567], dtype="f4")) == ["0.1", "1234567"]
    assert scored(labels(["true", "false"]), labels([False, True])) == ["false", "true"]
    assert scored(labels([0, 1], ["2.0", "1.0"]), labels([0, 1], ["1", "2"])) == [1, 0]
    with pytest.warns(UserWarning, match="numbers without names"):
        scored(labels(["cat", "dog"]), labels([0, 1]))


def test_booleans_go_by_the_words_for_them():
    assert scored(labels([0, 1], ["yes", "no"]), labels([True, False])) == [0, 1]
    assert scored(labels(["Yes", "No"]), labels([False, True])) == ["No", "Yes"]
    assert scored(labels([True, False]), labels(["TRUE", "FALSE", ""])) == [1, 0, -1]
    assert scored(labels([True, False]), labels([0, 1], ["true", "false"])) == [1, 0]


def test_named_classes_follow_each_other_where_the_first_has_none():
    with pytest.warns(UserWarning, match="cannot be matched"):
        found = scored(labels([0, 1]), labels([0], ["ant", "bee"]), labels([0], ["bee"]))
    assert found == [1]


def table(**columns):
    """As a table opens: numbers side by side, and text as codes in the order of its arrival."""
    text = {
        name: list(dict.fromkeys(filter(None, cells)))
        for name, cells in columns.items()
        if isinstance(cells[0], str | None)
    }
    numbers = [name for name in columns if name not in text]
    codes = [[names.index(c) if c else -1 for c in columns[name]] for name, names in text.items()]
    arrays = {
        "features": np.array([columns[name] for name in numbers], "f4").T,
        "categories": np.array(codes, "i4").T,
    }
    specs = {
        "features": Spec([len(numbers)], "f4", columns=numbers),
        "categories": Spec([len(text)], "i4", columns=text, categories=map(tuple, text.values())),
    }
    specs = {source: spec for source, spec in specs.items() if spec.columns}
    return Recoded(ArrayDataset({source: arrays[source] for source in specs}), specs, {})


def cells(dataset):
    found, batch = {}, pickle.loads(pickle.dumps(dataset)).read(range(len(dataset)))
    for source, spec in dataset.spec.items():
        for place, name in enumerate(spec.columns):
            values = batch[source][:, place].tolist()
            names = spec.categories and (*spec.categories[place], None)
            found[name] = [names[v] if names else v if v == v else None for v in values]
    return found


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.data())
def test_every_cell_arrives_in_its_own_column_with_its_own_category(data):
    words = st.lists(st.sampled_from(["red", "green", "blue", None]), min_size=3, max_size=3)
    parts = []
    for number in range(3):
        own = {"age": [number] * 3, "eyes": data.draw(words), "hair": data.draw(words)}
        parts.append({name: own[name] for name in data.draw(st.permutations(list(own)))})
    tables = [table(**part) for part in parts]
    sides = aligned(tables, "abc")
    assert list(map(cells, sides)) == parts
    assert sides[0].spec == sides[1].spec == sides[2].spec
    assert np.array_equal(sides[0].whole("categories"), tables[0].whole("categories"))
    assert cells(end_to_end(tables)) == {k: [v for p in parts for v in p[k]] for k in parts[0]}


def test_new_categories_come_last_and_cost_nothing_where_the_rest_agree():
    first, same = table(eyes=["red", "blue"]), table(eyes=["red", "blue", "red"])
    assert aligned([first, same], "ab") == [first, same]
    for side in aligned([first, table(eyes=["Red", "blue ", "amber"])], "ab"):
        assert side.spec["categories"].categories == (("red", "blue", "amber"),)
        assert not side.recodings
    assert side.notes == ["'eyes' has the further 'amber', coded from 2"]


def test_bare_numbers_are_taken_as_the_codes_of_categories_but_a_list_refuses_them():
    parts = [table(eyes=["red", "blue"]), ArrayDataset({"categories": [[1]]})]
    assert cells(end_to_end(aligned(parts, "ab"))) == {"eyes": ["red", "blue", "blue"]}
    with pytest.raises(ValueError, match="the arrays has numbers without names"):
        end_to_end(parts)


@pytest.mark.parametrize("other", [{}, {"hair": ["red"]}])
def test_a_missing_column_of_categories_is_refused_unless_the_join_is_inner(other):
    parts = [table(age=[1], eyes=["blue"]), table(age=[2], **other)]
    for meet in (end_to_end, lambda parts: aligned(parts, ["dataset 0", "dataset 1"])):
        if other:
            parts[1] = table(age=[2], hair=["red"], skin=["red"])
        with pytest.raises(ValueError, match=r"dataset 1 lacks the column 'eyes'.*join='inner'"):
            meet(parts)
    assert cells(end_to_end(parts, "inner")) == {"age": [1, 2]}


def test_further_columns_of_categories_are_left_out_but_a_list_refuses_them():
    wide = table(age=[2], id=["x"], eyes=["red"])
    for first, kept in ((table(age=[1]), {}), (table(age=[1], eyes=["blue"]), {"eyes": ["red"]})):
        assert cells(aligned([first, wide], "ab")[1]) == {"age": [2]} | kept
        assert list(cells(end_to_end([first, wide], "inner"))) == ["age", *kept]
        with pytest.raises(ValueError, match=r"dataset 0 lacks the columns? 'id'"):
            end_to_end([first, wide])


@pytest.mark.parametrize("join", [None, "inner"])
def test_a_column_of_numbers_here_and_text_there_is_refused_by_part_and_column(join):
    parts = [table(age=[1], zip=[10115]), table(age=[2], zip=["SW1"])]
    with pytest.raises(ValueError, match="'zip' holds categories in b, but numbers in a"):
        end_to_end(parts, join, "ab")
    with pytest.raises(ValueError, match="'zip' holds categories in a, but numbers in b"):
        aligned(parts[::-1], "ab", inner=bool(join))


@pytest.mark.parametrize("more", [{}, {"age": [1], "hair": ["red"]}])
@pytest.mark.parametrize(("value", "blank"), [("red", np.nan), (5, None)])
def test_a_column_without_a_value_takes_the_type_that_it_has_elsewhere(more, value, blank):
    full, empty = table(x=[value], **more), table(x=[blank], **more)
    assert cells(end_to_end([empty, full]))["x"] == [None, value]
    assert cells(end_to_end([full, empty]))["x"] == [value, None]
    assert cells(aligned([full, empty], "ab")[1]) == {"x": [None]} | more


@pytest.mark.parametrize("more", [{}, {"age": [1, 2, 3], "hair": ["red", None, "red"]}])
def test_whole_numbers_join_categories_of_which_some_are_numbers(more):
    text, numbers = table(zip=["01", "SW1", "7"], **more), table(zip=[9, np.nan, 1], **more)
    assert cells(aligned([text, numbers], "ab")[1]) == {"zip": ["9", None, "01"]} | more
    assert cells(end_to_end([numbers, text]))["zip"] == ["9", None, "01", "01", "SW1", "7"]
    for other in (table(zip=[1, 2, 2.5], **more), table(zip=[1, 2, 2**24 + 1], **more)):
        with pytest.raises(ValueError, match="'zip' holds categories in a, but numbers in b"):
            aligned([text, other], "ab")
    with pytest.raises(ValueError, match="'zip' holds categories in b, but numbers in a"):
        aligned([numbers, text], "ab")


def test_an_inner_join_that_would_leave_no_column_is_refused():
    with pytest.raises(ValueError, match="share no column"):
        end_to_end([table(age=[1], eyes=["red"]), table(mass=[1], hair=["red"])], "inner")


def test_a_list_widens_lone_columns_and_lists_that_happen_to_have_one_length():
    one = {"weight": [1, 2], "tokens": np.array([[1, 2], [3, 4]], "i4")}
    other = {"weight": [0.5, np.nan], "tokens": [[5], [6, 7, 8]]}
    batch = end_to_end([ArrayDataset(one), ArrayDataset(other)]).read([2, 1])
    assert batch["weight"].tolist() == [0.5, 2]
    assert [(row.tolist(), row.dtype) for row in batch["tokens"]] == [([5], "i8"), ([3, 4], "i8")]
