"""Transformers that take batches apart, or arrange the examples within them."""

from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streams.fuel.schemes import BatchSizeScheme
from streams.fuel.streams import AxisLabels, assignable, checked_stream
from streams.fuel.transformers.base import Transformer, Values, like
from streams.fuel.transformers.structure import requested_size, stacked
from streams.fuel.transformers.values import floatx
from streams.spec import Array


class Unpack(Transformer):
    """Gives the examples of each batch in turn.

    As in Fuel, an epoch that is left within a batch hands the rest of that batch to the next.
    """

    def __init__(self, data_stream: Any, **kwargs: Any) -> None:
        def relabel(old: dict[str, Any]) -> AxisLabels:
            return {source: axes[1:] if axes else None for source, axes in old.items()}

        options = like(_of_batches(data_stream, "Unpack"), kwargs, relabel)
        super().__init__(data_stream, **options | {"produces_examples": True})
        self._examples: deque[Values] = deque()

    def get_data(self, request: Any = None) -> Values:
        self._refuse_request(request)
        while not self._examples:
            self._examples.extend(zip(*next(self.child_epoch_iterator), strict=False))
        return self._examples.popleft()


class Cache(Transformer):
    """Cuts large batches into those of the smaller sizes that a `ConstantScheme` requests.

    As in Fuel, a request that finds too few examples draws one more batch, and no more. If there is
    none, the epoch ends without the few that were left.

    Attributes:
        cache: For each source, the examples that are waiting.
    """

    def __init__(self, data_stream: Any, iteration_scheme: Any, **kwargs: Any) -> None:
        # By name, so that the real Fuel's schemes pass too.
        if BatchSizeScheme.__name__ not in [kind.__name__ for kind in type(iteration_scheme).mro()]:
            raise ValueError(
                f"Cache needs batch sizes, which this {type(iteration_scheme).__name__} doesn't "
                "give. Pass ConstantScheme(batch_size), or another BatchSizeScheme."
            )
        options = like(data_stream, kwargs) | {"produces_examples": None}
        super().__init__(data_stream, iteration_scheme=iteration_scheme, **options)
        self._empty()

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self._empty()
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Any = None) -> Values:
        size = requested_size(self, request)
        if len(self.cache[0]) < size:
            for waiting, more in zip(self.cache, next(self.child_epoch_iterator), strict=False):
                waiting.extend(more)
        batch = tuple(stacked(waiting[:size]) for waiting in self.cache)
        for waiting in self.cache:
            del waiting[:size]
        return batch

    def _empty(self) -> None:
        self.cache: list[list[Any]] = [[] for _ in self.sources]


class SortMapping:
    """A function for `Mapping` that sorts each batch by `key` of each example's tuple."""

    def __init__(self, key: Callable[[Any], Any], reverse: bool = False) -> None:
        self.key = key
        self.reverse = reverse

    def __call__(self, batch: Values) -> Values:
        examples = sorted(zip(*batch, strict=False), key=self.key, reverse=self.reverse)
        columns = ([example[place] for example in examples] for place in range(len(batch)))
        return tuple(
            stacked(column) if isinstance(before, np.ndarray) else column
            for before, column in zip(batch, columns, strict=True)
        )


class Padding(Transformer):
    """Pads a batch's sequences with zeros, and puts a source `<name>_mask` after each such source.

    Args:
        data_stream: A stream of batches, whose examples may differ in their first axis.
        mask_sources: The sources to pad. Default: all.
        mask_dtype: The dtype of the masks, which are 1 within a sequence. Default: `config.floatX`.
        **kwargs: `axis_labels`.
    """

    def __init__(
        self,
        data_stream: Any,
        mask_sources: Container[str] | None = None,
        mask_dtype: DTypeLike | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_of_batches(data_stream, "Padding"), False, **kwargs)
        if isinstance(mask_sources, str):
            mask_sources = (mask_sources,)
        self.mask_sources = data_stream.sources if mask_sources is None else mask_sources
        self.mask_dtype = floatx() if mask_dtype is None else mask_dtype
        np.dtype(self.mask_dtype)  # Refused now, and not at the first batch.

    @assignable
    def sources(self) -> Sequence[str]:
        """The wrapped stream's source names and their masks', until others are assigned."""
        return self._sources or tuple(
            name
            for source in self.data_stream.sources
            for name in ([source, f"{source}_mask"] if source in self.mask_sources else [source])
        )

    def transform_batch(self, batch: Values) -> Values:
        values: list[Any] = []
        for source, examples in zip(self.data_stream.sources, batch, strict=False):
            values += self._padded(source, examples) if source in self.mask_sources else [examples]
        return tuple(values)

    def _padded(self, source: str, examples: Any) -> tuple[Array, Array]:
        sequences = [np.asarray(example) for example in examples]
        first = sequences[0]
        for sequence in sequences:
            if not sequence.ndim or sequence.shape[1:] != first.shape[1:]:
                raise ValueError(
                    f"Padding needs sequences that differ in their first axis only, but {source!r} "
                    f"has examples of shapes {first.shape} and {sequence.shape}. Name the sources "
                    "to pad in mask_sources."
                )
        lengths = np.array([len(sequence) for sequence in sequences])
        inside = np.arange(lengths.max()) < lengths[:, None]
        # An empty list has no dtype of its own. Fuel's result has the first sequence's.
        dtype = np.result_type(first, *{s.dtype for s in sequences if s.size})
        padded = np.zeros(inside.shape + first.shape[1:], dtype)
        for row, sequence in zip(padded, sequences, strict=True):
            row[: len(sequence)] = sequence
        return padded, inside.astype(self.mask_dtype)


def _of_batches(stream: Any, name: str) -> Any:
    if checked_stream(stream).produces_examples:
        raise ValueError(
            f"{name} needs a stream of batches, but this one gives examples. Put "
            "Batch(stream, ConstantScheme(batch_size)) around it."
        )
    return stream
