"""A label book with a million guesses of 10 classes, and a step that carries guesses.

The peer is SQLite by hand, at its quickest: a row for each name with its probabilities as one blob,
no index, and as many commits as the book makes. It only fetches the rows, where the book's side is
the whole call of `semi_supervised`, which also matches each name to its row.

The step is that of `step`: 100 labeled and 100 unlabeled MNIST rows as float32. The bare gather
takes the same arrays as the batch has.
"""

import itertools
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import streams
from benchmarks.harness import Result, drain, medians, mnist
from benchmarks.step import BATCH
from streams.spec import Array

GUESSES, CLASSES = 1_000_000, list(range(10))


def run(folder: Path) -> Iterator[Result]:
    yield from _guesses(folder)
    yield from _steps(folder)


def _probabilities(count: int) -> Array:
    return np.random.default_rng(0).dirichlet([0.05] * len(CLASSES), count).astype(np.float32)


def _guesses(folder: Path) -> Iterator[Result]:
    names = np.array([f"images/{row:07}.jpg" for row in range(GUESSES)], object)
    guesses, ours, theirs = _probabilities(GUESSES), folder / "book.sqlite", folder / "bare.sqlite"
    arrays = {"features": np.zeros((GUESSES, 1), np.float32), "name": names}
    dataset = streams.open_dataset(arrays, names="name", sources=["features"])

    def write_book(size: int) -> None:
        ours.unlink(missing_ok=True)
        book = streams.LabelBook(ours)
        book.add(names[:100], CLASSES * 10)
        for start in range(0, GUESSES, size):
            book.guess(names[start : start + size], guesses[start : start + size], classes=CLASSES)

    def write_bare(size: int) -> None:
        theirs.unlink(missing_ok=True)
        rows = zip(names.tolist(), guesses.view("V40").ravel().tolist(), strict=True)
        with closing(sqlite3.connect(theirs)) as sql:
            sql.execute("CREATE TABLE guesses (name TEXT, probabilities BLOB)")
            for _ in range(0, GUESSES, size):
                sql.executemany("INSERT INTO guesses VALUES (?, ?)", itertools.islice(rows, size))
                sql.commit()

    def read_bare() -> object:
        with closing(sqlite3.connect(theirs)) as sql:
            return sql.execute("SELECT * FROM guesses").fetchall()

    def read_book() -> object:
        return streams.semi_supervised(dataset, labeled=streams.LabelBook(ours))

    for size, how in ((GUESSES, "at once"), (1000, "1,000 to a call")):
        work = {"executemany": partial(write_bare, size), "book": partial(write_book, size)}
        yield from _against(f"A million guesses written, {how}", work)
        work_read = {"fetchall": read_bare, "book": read_book}
        yield from _against(f"A million guesses read for a run, written {how}", work_read)


def _against(case: str, work: dict[str, Any]) -> Iterator[Result]:
    (peer, theirs), (_, ours) = medians(work, rounds=3).items()
    yield Result(case, peer, theirs, "s")
    yield Result(case, "streams", ours, "s", ours / theirs, f"x the time of {peer}", at_most=3)


def _steps(folder: Path) -> Iterator[Result]:
    features, targets = mnist()
    guesses, book = _probabilities(len(features)), streams.LabelBook(folder / "mnist.sqlite")
    book.add(range(100))
    book.guess(range(len(features)), guesses, classes=CLASSES)
    for case, promote in (("A step with guesses", None), ("A step with promoted guesses", 0.95)):
        view = book.at(base=0, promote=promote)
        data = streams.semi_supervised({"features": features, "targets": targets}, labeled=view)
        left = [features, targets, *[guesses, np.ones(len(features), bool)] * bool(promote)]
        bare = _bare_gather(left, [features, guesses], data.selection.labeled)
        assert len(next(bare())) == len(data.train.spec)
        times = medians({"bare": lambda: drain(bare()), "streams": partial(drain, data.train)}, 15)  # noqa: B023
        theirs, ours = (time / len(data.train) * 1e6 for time in times.values())
        yield Result(case, "bare gather", theirs, "µs")
        yield Result(case, "streams", ours, "µs", ours / theirs, "x the bare gather", at_most=1.3)


def _bare_gather(
    left: list[Array], right: list[Array], labeled: Array
) -> Callable[[], Iterator[Any]]:
    generator, size = np.random.default_rng(0), len(right[0])

    def epoch() -> Iterator[Any]:
        pool = generator.permutation(size).reshape(-1, BATCH)
        passes = np.tile(labeled, (-(-size // len(labeled)), 1))
        chain = generator.permuted(passes, axis=1, out=passes).ravel()[:size].reshape(-1, BATCH)
        for one, other in zip(chain, pool, strict=True):
            yield [a.take(one, 0) for a in left] + [a.take(other, 0) for a in right]

    return epoch
