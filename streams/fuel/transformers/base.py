"""The classes from which transformers derive."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NoReturn

from streams.fuel.exceptions import AxisLabelsMismatchError
from streams.fuel.streams import AbstractDataStream, AxisLabels, assignable, checked_stream

Values = Sequence[Any]


class Transformer(AbstractDataStream):
    """A stream that draws from `data_stream`.

    A subclass defines `transform_batch` or `transform_example`; or a `get_data` that draws from
    `child_epoch_iterator`, perhaps with a scheme of its own; or a whole `get_epoch_iterator`.

    Args:
        data_stream: Any stream with Fuel's interface.
        produces_examples: Whether this stream gives examples. Leave it out if it has a scheme.
        **kwargs: `iteration_scheme` and `axis_labels`.
    """

    child_epoch_iterator: Iterator[Any]
    _sources: Sequence[str] | None = None

    def __init__(
        self, data_stream: Any, produces_examples: bool | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.data_stream = checked_stream(data_stream)
        if produces_examples is not None:
            self.produces_examples = produces_examples

    @assignable
    def sources(self) -> Sequence[str]:
        """The wrapped stream's source names, until others are assigned."""
        return self.data_stream.sources if self._sources is None else self._sources

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        self.child_epoch_iterator = self.data_stream.get_epoch_iterator()
        return super().get_epoch_iterator(as_dict)

    def get_data(self, request: Any = None) -> Values:
        self._refuse_request(request)
        values = next(self.child_epoch_iterator)
        examples = self.produces_examples
        if examples != self.data_stream.produces_examples:
            kinds = ("batches", "examples") if examples else ("examples", "batches")
            raise NotImplementedError(
                f"{type(self).__name__} is given {kinds[0]}, but says that it produces {kinds[1]}. "
                "Mend its produces_examples, or define get_data to turn one into the other."
            )
        return self.transform_example(values) if examples else self.transform_batch(values)

    def transform_example(self, example: Values) -> Values:
        """Return the new values of one example."""
        self._undefined("examples", "transform_example")

    def transform_batch(self, batch: Values) -> Values:
        """Return the new values of one batch."""
        self._undefined("batches", "transform_batch")

    def reset(self) -> None:
        self.data_stream.reset()

    def next_epoch(self) -> None:
        self.data_stream.next_epoch()

    def close(self) -> None:
        self.data_stream.close()

    def _undefined(self, kind: str, method: str) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} is given {kind}, which it cannot transform. Define {method}."
        )


class AgnosticTransformer(Transformer):
    """A transformer that treats examples and batches alike."""

    @abstractmethod
    def transform_any(self, data: Values) -> Values:
        """Return the new values of an example or a batch."""

    def transform_example(self, example: Values) -> Values:
        return self.transform_any(example)

    def transform_batch(self, batch: Values) -> Values:
        return self.transform_any(batch)


class SourcewiseTransformer(Transformer):
    """A transformer that changes each of `which_sources` (default: all) on its own.

    A name that the stream lacks is passed over, so that one recipe serves any choice of sources.
    """

    def __init__(
        self,
        data_stream: Any,
        produces_examples: bool,
        which_sources: Container[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_stream, produces_examples, **kwargs)
        self.which_sources = data_stream.sources if which_sources is None else which_sources

    def transform_source_example(self, source_example: Any, source_name: str) -> Any:
        """Return the new value of one source in an example."""
        self._undefined("examples", "transform_source_example")

    def transform_source_batch(self, source_batch: Any, source_name: str) -> Any:
        """Return the new value of one source in a batch."""
        self._undefined("batches", "transform_source_batch")

    def transform_example(self, example: Values) -> Values:
        return self._by_source(self.transform_source_example, example)

    def transform_batch(self, batch: Values) -> Values:
        return self._by_source(self.transform_source_batch, batch)

    def _by_source(self, change: Callable[[Any, str], Any], values: Values) -> Values:
        named = zip(self.data_stream.sources, values, strict=False)
        return tuple([change(v, name) if name in self.which_sources else v for name, v in named])


class AgnosticSourcewiseTransformer(AgnosticTransformer, SourcewiseTransformer):
    """A sourcewise transformer that treats examples and batches alike."""

    @abstractmethod
    def transform_any_source(self, source_data: Any, source_name: str) -> Any:
        """Return the new value of one source in an example or a batch."""

    def transform_any(self, data: Values) -> Values:
        return self._by_source(self.transform_any_source, data)


class ExpectsAxisLabels:
    """A mixin for a transformer that works on certain axes only."""

    _verified: frozenset[str] = frozenset()

    def verify_axis_labels(
        self, expected: Sequence[str], actual: Sequence[str] | None, source_name: str
    ) -> None:
        """Raise `AxisLabelsMismatchError` unless `actual` is `expected`; log a warning for `None`.

        A source that has passed is not looked at again, so this can be called for every batch.
        """
        if source_name in self._verified:
            return
        needs = f"{type(self).__name__} needs {source_name!r} to have the axes {tuple(expected)}"
        if actual is None:
            logging.getLogger(__name__).warning("%s, but it has no axis labels to check.", needs)
        elif tuple(actual) != tuple(expected):
            raise AxisLabelsMismatchError(
                f"{needs}, but it has {tuple(actual)}. Reorder its axes, or mend its axis_labels."
            )
        self._verified |= {source_name}


def like(stream: Any, options: dict[str, Any], relabel: Callable[[Any], AxisLabels] = dict) -> Any:
    """Complete a transformer's `options` with the kind of `stream`, and its labels relabeled."""
    labels = checked_stream(stream).axis_labels
    inherited = {"axis_labels": relabel(labels)} if labels else {}
    return {"produces_examples": stream.produces_examples} | inherited | options
