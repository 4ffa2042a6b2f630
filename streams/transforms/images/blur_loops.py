"""The compiled twin of `blur._blur`, which makes the same sums in the same order."""

import numba
import numpy as np

from streams.spec import Array

_RUN = 1024  # So many sums stay in the fastest cache.


@numba.njit(nogil=True, cache=True, error_model="numpy")
def blur(rows: Array, result: Array, weights: Array, radii: Array) -> None:
    """Filter `rows`, of shape (rows, outer, length, inner), along their length into `result`."""
    count, outer, length, inner = rows.shape
    size, period = length * inner, max(2 * length - 2, 1)
    rounding = np.float32(0.5 if result.itemsize == 1 else 0)
    sources, targets = rows.reshape(count, outer, size), result.reshape(count, outer, size)
    # Short lines lie end to end, each with its margins, so that one run covers many.
    most = size + 2 * radii.max() * inner
    together = min(max(4 * _RUN // most, 1), outer)
    wide, sums = np.empty(together * most, weights.dtype), np.empty(together * most, weights.dtype)
    for row in range(count):
        radius, weight = radii[row], weights[row]
        margin = radius * inner
        pitch = size + 2 * margin
        for first in range(0, outer, together):
            lines = min(together, outer - first)
            for line in range(lines):
                source, middle = sources[row, first + line], wide[line * pitch + margin :]
                for i in range(size):
                    middle[i] = source[i]
            for side in range(2 * radius):
                place = side - radius if side < radius else length + side - radius
                mirrored = min(place % period, -place % period)
                for line in range(lines):
                    start = line * pitch + margin
                    to, origin = (
                        np.uint64(start + place * inner),
                        np.uint64(start + mirrored * inner),
                    )
                    for j in range(np.uint64(inner)):
                        wide[to + j] = wide[origin + j]
            end = lines * pitch - 2 * margin
            for start in range(0, end, _RUN):
                total, centre = sums[start : min(start + _RUN, end)], start + margin
                middle, share = wide[centre:], weight[0]
                for i in range(len(total)):
                    total[i] = middle[i] * share
                for away in range(1, radius + 1):
                    before, after = wide[centre - away * inner :], wide[centre + away * inner :]
                    share = weight[away]
                    for i in range(len(total)):
                        total[i] += (before[i] + after[i]) * share
            for line in range(lines):
                target, total = targets[row, first + line], sums[line * pitch :]
                for i in range(size):
                    target[i] = total[i] + rounding
