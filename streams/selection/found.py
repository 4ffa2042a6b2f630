"""One version of a label book, found among the rows of some data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from streams.datasets import Dataset
from streams.datasets.matching import matched
from streams.datasets.windows import PARENT, windows_behind
from streams.errors import listed, many, warn
from streams.formats.folders.store import FolderClasses
from streams.formats.opened import is_named_on_request
from streams.labels.classes import Labels
from streams.labels.coding import ClassForm, Form, form_for, refuse_guesses
from streams.labels.entries import number_in, spelling, tidied
from streams.labels.guesses import GuessTable
from streams.labels.ledger import REVEALED, Ledger
from streams.labels.naming import POOL, ByNumber, RowFinder, meet, meet_places, roughly, with_names
from streams.labels.reading import Reading, read_labels, row_shape
from streams.labels.values import column_blocks, marked
from streams.labels.view import BookView
from streams.selection.stratify import Stratify
from streams.spec import Array, Rows

BY_NUMBER = (
    "The label book's numbers count in the first dataset, and the pool is a second one. If these "
    "are the pool's row numbers, as in_order() gives them, they stand for unrelated rows. Name the "
    "pool's rows with data.pool_dataset.names[rows]."
)


def doubt_folders(dataset: Dataset, classes: Sequence[str], labels: Iterable[str]) -> None:
    """Warn where folders give classes, and a book with `labels` has several other `classes`."""
    columns = dataset.stored_column("targets").innermost() if "targets" in dataset.spec else ()
    if not any(isinstance(column, FolderClasses) for column in columns):
        return
    folders, given = dataset.spec["targets"].class_names, set(labels) - {REVEALED}
    found = matched(classes, folders)
    others = [name for name in classes if name not in found]
    if given and given.isdisjoint(found) and others[1:]:
        warn(
            f"The folders {listed(folders, 5)} count as classes and label their files, but the "
            f"label book's labels are all of others: {listed(others, 5)}. If the folders are no "
            'classes, open the data with sources=["features"], or --source features.'
        )


class Found:
    """A version's entries among the rows of a dataset and a second pool, numbered end to end.

    Attributes:
        given: The book's label of some names, and `rows` the row of each.
        revealed: The rows whose own label counts. The pool's are among `given` where they can be.
        stored: The first dataset's own labels, if it has any.
    """

    def __init__(
        self, dataset: Dataset, pool: Dataset | None, view: BookView, options: Mapping[str, Any]
    ) -> None:
        self.view, self.options, self.size = view, options, len(dataset)
        self.first = with_names(dataset)
        self.pool = None if pool is None else with_names(pool, POOL)
        self.parts = [part for part in (self.first, self.pool) if part is not None]
        self.finder, ledger = RowFinder(self.parts), Ledger(view.path)
        self.length, self.page = len(self.finder.names), ledger.page(view.version)
        labels = ledger.labels(view.version)
        self.guesses = GuessTable(ledger.guesses(view.version), self.page.classes, self.finder)
        rows = self.finder.find(labels)
        self.strangers = list(compress(labels, rows < 0))
        self._check_names(ledger, rows)
        is_revealed = np.array([label == REVEALED for label in labels.values()], bool)
        self.revealed = rows[is_revealed & (rows >= 0)]
        self.given = dict(compress(labels.items(), ~is_revealed & (rows >= 0)))
        self.stored, self.reading = self._own_labels(dataset, labels.values())
        doubt_folders(dataset, self.page.classes, self.given.values())
        self.form = self._form()
        self.rows = self.finder.find(self.given)

    def counted(self, base: Callable[[], Rows]) -> Array:
        """Mark the rows that have a true label."""
        known = marked(np.concatenate([self.rows, self.revealed]), self.length)
        if self.view.base is None and self.stored is not None:
            known[: self.size] |= self.stored.known
        elif self.view.base not in (None, 0):
            known[base()] = True
        return known

    def _check_names(self, ledger: Ledger, rows: Rows) -> None:
        has_entry = marked(rows[rows >= 0], self.length)
        if self.guesses.matches:
            has_entry |= self.guesses.is_guessed
        strangers = [*self.strangers, *sorted(self.guesses.strangers)]
        if strangers and not has_entry.any():
            cut = tuple(f"{name}[" for name in strangers[:20])
            way_out = (
                "It labels whole recordings, and these are their windows. Label first, then cut: "
                "windows(select(recordings, labeled=book).apply(recordings), ...)."
                if any(str(name).startswith(cut) for name in self.finder.names)
                else "Open the data as it was when it was labeled, with the same folder and names=."
            )
            raise ValueError(
                f"None of the names in the label book {ledger.path} is a row's. It has "
                f"{listed(strangers, 3)}, and the rows are {listed(self.finder.names, 3)}. "
                + way_out
            )
        is_named = self.pool is not None and not isinstance(self.pool, ByNumber)
        meet(ledger, self.first, set(self.finder.names[self.size :]) if is_named else ())
        if isinstance(self.pool, ByNumber):
            meet(ledger, self.pool)
        shares = {"the dataset": has_entry[: self.size], "the pool": has_entry[self.size :]}
        for (role, entries), part in zip(shares.items(), self.parts, strict=False):
            named = [windows.base for windows in windows_behind(part, PARENT)] or [part]
            if not all(map(is_named_on_request, named)):
                meet_places(ledger, part, role, bool(entries.any()))
        if self.strangers:
            self._doubt_strangers(has_entry)
        is_numbered = self.pool is not None and isinstance(self.first, ByNumber)
        if is_numbered and self.guesses.matches and not self.guesses.is_guessed[self.size :].any():
            warn(BY_NUMBER)

    def _doubt_strangers(self, has_entry: Array) -> None:
        """Warn of labels of no row, and first of one that a spreadsheet may have renamed."""
        strangers = {roughly(name): name for name in self.strangers}
        bare = compress(self.finder.names, ~has_entry)
        twin = next((name for name in bare if roughly(name) in strangers), "")
        name = strangers[roughly(twin)] if twin else self.strangers[0]
        almost = f", but is almost {twin!r}" * bool(twin)
        warn(
            f"Training goes without {many(len(self.strangers), 'label')} of the label book, such "
            f"as that for {name!r}, which names no row{almost}. If a row has moved or was "
            "misspelled, add its label under its present name. "
            "book.remove(names) takes the others out."
        )

    def _own_labels(self, dataset: Dataset, labels: Iterable[str]) -> tuple[Labels | None, Reading]:
        parsed = Stratify.parse(self.options["stratify"], self.options["no_label"], dataset)
        reading, holds = parsed.reading, self.page.holds
        if "targets" not in dataset.spec:
            return None, reading
        is_measured = holds == "numbers" and any((number_in(one) or 0) % 1 for one in labels)
        if reading.as_classes is None and (holds == "text" or is_measured):
            reading = replace(reading, as_classes=False)
        elif reading.as_classes is None and (holds == "classes" or self.view.promote):
            reading = replace(reading, as_classes=True)  # However few rows each class has so far.
        stored, reading = read_labels(dataset, reading, free_text=True)
        spec = dataset.spec["targets"]
        says_anything = stored.known.any() or spec.class_names or row_shape(spec)
        return stored if says_anything else None, reading

    def _form(self) -> Form | None:
        own = self.revealed[self.revealed < self.size]
        self._refuse_unknown(own, self.stored.known[own] if self.stored else None)
        classes, holds = self.page.classes, self.page.holds
        form = form_for(self.first, self.stored, self.reading, holds, classes)
        if form is None and self.given:
            raise ValueError(
                f"The label book has labels such as {next(iter(self.given.values()))!r}, but a row "
                f"of the dataset's targets is {self.first.spec['targets']}. A book holds one "
                "class, number or text for a row. Store larger targets with the data."
            )
        self.given |= self._revealed_in_pool(form)
        classes = tuple(dict.fromkeys([*classes, *self.given.values()]))
        if self.stored is None:
            form = form_for(self.first, None, self.reading, holds, classes)
        if isinstance(form, ClassForm):
            form.learn(classes, {*self.given.values(), *self.guesses.used})
        elif self.guesses.table.any():
            raise refuse_guesses(self.page.classes)
        elif self.view.promote is not None:
            raise ValueError("promote= needs targets that are classes. Leave it out.")
        return form

    def _revealed_in_pool(self, form: Form | None) -> dict[str, str]:
        rows = self.revealed[self.revealed >= self.size]
        if self.pool is None or not len(rows):
            return {}
        if "targets" not in self.pool.spec:
            self._refuse_unknown(rows, None)
        reading = Reading(self.reading.markers, as_classes=isinstance(form, ClassForm))
        labels = read_labels(self.pool, reading)[0]
        self._refuse_unknown(rows, labels.known[rows - self.size])
        if form is None:
            return {}
        if labels.indices is None:
            values = np.concatenate(list(column_blocks(self.pool, "targets")))[rows - self.size]
        else:
            values = np.array(labels.names, object)[labels.indices[rows - self.size]]
        names = [self.finder.names[row] for row in rows]
        return dict(zip(names, tidied(map(spelling, values)), strict=True))

    def _refuse_unknown(self, rows: Rows, known: Array | None) -> None:
        if len(bare := rows if known is None else rows[~known]):
            raise ValueError(
                f"The label book reveals the label of {self.finder.names[bare[0]]!r}, but the data "
                f"has none for it ({len(bare):,} in all). Give such rows labels with "
                "book.add(names, targets), or take them out with book.remove(names)."
            )
