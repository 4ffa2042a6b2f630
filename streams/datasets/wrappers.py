"""Datasets made of other datasets, without a copy."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.datasets.arrays import ArrayDataset
from streams.datasets.base import Dataset, Reader, checked_rows
from streams.errors import listed
from streams.spec import Array, Batch, Rows


class View(Dataset):
    """The rows of `base`, passed on unchanged until a subclass says otherwise."""

    def __init__(self, base: Dataset) -> None:
        self.base = base
        self.spec = base.spec
        self.names = base.names
        self.label_column = base.label_column
        self.on_disk = base.on_disk

    def __len__(self) -> int:
        return len(self.base)

    def _open(self, keys: Mapping[str, str]) -> Reader:
        return self.base.reader(keys)

    def check(self) -> None:
        self.base.check()

    def storage(self, source: str) -> str:
        return self.base.storage(source)


class Subset(View):
    """Some `rows` of `base`, numbered from 0 in the order given, and some of its `sources`."""

    def __init__(
        self, base: Dataset, rows: ArrayLike | None = None, sources: Iterable[str] | None = None
    ) -> None:
        super().__init__(base)
        self.spec = {source: base.spec[source] for source in base._known(sources)}
        self.rows = None if rows is None else checked_rows(rows, len(base))
        if self.rows is not None and base.names is not None:
            self.names = tuple(base.names[row] for row in self.rows)

    def __len__(self) -> int:
        return len(self.base if self.rows is None else self.rows)

    def _open(self, keys: Mapping[str, str]) -> Reader:
        read, chosen = self.base.reader(keys), self.rows
        return read if chosen is None else lambda rows: read(chosen[rows])

    def whole(self, source: str) -> Array:
        if self.rows is not None and self.on_disk:
            return super().whole(source)
        # Asking the base keeps the mask of a masked array, which reading rows drops.
        values = self.base.whole(self._known([source])[0])
        return values if self.rows is None else values[self.rows]


class Joined(View):
    """`base` with the sources of `extra` beside its own, or in their place."""

    def __init__(self, base: Dataset, extra: Dataset) -> None:
        super().__init__(base)
        if len(extra) != len(base):
            raise ValueError(
                f"Sources of {len(extra):,} rows cannot join a dataset of {len(base):,}. "
                "Give them one row for each example."
            )
        self.extra = extra
        self.spec = {**base.spec, **extra.spec}

    def _owner(self, source: str) -> Dataset:
        return self.extra if source in self.extra.spec else self.base

    def _open(self, keys: Mapping[str, str]) -> Reader:
        readers = [
            owner.reader(own)
            for owner in (self.base, self.extra)
            if (own := {key: name for key, name in keys.items() if self._owner(name) is owner})
        ]

        def read(rows: Rows) -> Batch:
            found = {key: array for reader in readers for key, array in reader(rows).items()}
            return {key: found[key] for key in keys}

        return read

    def whole(self, source: str) -> Array:
        return self._owner(source).whole(source)

    def check(self) -> None:
        self.base.check()
        self.extra.check()

    def storage(self, source: str) -> str:
        return self._owner(source).storage(source)


class Resident(View):
    """`base`, read into memory at its first use if it fits in `max_bytes`. A pickle holds none."""

    def __init__(self, base: Dataset, max_bytes: int) -> None:
        super().__init__(base)
        self.max_bytes = max_bytes
        self._copies: dict[tuple[str, ...], Dataset] = {}

    def _open(self, keys: Mapping[str, str]) -> Reader:
        sources = tuple(keys.values())
        if sources not in self._copies:
            self._copies[sources] = self._copy(sources) or self.base
        return self._copies[sources].reader(keys)

    def _copy(self, sources: tuple[str, ...]) -> Dataset | None:
        if (size := self.base.row_bytes(sources)) is not None:
            if size * len(self) > self.max_bytes:
                return None
            self.check()
            return ArrayDataset(self.base.reader({s: s for s in sources})(np.arange(len(self))))
        # Ragged rows have to be read to be measured.
        blocks, room = [], self.max_bytes
        for block in self.base.blocks(sources):
            blocks.append(block)
            room -= sum(np.asarray(row).nbytes for array in block.values() for row in array)
            if room < 0:
                return None
        return ArrayDataset({s: np.concatenate([block[s] for block in blocks]) for s in sources})

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_copies": {}}


class Concatenated(Dataset):
    """The rows of several datasets with the same sources, one after another."""

    def __init__(self, parts: Sequence[Dataset], labels: Sequence[str] | None = None) -> None:
        """`labels` name the parts in messages."""
        labels = labels or [f"dataset {number}" for number in range(len(parts))]
        self.parts = tuple(parts)
        self.spec = parts[0].spec
        for label, part in zip(labels, parts, strict=True):
            self._check_alike(labels[0], label, part)
        self.on_disk = any(part.on_disk for part in parts)
        self.label_column = parts[0].label_column
        self._starts = np.cumsum([0, *map(len, parts)])

    def _check_alike(self, first: str, label: str, part: Dataset) -> None:
        if set(part.spec) != set(self.spec):
            raise ValueError(
                f"{label} has the sources {listed(part.spec)}, but {first} has "
                f"{listed(self.spec)}. Pick the ones they share with sources=."
            )
        for source, spec in self.spec.items():
            other = part.spec[source]
            if (other.shape, other.dtype) != (spec.shape, spec.dtype):
                raise ValueError(
                    f"A row of {source!r} is {other} in {label}, but {spec} in {first}. "
                    "Datasets that are read as one need the same shapes and dtypes."
                )
            if other.class_names != spec.class_names:
                raise ValueError(
                    f"The codes of {source!r} stand for {listed(other.class_names)} in {label}, "
                    f"but for {listed(spec.class_names)} in {first}. Store them with one coding."
                )

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _open(self, keys: Mapping[str, str]) -> Reader:
        def read(rows: Rows) -> Batch:
            owners = np.searchsorted(self._starts[:-1], rows, side="right") - 1
            batch: Batch = {}
            for owner in np.unique(owners) if len(rows) else [0]:
                places = np.flatnonzero(owners == owner)
                # Opened for this read alone: there may be more files than descriptors.
                part = self.parts[owner].reader(keys)(rows[places] - self._starts[owner])
                for key, array in part.items():
                    if key not in batch:
                        batch[key] = np.empty((len(rows), *array.shape[1:]), array.dtype)
                    batch[key][places] = array
            return batch

        return read

    def check(self) -> None:
        for part in self.parts:
            part.check()

    def storage(self, source: str) -> str:
        return "; ".join(dict.fromkeys(part.storage(source) for part in self.parts))
