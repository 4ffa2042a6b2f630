import numpy as np
import pandas as pd
import pytest
from PIL import Image

from streams import ArrayDataset, open_dataset
from streams.builders import convert
from streams.formats.lists.names import Names
from streams.selection import Selection
from streams.selection.selection import doubts_of
from tests.experiment.named import as_anndata, stored

pytestmark = pytest.mark.filterwarnings("error")

LABELS = np.arange(20) % 2


def named(names):
    dataset = ArrayDataset({"targets": LABELS[: len(names)]})
    dataset.names = names
    return dataset


SCANS = named([f"/data/scans/2007_{n:03}.nii.gz" for n in range(20)])


def test_a_given_pool_is_never_added_to():
    chosen = Selection.from_rows(LABELS, [7, 2], pool=range(10, 13), valid={5})
    assert (chosen.labeled.tolist(), chosen.pool.tolist()) == ([2, 7], [10, 11, 12])
    assert Selection.from_rows(LABELS, [7], valid=[0]).pool.tolist() == list(range(1, 20))


@pytest.mark.parametrize(
    "text",
    [
        "3\n17\n0\n",
        "\ufeff3 \r\n\r\n17\r\n0",
        "# seed 1\nLabeled rows\n\nindex\n3\n17\n0\n",
        '"row",\n"3",\n"17",\n"0",\n,\n',
        "3, 17, 0",
        "[3, 17,\n 0]",
        "3.000000000000000000e+00\n1.700000000000000000e+01\n0.0\n",
    ],
)
def test_row_numbers_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "rows.txt").write_bytes(text.encode())
    assert Selection.from_rows(LABELS, tmp_path / "rows.txt").labeled.tolist() == [0, 3, 17]


def test_npy_and_json_lists_are_read(tmp_path):
    np.save(tmp_path / "rows.npy", [3, 1])
    (tmp_path / "rows.json").write_text('{"label": [4, 2]}')
    chosen = Selection.from_rows(LABELS, tmp_path / "rows.npy", pool=tmp_path / "rows.json")
    assert (chosen.labeled.tolist(), chosen.pool.tolist()) == ([1, 3], [2, 4])


@pytest.mark.parametrize(
    "line",
    [
        "2007_{:03}",
        "scans/2007_{:03}.nii.gz",
        "C:\\old\\2007_{:03}.h5",
        "Images/2007_{:03}.jpg Masks/2007_000.png",
        '"2007_{:03}.png";cat',
    ],
)
def test_a_name_may_differ_in_folder_and_extension(tmp_path, line):
    lines = [line.format(row) for row in (12, 4)]
    (tmp_path / "names.txt").write_text("\n".join(lines))
    for given in (lines, np.array(lines), tmp_path / "names.txt"):
        assert Selection.from_rows(SCANS, given).labeled.tolist() == [4, 12]


def test_names_may_come_from_a_source_and_hold_spaces():
    rows = {"targets": [0, 1], "file": [b"my cat.png", b"my dog.png"]}
    assert Selection.from_rows(rows, ["my dog"], names="file").labeled.tolist() == [1]


def test_numbers_that_are_also_names_must_be_settled():
    dataset = named(["1.h5", "2.h5", "3.h5"])
    with pytest.raises(ValueError, match="both row numbers and names"):
        Selection.from_rows(dataset, ["2"])
    assert Selection.from_rows(dataset, ["2"], names=dataset.names).labeled.tolist() == [1]
    assert Selection.from_rows(dataset, [2]).labeled.tolist() == [2]
    assert Selection.from_rows(named(["01.h5", "02.h5"]), ["01"]).labeled.tolist() == [0]


