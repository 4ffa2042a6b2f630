"""Origins: where a stream's rows come from, before any transform.

An origin splits a step in two. `requests` decides what the step holds, which is cheap and happens
in the loader. `open` gives the function that turns a request into arrays, which can run anywhere.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from streams.schemes.share import Share
from streams.seeding import Keys, make_key, row_keys
from streams.spec import Array, Batch, Length, Spec, fresh
from streams.stream.fetcher import Fetcher

# Picklable. For one side it is usually (what to read, the side's key, each row's draw number).
Request = Any
Load = Callable[[Request], Batch]
KeyedLoad = Callable[[Request], tuple[Batch, Keys]]


class Position(NamedTuple):
    """A place in a run: batches delivered in all, the epoch, and batches delivered in it."""

    step: int
    epoch: int
    offset: int


def step_draws(step: int, rows: int) -> Array:
    """Number a step's draws where batches may differ in size: each step has a range to itself."""
    return np.arange(rows, dtype=np.uint64) + np.uint64((step << 24) % 2**64)


class Cursor:
    """A live generator of requests, and the step that it gives next.

    An endless one keeps what was drawn and not yet delivered. A loop that had read ahead can then
    be left, and the next goes on with no replay.
    """

    def __init__(self, requests: Generator[Request, None, None], step: int, endless: bool) -> None:
        self.requests = requests
        self.endless = endless
        self.step: float = step
        self._kept: deque[Request] = deque(maxlen=None if endless else 0)

    @property
    def earliest(self) -> float:
        """The first step that it can still give."""
        return self.step - len(self._kept)

    def onward(self, step: int) -> Iterator[Request]:
        """Yield the requests from `step` on, which is not before the `earliest`."""
        self.forget(step)
        yield from list(self._kept)
        for request in self.requests:
            self.step += 1
            if self.step > step:
                self._kept.append(request)
                yield request

    def forget(self, step: int) -> None:
        """Let go of the requests before `step`."""
        while self._kept and self.earliest < step:
            self._kept.popleft()

    def close(self) -> None:
        self.requests.close()
        self.step = float("inf")  # Past every step, so that no loop takes it up again.


@dataclass(frozen=True)
class Run:
    """What a loader tells its stream: whose randomness to use, and which slice to take."""

    seed: int = 0
    split: str = "train"
    side: str = ""
    rank: int = 0
    world_size: int = 1
    threaded: bool = False  # Whether transforms may run on a request that is never delivered.
    # Live generators by side, which continue from one loop to the next.
    cursors: dict[str, Cursor] = field(default_factory=dict, compare=False)
    fetchers: dict[str, Fetcher] = field(default_factory=dict, compare=False)  # Likewise.

    @property
    def training(self) -> bool:
        return self.split == "train"

    def key(self, use: str) -> int:
        """The key of one `use` of randomness on this side."""
        return make_key(self.seed, self.split, self.side, use)

    @property
    def share(self) -> Share:
        """This rank's part of each batch."""
        return Share(self.rank, self.world_size, self.training)

    def rows_of(self, count: int) -> int:
        """How many of `count` rows are this rank's."""
        return len(range(count)[self.share.part(count)])

    def cut(self, batch: Batch, draws: Array) -> tuple[Batch, Array]:
        """This rank's part of a batch that is already made, and of its draw numbers."""
        mine = self.share.part(len(draws))
        return {source: fresh(array[mine]) for source, array in batch.items()}, draws[mine]

    def missing(self, count: int) -> int:
        """How many rows a batch of `count` needs before the ranks can train on equal parts."""
        return self.share.missing(count)

    def check_divides(self, batch_size: int) -> None:
        """Refuse a training batch size that the ranks cannot share equally."""
        if extra := self.missing(batch_size):
            raise ValueError(
                f"A batch of {batch_size} {f'{self.side} ' if self.side else ''}rows doesn't "
                f"divide among {self.world_size} ranks. Batch sizes count the rows of all ranks "
                f"together: use a multiple of {self.world_size}, such as {batch_size + extra}."
            )

    def apart(self) -> "Run":
        """Return this run with generators and blocks of its own, for a look that moves nothing."""
        return replace(self, cursors={}, fetchers={})

    def delivered(self, steps: int) -> None:
        """Tell the generators that the batches of so many `steps` are handed over."""
        for cursor in self.cursors.values():
            cursor.forget(steps)

    def end_loop(self) -> None:
        """Close the generators that served one pass. Endless ones go on in the next loop."""
        for side in [side for side, cursor in self.cursors.items() if not cursor.endless]:
            self.cursors.pop(side).close()

    def close(self) -> None:
        """Close the live generators, and let go of the fetched blocks."""
        while self.fetchers:
            self.fetchers.popitem()[1].close()
        while self.cursors:
            self.cursors.popitem()[1].close()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"fetchers": {}}, **state)  # The first release's pickles have none.


class Origin(ABC):
    """The requests of a stream, and how to load them. Immutable and picklable."""

    is_combined = False

    @property
    @abstractmethod
    def length(self) -> Length:
        """The number of steps in an epoch."""

    @property
    @abstractmethod
    def spec(self) -> Mapping[str, Spec]:
        """One row of each source."""

    @abstractmethod
    def requests(self, run: Run, at: Position, count: int | None) -> Iterator[Request]:
        """Yield `count` requests from `at`, within one epoch; with `None`, all that there are."""

    @abstractmethod
    def open(self, wanted: Mapping[str, str]) -> Load:
        """Return a thread-safe function from a request to `{name: source's rows}`."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Whatever fixes the order, as JSON values."""

    @abstractmethod
    def cycled(self) -> "Origin":
        """Return the form that never ends."""

    def open_keyed(self, wanted: Mapping[str, str]) -> KeyedLoad:
        """Like `open`, but the function also gives each row's key for random transforms."""
        load = self.open(wanted)
        return lambda request: (load(request), row_keys(*request[1:]))

    def stand_in(self, request: Request) -> Request | None:
        """If `request` has no rows, return one for a real row, where there is one to be had."""
        return None

    def rows_per_step(self, run: Run) -> int | None:
        """The rows that this rank gets in every step, or `None` where that varies."""
        return None

    def known_sources(self) -> tuple[str, ...]:
        """The sources that it gives, or none if only loading can tell."""
        return tuple(self.spec)

    def batch_spec(self, run: Run, wanted: Mapping[str, str]) -> dict[str, Spec]:
        """Describe the batches that `open(wanted)` loads, batch axis first."""
        rows = self.rows_per_step(run)
        specs = {name: self.spec[source] for name, source in wanted.items()}
        return {name: Spec((rows, *row.shape), row.dtype) for name, row in specs.items()}

    def checked(self, run: Run) -> "Origin":
        """Return the form that `run` iterates, or refuse the run."""
        return self

    def giving(self, sources: Iterable[str]) -> "Origin":
        """Return the form of which only `sources` will be read."""
        return self

    def pinned(self) -> "Origin":
        """Return a form that reads its rows from disk only once, if they fit in memory."""
        return self
