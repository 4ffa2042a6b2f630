import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streams
from streams import transforms as T
from streams.errors import NeedsOption
from streams.formats import blocks
from tests.builders.helpers import peak_bytes
from tests.formats.test_csv import FEATURES, SAVED

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


@pytest.fixture
def opened(tmp_path):
    def opened(*texts, name="in.csv", **options):
        paths = [tmp_path / f"{n}{name}" for n in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return streams.open_dataset(paths if paths[1:] else paths[0], **options)

    return opened


def rows_of(dataset):
    return {source: rows.tolist() for source, rows in dataset.read(range(len(dataset))).items()}


def column(*cells):
    return "n,v\n" + "".join(f"{n % 2},{cell}\n" for n, cell in enumerate(cells))


def people(count=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": pd.array(rng.integers(18, 90, count), "Int64"),
            "height": rng.normal(170, 10, count),
            "smoker": rng.random(count) < 0.5,
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, count), "D"),
            "city": rng.choice(["Oslo", "Köln, Altstadt", 'the "Hague"'], count),
            "label": rng.choice(["ill", "well"], count),
        }
    )
    for name in frame.columns.drop("smoker"):
        frame[name] = frame[name].mask(rng.random(count) < 0.2)
    return frame


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.csv", {}),
        ("a.csv", {"index": False, "quoting": 1}),
        ("a.csv", {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"}),
        ("a.tsv", {"sep": "\t", "encoding": "utf-16"}),
        ("a.csv.gz", {}),
        ("a.txt", {"sep": "|", "index": False}),
    ],
)
@pytest.mark.parametrize("size", [1500, 1 << 22])
def test_a_frames_file_opens_as_the_frame_does(tmp_path, monkeypatch, name, options, size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    people().to_csv(tmp_path / name, **options)
    found, wanted = streams.open_dataset(tmp_path / name), streams.open_dataset(people())
    assert found.spec == wanted.spec and found.names is None
    np.testing.assert_equal(rows_of(found), rows_of(wanted))


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_spreadsheets_save_it_gives_the_rows_of_a_clean_one(opened, saved):
    dataset = opened(SAVED[saved], sources={"features": ..., "targets": "kind"}, missing=[])
    np.testing.assert_array_equal(dataset.whole("features"), FEATURES, strict=True)
    assert dataset.whole("targets").tolist() == ["None", "Bär", "", "NA"]


@pytest.mark.parametrize(
    ("cells", "values", "dtype"),
    [
        (["9007199254740993", " -4"], [9007199254740993, -4], "int64"),
        (["1", "", "NA", "?", "-", "null", "nan", "#N/A"], [1, *[NAN] * 7], "float64"),
        (["1.5", "inf", "-Inf", "1e3", "007"], [1.5, np.inf, -np.inf, 1000, 7], "float64"),
        (["TRUE", "false"], [True, False], "bool"),
        (["True", "", "False"], [1, NAN, 0], "float64"),
        (["007", "12", "NA"], ["007", "12", "NA"], "O"),
        (["1" * 20, "2"], ["1" * 20, "2"], "O"),
        (["1_0", "2"], ["1_0", "2"], "O"),
        (["none", "unknown"], ["none", "unknown"], "O"),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"], "O"),
        (["2024-02-29", "", "2024/03/01"], ["2024-02-29", "NaT", "2024-03-01"], "M8[D]"),
        (
            ["2024-01-01 10:00", "2024-01-01T10:00:01.25+05:30", "2024-01-01T23:00:00-0200"],
            ["2024-01-01T10:00", "2024-01-01T04:30:01.25", "2024-01-02T01:00"],
            "M8[us]",
        ),
    ],
)
@pytest.mark.parametrize("size", [1, 1 << 22])
def test_a_column_gets_the_type_that_loses_nothing(opened, monkeypatch, cells, values, dtype, size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    found = opened(column(*cells), sources=["v"]).whole("v")
    np.testing.assert_array_equal(found, np.array(values, dtype), strict=True)


@pytest.mark.parametrize(
    ("cells", "options", "names", "codes"),
    [
        (["b", "NA", "?", "None", ""], {}, ("None", "b"), [1, -1, -1, 0, -1]),
        (["ZA", "NA", "DE"], {}, ("DE", "NA", "ZA"), [2, 1, 0]),
        (["b", "NA", "x"], {"missing": "x"}, ("NA", "b"), [1, 0, -1]),
        (["1", "2", "3+"], {}, ("1", "2", "3+"), [0, 1, 2]),
    ],
)
def test_what_programs_write_for_no_value_is_no_category(opened, cells, options, names, codes):
    dataset = opened(column(*cells), **options)
    assert dataset.spec["categories"].categories == (names,)
    assert dataset.whole("categories")[:, 0].tolist() == codes


def test_markers_are_missing_among_very_many_categories_too(opened):
    dataset = opened(column(*[f"c{n}" for n in range(1200)] * 2, "NA"))
    assert len(dataset.spec["categories"].categories[0]) == 1200
    assert dataset.whole("categories")[-1] == -1


ODD = [
    "",
    "NA",
    "nan",
    "NAN",
    " 7 ",
    "inf",
    "1e3",
    "007",
    "x",
    '"a,\nb c"',
    '"1,250.5"',
    "(3)",
    "TRUE",
]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 89), st.integers(0, 2), st.sampled_from(ODD)), max_size=4))
def test_the_quick_ways_of_reading_give_what_the_careful_one_does(tmp_path_factory, changes):
    cells = [[f"{n}.25", str(n - 9), f"{n % 3}"] for n in range(90)]
    for row, place, cell in changes:
        cells[row][place] = cell
    found = []
    for size, end in ((1500, ""), (1 << 22, '""')):  # A quote leaves a block to the module csv.
        path = tmp_path_factory.mktemp("quick") / "in.csv"
        path.write_text("a,b,c,d\n" + "".join(f"{','.join(row)},{end}\n" for row in cells))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(blocks, "BLOCK_BYTES", size)
            dataset = streams.open_dataset(path, sources=list("abc"))
            found.append((dataset.spec, rows_of(dataset)))
    assert found[0][0] == found[1][0]
    np.testing.assert_equal(found[0][1], found[1][1])


