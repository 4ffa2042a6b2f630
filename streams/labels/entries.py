"""Checking what goes into a label book. Every name and every label becomes text."""

import math
import numbers
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streams.datasets.matching import is_label, loosely, matched
from streams.datasets.names import are_reordered, pandas_index
from streams.errors import NeedsOption, Option, listed
from streams.labels.values import as_text
from streams.spec import Array, as_array

HOLDS = ("classes", "numbers", "text")

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_SLACK = 0.02  # Half-precision probabilities add up to 1 no better than this.
_FEW_CLASSES = 20


class Answer(NamedTuple):
    """A row's name and its label, which may be empty, with `where` they stand for a message."""

    name: str
    label: str
    where: str


def tidied(names: Iterable[str]) -> list[str]:
    """`names` without the differences that nobody sees, and that spreadsheets don't keep."""
    names = list(map(str.strip, names))
    if all(map(str.isascii, names)):
        return names
    names = [unicodedata.normalize("NFC", n).replace("\N{NO-BREAK SPACE}", " ") for n in names]
    # A file's name that is no UTF-8 has lone surrogates, which SQLite cannot hold.
    return [name.encode(errors="backslashreplace").decode() for name in names]


def checked_names(names: Any, what: str = "names") -> list[str]:
    """Return the names or numbers of rows, or of classes, as text."""
    items = items_of(names, what)
    if not set(map(type, items)) <= {str}:
        for item in items:
            is_whole = isinstance(item, numbers.Real) and float(item).is_integer()
            is_name = is_whole and not isinstance(item, bool | np.bool_)
            if what == "names" and not (is_name or isinstance(item, str | bytes | os.PathLike)):
                raise TypeError(
                    f"names holds {item!r}, which names no row. Pass dataset.names[rows], or row "
                    "numbers where rows have no names."
                )
        items = list(map(spelling, items))
    items = tidied(items)
    if not all(items):
        raise ValueError(f"Entry {items.index('')} of {what} is empty. Give each one a name.")
    return items


def checked_classes(classes: Any) -> list[str]:
    """Return the argument `classes` as distinct names."""
    names = checked_names(classes, "classes")
    if len(set(names)) < len(names):
        twice = next(name for place, name in enumerate(names) if name in names[:place])
        raise ValueError(f"classes= has {twice!r} twice. Name each class once.")
    return names


def checked_answers(names: Sequence[str], targets: Any) -> tuple[list[Answer], bool]:
    """Pair `names` with `targets`, and tell whether those are floats."""
    items = items_of(targets, "targets")
    if len(items) != len(names):
        raise ValueError(
            f"There are {len(names):,} names and {len(items):,} targets. Give one for each name."
        )
    pairs = enumerate(zip(names, tidied(map(spelling, items)), strict=True))
    answers = [Answer(name, label, f"entry {place}") for place, (name, label) in pairs]
    given = [item for item, answer in zip(items, answers, strict=True) if answer.label]
    return answers, any(isinstance(item, float | np.floating) for item in given)


def check_paired(given: Any, names: list[str], values: Any, what: str) -> None:
    """Refuse `values` whose pandas index contradicts the order of `names`, which were `given`."""
    if (index := pandas_index(values)) is None:
        return
    if (other := pandas_index(given)) is not None:
        is_shuffled = are_reordered(index.tolist(), other.tolist())
    else:  # An index that once only counted says nothing.
        counted = set(index) == set(range(len(index)))
        is_shuffled = not counted and are_reordered([*map(spelling, index)], names)
    if is_shuffled:
        raise ValueError(
            f"The index of {what} has the rows in another order than names, so nothing was stored. "
            f"Order one by the other, or pass {what}.to_numpy() if the order is right."
        )


def checked_probabilities(values: Any, names: Sequence[str], classes: Sequence[str]) -> Array:
    """Return guesses as float32, refusing whatever is not a row of probabilities for each name."""
    try:
        table = np.asarray(_detached(values), np.float32)
    except (ValueError, TypeError):
        raise ValueError(
            "The guesses are not a table of numbers. Give each name a row, with a probability for "
            "each class. For a class that you are sure of, that is a 1 among zeros."
        ) from None
    if table.shape != (len(names), len(classes)) and (table.size or names):
        raise ValueError(
            f"The guesses have shape {table.shape}, for {len(names):,} names and {len(classes):,} "
            "classes. Give each name a row, with a probability for each class."
        )
    table = table.reshape(len(names), len(classes))
    if places := _places_of(classes, list(getattr(values, "columns", ()))):
        table = table[:, places]
    sums = table @ np.ones(len(classes), np.float32)
    fit = (abs(sums - 1) <= _SLACK) | (sums == 0)
    if not fit.all() or table.min(initial=0) < 0:
        row = int(np.argmin(fit & (table >= 0).all(axis=1)))
        raise ValueError(
            f"The guess for {names[row]!r} is not a row of probabilities: it goes from "
            f"{table[row].min():.3g} to {table[row].max():.3g}, and adds up to {sums[row]:.3g}. "
            "Pass the softmax of a model's scores. Nothing was stored."
        )
    return table


def _places_of(classes: Sequence[str], headings: list[Any]) -> list[int]:
    """Where a frame's `headings` have each class, if they name all. Numbers may be indices."""
    words = [one for one in headings if isinstance(one, str)]
    found = {} if words == list(map(str, range(len(words)))) else matched(classes, words)
    return [headings.index(found[name]) for name in classes] if len(found) == len(classes) else []


def spelling(value: object) -> str:
    """A name or a label as the book stores it: 3.0 is "3", and a missing value is empty."""
    if (
        isinstance(value, float | np.floating)
        and float(value).is_integer()
        and abs(float(value)) < 1e16
    ):
        return str(int(value))
    return as_text(value)


