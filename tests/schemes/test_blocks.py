"""The order by block, on pools that exist only as their extents."""

import pickle
import tracemalloc
from collections import Counter
from itertools import islice, takewhile

import numpy as np
import pytest

import streams
from streams import Shuffled
from streams.datasets import Extents
from streams.sampling import by_block
from streams.schemes.blocks import ByBlock
from streams.schemes.layout import layout_of
from streams.schemes.share import Share
from tests.helpers import Counting, numbered_arrays, rows_of

KIB, MIB, GIB, KEY = 1 << 10, 1 << 20, 1 << 30, 11


def flat(count, row_bytes):
    return Extents(np.array([0, count]), np.array([count * row_bytes]), divisible=True)


def chunks(count, rows, nbytes):
    return Extents(np.arange(count + 1) * rows, np.full(count, nbytes))


def made(extents, batch_size, window=2 * GIB, rows=None, **options):
    layout = layout_of(extents, window, rows)._asdict()
    rows = int(extents.bounds[-1]) if rows is None else rows
    return ByBlock(rows, batch_size, **layout, window=window, **options)


def small(seed):
    """Uneven blocks with holes, in a window of a few, finite or endless."""
    random = np.random.default_rng(seed)
    counts = random.integers(1, 9, random.choice([5, 70, 200, 450]))
    extents = Extents(np.append(0, counts.cumsum()), random.integers(40, 64, len(counts)) * KIB)
    rows = np.flatnonzero(random.random(counts.sum()) < random.choice([0.6, 1]))
    window = min(int(random.choice([1, 9, 30])) * 64 * KIB, len(counts) * 16 * KIB)
    options = [{}, {"endless": True}, {"drop_last": len(rows) >= 36}][seed % 3]
    return made(extents, int(random.choice([12, 24, 36])), window, rows, **options)


def dealt(scheme, first, count, share):
    """A rank's rows in each of some steps, across epochs."""
    steps = []
    while (left := count - len(steps)) > 0:
        step = first + len(steps)
        left = left if scheme.endless else min(left, scheme.length - step % scheme.length)
        steps += [rows for some, _ in scheme.dealt(KEY, step, left, share) for rows in some]
    return steps


