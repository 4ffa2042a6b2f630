"""What the types of columns leave open, learned once for all the parts of a table.

So the way that a table is cut into files changes no code, dtype or shape.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from streams.errors import listed, warn
from streams.formats.ranges import WORTH_A_WARNING
from streams.formats.tables.table import Coded, Field, Table, Values, coded, is_blank, is_missing
from streams.progress import tracked

MOST_CATEGORIES = 100_000
_FEW_CATEGORIES, _MANY_CATEGORIES = 20, 100
_TEXTS_LOOKED_AT = 200
_DISGUISES = {
    "dates": re.compile(
        r"(\d{4}[./-]\d\d[./-]\d\d|\d\d?[./ -](\d\d?|[A-Za-z]{3,9})[./ -]\d{4})([ T][\d:.+Z-]+)?"
    ),
    # Longer whole numbers are more often codes, as of post offices or products.
    "numbers": re.compile(r"[+-]?(\d+[.,]\d+|0|[1-9]\d{0,2})"),
}
_FILE = re.compile(r"\.(wav|flac|png|jpe?g|tiff?|bmp|webp|npy|h5|hdf5)$", re.IGNORECASE)
_WORDS_OF_A_SENTENCE = 4
_EMPTY = Field("empty")
_CALLED = {"number": "numbers", "date": "dates", "category": "categories", "list": "lists"}


class Facts:
    """What the values of one column have shown so far.

    Attributes:
        field: Its type in all parts, with what has been learned.
        negative: Whether a number is below zero.
    """

    def __init__(self, field: Field, most: int | None) -> None:
        self.field, self.negative, self._most = field, False, most
        self._declared: dict[str, None] = {}
        self._counts = Counter[str]()
        self._shapes: set[tuple[int | None, ...]] = set()
        self._gaps = self._may_have_gaps = False

    def declare(self, own: Field) -> None:
        """Take what a part says of itself."""
        self._gaps |= bool(own.gaps) or own.kind == "empty"
        self._may_have_gaps |= own.gaps is not False
        self._declared |= dict.fromkeys(own.classes or ())
        self._shapes |= {own.shape} if own.shape is not None else set()

    def needs(self, own: Field) -> bool:
        """Whether more values of a part that is of the type `own` could tell anything."""
        dtype = self.field.dtype
        if own.kind == "list":
            is_settled = set(self._shape) == {None} and self._shapes and dtype.kind not in "bu"
            return not is_settled and (own.shape is None or own.gaps is None)
        if own.kind == "number":
            return self._may_have_gaps and dtype.kind != "f"
        return own.kind in ("text", "category") and own.classes is None and not self.overflows

    def observe(self, own: Field, values: Values) -> None:
        """Take the next block."""
        if isinstance(values, Coded) or own.kind in ("text", "category"):
            codes, words = coded(values)
            counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:].tolist()
            for word, count in zip(words, counts, strict=True):
                if word is None or is_blank(word):
                    continue
                if own.kind == "category":
                    self._declared[word] = None
                elif count:
                    self._counts[word] += count
            return
        missing = is_missing(values)
        self._gaps |= bool(missing.any())
        if own.kind == "number":
            self.negative |= bool((np.ma.filled(values, 0) < 0).any())
        elif values.ndim > 1:
            self._shapes.add(values.shape[1:])
        else:
            self._shapes |= {row.shape for row in values[~missing]}

    def end(self) -> None:
        """Put what was learned into `field`."""
        classes = tuple(self._declared | dict.fromkeys(sorted(self._counts)))
        self.field = replace(self.field, gaps=self._gaps, classes=classes, shape=self._shape)

    @property
    def _shape(self) -> tuple[int | None, ...]:
        axes = max(map(len, self._shapes), default=1)
        sizes = zip(*((shape + (0,) * axes)[:axes] for shape in self._shapes), strict=True)
        return tuple(seen[0] if len(set(seen)) == 1 else None for seen in sizes) or (None,)

    @property
    def overflows(self) -> bool:
        """Whether there are so many texts that they are no longer counted."""
        return self._most is not None and len(self._counts) > self._most

    @property
    def is_varied(self) -> bool:
        """Whether its text repeats too seldom to be categories, as names and ids do."""
        count, rows = len(self._counts), self._counts.total()
        # A few rows, as a test split has, may well show each of a hundred countries once or twice.
        is_unique = count > _FEW_CATEGORIES and count > 0.9 * rows
        return self.overflows or is_unique or (count > _MANY_CATEGORIES and self._seldom_repeats)

    @property
    def disguise(self) -> str:
        """What its text spells, if that is nearly all dates or numbers."""
        texts = list(itertools.islice(self._counts, _TEXTS_LOOKED_AT))
        if len(texts) <= _FEW_CATEGORIES or any(re.fullmatch(r"0\d+", text) for text in texts):
            return ""
        for what, pattern in _DISGUISES.items():
            if sum(bool(pattern.fullmatch(text.strip())) for text in texts) > 0.8 * len(texts):
                return f"{what} stored as text"
        return ""

    @property
    def lists_files(self) -> bool:
        """Whether its text is the names of files, by the first."""
        return bool(_FILE.search(next(iter(self._counts or self._declared), "")))

    @property
    def is_prose(self) -> bool:
        """Whether its text is sentences, which seldom repeat."""
        words = sum(len(text.split()) for text in self._counts)
        is_long = words >= _WORDS_OF_A_SENTENCE * len(self._counts)
        return len(self._counts) > 2 and is_long and self._seldom_repeats

    @property
    def _seldom_repeats(self) -> bool:
        return 2 * len(self._counts) > self._counts.total()


class Survey:
    """The columns of `tables`, which are read as one.

    Attributes:
        rounded: The columns whose lost digits have been warned of.
    """

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables, self.rounded = tables, set[str]()
        self._fields: dict[str, dict[Table, Field]] = {}
        self._joint: dict[str, Field] = {}
        self._facts: dict[str, Facts] = {}
        self._fetched = 0

    def fields(self, column: str) -> dict[Table, Field]:
        """The type of `column` in each part that has it.

        pandas calls a column of nothing but gaps a float. Where types differ, it counts as empty.
        """
        if column not in self._fields:
            own = {table: table.fields[column] for table in self.tables if column in table.fields}
            if len({field.kind for field in own.values()} - {"empty"}) > 1:
                own = {t: _EMPTY if _has_no_value(t, column) else f for t, f in own.items()}
            self._fields[column] = own
        return self._fields[column]

    def field(self, column: str) -> Field:
        """The type that holds `column` of all parts."""
        if column not in self._joint:
            self._joint[column] = self._reconciled(column)
        return self._joint[column]

    def _reconciled(self, column: str) -> Field:
        typed = {t: f for t, f in self.fields(column).items() if f.kind != "empty"}
        if not typed:
            return _EMPTY
        (first, one), *_ = typed.items()
        for table, other in typed.items():
            if _sort(one) != _sort(other):
                raise ValueError(
                    f"The column {column!r} holds {called(other)} in {table.title}, but "
                    f"{called(one)} in {first.title}. Write it with one type, or leave it out."
                )
        has_categories = any(field.kind == "category" for field in typed.values())
        dtype = np.result_type(*{field.dtype for field in typed.values()})
        return Field(
            "category" if has_categories else one.kind, dtype, what=one.what, rate=one.rate
        )

    def facts(self, columns: Iterable[str], most: int | None = None) -> dict[str, Facts]:
        """Learn `columns` in one pass over each part. Stop counting text beyond `most` values."""
        columns = list(columns)
        new = {
            column: Facts(self.field(column), most)
            for column in columns
            if column not in self._facts or (self._facts[column].overflows and most is None)
        }
        parts: dict[Table, dict[str, Field]] = defaultdict(dict)
        for column, facts in new.items():
            for table, own in self.fields(column).items():
                parts[table][column] = own if own.kind == "empty" else table.known(column)
                facts.declare(parts[table][column])
        for table, fields in (
            tracked("Surveying", parts.items(), len(parts), "files") if new else ()
        ):
            unknown = [column for column in fields if new[column].needs(fields[column])]
            before = table.surveyed
            for block in table.scan(unknown) if unknown else ():
                for column in unknown:
                    new[column].observe(fields[column], block[column])
                if not (unknown := [c for c in unknown if new[c].needs(fields[c])]):
                    break
                before = self._count(table, before, unknown)
        for facts in new.values():
            facts.end()
        self._facts |= new
        return {column: self._facts[column] for column in columns}

    def _count(self, table: Table, before: int, columns: Sequence[str]) -> int:
        """Add what `table` has fetched since `before`, and warn once all parts add up to much."""
        earlier, self._fetched = self._fetched, self._fetched + table.surveyed - before
        if earlier < WORTH_A_WARNING <= self._fetched:
            warn(
                f"Opening fetches all of {listed(columns, 3)} in {table.title} and its other "
                "parts, to learn the categories, shapes or gaps. Store numbers, or lists of one "
                "length, with Parquet's statistics, or leave the columns out."
            )
        return table.surveyed


def called(field: Field) -> str:
    """What messages say that a column holds."""
    return field.what or _CALLED.get(field.kind, field.kind)


def _sort(field: Field) -> tuple[str, bool, bool]:
    kind = {"category": "text", "file": field.what}.get(field.kind, field.kind)
    return kind, field.dtype.kind == "O", field.dtype.kind == "m"


def _has_no_value(table: Table, column: str) -> bool:
    if table.fields[column].kind in ("empty", "other"):
        return table.fields[column].kind == "empty"
    return all(is_missing(block[column]).all() for block in table.scan([column]))
