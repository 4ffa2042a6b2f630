"""Threads and lazily made values that stay usable after a fork or a pickle."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from streams.settings import thread_count

T = TypeVar("T")
U = TypeVar("U")

_TRIAL_INTERVAL = 32


class Once(Generic[T]):
    """A value made at its first use, by one thread. A fork inherits it, and a pickle drops it."""

    def __init__(self) -> None:
        self._value: T | None = None
        # A lock for each process, since a fork may copy one that another thread holds.
        self._locks: dict[int, threading.Lock] = {}

    def get(self, make: Callable[[], T]) -> T:
        if self._value is None:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if self._value is None:
                    self._value = make()
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Once, ()


class Threads:
    """Helpers for the calling thread. They start when needed, and end when this is dropped."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or thread_count()
        # A pool for each process, since an inherited one has no threads and would hang.
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def each(self, work: Callable[[T], object], tasks: Iterable[T], *, alone: bool = False) -> None:
        """Do `work` on every task, in any order. The first failure stops the rest."""
        waiting = list(tasks)[::-1]

        def drain() -> None:
            try:
                while task := _popped(waiting):
                    work(*task)
            finally:
                waiting.clear()

        wanted = 0 if alone else min(self.count, len(waiting)) - 1
        helpers = [self.pool().submit(drain) for _ in range(wanted)]
        try:
            drain()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            failures = [failure for helper in started if (failure := helper.exception())]
        if failures:
            raise failures[0]

    def pool(self) -> ThreadPoolExecutor:
        """The helpers of this process."""
        process = os.getpid()
        if process not in self._pools:
            self._pools.setdefault(process, ThreadPoolExecutor(self.count - 1, "streams-decode"))
        return self._pools[process]


_requests = Threads(32)


def concurrently(work: Callable[[T], U], tasks: Iterable[T]) -> list[U]:
    """Map `work`, which mostly waits for a server, over `tasks`. It may itself call this."""
    found: dict[int, U] = {}
    context = contextvars.copy_context()  # Whoever hears the caller's warnings hears these too.

    def do(task: tuple[int, T]) -> None:
        found[task[0]] = context.copy().run(work, task[1])

    _requests.each(do, enumerate(tasks))
    return [found[number] for number in range(len(found))]


class Pace:
    """Learns whether threads pay. On busy cores, waiting for one costs more than it saves."""

    def __init__(self) -> None:
        self._costs = {True: 0.0, False: 0.0}
        self._since_trial = 0

    def threaded(self) -> bool:
        """Whether to use threads next: the faster way, and the other rarely enough to cost 3%."""
        faster = self._costs[True] <= self._costs[False]
        self._since_trial += 1
        if self._since_trial * self._costs[faster] <= _TRIAL_INTERVAL * self._costs[not faster]:
            return faster
        self._since_trial = 0
        return not faster

    def record(self, threaded: bool, cost: float) -> None:
        """Note the seconds that a unit of work has just taken."""
        self._costs[threaded] = (cost + (self._costs[threaded] or cost)) / 2


def _popped(tasks: list[T]) -> tuple[T] | None:
    try:
        return (tasks.pop(),)
    except IndexError:
        return None
