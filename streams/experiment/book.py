"""`LabelBook`: labels and guesses by the row's name, apart from the data, in versions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from streams.compat import Recipe
from streams.datasets.matching import codes_in, matched
from streams.errors import listed, many, plainly, real_number, warn, whole_number
from streams.experiment import sheets
from streams.files import PathLike
from streams.formats.answers import write_sheet
from streams.labels import entries
from streams.labels.entries import HOLDS, Answer, checked_classes, checked_names, items_of
from streams.labels.guesses import newest_guesses
from streams.labels.ledger import REVEALED, Change, Guessed, Ledger, Page
from streams.labels.naming import POOL, RowFinder, meet, note_ids, with_names
from streams.labels.view import Book, BookView
from streams.opening import Openable, open_dataset
from streams.selection.quotas import Budget, checked_budget

Declaration = tuple[str | None, Sequence[str]]  # What a book holds, and some of its classes.


class LabelBook(Recipe, Book):
    """Labels and guesses by the row's name, in one SQLite file, which is made if there is none.

    Every change is stored whole or not at all, and makes a new version. No version is forgotten.
    Any number of processes may change the book, while others train on it.

    Args:
        path: The file.
        classes: The names of some classes, ahead of their first label.
        holds: What the labels are. By default the first ones tell: floats are numbers.
        seed: For a new book, fixes which names `valid=` holds out. By default 0.
    """

    @plainly()
    def __init__(
        self,
        path: PathLike,
        *,
        classes: Iterable[Any] | None = None,
        holds: Literal["classes", "numbers", "text"] | None = None,
        seed: int | None = None,
    ) -> None:
        kind, declared = _declaration(holds, classes)
        if seed is not None and whole_number("seed", seed) >> 32:
            raise ValueError(f"seed={seed} is too large. Pass a seed below 2**32.")
        self._remake(path=Path(os.path.abspath(os.path.expanduser(path))))
        self._ledger.begin(int(seed or 0))
        page = self._ledger.page()
        if seed not in (None, page.seed):
            raise ValueError(
                f"{self.path} was made with seed={page.seed}, and another would move labels "
                "between training and validation. Leave seed= out, or begin a new book."
            )
        if kind not in (None, page.holds) or not set(declared) <= set(page.classes):
            with self._ledger.changing() as change:
                _hold(change, kind, declared)

    @property
    def version(self) -> int:
        """The number of the newest version. That of an empty book is 0."""
        return self._ledger.page().version

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the book's classes, as they came."""
        page = self._ledger.page()
        return page.classes if page.holds == "classes" else ()

    @plainly()
    def labels(self, version: int | None = None) -> dict[str, Any]:
        """The label of each name, as they came: text, a float, or `None` for a revealed one."""
        page = self._page(version)
        read = float if page.holds == "numbers" else str
        labels = self._ledger.labels(page.version).items()
        return {name: None if label == REVEALED else read(label) for name, label in labels}

    @plainly()
    def at(
        self,
        version: int | None = None,
        *,
        base: Budget | None = None,
        promote: float | None = None,
    ) -> BookView:
        """Return a fixed view for `labeled=`, where the book itself means `book.at()`.

        Args:
            version: By default the newest.
            base: A budget of the file's own labels that count too: all by default, or 0 for none.
            promote: Rows whose best guess reaches this probability are labeled rows too.
        """
        if promote is not None and not (promote := real_number("promote", promote, 0, 1)):
            raise ValueError("promote=0 would label rows that have no guess. Pass more than 0.")
        return BookView(
            self.path, self._page(version).version, checked_budget("base", base), promote
        )

    @plainly()
    def add(self, names: Any, targets: Any = None) -> int:
        """Label rows, in place of any labels that they had. Return the book's version.

        Empty answers are passed over. If any answer is refused, none is added. A sheet draws a
        warning if it brings a new class, or overrides a label that is newer than itself.

        Args:
            names: The rows' names, or numbers where they have none. Or `{name: label}`. Or the
                path of a CSV file or a workbook with the columns `name` and `label`.
            targets: The name of each one's class, or its number or text. `None` reveals the labels
                in the dataset's own file, which simulates a person.
        """
        if isinstance(names, Mapping) and targets is None:
            names, targets = list(names), list(names.values())
        if isinstance(names, str | os.PathLike) and targets is None:
            return self._add_sheet(names)
        container, names = names, checked_names(given := items_of(names, "names"))
        entries.check_paired(container, names, targets, "targets")
        if targets is None:
            with self._ledger.changing() as change:
                _label(change, dict.fromkeys(names, REVEALED), "revealed")
            version = change.outcome
        else:
            answers, are_floats = entries.checked_answers(names, targets)
            version = self._add([one for one in answers if one.label], None, are_floats)
        note_ids(self._ledger, given)
        return version

    @plainly()
    def remove(self, names: Any = (), *, classes: Iterable[Any] = ()) -> int:
        """Take the labels of `names` away, and `classes` with none left. Return the version."""
        names, classes = checked_names(names), checked_classes(classes)
        with self._ledger.changing() as change:
            if unknown := set(names) - set(change.labels_of(names)):
                raise ValueError(
                    f"The book has never had a label for {listed(sorted(unknown), 5)}, so nothing "
                    "was removed. Check the names. To take a guess back, guess zeros."
                )
            _label(change, dict.fromkeys(names), "removed")
            in_use = set(change.labels().values()) if classes else set()
            if wrong := [c for c in classes if c in in_use or c not in change.before.classes]:
                cause = "still has labels" if wrong[0] in in_use else "is not in the book"
                raise ValueError(
                    f"The class {wrong[0]!r} {cause}, so nothing was removed. The book's classes "
                    f"are {listed(change.before.classes)}, and one can go once no row has it."
                )
            change.drop(classes)
            change.described += [f"removed the classes {listed(classes, 5)}"] * bool(classes)
        return change.outcome

    @plainly()
    def guess(self, names: Any, probabilities: Any, *, classes: Iterable[Any]) -> int:
        """Store a model's guesses, in place of the rows' earlier ones. Return the book's version.

        A guess never replaces a label. Each call waits for the disk, so pass thousands at once.

        Args:
            names: The rows' names, or numbers where they have none.
            probabilities: A row for each name that adds up to 1. Zeros take a guess back.
            classes: The name of each column's class, as `data.classes` gives them. A frame whose
                columns are called so may have them in any order.
        """
        container, names, classes = names, checked_names(names), checked_classes(classes)
        entries.check_paired(container, names, probabilities, "probabilities")
        table = entries.checked_probabilities(probabilities, names, classes)
        with self._ledger.changing() as change:
            if names and classes:
                known = matched(classes, change.before.classes)
                columns = tuple(known.get(name, name) for name in classes)
                _hold(change, change.holds or "classes", columns)
                change.guess(Guessed(names, columns, table))
                change.described.append(f"guessed {many(len(names), 'row')}")
        return change.outcome

    @plainly()
    def ask(self, names: Any, path: PathLike, *, show: Openable | None = None) -> None:
        """Write a CSV file with the columns `name` and `label`, for a person to fill in.

        A file at `path` is replaced only if the book has all its answers.

        Args:
            names: The rows to ask about.
            path: The file, which `add` reads back.
            show: Their dataset. A page of the same name, with `.html`, then shows each row,
                and the book remembers whether they go by name or by number.
        """
        sheets.check_replaceable(self._ledger, path)
        names = list(dict.fromkeys(checked_names(given := items_of(names, "names"))))
        page = Path(path).expanduser().with_suffix(".html")
        if show is not None:
            self._show(names, show, page)
        elif _is_page(page):  # Its lines would be those of other rows.
            page.unlink()
        self._write(path, dict.fromkeys(names, ""), self.version)
        if show is None:
            note_ids(self._ledger, given)

    @plainly()
    def export(self, path: PathLike, version: int | None = None, *, guesses: bool = False) -> None:
        """Write the labels of a version as CSV, or its `guesses`, with a column for each class."""
        page = self._page(version)
        sheets.check_replaceable(self._ledger, path)
        if not guesses:
            return self._write(path, self.labels(page.version), page.version)
        lines = (
            [name, page.classes[row.argmax()], *row]
            for part in newest_guesses(self._ledger, page)
            for name, row in zip(part.names, part.probabilities, strict=True)
        )
        return write_sheet(path, ["name", "guess", *(f"p({c})" for c in page.classes)], lines)

    def __repr__(self) -> str:
        return f"LabelBook({str(self.path)!r})"

    def _arguments(self) -> dict[str, Any]:
        return {"path": self.path}

    def _remake(self, **arguments: Any) -> None:
        self.path: Path = arguments["path"]
        self._ledger = Ledger(self.path)

    def _page(self, version: int | None) -> Page:
        return self._ledger.page(None if version is None else whole_number("version", version))

    def _add_sheet(self, sheet: PathLike, declaration: Declaration = (None, ())) -> int:
        answers = sheets.answers_in(self._ledger, sheet, *declaration)
        sheets.refuse_altered(self._ledger, sheet, answers)
        return self._add(answers, sheet, declaration=declaration)

    def _add(
        self,
        answers: list[Answer],
        sheet: PathLike | None,
        are_floats: bool = False,
        declaration: Declaration = (None, ()),
    ) -> int:
        doubts: list[str] = []
        with self._ledger.changing() as change:
            if declaration[0]:
                _hold(change, *declaration)
            if answers:
                given, title = [answer.label for answer in answers], str(sheet or "add()")
                change.holds = change.holds or entries.likely_holds(given, are_floats)
                labels = entries.settled(answers, change.holds, change.before.classes, title)
                if sheet is not None:
                    doubts += sheets.doubts_of(change, sheet, labels)
                    change.note_sheet(sheets.title_of(sheet), labels)
                _label(change, labels, "labeled")
                if change.holds == "classes":
                    _hold(change, "classes", labels.values())
        for doubt in doubts:
            warn(doubt)
        return change.outcome

    def _write(self, path: PathLike, labels: Mapping[str, Any], version: int) -> None:
        rows = ([name, "" if label is None else label] for name, label in labels.items())
        write_sheet(path, ["name", "label"], rows)
        self._ledger.note_sheet(sheets.title_of(path), labels, version)

    def _show(self, names: list[str], show: Openable, path: Path) -> None:
        """Write the page of some rows of `show`, which the book thereby meets."""
        from streams.report.page import MOST_ROWS, write_page

        if path.exists() and not _is_page(path):
            raise FileExistsError(
                f"{path} exists, and is no page of rows to label. Move it, or give the sheet "
                "another name."
            )
        if len(names) > MOST_ROWS:
            raise ValueError(
                f"A page shows at most {MOST_ROWS:,} rows, and {len(names):,} are asked about. Ask "
                "in several files, or leave show= out."
            )
        dataset = with_names(open_dataset(show), POOL * all(n.startswith(POOL) for n in names))
        rows = RowFinder([dataset]).find(names)
        if len(missing := np.flatnonzero(rows < 0)):
            raise ValueError(
                f"show= has no row named {names[missing[0]]!r} ({len(missing):,} in all). Its rows "
                f"are {listed(dataset.names or (), 3)}. Pass the dataset that has the names."
            )
        meet(self._ledger, dataset)
        own = codes_in(dataset.spec["targets"]) if "targets" in dataset.spec else {}
        classes = list(dict.fromkeys([*own, *self.classes]))
        write_page(path, dataset, rows, names, classes)


