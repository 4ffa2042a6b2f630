"""Datasets made of other datasets, without a copy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from streams.compat import Recipe
from streams.datasets.base import Dataset, Reader, checked_rows
from streams.datasets.column import Column
from streams.datasets.derived import Picked
from streams.datasets.names import names_in, picked
from streams.spec import Array, Batch, Rows


class Wrapper(Recipe, Dataset):
    """The rows of `base`, passed on unchanged until a subclass says otherwise."""

    def __init__(self, base: Dataset) -> None:
        self.base = base
        self.spec = base.spec
        self.names = base.names
        self.label_column = base.label_column
        self.on_disk = base.on_disk
        self._doubts, self._inner = base._doubts, base._inner

    def __len__(self) -> int:
        return len(self.base)

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        return self.base.reader(wanted)

    def check(self) -> None:
        self.base.check()

    def storage(self, source: str) -> str:
        return self.base.storage(source)

    def stored_column(self, source: str) -> Column:
        return self.base.stored_column(source)


class Subset(Wrapper):
    """Some `rows` of `base`, numbered from 0 in the order given, and some of its `sources`.

    As `{new name: its name}`, the sources are renamed too.
    """

    def __init__(
        self, base: Dataset, rows: ArrayLike | None = None, sources: Iterable[str] | None = None
    ) -> None:
        super().__init__(base)
        renamed = isinstance(sources, Mapping)
        known = base._known(sources.values() if isinstance(sources, Mapping) else sources)
        self._sources = dict(zip(sources if sources and renamed else known, known, strict=True))
        self.spec = {name: base.spec[source] for name, source in self._sources.items()}
        if self._sources.get("targets", "targets") != "targets":
            self.label_column = None
        self.rows = None if rows is None else checked_rows(rows, len(base))
        if self.rows is not None and base.names is not None:
            self.names = picked(base.names, self.rows)

    def __len__(self) -> int:
        return len(self.base if self.rows is None else self.rows)

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        read = self.base.reader({name: self._sources[source] for name, source in wanted.items()})
        chosen = self.rows
        return read if chosen is None else lambda rows: read(chosen[rows])

    def whole(self, source: str) -> Array:
        if self.rows is not None and self.on_disk:
            return super().whole(source)
        # Asking the base keeps the mask of a masked array, which reading rows drops.
        values = self.base.whole(self._sources[self._known([source])[0]])
        return values if self.rows is None else values[self.rows]

    def storage(self, source: str) -> str:
        return self.base.storage(self._sources[source])

    def stored_column(self, source: str) -> Column:
        column = self.base.stored_column(self._sources[source])
        return column if self.rows is None else Picked(column, self.rows)

    def _arguments(self) -> dict[str, Any]:
        return {"base": self.base, "rows": self.rows, "sources": self._sources}


class Described(Wrapper):
    """`base`, with what was said of it when it was opened.

    Args:
        base: The rows.
        traits: For some sources, fields of their `Spec`: the `kind`, and whether they are `hidden`.
        doubts: The warnings that opening it gave.
        inner: Whether it may lose the columns that a dataset which it meets doesn't have.
    """

    def __init__(
        self,
        base: Dataset,
        traits: Mapping[str, Mapping[str, Any]],
        doubts: Sequence[str] = (),
        inner: bool = False,
    ) -> None:
        super().__init__(base)
        self.traits, self.doubts, self.inner = traits, doubts, inner
        self.spec = {name: replace(row, **traits.get(name, {})) for name, row in base.spec.items()}
        self._doubts = tuple(dict.fromkeys([*base._doubts, *doubts]))
        self._inner |= inner

    def whole(self, source: str) -> Array:
        return self.base.whole(source)

    def split(self, name: str) -> Dataset:
        return Described(self.base.split(name), self.traits, inner=self.inner)

    def _siblings(self) -> tuple[str, ...]:
        return self.base._siblings()


class Named(Wrapper):
    """`base`, whose rows are named by the values of `column`."""

    def __init__(self, base: Dataset, column: Column) -> None:
        super().__init__(base)
        if len(column) != len(base) or column.spec.shape not in ((), (1,)):
            raise ValueError(
                f"names= gives {len(column):,} rows of {column.spec}, for {len(base):,} rows. "
                "Name a column with one value for each row."
            )
        self.column, self.names = column, names_in(column)

    def whole(self, source: str) -> Array:
        return self.base.whole(source)


class Joined(Wrapper):
    """`base` with the sources of `extra` beside its own, or in their place."""

    def __init__(self, base: Dataset, extra: Dataset) -> None:
        super().__init__(base)
        if len(extra) != len(base):
            raise ValueError(
                f"Sources of {len(extra):,} rows cannot join a dataset of {len(base):,}. "
                "Give them one row for each example."
            )
        self.extra = extra
        self.spec = {**base.spec, **extra.spec}

    def _owner(self, source: str) -> Dataset:
        return self.extra if source in self.extra.spec else self.base

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        added = {name: source for name, source in wanted.items() if source in self.extra.spec}
        own = {name: source for name, source in wanted.items() if name not in added}
        readers = [part.reader(its) for part, its in ((self.base, own), (self.extra, added)) if its]

        def read(rows: Rows) -> Batch:
            found = {name: array for reader in readers for name, array in reader(rows).items()}
            return {name: found[name] for name in wanted}

        return read

    def whole(self, source: str) -> Array:
        return self._owner(source).whole(source)

    def check(self) -> None:
        self.base.check()
        self.extra.check()

    def storage(self, source: str) -> str:
        return self._owner(source).storage(source)

    def stored_column(self, source: str) -> Column:
        return self._owner(source).stored_column(source)
