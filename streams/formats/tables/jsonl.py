"""JSON Lines: an object on each line, perhaps gzipped.

A key may first appear, or widen its type, on any line. So opening reads the file once.
"""

import gzip
import io
import json
import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streams.errors import require
from streams.formats.blocks import reading
from streams.formats.tables.batches import BatchTable, refuse_empty
from streams.formats.tables.store import TableStore
from streams.formats.tables.types import pa
from streams.progress import progress_bar

pc = require("pyarrow.compute", "Reading JSON Lines")
pj = require("pyarrow.json", "Reading JSON Lines")

_BLOCK_LETTERS = 1 << 20
_LONGEST_LINE = 64 << 20
_DATE = pa.timestamp("us")
_LONG = pa.decimal256(76, 0)  # For whole numbers past int64, which Arrow would round to floats.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TEXT_OR_NAN = re.compile(r'("[^"\\\n]*(?:\\.[^"\\\n]*)*"?)|NaN')
_CHANGED = re.compile(r"Column\(/(.*)\) (changed from \w+ to \w+|was specified twice)")
_HOW_TO_WRITE = 'Write one object on each line, as pandas does with orient="records", lines=True.'


class JSONLinesTable(BatchTable):
    """One file. A key that a line lacks is missing there, and text of ISO dates is dates.

    Whole numbers of which some are past int64 are text, as in a CSV file, and so lose no digit.
    """

    reason = "JSON Lines is text"

    def __init__(self, path: Path) -> None:
        self.path, self.title = path.absolute(), str(path)
        kinds: dict[str, Any] = {}
        given, length = Counter[str](), 0
        with progress_bar("Checking", None) as bar:
            for first, lines in self._blocks():
                table = self._parsed(first, lines)
                for key, column in zip(table.column_names, table.columns, strict=True):
                    kind = _kind_of(column)
                    if _are_long(key, column, lines):
                        kind = _swapped(kind, pa.float64(), _LONG)
                    kinds[key] = self._widened(key, kinds.get(key), kind, first)
                    given[key] += len(column) - column.null_count
                length += len(table)
                bar.update(len(table))
        self._stored = pa.schema(kinds)
        given_as = {key: _swapped(kind, _LONG, pa.string()) for key, kind in kinds.items()}
        super().__init__(self.title, pa.schema(given_as))
        self.length = length
        self.fields = {k: replace(f, gaps=given[k] < length) for k, f in self.fields.items()}
        refuse_empty(self)
        if length == 1 and {"other"} <= {f.kind for f in self.fields.values()} <= {"other", "list"}:
            raise self._one_document()

    @property
    def place(self) -> Hashable:
        return os.path.realpath(self.path)

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        stored, schema = (pa.schema(map(own.field, columns)) for own in (self._stored, self.schema))
        options = pj.ParseOptions(explicit_schema=stored, unexpected_field_behavior="ignore")
        for first, lines in self._blocks():
            yield from self._parsed(first, lines, options).cast(schema).to_batches()

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Yield whole lines, after the number of the first."""
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        first = 1
        try:
            with reading(self.title), opener(self.path, "rb") as file:
                text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]))
                while lines := text.read(_BLOCK_LETTERS):
                    lines += (last := text.readline(_LONGEST_LINE))
                    if len(last) == _LONGEST_LINE or (first == 1 and lines.lstrip()[:1] == "["):
                        raise self._one_document()
                    if not lines.isspace():
                        yield first, lines
                    first += lines.count("\n")
        except UnicodeError:
            raise ValueError(f"{self.title} is not text in UTF-8. Save it as that.") from None

    def _parsed(self, first: int, lines: str, options: Any = None) -> Any:
        if "NaN" in lines:  # Python writes it for a missing value, though it is not JSON.
            lines = _TEXT_OR_NAN.sub(lambda match: match[1] or "null", lines)
        data, cause = lines.encode(), ""
        # Arrow would take a line of `null` for a row.
        if options is not None or all(line.lstrip()[:1] in "{" for line in lines.split("\n")):
            whole = pj.ReadOptions(use_threads=False, block_size=len(data) + 1)
            try:
                return pj.read_json(pa.BufferReader(data), whole, options)
            except pa.ArrowException as error:
                cause = str(error)
        raise self._refusal(first, lines, cause)

    def _refusal(self, first: int, lines: str, cause: str) -> ValueError:
        rows = [(n, line) for n, line in enumerate(lines.split("\n"), first) if line.strip()]
        if rows[0][1].strip() == "{" or rows[0][1].startswith('{"columns":['):
            return self._one_document()
        infinities: list[str] = []
        for number, line in rows:
            try:
                value = json.loads(line, parse_constant=infinities.append)
                fault = "" if isinstance(value, dict) else "is not an object"
                fault = f"has {infinities[0]}, which is not JSON" if infinities else fault
            except json.JSONDecodeError as error:
                fault = f"is cut off or is not JSON ({error.msg.removesuffix(' at')})"
            if fault:
                return ValueError(
                    f"{self.title}, line {number:,}, {fault}: {line.strip()[:50]!r}. Mend or "
                    "remove that line."
                )
        row = re.search(r"in row (\d+)", cause)
        where = (
            f"line {rows[min(int(row[1]), len(rows) - 1)][0]:,}" if row else f"from line {first:,}"
        )
        if changed := _CHANGED.search(cause):
            if changed[1].startswith("annotations/") and not rows[1:]:
                return self._one_document()
            return self._mixed(changed[1], changed[2], where)
        return ValueError(f"{self.title}, {where}, cannot be read ({cause[:200]}). Mend it.")

    def _widened(self, key: str, old: Any, new: Any, first: int) -> Any:
        if old is None or old == new:
            return new
        if {old, new} == {_DATE, pa.string()}:
            return pa.string()
        try:
            both = [pa.schema({key: kind}) for kind in (old, new)]
            return pa.unify_schemas(both, promote_options="permissive").field(0).type
        except pa.ArrowException:
            change = f"changed from {str(old)[:40]} to {str(new)[:40]}"
            raise self._mixed(key, change, f"at or after line {first:,}") from None

    def _mixed(self, key: str, change: str, where: str) -> ValueError:
        return ValueError(
            f"{self.title}, {where}: the key {key!r} {change}. Give it one value of one type on "
            "every line, or null where it has none."
        )

    def _one_document(self) -> ValueError:
        return ValueError(
            f"{self.title} is one JSON array or document, and not JSON Lines. If it is in COCO's "
            f"format, open the images' folder with it as index=. Otherwise: {_HOW_TO_WRITE}"
        )


class JSONLinesStore(TableStore):
    """One file. `names` is the key that names the rows."""

    def __init__(self, paths: Sequence[Path], *, names: str | None = None) -> None:
        [path] = paths
        super().__init__(str(path), {"train": JSONLinesTable(path)}, names, paths)


def _kind_of(column: Any) -> Any:
    """Arrow finds dates only in whole seconds, and also within lists, where they are just text."""
    if pa.types.is_timestamp(column.type):
        return _DATE
    if column.type == pa.string() and _ISO_DATE.match(column.drop_null()[0].as_py()):
        for kind in (_DATE, pa.timestamp("us", "UTC")):
            try:
                column.cast(kind)
            except pa.ArrowInvalid:
                continue
            return _DATE
    return _undated(column.type)


def _are_long(key: str, column: Any, lines: str) -> bool:
    """Whether the floats of `column` are all written as whole numbers, and some are past int64."""
    while pa.types.is_list(column.type):
        column = pc.list_flatten(column)
    if column.type != pa.float64() or (pc.max(pc.abs(column)).as_py() or 0) < 2**63:
        return False
    decoder = json.JSONDecoder(parse_constant=lambda nan: None)
    rows = (decoder.raw_decode(line)[0] for line in map(str.strip, lines.split("\n")) if line)
    return not any(_has_float(row.get(key)) for row in rows)


def _has_float(value: object) -> bool:
    return any(map(_has_float, value)) if isinstance(value, list) else isinstance(value, float)


def _swapped(kind: Any, old: Any, new: Any) -> Any:
    """`kind` with `new` in place of `old`, also within lists."""
    if pa.types.is_list(kind):
        return pa.list_(_swapped(kind.value_type, old, new))
    return new if kind == old else kind


def _undated(kind: Any) -> Any:
    if pa.types.is_list(kind):
        return pa.list_(_undated(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([])  # It is never read, so what it holds may change.
    return pa.string() if pa.types.is_timestamp(kind) else kind
