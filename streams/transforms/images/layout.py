"""Which axis of an image holds its channels, and which are spatial."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streams.spec import Array, Spec
from streams.transforms.axes import told_channels
from streams.transforms.builtin import Builtin
from streams.transforms.specs import MOST_CHANNELS, Specs


@dataclass(frozen=True)
class Layout:
    """The axes of one row: `ndim` in all, of which `channel`, if any, is the first or the last."""

    ndim: int
    channel: int | None

    @property
    def spatial(self) -> range:
        """The row's other axes."""
        return range(self.channel == 0, self.channel or self.ndim)

    @property
    def names(self) -> list[str]:
        """Names for the axes, from which later steps tell this layout at any size."""
        return ["channel" if axis == self.channel else "spatial" for axis in range(self.ndim)]

    def sizes(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the spatial part of a row's `shape`."""
        return shape[self.channel == 0 : self.channel or self.ndim]

    def resized(self, shape: tuple[Any, ...], sizes: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return a row's `shape` with other spatial `sizes`."""
        return (*shape[: self.channel == 0], *sizes, *shape[self.channel or self.ndim :])

    def planes(self, batch: Array) -> Array:
        """View `batch` as (rows, channels, *spatial axes)."""
        return batch[:, None] if self.channel is None else np.moveaxis(batch, self.channel + 1, 1)

    def __str__(self) -> str:
        count = len(self.spatial)
        letters = "L" if count == 1 else "TDHW"[-count:].rjust(count, "T")
        return {None: letters, 0: f"C{letters}"}.get(self.channel, f"{letters}C")


@dataclass(frozen=True, eq=False, repr=False)
class OnImages(Builtin):
    """A transform that must know the layout of its source."""

    layout: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        letters = self.layout
        if letters is None:
            return
        if not isinstance(letters, str) or not re.fullmatch("C?[DHWLT]+|[DHWLT]+C", letters):
            raise ValueError(
                f"layout={letters!r} is not understood. Give a capital for each axis of a row: C, "
                "first or last, for the channels, and D, H, W, L or T for the others, as in 'CHW'."
            )

    def _layout(self, spec: Specs, spatial: int | None = None) -> Layout:
        """Tell the layout from `layout=`, the spec, a number of `spatial` axes, or the sizes."""
        own = self._numbers(spec)
        if self.layout is not None and len(self.layout) != len(own.shape):
            raise ValueError(
                f"layout={self.layout!r} names {len(self.layout)} axes, but a row of "
                f"{self.source!r} is {own}. Give a letter for each axis, without the batch axis."
            )
        found = self._told(own) or _guessed(own.shape, spatial)
        if found is None:
            example = {0: "", 1: "'L'", 3: "'CHW', 'HWC' or 'DHW'"}.get(len(own.shape), "'CDHW'")
            flat = "Run it before Flatten or on rows shaped as images; for a signal, pass"
            raise ValueError(
                f"{self!r} cannot tell which axes of {self.source!r} are spatial: a row is {own}. "
                + (
                    f"{flat if len(own.shape) == 1 else 'Pass'} layout={example}."
                    if example
                    else "Name a source of images with source=."
                )
            )
        if spatial is not None and spatial != len(found.spatial):
            raise ValueError(
                f"{self!r} gives {spatial} sizes, but a row of {self.source!r} is {own}, with "
                f"{len(found.spatial)} spatial axes. Give one for each, without the channels."
            )
        return found

    def _told(self, own: Spec) -> Layout | None:
        ndim = len(own.shape)
        if self.layout is not None:
            return Layout(ndim, self.layout.index("C") if "C" in self.layout else None)
        told = told_channels(own)
        return Layout(ndim, told.index(True) if any(told) else None) if told else None

    def _layouts_taken(self, spec: Specs) -> Mapping[str, object]:
        return {self.source: self._layout(spec)}


def _guessed(shape: tuple[int | None, ...], spatial: int | None) -> Layout | None:
    ndim = len(shape)
    if ndim == spatial or (ndim == 2 and spatial is None):
        return Layout(ndim, None)
    if ndim < 2:
        return None
    for usual in ((1, 3), range(MOST_CHANNELS + 1)):
        ends = [axis for axis in (0, ndim - 1) if shape[axis] in usual]
        if ends:
            return Layout(ndim, ends[0]) if len(ends) == 1 else None
    return None
