"""A dataset whose sources are stored, and read, each on its own."""

from collections.abc import Mapping, Sequence

from streams.compat import Recipe
from streams.datasets.base import Dataset, Reader
from streams.datasets.column import Column
from streams.spec import Batch, Rows


class ColumnDataset(Recipe, Dataset):
    """Columns of one length, side by side. `title` names them in messages."""

    title = "the dataset"

    def __init__(
        self,
        columns: Mapping[str, Column],
        title: str = title,
        *,
        on_disk: bool = False,
        label_column: int | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        lengths = {source: len(column) for source, column in columns.items()}
        if not lengths:
            raise ValueError(f"There are no sources in {title}. Give at least 'features'.")
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{source!r} has {count:,}" for source, count in lengths.items())
            raise ValueError(
                f"The sources of {title} differ in their number of rows: {found}. "
                "Give each source one row for each example, or leave out the odd one."
            )
        self.columns, self.title = dict(columns), title
        self.on_disk, self.label_column, self.names = on_disk, label_column, names
        self.spec = {source: column.spec for source, column in columns.items()}
        self._length = next(iter(lengths.values()))

    def __len__(self) -> int:
        return self._length

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        takes = [(name, self.columns[source].open()) for name, source in wanted.items()]

        def read(rows: Rows) -> Batch:
            batch = {}
            for name, take in takes:
                batch[name] = take(rows)
            return batch

        return read

    def check(self) -> None:
        for column in self.columns.values():
            column.check()

    def storage(self, source: str) -> str:
        return self.columns[source].storage

    def stored_column(self, source: str) -> Column:
        is_as_stored = type(self).read is Dataset.read  # A user's subclass may change the rows.
        return self.columns[source] if is_as_stored else super().stored_column(source)
