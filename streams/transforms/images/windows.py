"""Geometric transforms that copy whole pixels: flips, shifts, crops and cutouts."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from streams.errors import real_number, whole_number
from streams.seeding import Keys, uniform
from streams.spec import Array, known
from streams.transforms.images.copying import cut, mirrored, padded
from streams.transforms.images.framing import Framing
from streams.transforms.images.geometric import Geometric, Moved, Sizes, affine, per_axis
from streams.transforms.images.passes import framed
from streams.transforms.names import INSIDE
from streams.transforms.specs import Specs


@dataclass(frozen=True, eq=False, repr=False)
class Flip(Framing):
    """Mirror each row with probability `p`.

    Args:
        axis: The spatial axis to reverse, not counting the channels: by default the last, which
            is left to right. Several axes get a draw each.
    """

    p: float = 0.5
    _: KW_ONLY
    axis: int | tuple[int, ...] = -1

    random = True
    _keeps_all_in_view = True

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("p", self.p, 0, 1)
        if isinstance(self.axis, list):
            self._set(axis=tuple(self.axis))
        for axis in per_axis(self.axis, 1):
            whole_number("axis", axis, -32)

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if not all(-len(sizes) <= axis < len(sizes) for axis in per_axis(self.axis, 1)):
            raise ValueError(
                f"{self!r} names an axis that {self.source!r} lacks: it has {len(sizes)} spatial "
                "axes. Count them from 0, without the batch and the channels."
            )
        return sizes

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> Array:
        """Return whether each row is mirrored along each of the axes."""
        return uniform(keys, len(per_axis(self.axis, 1))) < self.p

    def _flipped(self, draws: Array, axes: int) -> Array:
        flipped = np.zeros((len(draws), axes), bool)
        for axis, column in zip(per_axis(self.axis, 1), draws.T, strict=True):
            flipped[:, axis] ^= column
        return flipped

    def _warp(self, draws: Array, sizes: tuple[int, ...]) -> Array:
        flipped = self._flipped(draws, len(sizes))
        return affine(1 - 2 * flipped, flipped * sizes)

    def _frames(self, keys: Keys, sizes: Array) -> Array:
        return framed(0, sizes, sizes, self._flipped(self._draw(keys, ()), sizes.shape[1]))

    def _move(self, sources: list[Moved], draws: Array) -> list[Array]:
        results = [source.values.copy() for source in sources]
        for axis, column in zip(per_axis(self.axis, 1), draws.T, strict=True):
            rows = np.flatnonzero(column)
            for source, result in zip(sources, results, strict=True):
                result[rows] = mirrored(result.take(rows, 0), source.layout.spatial[axis] + 1)
        return results


@dataclass(frozen=True, eq=False, repr=False)
class _Window(Framing):
    """A window on each row, which may reach beyond the border."""

    _: KW_ONLY
    border: str = "fill"

    _marks_padding = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.border not in ("fill", "reflect", "edge"):
            raise ValueError(
                f"border={self.border!r} is unknown. Pass 'fill', 'reflect' or 'edge'."
            )

    @abstractmethod
    def _ranges(self, sizes: tuple[int, ...]) -> list[tuple[int, int]]:
        """Return the lowest and the highest place of the window's first pixel, on each axis."""

    def _pads(self, sizes: tuple[int | None, ...]) -> bool:
        return self._border(self.source, sizes) == "fill"

    def _margins(self, sizes: tuple[Any, ...]) -> list[tuple[int, int]]:
        """Return how far a window may reach before and after each axis."""
        axes = zip(self._ranges(sizes), known(self._new_sizes(sizes)), sizes, strict=True)
        return [(max(-low, 0), max(high + new - old, 0)) for (low, high), new, old in axes]

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> Array:
        """Return the place in the image of each window's first pixel."""
        return self._starts(keys, np.array([self._ranges(sizes)]))

    def _starts(self, keys: Keys, ranges: Array) -> Array:
        low, high = ranges[..., 0], ranges[..., 1]
        return (uniform(keys, low.shape[1]) * (high - low + 1)).astype(np.int64) + low

    def _frames(self, keys: Keys, sizes: Array) -> Array:
        each = list(map(tuple, sizes.tolist()))
        new = np.array([self._new_sizes(one) for one in each])
        return framed(self._starts(keys, np.array([self._ranges(one) for one in each])), new, new)

    def _border(self, name: str, sizes: tuple[Any, ...]) -> str | None:
        if None not in sizes and not any(map(any, self._margins(sizes))):
            return None
        return "fill" if name == INSIDE else self.border

    def _warp(self, draws: Array, sizes: tuple[int, ...]) -> Array:
        return affine(1, -draws)

    def _move(self, sources: list[Moved], draws: Array) -> list[Array]:
        sizes = sources[0].sizes
        margins = self._margins(sizes)
        starts = draws + [before for before, _ in margins]
        results = []
        for name, values, layout, row in sources:
            if any(map(any, margins)):
                filled = self._border(name, sizes) == "fill"
                border = self._fill(name, row) if filled else self.border
                values = padded(values, layout, margins, border)
            results.append(cut(values, layout, starts, self._new_sizes(sizes)))
        return results


