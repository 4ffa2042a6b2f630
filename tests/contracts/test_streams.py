"""One contract, run on every kind of stream: resume, pickle, workers and ranks."""

import json
import pickle
from itertools import islice

import h5py
import numpy as np
import pytest

import streams
from streams import Loader, Sequential, Shuffled, Stream, combine, from_function, from_generator
from streams.sampling import by_block, by_length, classes_per_batch, weighted
from streams.transforms import GaussianNoise
from tests.helpers import numbered, numbered_arrays, plain, plains

NOISE = GaussianNoise(0.1)


def examples(count):
    for row in range(count):
        yield {"features": np.float32([row]), "targets": row % 2}


def shuffling(rng):
    return ({"features": np.float32([row])} for row in rng.permutation(11))


def whole_batches():
    for start in (0, 4, 8):
        yield {"features": np.arange(start, min(start + 4, 11), dtype="float32")[:, None]}


def simulate(step, rng):
    return {"features": rng.normal(size=(4, 2)).astype("float32"), "targets": np.full(4, step)}


def indexed(rows=11, scheme=Shuffled, **options):
    return Stream(numbered(rows), scheme(rows, 4, **options)).map(NOISE)


def generated(count=11, **options):
    return from_generator(examples, args=[count], batch_size=4, **options).map(NOISE)


def seeded():
    return from_generator(shuffling, batch_size=4, seeded=True).map(NOISE)


def front_door(dataset=None, attribute="train", **options):
    options = {"labeled": 6, "batch_size": 4, "augment": NOISE, "with_rows": True} | options
    return getattr(streams.semi_supervised(dataset or numbered_arrays(11), **options), attribute)


def on_file(path, **options):
    return front_door(str(path), **options)


def ragged_rows(**options):
    rows = streams.ArrayDataset({"features": [np.arange(n + 1) for n in range(11)]})
    return Loader(Stream(rows, Shuffled(11, 4)), **options)


