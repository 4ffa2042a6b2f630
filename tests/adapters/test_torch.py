import gc
import json
import multiprocessing
import pickle
import random
from itertools import islice

import h5py
import numpy as np
import pytest
import torch

import streams
from streams import transforms
from streams.adapters.torch import dataloader
from tests.adapters.helpers import (
    arrays,
    counting,
    endless,
    epochs,
    experiment,
    in_order,
    noisy,
    plain,
    ragged_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

FORKED = {"num_workers": 2, "multiprocessing_context": "fork"}
SPAWNED = {"num_workers": 1, "multiprocessing_context": "spawn"}
PERSISTENT = {"persistent_workers": True}


@pytest.mark.parametrize(
    "options", [{}, FORKED, FORKED | PERSISTENT, SPAWNED, SPAWNED | PERSISTENT], ids=str
)
def test_a_model_trains_on_the_batches_of_the_plain_loader(options, tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        for source, array in arrays(22).items():
            file.create_dataset(source, data=array, compression="gzip")
    settings = {"labeled": 6, "batch_size": 6, "augment": transforms.GaussianNoise(0.01)}
    loader = streams.semi_supervised(tmp_path / "rows.h5", **settings).train
    expected = epochs(pickle.loads(pickle.dumps(loader)), 2)
    batches, model, seen = dataloader(loader, **options), torch.nn.Linear(3, 2), []
    optimizer, before = torch.optim.SGD(model.parameters(), 0.001), model.weight.clone()
    for _ in range(2):
        for batch in batches:
            logits = model(batch["features_labeled"])
            loss = torch.nn.functional.cross_entropy(logits, batch["targets_labeled"])
            optimizer.zero_grad()
            (loss + model(batch["features_unlabeled"]).var()).backward()
            optimizer.step()
            seen.append(plain(batch))
    batches.close()
    assert seen == expected
    assert seen[:4] != seen[4:]
    assert (len(batches), loader.step) == (4, 8)
    assert not torch.equal(model.weight, before)


@pytest.mark.parametrize(("saving", "resuming"), [(FORKED, {}), ({}, FORKED | PERSISTENT)], ids=str)
@pytest.mark.parametrize("steps", [0, 1, 4, 6])
def test_resuming_is_exact_under_another_number_of_workers(saving, resuming, steps):
    first = dataloader(noisy().train, **saving)
    seen = [plain(batch) for batch in islice((b for _ in range(2) for b in first), steps)]
    second = dataloader(noisy().train, **resuming)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert seen + epochs(second, 3 - steps // 4) == epochs(noisy().train, 3)


def test_a_pickled_dataloader_goes_on_where_it_was():
    batches = dataloader(noisy().train, **FORKED | PERSISTENT)
    next(iter(batches))
    assert epochs(pickle.loads(pickle.dumps(batches))) == epochs(noisy().train)[1:]


@pytest.mark.parametrize("options", [{}, FORKED | PERSISTENT], ids=str)
def test_iter_alone_moves_nothing_and_a_loop_left_early_forfeits_its_epoch(options):
    batches, expected = dataloader(noisy().train, **options), epochs(noisy().train, 4)
    early = iter(batches)
    batches.sampler.set_epoch(2)
    assert plain(next(early)) == expected[8]
    assert epochs(batches) == expected[12:]


def test_close_stops_persistent_workers_and_keeps_the_position():
    gc.collect()
    others = set(multiprocessing.active_children())
    batches = dataloader(noisy().train, **FORKED | PERSISTENT)
    seen = epochs(batches)
    assert len(set(multiprocessing.active_children()) - others) == 2
    batches.close()
    assert not set(multiprocessing.active_children()) - others
    assert seen + epochs(batches) == epochs(noisy().train, 2)


@pytest.mark.filterwarnings("ignore:.*pin_memory")
@pytest.mark.parametrize("workers", [0, 1])
def test_pinning_changes_no_batch(workers):
    batches = dataloader(noisy(workers=1).train, pin_memory=True, num_workers=workers)
    assert epochs(batches, 2) == epochs(noisy().train, 2)
    assert next(iter(batches))["features_labeled"].is_pinned() == torch.cuda.is_available()


def test_tensors_keep_the_dtype_and_the_memory_of_the_arrays():
    made = []
    columns = {name: np.ones(4, name) for name in ("bool", "uint8", "uint16", "float16", ">f8")}
    stream = in_order(columns).stream.map(lambda batch: made.append(batch) or batch)
    batch = next(iter(dataloader(streams.Loader(stream))))
    assert all(np.shares_memory(batch[key].numpy(), made[-1][key]) for key in columns)
    assert [batch[key].numpy().dtype for key in columns] == [made[-1][key].dtype for key in columns]


def test_a_loop_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    epochs(dataloader(experiment().train, **FORKED))
    assert torch.equal(torch.get_rng_state(), before)


def test_workers_share_a_generator_rather_than_replay_it():
    stream = streams.from_generator(counting, batch_size=4)
    batches = dataloader(streams.Loader(stream), **FORKED)
    assert epochs(batches, 2) == epochs(streams.Loader(stream), 2)
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(batches)


def test_a_generators_error_comes_after_the_good_steps():
    def failing():
        yield from counting(6)
        raise OSError("The disk is gone.")

    loader = streams.Loader(streams.from_generator(failing, batch_size=2))
    with pytest.raises(OSError, match="disk is gone"):
        epochs(dataloader(loader, **FORKED))
    assert loader.step == 3


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.array(list("abcd")), "'odd' holds text.*ClassIndex"),
        (ragged_rows(), "rows of 'odd' may differ in shape.*Pad"),
        (np.zeros(4, "datetime64[s]"), r"'odd' has dtype datetime64\[s\].*finish="),
        (np.zeros(4, np.longdouble), "'odd' has dtype float.*Cast"),
    ],
)
def test_what_no_tensor_can_hold_is_refused_at_once(column, message):
    loader = in_order({"features": np.zeros(4), "odd": column})
    with pytest.raises(TypeError, match=message):
        dataloader(loader)
    assert loader.step == 0
    assert list(dataloader(loader, collate_fn=lambda batch: len(batch["odd"]))) == [2, 2]


