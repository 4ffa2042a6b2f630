"""The loader: the only thing that holds a seed and a position.

A batch is a pure function of the stream, the seed and the step, so the whole state of a run is a
position. A loop asks the stream for the requests from that position on, has them loaded here or by
workers, and counts a batch when it hands it over.
"""

import itertools
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from streams.compat import Recipe
from streams.errors import warn, whole_number
from streams.loader.prefetch import Workers
from streams.loader.state import position_in, reachable, state_of
from streams.schemes.limits import MOST_RANKS, limited
from streams.seeding import make_key
from streams.selection import Selection
from streams.selection.booked import booked_of
from streams.spec import INFINITE, UNKNOWN, Batch, Length, Spec
from streams.stream import Stream
from streams.stream.origins import Position, Request, Run

Fetch = Callable[[Iterator[Request]], Iterator[Any]]


class Loader(Recipe):
    """Iterates a stream. Each `for` loop gives one epoch, in a new order.

    After `seek` or `load_state_dict` a loop gives the rest of the current epoch. A loop left early
    forfeits the rest of its epoch when the next loop first draws; until then the position names
    the next undelivered batch. A loader pickles with its position.

    Args:
        stream: What to iterate.
        seed: Fixes every order and every random draw.
        split: Any split but "train" gives the same single pass on every loop.
        steps_per_epoch: Makes the stream endless, and an epoch this many steps.
        workers: How many threads load ahead. No number changes a batch.
        processes: Use processes in place of threads: `True`, or a start method such as "spawn".
        selection: The one that the stream was made from. States then carry its fingerprint.
    """

    _learned = ("_fingerprint", "_book", "_objects")
    _book: Mapping[str, Any] | None = None  # What a state says of a label book.
    _objects: Mapping[str, Any] | None = None  # And of the objects on a server.
    _fingerprint: str | None = None
    _derived = ("stream", "steps_per_epoch", "spec")

    def __init__(
        self,
        stream: Stream,
        *,
        seed: int = 0,
        split: str = "train",
        steps_per_epoch: int | None = None,
        workers: int = 0,
        processes: bool | str = False,
        selection: Selection | None = None,
    ) -> None:
        if not isinstance(stream, Stream):
            raise TypeError(
                f"Loader needs a stream, not this {type(stream).__name__}. "
                "Pass Stream(dataset, scheme), combine(...) or from_generator(...)."
            )
        if not isinstance(split, str):
            raise TypeError(f"split={split!r} is not a name. Pass 'train', 'valid' or the like.")
        if not isinstance(selection, Selection | None):
            raise TypeError(f"selection={selection!r} is no Selection. Pass what select() returns.")
        self._fingerprint = None if selection is None else selection.fingerprint
        self._book = booked.state if (booked := booked_of(selection)) else None
        self._run = Run(whole_number("seed", seed), split)
        origin = stream.origin
        if steps_per_epoch is not None:
            steps_per_epoch = limited("steps_per_epoch", steps_per_epoch, 1)
            origin = origin.cycled()
        self.stream = stream.with_origin(origin.checked(self._run))
        self.steps_per_epoch = steps_per_epoch
        self._workers = Workers(self.stream, workers, processes)
        self._sharded = self._warned = False
        self._loops = self._newest_drawn = 0
        self._feed: Iterator[Any] | None = None
        self._move(Position(0, 0, 0), resuming=False)

    @property
    def seed(self) -> int:
        """The seed of every order and draw."""
        return self._run.seed

    @property
    def split(self) -> str:
        """The split's name."""
        return self._run.split

    @property
    def rank(self) -> int:
        """Which slice of each batch this loader gives."""
        return self._run.rank

    @property
    def world_size(self) -> int:
        """How many slices each batch is cut into."""
        return self._run.world_size

    @property
    def length(self) -> Length:
        """The number of steps in an epoch, or `INFINITE` or `UNKNOWN`."""
        return self.steps_per_epoch or self.stream.length

    @cached_property
    def spec(self) -> dict[str, Spec]:
        """Each key's dtype and shape, batch axis first, `None` where it varies. May load once."""
        return self.stream.spec(self._run)

    @property
    def step(self) -> int:
        """The number of the next batch, counted from the start of the run."""
        return self._step

    @property
    def epoch(self) -> int:
        """The epoch of the next batch. The end of one epoch is the start of the next."""
        return self._position().epoch

    @property
    def offset(self) -> int:
        """The number of the next batch within its epoch."""
        return self._position().offset

    def __len__(self) -> int:
        if not isinstance(length := self.length, int):
            raise TypeError(
                f"The length of this loader's epoch is {length.value}. "
                "Pass steps_per_epoch= to give it one."
            )
        return length

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        return self.drive(self.fetch)

    def __getitems__(self, indices: object) -> NoReturn:
        """PyTorch's DataLoader calls this on what it takes for a dataset."""
        raise TypeError(
            "A loader gives whole batches, so it is no dataset for PyTorch's DataLoader. Write "
            "dataloader(loader), from streams.adapters.torch, which takes num_workers= too."
        )

    def forever(self) -> Iterator[Batch]:
        """Yield batches without end, from the next undelivered one and across epochs."""
        self._loops += 1
        return self._deliver(self.fetch, self._loops, forever=True)

    def drive(self, fetch: Fetch) -> Iterator[Any]:
        """Run one loop whose requests `fetch` turns into batches, in order. Adapters use this."""
        if self.length is INFINITE:
            raise ValueError(
                "This stream is endless, so a loop over it would never finish. "
                "Pass steps_per_epoch= to the loader, or iterate loader.forever()."
            )
        self._loops += 1
        return self._deliver(fetch, self._loops, forever=False)

    def fetch(self, requests: Iterator[Request]) -> Iterator[Batch]:
        """Load `requests` with this loader's workers. An adapter's own `fetch` can build on it."""
        return self._workers.map(requests, self._step, worker_keys(self))

    def batch_at(self, step: int) -> Batch:
        """Return the batch of `step`, and move nothing. A generator is replayed up to it."""
        with closing(self._run.apart()) as run:
            return self.stream.open()(next(self._requests(run, self._locate(step), 1)))

    def seek(self, step: int) -> None:
        """Make `step` the next batch. Reads no rows, however far away it is."""
        self._move(self._locate(step), resuming=True)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`, unless a seek or a state not yet drawn from lies in it."""
        epoch, at = whole_number("epoch", epoch), self._position()
        if epoch == at.epoch:
            if not self._resuming:
                self._move(Position(at.step - at.offset, epoch, 0), resuming=False)
        elif isinstance(length := self.length, int):
            self._move(self._locate(epoch * length), resuming=False)
        elif length is UNKNOWN and epoch == at.epoch + 1 and at.offset:
            self._move(self._next_epoch(), resuming=False)
        else:
            raise self._no_jump(f"epoch {epoch}")

    def shard(self, rank: int, world_size: int) -> "Loader":
        """Return a new loader, at this position, that gives one rank's slice of every batch.

        In training the slices are equal, and a short last batch is topped up from the epoch's
        start. In evaluation each row comes once, so a slice may be short or empty.
        """
        world_size = limited("world_size", world_size, 1, MOST_RANKS)
        if (rank := whole_number("rank", rank)) >= world_size:
            raise ValueError(
                f"rank={rank} is not among {world_size} ranks. Use 0 to {world_size - 1}."
            )
        run = replace(self._run.apart(), rank=rank, world_size=world_size)
        self.stream.origin.checked(run)
        part = object.__new__(type(self))
        vars(part).update(self.__getstate__(), _run=run, _sharded=True, _resuming=self._resuming)
        return part

    def follow(self, rank: int, world_size: int) -> None:
        """Give one rank's slices from now on, unless `shard` made this loader. For adapters."""
        if not self._sharded and (rank, world_size) != (self.rank, self.world_size):
            run = self.shard(rank, world_size)._run
            self.close()
            self._run = run
            vars(self).pop("spec", None)

    def state_dict(self) -> dict[str, Any]:
        """Return the position and all that fixes the order, as JSON values alike on every rank."""
        return state_of(self._position(), self._settings())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from `state`, under any workers and ranks. Another order is refused.

        Other labels on the same rows give a warning, and so does a replaced object on a server.
        """
        self._move(position_in(state, self._settings(), self.length), resuming=True)

    def close(self) -> None:
        """Stop the workers and close the generators. The position stays; a loop reopens them."""
        self._stop_feed()
        self._run.close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "spec"}
        at = self._position()
        return state | {
            "_run": self._run.apart(),
            "_feed": None,
            "_resuming": True,
            "_epoch": at.epoch,
            "_starts": [at.step - at.offset],
        }

    def _arguments(self) -> dict[str, Any]:
        return {
            "stream": self.stream,
            "seed": self.seed,
            "split": self.split,
            "steps_per_epoch": self.steps_per_epoch,
            "workers": self._workers.count,
            "processes": self._workers.start_method or False,
            "shard": (self.rank, self.world_size, self._sharded),
            "at": tuple(self._position()),
        }

    def _remake(self, **arguments: Any) -> None:
        (rank, world_size, sharded), at = arguments.pop("shard"), arguments.pop("at")
        super()._remake(**arguments)
        self._run, self._sharded = replace(self._run, rank=rank, world_size=world_size), sharded
        self._move(Position(*at), resuming=True)

    def __repr__(self) -> str:
        steps = self.length if isinstance(self.length, int) else self.length.value
        unit = "step" if steps == 1 else "steps"
        return f"<Loader of {self.split!r}: {steps} {unit} an epoch, at step {self._step}>"

    def _settings(self) -> dict[str, Any]:
        own = {"seed": self.seed, "split": self.split, "steps_per_epoch": self.steps_per_epoch}
        return (
            own
            | {"selection": self._fingerprint, **(self._book or {}), **(self._objects or {})}
            | self.stream.origin.settings()
        )

    def _position(self) -> Position:
        step = self._step
        if isinstance(length := self.length, int):
            return Position(step, *divmod(step, length))
        # Without a length, `_starts` has the first step of `_epoch` and of those found since.
        passed = max(n for n, start in enumerate(self._starts) if start <= step)
        return Position(step, self._epoch + passed, step - self._starts[passed])

    def _next_epoch(self) -> Position:
        at = self._position()
        skipped = self.length - at.offset if isinstance(self.length, int) else 0
        return Position(at.step + skipped, at.epoch + 1, 0)

    def _locate(self, step: int) -> Position:
        step = whole_number("step", step)
        if isinstance(length := self.length, int):
            return reachable(Position(step, *divmod(step, length)))
        if length is INFINITE:
            return reachable(Position(step, 0, step))
        if step != self._step:
            raise self._no_jump(f"step {step}")
        return self._position()

    def _no_jump(self, target: str) -> ValueError:
        return ValueError(
            f"There is no telling where {target} lies, since this stream's epochs have no known "
            "length. Pass steps_per_epoch= to the loader."
        )

    def _move(self, to: Position, *, resuming: bool) -> None:
        self._stop_feed()
        self._step, self._epoch, self._starts = to.step, to.epoch, [to.step - to.offset]
        self._resuming = resuming

    def _stop_feed(self) -> None:
        feed, self._feed = self._feed, None
        if isinstance(feed, Generator):
            feed.close()
        self._run.end_loop()

    def _deliver(self, fetch: Fetch, loop: int, *, forever: bool) -> Iterator[Any]:
        if loop > self._newest_drawn:
            self._newest_drawn = loop
            self._warn_if_unsharded()
            if self.offset and not (forever or self._resuming):
                self._move(self._next_epoch(), resuming=False)
        while loop == self._newest_drawn:
            at = self._position()
            self._move(at, resuming=self._resuming)
            self._feed = feed = fetch(self._plan(at, forever))
            cursors = self._run.cursors
            try:
                for batch in feed:
                    self._step += 1
                    self._resuming = False
                    if cursors:
                        self._run.delivered(self._step)
                    yield batch
                    if self._feed is not feed:
                        break  # A seek, close() or a newer loop came in between.
                else:
                    if forever or self.epoch == at.epoch:
                        raise ValueError(
                            f"Loading step {self._step} raised StopIteration, which would cut the "
                            "epoch short. Look for next() on a used-up iterator in a transform, "
                            f"a dataset or a function; batch_at({self._step}) shows where."
                        )
                    return
            except BaseException as error:
                if not isinstance(error, GeneratorExit):
                    self._run.close()  # The step that failed may have changed what they keep.
                raise
            finally:
                if self._feed is feed:
                    self._stop_feed()
            if not (forever or self._resuming) and self._position()[1:] == (at.epoch + 1, 0):
                return
        raise ValueError(
            "A newer loop over this loader has drawn a batch, so this older one cannot go on. "
            "Use one iterator at a time, and peek with batch_at()."
        )

    def _plan(self, at: Position, forever: bool) -> Iterator[Request]:
        """Return the requests from `at` to the epoch's end, or for ever."""
        if forever:
            return self._epochs(at)
        if isinstance(length := self.length, int):
            return self._requests(self._run, at, length - at.offset)
        return self._noting_the_end(at)

    def _epochs(self, at: Position) -> Iterator[Request]:
        if self.length is INFINITE:
            yield from self._requests(self._run, at, None)
        while True:
            yield from self._plan(at, forever=False)
            start = (at.epoch + 1) * len(self) if isinstance(self.length, int) else self._starts[-1]
            at = Position(start, at.epoch + 1, 0)

    def _noting_the_end(self, at: Position) -> Iterator[Request]:
        """Look one request ahead, so that a state saved after the last batch knows it was."""
        requests, starts, step = self._requests(self._run, at, None), self._starts, at.step
        held = next(requests)
        while True:
            step += 1
            try:
                following = next(requests)
            except StopIteration:
                starts.append(step)
                yield held
                return
            except Exception:
                yield held  # The fault belongs to the next step.
                raise
            yield held
            held = following

    def _requests(self, run: Run, at: Position, count: int | None) -> Iterator[Request]:
        if not run.training:
            at = Position(at.offset, 0, at.offset)
        if self._workers.count and not self._workers.start_method:
            run = replace(run, threaded=True)
        return self.stream.origin.requests(run, at, count)

    def _warn_if_unsharded(self) -> None:
        ranks = os.environ.get("WORLD_SIZE", "")
        whole = self._run.training and self.world_size == 1 and not self._sharded
        if whole and not self._warned and ranks.isdecimal() and int(ranks) > 1:
            self._warned = True
            warn(
                f"WORLD_SIZE is {ranks}, but this training loader is not sharded, so every rank "
                "gets the same batches. Pass rank= and world_size=, or use loader.shard(rank, "
                "world_size)."
            )


def worker_keys(loader: Loader) -> Iterator[int]:
    """For each batch from the next on, the seed of a worker process's global generators."""
    steps = itertools.count(loader.step if loader.split == "train" else loader.offset)
    return (make_key("workers", loader.seed, loader.split, loader.rank, step) for step in steps)
