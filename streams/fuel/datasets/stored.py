"""A core dataset behind Fuel's interface."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streams import datasets as core
from streams.fuel.datasets.base import Dataset, is_example, refuse_state, requested_rows
from streams.fuel.schemes import SequentialExampleScheme
from streams.spec import Array


class StoredDataset(Dataset):
    """The rows of a core dataset. A request may name them in any order, and more than once.

    A pickle holds no rows and no handle, so unpickling reads the file again.

    Args:
        rows: The core dataset. It need only have the sources that are chosen.
        load_in_memory: Read all rows now.
        **kwargs: `sources` and `axis_labels`.
    """

    def __init__(self, rows: core.Dataset, load_in_memory: bool = False, **kwargs: Any) -> None:
        self.provides_sources = self.provides_sources or rows.sources
        labels = {source: ("batch", *spec.axes) for source, spec in rows.spec.items() if spec.axes}
        kwargs.setdefault("axis_labels", labels or None)
        super().__init__(**kwargs)
        self.load_in_memory = load_in_memory
        self.example_iteration_scheme = SequentialExampleScheme(len(rows))
        self._rows = core.Subset(rows, sources=self.sources)
        self._length = len(rows)
        self._arrays: Sequence[Array] | None = None
        self._reader: tuple[int, core.Reader] | None = None
        if load_in_memory:
            self.load()

    @property
    def num_examples(self) -> int:
        """The number of rows."""
        return self._length

    @property
    def data_sources(self) -> Sequence[Array]:
        """All rows of each source, read at first use. From then on, batches are cut from these."""
        if self._arrays is None:
            self.load()
        assert self._arrays is not None
        return self._arrays

    @data_sources.setter
    def data_sources(self, arrays: Sequence[Array]) -> None:
        self._arrays, self._reader = arrays, None

    def load(self) -> None:
        """Read all rows into `data_sources`."""
        self.data_sources = tuple(self._rows.read(range(self._length)).values())

    def _whole(self, place: int) -> Array:
        """Return all rows of the source at `place` in `sources`, and read no other."""
        if self._arrays is None:
            return self._rows.whole(self._rows.sources[place])
        return np.asarray(self._arrays[place])

    def open(self) -> None:
        if self._arrays is None and self._reader is not None:
            self._rows.check()

    def get_data(self, state: Any = None, request: Any = None) -> tuple[Any, ...]:
        refuse_state(self, state)
        reader = self._reader
        if reader is None or reader[0] != os.getpid():
            wanted = {source: place for place, source in enumerate(self._rows.sources)}
            reader = self._reader = (os.getpid(), self._reader_of(wanted))
        batch = reader[1](requested_rows(request, self._length)).values()
        return tuple([values[0] for values in batch] if is_example(request) else batch)

    def _reader_of(self, wanted: Mapping[str, int]) -> core.Reader:
        """Return this process's unchecked reader of `{name: the source at that place}`."""
        rows: core.Dataset = self._rows
        if self.load_in_memory or self._arrays is not None:
            rows = core.ArrayDataset(dict(zip(rows.sources, self.data_sources, strict=True)))
        rows.check()
        return rows.reader({name: rows.sources[place] for name, place in wanted.items()})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_arrays": None, "_reader": None}
