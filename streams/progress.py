"""The progress bar that all long work shows."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


def progress_bar(description: str, total: int | None, unit: str = "rows") -> Any:
    """Return a tqdm bar that appears only on a terminal, once the work has taken a moment."""
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor thread would outlive the work.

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
