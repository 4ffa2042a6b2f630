"""Compare ways of choosing rows to label, with the dataset's own labels as the oracle.

    python scripts/active_learning.py --dataset mnist --output runs/active

Each seed and way has a label book. A round trains a new network on the book, tests it, stores its
guesses, and reveals some more labels. The output folder gets result.json and errors.png. Killed at
any moment and started again, the script ends with the same result.
"""

import argparse
import itertools
import statistics
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import streams
from experiments.data import class_count, error_rate, run_of
from experiments.options import amount, whole
from experiments.plots import error_against_labels
from experiments.ranks import Ranks, joined
from experiments.runs import Record
from streams import sampling, transforms
from streams.cli import reporting_errors

WAYS = ("random", "least_sure", "promoted")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of this script's options."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options: list[tuple[str, Any, object, str]] = [
        ("--dataset", str, "mnist", "a dataset's name, or a file with a test split"),
        ("--labeled", whole(2), 50, "labels to begin with, drawn at random"),
        ("--ask", whole(1), 50, "labels to add in each round"),
        ("--rounds", whole(1), 10, "how often to train"),
        ("--promote", amount, 0.95, "the probability from which a guess is promoted"),
        ("--steps", whole(1), 500, "updates in a round"),
        ("--hidden", whole(1), 128, "units in the network's hidden layer"),
    ]
    add = parser.add_argument
    for name, kind, default, meaning in options:
        add(name, type=kind, default=default, help=f"{meaning} (default: {default})")
    add("--seeds", type=whole(0), nargs="+", default=[1, 2, 3], help="default: 1 2 3")
    add("--output", type=Path, required=True, help="the run's folder; a second start resumes")
    parser.set_defaults(test=None, device="cpu")
    return parser


def opened(options: Namespace, labeled: object = None, **more: Any) -> streams.SemiSupervised:
    """Return the data with the labels of `labeled`."""
    is_bytes = streams.open_dataset(options.dataset).spec["features"].dtype == np.uint8
    scaling = transforms.Scale() if is_bytes else transforms.Normalize()
    return streams.semi_supervised(
        options.dataset,
        labeled=labeled,
        batch_size=64,
        valid_batch_size=2000,
        steps_per_epoch=options.steps,
        transform=[scaling, transforms.Flatten(), transforms.ClassIndex()],
        **more,
    )


def trained(data: streams.SemiSupervised, hidden: int, seed: int) -> nn.Module:
    """Train a new network on the labeled side."""
    torch.manual_seed(seed)
    inputs = data.train.batch_at(0)["features_labeled"].shape[1]
    layers = [nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(0.5)]
    model = nn.Sequential(nn.Dropout(0.2), *layers, nn.Linear(hidden, class_count(data)))
    optimizer = torch.optim.Adam(model.parameters(), 0.003)
    for batch in data.labels_only:
        scores = model(torch.from_numpy(batch["features_labeled"]))
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores, torch.from_numpy(batch["targets_labeled"])).backward()
        optimizer.step()
    return model.eval().requires_grad_(False)


def one_round(
    options: Namespace, seed: int, way: str, before: Record | None, ranks: Ranks
) -> Record:
    """Train on the version of the book that the round `before` left, and label some more rows.

    A round that is run again writes the same guesses and labels, so a kill within it does no harm.
    """
    book = streams.LabelBook(options.output / f"{way}-seed{seed}.sqlite")
    dataset = streams.open_dataset(options.dataset)
    known = streams.select(dataset, labeled=None).labeled  # The rows that the oracle can label.
    order = np.random.RandomState(seed).permutation(known)
    names = np.array(dataset.names or range(len(dataset)), object)
    if before is None:
        book.add(names[order[: options.labeled]])
    version = 1 if before is None else before["version"]
    true = streams.select(dataset, labeled=book.at(version, base=0)).labeled
    view = book.at(version, base=0, promote=options.promote if way == "promoted" else None)
    promoted = len(streams.select(dataset, labeled=view).labeled) - len(true)
    weights = np.full(len(dataset), 1 / max(promoted, len(true)))
    weights[true] = 1 / len(true)  # True labels fill at least half of a batch.
    drawn = sampling.weighted(weights) if promoted else "cycle"
    data = opened(options, view, seed=seed, labeled_sampling=drawn)
    model = trained(data, options.hidden, seed)

    rest = order[~np.isin(order, true)]
    if way != "random" and len(rest):
        batches = data.in_order(np.sort(rest))
        scores = torch.cat([model(torch.from_numpy(b["features_unlabeled"])) for b in batches])
        rest, guesses = np.sort(rest), scores.softmax(1)
        book.guess(names[rest], guesses, classes=np.asarray(data.classes))
        best, second = guesses.topk(2).values.T  # Least sure is the narrowest lead.
        rest = rest[np.argsort((best - second).numpy(), kind="stable")]
    book.add(names[rest[: options.ask]])
    error = error_rate(data, model, ranks)
    return {"labeled": len(true), "promoted": promoted, "error": error, "version": book.version}


def summary_of(rounds: list[Record]) -> list[Record]:
    """The mean and the deviation of the error over the seeds, for each way and number of labels."""
    errors: dict[tuple[str, int], list[float]] = {}
    for one in rounds:
        errors.setdefault((one["way"], one["labeled"]), []).append(one["error"])
    return [
        {
            "model": way,
            "labeled": labeled,
            "mean": statistics.mean(own),
            "deviation": statistics.stdev(own) if own[1:] else None,
            "seeds": len(own),
        }
        for (way, labeled), own in errors.items()
    ]


def compare(options: Namespace) -> None:
    """Run the rounds that are left, and write the result."""
    options.output, options.seeds = options.output.expanduser(), list(dict.fromkeys(options.seeds))
    if not 0 < options.promote <= 1:
        raise ValueError(f"--promote {options.promote} is no probability. Pass one such as 0.95.")
    if (data := opened(options)).test is None:
        raise ValueError(f"{options.dataset} has no test split. Pass a dataset that has one.")
    with joined("cpu") as ranks, (run := run_of("active_learning", options, data, ranks)).locked():
        if (state := run.checkpoint()) is None:  # This ties the books to the settings.
            run.save_checkpoint(state := {"rounds": []})
        rounds = state["rounds"]
        plan = itertools.product(options.seeds, WAYS, range(options.rounds))
        for seed, way, number in itertools.islice(plan, len(rounds), None):
            done = one_round(options, seed, way, rounds[-1] if number else None, ranks)
            rounds.append({"seed": seed, "way": way, **done})
            run.save_checkpoint({"rounds": rounds})
            print(
                f"seed {seed}, {way}, {done['labeled']:,} labels: {done['error']:.2%}", flush=True
            )
        # A round that was run again has left one more version, which is no part of the result.
        rounds = [{name: one[name] for name in one if name != "version"} for one in rounds]
        summary = summary_of(rounds)
        error_against_labels(summary, options.dataset, options.output / "errors.png", "linear")
        run.save_result({"summary": summary, "rounds": rounds})
    print(f"See {run.result_path}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the script, and return its exit status."""
    options = make_parser().parse_args(argv)
    return reporting_errors("active_learning", lambda: compare(options))


if __name__ == "__main__":
    sys.exit(main())
