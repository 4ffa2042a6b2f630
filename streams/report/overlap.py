"""Evaluated rows that training sees too: the very same stored rows, or equal copies."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np

from streams.datasets import Column, Dataset, Subset, checked_rows, inputs_of
from streams.datasets.names import spelled
from streams.datasets.tracing import holders
from streams.datasets.windows import PARENT, Spans, spans
from streams.formats.lists.names import stem_of
from streams.formats.opened import is_named_on_request
from streams.labels.reading import row_shape
from streams.labels.values import BLOCK, as_text, marked
from streams.progress import progress_bar
from streams.spec import Array, Rows, is_ragged
from streams.stream.side import Side

Sides = Mapping[str, Side]
Counts = dict[str, dict[str, int]]

_FIRST_NUMBERS = frozenset("0123456789")
_SLICE = re.compile(r"([^/]+?)[_-]slice[_-]?\d+(\.\w+)*$", re.IGNORECASE)
_FILE = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)


def shared_rows(trained: Sides, evaluated: Sides) -> Counts:
    """Count, for each evaluated split, the rows that each side reads from the same place.

    It reads no rows, and knows slices of one array, splits of one file, and files of one name.
    """
    return {
        split: {name: _shared(side, held) or _sliced(side, held) for name, side in trained.items()}
        for split, held in evaluated.items()
    }


def _shared(trained: Side, held: Side) -> int:
    ours, theirs = trained.dataset.names, held.dataset.names
    # A file's own names for its rows, such as cells' barcodes, recur in unrelated files.
    # So do the names of windows, whose parents may go by their numbers.
    are_ids = not trained.dataset.on_disk or _share_ids(trained.dataset, held.dataset)
    if ours is not None and theirs is not None and are_ids and not _spans(held):
        names = {ours[row] for row in trained.rows}
        return sum(theirs[row] in names for row in held.rows)
    column, other = (s.dataset.stored_column(_source(s.dataset)) for s in (trained, held))
    stores, wanted = {store for store, _ in _addresses(column, np.arange(0))}, defaultdict(list)
    for store, places in _addresses(other, held.row_numbers()):
        if store in stores:
            wanted[store].append(places)
    if not wanted:
        return 0
    found = {store: _Tally(np.concatenate(parts)) for store, parts in wanted.items()}
    for start in range(0, len(trained.rows), BLOCK):
        for store, places in _addresses(column, checked_rows(trained.rows[start : start + BLOCK])):
            if store in found:
                found[store].meet(places)
    return sum(tally.count() for tally in found.values())


def _addresses(column: Column, rows: Rows) -> Iterator[tuple[Hashable, Rows]]:
    """Yield the `address` of those `rows` that lie in each of the files or arrays of `column`."""
    return (stored.address(own) for stored, own, _ in holders(column, rows))


def _share_ids(*datasets: Dataset) -> bool:
    """Whether `names=` gave two datasets names that are no files, nor a count within each."""
    if datasets[0] is datasets[1] or not all(map(is_named_on_request, datasets)):
        return False
    names = [dataset.names or () for dataset in datasets]
    are_counts = all(not _FIRST_NUMBERS.isdisjoint(own) for own in names)
    return not are_counts and not any(_FILE.search(name) for own in names for name in own[:1])


def _sliced(trained: Side, held: Side) -> int:
    """How many `held` volumes, such as `a.h5`, have a `trained` slice, such as `a_slice_3.h5`."""
    ours, theirs = trained.dataset.names, held.dataset.names
    axes = [len(side.dataset.spec[_source(side.dataset)].shape) for side in (trained, held)]
    if ours is None or theirs is None or axes[0] < 2 or axes[1] != axes[0] + 1:
        return 0
    slices = filter(None, (_SLICE.search(ours[row]) for row in trained.rows))
    volumes = {found[1] for found in slices}
    return sum(stem_of(theirs[row]).rpartition("/")[2] in volumes for row in held.rows)


def shared_groups(trained: Sides, evaluated: Sides, source: str | None) -> dict[str, int]:
    """Count, for each evaluated split, the rows of a group that another dataset is trained on.

    Within one dataset, the selection keeps groups apart. A `parent` is only a row's number there.
    """

    def groups(side: Side) -> list[str]:
        spec = side.dataset.spec.get(source or "")
        if not source or source == PARENT or not spec or row_shape(spec):
            return []
        values = np.ravel(side.dataset.whole(source)[side.row_numbers()])
        return [as_text(value).removesuffix(".0") for value in spelled(values, spec)]

    found = {}
    for split, held in evaluated.items():
        others = [side for side in trained.values() if side.dataset is not held.dataset]
        if seen := {group for side in others for group in groups(side)} - {"", "nan"}:
            found[split] = sum(group in seen for group in groups(held))
    return found


def shared_recordings(trained: Sides, evaluated: Sides) -> Counts:
    """Count, for each evaluated split of windows, those that come close to a training window.

    They share a `parent` with one, and some of those `overlap` one too. It reads no rows.
    """
    if not any(map(_spans, evaluated.values())):
        return {}
    found, ours = {}, defaultdict(list)
    for side in trained.values():
        for span in _spans(side):
            ours[span.store].append(span)
    for split, held in evaluated.items():
        if counts := [_close(span, ours[span.store]) for span in _spans(held)]:
            found[split] = dict(zip(("parent", "overlap"), np.sum(counts, 0).tolist(), strict=True))
    return found


def _spans(side: Side) -> list[Spans]:
    return list(spans(side.dataset.stored_column(_source(side.dataset)), side.row_numbers()))


def _close(held: Spans, trained: Iterable[Spans]) -> tuple[int, int]:
    """How many `held` windows share a parent with `trained` ones of their store, and a place."""
    parents, numbers = np.unique(held.parents, return_inverse=True)
    related, overlapping = np.zeros((2, len(numbers)), bool)
    for other in trained:
        if not (shared := np.isin(other.parents, parents)).any():
            continue
        # Lay the parents end to end, so far apart that no window of one reaches another.
        room = int(max(held.starts.max(), other.starts.max())) + held.size + other.size
        theirs = parents.searchsorted(other.parents[shared])
        starts, own = np.sort(theirs * room + other.starts[shared]), numbers * room + held.starts
        related |= marked(theirs, len(parents))[numbers]
        overlapping |= starts.searchsorted(own + held.size) > starts.searchsorted(
            own - other.size, "right"
        )
    return int(related.sum()), int(overlapping.sum())


def identical_rows(trained: Sides, evaluated: Sides) -> Counts:
    """Count, for each evaluated split, the rows whose features equal one on each side.

    It reads each row once, and keeps 8 bytes of it. Dtype and shape are ignored.
    """
    sides = {**trained, **evaluated} if evaluated else {}
    hashes = {name: _hashes(Subset(side.dataset, side.rows)) for name, side in sides.items()}
    return {
        split: {name: _Tally(hashes[split]).meet(hashes[name]).count() for name in trained}
        for split in evaluated
    }


class _Tally:
    """Counts how many of `values` occur in any of the blocks that it meets."""

    def __init__(self, values: Array) -> None:
        self._distinct, self._repeats = np.unique(values, return_counts=True)
        self._found = np.zeros(len(self._distinct), bool)

    def meet(self, block: Array) -> "_Tally":
        if len(self._distinct):
            places = np.searchsorted(self._distinct[:-1], block)
            self._found[places[self._distinct[places] == block]] = True
        return self

    def count(self) -> int:
        return int(self._repeats[self._found].sum())


def _source(dataset: Dataset) -> str:
    """The source that tells rows apart."""
    inputs = inputs_of(dataset) or ["targets"]
    return "features" if "features" in inputs else inputs[0]


def _hashes(dataset: Dataset) -> Array:
    source, found = _source(dataset), bytearray()
    with progress_bar("Comparing rows", len(dataset)) as bar:
        for block in dataset.blocks([source]):
            for row in _comparable(block[source]):
                found += hashlib.sha256(row).digest()[:8]
            bar.update(len(block[source]))
    return np.frombuffer(found, np.uint64)


def _comparable(block: Array) -> Iterator[bytes]:
    """The bytes of each row, alike for equal values of any dtype."""
    for rows in (row[None] for row in block) if is_ragged(block) else [block]:
        table = rows.reshape(len(rows), rows.size // len(rows))
        if table.dtype.kind in "biuf":
            # Adding zero turns -0.0 into 0.0.
            yield from (row.tobytes() for row in table + np.zeros(1))
        else:
            yield from ("\0".join(map(as_text, row)).encode() for row in table.tolist())
