"""A step of 100 labeled and 100 unlabeled MNIST rows as float32, through each framework.

Everything reads from memory, with no workers, and the 100 labeled rows cycle. The adapters run an
epoch of 600 steps in a round, Grain 15 and the other peers 150. They follow their manuals:

- PyTorch, and torchdata's `StatefulDataLoader`: a `TensorDataset` for each side, `shuffle=True`.
- Lightning: those two DataLoaders in a `CombinedLoader`, mode `max_size_cycle`.
- torchdata's nodes: a `BatchSampler`, then a `Mapper` that reads and collates the rows.
- Grain: `MapDataset.source`, `shuffle`, `batch`, and no reading threads, as for data in memory.

Those two also run at their best, "one gather": they batch row numbers, and one `take` reads them.
The peer of tf.data is `from_generator` over the same epoch's batches, made in advance. It
changes malloc's thresholds for its whole process, so it is timed after the adapter, not in turn.
"""

import importlib.util
import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import streams
from benchmarks.harness import Result, drain, medians, mnist
from streams.experiment import SemiSupervised
from streams.loader import Loader
from streams.spec import Array

BATCH = 100
PEER_STEPS = {"torch": 150, "lightning": 150, "torchdata": 150, "grain": 15}

# One side's arrays, such as its features and targets.
Side = Sequence[Array]


def _gather(side: Side, rows: Any) -> list[Array]:
    return [array.take(rows, 0) for array in side]


def _tensor_dataset(side: Side) -> Any:
    import torch

    return torch.utils.data.TensorDataset(*map(torch.from_numpy, side))


def _stock(side: Side) -> Iterable[Any]:
    from torch.utils.data import DataLoader

    return DataLoader(_tensor_dataset(side), BATCH, shuffle=True)


def _stateful(side: Side) -> Iterable[Any]:
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader(_tensor_dataset(side), BATCH, shuffle=True)


def _nodes(side: Side, gather: bool) -> Iterable[Any]:
    from torch.utils.data import BatchSampler, RandomSampler, default_collate
    from torchdata import nodes

    dataset = _tensor_dataset(side)

    def collate(rows: list[int]) -> Any:
        return default_collate([dataset[row] for row in rows])

    requests = nodes.SamplerWrapper(BatchSampler(RandomSampler(dataset), BATCH, drop_last=False))
    return nodes.Loader(nodes.Mapper(requests, partial(_gather, side) if gather else collate))


def _grain(side: Side, gather: bool) -> Iterable[Any]:
    import grain

    rows = range(len(side[0])) if gather else list(zip(*side, strict=True))
    batches = grain.MapDataset.source(rows).shuffle(seed=0).repeat().batch(BATCH)
    if gather:
        batches = batches.map(partial(_gather, side))
    return batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))


def _zipped(
    make: Callable[[Side], Iterable[Any]], labeled: Side, pool: Side
) -> Callable[[], Iterable[Any]]:
    small, large = make(labeled), make(pool)
    return lambda: zip(large, chain.from_iterable(repeat(small)), strict=False)


def _combined(labeled: Side, pool: Side) -> Callable[[], Iterable[Any]]:
    from lightning.pytorch.utilities import CombinedLoader

    both = CombinedLoader([_stock(labeled), _stock(pool)], "max_size_cycle")
    return lambda: both


# Each peer's package, its goal, and how to set it up.
PEERS: dict[str, tuple[str, float | None, Callable[[Side, Side], Callable[[], Iterable[Any]]]]] = {
    "two stock DataLoaders": ("torch", 10, partial(_zipped, _stock)),
    "Lightning CombinedLoader": ("lightning", 10, _combined),
    "torchdata StatefulDataLoader": ("torchdata", None, partial(_zipped, _stateful)),
    "torchdata nodes": ("torchdata", None, partial(_zipped, partial(_nodes, gather=False))),
    "torchdata, one gather": ("torchdata", None, partial(_zipped, partial(_nodes, gather=True))),
    "Grain": ("grain", None, partial(_zipped, partial(_grain, gather=False))),
    "Grain, one gather": ("grain", None, partial(_zipped, partial(_grain, gather=True))),
}


def _installed(package: str, contender: str) -> bool:
    if not (found := importlib.util.find_spec(package) is not None):
        print(f"{package} is not installed, so {contender} is left out", file=sys.stderr)
    return found


def _first_steps(epoch: Callable[[], Iterable[Any]], steps: int) -> None:
    drain(islice(epoch(), steps))


def _pytorch(loader: Loader, labeled: Side, pool: Side) -> Iterator[Result]:
    case, ours = "MNIST step, PyTorch", "streams dataloader"
    contenders = {ours: partial(drain, streams.adapters.torch.dataloader(loader))}
    for name, (package, _, make) in PEERS.items():
        if _installed(package, name):
            contenders[name] = partial(_first_steps, make(labeled, pool), PEER_STEPS[package])
    times = medians(contenders)
    step = times.pop(ours) / len(loader)
    yield Result(case, ours, step * 1e6, "µs")
    for name, time in times.items():
        package, goal, _ = PEERS[name]
        time /= PEER_STEPS[package]
        yield Result(case, name, time * 1e6, "µs", time / step, "x our time", at_least=goal)


def _tf_data() -> list[Result]:
    import tensorflow as tf

    case, loader = "MNIST step, tf.data", _experiment(*mnist()).train
    ours, made = streams.adapters.tensorflow.dataset(loader), list(loader)
    peer = tf.data.Dataset.from_generator(lambda: made, output_signature=ours.element_spec)
    times = medians({"ours": partial(drain, ours)}) | medians({"peer": partial(drain, peer)})
    theirs, step = (times[name] / len(loader) * 1e6 for name in ("peer", "ours"))
    return [
        Result(case, "from_generator, arrays made in advance", theirs, "µs"),
        Result(case, "streams dataset", step, "µs", step / theirs, "x its time", at_most=1.25),
    ]


def _experiment(features: Array, targets: Array) -> SemiSupervised:
    return streams.semi_supervised({"features": features, "targets": targets}, labeled=100, seed=1)


def run(folder: Path) -> Iterator[Result]:
    if _installed("torch", "the PyTorch adapter"):
        features, targets = mnist()
        data = _experiment(features, targets)
        labeled = _gather([features, targets], data.selection.labeled)
        yield from _pytorch(data.train, labeled, [features])
    if _installed("tensorflow", "tf.data"):
        # What `from_generator` does to malloc would slow every section after this one.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            yield from apart.submit(_tf_data).result()
