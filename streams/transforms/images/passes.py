"""Running the compiled pass over flat images of bytes, and deciding when numba is worth loading.

The pass gives the very pixels that NumPy gives step by step, so the choice never shows in a batch.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.spec import Array
from streams.transforms.images.layout import Layout

BORDERS = ("fill", "edge", "reflect")
START, LENGTH, SIZE, MIRRORED = range(4)

BLENDING_COST = 16  # NumPy takes about so many times as long to interpolate a value as to move it.
_TILE = 16  # As in `loops`.


class Compiler:
    """Gives the compiled loops once NumPy has done `patience` values' worth of their work.

    Loading them takes most of a second, and some seconds the first time ever. A preview, a test or
    a run on small batches never gets that back, so it never pays it.
    """

    def __init__(
        self, patience: float = 1 << 25, least: int = 1 << 16, module: str = "loops"
    ) -> None:
        self.patience, self.least, self.module = patience, least, module
        self.loops: Any = None

    def ready(self, work: int) -> bool:
        """Whether the loops are there, to take a batch with so much `work`."""
        if self.loops is None and work >= self.least:
            self.patience -= work
            if self.patience < 0:
                # numba may be absent, too old for NumPy, or without a folder for its cache.
                with suppress(ImportError, RuntimeError):
                    if not import_module("numba").config.DISABLE_JIT:
                        self.loops = import_module(f"streams.transforms.images.{self.module}")
                self.patience = np.inf if self.loops is None else 0
        return self.loops is not None


compiler = Compiler()


def framed(start: ArrayLike, length: ArrayLike, size: ArrayLike, mirrored: ArrayLike = 0) -> Array:
    """Return frames, of shape (rows, spatial axes, 4). A frame tells a move along one axis.

    It makes `size` pixels of the `length` from `start`, which may reach beyond the image.
    """
    parts = (start, length, size, mirrored)
    # With the rows last in memory, NumPy fills them in long runs.
    frames = np.empty((*np.broadcast(*parts).shape, 4), np.int64, order="F")
    for place, part in enumerate(parts):
        frames[..., place] = part
    return frames


@dataclass(frozen=True, eq=False)
class Pass:
    """What happens to one source of bytes, apart from the frames that its rows draw.

    Attributes:
        before: The layout of the rows, which have two spatial axes. `after` is the result's.
        borders: For each frame, the place in `BORDERS` of what lies outside the image.
        blended: The frame that interpolates, or -1. The others take the nearest pixel.
        fill: The level of the border "fill". No frame before the `blended` one may need it.
        terms: If the result is float32, `(level / divisor - mean) * factor` for each channel.
    """

    before: Layout
    after: Layout
    borders: tuple[int, ...] = ()
    blended: int = -1
    fill: int = 0
    terms: Array | None = None
    _borders: Array = field(init=False)
    _terms: Array = field(init=False)

    def __post_init__(self) -> None:
        terms = np.empty((0, 3, _TILE), np.float32)
        if self.terms is not None:
            count = self.terms.shape[1]
            channels = np.arange(count)[:, None] + np.arange(_TILE) * bool(self.after.channel)
            terms = self.terms[:, channels % count].transpose(1, 0, 2).copy()
        vars(self).update(_borders=np.array(self.borders, np.int64), _terms=terms)

    def write(self, values: Array, frames: Array, result: Array) -> Array:
        """Fill the C-contiguous `result` from stacked `values`, and return it.

        `frames` has the shape (rows, borders, 2, 4). The compiler must be `ready`.
        """
        is_last = bool(self.before.channel)
        if values.ndim == 4 and not values.flags.c_contiguous:
            # A decoder's buffer has the channels last, whichever way it is viewed.
            stored = values.transpose((0, 3, 1, 2) if is_last else (0, 2, 3, 1))
            values, is_last = (
                (stored, not is_last) if stored.flags.c_contiguous else (values, is_last)
            )
        source = values.ravel() if values.flags.writeable else values.flatten()
        compiler.loops.run(
            source.view(np.uint8),
            _shape(values, is_last),
            frames,
            self._borders,
            self.blended,
            self.fill,
            self._terms,
            result.ravel().view(np.uint8),
            _shape(result, bool(self.after.channel)),
        )
        return result


def _shape(images: Array, is_last: bool) -> tuple[int, ...]:
    """The planes, height, width and depth of stacked images."""
    shape = images.shape[1:]
    return (1, *shape, 1) if len(shape) == 2 else (1, *shape) if is_last else (*shape, 1)
