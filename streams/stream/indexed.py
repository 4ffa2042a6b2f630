"""The origin that reads a dataset in a scheme's order."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any

from streams.cache.dataset import Resident
from streams.compat import Recipe
from streams.datasets import Dataset, Subset
from streams.errors import NeedsOption, Option
from streams.schemes import Scheme
from streams.schemes.limits import MOST_DRAWS
from streams.spec import Length, Spec
from streams.stream.fetcher import Fetcher
from streams.stream.origins import Load, Origin, Position, Request, Run
from streams.stream.supply import Supply

# One vectorised call plans a block of steps. These bounds keep its arrays in the processor's
# cache, and a changed file from going unnoticed for long.
_BLOCK_DRAWS = 1 << 16
_BLOCK_STEPS = 1024


@dataclass(frozen=True)
class Indexed(Recipe, Origin):
    """A request is this rank's rows, the side's key, and each row's draw number.

    Where blocks are fetched ahead, the rows come as `Carried`, with what was fetched of them.
    """

    dataset: Dataset
    scheme: Scheme
    sources: tuple[str, ...] | None = field(default=None, compare=False, repr=False)

    @property
    def length(self) -> Length:
        return self.scheme.length

    @property
    def spec(self) -> Mapping[str, Spec]:
        return self.dataset.spec

    def requests(self, run: Run, at: Position, count: int | None) -> Iterator[Request]:
        step, left = at.step, math.inf if count is None else count
        if isinstance(length := self.length, int):
            step, left = at.epoch * length + at.offset, min(left, length - at.offset)
        requests = chain.from_iterable(self._planned(run, step, left))
        return self._carrying(run, requests, step, count == 1) if self._supply else requests

    def _carrying(
        self, run: Run, requests: Iterator[Request], first_step: int, is_alone: bool
    ) -> Iterator[Request]:
        supply, fetcher = self._supply, run.fetchers.get(run.side)
        assert supply is not None
        if fetcher is None or fetcher.process != os.getpid():
            fetcher = run.fetchers[run.side] = Fetcher(supply, run.key("order"), run.share)
            if is_alone:  # A look at one batch needs only its rows, and not their blocks.
                yield from requests
                return
        for step, (rows, key, draws) in enumerate(requests, first_step):
            yield fetcher.carried(step, rows), key, draws

    @cached_property
    def _supply(self) -> Supply | None:
        sources = self.dataset.sources if self.sources is None else self.sources
        return Supply.of(self.dataset, self.scheme, sources)

    def _planned(self, run: Run, step: int, left: float) -> Iterator[Iterator[Request]]:
        order, key = run.key("order"), run.key("rows")
        most = min(max(_BLOCK_DRAWS // self.scheme.rows_planned(run.share), 1), _BLOCK_STEPS)
        while steps := int(min(most, left)):
            self.dataset.check()
            self._check_countable(step + steps)
            for rows, draws in self.scheme.dealt(order, step, steps, run.share):
                yield zip(rows, repeat(key), draws)
            step, left = step + steps, left - steps

    def _check_countable(self, steps: int) -> None:
        scheme = self.scheme
        rows = scheme.batch_size if scheme.endless else min(scheme.batch_size, scheme.size)
        if steps * rows > MOST_DRAWS:
            raise ValueError(
                f"{steps:,} steps of {rows:,} rows are more than the {MOST_DRAWS:,} draws that a "
                "run can have. Go to an earlier step."
            )

    def open(self, wanted: Mapping[str, str]) -> Load:
        read = (self._supply or self.dataset).reader(wanted)
        return lambda request: read(request[0])

    def giving(self, sources: Iterable[str]) -> "Indexed":
        sources = tuple(sources)
        return self if sources == self.sources else replace(self, sources=sources)

    def stand_in(self, request: Request) -> Request | None:
        rows, key, _ = request
        return None if len(rows) else (self.scheme.plan(0, 0, 1).rows[:1], key, range(1))

    def settings(self) -> dict[str, Any]:
        scheme = self.scheme
        return {
            "rows": scheme.fingerprint,
            "length": scheme.size,
            "batch_size": scheme.batch_size,
            "sampling": scheme.order,
            "drop_last": scheme.drop_last,
            "endless": scheme.endless,
        }

    def cycled(self) -> "Indexed":
        return replace(self, scheme=self.scheme.cycled())

    def rows_per_step(self, run: Run) -> int | None:
        sizes = self.scheme.step_sizes or ()
        if self.scheme.equal_shares:
            shares = {run.rows_of(size + run.missing(size)) for size in sizes}
        else:
            shares = {max(run.rows_of(size), int(run.training)) for size in sizes}
        return shares.pop() if len(shares) == 1 else None

    def checked(self, run: Run) -> "Indexed":
        scheme = self.scheme if run.training else self.scheme.complete()
        name = f"The {run.side} side" if run.side else f"The {run.split} stream"
        if not scheme.size:
            raise ValueError(f"{name} has no rows. Give it at least one, or leave it out.")
        if not scheme.length:
            raise NeedsOption(
                f"{name} has {scheme.size} rows, fewer than a batch of {scheme.batch_size}, so ",
                Option("drop_last", True),
                " leaves no step. Use a smaller batch, or ",
                Option("drop_last", False),
                ".",
            )
        if scheme.equal_shares:
            run.check_divides(scheme.batch_size)
        return replace(self, scheme=scheme)

    def pinned(self) -> "Indexed":
        if self._supply:
            self._supply.warn_if_fetched_again()
        if self._supply or not self.dataset.on_disk:
            return self
        rows = Subset(self.dataset, self.scheme.rows)
        return Indexed(Resident(rows), self.scheme.renumbered())

    def _arguments(self) -> dict[str, Any]:
        return {"dataset": self.dataset, "scheme": self.scheme}  # Its stream gives the sources.
