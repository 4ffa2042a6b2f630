"""Finding the framework's call that a hook runs in, for what the framework doesn't pass to it."""

import inspect
from collections.abc import Iterator
from types import FrameType


def running(*packages: str) -> Iterator[FrameType]:
    """Yield this thread's running calls within `packages`, the innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").partition(".")[0] in packages:
            yield frame
