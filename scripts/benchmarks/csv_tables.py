"""A CSV file of 100,000 rows and 50 columns, opened in place and read by `pandas.read_csv`.

Opening learns each column's type. The first batch then decodes every row of every source, so that
is the figure to compare: pandas does both in one pass, and holds the whole file to do so.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import streams
from benchmarks.harness import Result, medians

ROWS, COLUMNS = 100_000, 50


def table(mixed: bool) -> Any:
    import pandas as pd

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS - 1)).round(5)).add_prefix("c")
    for number, name in enumerate(frame.columns if mixed else ()):
        if number % 5 == 0:
            frame[name] = rng.choice([f"kind {n}" for n in range(12)], ROWS)
        elif number % 5 == 1:
            frame[name] = pd.array(rng.integers(0, 500, ROWS), "Int64")
        frame[name] = frame[name].mask(rng.random(ROWS) < 0.05)
    return frame.assign(label=rng.integers(0, 10, ROWS))


def run(folder: Path) -> Iterator[Result]:
    import pandas as pd

    path = folder / "table.csv"
    for case, mixed in (("numbers", False), ("numbers, categories and gaps", True)):
        table(mixed).to_csv(path, index=False)
        times = medians(
            {
                "pandas.read_csv": lambda: pd.read_csv(path),
                "opening": lambda: streams.open_dataset(path),
                "to the first batch": lambda: streams.semi_supervised(
                    path, labeled=100
                ).train.batch_at(0),
            },
            rounds=2,
        )
        for name, seconds in times.items():
            ratio = None if name.startswith("pandas") else seconds / times["pandas.read_csv"]
            yield Result(f"100,000 x 50 {case}", name, seconds * 1000, "ms", ratio, "x its time")
