"""Fusing never changes a pixel, with numba or without."""

import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from unittest.mock import call, patch

import numpy as np
import pytest

import streams
from streams import transforms as T
from streams.seeding import derive
from streams.spec import Spec, ragged
from streams.transforms.images import passes
from streams.transforms.specs import Specs, observed
from tests.transforms.helpers import assert_fresh, assert_same, keys, pictures

pytest.importorskip("numba")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@contextmanager
def numba(used):
    """Use the compiled pass at once, or never. Yields the calls that reach it."""
    compiler = passes.Compiler(0 if used else np.inf, 0)
    with patch.object(passes, "compiler", compiler):
        if not compiler.ready(1):
            yield []
            return
        calls, run = [], compiler.loops.run

        def noted(*arguments):
            calls.append(call(*arguments))
            run(*arguments)

        with patch.object(compiler.loops, "run", noted):
            yield calls


def one_by_one(steps, batch, row_keys):
    drawn = 0
    for step in T.Compose(steps).plan(observed(batch, {})).steps:
        batch = step(batch, derive(row_keys, drawn) if step.random else None)
        drawn += step.random
    return batch


def random_rows(rng):
    """A batch in any layout and storage, perhaps with a mask, and the letters of its layout."""
    layout, channels = rng.choice(["CHW", "CHW", "HWC", "HW"]), rng.choice([1, 3, 3, 4])
    is_ragged, is_decoded, most = rng.random() < 0.5, rng.random() < 0.5, rng.choice([6, 40, 80])
    sizes = rng.integers(1, most, (3 if is_ragged else 1, 2)).repeat(1 if is_ragged else 3, 0)

    def image(size):
        pixels = rng.integers(0, 256, (*size, channels), np.uint8)
        pixels[rng.random(size) < 0.3] = 255
        if layout == "CHW":
            return pixels.transpose(2, 0, 1) if is_decoded else pixels.transpose(2, 0, 1).copy()
        return pixels[..., 0] if layout == "HW" else pixels

    join = ragged if is_ragged else np.stack
    batch = {"features": join([image(size) for size in sizes])}
    batch["features"].flags.writeable = bool(rng.random() < 0.8)
    if rng.random() < 0.4:
        dtype = rng.choice(["uint8", "uint8", "int16"])
        batch["targets"] = join([rng.integers(0, 21, size).astype(dtype) for size in sizes])
    return batch, str(layout), 1 if layout == "HW" else channels


def random_steps(rng, layout, channels):
    def size():
        return tuple(rng.integers(1, rng.choice([8, 70]), 2).tolist())

    def window():
        border, fill = str(rng.choice(["fill", "fill", "reflect", "edge"])), rng.choice([0, 0, 128])
        return {"border": border, "fill": int(fill), "inside": rng.random() < 0.1}

    def terms(low, high):
        return rng.uniform(low, high, channels if layout != "HW" and rng.random() < 0.7 else ())

    moves = [
        lambda: (T.Flip, {"axis": [-1, 0, (0, 1)][rng.integers(3)]}),
        lambda: (T.Shift, {"pixels": 1, **window()}),
        lambda: (T.Crop, {"size": size(), "padding": int(rng.integers(3)), **window()}),
        lambda: (T.CenterCrop, {"size": size(), **window()}),
        lambda: (T.Resize, {"size": size(), "nearest": rng.random() < 0.2}),
        lambda: (T.Resize, {"size": int(rng.integers(1, 20)), "keep_aspect": True}),
        lambda: (T.Zoom, {"factor": (0.4, 2), "longest": 90}),
        lambda: (T.ResizedCrop, {"size": size(), "nearest": rng.random() < 0.2}),
    ]
    values = [
        lambda: T.Scale(maximum=rng.choice([255, 100.5])),
        lambda: T.Cast("float32"),
        lambda: T.Normalize(terms(0, 1), terms(1, 60), layout=layout),
    ]
    steps, count = [], rng.integers(1, 7)
    for number in range(count):
        if rng.random() < 0.15:
            first = rng.random() < 0.5
            steps.append((T.ChannelsFirst if first else T.ChannelsLast)(layout=layout))
            layout = "CHW" if first else "HWC"
        elif rng.random() < 0.1 + 0.5 * number / count:
            steps.append(values[rng.integers(len(values))]())
        else:
            kind, options = moves[rng.integers(len(moves))]()
            steps.append(kind(**options, layout=layout))
    return steps


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:.*has statistics for")
def test_any_run_of_steps_gives_the_same_pixels_fused_or_not_and_with_numba_or_not(seed):
    rng, fused = np.random.default_rng(seed), 0
    for _ in range(80):
        batch, layout, channels = random_rows(rng)
        steps, row_keys = random_steps(rng, layout, channels), keys(3, int(rng.integers(1000)))
        with numba(False):
            wanted = one_by_one(steps, batch, row_keys)
        with numba(True) as calls:
            planned = T.Compose(steps).plan(observed(batch, {}))
            assert_same(made := planned(batch, row_keys), wanted)
            fused += bool(calls)
            assert_fresh({"features": made["features"]}, *batch["features"])
            assert_same(one_by_one(steps, batch, row_keys), wanted)
    assert fused > 60


