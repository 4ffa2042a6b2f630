"""A picture of the labeled rows beside a batch of the pool."""

import math

import numpy as np
from PIL import Image, ImageDraw

from streams.datasets import Dataset, Subset
from streams.errors import printable
from streams.files import PathLike, replacing
from streams.report.lettering import lettering
from streams.report.tiles import (
    HEADING,
    MARGIN,
    TILE,
    Tile,
    check_features,
    drawn_tile,
    levels_of,
    mask_sources,
    picture_kind,
    tiles_of,
)
from streams.selection import Selection
from streams.spec import Batch, Rows
from streams.transforms.names import key_of

_MOST_LINES = 20
_COLUMNS = 10
_PITCH = TILE + 3


def draw(dataset: Dataset, selection: Selection, batch: Batch, path: PathLike) -> None:
    """Write the picture to `path`. It shows up to 20 classes, and 10 rows of each.

    A mask tints its image, with a colour for each value above 0. The pool shows only what
    its batches hold, so no hidden mask.
    """
    kind = picture_kind(path)
    check_features(dataset.spec)
    lines = _labeled_lines(dataset, selection)
    sources = ["features", *mask_sources(dataset.spec)]
    shown = Subset(selection.apply(dataset), sources=sources)
    left = [tiles_of(shown.read(rows), dataset.spec) for _, rows in lines]
    keys = {source: key_of(source, "unlabeled") for source in sources}
    most = _MOST_LINES * _COLUMNS
    pool = tiles_of({s: batch[key][:most] for s, key in keys.items() if key in batch}, dataset.spec)
    right = [pool[start : start + _COLUMNS] for start in range(0, len(pool), _COLUMNS)]
    picture = _sheet(
        [name for name, _ in lines],
        (_heading("Labeled", sum(map(len, left)), len(selection.labeled)), left),
        (
            _heading("A batch of the pool, unsorted", len(pool), len(batch["features_unlabeled"])),
            right,
        ),
    )
    with replacing(path) as temporary:
        picture.save(temporary, kind)


def _labeled_lines(dataset: Dataset, selection: Selection) -> list[tuple[str, Rows]]:
    """The name and the rows of each line of tiles."""
    rows, labels = selection.labeled, selection.labels(dataset)
    if labels.indices is None:
        starts = range(0, len(rows), _COLUMNS)[:_MOST_LINES]
        return [("", rows[start : start + _COLUMNS]) for start in starts]
    indices = labels.indices[rows]
    return [
        (printable(labels.names[index])[:24], rows[indices == index][:_COLUMNS])
        for index in np.flatnonzero(labels.counts(rows))[:_MOST_LINES]
    ]


def _heading(title: str, shown: int, total: int) -> str:
    return f"{title}: {total:,} rows" if shown == total else f"{title}: {shown:,} of {total:,} rows"


def _sheet(names: list[str], *panels: tuple[str, list[list[Tile]]]) -> Image.Image:
    low, high = levels_of([tile for _, lines in panels for line in lines for tile in line])
    font, names = lettering(names, 15)
    left = MARGIN + math.ceil(max(map(font.getlength, names))) + 8
    widths = [
        max(max(map(len, lines)) * _PITCH, math.ceil(font.getlength(title))) + 2 * MARGIN
        for title, lines in panels
    ]
    height = HEADING + max(len(lines) for _, lines in panels) * _PITCH + 2 * MARGIN
    sheet = Image.new("RGB", (left + sum(widths) - MARGIN, height), "white")
    pen, top = ImageDraw.Draw(sheet), MARGIN + HEADING
    for number, name in enumerate(names):
        pen.text((left - 8, top + number * _PITCH + TILE // 2), name, "black", font, anchor="rm")
    for (title, lines), width in zip(panels, widths, strict=True):
        pen.text((left, MARGIN), title, "black", font)
        if title != panels[0][0]:  # The names of the lines end here.
            pen.line([left - MARGIN, MARGIN, left - MARGIN, height - MARGIN], "black", 2)
        for down, line in enumerate(lines):
            for across, tile in enumerate(line):
                sheet.paste(
                    drawn_tile(tile, low, high), (left + across * _PITCH, top + down * _PITCH)
                )
        left += width
    return sheet
