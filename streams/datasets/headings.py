"""Matching the named columns of several datasets, and the categories of each column."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from streams.datasets.matching import loosely, matched
from streams.datasets.recoded import Recoding
from streams.datasets.repeats import made_unique
from streams.errors import NeedsOption, Option, listed, warn
from streams.spec import Spec

_FEW_LEFT = 5  # Under one in so many of the narrowest dataset's columns.


class Headings:
    """The columns of `source` in the first dataset that names them, to which others are matched.

    Args:
        source: What messages call it.
        specs: Its spec in each dataset, of which one at least has `columns`.
        titles: What messages call each.
        inner: Keep only the columns that all have. Otherwise a missing one is refused.
        as_one: The datasets are to be read as one, so a further column is refused too.
    """

    def __init__(
        self, source: str, specs: Sequence[Spec], titles: Sequence[str], inner: bool, as_one: bool
    ) -> None:
        self.source, self.as_one, self.is_strict = source, as_one, as_one and not inner
        named = [(spec, title) for spec, title in zip(specs, titles, strict=True) if spec.columns]
        self.first, self.title = named[0]
        if _only_count(self.first.columns):
            others = (pair for pair in named if not _only_count(pair[0].columns))
            other = next(others, named[0])
            if not _are_names(self.first.columns, other[0].columns):
                self.first, self.title = other
        self.columns = self.first.columns
        for spec, _ in named if inner else ():
            if not _agree(spec.columns, self.columns) and _are_names(
                self.first.columns, spec.columns
            ):
                self.columns = tuple(filter(matched(self.columns, spec.columns).get, self.columns))
        fewest = min(len(spec.columns) for spec, _ in named)
        if 0 < _FEW_LEFT * len(self.columns) < fewest:
            warn(
                f"join='inner' keeps only {len(self.columns):,} of the columns of {source!r}, "
                f"though each dataset has {fewest:,} or more. Check that all name them alike, "
                "such as genes all by symbol or all by ID."
            )
        self._categories = [_Categories() for _ in self.columns if self.first.categories]

    def recoding(self, own: Spec, title: str, notes: list[str]) -> Recoding:
        """Return what makes a source of spec `own` agree, and add to `notes` what that does."""
        if not self.columns:
            raise ValueError(
                f"The datasets share no column of {self.source!r}, so join='inner' leaves none. "
                "Name the columns alike."
            )
        if self.as_one and bool(own.categories) != bool(self._categories):
            named, bare = (title, self.title) if own.categories else (self.title, title)
            raise ValueError(
                f"The codes of {self.source!r} have names in {named}, but {bare} has numbers "
                "without names, so they cannot be matched. Give both as tables."
            )
        spec, places = own, self._places(own.columns, title)
        if places is not None:
            notes.append(f"the columns of {self.source!r} are matched by name")
            spec = with_columns(own, self.columns, places)
        if not spec.categories or len(spec.categories) != len(self._categories):
            return Recoding(spec, columns=places)
        codes = []
        for column, known, names in zip(
            self.columns, self._categories, spec.categories, strict=True
        ):
            count = len(known.codes)
            codes.append(known.codes_of(names))
            if own is not self.first and len(known.codes) > count:
                new = [name for name, code in zip(names, codes[-1], strict=True) if code >= count]
                notes.append(f"{column!r} has the further {listed(new, 5)}, coded from {count}")
        if all(new == list(range(len(new))) for new in codes):
            return Recoding(spec, columns=places)
        notes.append(f"the codes of {self.source!r} are matched by name")
        return Recoding(spec, columns=places, categories=codes)

    def named(self, spec: Spec) -> Spec:
        """Return a matched `spec` with the categories of all, and in a list with the columns."""
        if spec.shape[-1:] != (len(self.columns),):
            return spec
        if self._categories and spec.dtype.kind in "iu":  # Bare numbers are taken as codes.
            names = tuple(known.names() for known in self._categories)
            spec = replace(spec, columns=spec.columns or self.columns, categories=names)
        return replace(spec, columns=self.columns) if self.as_one else spec

    def _places(self, own: tuple[str, ...], title: str) -> Sequence[int] | None:
        """Where `own` has each of the columns, unless they stay where they are."""
        wanted = self.columns
        if _agree(own, wanted) or not _are_names(self.first.columns, own):
            return None
        found = matched(wanted, own)
        if not found and len(wanted) == len(own):
            warn(
                f"The columns of {self.source!r} are {listed(own, 5)} in {title}, but "
                f"{listed(wanted, 5)} in {self.title}. No name is shared, so they go by position. "
                "Name them alike."
            )
            return None
        if missing := [name for name in wanted if name not in found]:
            raise lacking(self.source, missing, title, self.title)
        counts = Counter(own)
        if twice := [n for n, count in Counter(wanted).items() if max(count, counts[found[n]]) > 1]:
            raise ValueError(
                f"The columns of {self.source!r} in {title} are not in the order of {self.title}, "
                f"and cannot be matched, since several are called {listed(twice, 5)}. Give each "
                "column a name of its own."
            )
        if self.is_strict and len(own) > len(wanted):
            raise lacking(self.source, sorted({*own} - {*found.values()}), self.title, title)
        places = {name: place for place, name in enumerate(own)}
        return array("i", [places[found[name]] for name in wanted])  # A tenth of a list's memory.


class _Categories:
    """The code of each category of one column so far. Adding some costs only their own number."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self._names: tuple[str, ...] = ()
        self._spellings: defaultdict[str, list[str]] = defaultdict(list)
        self._unspelled: list[str] = []

    def codes_of(self, names: Sequence[str]) -> list[int]:
        """The code of each of `names`. Those that are new get the next ones."""
        found: dict[str, str] = {}
        if self.codes and (new := [name for name in names if name not in self.codes]):
            while self._unspelled:
                self._spellings[loosely(self._unspelled[-1])].append(self._unspelled.pop())
            alike = [one for name in new for one in self._spellings.get(loosely(name), ())]
            taken = set(names)
            found = matched(new, (name for name in alike if name not in taken))
        for name in names:
            if name not in self.codes and name not in found:
                self.codes[name] = len(self.codes)
                self._unspelled.append(name)
        return [self.codes[found.get(name, name)] for name in names]

    def names(self) -> tuple[str, ...]:
        """The categories in the order of their codes, as one tuple for all who ask."""
        if len(self._names) < len(self.codes):
            self._names = tuple(self.codes)
        return self._names


