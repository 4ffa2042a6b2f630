"""From the lines of a list, as people and spreadsheets save it, to one entry for each row.

A list is a table: perhaps a title and a heading, and then cells. One column holds the rows, and the
same one on every line, so that an entry that is wrong is never made up for by its neighbour.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from streams.formats.cells import cells_of
from streams.formats.lists.names import EXTENSION, NUMBER, Names, stem_of
from streams.formats.names import SPLITS, usual_split

_SAMPLE = 50
_FIELD = re.compile(r"""[^\s,;|"'\[\]]+""")
_SEPARATOR = re.compile(r"""[\s,;|"'\[]""")
_FILE = re.compile(rf"{EXTENSION}(?=[\s,;|]|$)")
# The usual line, which needs no look at the names: one word, and after a file perhaps its class.
_PLAIN = re.compile(
    r"""([^\s,;|"'\[]+)(?:(?:(?<=\.\w{2})|(?<=\.\w{3})|(?<=\.\w{4}))[ \t,;|](\d+))?"""
)
_QUOTED = re.compile(r'"[^"]*"')
# A blank line or a comment. A spreadsheet's #N/A or #REF! stands where a row was meant to be.
_NOTHING = re.compile(r"""[\s,;|"'\[\]]*$|[\t"]*(#(?!N/A|[A-Z/0]+[!?])|sep=.$)""")
_WORDS = re.compile(r"(?!(nan?|inf(inity)?|null|none)$)[^\W\d]{2}", re.IGNORECASE)
# How a desktop names the copy of a file.
_COPY = re.compile(r"\(|- |copy[\d ]*$", re.IGNORECASE)
_FURTHER_WORD = re.compile(r" +[^\W\d][\w'-]*\.?(?![^\s,])")
_ID = re.compile(r"\S*[\d/]\S*")
_HEADINGS = {
    "label": "label class target category mask annotation split fold score y",
    "name": "name file filename fname filepath path image img barcode cell case patient subject "
    "speaker sample scan slide stem key uid group id x",
    "row": "row index indice idx position",
}
_MEANING = {word: meaning for meaning, words in _HEADINGS.items() for word in words.split()}
# What may stand beside those in a heading, and says nothing by itself.
_QUALIFIER = re.compile(r"(un)?labell?ed|train(ing)?|val(id)?|test|list|of|no|nr|num(ber)?|code")
_HEADING_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")


@dataclass(frozen=True)
class Entries:
    """The `texts` that stand for rows, each from the line or entry at its place in `places`.

    Attributes:
        meaning: What the heading calls them: "row", "name", or nothing.
        only_names: Whether numbers among them cannot be row numbers.
        shortened: Lines that may be whole names, each with the start that was taken for one.
        key: The heading of their column, if a separator parts it from other headings.
    """

    places: list[int]
    texts: list[str]
    meaning: str = ""
    only_names: bool = False
    shortened: Sequence[tuple[str, str]] = ()
    key: str | None = None