@pytest.mark.parametrize(
    ("dataset", "lists", "message"),
    [
        (LABELS, {"labeled": [20]}, "row 20, but the dataset has 20"),
        (LABELS, {"labeled": [-1]}, "row -1"),
        (LABELS, {"labeled": [1, 1]}, "row 1 more than once"),
        (LABELS, {"labeled": [1], "valid": [1]}, "both labeled and held out"),
        (LABELS, {"labeled": []}, "labeled side empty"),
        (LABELS, {"labeled": [1], "pool": []}, "unlabeled side empty"),
        (LABELS, {"labeled": LABELS == 1}, "flatnonzero"),
        (LABELS, {"labeled": ["a.png"]}, "no names"),
        ([0, 1, -1], {"labeled": [2]}, "Row 2 .* no label"),
        (SCANS, {"labeled": ["2007_099"]}, "'2007_099', which names no row"),
        (named(["a/x.png", "b/x.png"]), {"labeled": ["x"]}, "names 2 rows"),
        (named(["a/x.png", "b/y.png"]), {"labeled": ["a/y.png"]}, "names no row"),
    ],
)
def test_a_bad_list_is_refused(dataset, lists, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Selection.from_rows(dataset, **lists)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rows.csv", "0,3\n1,17\n", "line 1, is '0,3': which"),
        ("rows.txt", "3\n1.000\n", "line 2, is '1.000'"),
        ("rows.txt", "3\n\n1o\n", "line 3, is '1o'"),
        ("rows.csv", "row\n#N/A\n3\n", "line 2, is '#N/A'"),
        ("rows.csv", "row\nabout 5\n3\n", "line 2, is 'about 5'"),
        ("rows.txt", "nan\n3\n", "line 1, is 'nan'"),
        ("rows.txt", "\n", "labeled side empty"),
        ("rows.json", "[1, 2", "not a whole .json"),
        ("rows.json", '{"a": [1], "b": [2]}', "'a', 'b'"),
        ("rows.npy", "3\n", "not a whole .npy"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        Selection.from_rows(LABELS, tmp_path / name)


def rows_of(dataset, text, folder, **options):
    (folder / "list.csv").write_bytes(text.encode())
    return Selection.from_rows(dataset, folder / "list.csv", **options).labeled.tolist()


COPIES = named(["cat.jpg", "cat (2).jpg", "dog.jpg", "dog 2.jpg", "a, b.jpg", "St.Ives 1.jpg"])


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("cat (2).jpg 0", 1),
        ("cat (2).png 0", 1),
        ("cat (2) 0", 1),
        ("cat (2)", 1),
        ("cat (2).jpg,0", 1),
        ("cat (2).jpg masks/cat.png", 1),
        ("7 cat (2).jpg", 1),
        ("cat.jpg 0", 0),
        ("cat 0", 0),
        ("cat masks/dog.png", 0),
        ("dog 2.jpg\t1", 3),
        ("a, b.jpg 1", 4),
        ('"a, b.jpg",1', 4),
        ("St.Ives 1.jpg 1", 5),
    ],
)
def test_a_name_with_spaces_matches_its_own_row(tmp_path, line, row):
    assert rows_of(COPIES, line, tmp_path) == [row]
    assert Selection.from_rows(COPIES, [line]).labeled.tolist() == [row]


@pytest.mark.parametrize(
    "line",
    [
        "cat (3).jpg",
        "cat (3).jpg 0",
        "cat (3)",
        "cat (3) 0",
        "cat 3.jpg 0",
        "cat - Copy",
        "cat copy.jpg",
        "cat and dog.jpg",
        "cat catlike.jpg 0",
        "cat 3,0",
        "dog 3",
        "owl.jpg dog.jpg",
        "owl.jpg,dog",
    ],
)
def test_an_absent_name_never_matches_its_neighbour(tmp_path, line):
    for text in (line, f"dog.jpg\n{line}"):
        with pytest.raises(ValueError, match="names no row"):
            rows_of(COPIES, text, tmp_path)


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("inside/77.jpg", "outside/77.jpg"),
        ("/data/train/cat/77.jpg", "test/cat/77.jpg"),
        ("sample.B", "sample.C"),
    ],
)
def test_a_name_that_may_be_another_files_matches_and_warns(name, entry):
    with pytest.warns(UserWarning, match="may be another file"):
        chosen = Selection.from_rows(named(["other.jpg", name]), [entry])
    assert chosen.labeled.tolist() == [1]
    assert entry in doubts_of(chosen)[0]


