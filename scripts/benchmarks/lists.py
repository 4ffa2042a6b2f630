"""Finding 128,000 listed names among 1.28 million, as a tenth of ImageNet is published.

Ours is the whole of `Selection.from_rows`, from a text file. The peer is a dict written for that
one form of list, which checks nothing. Each figure is the median of three rounds in turn.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import streams
from benchmarks.harness import Result, medians

ROWS, LISTED, CLASSES = 1_280_000, 128_000, 1000

# For each form of list: the line for a name, and the key that the peer gives each name.
FORMS: dict[str, tuple[str, Callable[[list[str]], list[str]]]] = {
    "whole paths": ("{}", lambda names: names),
    "file names and classes": ("{} 7", lambda names: [name.rpartition("/")[2] for name in names]),
    "stems": ("{}", lambda names: [name.rpartition("/")[2].rpartition(".")[0] for name in names]),
}


def run(folder: Path) -> Iterator[Result]:
    classes = np.arange(ROWS) * CLASSES // ROWS
    names = [f"train/n{c:08}/n{c:08}_{row}.JPEG" for row, c in enumerate(classes.tolist())]
    dataset = streams.ArrayDataset({"targets": classes})
    dataset.names = names
    chosen = np.sort(np.random.default_rng(0).choice(ROWS, LISTED, replace=False)).tolist()
    path = folder / "list.txt"
    for form, (line, keys) in FORMS.items():
        path.write_text("\n".join(map(line.format, keys([names[row] for row in chosen]))))

        def peer(keys: Callable[[list[str]], list[str]] = keys) -> list[int]:
            rows = dict(zip(keys(names), range(ROWS), strict=True))
            return [rows[line.partition(" ")[0]] for line in path.read_text().splitlines()]

        def ours() -> list[int]:
            return streams.Selection.from_rows(dataset, path).labeled.tolist()

        assert ours() == chosen
        times = medians({"a dict": peer, "streams": ours}, rounds=3)
        case, ratio = f"128,000 {form} among 1.28 million", times["streams"] / times["a dict"]
        yield Result(case, "a dict", times["a dict"] * 1000, "ms")
        yield Result(case, "streams", times["streams"] * 1000, "ms", ratio, "x its time", at_most=3)
