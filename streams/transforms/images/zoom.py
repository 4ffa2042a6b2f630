"""Scaling images while keeping their shape, so that each row gets a size of its own."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.errors import real_number
from streams.seeding import Keys, uniform
from streams.spec import Array
from streams.transforms.images.geometric import LARGEST_SIZE, Moved, affine, checked_sizes
from streams.transforms.images.passes import framed
from streams.transforms.images.ranges import Range, checked_range, drawn
from streams.transforms.images.resize import Resampling

_LEAST_FACTOR = 0.001
_MOST_FACTOR = 32  # A larger one is likelier a size in pixels, and would fill the memory.


@dataclass(frozen=True, eq=False, repr=False)
class Zoom(Resampling):
    """Scale all spatial axes of each row alike, interpolating as `Resize` does.

    The whole image stays in view, so rows come out ragged, ready for a `Crop` or a `Pad`. Sizes
    are rounded to the nearest pixel. Without a range it draws nothing, and suits evaluation.

    Args:
        factor: The range (low, high) from which the factor is drawn evenly, or one factor.
        shortest: In place of a factor, the range from which the length of the shortest side is
            drawn, with both ends, or one length.
        longest: The most that the longest side may be. A row that would pass it is scaled less.
        nearest: Take the nearest pixel for the image too.
    """

    factor: Range | None = None
    _: KW_ONLY
    shortest: int | tuple[int, int] | None = None
    longest: int | None = None
    nearest: bool = False

    _keeps_all_in_view = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.factor is not None and self.shortest is not None:
            raise ValueError("A factor and shortest= both set the size of a Zoom. Pass one.")
        if self.factor is None and self.shortest is None and self.longest is None:
            raise TypeError(
                "Zoom needs a size. Pass factors, as in Zoom((0.5, 2)), or lengths, as in "
                "Zoom(shortest=(640, 800), longest=1333)."
            )
        if self.factor is not None and np.ndim(self.factor):
            self._set(factor=checked_range("factor", self.factor, _LEAST_FACTOR))
        elif self.factor is not None:
            real_number("factor", self.factor, _LEAST_FACTOR)
        if self.shortest is not None:
            self._set(shortest=checked_sizes("shortest", self.shortest, 1))
        if isinstance(self.shortest, tuple):
            checked_range("shortest", self.shortest)
        if self.longest is not None and np.ndim(checked_sizes("longest", self.longest, 1)):
            raise TypeError(f"longest={self.longest!r} is a limit, not a range. Pass one number.")
        low, high = self._ends
        if self.factor is not None and high > _MOST_FACTOR:
            raise ValueError(
                f"Zoom takes factors of up to {_MOST_FACTOR}, not {high:g}. For a size in pixels, "
                "pass shortest= or longest=."
            )
        self._set(random=low < high)

    @property
    def _ends(self) -> tuple[Any, Any]:
        given = self.shortest or self.factor or 1
        return given if isinstance(given, tuple) else (given, given)

    def _new_sizes(self, sizes: tuple[Any, ...]) -> tuple[int | None, ...]:
        if self.random or not all(sizes):
            return (None,) * len(sizes)
        return tuple(self._draw(np.zeros(1, np.uint64), sizes)[0].tolist())

    def _draw(self, keys: Keys, sizes: Any) -> Array:
        """Return each row's new sizes."""
        (low, high), draws = self._ends, uniform(keys, 1)
        if self.shortest is None:
            factors = drawn((low, high), draws)
        else:
            factors = (low + np.floor(draws * (high + 1 - low))) / np.min(sizes, -1, keepdims=True)
        if self.longest is not None:
            factors = np.minimum(factors, self.longest / np.max(sizes, -1, keepdims=True))
        new = np.maximum(factors * sizes + 0.5, 1).astype(np.int64)
        if new.shape[1] > 1 and (vast := new[(new > LARGEST_SIZE) & (factors > 1)]).size:
            raise ValueError(
                f"{self!r} would give an image a side of {vast.max():,} pixels, and the most is "
                f"{LARGEST_SIZE:,}. Bound it with longest=."
            )
        return new

    def _warp(self, draws: Array, sizes: tuple[int, ...]) -> Array:
        return affine(draws / sizes, 0)

    def _frames(self, keys: Keys, sizes: Array) -> Array:
        return framed(0, sizes, self._draw(keys, sizes))

    def _move(self, sources: list[Moved], draws: Array) -> list[Array]:
        return [self._resized(one, tuple(draws[0].tolist())) for one in sources]
