"""Arguments that give a range to draw from."""

import math
from typing import Any

import numpy as np

from streams.errors import real_number
from streams.spec import Array

Range = float | tuple[float, float]


def checked_range(
    name: str, given: Any, least: float = 0, most: float = math.inf
) -> tuple[float, float]:
    """Return the argument `name` as (low, high), both from `least` to `most`."""
    if np.shape(given) != (2,):
        raise TypeError(f"{name}={given!r} is not a range. Pass two numbers: (low, high).")
    low, high = (real_number(name, end, least, most) for end in given)
    if low > high:
        raise ValueError(f"{name}={given!r} runs backwards. Pass ({high:g}, {low:g}).")
    return low, high


def drawn(ends: Any, draws: Array) -> Array:
    """Spread `draws` from 0 to 1 evenly between two `ends`."""
    low, high = ends
    return low + draws * (high - low)
