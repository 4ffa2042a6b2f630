"""Worker processes, which take the steps in turn.

Each has a pipe of its own, which carries a step's number and the answer that it is done. Requests
and batches go through its slots. No slot, lock or queue has a name in shared memory, so the system
frees all of it, however the processes end.

A batch is copied into its slot, and lent from there. The copy can take half as long as loading, so
a thread makes it while the worker goes on to its next step. Two more, in the parent, pack the
requests and unpack the batches, so that the loop waits for neither.
"""

import errno
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from queue import SimpleQueue
from typing import Any, NoReturn

from streams.loader.generators import seed_global_generators
from streams.loader.lending import Lender, starting_a_worker
from streams.loader.slots import Slot
from streams.loader.threads import Submit, collect, naming_the_step
from streams.spec import Batch
from streams.stream import Stream
from streams.stream.origins import Request


def checked_start_method(processes: bool | str, stream: Stream) -> str:
    """Return the start method that `processes` means, if `stream` can reach such a worker."""
    methods = multiprocessing.get_all_start_methods()
    method = processes
    if processes is True:
        method = multiprocessing.get_start_method(allow_none=True) or methods[0]
    if not isinstance(method, str) or method not in methods:
        raise ValueError(
            f"processes={processes!r} is not known here. Pass True or one of {methods}."
        )
    if method != "fork":
        try:
            pickle.dumps(stream, protocol=5, buffer_callback=lambda _: None)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise TypeError(
                f"Workers started by {method} need a stream that pickles, and this one doesn't: "
                f"{error}. Define transforms and factories at the top level of a module, or use "
                "threads (processes=False)."
            ) from error
    return method


@contextmanager
def process_pool(
    stream: Stream, count: int, start_method: str, keys: Iterator[int]
) -> Iterator[Submit]:
    """Run `count` processes that load `stream`, for the length of the block."""
    if multiprocessing.current_process().daemon:
        raise ValueError(
            "This loader runs within a worker process, which cannot start others. Give it threads "
            "(processes=False), or no workers."
        )
    if start_method == "fork":
        stream.open()  # What is read or decoded once is then shared by all workers.
    workers: list[_Worker] = []
    turns = itertools.count()

    def submit(step: int, request: Request) -> Callable[[], Batch]:
        lap, place = divmod(next(turns), count)
        if not lap:
            with _explaining_the_limit(count):
                workers.append(_Worker(stream, multiprocessing.get_context(start_method), count))
        return workers[place].submit(step, next(keys), request)

    def stop() -> None:
        for worker in workers:
            worker.process.kill()
        for worker in workers:
            worker.close()

    # It runs at exit if the block is still open then, and never in a fork that inherits the block.
    finish = Finalize(None, stop, exitpriority=0)
    try:
        yield submit
    finally:
        finish()


@contextmanager
def _explaining_the_limit(count: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise OSError(
            errno.EMFILE,
            f"With workers={count}, this process would have too many open files. Use fewer "
            "workers, or raise the limit with `ulimit -n`.",
        ) from None


class _Worker:
    """One process, as its parent sees it."""

    def __init__(self, stream: Stream, context: Any, count: int) -> None:
        self._count, self._lender = count, Lender(count)
        self.slots = self._lender.slots
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(stream, theirs, self.slots))
        with theirs, starting_a_worker() as self._inherited:
            self.process.start()
        self._asked: SimpleQueue[tuple[int, int, Request] | None] = SimpleQueue()
        self._due: SimpleQueue[Callable[[], Batch] | None] = SimpleQueue()
        self._arrived: SimpleQueue[Any] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, step: int, key: int, request: Request) -> Callable[[], Batch]:
        if self._threads:
            self._asked.put((step, key, request))
        else:
            self._pass_on(step, key, request)
        return self._collect

    def _collect(self) -> Batch:
        if not self._threads:  # Not before all workers are forked.
            for work in (self._ask, self._receive):
                thread = threading.Thread(target=work, name="streams-worker", daemon=True)
                thread.start()
                self._threads.append(thread)
        with _explaining_the_limit(self._count):
            return collect(self._arrived)

    def _ask(self) -> None:
        while asked := self._asked.get():
            self._pass_on(*asked)
            del asked

    def _pass_on(self, step: int, key: int, request: Request) -> None:
        """Whatever goes wrong here, a death included, is told when the step is due."""
        try:
            with naming_the_step(step):
                self.slots[place := self._lender.taken()].write((key, request))
        except Exception as error:  # Not Ctrl-C, for the loop's own thread packs the first ones.
            self._due.put(Failure(error).throw)
            return
        with suppress(OSError):
            self.pipe.send((step, place))
        self._due.put(partial(self._batch_of, step, place))

    def _receive(self) -> None:
        while due := self._due.get():
            try:
                self._arrived.put(due())
            except BaseException as error:
                self._arrived.put(error)

    def _batch_of(self, step: int, place: int) -> Batch:
        death = f"A worker process died before step {step} was loaded. The loader's state names it."
        if failure := answer_of(self.process, self.pipe, death):
            failure.throw()
        return self._lender.read(place)

    def close(self) -> None:
        self.process.join()
        self._asked.put(None)
        self._due.put(None)
        for thread in self._threads:
            with suppress(RuntimeError):  # It is this thread, collecting garbage.
                thread.join()
        # An error that waits there refers to this worker, and so would keep the batches beside it.
        self._arrived, self._inherited = SimpleQueue(), None
        for part in (self.process, self.pipe, *self.slots):
            part.close()


