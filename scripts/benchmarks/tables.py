"""Tables: a step, the opening, and the memory that a Parquet file of ten times the budget takes.

A step has 100 labeled and 100 unlabeled rows. The peer is a Hugging Face dataset in memory, in two
DataLoaders that each ask it for a whole batch at once, with the features in one column of lists.
Its best is the format "arrow", whose buffers become arrays by hand.
"""

import importlib.util
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

import streams
from benchmarks.harness import Result, drain, medians, mnist, private_bytes
from benchmarks.step import BATCH, bare_gather
from streams.spec import Array

PEER_STEPS = 40
BUDGET_MB = 100


def run(folder: Path) -> Iterator[Result]:
    random = np.random.default_rng(0)
    measured = random.random((200_000, 100), np.float32), random.integers(10, size=200_000)
    yield from _steps("MNIST as a column of lists", folder, *mnist(), as_lists=True)
    yield from _steps("200,000 rows of 100 columns", folder, *measured, as_lists=False)
    yield from _opening(folder)
    yield from _memory("100 columns", folder, 100, as_lists=False)
    yield from _memory("lists of 768", folder, 768, as_lists=True)


def _table(features: Array, targets: Array, as_lists: bool) -> Any:
    import pyarrow as pa

    if as_lists:
        lists = pa.FixedSizeListArray.from_arrays(features.ravel(), features.shape[1])
        return pa.table({"features": lists, "label": targets})
    return pa.table({f"c{n}": column for n, column in enumerate(features.T)} | {"label": targets})


def _steps(
    case: str, folder: Path, features: Array, targets: Array, as_lists: bool
) -> Iterator[Result]:
    from pyarrow import feather, parquet

    table, name = _table(features, targets, as_lists), folder / f"{len(features)}"
    parquet.write_table(table, f"{name}.parquet")
    feather.write_feather(table, f"{name}.arrow", "uncompressed")
    forms = {"Parquet": f"{name}.parquet", "Arrow": f"{name}.arrow", "a frame": table.to_pandas()}
    opened = {form: streams.semi_supervised(given, labeled=100) for form, given in forms.items()}
    labeled = np.array(opened["Arrow"].selection.labeled)
    bare, steps = bare_gather(features, targets, labeled), len(features) // BATCH
    own = {f"streams, from {form}": partial(drain, data.train) for form, data in opened.items()}
    times = medians({"bare gather": lambda: drain(bare()), **own}, rounds=11)
    limit = times.pop("bare gather") / steps
    yield Result(case, "bare gather", limit * 1e6, "µs")
    for name_, seconds in times.items():
        ratio, meaning = seconds / steps / limit, "x the bare gather's time"
        yield Result(case, name_, seconds / steps * 1e6, "µs", ratio, meaning, at_most=1.2)
    if importlib.util.find_spec("datasets") is None:
        print("Hugging Face's datasets is not installed, so it is left out.", file=sys.stderr)
        return
    lists = _table(features, targets, as_lists=True)
    peers = {form: _hugging_face(lists, labeled, form) for form in ("arrow", "torch")}
    for form, seconds in medians(peers, rounds=3).items():
        step = seconds / PEER_STEPS
        ratio, meaning = step / (times["streams, from Parquet"] / steps), "x streams' time"
        yield Result(case, f'Hugging Face, format "{form}"', step * 1e6, "µs", ratio, meaning)


def _hugging_face(table: Any, labeled: Array, form: str) -> Any:
    import datasets
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    def arrays(batch: Any) -> Any:
        if form != "arrow":
            return batch
        features, *others = (column.combine_chunks() for column in batch.columns)
        return features.flatten().to_numpy().reshape(len(batch), -1), *map(np.asarray, others)

    def loader(rows: Any) -> Any:
        dataset = datasets.Dataset(rows, fingerprint="benchmark").with_format(form)
        sampler = BatchSampler(RandomSampler(dataset), BATCH, drop_last=False)
        return DataLoader(dataset, batch_size=None, sampler=sampler, collate_fn=arrays)

    pool, few = loader(table.select(["features"])), loader(table.take(labeled))
    # An epoch's shuffle is paid once, as in a whole epoch it would be.
    steps = zip(*(chain.from_iterable(repeat(side)) for side in (pool, few)), strict=True)
    return lambda: drain(islice(steps, PEER_STEPS))


def _opening(folder: Path) -> Iterator[Result]:
    import pyarrow as pa
    from pyarrow import parquet

    random, rows = np.random.default_rng(0), 100_000
    table = _table(random.random((rows, 30), np.float32), random.integers(10, size=rows), False)
    words = pa.array([f"word {n}" for n in range(10)]).take(table["label"])
    cases = {
        "numbers": table,
        "labels of text": table.drop_columns("label").append_column("label", words),
        "two columns of categories": table.append_column("a", words).append_column("b", words),
    }
    for number, (case, table) in enumerate(cases.items()):
        (parts := folder / f"parts-{number}").mkdir()
        for part in range(20):
            parquet.write_table(
                table, parts / f"part-{part:02d}.parquet", use_dictionary=["label", "a", "b"]
            )
        pattern, alone = str(parts / "*.parquet"), "pyarrow, the label column alone"
        times = medians(
            {
                alone: partial(parquet.read_table, parts, columns=["label"], use_threads=False),
                "pyarrow, all columns": partial(parquet.read_table, parts, use_threads=False),
                "open_dataset": partial(streams.open_dataset, pattern),
                "semi_supervised": partial(streams.semi_supervised, pattern, labeled=100),
            },
            rounds=3,
        )
        for name, seconds in times.items():
            ratio = None if name == alone else seconds / times[alone]
            title = f"Opening 2,000,000 rows in 20 Parquet files: {case}"
            yield Result(title, name, seconds * 1e3, "ms", ratio, "x the label column's time")


def _memory(case: str, folder: Path, width: int, as_lists: bool) -> Iterator[Result]:
    from pyarrow import parquet

    random, rows, path = (
        np.random.default_rng(0),
        (10 * BUDGET_MB << 20) // (4 * width),
        folder / "large.parquet",
    )
    features = random.random((width, rows), np.float32)
    features = features.reshape(rows, width) if as_lists else features.T
    parquet.write_table(_table(features, random.integers(10, size=rows), as_lists), path)
    del features
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak = pool.submit(_peak, path).result() / 2**20
    path.unlink()
    title = f"{10 * BUDGET_MB:,} MiB of Parquet in {case}, a budget of {BUDGET_MB} MiB"
    yield Result(title, "most private memory", peak, "MiB", peak / BUDGET_MB, "x the budget", 1)


def _peak(path: Path) -> int:
    """What opening, decoding and 200 steps add at most to a process that has its imports."""
    for module in ("pandas", "pyarrow.compute", "streams.formats.tables.parquet"):
        importlib.import_module(module)
    os.environ["STREAMS_MEMORY_MB"] = str(BUDGET_MB)
    os.environ["STREAMS_CACHE"] = str(path.with_name("cache"))
    sizes, done = [private_bytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(private_bytes())

    threading.Thread(target=watch, daemon=True).start()
    drain(islice(streams.semi_supervised(path, labeled=100).train, 200))
    done.set()
    return max(sizes) - sizes[0]
