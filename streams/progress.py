"""The progress bar that all long work shows."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


def progress_bar(description: str, total: int | None, unit: str = "rows") -> Any:
    """Return a tqdm bar that appears only on a terminal, once the work has taken a moment."""
    from tqdm.std import TqdmDefaultWriteLock, tqdm  # type: ignore[attr-defined]

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor thread would outlive the work.

    # Its lock between processes would be left behind by a worker that is killed.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)
    return Bar(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=True,
        disable=None,
        leave=False,
        delay=0.3,
    )


def tracked(
    description: str, items: Iterable[Item], total: int | None = None, unit: str = "rows"
) -> Iterator[Item]:
    """Yield `items` under a progress bar."""
    with progress_bar(description, total, unit) as bar:
        for item in items:
            yield item
            bar.update()
