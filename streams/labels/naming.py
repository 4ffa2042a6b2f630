"""Finding a label book's names among the rows of a dataset and a second pool."""

import hashlib
import os
import re
from collections.abc import Container, Iterable, Sequence
from functools import partial
from itertools import chain, repeat

import numpy as np

from streams.datasets import Dataset, Wrapper, inputs_of
from streams.datasets.matching import loosely
from streams.datasets.names import Names
from streams.errors import NeedsOption, Option, warn
from streams.labels.entries import number_in, tidied
from streams.labels.ledger import Ledger, Met
from streams.labels.reading import hash_values, row_shape
from streams.spec import Array, Rows

POOL = "pool:"
"""What stands before the number of a second pool's row, to make its name."""

_SAMPLE_ROWS, _SAMPLE_BYTES, _RAGGED_ROWS = 4096, 8 << 20, 32
_IDS = frozenset([Met(0, "", "ids")])  # What a book has met whose whole numbers are names.
# The first window of a recording without a name, or a row of a list's first part that has no file.
_FIRST_BY_PLACE = re.compile(r"0\[[\d:]+\]$|\[0\]/")
_ANEW = "export the labels, and add that file to a new book."


class ByNumber(Wrapper):
    """`base`, whose rows have no names, with `prefix` and its number as each row's name."""

    def __init__(self, base: Dataset, prefix: str) -> None:
        super().__init__(base)
        self.prefix, self.names = prefix, Names(len(base), partial(_numbers, prefix, len(base)))

    def whole(self, source: str) -> Array:
        return self.base.whole(source)


def with_names(dataset: Dataset, prefix: str = "") -> Dataset:
    """Return `dataset` with the names by which a book knows its rows."""
    return ByNumber(dataset, prefix) if dataset.names is None else dataset


class RowFinder:
    """The rows of named `datasets`, numbered end to end."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.names = tidied(chain.from_iterable(dataset.names or () for dataset in datasets))
        self._rows = dict(zip(self.names, range(len(self.names)), strict=True))
        if len(self._rows) < len(self.names):
            first = int(np.argmax(self.find(self.names) != np.arange(len(self.names))))
            size, name = len(datasets[0]), self.names[first]
            one, other = (
                f"row {row} of the dataset" if row < size else f"row {row - size} of the pool"
                for row in (first, self._rows[name])
            )
            raise ValueError(
                f"A label book needs a name of its own for each row, but {name!r} names {one} and "
                f"{other}. "
                + (
                    "Rename one of the two files or, if one is a copy, take it out of its folder."
                    if os.path.splitext(name)[1][1:2].isalpha()
                    else "Open the data with names= of a column that tells all rows apart."
                )
            )

    def find(self, names: Iterable[str]) -> Rows:
        """The row of each name, or -1."""
        return np.fromiter(map(self._rows.get, names, repeat(-1)), np.int64)


def roughly(name: str) -> str:
    """`name` without what a spreadsheet or another system may alter in it."""
    number = number_in(name)
    return loosely(name).replace("\\", "/") if number is None else str(number)


def note_ids(ledger: Ledger, names: Iterable[object]) -> None:
    """Until a book has met data, whole numbers that come as text are a dataset's `names`."""
    if any(isinstance(name, str) and name.isdecimal() for name in names) and not ledger.met(""):
        ledger.note_met("", _IDS)


def meet(ledger: Ledger, dataset: Dataset, elsewhere: Container[str] = ()) -> None:
    """Refuse `dataset` if the book's whole numbers stand for other rows, or else remember it.

    They are ids, or the numbers of rows that may grow at the end. A book that has none, but for
    the names of rows `elsewhere`, takes any data.
    """
    prefix = dataset.prefix if isinstance(dataset, ByNumber) else None
    if prefix is None and not any(map(str.isdecimal, dataset.names or ())):
        return
    met = ledger.met(prefix or "")
    try:
        known = (_with_ids if prefix is None else _with_numbers)(ledger, dataset, met)
    except NeedsOption:
        own = (n for n in ledger.names() if n.startswith(prefix or "") and n not in elsewhere)
        if any(name.removeprefix(prefix or "").isdecimal() for name in own):
            raise
        known = set(_IDS) if prefix is None else _with_numbers(ledger, dataset, set())
    if known != met:
        ledger.note_met(prefix or "", known)