def test_a_number_can_stand_for_no_value(opened):
    found = opened(column("5.5", "-999", " -999"), missing=-999).whole("features")[:, 1]
    np.testing.assert_array_equal(found, [5.5, NAN, NAN])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.5", "<0.1"], r"line 4, column 2 \('v'\): '<0.1' is not a number.*missing="),
        ([*range(30), "3O"], "line 32, .*'3O' is not a number"),
        (["years", 1, 2, 1], "line 2, .*'years' is not a number"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "line 3, .*'2024-02-30' is not a date"),
        (["01/02/2024", "03/04/2024"], "line 2, .*'01/02/2024' looks like a date.*2024-12-31"),
        (["$3.50", "$4"], r"such as '\$3.50' are text"),
    ],
)
def test_numbers_and_dates_never_become_categories_in_silence(opened, cells, message):
    with pytest.raises(NeedsOption, match=message):
        opened(column(*cells))
    with pytest.warns(UserWarning, match=f"{message}.*counts as categories"):
        assert opened(column(*cells), sources={"features": ["v"]}).sources == ("categories",)
    assert len(opened(column(*cells), sources={"features": ["n"]})) == len(cells)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,label\n1,cat\n2,NA\n", r"'NA', which counts as a class.*missing=\['NA'\]"),
        ("a,label\n1,cat\n2,Cat.\n", "count as different classes"),
        ("a,label\n1,0\n2,1\n3,l\n", "line 4, .*'l' is not a number.*count as classes"),
        ("a;label\n12,000;x\n", r"'12,000' is read as 12\.0.*decimal="),
        ("a,label\n1,кошка\n".encode("cp1251"), "garbled.*encoding="),
        ("w,a,label\np,1,u\nq,2,v\nTotal,9,\n", "line 4, column 1 .*'Total' names a summary"),
        ("a,label\n1,u\n2,v\n3,u\n4,v\n6,u\n16,\n", "line 7, holds the sums"),
    ],
)
def test_what_may_be_a_mistake_is_warned_of(opened, text, message):
    with pytest.warns(UserWarning, match=message) as heard:
        opened(text)
    assert len(heard) == 1


