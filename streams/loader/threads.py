"""Worker threads, and what worker processes share with them."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any

from streams.spec import Batch
from streams.stream import Stream
from streams.stream.origins import Request

# Starts loading a step's request, and returns the function that waits for its batch.
Submit = Callable[[int, Request], Callable[[], Batch]]

AHEAD_PER_WORKER = 2
_PATIENCE = 1.0  # Seconds that the end of a loop waits for the steps that are being loaded.


@contextmanager
def thread_pool(stream: Stream, count: int) -> Iterator[Submit]:
    """Run up to `count` threads that load `stream`, for the length of the block.

    Nothing can end a thread that blocks, and a loop that Ctrl-C ends looks here like any other. So
    they are daemons, and are waited for only briefly. An executor would wait for ever, at exit too.
    """
    load, ended = stream.open(), threading.Event()
    tasks: SimpleQueue[Any] = SimpleQueue()
    threads: list[threading.Thread] = []

    def work(step: int, request: Request, outcome: SimpleQueue[Any]) -> None:
        try:
            with naming_the_step(step):
                outcome.put(load(request))
        except BaseException as error:
            outcome.put(error)

    def serve() -> None:
        while (task := tasks.get()) and not ended.is_set():
            work(*task)
            del task

    def submit(step: int, request: Request) -> Callable[[], Batch]:
        if len(threads) < count:
            thread = threading.Thread(target=serve, name="streams-worker", daemon=True)
            thread.start()
            threads.append(thread)
        outcome: SimpleQueue[Any] = SimpleQueue()
        tasks.put((step, request, outcome))
        return partial(collect, outcome)

    def stop() -> None:
        ended.set()
        for _ in range(count):
            tasks.put(None)
        deadline = time.monotonic() + _PATIENCE
        for thread in threads:
            thread.join(deadline - time.monotonic())

    finish = weakref.finalize(ended, stop)  # At exit, if the block is still open then.
    try:
        yield submit
    finally:
        finish()


def collect(outcome: SimpleQueue[Any]) -> Batch:
    """Wait for the next batch in `outcome`, or raise the error in its place."""
    if isinstance(batch := outcome.get(), BaseException):
        raise batch
    return batch


@contextmanager
def naming_the_step(step: int) -> Iterator[None]:
    """Add `step` to an exception that passes through, which keeps its type and traceback."""
    try:
        yield
    except Exception as error:
        note = f"Raised in a worker, at step {step}."
        if error.args == (str(error),):
            error.args = (f"{error} ({note})",)
        else:
            vars(error).setdefault("__notes__", []).append(note)
        raise