def test_ragged_rows_pass_once_finish_has_padded_them():
    columns = {"features": ragged_rows(), "targets": np.arange(4) % 2}
    data = streams.semi_supervised(columns, batch_size=4, finish=transforms.Pad())
    assert next(iter(dataloader(data.train)))["features_unlabeled"].shape == (4, 4)


def test_an_endless_loader_needs_a_step_count():
    with pytest.raises(ValueError, match=r"endless.*steps_per_epoch="):
        dataloader(endless())
    assert epochs(dataloader(endless(steps_per_epoch=2), **FORKED), 2) == epochs(
        endless(steps_per_epoch=4)
    )


@pytest.mark.parametrize("option", ["batch_size", "shuffle", "sampler", "drop_last", "in_order"])
def test_options_that_the_loader_decides_are_refused(option):
    with pytest.raises(TypeError, match=f"takes no {option}=1"):
        dataloader(experiment().train, **{option: 1})


def test_pytorchs_own_dataloader_is_answered_with_the_adapter():
    with pytest.raises(TypeError, match=r"dataloader\(loader\), from streams.adapters.torch"):
        next(iter(torch.utils.data.DataLoader(experiment().train)))


def test_other_bad_arguments_are_refused_when_it_is_built():
    data = experiment(transform=lambda batch: batch)
    with pytest.raises(TypeError, match=r"not this SemiSupervised.*data\.train"):
        dataloader(data)
    with pytest.raises(ValueError, match="persistent_workers"):
        dataloader(data.train, **PERSISTENT)
    with pytest.raises(TypeError, match="spawn need a stream that pickles"):
        dataloader(data.train, **SPAWNED)


def draws(batch):
    return torch.rand(1).item(), random.random(), np.random.random()  # noqa: NPY002


def drawn(loader, loops=1, **options):
    batches = dataloader(loader, collate_fn=draws, **FORKED | options)
    found = [tuple(three) for _ in range(loops) for three in batches]
    batches.close()
    return found


def test_the_workers_generators_follow_the_seed_the_rank_and_the_step():
    unbroken = drawn(experiment().train, 2)
    others = drawn(experiment(seed=4).train) + drawn(experiment().train.shard(1, 2))
    assert len({number for three in unbroken + others for number in three}) == 3 * 16
    resumed = experiment().train
    resumed.seek(3)
    assert drawn(resumed, 2, num_workers=1, **PERSISTENT) == unbroken[3:]
    assert drawn(experiment().train, worker_init_fn=lambda worker: None) == unbroken[:4]
    valid = drawn(experiment(valid=arrays(5)).valid, 2)
    assert valid[:2] == valid[2:]


def test_workers_that_the_user_seeds_are_left_alone():
    def own(seed):
        return drawn(experiment(seed=seed).train, generator=torch.Generator().manual_seed(1))

    assert own(3) == own(4)
    seeded = drawn(experiment().train, worker_init_fn=random.seed)
    assert seeded[0][1] == random.Random(0).random()

    def as_pytorch_advises(seed):
        start = lambda worker: random.seed(torch.initial_seed())  # noqa: E731
        return drawn(experiment(seed=seed).train, worker_init_fn=start)

    assert as_pytorch_advises(3) == as_pytorch_advises(3) != as_pytorch_advises(4)
