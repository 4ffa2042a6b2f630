"""From one version of a label book to rows: which are labeled, held out and promoted."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streams.datasets import Dataset, Subset
from streams.datasets.alignment import end_to_end
from streams.datasets.base import doubts_about, joins_inner
from streams.datasets.names import spelled
from streams.datasets.windows import parent_name, windows_behind
from streams.datasets.wrappers import Described
from streams.errors import NeedsOption, Option, hearing, listed, many, warn
from streams.labels.classes import Classes, Labels
from streams.labels.coding import ClassForm
from streams.labels.entries import spelling, tidied
from streams.labels.naming import ByNumber
from streams.labels.values import marked, tally
from streams.labels.view import BookView
from streams.seeding import make_key
from streams.selection.basis import Basis
from streams.selection.booked import Booked, BookSelection, with_targets
from streams.selection.doubts import label_doubts, look_unrelated
from streams.selection.found import BY_NUMBER, Found
from streams.selection.overrides import Overrides
from streams.selection.quotas import checked_budget, is_budget
from streams.selection.units import read_groups, with_their_groups
from streams.spec import Array, Rows

_UNUSED = ("classes", "mismatch", "valid_unlabeled")
_OF_BASE = ("seed", "protocol", "stratify", "shares", "groups", "label_by", "no_label", "short")


def select_from_book(
    dataset: Dataset, view: BookView, options: Mapping[str, Any], select: Callable[..., Any]
) -> BookSelection:
    """Apply `view` under the other `options` of `select`, which is to draw its `base`."""
    shares = _shares(options)
    with hearing() as heard:
        found = Found(dataset, options["unlabeled"], view, options)
        known = found.counted(lambda: _base(dataset, view, options, select))
        selection = _Sides(found, known, shares).selection()
    selection._doubts = tuple(dict.fromkeys(heard))
    return selection


def _shares(options: Mapping[str, Any]) -> dict[str, float]:
    """Check the options that a book restricts, and return the fractions to hold out."""
    for name in (*_UNUSED, "unlabeled"):
        if (value := options[name]) is not None and not isinstance(value, Dataset):
            raise NeedsOption(
                Option(name),
                " would choose other rows as data arrives, so it doesn't go with a label book. "
                "Leave it out" + ", or give a second dataset" * (name == "unlabeled") + ".",
            )
    shares: dict[str, float] = {}
    for name in ("valid", "test"):
        share: Any = checked_budget(name, given) if is_budget(given := options[name]) else given
        if share is not None and not isinstance(share, float) and not np.array_equal(share, 0):
            raise NeedsOption(
                "With a label book, ",
                Option(name),
                " is a fraction, so that no label changes sides as more arrive. Pass one like ",
                Option(name, 0.2),
                ".",
            )
        shares[name] = share or 0.0
    if sum(shares.values()) >= 1:
        raise ValueError("valid= and test= together hold out every label. Hold out less.")
    return shares


def _base(dataset: Dataset, view: BookView, options: Mapping[str, Any], select: Any) -> Rows:
    try:
        with hearing(quiet=True, alone=True):  # The same is said of the whole selection.
            return select(dataset, labeled=view.base, **{o: options[o] for o in _OF_BASE}).labeled
    except ValueError as error:
        raise ValueError(f"base={view.base!r} is drawn as labeled= would be: {error}") from None


class _Sides:
    """The part that each row of a `Found` plays. Sets of rows are masks."""

    def __init__(self, found: Found, known: Array, shares: Mapping[str, float]) -> None:
        self.found, self.known, self.shares = found, known, shares
        sure = np.zeros(found.length, bool)
        if (promote := found.view.promote) is not None and found.guesses.matches:
            sure = ~known & (found.guesses.best >= np.float32(promote))
        self.owners, draws = self._draws(known | sure)
        is_valid, is_test = draws < shares["valid"], draws >= 1 - shares["test"]
        self.valid, self.test = known & is_valid, known & is_test
        self.promoted = sure & ~(is_valid | is_test)
        self.labeled = (known & ~(is_valid | is_test)) | self.promoted
        self.in_pool = ~(self.valid | self.test)
        if self.owners is not None:
            self.in_pool = ~with_their_groups(~self.in_pool, self.owners)
        if not found.options["pool_has_labeled"]:
            self.in_pool &= ~self.labeled
        if not self.in_pool[found.size * (found.pool is not None) :].any():
            raise ValueError(
                "The pool is empty, since the label book labels or holds out all its rows. Keep "
                "pool_has_labeled=True, or give the pool more rows."
            )
        # The rows of the selection's dataset: the first one's, and those that the pool adds.
        self.kept = known | self.promoted
        self.kept[: found.size] = True

    def _draws(self, needed: Array) -> tuple[Array | None, Array]:
        """Each row's group, and for those `needed` a number in [0, 1) that its name fixes."""
        found, rows = self.found, np.flatnonzero(needed)
        owners, names = self._groups() or (None, found.finder.names)
        draws = np.full(found.length, np.nan)
        if any(self.shares.values()):
            units, places = np.unique(rows if owners is None else owners[rows], return_inverse=True)
            keys = (make_key(found.page.seed, "held out", names[unit]) for unit in units.tolist())
            draws[rows] = (np.fromiter(keys, np.uint64) >> np.uint64(11))[places] * 2.0**-53
        return owners, draws

    def _groups(self) -> tuple[Array, list[str]] | None:
        if (groups := self.found.options["groups"]) is None:
            return None
        numbers: dict[str, int] = {}
        owners = []
        for part in self.found.parts:
            if part is self.found.pool and not (isinstance(groups, str) and groups in part.spec):
                raise ValueError(
                    "With a label book, the second pool's rows need groups too, since they may be "
                    "labeled. Give groups= the name of a source that both datasets have."
                )
            names: Any
            # A parent's number changes as recordings arrive.
            if windows_behind(part, groups) and part.names and parent_name(part.names[0]):
                names, own = np.unique([*map(parent_name, part.names or ())], return_inverse=True)
            else:
                values, own = read_groups(part, groups)
                names = spelled(values, part.spec[groups]) if isinstance(groups, str) else values
            table = [numbers.setdefault(n, len(numbers)) for n in tidied(map(spelling, names))]
            owners.append(np.array(table)[own])
        return np.concatenate(owners), list(numbers)

    def selection(self) -> BookSelection:
        found, places = self.found, np.cumsum(self.kept) - 1
        in_first = np.arange(found.length) < found.size
        marks = {"labeled": self.labeled, "pool": self.in_pool & in_first, "valid": self.valid}
        marks |= {"test": self.test} if self.test.any() else {}
        rows = [places[mask] for mask in marks.values()]
        origins = np.flatnonzero(self.kept & ~in_first)
        dataset, truth, labels, targets, guesses = self._labeled_data(origins, places)
        settings, owners = self._settings(), self.owners
        groups = {} if owners is None else {p: len(np.unique(owners[m])) for p, m in marks.items()}
        booked = Booked(
            found.view,
            found.options,
            found.first,
            dataset,
            origins,
            found.pool,
            np.flatnonzero(self.in_pool[found.size :]),
            vars(truth),
            vars(labels),
            targets,
            places[self.promoted],
            guesses,
            self._facts(labels, guesses),
        )
        stored = found.stored
        if stored is not None and len(own := rows[0][rows[0] < found.size]):
            parts = (own, *(part[part < found.size] for part in rows[1:]))
            for doubt in label_doubts(found.first, stored, found.reading, settings, parts, None):
                warn(doubt)
        classes, shape = Classes.of(labels.classes, labels.names), dataset.spec["targets"].shape
        made_for = stored.fingerprint if stored else ""
        basis = Basis(len(dataset), made_for, found.reading, classes, shape)
        return BookSelection(rows, basis, settings, groups, booked)

    def _labeled_data(
        self, origins: Rows, places: Rows
    ) -> tuple[Dataset, Labels, Labels, Array | None, Array | None]:
        """The dataset and its true labels; its labels and targets with promotions; all guesses."""
        found, form, dataset = self.found, self.found.form, self._joined(origins)
        length, rows, stored = len(dataset), places[found.rows], found.stored
        known = self.known[self.kept]
        known[: found.size] |= stored.known if stored else False
        truth = labels = Labels(
            None, np.zeros(0, np.int64), (), known, "", stored.suspects if stored else ()
        )
        digest = hashlib.sha256(
            repr(sorted(zip(rows.tolist(), found.given.values(), strict=True))).encode()
        )
        targets = guesses = None
        if form is not None:
            values = form.encoded(found.given)
            written = form.written(length, rows, values)
            dataset = with_targets(dataset, written, form.traits(written))
        if isinstance(form, ClassForm):
            self._doubt_numbers(form, values)
            indices = form.indices(length, rows, values)
            truth = labels = replace(labels, indices=indices, classes=form.values, names=form.names)
            if found.guesses.matches:
                guesses = found.guesses.in_order(form.places, len(form.names))
                digest.update(guesses.astype("<f4", copy=False).data)
            if guesses is not None and self.promoted.any():
                rows = np.append(rows, places[self.promoted])
                values = np.append(values, guesses[self.promoted].argmax(axis=1))
                targets = form.written(length, rows, values)
                indices = form.indices(length, rows, values)
                labels = replace(labels, indices=indices, known=known | self.promoted[self.kept])
        digest.update(repr(labels.names).encode() + np.packbits(self.promoted).tobytes())
        digest.update(np.packbits(self.in_pool).tobytes() + np.packbits(self.kept).tobytes())
        labels = replace(labels, fingerprint=digest.hexdigest()[:32])
        return dataset, truth, labels, targets, guesses

    def _joined(self, origins: Rows) -> Dataset:
        found = self.found
        if found.pool is None or not len(origins):
            return found.first
        sources = [s for s in found.first.sources if s != "targets" or found.form is None]
        if missing := [source for source in sources if source not in found.pool.spec]:
            raise NeedsOption(
                f"The label book moves {many(len(origins), 'row')} of the pool to the labeled "
                f"side, but the pool has no {listed(missing)}. Give it those too, or keep only "
                "what both have with ",
                Option("sources"),
                ".",
            )
        parts = [
            Subset(found.first, None, sources),
            Subset(found.pool, origins - found.size, sources),
        ]
        join = "inner" if any(map(joins_inner, parts)) else None
        with hearing(quiet=True, alone=True):  # The front door warns of how the two differ.
            joined = end_to_end(parts, join, ["the dataset", "the pool"])
        return Described(joined, {}, doubts_about(found.first), inner=bool(join))

    def _doubt_numbers(self, form: ClassForm, values: Array) -> None:
        """Warn where bare numbers, beside a second pool, replace labels as if at random."""
        found, stored = self.found, self.found.stored
        if found.pool is None or stored is None or not isinstance(found.first, ByNumber):
            return
        own = found.rows < found.size
        own[own] = stored.known[found.rows[own]]
        indices = form.indices(found.size, np.zeros(0, np.int64), np.zeros(0))
        labels = replace(stored, indices=indices, classes=form.values, names=form.names)
        if own.any() and look_unrelated(Overrides(found.rows[own], values[own], None), labels):
            warn(BY_NUMBER)

    def _settings(self) -> dict[str, Any]:
        found, options = self.found, self.found.options
        call = f"LabelBook({found.view.path.name!r}).{found.view.call}"
        settings: dict[str, Any] = {"labeled": call}
        settings |= {name: share for name, share in self.shares.items() if share}
        settings |= {"pool_has_labeled": bool(options["pool_has_labeled"])}
        if (groups := options["groups"]) is not None:
            settings["groups"] = groups if isinstance(groups, str) else "<array>"
        if found.reading.markers is not None:
            settings["no_label"] = list(found.reading.markers)
        return settings

    def _facts(self, labels: Labels, guesses: Array | None) -> dict[str, Any]:
        found = self.found
        in_book = marked(np.concatenate([found.rows, found.revealed]), found.length)
        is_guessed = np.zeros_like(in_book) if guesses is None else found.guesses.best > 0
        marks = {"labels": in_book, "from_the_file": self.known & ~in_book}
        marks |= {"held_out": self.valid | self.test, "promoted": self.promoted}
        counts = {name: labels.counts(np.flatnonzero(m[self.kept])) for name, m in marks.items()}
        best = np.zeros(0, np.int64) if guesses is None else guesses.argmax(axis=1)[is_guessed]
        marks["guesses"], counts["guesses"] = is_guessed, tally(best, len(labels.names))
        return {
            "path": str(found.view.path),
            "version": found.view.version,
            "call": f"book.{found.view.call}",
            **{name: int(np.count_nonzero(mask)) for name, mask in marks.items()},
            "classes": [
                {"name": name, **{part: int(counts[part][index]) for part in counts}}
                for index, name in enumerate(labels.names)
            ],
            "labels_of_no_row": len(found.strangers),
            "guesses_of_no_row": len(found.guesses.strangers),
            "example_of_no_row": min(
                [*found.strangers[:1]] or found.guesses.strangers, default=None
            ),
        }
