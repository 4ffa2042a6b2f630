"""Batches that come from another process are the user's own, whether they are lent or copied."""

import errno
import gc
import itertools
import multiprocessing
import os
import pickle
import random
import resource
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest

from streams import ArrayDataset, Loader, Sequential, Stream, from_function, from_generator
from streams.loader.lending import Lender
from streams.loader.slots import Slot
from streams.loader.threads import AHEAD_PER_WORKER
from streams.spec import ragged

ROWS = 60
DENSE = np.arange(ROWS, dtype="float32")[:, None] + np.zeros((1, 20_000), "float32")
PHOTOGRAPHS = ragged(np.full((3, 40 + row * 7 % 90, 90), row, "uint8") for row in range(ROWS))
LARGE = np.arange(ROWS, dtype="float32")[:, None] + np.zeros((1, 70_001), "float32")  # It is lent.
LONG = ragged(LARGE[row, row:] for row in range(ROWS))
both_shapes = pytest.mark.parametrize("rows", [DENSE, PHOTOGRAPHS], ids=["dense", "ragged"])
linux = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def is_lent(array):
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if line.endswith("(deleted)\n")]
    return any(int(low, 16) <= array.ctypes.data < int(high, 16) for low, high in spans)


def loader_of(rows, **options):
    stream = Stream(ArrayDataset({"features": rows}), Sequential(ROWS, 2))
    return Loader(stream, **{"workers": 1, "processes": "fork"} | options)


@pytest.mark.parametrize("rows", [DENSE, PHOTOGRAPHS, LARGE, LONG])
@pytest.mark.parametrize("workers", [1, 3])
def test_batches_can_be_kept_and_changed_and_outlive_the_loader(rows, workers):
    kept = []
    for batch in loader_of(rows, workers=workers):
        for row in batch["features"]:
            row += 1
            kept.append(row)
    gc.collect()
    assert all(np.array_equal(found, row + 1) for found, row in zip(kept, rows, strict=True))


@linux
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_large_batches_are_lent_and_a_kept_view_holds_its_slot(method):
    next(iter(loader_of(DENSE, processes=method)))  # Spawning first starts a tracker.
    gc.collect()
    before, kept = descriptors(), {}
    for step, batch in enumerate(loader_of(LARGE, processes=method)):
        rows = batch["features"]
        assert np.array_equal(rows, LARGE[2 * step : 2 * step + 2]) and rows.flags.aligned
        assert is_lent(rows) or step > 10
        if step >= 10 and step % 2:
            kept[step] = rows[1, 5:9]
    assert all((view == 2 * step + 1).all() for step, view in kept.items())
    del batch, rows, kept
    gc.collect()
    assert descriptors() == before


@linux
def test_batches_kept_from_many_loops_hold_few_descriptors(monkeypatch):
    monkeypatch.setattr("streams.loader.lending._MOST_LOANS", 3)
    gc.collect()
    before, loader = descriptors(), loader_of(LARGE)
    kept = [next(iter(loader))["features"] for _ in range(6)]
    loader.close()
    assert descriptors() <= before + 3 and all(np.array_equal(own, LARGE[:2]) for own in kept)


@linux
def test_a_forked_child_keeps_its_batch_but_other_workers_end_no_loan():
    fork, batches = multiprocessing.get_context("fork"), loader_of(LARGE).forever()
    gone_on = fork.Event()

    def check(rows):
        gone_on.wait(30)
        os._exit(0 if np.array_equal(rows, LARGE[:2]) else 1)

    child = fork.Process(target=check, args=[next(batches)["features"]])
    child.start()
    for _ in itertools.islice(batches, 20):
        pass
    gone_on.set()
    child.join()
    assert child.exitcode == 0

    for batch in itertools.islice(loader_of(LARGE).forever(), 8):
        next(iter(loader_of(DENSE)))
        assert is_lent(batch["features"])


