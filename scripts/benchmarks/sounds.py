"""A step of sounds against `soundfile.read` of the same files, and opening their folder."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

import streams
from benchmarks.harness import Result, drain, medians
from streams.cli.repack import repack
from streams.opening import open_store
from streams.settings import thread_count

RATE, BATCH = 16_000, 64
CASES = {
    "1,920 WAV files of 1 second": ("wav", 1920, (1, 1)),
    "640 FLAC files of 1 to 3 seconds": ("flac", 640, (1, 3)),
}


def run(folder: Path) -> Iterator[Result]:
    for case, (extension, count, seconds) in CASES.items():
        paths = _written(folder / extension, extension, count, seconds)
        yield from _steps(case, folder / extension, paths)
        yield _opening(case, folder / extension, paths)


def _written(folder: Path, extension: str, count: int, seconds: tuple[int, int]) -> list[Path]:
    random = np.random.default_rng(0)
    paths = sorted(folder / str(number % 10) / f"{number}.{extension}" for number in range(count))
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        time = np.arange(int(random.uniform(*seconds) * RATE)) / RATE
        tone = 0.3 * np.sin(2 * np.pi * random.uniform(100, 400) * time)
        soundfile.write(path, tone + random.normal(0, 0.003, len(time)), RATE)
    return paths


def _steps(case: str, folder: Path, paths: list[Path]) -> Iterator[Result]:
    packed = folder.with_suffix(".hdf5")
    repack(open_store(folder), packed)
    order = np.random.default_rng(0).permutation(len(paths)).reshape(-1, BATCH)

    def read(row: int) -> np.ndarray:
        return soundfile.read(paths[row], dtype="float32")[0]

    def steps(data: Path) -> streams.Loader:
        order = streams.Shuffled(len(paths), BATCH)
        return streams.Loader(streams.Stream(streams.open_dataset(data), order))

    ours, repacked = steps(folder), steps(packed)
    with ThreadPoolExecutor(thread_count()) as threads:
        times = medians(
            {
                "soundfile.read": lambda: drain([read(row) for row in rows] for rows in order),
                "soundfile.read on threads": lambda: drain(
                    list(threads.map(read, rows)) for rows in order
                ),
                "streams": lambda: drain(ours),
                "streams, repacked": lambda: drain(repacked),
            },
            rounds=5,
        )
    best = min(seconds for name, seconds in times.items() if name.startswith("soundfile"))
    for name, seconds in times.items():
        ratio, goal = (seconds / best, 1.1) if name.startswith("streams") else (None, None)
        yield Result(
            case, name, seconds / len(order) * 1e3, "ms", ratio, "x soundfile's best", goal
        )


def _opening(case: str, folder: Path, paths: list[Path]) -> Result:
    times = medians(
        {
            "soundfile": lambda: [soundfile.info(path).frames for path in paths],
            "streams": lambda: streams.open_dataset(folder),
        },
        rounds=3,
    )
    ratio = times["streams"] / times["soundfile"]
    return Result(case, "opening", times["streams"] * 1e3, "ms", ratio, "x soundfile.info's time")
