"""Resizing whole images in any number of dimensions, and random parts of flat ones."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.seeding import Keys, uniform
from streams.spec import Array
from streams.transforms.images.companions import is_mask
from streams.transforms.images.framing import Framing
from streams.transforms.images.geometric import Moved, Sizes, affine, per_axis
from streams.transforms.images.passes import LENGTH, SIZE, START, framed
from streams.transforms.images.ranges import checked_range, drawn
from streams.transforms.images.resampling import resized

_TRIES = 10


class Resampling(Framing):
    """A transform that gives images other sizes."""

    nearest: bool

    def _blends(self, source: Moved) -> bool:
        return not self.nearest and blends(source, self.source)

    def _resized(self, source: Moved, sizes: tuple[Any, ...]) -> Array:
        return resized(source.values, source.layout, sizes, not self._blends(source))


@dataclass(frozen=True, eq=False, repr=False)
class Resize(Resampling):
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

    def _frames(self, keys: Keys, sizes: Array) -> Array:
        return framed(0, sizes, np.array([self._new_sizes(one) for one in sizes.tolist()]))

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        return [self._resized(one, self._new_sizes(one.sizes)) for one in sources]


@dataclass(frozen=True, eq=False, repr=False)
class ResizedCrop(Resampling):
    """Cut a box of random area and shape from each flat image, and resize it as `Resize` does.

    Boxes are drawn as torchvision's `RandomResizedCrop` draws them. If ten in a row don't fit in
    the image, the row gets the largest central box of an allowed shape.

    Args:
        size: A whole number for both axes, or a height and a width.
        scale: The range of the box's share of the image's area.
        ratio: The range of the box's width over its height, whose logarithm is uniform.
        nearest: Take the nearest pixel for the image too.
    """

    size: Sizes
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    _: KW_ONLY
    nearest: bool = False

    random = True
    _least_sizes = (("size", 1),)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            scale=checked_range("scale", self.scale), ratio=checked_range("ratio", self.ratio)
        )
        if self.scale[0] > 1 or not self.scale[1]:
            raise ValueError(
                f"scale={self.scale!r} fits no box, since it is a share of the image's area. "
                "Pass a range within 0 and 1, such as (0.2, 1), or use Zoom to enlarge images."
            )
        if not self.ratio[0]:
            raise ValueError(
                f"ratio={self.ratio!r} allows a box with no width. Pass one like (3 / 4, 4 / 3)."
            )

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if len(sizes) != 2:
            raise ValueError(
                f"{self!r} needs flat images, but {self.source!r} has {len(sizes)} spatial axes. "
                "Use Zoom and then Crop, which take any."
            )
        return per_axis(self.size, 2)

    def _frames(self, keys: Keys, sizes: Array) -> Array:
        draws = uniform(keys, 2 * _TRIES + 2)
        areas = drawn(self.scale, draws[:, :_TRIES]) * sizes.prod(1, keepdims=True)
        ratios = np.exp(drawn(tuple(map(math.log, self.ratio)), draws[:, _TRIES:-2]))
        tries = np.rint(np.sqrt(np.stack([areas / ratios, areas * ratios], 2)))
        fits = ((tries > 0) & (tries <= sizes[:, None])).all(2)
        found = fits.any(1, keepdims=True)
        widest = np.rint(sizes[:, ::-1] * [1 / self.ratio[0], self.ratio[1]]).clip(1, sizes)
        lengths = np.where(found, tries[np.arange(len(keys)), fits.argmax(1)], widest)
        spare = sizes - lengths
        starts = np.where(found, draws[:, -2:] * (spare + 1), spare / 2)
        return framed(starts, lengths, per_axis(self.size, 2))

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> Array:
        return self._frames(keys, np.array([sizes]))

    def _warp(self, draws: Array, sizes: tuple[int, ...]) -> Array:
        factors = draws[..., SIZE] / draws[..., LENGTH]
        return affine(factors, -factors * draws[..., START])

    def _move(self, sources: list[Moved], draws: Array) -> list[Array]:
        sizes = per_axis(self.size, 2)
        boxes = [[slice(start, start + n) for start, n, *_ in row] for row in draws.tolist()]
        results = []
        for source in sources:
            values, layout, nearest = source.values, source.layout, not self._blends(source)
            rows = zip(values[:, None], boxes, strict=True)
            results.append(
                np.concatenate([resized(row, layout, sizes, nearest, box) for row, box in rows])
            )
        return results


def blends(source: Moved, image: str) -> bool:
    """Whether a source that moves with `image` is interpolated. Codes take the nearest pixel."""
    name, values, _, row = source
    codes = values.dtype == bool or name == "targets" or is_mask(name, row)
    return not codes and (name == image or row.kind == "signal")