@linux
@both_shapes
def test_small_batches_hold_no_descriptor_and_dropped_ones_no_memory(rows):
    gc.collect()
    before, loader = descriptors(), loader_of(rows)
    kept = list(loader)
    assert (len(kept), descriptors()) == (ROWS // 2, before)

    batches = loader.forever()
    tracemalloc.start()
    try:
        for _ in itertools.islice(batches, 10 * len(loader)):
            pass
        assert tracemalloc.get_traced_memory()[1] < sum(row.nbytes for row in rows)
    finally:
        tracemalloc.stop()
    loader.close()
    assert descriptors() == before


def test_a_function_may_fill_the_same_array_at_every_step():
    reused = np.empty((4, 1 << 18))

    def fill(step, rng):
        reused[:] = step
        return reused

    loader = Loader(from_function(fill), steps_per_epoch=20, workers=1, processes="fork")
    assert all((batch["features"] == step).all() for step, batch in enumerate(loader))


def test_the_next_batch_is_unpacked_while_the_loop_trains(monkeypatch):
    copied, read = threading.Semaphore(0), Slot.read
    monkeypatch.setattr(Slot, "read", lambda *given: (read(*given), copied.release())[0])
    for _ in loader_of(DENSE):
        assert all(copied.acquire(timeout=30) for _ in range(3))
        break


def test_a_worker_loads_its_next_step_while_a_batch_is_copied_in(monkeypatch):
    second_step, write = threading.Event(), Slot.write

    def make(step, rng):
        if step == 1:
            second_step.set()
        return [[step]]

    def late(slot, value):
        assert not isinstance(value, dict) or second_step.wait(30)
        write(slot, value)

    monkeypatch.setattr(Slot, "write", late)
    loader = Loader(from_function(make), steps_per_epoch=2, workers=1, processes="fork")
    assert [batch["features"].item() for batch in loader] == [0, 1]


def test_a_batch_with_no_room_is_an_error_with_the_way_out():
    parent = os.getpid()

    def with_little_room(batch):
        if os.getpid() != parent:
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        return batch

    stream = loader_of(DENSE).stream.map(with_little_room)
    with pytest.raises(OSError, match=r"cannot pass through .*fewer workers"):
        list(Loader(stream, workers=1, processes="fork"))


@pytest.mark.parametrize("bad", [0, 1, 7])
def test_a_request_that_does_not_pickle_fails_at_its_own_step(bad):
    class Local:
        """It can be copied, but not pickled."""

    def elements():
        return ({"features": ragged([Local() if n == bad else None])} for n in range(10))

    stream = from_generator(elements, spec={"features": ((), object)})
    loader = Loader(stream, workers=1, processes="fork")
    with pytest.raises((AttributeError, pickle.PicklingError), match=f"(?s)Local.*step {bad}"):
        list(loader)
    assert loader.step == bad


def test_a_worker_keeps_the_batch_that_its_transform_had_when_it_began():
    batches = loader_of(LARGE).forever()
    held = [next(batches)["features"]]
    stream = loader_of(DENSE).stream.map(lambda batch: {"features": held[0][:, 0].copy()})
    for batch in Loader(stream, workers=1, processes="fork"):
        assert batch["features"].tolist() == [0, 1]
        held.clear()
        next(batches)


def test_a_slot_may_be_lent_again_before_its_last_loan_is_struck_off():
    lender, kept = Lender(1), []

    def borrowed():
        lender.slots[place := lender.taken()].write(LARGE[:1])
        return lender.read(place)

    class Interrupted(list):
        def append(self, place):
            super().append(place)
            if not kept:
                kept.append(borrowed())

    lender._free = Interrupted(lender._free)
    borrowed()
    kept += [borrowed() for _ in lender.slots]
    assert len({lender.taken() for _ in range(AHEAD_PER_WORKER)}) == AHEAD_PER_WORKER
    for slot in lender.slots:
        slot.close()


@linux
@pytest.mark.skipif(sys.version_info < (3, 11), reason="a closed generator leaves a cycle there")
def test_a_break_frees_the_batches_that_were_waiting_without_a_collection():
    def stuck_at_the_third(batch):
        threading.Event().wait(60 * (batch["features"][0, 0] == 4))
        return batch

    loader = Loader(loader_of(LARGE).stream.map(stuck_at_the_third), workers=1, processes="fork")
    gc.collect()
    gc.disable()
    try:
        before, batches = descriptors(), iter(loader)
        next(batches)
        time.sleep(0.2)  # For the second to arrive.
        del batches
        assert descriptors() == before
    finally:
        gc.enable()


def test_ctrl_c_while_the_first_requests_are_packed_comes_at_once(monkeypatch):
    parent, write, turns = os.getpid(), Slot.write, itertools.count()

    def interrupted(slot, value):
        if os.getpid() == parent and next(turns) == 1:
            raise KeyboardInterrupt
        write(slot, value)

    monkeypatch.setattr(Slot, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(iter(loader_of(DENSE)))


@linux
def test_too_many_workers_for_the_limit_on_open_files_are_told_the_way_out():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors() + 20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"workers=8.*ulimit -n"):
            list(loader_of(DENSE, workers=8))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_running_out_of_descriptors_for_a_batch_is_told_the_same(monkeypatch):
    def read(lender, place):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr("streams.loader.lending.Lender.read", read)
    with pytest.raises(OSError, match=r"workers=2.*ulimit -n"):
        list(loader_of(DENSE, workers=2))


def with_global_draws(batch):
    return {"features": np.array([[np.random.rand(), random.random()]] * 2)}  # noqa: NPY002


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_global_generators_draw_anew_in_each_worker_and_epoch(method):
    def draws(workers):
        stream = Stream(ArrayDataset({"features": np.zeros(8)}), Sequential(8, 2))
        loader = Loader(stream.map(with_global_draws), workers=workers, processes=method)
        return np.array([batch["features"][0] for _ in range(2) for batch in loader])

    assert len(np.unique(draws(2))) == 16
    assert np.array_equal(draws(1), draws(2))
