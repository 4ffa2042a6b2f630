"""Stacking ragged rows, and images with their masks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from streams.compat import changed
from streams.errors import whole_number
from streams.spec import Array, Batch, Spec, known, truth_in
from streams.transforms.axes import CLASS_AXIS, told_channels
from streams.transforms.base import Step, Transform
from streams.transforms.builtin import Builtin, BuiltinStep, typed_fill
from streams.transforms.images.geometric import Geometric, Moved, checked_sizes, per_axis
from streams.transforms.specs import Specs

_FOR_IMAGES = ("layout", "move", "inside", "geometry")


@dataclass(frozen=True, eq=False, repr=False)
class Pad(Builtin):
    """Stack ragged rows, padded at their ends, and add their int64 lengths as `<source>_lengths`.

    The lengths have shape (rows,), or (rows, axes) where several axes are padded.

    Args:
        length: The length of every padded axis. By default it is that of the batch's longest row,
            which differs between batches and ranks, so that a cache stops before this step.
        multiple: Round the longest row's lengths up to a multiple of this. An image is then padded
            on all its spatial axes, and its masks with it. It takes `layout`, `move`, `inside`,
            `geometry` and a `fill` for each source, as a `Crop` does.
        fill: The value that pads, by default 0. That is a class, so give one for labels.
        truncate: Cut rows that are longer than `length`, which are otherwise an error.
        axis: The axis or axes of a row to pad. By default those that vary in the dataset, or the
            first, after a function of your own. For a signal it is time.
    """

    length: int | None = None
    _: KW_ONLY
    multiple: int | None = None
    fill: Any = None
    truncate: bool = False
    axis: int | tuple[int, ...] | None = None
    layout: str | None = None
    move: Sequence[str] | None = None
    inside: bool = False
    geometry: bool = False

    _varying: ClassVar[tuple[int, ...] | None] = None
    _apart: ClassVar[tuple[str, ...]] = ()  # The sources that get a later `Pad` of their own.
    _learned = (*Builtin._learned, "_varying", "_apart")

    def __post_init__(self) -> None:
        if self.length is not None:
            whole_number("length", self.length, 1)
        elif self.truncate:
            raise ValueError("truncate=True needs a length to cut at. Pass one, as in Pad(128).")
        for axis in () if self.axis is None else per_axis(self.axis, 1):
            whole_number("axis", axis, -32)
        if self.multiple is not None:
            checked_sizes("multiple", whole_number("multiple", self.multiple, 1), 1)
            if self.length is not None:
                raise ValueError("A length and multiple= both set the size of a Pad. Pass one.")
        if self._image_options:
            if self.multiple is None or self.axis is not None:
                raise ValueError(
                    f"{self._image_options[0]}= is for images with their masks, which Pad takes "
                    "with multiple= and without axis=. For the batch's largest, pass multiple=1."
                )
            self._set(move=self._canvas.move)
        self._set(row_by_row=self.length is not None)

    @property
    def _image_options(self) -> list[str]:
        given = [name for name in _FOR_IMAGES if getattr(self, name) not in (None, False)]
        return given + ["fill"] * isinstance(self.fill, Mapping)

    @property
    def _canvas(self) -> "_Canvas":
        options = {name: getattr(self, name) for name in ("source", "fill", *_FOR_IMAGES)}
        learned = {name: getattr(self, name) for name in _Canvas._learned}
        return changed(_Canvas(self, **options), **learned)

    @property
    def writes(self) -> tuple[str, ...]:
        return self.source, f"{self.source}_lengths"

    @property
    def _asking(self) -> tuple[Transform, ...]:
        return self._canvas._asking if self._image_options else ()

    def _followed_by(self, later: Sequence[Transform]) -> Transform:
        if self.multiple is None or self.axis is not None:
            return self
        apart = {step.source for step in later if isinstance(step, Pad)} - {self.source}
        asking: list[Any] = [one for step in later for one in step._asking]
        inside = self.inside or any(one.inside and one.source == self.source for one in asking)
        return changed(self, inside=inside, _apart=tuple(sorted({*apart, *self._apart})))

    def plan(self, specs: Specs) -> Step:
        if self._varying is not None or not specs:
            return super().plan(specs)
        # Settled once, so that the specs of a cache, which has seen some rows, change nothing.
        shape = specs[self.source].shape if self.source in specs and not specs.guessed else ()
        varying = tuple(axis for axis, size in enumerate(shape) if size is None)
        if self.multiple and not varying and len(shape) == 2:
            varying = (0, 1)
        return changed(self, _varying=varying).plan(specs)

    def _step(self, specs: Specs) -> BuiltinStep:
        return _PadStep(self, specs)

    def _is_image(self, own: Spec) -> bool:
        """Whether all spatial axes are padded. Two nameless ones of which one varies are not."""
        if self.multiple is None or self.axis is not None:
            return False
        if self._image_options:
            return True
        if own.kind == "signal" or len(own.shape) < 2 or own.dtype.kind not in "biuf":
            return False
        flat = own.shape.count(None) != 1 if self._varying is None else len(self._varying) == 2
        return flat or len(own.shape) > 2 or bool(told_channels(own))

    def _axes(self, own: Spec) -> list[int]:
        told = told_channels(own) if own.kind == "signal" else []
        times = [axis for axis, is_channel in enumerate(told) if not is_channel]
        times = [axis for axis in times if own.axes[axis : axis + 1] == ("time",)] or times
        usual = tuple(times[-1:]) or self._varying or (0,)
        axes = usual if self.axis is None else per_axis(self.axis, 1)
        if not all(-len(own.shape) <= axis < len(own.shape) for axis in axes):
            raise ValueError(
                f"{self!r} finds no such axis to pad: a row of {self.source!r} is {own}. "
                "Make each row an array first, and count its axes from 0."
            )
        return [axis % len(own.shape) for axis in axes]

    def _padded(self, spec: Specs) -> dict[str, list[int]]:
        """The axes to pad of each source, its own first."""
        if not self._is_image(spec[self.source]):
            return {self.source: self._axes(spec[self.source])}
        return {name: list(layout.spatial) for name, layout in self._canvas._layouts(spec).items()}

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, (_, lengths) = spec[self.source], self.writes
        if lengths in spec:
            raise ValueError(
                f"{self!r} would overwrite {lengths!r}. Pad once, or rename that source."
            )
        planned = self._canvas._plan(spec) if self._is_image(own) else {self.source: own}
        padded = self._padded(spec)
        for name, axes in padded.items():
            row = planned[name]
            self._fill(name, row, own)
            shape = [self._length(n) if axis in axes else n for axis, n in enumerate(row.shape)]
            columns = () if len(shape) - 1 in axes else row.columns
            planned[name] = replace(row, shape=tuple(shape), columns=columns)
        count = len(padded[self.source])
        return planned | {lengths: Spec(() if count == 1 else (count,), "int64", hidden=own.hidden)}

    def _length(self, longest: int | None) -> int | None:
        if self.multiple is None or longest is None:
            return self.length
        return -(-longest // self.multiple) * self.multiple

    def _fill(self, name: str, row: Spec, own: Spec) -> Array:
        if self._is_image(own):
            return self._canvas._fill(name, row)
        return typed_fill(self, name, 0 if self.fill is None else self.fill, row.dtype)

    def _doubts(self, spec: Specs) -> Iterator[str]:
        own = spec[self.source]
        is_truth = truth_in({self.source: own}) and CLASS_AXIS not in own.axes
        if self.fill is None and is_truth and not self._is_image(own):
            yield (
                f"{self!r} pads {self.source!r} with 0, which a loss takes for a label. Pass the "
                "value that yours ignores, such as fill=-100, or fill=0 if that is meant."
            )

    def _layouts_taken(self, spec: Specs) -> Mapping[str, object]:
        return self._canvas._layouts(spec) if self._is_image(spec[self.source]) else {}

    def _apply(self, batch: Batch, keys: Any, spec: Specs, padded: Any = None) -> Batch:
        made, lengths = {}, {}
        for name, axes in (padded or self._padded(spec)).items():
            fill = self._fill(name, spec.get(name) or Spec.of(batch[name]), spec[self.source])
            shapes = np.array([row.shape for row in batch[name]], np.int64)
            lengths[name] = shapes[:, axes]
            # What only seemed to lie over the image stays as it is, and has been warned of.
            if np.array_equal(lengths[name], lengths[self.source]):
                made[name] = self._stack(name, batch[name], shapes, axes, fill)
        own = lengths[self.source].clip(max=self.length) if self.length else lengths[self.source]
        return made | {self.writes[1]: own[:, 0].copy() if own.shape[1] == 1 else own.copy()}

    def _stack(self, name: str, rows: Array, shapes: Array, axes: list[int], fill: Array) -> Array:
        shape = shapes.max(0)
        for axis in np.flatnonzero(shapes.min(0) != shape).tolist():
            if axis not in axes and name == self.source:
                raise ValueError(
                    f"{self!r} got rows of {self.source!r} that differ along axis {axis} too. "
                    f"Pass axis={tuple(sorted([*axes, axis]))}."
                )
        if self.length is not None and shape[axes].max() > self.length and not self.truncate:
            raise ValueError(
                f"{self!r} got a row of {self.source!r} of length {shape[axes].max()}. "
                "Pad to a greater length, or pass truncate=True."
            )
        shape[axes] = [self._length(longest) or longest for longest in shape[axes].tolist()]
        padded = np.full((len(rows), *shape), fill)
        for place, row, sizes in zip(padded, rows, np.minimum(shapes, shape).tolist(), strict=True):
            kept = tuple(map(slice, sizes))
            place[kept] = row[kept]
        return padded


@dataclass(frozen=True, eq=False, repr=False)
class _Canvas(Geometric):
    """What lies over the image of a `pad`, checked and made ready as for any geometric step."""

    pad: Pad

    @property
    def _moves(self) -> bool:
        return False

    def _pads(self, sizes: tuple[int | None, ...]) -> bool:
        return True

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        return [source.values for source in sources]

    def __repr__(self) -> str:
        return repr(self.pad)


class _PadStep(BuiltinStep):
    """Its result is stacked even where the spec says that its width varies."""

    @cached_property
    def _ready(self) -> tuple[BuiltinStep | None, dict[str, list[int]]]:
        pad, specs = self.transform, self.before
        canvas = pad._canvas._step(specs) if pad._is_image(specs[pad.source]) else None
        return canvas, pad._padded(specs)

    def _made(self, batch: Batch, keys: Any) -> Batch:
        if not len(batch[self.transform.source]):
            return {n: np.empty((0, *known(r.shape)), r.dtype) for n, r in self.written.items()}
        canvas, padded = self._ready
        made = canvas._made(batch, keys) if canvas else {}
        return made | self.transform._apply(batch | made, keys, self.before, padded)
