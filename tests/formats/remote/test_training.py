"""Real torch.distributed ranks train from the real server, are killed, and resume as others."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import streams
from streams.sampling import by_block
from tests.adapters.helpers import run_ranks, start_group

pytestmark = pytest.mark.remote

COUNT, WIDTH, BATCH, STEPS, SAVED, KILLED = 16_384, 128, 256, 150, 70, 75
LABELED = {"features": np.eye(8, WIDTH, dtype="float32"), "targets": np.arange(8) % 2}


def training(pool):
    options = {"batch_size": 8, "unlabeled_batch_size": BATCH, "seed": 3}
    order = by_block(COUNT * WIDTH * 4 // 5)
    return streams.semi_supervised(LABELED, unlabeled=pool, unlabeled_sampling=order, **options)


def rank_main(rank, world_size, folder):
    """Train, and log the rows of each step, which are told by their values."""
    import torch

    from streams.adapters.torch import dataloader

    start_group(rank, world_size, folder)
    address, options = json.loads((folder / "pool.json").read_text())
    data = training(streams.open_dataset(address, storage_options=options))
    batches = dataloader(data.train, num_workers=world_size % 4)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(WIDTH, 2))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    if resumes := (saved := folder / "checkpoint.pt").exists():
        state = torch.load(saved)
        model.load_state_dict(state["model"])
        batches.load_state_dict(state["loader"])
    with (folder / f"rows-{rank}-of-{world_size}").open("w", buffering=1) as log:
        while True:
            for batch in batches:
                pool, step = batch["features_unlabeled"], data.train.step
                logits = model(torch.cat([batch["features_labeled"], pool / COUNT / WIDTH]))
                known, rest = logits.split([len(logits) - len(pool), len(pool)])
                cost = torch.nn.functional.cross_entropy(known, batch["targets_labeled"])
                optimizer.zero_grad()
                (cost + rest.square().mean()).backward()
                optimizer.step()
                print(pool[:, -1].long().tolist(), file=log)
                if step == SAVED and not rank:
                    torch.save({"model": model.state_dict(), "loader": batches.state_dict()}, saved)
                if step == KILLED and not resumes:
                    torch.distributed.barrier()
                    time.sleep(1)  # So that neither dies of the other's end.
                    os.kill(os.getpid(), signal.SIGKILL)
                if step == STEPS:
                    return model.module.weight.tolist()


def global_batches(folder: Path, world_size):
    logs = [folder / f"rows-{rank}-of-{world_size}" for rank in range(world_size)]
    steps = zip(*(log.read_text().splitlines() for log in logs), strict=True)
    return [[row for part in step for row in json.loads(part)] for step in steps]


def test_two_ranks_are_killed_and_resume_as_one_and_as_four(tmp_path):
    import servers  # The ranks import this module too, and have no need of it.

    pytest.importorskip("torch")
    rows = np.arange(COUNT, dtype="float32")[:, None].repeat(WIDTH, 1)
    for number, part in enumerate(np.split(rows, 4)):
        (shards := tmp_path / "pool").mkdir(exist_ok=True)
        np.save(shards / f"{number}.npy", part)
    unbroken = training(str(shards / "{0..3}.npy")).train
    expected = [unbroken.batch_at(step)["features_unlabeled"][:, 0] for step in range(STEPS)]
    expected = np.array(expected).tolist()

    with servers.SeaweedFS(tmp_path) as server, servers.Proxy(server, delay=0.02) as proxy:
        proxy.faults = lambda request: {0: "503", 20: "short"}.get(len(proxy.log) % 40)
        address = server.upload("pool", shards) + "/{0..3}.npy"
        (tmp_path / "pool.json").write_text(json.dumps([address, proxy.storage_options]))
        with pytest.raises(AssertionError):  # They end by a signal.
            run_ranks(__name__, 2, tmp_path)
        assert global_batches(tmp_path, 2) == expected[:KILLED]
        weights = []
        for world_size in (1, 4):
            weights += run_ranks(__name__, world_size, tmp_path)
            assert global_batches(tmp_path, world_size) == expected[SAVED:]
    assert np.allclose(weights, weights[0], atol=1e-5)