def meet_places(ledger: Ledger, dataset: Dataset, role: str, has_entries: bool) -> None:
    """Where names only count rows, warn unless they count the rows that the book first met."""
    names = dataset.names or ()
    if isinstance(dataset, ByNumber) or not len(names):
        return
    is_count = names[0] == "0" and list(names) == _numbers("", len(names))
    if not (is_count or _FIRST_BY_PLACE.match(names[0])):
        return
    # Windows of another size or stride are other rows, which the first names tell.
    met = ledger.met(key := f"places of {role}" + f" {names[:2]}" * names[0].endswith("]"))
    try:
        if (known := _with_numbers(ledger, dataset, met if has_entries else set())) != met:
            ledger.note_met(key, known)
    except NeedsOption:
        warn(
            f"The names of {role}, such as {names[0]!r}, only tell each row's place, and the label "
            f"book {ledger.path} has met other rows in these places. So its labels may land on "
            "other rows. Keep the earlier data in front, in its order and with its features, or "
            f"give the rows names of their own. If these are the same rows, {_ANEW}"
        )


def _with_ids(ledger: Ledger, dataset: Dataset, met: set[Met]) -> set[Met]:
    """What the book has `met`, once it has met a `dataset` with whole numbers among its names."""
    count, names = max((one.rows for one in met), default=0), dataset.names or ()
    numbers = _numbers("", min(count, len(names)))
    if numbers and list(names[:count]) == numbers:  # An experiment's own data has such names.
        _with_numbers(ledger, dataset, met)
    elif any(name.isdecimal() and int(name) < count for name in names):
        raise NeedsOption(
            f"The label book {ledger.path} goes by row number, and these rows have other numbers "
            "as names, so its labels would land on other rows. Open the data as before, without ",
            Option("names"),
            f". If the book's numbers are these names after all, {_ANEW}",
        )
    return met or set(_IDS)


def _with_numbers(ledger: Ledger, dataset: Dataset, met: set[Met]) -> set[Met]:
    """What the book has `met`, once it has met a `dataset` whose rows go by number."""
    lead = "These rows have no names, so they go by number, but the label book"
    if met == _IDS:
        raise NeedsOption(
            f"{lead} {ledger.path} goes by name, and its ids would land on other rows. Open the "
            "data with ",
            Option("names"),
            f" of the column that has them. If they are row numbers after all, {_ANEW}",
        )
    length, shape = len(dataset), str(row_shape(dataset.spec[_source(dataset)]))
    alike = {one for one in met if one.shape == shape}
    shared = max((one for one in alike or met if one.rows <= length), default=None)
    if shared and shared.fingerprint == _fingerprint(dataset, shared.rows):
        if length <= max(alike or met).rows:
            return met
    elif met and (alike or length != max(met).rows):
        raise NeedsOption(
            f"{lead} {ledger.path} has numbered other rows: {max(met).rows:,} of them, which these "
            f"{length:,} don't begin with. Use that data in its order and with its features, or a "
            "new book. Rows opened with ",
            Option("names"),
            " may come in any order.",
        )
    elif met:
        warn(
            f"{lead} {ledger.path} has numbered rows of the shape {max(met).shape}, and these have "
            f"{shape}. They are as many, and from now on count as the same rows in the same order."
        )
    return met | {Met(length, shape, _fingerprint(dataset, length))}


def _source(dataset: Dataset) -> str:
    return "features" if "features" in dataset.spec else [*inputs_of(dataset), "targets"][0]


def _fingerprint(dataset: Dataset, length: int) -> str:
    """A hash of a sample of the first `length` rows. Their labels may change, so it has none."""
    source = _source(dataset)
    shape, digest = dataset.spec[source].shape, hashlib.sha256()
    size = None if None in shape else 4 * int(np.prod(shape))  # type: ignore[arg-type]
    most = _RAGGED_ROWS if size is None else min(_SAMPLE_ROWS, _SAMPLE_BYTES // (size or 1) + 2)
    count = min(most, length)
    batch = dataset.read(np.arange(count) * (length - 1) // max(count - 1, 1), [source])[source]
    for values in batch if size is None else [batch]:
        hash_values(digest, np.asarray(values))
    return digest.hexdigest()[:32]


def _numbers(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{row}" for row in range(count)]
