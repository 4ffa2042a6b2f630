"""Sheets of names and labels: written so that a spreadsheet alters none, and read as it saves them.

A spreadsheet takes `007` for 7, `1-2` for a date and `=A1` for a formula, quoted or not. So such a
cell is written with an apostrophe before it, which is taken off again in reading.
"""

import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streams.errors import NeedsOption, Option, require
from streams.files import PathLike, replacing
from streams.formats.csv import headers
from streams.formats.csv.headers import SEPARATORS, WITHIN, Header
from streams.formats.csv.numerals import Numerals, is_missing, is_number
from streams.formats.csv.sheets import Row, Sheet
from streams.formats.text import read_bytes, read_lines

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_WIDEST = 1 << 16  # Of a header, in characters.
_NAMES = ("name", "names", "file", "filename", "file_name", "path", "id", "image", "row")
_LABELS = ("label", "labels", "class", "target", "targets", "answer")
_MONTHS = (
    "jan|ene|gen|fe[bv]|fév|m[aä]r|mrz|a[pvb]r|ma[iyg]|ju[nli]|giu|lug|aug|ago|ao|se[pt]|o[ckut]t"
)
_MEANT_OTHERWISE = re.compile(
    rf"(?:{_MONTHS}|nov|d[eéi][cz])[a-zéû]{{0,7}}|true|false|wahr|falsch|vrai|faux|n|na|nan|null|none",
    re.IGNORECASE,
)
_IN_NUMBERS = ("e", "a", "p", "t", "z", "am", "pm", "eur", "usd", "kr")
_STARTS_FORMULA = '=+-@#"\N{FULLWIDTH EQUALS SIGN}\N{FULLWIDTH PLUS SIGN}'
_STARTS_FORMULA += "\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH COMMERCIAL AT}"
_FORMATTED = re.compile(r"\d+[.,]0+|[1-9]\d{0,2}([.,\s]\d{3})+|\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/[AV]")
_TOTALS = ("total", "sum", "summe", "average")
_UNSPLIT = re.compile(r'\s*(?:"name,label"|name,label(?=[;\t]))([;\t]?).*', re.I | re.S)


class Line(NamedTuple):
    """An answer, `where` it stands, and what is `beside` it under no heading."""

    name: str
    label: str
    where: str
    beside: str = ""


