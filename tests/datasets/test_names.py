"""The names of rows, as sequences."""

import copy
import json
import pickle

import numpy as np
import pytest

from streams.datasets.names import ListedNames, Names, chained, picked

LETTERS = ("a", "b", "c")


@pytest.mark.parametrize(
    "names",
    [
        ListedNames(LETTERS),
        picked(["c", "b", "x", "a"], np.array([3, 1, 0])),
        chained([("a",), (), picked(ListedNames("cb"), np.array([1, 0]))]),
    ],
)
def test_names_are_a_sequence_that_an_array_can_index(names):
    assert names == LETTERS == tuple(names) == pickle.loads(pickle.dumps(names))
    assert copy.deepcopy(names) == names != ("a", "b")
    assert hash(names) == hash(LETTERS)
    assert (names[1], names[np.int64(-1)], names[:2]) == ("b", "c", ("a", "b"))
    assert names[np.array([[2, 0], [2, 2]])].tolist() == [["c", "a"], ["c", "c"]]
    assert names[[True, False, True]].tolist() == ["a", "c"]
    assert names[[]].tolist() == []
    assert ("b" in names, names.index("c"), list(np.asarray(names))) == (True, 2, list(LETTERS))
    with pytest.raises(IndexError):
        names[3]


def test_names_at_hand_stay_a_tuple():
    assert json.dumps(ListedNames("ab") + ListedNames("c")) == '["a", "b", "c"]'
    some = picked(chained([LETTERS, ListedNames("d")]), np.array([3, 0]))
    assert (json.dumps(some + LETTERS[1:2]), some[np.array([1])]) == ('["d", "a", "b"]', ["a"])


def test_names_are_read_once_and_only_when_one_is_asked_for():
    reads = []
    names = Names(3, lambda: reads.append(1) or LETTERS)
    some = picked(chained([names, names]), np.array([4, 0]))
    assert (len(some), reads) == (2, [])
    assert (some[0], some[1], names[2], reads) == ("b", "a", "c", [1])


def test_a_chain_has_names_only_if_every_part_has():
    assert chained([LETTERS, None]) is picked(None, np.arange(2)) is None
