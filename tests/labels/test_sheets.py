"""Asking people for labels, and reading their answers as spreadsheets save them."""

import base64
import csv
import datetime
import io
import shutil
import subprocess
import wave
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import streams
from streams import LabelBook
from streams.datasets.wrappers import Described
from streams.formats.answers import read_answers, write_sheet
from tests.labels.books import ANIMALS

RISKY = ["007", "1e5", "1-2", "3/4", "1.50", "12:30", "5%", "1234567890123456789", "MARCH1", "TRUE"]
RISKY += ["=cmd|' /C calc'!A0", "+1", "-x", "@SUM(A1)", "#N/A", "'007", "NA", "(5)", "2 Jan 2020"]
RISKY += ["Total", "12.0", "1,500"]
PLAIN = ["17", "001.jpg", "cat/a b.png", "'tis", "May", "a,b", 'say "a"', "x;=1+1", "é猫", "AAAC-1"]
ANSWERS = {"a.jpg": "cat", "c.jpg": "chèvre"}


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return LabelBook("labels.sqlite")


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def saved(content, name="answers.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def workbook(*sheets):
    made = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = made.create_sheet() if number else made.active
        for row in rows:
            sheet.append(row)
    made.save("answers.xlsx")
    return "answers.xlsx"


def test_only_names_that_a_spreadsheet_would_alter_get_an_apostrophe(book):
    book.ask([*RISKY, *PLAIN, "17"], "ask.csv")
    expected = [*(f"'{name}" for name in RISKY), *PLAIN]
    assert rows_of("ask.csv") == [["name", "label"], *([name, ""] for name in expected)]
    pandas.read_csv("ask.csv").assign(label="cat").to_csv("answers.csv")
    book.add("answers.csv")
    assert book.labels().keys() == {*RISKY, *PLAIN}


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
@pytest.mark.frameworks
@pytest.mark.parametrize("kind", ["xlsx", "ods", "xls", "csv"])
def test_names_survive_libreoffice(book, tmp_path, kind):
    labels = dict(zip([*RISKY, *PLAIN], ["=1+1", "007", "True", "cat"] * 9, strict=False))
    book.add(labels)
    book.export("sheet.csv")
    options = "44,34,76,1,,1033,false,true"  # In UTF-8, and with dates and the like detected.
    target = f"csv:Text - txt - csv (StarCalc):{options}" if kind == "csv" else kind
    profile = f"-env:UserInstallation={(tmp_path.parent / 'office').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        f"--infilter=CSV:{options}",
        "--convert-to",
        target,
    ]
    subprocess.run([*command, "--outdir", "saved", "sheet.csv"], check=True, capture_output=True)
    other = LabelBook("other.sqlite")
    other.add(f"saved/sheet.{kind}")
    assert other.labels() == labels


