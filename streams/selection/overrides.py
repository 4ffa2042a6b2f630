"""Targets that take the place of the file's, for some rows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets import ArrayColumn, Column, Dataset, Reader, Subset, Wrapper
from streams.datasets.base import SourceColumn
from streams.labels.classes import Labels, class_values
from streams.labels.reading import hash_values, row_shape
from streams.labels.values import as_text, encode, is_blank
from streams.selection.basis import Basis
from streams.spec import Array, Batch, Rows, Spec, ragged


@dataclass(frozen=True, eq=False)
class Overrides(Recipe):
    """The new targets of ascending `rows`.

    Attributes:
        indices: Each one's class, where targets are classes.
        values: Each one's whole row, without padding, unless the class says it all.
    """

    rows: Rows
    indices: Array | None
    values: Array | None

    @classmethod
    def checked(cls, rows: Rows, targets: Any, basis: Basis) -> "Overrides":
        """Check the user's `targets` for distinct `rows` against the data that `basis` names."""
        given = ArrayColumn(targets, "targets").array
        if len(given) != len(rows):
            raise ValueError(
                f"with_labels has {len(rows):,} rows and {len(given):,} targets. Give one target "
                "for each row."
            )
        if np.ma.is_masked(targets):
            raise ValueError("with_labels has masked targets, which are no labels. Leave them out.")
        reading, order = basis.reading, np.argsort(rows)
        whole_rows = not reading.as_classes or (reading.column is not None and basis.shape)
        values = _whole_rows(given, rows, basis)[order] if whole_rows else None
        indices = _class_indices(given, basis)[order] if reading.as_classes else None
        return cls(rows[order], indices, values)

    def then(self, newer: "Overrides") -> "Overrides":
        """Both sets of targets, with the `newer` one for a row that is in both."""
        rows, places = np.unique(np.concatenate([newer.rows, self.rows]), return_index=True)
        pairs = ((newer.indices, self.indices), (newer.values, self.values))
        return Overrides(
            rows,
            *(None if new is None else np.concatenate([new, old])[places] for new, old in pairs),
        )

    def targets(self, basis: Basis) -> list[Any]:
        """The targets as JSON values, which `checked` takes back."""
        if self.values is not None:
            return [np.asarray(row).tolist() for row in self.values]
        assert self.indices is not None
        return [basis.classes.values[index] for index in self.indices.tolist()]

    def add_to(self, digest: Any) -> None:
        """Add the rows and their targets to a hash."""
        indices = None if self.indices is None else self.indices.tolist()
        digest.update(json.dumps([self.rows.tolist(), indices]).encode())
        for row in () if self.values is None else self.values:
            hash_values(digest, np.atleast_1d(row))

    def labels(self, stored: Labels) -> Labels:
        """The file's labels with these in their place."""
        known = stored.known.copy()
        known[self.rows] = True
        if stored.indices is None:
            return replace(stored, known=known)
        indices = stored.indices.copy()
        indices[self.rows] = self.indices
        return replace(stored, known=known, indices=indices)

    def stored(self, dataset: Dataset, labels: Labels) -> Array:
        """The targets in the form in which `dataset`, whose own are `labels`, stores them."""
        spec = dataset.spec["targets"]
        if self.values is not None and not row_shape(spec) and self.values[0].dtype.kind == "U":
            return _as_stored_text(list(map(str, self.values)), dataset, labels)
        if self.values is not None:
            rows = [_as_stored(np.asarray(row), spec) for row in self.values]
            return ragged(rows) if spec.ragged else np.stack(rows)
        assert labels.indices is not None
        # A stored row of the same class has the right form, be it text, a code or one-hot.
        examples = np.zeros(len(labels.classes) + 1, np.int64)
        examples[labels.indices] = np.arange(len(labels))
        needed, places = np.unique(examples[self.indices], return_inverse=True)
        return Subset(dataset, sources=["targets"]).read(needed)["targets"][places]


