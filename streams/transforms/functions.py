"""Users' functions, of a batch or of one row, as transforms."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from streams.compat import Recipe, changed
from streams.errors import UnknownNameError, listed
from streams.seeding import Keys, generator
from streams.spec import Array, Batch, as_array, as_ragged, emptied, is_ragged, ragged, row_count
from streams.transforms.base import Step, Transform, Writers, missing_keys
from streams.transforms.names import TRAINING_SIDES
from streams.transforms.specs import Specs, is_empty, observed, on_stand_in

# What a stream adds to the rows that it reads. A function that doesn't return these keeps them.
_BOOKKEEPING = ("rows", "positions", "is_labeled")


class Function(Recipe, Transform):
    """What the wrappers of a user's function share."""

    _learned = ("_withheld",)
    _withheld: tuple[str, ...] = ()

    def __init__(
        self,
        function: Callable[..., Mapping[str, Any]],
        *,
        random: bool = False,
        writes: str | Iterable[str] | None = None,
    ) -> None:
        if not callable(function) or isinstance(function, Transform):
            raise TypeError(
                f"{type(self).__name__} wraps a function of your own, not {function!r}. "
                "Pass one that takes a dict of sources and returns another."
            )
        self.function = function
        self.random = bool(random)
        writes = (writes,) if isinstance(writes, str) else writes
        self._writes = None if writes is None else tuple(writes)

    @property
    def writes(self) -> tuple[str, ...]:
        return ("features",) if self._writes is None else self._writes

    def plan(self, specs: Specs) -> Step:
        kind = _Undeclared if self._writes is None else Step
        return kind(self, specs, Specs(specs, exact=False))

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"writes": self._writes}

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        if self.random and keys is None:
            raise missing_keys(self)
        if is_empty(batch):
            return emptied(on_stand_in(self, observed(batch, {})))
        result = self._run(batch, keys)
        for name, rows in result.items():
            if _is_text(batch.get(name, batch.get("features"))):
                result[name] = _as_tokens(rows)
        return result | {n: batch[n] for n in _BOOKKEEPING if n in batch and n not in result}

    def _lacking(self, hidden: tuple[str, ...]) -> Transform:
        return changed(self, _withheld=hidden)

    @abstractmethod
    def _run(self, batch: Batch, keys: Any) -> Batch: ...

    def _call(self, sources: Mapping[str, Any], *randomness: Any) -> Mapping[str, Any]:
        try:
            result = self.function(dict(sources), *randomness)
        except TypeError as error:
            is_call = error.__traceback__ is not None and error.__traceback__.tb_next is None
            if is_call and not self.random and "missing 1 required positional" in str(error):
                wrapper = type(self).__name__
                error.args = (f"{error}. If it draws, wrap it in {wrapper}(..., random=True).",)
            elif re.search(r"\bdict\b", str(error)):
                error.args = (self._given_a_dict(error, sources),)
            raise
        except KeyError as error:
            if any(error.args == (f"{n}_{side}",) for n in sources for side in TRAINING_SIDES):
                raise UnknownNameError(
                    f"{self!r} asked for {error}, but got {listed(sources)}. Keys get their side "
                    "only after the transforms, so leave it out."
                ) from error
            absent = [name for name in ("targets", *self._withheld) if name not in sources]
            if not any(error.args == (name,) for name in absent):
                raise
            (name,) = error.args
            raise UnknownNameError(
                f"{self!r} asked for {name!r}, but got {listed(sources)}: unlabeled rows come "
                "without them. Test for the key, or wrap a function that changes nothing else in "
                f"{type(self).__name__}(function, writes={name!r}), which is left out there."
            ) from error
        except AttributeError as error:
            if type(error.obj) is dict and error.obj.keys() == sources.keys():
                error.args = (self._given_a_dict(error, sources),)
            raise
        return checked_mapping(self, result)

    def _given_a_dict(self, error: Exception, sources: Iterable[str]) -> str:
        return (
            f"{str(error).rstrip('.')}. Note that {self!r} gets a dict of NumPy arrays, "
            f"{listed(sources)}. If it is written for a bare array, wrap it as in "
            "RowFunction(lambda row: {**row, 'features': f(row['features'])})."
        )

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


class _Undeclared(Step):
    """The step of a function that has no `writes=`, and so may change any source."""

    def noted_in(self, writers: Writers) -> Writers:
        perhaps = {name: [*notes, f"perhaps {self.transform!r}"] for name, notes in writers.items()}
        return perhaps | {"features": super().noted_in(writers)["features"]}


