"""Fitting on the training rows, and normalising and whitening with their statistics."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from math import prod
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import changed
from streams.datasets import Dataset, Subset
from streams.errors import real_number, unknown_name
from streams.spec import Array, Batch, Spec, is_ragged, known, truth_in
from streams.transforms.base import Training, Transform, TransformLike
from streams.transforms.builtin import Arithmetic, Builtin, float_type, row_blocks, white_of
from streams.transforms.compose import Compose, applicable, deterministic
from streams.transforms.images.layout import Layout, OnImages
from streams.transforms.specs import Specs
from streams.transforms.summaries import Moments
from streams.transforms.values import Cast

# A covariance of this many values a row takes 1.2 GB, and minutes to decompose.
_LARGEST_ZCA = 3 * 64 * 64

Self = TypeVar("Self", bound="Fitted")


def fitted(
    transform: Transform,
    datasets: Sequence[Dataset],
    before: Compose,
    classes: Callable[[], Array | None] = lambda: None,
    targets: bool = False,
    hidden: Iterable[str] = (),
) -> Transform:
    """Return `transform` with all that it has yet to learn, for one experiment.

    It sees `targets` and hidden sources only on request. `hidden` names any that the rows lack.
    Each of `datasets` passes the steps `before` in its own types, as it does in training.
    """
    withheld = () if targets else ("targets", *hidden, *truth_in(datasets[0].spec))

    def blocks() -> Iterator[tuple[Batch, Specs]]:
        for dataset in datasets:
            spec = Specs({name: row for name, row in dataset.spec.items() if name not in withheld})
            steps = applicable([before], spec, withheld)[0].plan(spec)
            yield from map(steps.traced, dataset.blocks(spec))

    if isinstance(transform, Builtin):
        transform = changed(transform, _said=[])  # Each experiment gets its warnings.
    written = Compose([step for step in before.steps if not isinstance(step, Cast)]).writes
    return transform._fit(Training(blocks, written, classes, datasets[0].label_column, withheld))


class Fitted(Builtin):
    """A built-in that learns from the training rows."""

    _takes_nan: ClassVar[bool] = True

    def fit(
        self: Self, dataset: Dataset, rows: ArrayLike | None = None, *, after: TransformLike = None
    ) -> Self:
        """Return a copy fitted on `rows` of `dataset`, as they are `after` some transforms.

        Reads them once, a few megabytes at a time. `semi_supervised` does this by itself.
        """
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"fit needs a Dataset, not {type(dataset).__name__}. "
                "Pass ArrayDataset({'features': X}) or what open_dataset returns."
            )
        before = deterministic("after", after)
        own = self.source in ("targets", *truth_in(dataset.spec))
        return fitted(self, [Subset(dataset, rows)], before, targets=own)  # type: ignore[return-value]

    def _sources(self, spec: Specs) -> tuple[str, ...]:
        """The sources that it learns from, in rows of `spec`."""
        return (self.source,)

    def _blocks(self, training: Training) -> Iterator[tuple[str, Array, Specs]]:
        """Yield stacked training rows of each of its sources, with its name and the specs."""
        found = False
        for block, spec in training.blocks():
            for source in self._sources(spec):
                for stacked in self._stacks(source, block, spec, training):
                    found = True
                    yield source, stacked, spec
        if not found:
            raise ValueError(f"{self!r} has no values to be fitted on. Give it at least one row.")

    def _stacks(
        self, source: str, block: Batch, spec: Specs, training: Training
    ) -> Iterator[Array]:
        if source in training.withheld and source not in block:
            what = "targets are" if source == "targets" else f"{source!r} is"
            raise ValueError(
                f"{self!r} cannot be fitted on the pool, whose {what} hidden. Fit it on "
                f"the labeled rows yourself: {self!r}.fit(dataset, selection.labeled)."
            )
        if source not in block:
            raise unknown_name("source", source, block, f"the rows that {self!r} is fitted on")
        values = block[source]
        self._numbers(spec, source)
        for stacked in [row[None] for row in values] if is_ragged(values) else [values]:
            if stacked.dtype.kind == "f":
                bad = stacked[np.isinf(stacked) if self._takes_nan else ~np.isfinite(stacked)]
                if len(bad):
                    way = (
                        "Put Impute() before it"
                        if np.isnan(bad[0])
                        else "Replace it in an earlier step"
                    )
                    raise ValueError(
                        f"{self!r} cannot be fitted: the training rows of {source!r} hold "
                        f"{bad[0]}. {way}."
                    )
            if stacked.size:
                yield stacked

    def _unfitted(self) -> ValueError:
        return ValueError(
            f"{self!r} has no statistics yet. Pass it to semi_supervised, which fits it on the "
            f"training rows, or use {type(self).__name__}().fit(dataset, rows)."
        )


class ByColumn(OnImages):
    """A built-in with a statistic for each column of a vector, or channel of an image or signal."""

    _statistics: ClassVar[str] = "columns in its fit"

    def _columns(self, spec: Specs) -> Layout:
        """Return a layout whose channel axis, if any, has statistics of its own."""
        own = spec[self.source]
        ndim = len(own.shape)
        if told := self.layout is None and self._told(own):
            return told
        if self.layout is None and ndim < 3:
            vectors = (ndim == 1 or own.ragged) and own.shape[-1] is not None
            return Layout(ndim, ndim - 1 if vectors else None)
        return self._layout(spec)

    def _shaped(self, values: Array, spec: Specs, shape: tuple[int | None, ...]) -> Array:
        """Return the statistics `values` in a shape that broadcasts over a row of `shape`."""
        if values.size == 1:
            return values.reshape(())
        if values.ndim == 1:
            channel = self._columns(spec).channel
            channel = len(shape) - 1 if channel is None else channel
            values = values.reshape([-1 if axis == channel else 1 for axis in range(len(shape))])
        sizes = zip(values.shape[::-1], shape[::-1], strict=False)
        # After a user's function, an axis may be of unknown size and still be the same in all rows.
        misfits = [size != 1 and wanted not in (None, size) for size, wanted in sizes]
        if values.ndim != len(shape) or any(misfits):
            raise ValueError(
                f"{self!r} has {values.size} {self._statistics}, but a row of {self.source!r} has "
                f"shape {shape}. Give one number, one for each channel, or a row's shape; for a "
                "fit, say which axis holds the channels, if any, as in layout='HW'."
            )
        return values

    def _layouts_taken(self, spec: Specs) -> Mapping[str, object]:
        with suppress(ValueError):  # A single number suits rows of any layout.
            if len(spec[self.source].shape) > 1:
                return {self.source: self._columns(spec)}
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Normalize(Fitted, ByColumn, Arithmetic):
    """Subtract `mean` and divide by `std`. Floats keep their type and integers become float32.

    Args:
        mean: In the units of the values: one number, one for each channel, or an array of a row's
            shape. Leave out both it and `std` to have them fitted on the training rows: for each
            channel of an image or a signal, each column of a vector or a sequence of vectors, and
            otherwise over all values. A fit passes over NaN, which stays NaN.
        std: Likewise. A fitted one is 1 where the values are constant.
    """

    mean: Any = None
    std: Any = None

    _statistics = "means or stds"
    _was_fitted: ClassVar[bool] = False
    _learned = (*Builtin._learned, "_was_fitted")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean is None and self.std is None:
            return
        try:
            mean, std = (np.array(x, np.float64) for x in (self.mean, self.std))
            valid = bool(np.isfinite(mean).all() and np.isfinite(std).all() and (std > 0).all())
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise ValueError(
                f"Normalize needs finite numbers and a std above 0, but got mean={self.mean!r} and "
                f"std={self.std!r}. Give both, or neither to have them fitted."
            )
        mean.flags.writeable = std.flags.writeable = False
        self._set(mean=mean, std=std)

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own = self._numbers(spec)
        if self.mean is None:
            raise self._unfitted()
        self._shaped(self.mean, spec, own.shape), self._shaped(self.std, spec, own.shape)
        return super()._plan(spec)

    def _doubts(self, spec: Specs) -> Iterator[str]:
        white = None if self._was_fitted else white_of(spec, self.source)
        if white and white >= 255 and self.std.max() < 1 and np.abs(self.mean).max() <= 1:
            yield (
                f"{self!r} has statistics for values in 0..1, but those of {self.source!r} go up "
                f"to {white:,}. Put Scale() before it, or use Normalize() to have them fitted."
            )
        elif white == 1 and self.std.min() > 1 and self.mean.min() > 1:
            yield (
                f"{self!r} has statistics for unscaled values, but those of {self.source!r} lie in "
                "0..1. Leave Scale() out, or use Normalize() to have them fitted."
            )

    def _layouts_taken(self, spec: Specs) -> Mapping[str, object]:
        return super()._layouts_taken(spec) if self.mean.ndim == 1 else {}

    def _join(self, fused: Any, spec: Specs) -> bool:
        shape, layout = spec[self.source].shape, None
        with suppress(ValueError):
            layout = self._layout(spec)
        terms = (self._shaped(term, spec, shape) for term in (self.mean, np.asarray(1 / self.std)))
        return fused.standardise(*terms, layout)

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        # Wide integers, such as times, would lose their differences in float32.
        dtype = np.promote_types(values.dtype, np.float32)
        result, blocks = np.empty(values.shape, dtype), row_blocks(values)
        # NumPy runs twice as fast on operands of one shape as on broadcast ones.
        mean, factor = np.empty((2, *result[blocks[0]].shape), dtype)
        for spread, constant in ((mean, self.mean), (factor, np.asarray(1 / self.std))):
            spread[0] = self._shaped(constant, spec, values.shape[1:])
            spread[1:] = spread[0]
        for rows in blocks:
            block = result[rows]
            block[...] = values[rows]
            block -= mean[: len(block)]
            block *= factor[: len(block)]
        return {self.source: result.astype(float_type(values.dtype), copy=False)}

    def _fit(self, training: Training) -> Transform:
        if self.mean is not None:
            return self
        moments = Moments()
        for _, values, spec in self._blocks(training):
            moments.add(self._columns(spec).planes(values))
        return changed(replace(self, mean=moments.mean, std=moments.std), _was_fitted=True)


@dataclass(frozen=True, eq=False, repr=False)
class ContrastNormalize(Arithmetic):
    """Subtract each row's own mean, and scale it to a Euclidean `norm`. A flat row becomes 0.

    The default is the Ladder code's. It needs no fit, since each row is treated alone.
    """

    norm: float = 55.0

    def __post_init__(self) -> None:
        real_number("norm", self.norm)

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        flat = values.reshape(len(values), -1)
        result = np.empty(flat.shape, float_type(values.dtype))
        for rows in row_blocks(flat) if flat.size else ():
            block = flat[rows].astype(np.float64)
            block -= block.mean(1, keepdims=True)
            norms = np.sqrt(np.square(block).sum(1, keepdims=True))
            result[rows] = block * (self.norm / np.where(norms < 1e-8, np.inf, norms))
        return {self.source: result.reshape(values.shape)}


@dataclass(frozen=True, eq=False, repr=False)
class ZCA(Fitted):
    """Whiten rows, keeping their shape, with the covariance of the training rows. Gives float32.

    A fit takes memory by the square, and time by the cube, of a row's size: 12,288 values at most.

    Args:
        epsilon: What is added to the covariance's diagonal. The default is the Ladder code's.
        mean: The mean row, flattened. A fit sets it and `matrix`; pass them to reuse that fit.
        matrix: The whitening matrix.
    """

    epsilon: float = 0.1
    _: KW_ONLY
    mean: Any = None
    matrix: Any = None

    _takes_nan = False

    def __post_init__(self) -> None:
        real_number("epsilon", self.epsilon, 1e-12)
        if self.mean is None and self.matrix is None:
            return
        mean, matrix = np.array(self.mean, np.float64), np.array(self.matrix, np.float64)
        if mean.ndim != 1 or matrix.shape != mean.shape * 2:
            raise ValueError(
                f"ZCA needs a mean of n values and an n by n matrix, not {mean.shape} and "
                f"{matrix.shape}. Pass both from a fitted ZCA, or neither."
            )
        matrix = _rounded(matrix.T).T
        mean.flags.writeable = matrix.flags.writeable = False
        self._set(mean=mean, matrix=matrix)

    def _size(self, spec: Specs) -> int:
        own = self._numbers(spec)
        size = prod(known(own.shape))
        if not 0 < size <= _LARGEST_ZCA:
            raise ValueError(
                f"ZCA needs rows of one size, up to {_LARGEST_ZCA:,} values, but a row of "
                f"{self.source!r} is {own}. Resize or crop the rows first, or use Normalize."
            )
        return size

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own, size = spec[self.source], self._size(spec)
        if self.mean is None:
            raise self._unfitted()
        if size != len(self.mean):
            raise ValueError(
                f"ZCA was fitted on rows of {len(self.mean):,} values, but a row of "
                f"{self.source!r} is {own}. Whiten before the size changes, or crop in "
                "eval_transform= too."
            )
        return {self.source: replace(own, dtype=np.dtype(np.float32), class_names=())}

    def _white(self, white: int | None) -> int | None:
        return None

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        values = batch[self.source]
        white = _rounded(values.reshape(len(values), -1) - self.mean) @ self.matrix
        return {self.source: white.astype(np.float32, order="C").reshape(values.shape)}

    def _fit(self, training: Training) -> Transform:
        if self.mean is not None:
            return self
        count = 0
        for _, values, spec in self._blocks(training):
            size = self._size(spec)
            rows = values.reshape(len(values), size).astype(np.float64)
            if not count:
                origin, total, products = rows.mean(0), np.zeros(size), np.zeros((size, size))
            rows -= origin
            count += len(rows)
            total += rows.sum(0)
            products += rows.T @ rows
        products /= count
        products -= np.outer(total / count, total / count)
        variances, axes = np.linalg.eigh(products)
        matrix = axes / np.sqrt(np.maximum(variances, 0) + self.epsilon) @ axes.T
        return replace(self, mean=origin + total / count, matrix=matrix)


def _rounded(vectors: Array) -> Array:
    """Round each vector to 26 bits of its norm, so that dot products of two are exact in float64.

    BLAS adds in an order that depends on the size of the batch. Exact sums are the same in any
    order, so ranks and caches change no bit, and the rounding is of the size of float32's own.
    """
    norms = np.sqrt(np.square(vectors).sum(1, keepdims=True))
    unit = np.ldexp(1.0, np.frexp(norms)[1] - 26)
    return np.rint(vectors / unit) * unit
