"""Worker threads, and what worker processes share with them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streams.spec import Batch
from streams.stream import Stream
from streams.stream.origins import Request

# Starts loading a step's request, and returns the function that waits for its batch.
Submit = Callable[[int, Request], Callable[[], Batch]]

AHEAD_PER_WORKER = 2


@contextmanager
def thread_pool(stream: Stream, count: int) -> Iterator[Submit]:
    """Run `count` threads that load `stream`, for the length of the block."""
    from concurrent.futures import ThreadPoolExecutor

    load = stream.open()

    def work(step: int, request: Request) -> Batch:
        with naming_the_step(step):
            return load(request)

    pool = ThreadPoolExecutor(count, thread_name_prefix="streams-worker")
    try:
        yield lambda step, request: pool.submit(work, step, request).result
    finally:
        pool.shutdown(cancel_futures=True)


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