@given(st.lists(st.text("'=\"a0 ,;\t-.eé", min_size=1).map(str.strip).filter(bool), max_size=4))
def test_any_name_comes_back(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    write_sheet(path, ["name", "label"], ([name, "cat"] for name in names))
    assert [line.name for line in read_answers(path, None, ())] == names
    assert not any(row[0].startswith(tuple("=+-@")) for row in rows_of(path))


@pytest.mark.parametrize(
    "content",
    [
        "name,label\na.jpg,cat\nb.jpg,\nc.jpg,chèvre",
        "name;label\r\na.jpg;cat\r\nb.jpg;\r\nc.jpg;chèvre\r\n;\r\n".encode("cp1252"),
        "name\tlabel\r\na.jpg\tcat\r\nb.jpg\r\nc.jpg\tchèvre\r\n".encode("utf-16"),
        "\ufeffname,label\ra.jpg,cat\rb.jpg\rc.jpg,che\N{COMBINING GRAVE ACCENT}vre\r",
        'sep=;\nRound 3;\n\n"Label ";note;"Name"\n cat ;"so, so";a.jpg\n ;;b.jpg\nchèvre;;c.jpg\n',
        "name,label,,\na.jpg,cat,,sure\nname,label,,\na.jpg,cat,,\nc.jpg,chèvre,,\n",
        "filename,class\na.jpg,cat\nc.jpg,chèvre\n",
        "name,label;\na.jpg,;cat\nb.jpg,;\nc.jpg,;chèvre\n",
        '"name,label"\n"a.jpg,cat"\n"b.jpg,"\n"c.jpg,chèvre"\n',
    ],
)
def test_answers_are_read_in_the_forms_that_spreadsheets_save(book, content):
    book.add(saved(content))
    assert book.labels() == ANSWERS


def test_answers_are_read_from_every_sheet_of_a_workbook_that_has_some(book):
    first = [["Round 3"], [], [None, "name", "label"], [None, "a.jpg", "cat"], [None, "b.jpg"]]
    book.add(workbook([["How to label"]], first, [["label", "name"], ["chèvre", "c.jpg"]]))
    assert book.labels() == ANSWERS


def test_classes_that_a_spreadsheet_has_respelled_are_known(book):
    book = LabelBook(book.path, classes=["07", "3", "True"])
    book.add(saved("name,label\na,7\nb,3.0\nc,TRUE\n"))
    book.add(workbook([["name", "label"], [17, 3], ["'007", True]]))
    assert book.labels() == {"a": "07", "b": "3", "c": "True", "17": "3", "007": "True"}


def test_whole_numbers_that_pandas_saves_as_floats_are_classes(book):
    book.add(saved("name,label\na,7.0\nb,\nc,3.0\n"))
    assert book.classes == ("7", "3")


@pytest.mark.parametrize(
    "content", ["name;label\na;1,5\nb;-1.200,25\n", 'name,label\na,1.5\nb,"-1,200.25"\n']
)
def test_numbers_may_have_either_decimal_mark(book, content):
    with pytest.raises(
        ValueError, match="line 4, has the label 'tall', and the book holds numbers"
    ):
        book.add(saved(f"{content}c{content[4]}tall\n"))
    book.add(saved(content))
    assert book.labels() == {"a": 1.5, "b": -1200.25}
    with pytest.raises(ValueError, match=r"line 2, has '1,234', which could be 1\.234 or 1234"):
        book.add(saved('name,label\na,"1,234"\n'))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,label\na,cat\n\nb,dog\na,dog\n", "line 5, labels 'a' as 'dog', but line 2 as 'cat'"),
        ("name,label\na,dog\nb,CAT\n", "line 3, has the class 'CAT', which differs only in case"),
        ("name,label\na,sea lion\nb,sealion\n", "line 3, .* from 'sea lion' in line 2"),
        ("name,label\na,dog\nb,?\n", r"line 3, has the label '\?', which looks like no answer"),
        ("name,label\na,dog\n,dog\n", "line 3, has the label 'dog' and no name"),
        ("name,label\na,dog\nb,dog,cat\n", "line 3, has 3 cells.* header has 2"),
        ('name,label\na,"dog\nb,dog\n', "from line 2"),
        ('name,label\na,"sea lion\nb,dog"\n', "line 2"),
        ("name,label,label\na,dog,cat\n", "2 columns named 'label'"),
        ("name,label,\na,,dog\nb,,cat\n", "line 2, has no label, but 'dog' beside it"),
        ("a,dog\nb,cat\n", "no header with the columns 'name' and 'label'.* 'a,dog'"),
        ("name,label\na,dog\nb,cat.\n", r"line 3, has the class 'cat\.'"),
        ("name,label\n12.0,dog\n", "line 2, .* a number that the spreadsheet has formatted"),
        ("name;label\n1.500;dog\n", "line 2, .* a number that the spreadsheet has formatted"),
        ("name,label\n1.23457E+11,dog\n", "line 2, .* a number that the spreadsheet has formatted"),
        ("name,label\nTotal,12\n", "line 2, .* looks like a total"),
        ("", "It is empty"),
        (b"PK\3\4 cut off", "cannot be read"),
    ],
)
def test_a_doubtful_line_is_refused_and_nothing_is_added(book, content, message):
    book.add(["z"], ["cat"])
    with pytest.raises(ValueError, match=rf"answers\.csv.*{message}"):
        book.add(saved(content))
    assert (book.version, book.classes) == (1, ("cat",))


