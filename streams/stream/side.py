"""A side: one of the things that an experiment reads."""

from dataclasses import dataclass, field
from typing import Any

from streams.compat import Recipe
from streams.datasets import Dataset, checked_rows
from streams.schemes import Scheme
from streams.spec import Rows
from streams.stream.base import Stream
from streams.transforms.compose import Compose


@dataclass(frozen=True)
class Side(Recipe):
    """Some `rows` of `dataset`, in the order of `scheme`, through `steps`.

    Its `name` is "labeled" or "unlabeled" in training, and that of the split in evaluation.
    All rows of a large dataset may be a `range`, which serves for their count and for slices.
    """

    name: str
    dataset: Dataset
    rows: Rows
    scheme: Scheme
    steps: Compose = field(default_factory=Compose)

    def row_numbers(self) -> Rows:
        """Return `rows` as an array."""
        return checked_rows(self.rows) if isinstance(self.rows, range) else self.rows

    def stream(self) -> Stream:
        """Return its batches, under the names of their sources."""
        return Stream(self.dataset, self.scheme).map(self.steps)


def every_row(dataset: Dataset) -> Any:
    """The `rows` of a side that has all of `dataset`, in no memory."""
    return range(len(dataset))
