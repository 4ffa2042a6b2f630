"""Which columns make each source, and what is doubtful about that."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from streams.datasets.matching import matched
from streams.errors import NeedsOption, Option, listed, unknown_name, warn
from streams.formats.names import FEATURES, TARGETS
from streams.formats.sources import SourceMap
from streams.formats.tables.survey import MOST_CATEGORIES, Survey, called
from streams.formats.tables.table import Table

CATEGORIES = "categories"
"""The source of the codes, where columns of categories go side by side."""

Columns = str | tuple[str, ...]

_SCALARS = ("number", "date", "text", "category", "empty")
_COLUMNS_SPELLED_OUT = 15
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_ID = re.compile(r"(.* )?(id|uuid|guid)|id .*|idx|index|unnamed 0|(row|patient)( number| no)?")
_SPLIT = re.compile(
    r"(data |cv |k ?)?(split|fold)( id| name)?|subset|partition|is (train|valid|val|test)"
)
_LABEL = re.compile(r"(.* )?labels?( .*)?|targets?( names?| text| class| \d+)?|ground truth")
_PERHAPS_LABEL = re.compile(r"class(es| name| id)?|outcome|diagnosis|survived|species")


class Choice:
    """The columns of `table` that `sources` ask for. Choosing reads no values.

    Attributes:
        columns: For each source that the table has, a lone column, or those side by side.
        absent: For each other source, the column that the table lacks.
        index: The columns that name the rows.
    """

    def __init__(self, table: Table, survey: Survey, sources: SourceMap, names: str | None) -> None:
        self.table, self.survey, self.sources = table, survey, sources
        self.columns: dict[str, Columns] = {}
        self.absent: dict[str, str] = {}
        self.index = table.index
        if names is not None:
            if (found := self._find(names)) is None:
                raise unknown_name("column", names, table.fields, f"{table.title}, for names=")
            self.index = (found,)
        self._names = names
        self._open: list[str] = []  # The source of whatever is not named elsewhere.
        paths: Mapping[str, Any] = sources.paths or {"features": "features", "targets": "targets"}
        for source, path in paths.items():
            self._choose(source, path)
        if self._open[1:]:
            raise ValueError(
                f"Only one source can take the remaining columns, but {listed(self._open)} do. "
                "List the columns of all but one."
            )
        for source in self._open:
            self._choose_rest(source, by_name=paths[source] is not ...)
        self.columns = {source: self.columns[source] for source in paths if source in self.columns}

    def _find(self, name: object) -> str | None:
        fields = self.table.fields
        return str(name) if str(name) in fields else matched([str(name)], fields).get(str(name))

    def _usual(self, names: Collection[str], among: Collection[str]) -> list[str]:
        return [column for column in among if column.strip().lower() in names]

    def _unnamed(self) -> list[str]:
        named = {*self.index, *self.table.index}
        named.update(*([own] if isinstance(own, str) else own for own in self.columns.values()))
        return [column for column in self.table.fields if column not in named]

    def _choose(self, source: str, path: Any) -> None:
        by_name = not self.sources.outright
        if path is ... or (by_name and source == "features"):
            self._open.append(source)
        elif by_name and source == "targets":
            taken = {*self.sources.paths, *self.index} - {"targets"}
            usual = self._usual(TARGETS, [name for name in self.table.fields if name not in taken])
            if usual[1:]:
                raise self._refusal(
                    f"has several columns that could be the labels: {listed(usual)}. Say which",
                    {"features": ..., "targets": max(usual, key=len)},
                )
            if usual:
                self.columns[source] = usual[0]
            elif self.sources.paths:
                self.absent[source] = source
        else:
            wanted = path if isinstance(path, tuple) else (path,)
            if not wanted or not all(isinstance(name, str | int) for name in wanted):
                raise TypeError(
                    f"The source {source!r} is given as {path!r}, which names no columns. Pass a "
                    "column's name, a list of names, or ... for all that are not named elsewhere."
                )
            if lacking := [name for name in wanted if self._find(name) is None]:
                if not (by_name and source == CATEGORIES):
                    self.absent[source] = str(lacking[0])
                return
            found = tuple(filter(None, map(self._find, wanted)))
            self.columns[source] = found if isinstance(path, tuple) else found[0]

    def _choose_rest(self, source: str, *, by_name: bool) -> None:
        rest = self._unnamed()
        if "targets" not in self.sources.paths and source != "targets" and self.sources.paths:
            # Labels that nobody asked for are still no features.
            labels = self._usual(TARGETS - {"y"} if self._usual({"x"}, rest) else TARGETS, rest)
            rest = [column for column in rest if column not in labels]
        plain = [c for c in rest if not any(_is(p, c) for p in (_ID, _SPLIT, _LABEL))]
        sounds = [column for column in rest if self._kind(column) == "sound"]
        usual = (self._usual(FEATURES, rest) or sounds) if by_name else []
        if usual[1:]:
            raise self._refusal(
                f"has several columns that could be the features: {listed(usual)}. Say which",
                self._with({source: usual[0]}),
            )
        if usual and self._kind(usual[0]) in ("number", "date", "category") and plain[1:]:
            others = [column for column in plain if column not in usual]
            raise self._refusal(
                f"has a column {usual[0]!r}, which is a usual name for all the features, but it "
                f"holds one value a row, beside {listed(others, 10)}. Say what the features and "
                "the labels are",
                self._with({source: ...}),
            )
        is_lone = len(plain) == 1 and self._kind(plain[0]) not in ("number", "date", "category")
        if usual or (is_lone and self._kind(plain[0]) != "empty"):
            self.columns[source] = (usual or plain)[0]
        elif rest:
            self.columns[source] = tuple(rest)
        elif self.sources.paths:
            self.absent[source] = source

    def _kind(self, column: str) -> str:
        return self.survey.field(column).kind

    def coded(self, source: str) -> tuple[str, ...]:
        """Those of a source's side-by-side columns that go to `categories`."""
        columns = self.columns[source]
        side_by_side = () if isinstance(columns, str) else columns
        return tuple(c for c in side_by_side if self._kind(c) in ("text", "category"))

    def held(self) -> list[str]:
        """The sources that the table gives. A column of labels with none in it gives none."""
        held = []
        for source, own in self.columns.items():
            if source == "targets" and isinstance(own, str):
                held += [source] * (self.survey.fields(own)[self.table].kind != "empty")
            else:
                held += [source] * bool(self.sources.paths or self.coded(source) != own)
                held += [CATEGORIES] * bool(self.coded(source))
        return held

    def check(self) -> None:
        """Refuse what cannot be read as it was asked for. Reads side-by-side text."""
        for source, column in self.absent.items():
            if column == source == "features":
                raise ValueError(
                    f"{self.table.title} has no column left for 'features', only "
                    f"{listed(self.table.fields)}. Add one, or name fewer elsewhere."
                )
            raise unknown_name("column", column, self.table.fields, self.table.title)
        if not self.columns:
            raise ValueError(f"{self.table.title} has no columns. Write it again.")
        for source, columns in self.columns.items():
            if isinstance(columns, tuple):
                self._check_side_by_side(source, columns)
        self._check_categories([source for source in self.columns if self.coded(source)])

    def _check_side_by_side(self, source: str, columns: Sequence[str]) -> None:
        is_open = source in self._open
        fields = {column: self.survey.field(column) for column in columns}
        odd = {c: called(field) for c, field in fields.items() if field.kind not in _SCALARS}
        texts = self.survey.facts(self.coded(source), MOST_CATEGORIES if is_open else None)
        for column, facts in texts.items():
            if facts.is_prose:
                odd[column] = "free text"
            elif facts.is_varied and is_open:
                odd[column] = "text that seldom repeats"
        if not odd:
            return
        left_out = [c for c in columns if c in odd or (is_open and self._doubt(c))]
        alone = [c for c in odd if fields[c].kind != "other" and not _is(_ID, c)]
        raise self._refusal(
            "has columns that are neither numbers nor categories, and so cannot go side by side: "
            + ", ".join(f"{column!r} ({what})" for column, what in list(odd.items())[:10])
            + ". "
            + (f"One can be a source alone, as in {{{source!r}: {alone[0]!r}}}. " if alone else "")
            + "Text counts as categories where you list it. "
            * ("text that seldom repeats" in odd.values())
            + "Or keep them out",
            self._without(source, left_out),
        )

    def _check_categories(self, owners: Sequence[str]) -> None:
        for source in owners:
            if source == "targets" or self.sources.traits.get(source, {}).get("hidden"):
                raise ValueError(
                    f"{listed(self.coded(source))} of {source!r} would go to the source "
                    f"{CATEGORIES!r}, which unlabeled rows show. Make each a source of its own."
                )
        is_taken = CATEGORIES in self.columns and self.columns[CATEGORIES] != self.coded(CATEGORIES)
        if owners[1:] or (owners and is_taken):
            raise ValueError(
                f"The columns {listed(self.coded(owners[0]), 5)} of {owners[0]!r} go to the source "
                f"{CATEGORIES!r}, so "
                + (
                    "no other source can have that name. Give it another."
                    if CATEGORIES in self.columns
                    else f"those of {owners[1]!r} cannot. Put all categories in one list."
                )
            )

    def warn(self) -> None:
        """Warn of columns that nobody listed, and whose names say that they are no features."""
        for source in self._open:
            columns = self.columns[source]
            doubts = {c: self._doubt(c) for c in columns} if isinstance(columns, tuple) else {}
            if doubts := {column: doubt for column, doubt in doubts.items() if doubt}:
                found = ", ".join(f"{c!r} looks like {d}" for c, d in list(doubts.items())[:10])
                warn(
                    f"Among the {source!r} of {self.table.title}, {found}. To keep "
                    f"{'them' if doubts.keys() - {min(doubts)} else 'it'} out, pass "
                    f"{_option(self._without(source, doubts))}. Listed columns draw no warning."
                    + self._holding_out(doubts)
                )
            elif advice := self._holding_out(self._unnamed() if not self.sources.paths else ()):
                warn(f"All rows of {self.table.title} count as training rows.{advice}")

    def _holding_out(self, columns: Collection[str]) -> str:
        splits = [c for c in columns if _is(_SPLIT, c) and "fold" not in c.lower()]
        return "".join(
            f" To hold rows out by {column!r}, make it a source, and pass groups={column!r} and "
            "lists of its values as valid= and test= to select()."
            for column in splits[:1]
        )

    def _doubt(self, column: str) -> str:
        if _is(_SPLIT, column):
            return "a split"
        if _is(_LABEL, column) or ("targets" not in self.columns and _is(_PERHAPS_LABEL, column)):
            return "a label"
        return "an id" if _is(_ID, column) else ""

    def _with(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The option `sources` that gives the present choice, but for `changes`."""
        own = {s: list(c) if isinstance(c, tuple) else c for s, c in self.columns.items()}
        return {**changes, **own, **changes}

    def _without(self, source: str, columns: Collection[str]) -> dict[str, Any]:
        kept = [column for column in self.columns[source] if column not in columns]
        labels = [column for column in columns if self._doubt(column) == "a label"]
        targets = {"targets": labels[0]} if labels and "targets" not in self.columns else {}
        others = {column: column for column in columns if column not in targets.values()}
        readable = [column for column in others if self._kind(column) != "other"]
        if source in self._open and kept[_COLUMNS_SPELLED_OUT:] and readable == list(others):
            return self._with({source: ...}) | targets | others
        if kept:
            return self._with({source: kept}) | targets
        first, *more = [column for column in readable if not self._doubt(column)] or ["COLUMN"]
        return self._with({source: first}) | targets | {column: column for column in more}

    def _refusal(self, words: str, sources: Mapping[str, Any]) -> NeedsOption:
        columns = f" Its columns are {listed(self.table.fields, 40)}."
        return NeedsOption(f"{self.table.title} {words}, as in ", _option(sources), f".{columns}")


def _option(sources: Mapping[str, Any]) -> Option:
    pairs = (f"{name!r}: {'...' if path is ... else repr(path)}" for name, path in sources.items())
    return Option("sources", dict(sources), python=f"sources={{{', '.join(pairs)}}}")


@lru_cache(1 << 16)
def _is(pattern: re.Pattern[str], column: str) -> bool:
    return bool(pattern.fullmatch(" ".join(_WORD.findall(column)).lower()))
