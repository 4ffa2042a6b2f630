"""The fetcher: one rank's blocks, fetched ahead of their steps on threads of the loader's process.

It decides nothing of a batch. It is asked for a step's rows, and its route only tells what to have
ready. So a seek, or a row that the route didn't foresee, costs time and no more.
"""

import atexit
import heapq
import math
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np

from streams.schemes.routes import Route, Use
from streams.schemes.share import Share
from streams.settings import thread_count
from streams.spec import Rows
from streams.stream.supply import Carried, Supply

MOST_AHEAD = 128 << 20
"""A rank reads ahead as many bytes as it has in use, up to this."""

_THREADS = 32
_LOCAL_THREADS = 4  # At least. Many more than cores only contend for the interpreter's lock.
_IN_FLIGHT = 256 << 20  # Fewer threads fetch large blocks, since each holds a second copy a while.
_ADMITTED_IN_A_STEP = 64  # Beyond those due. Foreseeing a block costs as much as planning its rows.
_IDLE_SECONDS = 1.0
_PATIENCE = 5.0  # Seconds that the end of the program waits for the blocks that are being fetched.

_ending = threading.Event()
_under_way: "dict[_Block, int]" = {}  # With the process that fetches each.


class Fetcher:
    """Serves the steps of one side of one rank, from loop to loop."""

    def __init__(self, supply: Supply, key: int, share: Share) -> None:
        self.process = os.getpid()  # A fork inherits the blocks, but not the threads.
        self._supply, self._key, self._share = supply, key, share
        self._route: Route | None = None
        self._crew: _Crew | None = None
        self._blocks: dict[int, _Block] = {}
        self._arrived: list[Any] = []  # Of each source, the blocks that steps have read.
        self._step: int | None = None

    def carried(self, step: int, rows: Rows) -> Carried | Rows:
        """Wait for the blocks of `rows`, and return those rows, or raise what their fetch did."""
        if self._crew is None:
            self._begin()
        route, crew = self._route, self._crew
        if route is None or crew is None:
            return rows
        former = {} if step == self._step else self._restart(route, step)
        self._step = step + 1
        blocks, places = route.located(rows)
        missing = set(blocks[self._is_awaited[blocks]].tolist())
        new = self._admitted(route, step, missing, former)
        for block in former.values():
            block.claim.acquire(blocking=False)
        del former
        crew.add([self._blocks[number] for number in missing], new)
        for number in missing:
            for source, held in zip(self._arrived, self._blocks[number].waited(), strict=True):
                source[number] = held
            self._is_awaited[number] = False
        carried = self._supply.carried(rows, blocks, places, self._arrived) if len(rows) else rows
        while self._ends and self._ends[0][0] <= step:
            last, number = heapq.heappop(self._ends)
            if number in self._blocks and self._blocks[number].last == last:
                self._blocks.pop(number).claim.acquire(blocking=False)
                self._nbytes -= route.nbytes.item(number)
                if not self._is_awaited[number]:
                    for source in self._arrived:
                        del source[number]
                self._is_awaited[number] = True
        return carried

    def close(self) -> None:
        """Let go of the blocks. A request that is under way ends by itself."""
        if self._crew is not None and self.process == os.getpid():
            self._crew.stop()
        self._crew, self._blocks, self._arrived, self._step = None, {}, [], None

    def _begin(self) -> None:
        supply, route = self._supply, self._supply.route(self._share)
        largest = 1 if route is None else max(int(route.nbytes.max()), 1)
        fetch = route and (lambda number: supply.fetched(route.rows_in(number)))
        threads = _THREADS if supply.is_remote else max(_LOCAL_THREADS, thread_count())
        self._route, self._crew = route, _Crew(fetch, min(_IN_FLIGHT // largest + 1, threads))
        weakref.finalize(self, self._crew.stop)

    def _restart(self, route: Route, step: int) -> dict[int, "_Block"]:
        """Follow the route from `step`, and return the blocks held so far, which may yet serve."""
        scheme, uses = self._supply.scheme, route.uses(self._key, step, self._share)
        if not self._share.training and isinstance(length := scheme.length, int):
            uses = takewhile(lambda use: use.first < length, uses)
        in_use = route.in_use(self._share)
        self._most, self._nbytes = in_use + min(in_use, MOST_AHEAD), 0
        self._horizon = scheme.size // scheme.batch_size + 1
        self._uses: Iterator[Use] = uses
        self._next, self._furthest = next(uses, None), step
        self._ends: list[tuple[float, int]] = []
        self._arrived = [own.shelf(len(route.nbytes)) for own in self._supply.sources.values()]
        self._is_awaited = np.ones(len(route.nbytes), bool)
        former, self._blocks = self._blocks, {}
        return former

    def _admitted(
        self, route: Route, step: int, needed: Iterable[int], former: dict[int, "_Block"]
    ) -> list["_Block"]:
        """Take on what `step` needs, and later blocks while there is room. Return the new ones."""
        new, left = [], math.inf if former else _ADMITTED_IN_A_STEP

        def admit(number: int, last: float) -> None:
            if (block := self._blocks.get(number)) is None:
                block = former.pop(number, None)
                if block is None or block.fault:
                    new.append(block := _Block(number))
                self._blocks[number], block.last = block, -1
                self._nbytes += route.nbytes.item(number)
            if last > block.last:
                block.last = last
                heapq.heappush(self._ends, (last, number))

        while use := self._next:
            if use.first > step:
                size = 0 if use.block in self._blocks else route.nbytes.item(use.block)
                is_full = self._nbytes + size > self._most and self._furthest > step
                if is_full or use.first > step + self._horizon or not left:
                    break
                left -= 1
            admit(use.block, math.inf if use.last is None else use.last)
            self._next, self._furthest = next(self._uses, None), use.first
        for number in needed:
            if number not in self._blocks:
                admit(number, step)
        return new


class _Block:
    """Whoever takes the `claim` fetches it, or has called it off."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.last: float = -1
        self._rows: Any = None
        self.fault: BaseException | None = None
        self.claim, self._done = threading.Lock(), threading.Lock()
        self._done.acquire()

    def fill(self, fetch: Callable[[int], Any]) -> None:
        if self.claim.acquire(blocking=False):
            _under_way[self] = os.getpid()
            try:
                if _ending.is_set():
                    raise RuntimeError("No block is fetched once the program is ending.")
                self._rows = fetch(self.number)
            except BaseException as error:
                self.fault = error
            del _under_way[self]
            self._done.release()

    def await_end(self, deadline: float) -> None:
        if self._done.acquire(timeout=max(deadline - time.monotonic(), 0)):
            self._done.release()

    def waited(self) -> Any:
        with self._done:
            if self.fault:
                raise self.fault
            return self._rows


class _Crew:
    """Up to `count` threads, which end when they have had nothing to fetch for a while.

    They are daemons, since nothing can end one that waits for a server.
    """

    def __init__(self, fetch: Any, count: int) -> None:
        self._fetch, self._free, self._idle = fetch, count, 0
        self._waiting: deque[_Block] = deque()
        self._work = threading.Condition()

    def add(self, urgent: list[_Block], later: list[_Block]) -> None:
        """Fetch `later` blocks in their turn, and before all, `urgent` ones that are among them."""
        urgent = [block for block in urgent if not block.claim.locked()]
        if not (urgent or later):
            return
        with self._work:
            self._waiting.extend(later)
            self._waiting.extendleft(reversed(urgent))
            self._work.notify(len(later))
            hired = max(min(len(self._waiting) - self._idle, self._free), 0)
            self._free -= hired
        for _ in range(hired):
            threading.Thread(target=self._serve, name="streams-fetcher", daemon=True).start()

    def stop(self) -> None:
        self._waiting.clear()

    def _serve(self) -> None:
        while block := self._taken():
            block.fill(self._fetch)
            del block

    def _taken(self) -> _Block | None:
        with self._work:
            self._idle += 1
            self._work.wait_for(lambda: self._waiting, _IDLE_SECONDS)
            self._idle -= 1
            try:
                return self._waiting.popleft()
            except IndexError:
                self._free += 1
                return None


@atexit.register
def _wind_up() -> None:
    """Python drops daemon threads as it ends, and Arrow aborts the process if one was within it."""
    _ending.set()
    deadline = time.monotonic() + _PATIENCE
    for block, process in _under_way.copy().items():
        if process == os.getpid():
            block.await_end(deadline)
