"""The command-line options that the training scripts share, and the checks of their values."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any


def whole(minimum: int) -> Callable[[str], int]:
    """Return an argparse type for whole numbers from `minimum` up."""

    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, {minimum} or more")
        return int(text)

    return parse


def amount(text: str) -> float:
    """An argparse type for finite numbers from 0 up."""
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number, 0 or more")
    return float(text)


def training_parser(
    description: str | None, *, epochs: int, batch_size: int, learning_rate: float, **more: Any
) -> argparse.ArgumentParser:
    """Return a parser of the shared options, with these defaults. `more` goes to argparse."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter, **more
    )
    add = parser.add_argument
    options: list[tuple[str, Callable[[str], object], object, str]] = [
        ("--dataset", str, "mnist", "a dataset's name, a file or a folder"),
        ("--labeled", whole(2), 100, "how many rows keep their label"),
        ("--seed", whole(0), 1, "decides the labeled rows, the order, the weights and the noise"),
        ("--epochs", whole(1), epochs, "passes over the unlabeled rows"),
        ("--batch-size", whole(2), batch_size, "rows in a batch, over all ranks"),
        ("--learning-rate", amount, learning_rate, "before it decays"),
    ]
    for name, kind, default, meaning in options:
        add(name, type=kind, default=default, help=f"{meaning} (default: {default})")
    for source in ("features", "targets"):
        add(f"--{source}", metavar="PATH", help=f"where the file keeps its {source}, if unclear")
    add("--test", help="data to test on (default: the test or valid split, or a held-out fifth)")
    add("--device", choices=["cpu", "cuda"], help="default: a GPU if there is one")
    add("--output", type=Path, required=True, help="the run's folder; a second start resumes")
    return parser
