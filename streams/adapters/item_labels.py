"""The labels of a map-style dataset: which rows have none, and what the classes are called."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import Any

import numpy as np

from streams.errors import listed, warn
from streams.spec import Array, Spec, as_array

_SEARCHED = 1000  # Items, for the first that has a label.
_COMPARED = 8  # Items, each of another class, to see that they hold the codes that have names.


def columns_of(items: Any) -> Mapping[Any, Any]:
    """The columns of a Hugging Face dataset, unless a transform stands between them and items."""
    if hasattr(items, "select_columns") and items.format["type"] != "custom":
        return items.features
    return {}


def names_in(column: Any) -> tuple[str, ...]:
    """The names of Hugging Face's `ClassLabel`, or of a list of them."""
    return tuple(getattr(getattr(column, "feature", column), "names", ()))


def labels_with_gaps(items: Any, place: str | int | None) -> Any:
    """The Arrow column at `place` of a Hugging Face dataset, if it has nulls and holds no files."""
    column = columns_of(items).get(place)
    if column is None or hasattr(column, "decode_example"):
        return None
    return items.with_format("arrow")[place] if items.data.column(place).null_count else None


def label_array(targets: Any) -> Array:
    """Return a column of labels as an array, with -1, NaN or empty text where a row has none."""
    if hasattr(targets, "to_pylist") and targets.null_count:
        targets = targets.to_pylist()  # Through NumPy, Arrow gives nulls one of the categories.
    if np.ma.isMaskedArray(targets):
        return targets
    if not isinstance(targets, list | tuple):
        targets = np.asarray(targets)
        if targets.dtype != object or targets.ndim != 1:
            return targets
    given = [label for label in targets if label is not None]
    if len(given) == len(targets):
        return as_array(targets)
    known = as_array(given or [-1])
    row = Spec.of(known)
    if row.dtype.kind == "i" and not row.ragged and known.min() < 0:
        # Among other negative numbers, or beside +1 alone, -1 could be taken for a label.
        row = Spec(row.shape, np.float64 if given else np.int64)
    return as_array([filled(label, row) for label in targets])


def first_label(labels: Iterable[Any]) -> Any:
    """The first of `labels` that is there, or else -1."""
    return next((label for label in islice(labels, _SEARCHED) if label is not None), -1)


def filled(label: Any, row: Spec) -> Any:
    """Return `label`, or for `None` the row that stands for no label."""
    if label is not None:
        return label
    blank = {"f": np.nan, "U": "", "S": b"", "O": ""}.get(row.dtype.kind, -1)
    return np.full([size or 1 for size in row.shape], blank) if row.shape else blank


def class_names_of(items: Any, labels: Array | Callable[[int], Any]) -> tuple[str, ...]:
    """The names that `items` have for their classes, if `labels` hold those very codes.

    Args:
        items: A dataset of Hugging Face's, or one with torchvision's `classes`.
        labels: Every row's, or a function that reads one row's.
    """
    for names, codes in _named_codes(items):
        if codes.dtype.kind not in "iuf":
            continue
        if callable(labels):
            rows = np.unique(codes, return_index=True)[1][-_COMPARED:]
            codes, ours = codes[rows], label_array([labels(row) for row in rows.tolist()])
        else:
            ours = labels
        if ours.shape == codes.shape and ours.dtype.kind in "iuf":
            both = np.ma.filled(ours >= 0, False) & (codes >= 0)
            if both.any() and np.array_equal(ours[both], codes[both]):
                return names
    return ()


def _named_codes(items: Any) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Yield each list of class names that `items` have, with each row's code."""
    if hasattr(items, "select_columns"):
        for place, column in items.features.items():
            if hasattr(column, "names"):
                yield names_in(column), label_array(items.with_format("arrow")[place])
    elif hasattr(items, "dataset") and hasattr(items, "indices"):  # PyTorch's Subset.
        for names, codes in _named_codes(items.dataset):
            yield names, codes[np.asarray(items.indices)]
    elif hasattr(items, "datasets") and hasattr(items, "cumulative_sizes"):  # Its ConcatDataset.
        parts = [own for part in items.datasets for own in islice(_named_codes(part), 1)]
        lists = list(dict.fromkeys(names for names, _ in parts))
        if lists[1:]:
            warn(
                f"The parts of this ConcatDataset have the classes {listed(lists[0], 5)} and "
                f"{listed(lists[1], 5)}, and each keeps its own codes. To match them by name, pass "
                "a list with a dataset() of each part."
            )
        elif len(parts) == len(items.datasets):
            yield lists[0], np.concatenate([codes for _, codes in parts])
    elif isinstance(classes := getattr(items, "classes", None), list | tuple):
        # ImageNet has several words for each class.
        names = tuple(", ".join(name) if isinstance(name, tuple) else str(name) for name in classes)
        stored = (getattr(items, name, None) for name in ("targets", "labels", "_labels"))
        for own in stored:
            if isinstance(own, Sized) and len(own) == len(items):
                yield names, label_array(own)
