"""The store of a table, or of one table for each split."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from streams.datasets import Column, Dataset
from streams.datasets.alignment import end_to_end
from streams.datasets.columnar import ColumnDataset
from streams.errors import listed, unknown_name
from streams.formats.encoded import in_mode
from streams.formats.names import usual_split
from streams.formats.ranges import as_source
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store, split_list
from streams.formats.tables.choice import CATEGORIES, Choice
from streams.formats.tables.columns import Columns
from streams.formats.tables.doubts import refuse_faults, warn_of_doubts
from streams.formats.tables.survey import Survey
from streams.formats.tables.table import IMAGES, Table


class TableStore(Store):
    """Sources made of the columns of tables.

    Args:
        title: What messages call it.
        tables: For each split, its table, or the parts of that.
        names: The column that names the rows.
        paths: The files or folders that were opened.
        join: How the parts of a split are joined.
        mode: How columns of images or sounds are decoded.
    """

    def __init__(
        self,
        title: str,
        tables: Mapping[str, Table | Sequence[Table]],
        names: str | None = None,
        paths: Sequence[Path] = (),
        join: str | None = None,
        mode: str | None = None,
    ) -> None:
        self.title, self.paths, self._names, self._join = title, paths, names, join
        self._mode = mode
        usual = list(map(_usual, tables))
        self.tables = {
            name if usual.count(name) == 1 else split: [own] if isinstance(own, Table) else own
            for name, (split, own) in zip(usual, tables.items(), strict=True)
        }
        self._surveys = {split: Survey(parts) for split, parts in self.tables.items()}

    def meet(self, parts: Sequence[Store]) -> None:
        """Survey the tables among `parts` as one."""
        stores = [part for part in parts if isinstance(part, TableStore)]
        for split in self.tables:
            having = [store for store in stores if split in store.tables]
            survey = Survey([table for store in having for table in store.tables[split]])
            for store in having:
                store._surveys[split] = survey

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        found = {
            split: tuple(dict.fromkeys(s for c in self._choices(split, sources) for s in c.held()))
            for split in self.tables
        }
        return {split: held for split, held in found.items() if held}

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        if not isinstance(split, str):
            return end_to_end([self.dataset(name, sources) for name in split_list(split)])
        split = split if split in self.tables else _usual(split)
        if split not in self.tables:
            raise unknown_name("split", split, self.tables, self.title)
        choices = self._choices(split, sources)
        return end_to_end([_dataset(choice, self._mode) for choice in choices], self._join)

    def unused(self, sources: SourceMap) -> list[str]:
        choices = (self._choices(split, sources)[0] for split in self.tables)
        return list(dict.fromkeys(column for choice in choices for column in choice.unnamed()))

    def _choices(self, split: str, sources: SourceMap) -> list[Choice]:
        survey = self._surveys[split]
        return [Choice(table, survey, sources, self._names) for table in self.tables[split]]


def _usual(split: str) -> str:
    """Hugging Face's IMDB calls its pool "unsupervised"."""
    return "unlabeled" if split == "unsupervised" else usual_split(split)


def _dataset(choice: Choice, mode: str | None) -> Dataset:
    table, survey = choice.table, choice.survey
    refuse_faults(choice)
    if not any(field.kind == "file" for field in table.fields.values()):
        in_mode(None, mode, table.title)  # It refuses any.
    if table is survey.tables[0]:  # Once for all parts.
        warn_of_doubts(choice)
    make = Columns(table, survey)
    columns: dict[str, Column] = {}
    for source, own in choice.columns.items():
        if isinstance(own, tuple):
            coded = choice.coded(source)
            if numbers := [column for column in own if column not in coded]:
                columns[source] = make.numbers(numbers, exact=source == choice.rest)
            if coded:
                columns[CATEGORIES] = make.categories(coded)
        elif table.fields[own].kind == "file":
            is_mask = choice.sources.traits.get(source, {}).get("kind") == "mask"
            if table.fields[own].what == IMAGES and (is_mask or source in ("targets", "mask")):
                columns[source] = make.masks(own, choice.columns.get("features"))
            else:
                columns[source] = make.files(own, mode or table.fields[own].mode)
        elif source != "targets":
            columns[source] = make.lone(own, exact=True)
        else:
            # Names of classes are matched where datasets meet, which knows other spellings too.
            kinds = {part: field.kind for part, field in survey.fields(own).items()}
            is_own = kinds[table] != "empty" and {"text", "category"} & set(kinds.values())
            maker = Columns(table, Survey([table])) if is_own else make
            columns[source] = maker.lone(own, is_truth=True)
    columns = {source: as_source(column, source) for source, column in columns.items()}
    if "features" in columns and "targets" not in columns and (others := choice.unnamed()):
        columns["features"].hint = f" Its table also has the columns {listed(others, 40)}."
    names = make.names(choice.index) if choice.index else None
    return ColumnDataset(columns, table.title, on_disk=True, names=names)
