"""Rows that are Python objects, and datasets that users write."""

import numpy as np
import pytest
from PIL import Image

import streams
from tests.helpers import Counting


def objects(rows):
    array = np.empty(len(rows), object)
    array[:] = rows
    return array


def brighten(image):
    image.putpixel((0, 0), image.getpixel((0, 0)) + 1)
    return image.getpixel((0, 0))


def lengthen(record):
    record["tokens"].append(0)
    return len(record["tokens"])


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize(
    ("make", "change"),
    [(lambda: Image.new("L", (2, 2)), brighten), (lambda: {"tokens": []}, lengthen)],
)
def test_a_function_that_changes_its_rows_leaves_the_dataset_alone(make, change, cache):
    arrays = {"features": objects([make() for _ in range(6)]), "targets": np.arange(6) % 2}
    data = streams.semi_supervised(
        arrays,
        labeled=2,
        batch_size=6,
        cache=cache,
        finish=lambda batch: batch | {"features": np.array([*map(change, batch["features"])])},
    )
    for _ in range(3):
        batch = data.train.batch_at(0)
        assert {*batch["features_labeled"], *batch["features_unlabeled"]} == {1}
    assert arrays["features"][0] == make()


class WithTargets(Counting):
    def read_targets(self, rows):
        return np.asarray(rows) % 2


def test_a_dataset_with_read_targets_makes_no_features_for_a_selection():
    dataset = WithTargets(1000)
    chosen = streams.select(dataset, labeled=10)
    streams.semi_supervised(dataset, selection=chosen)
    assert set(dataset.asked) == {0}  # For its spec.
    assert chosen.fingerprint == streams.select(Counting(1000), labeled=10).fingerprint
