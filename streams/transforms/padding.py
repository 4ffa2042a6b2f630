"""Stacking ragged rows."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from streams.compat import changed
from streams.errors import whole_number
from streams.spec import Array, Batch, Spec, known, truth_in
from streams.transforms.axes import CLASS_AXIS, told_channels
from streams.transforms.base import Step
from streams.transforms.builtin import Builtin, BuiltinStep, typed_fill
from streams.transforms.images.geometric import per_axis
from streams.transforms.specs import Specs


@dataclass(frozen=True, eq=False, repr=False)
class Pad(Builtin):
    """Stack ragged rows, padded at their ends, and add their int64 lengths as `<source>_lengths`.

    The lengths have shape (rows,), or (rows, axes) where several axes are padded.

    Args:
        length: The length of every padded axis. By default it is that of the batch's longest row,
            which differs between batches and ranks, so that a cache stops before this step.
        fill: The value that pads, by default 0. That is a class, so give one for labels.
        truncate: Cut rows that are longer than `length`, which are otherwise an error.
        axis: The axis or axes of a row to pad. By default those that vary in the dataset, or the
            first, after a function of your own. For a signal it is time.
    """

    length: int | None = None
    _: KW_ONLY
    fill: Any = None
    truncate: bool = False
    axis: int | tuple[int, ...] | None = None

    _varying: ClassVar[tuple[int, ...] | None] = None
    _learned = (*Builtin._learned, "_varying")

    def __post_init__(self) -> None:
        if self.length is not None:
            whole_number("length", self.length, 1)
        elif self.truncate:
            raise ValueError("truncate=True needs a length to cut at. Pass one, as in Pad(128).")
        for axis in () if self.axis is None else per_axis(self.axis, 1):
            whole_number("axis", axis, -32)
        self._set(row_by_row=self.length is not None)

    @property
    def writes(self) -> tuple[str, ...]:
        return self.source, f"{self.source}_lengths"

    def plan(self, specs: Specs) -> Step:
        if self._varying is not None or not specs:
            return super().plan(specs)
        # Settled once, so that the specs of a cache, which has seen some rows, change nothing.
        shape = specs[self.source].shape if self.source in specs and not specs.guessed else ()
        varying = tuple(axis for axis, size in enumerate(shape) if size is None)
        return changed(self, _varying=varying).plan(specs)

    def _step(self, specs: Specs) -> BuiltinStep:
        return _PadStep(self, specs)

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

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, (_, lengths) = spec[self.source], self.writes
        if lengths in spec:
            raise ValueError(
                f"{self!r} would overwrite {lengths!r}. Pad once, or rename that source."
            )
        axes = self._axes(own)
        self._fill(own)
        shape = [self.length if axis in axes else size for axis, size in enumerate(own.shape)]
        columns = () if len(shape) - 1 in axes else own.columns
        return {
            self.source: replace(own, shape=tuple(shape), columns=columns),
            lengths: Spec(() if len(axes) == 1 else (len(axes),), np.int64, hidden=own.hidden),
        }

    def _fill(self, own: Spec) -> Array:
        return typed_fill(self, self.source, 0 if self.fill is None else self.fill, own.dtype)

    def _doubts(self, spec: Specs) -> Iterator[str]:
        own = spec[self.source]
        if self.fill is None and truth_in({self.source: own}) and CLASS_AXIS not in own.axes:
            yield (
                f"{self!r} pads {self.source!r} with 0, which a loss takes for a label. Pass the "
                "value that yours ignores, such as fill=-100, or fill=0 if that is meant."
            )

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        rows, own = batch[self.source], spec[self.source]
        axes = self._axes(own)
        shapes = np.array([row.shape for row in rows], np.int64)
        shape = shapes.max(0)
        for axis in np.flatnonzero(shapes.min(0) != shape).tolist():
            if axis not in axes:
                raise ValueError(
                    f"{self!r} got rows of {self.source!r} that differ along axis {axis} too. "
                    f"Pass axis={tuple(sorted([*axes, axis]))}."
                )
        if self.length is not None:
            if shape[axes].max() > self.length and not self.truncate:
                raise ValueError(
                    f"{self!r} got a row of {self.source!r} of length {shape[axes].max()}. "
                    "Pad to a greater length, or pass truncate=True."
                )
            shape[axes] = self.length
            shapes = np.minimum(shapes, shape)
        padded = np.full((len(rows), *shape), self._fill(own))
        for place, row, sizes in zip(padded, rows, shapes.tolist(), strict=True):
            kept = tuple(map(slice, sizes))
            place[kept] = row[kept]
        lengths = shapes.take(axes[0] if len(axes) == 1 else axes, 1)
        return dict(zip(self.writes, (padded, lengths), strict=True))


class _PadStep(BuiltinStep):
    """Its result is stacked even where the spec says that its width varies."""

    def _made(self, batch: Batch, keys: Any) -> Batch:
        if len(batch[self.transform.source]):
            return self._stacked(batch, keys)
        return {n: np.empty((0, *known(row.shape)), row.dtype) for n, row in self.written.items()}
