import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streams
from streams.builders import convert
from streams.formats import blocks
from streams.formats.csv.numerals import Numerals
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


@pytest.mark.parametrize(
    ("labels", "stored", "names"),
    [
        (["7", "", "10", "7.0"], [7, -1, 10, 7], []),
        (["1", "", "-1"], [1, -1, 0], ["-1", "1"]),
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


@pytest.mark.parametrize(
    "text", ["x,kind\n1.125,a\n", "x;kind\n1,125;a\n", "x;kind\n1.125;a\n.5;a"]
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
