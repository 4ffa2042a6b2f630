"""The largest sizes that a run may have. Beyond them it would hang or overflow, so it's refused."""

import sys

from streams.errors import whole_number

MOST_ROWS = 10**8  # In one step.
MOST_STEPS = 10**15
MOST_DRAWS = 2**63 - 1
MOST_RANKS = 10**6
MOST_WORKERS = 1024


def limited(name: str, value: object, minimum: int = 0, most: int = sys.maxsize) -> int:
    """Return the argument `name` as an int from `minimum` to `most`."""
    if (number := whole_number(name, value, minimum)) > most:
        raise ValueError(f"{name}={number} is too large. Pass at most {most:,}.")
    return number


def check_fillable(batch_size: int) -> None:
    """Refuse a batch size that no end of the rows cuts short, if a step could never be filled."""
    if batch_size > MOST_ROWS:
        raise ValueError(
            f"A batch size of {batch_size:,} is too large for rows that cycle or have no known "
            f"end. Pass at most {MOST_ROWS:,}; for all rows in one batch, pass their number."
        )
