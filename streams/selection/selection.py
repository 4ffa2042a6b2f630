"""The record of which rows play which part."""

import copy
import hashlib
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe, changed
from streams.datasets import Dataset
from streams.errors import hearing, plainly, warn
from streams.files import PathLike
from streams.labels.classes import Labels
from streams.labels.reading import Reading, as_dataset
from streams.labels.values import AUTO, marked
from streams.selection.basis import WAY_OUT, Basis
from streams.selection.doubts import SECOND_POOL, label_doubts, look_unrelated
from streams.selection.file import read_selection, write_selection
from streams.selection.lists import distinct_rows, listed_rows
from streams.selection.overrides import Overrides, Relabeled, keys_of
from streams.selection.row_names import HASHED_AT_ONCE, hashes_of, moved_rows
from streams.selection.stratify import Stratify
from streams.selection.units import read_groups, with_their_groups
from streams.spec import Array, Rows

_NO_ROWS = np.zeros(0, np.int64)
_NO_ROWS.flags.writeable = False


class Selection(Recipe):
    """Which rows of one dataset are labeled, in the pool, and held out. Immutable.

    It comes from `select`, `Selection.from_rows` or `Selection.load`. Two are equal when their
    rows and labels are, however they were made.
    """

    _learned = ("_doubts", "_label_doubts", "_aside", "_second_pool", "_name_hashes")
    _doubts: tuple[str, ...] = ()  # Of the arguments that made it.
    _label_doubts: tuple[str, ...] | None = None  # Of its labels, once it has met them.
    _aside: Rows = _NO_ROWS  # The rows of held-out groups that cannot be scored.
    _second_pool = False
    _name_hashes: Sequence[str] = ()  # Of the rows that it was made for.

    def __init__(
        self,
        rows: Iterable[Rows],
        basis: Basis,
        settings: Mapping[str, Any],
        groups: Mapping[str, int],
        overrides: Overrides | None = None,
    ) -> None:
        self._rows = tuple(map(_read_only, rows))
        self._basis, self._overrides = basis, overrides
        self._settings, self._groups = dict(settings), dict(groups)
        self._last_read: tuple[weakref.ref[Dataset], Labels] | None = None

    @property
    def labeled(self) -> Rows:
        """The rows whose labels are trained on: ascending int64 row numbers, read-only."""
        return self._rows[0]

    @property
    def pool(self) -> Rows:
        """The rows of the unlabeled side."""
        return self._rows[1]

    @property
    def valid(self) -> Rows:
        """The rows held out for validation; empty if there are none."""
        return self._rows[2]

    @property
    def test(self) -> Rows:
        """The rows held out for testing; empty if there are none."""
        # Without them there are three parts, so that the fingerprint is as it was in version 1.
        return self._rows[3] if self._rows[3:] else _NO_ROWS

    @property
    def settings(self) -> dict[str, Any]:
        """How the rows were chosen, as JSON values."""
        return copy.deepcopy(self._settings)

    @property
    def groups(self) -> dict[str, int]:
        """How many groups each part holds, by its name; empty without `groups=`."""
        return dict(self._groups)

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the rows and the labels, and not of the settings: the thing to cite."""
        digest = hashlib.sha256(self._basis.fingerprint.encode())
        for rows in self._rows:
            digest.update(np.packbits(marked(rows, self._basis.length)).data)
        if self._overrides is not None:
            self._overrides.add_to(digest)
        return digest.hexdigest()[:16]

    @classmethod
    @plainly()
    def from_rows(
        cls,
        dataset: Any,
        labeled: Any,
        *,
        pool: Any = None,
        valid: Any = None,
        test: Any = None,
        names: Any = None,
        groups: Any = None,
        stratify: Any = AUTO,
        no_label: Any = AUTO,
    ) -> "Selection":
        """Make a selection from lists, such as another project publishes.

        Each list holds row numbers or file names, or is the path of a text, `.json` or `.npy`
        file of them. A name may differ from the dataset's in its folders and its extension.

        Args:
            dataset: A `Dataset`, a mapping of arrays, or the labels alone.
            labeled: The labeled rows. Each must have a label.
            pool: The pool, to which nothing is added; `None` for all rows that aren't held out.
            valid: The rows held out for validation.
            test: The rows held out for testing.
            names: A source, or a list, with each row's name, in place of `dataset.names`.
            groups: As in `select`. The lists then name groups, and stand for their rows.
            stratify: As in `select`; here it only says how to read the targets.
            no_label: As in `select`.
        """
        dataset = as_dataset(dataset)
        lists = {"labeled": labeled, "pool": pool, "valid": () if valid is None else valid}
        with hearing() as heard:
            found, owners = listed_rows(dataset, {**lists, "test": test}, names, groups)
        marks = {part: marked(rows, len(dataset)) for part, rows in found.items()}
        parts, held = list(lists), marks["valid"]
        if len(found.get("test", ())):
            parts, held = [*parts, "test"], held | marks["test"]
            _check_test_apart(np.flatnonzero(marks["valid"] & marks["test"]))
        marks.setdefault("pool", ~held)
        for part, side in (("labeled", "labeled"), ("pool", "unlabeled")):
            if part not in marks or not marks[part].any():
                raise ValueError(f"{part}= has no rows, which leaves the {side} side empty.")
        _check_apart(np.flatnonzero(marks["labeled"] & held))
        parsed = Stratify.parse(stratify, no_label, dataset)
        labels, reading = parsed.labels(dataset)
        settings, counts = {"protocol": "from_rows"}, {}
        if parsed.kind == "multilabel":
            settings["stratify"] = "multilabel"
        if owners is not None:
            settings["groups"] = groups if isinstance(groups, str) else "<array>"
            counts = {part: len(np.unique(owners[marks[part]])) for part in parts}
            # A group with no label at all keeps its rows, and is refused for them.
            unknown = with_their_groups(labels.known, owners) & ~labels.known
            for part in set(parts) - {"pool"}:
                marks[part] &= ~unknown
        _check_known(np.flatnonzero(marks["labeled"]), labels)
        ordered = [marks[part] for part in parts]
        return cls._of(dataset, labels, reading, ordered, settings, counts, heard, owners)

    @classmethod
    @plainly()
    def load(cls, path: PathLike) -> "Selection":
        """Read a saved selection. A damaged file, or one of a newer version, is refused."""
        return read_selection(path, cls._loaded)

    def save(self, path: PathLike) -> None:
        """Write the rows, the settings and the labels' fingerprint as JSON, atomically."""
        hashes = self._name_hashes or hashes_of(self._last_read and self._last_read[0]())
        write_selection(
            path, self.fingerprint, **self._arguments(), aside=self._aside, names=hashes
        )

    @plainly()
    def with_labels(self, rows: ArrayLike, targets: Any = None) -> "Selection":
        """Return a selection in which `rows` are labeled too. Neither this nor the file changes.

        A pool that holds no labeled row loses `rows`; any other pool stays as it is.

        Args:
            rows: Row numbers within the split, none of them held out or of a held-out group.
            targets: Their classes, as stored values or names, or else their whole targets. They
                replace the file's, and those given earlier. `None` reveals the file's own.
        """
        rows = distinct_rows(rows, self._basis.length, "with_labels")
        self._check_not_held_out(rows)
        overrides, heard = self._overrides, []
        stored = self._last_read and self._last_read[1]
        if targets is not None and (len(rows) or len(targets)):
            new = Overrides.checked(rows, targets, self._basis)
            with hearing() as heard:
                if new.values is None:
                    self._basis.classes.warn_of_codes(keys_of(targets), "with_labels")
                if self._second_pool and look_unrelated(new, stored):
                    warn(SECOND_POOL)
            overrides = new if overrides is None else overrides.then(new)
        labeled, pool, *held = self._rows
        was_labeled = marked(labeled, self._basis.length)
        if not was_labeled[pool].any():
            pool = pool[~marked(rows, self._basis.length)[pool]]
        added = self._settings.get("added", 0) + int(np.count_nonzero(~was_labeled[rows]))
        grown = Selection(
            (np.union1d(labeled, rows), pool, *held),
            self._basis,
            {**self._settings, "added": added},
            {part: count for part, count in self._groups.items() if part in ("valid", "test")},
            overrides,
        )
        grown._doubts = tuple(dict.fromkeys([*self._doubts, *heard]))
        grown._aside, grown._second_pool = self._set_aside(), self._second_pool
        grown._name_hashes = self._name_hashes
        if stored is not None:
            grown._last_read = self._last_read
            grown._overridden(stored)
        return grown

    def check(self, dataset: Any) -> None:
        """Raise `ValueError` unless `dataset` has the length and labels that this was made for."""
        self.labels(dataset)

    def labels(self, dataset: Any) -> Labels:
        """Check `dataset`, and return its labels with those of `with_labels` in their place.

        The labels of the last dataset are kept, so asking again reads nothing.
        """
        dataset = self._unwrapped(dataset)
        stored = self._stored_labels(dataset)
        if self._label_doubts is None:
            of_groups = self._check_groups(dataset)
            self._review(dataset, stored, [*moved_rows(dataset, self._name_hashes), *of_groups])
        return self._overridden(stored)

    def apply(self, dataset: Any) -> Dataset:
        """Check `dataset`, and return it with the targets of `with_labels` in their place."""
        dataset = self._unwrapped(dataset)
        self.check(dataset)
        made_for, column = self._basis.fingerprint, self._basis.reading.column
        if self._overrides is not None:
            targets = self._overrides.stored(dataset, self._stored_labels(dataset))
            return Relabeled(dataset, made_for, column, self._overrides.rows, targets)
        if column in (None, dataset.label_column):
            return dataset
        return Relabeled(dataset, made_for, column, _NO_ROWS, np.zeros(0))

    @classmethod
    def _of(
        cls,
        dataset: Dataset,
        labels: Labels,
        reading: Reading,
        marks: Iterable[Array],
        settings: Mapping[str, Any],
        groups: Mapping[str, int],
        doubts: Iterable[str],
        owners: Array | None,
    ) -> "Selection":
        if reading.markers is not None:
            settings = {**settings, "no_label": list(reading.markers)}
        rows = (np.flatnonzero(mask).astype(np.int64, copy=False) for mask in marks)
        selection = cls(rows, Basis.of(dataset, labels, reading), settings, groups)
        selection._last_read = weakref.ref(dataset), labels
        selection._doubts = tuple(doubts)
        if len(dataset) <= HASHED_AT_ONCE:
            selection._name_hashes = hashes_of(dataset)
        if owners is not None:
            held = np.flatnonzero(with_their_groups(selection._held_out, owners))
            selection._aside = np.setdiff1d(held, selection._held_out, assume_unique=True)
        selection._review(dataset, labels)
        return selection

    @classmethod
    def _loaded(cls, *arguments: Any, aside: Rows, names: Sequence[str]) -> "Selection":
        selection = cls(*arguments)
        selection._aside, selection._name_hashes = aside, names
        return selection

    @property
    def _held_out(self) -> Rows:
        return np.concatenate(self._rows[2:])

    def _review(self, dataset: Dataset, stored: Labels, changes: Iterable[str] = ()) -> None:
        reading, settings = self._basis.reading, self._settings
        found = label_doubts(dataset, stored, reading, settings, self._rows, self._overrides)
        with hearing() as heard:
            for doubt in (*changes, *found):
                warn(doubt)
        self._label_doubts = tuple(heard)

    def _unwrapped(self, dataset: Any) -> Dataset:
        dataset = as_dataset(dataset)
        applied = isinstance(dataset, Relabeled) and dataset.made_for == self._basis.fingerprint
        return dataset.base if applied else dataset

    def _stored_labels(self, dataset: Dataset) -> Labels:
        last = self._last_read
        if last is None or last[0]() is not dataset:
            last = self._last_read = weakref.ref(dataset), self._basis.read(dataset)
        return last[1]

    def _overridden(self, stored: Labels) -> Labels:
        labels = stored if self._overrides is None else self._overrides.labels(stored)
        _check_known(self.labeled, labels)
        return labels

    def _check_not_held_out(self, rows: Rows) -> None:
        _check_apart(np.intersect1d(rows, self._held_out, assume_unique=True))
        _check_groups_apart(np.intersect1d(rows, self._set_aside(), assume_unique=True))

    def _set_aside(self) -> Rows:
        """Older files don't list these rows. Beside a whole pool, they are those of no part."""
        cut = {"unlabeled", "mismatch"} & set(self._settings)
        if len(self._aside) or cut or not self._groups or self._settings["protocol"] != "ladder":
            return self._aside
        return np.flatnonzero(~marked(np.concatenate(self._rows), self._basis.length))

    def _check_groups(self, dataset: Dataset) -> list[str]:
        """Refuse labels that were added to a held-out group. Return a warning for other ones."""
        source = self._settings.get("groups")
        # Beside a cut pool, only the data can tell an older file which rows those are.
        may_be_added = self._settings.get("added") and not len(self._aside)
        if source not in dataset.spec or not (may_be_added or len(self._held_out)):
            return []
        try:
            held = with_their_groups(self._held_out, read_groups(dataset, source)[1])
        except ValueError:  # The source has changed so that it gives no groups.
            if may_be_added:
                raise
            return []
        if not len(both := self.labeled[held[self.labeled]]):
            return []
        if may_be_added:
            _check_groups_apart(both)
        return [
            f"The selection kept the groups of {source!r} apart, but here held-out groups have "
            f"{len(both):,} of the labeled rows. The rows may be in another order. {WAY_OUT}"
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Selection) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def _arguments(self) -> dict[str, Any]:
        how = {"settings": self._settings, "groups": self._groups, "overrides": self._overrides}
        return {"rows": self._rows, "basis": self._basis, **how}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_last_read": None}

    def __repr__(self) -> str:
        labeled, pool, valid, *test = map(len, self._rows)
        held = f"{valid:,} held out" + "".join(f", {count:,} to test on" for count in test)
        return (
            f"<Selection {self.fingerprint} of {self._basis.length:,} rows: {labeled:,} labeled, "
            f"{pool:,} in the pool, {held}>"
        )


