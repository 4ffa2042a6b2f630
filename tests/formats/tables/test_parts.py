"""How a table is cut into parts changes nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import streams
from streams import open_dataset

pytestmark = pytest.mark.filterwarnings("error")


def test_parts_with_other_orders_types_and_categories_read_as_the_whole(stored):
    first = pd.DataFrame({"a": [1, 2], "b": [5, 6], "c": ["z", "y"], "label": [0, 1]})
    second = pd.DataFrame({"label": [1, 2], "c": ["x", "z"], "b": [0.5, None], "a": [3, 4]})
    parts = open_dataset([stored(first), stored(second)])
    whole = open_dataset(pd.concat([first, second], ignore_index=True))
    assert parts.spec == whole.spec
    for source in whole.sources:
        assert_array_equal(parts.whole(source), whole.whole(source))


def test_parts_with_other_dictionaries_keep_their_classes(stored):
    words = [["dog", "cat"], ["emu", "cat"]]
    frames = [pd.DataFrame({"a": 1, "c": own, "label": own}) for own in words]
    dataset = open_dataset(
        [stored(f.astype({"c": "category", "label": "category"})) for f in frames]
    )
    labels = streams.select(dataset, labeled=None).labels(dataset)
    [names] = dataset.spec["categories"].categories
    assert [labels.names[code] for code in labels.indices] == ["dog", "cat", "emu", "cat"]
    assert [names[code] for [code] in dataset.whole("categories")] == ["dog", "cat", "emu", "cat"]


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("order", [1, -1])
def test_a_column_of_nothing_but_gaps_takes_the_type_of_the_other_parts(stored, gap, order):
    full = pd.DataFrame({"a": [1.5], "c": ["x"], "tokens": [[1, 2]], "label": ["cat"]})
    blank = pd.DataFrame(dict.fromkeys(full, (gap,)))
    parts = [stored(frame) for frame in [full, blank][::order]]
    dataset = open_dataset(parts, sources=["features", "targets", "tokens"])
    batch = dataset.read([0, 1][::order])
    assert_array_equal(batch["features"], [[1.5], [np.nan]])
    assert batch["categories"].tolist() == [[0], [-1]]
    assert_array_equal(batch["tokens"], [[1, 2], [np.nan, np.nan]])
    assert batch["targets"].tolist() == ["cat", ""]


def test_a_part_without_a_column_of_labels_has_no_labels(stored):
    parts = [stored(pd.DataFrame({"a": [1, 2]})), stored(pd.DataFrame({"a": [3], "label": [4]}))]
    for sources in (None, {"features": ..., "targets": "label"}):
        assert open_dataset(parts, sources=sources).whole("targets").tolist() == [-1, -1, 4]


@pytest.mark.parametrize("labels", [[3], ["cat"], pd.Categorical(["cat"])])
def test_an_empty_column_of_labels_under_any_name_is_no_feature(stored, labels):
    parts = [stored(pd.DataFrame({"a": [1], "b": [2], "sick": own})) for own in ([None], labels)]
    dataset = open_dataset(parts, sources={"features": ..., "targets": "sick"})
    assert dataset.sources == ("features", "targets")
    assert streams.select(dataset, labeled=None).labeled.tolist() == [1]


def test_a_pool_may_have_an_empty_column_of_labels(stored):
    labeled = pd.DataFrame({"a": [1, 2], "label": pd.Categorical(["cat", "dog"])})
    data = streams.semi_supervised(stored(labeled), unlabeled=stored(labeled.assign(label=None)))
    assert sorted(next(iter(data.train))["features_unlabeled"]) == [1, 2]


def test_a_short_part_whose_lists_share_a_length_is_ragged_with_the_rest(stored):
    rows = [[1, 2], [3, 4, 5]]
    dataset = open_dataset([stored(pd.DataFrame({"tokens": [row]})) for row in rows])
    assert [row.tolist() for row in dataset.whole("features")] == rows


def test_text_is_judged_over_all_parts_and_one_warning_serves_them(saved):
    frame = pd.DataFrame({"id": range(25), "a": 1, "country": [f"c{n}" for n in range(25)]})
    with pytest.warns(UserWarning, match="'id' looks like an id") as heard:
        dataset = open_dataset([saved(frame, "parquet") for _ in range(3)])
    assert len(heard) == 1
    assert len(dataset.spec["categories"].categories[0]) == 25


def test_types_that_cannot_be_reconciled_are_refused_by_part_and_column(saved):
    parts = [saved(pd.DataFrame({"a": [1], "zip": [own]}), "parquet") for own in (10, 11, "N1")]
    with pytest.raises(ValueError, match=r"'zip' holds text in .*part-2.*numbers in .*part-0"):
        open_dataset(parts)
    assert len(open_dataset(parts, sources={"features": ["a"]})) == 3


def test_a_column_that_a_part_lacks_is_refused_unless_the_join_is_inner(saved):
    frame = pd.DataFrame({"a": [1], "b": [2], "c": [3]})
    parts = [saved(frame, "parquet"), saved(frame[["c", "a"]], "jsonl")]
    with pytest.raises(ValueError, match=r"part-1.* lacks the column 'b'"):
        open_dataset(parts)
    assert open_dataset(parts, join="inner").whole("features").tolist() == [[1, 3], [1, 3]]
