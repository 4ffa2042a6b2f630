"""Rows that can only be read in order, as those of a CSV file or a zip archive."""

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from streams.datasets.arrays import in_memory
from streams.datasets.base import Dataset, Reader
from streams.datasets.column import Column, Extents, Take
from streams.datasets.sharing import Once
from streams.spec import Array, Batch, Rows, Spec, fresh, known


class Scanned(Dataset):
    """The `length` rows that each call of `scan` yields, in blocks.

    A pass in order holds one block at a time. The first read by number takes all into memory.
    """

    on_disk = True

    def __init__(
        self, length: int, spec: Mapping[str, Spec], scan: Callable[[], Iterable[Batch]]
    ) -> None:
        self.length, self.spec, self.scan = length, spec, scan
        self._copy: Once[Dataset] = Once()

    def __len__(self) -> int:
        return self.length

    def blocks(self, sources: Iterable[str] | None = None) -> Iterator[Batch]:
        specs = {source: self.spec[source] for source in self._known(sources)}
        for block in self.scan():
            yield {
                source: np.ascontiguousarray(block[source], object if row.ragged else row.dtype)
                for source, row in specs.items()
            }

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        return self._copy.get(lambda: in_memory(self.blocks())).reader(wanted)


class ScannedColumn(Column):
    """The `length` rows that each call of `scan` yields, in blocks of any size.

    Rows asked for in ascending order cost one scan in all, and each step back starts another. So
    whatever reads at random keeps the rows first, as `formats.kept` does.

    Args:
        spec: A row.
        length: How many there are.
        scan: Yields them all.
        reason: Why a row cannot be read alone, to follow "since" in the report.
        place: The same for two columns that read the same stored rows, such as a path and a name.
        groups: Tells the groups of rows with which a scan can begin, if it has several.
        scan_of: Yields the rows of some whole groups, from one bound up to another.

    Attributes:
        remote: Whether a scan reads from a server.
        locate: Gives the rows' numbers in `place`, where those aren't their own.
    """

    remote = False
    locate: Callable[[Rows], Rows] | None = None

    def __init__(
        self,
        spec: Spec,
        length: int,
        scan: Callable[[], Iterable[Array]],
        reason: str = "it can only be read in order",
        place: Hashable = None,
        groups: Callable[[], Extents] | None = None,
        scan_of: Callable[[int, int], Iterable[Array]] | None = None,
    ) -> None:
        self.spec, self.length, self.scan, self.reason = spec, length, scan, reason
        self.place, self.storage = place, f"scanned, since {reason}"
        self.groups, self.scan_of = groups, scan_of
        self._extents: Once[Extents] = Once()
        self._cursors: dict[tuple[int, int], tuple[int, Array, Iterator[Array]]] = {}

    def __len__(self) -> int:
        return self.length

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self.place or id(self), self.locate(rows) if self.locate else rows

    def open(self) -> Take:
        return self._take

    def is_remote(self) -> bool:
        return self.remote

    def extents(self) -> Extents | None:
        return self.groups and self._extents.get(self.groups)

    def fetched(self, start: int, stop: int) -> Take:
        if (extents := self.extents()) is None or self.scan_of is None:
            return super().fetched(start, stop)
        first, last = extents.bounds.searchsorted([start + 1, stop])
        low, high = extents.bounds[[first - 1, last]].tolist()
        part = ScannedColumn(
            self.spec, high - low, partial(self.scan_of, low, high), "", self.place
        )
        held = part._take(np.arange(start - low, stop - low))
        return lambda rows: (
            fresh(held[rows - start]) if held.dtype.hasobject else held[rows - start]
        )

    def _take(self, rows: Rows) -> Array:
        spec, reader = self.spec, (os.getpid(), threading.get_ident())
        shape, dtype = ((), object) if spec.ragged else (known(spec.shape), spec.dtype)
        batch = np.empty((len(rows), *shape), dtype)
        if not len(rows):
            return batch
        order = np.argsort(rows, kind="stable")
        wanted, is_run = rows[order], bool((np.diff(rows) == 1).all())
        cursor = self._cursors.pop(reader, None)
        if cursor is None or cursor[0] > wanted[0]:
            cursor = 0, batch[:0], iter(self.scan())
        (start, block, blocks), done = cursor, 0
        while True:
            stop = int(wanted.searchsorted(start + len(block)))
            if is_run and stop > done:
                batch[done:stop] = block[wanted[done] - start :][: stop - done]
            elif stop > done:
                batch[order[done:stop]] = block[wanted[done:stop] - start]
            if (done := stop) == len(rows):
                break
            start += len(block)
            if (following := next(blocks, None)) is None:
                raise self._miscounted()
            block = following
        if wanted[-1] < self.length - 1:
            self._cursors[reader] = start, block, blocks
        elif start + len(block) + sum(map(len, blocks)) != self.length:  # Checksums come last.
            raise self._miscounted()
        return fresh(batch) if spec.ragged else batch

    def _miscounted(self) -> OSError:
        return OSError(
            f"{self.place or 'A column'} no longer has the {self.length:,} rows that it had when "
            "it was opened: it is damaged, or has changed. Open the dataset again."
        )