def test_a_cell_that_became_a_date_is_refused(book):
    with pytest.raises(ValueError, match="line 3, has 2026-01-02, which the spreadsheet has taken"):
        book.add(workbook([["name", "label"], ["a", "cat"], [datetime.date(2026, 1, 2), "cat"]]))


def test_a_sheet_is_replaced_only_once_the_book_has_its_answers(book):
    book.ask(["a"], "ask.csv")
    book.ask(["b"], "ask.csv")
    saved("name,label\nb,cat\n", "ask.csv")
    for write in (lambda: book.ask(["c"], "ask.csv"), lambda: book.export("ask.csv")):
        with pytest.raises(FileExistsError, match="1 answer that the book doesn't"):
            write()
    book.add("ask.csv")
    book.ask(["c"], "ask.csv")
    assert rows_of("ask.csv")[1:] == [["c", ""]]
    with pytest.raises(FileExistsError, match="may hold answers"):
        book.ask(["c"], saved("age,mass\n1,2\n"))
    with pytest.raises(ValueError, match=r"End it in \.csv"):
        book.ask(["c"], "ask.xlsx")


def test_any_version_is_exported_with_its_labels_or_its_guesses(book):
    book.add({"a": "cat", "007": "=dog"})
    book.guess(["b", "c"], [[0.9, 0.1], [0.5, 0.5]], classes=["cat", "=dog"])
    book.guess(["b", "c"], [[0.2, 0.8], [0, 0]], classes=["cat", "=dog"])
    book.remove(["a"])
    book.export("out.csv", 1)
    assert rows_of("out.csv") == [["name", "label"], ["'007", "'=dog"], ["a", "cat"]]
    for _ in range(2):
        book.export("out.csv", guesses=True)
    assert rows_of("out.csv") == [
        ["name", "guess", "p(cat)", "p(=dog)"],
        ["b", "'=dog", "0.2", "0.8"],
    ]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.media = set(), [], []
        with open(path, encoding="utf-8") as file:
            self.feed(file.read())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            self.media.append(io.BytesIO(base64.b64decode(source.partition(",")[2])))

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_shows_each_image_beside_its_name_and_keeps_text_as_text(book):
    ids = ["<script>alert(1)</script>", "b&amp;", "c"]
    colours = np.uint8([[200, 0, 0], [0, 200, 0], [0, 0, 200]])
    arrays = {
        "features": np.tile(colours[..., None, None], (5, 7)),
        "id": ids,
        "targets": ["secret"] * 3,
    }
    LabelBook(book.path, classes=["<i>"])
    book.ask([ids[1], ids[0]], "ask.csv", show=streams.open_dataset(arrays, names="id"))
    page = Page("ask.html")
    assert [text for text in page.texts if text in ids] == [ids[1], ids[0]]
    images = list(map(Image.open, page.media))
    assert [(one.size, one.getpixel((0, 0))) for one in images] == [
        ((7, 5), (0, 200, 0)),
        ((7, 5), (200, 0, 0)),
    ]
    assert page.tags.isdisjoint(["script", "i"])
    assert "secret" not in page.texts


def test_the_page_shows_text_tables_and_sounds_too(book):
    book.ask([1], "text.csv", show={"features": ["a", "<b>so</b> good"]})
    assert "<b>so</b> good" in Page("text.html").texts
    LabelBook("table").ask(
        [0], "table.csv", show={"features": pandas.DataFrame({"age": [3], "mass": [4.5]})}
    )
    assert "age = 3, mass = 4.5" in Page("table.html").texts
    sounds = streams.ArrayDataset({"features": np.full((1, 2, 80), 0.5, np.float32)})
    LabelBook("sound").ask([0], "sound.csv", show=Described(sounds, {"features": {"rate": 8000}}))
    with wave.open(Page("sound.html").media[0]) as sound:
        assert (sound.getframerate(), sound.getnframes()) == (8000, 80)


def test_a_name_that_show_lacks_is_refused_before_anything_is_written(book, tmp_path):
    with pytest.raises(ValueError, match="show= has no row named '5'"):
        book.ask([0, 5], "ask.csv", show={"features": ANIMALS})
    with pytest.raises(ValueError, match="at most 10,000 rows"):
        book.ask(range(10_001), "ask.csv", show={"features": ANIMALS})
    assert not list(tmp_path.glob("ask*"))
