"""A page that shows each row beside its name, for a person to label. It needs no other file."""

import base64
import html
import io
import wave
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from streams.datasets import Dataset, inputs_of
from streams.errors import listed, printable
from streams.files import PathLike, replacing
from streams.report.tiles import image_of, plane_of
from streams.spec import Array, Rows, Spec, text

MOST_ROWS = 10_000

_SIDE = 320
_LEAST_SIDE = 112
_MOST_VALUES = 50
_HEAD = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'">
<title>Rows to label</title>
<style>
body { font: 16px system-ui, sans-serif; margin: 2em }
td, th { border-top: 1px solid #ccc; padding: 6px 14px; text-align: left; white-space: pre-wrap }
img { display: block; image-rendering: pixelated }
</style>
"""


def write_page(
    path: PathLike, dataset: Dataset, rows: Rows, names: Sequence[str], classes: Sequence[str]
) -> None:
    """Show the `rows` of `dataset`, numbered as the lines of their sheet. It shows no truth."""
    source = next(iter(["features"] if "features" in dataset.spec else inputs_of(dataset)), None)
    if source is None:
        raise ValueError(f"show= has only {listed(dataset.sources)}. Give it 'features' to show.")
    known = f"<p>Classes so far: {_escaped(', '.join(classes))}</p>\n" * bool(classes)
    cells = (_cell(row, dataset.spec[source]) for row in _each(dataset, source, rows))
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(f"{_HEAD}{known}<table>\n<tr><th>line<th>name<th>{_escaped(source)}</tr>\n")
        for line, (name, cell) in enumerate(zip(names, cells, strict=True), 2):
            file.write(f"<tr><td>{line}<td><bdi>{_escaped(name)}</bdi><td>{cell}</tr>\n")
        file.write("</table>\n")


def _each(dataset: Dataset, source: str, rows: Rows) -> Iterator[Array]:
    for start in range(0, len(rows), 8):
        yield from dataset.read(rows[start : start + 8], [source])[source]


def _cell(row: Array, spec: Spec) -> str:
    row = np.asarray(row)
    if row.dtype.kind not in "biuf":
        return "\n".join(map(_escaped, "\n".join(map(text, row.ravel().tolist())).splitlines()))
    if spec.rate:
        return _sound(row, spec.rate)
    image, colour = image_of(row, spec.axes)
    plane = plane_of(image, colour)
    if len(plane) > 1 and not spec.columns:
        return _picture(plane, is_bytes=row.dtype == np.uint8 and row.max() > 63)
    values = [f"{value:g}" for value in row.ravel()[:_MOST_VALUES].tolist()]
    named = [f"{name} = {value}" for name, value in zip(spec.columns, values, strict=False)]
    return _escaped(", ".join(named or values)) + ", ..." * (row.size > _MOST_VALUES)


def _picture(plane: Array, is_bytes: bool) -> str:
    """Pixels of any other range than a byte's are stretched from their least to their greatest."""
    if not is_bytes:
        finite = plane[np.isfinite(plane)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
        plane = np.nan_to_num((plane - low) / ((high - low) or 1)).clip(0, 1) * 255
    image, file = Image.fromarray(plane.round().astype(np.uint8)), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    kind = "jpeg" if min(image.size) > _LEAST_SIDE else "png"
    image.save(file, kind, quality=90)
    width = image.width * max(_LEAST_SIDE // max(image.size), 1)
    return f'<img width="{width}" alt="" src="{_address(f"image/{kind}", file)}">'


def _sound(samples: Array, rate: int) -> str:
    samples, file = np.atleast_2d(np.nan_to_num(samples.astype(np.float32))), io.BytesIO()
    samples = samples.mean(axis=0) / max(abs(samples).max(initial=0), 1)
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes((samples * 32767).astype(np.int16).tobytes())
    return f'<audio controls preload="none" src="{_address("audio/wav", file)}"></audio>'


def _address(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _escaped(words: str) -> str:
    return html.escape(printable(words))
