"""Orders beyond a shuffle, beside "cycle" on the same rows and beside PyTorch's sampler.

Rows have 64 floats in memory, unless they are text. A step has 100 rows on each side. Each round
of steps goes on where the last one stopped, so that it pays its share of planning.
"""

import tracemalloc
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

import streams
from benchmarks.harness import Result, drain, medians
from streams import sampling
from streams.datasets import Extents
from streams.schemes.blocks import ByBlock
from streams.schemes.layout import DEFAULT_WINDOW, layout_of
from streams.schemes.share import Share
from streams.spec import ragged

CLASSES, STEPS, LOOKS = 20_000, 10_000, 50
ROWS, SEEKS = 1_000_000, 20
SIZES = {
    "5 rows each": np.full(CLASSES, 5),
    "50 rows each": np.full(CLASSES, 50),
    "a long tail": 2 + 20_000 // np.arange(1, CLASSES + 1),
}


def run(folder: Path) -> Iterator[Result]:
    for part in (_balanced, _steps_and_seeks, _weighted, _text, _blocks):
        yield from part()


def _balanced() -> Iterator[Result]:
    for shape, sizes in SIZES.items():
        targets = np.random.default_rng(0).permutation(np.arange(CLASSES).repeat(sizes))
        arrays = {"features": np.ones((len(targets), 64), np.float32), "targets": targets}
        loaders = {
            name: streams.semi_supervised(arrays, labeled_sampling=name).train
            for name in ("cycle", "balanced")
        }
        for what, work, steps in (("a step", _stepping, STEPS), ("batch_at", _looking, LOOKS)):
            times = medians({name: work(loader) for name, loader in loaders.items()}, rounds=5)
            cycle, balanced = (times[name] / steps * 1e6 for name in loaders)
            case, ratio = f"{what}, 20,000 classes, {shape}", balanced / cycle
            yield Result(case, "cycle", cycle, "µs")
            yield Result(case, "balanced", balanced, "µs", ratio, "x cycle's time", at_most=3)


def _steps_and_seeks() -> Iterator[Result]:
    random = np.random.default_rng(0)
    arrays = {"features": np.ones((ROWS, 64), np.float32), "targets": np.arange(ROWS) % 1000}
    arrays["length"] = _natural(ROWS)
    orders: dict[str, dict[str, Any]] = {
        "cycle": {},
        "weighted": {"unlabeled_sampling": sampling.weighted(random.random(ROWS))},
        "classes_per_batch": {"labeled_sampling": sampling.classes_per_batch(10)},
        "by_length": {"unlabeled_sampling": sampling.by_length("length")},
        "by_length, budget": {"unlabeled_sampling": sampling.by_length("length", budget=10_000)},
        "by_block": {"unlabeled_sampling": sampling.by_block(32 << 20)},
    }
    loaders = {
        name: streams.semi_supervised(arrays, labeled=10_000, **order).train
        for name, order in orders.items()
    }
    times = medians({name: _stepping(loader) for name, loader in loaders.items()}, rounds=5)
    for name, taken in times.items():
        ratio = None if name == "cycle" else taken / times["cycle"]
        case = "a step, a million rows"
        yield Result(case, name, taken / STEPS * 1e6, "µs", ratio, "x cycle's time" * bool(ratio))
    for name, loader in loaders.items():
        near, far = medians({str(at): _seeking(loader, at) for at in (1, 10**9)}).values()
        case = "batch_at, a billion epochs on"
        yield Result(case, name, far / SEEKS * 1e6, "µs", far / near, "x epoch 1's", at_most=1.5)