@cache
def photographs():
    rows = [pictures(1, (40 + n, 60 - n, 3), n)[0].transpose(2, 0, 1) for n in range(4)]
    return {"features": ragged(rows)}


@pytest.mark.parametrize(
    "steps, count",
    [
        ([T.ResizedCrop(24), T.Flip(), T.Scale(), T.Normalize(MEAN, STD)], 1),
        ([T.Resize(32, keep_aspect=True), T.CenterCrop(24), T.ChannelsLast(), T.Scale()], 1),
        ([T.Flip(), T.Crop(30, border="reflect"), T.Resize(24), T.Shift(2), T.Cast("float32")], 1),
        ([T.Scale(), T.Flip(), T.Crop(48)], 1),
        ([T.Resize(16), T.Resize(24)], 2),
        ([T.Crop(48), T.Resize(24)], 2),
        ([T.Shift(2), T.Crop(48, fill=7)], 2),
    ],
    ids=repr,
)
def test_a_run_takes_as_few_passes_as_keep_its_pixels(steps, count):
    batch = photographs()
    with numba(True) as calls:
        T.Compose(steps)(batch, keys(4))
    assert sum(len(one.args[2]) for one in calls) == 4 * count


@pytest.mark.parametrize(
    "options",
    [{"views": {"weak": T.Flip(), "plain": None}}, {"augment": [lambda batch: batch, T.Flip()]}],
)
def test_the_finish_fuses_with_a_view_and_with_what_follows_a_function(options):
    def batch():
        return streams.semi_supervised(
            {"features": pictures(8), "targets": np.arange(8) % 2},
            labeled=2,
            batch_size=4,
            **options,
            finish=[T.Scale(), T.Normalize(MEAN, STD)],
        ).train.batch_at(1)

    with numba(False):
        wanted = batch()
    with numba(True) as calls:
        assert_same(batch(), wanted)
    is_float, has_frames = ([len(one.args[n]) > 0 for one in calls] for n in (6, 3))
    assert all(is_float) and any(has_frames)


@pytest.mark.parametrize(
    "rows, message",
    [
        ({"features": [(3, 9, 9), (3, 0, 9)]}, "has no pixels"),
        ({"features": [(3, 9, 9), (3, 2, 9)]}, "past its own border"),
        ({"features": [(3, 9, 9), (3, 8, 8)], "mask": [(9, 9), (8, 7)]}, "cannot move 'mask'"),
    ],
)
def test_a_pass_refuses_what_its_steps_refuse(rows, message):
    batch = {name: ragged(np.zeros(one, np.uint8) for one in rows[name]) for name in rows}
    specs = {"features": Spec((3, None, None), "uint8"), "mask": Spec((None, None), "uint8")}
    chain = T.Compose(T.Flip(), T.Shift(4)).plan(Specs({name: specs[name] for name in rows}))
    with numba(True), pytest.raises(ValueError, match=message):
        chain(batch, keys(2))


def test_rows_that_a_function_left_in_several_types_are_not_taken_for_bytes():
    batch = {"features": ragged([pictures(1)[0], pictures(1, (3, 9, 9))[0].astype(np.int16)])}
    steps = T.Compose(T.Flip(), T.CenterCrop(8))
    with numba(False):
        wanted = steps(batch, keys(2))
    with numba(True):
        assert_same(steps(batch, keys(2)), wanted)


SCRIPT = """
import sys
import numpy as np
{prelude}
from streams import transforms as T

def run(count, size):
    images = np.random.default_rng(0).integers(0, 256, (count, 3, size, size), np.uint8)
    made = T.Compose(T.Resize(9), T.Flip())({{"features": images}}, np.arange(count, dtype="u8"))
    print(made["features"].sum(), "streams.transforms.images.loops" in sys.modules)

run(8, 32)
print(bool(sys.modules.get("numba")))
run(4, 512)
"""


def test_numba_loads_only_for_work_that_repays_it_and_may_be_absent():
    def printed(prelude):
        command = [sys.executable, "-c", SCRIPT.format(prelude=prelude)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    small, compiled, loaded, large, compiled_later = printed("")
    assert (compiled, loaded, compiled_later) == ("False", "False", "True")
    assert printed("sys.modules['numba'] = None") == [small, "False", "False", large, "False"]


def test_a_large_batch_takes_the_memory_of_an_earlier_one_only_once_no_view_of_it_is_left():
    steps, images = T.Compose(T.Resize(256), T.Scale()), pictures(12)

    def batch(rows):
        return steps({"features": rows})["features"]

    with numba(True) as calls:
        first = batch(images[:6])
        address, wanted, view = first.ctypes.data, first[2, 1].copy(), first[2][1].T
        del first, calls[:]
        later = [batch(images[6:]) for _ in range(3)]
        np.testing.assert_array_equal(view.T, wanted)
        del view
        other = np.empty_like(later[0])  # It would take the memory, had that been freed.
        assert batch(images[6:]).ctypes.data == address != other.ctypes.data
        assert batch(images[:7]).shape == (7, 3, 256, 256)
