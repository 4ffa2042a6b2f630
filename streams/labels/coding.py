"""A label book's labels in the form in which a dataset stores its targets."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streams.datasets import Dataset
from streams.datasets.computed import no_label, with_room_for_none
from streams.datasets.matching import codes_in, loosely, matched
from streams.errors import NeedsOption, choice, listed
from streams.labels.classes import Labels
from streams.labels.entries import number_in, tidied
from streams.labels.reading import Reading, row_shape
from streams.spec import Array, Rows, Spec, text


class Form:
    """The targets of a file, which are numbers or text, for a book's labels to be written over.

    Attributes:
        stored: The file's targets, or `None` if it has none that say anything.
        names: The name of each class, where targets are classes.
    """

    names: tuple[str, ...] | None = None

    def __init__(self, dataset: Dataset, labels: Labels | None, reading: Reading, blank: Array):
        """`blank` is one row with no label, for a file that has no `labels`."""
        self.labels, self.reading = labels, reading
        if labels is None:
            self.spec, self.stored = Spec.of(blank), blank.repeat(len(dataset))
            return
        self.spec, stored = dataset.spec["targets"], dataset.whole("targets")
        if np.ma.is_masked(stored):
            stored = stored.astype(with_room_for_none(stored.dtype))
            stored = np.ma.filled(stored, no_label(stored.dtype))
        self.stored = np.ma.getdata(stored)

    @property
    def is_text(self) -> bool:
        """Whether the targets are text."""
        return isinstance(self._example, str | bytes)

    def encoded(self, labels: Mapping[str, str]) -> Array:
        """What `written` takes for `labels`, which are given by their rows' names."""
        if self.is_text:
            return np.fromiter(labels.values(), object)
        numbers = list(map(number_in, labels.values()))
        if None in numbers:
            name = list(labels)[numbers.index(None)]
            raise NeedsOption(
                f"The label book has {labels[name]!r} for {name!r}, but the dataset's targets are "
                "numbers. Correct the label, or if they are classes, select with ",
                choice("stratify", "class"),
                ".",
            )
        return np.array(numbers, float)

    def written(self, length: int, rows: Rows, values: Array) -> Array:
        """The targets of `length` rows: the file's, then none, and `values` in `rows`."""
        return self._patched(self.stored, length, rows, values)

    def traits(self, targets: Array) -> Spec:
        """The spec of what `written` gave."""
        return replace(self.spec, shape=targets.shape[1:], dtype=targets.dtype)

    @property
    def _example(self) -> object:
        return self.stored[self.labels.known.argmax() if self.labels else 0 :].flat[0]

    def _patched(
        self, stored: Array, length: int, rows: Rows, values: Array, column: int | None = None
    ) -> Array:
        if isinstance(self._example, bytes):
            values = np.fromiter((text(value).encode() for value in values), object)
        dtype = _holding(stored.dtype, values)
        if length > len(stored) or column is not None:
            dtype = with_room_for_none(dtype)
        blank = no_label(dtype, self._example)
        targets = np.empty((length, *stored.shape[1:]), dtype)
        targets[: len(stored)] = stored
        table = targets.reshape(length, -1)
        if length > len(stored):
            table[len(stored) :] = blank
        if column is None:
            table[rows] = values.reshape(len(rows), table.shape[1])
        else:  # The other columns would give away a truth that nobody has labeled.
            table[rows] = blank
            table[rows, column] = values
        return targets


