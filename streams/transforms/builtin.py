"""What the library's own transforms share: checks from the spec, ragged rows and empty batches.

A built-in says in `_plan` what it makes of a spec, and in `_apply` what it makes of stacked rows.
Its step runs `_plan` when the stream is built, and again only for a batch that departs from that.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from streams.compat import Recipe, changed
from streams.errors import unknown_name
from streams.seeding import Keys
from streams.spec import Array, Batch, Spec, no_rows, ragged
from streams.transforms.base import Step, Transform, missing_keys
from streams.transforms.specs import Specs, observed

# Arithmetic in several passes takes this many elements at a time, to stay in the processor's cache.
_BLOCK_ELEMENTS = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class Builtin(Recipe, Transform):
    """A transform of `source` that knows what it gives without reading a row."""

    source: str = field(default="features", kw_only=True)

    _hints: ClassVar[Mapping[str, Spec]] = {}

    @property
    def writes(self) -> tuple[str, ...]:
        return (self.source,)

    @abstractmethod
    def _plan(self, spec: Specs) -> dict[str, Spec]:
        """Return the spec of each source that it writes, or refuse `spec`."""

    @abstractmethod
    def _apply(self, batch: Batch, keys: Any, spec: Specs) -> Batch:
        """Return fresh arrays of what it writes. In `batch`, those sources are stacked."""

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        if self.random and keys is None:
            raise missing_keys(self)
        return self._step(observed(batch, self._hints))(batch, keys)

    def plan(self, specs: Specs) -> Step:
        step = self._step(specs)
        if type(self).__call__ is Builtin.__call__:
            return step
        own = Step(changed(self, _hints=specs), specs, step.after)  # A subclass's call has to run.
        own.writes, own.trusted = step.writes, True
        return own

    def _step(self, specs: Specs) -> "BuiltinStep":
        return BuiltinStep(self, specs)

    def _numbers(self, spec: Specs) -> Spec:
        """Return the spec of the source, which must hold real numbers."""
        own = spec[self.source]
        if own.dtype.kind not in "biuf":
            raise TypeError(
                f"{self!r} needs numbers, but {self.source!r} holds {own.dtype}. "
                "Name another source with source=, or turn this one into numbers first."
            )
        return own

    def _set(self, **attributes: Any) -> None:
        """Store the checked form of arguments, while the transform is being made."""
        self.__dict__.update(attributes)

    def __repr__(self) -> str:
        shown = [
            f"{option.name}={_short(value)}" if option.kw_only else _short(value)
            for option in sorted(fields(self), key=lambda option: bool(option.kw_only))
            if option.init and repr(value := getattr(self, option.name)) != repr(option.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class Arithmetic(Builtin):
    """A built-in that keeps a row's shape. Floats keep their type, and integers become float32."""

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own = self._numbers(spec)
        return {self.source: Spec(own.shape, float_type(own.dtype), own.axes)}


class BuiltinStep(Step):
    """The step of a built-in. `written` has the spec of each source that it writes."""

    trusted = True
    transform: Any

    def __init__(self, transform: Builtin, specs: Specs) -> None:
        super().__init__(transform, specs, specs)
        self.written: dict[str, Spec] = {}
        try:
            if transform.source not in specs:
                where = f"the rows that {transform!r} gets"
                raise unknown_name("source", transform.source, specs, where)
            self.written = transform._plan(specs)
        except (KeyError, TypeError, ValueError):
            if specs.exact:
                raise
            return  # After a user's function, only a batch can tell.
        self.writes = tuple(self.written)
        self.after = Specs(
            specs | self.written, specs.exact and transform.row_by_row, specs.guessed
        )

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        specs = observed(batch, self.before)
        step = self if self.written and specs == self.before else type(self)(self.transform, specs)
        return batch | step._made(batch, keys)

    def _made(self, batch: Batch, keys: Any) -> Batch:
        count = len(batch[self.transform.source])
        if not count:
            return {name: no_rows(row) for name, row in self.written.items()}
        own = [name for name in self.written if name in batch]
        if not any(self.before[name].ragged for name in own):
            return self._stacked(batch, keys)
        rows = [
            self._stacked(
                {name: batch[name][row][None] for name in own},
                None if keys is None else keys[row : row + 1],
            )
            for row in range(count)
        ]
        return {
            name: ragged(row[name][0] for row in rows)
            if result.ragged
            else np.concatenate([row[name] for row in rows])
            for name, result in self.written.items()
        }

    def _stacked(self, batch: Batch, keys: Any) -> Batch:
        return self.transform._apply(batch, keys, self.before)


def _short(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size > 4:
            return f"<{value.size:,} values>"
        rounded = [float(f"{x:.4g}") if isinstance(x, float) else x for x in value.ravel().tolist()]
        return repr(rounded if value.ndim else rounded[0])
    if isinstance(value, Mapping):
        return repr(dict(value))
    return str(value) if isinstance(value, np.dtype) else repr(value)


def typed_fill(step: Transform, source: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """Return the fill `value` for `source` as a `dtype`, which must hold it."""
    try:
        with np.errstate(invalid="ignore"):
            typed = np.array(value).astype(dtype)
        if not typed.ndim and (dtype.kind == "f" or typed.item() == value):
            return typed
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"{step!r} would fill {source!r} with {value!r}, which {dtype} cannot hold. "
        "Pass another value for it in fill=, or Cast the source first."
    )


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the results of arithmetic on `dtype`: itself if a float, else float32."""
    return dtype if dtype.kind == "f" else np.dtype(np.float32)


def row_blocks(array: Array) -> list[slice]:
    """Cut the rows of `array` into blocks that stay in the processor's cache."""
    count = max(1, _BLOCK_ELEMENTS // max(1, math.prod(array.shape[1:])))
    return [slice(start, start + count) for start in range(0, len(array), count)]