def sampled(labeled, unlabeled, **options):
    rows = numbered_arrays(11) | {"length": np.arange(11) // 3 + 1}
    return front_door(rows, labeled_sampling=labeled, unlabeled_sampling=unlabeled, **options)


def in_blocks(**options):
    rows = streams.ArrayDataset(numbered_arrays(11) | {"wide": np.zeros((11, 40_000), "uint8")})
    return Loader(
        Stream(rows, by_block(130_000).scheme(rows, 4)).drop("wide").map(NOISE), **options
    )


ALIKE, BUDGETED = by_length("length"), by_length("length", budget=7)
KINDS = {
    "shuffled": lambda _, **o: Loader(indexed(), **o),
    "sequential": lambda _, **o: Loader(indexed(scheme=Sequential), **o),
    "drop last": lambda _, **o: Loader(indexed(drop_last=True), **o),
    "ragged": lambda _, **o: ragged_rows(**o),
    "steps per epoch": lambda _, **o: Loader(
        combine(indexed(3), indexed()), steps_per_epoch=2, **o
    ),
    "three sides": lambda _, **o: Loader(combine(indexed(3), indexed(), extra=indexed(5)), **o),
    "generator": lambda _, **o: Loader(generated(), **o),
    "sized generator": lambda _, **o: Loader(generated(length=11), **o),
    "generator of batches": lambda _, **o: Loader(from_generator(whole_batches).map(NOISE), **o),
    "cycled generator": lambda _, **o: Loader(generated(), steps_per_epoch=2, **o),
    "generated labels": lambda _, **o: Loader(combine(generated(7), indexed()), **o),
    "generated pool": lambda _, **o: Loader(combine(indexed(3), generated()), **o),
    "two generators": lambda _, **o: Loader(combine(generated(7), generated()), **o),
    "seeded generators": lambda _, **o: Loader(combine(seeded(), seeded()), **o),
    "function": lambda _, **o: Loader(from_function(simulate).map(NOISE), steps_per_epoch=3, **o),
    "simulated labels": lambda _, **o: Loader(combine(from_function(simulate), generated()), **o),
    "file": on_file,
    "views": lambda _, **o: front_door(views={"weak": NOISE, "strong": [NOISE, NOISE]}, **o),
    "cache": lambda _, **o: front_door(cache=streams.Cache(num=8, lazy=True), **o),
    "balanced": lambda _, **o: front_door(labeled_sampling="balanced", **o),
    "weighted": lambda _, **o: sampled(classes_per_batch(2), weighted(np.arange(11)), **o),
    "by length": lambda _, **o: sampled(ALIKE, ALIKE, **o),
    "by budget": lambda _, **o: sampled(BUDGETED, BUDGETED, **o),
    "by block": lambda _, **o: in_blocks(**o),
    "labels only": lambda _, **o: front_door(attribute="labels_only", **o),
    "mixed": lambda _, **o: front_door(attribute="mixed", **o),
    "evaluation": lambda _, **o: front_door(attribute="test", test=numbered_arrays(11), **o),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "rows.h5"
    with h5py.File(path, "w") as file:
        file.update(numbered_arrays(11))
    return path


@pytest.fixture(params=KINDS)
def make(request, path):
    return lambda **options: KINDS[request.param](path, seed=3, **options)


def epochs(loader, until=3):
    return [plains(loader) for _ in range(loader.epoch, until)]


def flat(lists):
    return [item for items in lists for item in items]


def stopped_after(loader, steps):
    """Train as a script would, and return at once after the batch that makes `steps`."""
    while loader.step < steps:
        for _ in loader:
            if loader.step == steps:
                break
    return loader


def test_a_state_saved_after_any_step_continues_the_unbroken_run(make):
    unbroken = flat(epochs(make()))
    for step in range(2 * len(unbroken) // 3 + 1):
        resumed = make()
        resumed.load_state_dict(json.loads(json.dumps(stopped_after(make(), step).state_dict())))
        again = make()
        again.load_state_dict(resumed.state_dict())
        assert flat(epochs(again)) == unbroken[step:]


def test_a_pickle_made_inside_a_loop_continues_the_unbroken_run(make):
    unbroken, loader = flat(epochs(make())), make(workers=1)
    pickles = [pickle.dumps(loader) for _ in range(2) for _ in loader]
    for step, pickled in enumerate(pickles, 1):
        assert flat(epochs(pickle.loads(pickled))) == unbroken[step:]


def test_forever_gives_the_epochs_one_after_another(make):
    unbroken = flat(epochs(make()))
    for workers in (0, 2):
        loader = make(workers=workers)
        assert plains(islice(loader.forever(), len(unbroken))) == unbroken
        assert (loader.epoch, loader.offset) == (3, 0)


@pytest.mark.parametrize("processes", [False, "fork"])
def test_workers_change_no_batch(make, processes):
    assert epochs(make(workers=2, processes=processes), 2) == epochs(make(), 2)


@pytest.mark.parametrize("kind", ["file", "cache", "simulated labels"])
def test_spawned_workers_change_no_batch(kind, path):
    assert plains(KINDS[kind](path, workers=2, processes="spawn")) == plains(KINDS[kind](path))


def test_a_state_counts_delivered_batches_and_not_prefetched_ones(make):
    for step in (1, 4):
        ahead = stopped_after(make(workers=2), step)
        assert ahead.state_dict() == stopped_after(make(), step).state_dict()
        assert plain(next(ahead.forever())) == flat(epochs(make()))[step]


@pytest.mark.parametrize("world_size", [2, 4])
def test_the_ranks_joined_give_the_single_process_batch(make, world_size, request):
    ranks = [flat(epochs(make().shard(rank, world_size))) for rank in range(world_size)]
    for whole, *parts in zip(flat(epochs(make())), *ranks, strict=True):
        for key, rows in whole.items():
            assert flat(part[key] for part in parts)[: len(rows)] == rows
            if request.node.callspec.params["make"] == "by budget":
                split = np.array_split(range(max(len(rows), world_size)), world_size)
                assert [len(part[key]) for part in parts] == list(map(len, split))
            elif make().split == "train":
                assert {len(part[key]) for part in parts} == {-(-len(rows) // world_size)}


def test_a_state_continues_under_another_world_size(make):
    state = stopped_after(make().shard(1, 2), 1).state_dict()
    assert state == stopped_after(make(), 1).state_dict()
    resumed = make().shard(3, 4)
    resumed.load_state_dict(state)
    assert flat(epochs(resumed)) == flat(epochs(make().shard(3, 4)))[1:]


def test_batches_are_fresh_arrays_that_fit_the_spec(make):
    loader, expected = make(), flat(epochs(make()))
    for batch, wanted in zip(loader.forever(), expected, strict=False):
        assert set(batch) == set(loader.spec)
        for key, array in batch.items():
            assert plain(batch)[key] == wanted[key]
            assert array.flags.writeable
            assert array.flags.c_contiguous
            assert loader.spec[key].shape[0] in (None, len(array))
            for rows in array if array.dtype == object else [array]:
                assert rows.dtype == loader.spec[key].dtype
                rows[...] = 1
