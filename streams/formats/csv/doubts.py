"""What may be a mistake in a CSV file that is read in place."""

import math
from collections.abc import Mapping

from streams.errors import NeedsOption, warn
from streams.formats.csv.kinds import Kind
from streams.formats.csv.numerals import Numerals
from streams.formats.csv.seen import MARKERS, Seen
from streams.formats.csv.sheets import Sheet
from streams.formats.csv.targets import warn_of_spellings
from streams.formats.csv.totals import FEWEST_SUMMED, as_total, is_summary
from streams.formats.tables.choice import Choice
from streams.formats.text import garbled


def check_columns(choice: Choice, kinds: Mapping[str, Kind]) -> list[str]:
    """Tell of chosen text that may be meant as numbers or dates. Return all chosen columns."""
    chosen: list[str] = []
    is_first = choice.table is choice.survey.tables[0]  # All parts share the kinds.
    for source, columns in choice.columns.items():
        chosen += [columns] if isinstance(columns, str) else columns
        if isinstance(columns, str):
            if source == "targets" and is_first and choice.table.fields[columns].kind == "text":
                _check_labels(choice.table.title, kinds[columns])
            continue
        is_listed = isinstance(choice.sources.paths.get(source), tuple)
        for column in columns:
            if (doubt := kinds[column].doubt()) and not is_listed:
                raise NeedsOption(
                    *doubt, f" To take {column!r} as categories, list the columns of {source!r}."
                )
            if doubt and is_first:
                warn(f"{NeedsOption(*doubt)} As it is, {column!r} counts as categories.")
    return chosen


def _check_labels(title: str, kind: Kind) -> None:
    if doubt := kind.doubt(as_labels=True):
        warn(f"{NeedsOption(*doubt)} As they are, the labels count as classes.")
    elif markers := sorted(kind.absent.intersection(kind.words)):
        warn(
            f"{title} has the label {markers[0]!r}, which counts as a class. If it stands for no "
            f"label, pass missing={markers!r}. If it is a class, pass missing=[]."
        )
    if not kind.is_prose:
        warn_of_spellings(title, kind.words.keys() - MARKERS)


def warn_of_file(
    sheet: Sheet, seen: Mapping[str, Seen], kinds: Mapping[str, Kind], ending: int, is_cp1252: bool
) -> None:
    """Warn of totals in the last row, which is on the line `ending`, and of garbled text."""
    words = (word for own in seen.values() for word in own.words)
    if is_cp1252 and (word := garbled([*sheet.header, *words])):
        warn(
            f"{sheet.path} has the text {word[:50]!r}, which looks garbled. Name the file's "
            "encoding, as in encoding='cp1251'."
        )
    numbers = [own for own in seen.values() if own.forms["whole"] or own.forms["fraction"]]
    texts = [
        own for column, own in seen.items() if own.forms["text"] and not kinds[column].is_prose
    ]
    new = [own for own in texts if own.last and _ends_anew(own)]
    has_gap = any(not own.last for own in seen.values())
    for own in new if numbers else ():
        if is_summary(own.last, as_label=own.words.total() > 2 * len(own.words)):
            cause = f"{sheet.where(ending, own.place)}: {own.last[:50]!r} names a summary"
            return warn(as_total(cause))
    sums = [_is_sum(own) for own in numbers if own.last and own.total and math.isfinite(own.total)]
    if sums and all(sums) and (has_gap or new or sums[1:]):
        warn(as_total(f"{sheet.path}, line {ending}, holds the sums of the rows above"))
    return None


def _ends_anew(own: Seen) -> bool:
    return sum(count for cell, count in own.words.items() if cell.strip() == own.last) <= 1


def _is_sum(own: Seen) -> bool:
    last = Numerals(own.sheet.separator).learn([own.last]) or [0.0]
    return own.forms.total() > FEWEST_SUMMED and math.isclose(2 * last[0], own.total, rel_tol=1e-6)
