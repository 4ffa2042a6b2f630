"""The origin that reads a dataset in a scheme's order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from streams.datasets import Dataset, Resident, Subset
from streams.schemes import Scheme
from streams.settings import memory_budget
from streams.spec import Length, Spec
from streams.stream.origins import Load, Origin, Position, Request, Run

# One vectorised call plans a block of steps. These bounds keep its arrays in the processor's
# cache, and a changed file from going unnoticed for long.
_BLOCK_DRAWS = 1 << 16
_BLOCK_STEPS = 1024


@dataclass(frozen=True)
class Indexed(Origin):
    dataset: Dataset
    scheme: Scheme

    @property
    def length(self) -> Length:
        return self.scheme.length

    @property
    def spec(self) -> Mapping[str, Spec]:
        return self.dataset.spec

    def requests(self, run: Run, at: Position, count: int | None) -> Iterator[Request]:
        return chain.from_iterable(self._blocks(run, at, count))

    def _blocks(self, run: Run, at: Position, count: int | None) -> Iterator[Iterator[Request]]:
        scheme, size = self.scheme, self.scheme.batch_size
        pass_start = at.epoch * scheme.size
        draw = at.step * size if scheme.endless else pass_start + at.offset * size
        end = float("inf") if count is None else draw + count * size
        if not scheme.endless:
            end = min(end, pass_start + scheme.size)
        order, key, mine = run.key("order"), run.key("rows"), run.share(size)
        most = min(max(_BLOCK_DRAWS // size, 1), _BLOCK_STEPS) * size
        while end - draw >= size:
            self.dataset.check()
            stop = draw + int(min(most, end - draw)) // size * size
            rows = scheme.draw(order, draw, stop).reshape(-1, size)[:, mine]
            firsts = range(draw + mine.start, stop + mine.start, size)
            lasts = range(draw + mine.stop, stop + mine.stop, size)
            yield zip(rows, repeat(key), map(range, firsts, lasts))
            draw = stop
        if draw < end:
            self.dataset.check()
            yield iter([self._short_batch(run, pass_start, draw, int(end))])

    def _short_batch(self, run: Run, pass_start: int, start: int, stop: int) -> Request:
        order = run.key("order")
        rows, draws = self.scheme.draw(order, start, stop), np.arange(start, stop)
        if missing := run.missing(len(rows)):
            # The top-up repeats the epoch's first rows, more than once if the ranks outnumber them.
            again = np.arange(missing) % self.scheme.size
            opening = self.scheme.draw(order, pass_start, pass_start + int(again.max()) + 1)
            rows, draws = np.append(rows, opening[again]), np.append(draws, pass_start + again)
        mine = run.share(len(rows))
        return rows[mine], run.key("rows"), draws[mine]

    def open(self, keys: Mapping[str, str]) -> Load:
        read = self.dataset.reader(keys)
        return lambda request: read(request[0])

    def stand_in(self, request: Request) -> Request | None:
        return None if len(request[0]) else (self.scheme.draw(0, 0, 1), request[1], range(1))

    def settings(self) -> dict[str, Any]:
        scheme = self.scheme
        return {
            "selection": scheme.fingerprint,
            "length": scheme.size,
            "batch_size": scheme.batch_size,
            "sampling": scheme.order,
            "drop_last": scheme.drop_last,
            "endless": scheme.endless,
        }

    def cycled(self) -> "Indexed":
        return replace(self, scheme=self.scheme.cycled())

    def rows_per_step(self, run: Run) -> int | None:
        scheme = self.scheme
        last = scheme.size % scheme.batch_size
        sizes = [scheme.batch_size] if scheme.endless or scheme.size >= scheme.batch_size else []
        if last and not (scheme.endless or scheme.drop_last):
            sizes.append(last + run.missing(last))
        shares = {len(range(size)[run.share(size)]) for size in sizes}
        return shares.pop() if len(shares) == 1 else None

    def checked(self, run: Run) -> "Indexed":
        scheme = self.scheme if run.training else self.scheme.complete()
        name = f"The {run.side} side" if run.side else f"The {run.split} stream"
        if not scheme.size:
            raise ValueError(f"{name} has no rows. Give it at least one, or leave it out.")
        if not scheme.length:
            raise ValueError(
                f"{name} has {scheme.size} rows, fewer than a batch of {scheme.batch_size}, so "
                "drop_last=True leaves no step. Use a smaller batch, or drop_last=False."
            )
        run.check_divides(scheme.batch_size)
        return replace(self, scheme=scheme)

    def pinned(self) -> "Indexed":
        if not self.dataset.on_disk:
            return self
        rows = Subset(self.dataset, self.scheme.rows)
        return Indexed(Resident(rows, memory_budget() // 4), self.scheme.renumbered())