def doubts_of(selection: Selection) -> tuple[str, ...]:
    """The warnings that making `selection` gave, which a report repeats."""
    return selection._doubts + (selection._label_doubts or ())


def for_second_pool(selection: Selection, has_one: bool = True) -> Selection:
    """Return an equal selection that knows whether the pool is a second dataset.

    That pool's row numbers are easily taken for its own, so `with_labels` then warns of targets
    that look unrelated to those that they replace. So does this, of any that it was given before.
    """
    if has_one == selection._second_pool:
        return selection
    overrides, last = selection._overrides, selection._last_read
    doubts = selection._doubts
    if has_one and overrides and look_unrelated(overrides, last and last[1]):
        warn(SECOND_POOL)
        doubts = tuple(dict.fromkeys([*doubts, SECOND_POOL]))
    return changed(selection, _second_pool=has_one, _doubts=doubts)


def reading_of(selection: Selection) -> Reading:
    """How `selection` read its targets, so that those of other data can be read alike."""
    return selection._basis.reading


def _read_only(rows: Rows) -> Rows:
    rows.flags.writeable = False
    return rows


def _check_apart(both: Rows) -> None:
    if len(both):
        raise ValueError(
            f"Row {both[0]} is both labeled and held out ({len(both):,} in all), so validation "
            "would score what was trained on. Take such rows out of one of the two."
        )


def _check_test_apart(both: Rows) -> None:
    if len(both):
        raise ValueError(
            f"Row {both[0]} is in both valid= and test= ({len(both):,} in all), so the test would "
            "score what was tuned on. Take such rows out of one of the two."
        )


def _check_groups_apart(both: Rows) -> None:
    if len(both):
        raise ValueError(
            f"Row {both[0]} is to be labeled, but its group is held out ({len(both):,} in all), so "
            "validation would score a group that was trained on. Label rows of the pool."
        )


def _check_known(labeled: Rows, labels: Labels) -> None:
    if len(unknown := labeled[~labels.known[labeled]]):
        raise ValueError(
            f"Row {unknown[0]} is to be labeled, but the dataset has no label for it "
            f"({len(unknown):,} in all). Leave such rows out, or give their labels with "
            "with_labels(rows, targets)."
        )
