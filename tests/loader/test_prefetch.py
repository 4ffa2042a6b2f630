import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
import traceback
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


PARENT = """
import glob, os, signal, streams
arrays = {"features": [[0], [1]], "targets": [0, 1]}
data = streams.semi_supervised(arrays, workers=2, processes="fork")
for batch in data.train.forever():
    print(*glob.glob(f"/dev/shm/streams-{os.getpid()}-*"), flush=True)
    signal.pause()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="looks into /dev/shm")
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_workers_and_their_memory_end_with_their_parent(how):
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        folder = Path(parent.stdout.readline().decode().strip())
        assert folder.name.startswith("streams-")
        parent.send_signal(how)
        # The workers hold the pipe too, so it ends only when they have.
        assert select.select([parent.stdout], [], [], 60)[0]
        assert parent.stdout.read() == b""
    assert not folder.exists()
