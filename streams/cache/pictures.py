"""Caching images as their files' bytes, which take a fifth of the room of their pixels or less."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from streams.datasets import Column, Dataset, Reader, Wrapper
from streams.datasets.base import SourceColumn
from streams.formats.encoded import EncodedColumn
from streams.formats.runs import pictures_in
from streams.spec import Array, Batch, Rows, Spec


class Undecoded(Wrapper):
    """`base`, with the bytes of its files in place of the images of the sources `pictures`."""

    def __init__(self, base: Dataset, pictures: Sequence[str]) -> None:
        super().__init__(base)
        self.pictures = pictures
        self.spec = {**base.spec, **dict.fromkeys(pictures, Spec((), object))}

    @classmethod
    def of(cls, dataset: Dataset) -> "Undecoded | None":
        """Return `dataset` with bytes wherever it can have them, if anywhere."""
        pictures = [s for s in dataset.sources if _files(dataset, s) is not None]
        return cls(dataset, pictures) if pictures else None

    @cached_property
    def columns(self) -> dict[str, EncodedColumn]:
        return {s: own for s in self.pictures if (own := _files(self.base, s)) is not None}

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        files = {name: self.columns[s] for name, s in wanted.items() if s in self.columns}
        others = {name: source for name, source in wanted.items() if name not in files}
        read = self.base.reader(others) if others else lambda rows: {}

        def read_bytes(rows: Rows) -> Batch:
            batch = read(rows) | {name: column.encoded(rows) for name, column in files.items()}
            return {name: batch[name] for name in wanted}

        return read_bytes

    def stored_column(self, source: str) -> Column:
        is_bytes = source in self.pictures
        return SourceColumn(self, source) if is_bytes else self.base.stored_column(source)


class Decoded(Wrapper):
    """The rows from which `undecoded` was made, through `base`, which keeps their bytes."""

    def __init__(self, base: Dataset, undecoded: Undecoded) -> None:
        super().__init__(base)
        self.undecoded, self.spec = undecoded, undecoded.base.spec

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        read, columns = self.base.reader(wanted), self.undecoded.columns
        files = {name: columns[source] for name, source in wanted.items() if source in columns}

        def read_decoded(rows: Rows) -> Batch:
            batch = read(rows)
            return batch | {name: own.decoded(rows, batch[name]) for name, own in files.items()}

        return read_decoded

    def whole(self, source: str) -> Array:
        return self.undecoded.base.whole(source)

    def stored_column(self, source: str) -> Column:
        return self.undecoded.base.stored_column(source)


def _files(dataset: Dataset, source: str) -> EncodedColumn | None:
    may_be = dataset.on_disk and dataset.spec[source].ragged
    return pictures_in(dataset.stored_column(source)) if may_be else None
