"""Holding a sheet against its label book: what a person or a spreadsheet may have got wrong."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from streams.errors import many
from streams.files import PathLike, writable
from streams.formats.answers import is_at_risk, read_answers
from streams.formats.text import read_lines
from streams.labels.entries import Answer, settled, tidied
from streams.labels.ledger import Change, Ledger
from streams.labels.naming import roughly

_OF_GUESSES = re.compile(r'name,guess(,"?p\(.*\)"?)?\s*')
_CLASSES_TOLD = 5


def title_of(path: PathLike) -> str:
    """What a book knows a sheet by, in whichever folder and format it comes back."""
    return tidied([Path(path).stem])[0]


def answers_in(
    ledger: Ledger, path: PathLike, holds: str | None = None, classes: Sequence[str] = ()
) -> list[Answer]:
    """The answered lines of a sheet. `holds` and `classes` are about to be declared."""
    page = ledger.page()
    lines = read_answers(path, holds or page.holds, (*page.classes, *classes))
    return [Answer(tidied([one.name])[0], tidied([one.label])[0], one.where) for one in lines]


def check_replaceable(ledger: Ledger, path: PathLike) -> None:
    """Refuse a `path` that is no CSV file's, or that holds a person's work."""
    if Path(path).suffix.lower() not in (".csv", ".txt"):
        raise ValueError(f"{path} is to be a CSV file, which spreadsheets open. End it in .csv.")
    if not (file := writable(path)).exists() or not file.stat().st_size:
        return
    try:
        if _OF_GUESSES.fullmatch(next(iter(read_lines(file)), "")):
            return
        page = ledger.page()
        labels = settled(answers_in(ledger, file), page.holds, page.classes, "")
    except ValueError:
        raise FileExistsError(
            f"{path} exists, and may hold answers. Choose another path, or delete it."
        ) from None
    if new := labels.items() - ledger.every_label():
        raise FileExistsError(
            f"{path} has {many(len(new), 'answer')} that the book doesn't, such as that for "
            f"{min(new)[0]!r}. Add the file first. Or choose another path, or delete it."
        )


def refuse_altered(ledger: Ledger, path: PathLike, answers: Sequence[Answer]) -> None:
    """Refuse a name that nobody asked about, where it may be what became of one that was."""
    seen, answered = ledger.names_seen(), {answer.name for answer in answers}
    if not (unasked := [answer for answer in answers if answer.name not in seen]):
        return
    twins = {roughly(name): name for name in seen if name not in answered and is_at_risk(name)}
    waiting = next((name for name in twins.values() if not seen[name]), None)
    patterns = set(map(_pattern, seen))
    for name, _, where in unasked:
        is_odd = is_at_risk(name) and not name.isdecimal() and _pattern(name) not in patterns
        if meant := twins.get(roughly(name), waiting if is_odd else None):
            raise ValueError(
                f"{path}, {where}, has the name {name!r}, which nobody asked about. A spreadsheet "
                f"may have made it of a name like {meant!r}. Type it again with an apostrophe "
                "before it or, if there is such a row, ask about that first. Nothing was added."
            )


def doubts_of(change: Change, path: PathLike, labels: Mapping[str, str]) -> Iterator[str]:
    """The warnings for a sheet whose `labels` are about to be stored."""
    if change.holds == "classes" and (known := dict.fromkeys(change.before.classes)):
        new = list(dict.fromkeys(label for label in labels.values() if label not in known))
        told = [f"{label!r}{_meant(label, known)}" for label in new[:_CLASSES_TOLD]]
        if new:
            yield (
                f"{path} brings the new class{'es' * bool(new[1:])} {', '.join(told)}"
                f"{' and more' * (len(new) > len(told))}. To mend a slip, correct the sheet, add "
                "it again, and call book.remove(classes=[...]). Declared classes draw no warning."
            )
    late = []
    for name, (label, version) in change.labels_of(labels).items():
        # A sheet that has come back under another title may be any that had the row.
        sheets = change.sheets_of(name) if label != labels[name] else {}
        if version > sheets.get(title_of(path), min(sheets.values(), default=version)):
            late.append((name, label))
    if late:
        name, label = late[0]
        yield (
            f"{path} overrides {many(len(late), 'change')} that came after it was written or last "
            f"added: {name!r} had {repr(label) if label else 'no label'}, and now has "
            f"{labels[name]!r}. book.labels({change.before.version}) has the labels from before."
        )


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _meant(label: str, classes: Iterable[str]) -> str:
    close = [] if label.isdecimal() else difflib.get_close_matches(label, classes, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
