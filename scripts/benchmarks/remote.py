"""A pool in object storage: SeaweedFS on loopback, with 20 ms added to each request.

The pool has five windows of rows of 3 KB, in `.npy` shards of 64 MiB, as large as LitData's chunks.
At the default window that is 10 GiB, and the section takes 25 GB of disk. `$BENCHMARK_WINDOW_MB`
gives a smaller window, and with it smaller blocks. Speeds are medians of three rounds in turn.
"""

import itertools
import os
import shutil
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import streams
from benchmarks.harness import Result, drain, medians, private_bytes
from servers import BUCKET, KEY, SECRET, Distance, Proxy, SeaweedFS, Server
from streams.sampling import by_block

MIB, ROW, BATCH, CLASSES = 1 << 20, 3072, 256, 1000
WINDOW = int(os.environ.get("BENCHMARK_WINDOW_MB", 2048)) * MIB
SHARD, ROUNDS = 64 * MIB, 3
SMALL_WINDOW = 32 * MIB  # For the many passes that count bytes.
LABELED = {"features": np.zeros((100, ROW), "uint8"), "targets": np.arange(100) % 10}


def run(folder: Path) -> Iterator[Result]:
    if not (shutil.which(os.environ.get("WEED", "weed")) and find_spec("litdata")):
        print("Skipped the section: it needs SeaweedFS and LitData. Run: make bench-remote")
        return
    # No client may ask anything but the server: for keys, or for a newer release.
    quiet = {"AWS_EC2_METADATA_DISABLED": "true", "LITDATA_DISABLE_VERSION_CHECK": "1"}
    shard, small = _pool(folder / "shard.npy", SHARD), _pool(folder / "small.npy", 5 * SMALL_WINDOW)
    with (
        mock.patch.dict(os.environ, quiet, STREAMS_CACHE=str(folder / "cache")),
        SeaweedFS(folder) as server,
        Proxy(server, delay=0.02, apart=True) as proxy,
        Distance(server, delay=0.02) as distant,
    ):
        shards = [server.upload(f"{n}.npy", shard) for n in range(-(-5 * WINDOW // SHARD))]
        timed = streams.open_dataset(shards, storage_options=distant.storage_options)
        yield from _speed(timed, len(shards), server, distant, folder)
        remote, few = (
            streams.open_dataset(own, storage_options=proxy.storage_options)
            for own in (shards, server.upload(small.name, small))
        )
        yield from _bytes(few, proxy)
        yield from _resume(remote, proxy)
    shutil.rmtree(folder / "weed")
    yield from _cold(_pool(folder / "pool.npy", 5 * WINDOW))
    yield from _entropy(len(remote))
    yield from _billion()


def _pool(path: Path, size: int) -> Path:
    """`size` bytes of noise, in whole batches, as a `.npy` file."""
    batches, noise = -(-size // (ROW * BATCH)), np.random.default_rng(0).bytes(ROW * BATCH)
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (batches * BATCH, ROW)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(itertools.repeat(noise, batches))
        file.flush()
        os.fsync(file.fileno())
    return path


def _train(pool: Any, window: int = WINDOW, **options: Any) -> streams.Loader:
    options = {"batch_size": 8, "unlabeled_batch_size": BATCH} | options
    order = by_block(window)
    return streams.semi_supervised(
        LABELED, unlabeled=pool, unlabeled_sampling=order, **options
    ).train


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _settled(proxy: Proxy) -> int:
    """The bytes that have passed, once no more come."""
    before = -1
    while before != (before := proxy.nbytes):
        time.sleep(0.5)
    return before


def _speed(
    pool: streams.Dataset, shards: int, server: Server, distant: Server, folder: Path
) -> Iterator[Result]:
    from obstore.store import S3Store

    scheme: Any = by_block(WINDOW).scheme(pool, BATCH)
    block, store = int(scheme.nbytes[0]), S3Store(BUCKET, **distant.storage_options)
    places = list(itertools.product(range(shards), range(0, SHARD - block, block)))
    np.random.default_rng(0).shuffle(places)
    before, held = private_bytes(), [0]

    def read(place: tuple[int, int]) -> None:
        store.get_range(f"{place[0]}.npy", start=place[1], length=block)

    def raw() -> int:
        with ThreadPoolExecutor(32) as threads:
            drain(threads.map(read, places))
        return len(places) * block // ROW

    def ours() -> int:
        with _train(pool) as train:
            for step, _ in enumerate(train):
                held.extend([private_bytes() - before] if step % 100 == 0 else [])
        return len(pool)

    def rate(work: Callable[[], int]) -> float:
        shutil.rmtree(folder / "kept", ignore_errors=True)  # LitData's cache.
        os.sync()
        began = time.perf_counter()
        return work() / (time.perf_counter() - began)

    ours()
    yield Result(
        "An epoch", "streams, memory", max(held) / MIB, "MiB", max(held) / WINDOW, "windows"
    )
    settings, litdata = max(_litdata(server, distant, folder), key=lambda found: rate(found[1]))
    rounds = [[rate(work) for work in (raw, litdata, ours)] for _ in range(ROUNDS)]
    bare, peer, own = np.median(rounds, axis=0).tolist()
    case = f"An epoch of {len(pool):,} rows, in blocks of {block // 1024} KiB"
    yield Result(case, "raw ranges, 32 at a time", bare, "rows/s")
    yield Result(case, f"LitData, best with {settings}", peer, "rows/s")
    yield Result(case, "streams", own, "rows/s", own / peer, "x LitData", at_least=1.5)
    yield Result(case, "streams", own, "rows/s", own / bare, "x raw ranges", at_least=0.8)


def _litdata(
    server: Server, distant: Server, folder: Path
) -> Iterator[tuple[str, Callable[[], int]]]:
    """A first epoch at several settings, over a window of rows, with all the disk it asks for."""
    import litdata
    from litdata.streaming import Cache, downloader

    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # Or it would have to pay for TLS.
    count, row = max(WINDOW, 256 * MIB) // ROW, np.random.default_rng(0).bytes(ROW)
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}

    def epoch(address: str, workers: int, ahead: int) -> int:
        dataset = litdata.StreamingDataset(
            address,
            cache_dir=str(folder / "kept"),
            shuffle=True,
            max_cache_size="25GB",
            max_pre_download=ahead,
            storage_options=keys | {"endpoint_url": distant.url},
        )
        drain(litdata.StreamingDataLoader(dataset, batch_size=BATCH, num_workers=workers))
        return count

    for megabytes in (4, 64):
        (chunks := folder / f"chunks-{megabytes}").mkdir()
        writer = Cache(str(chunks), chunk_bytes=megabytes * MIB)
        for number in range(count):
            writer[number] = np.frombuffer(row, "uint8")
        writer.done()
        writer.merge()
        address = server.upload(chunks.name, chunks)
        shutil.rmtree(chunks)
        for workers, ahead in ((0, 2), (0, 16), (2, 8)):
            settings = f"chunks of {megabytes} MiB, {workers} workers, {ahead} ahead"
            yield settings, partial(epoch, address, workers, ahead)


def _bytes(pool: streams.Dataset, proxy: Proxy) -> Iterator[Result]:
    """The second epoch: it has been read ahead into, and reads as far into the third."""
    case = f"Bytes fetched for each one used, window of {SMALL_WINDOW // MIB} MiB"
    for ranks, processes in itertools.product((1, 2, 8), (False, True)):
        options = {"world_size": ranks, "workers": 2, "processes": processes}
        loaders = [_train(pool, SMALL_WINDOW, rank=rank, **options) for rank in range(ranks)]
        for _ in range(2):
            _settled(proxy)
            proxy.reset()
            for loader in loaders:
                drain(loader)
        fetched, kind = _settled(proxy) / (len(pool) * ROW), ("threads", "processes")[processes]
        yield Result(case, f"{ranks} x 2 {kind}", fetched, "bytes", at_most=1.05)


def _resume(pool: streams.Dataset, proxy: Proxy) -> Iterator[Result]:
    saved = _train(pool, rank=0, world_size=2)
    saved.seek(3 * len(saved) + len(saved) // 2)
    for ranks in (1, 8):
        proxy.reset()
        seconds = 0.0
        for rank in range(ranks):
            with _train(pool, rank=rank, world_size=ranks) as train:
                train.load_state_dict(saved.state_dict())
                seconds = max(seconds, _seconds(lambda: next(iter(train))))
        case, windows = "The first batch, after a resume from 2 ranks", _settled(proxy) / WINDOW
        yield Result(case, f"as {ranks}", seconds, "s", windows, "windows fetched", at_most=1)


def _cold(path: Path) -> Iterator[Result]:
    def evicted() -> None:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def sequential() -> None:
        evicted()
        with path.open("rb", buffering=0) as file:
            buffer = bytearray(4 * MIB)
            while file.readinto(buffer):
                pass

    def ours() -> None:
        evicted()
        with _train(streams.open_dataset(path)) as train:
            drain(train)

    with mock.patch.dict(os.environ, STREAMS_MEMORY_MB=str(WINDOW // MIB)):
        times = medians({"a sequential read": sequential, "streams": ours}, rounds=ROUNDS)
    case, size = "A local file over the budget, from a cold cache", path.stat().st_size / 1e6
    (name, best), (_, own) = times.items()
    yield Result(case, name, size / best, "MB/s")
    yield Result(case, "streams", size / own, "MB/s", best / own, "x as fast", at_least=0.7)


def _simulated(count: int) -> dict[str, Any]:
    return {"features": np.broadcast_to(np.zeros(ROW, "uint8"), (count, ROW))}


def _entropy(count: int) -> Iterator[Result]:
    def entropy(train: streams.Loader) -> float:
        found = []
        for first in np.linspace(0, len(train) - 33, 12).astype(int)[1:-1].tolist():
            train.seek(first)
            rows = np.concatenate([b["rows_unlabeled"] for b in itertools.islice(train, 32)])
            shares = np.unique(rows * CLASSES // count, return_counts=True)[1] / len(rows)
            found.append(-shares @ np.log2(shares))
        return float(np.mean(found))

    pool, case = _simulated(count), f"Class entropy of 32 batches, {CLASSES:,} classes, sorted"
    full, own = (entropy(_train(pool, size, with_rows=True)) for size in (count * ROW, WINDOW))
    yield Result(case, "a full shuffle", full, "bits")
    yield Result(case, "by_block", own, "bits", own / full, "x", at_least=0.97)


def _billion() -> Iterator[Result]:
    def traced(work: Callable[[], object]) -> tuple[float, int]:
        seconds = _seconds(work)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak

    def first_batch() -> None:
        sizes = {"batch_size": 512, "unlabeled_batch_size": 4096}
        train = _train(_simulated(10**9), 2048 * MIB, rank=300, world_size=512, **sizes)
        train.seek(10**6)
        next(iter(train))

    case, (seconds, peak) = "A second pool of a billion rows, on 512 ranks", traced(first_batch)
    blocks = 10**9 / (512 * 1024 // ROW)
    yield Result(case, "from the call to a batch", seconds, "s")
    yield Result(case, "a rank's peak", peak / 1e6, "MB", peak / blocks, "bytes for each block")
    count = 2 * 10**7
    labels = np.where(np.arange(count) % 100, -1, np.arange(count) % 999).astype("int16")
    dataset = streams.open_dataset(_simulated(count) | {"targets": labels})
    seconds, peak = traced(lambda: streams.select(dataset, labeled=10_000, valid=1000))
    case, scale = "A selection within a billion rows, as 50 times that of 20 million", 10**9 / count
    yield Result(case, "time", seconds * scale, "s")
    yield Result(case, "peak", peak * scale / 1e9, "GB", peak / count, "bytes for each row")
