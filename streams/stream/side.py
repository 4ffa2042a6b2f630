"""A side: one of the things that an experiment reads."""

from dataclasses import dataclass, field

from streams.compat import Recipe
from streams.datasets import Dataset
from streams.schemes import Scheme
from streams.spec import Rows
from streams.stream.base import Stream
from streams.transforms.compose import Compose


@dataclass(frozen=True)
class Side(Recipe):
    """Some `rows` of `dataset`, in the order of `scheme`, through `steps`.

    Its `name` is "labeled" or "unlabeled" in training, and that of the split in evaluation.
    """

    name: str
    dataset: Dataset
    rows: Rows
    scheme: Scheme
    steps: Compose = field(default_factory=Compose)

    def stream(self) -> Stream:
        """Return its batches, under the names of their sources."""
        return Stream(self.dataset, self.scheme).map(self.steps)
