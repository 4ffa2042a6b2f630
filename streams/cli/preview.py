"""`streams preview`: the report, the first batch's keys and shapes, and a picture of the rows."""

import argparse
import json
from typing import Any

from streams.cli.file_options import file_options
from streams.cli.selection_options import (
    BUDGETS,
    add_dataset,
    add_selection_options,
    budget,
    dataset_of,
    in_option_words,
    selection_options,
)
from streams.errors import printable
from streams.experiment.front_door import semi_supervised
from streams.experiment.loaders import SemiSupervised
from streams.opening import available_splits, open_dataset
from streams.report.render import Table
from streams.selection import Selection, select
from streams.spec import Spec


def configure(parser: argparse.ArgumentParser) -> None:
    add_dataset(parser)
    add = parser.add_argument
    add(
        "--labeled",
        type=budget,
        default=argparse.SUPPRESS,
        metavar="BUDGET",
        help=f"{BUDGETS.replace('%', '%%')} (default: all)",
    )
    add("--selection", metavar="FILE", help="a saved selection, in place of the budgets")
    add("--seed", type=int, default=0, help="fixes the selection and the order (default: 0)")
    add("--batch-size", type=int, default=100, metavar="N", help="labeled rows in a step")
    add("--unlabeled-batch-size", type=int, metavar="N", help="rows of the pool in a step")
    add("--steps-per-epoch", type=int, metavar="N", help="make an epoch this long")
    add("--drop-last", action="store_true", help="leave out an epoch's short last batch")
    add("--world-size", type=int, default=1, metavar="N", help="ranks that share a batch")
    add("--duplicates", action="store_true", help="look for evaluated rows that training has too")
    add("--json", action="store_true", help="print the report as JSON")
    add("--picture", metavar="FILE.png", help="draw the labeled rows beside a batch of the pool")
    add_selection_options(parser)


def run(arguments: argparse.Namespace) -> None:
    with in_option_words():
        data = _experiment(arguments)
    report, batch = data.report(duplicates=arguments.duplicates), data.train.batch_at(0)
    if arguments.picture:
        from streams.report.picture import draw

        draw(data, batch, arguments.picture)
    if arguments.json:
        print(json.dumps(report.to_dict(), indent=2))
        return
    rows = [
        [key, str((len(array), *Spec.of(array).shape)), str(Spec.of(array).dtype)]
        for key, array in batch.items()
    ]
    print(report, "\nFirst batch", *(f"  {line}" for line in Table("", rows).lines()), sep="\n")
    if arguments.picture:
        print(f"\nDrew {printable(arguments.picture)}")


def _experiment(arguments: argparse.Namespace) -> SemiSupervised:
    given, reading = dataset_of(arguments), file_options(arguments)
    choosing = selection_options(arguments)
    if "labeled" in arguments:
        choosing["labeled"] = arguments.labeled
    dataset, selection = open_dataset(given, **reading), arguments.selection
    if selection is None:
        choosing.setdefault("labeled", None)
        selection = select(dataset, seed=arguments.seed, **choosing)
    elif choosing:
        raise ValueError(
            f"--selection already says which rows play which part, so "
            f"--{next(iter(choosing)).replace('_', '-')} would be ignored. Pass one or the other."
        )
    else:
        selection = Selection.load(selection)
    splits = set(available_splits(given, **reading)) & {"valid", "test"}
    if len(selection.valid) or choosing.get("valid") is not None:
        splits.discard("valid")
    own: dict[str, Any] = {split: open_dataset(given, split, **reading) for split in splits}
    data = semi_supervised(
        dataset,
        selection=selection,
        seed=arguments.seed,
        batch_size=arguments.batch_size,
        unlabeled_batch_size=arguments.unlabeled_batch_size,
        steps_per_epoch=arguments.steps_per_epoch,
        drop_last=arguments.drop_last,
        world_size=arguments.world_size,
        **own,
    )
    first, *others = arguments.dataset
    data.name = first + (f" and {len(others):,} more" if others else "")
    return data