@pytest.mark.parametrize("entry", ["./in/77.jpg", "/old/in/77.jpg", "out/77.png", "77.jpg"])
def test_a_moved_or_converted_file_matches_in_silence(entry):
    assert Selection.from_rows(named(["a.jpg", "/new/in/77.jpg"]), [entry]).labeled.tolist() == [1]


def test_a_case_folder_stands_for_its_files(tmp_path):
    cases = named([f"/data/{case}/{scan}.h5" for case in ("a7", "b8", "009") for scan in "xy"])
    assert rows_of(cases, "case\nb8\n/data/a7/\n", tmp_path) == [0, 1, 2, 3]
    assert rows_of(cases, "009\n", tmp_path) == [4, 5]
    assert rows_of(cases, "b8/y.h5\n", tmp_path) == [3]
    for entry in ("c9", "data", "a7/z.h5"):
        with pytest.raises(ValueError, match="names no row"):
            Selection.from_rows(cases, [entry])
    with pytest.raises(ValueError, match="2 folders"):
        Selection.from_rows(named(["a/ct/1.h5", "b/ct/2.h5", "c/3.h5"]), ["ct"])


SLICES = {
    "targets": np.where(np.arange(20) % 5 == 4, -1, LABELS),
    "patient": np.arange(20) // 5 + 7,
}


@pytest.mark.parametrize("labeled", [[8], np.array([8]), ["8"], ["008"], [8, 8]])
def test_a_list_of_patients_stands_for_their_slices(labeled):
    chosen = Selection.from_rows(SLICES, labeled, valid=[10], groups="patient")
    assert (chosen.labeled.tolist(), chosen.valid.tolist()) == ([5, 6, 7, 8], [15, 16, 17, 18])
    assert chosen.pool.tolist() == list(range(15))
    assert chosen.groups == {"labeled": 1, "pool": 3, "valid": 1}
    with pytest.raises(ValueError, match="its group is held out"):
        chosen.with_labels([19], [0])


def test_patients_may_be_listed_in_a_table_and_must_exist(tmp_path):
    assert rows_of(SLICES, "index,patient\n8,7\n", tmp_path, groups="patient") == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="'3', which names no group"):
        Selection.from_rows(SLICES, [3], groups="patient")
    with pytest.raises(ValueError, match="both labeled and held out"):
        Selection.from_rows(SLICES, [7], valid=[7], groups="patient")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("index,label\n17,1\n", [17]),
        ("index label\n17 1\n", [17]),
        ("label;row\n1;17\n0;4\n", [4, 17]),
        ('"index","label"\n17,"cat"\n4,"dog"\n', [4, 17]),
        (",label\n17,1\n4,0\n", [4, 17]),
        (",index,label\n0,17,1\n1,4,0\n", [4, 17]),
        ("sep=;\nMy rows 2024;\n;\nindex;label\n17;1\n", [17]),
        ("labeled rows\n4 17\n", [4, 17]),
    ],
)
@pytest.mark.parametrize("dataset", [LABELS, SCANS])
def test_a_table_gives_the_column_that_its_heading_calls_rows(dataset, tmp_path, text, rows):
    assert rows_of(dataset, text, tmp_path) == rows


@pytest.mark.parametrize(
    "text",
    [
        '"file","label"\n"2007_004.png",0\n"2007_012.png",0\n',
        "Bild\n2007_004.png\n2007_012.png\n",
        "image_id\n2007_004\n2007_012\n",
        "label,name\ncat,2007_004\ndog,2007_012\n",
        "index,file\n0,2007_004.png\n1,2007_012.png\n",
        "cat;2007_004\ndog;2007_012\n",
        "\tfile\n0\t2007_004\n1\t2007_012\n",
        "mask,image\nm/2007_000.png,2007_004.png\nm/2007_001.png,2007_012.png\n",
        "2007_004.png, 2007_012.png",
        "2007_004 WELL, HELLO\n2007_012 GOODBYE\n",
    ],
)
def test_names_are_found_under_a_heading_and_in_any_column(tmp_path, text):
    assert rows_of(SCANS, text, tmp_path) == [4, 12]


