"""Random erasing (Zhong et al. 2020)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from streams.errors import real_number
from streams.seeding import Keys, bits, derive, uniform
from streams.spec import Array, Spec
from streams.transforms.images.geometric import Moved
from streams.transforms.images.planes import packed
from streams.transforms.images.ranges import checked_range, drawn
from streams.transforms.images.windows import Covering
from streams.transforms.specs import Specs
from streams.transforms.values import GaussianNoise

_TRIES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Erase(Covering):
    """Cover a box of random size and shape with `fill`, in each row with probability `p`.

    The box lies within the image. A row in which ten boxes in turn don't fit stays as it is. No
    pixel moves, so masks stay unless `move` names them, and so does `inside` unless asked for.

    Args:
        scale: The range of the box's share of the image's area.
        ratio: The range of its height over its width, which is drawn on a logarithmic scale.
        fill: Also a number for each channel, or `"random"`: standard normal noise for floats, and
            any level alike for integers.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    _: KW_ONLY
    fill: Any = None

    random = _takes_colours = True

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("p", self.p, 0, 1)
        self._set(
            scale=checked_range("scale", self.scale, 0, 1),
            ratio=checked_range("ratio", self.ratio, 1e-6),
        )

    @property
    def _is_noise(self) -> bool:
        return isinstance(self.fill, str) and self.fill == "random"

    @property
    def _fills(self) -> Mapping[str, Any]:
        return {} if self._is_noise else super()._fills

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, layout = spec[self.source], self._layout(spec)
        if len(layout.spatial) != 2:
            raise ValueError(
                f"{self!r} needs flat images, but a row of {self.source!r} is {own}. "
                "Use Cutout, which takes any number of spatial axes."
            )
        return super()._plan(spec)

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> tuple[Array, Array, Keys]:
        """Return each box's first pixel, its sizes (0 for no box) and a key for noise."""
        draws = uniform(keys, 3 + 2 * _TRIES)
        areas = drawn(self.scale, draws[:, 3::2]) * np.prod(sizes)
        ratios = np.exp(drawn(np.log(self.ratio), draws[:, 4::2]))
        tries = np.rint(np.sqrt(np.stack([areas * ratios, areas / ratios], -1))).astype(np.int64)
        fit = (tries < sizes).all(-1) & (draws[:, :1] < self.p)
        boxes = tries[np.arange(len(keys)), fit.argmax(1)] * fit.any(1, keepdims=True)
        return (draws[:, 1:3] * (sizes - boxes + 1)).astype(np.int64), boxes, derive(keys, "noise")

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        starts, boxes, keys = draws
        results = [packed(source.values, source.layout) for source in sources]
        for source, result in zip(sources, results, strict=True):
            planes, is_image = source.layout.planes(result), source is sources[0]
            fill = self._levels(source.name, source.spec, source.channels)[:, None, None]
            for row in np.flatnonzero(boxes.all(1)).tolist():
                (top, left), (height, width) = starts[row].tolist(), boxes[row].tolist()
                box = planes[row, :, top : top + height, left : left + width]
                box[...] = _noise(keys[row : row + 1], box) if is_image and self._is_noise else fill
        return results


def _noise(key: Keys, like: Array) -> Array:
    if like.dtype.kind == "f":
        zeros = np.zeros((1, *like.shape), np.float32)
        return GaussianNoise(1)({"features": zeros}, key)["features"][0]
    words = bits(key, like.size).reshape(like.shape)
    return words % 2 if like.dtype.kind == "b" else words.astype(like.dtype)
