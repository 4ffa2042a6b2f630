"""What a saved selection keeps of its rows' names, to tell when they have moved.

It is a hash of all the names in order, and then one of each of a few. Those show whether other
data is named in the same way at all. The names themselves may be private, and stay out of the file.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

from streams.datasets import Dataset
from streams.labels.values import BLOCK
from streams.selection.basis import WAY_OUT

HASHED_AT_ONCE = 100_000
"""More rows' names would slow down selecting, and are hashed only if a selection is saved."""

_WITNESSES = 4


def hashes_of(dataset: Dataset | None) -> tuple[str, ...]:
    """What to keep of the names of `dataset`: nothing, if it has none that can still be read."""
    if dataset is not None and (names := dataset.names):
        places = sorted({step * (len(names) - 1) // (_WITNESSES - 1) for step in range(_WITNESSES)})
        with suppress(OSError, ValueError):
            return _hash(names), *(_hash([names[place]]) for place in places)
    return ()


def moved_rows(dataset: Dataset, hashes: Sequence[str]) -> Iterator[str]:
    """Warn where `dataset` has some of the names behind `hashes`, but not all in their places."""
    if not hashes or (names := dataset.names) is None or _hash(names) == hashes[0]:
        return
    if any(_hash([name]) in hashes[1:] for name in names):
        yield (
            "The selection goes by row number, and was saved when the rows had other names or "
            f"another order. So it may now stand for other rows. {WAY_OUT}"
        )


def _hash(names: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(names), BLOCK):
        block = "".join(f"{name}\0" for name in names[start : start + BLOCK])
        digest.update(block.encode(errors="surrogatepass"))
    return digest.hexdigest()[:16]
