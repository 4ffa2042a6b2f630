"""What a column tells of its storage, without reading its rows."""

import numpy as np

from streams import ArrayDataset, open_dataset
from streams.datasets import Subset
from streams.formats.hdf5.writer import Split, write_hdf5
from tests.formats.hdf5.helpers import numbered, write, write_fuel

RAGGED = {"features": [np.zeros((n, 2)) for n in (3, 1, 4, 2)]}


def test_extents_are_the_chunks_that_a_split_touches(tmp_path):
    arrays, splits = {"features": numbered(30, 5000)}, {"train": (6, 21)}
    chunked = open_dataset(write_fuel(tmp_path / "a.h5", arrays, splits, chunks=(8, 5)))
    bounds, nbytes, *_ = chunked.stored_column("features").extents()
    assert (bounds.tolist(), nbytes.tolist()) == ([0, 2, 10, 15], [40_000, 160_000, 100_000])
    plain = open_dataset(write(tmp_path / "b.h5", arrays))
    assert plain.stored_column("features").extents().divisible


def test_the_lengths_of_ragged_rows_are_known_in_memory_in_a_file_and_from_many(tmp_path):
    write_hdf5(tmp_path / "all.h5", {"train": Split.of(ArrayDataset(RAGGED))})
    files = [write(tmp_path / f"{n}.h5", {"X": row}) for n, row in enumerate(RAGGED["features"])]
    many = open_dataset(files, one_row_per_file=True)
    for dataset in (ArrayDataset(RAGGED), open_dataset(tmp_path / "all.h5"), many):
        assert dataset.stored_column("features").lengths().tolist() == [3, 1, 4, 2]
        assert Subset(dataset, [2, 0]).stored_column("features").lengths().tolist() == [4, 3]


def test_two_ways_to_one_stored_row_give_one_address(tmp_path):
    path = write_fuel(
        tmp_path / "a.h5", {"features": numbered(9)}, {"train": (0, 6), "test": [5, 8]}
    )
    train, test = (
        open_dataset(path, split).stored_column("features") for split in ("train", "test")
    )
    assert train.address(np.array([5])) == test.address(np.array([0]))
    assert train.address(np.array([5])) != test.address(np.array([1]))
