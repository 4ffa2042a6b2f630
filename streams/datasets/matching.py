"""Matching one source of a dataset to the same source of another: its classes, by their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from streams.datasets.base import Dataset
from streams.datasets.recoded import Recoding
from streams.errors import listed, warn
from streams.spec import Spec, enum_names, text

# Text that means no label. NumPy writes the last two where -1 and NaN share a list with names.
_NO_LABEL = ("", "-1", "nan")
_FEW_CLASSES = 100
_TRUTHS = {"false": 0, "no": 0, "true": 1, "yes": 1}
_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d{1,18}(\.0*)?\s*")
_NUMBER = re.compile(r"\s*[+-]?\d{1,18}(\.\d*)?\s*")


def matched(names: Iterable[str], among: Iterable[str]) -> dict[str, str]:
    """Find each of `names` in `among`: as it is, or else in another letter case and spacing.

    Names that differ only so within one list stay apart, and match only as they are.
    """
    names, among = dict.fromkeys(names), dict.fromkeys(among)
    found = {name: name for name in names if name in among}
    if len(found) == len(names):
        return found
    left, free = ([name for name in side if name not in found] for side in (names, among))
    counts = Counter(map(loosely, [*left, *free]))
    spelled = {loosely(name): name for name in free}
    for name in left:
        if counts[loosely(name)] == 2 and loosely(name) in spelled:
            found[name] = spelled[loosely(name)]
    return found


def are_shuffled(one: Spec, other: Spec) -> bool:
    """Whether a class has other codes in two specs, or a column other places."""
    lists = [(one.columns, other.columns), *zip(one.categories, other.categories, strict=False)]
    places = [[{name: n for n, name in enumerate(names)} for names in pair] for pair in lists]
    return any(
        ours != theirs and any(ours[a] != theirs[b] for a, b in matched(ours, theirs).items())
        for ours, theirs in ([codes_in(one), codes_in(other)], *places)
    )


def loosely(name: str) -> str:
    """`name` without its letter case and spacing, or the `.0` that pandas gives a whole number."""
    name = "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
    return name[:-2] if name.endswith(".0") and _WHOLE_NUMBER.fullmatch(name) else name


class Coding:
    """The classes of `source` in a first dataset, to which others are matched.

    A class that only a later one has gets the next code. With `as_one` the datasets are to be read
    as one, and nothing may be left to their positions.

    Attributes:
        spec: That of the first dataset.
        codes: The code of each class's name so far, where the first dataset stores codes.
    """

    def __init__(self, source: str, first: Dataset, title: str, as_one: bool) -> None:
        self.source, self.first, self.title, self.as_one = source, first, title, as_one
        self.spec = first.spec[source]
        self.codes = codes_in(self.spec)
        self._others: Coding | None = None

    def recoding(self, dataset: Dataset, title: str, notes: list[str]) -> Recoding:
        """Return what makes the source of `dataset` agree, and add to `notes` what that does."""
        own = dataset.spec[self.source]
        if own.ragged and not own.class_names:
            return Recoding(own)
        codes, may_be_classes = codes_in(own), bool(self.codes) or self.source == "targets"
        if self.spec.dtype.kind in "OSU" and (codes or may_be_classes):
            if not self._spellings:
                return self._like_the_others(dataset, title, notes)
            return self._to_text(dataset, codes, title, notes)
        if is_text := may_be_classes and own.dtype.kind in "OSU":
            names = distinct(dataset, self.source)
            codes = {name: name for name in names if is_label(name) or name in self.codes}
        if not codes:
            return self._unnamed(dataset, title, notes)
        if self.codes:
            new = self._codes_of(codes, title, notes)
        elif all(map(_WHOLE_NUMBER.fullmatch, codes)):
            new = {name: int(_number(name, own)) for name in codes}
            new = new if is_text or new == codes else self._numbers(codes, new, own, title)
        elif self.spec.dtype.kind == "b" and set(map(loosely, codes)) <= set(_TRUTHS):
            new = {name: _TRUTHS[loosely(name)] for name in codes}
        else:
            self._unmatched(title, self.title, codes)
            return self._like_the_others(dataset, title, notes)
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

    def _codes_of(self, own: dict[str, Any], title: str, notes: list[str]) -> dict[str, Any]:
        found = matched(own, self.codes)
        # Other donors or batches are usual, but other classes are more likely other spellings.
        is_foreign = self.source == "targets" and not found and len(own) == len(self.codes) > 1
        if is_foreign and not self.as_one and all(isinstance(c, int) for c in own.values()):
            warn(
                f"The classes of {self.source!r} are {listed(own, 5)} in {title}, but "
                f"{listed(self.codes, 5)} in {self.title}. No name is shared, so they go by "
                "position. Name them alike."
            )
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

    def _numbers(
        self, own: dict[str, int], by_name: dict[str, int], spec: Spec, title: str
    ) -> dict[str, int]:
        """Tell whether the first dataset's bare numbers are the codes `own`, or their names."""
        names, codes = set(by_name.values()), set(own.values())
        width = self.spec.shape[0] if _is_one_hot(spec) and self.spec.shape else None
        values = set(range(width) if width else distinct(self.first, self.source))
        if codes <= values and not names <= values:
            as_codes = codes == values - {-1}
            warn(
                f"The {self.source!r} of {self.title} are the bare numbers "
                f"{listed(sorted(values), 5)}, and the classes of {title} are called "
                f"{listed(own, 5)}. The numbers are taken as "
                f"{'the codes of these, from 0' if as_codes else 'such names'}. Store both with "
                "names, or both without."
            )
            if as_codes:
                return own
        if -1 in names:
            self._keep_minus_one(names, values, title)
        return by_name

    def _keep_minus_one(self, own: set[Any], first: set[Any], title: str) -> None:
        """Refuse a class called -1 where that would turn into the mark of no label."""
        both = {str(value).strip().removesuffix(".0").lstrip("+") for value in own | first}
        is_shared = bool({-1, "-1"} & first) and not self.as_one
        if both != {"-1", "1"} and not is_shared:
            raise ValueError(
                f"{title} has a class called '-1' in {self.source!r}, but in the coding of "
                f"{self.title} that means no label. Store both with one coding, or rename it."
            )

    def _like_the_others(self, dataset: Dataset, title: str, notes: list[str]) -> Recoding:
        """The first dataset has no names, so later ones follow the first of them that has."""
        own = dataset.spec[self.source]
        if self._others is None:
            self._others = Coding(self.source, dataset, title, self.as_one)
            return Recoding(own)
        recoding = self._others.recoding(dataset, title, notes)
        return replace(recoding, spec=self._others.named(recoding.spec))

    def _unnamed(self, dataset: Dataset, title: str, notes: list[str]) -> Recoding:
        """Bare numbers are codes, unless the classes' names are numbers that suit them better."""
        own = dataset.spec[self.source]
        if own.dtype.kind == "b":
            truths = {_TRUTHS.get(loosely(name)): code for name, code in self.codes.items()}
            if set(truths) == {0, 1} and truths != {0: 0, 1: 1}:
                return Recoding(_holding(own, truths.values()), truths)
        if not self.codes or own.dtype.kind not in "iuf" or not len(dataset):
            return Recoding(own)
        numbers = {name: _number(name, own) for name in self.codes if _NUMBER.fullmatch(name)}
        by_name = {number: self.codes[name] for name, number in numbers.items()}
        codes, are_all = set(self.codes.values()), len(numbers) == len(self.codes)
        if all(name == code for name, code in by_name.items()):
            if self.as_one and not are_all:
                self._unmatched(self.title, title, self.codes)
            return Recoding(own)
        values = {v for v in distinct(dataset, self.source) if v in by_name or v >= 0}
        if all(by_name.get(value) == value for value in values):
            return Recoding(own)
        # In a table, people write names. A 0 may still be a program's code.
        columns = dataset.stored_column(self.source).innermost()
        are_written = are_all and 0 not in values and any(column.heading for column in columns)
        if (are_written or not values <= codes) and values <= set(by_name):
            if values <= codes:
                warn(
                    f"The {self.source!r} of {title} are bare numbers, and the classes of "
                    f"{self.title} are called {listed(self.codes, 5)}. The numbers are taken as "
                    "such names. If they are codes from 0, write the names in their place."
                )
            notes.append(f"the numbers in {self.source!r} are matched to the classes' names")
            return Recoding(_holding(own, by_name.values()), by_name)
        if self.as_one and not are_all:
            self._unmatched(self.title, title, self.codes)
        # Beside '1', '2' and '3+', the numbers 1, 2 and 3 look like codes only if there is a 0.
        if values <= set(by_name) or not values <= codes or not (are_all or 0 in values):
            warn(
                f"The {self.source!r} of {title} are bare numbers, and the classes of {self.title} "
                f"are called {listed(self.codes, 5)}. The numbers are taken as codes, from 0. If "
                "they are names, give them as text."
            )
        return Recoding(own)

    @cached_property
    def _spellings(self) -> list[str]:
        """The text in the first dataset, and then any that others have added."""
        return list(filter(is_label, distinct(self.first, self.source)))

    def _to_text(
        self, dataset: Dataset, codes: dict[str, Any], title: str, notes: list[str]
    ) -> Recoding:
        own = dataset.spec[self.source]
        are_sentences = not codes and len(self._spellings) > max(_FEW_CLASSES, len(self.first) // 3)
        if _is_one_hot(own) or are_sentences:
            return Recoding(own)
        if "-1" in codes:
            self._keep_minus_one(set(codes), set(distinct(self.first, self.source)), title)
        if not codes:  # Text, or numbers that text such as "7" may spell.
            codes = {self._spelled(value, own): value for value in distinct(dataset, self.source)}
            labels = list(filter(is_label, codes))
            if own.dtype.kind in "OSU":
                codes = {name: codes[name] for name in labels}
            elif labels and not matched(labels, self._spellings):
                self._unmatched(self.title, title, self._spellings)
                return Recoding(own)
        found = matched(codes, self._spellings)
        self._spellings.extend(name for name in codes if name not in found and is_label(name))
        values = {code: found.get(name, name) for name, code in codes.items()}
        if all(old == new for old, new in values.items()):
            return Recoding(own)
        notes.append(f"the classes of {self.source!r} are matched by name")
        return Recoding(replace(own, dtype=np.dtype(object), class_names=()), values)

    def _spelled(self, value: Any, spec: Spec) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, bool):
            words = (word for word in self._spellings if _TRUTHS.get(loosely(word)) == value)
            return next(words, str(int(value)))
        is_whole = float(value).is_integer()
        return str(int(value) if is_whole else spec.dtype.type(value))

    def _unmatched(self, named: str, bare: str, names: Iterable[str]) -> None:
        cause = (
            f"The codes of {self.source!r} stand for {listed(names, 5)} in {named}, but {bare} has "
            "numbers without names, so they cannot be matched."
        )
        if self.as_one:
            raise ValueError(f"{cause} Store them with one coding.")
        warn(f"{cause} They are left as they are. Store both with names, or both without.")