@pytest.mark.parametrize("seed", range(12))
def test_each_lane_reads_its_stretch_of_the_tape_window_by_window(seed):
    scheme = small(seed)
    size, lanes, count = scheme.batch_size, scheme.lanes, scheme.size
    for number in (0, 1, 10**9 + 1):
        drawn = scheme.positions(KEY, number * count, (number + 1) * count)
        assert sorted(drawn) == list(range(count))
        places = (np.arange(count) + (number * count if scheme.endless else 0)) % size
        blocks = scheme._tape(KEY, number)[0]
        tape = [(b, p) for b in blocks for p in range(scheme.edges[b], scheme.edges[b + 1])]
        for lane in range(lanes):
            own = drawn[places // (size // lanes) == lane].tolist()
            stretch, tape = tape[: len(own)], tape[len(own) :]
            numbers = {block: i for i, block in enumerate(dict(stretch))}
            window = {p: (numbers[block] + lane) // scheme.depth for block, p in stretch}
            assert [window[position] for position in own] == list(window.values())


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("world_size", [1, 4, 6])
def test_ranks_make_the_global_batch_and_are_told_exactly_which_blocks_they_need(seed, world_size):
    scheme, first = small(seed), 10**9 + seed
    count = 2 * scheme.size // scheme.batch_size + 3
    shares = [Share(rank, world_size) for rank in range(world_size)]
    ranks = [dealt(scheme, first, 2 * count, share) for share in shares]
    for whole, *parts in zip(dealt(scheme, first, count, Share()), *ranks, strict=False):
        assert np.concatenate(parts)[: len(whole)].tolist() == whole.tolist()
    for share, steps in zip(shares, ranks, strict=True):
        needed = {step: set(scheme.located(rows)[0]) for step, rows in enumerate(steps, first)}
        uses = list(takewhile(lambda u: u.first < first + count, scheme.uses(KEY, first, share)))
        assert [use.first for use in uses] == sorted(use.first for use in uses)
        assert all(use.block in needed[use.first] for use in uses)
        for step in range(first, first + count):
            assert needed[step] <= {use.block for use in uses if use.first <= step <= use.last}


def test_the_rows_of_the_blocks_are_the_pools_and_a_pickle_keeps_them():
    rows = np.array([1, 2, 9, 12, 13, 15])
    scheme = made(chunks(5, 4, 60 * KIB), 2, 100 * KIB, rows)
    assert [scheme.rows_in(block).tolist() for block in range(3)] == [[1, 2], [9], [12, 13, 15]]
    assert scheme.located(rows)[0].tolist() == [0, 0, 1, 2, 2, 2]
    assert (scheme.fetched(KEY), scheme.used) == (180 * KIB, 90 * KIB)
    assert not list(scheme.uses(KEY, 0, Share(2, 3, training=False)))
    again = pickle.loads(pickle.dumps(scheme.renumbered()))
    assert rows[again.plan(KEY, 3, 3).rows].tolist() == scheme.plan(KEY, 3, 3).rows.tolist()


def test_blocks_are_filled_up_to_their_size_and_never_span_a_break():
    sizes = np.array([200, 200, 200, 900, 100, 100, 100, 1200]) * KIB
    bounds = np.array([0, 1, 2, 3, 4, 5, 6, 7, 19])
    layout = layout_of(Extents(bounds, sizes, np.array([0, 6]), np.arange(8) == 7), 2 * GIB)
    assert layout.edges.tolist() == [0, 2, 3, 4, 6, 7, 12, 17, 19]
    assert (layout.nbytes // KIB).tolist() == [400, 200, 900, 200, 100, 500, 500, 200]


@pytest.mark.parametrize(("window", "block"), [(64 * GIB, 512), (GIB, 256), (MIB, 64)])
def test_blocks_shrink_with_the_window(window, block):
    assert layout_of(flat(10**5, KIB), window).nbytes.max() == block * KIB


def test_a_pool_that_fits_the_window_is_shuffled_as_usual_and_kept():
    rows = np.arange(5, 40_000, 2)
    scheme, usual = made(flat(40_000, KIB), 64, rows=rows), Shuffled(rows, 64)
    for share in (Share(), Share(3, 8)):
        pairs = zip(dealt(scheme, 300, 20, share), dealt(usual, 300, 20, share), strict=True)
        assert all(np.array_equal(*pair) for pair in pairs)
    assert list(scheme.uses(KEY, 7, Share(1, 2))) == [(block, 7, None) for block in range(79)]
    assert (scheme.fetched(KEY, 8), scheme.mixing(KEY)) == (8 * 40_000 * KIB, 1)


def simulated(scheme, world_size):
    """The bytes fetched for each one used in the first epoch, and the most that any rank holds."""
    total = peak = 0
    for rank in range(world_size):
        uses, changes = scheme.uses(KEY, 0, Share(rank, world_size)), Counter()
        for block, first, last in takewhile(lambda use: use.first < scheme.length, uses):
            total += (size := int(scheme.nbytes[block]))
            changes.update({first: size, last + 1: -size})
        peak = max(peak, np.cumsum([changes[step] for step in sorted(changes)]).max())
    return total / scheme.used, peak


PHOTOS = np.random.default_rng(0).lognormal(11.5, 0.5, 100_000).astype(int)
# The extents, lanes, depth, bytes for each one used at 1, 8 and 64 ranks, and the mixing.
POOLS = {
    "photographs": (Extents(np.arange(100_001), PHOTOS), 448, 10, (1.02, 1.04, 1.04), 0.98),
    "small rows": (chunks(20_000, 10, 510 * KIB), 448, 9, (1.02, 1.04, 1.04), 0.97),
    "large blocks": (chunks(1100, 640, 64 * MIB), 32, 1, (1.03, 1.06, 2.3), 0.58),
}


@pytest.mark.parametrize("pool", POOLS)
def test_a_pool_of_five_windows_is_fetched_about_once_and_mixed_well(pool):
    extents, lanes, depth, ratios, mixing = POOLS[pool]
    scheme = made(extents, 448)
    assert (scheme.lanes, scheme.depth) == (lanes, depth)
    assert mixing <= scheme.mixing(KEY) <= mixing + 0.06
    for world_size, most in zip((1, 8, 64), ratios, strict=True):
        ratio, peak = simulated(scheme, world_size)
        assert 1 < ratio < most + 0.01
        assert scheme.fetched(KEY, world_size) / scheme.used == pytest.approx(ratio, rel=0.01)
        if pool != "large blocks":
            assert peak < 1.1 * 2 * GIB / world_size


def test_mixing_follows_the_classes_so_a_shuffled_file_is_as_good_as_any():
    scheme = made(chunks(1100, 640, 64 * MIB), 448)
    ordered = np.arange(scheme.size) * 1000 // scheme.size
    assert scheme.mixing(KEY, ordered) == scheme.mixing(KEY) < 0.62
    assert scheme.mixing(KEY, np.random.default_rng(0).permutation(ordered)) > 0.995


def test_the_first_batch_after_a_resume_needs_less_than_a_window():
    scheme = made(chunks(20_000, 10, 510 * KIB), 448)
    uses = takewhile(lambda use: use.first == 10**9, scheme.uses(KEY, 10**9, Share(2, 4)))
    assert len(list(uses)) == 448 // 4


def test_a_rank_among_512_plans_its_own_rows_of_a_billion_in_the_memory_of_blocks(monkeypatch):
    tracemalloc.start()
    try:
        scheme, share, planned = made(flat(10**9, 200), 32_768), Share(300, 512), []
        found = scheme._found
        monkeypatch.setattr(scheme, "_found", lambda k, d: planned.append(len(d)) or found(k, d))
        steps = dealt(scheme, 10**12, 100, share)
        assert planned == [100 * 64] and len(np.unique(steps)) == 100 * 64
        uses = list(islice(scheme.uses(KEY, 10**12, share), 8))
        assert {use.block for use in uses} == set(scheme.located(steps[0])[0])
        assert tracemalloc.get_traced_memory()[1] < 150 * len(scheme.nbytes) < 10**9 / 16
    finally:
        tracemalloc.stop()


def test_the_front_door_gives_each_row_once_and_a_state_of_other_blocks_is_refused():
    def train(window, width=2000):
        rows = numbered_arrays(600) | {"wide": np.zeros((600, width), "uint8")}
        options = {"labeled": 10, "valid": 50, "batch_size": 8}
        return streams.semi_supervised(rows, **options, unlabeled_sampling=by_block(window))

    data = train(128 * KIB)
    rows, state = rows_of(data.train), data.train.state_dict()
    assert sorted(rows) == data.pool_rows.tolist()
    assert len({row // 32 for row in rows[:50]}) <= 3
    with pytest.raises(ValueError, match=r"by_block\(window=131072\)' in the state"):
        train(256 * KIB).train.load_state_dict(state)
    with pytest.raises(ValueError, match="rows is"):
        train(128 * KIB, 3000).train.load_state_dict(state)


def test_rows_by_hand_may_come_in_any_order_and_none_is_read():
    rows = Counting(30_000)
    assert rows.spec and rows.asked == [0]
    scheme = by_block(64 * KIB).scheme(rows, 10, np.arange(30_000)[::-1])
    assert not scheme.fits and scheme.rows_in(0).tolist() == list(range(8192))
    assert rows.asked == [0]


@pytest.mark.parametrize(("window", "message"), [(512, "counts bytes"), ("2 GB", "whole number")])
def test_a_window_that_is_no_number_of_bytes_is_refused(window, message):
    with pytest.raises((ValueError, TypeError), match=message):
        by_block(window)
