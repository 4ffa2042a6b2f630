"""From a folder of JPEGs to normalised float32 batches of 64 x 3 x 224 x 224.

The 512 files have about 500 x 375 pixels and 100 KB (quality 96, mostly without subsampling). They
are cut from the photographs that scikit-image ships, and lie in the system's cache. Figures are
CPU time for a row on one core, but for the threads, which are timed by the clock.

One crop is a resized crop and a flip. With two crops, the second gets two of RandAugment's
operations, or else colour jitter (p 0.8), grey (0.2) and blur (0.5). The libraries' strong views
are alike, not equal. Decoding alone reads each file, decodes it with simplejpeg, and drops it.
`photograph_peers` has each peer's settings. `make bench-photographs` installs them all.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import streams
from benchmarks import augment
from benchmarks import photograph_peers as peers
from benchmarks.harness import Result, drain, medians
from benchmarks.photograph_peers import BATCH, JITTER, MEAN, ONE, RANDAUGMENT, SIZE, STD
from streams import transforms as T

ROWS = 512
DECODING = "decoding alone"
# Each peer, the package that it needs, and how many times as fast as it streams is to be.
PEERS: list[tuple[str, str, Any, dict[str, float | None]]] = [
    ("Pillow", "torchvision", peers.pillow, {ONE: None, RANDAUGMENT: 3, JITTER: 4}),
    ("torchvision on tensors", "torchvision", peers.tensors, dict.fromkeys([ONE, RANDAUGMENT])),
    (
        "Albumentations",
        "albumentations",
        peers.albumented,
        {ONE: None, RANDAUGMENT: 1.5, JITTER: 1.3},
    ),
    ("DALI", "nvidia.dali", peers.dali, {ONE: 1}),
]


def photographs(folder: Path) -> list[Path]:
    """Write the JPEGs into class folders. A quarter of them stand upright."""
    from skimage import data

    originals = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    originals += [data.immunohistochemistry(), data.stereo_motorcycle()[0]]
    rng, paths = np.random.default_rng(0), []
    for row in range(ROWS):
        original = Image.fromarray(originals[row % len(originals)])
        size = np.array([500, rng.integers(333, 417)])[:: -1 if rng.random() < 0.25 else 1]
        part = size * (original.size / size).min() * rng.uniform(0.85, 1)
        corner = rng.random(2) * (original.size - part)
        image = original.resize(size.tolist(), box=(*corner, *(corner + part)))
        paths.append(folder / f"class{row % 4}" / f"{row}.jpg")
        paths[-1].parent.mkdir(exist_ok=True)
        image.save(paths[-1], quality=96, subsampling=0 if rng.random() < 0.8 else 2)
    return paths


def ours(folder: Path, case: str, workers: int = 0) -> Callable[[], None]:
    weak, finish = [T.ResizedCrop(SIZE), T.Flip()], [T.Scale(), T.Normalize(MEAN, STD)]
    steps: Any = [weak, finish]
    if case != ONE:
        jitter = T.Maybe(0.8, T.ColorJitter(0.4, 0.4, 0.4, 0.1))
        colours = [jitter, T.Grayscale(p=0.2), T.GaussianBlur((0.1, 2), p=0.5)]
        strong = [weak, T.RandAugment(fill=128) if case == RANDAUGMENT else colours]
        steps = T.Views({"weak": weak, "strong": strong}, finish=finish)
    stream = streams.Stream(streams.open_dataset(folder), streams.Shuffled(ROWS, BATCH))
    loader = streams.Loader(stream.map(steps), workers=workers)
    return lambda: drain(loader)


def decoding(paths: list[Path]) -> Callable[[], None]:
    from simplejpeg import decode_jpeg

    return lambda: drain(decode_jpeg(path.read_bytes()) for path in paths)


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Keep this thread, and those that it starts, on so many cores. Linux only."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def is_installed(package: str) -> bool:
    return all(find_spec(name) for name in (package.partition(".")[0], package))


def on_one_core(folder: Path, paths: list[Path], case: str) -> Iterator[Result]:
    present = [peer for peer in PEERS if case in peer[3] and is_installed(peer[1])]
    with cores(1):
        contenders = {DECODING: decoding(paths), "streams": ours(folder, case)}
        contenders |= {name: make(paths, case) for name, _, make, _ in present}
        times = medians(contenders, rounds=5, clock=time.process_time)
    ms = {name: 1e3 * seconds / ROWS for name, seconds in times.items()}
    own = ms.pop("streams")
    for name, taken in ms.items():
        yield Result(case, name, taken, "ms")
    most = 1.25 if case == ONE else None
    yield Result(case, "streams", own, "ms", own / ms[DECODING], f"x {DECODING}", at_most=most)
    for name, _, _, goals in present:
        ratio = ms[name] / own
        yield Result(
            case, "streams", own, "ms", ratio, f"x as fast as {name}", at_least=goals[case]
        )


def on_two_threads(folder: Path, case: str) -> Iterator[Result]:
    def pinned(count: int, workers: int) -> Callable[[], None]:
        epoch = ours(folder, case, workers)

        def work() -> None:
            with cores(count):
                epoch()

        return work

    times = medians({"one core": pinned(1, 0), "two cores, workers=2": pinned(2, 2)})
    (first, one), (second, two) = ((name, 1e3 * taken / ROWS) for name, taken in times.items())
    yield Result(f"{case}, by the clock", first, one, "ms")
    yield Result(f"{case}, by the clock", second, two, "ms", one / two, "x as fast", at_least=1.8)


def small_views() -> Iterator[Result]:
    """The step of the section `augment`, with two weak views."""
    images = augment.pictures(augment.UNLABELED * augment.STEPS)
    weak = augment.ours(images, np.arange(len(images)) % 8, strong=False)
    times = medians({"bare": augment.bare(images), "ours": weak}, 31, time.process_time)
    bare, own = (1e3 * seconds / augment.STEPS for seconds in times.values())
    case = "960 weak views of 32 x 32"
    yield Result(case, "gathering and casting", bare, "ms")
    yield Result(case, "streams", own, "ms", own / bare, "x gathering and casting", at_most=2)


def run(folder: Path) -> Iterator[Result]:
    if absent := [name for name in ("numba", "simplejpeg", "skimage") if not is_installed(name)]:
        print(f"Skipped the section: {absent[0]} is not installed.")
        return
    for name, package, _, _ in PEERS:
        if not is_installed(package):
            print(f"Skipped {name}: {package} is not installed. Run: make bench-photographs")
    paths = photographs(folder)
    for case in (ONE, RANDAUGMENT, JITTER):
        yield from on_one_core(folder, paths, case)
    yield from small_views()
    if len(os.sched_getaffinity(0)) < 2:
        print("Skipped two threads: there is one core.")
        return
    for case in (ONE, RANDAUGMENT, JITTER):
        yield from on_two_threads(folder, case)
