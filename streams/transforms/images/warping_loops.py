"""The loops of `warping`, compiled. They release the GIL and start no threads.

`old` is flat. It holds rows of planes of a height and a width, as `shape` and `strides` tell, in
elements. `result` has those four axes.
"""

from typing import Any

import numba
import numpy as np

from streams.spec import Array

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")
_inlined = numba.njit(error_model="numpy", inline="always")


@_compiled
def pick(old: Array, shape: Any, strides: Any, steps: Array, fill: Any, result: Array) -> None:
    """Give each pixel of `result` the value under its place."""
    rows, planes, height, width = result.shape
    new, places = result.ravel(), np.empty(width, np.uint64)
    down, across = np.uint32(strides[2]), np.uint32(strides[3])
    for row in range(rows):
        y_step, x_step = steps[row, 1], steps[row, 4]
        for line in range(height):
            start, stop, y, x = _inside(steps, row, line, shape, width)
            count = np.uint64(stop - start)
            for i in range(count):
                places[i] = np.uint32(y >> 32) * down + np.uint32(x >> 32) * across
                y, x = y + y_step, x + x_step
            for plane in range(planes):
                at = np.uint64(row * strides[0] + plane * strides[1])
                to = _filled(new, (row * planes + plane) * height + line, width, start, stop, fill)
                for i in range(count):
                    new[to + i] = old[at + places[i]]


@_compiled
def blend(
    old: Array, shape: Any, strides: Any, steps: Array, fill: Any, half: Any, result: Array
) -> None:
    """Blend the four pixels around each place, in the type of `half`, and add that to round."""
    rows, planes, height, width = result.shape
    new, ys, xs = result.ravel(), np.empty((2, width), np.uint64), np.empty((2, width), np.uint64)
    down, across = np.full(width, half), np.full(width, half)
    corners = np.empty((4, width), old.dtype)
    for row in range(rows):
        for line in range(height):
            start, stop, y, x = _inside(steps, row, line, shape, width)
            count = np.uint64(stop - start)
            _around(y, steps[row, 1], shape[2], strides[2], count, ys, down)
            _around(x, steps[row, 4], shape[3], strides[3], count, xs, across)
            for plane in range(planes):
                at = np.uint64(row * strides[0] + plane * strides[1])
                to = _filled(new, (row * planes + plane) * height + line, width, start, stop, fill)
                # Fetching is apart from the arithmetic, which then vectorises.
                for i in range(count):
                    top, bottom, left, right = at + ys[0, i], at + ys[1, i], xs[0, i], xs[1, i]
                    corners[0, i], corners[1, i] = old[top + left], old[top + right]
                    corners[2, i], corners[3, i] = old[bottom + left], old[bottom + right]
                for i in range(count):
                    first = _between(corners[0, i], corners[1, i], across[i])
                    second = _between(corners[2, i], corners[3, i], across[i])
                    new[to + i] = _between(first, second, down[i]) + half


@_inlined
def _between(start: Any, end: Any, share: Any) -> Any:
    real = type(share)
    return real(start) + (real(end) - real(start)) * share


@_inlined
def _inside(steps: Array, row: int, line: int, shape: Any, width: int) -> tuple[int, int, int, int]:
    """Return the one run of a line's pixels that lies inside the image, and where it starts."""
    y, x = steps[row, 0] * line + steps[row, 2], steps[row, 3] * line + steps[row, 5]
    start, stop = 0, width
    for place, step, size in ((y, steps[row, 1], shape[2]), (x, steps[row, 4], shape[3])):
        last = (size << 32) - 1
        if step < 0:
            place, step = last - place, -step
        if step:
            start, stop = max(start, -(place // step)), min(stop, (last - place) // step + 1)
        elif place < 0 or place > last:
            stop = 0
    start = min(start, width)
    return start, max(start, stop), y + start * steps[row, 1], x + start * steps[row, 4]


@_inlined
def _filled(new: Array, line: int, width: int, start: int, stop: int, fill: Any) -> np.uint64:
    """Fill a line outside its run, and return where that starts."""
    at = line * width
    for i in range(np.uint64(at), np.uint64(at + start)):
        new[i] = fill
    for i in range(np.uint64(at + stop), np.uint64(at + width)):
        new[i] = fill
    return np.uint64(at + start)


@_inlined
def _around(
    first: int, step: int, size: int, stride: int, count: Any, offsets: Array, shares: Array
) -> None:
    place, last = first - (1 << 31), size - 1
    for i in range(count):
        before = place >> 32
        offsets[0, i] = np.uint32(max(before, 0)) * np.uint32(stride)
        offsets[1, i] = np.uint32(min(before + 1, last)) * np.uint32(stride)
        shares[i] = np.float32(np.int32(place >> 8 & 0xFFFFFF)) * np.float32(2.0**-24)
        place += step
