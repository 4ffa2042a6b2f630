"""RandAugment, as FixMatch uses it."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.errors import real_number, require, unknown_name, whole_number
from streams.seeding import Keys, uniform
from streams.spec import Array, Spec
from streams.transforms.images.geometric import Geometric, Moved
from streams.transforms.images.planes import in_layout, planar
from streams.transforms.specs import Specs

# Each operation's range, as FixMatch has it. The kernels rely on this order.
OPERATIONS = {
    "identity": (0, 0),
    "autocontrast": (0, 0),
    "equalize": (0, 0),
    "posterize": (4, 9),
    "solarize": (0, 1),
    "brightness": (0.05, 0.95),
    "contrast": (0.05, 0.95),
    "color": (0.05, 0.95),
    "sharpness": (0.05, 0.95),
    "rotate": (-30, 30),
    "shear_x": (-0.3, 0.3),
    "shear_y": (-0.3, 0.3),
    "translate_x": (-0.3, 0.3),
    "translate_y": (-0.3, 0.3),
}
_NAMES = tuple(OPERATIONS)
_MOVING = _NAMES[_NAMES.index("rotate") :]
_LOW, _HIGH = np.array(list(OPERATIONS.values()), np.float64).T
# For `strength`: the argument that changes nothing, and how far it goes. Bits are rounded down.
_NEUTRAL = np.array([0, 0, 0, 8.5, 1, *[1] * 4, *[0] * len(_MOVING)])
_REACH = np.array([0, 0, 0, -4, -1, *[0.9] * 4, *_HIGH[-len(_MOVING) :]])
# The kernels, like Pillow, hold coordinates in 16.16 fixed point.
_LARGEST_SIDE = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class RandAugment(Geometric):
    """Apply `count` of FixMatch's operations to each row, each at a random strength.

    It takes uint8 images of 1 or 3 channels, and gives what Pillow gives. FixMatch follows it with
    a `Cutout`. It needs numba, and compiles for some seconds on its first ever use.

    Args:
        count: How many operations each row gets, drawn with replacement.
        operations: The names to draw from; by default all 14.
        magnitude: A fixed place in each operation's range, from 0 to 1, in place of a draw. Most
            operations are at their strongest at 0, where their range starts.
        strength: A fixed strength in place of a draw, from 0 for no change to 1. An operation that
            can go two ways, such as darker and brighter, takes either at random.
    """

    count: int = 2
    _: KW_ONLY
    operations: Iterable[str] | None = None
    magnitude: float | None = None
    strength: float | None = None

    random = _takes_colours = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("count", self.count, 1)
        for option, value in (("magnitude", self.magnitude), ("strength", self.strength)):
            if value is not None:
                real_number(option, value, 0, 1)
        if self.magnitude is not None and self.strength is not None:
            raise ValueError("magnitude= and strength= both fix the operations' size. Pass one.")
        if self.operations is not None:
            single = isinstance(self.operations, str)
            self._set(operations=(self.operations,) if single else tuple(self.operations))
        for name in self._names or [None]:
            if name not in _NAMES:
                raise unknown_name("operation", name, _NAMES, "RandAugment")
        require("numba", "RandAugment")

    @property
    def _names(self) -> tuple[str, ...]:
        return _NAMES if self.operations is None else tuple(self.operations)

    @property
    def _moves(self) -> bool:
        return any(name in _MOVING for name in self._names)

    @property
    def _marks_padding(self) -> bool:
        return self._moves

    def _companions(self, spec: Specs, sizes: tuple[Any, ...]) -> tuple[str, ...]:
        return super()._companions(spec, sizes) if self._moves or self.inside else ()

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, layout = spec[self.source], self._layout(spec)
        if own.dtype != np.uint8:
            raise TypeError(
                f"RandAugment needs uint8 pixels, but {self.source!r} holds {own.dtype}. "
                "Scale and normalise after it, in finish=."
            )
        channels = 1 if layout.channel is None else own.shape[layout.channel]
        if len(layout.spatial) != 2 or channels not in (1, 3):
            raise ValueError(
                f"RandAugment needs flat images of 1 or 3 channels, but a row of {self.source!r} "
                f"is {own}. Use Flip, Crop, Cutout and GaussianNoise, which take any."
            )
        return super()._plan(spec)

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if max(size or 0 for size in sizes) > _LARGEST_SIDE:
            raise ValueError(
                f"RandAugment takes images of up to {_LARGEST_SIDE:,} pixels a side, not {sizes}. "
                "Crop or Resize them first."
            )
        return sizes

    def _pads(self, sizes: tuple[int | None, ...]) -> bool:
        return self._moves

    def _draw(self, keys: Keys, sizes: tuple[int, ...] = ()) -> tuple[Array, Array]:
        """Return each row's operations, by their place in `OPERATIONS`, and their arguments."""
        draws = uniform(keys, 2 * self.count).reshape(len(keys), self.count, 2)
        allowed = np.array([_NAMES.index(name) for name in self._names], np.int64)
        codes = allowed[(draws[..., 0] * len(allowed)).astype(np.int64)]
        if self.strength is None:
            place = draws[..., 1] if self.magnitude is None else self.magnitude
            return codes, _LOW[codes] + place * (_HIGH - _LOW)[codes]
        signs = np.where((draws[..., 1] < 0.5) & (codes >= _NAMES.index("brightness")), -1, 1)
        values = _NEUTRAL[codes] + signs * self.strength * _REACH[codes]
        # Autocontrast and equalize have no strength, but 0 must change nothing.
        return codes if self.strength else np.zeros_like(codes), values

    def _warp(self, draws: Any, sizes: tuple[int, ...]) -> Array:
        from streams.transforms.images import kernels

        return np.linalg.inv(kernels.inverse_warps(*draws, *sizes))

    def _stages(self, draws: Any, sizes: tuple[int, ...]) -> list[Array]:
        turns = zip(*(np.ascontiguousarray(part.T)[..., None] for part in draws), strict=True)
        return [self._warp(turn, sizes) for turn in turns]

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        from streams.transforms.images import kernels

        codes, values = draws
        moves = np.where(codes >= kernels.ROTATE, codes, kernels.IDENTITY)
        results = []
        for source in sources:
            planes = planar(source.values, source.layout)
            fill = np.zeros(planes.shape[1], planes.dtype)
            if self._moves:
                fill[:] = self._levels(source.name, source.spec, source.channels)
            if planes.itemsize == 1:
                own = codes if source is sources[0] else moves
                kernels.augment(planes.view(np.uint8), own, values, fill.view(np.uint8))
            else:
                for row in np.flatnonzero(moves.any(1)).tolist():
                    origins = kernels.origins(moves[row], values[row], *source.sizes)
                    planes[row] = planes[row].reshape(len(planes[row]), -1).take(origins, 1)
                    np.copyto(planes[row], fill[:, None, None], where=origins < 0)
            results.append(in_layout(planes, source.layout))
        return results
