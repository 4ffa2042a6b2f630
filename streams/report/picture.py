"""A picture of the labeled rows, by class, beside a batch of the pool."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streams.datasets import Dataset, Subset
from streams.errors import printable
from streams.files import PathLike, replacing
from streams.selection import Selection
from streams.spec import Array, Batch, Rows

_MOST_LINES = 20
_COLUMNS = 10
_TILE = 56
_PITCH = _TILE + 3
_MARGIN = 16
_HEADING = 28


def draw(dataset: Dataset, selection: Selection, batch: Batch, path: PathLike) -> None:
    """Write the picture to `path`. It shows up to 20 classes, and 10 rows of each."""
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
    features = Subset(dataset, sources=["features"])
    labeled = [list(features.read(rows)["features"]) for _, rows in lines]
    pool = list(batch["features_unlabeled"][: _MOST_LINES * _COLUMNS])
    left = [[_plane(row, spec.axes) for row in line] for line in labeled]
    planes = [_plane(row, spec.axes) for row in pool]
    right = [planes[start : start + _COLUMNS] for start in range(0, len(planes), _COLUMNS)]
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


def _plane(row: Array, axes: tuple[str, ...]) -> Array:
    """A row as a small grey or colour image. A volume gives its middle slice."""
    if "channel" in axes and row.ndim == len(axes):
        row = np.moveaxis(row, axes.index("channel"), -1)
    elif row.ndim == 3 and row.shape[0] in (3, 4) and row.shape[-1] not in (1, 3, 4):
        row = np.moveaxis(row, 0, -1)
    row = np.atleast_1d(row.squeeze()) if row.size else np.zeros(1)
    colour = row.ndim > 2 and row.shape[-1] in (3, 4)
    if "channel" in axes and row.ndim == len(axes) > 2 and not colour:
        row = row[..., 0]
    while row.ndim > 2 + colour:
        row = row[len(row) // 2]
    if row.ndim == 1:  # A flattened square image, or else a strip of features.
        side = math.isqrt(len(row))
        row = row.reshape(side if side * side == len(row) and side > 4 else 1, -1)
    row = row[..., :3] if colour else row
    return row[:: max(1, row.shape[0] // 256), :: max(1, row.shape[1] // 256)].astype(np.float32)


def _sheet(names: list[str], *panels: tuple[str, list[list[Array]]]) -> Image.Image:
    planes = [plane for _, lines in panels for line in lines for plane in line]
    finite = [values for plane in planes if (values := plane[np.isfinite(plane)]).size]
    low = min((float(values.min()) for values in finite), default=0)
    high = max((float(values.max()) for values in finite), default=1)
    font: Any = ImageFont.load_default(15)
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
            for across, plane in enumerate(line):
                sheet.paste(_tile(plane, low, high), (left + across * _PITCH, top + down * _PITCH))
        left += width
    return sheet


def _tile(plane: Array, low: float, high: float) -> Image.Image:
    """All tiles share one scale, so that a row of another range stands out."""
    levels = np.nan_to_num((plane - low) / ((high - low) or 1)).clip(0, 1) * 255
    image = Image.fromarray(levels.round().astype(np.uint8))
    scale = _TILE / max(image.size)
    width, height = (max(_TILE // 3, round(side * scale)) for side in image.size)
    return image.resize(
        (width, height), Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    )
