"""`shading`, compiled: its slices become single pixels, and its loops release the GIL.

numba renews its cache of `adjust` only when the file `shading` changes.
"""

import inspect

import numba
from numba.extending import overload, register_jitable

from streams.spec import Array
from streams.transforms.images import shading

# Otherwise the process that compiles a loop runs it without vectors, at half the speed.
_INLINED = {"forceinline": True, "error_model": "numpy"}
_FOR_ONE_PIXEL: dict[object, object] = {
    shading._places: lambda count: lambda count: range(count),
    shading._where: lambda test, one, other: lambda test, one, other: one if test else other,
    shading._sum: lambda values: lambda values: values,
}

for _, function in inspect.getmembers(shading, inspect.isfunction):
    if function in _FOR_ONE_PIXEL:
        overload(function, _INLINED)(_FOR_ONE_PIXEL[function])
    else:
        register_jitable(**_INLINED)(function)

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")

adjust = _compiled(shading.adjust)


@_compiled
def split(pixels: Array, planes: Array) -> None:
    """Copy `pixels`, of shape (rows, 3 * count), into `planes` of (rows, 3, count)."""
    for row in range(len(planes)):
        for channel in range(3):  # One loop over all three is not vectorised.
            mixed, plane = pixels[row, channel:], planes[row, channel]
            for i in range(len(plane)):
                plane[i] = mixed[3 * i]


@_compiled
def join(planes: Array, pixels: Array) -> None:
    """Undo `split`."""
    for row in range(len(planes)):
        mixed, red, green, blue = pixels[row], planes[row, 0], planes[row, 1], planes[row, 2]
        for i in range(len(red)):
            mixed[3 * i], mixed[3 * i + 1], mixed[3 * i + 2] = red[i], green[i], blue[i]
