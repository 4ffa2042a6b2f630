from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.seeding import derive, make_key, permuted, row_keys, shuffled, uniform


def deviation(counts):
    """How many standard deviations a chi-square statistic lies from what chance gives."""
    counts = np.asarray(counts)
    freedom = len(counts) - 1
    return (
        abs(((counts - counts.mean()) ** 2 / counts.mean()).sum() - freedom) / (2 * freedom) ** 0.5
    )


@pytest.mark.parametrize("size", [1, 2, 3, 100, 16384, 16385, 32768, 70001])
def test_every_pass_is_a_permutation(size):
    passes = shuffled(7, size, 5 * size, 8 * size).reshape(3, size)
    assert (np.sort(passes) == np.arange(size)).all()


@given(st.sampled_from([1, 7, 300, 20000]), st.integers(0, 10**12), st.integers(1, 900), st.data())
def test_a_draw_is_the_same_in_any_block(size, start, count, data):
    cut = data.draw(st.integers(0, count - 1))
    whole = shuffled(3, size, start, start + count)
    assert whole[cut:].tolist() == shuffled(3, size, start + cut, start + count).tolist()


def test_a_pool_beyond_32_bits_is_drawn_without_being_listed():
    rows = shuffled(1, 10**12, 10**11, 10**11 + 1000)
    assert len(set(rows.tolist())) == 1000
    assert 0 <= rows.min() < 10**11 < 9 * 10**11 < rows.max() < 10**12


def test_all_orders_of_a_small_set_are_equally_likely():
    orders = Counter(map(bytes, shuffled(1, 5, 0, 5 * 60000).astype("u1").reshape(-1, 5)))
    assert len(orders) == 120
    assert deviation(list(orders.values())) < 4


@pytest.mark.parametrize("size", [16385, 70000])
def test_a_large_shuffle_shows_no_pattern(size):
    passes = shuffled(2, size, 0, 20 * size).reshape(20, size)
    moves = passes - np.arange(size)
    for differences in (moves, np.diff(passes), passes[:, 128:] - passes[:, :-128]):
        assert deviation(np.bincount(differences.ravel() % size, minlength=size)[1:]) < 4


def test_keys_tell_apart_what_sums_and_padding_would_not():
    parts = [(5,), (5, 0), (0, 5), (1, 4), ("5",), ("a", "b"), ("ab",), (2**64 + 5,)]
    assert len({make_key(*one) for one in parts}) == len(parts)


def test_uniform_draws_of_neighbouring_rows_and_branches_are_unrelated():
    keys = row_keys(make_key(0), range(20000))
    draws = np.hstack([uniform(keys, 2), uniform(derive(keys, 0), 1), uniform(np.roll(keys, 1), 1)])
    assert deviation(np.histogram(draws[:, 0], 100, (0, 1))[0]) < 4
    assert abs(np.corrcoef(draws.T) - np.eye(4)).max() < 0.03


@pytest.mark.parametrize("size", [1, 2, 3, 5, 17, 1000, 70_001])
def test_permuted_entries_make_a_permutation(size):
    keys = row_keys(3, np.zeros(size, np.int64))
    assert sorted(permuted(keys, size, np.arange(size))) == list(range(size))


@pytest.mark.parametrize("size", [3, 5, 10, 40])
def test_two_permuted_entries_are_about_as_likely_to_be_any_pair(size):
    keys = row_keys(3, range(400 * size * (size - 1) // (1 + size // 10)))
    first, second = (permuted(keys, size, np.full(len(keys), place)) for place in (0, 1))
    counts = np.unique(first * size + second, return_counts=True)[1]
    assert len(counts) == size * (size - 1)
    assert counts.std() < 0.05 * counts.mean() + np.sqrt(counts.mean())
