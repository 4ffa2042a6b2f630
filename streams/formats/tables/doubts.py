"""What is wrong or doubtful in a choice of columns, with the call that settles it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from streams.errors import listed, unknown_name, warn
from streams.formats.tables.choice import CATEGORIES, LABEL, PERHAPS_LABEL, SPLIT, Choice, role_of
from streams.formats.tables.survey import MOST_CATEGORIES, called

_SIDE_BY_SIDE = ("number", "date", "text", "category", "empty")
_COLUMNS_SPELLED_OUT = 15
_COLUMNS_TOLD = 10
_GROUP = re.compile("patient|subject|participant|donor|speaker|group", re.IGNORECASE)


def refuse_faults(choice: Choice) -> None:
    """Refuse what cannot be read as it was asked for. Reads the text that goes side by side."""
    table = choice.table
    for source, column in choice.absent.items():
        if source == choice.rest:
            raise ValueError(
                f"{table.title} has no column left for {source!r}, only {listed(table.fields)}. "
                "Add one, or name fewer elsewhere."
            )
        raise unknown_name("column", column, table.fields, table.title)
    if not choice.columns:
        raise ValueError(f"{table.title} has no columns. Write it again.")
    for source, columns in choice.columns.items():
        if isinstance(columns, tuple):
            _refuse_misfits(choice, source, columns)
    _refuse_clashes(choice, [source for source in choice.columns if choice.coded(source)])


def _refuse_misfits(choice: Choice, source: str, columns: Sequence[str]) -> None:
    is_listed = source != choice.rest
    fields = {column: choice.survey.field(column) for column in columns}
    odd = {c: called(field) for c, field in fields.items() if field.kind not in _SIDE_BY_SIDE}
    texts = choice.survey.facts(choice.coded(source), None if is_listed else MOST_CATEGORIES)
    advice = ""
    for column, facts in texts.items():
        if facts.is_prose and (facts.is_varied or not is_listed):
            odd[column] = "free text"
        elif facts.is_varied and not is_listed:
            odd[column] = facts.disguise or "text that seldom repeats"
            advice = " Text counts as categories where you list it."
    if not odd:
        return
    if alone := [c for c in odd if fields[c].kind != "other" and not role_of(c)]:
        advice += f" A column can also be a source alone, as in {{{source!r}: {alone[0]!r}}}."
    advice += "".join(f" {words}" for words in _as_index(choice, odd.keys() & texts))
    changes = _without(
        choice, source, [c for c in columns if c in odd or _doubt(choice, source, c)]
    )
    if "targets" not in {*choice.columns, *changes}:
        advice += " Unless the table is a pool, name the column of its 'targets' too."
    found = ", ".join(f"{c!r} ({what})" for c, what in list(odd.items())[:_COLUMNS_TOLD])
    raise choice.refusal(
        f"has columns that are neither numbers nor categories, and so cannot go side by side: "
        f"{found}. Keep them out",
        changes,
        advice,
    )


def _as_index(choice: Choice, columns: Collection[str]) -> list[str]:
    """What to say if one of `columns` lists files."""
    texts = [c for c in sorted(columns) if choice.survey.field(c).kind in ("text", "category")]
    return [
        f"To read the files that {column!r} lists, open their folder, and pass this table as a "
        "CSV file in index=."
        for column, facts in choice.survey.facts(texts, MOST_CATEGORIES).items()
        if facts.lists_files
    ][:1]


def _refuse_clashes(choice: Choice, owners: Sequence[str]) -> None:
    """`owners` are the sources that have categories, all of which would go to one source."""
    for source in owners:
        if source == "targets" or choice.sources.traits.get(source, {}).get("hidden"):
            raise ValueError(
                f"{listed(choice.coded(source))} of {source!r} would go to the source "
                f"{CATEGORIES!r}, which unlabeled rows show. Make each a source of its own."
            )
    is_named = CATEGORIES in choice.columns
    if owners[1:] or (
        owners and is_named and choice.columns[CATEGORIES] != choice.coded(CATEGORIES)
    ):
        raise ValueError(
            f"The columns {listed(choice.coded(owners[0]), 5)} of {owners[0]!r} go to the source "
            f"{CATEGORIES!r}, so "
            + (
                "no other source can have that name. Give it another."
                if is_named
                else f"those of {owners[1]!r} cannot. Put all categories in one list."
            )
        )


def warn_of_doubts(choice: Choice) -> None:
    """Warn of side-by-side columns that seem to be no features, and of splits that are ignored."""
    title, labels = choice.table.title, choice.columns.get("targets")
    splits = [] if choice.sources.paths else choice.unnamed()
    words = []
    for source, columns in choice.columns.items():
        if isinstance(columns, str):
            continue
        if labels in columns and not choice.sources.traits.get(source, {}).get("hidden"):
            words.append(f"The labels {labels!r} of {title} are among its {source!r} too.")
            words.append("Leave them out of that list, or unlabeled rows will show them.")
        words += _other_spellings(choice, source)
        if doubts := {c: doubt for c in columns if (doubt := _doubt(choice, source, c))}:
            found = [f"{column!r} looks like {doubt}" for column, doubt in doubts.items()]
            words.append(
                f"Among the {source!r} of {title}, {', '.join(found[:_COLUMNS_TOLD])}. To keep "
                f"{'them' if found[1:] else 'it'} out, pass "
                f"{choice.option(_without(choice, source, doubts))}. A column that you list draws "
                "no warning."
            )
            words += [f"Then groups={c!r} can hold out whole ones." for c in _groups(doubts)[:1]]
            words += _as_index(choice, doubts)
            splits += doubts
    for column in [c for c in splits if role_of(c) == SPLIT and "fold" not in c.lower()][:1]:
        words.append(
            f"No row of {title} is held out by its {column!r}. To do that, make the column a "
            f"source, and give select() groups={column!r} and lists of values as valid= and test=."
        )
    if words:
        warn(" ".join(words))


def _other_spellings(choice: Choice, source: str) -> Iterator[str]:
    """Tell of categories that differ only in case or spaces. Short ones may, as `Aa` and `aa`."""
    for column, facts in choice.survey.facts(choice.coded(source)).items():
        spellings = defaultdict(list)
        for name in facts.field.classes or ():
            spellings[" ".join(name.casefold().split())].append(name)
        for alike in [names for core, names in spellings.items() if names[1:] and core[2:]][:1]:
            yield (
                f"The column {column!r} of {choice.table.title} has {listed(alike, 5)}, which "
                "count as different categories. If they are one, spell them alike."
            )


def _groups(columns: Collection[str]) -> list[str]:
    return list(filter(_GROUP.search, columns))


def _doubt(choice: Choice, source: str, column: str) -> str:
    """What a column that nobody listed looks like, if not like a feature."""
    if source != choice.rest:
        return ""
    role = role_of(column)
    if role == PERHAPS_LABEL:
        role = "" if "targets" in choice.columns else LABEL
    if not role and choice.survey.field(column).kind == "text":
        return choice.survey.facts([column], MOST_CATEGORIES)[column].disguise
    return role


def _without(choice: Choice, source: str, columns: Collection[str]) -> dict[str, Any]:
    """The changes to `sources` that keep `columns` out of `source`."""
    kept = [column for column in choice.columns[source] if column not in columns]
    labels = [column for column in columns if _doubt(choice, source, column) == LABEL]
    targets = {"targets": labels[0]} if labels and "targets" not in choice.columns else {}
    others = {column: column for column in columns if column not in targets.values()}
    readable = [column for column in others if choice.survey.field(column).kind != "other"]
    if source == choice.rest and kept[_COLUMNS_SPELLED_OUT:] and readable == list(others):
        return {source: ..., **targets, **others}
    if kept:
        return {source: kept, **targets, **{column: column for column in _groups(readable)}}
    first, *more = [column for column in readable if not role_of(column)] or ["COLUMN"]
    return {source: first, **targets, **{column: column for column in more}}
