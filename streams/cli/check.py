"""`streams inspect --check`: reading every row, to find all that would stop a run."""

from collections.abc import Callable, Iterator

import numpy as np

from streams.cli import in_flags
from streams.datasets import Dataset
from streams.errors import NeedsOption, printable
from streams.formats.runs import encoded_runs
from streams.progress import progress_bar, tracked
from streams.spec import Rows

_BLOCK_ROWS = 32


def faults_in(dataset: Dataset) -> list[str]:
    """The error of each file that cannot be read. Of other sources, it is the first error."""
    faults: list[str] = []
    for source, spec in dataset.spec.items():
        column = dataset.stored_column(source)
        if runs := encoded_runs(column):
            for run in runs:
                faults += _of_each(run.column.open(), run.rows, source)
        elif spec.kind == "boxes":  # They are checked against their images.
            faults += _of_each(column.open(), np.arange(len(dataset)), source)
        else:
            try:
                for _ in tracked(f"Checking {source!r}", dataset.blocks([source]), unit="blocks"):
                    pass
            except (ValueError, OSError) as error:
                faults.append(_worded(error))
    return list(dict.fromkeys(faults))  # A damaged image fails its mask too.


def _of_each(take: Callable[[Rows], object], rows: Rows, source: str) -> Iterator[str]:
    with progress_bar(f"Checking {source!r}", len(rows)) as bar:
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = rows[start : start + _BLOCK_ROWS]
            if _fault(take, block):
                yield from filter(None, (_fault(take, row) for row in block[:, None]))
            bar.update(len(block))


def _fault(take: Callable[[Rows], object], rows: Rows) -> str | None:
    try:
        take(rows)
    except (ValueError, OSError) as error:
        return _worded(error)
    return None


def _worded(error: Exception) -> str:
    return printable(in_flags(error) if isinstance(error, NeedsOption) else str(error))
