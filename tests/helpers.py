"""Data whose rows hold their own number, so that a batch shows where it came from."""

import re

import numpy as np

from streams import ArrayDataset, Dataset, Loader, Shuffled, Stream, combine


def numbered_arrays(count, classes=2):
    rows = np.arange(count)
    return {"features": rows[:, None].astype("float32"), "targets": rows % classes}


def numbered(count, classes=2):
    return ArrayDataset(numbered_arrays(count, classes))


def two_sides(labeled=10, pool=60, batch=5, pool_batch=10, drop_last=False, **options):
    data = numbered(max(labeled, pool))
    stream = combine(
        Stream(data, Shuffled(labeled, batch)),
        Stream(data, Shuffled(pool, pool_batch, drop_last=drop_last)),
    )
    return Loader(stream, **options)


def rows_of(batches, key="features_unlabeled"):
    return [int(row) for batch in batches for row in batch[key][:, 0]]


def plain(batch):
    return {key: [np.asarray(row).tolist() for row in array] for key, array in batch.items()}


def plains(batches):
    return [plain(batch) for batch in batches]


class Counting(Dataset):
    """A user's own dataset, which notes every row that it is asked for."""

    def __init__(self, count):
        self.count, self.asked = count, []

    def __len__(self):
        return self.count

    def read(self, rows):
        self.asked.extend(np.asarray(rows).tolist())
        return {"features": np.asarray(rows, "float64")[:, None], "targets": np.asarray(rows) % 2}


def case_name(value):
    """A test's id that is the same in every process, as running on several cores needs."""
    return re.sub(r" at 0x\w+", "", str(value))
