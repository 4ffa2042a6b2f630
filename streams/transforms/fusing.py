"""Running several steps on flat uint8 images as one pass, which changes no pixel.

A pass crops, flips and shifts any number of times, interpolates at most once, and ends in either
layout, as bytes or as scaled and normalised floats. Masks and `inside` get passes of their own with
the same frames. A step that would round or fill differently within a pass starts the next one.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streams.seeding import Keys
from streams.spec import Array, Batch, Spec, known, ragged
from streams.transforms.base import Step
from streams.transforms.builtin import BuiltinStep
from streams.transforms.images import passes
from streams.transforms.images.framing import Framing
from streams.transforms.images.geometric import Moved, affine
from streams.transforms.images.layout import Layout
from streams.transforms.images.passes import (
    BLENDING_COST,
    BORDERS,
    LENGTH,
    MIRRORED,
    SIZE,
    START,
    Pass,
)
from streams.transforms.names import INSIDE
from streams.transforms.recycling import Recycler
from streams.transforms.specs import Specs

_NO_ROWS = np.empty(0, np.uint8)


class Fused:
    """The longest run from the start of some steps that is one pass. It may have no `steps`.

    A transform's `_join` tells what it does by calling `frame`, `reorder`, `divide` or
    `standardise`. Each returns whether the pass took that on.
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps: list[BuiltinStep] = []
        self._passes: dict[str, Pass] = {}
        self._fills: dict[str, int] = {}
        self._terms: list[Any] = []  # The divisor, and then the mean and the factor, once known.
        self._is_float = False
        self._memory: dict[str, Recycler] = defaultdict(Recycler)
        for step in steps:
            if not (isinstance(step, BuiltinStep) and self._takes(step)):
                break
            self.steps.append(step)
        if not self._passes:
            self.steps = []  # Arithmetic alone is one pass of NumPy's already.
        elif self._is_float:
            self._settle_terms()

    def _takes(self, step: BuiltinStep) -> bool:
        source = step.transform.source
        if not (step.written and step.trusted and step.settled) or getattr(
            step, "_watches_targets", False
        ):
            return False
        if not self.steps:
            self._source, self._row = source, step.before[source]
        is_image = self._row.dtype == np.uint8 and len(self._row.shape) in (2, 3)
        return is_image and source == self._source and step.transform._join(self, step.before)

    def _image(self, layout: Layout) -> Pass | None:
        """The image's pass so far, if a step that takes its rows in `layout` can go on with it."""
        if self._source in self._passes:
            own = self._passes[self._source]
            return own if own.after == layout else None
        return Pass(layout, layout) if _is_flat(self._row, layout) else None

    def frame(self, transform: Any, spec: Specs) -> bool:
        """Move the image and its companions by the frames of a `Framing`."""
        layouts, followers = transform._layouts(spec), transform._followers(spec)
        image = self._image(layouts[self._source])
        if image is None or not layouts.keys().isdisjoint(followers.entries):
            return False
        started = {INSIDE} - spec.keys()  # It is all true until here, however those frames move it.
        if image.borders and layouts.keys() - started != self._passes.keys():
            return False
        sizes = image.after.sizes(spec[self._source].shape)
        joined, fills = {}, dict(self._fills)
        for name, layout in layouts.items():
            row = spec.get(name) or Spec(sizes, bool)
            new = Pass(layout, layout, (BORDERS.index("edge"),) * len(image.borders))
            own = image if name == self._source else self._passes.get(name, new)
            is_float = own is image and self._is_float
            if own.after != layout or not (own is image or _is_flat(row, layout)):
                return False
            if transform._blends(Moved(name, _NO_ROWS.astype(row.dtype), layout, row)):
                if own.blended >= 0 or name in fills or row.dtype != np.uint8:
                    return False
                own = replace(own, blended=len(own.borders))
            if (border := transform._border(name, sizes)) == "fill":
                # Its bytes tell 0 from -0. Zero is the one level that scaling leaves as it is.
                fill = int.from_bytes(transform._fill(name, row).tobytes(), "little")
                if fills.setdefault(name, fill) != fill or (is_float and (fill or self._terms[1:])):
                    return False
            borders = (*own.borders, BORDERS.index(border or "fill"))
            joined[name] = replace(own, borders=borders, fill=fills.get(name, 0))
        self._passes, self._fills = joined, fills
        return True

    def reorder(self, before: Layout, after: Layout) -> bool:
        """Put the channels elsewhere."""
        if image := self._image(before):
            self._passes[self._source] = replace(image, after=after)
        return image is not None

    def divide(self, divisor: np.float32 | None) -> bool:
        """Make float32, and divide by a `divisor` if there is one."""
        if divisor is not None and self._terms:
            return False
        self._is_float = True
        self._terms += [] if divisor is None else [divisor]
        return True

    def standardise(self, mean: Array, factor: Array, layout: Layout | None) -> bool:
        """Subtract and multiply in float32, by terms that broadcast over a row."""
        image = self._passes.get(self._source) or (layout and self._image(layout))
        if not image or self._terms[1:]:
            return False
        if any(size != 1 for term in (mean, factor) for size in image.after.sizes(term.shape)):
            return False
        self._passes[self._source], self._is_float = image, True
        self._terms = [*(self._terms or [1]), mean.ravel(), factor.ravel()]
        return True

    def _settle_terms(self) -> None:
        image = self._passes[self._source]
        channel = image.before.channel
        terms = np.empty((3, 1 if channel is None else self._row.shape[channel] or 0), np.float32)
        terms[0], terms[1], terms[2] = self._terms + [1, 0, 1][len(self._terms) :]
        self._passes[self._source] = replace(image, terms=terms)

    def run(self, batch: Batch, keys: Sequence[Keys | None]) -> Batch | None:
        """Run the steps, each with its `keys`. `None` if they have to run one by one instead.

        That is so without numba, and for a batch that some step will refuse or warn of.
        """
        if not (sizes := self._sizes(batch)):
            return None
        count, after, made = len(batch[self._source]), self.steps[-1].after, {}
        pairs = zip(self.steps, keys, strict=True)
        moving = {step: own for step, own in pairs if isinstance(step.transform, Framing)}
        frames, new_sizes = np.empty((count, len(moving), 2, 4), np.int64), np.array(sizes)
        for number, (step, own) in enumerate(moving.items()):
            own = np.zeros(count, np.uint64) if own is None else own
            frames[:, number] = step.transform._frames(own, new_sizes)
            new_sizes = frames[: None if step.after[self._source].ragged else 1, number, :, SIZE]
        for name, work in self._passes.items():
            values = batch.get(name)
            if values is None:  # One of the steps starts `inside`.
                values = ragged(np.ones(one, bool) for one in sizes * (count // len(sizes)))
            made[name] = _written(work, values, frames, new_sizes, after[name], self._memory[name])
        for step, own_frames in zip(moving, frames.swapaxes(0, 1), strict=True):
            made |= _followed(step, batch | made, own_frames)
        return batch | made

    def _sizes(self, batch: Batch) -> list[tuple[int, ...]] | None:
        """The spatial sizes of each row, or once for all if stacked, if the pass is to run."""
        image, rows = self._passes[self._source], batch[self._source]
        work = sum(row.size for row in rows) if rows.dtype == object else rows.size
        work *= BLENDING_COST if image.blended >= 0 else 1
        if not work or not passes.compiler.ready(work):
            return None
        found = []
        for name in self._passes.keys() & batch.keys():
            rows, layout = batch[name], self._passes[name].before
            rows = rows if rows.dtype == object else rows[:1]
            if len({row.dtype for row in rows}) > 1:
                return None
            found.append([layout.sizes(row.shape) for row in rows])
        sizes = found.pop()
        return sizes if all(map(all, sizes)) and all(other == sizes for other in found) else None


def _followed(step: Any, batch: Batch, frames: Array) -> Batch:
    """Return the boxes, their classes and `geometry` after the `frames` of one step."""
    if not any(step.followers):
        return {}
    views, mirrored = frames[..., SIZE], frames[..., MIRRORED]
    factors = (1 - 2 * mirrored) * views / frames[..., LENGTH]
    warps = affine(factors, mirrored * views - factors * frames[..., START])
    return step.followers.each_moved(step.transform, batch, warps, views, step.after)


def _is_flat(row: Spec, layout: Layout) -> bool:
    """Whether the compiled pass takes such rows."""
    is_counted = layout.channel is None or bool(row.shape[layout.channel])
    return row.dtype.itemsize == 1 and len(layout.spatial) == 2 and is_counted


def _written(
    own: Pass, values: Array, frames: Array, sizes: Array, row: Spec, memory: Recycler
) -> Array:
    """Return the batch of rows of the spec `row` and the spatial `sizes` that a pass gives."""
    if row.ragged:
        each = np.broadcast_to(sizes, (len(values), 2)).tolist()
        result = ragged(np.empty(own.after.resized(row.shape, one), row.dtype) for one in each)
    else:
        result = memory.empty((len(values), *known(row.shape)), row.dtype)
        if values.dtype != object:
            return own.write(values, frames, result)
    for number, (one, target) in enumerate(zip(values, result, strict=True)):
        own.write(one[None], frames[number : number + 1], target[None])
    return result
