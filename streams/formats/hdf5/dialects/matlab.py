"""Which axis of a MATLAB v7.3 array counts the examples.

MATLAB stores every array with its axes reversed. Rows come out as MATLAB shows them: its users
keep a table with one example in each row, but a stack of images with the examples last.
"""

from collections.abc import Mapping
from typing import Literal

from streams.errors import NeedsOption, Option
from streams.formats.entries import Entry, Order, listing

RowAxis = Literal["first", "last"]


def orders(
    entries: Mapping[str, Entry], row_axis: RowAxis | None, where: str, like: Order | None = None
) -> dict[str, Order]:
    """Return how each of a split's MATLAB sources is stored, so that their rows line up.

    Where the shapes allow either axis, they are stored `like` the training split's features.
    """
    shapes = {source: entry.shape[::-1] for source, entry in entries.items() if entry.matlab}
    vectors = {source: shape for source, shape in shapes.items() if len(shape) == 2 and 1 in shape}
    matrices = [shape for source, shape in shapes.items() if source not in vectors]
    if vectors:
        guide = vectors.get("targets") or next(iter(vectors.values()))
        count = max(guide)
        usually_first = like is Order.MATLAB_ROWS_FIRST if like else guide[0] >= guide[1]
    else:
        firsts_agree = len({shape[0] for shape in matrices}) == 1
        lasts_agree = len({shape[-1] for shape in matrices}) == 1
        if firsts_agree and lasts_agree and like and not row_axis:
            row_axis = "first" if like is Order.MATLAB_ROWS_FIRST else "last"
        if firsts_agree and lasts_agree and not row_axis and max(map(len, matrices)) > 2:
            raise NeedsOption(
                f"{where} is ambiguous: in MATLAB's {listing(entries.values())}, the examples may "
                "lie along the first axis or the last. Use ",
                Option("row_axis", "first", "open_dataset"),
                " or ",
                Option("row_axis", "last"),
                ".",
            )
        count, usually_first = None, firsts_agree or not lasts_agree

    def rows_first(source: str, shape: tuple[int, ...]) -> bool:
        if source in vectors:
            return shape[0] > shape[1]
        if row_axis:
            return row_axis == "first"
        if (shape[0] == count) != (shape[-1] == count):
            return shape[0] == count
        return usually_first

    return {
        source: Order.MATLAB_ROWS_FIRST if rows_first(source, shape) else Order.MATLAB_ROWS_LAST
        for source, shape in shapes.items()
    }
