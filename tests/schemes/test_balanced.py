"""Balanced sampling gives the rows that the first release gave, without a loop over classes."""

import hashlib

import numpy as np
import pytest

from streams.schemes import orders

# The sizes of the classes, and a hash of the first release's plans. Never record these again.
RELEASED = {
    "20,000 classes": (np.arange(20_000) % 7 + 1, "f3601384110659b1"),
    "a long tail": (20_000 // np.arange(1, 301), "27d3d6bea5c00f56"),
    "three classes": ([1, 4, 16_384], "08d9858c220bfe11"),
    "one class": ([5], "46b8e6282a7c9a3b"),
}
NEAR = [(1, 0, 1), (1, 0, 1024), (1, 1024, 1024), (1, 700, 3), (2**64 - 1, 700, 3)]


def balanced(sizes):
    classes = np.random.RandomState(0).permutation(np.arange(len(sizes)).repeat(sizes))
    return orders.Balanced(len(classes), 64, classes=classes)


@pytest.mark.parametrize("case", RELEASED)
def test_balanced_rows_are_those_of_the_first_release(case):
    sizes, expected = RELEASED[case]
    scheme, digest = balanced(sizes), hashlib.sha256()
    for key, step, count in [*NEAR, (1, 10**12, 1), (1, 10**12, 400)]:
        digest.update(scheme.plan(key, step, count).rows.astype("<i8").data)
    assert digest.hexdigest()[:16] == expected


def test_a_step_shuffles_only_its_own_classes_and_a_loop_each_class_once(monkeypatch):
    scheme, shuffle, counts = balanced([3] * 20_000), orders.shuffled_each, []
    monkeypatch.setattr(orders, "shuffled_each", lambda *a: counts.append(len(a[0])) or shuffle(*a))
    scheme.plan(1, 500, 1)
    for step in range(0, 5000, 100):
        scheme.plan(1, step, 100)
    assert counts == [64, 20_000]