@dataclass(frozen=True, eq=False, repr=False)
class Shift(_Window):
    """Move each row by up to `pixels` either way along each spatial axis, keeping its size.

    Args:
        pixels: A whole number for all axes, or one for each.
        border: What comes in: `"fill"`, or the image itself by `"reflect"` or `"edge"`.
    """

    pixels: Sizes

    random = True
    _least_sizes = (("pixels", 0),)

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        most = per_axis(self.pixels, len(sizes))
        if any(size and pixels > size for pixels, size in zip(most, sizes, strict=True)):
            raise ValueError(
                f"{self!r} could move an image of {sizes} pixels past its own border. "
                "Shift by less, or give a number for each axis."
            )
        return sizes

    def _ranges(self, sizes: tuple[int, ...]) -> list[tuple[int, int]]:
        return [(-most, most) for most in per_axis(self.pixels, len(sizes))]


@dataclass(frozen=True, eq=False, repr=False)
class CenterCrop(_Window):
    """Cut the middle `size` pixels from each row, padding a row that is smaller.

    Args:
        size: A whole number for all spatial axes, or one for each.
        border: What pads: `"fill"`, or the image itself by `"reflect"` or `"edge"`.
    """

    size: Sizes

    _least_sizes: ClassVar[tuple[tuple[str, int], ...]] = (("size", 1),)

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return per_axis(self.size, len(sizes))

    def _ranges(self, sizes: tuple[int, ...]) -> list[tuple[int, int]]:
        axes = zip(sizes, per_axis(self.size, len(sizes)), strict=True)
        return [(start, start) for start in (int((old - new) / 2) for old, new in axes)]


@dataclass(frozen=True, eq=False, repr=False)
class Crop(CenterCrop):
    """Cut `size` pixels from a random place in each row, in any number of dimensions.

    A row that is smaller than the crop lands at a random place inside it.

    Args:
        size: A whole number for all spatial axes, or one for each.
        padding: How far the crop may reach beyond each border.
        border: What pads: `"fill"`, or the image itself by `"reflect"` or `"edge"`.
    """

    _: KW_ONLY
    padding: Sizes = 0

    random = True
    _least_sizes = (("size", 1), ("padding", 0))

    def _ranges(self, sizes: tuple[int, ...]) -> list[tuple[int, int]]:
        size, padding = per_axis(self.size, len(sizes)), per_axis(self.padding, len(sizes))
        axes = zip(sizes, size, padding, strict=True)
        ends = [(-pad, old + pad - new) for old, new, pad in axes]
        return [(min(pair), max(pair)) for pair in ends]


class Covering(Geometric):
    """A step that paints over pixels and moves none, so only what it is told to follows it."""

    @property
    def _moves(self) -> bool:
        return False

    def _companions(self, spec: Specs, sizes: tuple[Any, ...]) -> tuple[str, ...]:
        return (*(self.move or ()), *([INSIDE] if self.inside else []))

    def _pads(self, sizes: tuple[int | None, ...]) -> bool:
        return True


@dataclass(frozen=True, eq=False, repr=False)
class Cutout(Covering):
    """Cover a box of `size` pixels with `fill`, in each row with probability `p`.

    The box's centre is uniform over the image, so the border may cut it. No pixel moves, so masks
    and targets stay as they are unless `move` names them, and so does `inside` unless asked for.
    """

    size: Sizes
    _: KW_ONLY
    p: float = 1.0

    random = True
    _least_sizes = (("size", 1),)

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("p", self.p, 0, 1)

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> Array:
        return uniform(keys, len(sizes) + 1)

    def _move(self, sources: list[Moved], draws: Array) -> list[Array]:
        sizes = sources[0].sizes
        rows = np.flatnonzero(draws[:, 0] < self.p)
        box = np.array(per_axis(self.size, len(sizes)))
        starts = (draws[rows, 1:] * sizes).astype(np.int64) - box // 2
        corners = zip(np.maximum(starts, 0).tolist(), (starts + box).tolist(), strict=True)
        boxes: list[Any] = [
            (row, ..., *map(slice, *ends)) for row, ends in zip(rows.tolist(), corners, strict=True)
        ]
        results = [source.values.copy() for source in sources]
        for source, result in zip(sources, results, strict=True):
            planes, fill = source.layout.planes(result), self._fill(source.name, source.spec)
            for covered in boxes:
                planes[covered] = fill
        return results
