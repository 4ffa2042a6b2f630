"""A picture of the labeled rows, by class, beside a batch of the pool."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from streams.datasets import Dataset, Subset
from streams.errors import printable
from streams.files import PathLike, replacing
from streams.report.lettering import lettering
from streams.selection import Selection
from streams.spec import Array, Batch, Rows, Spec
from streams.transforms.names import key_of

_MOST_LINES = 20
_COLUMNS = 10
_TILE = 56
_PITCH = _TILE + 3
_MARGIN = 16
_HEADING = 28
_TINTS = np.array(
    [(255, 0, 0), (0, 200, 0), (0, 90, 255), (255, 220, 0), (255, 0, 255), (0, 230, 230)]
)
_IGNORED = 255


class _Tile(NamedTuple):
    plane: Array
    mask: Array | None


def draw(dataset: Dataset, selection: Selection, batch: Batch, path: PathLike) -> None:
    """Write the picture to `path`. It shows up to 20 classes, and 10 rows of each.

    A mask tints its image, with a colour for each value above 0. The pool shows only what
    its batches hold, so no hidden mask.
    """
    kind = Image.registered_extensions().get(Path(path).suffix.lower())
    if kind not in ("PNG", "JPEG", "WEBP", "BMP", "TIFF"):
        raise ValueError(f"{path} doesn't name a kind of picture. End it in .png.")
    spec = dataset.spec.get("features")
    if spec is None or spec.dtype.kind not in "biuf":
        raise ValueError(
            "A picture needs a source of numbers called 'features'. Name the one to draw with "
            "--source features=PATH."
        )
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
        (_heading("A batch of the pool", len(pool), len(batch["features_unlabeled"])), right),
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
        masks = (_mask(rows[source][number], size) for source in rows if source != "features")
        tiles.append(_Tile(_plane(image, colour), next((m for m in masks if m is not None), None)))
    return tiles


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
    planes = [tile.plane for _, lines in panels for line in lines for tile in line]
    finite = [values for plane in planes if (values := plane[np.isfinite(plane)]).size]
    low = min((float(values.min()) for values in finite), default=0)
    high = max((float(values.max()) for values in finite), default=1)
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
        for down, line in enumerate(lines):
            for across, tile in enumerate(line):
                sheet.paste(_drawn(tile, low, high), (left + across * _PITCH, top + down * _PITCH))
        left += width
    return sheet


def _drawn(tile: _Tile, low: float, high: float) -> Image.Image:
    """All tiles share one scale, so that a row of another range stands out."""
    levels = np.nan_to_num((tile.plane - low) / ((high - low) or 1)).clip(0, 1) * 255
    if (mask := tile.mask) is not None:
        levels = np.atleast_3d(levels)
        # Where 255 is the only value but 0, it is the object, as in a black and white picture.
        marked = (mask > 0) & ((mask != _IGNORED) | (set(np.unique(mask)) == {0, _IGNORED}))
        tinted = (levels + _TINTS[(mask - 1) % len(_TINTS)]) / 2
        levels = np.where(marked[..., None], tinted, levels)
    image = Image.fromarray(levels.round().astype(np.uint8))
    scale = _TILE / max(image.size)
    width, height = (max(_TILE // 3, round(side * scale)) for side in image.size)
    return image.resize(
        (width, height), Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    )