class ClassForm(Form):
    """The same for classes: the file's, in its order, and then the book's new ones as they came.

    Attributes:
        values: The stored value of each class. That of a one-hot row is its column.
        places: The index of each of the book's classes.
    """

    names: tuple[str, ...]

    def learn(self, classes: Sequence[str], used: Collection[str]) -> None:
        """Find the book's `classes` among the file's. Only those that are `used` must suit it."""
        own = self._own_classes()
        found, names = matched(classes, own), {value: name for name, value in own.items()}
        alike = {loosely(name): name for name in own}
        # Without labels in the file, the first word among the classes makes them all codes.
        self._are_coded = self.labels is None and not all(map(is_whole, classes))
        for name in classes:
            if name in found:
                continue
            number = number_in(name)
            if not self.is_text and number in names and number_in(names[number]) == number:
                found[name] = names[number]
            elif loosely(name) in alike and alike[loosely(name)] not in classes:
                found[name] = alike[loosely(name)]
            elif doubt := self._doubt(name, None if self.is_text else names.get(number)):
                if name in used:
                    raise ValueError(f"The label book has the class {name!r}, {doubt}")
            else:
                found[name], own[name] = name, self._new_value(name, own)
        self.names, order = tuple(own), {name: place for place, name in enumerate(own)}
        self.values = np.array(list(own.values()), str if self.is_text else np.int64)
        self.places = {name: order[own_name] for name, own_name in found.items()}
        if self.labels is not None and not self.is_text and len(self.labels.classes):
            self.values = self.values.astype(_holding(self.labels.classes.dtype, self.values))

    def indices(self, length: int, rows: Rows, values: Array) -> Array:
        """Each row's class, or -1, in what `written` gives."""
        indices = np.full(length, -1, np.int32)
        if self.labels is not None and self.labels.indices is not None:
            order = {value: place for place, value in enumerate(self.values.tolist())}
            table = np.array([*map(order.get, self.labels.classes.tolist()), -1])
            indices[: len(self.labels)] = table[self.labels.indices]
        indices[rows] = values
        return indices

    def encoded(self, labels: Mapping[str, str]) -> Array:
        return np.fromiter(map(self.places.__getitem__, labels.values()), np.int64)

    def written(self, length: int, rows: Rows, values: Array) -> Array:
        if not self._is_one_hot:
            column = self.reading.column if row_shape(self.spec) else None
            return self._patched(self.stored, length, rows, self.values[values], column)
        stored = self.stored.reshape(len(self.stored), -1)
        stored = np.pad(stored, [(0, 0), (0, len(self.names) - stored.shape[1])])
        stored[np.flatnonzero(~self.labels.known) if self.labels else []] = 0
        targets = np.pad(stored, [(0, length - len(stored)), (0, 0)])
        targets[rows] = values[:, None] == np.arange(len(self.names))
        return targets.reshape(length, *(1 if size == 1 else -1 for size in self.spec.shape))

    def traits(self, targets: Array) -> Spec:
        spec, values = super().traits(targets), self.values.tolist()
        is_bare = all(str(value) == name for value, name in zip(values, self.names, strict=True))
        if self.is_text or targets.dtype.kind in "bO" or (is_bare and not spec.class_names):
            return spec
        if self._is_one_hot and spec.columns:
            spec = replace(spec, columns=self.names)
        named = dict(enumerate(spec.class_names)) | dict(zip(values, self.names, strict=True))
        if sorted(named) == list(range(len(named))):
            return replace(spec, class_names=tuple(name for _, name in sorted(named.items())))
        codes = {name: int(value) for value, name in named.items()}
        return replace(
            spec, dtype=np.dtype(spec.dtype.str, metadata={"enum": codes}), class_names=()
        )

    @property
    def _is_one_hot(self) -> bool:
        return self.reading.column is None and bool(row_shape(self.spec))

    def _own_classes(self) -> dict[str, Any]:
        """The value of each class that the file has or names, so that none moves as labels come."""
        if self.labels is None:
            return {}
        names = dict(zip(self.labels.classes.tolist(), self.labels.names, strict=True))
        if self._is_one_hot:
            names = {column: str(column) for column in range(self.stored[0].size)}
        marks = [] if self._is_one_hot else [*self.reading.numbers, *(self.reading.markers or ())]
        names |= {c: n for n, c in codes_in(self.spec).items() if c not in marks and n not in marks}
        values = sorted(names)
        return dict(zip(tidied(map(names.__getitem__, values)), values, strict=True))

    def _doubt(self, name: str, coded: str | None) -> str | None:
        if coded is not None:
            return (
                f"which is the code of the dataset's class {coded!r}. A book knows classes by name "
                "and never by code. Label or guess those rows again, with the classes' names."
            )
        is_marker = name in self.reading.words or number_in(name) in self.reading.numbers
        if is_marker and self.labels is not None:
            return (
                "which in this dataset means no label. Remove those labels from the book, or "
                "select with another no_label=."
            )
        return None

    def _new_value(self, name: str, own: Mapping[str, Any]) -> Any:
        if self.is_text:
            return name
        number, taken = number_in(name), [*own.values(), *codes_in(self.spec).values()]
        is_coded = self._are_coded or self._is_one_hot or codes_in(self.spec)
        if not is_coded and number is not None and is_whole(name) and number not in taken:
            return int(number)
        value = int(max(taken, default=-1)) + 1
        while value < 0 or (value in self.reading.numbers and self.labels and not self._is_one_hot):
            value += 1
        return value


def form_for(
    dataset: Dataset,
    labels: Labels | None,
    reading: Reading,
    holds: str | None,
    classes: Sequence[str],
) -> Form | None:
    """The form of the dataset's `labels`, or else of a book's. `None` for masks and the like."""
    if labels is None:
        if holds == "numbers":
            return Form(dataset, None, reading, np.full(1, np.nan, np.float32))
        is_text = "targets" in dataset.spec and dataset.spec["targets"].dtype.kind in "OSUT"
        blank = (
            np.full(1, "", object) if is_text or holds == "text" or not classes else np.full(1, -1)
        )
        return (Form if holds == "text" else ClassForm)(dataset, None, reading, blank)
    if labels.indices is not None:
        return ClassForm(dataset, labels, reading, np.zeros(0))
    spec = dataset.spec["targets"]
    is_plain = not row_shape(spec) and spec.dtype.kind not in "cmMV"
    return Form(dataset, labels, reading, np.zeros(0)) if is_plain else None


def is_whole(name: str) -> bool:
    """Whether `name` is a whole number, as Python writes one."""
    number = number_in(name)
    return number is not None and abs(number) < 2**53 and str(int(number)) == name


def refuse_guesses(classes: Iterable[str]) -> ValueError:
    """The refusal of guesses beside targets that are not classes."""
    return NeedsOption(
        f"The label book has guesses of the classes {listed(classes, 5)}, but the targets are "
        "not read as classes. If they are, select with ",
        choice("stratify", "class"),
        ".",
    )


def _holding(dtype: np.dtype[Any], values: Array) -> np.dtype[Any]:
    """`dtype`, or a wider one if it cannot hold `values`."""
    if not len(values) or dtype.kind in "OfT":
        return dtype
    if dtype.kind in "SU":
        return np.promote_types(dtype, np.array(values.tolist(), dtype.kind).dtype)
    with np.errstate(invalid="ignore"):
        if np.array_equal(values.astype(dtype), values):
            return dtype
    return np.dtype(np.float64 if (values % 1).any() else np.int64)
