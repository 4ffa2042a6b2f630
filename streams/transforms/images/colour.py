"""Steps that change the colours of each pixel, and leave it where it is."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.errors import real_number
from streams.seeding import Keys, uniform
from streams.spec import Array, Batch, Spec
from streams.transforms.builtin import row_blocks, white_of
from streams.transforms.images import shading
from streams.transforms.images.layout import OnImages
from streams.transforms.images.planes import compiler, in_layout, planar
from streams.transforms.images.ranges import Range, checked_range, drawn
from streams.transforms.specs import Specs

# For each operation, the amount that changes nothing, the least and the most. `shading` relies on
# this order.
_OPERATIONS = {
    "brightness": (1, 0, math.inf),
    "contrast": (1, 0, math.inf),
    "saturation": (1, 0, math.inf),
    "hue": (0, -0.5, 0.5),
}
_NAMES = tuple(_OPERATIONS)
_SLACK = 1e-3  # Interpolation may take a scaled pixel just past 0 or 1.
_COST = 16  # NumPy takes about so many times as long to recolour a value as to move it.


@dataclass(frozen=True, eq=False, repr=False)
class _Recolouring(OnImages):
    @abstractmethod
    def _draw(self, keys: Keys) -> tuple[Array, Array, Array]:
        """Return the rows that change, with the operations of each in turn, and their amounts."""

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, layout = spec[self.source], self._layout(spec)
        if own.dtype.kind != "f" and own.dtype.name not in ("uint8", "uint16"):
            raise TypeError(
                f"{self!r} cannot tell which value is white in {self.source!r}, which holds "
                f"{own.dtype}. Put Scale(maximum=) before it, with the largest value."
            )
        if layout.channel is not None and own.shape[layout.channel] not in (1, 3, None):
            raise self._neither_grey_nor_rgb(own.shape)
        return {self.source: own}

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values, layout = batch[self.source], self._layout(spec)
        planes = planar(values, layout)
        if planes.shape[1] not in (1, 3):
            raise self._neither_grey_nor_rgb(values.shape[1:])
        if not planes.size:
            return {self.source: values.copy()}
        images = planes.reshape(*planes.shape[:2], -1)
        white = float(white_of(spec, self.source) or self._checked_white(images))
        rows, codes, amounts = self._draw(
            np.zeros(len(values), np.uint64) if keys is None else keys
        )
        amounts = amounts.astype(np.float32)
        adjust = compiler.loops.adjust if compiler.ready(images.size * _COST) else shading.adjust
        if values.dtype in (np.uint8, np.float32) and len(rows) == len(images):
            adjust(images, codes, amounts, white)
        else:
            for part in row_blocks(images[: len(rows)]):
                some = rows[part]
                block = images[some].astype(np.uint8 if values.dtype == np.uint8 else np.float32)
                adjust(block, codes[part], amounts[part], white)
                images[some] = np.rint(block) if values.dtype == np.uint16 else block
        return {self.source: in_layout(planes, layout)}

    def _checked_white(self, images: Array) -> int:
        """Nothing has told the range of these pixels, so their type or their values must."""
        if images.dtype.kind == "u":
            return np.iinfo(images.dtype).max
        low, high = images.min(), images.max()
        if not (low >= -_SLACK and high <= 1 + _SLACK):
            raise ValueError(
                f"{self!r} takes floats from 0 to 1, but those of {self.source!r} go from "
                f"{low:.4g} to {high:.4g}. Run it before Normalize, or after Scale(maximum=)."
            )
        return 1

    def _neither_grey_nor_rgb(self, shape: tuple[int | None, ...]) -> ValueError:
        return ValueError(
            f"{self!r} needs grey or RGB images, of 1 or 3 channels, but a row of {self.source!r} "
            f"has shape {shape}. GaussianBlur, GaussianNoise and Erase take any."
        )


@dataclass(frozen=True, eq=False, repr=False)
class ColorJitter(_Recolouring):
    """Change each row's brightness, contrast, saturation and hue, in a random order.

    Each argument is a (low, high) range to draw from, or how far it reaches either way. Images are
    grey or RGB, as uint8, uint16 or floats in 0..1, and keep their type.

    Args:
        brightness: A factor. 0.4 means from 0.6 to 1.4.
        contrast: A factor on the distance from the image's mean grey.
        saturation: A factor on the distance from the pixel's own grey.
        hue: A share of the colour circle, up to 0.5. 0.1 means from -0.1 to 0.1.
    """

    brightness: Range = 0
    contrast: Range = 0
    saturation: Range = 0
    hue: Range = 0

    random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, (_, least, most) in _OPERATIONS.items():
            if np.ndim(given := getattr(self, name)):
                self._set(**{name: checked_range(name, given, least, most)})
            else:
                real_number(name, given, 0, most)

    def _range(self, name: str) -> tuple[float, float]:
        given, (neutral, least, _) = getattr(self, name), _OPERATIONS[name]
        return given if isinstance(given, tuple) else (max(neutral - given, least), neutral + given)

    def _draw(self, keys: Keys) -> tuple[Array, Array, Array]:
        draws, ranges = uniform(keys, 8), [self._range(name) for name in _NAMES]
        is_used = [set(ranges[n]) != {_OPERATIONS[name][0]} for n, name in enumerate(_NAMES)]
        codes = np.flatnonzero(is_used)[draws[:, 4:][:, is_used].argsort(1)]
        amounts = np.take_along_axis(drawn(np.transpose(ranges), draws[:, :4]), codes, 1)
        return np.arange(len(keys)), np.ascontiguousarray(codes), np.ascontiguousarray(amounts)

    def __repr__(self) -> str:
        amounts = [f"{name}={getattr(self, name)}" for name in _NAMES if getattr(self, name)]
        others = [f"source={self.source!r}"] * (self.source != "features")
        others += [f"layout={self.layout!r}"] * (self.layout is not None)
        return f"ColorJitter({', '.join(amounts + others)})"


@dataclass(frozen=True, eq=False, repr=False)
class Grayscale(_Recolouring):
    """Make each row grey with probability `p`, keeping its three channels.

    With `p=1` it draws nothing, and so may run in evaluation too.
    """

    p: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(random=real_number("p", self.p, 0, 1) < 1)

    def _draw(self, keys: Keys) -> tuple[Array, Array, Array]:
        rows = np.flatnonzero(uniform(keys, 1)[:, 0] < self.p)
        return rows, np.full((len(rows), 1), _NAMES.index("saturation")), np.zeros((len(rows), 1))
