"""Streams made from generators."""

import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count as count_from
from itertools import islice
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets.elements import ElementSpec, SpecLike
from streams.schemes.limits import check_fillable, limited
from streams.seeding import generator, make_key
from streams.spec import INFINITE, UNKNOWN, Batch, Cardinality, Length, Spec, fresh, row_count
from streams.stream.base import Stream
from streams.stream.origins import Cursor, Load, Origin, Position, Request, Run, step_draws

_NOTHING = object()


def from_generator(
    factory: Callable[..., Iterable[Any]],
    *,
    args: Sequence[Any] = (),
    spec: SpecLike | None = None,
    batch_size: int | None = None,
    length: Length = UNKNOWN,
    seeded: bool = False,
) -> Stream:
    """Make a stream of what `factory(*args)` yields, with a fresh call for each pass.

    Elements are dicts, or tuples in the spec's order, and each is checked and copied. The generator
    runs in the loader's process, in full on every rank. Resuming replays it: the current epoch's
    elements, or all since the start where it cycles. So a pass must be repeatable: to shuffle, use
    `seeded`.

    Args:
        factory: Returns an iterable; usually a generator function.
        args: Its arguments.
        spec: `{source: (shape, dtype)}` of one row, with `None` for an axis that varies. Without
            it, one extra call supplies a first element to take it from.
        batch_size: Batch single examples to this size. Without it, elements are whole batches.
        length: The number of elements in a pass, which is checked; or `INFINITE` or `UNKNOWN`.
        seeded: Call `factory(*args, rng=rng)`, with a NumPy generator that follows from the seed,
            the split, the side and the number of the pass.
    """
    if not callable(factory):
        name = factory.__name__ if inspect.isgenerator(factory) else "lambda: iter(items)"
        raise TypeError(
            f"from_generator got a {type(factory).__name__} object, but each pass needs a fresh "
            f"call. Pass the function itself, as in from_generator({name}), with args= if needed."
        )
    batched = batch_size is None
    if batch_size is not None:
        batch_size = limited("batch_size", batch_size, 1)
    if not isinstance(length, Cardinality):
        length = limited("length", length, 1)
    elif batch_size:
        check_fillable(batch_size)
    if not isinstance(args, list | tuple):
        raise TypeError(
            f"args= got this {type(args).__name__}, not the list of the factory's arguments. "
            "For a single argument, pass args=[value]."
        )
    args = tuple(args)
    if spec is not None:
        element = ElementSpec.declared(spec, batched)
    else:
        with closing(_called(factory, args, 0 if seeded else None)) as elements:
            first = next(elements)
            element = ElementSpec.inferred(first, batched, "element 0")
            element.checked(first, "element 0")
    return Stream.of(Generated(factory, args, element, batch_size, length, seeded=bool(seeded)))