def test_a_number_with_two_readings_is_refused_only_where_it_is_used(opened):
    text = column('"1,125"')
    with pytest.raises(NeedsOption, match=r"column 'v': '1,125' could be 1\.125 or 1125.*decimal="):
        opened(text)
    assert [opened(text, decimal=m).whole("features")[0, 1] for m in ",."] == [1.125, 1125]
    assert rows_of(opened(text, sources=["n"])) == {"n": [0]}


def test_ids_name_rows_as_written_and_patients_stay_whole(opened):
    text = "id,patient,a,label\n" + "".join(f"{n}.10,0{n // 2},{n},{n % 2}\n" for n in range(8))
    sources = {"features": ..., "targets": "label", "patient": "patient"}
    dataset = opened(text, names="id", sources=sources)
    assert list(dataset.names[:2]) == ["0.10", "1.10"] and dataset.spec["features"].columns == (
        "a",
    )
    labeled = streams.select(dataset, labeled=1, groups="patient", stratify=None).labeled
    assert len(labeled) == 2 and len(set(dataset.read(labeled)["patient"])) == 1


@pytest.mark.parametrize(("index", "names"), [("01", None), ("12", None), ("70", ["7", "0"])])
def test_a_first_column_without_a_name_names_the_rows_unless_it_counts_them(opened, index, names):
    dataset = opened(f'"","a"\n"{index[0]}",5\n"{index[1]}",6\n')
    assert rows_of(dataset) == {"features": [[5], [6]]}
    assert (dataset.names and list(dataset.names)) == names


@pytest.mark.parametrize("size", [1, 300, 1 << 22])
@pytest.mark.parametrize("separator", ",\t")
def test_documents_keep_their_commas_quotes_and_lines(opened, monkeypatch, size, separator):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    texts = ["A fine film,  all in all", 'He said "no".\n\nThen, he left', "so so; 5/10", "NA"] * 3
    frame = pd.DataFrame({"text": texts, "label": [1, 0, None] * 4})
    dataset = opened(frame.to_csv(index=False, sep=separator))
    assert dataset.whole("features").tolist() == texts
    with pytest.raises(ValueError, match="line 20, has 3 cells"):
        opened(frame.to_csv(index=False, sep=separator) + separator.join("abc"))


@pytest.mark.parametrize("texts", [['"No," he said', "fine"], ['"Open', 'shut"'], ["ok", '"Open']])
def test_a_file_of_tabs_need_not_quote_its_text(opened, texts):
    text = "sentence\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)
    assert opened(text, name="in.tsv").whole("features").tolist() == texts


@pytest.mark.parametrize(
    "lines",
    [
        ["text", "Good, but long", '"Never again', "007"],
        ["one", "two"],
        ["Well, no", "Yes, yes, yes", "Fine, really", "Hm"],
    ],
)
def test_a_text_file_has_one_document_to_a_line(opened, lines):
    assert rows_of(opened("\n\n".join(lines), name="in.txt")) == {"features": lines}


def test_a_text_file_that_could_be_a_table_is_refused_until_that_is_said(opened):
    text = "Well, no\nYes, sure\nFine, really\n"
    with pytest.raises(NeedsOption, match=r"separator=','.*separator='lines'"):
        opened(text, name="in.txt")
    assert len(opened(text, name="in.txt", separator="lines")) == 3
    assert len(opened(text, name="in.txt", separator=",")) == 2


@pytest.mark.parametrize(
    "text",
    ["5.1,3.5,a\n4.9,3,b\n", "M,0.4,15\nF,0.5,7\n", "p,x,s\ne,x,y\n", " 1  2.5 0 \n10  3.5 1 \n"],
)
def test_a_row_of_data_is_never_taken_for_the_header(opened, text):
    with pytest.raises(NeedsOption, match=r"header=False.*'targets': \d"):
        opened(text)
    dataset = opened(text, header=False, sources={"features": ..., "targets": 2})
    assert (len(dataset), len(opened(text, header=True))) == (2, 1)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("0,1\n5,6\n", "0 1"),
        ("land,2019,2020\nPeru,5,6\n", "2019 2020"),
        ("Report, March\nage,bmi,kg\n5,6,7\n1,2,3\n", "age bmi kg"),
        ("Author,Ann\n\nage,bmi\n5,6\n", "age bmi"),
        ("# by hand\nage\n5\n6\n", "age"),
    ],
)
def test_the_header_is_found_without_a_label(opened, text, columns):
    assert opened(text).spec["features"].columns == tuple(columns.split())


