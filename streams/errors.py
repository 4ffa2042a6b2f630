"""Checks of arguments that several modules share, and the wording of their refusals."""

import importlib
import math
import numbers
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import NamedTuple


class UnknownNameError(KeyError):
    """A source, split or dataset name that doesn't exist. `twin` is one spelled nearly so."""

    twin: str | None = None

    def __str__(self) -> str:
        # KeyError would print the whole message in quotes.
        return str(self.args[0])


class Option(NamedTuple):
    """An argument that a message advises, with its `value` or `...`, perhaps in a `call`.

    `python` is how Python shows it, where that is not its name and its value's `repr`.
    """

    name: str
    value: object = ...
    call: str = ""
    python: str = ""

    def __str__(self) -> str:
        text = self.python or f"{self.name}={'' if self.value is ... else repr(self.value)}"
        return f"{self.call}(..., {text})" if self.call else text


def choice(name: str, word: str) -> Option:
    """The option whose value is one of a few words, as the manual writes it."""
    return Option(name, word, python=f'{name}="{word}"')


class NeedsOption(ValueError):
    """A refusal that an option settles. Python shows it as an argument, and the command as a flag.

    Args:
        words: The message, as text and options.
        example: An option that would settle it, for the command to show after the message.
        call: The sentence that Python shows there.
    """

    lead = "On the command line, write it"  # What the command says before the example.

    def __init__(self, *words: str | Option, example: Option | None = None, call: str = "") -> None:
        self.words, self.example = words, example
        super().__init__(f"{self.worded(str)} {call}".strip())

    def worded(self, spell: Callable[[Option], str]) -> str:
        """The message, with each option as `spell` writes it."""
        return "".join(word if isinstance(word, str) else spell(word) for word in self.words)


def unknown_name(kind: str, name: object, known: Iterable[str], where: str = "") -> KeyError:
    """Return the error for a `kind` of name, such as "source", that is not among `known`."""
    import difflib

    known = list(known)
    by_lower = {one.lower(): one for one in known}
    close = [by_lower[one] for one in difflib.get_close_matches(str(name).lower(), by_lower, n=1)]
    error = UnknownNameError(
        f"There is no {kind} {name!r}{f' in {where}' if where else ''}. "
        f"Choose from {listed(known) or 'none'}."
        + (f" Did you mean {close[0]!r}?" if close else "")
    )
    letters = {_letters(one): one for one in known}
    for twin in difflib.get_close_matches(_letters(str(name)), letters, n=1, cutoff=0.9):
        error.twin = letters[twin]
    return error


def _letters(path: str) -> str:
    return "".join(filter(str.isalnum, path.rpartition("/")[2].lower()))


def warn_if_misspelled(lack: Exception, title: object) -> None:
    """Warn where the part `title`, which has no labels for that `lack`, nearly has their name."""
    if twin := getattr(lack, "twin", None):
        warn(
            f"The rows of {title} count as unlabeled, though it has {twin!r}, which is nearly the "
            "name of the targets. If those are its labels, rename them. Or open each part with "
            "its own sources=, and pass the list of those datasets."
        )


def listed(items: Iterable[object], most: int = 20) -> str:
    """Quote `items` for a message, cutting a long list short."""
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


def many(count: int, noun: str) -> str:
    """Count for a message: "1 row", "1,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_INSIDE = ("streams.", "contextlib", "functools")  # The last two call the library's own code.
_listeners: ContextVar[tuple[tuple[list[str], bool], ...]] = ContextVar("listeners", default=())


def warn(message: str) -> None:
    """Warn at the line that called the library, and tell whoever is `hearing`."""
    message, listeners = printable(message), _listeners.get()
    for heard, _ in listeners:
        heard.append(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    if not any(quiet for _, quiet in listeners):
        warnings.warn(message, stacklevel=level)


@contextmanager
def hearing(*, quiet: bool = False, alone: bool = False) -> Iterator[list[str]]:
    """Yield the list of this thread's warnings within the block.

    If `quiet`, Python doesn't show them. If `alone`, the blocks around this one don't hear them.
    """
    heard: list[str] = []
    token = _listeners.set((*(() if alone else _listeners.get()), (heard, quiet)))
    try:
        yield heard
    finally:
        _listeners.reset(token)


@contextmanager
def plainly() -> Iterator[None]:
    """Keep the names in a refusal from steering the terminal. It also serves as a decorator."""
    try:
        yield
    except (ValueError, KeyError, TypeError, OSError) as error:
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (printable(error.args[0]),)
        raise


def printable(text: str) -> str:
    """Escape what a terminal would obey, since names come from other people's files."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def whole_number(name: str, value: object, minimum: int = 0) -> int:
    """Return the argument `name` as an int, refusing floats, booleans and too small values."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}={value!r} is not a whole number. Pass an int, {minimum} or more.")
    if int(value) < minimum:
        raise ValueError(f"{name}={value} is too small. Pass {minimum} or more.")
    return int(value)


def real_number(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """Return the argument `name` as a finite float from `low` to `high`."""
    allowed = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}={value!r} is not a number. Pass one that is {allowed}.")
    if not (low <= float(value) <= high and math.isfinite(value)):
        raise ValueError(f"{name}={value} is out of range. Pass a number that is {allowed}.")
    return float(value)


def scheme_in(path: object) -> str | None:
    """The "s3" or the like of an address, even after `Path` or `abspath` has made a path of it."""
    found = re.search(r"^([a-z][\w+.-]+)://|(?:^|/)(s3a?|gc?s|az|azure|https?):/", str(path), re.I)
    return found and (found[1] or found[2])


def refuse_address(path: object) -> None:
    """Raise if `path`, which is to be written, is on a server. Its signature is never shown."""
    if scheme := scheme_in(path):
        raise ValueError(
            f"Cannot write to an address ({scheme}://...). Give a local path, and upload the "
            "result afterwards."
        )


def require(module: str, purpose: str, package: str | None = None) -> ModuleType:
    """Import an optional dependency, or say which command installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        top = module.partition(".")[0]
        if (error.name or "").partition(".")[0] != top:
            raise
        raise ModuleNotFoundError(
            f"{purpose} needs {top}, which is not installed. Run: pip install {package or top}",
            name=top,
        ) from None
