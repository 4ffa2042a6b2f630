"""Data streams: a dataset, read one epoch at a time in the order of a scheme."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller
from typing import Any

from streams.fuel.iterator import DataIterator, Mapped
from streams.fuel.picklable_itertools import repeat

AxisLabels = dict[str, Any] | None


def assignable(getter: Callable[[Any], Any]) -> Any:
    """Like `property`, but a value assigned to `name` goes to `_name`, for `getter` to find."""
    return property(getter, lambda self, value: setattr(self, f"_{getter.__name__}", value))


class AbstractDataStream(ABC):
    """What every stream offers. A stream serves one iterator at a time.

    Attributes:
        iteration_scheme: The source of its requests, or `None` for a stream that takes none.
        axis_labels: The names of each source's axes, or `None`.
    """

    # Subclasses may skip the constructor.
    iteration_scheme: Any = None
    axis_labels: AxisLabels = None
    _produces_examples: bool | None = None

    def __init__(self, iteration_scheme: Any = None, axis_labels: AxisLabels = None) -> None:
        if iteration_scheme is not None and not hasattr(iteration_scheme, "get_request_iterator"):
            raise TypeError(
                f"The {type(iteration_scheme).__name__} in iteration_scheme is no Fuel scheme. "
                "Pass one from streams.fuel.schemes, such as ShuffledScheme(rows, batch_size)."
            )
        self.iteration_scheme = iteration_scheme
        self.axis_labels = axis_labels

    @property
    def produces_examples(self) -> bool:
        """Whether the stream gives single examples, and not batches. Its scheme decides, if any."""
        if self.iteration_scheme is not None:
            return self.iteration_scheme.requests_examples
        if self._produces_examples is None:
            raise ValueError(
                f"This {type(self).__name__} doesn't say whether it gives examples or batches. "
                "Set its produces_examples to True or False."
            )
        return self._produces_examples

    @produces_examples.setter
    def produces_examples(self, value: bool) -> None:
        if self.iteration_scheme is not None:
            raise ValueError(
                f"produces_examples={value} cannot be set on this {type(self).__name__}, since its "
                f"{type(self.iteration_scheme).__name__} decides that. Leave it to the scheme."
            )
        self._produces_examples = value

    @abstractmethod
    def get_data(self, request: Any = None) -> Sequence[Any]:
        """Return one value for each source, or raise `StopIteration` at the epoch's end."""

    @abstractmethod
    def reset(self) -> None:
        """Start the data again. A scheme's generator goes on."""

    @abstractmethod
    def next_epoch(self) -> None:
        """Move the data on to its next epoch."""

    @abstractmethod
    def close(self) -> None:
        """Release what the stream holds open."""

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        """Start an epoch of tuples in the order of `sources`, or of dicts."""
        scheme = self.iteration_scheme
        return DataIterator(
            self, None if scheme is None else scheme.get_request_iterator(), as_dict
        )

    def iterate_epochs(self, as_dict: bool = False) -> Iterator[Iterator[Any]]:
        """Give one epoch's iterator after another, without end."""
        return Mapped(methodcaller("get_epoch_iterator", as_dict=as_dict), repeat(self))

    def _refuse_request(self, request: Any) -> None:
        if request is not None:
            raise ValueError(
                f"This {type(self).__name__} takes no requests, but got {request!r}. Put the "
                "scheme on the DataStream, or define get_data(request)."
            )


class DataStream(AbstractDataStream):
    """Reads `dataset` with the requests of `iteration_scheme`, or example by example without one.

    Attributes:
        data_state: What the dataset's `open` returned.
    """

    _sources: Sequence[str] | None = None

    def __init__(
        self, dataset: Any, iteration_scheme: Any = None, axis_labels: AxisLabels = None
    ) -> None:
        if not hasattr(dataset, "get_data"):
            raise TypeError(
                f"DataStream needs a Fuel-style dataset, not this {type(dataset).__name__}. "
                "Pass H5PYDataset(path, which_sets), or IndexableDataset({name: array})."
            )
        if axis_labels is None and getattr(dataset, "axis_labels", None):
            axis_labels = dict(dataset.axis_labels)
        super().__init__(iteration_scheme, axis_labels)
        if iteration_scheme is None:
            self.produces_examples = True
        if axis_labels and self.produces_examples:
            self.axis_labels = {
                source: tuple(label for label in labels if label != "batch")
                for source, labels in axis_labels.items()
            }
        self.dataset = dataset
        self.data_state = dataset.open()
        self._untouched = True

    @classmethod
    def default_stream(cls, dataset: Any, **kwargs: Any) -> Any:
        """Return a stream of `dataset` behind its default transformers, such as MNIST's scaling."""
        return dataset.apply_default_transformers(cls(dataset, **kwargs))

    @assignable
    def sources(self) -> Sequence[str]:
        """The dataset's source names, until others are assigned."""
        return self.dataset.sources if self._sources is None else self._sources

    def get_data(self, request: Any = None) -> Sequence[Any]:
        return self.dataset.get_data(self.data_state, request)

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        if not self._untouched:
            self.next_epoch()
        self._untouched = False
        return super().get_epoch_iterator(as_dict)

    def reset(self) -> None:
        self.data_state = self.dataset.reset(self.data_state)
        self._untouched = True

    def next_epoch(self) -> None:
        self.data_state = self.dataset.next_epoch(self.data_state)

    def close(self) -> None:
        self.data_state = self.dataset.close(self.data_state)


def checked_stream(stream: Any, name: str = "data_stream") -> Any:
    """Return `stream` if it has the interface of a Fuel stream, whatever its class."""
    if not hasattr(stream, "get_epoch_iterator"):
        raise TypeError(
            f"{name} is a {type(stream).__name__}, which has no get_epoch_iterator. Pass "
            "DataStream(dataset, iteration_scheme=...), or streams.fuel.as_stream(loader)."
        )
    return stream