class Relabeled(Wrapper):
    """`base` as a selection sees it: with its label column, and its `targets` for some `rows`."""

    def __init__(
        self, base: Dataset, made_for: str, label_column: int | None, rows: Rows, targets: Array
    ) -> None:
        """`made_for` is the fingerprint of the labels of `base`."""
        super().__init__(base)
        self.made_for, self.rows, self.targets = made_for, rows, targets
        if label_column is not None:
            self.label_column = label_column
        own = base.spec["targets"]
        if own.dtype.kind in "SU" and not own.ragged and targets.itemsize > own.dtype.itemsize:
            self.spec = {**base.spec, "targets": replace(own, dtype=targets.dtype)}

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        read = self.base.reader(wanted)
        changed = [name for name, source in wanted.items() if source == "targets"]
        if not changed or not len(self.rows):
            return read
        take = ArrayColumn(self.targets).open()

        def read_with_new_targets(rows: Rows) -> Batch:
            batch = read(rows)
            places = np.searchsorted(self.rows[:-1], rows)
            found = self.rows[places] == rows
            for name in changed:
                batch[name] = self._widened(batch[name])
                batch[name][found] = take(places[found])
            return batch

        return read_with_new_targets

    def stored_column(self, source: str) -> Column:
        column = self.base.stored_column(source)
        is_changed = source == "targets" and len(self.rows)
        return SourceColumn(self, source, [column]) if is_changed else column

    def whole(self, source: str) -> Array:
        values = self.base.whole(source)
        if source == "targets" and len(self.rows):
            values = self._widened(values).copy()
            values[self.rows] = self.targets
        return values

    def _widened(self, values: Array) -> Array:
        """A new sentence may be longer than any stored one."""
        return values if self.spec is self.base.spec else values.astype(self.targets.dtype)


def keys_of(targets: Any) -> list[Any]:
    """The distinct classes among `targets`, as the user wrote them. One-hot rows have none."""
    given = ArrayColumn(targets, "targets").array
    keys = dict.fromkeys(given.ravel().tolist()) if given.size == len(given) else {}
    return [key.item() if isinstance(key, np.generic) else key for key in keys]


def _class_indices(given: Array, basis: Basis) -> Array:
    values = class_values(given, basis.reading.column)
    if basis.reading.column is None and given.size > len(given) and not basis.shape:
        raise ValueError(
            f"with_labels has targets of shape {given.shape}, but the dataset has one class for "
            "each row. Pass the classes, such as labels.classes[scores.argmax(axis=1)]."
        )
    distinct, codes = encode([values])
    if (codes < 0).any():
        raise ValueError(
            f"Target {np.argmax(codes < 0)} of with_labels is missing. Pass only rows that have "
            "a label."
        )
    try:
        return np.array([basis.classes.index(k, "with_labels") for k in distinct.tolist()])[codes]
    except ValueError as error:
        if not any(" " in name for name in basis.classes.names):
            raise
        raise ValueError(f"{error} If targets are free text, select with stratify=None.") from None


def _whole_rows(given: Array, rows: Rows, basis: Basis) -> Array:
    found = []
    for row, target in zip(rows, given, strict=True):
        target = np.array(as_text(target) if isinstance(target, str | bytes) else target)
        if target.ndim != len(basis.shape):
            target = target.squeeze()
        fits = target.ndim == len(basis.shape) and all(
            size in (None, actual) for size, actual in zip(basis.shape, target.shape, strict=True)
        )
        if not fits or target.dtype.kind not in "biufU":
            raise ValueError(
                f"The new target of row {row} is {Spec(target.shape, target.dtype)}, but the "
                f"dataset's have shape {basis.shape}. Give each row a whole target of that shape."
            )
        if target.size and is_blank(target).all():
            raise ValueError(
                f"The new target of row {row} is NaN or empty. Pass only rows with a label."
            )
        found.append(target)
    return ragged(found)


def _as_stored_text(texts: list[str], dataset: Dataset, labels: Labels) -> Array:
    example = Subset(dataset, sources=["targets"]).read([labels.known.argmax()])["targets"]
    if not isinstance(stored := example.flat[0], str | bytes):
        raise ValueError(
            f"The selection's target {texts[0]!r} is text, but the dataset's are numbers. Give "
            "with_labels numbers."
        )
    values = [text.encode() if isinstance(stored, bytes) else text for text in texts]
    return np.array(values, example.dtype.kind).reshape(-1, *example.shape[1:])


def _as_stored(target: Array, spec: Spec) -> Array:
    sizes = iter(target.shape)
    if len(row_shape(spec)) != target.ndim:
        raise ValueError(
            f"The selection's targets have shape {target.shape}, but the dataset's are {spec}. "
            "Use the data that it was made for."
        )
    with np.errstate(invalid="ignore"):
        stored = target.astype(spec.dtype)
    if spec.dtype.kind != "f" and not np.array_equal(stored.astype(target.dtype), target):
        lost = target[stored.astype(target.dtype) != target].flat[0]
        raise ValueError(
            f"The selection's target {lost} doesn't fit the dataset's {spec.dtype} targets. "
            "Give with_labels values of that type, or store the targets in a wider one."
        )
    return stored.reshape([1 if size == 1 else next(sizes) for size in spec.shape])
