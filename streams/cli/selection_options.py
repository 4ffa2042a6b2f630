"""The options with which commands choose rows."""

import argparse
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from streams.builders import NAMES
from streams.formats.remote import is_address
from streams.selection import long_tailed, per_class
from streams.selection.order import PROTOCOLS
from streams.selection.quotas import Budget

BUDGETS = "100, 0.1, 10%, all, per_class:4, long_tailed:1500:100 or cat=5,dog=3"

_OPTIONS = (
    *("unlabeled", "valid", "test", "valid_unlabeled", "protocol", "pool_has_labeled", "stratify"),
    *("shares", "groups", "label_by", "no_label", "short", "classes", "mismatch"),
)


def add_selection_options(parser: argparse.ArgumentParser, *, or_data: bool = False) -> None:
    """Add the options of `select` but for the labeled budget and the seed.

    With `or_data`, `--unlabeled`, `--valid` and `--test` also take a dataset, given as text.
    """
    group = parser.add_argument_group("choosing rows", argument_default=argparse.SUPPRESS)
    add = group.add_argument
    for flag, parse, meaning in (
        ("--unlabeled", budget, "the pool (default: all rows)"),
        ("--valid", _held_out, "rows with a label to hold out, or groups:A,B"),
        ("--test", _held_out, "rows with a label to test on, or groups:A,B"),
    ):
        if or_data:
            add(flag, type=_or_data(parse), metavar="BUDGET|DATASET", help=f"{meaning}, or a file")
        else:
            add(flag, type=parse, metavar="BUDGET", help=meaning)
    add("--valid-unlabeled", type=_held_out, metavar="SHARE", help="rows without one to hold out")
    add("--protocol", choices=PROTOCOLS, help="whose order to follow (default: ladder)")
    add(
        "--pool-has-labeled",
        action=argparse.BooleanOptionalAction,
        help="whether the labeled rows are in the pool too, as they are by default",
    )
    add(
        "--stratify",
        type=_stratify,
        metavar="BY",
        help="class, multilabel, quantile, none, a source, or a column as targets:0",
    )
    add("--shares", choices=("balanced", "proportional"), help="how classes split a count")
    add("--groups", metavar="SOURCE", help="keep each group together, and count in groups")
    add("--label-by", choices=("group", "row"), help="what --labeled counts, with --groups")
    add(
        "--no-label",
        type=_marker,
        action="append",
        metavar="VALUE",
        help="what marks a row without a label in place of -1, or none",
    )
    add(
        "--short", choices=("refuse", "take_all"), help="what to do about a class that is too small"
    )
    add("--classes", type=_names, metavar="A,B", help="the only classes that get labels")
    add("--mismatch", type=float, metavar="SHARE", help="the pool's share from the other classes")


def selection_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, as keywords for `select`."""
    options = {name: getattr(arguments, name) for name in _OPTIONS if name in arguments}
    for name in ("valid", "test"):
        if isinstance(options.get(name), list) and "groups" not in options:
            raise ValueError(f"--{name} lists groups. Name the source that has them with --groups.")
    return options


def budget_or_list(text: str) -> Budget | Path | None:
    """Parse `--labeled`: a budget, or the path of a published list."""
    parsed: Budget | str | None = _or_data(budget, names=())(text)
    return Path(parsed).expanduser() if isinstance(parsed, str) else parsed


def budget(text: str) -> Budget | None:
    """Parse a budget as people type it."""
    words = re.split(r"[:,(]", text.strip().lower().replace("-", "_").rstrip(")"))
    try:
        match words:
            case ["all" | "none"]:
                return None
            case ["per_class", count]:
                return per_class(int(count))
            case ["long_tailed", head, ratio, *rest] if rest in ([], ["reverse"]):
                return long_tailed(int(head), float(ratio), reverse=bool(rest))
        if "=" in text:
            pairs = [pair.rpartition("=") for pair in text.split(",")]
            counts = {name.strip(): int(count) for name, _, count in pairs}
            if len(counts) < len(pairs):
                raise ValueError("a class is named twice")
            return counts
        if text.endswith("%"):
            share = float(f"{text[:-1].strip()}e-2")
            return None if share == 1 else share
        return int(text) if re.fullmatch(r"\s*[+-]?[\d_]+\s*", text) else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a budget like {BUDGETS}") from None


def _held_out(text: str) -> Budget | list[str] | None:
    if text.lower().startswith("groups:"):
        return _names(text.partition(":")[2])
    if (parsed := budget(text)) is None and text.strip().lower() != "none":
        raise argparse.ArgumentTypeError(f"{text!r} is every row. Hold out fewer, such as 20%")
    return parsed


def _or_data(parse: Callable[[str], Any], names: Collection[str] = NAMES) -> Callable[[str], Any]:
    def either(text: str) -> Any:
        try:
            return parse(text)
        except argparse.ArgumentTypeError as error:
            if text in names or is_address(text) or os.path.exists(os.path.expanduser(text)):
                return text
            raise argparse.ArgumentTypeError(f"{error}; and there is no such file") from None

    return either


def _stratify(text: str) -> Any:
    source, _, column = text.rpartition(":")
    if source and column.isdecimal():
        return source, int(column)
    return None if text.lower() == "none" else text


def _marker(text: str) -> float | str | None:
    if re.fullmatch(r"[+-]?\d+(\.\d*)?", text):
        return float(text) if "." in text else int(text)
    return None if text == "none" else text


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
