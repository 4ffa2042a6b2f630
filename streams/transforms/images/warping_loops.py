"""The loops of `warping`, compiled. They release the GIL and start no threads.

`slabs` and `result` have the shape (rows, planes, height, width).
"""

from typing import Any

import numba
import numpy as np

from streams.spec import Array

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")


@_compiled
def pick(slabs: Array, steps: Array, fill: Any, result: Array) -> None:
    """Give each pixel of `result` the value under its place."""
    for row in range(len(result)):
        y_step, x_step = steps[row, 1], steps[row, 4]
        for line in range(result.shape[2]):
            start, stop, y, x = _inside(steps[row], line, slabs.shape, result.shape[3])
            for plane in range(result.shape[1]):
                old, new = slabs[row, plane], _filled(result[row, plane, line], start, stop, fill)
                for i in range(len(new)):
                    new[i] = old[np.uint64(y + i * y_step >> 32), np.uint64(x + i * x_step >> 32)]


@_compiled
def blend(slabs: Array, steps: Array, fill: Any, half: Any, result: Array) -> None:
    """Blend the four pixels around each place, in the type of `half`, and add that to round."""
    width = result.shape[3]
    ys, xs = np.empty((2, width), np.uint32), np.empty((2, width), np.uint32)
    down, across, corners = np.full(width, half), np.full(width, half), np.full((4, width), half)
    above, above_end, below, below_end = corners[0], corners[1], corners[2], corners[3]
    for row in range(len(result)):
        for line in range(result.shape[2]):
            start, stop, y, x = _inside(steps[row], line, slabs.shape, width)
            _around(y, steps[row, 1], slabs.shape[2], stop - start, ys, down)
            _around(x, steps[row, 4], slabs.shape[3], stop - start, xs, across)
            for plane in range(result.shape[1]):
                old, new = slabs[row, plane], _filled(result[row, plane, line], start, stop, fill)
                # Fetching is apart from the arithmetic, which then vectorises.
                for i in range(len(new)):
                    top, bottom, left, right = ys[0, i], ys[1, i], xs[0, i], xs[1, i]
                    above[i], above_end[i] = old[top, left], old[top, right]
                    below[i], below_end[i] = old[bottom, left], old[bottom, right]
                for i in range(len(new)):
                    first = above[i] + (above_end[i] - above[i]) * across[i]
                    second = below[i] + (below_end[i] - below[i]) * across[i]
                    new[i] = first + (second - first) * down[i] + half


@_compiled
def _inside(steps: Array, line: int, shape: Any, width: int) -> tuple[int, int, int, int]:
    """Return the one run of a line's pixels that lies inside the image, and where it starts."""
    y, x = steps[0] * line + steps[2], steps[3] * line + steps[5]
    start, stop = 0, width
    for place, step, size in ((y, steps[1], shape[2]), (x, steps[4], shape[3])):
        last = (size << 32) - 1
        if step < 0:
            place, step = last - place, -step
        if step:
            start, stop = max(start, -(place // step)), min(stop, (last - place) // step + 1)
        elif place < 0 or place > last:
            stop = 0
    start = min(start, width)
    return start, max(start, stop), y + start * steps[1], x + start * steps[4]


@_compiled
def _filled(line: Array, start: int, stop: int, fill: Any) -> Array:
    line[:start] = fill
    line[stop:] = fill
    return line[start:stop]


@_compiled
def _around(first: int, step: int, size: int, count: int, pixels: Array, shares: Array) -> None:
    for i in range(count):
        place = first + i * step - (1 << 31)
        before = np.int32(place >> 32)
        pixels[0, i], pixels[1, i] = max(before, 0), min(before + 1, size - 1)
        shares[i] = np.float32(np.int32(place >> 8 & 0xFFFFFF)) * np.float32(2.0**-24)
