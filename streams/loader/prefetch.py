"""Workers: loading requests ahead of the training loop, and handing batches over in order.

Workers live for one loop, and end with it on a `break`, an error or `close()`. They hold no
position and draw no random number of their own, so they cannot change a batch.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import count

from streams.loader.threads import AHEAD_PER_WORKER, Submit, thread_pool
from streams.schemes.limits import MOST_WORKERS, limited
from streams.spec import Batch
from streams.stream import Stream
from streams.stream.origins import Request


class Workers:
    """`count` threads or processes that load `stream`; with 0, the calling thread."""

    def __init__(self, stream: Stream, count: int, processes: bool | str) -> None:
        self.stream = stream
        self.count = limited("workers", count, most=MOST_WORKERS)
        self.start_method = None
        if processes:
            from streams.loader.processes import checked_start_method

            if not self.count:
                raise ValueError(
                    f"processes={processes!r} does nothing with workers=0. Pass workers=1 or more."
                )
            self.start_method = checked_start_method(processes, stream)

    def map(
        self, requests: Iterator[Request], first_step: int, keys: Iterator[int]
    ) -> Iterator[Batch]:
        """Yield the batch of each request, loading at most two for each worker ahead.

        A process seeds its global generators with each of `keys` in turn.
        """
        if not self.count:
            return map(self.stream.open(), requests)
        return self._ahead(requests, first_step, keys)

    def _ahead(
        self, requests: Iterator[Request], first_step: int, keys: Iterator[int]
    ) -> Iterator[Batch]:
        waiting: deque[Callable[[], Batch]] = deque()
        fault = None
        with self._pool(keys) as submit:
            for step in count(first_step):
                try:
                    request = next(requests)
                except StopIteration:
                    break
                except Exception as error:
                    fault = error  # The steps before it are good, and come first.
                    break
                # The oldest batch is collected first, since the new request takes its slot.
                is_full = len(waiting) == AHEAD_PER_WORKER * self.count
                ready = [waiting.popleft()()] if is_full else []
                waiting.append(submit(step, request))
                if ready:
                    yield ready.pop()
            while waiting:
                yield waiting.popleft()()
        if fault is not None:
            raise fault

    def _pool(self, keys: Iterator[int]) -> AbstractContextManager[Submit]:
        if self.start_method is None:
            return thread_pool(self.stream, self.count)
        from streams.loader.processes import process_pool

        return process_pool(self.stream, self.count, self.start_method, keys)
