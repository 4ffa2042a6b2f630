"""A dataset whose large images are made smaller, with their masks and boxes."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from streams.datasets import Column, ColumnDataset, Dataset
from streams.datasets.arrays import ArrayColumn
from streams.datasets.wrappers import Joined
from streams.errors import NeedsOption, Option
from streams.formats.encoded import IMAGE, EncodedColumn, parsed
from streams.formats.images import jpeg, masks
from streams.formats.images.frames import Frame
from streams.formats.runs import pictures_in
from streams.progress import progress_bar
from streams.settings import thread_count
from streams.spec import Array, ragged

_QUALITY = 95
_BLOCK_ROWS = 64


def shrunk(dataset: Dataset, longest: int, spool: BinaryIO) -> Dataset:
    """Return `dataset` with no image's side above `longest`. The new files go into `spool`.

    An image that is small enough keeps its bytes. Of the others, a JPEG stays one, and the rest are
    saved without loss.
    """
    found = {s: pictures_in(dataset.stored_column(s), once=True) for s in dataset.sources}
    if not found.get("features"):
        raise NeedsOption(Option("longest_side"), " is for features that are images' files.")
    for source, spec in dataset.spec.items():
        if not found[source] and spec.kind != "boxes" and (spec.kind or spec.shape[1:]):
            raise NeedsOption(
                f"{source!r} may lie over the images, and ",
                Option("longest_side"),
                " cannot shrink it with them. Leave it out with ",
                Option("sources"),
                ".",
            )
    columns: dict[str, Column] = {}
    scales = {}
    for source, pictures in found.items():
        if pictures:
            columns[source], scales[source] = _spooled(pictures, longest, spool)
    for source in (source for source, spec in dataset.spec.items() if spec.kind == "boxes"):
        spec = replace(dataset.spec[source], dtype=np.dtype(np.float32))
        pairs = zip(dataset.whole(source), np.tile(scales["features"], 2), strict=True)
        boxes = [(own * scale).astype(np.float32) for own, scale in pairs]
        columns[source] = ArrayColumn(ragged(boxes) if spec.ragged else np.stack(boxes))
        columns[source].spec = spec
    for source, column in columns.items():
        own = dataset.spec[source]
        column.spec = replace(column.spec, kind=own.kind, hidden=own.hidden)
    return Joined(dataset, ColumnDataset(columns))


def _spooled(pictures: EncodedColumn, longest: int, spool: BinaryIO) -> tuple[Column, Array]:
    """The shrunk `pictures`, and the factors by which each one's x and y changed."""

    def shrink(row: int, data: bytes) -> Any:
        name = partial(pictures.name, row)
        return parsed(pictures.codec, name, partial(_shrunk, pictures, longest), data)

    ends, scales = [spool.seek(0, io.SEEK_END)], []
    with (
        progress_bar("Shrinking", len(pictures)) as bar,
        ThreadPoolExecutor(thread_count()) as pool,
    ):
        for start in range(0, len(pictures), _BLOCK_ROWS):
            rows = np.arange(start, min(start + _BLOCK_ROWS, len(pictures)))
            for data, scale in pool.map(shrink, rows.tolist(), pictures.encoded(rows)):
                ends.append(ends[-1] + spool.write(data))
                scales.append(scale)
            bar.update(len(rows))

    def fetch(row: int) -> bytes:
        spool.seek(ends[row])
        return spool.read(ends[row + 1] - ends[row])

    codec, headers = pictures.codec, (pictures.spec, None)
    column = EncodedColumn(
        codec, len(scales), fetch, pictures.name, sizes=np.diff(ends), headers=headers
    )
    return column, np.array(scales)


def _shrunk(pictures: EncodedColumn, longest: int, data: bytes) -> tuple[bytes, tuple[float, ...]]:
    codec = pictures.codec
    is_mask = codec.what != IMAGE.what
    size: Any = (
        masks.HEAD.unpack_from(data) if is_mask else codec.header(io.BytesIO(data)).shape[1:]
    )
    height, width = size[:2]
    if max(height, width) <= longest:
        return data, (1, 1)
    frame = Frame(*(max(1, round(side * longest / max(height, width))) for side in size[:2]))
    head, scale = masks.blank(frame) * is_mask, (frame.width / width, frame.height / height)
    if is_mask and len(data) == masks.HEAD.size:
        return head, scale
    row = codec.decode(data)[0]
    pixels = row if is_mask else row[0] if len(row) == 1 else row.transpose(1, 2, 0)
    is_colour = pixels.shape[2:] in ((3,), (4,)) and pixels.dtype == np.uint8
    if not is_colour and (pixels.ndim > 2 or pixels.dtype not in ("u1", "u2", "i4", "f4")):
        raise NeedsOption(f"has pixels of {pictures.spec}, which cannot be shrunk.")
    way = Image.Resampling.NEAREST if is_mask else Image.Resampling.LANCZOS
    image, file = Image.fromarray(pixels).resize((frame.width, frame.height), way), io.BytesIO()
    if not is_mask and jpeg.is_one(data) and image.mode in ("RGB", "L"):
        image.save(file, "JPEG", quality=_QUALITY)
    else:
        image.save(file, "TIFF" if image.mode in ("I", "F") else "PNG")
    return head + file.getvalue(), scale
