"""What a saved selection keeps of its rows' names, to tell when they have moved.

It is a hash of all the names in order, and then one of each of a few. Those show whether other
data is named in the same way at all. The names themselves may be private, and stay out of the file.
"""

import hashlib
from collections.abc import Iterator, Sequence

from streams.datasets import Dataset
from streams.labels.values import BLOCK
from streams.selection.units import read_groups, with_their_groups
from streams.spec import Rows

_WITNESSES = 4
_WAY_OUT = (
    "Use the data that it was made for, or select again. Labels that are to outlive changes to "
    "the data belong in a label book, streams.LabelBook."
)


def hashes_of(names: Sequence[str]) -> tuple[str, ...]:
    """What to keep of `names`."""
    places = sorted({step * (len(names) - 1) // (_WITNESSES - 1) for step in range(_WITNESSES)})
    return _hash(names), *(_hash([names[place]]) for place in places)


def moved_rows(dataset: Dataset, hashes: Sequence[str]) -> Iterator[str]:
    """Warn where `dataset` has some of the names behind `hashes`, but not all in their places."""
    if not hashes or (names := dataset.names) is None or _hash(names) == hashes[0]:
        return
    if any(_hash([name]) in hashes[1:] for name in names):
        yield (
            "The selection goes by row number, and was saved when the rows had other names or "
            f"another order. So it may now stand for other rows. {_WAY_OUT}"
        )


def mixed_groups(dataset: Dataset, source: object, labeled: Rows, held: Rows) -> Iterator[str]:
    """Warn where the groups in `source`, which a selection kept apart, are no longer so."""
    if not (isinstance(source, str) and source in dataset.spec and len(held)):
        return
    if count := int(with_their_groups(held, read_groups(dataset, source)[1])[labeled].sum()):
        yield (
            f"The selection kept the groups of {source!r} apart, but here held-out groups have "
            f"{count:,} of the labeled rows. The rows may be in another order. {_WAY_OUT}"
        )


def _hash(names: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(names), BLOCK):
        block = "".join(f"{name}\0" for name in names[start : start + BLOCK])
        digest.update(block.encode(errors="surrogatepass"))
    return digest.hexdigest()[:16]
