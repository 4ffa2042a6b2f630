"""Checking what users' code yields against a spec, and stacking examples into a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.errors import listed
from streams.spec import Array, Batch, Spec, as_array, fresh, is_ragged, ragged

SpecLike = Mapping[str, Spec | tuple[Any, Any]]

_UNNAMED = ("features", "targets")
_NUMBERS = "biufc"


@dataclass(frozen=True)
class ElementSpec(Recipe):
    """One row of each source, for elements that are single examples or, if `batched`, batches."""

    rows: Mapping[str, Spec]
    batched: bool

    @classmethod
    def declared(cls, spec: SpecLike, batched: bool) -> "ElementSpec":
        """Read `{source: Spec}` or `{source: (shape, dtype)}`."""
        try:
            rows = {
                name: row if isinstance(row, Spec) else Spec(*row) for name, row in spec.items()
            }
        except (AttributeError, TypeError, ValueError):
            rows = {}
        if not rows:
            raise TypeError(
                f"spec={spec!r} doesn't give a shape and a dtype for each source. Describe one "
                "row, as in {'features': ((28, None), 'float32'), 'targets': ((), 'int64')}."
            )
        return cls(rows, batched)

    @classmethod
    def inferred(cls, element: Any, batched: bool, where: str) -> "ElementSpec":
        """Take the shapes and dtypes of `element`. Text may later be of any length."""
        rows = {}
        for source, value in _named(element, None, where).items():
            array = as_array(value, [bytes])
            if batched and not array.ndim:
                raise _not_a_batch(source, where)
            row = Spec.of(array) if batched else Spec(array.shape, array.dtype)
            rows[source] = Spec(row.shape, row.dtype.kind if row.dtype.kind in "US" else row.dtype)
        return cls(rows, batched)

    def checked(self, element: Any, where: str) -> Batch:
        """Return a fresh copy of `element` in the spec's dtypes, or say how it breaks the spec."""
        values = _named(element, tuple(self.rows), where)
        batch = {source: self._array(source, values[source], where) for source in self.rows}
        if self.batched and len({len(array) for array in batch.values()}) > 1:
            found = ", ".join(f"{source!r} has {len(array)}" for source, array in batch.items())
            raise ValueError(
                f"The sources of {where} differ in their number of rows: {found}. Give each the "
                "same rows; if the elements are single examples, pass batch_size=."
            )
        return batch

    def stacked(self, examples: Sequence[Batch]) -> Batch:
        """Make one batch of checked examples."""
        return {
            source: (ragged if row.ragged else _stacked)([example[source] for example in examples])
            for source, row in self.rows.items()
        }

    def _array(self, source: str, value: Any, where: str) -> Array:
        row = self.rows[source]
        array = as_array(value, [bytes] if row.dtype.kind == "O" else ())
        if not self.batched:
            return _conformed(value, array, row, 0, f"{source!r} of {where}")
        if not array.ndim:
            raise _not_a_batch(source, where)
        if not is_ragged(array):
            return _conformed(value, array, row, 1, f"{source!r} of {where}")
        return ragged(
            _conformed(one, np.asarray(one), row, 0, f"{source!r} in row {number} of {where}")
            for number, one in enumerate(value)
        )


def _named(element: Any, names: tuple[str, ...] | None, where: str) -> Mapping[str, Any]:
    """Name an element's parts: a tuple's go by the spec's order, or are features and targets."""
    if isinstance(element, Mapping):
        if names is not None and set(element) != set(names):
            raise ValueError(
                f"Expected the sources {listed(names)} in {where}, but found {listed(element)}. "
                "Yield the same sources every time."
            )
        return element
    several = isinstance(element, list) and (len(names) > 1 if names else _is_of_parts(element))
    parts = element if several or isinstance(element, tuple) else (element,)
    names = names or _UNNAMED[: len(parts)]
    if len(parts) != len(names):
        raise ValueError(
            f"Expected {len(names)} parts ({listed(names)}) in {where}, but found {len(parts)}. "
            "Yield dicts, or name every part with spec=."
        )
    return dict(zip(names, parts, strict=True))


def _is_of_parts(element: list[Any]) -> bool:
    """Whether a list holds sources, as a PyTorch DataLoader's do, and not the rows of one."""
    axes = [getattr(part, "ndim", 0) for part in element]
    return len(set(axes)) > 1 or (len(axes) == 2 and axes[0] > 0)


def _stacked(rows: list[Array]) -> Array:
    # `np.array` is the quicker, but would keep each single object inside an array of its own.
    return np.stack(rows) if rows[0].dtype == object else np.array(rows)


def _not_a_batch(source: str, where: str) -> ValueError:
    return ValueError(
        f"Expected a batch for {source!r} of {where}, but found a single value. "
        "Yield whole batches, or give from_generator a batch_size= to batch single examples."
    )


def _conformed(value: Any, array: Array, row: Spec, leading: int, what: str) -> Array:
    shape = array.shape[leading:]
    if len(shape) != len(row.shape) or any(
        wanted not in (None, found) for wanted, found in zip(row.shape, shape, strict=True)
    ):
        raise ValueError(
            f"Expected rows of shape {row.shape} for {what}, but found {shape}. "
            "If an axis varies, declare it as None in spec=."
        )
    found, wanted = array.dtype, row.dtype
    if found == wanted or (not wanted.itemsize and found.kind == wanted.kind):
        return fresh(array)
    if wanted.kind == "O":
        return array.astype(object, order="C")
    if not array.size:
        return np.empty(array.shape, wanted)
    if found.kind == "O" and wanted.kind == "U" and all(type(one) is str for one in array.flat):
        return _conformed(value, array.astype(str), row, leading, what)  # Text, as pandas holds it.
    if not (found.kind == wanted.kind or (found.kind in _NUMBERS and wanted.kind in _NUMBERS)):
        raise TypeError(
            f"Expected {wanted.name} for {what}, but found {found}. Convert it, or change spec=."
        )
    with np.errstate(all="ignore"):
        source = array.real if wanted.kind != "c" else array
        cast = source.astype(wanted, order="C")
        # Plain Python floats have no dtype of their own, so rounding them loses nothing stated.
        if wanted.kind == found.kind == "f" and not hasattr(value, "dtype"):
            lost = np.isinf(cast) & ~np.isinf(array)
        else:
            lost = ((cast != array) | (cast.astype(found) != array)) & ~(
                (array != array) & (cast != cast)
            )
    if np.any(lost):
        raise ValueError(
            f"Expected {wanted} for {what}, but found {found}, and casting would change the "
            f"value {array[lost].flat[0]}. Cast it yourself, or declare {found} in spec=."
        )
    return cast