def answer_of(process: Any, pipe: Connection, death: str) -> Any:
    """Wait for what `process` sends next. If it dies first, the error begins with `death`."""
    try:
        if pipe not in wait([pipe, process.sentinel]):
            raise EOFError
        return pipe.recv()
    except (EOFError, OSError):
        raise ChildProcessError(
            f"{death} It was killed, perhaps for lack of memory, or it could not start: under "
            "spawn, the script needs `if __name__ == '__main__':`."
        ) from None


class Failure:
    """An exception in a form that pickles, whatever its constructor takes."""

    def __init__(self, error: BaseException) -> None:
        self.traceback = "".join(traceback.format_exception(error))
        kind: Any = next(kind for kind in type(error).__mro__ if _survives_pickling(kind))
        self.whole = error if _survives_pickling(error) else None
        self.parts = kind, str(error), getattr(error, "__notes__", [])

    def throw(self) -> NoReturn:
        """Raise the exception, with the worker's traceback as its cause."""
        raise self._rebuilt() from ChildProcessError(f"In the worker:\n{self.traceback}")

    def _rebuilt(self) -> BaseException:
        if self.whole is not None:
            return self.whole
        kind, message, notes = self.parts
        error = kind.__new__(kind)
        error.args, vars(error)["__notes__"] = (message,), notes
        return error


def _survives_pickling(value: object) -> bool:
    try:
        return str(pickle.loads(pickle.dumps(value))) == str(value)
    except Exception:
        return False


def _serve(stream: Stream, pipe: Connection, slots: list[Slot]) -> None:
    """The life of a worker."""
    become_worker()
    loaded: SimpleQueue[tuple[int, Slot, Batch | Failure]] = SimpleQueue()
    threading.Thread(target=_send, args=(loaded, pipe), daemon=True).start()
    opened = cache(stream.open)

    def load(slot: Slot) -> Batch:
        load_request, (key, request) = opened(), slot.read()
        seed_global_generators(key)
        return load_request(request)

    with suppress(EOFError, ConnectionError):  # The parent is gone.
        while True:
            step, place = pipe.recv()
            loaded.put((step, slots[place], _attempt(step, load, slots[place])))


def _send(loaded: SimpleQueue[Any], pipe: Connection) -> None:
    """Put each batch in its slot, and answer with `None` or the failure."""
    with suppress(ConnectionError):
        while True:
            step, slot, outcome = loaded.get()
            if not isinstance(outcome, Failure):
                outcome = _attempt(step, slot.write, outcome)
            pipe.send(outcome)


def _attempt(step: int, work: Callable[[Any], Any], value: object) -> Any:
    try:
        with naming_the_step(step):
            return work(value)
    except BaseException as error:
        return Failure(error)


def become_worker() -> None:
    """Make this process leave Ctrl-C to its parent, end with it, and let a thread send promptly."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # A transform in plain Python would keep the sender waiting for 5 ms after each array.
    sys.setswitchinterval(1e-4)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
