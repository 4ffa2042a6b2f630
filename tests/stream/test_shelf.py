import numpy as np
import pytest

from streams.datasets.arrays import Held
from streams.stream.shelf import Shelf


def filled(size, lengths):
    rng, shelf = np.random.default_rng(size), Shelf(len(lengths) + 1, size)
    blocks = [rng.integers(256, size=(length, size), dtype=np.uint8) for length in lengths]
    for number, block in enumerate(blocks):
        shelf[number] = block.copy()  # Only the shelf keeps it.
    return shelf, blocks


@pytest.mark.parametrize("size", [1, 3, 8, 3072, 1 << 14, (1 << 14) + 1])
def test_rows_come_from_blocks_of_any_length_wherever_they_lie(size):
    lengths = np.array([1, 7, 40_000_000 // size, 2, 170])  # The large one is mapped, far away.
    shelf, blocks = filled(size, lengths)
    owners = np.random.default_rng(0).integers(len(blocks), size=200)
    places = np.random.default_rng(1).integers(lengths[owners])
    for count in (1, 200):
        rows = shelf.taken(owners[:count], places[:count])
        expected = [blocks[own][at].tobytes() for own, at in zip(owners, places, strict=True)]
        assert rows.tobytes() == b"".join(expected[:count])
        assert rows.flags.writeable and rows.flags.owndata


@pytest.mark.parametrize(("block", "place"), [(0, 4), (0, -1), (1, 0), (2, 0), (3, 0)])
def test_a_row_that_is_not_held_is_never_read(block, place):
    shelf, _ = filled(8, [4, 4])
    del shelf[1]
    with pytest.raises(IndexError):
        shelf.taken(np.array([0, block]), np.array([0, place]))


def test_a_block_is_told_from_a_whole_held_column_without_counting_its_rows():
    assert not Held(0, np.broadcast_to(np.uint8(1), 10**15)).is_just(np.arange(3))
    assert Held(5, np.ones(3)).is_just(np.arange(5, 8))
    assert not Held(5, np.ones(3)).is_just(np.array([5, 7, 6]))
