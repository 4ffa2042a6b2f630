"""Pictures: the labeled rows beside a batch of the pool, and each view of a few rows."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from streams.compat import changed
from streams.datasets import Dataset, Subset, inputs_of
from streams.errors import printable
from streams.files import PathLike, replacing
from streams.report.facts import Experiment
from streams.report.lettering import lettering
from streams.seeding import make_key, row_keys
from streams.selection import Selection
from streams.spec import Array, Batch, Rows, Spec, ragged
from streams.transforms.compose import Compose
from streams.transforms.copies import copied, one_copy
from streams.transforms.names import Viewed, key_of
from streams.transforms.specs import Specs

_MOST_LINES = 20
_COLUMNS = 10
_TILE = 56
_PITCH = _TILE + 3
_VIEW = 168
_MOST_COPIES = 10
_MARGIN = 16
_HEADING = 28
_TINTS = np.array(
    [(255, 0, 0), (0, 200, 0), (0, 90, 255), (255, 220, 0), (255, 0, 255), (0, 230, 230)]
)
_IGNORED = 255


class _Tile(NamedTuple):
    plane: Array
    mask: Array | None
    size: tuple[int, ...]  # The width and the height that the plane stands for.
    boxes: tuple[tuple[Array, int, str], ...]  # Each with its class, and that class's name.


class _Column(NamedTuple):
    title: str
    tiles: list[_Tile]
    levels: tuple[float, float] | None  # Black and white, where the type tells them.


def draw(dataset: Dataset, selection: Selection, batch: Batch, path: PathLike) -> None:
    """Write the picture to `path`. It shows up to 20 classes, and 10 rows of each.

    A mask tints its image, with a colour for each value above 0. The pool shows only what
    its batches hold, so no hidden mask.
    """
    kind = _kind(path)
    _check_features(dataset.spec)
    lines = _labeled_lines(dataset, selection)
    sources = ["features", *_mask_sources(dataset.spec)]
    shown = Subset(selection.apply(dataset), sources=sources)
    left = [_tiles(shown.read(rows), dataset.spec) for _, rows in lines]
    keys = {source: key_of(source, "unlabeled") for source in sources}
    most = _MOST_LINES * _COLUMNS
    pool = _tiles({s: batch[key][:most] for s, key in keys.items() if key in batch}, dataset.spec)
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


def draw_views(data: Experiment, path: PathLike, rows: int = 3) -> None:
    """Write a picture of some `rows` of each side to `path`: as stored, and in each view.

    Masks and boxes are drawn over their images, where that side has them. `finish` is left out.
    """
    kind, pipeline = _kind(path), changed(data.pipeline, finish=Compose())
    labeled, pool = data.sides["labeled"], data.sides["unlabeled"]
    datasets = (
        data.selection.apply(labeled.dataset),
        Subset(pool.dataset, None, inputs_of(pool.dataset)),
    )
    panels = []
    for title, side, dataset in zip(("Labeled", "Pool"), (labeled, pool), datasets, strict=True):
        _check_features(dataset.spec)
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


def _kind(path: PathLike) -> str:
    kind = Image.registered_extensions().get(Path(path).suffix.lower())
    if kind not in ("PNG", "JPEG", "WEBP", "BMP", "TIFF"):
        raise ValueError(f"{path} doesn't name a kind of picture. End it in .png.")
    return kind


def _check_features(specs: Mapping[str, Spec]) -> None:
    if "features" not in specs or specs["features"].dtype.kind not in "biuf":
        raise ValueError(
            "A picture needs a source of numbers called 'features'. Name the one to draw with "
            "--source features=PATH."
        )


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
        _check_features(specs)
        yield _Column(
            title, _tiles(rows, specs), (0, 255) if specs["features"].dtype == "uint8" else None
        )
        return
    single = {**specs, **{name: one_copy(specs[name]) for name in counts}}
    for number in range(min(counts["features"], _MOST_COPIES)):
        copies = {name: ragged(row[number] for row in rows[name]) for name in counts}
        for column in _columns(title, rows | copies, single):
            yield column._replace(title="" if number else column.title)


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


def _mask_sources(specs: Mapping[str, Spec]) -> list[str]:
    """The sources that may be masks, the likeliest first."""
    declared = [source for source, spec in specs.items() if spec.kind == "mask"]
    usual = [s for s in ("targets", "mask") if s in specs and specs[s].kind is None]
    return [s for s in declared + usual if specs[s].shape[1:] and specs[s].dtype.kind in "biuf"]


def _tiles(rows: Batch, specs: Mapping[str, Spec]) -> list[_Tile]:
    tiles = []
    for number, row in enumerate(rows["features"]):
        image, colour = _image(row, specs["features"].axes)
        size = image.shape[: image.ndim - colour]
        masks = (_mask(rows[name][number], size) for name in _mask_sources(specs) if name in rows)
        mask, plane = next((m for m in masks if m is not None), None), _plane(image, colour)
        size = (size if len(size) > 1 else plane.shape)[:-3:-1]
        tiles.append(_Tile(plane, mask, size, tuple(_boxes(rows, specs, number))))
    return tiles


def _boxes(rows: Batch, specs: Mapping[str, Spec], number: int) -> Iterator[tuple[Array, int, str]]:
    """A row's boxes without their padding, and their classes if `targets` has one for each."""
    for source in (name for name in rows if specs[name].kind == "boxes"):
        boxes = np.reshape(rows[source][number], (-1, 4))
        classes = np.asarray(rows["targets"][number] if "targets" in rows else ())
        has_classes = classes.shape == (len(boxes),) and classes.dtype.kind in "iu"
        names = dict(enumerate(specs["targets"].class_names)) if has_classes else {}
        for box, code in zip(boxes, classes.tolist() if has_classes else repeat(0), strict=False):
            if np.isfinite(box).all() and (box[:2] <= box[2:]).all() and box.max() > 0:
                yield box, code, printable(names.get(code, str(code)))[:16] * has_classes