@dataclass(frozen=True)
class Generated(Recipe, Origin):
    """A generator's batches. Its requests carry the data, so loading only picks the sources."""

    factory: Callable[..., Iterable[Any]]
    args: tuple[Any, ...]
    element: ElementSpec
    batch_size: int | None
    elements: Length
    cycles: bool = False
    seeded: bool = False

    @property
    def length(self) -> Length:
        if self.cycles:
            return INFINITE
        if isinstance(self.elements, Cardinality):
            return self.elements
        return -(-self.elements // (self.batch_size or 1))

    @property
    def spec(self) -> Mapping[str, Spec]:
        return self.element.rows

    def requests(self, run: Run, at: Position, count: int | None) -> Iterator[Request]:
        endless = self.length is INFINITE
        cursor = run.cursors.pop(run.side, None)
        if cursor and not (endless and cursor.earliest <= at.step):
            cursor.close()
            cursor = None
        if cursor is None:
            start, first = (0, 0) if endless else (at.step - at.offset, at.epoch)
            cursor = Cursor(self._passes(run, start, first), start, endless)
        run.cursors[run.side] = cursor
        try:
            wanted = islice(cursor.onward(at.step), count)
            yield from map(_copied, wanted) if endless and run.threaded else wanted
            if not endless and cursor.step <= at.step:
                raise ValueError(
                    f"The generator ended after {cursor.step - at.step + at.offset} batches, "
                    f"before batch {at.offset} where the loader stands. To resume, it must yield "
                    "the same each time. If it draws random numbers, use seeded=True."
                )
        except BaseException as error:
            # Only an endless side's generator is worth keeping for the next loop.
            if not (endless and isinstance(error, GeneratorExit)):
                cursor.close()
            raise
        if not endless:
            cursor.close()

    def _passes(self, run: Run, start: int, first: int) -> Generator[Request, None, None]:
        """Yield the requests from the pass numbered `first`, which begins at step `start`."""
        steps = count_from(start)
        for number in count_from(first):
            key = make_key(run.key("factory"), number) if self.seeded else None
            with closing(self._checked(key)) as elements:
                yield from _shared_out(self._batches(elements), steps, run)
            if not self.cycles:
                return

    def _checked(self, key: int | None) -> Generator[Batch, None, None]:
        number = 0
        with closing(_called(self.factory, self.args, key)) as elements:
            for number, element in enumerate(elements, 1):
                checked = self.element.checked(element, f"element {number - 1}")
                if number == self.elements and next(elements, _NOTHING) is not _NOTHING:
                    raise self._wrong_length("yielded more")
                yield checked
        if self.elements not in (number, UNKNOWN):
            raise self._wrong_length(f"ended after {number} elements")

    def _wrong_length(self, what: str) -> ValueError:
        return ValueError(
            f"The generator was declared with length={self.elements}, but {what}. "
            "Give the number of elements in a pass, or leave length= out."
        )

    def _batches(self, elements: Iterator[Batch]) -> Iterator[Batch]:
        if self.batch_size is None:
            yield from elements
        while examples := list(islice(elements, self.batch_size)):
            yield self.element.stacked(examples)

    def open(self, wanted: Mapping[str, str]) -> Load:
        return lambda request: {name: request[0][source] for name, source in wanted.items()}

    def settings(self) -> dict[str, Any]:
        length = self.elements if isinstance(self.elements, int) else self.elements.value
        return {
            "sampling": "seeded generator" if self.seeded else "generator",
            "length": length,
            "batch_size": self.batch_size,
            "endless": self.length is INFINITE,
        }

    def cycled(self) -> "Generated":
        return replace(self, cycles=True)

    def rows_per_step(self, run: Run) -> int | None:
        size, elements = self.batch_size, self.elements
        if size and (elements is INFINITE or (isinstance(elements, int) and not elements % size)):
            return run.rows_of(size)
        return None

    def checked(self, run: Run) -> "Generated":
        run.check_divides(self.batch_size or 0)
        return self


def _called(
    factory: Callable[..., Iterable[Any]], args: Any, key: int | None
) -> Generator[Any, None, None]:
    """Yield one pass, which must not be empty. Closing this closes the user's generator."""
    elements = iter(factory(*args) if key is None else factory(*args, rng=generator(key)))
    try:
        if (first := next(elements, _NOTHING)) is _NOTHING:
            raise ValueError(
                f"A pass of {getattr(factory, '__name__', factory)} is empty. If an earlier one "
                "wasn't, it returns the same used-up iterator each time: make a new one in each "
                "call."
            )
        yield first
        del first
        yield from elements
    finally:
        if isinstance(elements, Generator):
            elements.close()


def _copied(request: Request) -> Request:
    """A request that transforms may change, while its cursor keeps the original."""
    batch, *rest = request
    return {source: fresh(array) for source, array in batch.items()}, *rest


def _shared_out(batches: Iterator[Batch], steps: Iterator[int], run: Run) -> Iterator[Request]:
    """Cut this rank's requests from one pass, topping up a short last batch from the first."""
    key, opening = run.key("rows"), None
    for batch, step in zip(batches, steps, strict=False):
        draws = step_draws(step, row_count(batch))
        if run.world_size > 1:
            opening = opening or (batch, draws)
            if missing := run.missing(len(draws)):
                if next(batches, None) is not None:
                    run.check_divides(len(draws))
                if any(a.shape[1:] != opening[0][s].shape[1:] for s, a in batch.items()):
                    opening = batch, draws  # Padded to another width, the first rows wouldn't fit.
                again = np.arange(missing) % len(opening[1])
                batch = {s: np.concatenate([a, opening[0][s][again]]) for s, a in batch.items()}
                draws = np.append(draws, opening[1][again])
            batch, draws = run.cut(batch, draws)
        yield batch, key, draws