@pytest.mark.parametrize("rule", ["-,", "---,---"])
def test_dashes_under_the_header_are_no_row(opened, rule):
    assert rows_of(opened(f"age,bmi\n{rule}\n5,6\n")) == {"features": [[5, 6]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n", "no rows"),
        ("\n,,\n", "is empty"),
        ("a,b,a\n1,2,3\n", "several columns called 'a'"),
        ("a,b,c\n1,2,3\n4,5", "line 3, has 2 cells"),
        ("a,b,\n1,2,\n1,2,\n3,4,note\n", "line 4, column 3: 'note' is in a column without a name"),
        ('a,label\n1,"u\n2,v\n3,w"\n4,u\n', "from line 2 .*Close the quote"),
        ('a,b\n1,2\n3,"4\n', "from line 3 .*Close the quote"),
        ("a,b\nr1,1,2\nr2,3,4\n", "line 2, has 3 cells"),
        ("review\nGood, long\nBad, short\nOdd, fun\n", "line 2, has 2 cells"),
        (b"PK\x03\x04\x81\x8d\x00", "not a text file"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_line(opened, text, message):
    with pytest.raises(ValueError, match=f"in.csv.*{message}"):
        opened(text)


def test_a_cut_off_gzip_file_is_refused_by_name(opened):
    with pytest.raises(ValueError, match=r"in\.csv\.gz is cut off"):
        opened(gzip.compress(column(*range(500)).encode())[:-20], name="in.csv.gz")


@pytest.mark.parametrize(
    "parts",
    [
        (["", ""], ["b", "a"]),
        (["NA"], ["1.5"], ["2"]),
        (["12", "7"], ["007", "A1"]),
        (["1", "2"], ["3+"], ["-"]),
        (["2024-01-01"], [""], ["2024-01-02 12:00"]),
        (["TRUE"], ["0"]),
    ],
)
def test_parts_give_what_one_file_of_their_rows_would(opened, parts):
    texts = [f"n,v\n{''.join(f'1,{cell}{chr(10)}' for cell in part)}" for part in parts]
    whole = opened(texts[0] + "".join(text[4:] for text in texts[1:]), name="all.csv")
    for join in (None, "inner"):
        assert opened(*texts, join=join).spec == whole.spec
        np.testing.assert_equal(rows_of(opened(*texts, join=join)), rows_of(whole))


def test_text_in_one_part_of_a_column_of_numbers_is_refused_by_part_and_column(opened):
    with pytest.raises(NeedsOption, match=r"1in.csv, line 2, column 2 \('v'\): 'high' is not"):
        opened(column(1.5, 2.5), column("high"))


def test_a_file_without_labels_is_a_pool_whatever_its_order_of_columns(tmp_path):
    frame = people()
    frame[:40].to_csv(tmp_path / "labeled.csv", index=False)
    frame[40:].iloc[:, -2::-1].to_csv(tmp_path / "pool.csv", index=False)
    data = streams.semi_supervised(
        tmp_path / "labeled.csv", unlabeled=tmp_path / "pool.csv", finish=T.Impute(), batch_size=4
    )
    wanted = streams.open_dataset(frame).read(range(40, 60))
    np.testing.assert_equal(
        data.pool_dataset.read(range(20)), {s: wanted[s] for s in wanted if s != "targets"}
    )
    np.testing.assert_equal(
        pickle.loads(pickle.dumps(data.train)).batch_at(1), data.train.batch_at(1)
    )


def test_opening_takes_no_more_memory_for_more_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("streams.formats.text._SAMPLE_BYTES", 1 << 10)

    def peak(count):
        path = tmp_path / f"{count}.csv"
        path.write_text("id,a,label\n" + "".join(f"r{n},{n}.5,u\n" for n in range(count)))
        return peak_bytes(lambda: streams.open_dataset(path, names="id"))

    peak(10)
    assert peak(20_000) < 1.5 * peak(5000)
