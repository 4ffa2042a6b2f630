"""Which axis of a MATLAB array counts the examples.

MATLAB stores every array with its axes reversed. Rows come out as MATLAB shows them: its users
keep a table with one example in each row, but a stack of images with the examples last.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from streams.errors import NeedsOption, Option, warn
from streams.formats.catalog import Catalog
from streams.formats.entries import Entry, Location, Order, listing

RowAxis = Literal["first", "last"]


def oriented(
    catalog: Catalog,
    held: Mapping[str, Location],
    training: Mapping[str, Location],
    row_axis: RowAxis | None,
) -> dict[str, Location]:
    """Return the sources `held`, each with its order. `training` is empty for that split itself."""

    def orders_of(own: Mapping[str, Location], like: Order | None = None) -> dict[str, Order]:
        # The labels tell the features' axes even where they are not asked for.
        labels = (
            catalog.labels_of(own["features"]) if "features" in own and "targets" not in own else {}
        )
        entries = catalog.entries_of({**own, **labels})
        for source, entry in entries.items():
            if entry.is_text and not entry.matlab:  # A list of text counts as a column.
                entries[source] = replace(entry, shape=(1, *entry.shape), matlab=True)
        found = orders(entries, row_axis, catalog.title, like)
        return {s: found[s] for s, entry in entries.items() if s in found and not entry.is_text}

    found = orders_of(held, orders_of(training).get("features"))
    return {
        source: replace(at, order=found.get(source, Order.STORED)) for source, at in held.items()
    }


def orders(
    entries: Mapping[str, Entry], row_axis: RowAxis | None, where: str, like: Order | None = None
) -> dict[str, Order]:
    """Return how each of a split's MATLAB sources is stored, so that their rows line up.

    Where the shapes allow either axis, they are stored `like` the training split's features.
    """
    shapes = {source: entry.shape[::-1] for source, entry in entries.items() if entry.matlab}
    vectors = {source: shape for source, shape in shapes.items() if len(shape) == 2 and 1 in shape}
    matrices = [shape for source, shape in shapes.items() if source not in vectors]
    stated = row_axis == "first" if row_axis else like and like is Order.MATLAB_ROWS_FIRST
    if vectors:
        guide = vectors.get("targets") or next(iter(vectors.values()))
        count, usually_first = max(guide), guide[0] >= guide[1]
        if stated is None and "targets" not in shapes:
            _warn_if_turned(shapes.get("features", ()), count, next(iter(vectors)), where)
    elif matrices:
        firsts_agree = len({shape[0] for shape in matrices}) == 1
        lasts_agree = len({shape[-1] for shape in matrices}) == 1
        usually_first = firsts_agree or not lasts_agree
        if firsts_agree and lasts_agree and stated is None and max(map(len, matrices)) > 2:
            raise _ambiguous(entries, where)
        if stated is not None and (row_axis or firsts_agree == lasts_agree):
            usually_first = stated
        count = max(matrices, key=len)[0 if usually_first else -1]

    def rows_first(source: str, shape: tuple[int, ...]) -> bool:
        if source in vectors:
            return shape[0] > shape[1]
        fits_one_way = (shape[0] == count) != (shape[-1] == count)
        if row_axis and not (fits_one_way and len(shape) < max(map(len, matrices))):
            return row_axis == "first"
        if fits_one_way:
            return shape[0] == count
        if stated is None and len(shape) > 2 and shape[0] == count:
            raise _ambiguous(entries, where)
        return stated if stated is not None and (vectors or len(shape) > 2) else usually_first

    return {
        source: Order.MATLAB_ROWS_FIRST if rows_first(source, shape) else Order.MATLAB_ROWS_LAST
        for source, shape in shapes.items()
    }


def has_labels_in_one_row(entries: Mapping[str, Entry]) -> bool:
    """Whether the targets are a row vector with a column for each row of the features."""
    features, targets = entries.get("features"), entries.get("targets")
    if not features or not targets or targets.kind != "array" or len(targets.shape) != 2:
        return False
    return targets.shape == (1, *features.shape[:1]) != (1, 1)


def checked_row_axis(row_axis: RowAxis | None) -> RowAxis | None:
    """Return the option `row_axis`, if it names an axis."""
    if row_axis not in (None, "first", "last"):
        raise ValueError(f"row_axis={row_axis!r} is no axis. Pass 'first' or 'last'.")
    return row_axis


def _warn_if_turned(shape: tuple[int, ...], count: int, guide: str, where: str) -> None:
    if len(shape) == 2 and shape[0] > shape[1] == count > 1:
        warn(
            f"The {shape[0]:,} x {count:,} features of {where} are read as {count:,} examples, "
            f"since {guide!r} has that many values. If it describes the columns, pass "
            "sources=['features']. To accept this, pass row_axis='last'."
        )


def _ambiguous(entries: Mapping[str, Entry], where: str) -> NeedsOption:
    return NeedsOption(
        f"{where} is ambiguous: in MATLAB's {listing(entries.values())}, the examples may lie "
        "along the first axis or the last. Use ",
        Option("row_axis", "first", "open_dataset"),
        " or ",
        Option("row_axis", "last"),
        ".",
    )
