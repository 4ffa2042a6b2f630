"""`streams select`: choose labeled rows, for one budget and seed or a grid, and save the choice."""

import argparse
import itertools
import re
from pathlib import Path

from streams.cli.file_options import add_files, sources_of, stem_of, store_of
from streams.cli.selection_options import (
    BUDGETS,
    add_selection_options,
    budget_or_list,
    selection_options,
)
from streams.datasets import Dataset
from streams.errors import printable
from streams.labels.classes import Classes
from streams.opening import open_split
from streams.report.render import class_table
from streams.selection import Selection, select
from streams.selection.quotas import Budget


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "DATASET")
    add = parser.add_argument
    add(
        "--labeled",
        type=budget_or_list,
        nargs="+",
        required=True,
        metavar="BUDGET",
        help=f"one or several of: {BUDGETS.replace('%', '%%')}; or a file that lists rows",
    )
    add("--seed", "--seeds", type=int, nargs="+", default=[0], help="one or several (default: 0)")
    add("--split", default="train", help="the split to choose from (default: train)")
    add(
        "--output",
        metavar="PATH",
        help="a .json file, a folder, or a pattern with {labeled} and {seed} (default: here)",
    )
    add("--force", action="store_true", help="replace a file that holds something else")
    add_selection_options(parser)


def run(arguments: argparse.Namespace) -> None:
    with store_of(arguments) as store:
        dataset = open_split(store, arguments.split, sources_of(arguments))
    # The whole grid is chosen first, so that a refusal leaves none of it behind.
    chosen: dict[Path, Selection] = {}
    for labeled, seed in itertools.product(arguments.labeled, arguments.seed):
        path = _path(arguments, labeled, seed)
        selection = select(dataset, labeled=labeled, seed=seed, **selection_options(arguments))
        if chosen.setdefault(path, selection) != selection:
            raise ValueError(
                f"Several selections would be written to {path}. Give --output a folder, or "
                "a pattern such as 'labels-{labeled}-{seed}.json'."
            )
        if path.exists() and not arguments.force and not _holds(path, selection):
            raise FileExistsError(
                f"{path} exists, and holds something else. Choose another --output, or "
                "replace it with --force."
            )
    for path, selection in chosen.items():
        selection.save(path)
    for number, (path, selection) in enumerate(chosen.items()):
        print("\n" * bool(number) + printable(f"{path}: {_summary(selection)}"))
        for line in _class_lines(selection, dataset):
            print(f"  {line}")


def _path(arguments: argparse.Namespace, labeled: Budget | Path | None, seed: int) -> Path:
    word = labeled.stem if isinstance(labeled, Path) else str(labeled or "all")
    word = re.sub(r"[^\w.]+", "_", word).strip("_")[:100]
    output = arguments.output or "."
    filled = output.replace("{labeled}", word).replace("{seed}", str(seed))
    path = Path(filled).expanduser()
    if path.is_dir() or filled.endswith("/") or not path.suffix:
        return path / f"{stem_of(arguments.files[0])}-{word}-seed{seed}.json"
    return path


def _holds(path: Path, selection: Selection) -> bool:
    try:
        return Selection.load(path) == selection
    except ValueError:
        return False


def _summary(selection: Selection) -> str:
    parts, names = [], {"labeled": "labeled", "pool": "in the pool", "valid": "held out"}
    for part, name in (names | ({"test": "to test on"} if len(selection.test) else {})).items():
        groups = selection.groups.get(part)
        within = f" (groups: {groups:,})" if groups else ""
        parts.append(f"{len(getattr(selection, part)):,} {name}{within}")
    return f"{', '.join(parts)}; fingerprint {selection.fingerprint}"


def _class_lines(selection: Selection, dataset: Dataset) -> list[str]:
    labels = selection.labels(dataset)
    if labels.indices is None:
        return []
    rows = {part: getattr(selection, part) for part in ("labeled", "pool", "valid", "test")}
    rows = {part: numbers for part, numbers in rows.items() if len(numbers)}
    counts = {"train": labels.counts(), **{part: labels.counts(rows[part]) for part in rows}}
    classes = Classes.of(labels.classes, labels.names)
    entries = [
        {"value": value, "name": name, **{part: counts[part][index] for part in counts}}
        for index, (value, name) in enumerate(zip(classes.values, classes.names, strict=True))
    ]
    totals = {"train": len(labels), **{part: len(rows[part]) for part in rows}}
    return list(class_table(entries, totals, most=len(entries)).lines())
