import json
import warnings
import weakref
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import INFINITE, Loader, Sequential, Shuffled, Stream, combine
from streams.transforms import GaussianNoise
from tests.helpers import Counting, numbered, plain, plains, rows_of, two_sides

sizes = st.integers(1, 40)


@given(sizes, sizes, sizes, sizes, st.integers(0, 2**70))
def test_an_epoch_shows_the_pool_once_while_labels_cycle(labeled, pool, batch, pool_batch, seed):
    loader = two_sides(labeled, pool, batch, pool_batch, seed=seed)
    epochs = [list(loader) for _ in range(3)]
    for epoch in epochs:
        assert len(epoch) == len(loader) == -(-pool // pool_batch)
        assert sorted(rows_of(epoch)) == list(range(pool))
        assert {len(step["features_labeled"]) for step in epoch} == {batch}
    chain = [row for epoch in epochs for row in rows_of(epoch, "features_labeled")]
    for start in range(0, len(chain), labeled):
        one_pass = chain[start : start + labeled]
        assert len(set(one_pass)) == len(one_pass)


@given(sizes, sizes, sizes)
def test_the_labeled_chain_does_not_depend_on_any_batch_size(labeled, batch, pool_batch):
    def chain(*sizes):
        return rows_of(islice(two_sides(labeled, 9, *sizes).forever(), 50), "features_labeled")[:50]

    assert chain(batch, pool_batch) == chain(1, 1)


@given(sizes, sizes, st.lists(st.tuples(st.sampled_from("lbsefp"), st.integers(0, 9)), max_size=9))
def test_any_use_gives_the_batch_of_the_step_that_the_rules_name(pool, pool_batch, actions):
    loader, reference = two_sides(7, pool, 3, pool_batch), two_sides(7, pool, 3, pool_batch)
    length, step, resuming = len(loader), 0, False
    for action, number in actions:
        drawn = []
        if action == "l" or (action == "b" and number):
            step = step if resuming else -(-step // length) * length
            drawn = list(islice(loader, number if action == "b" else None))
            rest = length - step % length
            assert len(drawn) == (rest if action == "l" else min(number, rest))
        elif action == "f":
            drawn = list(islice(loader.forever(), number))
        elif action == "s":
            loader.seek(number)
            step, resuming = number, True
        elif action == "e":
            loader.set_epoch(number)
            if not (resuming and step // length == number):
                step, resuming = number * length, False
        elif action == "p":
            iter(loader), loader.batch_at(number)
        assert plains(drawn) == plains(map(reference.batch_at, range(step, step + len(drawn))))
        step, resuming = step + len(drawn), resuming and not drawn
        assert (loader.step, loader.epoch) == (step, step // length)


def test_ten_labeled_rows_are_each_seen_three_times_in_an_epoch_of_sixty():
    epoch = list(two_sides(10, 60, 5, 10))
    assert len(epoch) == 6
    assert Counter(rows_of(epoch, "features_labeled")) == dict.fromkeys(range(10), 3)


def test_a_batch_larger_than_the_labeled_set_shows_each_row_equally():
    rows = rows_of(islice(two_sides(labeled=3, batch=8), 3), "features_labeled")
    assert sorted(Counter(rows).values()) == [8, 8, 8]


def test_short_epochs_still_show_the_whole_pool():
    loader = two_sides(pool=100, steps_per_epoch=3, drop_last=True)
    batches = [batch for _ in range(4) for batch in loader]
    assert len(batches) == 12
    assert sorted(rows_of(batches[:10])) == list(range(100))


def test_blocks_of_steps_join_without_a_seam():
    loader = two_sides(labeled=3, pool=5000, batch=1, pool_batch=2)
    epoch = list(loader)
    assert sorted(rows_of(epoch)) == list(range(5000))
    assert plains(epoch[1020:1030]) == plains(map(loader.batch_at, range(1020, 1030)))


def test_epochs_seeds_and_sides_have_orders_of_their_own():
    loader = two_sides(60, 60, 10, 10)
    first = list(loader)
    orders = [rows_of(first), rows_of(first, "features_labeled"), rows_of(loader)]
    orders.append(rows_of(two_sides(60, 60, 10, 10, seed=1)))
    assert len(set(map(tuple, orders))) == 4


def test_drop_last_drops_other_rows_each_epoch_and_none_in_evaluation():
    loader = two_sides(pool=25, drop_last=True)
    first, second = set(rows_of(loader)), set(rows_of(loader))
    assert len(first) == len(second) == 20
    assert first != second
    assert len(rows_of(two_sides(pool=25, drop_last=True, split="valid"))) == 25


def test_another_split_gives_the_same_whole_pass_each_time():
    loader = two_sides(split="valid")
    first = plains(loader)
    next(iter(loader))
    assert plains(loader) == first


def test_old_batches_are_not_kept():
    references = [weakref.ref(b["features_labeled"]) for b in islice(two_sides().forever(), 200)]
    assert not any(reference() is not None for reference in references)


def test_a_seek_reads_no_rows():
    data = Counting(1000)
    loader = Loader(combine(Stream(data, Shuffled(10, 5)), Stream(data, Shuffled(1000, 10))))
    data.asked.clear()
    loader.seek(10**9)
    assert data.asked == []
    batch = next(iter(loader))
    assert data.asked == rows_of([batch], "features_labeled") + rows_of([batch])


def test_an_older_iterator_is_refused_once_a_newer_one_has_drawn():
    loader = two_sides()
    unused, older = iter(loader), iter(loader)
    next(older)
    newer = iter(loader)
    next(older)
    next(newer)
    for iterator in (unused, older):
        with pytest.raises(ValueError, match="newer loop"):
            next(iterator)
    assert len(list(newer)) == 5


def test_a_running_loop_follows_a_seek_and_survives_close():
    loader = two_sides(workers=1)
    loop = iter(loader)
    next(loop)
    loader.seek(10)
    assert plain(next(loop)) == plain(loader.batch_at(10))
    loader.close()
    assert plains(loop) == [plain(loader.batch_at(11))]


def test_global_random_state_is_left_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    list(two_sides())
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


def test_an_endless_stream_needs_a_step_count_or_forever():
    loader = Loader(Stream(numbered(3), Sequential(3, 2, endless=True)))
    assert loader.length is INFINITE
    with pytest.raises(ValueError, match="steps_per_epoch"):
        iter(loader)
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(loader)
    assert rows_of(islice(loader.forever(), 3), "features") == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"seed": 1}, "seed"),
        ({"labeled": 12}, "rows"),
        ({"pool": 59}, "pool_length"),
        ({"batch": 4}, " batch_size"),
        ({"pool_batch": 5}, "unlabeled_batch_size"),
        ({"drop_last": True}, "drop_last"),
        ({"steps_per_epoch": 6}, "steps_per_epoch"),
        ({"split": "test"}, "split"),
    ],
)
def test_a_state_of_another_configuration_is_refused_by_field(change, field):
    with pytest.raises(ValueError, match=f"{field} is"):
        two_sides(**change).load_state_dict(two_sides().state_dict())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"version": 3}, "Upgrade"),
        ({"version": None}, "not a loader's state"),
        ({"step": 7}, "damaged"),
        ({"step": "0"}, "damaged"),
        ({"offset": -1}, "damaged"),
    ],
)
def test_a_damaged_state_is_refused_and_moves_nothing(damage, message):
    loader = two_sides()
    state = loader.state_dict() | damage
    loader.seek(3)
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(state)
    assert loader.step == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labeled": 0}, "labeled side has no rows"),
        ({"pool": 0}, "unlabeled side has no rows"),
        ({"pool": 5, "drop_last": True}, "unlabeled side has 5 rows.*drop_last"),
        ({"batch": 0}, "batch_size=0"),
        ({"seed": -1}, "seed=-1"),
        ({"seed": None}, "seed=None"),
        ({"split": None}, "split=None"),
        ({"steps_per_epoch": 2.5}, "steps_per_epoch=2.5"),
        ({"processes": True}, "workers=0"),
        ({"workers": 1, "processes": "teleport"}, "teleport"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        two_sides(**options)


def test_ranks_with_workers_share_out_the_pool():
    ranks = [list(two_sides(4, 16, 4, 4, workers=2).shard(rank, 2)) for rank in range(2)]
    assert [len(steps) for steps in ranks] == [4, 4]
    assert sorted(rows_of(ranks[0] + ranks[1])) == list(range(16))


@pytest.mark.parametrize(("drop_last", "steps"), [(False, 2), (True, 1)])
def test_uneven_ranks_take_the_same_number_of_steps(drop_last, steps):
    loader = two_sides(4, 5, 4, 4, drop_last)
    assert [len(list(loader.shard(rank, 2))) for rank in range(2)] == [steps, steps]


@given(sizes, st.integers(1, 4), st.integers(1, 8))
def test_a_short_batch_is_topped_up_from_the_start_of_its_epoch(pool, per_rank, world):
    loader = two_sides(3, pool, world, per_rank * world)
    loader.set_epoch(1)
    ranks = [list(loader.shard(rank, world)) for rank in range(world)]
    joined = [row for step in zip(*ranks, strict=True) for row in rows_of(step)]
    assert joined == (rows_of(loader) * 9)[: pool + -pool % world]


@given(sizes, sizes, st.integers(1, 7))
def test_sharded_evaluation_splits_batches_with_no_padding(rows, batch, world):
    loader = Loader(Stream(numbered(rows), Sequential(rows, batch)), split="test")
    ranks = [list(loader.shard(rank, world)) for rank in range(world)]
    for whole, *parts in zip(loader, *ranks, strict=True):
        expected = np.array_split(whole["features"], world)
        assert [part["features"].tolist() for part in parts] == [e.tolist() for e in expected]


def test_a_batch_size_that_the_ranks_cannot_share_is_refused():
    with pytest.raises(ValueError, match=r"5 labeled rows.*2 ranks.*such as 6"):
        two_sides().shard(0, 2)
    with pytest.raises(ValueError, match="rank=5"):
        two_sides().shard(5, 5)


def test_an_unsharded_training_loader_warns_once_among_ranks(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "5")
    loader = two_sides()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for each in (loader.shard(0, 5), two_sides(split="valid"), loader, loader):
            list(each)
    assert ["WORLD_SIZE is 5" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("loop", [iter, Loader.forever])
def test_a_stray_stop_iteration_does_not_end_the_epoch(loop):
    weights = iter([1, 1])
    stream = Stream(numbered(8), Sequential(8, 2))
    loader = Loader(stream.map(lambda batch: {"features": batch["features"] * next(weights)}))
    with pytest.raises(ValueError, match="step 2 raised StopIteration"):
        list(loop(loader))


def test_a_state_whose_numbers_a_checkpoint_made_numpys_is_taken():
    loader = two_sides()
    loader.seek(8)
    state = {k: np.int64(v) if type(v) is int else v for k, v in loader.state_dict().items()}
    later = two_sides()
    later.load_state_dict(state)
    assert json.dumps(later.state_dict()) == json.dumps(loader.state_dict())


@pytest.mark.parametrize(("rows", "batch", "world"), [(9, 4, 4), (3, 8, 8)])
def test_a_topped_up_row_repeats_the_random_draws_that_it_had_at_first(rows, batch, world):
    loader = Loader(Stream(numbered(rows), Shuffled(rows, batch)).map(GaussianNoise(0.1)))
    loader.set_epoch(2)
    ranks = [list(loader.shard(rank, world)) for rank in range(world)]
    joined = np.concatenate([p["features"] for step in zip(*ranks, strict=True) for p in step])
    alone = np.concatenate([batch["features"] for batch in loader])
    assert joined.tolist() == (alone.tolist() * 3)[: rows + -rows % world]
