"""What every dataset offers, and datasets of Python objects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from streams.datasets import Reader, checked_rows
from streams.errors import unknown_name
from streams.fuel.picklable_itertools import iter_, izip
from streams.fuel.schemes import SequentialExampleScheme
from streams.fuel.streams import AxisLabels, DataStream, assignable
from streams.spec import Rows


class Dataset(ABC):
    """Data without a position. A subclass sets `provides_sources` and defines `get_data`.

    Args:
        sources: The sources to give, in this order. Default: all.
        axis_labels: The names of each source's axes.

    Attributes:
        provides_sources: All the sources that there are.
        default_transformers: What `DataStream.default_stream` adds: `(class, args, kwargs)` each.
    """

    provides_sources: Sequence[str] = ()
    default_transformers: Sequence[tuple[Any, Any, Any]] = ()
    axis_labels: AxisLabels = None
    _sources: Sequence[str] | None = None
    _example_iteration_scheme: Any

    def __init__(
        self, sources: Sequence[str] | None = None, axis_labels: AxisLabels = None
    ) -> None:
        if not self.provides_sources:
            raise ValueError(
                f"This {type(self).__name__} has no sources. Set its provides_sources to their "
                "names before calling Dataset.__init__."
            )
        if sources is not None:
            self.sources = checked_sources(sources, self.provides_sources)
        self.axis_labels = axis_labels

    @assignable
    def sources(self) -> Sequence[str]:
        """The names of the values that `get_data` gives."""
        return self.provides_sources if self._sources is None else self._sources

    @assignable
    def example_iteration_scheme(self) -> Any:
        """The scheme that gives each example in turn; `None` where that takes no requests."""
        if not hasattr(self, "_example_iteration_scheme"):
            raise AttributeError(
                f"This {type(self).__name__} has no example_iteration_scheme. Set it to "
                "SequentialExampleScheme(num_examples), or to None if get_data takes no requests."
            )
        return self._example_iteration_scheme

    @abstractmethod
    def get_data(self, state: Any = None, request: Any = None) -> tuple[Any, ...]:
        """Return one value for each of `sources`. `state` is what `open` returned."""

    def open(self) -> Any:
        """Return the state of a new pass over the data, if it needs one."""
        return None

    def close(self, state: Any) -> None:  # noqa: B027
        """Release what `state` holds."""

    def reset(self, state: Any) -> Any:
        """Close `state`, and return a new one."""
        self.close(state)
        return self.open()

    def next_epoch(self, state: Any) -> Any:
        """Return the state for the epoch after that of `state`."""
        return self.reset(state)

    def filter_sources(self, data: Sequence[Any]) -> tuple[Any, ...]:
        """Of one value for each of `provides_sources`, keep those in `sources`, unsorted."""
        named = zip(self.provides_sources, data, strict=False)
        return tuple(value for source, value in named if source in self.sources)

    def get_example_stream(self) -> DataStream:
        """Return a stream of the examples, one by one."""
        return DataStream(self, iteration_scheme=self.example_iteration_scheme)

    def apply_default_transformers(self, stream: Any) -> Any:
        """Return `stream` behind each of `default_transformers`."""
        for transformer, args, kwargs in self.default_transformers:
            stream = transformer(stream, *(args or ()), **(kwargs or {}))
        return stream


def checked_sources(sources: Iterable[str], provided: Sequence[str]) -> Sequence[str]:
    """Return `sources` if there are some and all are `provided`. A list stays a list."""
    if isinstance(sources, str):
        sources = (sources,)
    chosen = sources if isinstance(sources, list) else tuple(sources)
    if not chosen:
        raise ValueError("sources is empty. Name at least one, or pass None for all.")
    for source in chosen:
        if source not in provided:
            raise ValueError(str(unknown_name("source", source, provided, "the dataset")))
    return chosen


class IterableDataset(Dataset):
    """Examples from one iterable, named "data", or from `{source: iterable}`. It takes no requests.

    Each epoch iterates them again, so a generator lasts for one. A pickle holds the iterables.
    """

    _example_iteration_scheme = None

    def __init__(self, iterables: Any, **kwargs: Any) -> None:
        named = _named(iterables)
        self.provides_sources = tuple(named)
        super().__init__(**kwargs)
        self.iterables = [named[source] for source in self.sources]
        for source in self.sources:
            if not isinstance(named[source], Iterable):
                raise ValueError(
                    f"Source {source!r} is a {type(named[source]).__name__}, which cannot be "
                    "iterated. Pass a list, an array or another iterable of examples."
                )
        _check_lengths(self.sources, self.iterables)

    @property
    def num_examples(self) -> float:
        """The number of examples, or NaN where an iterable doesn't say."""
        sized = all(isinstance(iterable, Sized) for iterable in self.iterables)
        return len(self.iterables[0]) if sized else math.nan

    def open(self) -> Any:
        return izip(*map(iter_, self.iterables))

    def get_data(self, state: Any = None, request: Any = None) -> tuple[Any, ...]:
        if state is None or request is not None:
            raise ValueError(
                f"IterableDataset gives the next example of an open state, but got state={state!r} "
                f"and request={request!r}. Use DataStream(dataset) without a scheme, and Batch."
            )
        return next(state)