def number_in(label: str) -> float | None:
    """The number that `label` spells, if any."""
    return number if _NUMBER.fullmatch(label) and math.isfinite(number := float(label)) else None


def likely_holds(labels: Sequence[str], are_floats: bool) -> str:
    """What a book holds, as far as its first `labels` tell."""
    distinct = set(labels)
    values = [number for label in distinct if (number := number_in(label)) is not None]
    is_measured = are_floats or any(value % 1 for value in values)
    if is_measured and 2 * len(values) > len(distinct):  # The rest are then refused, by their line.
        return "numbers"
    words = sum(len(label.split()) for label in distinct)
    return "text" if len(distinct) > _FEW_CLASSES and words >= 3 * len(distinct) else "classes"


def settled(
    answers: Iterable[Answer], holds: str | None, classes: Iterable[str], title: str
) -> dict[str, str]:
    """Return each name's label, or refuse the first answer that is in doubt.

    `title` names the answers' file or call.
    """
    first: dict[str, Answer] = {}
    known = _Classes(classes)
    for answer in answers:
        name, label, where = answer
        try:
            if holds == "classes":
                label = known.named(label, where)
            elif holds == "numbers":
                label = _as_number(label)
            if (earlier := first.setdefault(name, answer._replace(label=label))).label != label:
                raise NeedsOption(
                    f"labels {name!r} as {label!r}, but {earlier.where} as {earlier.label!r}. Keep "
                    "one of the two"
                )
        except NeedsOption as error:
            raise NeedsOption(f"{title}, {where}, ", *error.words, ". Nothing was added.") from None
    return {name: answer.label for name, answer in first.items()}


class _Classes:
    """A book's classes, and the new ones among some answers."""

    def __init__(self, classes: Iterable[str]) -> None:
        self.found = {name: name for name in classes}
        self.alike = {_roughly(name): (name, "the book") for name in self.found}
        self.numbers: dict[float | None, list[str]] = {}
        for name in self.found:
            self.numbers.setdefault(number_in(name), []).append(name)
        self.are_words = list(self.numbers) == [None]

    def named(self, label: str, where: str) -> str:
        if label not in self.found:
            self.found[label] = self._unknown(label, where)
        return self.found[label]

    def _unknown(self, label: str, where: str) -> str:
        if (number := number_in(label)) is not None:
            label = re.sub(r"\.0*$", "", label)
        declare = Option("classes", [label], "LabelBook")
        if number is not None:
            # Spreadsheets and pandas write the class 07 as 7, and 3 as 3.0.
            if len(same := self.numbers.get(number, [])) == 1:
                return same[0]
            if number % 1:
                raise NeedsOption(
                    f"has the label {label}, and the book holds classes. For measurements, pass ",
                    Option("holds", "numbers", "LabelBook"),
                    "; for such a class, declare it with ",
                    declare,
                )
            if self.are_words or same:
                raise NeedsOption(
                    f"has the label {label}, but a book knows classes by name and never by code. "
                    f"Give one of {listed(same or self.numbers[None], 10)}, or declare a class of "
                    "that name with ",
                    declare,
                )
        if not is_label(label):
            raise NeedsOption(
                f"has the label {label!r}, which usually means none. Leave it empty, or declare a "
                "class of that name with ",
                declare,
            )
        other, place = self.alike.setdefault(_roughly(label), (label, where))
        if other != label and label.casefold() not in ("true", "false"):  # A sheet writes TRUE.
            how = "case or spacing" if loosely(label) == loosely(other) else "a full stop"
            raise NeedsOption(
                f"has the class {label!r}, which differs only in {how} from {other!r} in "
                f"{place}. Spell it alike, or if it is another class, declare it with ",
                declare,
            )
        return other


def _roughly(label: str) -> str:
    return loosely(label.rstrip(".") or label)  # A phone's keyboard adds a full stop.


def _as_number(label: str) -> str:
    if (number := number_in(label)) is None:
        raise NeedsOption(
            f"has the label {label!r}, and the book holds numbers. Give a number, or for classes, "
            "pass ",
            Option("holds", "classes", "LabelBook"),
        )
    return spelling(number)


def _detached(values: Any) -> Any:
    """NumPy takes no tensor that has a gradient, lies on a GPU or is bfloat16."""
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    return values.float() if values.is_floating_point() and values.element_size() < 4 else values


def items_of(values: Any, what: str) -> list[Any]:
    """The argument `what`, in any container, as a list with one value for each row."""
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise TypeError(f"{what} must be a list, not this {type(values).__name__}. Put one in [].")
    if isinstance(values, list | tuple) and set(map(type, values)) <= {str, int, float, type(None)}:
        return list(values)
    if not hasattr(values, "shape"):
        return [one for value in values for one in items_of(_one_row(value), what)]
    array = values if isinstance(values, np.ndarray) else as_array(_detached(values))
    if not array.ndim or array.size != len(array):
        raise ValueError(
            f"{what} has shape {array.shape}, and a book holds one value for each row. Pass "
            "classes by name, as in data.classes[scores.argmax(1)], or probabilities to guess()."
        )
    # Through NumPy's own digits, a float32 0.1 stays 0.1.
    return list(array.ravel()) if array.dtype.kind == "f" else array.ravel().tolist()


def _one_row(value: Any) -> Array:
    is_array = isinstance(value, list | tuple) or hasattr(value, "shape")
    if is_array and value is not np.ma.masked:
        return np.asarray(_detached(value))[None]
    return np.fromiter([value], object)
