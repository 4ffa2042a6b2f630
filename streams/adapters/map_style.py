"""Map-style datasets, such as PyTorch's, MONAI's and Hugging Face's, as a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe
from streams.datasets import ArrayDataset, Dataset, Reader
from streams.datasets.computed import beside
from streams.datasets.elements import ElementSpec, SpecLike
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
        targets: Every row's label. Without it, a selection reads every item to find them.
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
    if targets is None:
        return Items(items, places, spec)
    labels = ArrayDataset({"targets": np.asarray(targets)})
    if len(labels) != len(items):
        raise ValueError(
            f"targets has {len(labels):,} rows, but there are {len(items):,} items. "
            "Give one label for each item, in their order."
        )
    places = {source: place for source, place in places.items() if source != "targets"}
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
        rows = dict(ElementSpec.inferred(first, False, "item 0").rows)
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
            # Hugging Face's ClassLabel knows what its codes mean.
            column = _columns(items).get(places[source])
            rows[source] = replace(row, class_names=getattr(column, "names", ()))
        self.spec = {**rows, **declared}
        if not all(_same(first[source], again[source]) for source in places):
            warn(
                "Two reads of item 0 differ, so the dataset has a random transform of its own, "
                "and no seed or state reproduces its batches. Move that to augment= or views=."
            )

    def __len__(self) -> int:
        return len(self._items)

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        items, places = self._items, {name: self._places[source] for name, source in wanted.items()}
        element = ElementSpec({name: self.spec[source] for name, source in wanted.items()}, False)
        if places and _columns(items):
            items = items.select_columns(list(set(places.values())))  # Labels decode no image.

        def read(rows: Rows) -> Batch:
            if not (len(rows) and places):
                return {name: no_rows(row) for name, row in element.rows.items()}
            numbers = rows.tolist()
            several = getattr(items, "__getitems__", None)
            found = several(numbers) if several else [items[number] for number in numbers]
            return element.stacked(
                [
                    element.checked(_picked(item, places, number), f"item {number}")
                    for item, number in zip(found, numbers, strict=True)
                ]
            )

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


def _columns(items: Any) -> Mapping[Any, Any]:
    """The columns of a Hugging Face dataset, unless a transform stands between them and items."""
    if hasattr(items, "select_columns") and items.format["type"] != "custom":
        return items.features
    return {}


def _same(one: Any, other: Any) -> bool:
    one, other = np.asarray(one), np.asarray(other)
    return one.dtype == object or np.array_equal(one, other, equal_nan=one.dtype.kind in "fc")
