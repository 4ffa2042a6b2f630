"""Which columns make each source."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from streams.datasets.matching import matched
from streams.errors import NeedsOption, Option, listed, unknown_name
from streams.formats.names import FEATURES, TARGETS
from streams.formats.sources import SourceMap
from streams.formats.tables.survey import Survey
from streams.formats.tables.table import Table

CATEGORIES = "categories"
"""The source of the codes, where columns of categories go side by side."""

ID, SPLIT, LABEL, PERHAPS_LABEL = "an id", "a split", "a label", "perhaps a label"

_ROLES = {
    SPLIT: r"(data |cv |k ?)?(split|fold)( id| name)?|subset|partition|is (train|valid|val|test)",
    LABEL: r"(.* )?labels?( .*)?|targets?( names?| text| class| \d+)?|ground truth",
    PERHAPS_LABEL: r"class(es| name)?|outcome|diagnosis|survived|species",
    ID: r"(.* )?(id|uuid|guid)|id .*|idx|index|unnamed 0|(row|patient)( number| no)?",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_ONE_VALUE = ("number", "date", "category", "empty")


@lru_cache(1 << 16)
def role_of(column: str) -> str:
    """What the name of a column says that it is, if that is not a feature."""
    words = " ".join(_WORD.findall(column)).lower()
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, words)), "")


class Choice:
    """The columns of `table` that `sources` ask for, chosen by their names and types.

    Attributes:
        columns: For each source that the table has, a lone column, or those side by side.
        absent: For each other source, the column that the table lacks.
        rest: The source that takes whatever is not named elsewhere, if there is one.
        index: The columns that name the rows.
    """

    def __init__(self, table: Table, survey: Survey, sources: SourceMap, names: str | None) -> None:
        self.table, self.survey, self.sources = table, survey, sources
        self.columns: dict[str, str | tuple[str, ...]] = {}
        self.absent: dict[str, str] = {}
        self.rest: str | None = None
        self.index = table.index
        if names is not None:
            if (found := self._find(names)) is None:
                raise unknown_name("column", names, table.fields, f"{table.title}, for names=")
            self.index = (found,)
        paths: Mapping[str, Any] = sources.paths or {"features": "features", "targets": "targets"}
        for source, path in paths.items():
            self._choose(source, path)
        if self.rest is not None:
            self._choose_rest(self.rest, by_name=paths[self.rest] is not ...)
        if not sources.outright and CATEGORIES in self.absent:
            self._choose_categories()
        self.columns = {source: self.columns[source] for source in paths if source in self.columns}

    def coded(self, source: str) -> tuple[str, ...]:
        """Those of a source's side-by-side columns that go to `categories`."""
        columns = self.columns[source]
        return () if isinstance(columns, str) else self._coded(columns)

    def held(self) -> list[str]:
        """The sources that the table gives, with any that was asked for and is all categories."""
        own = [s for s in self.columns if self.sources.paths or self.coded(s) != self.columns[s]]
        return own + [CATEGORIES] * any(map(self.coded, self.columns))

    def unnamed(self) -> list[str]:
        """The columns that no source has taken, and that name no rows."""
        named = {*self.index, *self.table.index}
        named.update(*([own] if isinstance(own, str) else own for own in self.columns.values()))
        return [column for column in self.table.fields if column not in named]

    def option(self, changes: Mapping[str, Any]) -> Option:
        """The option `sources` that gives this choice, but for `changes`."""
        own = {s: list(c) if isinstance(c, tuple) else c for s, c in self.columns.items()}
        sources = dict(sorted({**own, **changes}.items(), key=lambda pair: pair[0] != "features"))
        pairs = (f"{name!r}: {'...' if at is ... else repr(at)}" for name, at in sources.items())
        return Option("sources", sources, python=f"sources={{{', '.join(pairs)}}}")

    def refusal(self, words: str, changes: Mapping[str, Any], after: str = "") -> NeedsOption:
        """The error for a table of which `words` are true, and which `changes` would settle."""
        end = f".{after} Its columns are {listed(self.table.fields, 40)}."
        return NeedsOption(f"{self.table.title} {words}, as in ", self.option(changes), end)

    def _find(self, name: object) -> str | None:
        fields = self.table.fields
        return str(name) if str(name) in fields else matched([str(name)], fields).get(str(name))

    def _kind(self, column: str) -> str:
        return self.survey.field(column).kind

    def _coded(self, columns: Collection[str]) -> tuple[str, ...]:
        return tuple(column for column in columns if self._kind(column) in ("text", "category"))

    def _choose(self, source: str, path: Any) -> None:
        by_name = not self.sources.outright
        if path is ... or (by_name and source == "features"):
            if self.rest is not None:
                raise ValueError(
                    f"Only one source can take the remaining columns, but {self.rest!r} and "
                    f"{source!r} do. List the columns of one."
                )
            self.rest = source
        elif by_name and source == "targets":
            self._choose_targets()
        else:
            wanted = path if isinstance(path, tuple) else (path,)
            if not wanted or not all(isinstance(name, str | int) for name in wanted):
                raise TypeError(
                    f"The source {source!r} is given as {path!r}, which names no columns. Pass a "
                    "column's name, a list of names, or ... for all that are not named elsewhere."
                )
            found: tuple[Any, ...] = tuple(map(self._find, wanted))
            if None in found:
                self.absent[source] = str(wanted[found.index(None)])
            else:
                self.columns[source] = found if isinstance(path, tuple) else found[0]

    def _choose_targets(self) -> None:
        taken = {*self.sources.paths, *self.index} - {"targets"}
        usual = [column for column in _usual(TARGETS, self.table.fields) if column not in taken]
        if usual[1:]:
            raise self.refusal(
                f"has several columns that could be the labels: {listed(usual)}. Say which",
                {"features": ..., "targets": max(usual, key=len)},
            )
        if usual:
            self.columns["targets"] = usual[0]
        elif self.sources.paths:
            self.absent["targets"] = "targets"

    def _remaining(self) -> list[str]:
        """Labels that nobody asked for are still no features, though a `y` beside an `x` is."""
        rest = self.unnamed()
        if "targets" in self.sources.paths:
            return rest
        labels = _usual(TARGETS - {"y"} if _usual({"x"}, rest) else TARGETS, rest)
        return [column for column in rest if column not in labels]

    def _choose_rest(self, source: str, *, by_name: bool) -> None:
        rest = self._remaining()
        plain = [column for column in rest if role_of(column) in ("", PERHAPS_LABEL)]
        files = [column for column in rest if self.table.fields[column].kind == "file"]
        usual = (_usual(FEATURES, rest) or files) if by_name else []
        if usual[1:]:
            raise self.refusal(
                f"has several columns that could be the features: {listed(usual)}. Say which",
                {source: usual[0]},
            )
        if usual and self._kind(usual[0]) in _ONE_VALUE and plain[1:]:
            others = [column for column in plain if column not in usual]
            is_coordinate = self.columns.get("targets") in ("y", "Y")
            raise self.refusal(
                f"has a column {usual[0]!r}, which is a usual name for all the features, but it "
                f"holds one value a row, beside {listed(others, 10)}. Say what the sources are",
                {source: ...} | ({"targets": "COLUMN"} if is_coordinate else {}),
            )
        if usual or (len(plain) == 1 and self._kind(plain[0]) not in _ONE_VALUE):
            self.columns[source] = (usual or plain)[0]
        elif rest:
            self.columns[source] = tuple(rest)
        elif self.sources.paths:
            self.absent[source] = source

    def _choose_categories(self) -> None:
        """Asked for by its name, it is the source that the library adds."""
        if self.rest is None and (coded := self._coded(self._remaining())):
            self.columns[CATEGORIES], self.rest = coded, CATEGORIES
        if any(map(self.coded, self.columns)):
            del self.absent[CATEGORIES]


def _usual(names: Collection[str], columns: Collection[str]) -> list[str]:
    return [column for column in columns if column.strip().lower() in names]