def write_sheet(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a CSV file, atomically. Text stays text in a spreadsheet, and numbers are numbers."""
    # Excel reads UTF-8 only after a byte order mark.
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        for row in itertools.chain([header], rows):
            file.write(",".join(_cell(v) if isinstance(v, str) else str(v) for v in row) + "\r\n")


def read_answers(path: PathLike, holds: str | None, classes: Sequence[str]) -> list[Line]:
    """Return the lines of a sheet that have an answer, for a book that `holds` such labels.

    Numbers may have a decimal comma. A mark such as `?` is refused, unless it is among `classes`.
    """
    file = Path(path).expanduser()
    content = read_bytes(file, "a sheet of labels")
    if file.suffix.lower() in WORKBOOKS or content.startswith((b"PK\3\4", b"\xd0\xcf")):
        separator, found = ",", list(_of_workbook(file, content))
    else:
        separator, found = _of_text(file, is_prose=holds == "text")
    lines = [_checked(path, line, classes) for line in found if line.label.strip()]
    if stray := next((n for n in found if n.beside and n.name and not n.label.strip()), None):
        raise ValueError(
            f"{path}, {stray.where}, has no label, but {stray.beside!r} beside it. Move answers to "
            "the column 'label', or give a column of notes a heading. Nothing was added."
        )
    numeric = sum(is_number(line.label) for line in lines)
    if holds == "numbers" or (holds is None and 2 * numeric > len(lines)):
        return _with_plain_numbers(path, lines, separator)
    return lines


def _checked(path: PathLike, line: Line, classes: Sequence[str]) -> Line:
    name, label = line.name.strip(), _unguarded(line.label.strip())
    has = f"{path}, {line.where}, has the label {label!r}"
    is_total = name.casefold() in _TOTALS and is_number(label)
    if is_total or _FORMATTED.fullmatch(name) or _ERROR.fullmatch(name):
        raise ValueError(
            f"{has} for {name!r}, which looks like a total, an error or a number that the "
            "spreadsheet has formatted. Clear the line, or show the name as it was. If that is the "
            "row's name, put an apostrophe before it. Nothing was added."
        )
    if not name:
        raise ValueError(f"{has} and no name. Fill it in, or clear the line. Nothing was added.")
    is_mark = is_missing(label) or _ERROR.fullmatch(label)
    if is_mark and label.casefold() not in ("none", "missing", "unknown") and label not in classes:
        raise NeedsOption(
            f"{has}, which looks like no answer. Leave it empty, or declare such a class with ",
            Option("classes", [label], "LabelBook"),
            ". Nothing was added.",
        )
    return Line(_unguarded(name), label, line.where)


def _cell(text: str) -> str:
    text = "'" * is_at_risk(text) + text
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[,;|"\t\r\n]', text) else text


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and is_at_risk(cell[1:]) else cell


def is_at_risk(text: str) -> bool:
    """Whether a spreadsheet might take `text`, or its reader `'text`, for something else."""
    bare = text.lstrip("'")
    if not bare or re.fullmatch(r"0|[1-9][0-9]{0,8}", text):  # Those come back as they are.
        return False
    if bare[0] in _STARTS_FORMULA or bare[0].isspace() or bare.casefold() in _TOTALS:
        return True
    words = re.findall(r"[^\W\d_]+|_", bare)
    in_numbers = () if bare[0].isalpha() else _IN_NUMBERS
    if len(words) == 1 == len(bare.split()) and bare.isalpha():  # "May" alone is no date.
        return bool(re.fullmatch(r"true|false|wahr|falsch|vrai|faux|na|nan|null", bare, re.I))
    return all(_MEANT_OTHERWISE.fullmatch(word) or word.lower() in in_numbers for word in words)


def _columns(cells: Sequence[str]) -> tuple[int, int] | None:
    """The places of the names and the labels, if `cells` are the header."""
    cells = list(map(headers.tidy, cells))
    name, label = (
        next(filter(None, (headers.places(cells, word) for word in words)), [])
        for words in (_NAMES, _LABELS)
    )
    if name and label and (twice := name if name[1:] else label if label[1:] else None):
        raise ValueError(f"has {len(twice)} columns named {cells[twice[0]]!r}. Rename all but one")
    return (name[0], label[0]) if name and label else None


def _header(path: Path, rows: Iterable[Sequence[str]]) -> tuple[int, int, int] | None:
    """The number of the first of `rows` that is a header, and its places."""
    for number, cells in enumerate(rows):
        try:
            if places := _columns(cells):
                return number, *places
        except ValueError as error:
            raise ValueError(f"{path} {error}.") from None
    return None


def _no_header(path: Path, first: str) -> ValueError:
    return ValueError(
        f"{path} has no header with the columns 'name' and 'label' in its first {WITHIN} lines. "
        + (f"It begins with {first[:80]!r}. " if first else "It is empty. ")
        + "Put those two words above the names and the labels."
    )


class _AnswerSheet(Sheet):
    """A line may end after its name, as Excel ends those without an answer.

    The cell at `one_line` never has a line break, so one there shows a stray quote.
    """

    def __init__(self, path: Path, header: Header, name: int, one_line: int | None) -> None:
        super().__init__(path, header)
        self._named, self.one_line = [name], one_line

    def _wrong_width(self, line: int, cells: Sequence[str], named: int) -> ValueError:
        return super()._wrong_width(line, cells, len(self.header))

    def _runs_on(self, cells: Sequence[str]) -> bool:
        own = () if self.one_line is None else cells[self.one_line : self.one_line + 1]
        return "\n" in "".join(own).strip() or super()._runs_on(cells)


def _of_text(path: Path, is_prose: bool) -> tuple[str, list[Line]]:
    head = list(itertools.islice(read_lines(path), WITHIN))
    if unsplit := _UNSPLIT.fullmatch(head[0] if head else ""):
        separator = unsplit[1] or ";"
        header = Header(["name,label", *[""] * (head[0].count(separator) + 1)], separator, 1)
        return separator, list(map(_split, _AnswerSheet(path, header, 0, 0).rows()))
    places = [(n, mark) for n, line in enumerate(head) for mark in SEPARATORS if mark in line]
    rows: list[list[str]] = [next(headers.reader([head[n][:_WIDEST]], m), []) for n, m in places]
    if (found := _header(path, rows)) is None:
        raise _no_header(path, next(filter(None, map(str.strip, head)), ""))
    number, name, label = found
    above, separator = places[number]
    header = Header(list(map(headers.tidy, rows[number])), separator, above + 1)
    sheet = _AnswerSheet(path, header, name, None if is_prose else label)
    return separator, [
        Line(cells[name], cells[label], f"line {line}", _unheaded(header.names, cells, label))
        for line, cells in sheet.rows()
    ]


def _unheaded(header: Sequence[Any], cells: Sequence[Any], label: int) -> str:
    """Whatever stands to the right of the `label`, in a column with no heading."""
    pairs = zip(header[label:], cells[label:], strict=True)
    return "".join(str(cell).strip() for heading, cell in pairs if heading == "")


def _split(row: Row) -> Line:
    """Where commas part no cells, the first has `name,`, and the answer follows in or beside it."""
    number, (first, beside, *_) = row
    name, comma, label = first.partition(",") if not beside.strip() else first.rpartition(",")
    if first.rstrip().endswith(",") or not comma:
        name, label = first.rstrip().removesuffix(","), ""
    return Line(name, beside.strip() or label, f"line {number}")


def _of_workbook(path: Path, content: bytes) -> Iterator[Line]:
    calamine = require("python_calamine", f"Reading {path}", "python-calamine")
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        with warnings.catch_warnings():  # Either default serves, and older releases have no choice.
            warnings.filterwarnings("ignore", ".*load_merged_cells", DeprecationWarning)
            sheets = {
                title: workbook.get_sheet_by_name(title).to_python(skip_empty_area=False)
                for title in workbook.sheet_names
            }
    except calamine.CalamineError as error:
        raise ValueError(f"{path} cannot be read ({error}). Save it again, or as CSV.") from None
    has_header = False
    for title, rows in sheets.items():
        if (found := _header(path, (list(map(str, row)) for row in rows[:WITHIN]))) is None:
            continue
        has_header, (above, name, label) = True, found
        for number, row in enumerate(rows[above + 1 :], above + 2):
            where = f"line {number}" + f" of the sheet {title!r}" * (len(sheets) > 1)
            if row[label] == "":
                yield Line(str(row[name]), "", where, _unheaded(rows[above], row, label))
            elif row != rows[above]:
                yield Line(_text(path, where, row[name]), _text(path, where, row[label]), where)
    if not has_header:
        cells = (row for rows in sheets.values() for row in rows if any(row))
        raise _no_header(path, ",".join(map(str, next(cells, []))))


def _text(path: Path, where: str, value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if not isinstance(value, str | int | float):
        raise ValueError(
            f"{path}, {where}, has {value}, which the spreadsheet has taken for a date or a time. "
            "Type the cell again with an apostrophe before it. Nothing was added."
        )
    return str(value)


def _with_plain_numbers(path: PathLike, lines: list[Line], separator: str) -> list[Line]:
    numerals = Numerals(separator)
    numerals.observe([line.label for line in lines if is_number(line.label)])

    def plain(line: Line) -> Line:
        if not is_number(line.label) or (line.label.isascii() and line.label.isdigit()):
            return line
        try:
            return line._replace(label=repr(numerals.value(line.label)))
        except ValueError as error:
            cause = str(error).partition(". Say")[0]  # The rest is about a flag of tables.
            raise ValueError(
                f"{path}, {line.where}, has {line.label!r}, which {cause}. Write it with no mark "
                "for thousands, or with four decimals. Nothing was added."
            ) from None

    return list(map(plain, lines))