def with_columns(spec: Spec, columns: Sequence[str], places: Sequence[int]) -> Spec:
    """Return `spec` with the `columns` that it has at `places`. At -1 is one that it hasn't."""
    categories = tuple((*spec.categories, ())[place] for place in places if spec.categories)
    return replace(
        spec, shape=(*spec.shape[:-1], len(columns)), columns=tuple(columns), categories=categories
    )


def lacking(source: str, columns: Sequence[str], title: str, other: str) -> ValueError:
    """Return the error for `columns` that the dataset `title` lacks, and the `other` has."""
    return NeedsOption(
        f"{title} lacks the column{'s' * (len(columns) > 1)} {listed(columns, 10)} of {source!r}, "
        f"which {other} has. Add what is missing, or keep only the shared columns with ",
        Option("join", "inner", "open_dataset"),
        ".",
    )


def _agree(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Whether these are the same columns in the same order, though one's repeats are numbered."""
    return one == other or (len(one) == len(other) and made_unique(one) == made_unique(other))


def _only_count(columns: Sequence[str]) -> bool:
    """Whether these are 0, 1, 2 and so on, as pandas heads the columns that have no name."""
    return all(name == str(place) for place, name in enumerate(columns))


def _are_names(wanted: Sequence[str], own: Sequence[str]) -> bool:
    """Whether to go by name. Columns that only count do so if the other dataset picks from them."""
    if not own or not any(counting := [_only_count(wanted), _only_count(own)]):
        return bool(own)
    counted, other = (wanted, own) if counting[0] else (own, wanted)
    return not all(counting) and set(other) <= set(counted)
