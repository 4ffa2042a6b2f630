"""Geometric transforms that move each axis on its own, so that a run of them is one pass."""

from abc import abstractmethod
from typing import Any

from streams.seeding import Keys
from streams.spec import Array
from streams.transforms.images.geometric import Geometric, Moved
from streams.transforms.specs import Specs


class Framing(Geometric):
    """A transform whose move `passes.framed` can tell: a crop, a flip, a shift or a resize."""

    @abstractmethod
    def _frames(self, keys: Keys, sizes: Array) -> Array:
        """Return the frames of what `_move` does, with its draws and its refusals.

        `sizes` has the spatial sizes of each row, or one set of them for all.
        """

    def _border(self, name: str, sizes: tuple[Any, ...]) -> str | None:
        """What the source `name` gets beyond an image of `sizes`, if it can reach there."""
        return None

    def _blends(self, source: Moved) -> bool:
        """Whether it interpolates the `source`, rather than taking the nearest pixel."""
        return False

    def _join(self, fused: Any, spec: Specs) -> bool:
        return fused.frame(self, spec)
