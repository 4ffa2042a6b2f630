"""Opening a folder of as many images as ImageNet has, against `os.scandir` over it."""

import io
import os
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

import streams
from benchmarks.harness import Result, medians

CLASSES, EACH = 1000, 1300


def run(folder: Path) -> Iterator[Result]:
    root = _linked(folder / "imagenet")
    yield from _opening(f"{CLASSES * EACH:,} files in {CLASSES:,} class folders", root)
    (flat := folder / "flat").mkdir()
    for place in root.glob("train/*"):
        for name in os.listdir(place):
            os.rename(f"{place}/{name}", f"{flat}/{name}")
    yield from _opening(f"{CLASSES * EACH:,} files in one folder", flat)


def _linked(root: Path) -> Path:
    """Files with ImageNet's names. Those of a class are links to one, and take no room."""
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "JPEG")
    for number in range(CLASSES):
        (place := root / "train" / f"n{number:08}").mkdir(parents=True)
        (first := place / f"{place.name}_0.JPEG").write_bytes(picture.getvalue())
        for image in range(1, EACH):
            os.link(first, f"{place}/{place.name}_{7 * image}.JPEG")
    return root


def _count(folder: str | Path) -> int:
    with os.scandir(folder) as entries:
        return sum(_count(entry.path) if entry.is_dir() else 1 for entry in entries)


def _opening(case: str, root: Path) -> Iterator[Result]:
    contenders = {"os.scandir": lambda: _count(root), "streams": lambda: streams.open_dataset(root)}
    times = medians(contenders, rounds=3)
    yield Result(case, "os.scandir", times["os.scandir"], "s")
    ratio = times["streams"] / times["os.scandir"]
    yield Result(case, "opening", times["streams"], "s", ratio, "x os.scandir's time", 3)
    tracemalloc.start()
    dataset = streams.open_dataset(root)
    held, peak = (size / len(dataset) for size in tracemalloc.get_traced_memory())
    tracemalloc.stop()
    yield Result(case, "memory held", held * len(dataset) / 1e6, "MB", held, "bytes a row", 150)
    yield Result(case, "memory at most", peak * len(dataset) / 1e6, "MB", peak, "bytes a row", 150)
