"""Worker processes, which exchange requests and batches through shared memory.

The executor's pipe carries only a step's number: a worker killed halfway through a large message
would leave the executor waiting for the rest for ever. The arrays go through files in `/dev/shm`,
or in the temporary folder where there is none.
"""

import copy
import multiprocessing
import os
import pickle
import shutil
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streams.loader.threads import AHEAD_PER_WORKER, Submit, naming_the_step
from streams.spec import Batch
from streams.stream import Stream
from streams.stream.origins import Load, Request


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
def process_pool(stream: Stream, count: int, start_method: str) -> Iterator[Submit]:
    """Run `count` processes that load `stream`, for the length of the block."""
    if start_method == "fork":
        stream.open()  # What is read or decoded once is then shared by all workers.
    shared = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    parent = os.getpid()
    folder = Path(tempfile.mkdtemp(prefix=f"streams-{parent}-", dir=shared))
    context: Any = copy.copy(multiprocessing.get_context(start_method))
    workers: list[multiprocessing.Process] = []

    def new_worker(*arguments: Any, **options: Any) -> multiprocessing.Process:
        workers.append(type(context).Process(*arguments, **options))
        return workers[-1]

    context.Process = new_worker  # Before Python 3.14, an executor cannot end a running task.
    pool = ProcessPoolExecutor(count, context, _start_worker, (stream, folder))

    def submit(step: int, request: Request) -> Callable[[], Batch]:
        slot = folder / str(step % (AHEAD_PER_WORKER * count + 1))
        _write(slot, request)
        try:
            future = pool.submit(_work, step, slot)
        except BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        return partial(_collect, future, step, slot)

    try:
        yield submit
    finally:
        if os.getpid() == parent:  # A later fork inherits this frame, but not the workers.
            for worker in workers:
                if worker.pid is not None:
                    worker.kill()
            pool.shutdown()
            shutil.rmtree(folder, ignore_errors=True)


def _collect(future: "Future[None]", step: int, slot: Path) -> Batch:
    try:
        future.result()
    except BrokenProcessPool as error:
        raise ChildProcessError(
            f"A worker process died before step {step} was loaded. It was killed, perhaps for "
            "lack of memory, or it could not start: under spawn, the script needs "
            "`if __name__ == '__main__':`. The loader's state still names this step."
        ) from error
    outcome = _read(slot)
    if isinstance(outcome, _Failure):
        raise outcome.rebuilt() from ChildProcessError(f"In the worker:\n{outcome.traceback}")
    return outcome


class _Failure:
    """An exception in a form that pickles, whatever its constructor takes."""

    def __init__(self, error: Exception) -> None:
        self.traceback = "".join(traceback.format_exception(error))
        kind: Any = next(kind for kind in type(error).__mro__ if _survives_pickling(kind))
        self.whole = error if _survives_pickling(error) else None
        self.parts = kind, str(error), getattr(error, "__notes__", [])

    def rebuilt(self) -> Exception:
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


def _write(slot: Path, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    frame = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    try:
        # Not truncated, so that the slot keeps its pages from one step to the next.
        with open(
            os.open(slot, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)), "wb"
        ) as file:
            pickle.dump((frame, [buffer.raw().nbytes for buffer in buffers]), file)
            file.writelines(buffer.raw() for buffer in buffers)
    except OSError as error:
        raise OSError(
            f"Batches cannot pass through {slot.parent}: {error.strerror}. Give it more room "
            "(for Docker, --shm-size), or use fewer workers or threads."
        ) from error


def _read(slot: Path) -> Any:
    with slot.open("rb") as file:
        frame, sizes = pickle.load(file)
        buffers = [np.empty(size, np.uint8) for size in sizes]
        for buffer in buffers:
            file.readinto(buffer.data)
    return pickle.loads(frame, buffers=buffers)


# What follows runs in a worker.
_stream: Stream
_load: Load | None = None


def _start_worker(stream: Stream, folder: Path) -> None:
    global _stream, _load
    _stream, _load = stream, None
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, args=(folder,), daemon=True).start()


def _end_with_parent(folder: Path) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)


def _work(step: int, slot: Path) -> None:
    global _load
    try:
        with naming_the_step(step):
            _load = _load or _stream.open()
            _write(slot, _load(_read(slot)))
    except Exception as error:
        _write(slot, _Failure(error))
