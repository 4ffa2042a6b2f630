"""Train a ladder network on MNIST that is sorted by class: from an S3 server, and shuffled locally.

    WEED=path/to/weed python scripts/ladder_from_server.py

The server is SeaweedFS on loopback, with 20 ms added to each request. It is read with the default
window, and with one that holds a fifth of the rows. All runs of a seed start from the same weights,
and get the same labeled batches.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

import streams
from experiments.ladder import Ladder
from experiments.options import whole
from servers import Proxy, SeaweedFS
from streams import transforms
from streams.cli import reporting_errors
from streams.sampling import by_block
from train_ladder import STATISTICS_ROWS, last_third_to_zero

WIDTHS, COSTS, NOISE = [784, 500, 250, 10], [1000.0, 10.0, 0.1, 0.1], 0.3


def trained_error(dataset: Any, epochs: int, seed: int, **options: Any) -> float:
    """Train on 100 labels of `dataset` and on all its rows, and return the last epoch's error."""
    steps = [transforms.Scale(), transforms.Flatten(), transforms.ClassIndex()]
    test = streams.open_dataset("mnist", "test")
    data = streams.semi_supervised(
        dataset, labeled=100, test=test, seed=seed, transform=steps, **options
    )
    torch.manual_seed(seed)
    model = Ladder(WIDTHS, COSTS, NOISE)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    total = epochs * len(data.train)
    for step, batch in zip(range(total), data.train.forever(), strict=False):
        keys = ("features_labeled", "targets_labeled", "features_unlabeled")
        features, targets, pool = (torch.from_numpy(batch[key]) for key in keys)
        optimizer.param_groups[0]["lr"] = 0.002 * last_third_to_zero(step / total)
        optimizer.zero_grad()
        model(features, targets, pool).backward()
        optimizer.step()
    data.train.close()
    features, targets = map(torch.from_numpy, data.arrays("test"))
    # The same rows for any order: the last batches of a small window have uneven classes.
    rows = np.arange(0, len(data.dataset), len(data.dataset) // STATISTICS_ROWS)
    sample = np.concatenate([batch["features_unlabeled"] for batch in data.in_order(rows)])
    with torch.no_grad():
        statistics = model.eval().statistics(torch.from_numpy(sample))
        guesses = model.classify(features, statistics).argmax(1)
    return float((guesses != targets).float().mean())


def compare(epochs: int, seeds: list[int], folder: Path) -> None:
    """Print the three errors for each seed."""
    mnist = streams.open_dataset("mnist")
    rows = mnist.read(np.argsort(mnist.whole("targets").ravel(), kind="stable"))
    np.savez(path := folder / "sorted.npz", features=rows["features"], targets=rows["targets"])
    order = by_block(rows["features"].nbytes // 5)
    with SeaweedFS(folder) as server, Proxy(server, delay=0.02) as proxy:
        address = server.upload(path.name, path)
        remote = streams.open_dataset(address, storage_options=proxy.storage_options)
        for seed in seeds:
            for title, dataset, sampling in (
                ("shuffled locally", path, None),
                ("from the server", remote, None),
                ("from the server, with the small window", remote, order),
            ):
                error = trained_error(dataset, epochs, seed, unlabeled_sampling=sampling)
                print(f"seed {seed}, {title}: {error:.2%}", flush=True)


def main() -> int:
    """Run the script, and return its exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=whole(1), default=3)
    parser.add_argument("--seeds", type=whole(0), nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return reporting_errors(
            "ladder_from_server", lambda: compare(options.epochs, options.seeds, Path(folder))
        )


if __name__ == "__main__":
    sys.exit(main())
