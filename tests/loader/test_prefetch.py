import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from streams import Loader, Sequential, Stream, from_function
from tests.helpers import Counting, numbered, rows_of

both_kinds = pytest.mark.parametrize("processes", [False, "fork"])


class Particular(Exception):
    def __init__(self, row, reason):
        super().__init__(f"row {row} is {reason}")


def mapped(function, processes, workers=2):
    stream = Stream(numbered(40), Sequential(40, 2)).map(function)
    return Loader(stream, workers=workers, processes=processes)


def running():
    return set(threading.enumerate()), set(multiprocessing.active_children())


@both_kinds
@pytest.mark.parametrize("error", [KeyError("lost"), ValueError("lost"), Particular(6, "lost")])
def test_an_exception_arrives_with_its_type_step_and_traceback(error, processes):
    def fails_on_row_six(batch):
        if batch["features"][0] == 6:
            raise error
        return batch

    before, loader = running(), mapped(fails_on_row_six, processes)
    with pytest.raises(type(error), match="lost") as caught:
        list(loader)
    text = "".join(traceback.format_exception(caught.value))
    assert "in fails_on_row_six" in text
    assert "at step 3" in text + "".join(getattr(caught.value, "__notes__", []))
    assert (loader.step, running()) == (3, before)


def test_a_killed_worker_gives_an_error_and_not_a_hang():
    def dies(step, rng):
        if step == 3:
            threading.Timer(0.002, os.kill, (os.getpid(), signal.SIGKILL)).start()
        return np.zeros((4, 1 << 18))

    loader = Loader(from_function(dies), steps_per_epoch=10**4, workers=2, processes="fork")
    with pytest.raises(ChildProcessError, match="died before step") as caught:
        for _ in loader:
            pass
    assert f"step {loader.step} " in str(caught.value)
    assert not multiprocessing.active_children()


@both_kinds
@pytest.mark.parametrize("way", ["break", "interrupt", "close"])
def test_leaving_a_loop_leaves_nothing_running(way, processes):
    before, loader = running(), mapped(dict.copy, processes)
    if way == "close":
        held = iter(loader)
        next(held)
        assert running() != before
        loader.close()
    elif way == "break":
        for _ in loader:
            break
    else:
        with pytest.raises(KeyboardInterrupt):
            for _ in loader:
                signal.default_int_handler(signal.SIGINT, None)  # A background job ignores SIGINT.
    assert running() == before
    assert rows_of([next(loader.forever())], "features") == [2, 3]


def test_prefetch_is_bounded():
    data = Counting(1000)
    loader = Loader(Stream(data, Sequential(1000, 1)), workers=2)
    for _ in loader:
        assert max(data.asked) < loader.step + 4


def test_a_transform_that_cannot_reach_a_spawned_worker_is_refused_at_once():
    with pytest.raises(TypeError, match=r"spawn.*lambda.*top level"):
        mapped(lambda batch: batch, "spawn")


@contextmanager
def program(text, *arguments):
    """Run `text` in a process group of its own, and wait for its first line."""
    command = [sys.executable, "-c", text, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as child:
        try:
            assert child.stdout.readline()
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def has_ended(child):
    # The workers hold the pipe too, so it ends only when they have.
    return select.select([child.stdout], [], [], 60)[0] and child.stdout.read() == b""


PARENT = """
import signal, sys, streams
arrays = {"features": [[0], [1]], "targets": [0, 1]}
data = streams.semi_supervised(arrays, workers=2, processes=sys.argv[1])
batches = data.train.forever()
next(batches), next(batches)
print("loading", flush=True)
if len(sys.argv) == 2:
    signal.pause()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc and /dev/shm")
@pytest.mark.parametrize(
    ("method", "kill", "how"),
    [
        ("fork", "kill", "SIGTERM"),
        ("fork", "kill", "SIGKILL"),
        ("fork", "killpg", "SIGTERM"),
        ("fork", "killpg", "SIGKILL"),
        ("spawn", "killpg", "SIGKILL"),
        ("forkserver", "killpg", "SIGKILL"),
    ],
)
def test_a_killed_run_leaves_no_worker_and_nothing_in_shared_memory(method, kill, how):
    with program(PARENT, method) as child:
        # Other programs use /dev/shm too, so only what this one holds or named is looked for.
        lines = Path(f"/proc/{child.pid}/maps").read_text().splitlines()
        held = {int(line.split()[4]) for line in lines if "/dev/shm/" in line}
        files = Path(f"/proc/{child.pid}/fd").iterdir()
        held |= {file.stat().st_ino for file in files if "/dev/shm/" in os.readlink(file)}
        if hasattr(os, "memfd_create"):  # Some builds of Python lack it.
            assert any("/memfd:streams" in line for line in lines)  # Slots never have a name.
        getattr(os, kill)(child.pid, getattr(signal, how))
        assert has_ended(child)
    entries = list(os.scandir("/dev/shm"))
    assert not [e.name for e in entries if e.inode() in held or f"-{child.pid}-" in e.name]


@pytest.mark.parametrize("method", ["fork", ""])
def test_a_program_ends_though_its_loop_is_still_open(method):
    with program(PARENT, method, "end") as child:
        assert has_ended(child)
        assert child.wait() == 0


BLOCKED = """
import signal, sys, threading, streams
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
both = threading.Barrier(2, lambda: print("blocked", flush=True))

def blocks(step, rng):
    if step >= int(sys.argv[1]):
        both.wait()
        threading.Event().wait()
    return [[step]]

stream = streams.from_function(blocks, spec={"features": ((1,), int)})
for batch in streams.Loader(stream, workers=2).forever():
    threading.Event().wait()
"""


@pytest.mark.parametrize("good_steps", ["0", "1"], ids=["waiting for a batch", "training"])
def test_one_ctrl_c_ends_a_run_whose_threads_block(good_steps):
    with program(BLOCKED, good_steps) as child:
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == -signal.SIGINT


@both_kinds
def test_an_exit_in_a_worker_reaches_the_loop(processes):
    with pytest.raises(SystemExit, match="enough"):
        list(mapped(lambda batch: sys.exit("enough"), processes))
