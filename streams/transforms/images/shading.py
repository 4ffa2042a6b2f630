"""The arithmetic of the colour steps, written once for NumPy and for numba.

Here `_places` gives slices, so each line works on many pixels. In `colour_loops` it counts them,
and the same lines are compiled. All arithmetic is in float32 either way, so the pixels agree.

An image is (channels, pixels) of uint8 or float32, and is changed in place. Storing into uint8
rounds down, as Pillow does.
"""

from typing import Any

import numpy as np

from streams.spec import Array

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)

_BLOCK = 1 << 14
_ZERO, _HALF, _TWO, _SIX = np.array([0, 0.5, 2, 6], np.float32)
# The luma weights of ITU-R 601. With 16 bits each, their sum over bytes is exact in float32.
_RED, _GREEN, _BLUE = np.array([19595, 38470, 7471], np.float32) / np.float32(1 << 16)


def adjust(images: Array, codes: Array, amounts: Array, white: float) -> None:
    """Apply to each image its row of operations, `codes`, by their float32 `amounts`."""
    whole, top = images.itemsize == 1, np.float32(white)
    for row in range(len(images)):
        image = images[row]
        for turn in range(codes.shape[1]):
            code, amount = codes[row, turn], amounts[row, turn]
            if code in (BRIGHTNESS, CONTRAST):
                level = _mean_grey(image, top, whole) if code == CONTRAST else _ZERO
                for channel in range(len(image)):
                    _stretch(image[channel], level, amount, top)
            elif len(image) == 3 and code == SATURATION:
                _saturate(image[0], image[1], image[2], amount, top, whole)
            elif len(image) == 3:
                _turn(image[0], image[1], image[2], amount, whole)


def _places(count: int) -> Any:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def _where(test: Any, one: Any, other: Any) -> Any:
    return np.where(test, one, other)


def _sum(values: Any) -> Any:
    return values.sum()


def _least(one: Any, other: Any) -> Any:
    return _where(one < other, one, other)


def _most(one: Any, other: Any) -> Any:
    return _where(one > other, one, other)


def _blend(start: Any, end: Any, share: Any, white: Any) -> Any:
    return _least(_most(start + share * (np.float32(end) - start), _ZERO), white)


def _grey(red: Any, green: Any, blue: Any, whole: bool) -> Any:
    grey = np.float32(red) * _RED + np.float32(green) * _GREEN + np.float32(blue) * _BLUE
    return np.floor(grey + _HALF) if whole else grey


def _mean_grey(image: Array, white: Any, whole: bool) -> Any:
    red, green, blue = image[0], image[len(image) // 2], image[-1]
    # A sum of whole numbers is the same in any order.
    scale = np.float32(1 if whole else (1 << 22) / np.float64(white))
    total: Any = 0
    if whole and len(red) < 1 << 23:  # Then int32 holds the sum, and twice as many go at once.
        for i in _places(len(red)):
            total = np.int32(total + _sum(np.int32(_grey(red[i], green[i], blue[i], True))))
    else:
        for i in _places(len(red)):
            total += _sum(np.int64(np.int32(_grey(red[i], green[i], blue[i], whole) * scale)))
    mean = total / len(red)
    return np.float32(np.floor(mean + 0.5) if whole else mean / np.float64(scale))


def _stretch(plane: Array, level: Any, factor: Any, white: Any) -> None:
    for i in _places(len(plane)):
        plane[i] = _blend(level, plane[i], factor, white)


def _saturate(red: Array, green: Array, blue: Array, factor: Any, white: Any, whole: bool) -> None:
    for i in _places(len(red)):
        r, g, b = red[i], green[i], blue[i]
        grey = _grey(r, g, b, whole)
        red[i] = _blend(grey, r, factor, white)
        green[i] = _blend(grey, g, factor, white)
        blue[i] = _blend(grey, b, factor, white)


def _turn(red: Array, green: Array, blue: Array, turns: Any, whole: bool) -> None:
    """Turn the hue, which keeps each pixel's highest and lowest level.

    In levels, the circle of hues is 6 times the spread of those two, so nothing is divided.
    """
    sixths, rounding = turns * _SIX, _HALF if whole else _ZERO
    for i in _places(len(red)):
        r, g, b = np.float32(red[i]), np.float32(green[i]), np.float32(blue[i])
        high, low = _most(r, _most(g, b)), _least(r, _least(g, b))
        spread = high - low
        third = spread * _TWO
        hue = _where(r == high, g - b, _where(g == high, third + b - r, r - g - third))
        hue, high = hue + sixths * spread, high + rounding
        red[i] = high - _fading(hue, spread)
        green[i] = high - _fading(hue - third, spread)
        blue[i] = high - _fading(hue + third, spread)


def _fading(distance: Any, spread: Any) -> Any:
    """How far a channel lies below the highest, for a hue at `distance` from the channel's own."""
    nearer = _least(np.abs(distance), np.abs(np.abs(distance) - _SIX * spread))
    return _least(_most(nearer - spread, _ZERO), spread)
