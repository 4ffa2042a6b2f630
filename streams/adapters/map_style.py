"""Map-style datasets, such as PyTorch's, MONAI's and Hugging Face's, as a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.adapters.item_labels import (
    class_names_of,
    columns_of,
    filled,
    first_label,
    label_array,
    labels_with_gaps,
    names_in,
)
from streams.compat import Recipe
from streams.datasets import ArrayDataset, Dataset, Reader
from streams.datasets.computed import beside
from streams.datasets.elements import ElementSpec, SpecLike
from streams.datasets.wrappers import Described
from streams.errors import unknown_name, warn
from streams.formats.sources import SourceMap
from streams.spec import Batch, Rows, no_rows

__all__ = ["dataset"]

# From each source's name to its key or place in an item.
Places = Mapping[str, str | int]


def dataset(
    items: Any,
    *,
    sources: Places | Sequence[str] | None = None,
    targets: ArrayLike | None = None,
    spec: SpecLike | None = None,
) -> Dataset:
    """Return `items` as a Dataset, which `semi_supervised` takes for either side.

    Items are read when a batch needs them, checked against the spec and copied. Worker threads read
    them concurrently. No framework is imported.

    Args:
        items: Has `len()`, and gives a dict, a tuple or one array for each row number.
        sources: The keys to keep, or `{source: key or place}`. By default a dict gives all its
            keys, and a tuple `features` and `targets`.
        targets: Every row's label. Without it, a selection reads every item to find them. Here
            and in the items, `None` or a null means that a row has no label.
        spec: `{source: (shape, dtype)}` for sources that the first item doesn't describe, with
            `None` for an axis that varies.
    """
    if isinstance(items, Mapping | str) or not all(
        hasattr(items, method) for method in ("__len__", "__getitem__")
    ):
        raise TypeError(
            f"This {type(items).__name__} is not a map-style dataset, which has len() and gives an "
            "item for each row number. From a dict of splits pass one split, and for an iterable "
            "use streams.from_generator."
        )
    if not len(items):
        raise ValueError(f"This {type(items).__name__} has no items. Give it at least one.")
    places = _places(_parts(items[0]), sources)
    if targets is None and len(places) > 1:
        targets = labels_with_gaps(items, places.get("targets"))
    if targets is None:
        return Items(items, places, spec)
    labels: Dataset = ArrayDataset({"targets": label_array(targets)})
    if len(labels) != len(items):
        raise ValueError(
            f"targets has {len(labels):,} rows, but there are {len(items):,} items. "
            "Give one label for each item, in their order."
        )
    if names := class_names_of(items, labels.whole("targets")):
        labels = Described(labels, {"targets": {"class_names": names}})
    places = {source: place for source, place in places.items() if source != "targets"}
    if isinstance(spec, Mapping):
        spec = {source: row for source, row in spec.items() if source != "targets"} or None
    return beside(Items(items, places, spec), labels)


def _parts(item: Any) -> Mapping[Any, Any]:
    if isinstance(item, Mapping):
        return item
    return dict(enumerate(item if isinstance(item, tuple | list) else [item]))


def _places(parts: Mapping[Any, Any], sources: Places | Sequence[str] | None) -> Places:
    if sources is None:
        if 0 in parts and len(parts) > 2:
            raise ValueError(
                f"An item has {len(parts)} parts, and only two have default names. Name those "
                "you need by their places, as in sources={'features': 0, 'targets': 2}."
            )
        sources = ["features", "targets"][: len(parts)] if 0 in parts else list(parts)
    wanted = SourceMap.of(sources)
    paths: Any = wanted.paths
    return paths if wanted.outright or 0 not in parts else {n: at for at, n in enumerate(paths)}


class Items(Recipe, Dataset):
    """Some `places` of each of `items`, as sources."""

    def __init__(self, items: Any, places: Places, spec: SpecLike | None) -> None:
        self._items, self._places = items, places
        first, again = (_picked(items[0], places, 0) for _ in range(2))
        example = dict(first)
        if "targets" in places:
            example["targets"] = first_label(map(partial(self._part, "targets"), range(len(items))))
        rows = dict(ElementSpec.inferred(example, False, "item 0").rows)
        declared = {} if spec is None else ElementSpec.declared(spec, False).rows
        for source in declared.keys() - rows.keys():
            raise unknown_name("source", source, rows, "the items")
        for source, row in rows.items():
            if row.dtype == object and source not in declared:
                raise TypeError(
                    f"{source!r} of item 0 is a {type(first[source]).__name__}, not an array, a "
                    "number or text. Name the parts to keep with sources=; if an item is a list "
                    "of crops, return one and crop with augment=."
                )
        self.spec = {**rows, **declared}
        for source, row in self.spec.items():
            column = columns_of(items).get(places[source])
            names = row.class_names or names_in(column)
            if source == "targets" and column is None and not (names or row.shape):
                names = class_names_of(items, partial(self._part, source))
            self.spec[source] = replace(row, class_names=names)
        if not all(_same(first[source], again[source]) for source in places):
            warn(
                "Two reads of item 0 differ, so the dataset has a random transform of its own, "
                "and no seed or state reproduces its batches. Move that to augment= or views=."
            )

    def __len__(self) -> int:
        return len(self._items)

    def _part(self, source: str, number: int) -> Any:
        return _picked(self._items[number], self._places, number)[source]

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        items, places = self._items, {name: self._places[source] for name, source in wanted.items()}
        element = ElementSpec({name: self.spec[source] for name, source in wanted.items()}, False)
        if places and columns_of(items):
            items = items.select_columns(list(set(places.values())))  # Labels decode no image.
        labels = {name: element.rows[name] for name in wanted if wanted[name] == "targets"}

        def example(item: Any, number: int) -> Batch:
            parts = _picked(item, places, number)
            for name, row in labels.items():
                parts[name] = filled(parts[name], row)
            return element.checked(parts, f"item {number}")

        def read(rows: Rows) -> Batch:
            if not (len(rows) and places):
                return {name: no_rows(row) for name, row in element.rows.items()}
            numbers = rows.tolist()
            several = getattr(items, "__getitems__", None)
            found = several(numbers) if several else [items[number] for number in numbers]
            return element.stacked([example(*pair) for pair in zip(found, numbers, strict=True)])

        return read

    def storage(self, source: str) -> str:
        return f"read item by item from {type(self._items).__name__}"

    def _arguments(self) -> dict[str, Any]:
        return {"items": self._items, "places": self._places, "spec": self.spec}

    def _remake(self, **arguments: Any) -> None:
        self._items, self._places, self.spec = (arguments[n] for n in ("items", "places", "spec"))


def _picked(item: Any, places: Places, number: int) -> dict[str, Any]:
    parts = _parts(item)
    for place in places.values():
        if place not in parts:
            raise unknown_name("part", place, map(str, parts), f"item {number}")
    return {source: parts[place] for source, place in places.items()}


def _same(one: Any, other: Any) -> bool:
    one, other = np.asarray(one), np.asarray(other)
    return one.dtype == object or np.array_equal(one, other, equal_nan=one.dtype.kind in "fc")
