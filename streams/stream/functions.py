"""Streams whose batches a function makes from the step."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count as count_from
from itertools import islice
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets.elements import ElementSpec, SpecLike
from streams.errors import whole_number
from streams.seeding import Keys, generator, make_key, row_keys
from streams.spec import INFINITE, Array, Batch, Spec, row_count
from streams.stream.base import Stream
from streams.stream.origins import KeyedLoad, Load, Origin, Position, Request, Run, step_draws


def from_function(
    make: Callable[[int, np.random.Generator], Any],
    *,
    spec: SpecLike | None = None,
    batch_size: int | None = None,
) -> Stream:
    """Make an endless stream whose batch at each step is `make(step, rng)`.

    `rng` follows from the seed, the split, the side and the step, so seeks are instant and workers
    change nothing. Each rank makes the whole batch and keeps its slice.

    Args:
        make: Returns a whole batch, as a dict or a tuple.
        spec: As for `from_generator`. Without it, one extra call supplies a batch to take it from.
        batch_size: The rows in every batch, which is checked. Without it, they may vary.
    """
    if not callable(make):
        raise TypeError(f"from_function needs a function make(step, rng), not {make!r}.")
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size, 1)
    if spec is not None:
        return Stream.of(Made(make, ElementSpec.declared(spec, True), batch_size, batch_size))
    first = make(0, generator(0))
    element = ElementSpec.inferred(first, True, "step 0")
    usual = batch_size or row_count(element.checked(first, "step 0"))
    return Stream.of(Made(make, element, batch_size, usual))


@dataclass(frozen=True)
class Made(Recipe, Origin):
    """Batches that a function makes. `usual_rows` is what the ranks are checked against at once."""

    make: Callable[[int, np.random.Generator], Any]
    element: ElementSpec
    batch_size: int | None
    usual_rows: int | None
    length = INFINITE

    @property
    def spec(self) -> Mapping[str, Spec]:
        return self.element.rows

    def requests(self, run: Run, at: Position, count: int | None) -> Iterator[Request]:
        run = run.apart()  # A request must pickle, and another side's generator doesn't.
        return ((step, run) for step in islice(count_from(at.step), count))

    def open(self, wanted: Mapping[str, str]) -> Load:
        return lambda request: self._made(wanted, *request)[0]

    def open_keyed(self, wanted: Mapping[str, str]) -> KeyedLoad:
        def load(request: Request) -> tuple[Batch, Keys]:
            batch, draws = self._made(wanted, *request)
            return batch, row_keys(request[1].key("rows"), draws)

        return load

    def _made(self, wanted: Mapping[str, str], step: int, run: Run) -> tuple[Batch, Array]:
        rng = generator(make_key(run.key("make"), step))
        batch = self.element.checked(self.make(step, rng), f"step {step}")
        draws = step_draws(step, row_count(batch))
        if self.batch_size not in (None, len(draws)):
            raise ValueError(
                f"Expected batch_size={self.batch_size} rows in step {step}, but found "
                f"{len(draws)}. Make that many, or leave batch_size= out."
            )
        batch = {name: batch[source] for name, source in wanted.items()}
        run.check_divides(len(draws))
        return run.cut(batch, draws) if run.world_size > 1 else (batch, draws)

    def settings(self) -> dict[str, Any]:
        return {"sampling": "function", "batch_size": self.usual_rows, "endless": True}

    def cycled(self) -> "Made":
        return self

    def rows_per_step(self, run: Run) -> int | None:
        return self.batch_size and run.rows_of(self.batch_size)

    def checked(self, run: Run) -> "Made":
        run.check_divides(self.usual_rows or 0)
        return self
