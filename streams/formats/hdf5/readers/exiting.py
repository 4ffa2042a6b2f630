"""Keeping the threads that fetch out of h5py when the program ends.

Python drops daemon threads as it ends. If one was within h5py, Python would then wait for h5py's
lock for ever, or crash over the open file.
"""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_within, _ending = threading.RLock(), threading.Event()


@contextmanager
def holding_off_exit() -> Iterator[None]:
    """The program doesn't end within this block, and from then on no daemon thread enters it."""
    with _within:
        if _ending.is_set() and threading.current_thread().daemon:
            raise RuntimeError("No block is fetched once the program is ending.")
        yield


@atexit.register
def _shut() -> None:
    _ending.set()
    with _within:
        pass


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_within.acquire, after_in_parent=_within.release, after_in_child=_within.release
    )
