"""The order of an image's channels and spatial axes."""

from dataclasses import dataclass, replace
from typing import Any

from streams.spec import Batch, Spec
from streams.transforms.images.copying import reordered
from streams.transforms.images.layout import Layout, OnImages
from streams.transforms.specs import Specs


@dataclass(frozen=True, eq=False, repr=False)
class _ChannelOrder(OnImages):
    _first = True

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, old = spec[self.source], self._layout(spec)
        sizes, channels = old.sizes(own.shape), 1 if old.channel is None else own.shape[old.channel]
        shape = (channels, *sizes) if self._first else (*sizes, channels)
        new = Layout(len(shape), 0 if self._first else len(sizes))
        columns = own.columns if new == old else ()
        return {self.source: replace(own, shape=shape, axes=tuple(new.names), columns=columns)}

    def _join(self, fused: Any, spec: Specs) -> bool:
        return fused.reorder(self._layout(spec), Layout(3, 0 if self._first else 2))

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        planes = self._layout(spec).planes(batch[self.source])
        return {self.source: reordered(planes, last=not self._first)}


class ChannelsFirst(_ChannelOrder):
    """Put the channels before the spatial axes, as PyTorch has them. Adds the axis if absent."""


class ChannelsLast(_ChannelOrder):
    """Put the channels after the spatial axes, as Keras has them. Adds the axis if absent."""

    _first = False
