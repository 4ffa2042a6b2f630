"""Gaussian blur, along one spatial axis after another."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.errors import real_number, whole_number
from streams.seeding import Keys, uniform
from streams.spec import Array, Batch, Spec
from streams.transforms.builtin import row_blocks
from streams.transforms.images.layout import OnImages
from streams.transforms.images.passes import BLENDING_COST, Compiler
from streams.transforms.images.planes import packed
from streams.transforms.images.ranges import Range, checked_range, drawn
from streams.transforms.specs import Specs

_REACH = 3  # In sigmas. What lies beyond is less than a grey level.
_LEAST_SIGMA, _MOST_SIGMA = 1e-6, 1000

compiler = Compiler(module="blur_loops")


@dataclass(frozen=True, eq=False, repr=False)
class GaussianBlur(OnImages):
    """Blur each row with probability `p`, along all its spatial axes. The border is reflected.

    Rows keep their type, and integers are rounded.

    Args:
        sigma: The standard deviation in pixels, or a (low, high) range to draw it from.
        kernel_size: An odd number of pixels to cut the kernel off at. By default it reaches three
            sigmas either way.
    """

    sigma: Range = (0.1, 2.0)
    _: KW_ONLY
    p: float = 1.0
    kernel_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ends = self.sigma if np.ndim(self.sigma) else (self.sigma, self.sigma)
        low, high = checked_range("sigma", ends, _LEAST_SIGMA, _MOST_SIGMA)
        if self.kernel_size is not None:
            if whole_number("kernel_size", self.kernel_size, 1) % 2 == 0:
                raise ValueError(
                    f"kernel_size={self.kernel_size} has no middle pixel. Pass an odd number."
                )
        elif np.asarray(ends).dtype.kind in "iu" and low > 1 and low % 2 == high % 2 == 1:
            raise ValueError(
                f"GaussianBlur({self.sigma}) looks like a kernel size, which torchvision takes "
                f"first, but here sigma comes first. Pass kernel_size={high:g}, or write the sigma "
                f"with a decimal point: {high}."
            )
        self._set(
            sigma=(low, high) if np.ndim(self.sigma) else low,
            random=real_number("p", self.p, 0, 1) < 1 or low < high,
        )

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, _ = spec[self.source], self._layout(spec)
        if own.dtype.kind == "b":
            raise TypeError(
                f"{self!r} needs levels, but {self.source!r} holds booleans. Put Scale() before it."
            )
        return {self.source: own}

    def _draw(self, keys: Keys) -> tuple[Array, Array]:
        """Return each row's weights, from the middle outwards, and its radius: 0 to leave it."""
        draws, ends = uniform(keys, 2), np.broadcast_to(self.sigma, 2)
        sigmas = drawn(ends, draws[:, 1:])
        # Five sigmas away, a weight is too small to change a sum in float32 by much.
        reach, most = (5, self.kernel_size // 2) if self.kernel_size else (_REACH, math.inf)
        radii = np.minimum(np.ceil(reach * sigmas), most).astype(np.int64) * (draws[:, :1] < self.p)
        distances = np.arange(min(math.ceil(reach * ends[1]), most) + 1)
        weights = np.exp(-0.5 * (distances / sigmas) ** 2) * (distances <= radii)
        return weights / (2 * weights.sum(1, keepdims=True) - 1), radii[:, 0]

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values, layout = batch[self.source], self._layout(spec)
        values, axes = values if values.flags.carray else packed(values, layout), layout.spatial
        result = np.empty(values.shape, values.dtype)
        weights, radii = self._draw(np.zeros(len(values), np.uint64) if keys is None else keys)
        exact = np.promote_types(values.dtype, np.float32)
        weights, is_direct = weights.astype(exact), values.dtype in (np.uint8, exact)
        blur = compiler.loops.blur if compiler.ready(values.size * BLENDING_COST) else _blur
        for rows in row_blocks(values) if values.size else ():
            if not radii[rows].any():
                result[rows] = values[rows]
                continue
            block = values[rows] if is_direct else values[rows].astype(exact)
            for axis in axes:
                is_last = is_direct and axis == axes[-1]
                target = result[rows] if is_last else np.empty(block.shape, exact)
                shape = len(block), math.prod(block.shape[1 : axis + 1]), block.shape[axis + 1], -1
                blur(block.reshape(shape), target.reshape(shape), weights[rows], radii[rows])
                block = target
            if not is_direct:
                result[rows] = block if values.dtype.kind == "f" else np.rint(block)
        return {self.source: result}


def _blur(rows: Array, result: Array, weights: Array, radii: Array) -> None:
    """Filter `rows`, of shape (rows, outer, length, inner), along their length into `result`."""
    length = rows.shape[2]
    for row, target, weight, radius in zip(rows, result, weights, radii.tolist(), strict=True):
        wide = np.pad(row.astype(weights.dtype), [(0, 0), (radius, radius), (0, 0)], "reflect")
        total = wide[:, radius : radius + length] * weight[0]
        for away in range(1, radius + 1):
            before, after = wide[:, radius - away :], wide[:, radius + away :]
            total += (before[:, :length] + after[:, :length]) * weight[away]
        target[...] = total + np.float32(0.5) if result.itemsize == 1 else total
