import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streams
from streams.builders import convert
from streams.cli import in_flags
from streams.errors import NeedsOption
from streams.formats import blocks
from streams.formats.csv.numerals import Numerals
from streams.formats.csv.store import CSVStore
from streams.formats.text import read_lines, read_text
from tests.builders.helpers import class_names, everything, peak_bytes

CLEAN = "length,weight,kind\n5.5,1250,None\n-0.125,12500.5,Bär\n7,3,\n1e-2,0,NA\n"
FEATURES = np.float32([[5.5, 1250], [-0.125, 12500.5], [7, 3], [0.01, 0]])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "grouped by points": GERMAN.replace("1250;", "1.250;").replace("12500", "12.500"),
    "grouped by spaces": GERMAN.replace("12500", "12\N{NARROW NO-BREAK SPACE}500"),
    "grouped by commas": CLEAN.replace("1250,", '"1,250",').replace("12500.5", '"12,500.5"'),
    "minus sign": CLEAN.replace("-0", "\N{MINUS SIGN}0"),
    "brackets": CLEAN.replace("-0.125", "(0.125)"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "byte-order mark and quotes": CLEAN.replace("length", '"a, b"').encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": GERMAN.encode("cp1252"),
    "decomposed": CLEAN.replace("ä", "a\N{COMBINING DIAERESIS}"),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "titles": 'sep=;\nkind;;\nThe "kind, by weight;;\n;;\n' + GERMAN,
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "capitals": CLEAN.replace("kind", "Kind"),
    "header on two lines": CLEAN.replace("length", '"length\n(cm)"'),
    "header again": CLEAN.replace("7,3", "length,weight,kind\n7,3"),
}


@pytest.fixture
def converted(tmp_path):
    def converted(text, target="kind", **options):
        (tmp_path / "in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return convert(tmp_path / "in.csv", tmp_path / "out.hdf5", target=target, **options)

    return converted


def labeled(*labels):
    return "x,kind\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_spreadsheets_save_it_gives_the_dataset_of_a_clean_one(converted, saved):
    path = converted(SAVED[saved])
    np.testing.assert_array_equal(everything(path)["features"], FEATURES, strict=True)
    assert everything(path)["targets"].tolist() == [[2], [0], [-1], [1]]
    assert class_names(path) == ["Bär", "NA", "None"]


def test_only_rows_with_an_empty_cell_are_never_labeled(converted):
    data = streams.semi_supervised(converted(CLEAN), labeled=None, batch_size=2)
    assert (data.selection.labeled.tolist(), len(data.selection.pool)) == ([0, 1, 3], 4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("labels", "stored", "names"),
    [
        (["7", "", "10", "7.0"], [7, -1, 10, 7], []),
        (["1", "", "-1"], [1, -1, 0], ["-1", "1"]),
        (["-12", "-1", "0", "4", "35", "180"], [-12, -1, 0, 4, 35, 180], []),
        (["-12", "", "4"], [-12, np.nan, 4], []),
        (["-2", "2"], [-2, 2], []),
        (["0.5", "", "-1"], [0.5, np.nan, -1], []),
        (["TRUE", "FALSE"], [1, 0], ["FALSE", "TRUE"]),
        (["=1+1", "<b>"], [1, 0], ["<b>", "=1+1"]),
    ],
)
def test_targets_are_whole_numbers_measurements_or_named_codes(converted, labels, stored, names):
    path = converted(labeled(*labels))
    np.testing.assert_array_equal(everything(path)["targets"][:, 0], stored)
    assert class_names(path) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (labeled(0, 1, -1), "label -1, which counts as a class"),
        (labeled(0, 1, "?"), r"line 4, column 2 \('kind'\): '\?' counts as a class"),
        (labeled("cat", "Cat."), "'cat', 'Cat.', which count as different"),
        (labeled(1, 2, 3, -1), "label -1, which counts as a class"),
        (labeled(0, 1, "NA", "?"), "'NA' counts as a class"),
        (labeled("$3.50", "$4", ""), r"line 2, .* such as '\$3.50' count as classes"),
        (labeled("-3 €", "4 €"), "such as '-3 €' count as classes"),
        (labeled("USD 3", "USD 4"), "such as 'USD 3' count as classes"),
        (labeled("12%", "7%", "n/a"), "such as '12%' count as classes"),
        (labeled("3.5 kg", "4.1 kg"), "such as '3.5 kg' count as classes"),
        (labeled("12 kg", "15 kg", "40 kg"), "such as '12 kg' count as classes"),
        ("x;kind\n12,000;a\n", r"'12,000' is read as 12\.0, .*--decimal"),
        ("x;kind\n1;12,000\n", r"'12,000' is read as 12\.0, .*--decimal"),
        (labeled("кошка", "собака").encode("cp1251"), "garbled.*--encoding"),
        (labeled("", ""), "can only be a pool"),
        ("x,kind\n1700000001,a\n", "line 2, column 1 .* rounds '1700000001' to 1700000000"),
    ],
)
def test_what_may_be_a_mistake_is_warned_of(converted, text, message):
    with pytest.warns(UserWarning, match=message):
        converted(text)


