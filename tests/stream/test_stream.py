from collections import Counter

import numpy as np
import pytest

from streams import ArrayDataset, Loader, Sequential, Shuffled, Stream, combine
from streams.datasets import ArrayColumn, ColumnDataset
from streams.schemes.orders import Balanced
from streams.transforms import GaussianNoise, OneHot
from tests.helpers import numbered, numbered_arrays, plain, plains, rows_of, two_sides


class Unreadable(ArrayColumn):
    def open(self):
        raise AssertionError("this source must not be read")


def stream_of(**columns):
    columns = {
        name: column or ArrayColumn(np.arange(4.0)[:, None] + number)
        for number, (name, column) in enumerate(columns.items())
    }
    return Stream(ColumnDataset(columns), Sequential(4, 2))


def first(stream):
    return Loader(stream).batch_at(0)


def doubled(batch):
    return batch | {"features": batch["features"] * 2}


def test_schemes_draw_only_the_rows_they_are_given():
    rows = np.array([7, 2, 5])
    sequential, shuffled = Sequential(rows, 2), Shuffled(rows, 2)
    rows[0] = 0
    assert rows_of(Loader(Stream(numbered(9), sequential)), "features") == [7, 2, 5]
    assert sorted(rows_of(Loader(Stream(numbered(9), shuffled)), "features")) == [2, 5, 7]


def test_a_balanced_scheme_shares_draws_by_class_and_then_by_row():
    scheme = Balanced(8, 3, classes=list("aaaaabbc"))
    counts = Counter(rows_of(Loader(Stream(numbered(8), scheme), steps_per_epoch=10), "features"))
    assert [counts[row] for row in range(8)] == [2, 2, 2, 2, 2, 5, 5, 10]


@pytest.mark.parametrize(
    ("rows", "message"),
    [([0, 9], "reaches row 9"), ([-1], "row -1"), ([True], "flatnonzero"), (2.5, "whole number")],
)
def test_bad_rows_are_refused(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Stream(numbered(9), Shuffled(rows, 2))


def test_rename_keep_drop_and_map_compose_and_leave_the_original():
    stream = stream_of(features=None, a=None, b=Unreadable([0] * 4))
    changed = stream.drop("b").map(doubled).rename(features="a", a="features").keep("a")
    assert plain(first(changed)) == {"a": [[0], [2]]}
    assert changed.sources == ("a",)
    assert stream.sources == ("features", "a", "b")


@pytest.mark.parametrize("mapped", [[], [GaussianNoise(1)]])
def test_unknown_and_colliding_names_are_refused_at_once(mapped):
    stream = stream_of(features=None, a=None).map(mapped)
    with pytest.raises(KeyError, match="Did you mean 'features'"):
        stream.keep("feature")
    with pytest.raises(ValueError, match="both be called 'a'"):
        stream.rename(features="a")
    with pytest.raises(ValueError, match="Keep one"):
        stream.drop("features", "a")


def test_the_default_batch_has_exactly_three_keys():
    assert list(two_sides().batch_at(0)) == [
        "features_labeled",
        "targets_labeled",
        "features_unlabeled",
    ]


def test_every_source_gets_its_side_and_mask_becomes_masks():
    side = stream_of(mask=None, codes=None)
    assert set(first(combine(side, side, style=side))) == {
        f"{source}_{name}"
        for source in ("masks", "codes")
        for name in ("labeled", "unlabeled", "style")
    }


@pytest.mark.parametrize(
    "pool",
    [
        stream_of(features=None, targets=Unreadable([0] * 4)),
        stream_of(features=None, targets=Unreadable([0] * 4)).map(doubled),
        stream_of(features=None, targets=Unreadable([0] * 4)).map(OneHot(2)),
        stream_of(features=None, y=Unreadable([0] * 4)).map(doubled).rename(y="targets"),
    ],
)
def test_unlabeled_targets_are_never_read(pool):
    assert list(first(combine(None, pool, unlabeled2=pool))) == [
        "features_unlabeled",
        "features_unlabeled2",
    ]


def test_no_key_collides_silently():
    with pytest.raises(ValueError, match="both be called 'masks_labeled'"):
        combine(stream_of(mask=None, masks=None), None)
    with pytest.raises(ValueError, match="'a_b_labeled'"):
        combine(stream_of(a_b=None), None, b_labeled=stream_of(a=None))
    with pytest.raises(ValueError, match="'a_b_labeled'"):
        first(combine(stream_of(a_b=None).map(dict.copy), None, b_labeled=stream_of(a=None)))


def test_a_lone_side_makes_one_pass():
    side = Stream(numbered(5), Shuffled(5, 2))
    assert sorted(rows_of(Loader(combine(side, None)), "features_labeled")) == list(range(5))
    with pytest.raises(ValueError, match="None for both"):
        combine(None, None)


def test_later_passes_bring_new_orders_and_new_noise():
    labeled = Stream(ArrayDataset(numbered_arrays(20, 20)), Shuffled(20, 5)).map(GaussianNoise(1))
    batches = plains(Loader(combine(labeled, Stream(numbered(12), Shuffled(12, 1)))))
    rows = [row for batch in batches for row in batch["targets_labeled"]]
    noise = [value[0] for batch in batches for value in batch["features_labeled"]]
    assert len({tuple(rows[start : start + 20]) for start in (0, 20, 40)}) == 3
    assert len({value for row, value in zip(rows, noise, strict=True) if row == 0}) == 3


def test_a_combined_stream_maps_but_draws_only_by_side():
    side = Stream(numbered(4), Sequential(4, 2))
    both = combine(side, side)
    assert list(first(both.keep("targets_labeled").rename(targets_labeled="y"))) == ["y"]
    with pytest.raises(KeyError, match="no source 'features'"):
        both.keep("features")
    with pytest.raises(ValueError, match="before combine"):
        both.map(GaussianNoise(1, source="features_labeled"))


def test_an_empty_slice_never_shows_a_function_a_made_up_row():
    def inverted(batch):
        return {"features": np.array([1 / int(row[0]) for row in batch["features"]])}

    stream = Stream(numbered(9), Sequential([8], 2)).map(inverted)
    assert Loader(stream, split="test").shard(1, 2).batch_at(0)["features"].shape == (0,)


def test_a_stream_says_that_a_loader_iterates_it():
    with pytest.raises(TypeError, match=r"Loader\(stream\)"):
        list(stream_of(features=None))