@pytest.mark.parametrize(
    ("dataset", "text", "message"),
    [
        (SCANS, "2007_099\n2007_004\n", "line 1, is '2007_099'"),
        (SCANS, "image_99.png\n\n2007_004.png\n", "line 1, is 'image_99.png'"),
        (SCANS, "index,file\n0,gone.png\n", "'gone.png', which names no row"),
        (LABELS, "index,file\n0,a.png\n", "rows have no names"),
        (SCANS, "0,gone\n1,lost\n", "head their column 'row'"),
        (LABELS, "labeled rows\n3 4\n5 6\n", "which of its numbers"),
        (LABELS, ",cluster\n0,17\n1,4\n", "which of its numbers"),
        (LABELS, "first,second\n17,1\n", "which of its numbers"),
        (LABELS, "index,label\n1,017,1\n", "which of its numbers"),
        (LABELS, "row\n3\n1,017\n", "which of its numbers"),
    ],
)
def test_a_table_is_never_guessed_at(tmp_path, dataset, text, message):
    with pytest.raises(ValueError, match=message):
        rows_of(dataset, text, tmp_path)


def test_ints_stay_row_numbers_beside_integer_ids_and_warn():
    rows = {"targets": LABELS, "id": np.arange(20) + 3}
    with pytest.warns(UserWarning, match="give them as text"):
        assert Selection.from_rows(rows, [3, 7], names="id").labeled.tolist() == [3, 7]
    by_id = Selection.from_rows(rows, ["3", "7"], pool=range(9), names="id")
    assert by_id.labeled.tolist() == [0, 4]


def test_numbers_stay_row_numbers_where_a_file_stores_its_rows_names(tmp_path):
    built = named([f"{n % 2 + 1}/{n // 2}.png" for n in range(19)] + ["1/index.png"])
    built.on_disk = True
    assert rows_of(built, "index\n1\n2\n", tmp_path) == [1, 2]
    assert rows_of(built, "1\n2\n", tmp_path) == [1, 2]
    assert rows_of(built, "2/1.png\n", tmp_path) == [3]
    built.names = [f"{19 - n}.png" for n in range(20)]
    with pytest.warns(UserWarning, match="also names of other rows"):
        assert rows_of(built, "1\n2\n", tmp_path) == [1, 2]