def test_row_numbers_and_dropped_columns_are_not_features(converted):
    with pytest.warns(UserWarning, match="first column .* left out"):
        path = converted(",name,kind,x,ok\n0,Ann,a,5,TRUE\n1,Bo,b,nan,false\n", drop=["name"])
    np.testing.assert_array_equal(everything(path)["features"], [[5, 1], [np.nan, 0]])
    with h5py.File(path) as file:
        assert file["feature_names"].asstr()[...].tolist() == ["x", "ok"]


@pytest.mark.parametrize(
    ("text", "as_decimal"),
    [
        ('x,kind\n"1,125",a\n', ","),
        ("x;kind\n1.125;a\n", "."),
        ("x\tkind\n1.125\ta\n2,5\ta\n", "."),
    ],
)
def test_a_number_with_two_readings_is_refused_until_the_mark_is_given(converted, text, as_decimal):
    with pytest.raises(ValueError, match=r"line 2, column 1 .* could be 1\.125 or 1125.*--decimal"):
        converted(text)
    for mark in ".,":
        value = everything(converted(text, decimal=mark))["features"][0, 0]
        assert value == (1.125 if mark == as_decimal else 1125)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["x,kind\n1.125,a\n", "x;kind\n1,125;a\n0,5;a", "x;kind\n1.125;a\n.5;a"]
)
def test_the_separator_or_a_later_cell_settles_a_number(converted, text):
    assert everything(converted(text))["features"][0, 0] == 1.125


@given(
    thousandths=st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=6),
    marks=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'")]),
    digits=st.sampled_from([0, 1, 3]),
)
def test_numbers_in_one_convention_are_read_right_or_refused(thousandths, marks, digits):
    values = [round(number / 1000, digits) for number in thousandths]
    table = {ord("."): marks[0], ord(","): marks[1]}
    cells = [f"{value:,.{digits}f}".translate(table) for value in values]
    numerals = Numerals(";" if marks[0] == "," else ",")
    assert [numerals.observe([cell]) for cell in cells] == [None] * len(cells)
    for cell, value in zip(cells, values, strict=True):
        try:
            assert (numerals.values([cell]) or [numerals.value(cell)]) == [value]
        except ValueError:
            assert digits == 0
            assert 1000 <= abs(value) < 10**6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Title\n\nx,y,kind\n1,2,a\n\n3,n/a,b\n",
            r"line 6, column 2 \('y'\): 'n/a' is not a number",
        ),
        ("x,y,kind\n1,,a\n", r"line 2, column 2 \('y'\): the cell is empty"),
        ("x,kind\n1_0,a\n", "'1_0' is not a number"),
        ("x,kind\n10 20 300,a\n", r"line 2, column 1 \('x'\): '10 20 300' is not a number"),
        ("x,kind\n10.20.300,a\n", "'10.20.300' is not a number"),
        ("x;kind\n1,234,56,789;a\n", "'1,234,56,789' is not a number"),
        ("x,kind\ninf,a\n", "'inf' is not a number"),
        ("x,kind\n1e39,a\n", "line 2, column 1 .* too large"),
        ("x,kind\n1,a\n2,5,b\n", "line 3, has 3 cells .* the header has 2"),
        ("x,y,kind\n1,2,a\n3,4", "line 3, has 2 cells"),
        ("x,kind,\n1,a,note\n", "line 2, column 3: 'note' is in a column without a name"),
        ('x,kind\n1,"a\n2,b\n3,c"\n4,d\n', "from line 2 .*Close the quote"),
        ('kind,x\na,1\nb,"2\n', "from line 3 .*Close the quote"),
        (labeled(0.5, 1.5, "n/a"), "line 4, column 2 .*'n/a' is not a number"),
        ("x,kind,kind\n1,a,b\n", "2 columns named 'kind'"),
        ("x,class\n1,a\n", "no header with 'kind'.* seem to be 'x', 'class'"),
        ("x,kind\n", "no rows"),
        ("", "It is empty"),
        ("x,kind\n1,a\0\n", "line 2, has a NUL"),
        (b"PK\x03\x04\x81\x8d\x00", "not a text file"),
    ],
)
def test_a_bad_file_is_named_by_line_and_column_and_writes_nothing(
    converted, tmp_path, text, message
):
    with pytest.raises(ValueError, match=message):
        converted(text)
    assert not (tmp_path / "out.hdf5").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("padding", range(4))
