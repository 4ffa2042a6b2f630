"""`streams labels`: show a label book, add to it, ask for labels, and export a version."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from streams.cli.file_options import add_options, sources_of, store_of
from streams.datasets import Dataset
from streams.errors import NeedsOption, many, printable, whole_number
from streams.experiment.book import LabelBook, declare_and_add
from streams.formats.text import read_bytes, read_text
from streams.labels.coding import is_whole
from streams.labels.entries import HOLDS, tidied
from streams.labels.guesses import newest_guesses
from streams.labels.ledger import REVEALED, Ledger
from streams.labels.naming import with_names
from streams.labels.reading import Reading, read_labels
from streams.opening import open_split
from streams.report.render import Grid
from streams.seeding import make_key
from streams.selection.found import doubt_folders

_VERSIONS_SHOWN = 10
_CLASSES_SHOWN = 50
_NAMES = "If a column has ids, pass it as --names, so that labels outlive any order."


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(work: object, name: str, summary: str) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=summary, description=summary.capitalize() + ".")
        own.add_argument("book", metavar="BOOK", help="the label book, such as labels.sqlite")
        own.set_defaults(work=work)
        return own

    add = action(_show, "show", "count labels and guesses by class, and list versions").add_argument
    add("--version", type=int, metavar="N", help="default: the newest")
    add("--history", action="store_true", help=f"list all versions, not {_VERSIONS_SHOWN}")

    add = action(_add, "add", "add a sheet of answers, all or none").add_argument
    add("answers", metavar="FILE", help="a CSV file or a workbook, with the columns name and label")
    add("--classes", type=lambda text: text.split(","), metavar="A,B", help="declare these first")
    add("--holds", choices=HOLDS, help="what the labels are (default: as the first ones tell)")

    ask = action(_ask, "ask", "write a sheet of rows to label, the least sure first")
    add = ask.add_argument
    add("output", metavar="FILE.csv", help="the sheet to write")
    add("--count", type=int, metavar="N", help="how many rows (default: 100, or all of --list)")
    add("--list", metavar="FILE", help="ask about these names, one to a line")
    add("--data", dest="files", nargs="+", metavar="DATASET", help="the rows; adds a page of them")
    add("--split", default="train", help="the split of --data (default: train)")
    add("--seed", type=int, default=0, help="orders the rows that have no guess (default: 0)")
    add_options(ask)

    add = action(_export, "export", "write a version as CSV").add_argument
    add("output", metavar="FILE.csv", help="the file to write")
    add("--version", type=int, metavar="N", help="default: the newest")
    add("--guesses", action="store_true", help="the guesses, in place of the labels")


def run(arguments: argparse.Namespace) -> None:
    arguments.work(arguments)


def _existing(path: str) -> LabelBook:
    Ledger(Path(path).expanduser().absolute()).page()  # A mistyped path is to make no new book.
    return LabelBook(path)


def _show(arguments: argparse.Namespace) -> None:
    view = _existing(arguments.book).at(arguments.version)
    ledger = Ledger(view.path)
    page, labels = ledger.page(view.version), Counter(ledger.labels(view.version).values())
    guesses = Counter[str]()
    for part in newest_guesses(ledger, page):
        guesses.update(page.classes[best] for best in part.probabilities.argmax(axis=1).tolist())
    totals = f"{many(labels.total(), 'label')} and {guesses.total():,} guessed"
    print(printable(f"{arguments.book}, version {page.version}: {totals}"))
    if page.holds == "classes" or labels[REVEALED]:
        names = page.classes if page.holds == "classes" else ()
        rows = [[name, f"{labels[name]:,}", f"{guesses[name]:,}"] for name in names]
        if more := rows[_CLASSES_SHOWN:]:
            rows[_CLASSES_SHOWN:] = [[f"({len(more):,} more)", "", ""]]
        rows += [["(revealed)", f"{labels[REVEALED]:,}", ""]] * bool(labels[REVEALED])
        _print(Grid("Classes", [["class", "labels", "guesses"], *rows], counts=True))
    history = ledger.history(page.version)[0 if arguments.history else -_VERSIONS_SHOWN :]
    _print(Grid("Versions", [[str(n), f"{time} UTC", change] for n, time, change in history]))


def _add(arguments: argparse.Namespace) -> None:
    read_bytes(arguments.answers, "a sheet of labels")  # A mistyped one is to make no book.
    book = LabelBook(arguments.book)
    before = book.version
    version = declare_and_add(book, Path(arguments.answers), arguments.holds, arguments.classes)
    change = "no new answer" if version == before else Ledger(book.path).history(version)[-1][2]
    print(printable(f"{arguments.book}, version {version}: {change}"))


def _ask(arguments: argparse.Namespace) -> None:
    dataset, count = _data(arguments) if arguments.files else None, arguments.count
    is_enough = dataset is not None or arguments.list
    book = LabelBook(arguments.book) if is_enough else _existing(arguments.book)
    if arguments.list:
        lines = filter(None, tidied(read_text(arguments.list, "a list of names").splitlines()))
        names: list[Any] = [int(line) if is_whole(line) else line for line in lines]
    else:
        names, count = _unlabeled(book, dataset, arguments.seed), 100 if count is None else count
    names = names[: count and whole_number("--count", count, 1)]
    if not names and dataset is not None and "targets" in dataset.spec and not arguments.list:
        raise ValueError(
            "There is no row to ask about: each has a label in the book, or in the data's "
            f"'targets' ({dataset.storage('targets')}). If those are no labels, leave them out "
            "with --source features."
        )
    if not names:
        raise ValueError(
            "There is no row to ask about: none has a guess and no label. Pass --data with rows "
            "that have no label, or --list with names."
        )
    book.ask(names, arguments.output, show=dataset)
    page = f", and {Path(arguments.output).with_suffix('.html')}" * (dataset is not None)
    print(printable(f"Wrote {arguments.output} with {many(len(set(names)), 'row')}{page}"))
    if dataset is not None and dataset.names is None:
        print(f"The rows go by number, so they must keep their order. {_NAMES}")


def _data(arguments: argparse.Namespace) -> Dataset:
    with store_of(arguments) as store:
        try:
            return open_split(store, arguments.split, sources_of(arguments))
        except NeedsOption as error:
            if arguments.names:
                raise
            raise NeedsOption(*error.words, f" {_NAMES}", example=error.example) from None


def _unlabeled(book: LabelBook, dataset: Dataset | None, seed: int) -> list[str]:
    """The names that the book has no label for: the least sure first, then those with no guess."""
    ledger, sureness = Ledger(book.path), dict[str, float]()
    page = ledger.page()
    for names, _, probabilities in newest_guesses(ledger, page):
        sureness.update(zip(names, probabilities.max(axis=1).tolist(), strict=True))
    candidates, labeled = list(sureness), ledger.labels(page.version)
    if dataset is not None:
        known = np.zeros(len(dataset), bool)
        if "targets" in dataset.spec:
            known = read_labels(dataset, Reading())[0].known
        doubt_folders(dataset, page.classes, labeled.values())
        own = tidied(with_names(dataset).names or ())
        candidates = [n for n, has in zip(own, known, strict=True) if not has or n in sureness]
    return sorted(
        (name for name in candidates if name not in labeled),
        key=lambda name: (sureness.get(name, 2), make_key(seed, name)),
    )


def _export(arguments: argparse.Namespace) -> None:
    book = _existing(arguments.book)
    version = book.at(arguments.version).version
    book.export(arguments.output, version, guesses=arguments.guesses)
    print(printable(f"Wrote {arguments.output} from version {version}"))


def _print(grid: Grid) -> None:
    print("", grid.title, *(f"  {line}" for line in grid.lines()), sep="\n")
