"""A faster way through the streams that `combine_datastreams` usually gets.

Passing each request down a chain of streams, and checking it at the bottom, costs more than
gathering its rows. Where the chain only renames and drops the sources of a shuffled dataset, and
nothing in it is a user's own, the rows are checked once an epoch and read under their final names.
Dropped sources are never read. The batches and the generator's draws are the same either way.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from streams.datasets import Reader, checked_rows
from streams.fuel.datasets import IndexableDataset
from streams.fuel.datasets.stored import StoredDataset
from streams.fuel.schemes import ShuffledScheme
from streams.fuel.streams import DataStream
from streams.fuel.transformers import FilterSources, Rename
from streams.spec import Batch

_HOOKS = ("get_data", "open", "close", "reset", "next_epoch")


def passes_of(stream: Any) -> Callable[[], Iterator[Batch]]:
    """Return a picklable function that starts a pass over `stream`, as dicts."""
    places, inner = list(range(len(stream.sources))), stream
    while _is_exactly(inner, Rename) or _is_exactly(inner, FilterSources):
        if type(inner) is FilterSources:
            places = [inner._places[place] for place in places]
        inner = inner.data_stream
    if (
        _is_exactly(inner, DataStream)
        and _is_exactly(inner.iteration_scheme, ShuffledScheme)
        and not inner.iteration_scheme.sorted_indices
        and isinstance(inner.iteration_scheme.indices, range | list | np.ndarray)
        and _is_stateless(inner.dataset)
    ):
        wanted = dict(zip(stream.sources, places, strict=True))
        return _Passes(inner.dataset, inner.iteration_scheme, wanted)
    return partial(stream.get_epoch_iterator, as_dict=True)


def _is_exactly(thing: Any, kind: type) -> bool:
    return type(thing) is kind and not any(map(callable, vars(thing).values()))


def _is_stateless(dataset: Any) -> bool:
    return any(
        isinstance(dataset, kind)
        and all(getattr(dataset, hook) == getattr(kind, hook).__get__(dataset) for hook in _HOOKS)
        for kind in (StoredDataset, IndexableDataset)
    )


class _Passes:
    def __init__(self, dataset: Any, scheme: ShuffledScheme, wanted: dict[str, int]) -> None:
        self.dataset, self.scheme, self.keys = dataset, scheme, wanted
        self.rows = checked_rows(scheme.indices, dataset.num_examples, "The scheme")  # type: ignore[arg-type]
        self.process: int | None = None
        self.read: Reader

    def __call__(self) -> "_Pass":
        return _Pass(self)

    def open(self) -> None:
        self.read, self.process = self.dataset._reader_of(self.keys), os.getpid()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "read": None, "process": None}


class _Pass(Iterator[Batch]):
    def __init__(self, passes: _Passes) -> None:
        self._passes, self._size, self._start = passes, passes.scheme.batch_size, 0
        self._order = passes.rows.copy()
        passes.scheme.rng.shuffle(self._order)

    def __next__(self) -> Batch:
        start, passes = self._start, self._passes
        if start >= len(self._order):
            raise StopIteration
        if passes.process != os.getpid():
            passes.open()
        self._start = stop = start + self._size
        return passes.read(self._order[start:stop])
