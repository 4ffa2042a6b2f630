"""The format of a loader's state.

Beside the position it has a field for each thing that fixes the order, and these must match. `rows`
is a hash of the rows that are read. `selection` is the selection's fingerprint, if the loader knows
it. That covers the labels too, which may change without changing the order. With a label book,
`book_version` is its version and `book` the call that gives it, and other labels are refused.
With rows on a server, `objects` has a hash of their addresses and one of their versions.
"""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from streams.errors import warn
from streams.schemes.limits import MOST_STEPS
from streams.spec import INFINITE, Length
from streams.stream.origins import Position

VERSION = 2

_ROWS = "Its selection has other rows or, where the order follows them, other labels or lengths. "
_REMOTE = (
    "A pool's default order is 'cycle' on a disk, and by_block() on a server. To move between "
    "them, give both the same unlabeled_sampling=: 'cycle', or by_block() from the start. "
)


def state_of(position: Position, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the state of a loader at `position`, whose order `settings` fix."""
    return {"version": VERSION, **position._asdict(), **settings}


def position_in(state: Mapping[str, Any], settings: Mapping[str, Any], length: Length) -> Position:
    """Return the position that `state` holds, refusing one that `settings` cannot continue."""
    if not isinstance(state, Mapping) or not isinstance(state.get("version"), Integral):
        raise ValueError(
            f"This {type(state).__name__} is not a loader's state, which has a 'version'. "
            "Pass what state_dict() returned."
        )
    if state["version"] > VERSION:
        raise ValueError(
            f"The state has format version {state['version']}, and this release reads up to "
            f"{VERSION}. Upgrade streams."
        )
    state = _upgraded(state, settings)
    differences = {
        field: f"{field} is {state.get(field)!r} in the state, but {settings.get(field)!r} here"
        for field in dict.fromkeys([*settings, *state])
        if field not in ("version", *Position._fields) and state.get(field) != settings.get(field)
    }
    if None in (state.get("selection"), settings["selection"]):
        differences.pop("selection", None)
    if state.get("book") and differences.keys() & {"selection", "rows"}:
        raise _other_book(state, settings)
    for field in ("book", "book_version", "objects"):  # Another version may say the same of them.
        differences.pop(field, None)
    if differences.keys() - {"selection"}:
        orders = {str(own.get("unlabeled_sampling")).partition("(")[0] for own in (state, settings)}
        raise ValueError(
            f"The state comes from another configuration: {'; '.join(differences.values())}. "
            + _ROWS * ("rows" in differences)
            + _REMOTE * (orders == {"cycle", "by_block"})
            + "Build the loader as it was when the state was saved, or start afresh."
        )
    numbers = [state.get(field) for field in Position._fields]
    position = Position(*(int(n) if isinstance(n, Integral) else -1 for n in numbers))
    if min(position) < 0 or not _is_consistent(position, length):
        raise ValueError(
            "The state is damaged: step {!r}, epoch {!r} and offset {!r} are not a position of "
            "this loader. Load another state, or use seek().".format(*numbers)
        )
    reachable(position)
    before, now = (own.get("objects") or {} for own in (state, settings))
    if before != now and before.get("addresses") == now.get("addresses"):
        warn(
            "An object on the server has been replaced since the state was saved. If its rows have "
            "moved, the state no longer fits, and this epoch repeats some rows and misses others. "
            "Put the old object back, or start afresh."
        )
    if differences:
        warn(
            f"The {differences['selection']}, so labels or held-out rows have changed since it was "
            f"saved. The loader goes on from step {position.step:,}, with the labels that it has "
            "now. To repeat the saved run, pass its selection. Labels that change belong in a "
            "label book, streams.LabelBook, which keeps every version."
        )
    return position


def reachable(position: Position) -> Position:
    """Return `position`, unless no run could come to it."""
    if position.step > MOST_STEPS:
        raise ValueError(
            f"Step {position.step:,}, in epoch {position.epoch:,}, is too far. A run has at most "
            f"{MOST_STEPS:,} steps: go to an earlier one."
        )
    return position


def _other_book(state: Mapping[str, Any], settings: Mapping[str, Any]) -> ValueError:
    """The refusal of a `state` whose label book gave other labels or rows than it does here."""
    call, before, now = state["book"], state.get("pool_length"), settings.get("pool_length")
    cause, way_out = "other rows or held-out labels", "give it"
    if call != settings.get("book"):
        cause = f"other labels, guesses or rows, from {settings.get('book', 'no book')}"
        way_out = f"pass labeled={call}, with"
    pool = ""
    if before and now and before != now:
        pool = f" The pool {'grew' if now > before else 'shrank'} from {before:,} to {now:,} rows."
    return ValueError(
        f"The state was saved at version {state.get('book_version')} of a label book, and this "
        f"loader has {cause}.{pool} To resume, {way_out} the data and the valid= of that run. To "
        "train on what is new, keep the model, and begin a new round without the loader's state."
    )


def _upgraded(state: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `state` in the fields of this version."""
    state = dict(state)
    if state["version"] < 2:
        state |= {"rows": state.get("selection"), "selection": None}
    # In the first release's states and pickles, `mixed` knows its rows by their selection.
    if any(
        one.get("selection") and one["selection"] == other.get("rows")
        for one, other in ((state, settings), (settings, state))
    ):
        state["rows"] = settings.get("rows")
    return state


def _is_consistent(position: Position, length: Length) -> bool:
    step, epoch, offset = position
    if isinstance(length, int):
        return divmod(step, length) == (epoch, offset)
    return (epoch, offset) == (0, step) if length is INFINITE else epoch + offset <= step