class IndexableDataset(Dataset):
    """Rows of one array or list, named "data", or of `{source: array or list}`.

    Each source is also an attribute. Nothing is copied, and a pickle holds the data.

    Args:
        indexables: The data.
        start: The first row to keep.
        stop: The row after the last to keep.
        **kwargs: `sources` and `axis_labels`.
    """

    def __init__(
        self, indexables: Any, start: int | None = None, stop: int | None = None, **kwargs: Any
    ) -> None:
        named = _named(indexables)
        self.provides_sources = tuple(named)
        super().__init__(**kwargs)
        self.start, self.stop = start, stop
        self.indexables = [named[source] for source in self.sources]
        for source in self.sources:
            if not hasattr(named[source], "__getitem__") or not isinstance(named[source], Sized):
                raise TypeError(
                    f"Source {source!r} is a {type(named[source]).__name__}, which has no numbered "
                    "rows. Pass an array or a list, or use IterableDataset."
                )
        _check_lengths(self.sources, self.indexables)
        if (start, stop) != (None, None):
            self.indexables = [indexable[start:stop] for indexable in self.indexables]
        self.example_iteration_scheme = SequentialExampleScheme(self.num_examples)

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for attributes before there are any.
        if "indexables" in vars(self) and name in self.sources:
            return self.indexables[self.sources.index(name)]
        raise AttributeError(f"This {type(self).__name__} has no attribute or source {name!r}.")

    @property
    def num_examples(self) -> int:
        """The number of rows."""
        return len(self.indexables[0])

    def get_data(self, state: Any = None, request: Any = None) -> tuple[Any, ...]:
        refuse_state(self, state)
        rows = requested_rows(request, self.num_examples)
        if is_example(request) or isinstance(request, slice):
            return tuple([indexable[request] for indexable in self.indexables])
        return tuple([_gathered(indexable, rows) for indexable in self.indexables])

    def _reader_of(self, wanted: Mapping[str, int]) -> Reader:
        """Return an unchecked reader of `{name: the source at that place}`."""
        chosen = [(name, self.indexables[place]) for name, place in wanted.items()]
        return lambda rows: {name: _gathered(indexable, rows) for name, indexable in chosen}


def is_example(request: Any) -> bool:
    """Whether `request` asks for one example, and not a batch."""
    return isinstance(request, int | np.integer)


def requested_rows(request: Any, length: int, name: str = "The request") -> Rows:
    """Return the rows among `length` that a row, a slice or a list names, or say what is wrong."""
    if request is None:
        raise ValueError(
            "This dataset needs to be told which rows to give. Pass its DataStream an "
            "iteration_scheme, or use get_example_stream()."
        )
    if isinstance(request, slice):
        bounds = [n for n in (request.start, request.stop) if n is not None]
        if not all(0 <= n <= length for n in bounds) or (request.step or 1) < 0:
            raise ValueError(
                f"{name} is {request}, but the dataset has {length:,} rows. "
                f"Use a rising slice between 0 and {length}."
            )
        request = range(length)[request]
    rows = checked_rows([request] if is_example(request) else request, length, name)
    if not len(rows):
        raise ValueError(f"{name} names no rows. Ask for at least one.")
    return rows


def refuse_state(dataset: Dataset, state: Any) -> None:
    """Catch `get_data(request)`, which puts the request where the state belongs."""
    if state is not None:
        raise ValueError(
            f"{type(dataset).__name__} keeps no state, but got {state!r} for one. "
            "Call get_data(None, request), or get_data(request=request)."
        )


def _gathered(indexable: Any, rows: Any) -> Any:
    if isinstance(indexable, np.ndarray):
        # `take` is faster, but would copy the whole of a strided or misaligned array.
        return indexable.take(rows, 0) if indexable.flags.carray else indexable[rows]
    values = [indexable[row] for row in rows.tolist()]
    return np.asarray(values) if hasattr(indexable, "shape") else values


def _named(data: Any) -> Mapping[str, Any]:
    return data if isinstance(data, Mapping) else {"data": data}


def _check_lengths(sources: Sequence[str], values: Sequence[Any]) -> None:
    if not all(isinstance(value, Sized) for value in values):
        return
    if len({len(value) for value in values}) > 1:
        found = ", ".join(f"{s!r} has {len(v):,}" for s, v in zip(sources, values, strict=True))
        raise ValueError(
            f"The sources differ in their number of examples: {found}. "
            "Give each source one entry for each example."
        )
