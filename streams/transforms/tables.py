"""Transforms of a table's numbers and categories: filling gaps, and redrawing values."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np

from streams.compat import changed
from streams.errors import real_number
from streams.seeding import bits, derive
from streams.spec import Array, Batch, Spec
from streams.transforms.base import Training, Transform
from streams.transforms.builtin import Builtin, row_blocks
from streams.transforms.specs import Specs, fits
from streams.transforms.statistics import ByColumn, Fitted
from streams.transforms.summaries import Moments, Sample

MISSING = "(missing)"

Self = TypeVar("Self", bound="_OnTables")


@dataclass(frozen=True, eq=False, repr=False)
class _OnTables(Fitted):
    """A fitted transform of the features and of the codes beside them. Either may be absent."""

    categories: str | None = field(default="categories", kw_only=True)

    _kept: ClassVar[Mapping[str, Array]] = {}  # What the fit found for each source.
    _learned = (*Builtin._learned, "_kept")

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(self._kept) or (self.source,)

    def _sources(self, spec: Specs) -> tuple[str, ...]:
        codes = spec.get(self.categories or "")
        if self.source != "features" or not codes or codes.dtype.kind not in "iu":
            return (self.source,)
        names = dict.fromkeys([self.source, self.categories or ""])
        return tuple(name for name in names if name in spec)

    def _with(self: Self, kept: Mapping[str, Array]) -> Self:
        return changed(self, source=next(iter(kept)), _kept=kept)

    def _written(self, spec: Specs) -> dict[str, Spec]:
        """Return the spec of each source that it writes, which must be those of the fit."""
        if not self._kept:
            raise self._unfitted()
        if (found := self._sources(spec)) != self.writes:
            raise ValueError(
                f"{self!r} was fitted on {' and '.join(self.writes)}, but these rows have "
                f"{' and '.join(found)}. Give all data the same sources, or pass categories=None."
            )
        return {name: self._numbers(spec, name) for name in found}

    def _misfit(self, source: str, fitted: tuple[int, ...], row: Spec) -> ValueError:
        return ValueError(
            f"{self!r} was fitted on rows of {source!r} with shape {fitted}, but got {row}. "
            "Put it before the step that changes their shape."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Impute(_OnTables, ByColumn):
    """Fill each NaN from its column's training values, and give a missing category its own code.

    That code is the number of the column's categories, so an embedding needs one entry more. A
    category that the training data doesn't list gets it too. Signals are filled by channel.

    Args:
        fill: `"mean"`, `"median"` or a number. A column with no training value is filled with 0.
            The median of more than 16 MB is that of an even sample.
        categories: The source of codes that goes with `features`, or `None` to leave it alone.
    """

    fill: str | float = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.fill, Real):
            real_number("fill", self.fill, float(np.finfo(np.float32).min))
        elif not isinstance(self.fill, str) or self.fill not in ("mean", "median"):
            raise ValueError(f"fill={self.fill!r} is not known. Pass 'mean', 'median' or a number.")

    def _are_codes(self, source: str, row: Spec) -> bool:
        return row.dtype.kind in "iu" and (source == self.categories or bool(row.categories))

    def _fit(self, training: Training) -> Transform:
        if self._kept:
            return self
        kept: dict[str, Array] = {}
        moments, sample = Moments(), Sample()
        for source, values, spec in self._blocks(training):
            if self._are_codes(source, row := spec[source]):
                listed = [len(names) - (names[-1:] == (MISSING,)) for names in row.categories]
                counts = np.array(listed) if listed else values.max(0).astype(np.int64) + 1
                kept[source] = np.maximum(kept.get(source, 0), counts)
            elif self.fill == "mean":
                moments.add(self._columns(spec).planes(values))
                kept[source] = moments.mean
            elif self.fill == "median":
                columns = np.moveaxis(self._columns(spec).planes(values), 1, -1)
                sample.add(columns.reshape(-1, columns.shape[-1]))
                kept[source] = np.zeros(0)  # Known only after the last block.
            else:
                kept[source] = np.array(self.fill, np.float64)
        if self.source in kept and not kept[self.source].size:
            known = (column[~np.isnan(column)] for column in sample.rows().T)
            kept[self.source] = np.array([np.median(c) if len(c) else 0.0 for c in known])
        return self._with(kept)

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        written = self._written(spec)
        for source, row in written.items():
            kept = self._kept[source]
            if not self._are_codes(source, row):
                self._shaped(kept, spec, row.shape)
            elif row.shape != kept.shape:
                raise self._misfit(source, kept.shape, row)
            else:
                counts = zip(row.categories, kept.flat, strict=False)
                names = [(*names[:count], MISSING) for names, count in counts]
                roomy = kept.max(initial=0) <= np.iinfo(row.dtype).max
                dtype = row.dtype if roomy else np.dtype(np.int32)
                written[source] = replace(row, dtype=dtype, categories=tuple(names))
        return written

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        result = {}
        for source, kept in self._kept.items():
            values = batch[source]
            if self._are_codes(source, spec[source]):
                roomy = kept.max(initial=0) <= np.iinfo(values.dtype).max
                filled = values.astype(values.dtype if roomy else np.int32, order="C")
                missing = (values < 0) | (values > kept)
            else:
                filled, missing = values.copy(), np.isnan(values)
                kept = self._shaped(kept, spec, values.shape[1:])
            np.copyto(filled, kept, "unsafe", missing)
            result[source] = filled
        return result


@dataclass(frozen=True, eq=False, repr=False)
class Corrupt(_OnTables):
    """Redraw each value, with probability `p`, from its column, as VIME and SCARF do.

    Each new value comes from a training row of its own, as the earlier steps leave it. Of more
    than 16 MB of rows, the fit keeps an even sample.

    Args:
        categories: The source of codes that goes with `features`, or `None` to leave it alone.
    """

    p: float

    random = True

    def __post_init__(self) -> None:
        real_number("p", self.p, 0, 1)

    def _fit(self, training: Training) -> Transform:
        if self._kept:
            return self
        samples = defaultdict[str, Sample](Sample)
        for source, values, spec in self._blocks(training):
            if spec[source].ragged:
                raise ValueError(
                    f"{self!r} needs rows of one shape, but a row of {source!r} is {spec[source]}. "
                    "Pad or crop them to a fixed length first."
                )
            samples[source].add(values)
        return self._with({source: sample.rows() for source, sample in samples.items()})

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        written = self._written(spec)
        for source, row in written.items():
            if not fits(shape := self._kept[source].shape[1:], row):
                raise self._misfit(source, shape, row)
        return written

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        result = {}
        for source, donors in self._kept.items():
            result[source] = batch[source].copy()
            flat, own = result[source].reshape(len(keys), -1), derive(keys, source)
            width = flat.shape[1]
            for rows in row_blocks(flat):
                # A word's low half says whether to redraw, and its high half from which row.
                words = bits(own[rows], width).ravel()
                cells = np.flatnonzero((words & np.uint64(2**32 - 1)) < np.uint64(self.p * 2**32))
                drawn = (words[cells] >> np.uint64(32)) * np.uint64(len(donors)) >> np.uint64(32)
                places = drawn.view(np.int64) * width + cells % width
                flat[rows].reshape(-1)[cells] = donors.reshape(-1)[places]
        return result
