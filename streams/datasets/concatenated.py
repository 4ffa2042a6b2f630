"""The rows of several datasets, one after another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets.base import Dataset, Reader, SourceColumn
from streams.datasets.column import Column
from streams.datasets.names import chained
from streams.errors import NeedsOption, Option, listed
from streams.spec import Batch, Rows


class Concatenated(Recipe, Dataset):
    """The rows of several datasets with the same sources, one after another."""

    def __init__(self, parts: Sequence[Dataset], titles: Sequence[str] | None = None) -> None:
        """`titles` name the parts in messages."""
        titles = titles or [f"dataset {number}" for number in range(len(parts))]
        self.parts = tuple(parts)
        self.spec = parts[0].spec
        for title, part in zip(titles, parts, strict=True):
            self._check_alike(titles[0], title, part)
        self.on_disk = any(part.on_disk for part in parts)
        self.label_column = parts[0].label_column
        self.names = chained([part.names for part in parts])
        self._starts = np.cumsum([0, *map(len, parts)])

    def _check_alike(self, first: str, title: str, part: Dataset) -> None:
        if set(part.spec) != set(self.spec):
            raise NeedsOption(
                f"{title} has the sources {listed(part.spec)}, but {first} has "
                f"{listed(self.spec)}. Pick the ones they share with ",
                Option("sources"),
                ".",
            )
        for source, spec in self.spec.items():
            other = part.spec[source]
            if (other.shape, other.dtype) != (spec.shape, spec.dtype):
                raise ValueError(
                    f"A row of {source!r} is {other} in {title}, but {spec} in {first}. "
                    "Datasets that are read as one need the same shapes and dtypes."
                )
            if other.class_names != spec.class_names:
                raise ValueError(
                    f"The codes of {source!r} stand for {listed(other.class_names)} in {title}, "
                    f"but for {listed(spec.class_names)} in {first}. Store them with one coding."
                )

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        def read(rows: Rows) -> Batch:
            owners = np.searchsorted(self._starts[:-1], rows, side="right") - 1
            batch: Batch = {}
            for owner in np.unique(owners) if len(rows) else [0]:
                places = np.flatnonzero(owners == owner)
                # Opened for this read alone: there may be more files than descriptors.
                part = self.parts[owner].reader(wanted)(rows[places] - self._starts[owner])
                for name, array in part.items():
                    if name not in batch:
                        batch[name] = np.empty((len(rows), *array.shape[1:]), array.dtype)
                    batch[name][places] = array
            return batch

        return read

    def check(self) -> None:
        for part in self.parts:
            part.check()

    def storage(self, source: str) -> str:
        return "; ".join(dict.fromkeys(part.storage(source) for part in self.parts))

    def stored_column(self, source: str) -> Column:
        return SourceColumn(self, source, (part.stored_column(source) for part in self.parts))

    def _arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}
