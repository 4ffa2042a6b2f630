"""What a selection remembers of the data that it was made for."""

from dataclasses import dataclass

from streams.compat import Recipe
from streams.datasets import Dataset
from streams.labels.classes import Classes, Labels
from streams.labels.reading import Reading, read_labels, row_shape

WAY_OUT = (
    "Use the data that it was made for, or select again. Labels that are to outlive changes to "
    "the data belong in a label book, streams.LabelBook."
)


@dataclass(frozen=True)
class Basis(Recipe):
    """A dataset's length and labels, and how they were read.

    Attributes:
        shape: A row of its targets, without padding.
    """

    length: int
    fingerprint: str
    reading: Reading
    classes: Classes
    shape: tuple[int | None, ...]

    @classmethod
    def of(cls, dataset: Dataset, labels: Labels, reading: Reading) -> "Basis":
        """Describe `dataset`, whose `labels` came from `reading`."""
        classes = Classes.of(labels.classes, labels.names)
        shape = row_shape(dataset.spec["targets"])
        return cls(len(dataset), labels.fingerprint, reading, classes, shape)

    def read(self, dataset: Dataset) -> Labels:
        """Read the labels of `dataset`, and refuse them unless they are the remembered ones."""
        if len(dataset) != self.length:
            raise ValueError(
                f"The selection was made for a dataset of {self.length:,} rows, but this one has "
                f"{len(dataset):,}. It may be another split or another release. {WAY_OUT}"
            )
        try:
            labels = read_labels(dataset, self.reading)[0]
        except ValueError as error:
            raise ValueError(
                f"The selection was made for other labels: these cannot be read its way. {WAY_OUT}"
            ) from error
        if labels.fingerprint != self.fingerprint:
            raise ValueError(
                f"The selection was made for other labels: their fingerprint was "
                f"{self.fingerprint[:12]}, and this dataset's is {labels.fingerprint[:12]}. Its "
                f"rows may be in another order, or labeled anew. {WAY_OUT}"
            )
        return labels
