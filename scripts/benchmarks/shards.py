"""Random rows of 20 tar shards, beside WebDataset reading the same shards in order."""

import io
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import streams
from benchmarks.harness import Result, drain, medians

SHARDS, LABELED_BATCH, POOL_BATCH = 20, 32, 224


def run(folder: Path) -> Iterator[Result]:
    import soundfile

    def sound(extension: str) -> Callable[[np.random.Generator], bytes]:
        def clip(random: np.random.Generator) -> bytes:
            samples = np.sin(np.arange(random.integers(12_000, 20_000)) * random.random()) / 2
            soundfile.write(file := io.BytesIO(), samples, 16_000, format=extension)
            return file.getvalue()

        return clip

    def heard(data: bytes) -> Any:
        return soundfile.read(io.BytesIO(data), dtype="float32")[0]

    def loaded(data: bytes) -> Any:
        return np.lib.format.read_array(io.BytesIO(data))

    before = dict(os.environ)
    os.environ["STREAMS_CACHE"] = str(folder / "cache")
    try:
        case = "10,000 npy rows of 3 KB"
        yield from _case(case, folder, "npy", 10_000, lambda r: r.random(768, np.float32), loaded)
        for extension in ("wav", "flac"):
            case = f"2,000 {extension.upper()} clips of a second"
            yield from _case(case, folder, extension, 2000, sound(extension), heard)
    finally:
        os.environ.clear()
        os.environ.update(before)


def _case(
    case: str,
    folder: Path,
    extension: str,
    rows: int,
    make: Callable[[np.random.Generator], Any],
    decode: Callable[[bytes], Any],
) -> Iterator[Result]:
    import webdataset

    random, names = np.random.default_rng(0), str(folder / f"{extension}-%03d.tar")
    with webdataset.ShardWriter(names, maxcount=rows // SHARDS, verbose=0) as writer:
        for row in range(rows):
            # Most of a pool has no label, which spares WebDataset a member.
            label = {"cls": row // 10 % 10} if row % 10 == 0 else {}
            writer.write({"__key__": f"{row:07d}", extension: make(random), **label})
    pattern = str(folder / f"{extension}-{{000..{SHARDS - 1:03d}}}.tar")

    # At its best: no shuffle, no labels, and one decoder in place of its search for one.
    peer = webdataset.DataPipeline(
        webdataset.SimpleShardList(pattern),
        webdataset.tarfile_to_samples(select_files=lambda name: name.endswith(extension)),
        webdataset.map(lambda sample: decode(sample[extension])),
        webdataset.batched(LABELED_BATCH + POOL_BATCH, np.stack if extension == "npy" else list),
    )
    data = streams.semi_supervised(
        pattern, labeled=100, batch_size=LABELED_BATCH, unlabeled_batch_size=POOL_BATCH
    )

    def first_opening() -> object:
        shutil.rmtree(folder / "cache")
        return streams.open_dataset(pattern)

    times = medians(
        {
            "WebDataset": lambda: drain(peer),
            "streams": lambda: drain(data.train),
            "the first opening": first_opening,
            "a later opening": lambda: streams.open_dataset(pattern),
        },
        rounds=3,
    )
    # Only the pool's rows count: the labeled ones come on top, from memory.
    seconds, own = times.pop("WebDataset"), times.pop("streams")
    yield Result(case, "WebDataset, in order", rows / seconds, "rows/s")
    ratio, meaning = seconds / own, "x as fast as WebDataset"
    yield Result(case, "streams, at random", rows / own, "rows/s", ratio, meaning, at_least=1)
    for opening, own in times.items():
        yield Result(case, opening, own * 1e3, "ms", own / seconds, "x one pass of WebDataset")
