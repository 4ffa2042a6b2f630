"""The seeded order of rows that each protocol defines, and taking rows from its front."""

import numpy as np

from streams.labels.values import BLOCK, tally
from streams.spec import Array, Rows

PROTOCOLS = ("ladder", "usb")


def ladder_order(count: int, seed: int) -> Rows:
    """One permutation of all rows, as in the Ladder code."""
    return np.random.RandomState(seed).permutation(count).astype(np.int64, copy=False)


def usb_order(indices: Array, classes: int, seed: int) -> Array:
    """An order in which each class's rows come as the USB code permutes them.

    USB orders rows only within a class. The same generator then interleaves the classes, so that
    validation rows and a cut pool are random samples here too.
    """
    generator = np.random.RandomState(seed)
    by_class = np.argsort(indices, kind="stable").astype(np.min_scalar_type(-len(indices)))
    sizes = tally(indices, classes)
    unknown, *parts = np.split(by_class, len(indices) - sizes[::-1].cumsum()[::-1])
    for part in (*parts, unknown):
        generator.shuffle(part)
    interleaved = indices.copy()
    generator.shuffle(interleaved)
    places = np.argsort(interleaved, kind="stable")
    order = np.empty_like(by_class)
    order[places] = by_class
    return order


def earliest(order: Array, allowed: Array, count: int) -> Array:
    """Mark the first `count` rows of `order` that are `allowed`."""
    return earliest_by_class(order, allowed, None, np.array([count]))


def earliest_by_class(order: Array, allowed: Array, indices: Array | None, quotas: Array) -> Array:
    """Mark the first `quotas[c]` `allowed` rows of each class `c` in `order`.

    It reads only as much of the order as it needs, in blocks that double, and never loops over
    the classes.
    """
    chosen = np.zeros(len(allowed), bool)
    # The last entry serves index -1: rows with no class are never taken.
    wanted = np.append(quotas, 0)
    start, size = 0, max(1024, len(quotas))
    while start < len(order) and wanted.any():
        rows = order[start : start + size]
        rows = rows[allowed[rows]]
        start, size = start + size, max(size, min(2 * size, BLOCK))
        if indices is None:
            rows = rows[: wanted[0]]
            wanted[0] -= len(rows)
        else:
            rows = rows[wanted[indices[rows]] > 0]
            classes = indices[rows]
            found = np.bincount(classes, minlength=len(wanted))
            if (found > wanted).any():
                by_class = np.argsort(classes, kind="stable")
                classes = classes[by_class]
                ranks = np.arange(len(rows)) - (found.cumsum() - found)[classes]
                rows = rows[by_class[ranks < wanted[classes]]]
            wanted -= np.minimum(found, wanted)
        chosen[rows] = True
    return chosen