@plainly()
def declare_and_add(
    book: LabelBook, sheet: PathLike, holds: str | None, classes: Iterable[Any] | None
) -> int:
    """Declare as `LabelBook` does and add a sheet, in one change. Return the book's version."""
    return book._add_sheet(sheet, _declaration(holds, classes))


def _declaration(holds: str | None, classes: Iterable[Any] | None) -> Declaration:
    declared = [] if classes is None else checked_classes(classes)
    if holds not in (None, *HOLDS) or (declared and holds not in (None, "classes")):
        raise ValueError(
            f"holds={holds!r} doesn't fit. Choose from {listed(HOLDS[: 1 if declared else 3])}."
        )
    return "classes" if declared else holds, declared


def _is_page(path: Path) -> bool:
    """Whether `ask` wrote the file at `path`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<title>Rows to label</title>" in file.read(1000)


def _label(change: Change, labels: Mapping[str, str | None], verb: str) -> None:
    """Store those `labels` that are new."""
    before = {name: label for name, (label, _) in change.labels_of(labels).items()}
    new = {name: label for name, label in labels.items() if before.get(name) != label}
    changed = sum(None not in (before.get(name), label) for name, label in new.items())
    change.label(new)
    change.described += [f"{verb} {many(len(new) - changed, 'row')}"] * (len(new) > changed)
    change.described += [f"{many(changed, 'label')} changed"] * bool(changed)


def _hold(change: Change, holds: str | None, classes: Iterable[str]) -> None:
    """Say what the book holds from now on, and declare `classes`."""
    if change.before.holds not in (None, holds) or change.holds != holds:
        labels = change.labels()
        if holds == "numbers":
            answers = (
                Answer(name, label, f"for {name!r}") for name, label in labels.items() if label
            )
            entries.settled(answers, holds, (), "The book")
        elif holds == "classes":
            classes = [*filter(None, labels.values()), *classes]
        change.holds = holds
        change.described.append(f"holds {holds}")
    if new := change.declare(classes):
        change.described.append(f"new class{'es' * (len(new) > 1)} {listed(new, 5)}")
    # The rest of this change builds on the declaration.
    change.before = change.before._replace(holds=holds, classes=(*change.before.classes, *new))