class BatchFunction(Function):
    """Your function of a whole batch: `function(batch)`, or `function(batch, keys)` if `random`.

    It returns the new dict of sources, and may change the arrays that it is given. A plain function
    in a list of transforms is wrapped like this, with the defaults.

    Args:
        function: It must treat each row on its own, or ranks and caches will change its results.
        random: Whether it draws. `keys` then holds a uint64 for each row, from which all the row's
            randomness must come: see `uniform` and `generator`.
        writes: The sources that it changes or adds. By default `features` is assumed.
    """

    def _run(self, batch: Batch, keys: Any) -> Batch:
        try:
            result = self._call(batch, keys) if self.random else self._call(batch)
        except ValueError as error:
            uneven = [name for name, rows in batch.items() if is_ragged(rows)]
            if uneven and str(error).startswith(("The truth value", "setting an array element")):
                error.args = (
                    f"{str(error).rstrip('.')}. {self!r} got {listed(uneven)} ragged, as an array "
                    "of arrays, since rows may differ in shape. Work on one row at a time, with "
                    f"RowFunction(function, ragged={uneven!r}).",
                )
            raise
        return {name: as_rows(rows) for name, rows in result.items()}


class RowFunction(Function):
    """Your function of one row: `function(row)`, or `function(row, rng)` if `random`.

    It gets a dict of the row's sources, which it may change, and returns the new dict. The results
    are stacked. Worker threads call it at the same time.

    Args:
        function: It must give every row the same sources.
        random: Whether it draws. `rng` is then a NumPy generator for this row in this step, from
            which all its randomness must come.
        writes: The sources that it changes or adds. By default `features` is assumed.
        ragged: The sources whose new rows may differ in shape, and so are never stacked.
    """

    def __init__(
        self,
        function: Callable[..., Mapping[str, Any]],
        *,
        random: bool = False,
        writes: str | Iterable[str] | None = None,
        ragged: str | Iterable[str] = (),
    ) -> None:
        super().__init__(function, random=random, writes=writes)
        if not isinstance(ragged, Iterable):
            raise TypeError(f"ragged={ragged!r} names no sources. Pass ragged='features'.")
        self.ragged = (ragged,) if isinstance(ragged, str) else tuple(ragged)

    def _run(self, batch: Batch, keys: Any) -> Batch:
        given = [{name: batch[name][n] for name in batch} for n in range(row_count(batch))]
        made: dict[str, list[Any]] = {}
        for n, row in enumerate(given):
            result = self._call(row, generator(keys[n])) if self.random else self._call(row)
            if n and result.keys() != made.keys():
                raise ValueError(
                    f"{self!r} returned {listed(made)} for one row and {listed(result)} for "
                    "another. Return the same sources for every row."
                )
            for name, value in result.items():
                # The copy comes at once, in case the function reuses a buffer for the next row.
                same = name in row and value is row[name]
                made.setdefault(name, []).append(value if same else np.asarray(value).copy())
        return {
            name: batch[name]
            if name not in self.ragged
            and name in batch
            and all(new is old[name] for new, old in zip(rows, given, strict=True))
            else self._stacked(name, rows)
            for name, rows in made.items()
        }

    def _stacked(self, name: str, rows: list[Any]) -> Array:
        if name in self.ragged:
            return as_ragged(rows)
        if len(shapes := sorted({np.shape(row) for row in rows})) > 1:
            raise ValueError(
                f"{self!r} returned {name!r} with shape {shapes[0]} for one row and {shapes[-1]} "
                f"for another. Give all one shape, or pass RowFunction(..., ragged={name!r})."
            )
        return np.stack(rows)


def _is_text(rows: Array | None) -> bool:
    return rows is not None and rows.size > 0 and isinstance(rows.flat[0], str | bytes)


def _as_tokens(rows: Array) -> Array:
    """NumPy takes empty lists for floats. Where text gave nothing else, they are token numbers."""
    each = rows if is_ragged(rows) else [rows]
    if any(row.size or row.dtype != np.float64 for row in each):
        return rows
    return ragged(row.astype(np.int64) for row in rows) if each is rows else rows.astype(np.int64)


def checked_mapping(transform: Transform, result: Any) -> Mapping[str, Any]:
    """Return the `result` of a user's `transform`, if it is a dict of sources."""
    if not isinstance(result, Mapping) or not result:
        found = "an empty dict" if isinstance(result, Mapping) else type(result).__name__
        raise TypeError(
            f"The transform {transform!r} returned {found}, not a dict of sources. "
            "Return one like {**sources, 'features': new_features}."
        )
    return result


def as_rows(rows: Any) -> Array:
    """Return what a user's transform gave for a source. An array of objects stays as it is."""
    return rows if type(rows) is np.ndarray else as_array(rows)
