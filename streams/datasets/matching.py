"""Matching one source of a dataset to the same source of another: its classes, and its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from streams.datasets.base import Dataset
from streams.datasets.recoded import Recoding
from streams.errors import NeedsOption, Option, listed, warn
from streams.spec import Spec, enum_names, text

# Text that means no label. NumPy writes the last two where -1 and NaN share a list with names.
_NO_LABEL = ("", "-1", "nan")
_FEW_CLASSES = 100
_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d{1,18}(\.0*)?\s*")


def matched(names: Iterable[str], among: Iterable[str]) -> dict[str, str]:
    """Find each of `names` in `among`: as it is, or else in another letter case and spacing.

    Names that differ only so within one list stay apart, and match only as they are.
    """
    names, among = dict.fromkeys(names), dict.fromkeys(among)
    found = {name: name for name in names if name in among}
    left, free = ([name for name in side if name not in found] for side in (names, among))
    counts = Counter(map(_loosely, [*left, *free]))
    spelled = {_loosely(name): name for name in free}
    for name in left:
        if counts[_loosely(name)] == 2 and _loosely(name) in spelled:
            found[name] = spelled[_loosely(name)]
    return found


def are_shuffled(one: Spec, other: Spec) -> bool:
    """Whether a class has other codes in two specs, or a column other places."""
    places = ({name: n for n, name in enumerate(spec.columns)} for spec in (one, other))
    return any(
        ours != theirs and any(ours[a] != theirs[b] for a, b in matched(ours, theirs).items())
        for ours, theirs in ((_codes(one), _codes(other)), places)
    )


def _loosely(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class Coding:
    """The classes and columns of `source` in a first dataset, to which others are matched.

    A class that only a later one has gets the next code. With `as_one` the datasets are to be read
    as one, and nothing may be left to their positions.

    Attributes:
        spec: That of the first dataset, with the columns that are to be kept.
        codes: The code of each class's name so far, where the first dataset stores codes.
    """

    def __init__(self, source: str, first: Dataset, title: str, as_one: bool) -> None:
        self.source, self.first, self.title, self.as_one = source, first, title, as_one
        self.spec = first.spec[source]
        self.codes = _codes(self.spec)

    def recoding(self, dataset: Dataset, title: str, notes: list[str]) -> Recoding:
        """Return what makes the source of `dataset` agree, and add to `notes` what that does."""
        own = dataset.spec[self.source]
        if own.columns and self.spec.columns:
            return self._columns(own, title, notes)
        if own.ragged and not own.class_names:
            return Recoding(own)
        codes, may_be_classes = _codes(own), bool(self.codes) or self.source == "targets"
        if self.spec.dtype.kind in "OSU" and (codes or may_be_classes) and self._spellings:
            return self._to_text(dataset, codes, notes)
        if is_text := may_be_classes and own.dtype.kind in "OSU":
            codes = {name: name for name in _distinct(dataset, self.source) if _is_label(name)}
        if not codes:
            return self._unnamed(dataset, title, notes)
        new = self._codes_of(codes, title, notes) if self.codes else self._numbers(codes, title)
        if new is None:
            return Recoding(own)
        if _is_one_hot(own):
            places = {new[name]: code for name, code in codes.items()}
            columns = [
                places.get(code, -1) for code in range(max(len(self.codes), max(places) + 1))
            ]
            is_same = columns == list(range(len(codes)))
            return Recoding(replace(own, shape=(len(columns),)), None, None if is_same else columns)
        values = {code: new[name] for name, code in codes.items() if code != new[name]}
        if values and not is_text:
            notes.append(f"the codes of {self.source!r} are matched by name")
        return Recoding(_holding(own, new.values()), values if values or is_text else None)

    def named(self, spec: Spec) -> Spec:
        """Return `spec`, of codes, with the names of all classes so far."""
        if not self.codes or spec.dtype.kind in "OSU":
            return spec
        if self.spec.class_names:
            return replace(spec, class_names=tuple(self.codes))
        return replace(spec, dtype=np.dtype(spec.dtype.str, metadata={"enum": dict(self.codes)}))

    def _columns(self, own: Spec, title: str, notes: list[str]) -> Recoding:
        wanted = self.spec.columns
        if own.columns == wanted:
            return Recoding(own)
        found = matched(wanted, own.columns)
        if not found and len(wanted) == len(own.columns):
            self._by_position("columns", wanted, own.columns, title)
            return Recoding(own)
        if missing := [name for name in wanted if name not in found]:
            raise lacking(self.source, missing, title, self.title)
        counts = Counter(own.columns)
        if twice := [n for n, count in Counter(wanted).items() if max(count, counts[found[n]]) > 1]:
            raise ValueError(
                f"The columns of {self.source!r} in {title} are not in the order of {self.title}, "
                f"and cannot be matched, since several are called {listed(twice, 5)}. Give each "
                "column a name of its own."
            )
        places = {name: place for place, name in enumerate(own.columns)}
        notes.append(f"the columns of {self.source!r} are matched by name")
        spec = replace(own, shape=(*own.shape[:-1], len(wanted)), columns=wanted)
        return Recoding(spec, columns=[places[found[name]] for name in wanted])

    def _codes_of(self, own: dict[str, Any], title: str, notes: list[str]) -> dict[str, Any]:
        found = matched(own, self.codes)
        # Other donors or batches are usual, but other classes are more likely other spellings.
        is_foreign = self.source == "targets" and not found and len(own) == len(self.codes) > 1
        if is_foreign and not self.as_one and all(isinstance(c, int) for c in own.values()):
            self._by_position("classes", self.codes, own, title)
            return own
        if is_foreign:
            warn(
                f"{title} has the classes {listed(own, 5)}, and {self.title} has none of them but "
                f"{listed(self.codes, 5)}. They count as different. Otherwise, name them alike."
            )
        first = max(self.codes.values()) + 1
        new = {name: code for code, name in enumerate((n for n in own if n not in found), first)}
        self.codes |= new
        if new:
            given = listed(new, 5), listed(new.values(), 5)
            notes.append("{!r} has the further {}, coded as {}".format(self.source, *given))
        return {name: self.codes[found.get(name, name)] for name in own}

    def _numbers(self, own: dict[str, Any], title: str) -> dict[str, Any] | None:
        """The first dataset has bare numbers, which only names that are numbers can match."""
        if all(map(_WHOLE_NUMBER.fullmatch, own)):
            return {name: _number(name) for name in own}
        self._unmatched(title, self.title, own)
        return None

    def _unnamed(self, dataset: Dataset, title: str, notes: list[str]) -> Recoding:
        """Bare numbers are codes, unless the classes' names are numbers that suit them better."""
        own = dataset.spec[self.source]
        if not self.codes or own.dtype.kind not in "iuf" or not len(dataset):
            return Recoding(own)
        if not all(map(_WHOLE_NUMBER.fullmatch, self.codes)):
            if self.as_one:
                self._unmatched(self.title, title, self.codes)
            return Recoding(own)
        by_name = {_number(name): code for name, code in self.codes.items()}
        if all(name == code for name, code in by_name.items()):
            return Recoding(own)
        values = {v for v in _distinct(dataset, self.source) if v in by_name or v >= 0}
        if all(by_name.get(value) == value for value in values):
            return Recoding(own)
        if not values <= set(self.codes.values()) and values <= set(by_name):
            notes.append(f"the numbers in {self.source!r} are matched to the classes' names")
            return Recoding(_holding(own, by_name.values()), by_name)
        if values <= set(by_name) or not values <= set(self.codes.values()):
            warn(
                f"The {self.source!r} of {title} are bare numbers, and the classes of {self.title} "
                f"are called {listed(self.codes, 5)}. The numbers are taken as codes, from 0. If "
                "they are names, give them as text."
            )
        return Recoding(own)

    @cached_property
    def _spellings(self) -> list[str]:
        """The text in the first dataset, and then any that others have added."""
        return list(filter(_is_label, _distinct(self.first, self.source)))

    def _to_text(self, dataset: Dataset, codes: dict[str, Any], notes: list[str]) -> Recoding:
        own = dataset.spec[self.source]
        are_sentences = not codes and len(self._spellings) > max(_FEW_CLASSES, len(self.first) // 3)
        if _is_one_hot(own) or are_sentences:
            return Recoding(own)
        if not codes:  # Text, or numbers that text such as "7" may spell.
            spelled = {
                v if isinstance(v, str) else f"{v:g}": v for v in _distinct(dataset, self.source)
            }
            codes = {name: value for name, value in spelled.items() if _is_label(name)}
            if own.dtype.kind not in "OSU" and not matched(codes, self._spellings):
                return Recoding(own)
        found = matched(codes, self._spellings)
        self._spellings.extend(name for name in codes if name not in found)
        values = {code: found.get(name, name) for name, code in codes.items()}
        if all(old == new for old, new in values.items()):
            return Recoding(own)
        notes.append(f"the classes of {self.source!r} are matched by name")
        return Recoding(replace(own, dtype=np.dtype(object), class_names=()), values)

    def _by_position(self, what: str, first: Iterable[str], own: Iterable[str], title: str) -> None:
        warn(
            f"The {what} of {self.source!r} are {listed(own, 5)} in {title}, but "
            f"{listed(first, 5)} in {self.title}. No name is shared, so they go by position. "
            "Name them alike."
        )

    def _unmatched(self, named: str, bare: str, names: Iterable[str]) -> None:
        cause = (
            f"The codes of {self.source!r} stand for {listed(names, 5)} in {named}, but {bare} has "
            "numbers without names, so they cannot be matched."
        )
        if self.as_one:
            raise ValueError(f"{cause} Store them with one coding.")
        warn(f"{cause} They are left as they are. Store both with names, or both without.")


def lacking(source: str, columns: Sequence[str], title: str, other: str) -> ValueError:
    """Return the error for `columns` that the dataset `title` lacks, and the `other` has."""
    return NeedsOption(
        f"{title} lacks the column{'s' * (len(columns) > 1)} {listed(columns, 10)} of {source!r}, "
        f"which {other} has. Add what is missing, or keep only the shared columns with ",
        Option("join", "inner", "open_dataset"),
        ".",
    )


def _codes(spec: Spec) -> dict[str, Any]:
    """The code of each class's name. Names that stand twice are told apart by their order."""
    codes, seen = enum_names(spec.dtype) if not spec.class_names else {}, Counter[str]()
    for code, name in enumerate(spec.class_names if spec.dtype.kind not in "OSU" else ()):
        seen[name] += 1
        codes[name if seen[name] == 1 else f"{name} ({seen[name]})"] = code
    return codes


def _is_one_hot(spec: Spec) -> bool:
    return spec.shape == (len(spec.class_names),) != (1,)


def _is_label(value: object) -> bool:
    return isinstance(value, str) and value.strip() not in _NO_LABEL


def _number(name: str) -> int:
    return int(name.partition(".")[0])


def _distinct(dataset: Dataset, source: str) -> list[Any]:
    """The values of `source`, sorted: its text if it has any, or else its numbers."""
    values = dataset.whole(source)
    values = values.compressed() if np.ma.isMaskedArray(values) else values.ravel()  # type: ignore[attr-defined]
    items = values.tolist() if values.dtype == object else np.unique(values).tolist()
    words: set[Any] = {text(item) for item in items if isinstance(item, str | bytes)}
    return sorted(
        words or {item for item in items if isinstance(item, int | float) and item == item}
    )


def _holding(spec: Spec, codes: Collection[int]) -> Spec:
    """Return `spec` without its names, and with a dtype that holds `codes`."""
    dtype = np.dtype(np.int64 if spec.dtype.kind in "OSU" else spec.dtype.str)
    if dtype.kind != "f" and codes:
        low, high = min(codes), max(codes)
        if dtype.kind == "b" or low < np.iinfo(dtype).min or high > np.iinfo(dtype).max:
            dtype = np.dtype(np.int64)
    return replace(spec, dtype=dtype, class_names=())
