"""A CSV file as a table, read where it lies.

Opening takes one pass, to count the rows and learn each column's type. A source takes another.
"""

import csv
from collections.abc import Collection, Hashable, Iterator, Sequence
from pathlib import Path

from streams.datasets import Dataset
from streams.errors import NeedsOption, Option, warn
from streams.formats.csv import layout
from streams.formats.csv.doubts import check_columns, warn_of_file
from streams.formats.csv.kinds import Kind
from streams.formats.csv.numerals import Numerals
from streams.formats.csv.seen import Seen
from streams.formats.csv.sheets import Cells, QuoteError, Sheet
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store
from streams.formats.tables.store import TableStore
from streams.formats.tables.table import Block, Table, refuse_repeats
from streams.formats.text import encoding_of, read_lines
from streams.progress import progress_bar

_ROW_NAMES = "(row names)"


class CSVTable(TableStore):
    """One split of all rows of a CSV file.

    Args:
        paths: The file.
        names: The column that names the rows.
        decimal: The decimal mark, where the numbers don't show it.
        header: `False` for a file without one. `True` accepts one that looks like a row of data.
        encoding: Where it is not UTF-8, UTF-16 or Windows-1252.
        separator: The character between cells, or `"lines"` for one document to a line.
        missing: The spellings of a missing value besides an empty cell, in place of the usual ones.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        names: str | None = None,
        decimal: str | None = None,
        header: bool | None = None,
        encoding: str | None = None,
        separator: str | None = None,
        missing: str | float | Collection[str | float] | None = None,
    ) -> None:
        [path] = paths
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal={decimal!r} is not a decimal mark. Pass '.' or ','.")
        separator = {"lines": layout.LINES, "\\t": "\t"}.get(separator or "", separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r'):
            raise ValueError(
                f"separator={separator!r} cannot part cells. Pass one character, or 'lines'."
            )
        if isinstance(missing, str | int | float):
            missing = [missing]
        spellings = None if missing is None else {str(word).strip() for word in missing}
        found = encoding or encoding_of(path)
        sheet = Sheet(path, layout.found(path, read_lines(path, found), header, separator), found)
        self._table = SheetTable(sheet, names, decimal, spellings)
        self._encoding_was_found = encoding is None and found == "cp1252"
        super().__init__(str(path), {"train": self._table}, names, paths)

    def meet(self, parts: Sequence[Store]) -> None:
        """A column has one type in all the CSV files among `parts`, as it would in one file."""
        tables = [part._table for part in parts if isinstance(part, CSVTable)]
        for column in dict.fromkeys(column for table in tables for column in table.seen):
            having = [table for table in tables if column in table.seen]
            is_text = any(column in table.texts for table in having)
            kind = Kind([table.seen[column] for table in having], is_text=is_text)
            for table in having:
                table.settle(column, kind)
        super().meet(parts)

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        if isinstance(split, str):  # A list comes back here, one by one.
            table = self._table
            warn_of_file(
                table.sheet, table.seen, table.kinds, table.ending, self._encoding_was_found
            )
            for choice in self._choices("train", sources):
                table.check_marks(check_columns(choice, table.kinds))
        return super().dataset(split, sources)


class SheetTable(Table):
    """The typed columns of `sheet`.

    Attributes:
        seen: What each column's cells have shown.
        texts: The columns that are text, whatever they look like.
        ending: The line of the last row.
    """

    reason = "a CSV file can only be read in order"

    def __init__(
        self, sheet: Sheet, names: str | None, decimal: str | None, missing: Collection[str] | None
    ) -> None:
        self.sheet, self.title = sheet, str(sheet.path)
        refuse_repeats(filter(None, sheet.header), self.title)
        seen = self._surveyed(missing)
        self.seen = {name: own for name, own in zip(sheet.header, seen, strict=True) if name}
        for own in seen[1:]:
            if not sheet.header[own.place] and (cell := next(filter(str.strip, own.words), "")):
                where = next((e.where for e in own.examples.values()), None)
                raise ValueError(
                    f"{where or f'{self.title}, column {own.place + 1}'}: {cell[:50]!r} is in a "
                    "column without a name. Name the column in the header, or empty it."
                )
        if not sheet.header[0] and seen[0].forms and not self._counts_rows:
            self.seen[_ROW_NAMES], self.index = seen[0], (_ROW_NAMES,)
        self.texts = {*self.index, *(sheet.header[n] for n in sheet.places(str(names or "\0")))}
        self.texts.update(self.seen if sheet.separator == layout.LINES else ())
        self.kinds: dict[str, Kind] = {}
        self.fields = {}
        self._numerals = Numerals(sheet.separator, decimal)
        for column, own in self.seen.items():
            self.settle(column, Kind([own], is_text=column in self.texts))
            if self.fields[column].kind == "number":
                self._numerals.include(own.numerals)

    def _surveyed(self, missing: Collection[str] | None) -> list[Seen]:
        """Many files of tabs have no quoting, and their text may start with a quote."""
        sheet = self.sheet
        if sheet.separator != "\t":
            return self._survey(missing)
        try:
            sheet.quoting = {"strict": True}
            return self._survey(missing)
        except QuoteError:
            sheet.quoting = {"quoting": csv.QUOTE_NONE}
            return self._survey(missing)

    def _survey(self, missing: Collection[str] | None) -> list[Seen]:
        sheet, places = self.sheet, range(len(self.sheet.header))
        seen = [Seen(sheet, place, missing) for place in places]
        self.length, numeric = 0, set[int]()
        starts = [] if sheet.header[0] else [0, 1]  # pandas and R number the rows from these.
        with progress_bar(f"Checking {sheet.path.name}", None) as bar:
            for lines, columns in sheet.blocks(places, numeric):
                for own, cells in zip(seen, columns, strict=True):
                    own.observe(lines, cells)
                starts = [start for start in starts if _counts_up(columns[0], self.length + start)]
                numeric.clear()
                numeric.update(own.place for own in seen if own.takes_floats)
                self.length, self.ending = self.length + len(lines), lines[-1]
                bar.update(len(lines))
        if not self.length:
            raise ValueError(f"{sheet.path} has a header but no rows. Add one for each example.")
        self._counts_rows = bool(starts)
        return seen

    def settle(self, column: str, kind: Kind) -> None:
        """Read `column` as `kind` says."""
        self.kinds[column] = kind
        self.fields[column] = kind.field(self.seen[column])  # type: ignore[index]

    def check_marks(self, columns: Sequence[str]) -> None:
        """Refuse a number in `columns` that has two readings, and warn of one that was guessed."""
        numbers = [self.seen[c] for c in columns if self.fields[c].kind == "number"]
        for own in numbers:
            if cell := self._numerals.unsettled(own.numerals):
                raise NeedsOption(
                    f"{self.title}, column {self.sheet.header[own.place]!r}: {cell!r} could be "
                    f"{float(cell.replace(',', '.'))} or {cell.replace(',', '').replace('.', '')}. "
                    "Say which mark starts the decimals: pass ",
                    Option("decimal", "."),
                    " or ",
                    Option("decimal", ","),
                    ".",
                )
        if any(own.numerals.guessed() for own in numbers) and (cell := self._numerals.guessed()):
            warn(
                f"In {self.title}, {cell!r} is read as {self._numerals.value(cell)}, since "
                "semicolons part the cells. Pass decimal=',' to accept that, or decimal='.' if "
                "the comma groups thousands."
            )

    def scan(self, columns: Sequence[str]) -> Iterator[Block]:
        places = {self.seen[column].place: column for column in columns}
        numeric = {
            place
            for place, column in places.items()
            if self.kinds[column].takes_floats(self.seen[column], self._numerals)
        }
        for _, block in self.sheet.blocks(list(places), numeric):
            yield {
                column: self.kinds[column].values(cells, self.seen[column], self._numerals)
                for column, cells in zip(places.values(), block, strict=True)
            }

    @property
    def place(self) -> Hashable:
        return str(self.sheet.path.resolve())


def _counts_up(cells: Cells, start: int) -> bool:
    return [str(cell).strip() for cell in cells] == list(map(str, range(start, start + len(cells))))
