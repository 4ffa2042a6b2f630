"""Data whose rows hold their own number, and a way to run a test module's code as ranks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import streams
from streams import transforms

ROOT = Path(__file__).resolve().parents[2]


def arrays(count, start=0):
    rows = np.arange(start, start + count)
    return {"features": np.repeat(rows[:, None], 3, 1).astype("float32"), "targets": rows % 2}


def experiment(count=22, **options):
    """By default 4 steps an epoch, the last one short, and a labeled cycle that straddles them."""
    defaults = {"labeled": 6, "batch_size": 4, "unlabeled_batch_size": 6, "seed": 3}
    return streams.semi_supervised(arrays(count), **defaults | options)


def noisy(**options):
    return experiment(augment=transforms.GaussianNoise(0.01), **options)


def uneven(**options):
    """An experiment whose padded batches differ in rows and in width, on both sides."""
    rows = arrays(22)
    rows["features"] = [np.full(3 + row // 4 * 2, row + 1, "float32") for row in range(22)]
    order = streams.sampling.by_length(budget=26)
    options |= {"labeled_sampling": order, "unlabeled_sampling": order, "finish": transforms.Pad()}
    return streams.semi_supervised(rows, labeled=12, batch_size=7, seed=3, **options)


def plain(batch):
    """A batch of any framework as lists, which compare exactly and pass through JSON."""
    return {key: np.asarray(value).tolist() for key, value in batch.items()}


def epochs(batches, count=1):
    return [plain(batch) for _ in range(count) for batch in batches]


def counting(count=10):
    for row in range(count):
        yield {"features": np.full(3, row, "float32"), "targets": row % 2}


def simulate(step, rng):
    features = np.stack([np.full(4, step), *rng.random((2, 4))], 1).astype("float32")
    return features, rng.integers(2, size=4)


def endless(**options):
    return streams.Loader(streams.from_function(simulate, batch_size=4), **options)


def in_order(columns, batch_size=2):
    dataset = streams.ArrayDataset(columns)
    return streams.Loader(streams.Stream(dataset, streams.Sequential(len(dataset), batch_size)))


def ragged_rows(lengths=(1, 2, 3, 4)):
    return np.fromiter((np.ones(length, "float32") for length in lengths), object)


def run_ranks(module, world_size, folder):
    """Run `module.rank_main(rank, world_size, folder)` as gloo ranks, and return their results."""
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "WORLD_SIZE": str(world_size),
    }
    command = [sys.executable, "-m", "tests.adapters.helpers", module, str(folder)]
    logs = [folder / f"{rank}-of-{world_size}.log" for rank in range(world_size)]
    ranks = []
    try:
        for rank, log in enumerate(logs):
            with log.open("w") as output:
                variables = environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
                ranks.append(
                    subprocess.Popen(command, cwd=ROOT, env=variables, stdout=output, stderr=output)
                )
        for process, log in zip(ranks, logs, strict=True):
            assert process.wait(400) == 0, log.read_text()[-4000:]
    finally:
        for process in ranks:
            process.kill()
            process.wait()
    return [json.loads(log.with_suffix(".json").read_text()) for log in logs]


def start_group(rank, world_size, folder):
    import torch.distributed

    rendezvous = (folder / f"rendezvous-{world_size}").as_uri()
    torch.distributed.init_process_group("gloo", rendezvous, rank=rank, world_size=world_size)


if __name__ == "__main__":
    import importlib

    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    folder = Path(sys.argv[2])
    result = importlib.import_module(sys.argv[1]).rank_main(rank, world_size, folder)
    (folder / f"{rank}-of-{world_size}.json").write_text(json.dumps(result))
