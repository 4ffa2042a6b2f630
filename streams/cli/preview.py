"""`streams preview`: the report, the first batch's keys and shapes, and a picture of the rows."""

import argparse
import json
import runpy
from typing import Any

from streams.cli.file_options import add_files, located, sources_of, store_of
from streams.cli.selection_options import (
    BUDGETS,
    add_selection_options,
    budget_or_list,
    selection_options,
)
from streams.errors import printable
from streams.experiment import SemiSupervised, semi_supervised
from streams.formats.remote import is_address
from streams.formats.store import Store
from streams.opening import open_split
from streams.report.render import Grid
from streams.selection import select
from streams.spec import Spec

_FRONT_DOOR = {"labeled", "unlabeled", "valid", "test"}
_TRANSFORMS = ("transform", "augment", "views", "labeled_views", "eval_transform", "finish")


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "DATASET")
    add = parser.add_argument
    add(
        "--labeled",
        type=budget_or_list,
        default=argparse.SUPPRESS,
        metavar="BUDGET",
        help=f"{BUDGETS.replace('%', '%%')}; or a file that lists rows (default: all)",
    )
    add("--selection", metavar="FILE", help="a saved selection, in place of the budgets")
    add("--seed", type=int, default=0, help="fixes the selection and the order (default: 0)")
    add("--batch-size", type=int, default=100, metavar="N", help="labeled rows in a step")
    add("--unlabeled-batch-size", type=int, metavar="N", help="rows of the pool in a step")
    add("--steps-per-epoch", type=int, metavar="N", help="make an epoch this long")
    add(
        "--drop-last",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="leave out an epoch's short last batch",
    )
    add("--world-size", type=int, default=1, metavar="N", help="ranks that share a batch")
    add("--duplicates", action="store_true", help="look for evaluated rows that training has too")
    add("--json", action="store_true", help="print the report as JSON")
    add(
        "--transforms",
        metavar="FILE.py",
        help=f"run this file, and take any of these that it sets: {', '.join(_TRANSFORMS)}",
    )
    add(
        "--picture",
        metavar="FILE.png",
        help="draw the labeled rows beside a batch of the pool; with --transforms or boxes, each "
        "view of a few rows",
    )
    add_selection_options(parser, or_data=True)


def run(arguments: argparse.Namespace) -> None:
    with store_of(arguments) as store:
        data = _experiment(store, arguments)
    report, batch = data.report(duplicates=arguments.duplicates), data.train.batch_at(0)
    if arguments.picture:
        from streams.report.picture import draw
        from streams.report.views_picture import draw_views

        if arguments.transforms or any(row.kind == "boxes" for row in data.dataset.spec.values()):
            draw_views(data, arguments.picture)
        else:
            draw(data.dataset, data.selection, batch, arguments.picture)
    if arguments.json:
        print(json.dumps(report.to_dict(), indent=2))
        return
    rows = [
        [key, str((len(array), *Spec.of(array).shape)), str(Spec.of(array).dtype)]
        for key, array in batch.items()
    ]
    print(report, "\nFirst batch", *(f"  {line}" for line in Grid("", rows).lines()), sep="\n")
    if arguments.picture:
        print(f"\nDrew {printable(arguments.picture)}")


def _transforms(path: str) -> dict[str, Any]:
    names = runpy.run_path(path)
    if not (found := {name: names[name] for name in _TRANSFORMS if name in names}):
        raise ValueError(
            f"{path} sets none of {', '.join(_TRANSFORMS)}. Give one of them a value at the top "
            "level, as in: views = {'weak': T.Flip()}"
        )
    return found


def _experiment(store: Store, arguments: argparse.Namespace) -> SemiSupervised:
    sources, choosing = sources_of(arguments), selection_options(arguments)
    if "labeled" in arguments:
        choosing["labeled"] = arguments.labeled
    others = {
        name: located(given, arguments) if is_address(given) else given
        for name in ("unlabeled", "valid", "test")
        if isinstance(given := getattr(arguments, name, None), str)
    }
    choosing = {name: value for name, value in choosing.items() if name not in others}
    if arguments.selection is not None:
        if choosing:
            raise ValueError(
                f"--selection already says which rows play which part, so --"
                f"{next(iter(choosing)).replace('_', '-')} would be ignored. Pass one or the other."
            )
        choosing = {"selection": arguments.selection}
    elif choosing.keys() - _FRONT_DOOR:
        dataset, choosing = open_split(store, "train", sources), {"labeled": None, **choosing}
        choosing = {"selection": select(dataset, seed=arguments.seed, **choosing)}
    data: dict[str, Any] = {"dataset": store, "sources": sources, **others}
    return semi_supervised(
        **data,
        **choosing,
        **(_transforms(arguments.transforms) if arguments.transforms else {}),
        seed=arguments.seed,
        batch_size=arguments.batch_size,
        unlabeled_batch_size=arguments.unlabeled_batch_size,
        steps_per_epoch=arguments.steps_per_epoch,
        drop_last=arguments.drop_last,
        world_size=arguments.world_size,
    )
