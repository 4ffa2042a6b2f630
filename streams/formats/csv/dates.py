"""Dates: those that start with the year are read, and others are only recognised."""

import re
from datetime import datetime, timedelta

_ISO = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)"
    r"(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:Z|UTC|([+-])(\d\d):?(\d\d)?)?)?"
)
_DATED = re.compile(
    r"(\d\d?([./ -])(\d\d?|[A-Za-z]{3,9})\2|[A-Za-z]{3,9}\.? \d\d?,? )(\d\d){1,2}([T ,]+\d\d?:.*)?"
    r"|\d{4}[./-]\d\d?[./-]\d\d?([T ]\d.*)?"
)


def moment(cell: str) -> datetime | None:
    """The time that `cell` gives in ISO 8601, in UTC if it has a zone."""
    if not (match := _ISO.fullmatch(cell)):
        return None
    *parts, fraction, sign, hours, minutes = match.groups("0")
    zone = timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)
    try:
        return datetime(*map(int, parts), int(fraction[:6].ljust(6, "0"))) - zone  # type: ignore
    except (ValueError, OverflowError):
        return None


def is_dated(cell: str) -> bool:
    """Whether `cell` looks like a date, in any order of day, month and year."""
    return _DATED.fullmatch(cell) is not None
