"""Iteration schemes: the requests of an epoch, each a row, a list of rows or a batch size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streams.errors import whole_number
from streams.fuel import config
from streams.fuel.iterator import Mapped
from streams.fuel.picklable_itertools import chain, iter_, repeat

Examples = int | Iterable[Any]


class IterationScheme(ABC):
    """Says what a stream asks of its dataset.

    Attributes:
        requests_examples: Whether a request names one example, and not a batch.
    """

    requests_examples: bool

    @abstractmethod
    def get_request_iterator(self) -> Iterator[Any]:
        """Return the requests of one more epoch."""


class BatchSizeScheme(IterationScheme):
    """The base of schemes that request so many examples, and name no rows."""

    requests_examples = False


class ConstantScheme(BatchSizeScheme):
    """Requests a batch size: `times` times, or until `num_examples` are covered, or for ever."""

    def __init__(
        self, batch_size: int, num_examples: int | None = None, times: int | None = None
    ) -> None:
        if num_examples and times:
            raise ValueError(
                f"num_examples={num_examples} and times={times} both end the epoch. Pass one."
            )
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.num_examples = num_examples and whole_number("num_examples", num_examples)
        self.times = times and whole_number("times", times)

    def get_request_iterator(self) -> Iterator[int]:
        if not self.num_examples:
            return repeat(self.batch_size, self.times or None)
        full, rest = divmod(self.num_examples, self.batch_size)
        return chain(repeat(self.batch_size, full), [rest] if rest else [])


class BatchScheme(IterationScheme):
    """The base of schemes that cut `examples`, a count or a list of rows, into batches.

    Attributes:
        indices: The rows of an epoch.
    """

    requests_examples = False

    def __init__(self, examples: Examples, batch_size: int) -> None:
        self.indices = _indices(examples)
        self.batch_size = whole_number("batch_size", batch_size, 1)


class SequentialScheme(BatchScheme):
    """Batches of rows in the order given. The last may be short."""

    def get_request_iterator(self) -> Iterator[list[Any]]:
        rows = self.indices if isinstance(self.indices, range) else list(self.indices)
        return _batches(rows, self.batch_size, list)


class ShuffledScheme(BatchScheme):
    """Batches of rows in a new order each epoch. The last may be short.

    Args:
        examples: A count or a list of rows.
        batch_size: The rows in a batch.
        rng: The generator that every epoch continues. Default: `RandomState(config.default_seed)`.
        sorted_indices: Sort the rows within each batch.
    """

    def __init__(
        self, examples: Examples, batch_size: int, rng: Any = None, sorted_indices: bool = False
    ) -> None:
        super().__init__(examples, batch_size)
        self.rng = _generator(rng)
        self.sorted_indices = sorted_indices

    def get_request_iterator(self) -> Iterator[list[Any]]:
        rows = _shuffled(self.indices, self.rng)
        return _batches(rows, self.batch_size, sorted if self.sorted_indices else list)


class IndexScheme(IterationScheme):
    """The base of schemes that request one of `examples`, a count or a list of rows, at a time.

    Attributes:
        indices: The rows of an epoch.
    """

    requests_examples = True

    def __init__(self, examples: Examples) -> None:
        self.indices = _indices(examples)


class SequentialExampleScheme(IndexScheme):
    """One row at a time, in the order given."""

    def get_request_iterator(self) -> Iterator[Any]:
        return iter_(self.indices)


class ShuffledExampleScheme(IndexScheme):
    """One row at a time, in a new order each epoch. The arguments are `ShuffledScheme`'s."""

    def __init__(self, examples: Examples, rng: Any = None) -> None:
        super().__init__(examples)
        self.rng = _generator(rng)

    def get_request_iterator(self) -> Iterator[Any]:
        return iter_(_shuffled(self.indices, self.rng))


class ConcatenatedScheme(IterationScheme):
    """The requests of each of `schemes`, one scheme after another, as one epoch."""

    def __init__(self, schemes: Iterable[Any]) -> None:
        self.schemes = list(schemes)
        kinds = {bool(scheme.requests_examples) for scheme in self.schemes}
        if len(kinds) != 1:
            raise ValueError(
                "ConcatenatedScheme needs one or more schemes that all request examples, or all "
                f"request batches, but got {[type(scheme).__name__ for scheme in self.schemes]}."
            )
        self.requests_examples = kinds.pop()

    def get_request_iterator(self) -> Iterator[Any]:
        return chain(*[scheme.get_request_iterator() for scheme in self.schemes])


def cross_validation(
    scheme_class: Callable[..., Any],
    num_examples: int,
    num_folds: int,
    strict: bool = True,
    **kwargs: Any,
) -> Iterator[tuple[Any, ...]]:
    """Yield a training and a validation scheme for each fold. A fold is a stretch of rows.

    Args:
        scheme_class: Makes a scheme of a list of rows, such as `ShuffledScheme`.
        num_examples: The number of rows.
        num_folds: The number of folds.
        strict: Refuse folds of unequal sizes. Without it, each fold's size comes as a third value.
        **kwargs: The schemes' other arguments, such as `batch_size`.
    """
    rows = range(whole_number("num_examples", num_examples))
    if len(rows) % whole_number("num_folds", num_folds, 1) and strict:
        raise ValueError(
            f"{num_examples:,} examples make no {num_folds} folds of one size. Pass strict=False."
        )
    for start, stop in pairwise(len(rows) * fold // num_folds for fold in range(num_folds + 1)):
        parts = [*rows[:start], *rows[stop:]], rows[start:stop]
        schemes = tuple(scheme_class(part, **kwargs) for part in parts)
        yield schemes if strict else (*schemes, stop - start)


def _indices(examples: Examples) -> Iterable[Any]:
    if isinstance(examples, Iterator):
        # `map` and `filter` gave lists in Python 2, and would now last for one epoch only.
        return list(examples)
    return examples if isinstance(examples, Iterable) else range(whole_number("examples", examples))


def _generator(rng: Any) -> Any:
    if rng is None:
        return np.random.RandomState(int(config.default_seed))
    if not hasattr(rng, "shuffle"):
        raise TypeError(f"rng={rng!r} cannot shuffle. Pass numpy.random.RandomState(seed).")
    return rng


def _shuffled(indices: Iterable[Any], rng: Any) -> list[Any]:
    rows = indices.tolist() if isinstance(indices, np.ndarray) else list(indices)
    rng.shuffle(rows)
    return rows


def _batches(rows: Any, size: int, finish: Any) -> Iterator[list[Any]]:
    return Mapped(partial(_batch_from, rows, size, finish), range(0, len(rows), size))


def _batch_from(rows: Any, size: int, finish: Any, start: int) -> list[Any]:
    return finish(rows[start : start + size])