@dataclass(frozen=True)
class Lines:
    """Reads lists of the rows that `index` names.

    Attributes:
        asked: Whether the user gave the names, so that numbers are names too.
        numbers_first: Whether words above numbers are a heading, even if they name a row.
        source: The source that holds the names, which a heading may repeat.
        is_class: Tells whether some text is one of the dataset's classes.
    """

    index: Names
    asked: bool
    numbers_first: bool
    source: str
    is_class: Callable[[str], bool]

    def of_file(self, text: str, where: str) -> Entries:
        """Read the text of the file `where`."""
        stripped = enumerate((line.strip(" \xa0") for line in text.splitlines()), 1)
        lines = {number: line for number, line in stripped if not self._is_nothing(line)}
        end = self._heading_end(lines)
        heading = self._cells(lines[end]) if end else []
        places = [number for number in lines if number > end]
        body = [lines[number] for number in places]
        if not _delimiter(lines.get(end, "")) and "label" not in map(self._meaning, heading):
            heading = [" ".join(heading)] if heading else []  # Words, and no columns.
        if body and self._is_one_list(body, heading):
            fields = [(n, field) for n in places for field in _FIELD.findall(lines[n])]
            return Entries([n for n, _ in fields], [field for _, field in fields])
        entries = self._column(places, body, heading)
        if heading or not self.asked:
            # A further number may be the first one's thousands, or the row itself.
            unexplained = entries.only_names and not (self.asked or entries.meaning)
            explained = 0 if unexplained or not heading[1:] else len(heading)
            for place, line, entry in zip(places, body, entries.texts, strict=True):
                if entry != line and NUMBER.fullmatch(entry):
                    _check_numbers(self._cells(line), explained, f"{where}, line {place},", line)
        return entries if _delimiter(lines.get(end, "")) else replace(entries, key=None)

    def of_list(self, lines: list[str]) -> Entries:
        """Read entries that are in memory, and have no heading."""
        places = list(range(len(lines)))
        if not _SEPARATOR.search("".join(lines)):
            return Entries(places, lines)
        return self._column(places, lines, [])

    def _is_nothing(self, line: str) -> bool:
        """Whether `line` is blank or a comment. Where names hold a #, it may begin one."""
        if not _NOTHING.match(line):
            return False
        if not re.match(r'"?#.', line) or not self.index.mentions("#"):
            return True
        first = self._cells(line)[0]
        if self.index.exactly(first):
            return False
        is_like_a_name = first[1:2].isdigit() or (" " not in first and stem_of(first) != first)
        return not is_like_a_name or self.index.exactly(first[1:])

    def _heading_end(self, lines: dict[int, str]) -> int:
        """The last line of a title that a blank line ends, and of a heading after it."""
        end, last = 0, next(reversed(lines.values()), "")
        numbers = not self.asked and _are_numbers(_FIELD.findall(last))
        # Above names that are no files, only usual words can be told from a name that is wrong.
        unlike = numbers or bool(_FILE.search(last))
        for number, line in islice(lines.items(), min(max(len(lines) - 1, 0), _SAMPLE)):
            words = _FIELD.findall(line)
            if not (_WORDS.match(" ".join(words)) or words[0] == "x"):
                break
            cells = self._cells(line)
            if not (numbers and self.numbers_first) and any(map(self._is_entry, cells)):
                break
            title = number + 1 not in lines and (
                unlike or (len(words) > 2 and not self.index.mentions(" "))
            )
            usual = self._is_usual(line, cells) and not any(map(NUMBER.fullmatch, cells))
            first = unlike and number - 1 not in lines and not re.search(r"\d", line)
            if title or usual or first:
                end = number
        return end

    def _is_usual(self, line: str, cells: list[str]) -> bool:
        """Whether these are the usual words of a heading, as the entry `patient_xx` is not."""
        if len(cells) == 1 or (not _delimiter(line) and self.index.mentions(" ")):
            return self._only_heads(" ".join(cells))
        return any(
            self._only_heads(cell) or not self.index.mentions(re.split(r"[\W_]", cell)[0])
            for cell in cells
            if self._meaning(cell)
        )

    def _only_heads(self, cell: str) -> bool:
        words = [word.lower() for word in _HEADING_WORD.findall(cell)]
        usual = (len(w) > 1 and (self._meaning(w) or _QUALIFIER.fullmatch(w)) for w in words)
        if cell.lower() == self.source.lower() or len(cell) == 1:
            return bool(self._meaning(cell))
        # `sample_test` may well be one of `sample_a` and `sample_b`.
        is_another = (
            words[1:] and usual_split(words[-1]) in SPLITS and self.index.mentions(words[0])
        )
        return bool(self._meaning(cell)) and all(usual) and not is_another

    def _is_entry(self, cell: str) -> bool:
        if stem_of(cell) != cell and not self._only_heads(cell):
            return True
        return bool(cell) and self.index.mentions(cell) and self.index.find(cell) is not None

    def _meaning(self, heading: str) -> str:
        """What a cell of a heading says of its column: "label", "name", "row" or nothing."""
        if heading and heading.lower() == self.source.lower():
            return "name"
        words = _HEADING_WORD.findall(heading)
        found = {_MEANING.get(w, _MEANING.get(w.removesuffix("s"))) for w in map(str.lower, words)}
        numbered = any(map(str.isdigit, words))
        return next(
            (kind for kind in ("label", "row", "name") if kind in found and not numbered), ""
        )

    def _is_one_list(self, body: list[str], heading: list[str]) -> bool:
        """Whether every field is an entry, as in `3, 17, 0`."""
        bracketed = body[0].startswith("[")
        if len(body) > 1 and not bracketed:
            return False
        fields = [field for line in body for field in _FIELD.findall(line)]
        labeled = "label" in map(self._meaning, heading)
        if _filled(heading) > 1 and (labeled or len(fields) <= len(heading)):
            return False
        if _are_numbers(fields):
            return not self.asked or len(fields) > 2 or bracketed
        forms = {(field.rpartition("/")[0], field[len(stem_of(field)) :]) for field in fields}
        listing = len(fields) > 2 or (len(forms) == 1 and "," in body[0])
        return listing and not self.index.exactly(body[0]) and all(map(self.index.exactly, fields))

    def _column(self, places: list[int], body: list[str], heading: list[str]) -> Entries:
        sample = [self._cells(line) for line in body[:_SAMPLE]]
        width = max(map(len, sample), default=1)
        columns = [[_at(cells, n) for cells in sample] for n in range(width)]
        titles = [_at(heading, n) for n in range(width)]
        meanings = [self._meaning(title) for title in titles]

        def rank(n: int) -> tuple[bool, ...]:
            numeric = _are_numbers(filter(None, columns[n]))
            return (
                not any(columns[n]) or meanings[n] == "label",
                not (self.source and titles[n].lower() == self.source.lower()),
                numeric or meanings[n] == "label" or not self._look_like_names(columns[n]),
                not (meanings[n] == "name" and (self.asked or not numeric)),
                meanings[n] != "row",
                meanings[n] != "name",
            )

        files_first = not heading and all(stem_of(cell) != cell for cell in columns[0])
        best = 0 if width == 1 or files_first else min(range(width), key=rank)
        texts = [_at(self._cells(line), best) for line in body]
        if not self.index.names:  # Anything but a number is refused, and shown whole.
            pairs = zip(texts, body, strict=True)
            texts = [text if NUMBER.fullmatch(text) else line for text, line in pairs]
        # Beside other cells, a number may merely count the lines, unless a heading says otherwise.
        others = [n for n in range(width) if n != best and any(columns[n])]
        meaning = meanings[best].replace("label", "")
        frame = heading and not titles[best] and all(meanings[n] == "label" for n in others)
        rows = meaning == "row" or frame or (meaning and not self.index.names)
        shortened = [] if best else self._uncut(texts, body, len(heading))
        key = titles[best] if _filled(heading) > 1 else None
        return Entries(places, texts, meaning, bool(others) and not rows, shortened, key)

    def _uncut(self, texts: list[str], body: list[str], width: int) -> list[tuple[str, str]]:
        """Put back in `texts` the lines that were cut within a name, as `Anna Li` after `Anna`.

        Where every line goes on with a word, that may be a column, and a heading of that `width`
        settles it. Return the lines that are still in doubt.
        """
        rests = list(map(str.removeprefix, body, texts))
        cut = [n for n, rest in enumerate(rests) if _FURTHER_WORD.match(rest)]
        is_column = len(cut) == len(body)
        doubts = [
            n
            for n in cut
            if stem_of(texts[n]) == texts[n]
            and not len(rests[n].split()) < width
            and not (_ID.fullmatch(texts[n]) and (is_column or not self.index.mentions(" ")))
            and not self.is_class(rests[n].strip())
            and not self.is_class(rests[n].split()[0])
        ]
        if is_column and body[1:] and not width and not self.index.mentions(" "):
            return [(body[n], texts[n]) for n in doubts]
        for n in doubts:
            texts[n] = body[n]
        return []

    def _look_like_names(self, cells: list[str]) -> bool:
        """Whether these are files, or mostly rows of their own, as classes would not be."""
        if any(stem_of(cell) != cell for cell in cells):
            return True
        return 2 * len({cell for cell in cells if self.index.find(cell) is not None}) >= len(cells)

    def _cells(self, line: str) -> list[str]:
        """Cut a line into cells, but never within a name, which may hold spaces and commas."""
        if plain := _PLAIN.fullmatch(line):
            return [cell for cell in plain.groups() if cell]
        ends = [found.end() for found in _FILE.finditer(line)]
        end = next((end for end in ends[::-1] if self.index.exactly(line[:end])), 0)
        if not end and ends and not re.search(r"""[\t,;|"]|^'""", line[: ends[0]]):
            first, *rest = line[: ends[0]].split()
            # Before a file may come its number, or the name of the row whose mask it is.
            mask = rest and ("/" in rest[0] or re.search(rf"{re.escape(first)}[\W_]", rest[-1]))
            apart = (rest and first.isdigit()) or (mask and self.index.find(first) is not None)
            end = len(first) if apart and line.startswith(first) else ends[0]
        if end:
            return [line[:end], *(self._cells(line[end + 1 :].strip()) if line[end + 1 :] else ())]
        separator = _SEPARATOR.search(line)
        if (
            not ends
            and separator
            and self.index.mentions(separator[0])
            and self.index.exactly(line)
        ):
            return [line]
        delimiter = _delimiter(line)
        if not delimiter and '"' not in line:
            return self._words(line)
        first, space, _ = line.partition(" ")
        if (
            space
            and delimiter != "\t"
            and not self.index.mentions(" ")
            and (_ID.fullmatch(first) or not _FURTHER_WORD.match(line[len(first) :]))
            and self.index.exactly(first)
        ):
            return self._words(line)  # What follows a name, such as a transcript, may have commas.
        return [cell.strip().strip("'") for cell in cells_of(line, delimiter or " ")]

    def _words(self, line: str) -> list[str]:
        """The longest start that is a name, and each word after it. `cat (3)` is never `cat`."""
        words = [word.strip("'") for word in line.split()]
        for count in range(min(len(words), 8), 0, -1):
            start = " ".join(words[:count])
            named = self.index.mentions(" ") and (
                self.index.exactly(start) or self.index.has_sibling(start)
            )
            if count == 1 or named or _COPY.match(" ".join(words[count - 1 :])):
                return [start, *words[count:]]
        return [line]


def _at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _filled(cells: list[str]) -> int:
    """How many cells there are, up to the last that isn't empty."""
    return max((n for n, cell in enumerate(cells, 1) if cell), default=0)


def _delimiter(line: str) -> str | None:
    bare = _QUOTED.sub("", line)
    return next((delimiter for delimiter in "\t;,|" if delimiter in bare), None)


def _are_numbers(texts: Iterable[str]) -> bool:
    return all(map(NUMBER.fullmatch, texts))


def _check_numbers(cells: list[str], explained: int, where: str, line: str) -> None:
    """Refuse a number beyond the `explained` columns, or if there are none, a second one."""
    if sum(bool(NUMBER.fullmatch(cell)) for cell in cells[explained:]) > (not explained):
        raise ValueError(
            f"{where} is {line[:60]!r}: which of its numbers is the row? Put one row number on "
            "each line, with no separator of thousands, or head its column 'row'."
        )