def test_the_sample_of_the_text_may_end_anywhere(converted, monkeypatch, encoding, padding):
    monkeypatch.setattr("streams.formats.text._SAMPLE_BYTES", 32)
    text = labeled(" " * padding + "€é€", *["€é€", "a"] * 9)
    assert class_names(converted(text.encode(encoding))) == ["a", "€é€"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("sign", "€Ü±é½")
def test_a_lone_sign_is_read_as_it_was_written(converted, encoding, sign):
    assert class_names(converted(labeled("a", sign).encode(encoding))) == ["a", sign]


def test_cp1252_that_shows_only_after_the_sample_is_read(converted, monkeypatch):
    monkeypatch.setattr("streams.formats.text._SAMPLE_BYTES", 32)
    assert class_names(converted(labeled(*"a" * 20, "é", "a").encode("cp1252"))) == ["a", "é"]


def test_memory_does_not_grow_with_the_rows(converted, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("streams.formats.text._SAMPLE_BYTES", 1 << 10)
    small, large = (labeled(*"ab" * pairs).encode() for pairs in (300, 1500))
    converted(small)
    assert peak_bytes(lambda: converted(large)) < 1.5 * peak_bytes(lambda: converted(small))


def test_the_features_carry_the_names_of_their_columns(tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    spec = CSVStore([tmp_path / "in.csv"], target="kind").dataset("train").spec
    assert spec["features"].columns == ("length", "weight")


@pytest.mark.parametrize(
    ("cell", "value"),
    [("10 200 300", 10200300), ("12,34,567.5", 1234567.5), ("(3)", -3), ("65-", -65)],
)
def test_the_forms_of_numbers_in_the_manual_are_read(converted, cell, value):
    assert everything(converted(f"x\tkind\n{cell}\ta\n"))["features"][0, 0] == value


@pytest.mark.filterwarnings("error")
def test_the_decimal_mark_settles_a_lone_comma(converted):
    for mark, value in [(",", 12), (".", 12_000)]:
        assert everything(converted("x;kind\n12,000;a\n", decimal=mark))["features"][0, 0] == value


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("5,1,2,0\n4,3,1,1\n6,2,2,1\n", "3"),
        ("3,1,2,0\n4,3,1,1\n", "3"),
        ("1,2,3,4\n4,3,1,1\n", "3"),
        ("5,1,2,0\n4,7,1,1\n", "3"),
        ("5,4,4\n0,1,2\n1,1,1\n", "2"),
        ("M,0.4,3,15\nF,0.5,2,7\n", "3"),
        ("NA,0.4,3,15\n1,0.5,2,7\n", "3"),
        ("5.1,3.5,setosa\n4.9,3,setosa\n", "setosa"),
        ("5.1,3.5,setosa\n7,3.2,versicolor\n", "versicolor"),
        ("x,y,z,kind\n1,3,2,a\n", "3"),
    ],
)
def test_a_row_of_data_is_never_taken_for_the_header(converted, text, target):
    with pytest.raises(NeedsOption) as refusal:
        converted(text, target)
    assert "--no-header, with which --target counts columns from 0" in in_flags(refusal.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0,1,2\n5,6,1\n", {"target": "2"}),
        ("0,1,kind\n5,6,1\n", {}),
        ("7157,672,kind\n5,6,1\n", {}),
        ("age,2020,2024\n5,6,1\n", {"target": "2024"}),
        ("land,2019,2020,2021\nPeru,5,6,1\n", {"target": "2021", "drop": "land"}),
        ("4,9,7\n5,6,1\n", {"target": "7", "header": True}),
    ],
)
def test_a_header_may_hold_numbers(converted, text, options):
    rows = everything(converted(text, **options))
    assert (rows["features"].tolist(), rows["targets"].tolist()) == ([[5, 6]], [[1]])