def codes_in(spec: Spec) -> dict[str, Any]:
    """The code of each class's name. Names that stand twice are told apart by their order."""
    codes, seen = enum_names(spec.dtype) if not spec.class_names else {}, Counter[str]()
    for code, name in enumerate(spec.class_names if spec.dtype.kind not in "OSU" else ()):
        seen[name] += 1
        codes[name if seen[name] == 1 else f"{name} ({seen[name]})"] = code
    return codes


def _is_one_hot(spec: Spec) -> bool:
    return spec.shape == (len(spec.class_names),) != (1,)


def is_label(value: object) -> bool:
    """Whether `value` is text, other than what stands for no label."""
    return isinstance(value, str) and value.strip() not in _NO_LABEL


def _number(name: str, spec: Spec) -> float:
    """The value that a source of `spec` holds where it means the number `name`."""
    if _WHOLE_NUMBER.fullmatch(name):
        return int(name.partition(".")[0])
    return float(spec.dtype.type(name) if spec.dtype.kind == "f" else name)


def distinct(dataset: Dataset, source: str) -> list[Any]:
    """The values of `source`, sorted: its text if it has any, or else its numbers."""
    values = dataset.whole(source)
    values = values.compressed() if np.ma.isMaskedArray(values) else values.ravel()  # type: ignore[attr-defined]
    items = values.tolist() if values.dtype == object else np.unique(values).tolist()
    texts = str | bytes
    words: set[Any] = set(map(text, {item for item in items if isinstance(item, texts)}))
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
