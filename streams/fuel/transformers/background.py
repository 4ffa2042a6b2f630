"""A stream that another process reads ahead.

The parent sends orders down a pipe, and the process answers each in turn: with the stream's next
value, or with the stream itself for a pickle. So it is never further ahead than the parent asked.
"""

import multiprocessing
import pickle
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from queue import SimpleQueue
from typing import Any

from streams.errors import whole_number
from streams.fuel.iterator import DataIterator
from streams.fuel.transformers.base import Transformer, Values, like
from streams.loader.processes import Failure, answer_of, become_worker


class MultiProcessing(Transformer):
    """Reads `data_stream` in another process, from now on and up to `max_store` values ahead.

    The process runs one epoch after another. So, as in Fuel, an epoch that is left early goes on in
    the next loop, and `reset` changes nothing. An exception there arrives here, in its turn. A
    pickle holds the stream as the process has it, and the values that it has read ahead.
    """

    _reader: "_Reader | None" = None
    _closed = False

    def __init__(self, data_stream: Any, max_store: int = 100, **kwargs: Any) -> None:
        super().__init__(data_stream, **like(data_stream, kwargs))
        self.max_store = whole_number("max_store", max_store, 1)
        self._epoch: Iterator[Any] | None = None
        self._ready: deque[Any] = deque()
        self._running()

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        return DataIterator(self, as_dict=as_dict)

    def get_data(self, request: Any = None) -> Values:
        self._refuse_request(request)
        reader = self._running()
        answer = self._ready.popleft() if self._ready else reader.answer()
        reader.order(_NEXT)
        return _opened(answer)

    def close(self) -> None:
        """End the process for good, and close the wrapped stream."""
        if self._reader is not None:
            self._reader.stop()
        self._closed = True
        super().close()

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_reader": None}
        if self._reader is not None and not self._closed:
            while self._reader.unanswered:
                self._ready.append(self._reader.answer())
            self._reader.order(_STATE)
            state["data_stream"], state["_epoch"] = _opened(self._reader.answer())
        return state | {"_ready": self._ready.copy()}

    def _running(self) -> "_Reader":
        if self._closed:
            raise ValueError("This MultiProcessing is closed for good. Make a new one.")
        if self._reader is None:
            self._reader = _Reader(self.data_stream, self._epoch)
            for _ in range(self.max_store - len(self._ready)):
                self._reader.order(_NEXT)
        return self._reader


_NEXT, _STATE = "next", "state"


class _Reader:
    """The process, as its parent sees it. It ends when this object is dropped."""

    def __init__(self, stream: Any, epoch: Iterator[Any] | None) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        # Fuel's users map lambdas, which only a fork can pass on. Python 3.14 no longer picks one.
        # Any use of a lock fixes the default, so only another method is surely the user's choice.
        method = multiprocessing.get_start_method(allow_none=True)
        default = multiprocessing.get_all_start_methods()[0]
        forks = sys.platform == "linux" and method in (None, default)
        context: Any = multiprocessing.get_context("fork" if forks else method)
        self.process = context.Process(target=_serve, args=(stream, epoch, theirs), daemon=True)
        with theirs:
            self.process.start()
        self.stop = Finalize(self, _stop, (self.process, self.pipe), exitpriority=0)
        self.unanswered = 0

    def order(self, what: str) -> None:
        self.unanswered += 1
        with suppress(ConnectionError):  # A death is told when its answer is due.
            self.pipe.send(what)

    def answer(self) -> bytes | Failure:
        answer = answer_of(self.process, self.pipe, "The process of MultiProcessing died.")
        self.unanswered -= 1
        return answer


def _stop(process: multiprocessing.Process, pipe: Connection) -> None:
    process.kill()
    process.join()
    pipe.close()


def _opened(answer: bytes | Failure) -> Any:
    if isinstance(answer, Failure):
        answer.throw()
    if (value := pickle.loads(answer)) is StopIteration:
        raise StopIteration
    return value


def _serve(stream: Any, epoch: Iterator[Any] | None, pipe: Connection) -> None:
    become_worker()
    answers: SimpleQueue[bytes | Failure] = SimpleQueue()
    threading.Thread(target=_send, args=(answers, pipe), daemon=True).start()
    with suppress(EOFError, ConnectionError):  # The parent is gone.
        while True:
            order = pipe.recv()
            try:
                if order == _STATE:
                    value: Any = stream, epoch
                else:
                    epoch = stream.get_epoch_iterator() if epoch is None else epoch
                    if (value := next(epoch, StopIteration)) is StopIteration:
                        epoch = None
                answers.put(pickle.dumps(value))  # At once, in case the stream reuses its arrays.
            except BaseException as error:
                answers.put(Failure(error))


def _send(answers: SimpleQueue[Any], pipe: Connection) -> None:
    with suppress(ConnectionError):
        while True:
            pipe.send(answers.get())
