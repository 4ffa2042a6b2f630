"""What the library's own transforms share: checks from the spec, ragged rows and empty batches.

A built-in says in `_plan` what it makes of a spec, and in `_apply` what it makes of stacked rows.
Its step runs `_plan` when the stream is built, and again only for a batch that departs from that.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np

from streams.compat import Recipe, changed
from streams.errors import unknown_name, warn
from streams.seeding import Keys
from streams.spec import Array, Batch, Spec, no_rows, ragged
from streams.transforms.base import AdaptingStep, Step, Transform, Writers, missing_keys
from streams.transforms.specs import Specs, observed

# Arithmetic in several passes takes this many elements at a time, to stay in the processor's cache.
_BLOCK_ELEMENTS = 1 << 16

WHITE = {"bool": 1, "uint8": 255, "uint16": 65535}


@dataclass(frozen=True, eq=False, repr=False)
class Builtin(Recipe, Transform):
    """A transform of `source` that knows what it gives without reading a row."""

    source: str = field(default="features", kw_only=True)

    _hints: ClassVar[Mapping[str, Spec]] = {}
    _withheld: ClassVar[tuple[str, ...]] = ()
    _said: ClassVar[Any] = ()  # The warnings that it gave. The copies that planning makes share it.
    _learned: ClassVar[tuple[str, ...]] = ("_withheld", "_said")

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        transform = super().__new__(cls)
        transform._set(_said=[])
        return transform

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
        is_plain = type(self).__call__ is Builtin.__call__
        return self._step(specs) if is_plain else _OwnCall(self, specs)

    def _doubts(self, spec: Specs) -> Iterable[str]:
        """The warnings about rows of `spec`, which `_plan` has accepted."""
        return ()

    def _white(self, white: int | None) -> int | None:
        """The value that a `white` pixel gets, or `None` if that is not known."""
        return white

    def _layouts_taken(self, spec: Specs) -> Mapping[str, object]:
        """How it takes the axes of each source, where that matters."""
        return {}

    def _lacking(self, hidden: tuple[str, ...]) -> Transform:
        return changed(self, _withheld=hidden)

    def _warn_once(self, message: str) -> None:
        if message not in (said := vars(self).setdefault("_said", [])):
            warn(message)
            said.append(message)

    def _step(self, specs: Specs) -> "BuiltinStep":
        return BuiltinStep(self, specs)

    def _numbers(self, spec: Specs, source: str | None = None) -> Spec:
        """Return the spec of its source, or of another `source`, which must hold real numbers."""
        own = spec[source := source or self.source]
        if own.dtype.kind not in "biuf":
            raise TypeError(
                f"{self!r} needs numbers, but {source!r} holds {own.dtype}. "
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


_UNSURE = " or as a function left it"  # Said once for a source.


class Arithmetic(Builtin):
    """A built-in that keeps a row's shape. Floats keep their type, and integers become float32."""

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        own = self._numbers(spec)
        dtype = float_type(own.dtype)
        return {self.source: replace(own, dtype=dtype, class_names=(), categories=())}

    def _white(self, white: int | None) -> int | None:
        return None


class BuiltinStep(AdaptingStep):
    """The step of a built-in. `written` has the spec of each source that it writes."""

    settled = False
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
        self.writes, self.settled = tuple(self.written), not specs.guessed
        self.after = Specs(
            specs | self.written, specs.exact and transform.row_by_row, specs.guessed
        )
        white = transform._white(white_of(specs, transform.source))
        self.after.whites = {**specs.whites, transform.source: white}
        for doubt in transform._doubts(specs):
            transform._warn_once(doubt)

    def run(self, batch: Batch, keys: Keys | None) -> Batch:
        return batch | self._made(batch, keys)

    def noted_in(self, writers: Writers) -> Writers:
        noted = super().noted_in(writers)
        for name in self.written:
            if any(note.endswith(_UNSURE) for note in writers.get(name, ())):
                noted[name] = [*writers[name], noted[name][-1].removesuffix(_UNSURE)]
        return noted

    def _note(self, source: str) -> str:
        layout = self.written and self.transform._layouts_taken(self.before).get(source)
        unsure = _UNSURE * self.before.guessed
        return repr(self.transform) + (f" as {layout}{unsure}" if layout else "")

    def _made(self, batch: Batch, keys: Any) -> Batch:
        count = len(batch[self.transform.source])
        if not count:
            return {name: no_rows(row) for name, row in self.written.items()}
        own = [name for name in self.written if name in batch]
        specs = (*self.written.values(), *(self.before[name] for name in own))
        if not any(row.ragged for row in specs):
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


class _OwnCall(AdaptingStep):
    """The step of a built-in's subclass, whose own call has to run."""

    def __init__(self, transform: Builtin, specs: Specs) -> None:
        plain = transform._step(specs)
        super().__init__(changed(transform, _hints=specs), specs, plain.after)
        self.writes, self._plain = plain.writes, plain

    def suited(self, batch: Batch, hints: Mapping[str, Spec]) -> AdaptingStep:
        # Its call may reshape the rows before the built-in sees them, so nothing is refused here.
        same = hints == self.before
        return self if same else _OwnCall(self._plain.transform, Specs(hints, exact=False))

    def run(self, batch: Batch, keys: Keys | None) -> Batch:
        return Step.__call__(self, batch, keys)

    def _note(self, source: str) -> str:
        return self._plain._note(source)


def white_of(specs: Specs, source: str) -> int | None:
    """The value of a white pixel of `source`, where its type or the earlier steps tell it."""
    if specs.guessed:
        return None
    return WHITE.get(specs[source].dtype.name) or specs.whites.get(source)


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
