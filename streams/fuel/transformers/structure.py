"""Transformers that change which sources a stream has, or how its examples are grouped."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from streams.errors import listed, unknown_name
from streams.fuel.picklable_itertools import izip
from streams.fuel.streams import AbstractDataStream, AxisLabels, assignable, checked_stream
from streams.fuel.transformers.base import AgnosticTransformer, Transformer, Values, like
from streams.spec import Array, ragged


class Mapping(Transformer):
    """Gives what `mapping` makes of each tuple: in its place or, with `add_sources`, after it."""

    def __init__(
        self,
        data_stream: Any,
        mapping: Callable[[Any], Values],
        add_sources: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, checked_stream(data_stream).produces_examples, **kwargs)
        if not callable(mapping):
            raise TypeError(f"mapping={mapping!r} is not a function. Pass one that takes a tuple.")
        if isinstance(add_sources, str):
            raise TypeError(f"add_sources is one string. Pass add_sources=({add_sources!r},).")
        self.mapping = mapping
        self.add_sources = add_sources

    @assignable
    def sources(self) -> Sequence[str]:
        """The wrapped stream's source names and then the added ones, until others are assigned."""
        return self._sources or (*self.data_stream.sources, *(self.add_sources or ()))

    def get_data(self, request: Any = None) -> Values:
        self._refuse_request(request)
        values = next(self.child_epoch_iterator)
        made = self.mapping(values)
        return (*values, *made) if self.add_sources else made


class Rename(AgnosticTransformer):
    """Renames sources by `{old: new}`, all at once. An unknown name is a `KeyError`."""

    def __init__(self, data_stream: Any, names: dict[str, str], **kwargs: Any) -> None:
        def relabel(old: dict[str, Any]) -> AxisLabels:
            return {names.get(source, source): axes for source, axes in old.items()}

        super().__init__(data_stream, **like(data_stream, kwargs, relabel))
        for name in names:
            if name not in data_stream.sources:
                raise unknown_name("source", name, data_stream.sources, "the stream")
        self.sources = tuple(names.get(source, source) for source in data_stream.sources)

    def transform_any(self, data: Values) -> Values:
        return data


class FilterSources(AgnosticTransformer):
    """Keeps `sources`, in the wrapped stream's order. An unknown name is a `ValueError`."""

    def __init__(self, data_stream: Any, sources: Sequence[str], **kwargs: Any) -> None:
        kept = [sources] if isinstance(sources, str) else list(sources)

        def relabel(old: dict[str, Any]) -> AxisLabels:
            return {source: axes for source, axes in old.items() if source in kept}

        super().__init__(data_stream, **like(data_stream, kwargs, relabel))
        for name in kept:
            if name not in data_stream.sources:
                raise ValueError(str(unknown_name("source", name, self.sources, "the stream")))
        self._places = [place for place, name in enumerate(self.sources) if name in kept]
        self.sources = tuple(self.sources[place] for place in self._places)

    def transform_any(self, data: Values) -> Values:
        return [data[place] for place in self._places]


class Filter(Transformer):
    """Keeps the examples, or whole batches, for whose tuple `predicate` is true."""

    def __init__(self, data_stream: Any, predicate: Callable[[Any], Any], **kwargs: Any) -> None:
        super().__init__(data_stream, **like(data_stream, kwargs))
        if not callable(predicate):
            raise TypeError(
                f"predicate={predicate!r} is not a function. Pass one that takes a tuple."
            )
        self.predicate = predicate

    def get_data(self, request: Any = None) -> Values:
        self._refuse_request(request)
        return next(filter(self.predicate, self.child_epoch_iterator))


class Batch(Transformer):
    """Stacks examples into batches of the sizes that a `ConstantScheme` requests.

    Args:
        data_stream: A stream of examples. Those of different shapes make a 1-D object array.
        iteration_scheme: The batch sizes.
        strictness: What becomes of a short last batch: 0 gives it, 1 drops it, 2 is an error.
        **kwargs: `axis_labels`.
    """

    def __init__(
        self, data_stream: Any, iteration_scheme: Any, strictness: int = 0, **kwargs: Any
    ) -> None:
        def relabel(old: dict[str, Any]) -> AxisLabels:
            return {source: ("batch", *axes) if axes else None for source, axes in old.items()}

        options = like(data_stream, kwargs, relabel)
        if not options.pop("produces_examples"):
            raise ValueError(
                "Batch needs a stream of examples, but this one gives batches already. "
                "Leave Batch out, or read the dataset with an example scheme."
            )
        if strictness not in (0, 1, 2):
            raise ValueError(f"strictness={strictness!r} means nothing. Pass 0, 1 or 2.")
        super().__init__(data_stream, iteration_scheme=iteration_scheme, **options)
        if iteration_scheme is None or self.produces_examples:
            raise ValueError(
                f"Batch needs batch sizes, which this {type(iteration_scheme).__name__} doesn't "
                "give. Pass ConstantScheme(batch_size)."
            )
        self.strictness = strictness

    def get_data(self, request: Any = None) -> Values:
        size = requested_size(self, request)
        examples = list(islice(self.child_epoch_iterator, size))
        short = len(examples) < size
        if not examples or (short and self.strictness == 1):
            raise StopIteration
        if short and self.strictness == 2:
            raise ValueError(
                f"The last batch has {len(examples)} of its {request} examples, which strictness=2 "
                "refuses. Pass strictness=0 to keep it, or 1 to drop it."
            )
        return tuple(stacked(values) for values in zip(*examples, strict=True))


def requested_size(stream: Transformer, request: Any) -> int:
    """Return `request` if it is a batch size."""
    if not isinstance(request, int | np.integer):
        raise ValueError(
            f"{type(stream).__name__} got the request {request!r}, which is not a batch size. "
            "Give it a ConstantScheme(batch_size)."
        )
    return int(request)


def stacked(values: Sequence[Any]) -> Array:
    """Return examples as one array, of objects if their shapes differ."""
    try:
        return np.asarray(values)
    except ValueError:  # NumPy refuses to stack examples of different shapes.
        return ragged(values)


class Merge(AbstractDataStream):
    """Sets `data_streams` side by side, until the shortest ends. `sources` names all the values."""

    def __init__(
        self, data_streams: Sequence[Any], sources: Sequence[str], axis_labels: AxisLabels = None
    ) -> None:
        super().__init__(axis_labels=axis_labels)
        self.data_streams = [checked_stream(stream, "A merged stream") for stream in data_streams]
        kinds = {bool(stream.produces_examples) for stream in self.data_streams}
        if len(kinds) != 1:
            raise ValueError(
                "Merge needs one or more streams that all give examples, or all give batches. "
                "Put Batch around those that give examples."
            )
        given = [source for stream in self.data_streams for source in stream.sources]
        if len(sources) != len(given):
            raise ValueError(
                f"sources has {len(sources)} names, but the streams have {len(given)} sources: "
                f"{listed(given)}. Give one name for each."
            )
        self.produces_examples = kinds.pop()
        self.sources = sources

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self._parts = izip(*[stream.get_epoch_iterator() for stream in self.data_streams])
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Any = None) -> Values:
        self._refuse_request(request)
        return tuple([value for part in next(self._parts) for value in part])

    def reset(self) -> None:
        for stream in self.data_streams:
            stream.reset()

    def next_epoch(self) -> None:
        for stream in self.data_streams:
            stream.next_epoch()

    def close(self) -> None:
        for stream in self.data_streams:
            stream.close()