def test_a_row_that_equals_a_header_of_numbers_is_kept(converted):
    with pytest.warns(UserWarning, match="line 3, has the same numbers as the header"):
        path = converted("0,1,2\n5,6,1\n0,1,2\n", "2")
    assert everything(path)["targets"].tolist() == [[1], [2]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("separator", ",;\t|")
def test_without_a_header_columns_count_from_0(converted, separator):
    text = "\n7,a1,0.5,3\n0,1,2,3\n,b2,1.5,4\n".replace(",", separator)
    text = text if separator == "," else text.replace(".", ",")
    path = converted(text, 0, header=False, drop=[1])
    assert everything(path)["features"].tolist() == [[0.5, 3], [2, 3], [1.5, 4]]
    assert everything(path)["targets"].tolist() == [[7], [0], [-1]]
    assert streams.open_dataset(path).spec["features"].columns == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n", "no column '2'.* from 0 to 1"),
        ("1 2 3\n", "does not start with a row of cells"),
        ("x,y,kind\n1,2,a\n", r"column 0 \(counting from 0\).*leave out --no-header"),
        ("1,2,a\n1,2\n", "line 2, has 2 cells .* the first row has 3"),
    ],
)
def test_a_bad_file_without_a_header_is_refused(converted, text, message):
    with pytest.raises(ValueError, match=message):
        converted(text, 2, header=False)


@pytest.mark.parametrize(
    "rest",
    ["Total,9,", "Grand total:,9,a", "Average,9,", "z,9,TOTAL", "Subtotal,9,\nz,1,a", ",16,"],
)
def test_a_row_of_totals_is_warned_of(converted, rest):
    text = "id,x,kind\np,1,a\nq,2,b\nr,3,a\ns,4,b\nt,6,\n" + rest
    with pytest.warns(UserWarning, match="line 7.* If it is a total, remove that row") as heard:
        converted(text, drop="id")
    assert len(heard) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "labels",
    [
        ["total", "partial", "total"],
        ["good", "poor", "average"],
        ["a", "b", "a", ""],
        ["<=50K", ">50K"],
        ["1st", "2nd", "3rd"],
        ["5 mg", "10 mg", "20 mg"] * 2,
        ["A01.1", "B20.3", "10-20"],
        ["Ærø", "été", "Größe"],
    ],
)
def test_classes_that_resemble_a_mistake_get_no_warning(converted, labels):
    converted(labeled(*labels))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["cp1251", "Windows-1251", "koi8-r", "utf-16-le", "utf-8"])
def test_any_encoding_can_be_named(converted, encoding):
    text = labeled("кошка", "пёс").encode(encoding)
    assert class_names(converted(text, encoding=encoding)) == ["кошка", "пёс"]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "not a text file in utf-8"), ("cyrilic", "not an encoding"), ("hex", "not an enc")],
)
def test_a_wrong_encoding_is_refused(converted, encoding, message):
    with pytest.raises(NeedsOption, match=message):
        converted(labeled("кошка").encode("cp1251"), encoding=encoding)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(text.encode())
    assert read_text(path, "text") == "".join(read_lines(path)) == text
