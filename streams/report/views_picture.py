"""A picture of a few rows of each side, as stored and in each view."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from streams.compat import changed
from streams.datasets import Subset, inputs_of
from streams.errors import printable
from streams.files import PathLike, replacing
from streams.report.facts import Experiment
from streams.report.lettering import lettering
from streams.report.tiles import (
    HEADING,
    MARGIN,
    Tile,
    boxed,
    check_features,
    drawn_tile,
    levels_of,
    picture_kind,
    tiles_of,
)
from streams.seeding import make_key, row_keys
from streams.spec import Batch, Spec, ragged
from streams.transforms.compose import Compose
from streams.transforms.copies import copied, one_copy
from streams.transforms.names import Viewed
from streams.transforms.specs import Specs

_VIEW = 168
_MOST_COPIES = 10


class _Column(NamedTuple):
    title: str
    tiles: list[Tile]
    levels: tuple[float, float] | None  # Black and white, where the type tells them.


def draw_views(data: Experiment, path: PathLike, rows: int = 3) -> None:
    """Write a picture of some `rows` of each side to `path`: as stored, and in each view.

    Masks and boxes are drawn over their images, where that side has them. `finish` is left out.
    """
    kind, pipeline = picture_kind(path), changed(data.pipeline, finish=Compose())
    labeled, pool = data.sides["labeled"], data.sides["unlabeled"]
    datasets = (
        data.selection.apply(labeled.dataset),
        Subset(pool.dataset, None, inputs_of(pool.dataset)),
    )
    panels = []
    for title, side, dataset in zip(("Labeled", "Pool"), (labeled, pool), datasets, strict=True):
        check_features(dataset.spec)
        count = min(rows, len(side.rows))
        chosen = side.row_numbers()[(2 * np.arange(count) + 1) * len(side.rows) // (2 * count)]
        stored = dataset.read(chosen)
        columns = list(_columns("as stored", stored, dataset.spec))
        chain = pipeline.training(side.name, dataset.spec).plan(Specs(dataset.spec))
        if chain.steps:
            keys = row_keys(make_key(data.train.seed, "picture", side.name), chosen)
            made, specs = chain.traced(dataset.read(chosen), keys)
            for view in dict.fromkeys(n.view for n in made if isinstance(n, Viewed)) or [
                "in training"
            ]:
                columns += _columns(view, _of_view(view, made), _of_view(view, specs))
        panels.append((title, columns))
    with replacing(path) as temporary:
        _views_sheet(panels).save(temporary, kind)


def _of_view(view: str, sources: Mapping[str, Any]) -> dict[str, Any]:
    """The `sources` that `view` has, its own and the shared ones, by their plain names."""
    return {
        name.source if isinstance(name, Viewed) else name: value
        for name, value in sources.items()
        if not isinstance(name, Viewed) or name.view == view
    }


def _columns(title: str, rows: Batch, specs: Mapping[str, Spec]) -> Iterator[_Column]:
    """A column for a view, or one for each of its copies."""
    counts = copied(specs)
    if "features" not in counts:
        check_features(specs)
        yield _Column(
            title, tiles_of(rows, specs), (0, 255) if specs["features"].dtype == "uint8" else None
        )
        return
    single = {**specs, **{name: one_copy(specs[name]) for name in counts}}
    for number in range(min(counts["features"], _MOST_COPIES)):
        copies = {name: ragged(row[number] for row in rows[name]) for name in counts}
        for column in _columns(title, rows | copies, single):
            yield column._replace(title="" if number else column.title)


def _views_sheet(panels: list[tuple[str, list[_Column]]]) -> Image.Image:
    """The panels under each other. A row's views share a scale, so smaller crops look smaller."""
    every = [column for _, columns in panels for column in columns]
    words = [column.title for column in every]
    words += [name for column in every for tile in column.tiles for *_, name in tile.boxes]
    font, shown = lettering(list(map(printable, words)), 15)
    small, spelled = font.font_variant(size=11), dict(zip(words, shown, strict=True))
    pieces: list[tuple[Any, int, int]] = []  # An image or a text, and where it goes.
    top, right = MARGIN, 0
    for title, columns in panels:
        sides = np.array([[max(tile.size) for tile in column.tiles] for column in columns])
        sides[1:], sides[0] = _VIEW * sides[1:] // sides[1:].max(0, initial=1), _VIEW
        drawn = []
        for column, longest in zip(columns, sides.clip(1).tolist(), strict=True):
            low, high = column.levels or levels_of(column.tiles)
            pairs = zip(column.tiles, longest, strict=True)
            drawn.append([boxed(drawn_tile(t, low, high, n), t, small, spelled) for t, n in pairs])
        heights = [max(image.height for image in line) + 4 for line in zip(*drawn, strict=True)]
        left = MARGIN
        for number, (column, images) in enumerate(zip(columns, drawn, strict=True)):
            heading = spelled[column.title] if number else f"{title}, {column.title}"
            pieces.append((heading, left, top))
            tops = accumulate(heights, initial=top + HEADING - 4)
            pieces += [(image, left, down) for image, down in zip(images, tops, strict=False)]
            is_last_copy = number + 1 == len(columns) or columns[number + 1].title
            widths = [image.width for image in images] + [math.ceil(font.getlength(heading))]
            left += max(widths) + (MARGIN if is_last_copy else 4)
        top, right = top + HEADING + sum(heights) + MARGIN // 2, max(right, left)
    sheet = Image.new("RGB", (right, top), "white")
    for piece, left, top in pieces:
        if isinstance(piece, str):
            ImageDraw.Draw(sheet).text((left, top), piece, "black", font)
        else:
            sheet.paste(piece, (left, top))
    return sheet
