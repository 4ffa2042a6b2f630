"""Train a ladder network on a few labeled rows and many unlabeled ones.

    python scripts/train_ladder.py --dataset mnist --labeled 100 --output runs/mnist

The defaults are the paper's for permutation-invariant MNIST. The output folder gets a checkpoint
after each epoch, and at the end result.json and curve.png.
"""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from experiments.data import class_count, error_rate, open_data, row_spec, run_of
from experiments.ladder import Ladder
from experiments.options import amount, training_parser, whole
from experiments.ranks import Ranks
from experiments.runs import Run
from experiments.training import Task, Tensors, run_script
from streams import transforms

MODELS = ("full", "gamma", "baseline")
STATISTICS_ROWS = 5000


def make_parser(description: str | None = __doc__, **more: Any) -> argparse.ArgumentParser:
    """Return the parser of this script's options."""
    parser = training_parser(description, epochs=150, batch_size=100, learning_rate=0.002, **more)
    add = parser.add_argument
    add("--model", choices=MODELS, default="full", help="denoise all layers, the top one, or none")
    add(
        "--hidden",
        type=whole(1),
        nargs="+",
        default=[1000, 500, 250, 250, 250],
        metavar="UNITS",
        help="the hidden layers (default: 1000 500 250 250 250)",
    )
    add("--noise", type=amount, default=0.3, help="its deviation (default: %(default)s)")
    add(
        "--costs",
        type=amount,
        nargs=3,
        default=[1000.0, 10.0, 0.1],
        metavar=("INPUT", "FIRST", "REST"),
        help="the full model's denoising weights (default: 1000 10 0.1)",
    )
    add("--top-cost", type=amount, default=0.5, help="the gamma model's weight (default: 0.5)")
    return parser


def prepare(options: argparse.Namespace, ranks: Ranks) -> tuple[Task, Run]:
    """Check `options`, and return what to train and where. Writes nothing."""
    data = open_data(
        options,
        batch_size=min(options.batch_size, options.labeled),
        unlabeled_batch_size=options.batch_size,
        drop_last=True,  # A few rows give no usable batch statistics.
        transform=[*_scaling(options), transforms.Flatten(), transforms.ClassIndex()],
    )
    costs = _costs(options)
    loader = data.train if any(costs) else data.labels_only
    inputs = loader.batch_at(0)["features_labeled"].shape[1]
    widths = [inputs, *options.hidden, class_count(data)]

    ranks.seed(options.seed, epoch=None)
    model = Ladder(widths, costs, options.noise).to(ranks.device)

    def cost(batch: Tensors) -> torch.Tensor:
        unlabeled = batch.get("features_unlabeled")
        return model(batch["features_labeled"], batch["targets_labeled"], unlabeled)

    # The model is tested with the statistics of what it trains on: the baseline has no pool.
    key = "features_unlabeled" if any(costs) else "features_labeled"
    steps = range(min(len(loader), -(-STATISTICS_ROWS // options.batch_size)))
    sample = np.concatenate([loader.batch_at(step)[key] for step in steps])

    def test_error() -> float:
        statistics = model.statistics(torch.as_tensor(sample, device=ranks.device))
        return error_rate(data, lambda rows: model.classify(rows, statistics), ranks)

    optimizer = torch.optim.Adam(model.parameters(), options.learning_rate, fused=True)
    task = Task(model, optimizer, loader, cost, last_third_to_zero, test_error)
    return task, run_of("ladder", options, data, ranks)


def last_third_to_zero(done: float) -> float:
    """The share of the learning rate once the share `done` of the steps is done."""
    return min(1.0, 3 * (1 - done))


def _scaling(options: argparse.Namespace) -> list[transforms.Transform]:
    """Bring the features to the size of the noise: pixels to 0..1, all else to deviation 1."""
    spec = row_spec(options)
    if spec.ragged:
        raise ValueError(
            f"The network needs rows of one size, but a row of {options.dataset} is {spec}. "
            "Resize or pad them first."
        )
    if spec.dtype == np.uint8 and sum(size != 1 for size in spec.shape) > 1:
        return [transforms.Scale()]
    return [transforms.Normalize(), transforms.Cast("float32")]


def _costs(options: argparse.Namespace) -> list[float]:
    """Each layer's denoising weight, from the input up."""
    above_input = len(options.hidden) + 1
    if options.model == "full":
        return options.costs[:2] + options.costs[2:] * (above_input - 1)
    return [0.0] * above_input + [options.top_cost if options.model == "gamma" else 0.0]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the script, and return its exit status."""
    return run_script("train_ladder", prepare, make_parser().parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