def _image(row: Array, axes: tuple[str, ...]) -> tuple[Array, bool]:
    """A row with only its spatial axes and then any colours, and whether it has those."""
    if "channel" in axes and row.ndim == len(axes):
        row = np.moveaxis(row, axes.index("channel"), -1)
    elif row.ndim == 3 and row.shape[0] in (3, 4) and row.shape[-1] not in (1, 3, 4):
        row = np.moveaxis(row, 0, -1)
    row = np.atleast_1d(row.squeeze()) if row.size else np.zeros(1)
    colour = row.ndim > 2 and row.shape[-1] in (3, 4)
    if "channel" in axes and row.ndim == len(axes) > 2 and not colour:
        row = row[..., 0]
    return row[..., :3] if colour else row, colour


def _mask(mask: Array, size: tuple[int, ...]) -> Array | None:
    """The class of each pixel that is drawn, or `None` for a mask that is not of `size`."""
    mask = np.nan_to_num(mask.squeeze())
    if mask.shape != size and size in (mask.shape[1:], mask.shape[:-1]):
        planes = mask if mask.shape[1:] == size else np.moveaxis(mask, -1, 0)
        # Where the planes cover every pixel, the first is the background.
        mask = planes.argmax(0) + (0 if planes.any(0).all() else planes.any(0))
    if len(size) < 2 or mask.shape not in (size, size[-2:]):
        return None
    return _plane(mask, colour=False).round().astype(np.int64)


