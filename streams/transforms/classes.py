"""Targets as class indices and as one-hot rows."""

from dataclasses import KW_ONLY, dataclass, field, replace
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from streams.errors import whole_number
from streams.labels.classes import class_indices
from streams.spec import Array, Batch, Spec, known, truth_in
from streams.transforms.axes import CLASS_AXIS
from streams.transforms.base import Training, Transform
from streams.transforms.builtin import Builtin
from streams.transforms.images.geometric import IGNORED_TARGET
from streams.transforms.specs import Specs

_MOST_CLASSES = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class ClassIndex(Builtin):
    """Turn targets, however they are stored, into int64 of shape (rows,): 0..K-1, or -1 for none.

    Args:
        classes: The stored values, ascending. `semi_supervised` fills them in from the training
            labels. Any other value gives -1.
        column: Where a row of targets holds several values, the one that is the class.
    """

    classes: Any = None
    _: KW_ONLY
    column: int | None = None
    source: str = "targets"

    def __post_init__(self) -> None:
        if self.classes is None:
            return
        classes = np.array(self.classes)
        if classes.dtype.kind in "OS":
            classes = np.array([c.decode() if isinstance(c, bytes) else c for c in classes.flat])
        # An experiment's own may be in a label book's order, and none before its first label.
        is_found = isinstance(self.classes, np.ndarray) and classes.ndim == 1
        ordered = np.sort(classes) if is_found else classes
        if (
            classes.ndim != 1
            or not (len(classes) or is_found)
            or (ordered[1:] <= ordered[:-1]).any()
        ):
            raise ValueError(
                f"classes={self.classes!r} is not a list of distinct values in ascending order. "
                "Pass the stored values, such as [1, 2, 7] or ['cat', 'dog']."
            )
        classes.flags.writeable = False
        self._set(classes=classes)

    def _fit(self, training: Training) -> Transform:
        if self.classes is not None:
            return self
        column = training.label_column if self.column is None else self.column
        return replace(self, classes=_classes(self, training), column=column)

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own = spec[self.source]
        if self.classes is None:
            raise _unfitted(self)
        if self.column is None and (own.ragged or sum(n > 1 for n in known(own.shape)) > 1):
            raise ValueError(
                f"ClassIndex needs one class for each row, but a row of {self.source!r} is {own}. "
                "Use Cast for the targets of a segmentation."
            )
        if own.dtype.kind in "biuf" and self.classes.dtype.kind == "U" and len(self.classes):
            raise TypeError(
                f"{self!r} has text for classes, but {self.source!r} holds {own.dtype}. "
                "Pass the stored values, and use ClassIndex only once."
            )
        return {self.source: Spec((), np.int64, kind=own.kind, hidden=own.hidden)}

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        indices = class_indices(batch[self.source], self.classes, self.column)
        # The mixed pass hides a target as -1, which may be a class too.
        if "is_labeled" in batch and -1 in self.classes.tolist() and self.source in truth_in(spec):
            indices = np.where(batch["is_labeled"], indices, -1)
        return {self.source: indices}


@dataclass(frozen=True, eq=False, repr=False)
class OneHot(Builtin):
    """Turn classes into float32 rows with a single 1, or all zeros where there is no label.

    Args:
        classes: The number of classes, for targets that are indices from 0. A negative index means
            no label, and so does 255 with fewer classes. Or the stored values, as `ClassIndex`
            takes them. `semi_supervised` fills them in from the training labels.
        axis: Where the class axis goes in a row of several indices: -1 for last, or 0 for first.
    """

    classes: Any = None
    _: KW_ONLY
    axis: int = -1
    source: str = "targets"
    _decoder: ClassIndex | None = field(default=None, init=False)

    _learned = (*Builtin._learned, "_decoder")

    def __post_init__(self) -> None:
        if self.axis not in (0, -1):
            raise ValueError(f"axis={self.axis!r} is neither first nor last. Pass 0 or -1.")
        if self.classes is None:
            return
        if np.ndim(self.classes):
            decoder = ClassIndex(self.classes, source=self.source)
            self._set(classes=decoder.classes, _decoder=decoder)
        elif whole_number("classes", self.classes, 1) > _MOST_CLASSES:
            raise ValueError(f"classes={self.classes} is over {_MOST_CLASSES:,}. Keep the indices.")

    def _fit(self, training: Training) -> Transform:
        if self.classes is not None:
            return self
        classes = _classes(self, training)
        if self.source in training.written:
            return replace(self, classes=len(classes))
        fitted = replace(self, classes=classes)
        fitted._set(_decoder=ClassIndex(source=self.source)._fit(training))
        return fitted

    @property
    def _count(self) -> int:
        return int(self.classes) if isinstance(self.classes, Integral) else len(self.classes)

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        if self.classes is None:
            raise _unfitted(self)
        own = self._decoder._plan(spec)[self.source] if self._decoder else self._numbers(spec)
        shape = () if prod(known(own.shape)) == 1 else own.shape
        axes = ["spatial"] * len(shape)
        if self.axis:
            shape, axes = (*shape, self._count), [*axes, CLASS_AXIS]
        else:
            shape, axes = (self._count, *shape), [CLASS_AXIS, *axes]
        return {self.source: Spec(shape, np.float32, axes, kind=own.kind, hidden=own.hidden)}

    def _white(self, white: int | None) -> int | None:
        return None

    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        indices = (self._decoder._apply(batch, keys, spec) if self._decoder else batch)[self.source]
        if prod(known(spec[self.source].shape)) == 1:
            indices = indices.reshape(len(indices))
        hot = indices[..., None] == np.arange(self._count)
        stray = ~hot.any(-1) & (indices >= 0) & (indices != IGNORED_TARGET)
        if stray.any():
            raise ValueError(
                f"{self!r} got {indices[stray][0]} in {self.source!r}, which is not one of 0 to "
                f"{self._count - 1}. Put ClassIndex() before it, or pass the stored values."
            )
        return {self.source: np.moveaxis(hot, -1, self.axis or 1).astype(np.float32, order="C")}


def _classes(step: Builtin, training: Training) -> Array:
    classes = training.classes() if step.source == "targets" else None
    if classes is None:
        raise ValueError(
            f"{step!r} found no classes in {step.source!r}: the selection reads only targets with "
            f"one class for each row. Give them yourself, as in {type(step).__name__}([0, 1, 2])"
            + (", or their number." if isinstance(step, OneHot) else ".")
        )
    return classes


def _unfitted(step: Builtin) -> ValueError:
    return ValueError(
        f"{step!r} doesn't know the classes yet. Pass it to semi_supervised, which finds them, or "
        f"give the stored values, as in {type(step).__name__}([1, 2, 7])."
    )
