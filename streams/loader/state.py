"""The format of a loader's state."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from streams.spec import INFINITE, Length
from streams.stream.origins import Position

VERSION = 1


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
    if differences := [
        f"{field} is {state.get(field)!r} in the state, but {settings.get(field)!r} here"
        for field in dict.fromkeys([*settings, *state])
        if field not in ("version", *Position._fields) and state.get(field) != settings.get(field)
    ]:
        raise ValueError(
            f"The state comes from another configuration: {'; '.join(differences)}. "
            "Build the loader as it was when the state was saved, or start afresh."
        )
    numbers = [state.get(field) for field in Position._fields]
    position = Position(*(int(n) if isinstance(n, Integral) else -1 for n in numbers))
    if min(position) < 0 or not _is_consistent(position, length):
        raise ValueError(
            "The state is damaged: step {!r}, epoch {!r} and offset {!r} are not a position of "
            "this loader. Load another state, or use seek().".format(*numbers)
        )
    return position


def _is_consistent(position: Position, length: Length) -> bool:
    step, epoch, offset = position
    if isinstance(length, int):
        return divmod(step, length) == (epoch, offset)
    return (epoch, offset) == (0, step) if length is INFINITE else epoch + offset <= step