def test_a_built_folder_takes_file_names_and_row_numbers(tmp_path):
    for n in range(6):
        (folder := tmp_path / "pets" / ("cat", "dog")[n // 3]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), n).save(folder / f"{n % 3}.png")
    built = open_dataset(convert(tmp_path / "pets", tmp_path / "pets.hdf5"))
    [row] = rows_of(built, "file,label\ndog/1.png,dog\n", tmp_path)
    assert built.read([row])["features"].max() == 4
    assert rows_of(built, "index\n1\n2\n", tmp_path) == rows_of(built, "1\n2", tmp_path) == [1, 2]


def test_the_names_are_scanned_a_few_times_however_long_the_list(tmp_path, monkeypatch):
    scanned, mentions = set(), Names.mentions
    monkeypatch.setattr(Names, "mentions", lambda s, text: scanned.add(text) or mentions(s, text))
    dataset = ArrayDataset({"targets": np.arange(1000) % 2})
    dataset.names = [f"a/s{n}.A{n}" for n in range(1000)]
    for form in ("s{0} cat", "s{0}.A{0}"):
        assert len(rows_of(dataset, "\n".join(map(form.format, range(1000))), tmp_path)) == 1000
    assert len(scanned) < 100


@pytest.mark.parametrize(
    ("names", "entry"),
    [
        (["female/3.jpg", "male/4.jpg"], "male/3.jpg"),
        (["female/3.jpg", "male/4.jpg"], "male/3"),
        (["/d/11/7.png", "/d/1/8.png"], "1/7.png"),
        (["11/a/7.png", "1/a/8.png"], "1/a/7.png"),
    ],
)
def test_a_path_matches_only_from_the_start_of_a_folder(names, entry):
    with pytest.raises(ValueError, match="names no row"):
        Selection.from_rows(named(names), [entry])
    if "." in entry:
        with pytest.warns(UserWarning, match="may be another file"):
            Selection.from_rows(named([names[0], "b.png"]), [entry])


PATIENTS = named(["patient_aa", "patient_bb", "case_c", "scan_d.nii.gz"])


@pytest.mark.parametrize(
    "text",
    [
        "patient_xx\npatient_bb",
        "case_x\ncase_c",
        "case_test\ncase_c",
        "name\npatient_xx\npatient_bb",
        "patient_xx,cat\npatient_bb,dog",
        "scan_x.nii.gz\nscan_d.nii.gz",
    ],
)
def test_a_wrong_first_entry_is_no_heading(tmp_path, text):
    with pytest.raises(ValueError, match=r"_(x|test).*names no row"):
        rows_of(PATIENTS, text, tmp_path)


@pytest.mark.parametrize(
    "heading",
    ["patient", "Patient ID", "case_no", "labeled cases", "file.name", "x", "subject_ref,site"],
)
def test_usual_words_head_a_list_of_names(tmp_path, heading):
    assert rows_of(PATIENTS, f"{heading}\npatient_bb", tmp_path) == [1]


@pytest.mark.parametrize("others", [["Bob"], ["Bob", "Cy Young"]])
@pytest.mark.parametrize("lines", [["Anna Li"], ["Bob", "Anna Li"], ["Anna Li 0", "Bob 1"]])
def test_an_absent_name_of_two_words_is_not_its_first_word(tmp_path, others, lines):
    people = named(["Anna", *others])
    with pytest.raises(ValueError, match=r"'Anna Li.*names no row"):
        rows_of(people, "\n".join(lines), tmp_path)
    with pytest.raises(ValueError, match=r"'Anna Li.*names no row"):
        Selection.from_rows(people, lines)


@pytest.mark.parametrize(
    ("other", "text"),
    [
        ("Bob", "name,label\nAnna Li,1\nBob,0"),
        ("Bob", "name label\nAnna Li 1\nBob 0"),
        ("Bob Ray Jr", "Anna de Li\n\nBob Ray Jr"),
    ],
)
def test_an_absent_name_of_two_words_is_refused_in_a_table_too(tmp_path, other, text):
    with pytest.raises(ValueError, match=r"Li.*names no row"):
        rows_of(named(["Anna", other]), text, tmp_path)


def test_a_word_after_each_name_is_its_class(tmp_path):
    people = {"targets": ["cat", "dog", "cat"], "who": ["Anna", "Bob", "Cy Young"]}
    assert rows_of(people, "Anna cat\nCy Young cat", tmp_path, names="who") == [0, 2]
    assert rows_of(named(["Anna", "Bob"]), "name label\nBob dog", tmp_path) == [1]
    with pytest.warns(UserWarning, match="'Anna cat', which is taken for 'Anna'"):
        assert rows_of(named(["Anna", "Bob"]), "Anna cat\nBob dog", tmp_path) == [0, 1]


def test_a_name_that_begins_like_a_comment_is_read(tmp_path):
    tagged = named(["a/#1.jpg", "a/2.jpg", "a/3.jpg"])
    assert rows_of(tagged, "# from a.txt\n#1.jpg 0\n2.jpg 1\n#3.jpg 0", tmp_path) == [0, 1]
    assert rows_of(named(["# 1.jpg", "2.jpg"]), "# 1.jpg\n2.jpg", tmp_path) == [0, 1]
    with pytest.raises(ValueError, match=r"'#9.jpg', which names no row"):
        rows_of(tagged, "#9.jpg\n2.jpg", tmp_path)


@pytest.mark.parametrize("donors", [["d1", "d2", "d3"], [1, 2, 3]])
def test_a_categorical_source_goes_by_its_names(tmp_path, donors):
    path = stored(as_anndata, tmp_path / "cells", ["a", "b", "a"], donor=pd.Categorical(donors))
    cells = open_dataset(path, sources={"targets": "obs/label", "donor": "obs/donor"})
    assert Selection.from_rows(cells, donors[:1], groups="donor").labeled.tolist() == [0]
    assert Selection.from_rows(cells, [str(donors[1])], names="donor").labeled.tolist() == [1]
    with pytest.raises(ValueError, match="'0', which names no group"):
        Selection.from_rows(cells, [0], groups="donor")