def _plane(image: Array, colour: bool) -> Array:
    """An image at a small size. A volume gives its middle slice."""
    while image.ndim > 2 + colour:
        image = image[len(image) // 2]
    if image.ndim == 1:  # A flattened square image, or else a strip of features.
        side = math.isqrt(len(image))
        image = image.reshape(side if side * side == len(image) and side > 4 else 1, -1)
    down, across = (max(1, length // 256) for length in image.shape[:2])
    return image[::down, ::across].astype(np.float32)


def _sheet(names: list[str], *panels: tuple[str, list[list[_Tile]]]) -> Image.Image:
    low, high = _levels([tile for _, lines in panels for line in lines for tile in line])
    font, names = lettering(names, 15)
    left = _MARGIN + math.ceil(max(map(font.getlength, names))) + 8
    widths = [
        max(max(map(len, lines)) * _PITCH, math.ceil(font.getlength(title))) + 2 * _MARGIN
        for title, lines in panels
    ]
    height = _HEADING + max(len(lines) for _, lines in panels) * _PITCH + 2 * _MARGIN
    sheet = Image.new("RGB", (left + sum(widths) - _MARGIN, height), "white")
    pen, top = ImageDraw.Draw(sheet), _MARGIN + _HEADING
    for number, name in enumerate(names):
        pen.text((left - 8, top + number * _PITCH + _TILE // 2), name, "black", font, anchor="rm")
    for (title, lines), width in zip(panels, widths, strict=True):
        pen.text((left, _MARGIN), title, "black", font)
        if title != panels[0][0]:  # The names of the lines end here.
            pen.line([left - _MARGIN, _MARGIN, left - _MARGIN, height - _MARGIN], "black", 2)
        for down, line in enumerate(lines):
            for across, tile in enumerate(line):
                sheet.paste(_drawn(tile, low, high), (left + across * _PITCH, top + down * _PITCH))
        left += width
    return sheet


def _views_sheet(panels: list[tuple[str, list[_Column]]]) -> Image.Image:
    """The panels under each other. A row's views share a scale, so smaller crops look smaller."""
    every = [column for _, columns in panels for column in columns]
    words = [column.title for column in every]
    words += [name for column in every for tile in column.tiles for *_, name in tile.boxes]
    font, shown = lettering(list(map(printable, words)), 15)
    small, spelled = font.font_variant(size=11), dict(zip(words, shown, strict=True))
    pieces: list[tuple[Any, int, int]] = []  # An image or a text, and where it goes.
    top, right = _MARGIN, 0
    for title, columns in panels:
        sides = np.array([[max(tile.size) for tile in column.tiles] for column in columns])
        sides[1:], sides[0] = _VIEW * sides[1:] // sides[1:].max(0, initial=1), _VIEW
        drawn = []
        for column, longest in zip(columns, sides.clip(1).tolist(), strict=True):
            low, high = column.levels or _levels(column.tiles)
            pairs = zip(column.tiles, longest, strict=True)
            drawn.append([_boxed(_drawn(t, low, high, n), t, small, spelled) for t, n in pairs])
        heights = [max(image.height for image in line) + 4 for line in zip(*drawn, strict=True)]
        left = _MARGIN
        for number, (column, images) in enumerate(zip(columns, drawn, strict=True)):
            heading = spelled[column.title] if number else f"{title}, {column.title}"
            pieces.append((heading, left, top))
            tops = accumulate(heights, initial=top + _HEADING - 4)
            pieces += [(image, left, down) for image, down in zip(images, tops, strict=False)]
            is_last_copy = number + 1 == len(columns) or columns[number + 1].title
            widths = [image.width for image in images] + [math.ceil(font.getlength(heading))]
            left += max(widths) + (_MARGIN if is_last_copy else 4)
        top, right = top + _HEADING + sum(heights) + _MARGIN // 2, max(right, left)
    sheet = Image.new("RGB", (right, top), "white")
    for piece, left, top in pieces:
        if isinstance(piece, str):
            ImageDraw.Draw(sheet).text((left, top), piece, "black", font)
        else:
            sheet.paste(piece, (left, top))
    return sheet


def _boxed(image: Image.Image, tile: _Tile, font: Any, spelled: Mapping[str, str]) -> Image.Image:
    image = image.convert("RGB")
    pen, scale = ImageDraw.Draw(image), np.divide(image.size, tile.size)
    for box, code, name in tile.boxes:
        corners = np.rint(box.reshape(2, 2) * scale).clip(0, np.subtract(image.size, 1))
        tint = tuple(_TINTS[code % len(_TINTS)].tolist())
        pen.rectangle(corners.ravel().tolist(), outline=tint, width=2)
        place = (corners[0] + (4, 2)).tolist()
        pen.text(place, spelled[name], "white", font, stroke_width=1, stroke_fill="black")
    return image


def _levels(tiles: list[_Tile]) -> tuple[float, float]:
    """The values that are drawn as black and as white."""
    finite = [values for tile in tiles if (values := tile.plane[np.isfinite(tile.plane)]).size]
    low = min((float(values.min()) for values in finite), default=0)
    return low, max((float(values.max()) for values in finite), default=1)


def _drawn(tile: _Tile, low: float, high: float, longest: int = _TILE) -> Image.Image:
    """All tiles share one scale, so that a row of another range stands out."""
    levels = np.nan_to_num((tile.plane - low) / ((high - low) or 1)).clip(0, 1) * 255
    if (mask := tile.mask) is not None:
        levels = np.atleast_3d(levels)
        # Where 255 is the only value but 0, it is the object, as in a black and white picture.
        marked = (mask > 0) & ((mask != _IGNORED) | (set(np.unique(mask)) == {0, _IGNORED}))
        tinted = (levels + _TINTS[(mask - 1) % len(_TINTS)]) / 2
        levels = np.where(marked[..., None], tinted, levels)
    image = Image.fromarray(levels.round().astype(np.uint8))
    scale = longest / max(tile.size)
    width, height = (max(_TILE // 3, round(side * scale)) for side in tile.size)
    return image.resize(
        (width, height), Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    )