def _weighted() -> Iterator[Result]:
    from torch.utils.data import BatchSampler, WeightedRandomSampler

    weights = np.random.default_rng(0).random(ROWS)
    scheme = sampling.weighted(weights).scheme(streams.ArrayDataset({"weights": weights}), 100)
    peer = BatchSampler(WeightedRandomSampler(weights.tolist(), ROWS), 100, drop_last=False)

    def own() -> None:
        for step in range(0, ROWS // 100, 500):
            for rows, _ in scheme.dealt(1, step, 500, Share()):
                drain(rows)

    ours, theirs = medians({"own": own, "peer": lambda: drain(peer)}, rounds=5).values()
    case = "the row numbers of a weighted epoch, a million rows"
    yield Result(case, "WeightedRandomSampler", theirs * 1e3, "ms")
    yield Result(case, "weighted", ours * 1e3, "ms", theirs / ours, "x as fast", at_least=1)


def _natural(rows: int) -> np.ndarray:
    """Lengths with the long tail of sentences and reviews, and a median of 55."""
    return np.random.default_rng(0).lognormal(4, 0.7, rows).astype(np.int64) + 1


def _text() -> Iterator[Result]:
    tokens = ragged(np.ones(length, np.int32) for length in _natural(50_000))
    arrays = {"features": tokens, "targets": np.arange(len(tokens)) % 2}
    orders = [None, sampling.by_length(), sampling.by_length(budget=8000)]
    for name, order in zip(["cycle", "by_length", "by_length, budget"], orders, strict=True):
        pad = streams.transforms.Pad()
        data = streams.semi_supervised(arrays, labeled=100, unlabeled_sampling=order, finish=pad)
        batches = (batch["features_unlabeled"] for batch in data.train)
        real, padded = np.sum([(rows.sum(), rows.size) for rows in batches], axis=0)
        share, case = 1 - real / padded, "padding, 50,000 texts in batches of 100"
        if order is None:
            yield Result(case, name, 100 * share, "%")
        else:
            yield Result(case, name, 100 * share, "%", share, "of all", at_most=0.1)


def _blocks() -> Iterator[Result]:
    """Pools of 3 KB rows, sorted by class, of which only the layout exists."""

    def pool(rows: int, batch_size: int) -> ByBlock:
        extents = Extents(np.array([0, rows]), np.array([rows * 3072]), divisible=True)
        layout = layout_of(extents, DEFAULT_WINDOW)._asdict()
        return ByBlock(rows, batch_size, **layout, window=DEFAULT_WINDOW)

    scheme, case = pool(5 * DEFAULT_WINDOW // 3072, 256), "by_block, a pool of five windows"
    mixing = scheme.mixing(1)
    yield Result(case, "class entropy", 100 * mixing, "%", mixing, "x a shuffle's", at_least=0.97)
    for ranks in (1, 2, 8):
        fetched, name = scheme.fetched(1, ranks), f"planned fetches, world size {ranks}"
        yield Result(case, name, fetched / 1e9, "GB", fetched / scheme.used, "x used", at_most=1.05)

    tracemalloc.start()
    scheme, share, case = pool(10**9, 32_768), Share(300, 512), "by_block, 10^9 rows on 512 ranks"
    drain(scheme.dealt(1, 10**9, 1000, share))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Result(case, "a rank's peak", peak / 1e6, "MB", peak / 8e9, "x the row numbers")
    epochs = count()
    times = medians(
        {
            "a seek": lambda: drain(scheme.dealt(1, next(epochs) * 10**6, 1, share)),
            "1,000 steps": lambda: drain(scheme.dealt(1, 0, 1000, share)),
        },
        rounds=3,
    )
    yield from (Result(case, name, taken * 1e3, "ms") for name, taken in times.items())


def _seeking(loader: streams.Loader, epoch: int) -> Callable[[], object]:
    steps = [(epoch + later) * len(loader) + 7 for later in range(SEEKS)]
    return lambda: drain(map(loader.batch_at, steps))


def _stepping(loader: streams.Loader) -> Callable[[], object]:
    return lambda: drain(islice(loader.forever(), STEPS))


def _looking(loader: streams.Loader) -> Callable[[], object]:
    return lambda: drain(map(loader.batch_at, range(0, LOOKS * 9973, 9973)))
