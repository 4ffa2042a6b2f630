"""Lending: a batch stays in the slot that its worker wrote, for as long as the user has it.

The slot is used again once no array of the batch is left. Loans are few: while a user keeps that
many batches, the others are copied out.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from streams.loader.slots import Slot
from streams.loader.threads import AHEAD_PER_WORKER
from streams.spec import Array, Batch

_LOANS_OF_A_WORKER = AHEAD_PER_WORKER + 2  # Those that wait, the loop's, and the one before it.
_MOST_LOANS = 32  # In a process. Each keeps a descriptor open, even after its loop.

_loans: "dict[Slot, weakref.ref[Array]]" = {}
_retired: "weakref.WeakSet[Slot]" = weakref.WeakSet()
_own = threading.local()


class Lender:
    """The slots of one of so many `workers`, as their parent hands them out.

    No more than the spare ones are lent, so one is free for each request. Several threads take and
    return slots without a lock: a slot counts as lent until after it is free again.
    """

    def __init__(self, workers: int) -> None:
        self._spare = min(_LOANS_OF_A_WORKER, _MOST_LOANS // workers)
        self.slots = [Slot() for _ in range(AHEAD_PER_WORKER + self._spare)]
        self._free = list(range(len(self.slots)))
        self._lent: list[int] = []  # One may be lent anew before its last loan is struck off.

    def taken(self) -> int:
        """The place of a free slot: the one used last, so that few ever take memory."""
        return self._free.pop()

    def read(self, place: int) -> Batch:
        """Return the batch in a slot that was taken, and leave a slot free for the next."""
        slot = self.slots[place]
        if len(self._lent) < self._spare and len(_loans) < _MOST_LOANS:
            return slot.read(partial(self._lend, place))
        batch: Batch = slot.read()
        self._free.append(place)
        return batch

    def _lend(self, place: int, room: Array) -> None:
        self._lent.append(place)
        _loans[self.slots[place]] = weakref.ref(room)
        weakref.finalize(room, self._returned, place).atexit = False

    def _returned(self, place: int) -> None:
        del _loans[slot := self.slots[place]]
        if slot not in _retired:
            self._free.append(place)
            self._lent.remove(place)


@contextmanager
def starting_a_worker() -> Iterator[object]:
    """A fork within this block retires no slot. Keep what this yields for as long as it lives.

    That prolongs the loans, since the worker's transforms may refer to those batches.
    """
    _own.is_forking = True
    try:
        yield [room() for room in _loans.copy().values()]
    finally:
        _own.is_forking = False


def _retire() -> None:
    """A child shares the batches that are lent, and may read them long after its parent has."""
    if not getattr(_own, "is_forking", False):
        _retired.update(_loans.copy())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_retire)
