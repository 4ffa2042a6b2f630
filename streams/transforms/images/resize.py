"""Resizing, in any number of dimensions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.spec import Array
from streams.transforms.images.companions import is_mask
from streams.transforms.images.geometric import Geometric, Moved, Sizes, affine, per_axis
from streams.transforms.images.resampling import resized


@dataclass(frozen=True, eq=False, repr=False)
class Resize(Geometric):
    """Resize each row to `size`, keeping its dtype. Ragged rows come out stacked.

    Images are interpolated linearly, over a wider span when they shrink, as Pillow's bilinear
    filter does. Booleans, masks, `targets` and all that moves along, but for a signal, take the
    nearest pixel.

    Args:
        size: A whole number for all spatial axes, or one for each.
        keep_aspect: Scale all axes alike, just enough to cover `size`, ready for a crop.
        nearest: Take the nearest pixel for the image too.
    """

    size: Sizes
    _: KW_ONLY
    keep_aspect: bool = False
    nearest: bool = False

    _least_sizes = (("size", 1),)
    _keeps_all_in_view = True

    def _new_sizes(self, sizes: tuple[Any, ...]) -> tuple[int | None, ...]:
        wanted = per_axis(self.size, len(sizes))
        if not self.keep_aspect:
            return wanted
        if not all(sizes):
            return (None,) * len(sizes)
        factor = max(new / old for new, old in zip(wanted, sizes, strict=True))
        return tuple(round(old * factor) for old in sizes)

    def _warp(self, draws: Any, sizes: tuple[int, ...]) -> Array:
        return affine(np.array(self._new_sizes(sizes)) / sizes, 0)

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        sizes = self._new_sizes(sources[0].sizes)
        return [
            resized(one.values, one.layout, sizes, self.nearest or not blends(one, self.source))
            for one in sources
        ]


def blends(source: Moved, image: str) -> bool:
    """Whether a source that moves with `image` is interpolated. Codes take the nearest pixel."""
    name, values, _, row = source
    codes = values.dtype == bool or name == "targets" or is_mask(name, row)
    return not codes and (name == image or row.kind == "signal")
