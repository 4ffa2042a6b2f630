import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

from streams import open_dataset, select, semi_supervised
from streams.errors import hearing
from tests.formats.clips import numbers, write


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "audio", "x/a1.wav", "x/b2.flac", "y/c3.wav", "y/my d4.wav")


def opened(folder, text, **options):
    index = folder.parent / "index.txt"
    index.write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_dataset(folder, index=index, **options)


def labels(dataset, source="targets"):
    values, names = dataset.whole(source).tolist(), dataset.spec[source].class_names
    return [[*names, None][code] for code in values] if names else values


@pytest.mark.parametrize(
    "text",
    [
        "y/my d4.wav\nx/a1.wav\ny/c3.wav\n",
        "# Held out\r\n\r\nmy d4\r\na1\r\nc3",
        "filename\n./y/my d4.wav\n/data/audio/x/a1.wav\ny\\c3.wav\n",
        "my d4.mp3\na1.mp3\nc3.mp3\n".encode("utf-16"),
        '"my d4.wav"\n"a1.wav"\n"c3.wav"\n',
    ],
)
def test_the_rows_are_the_listed_files_in_order_and_their_folders_are_no_labels(folder, text):
    dataset = opened(folder, text)
    assert list(dataset.names) == ["y/my d4.wav", "x/a1.wav", "y/c3.wav"]
    assert (dataset.sources, numbers(dataset.whole("features"))) == (("features",), [4, 1, 3])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("c3.wav 7\nmy d4.wav 0\na1.wav\nb2.flac -1\n", [7, 0, -1, -1]),
        ("c3.wav dog bark\nmy d4.wav cat\na1.wav\nb2.flac NA", ["dog bark", "cat", None, None]),
        ("c3\tdog bark\na1\tcat\n", ["dog bark", "cat"]),
        ('"c3.wav","dog, big"\n"a1.wav",cat\nb2.flac,\n', ["dog, big", "cat", None]),
        ("c3.wav;0,5\na1.wav;2\n", [0.5, 2]),
        ("path label\nc3.wav 1\na1.wav 0\n", [1, 0]),
        ("c3.wav YES, IT IS SO\na1.wav NO IT IS NOT\n", ["YES, IT IS SO", "NO IT IS NOT"]),
        ("file,emotion\nc3.wav,sad\na1.wav,\nb2.flac,glad\n", ["sad", None, "glad"]),
        ("label;fname\n1;c3\n0;a1\n", [1, 0]),
        ("c3.wav 1", [1]),
    ],
)
def test_labels_follow_the_file_or_lie_in_a_column(folder, text, expected):
    dataset = opened(folder, text)
    assert (labels(dataset), dataset.names[0]) == (expected, "y/c3.wav")


def test_classes_that_pandas_saved_as_floats_are_whole_numbers(folder):
    frame = pd.DataFrame({"file": ["a1", "b2", "c3"], "label": [1, None, 0], "class": None})
    found = opened(folder, frame.to_csv(index=False)).whole("targets")
    np.testing.assert_array_equal(found, np.array([1, -1, 0], np.int64), strict=True)


def test_a_word_among_numbers_is_warned_of(folder):
    with pytest.warns(UserWarning, match="line 2: 'todo' counts as a class"):
        opened(folder, "a1.wav 0\nb2.flac todo\nc3.wav 1\n")


def test_one_line_may_list_all_files(folder):
    dataset = opened(folder, "c3.wav, a1.wav, b2.flac")
    assert (dataset.sources, numbers(dataset.whole("features"))) == (("features",), [3, 1, 2])


def test_a_listed_folder_stands_for_its_files(folder):
    dataset = opened(folder, "y/ dog\nx/a1.wav cat\n")
    assert (numbers(dataset.whole("features")), labels(dataset)) == (
        [3, 4, 1],
        ["dog"] * 2 + ["cat"],
    )


ESC = """filename,fold,target,category,esc10,src_file,take
c3.wav,1,1,chainsaw,True,100032,A
a1.wav,1,0,dog,False,100038,A
b2.flac,2,1,chainsaw,False,100210,B
my d4.wav,2,0,dog,False,100211,A
"""
URBAN = """slice_file_name,fsID,start,end,salience,fold,classID,class
c3.wav,100032,0.0,0.317551,1,1,1,chainsaw
a1.wav,100263,58.5,62.5,1,1,0,dog
b2.flac,100263,60.5,64.5,1,2,1,chainsaw
my d4.wav,100264,63.0,67.0,1,2,0,dog
"""


@pytest.mark.parametrize("text", [ESC, URBAN], ids=["ESC-50", "UrbanSound8K"])
def test_published_numbers_keep_their_names_and_a_fold_can_be_held_out(folder, text):
    dataset = opened(folder, text)
    assert dataset.sources == ("features", "targets")
    assert dataset.whole("targets").tolist() == [1, 0, 1, 0]
    assert dataset.spec["targets"].class_names == ("dog", "chainsaw")
    folds = opened(folder, text, sources=["features", "targets", "fold"])
    assert select(folds, labeled=None, groups="fold", valid=[2]).valid.tolist() == [2, 3]


def test_columns_that_disagree_are_refused_until_one_is_named(folder):
    text = "file,label,category,who\na1,cat,animal,ann\nc3,dog,animal,bo\n"
    with pytest.raises(ValueError, match=r"'label', 'category'.*'features': 'file', 'targets'"):
        opened(folder, text)
    dataset = opened(folder, text, sources={"features": "file", "targets": "label"}, names="who")
    assert (labels(dataset), list(dataset.names)) == (["cat", "dog"], ["ann", "bo"])
    with pytest.raises(KeyError, match=r"no source 'speaker'.*'who'"):
        opened(folder, text, sources=["features", "speaker"])


def test_a_column_that_is_plainly_no_label_is_not_taken_for_one(folder):
    assert opened(folder, "file,speaker\na1,ann\nc3,bo\n").sources == ("features",)


@pytest.mark.parametrize("by_file", [False, True])
def test_a_frame_saved_with_its_index_is_read(folder, by_file):
    files = ["c3.wav", "a1.wav"]
    frame = pd.DataFrame({"label": ["b", "a"]} | ({} if by_file else {"path": files}))
    dataset = opened(folder, (frame.set_axis(files) if by_file else frame).to_csv())
    assert (numbers(dataset.whole("features")), labels(dataset)) == ([3, 1], ["b", "a"])


def test_a_column_of_splits_keeps_test_rows_out_of_training(folder):
    text = "file,label,split\na1,cat,train\nb2,dog,val\nc3,dog,train\nmy d4,,test\n"
    train = opened(folder, text)
    assert (numbers(train.whole("features")), labels(train.split("valid"))) == ([1, 3], ["dog"])
    assert train.split("test").sources == ("features",)


def test_the_index_may_lie_in_the_folder_and_does_not_pass_to_the_pool(folder, monkeypatch):
    (folder / "train.txt").write_text("a1.wav 0\nc3.wav 1\n")
    dataset = open_dataset(folder, index="train.txt")
    assert len(semi_supervised(dataset, unlabeled=folder).pool_dataset) == 4
    pickled = pickle.dumps(dataset)
    monkeypatch.chdir(folder / "x")
    assert numbers(pickle.loads(pickled).whole("features")) == [1, 3]
    (folder / "train.txt").write_text("a1.wav 1\nc3.wav 0\n\n")
    with pytest.raises(OSError, match=r"train\.txt has changed"):
        dataset.read([0])


def test_arrays_and_text_are_rows_too(tmp_path):
    (folder := tmp_path / "rows").mkdir()
    for n in (1, 2):
        np.save(folder / f"s{n}.npy", np.full((n, 3), n, np.int16))
        (folder / f"s{n}.txt").write_text(f"Text {n}")
    arrays = opened(folder, "s2 1\ns1 0\n")
    assert (arrays.spec["features"].shape, arrays.read([0])["features"][0].sum()) == ((None, 3), 12)
    assert opened(folder, "s2.txt\ns1.txt\n").whole("features").tolist() == ["Text 2", "Text 1"]


def test_hdf5_files_of_one_example_are_listed_by_their_cases(tmp_path):
    for n, case in enumerate(["06SR5", "0RZDK", "1D7CU"]):
        (tmp_path / "scans" / case).mkdir(parents=True)
        with h5py.File(tmp_path / "scans" / case / "mri.h5", "w") as file:
            file["image"], file["label"] = np.full((4, 4), n, "f4"), np.full((4, 4), n, "u1")
    scans = opened(tmp_path / "scans", "1D7CU\n06SR5\n")
    assert list(scans.names) == ["1D7CU/mri.h5", "06SR5/mri.h5"]
    assert scans.whole("targets")[:, 0, 0].tolist() == [2, 0]
    graded = opened(tmp_path / "scans", "1D7CU ill\n06SR5 well\n", sources=["features", "targets"])
    assert (labels(graded), graded.whole("features")[:, 0, 0].tolist()) == (["ill", "well"], [2, 0])
    assert len(semi_supervised(graded, labeled=2).dataset) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a1.wav\ne5.wav\n", "line 2, is 'e5.wav', which names no file"),
        ("file,label\na1.wav,0\ne5.wav,1\n", "row 2, is 'e5.wav', which names no file"),
        ("file,label\na1.wav,0\n,1\n", "row 2, is '', which names no file"),
        ("a1.wav 0\nx/a1.wav 1\n", "line 2, lists 'x/a1.wav' again, after .*line 1"),
        ("twin.wav\n", "any of 'x/twin.wav', 'y/twin.wav'"),
        ("a1.wav 0 3\nc3.wav 1 4\n", "line 1.*not a file followed by one label"),
        ("a1.wav,cat,ann\nc3.wav,dog,bo\n", "line 1.*header"),
        ("0 a1.wav\n1 c3.wav\n", "line 1.*not a file followed by one label"),
        ("a1.wav c3.wav\nb2.flac x/twin.wav\n", "pairs of files"),
        ("a1.wav\nnotes.txt\n", "several kinds"),
        ("# Nothing yet\n", "lists no file"),
        ("file,label,split\na1,0,train\nc3,1,\n", "row 2, has no 'split'"),
    ],
)
def test_a_wrong_index_is_refused_by_its_line(folder, text, cause):
    write(folder, "x/twin.wav", "y/twin.wav")
    (folder / "notes.txt").write_text("Notes")
    (folder / "photo.jpg").write_bytes(b"\xff\xd8")
    with pytest.raises(ValueError, match=cause):
        opened(folder, text)


def test_an_index_of_another_folder_is_doubted(folder):
    with pytest.warns(UserWarning, match="'other/a1.wav', which is taken for 'x/a1.wav'"):
        opened(folder, "other/a1.wav 0\n")


def test_an_index_that_is_absent_or_no_text_is_refused(folder):
    with pytest.raises(FileNotFoundError, match="Cannot read an index"):
        open_dataset(folder, index="absent.txt")
    with pytest.raises(ValueError, match="neither a list nor a CSV"):
        open_dataset(folder, index="labels.xlsx")


@pytest.mark.parametrize(
    ("cells", "odd"), [("0,3 7,4 1", "3 7"), ("a,b,a|b", "a|b"), ("dog,hot dog,cat", None)]
)
def test_several_labels_in_a_cell_are_warned_of(tmp_path, cells, odd):
    for n in range(3):
        np.save(tmp_path / f"{n}.npy", np.zeros(2))
    lines = [f"{n}.npy,{cell}\n" for n, cell in enumerate(cells.split(","))]
    (tmp_path / "index.csv").write_text("".join(["file,label\n", *lines]))
    with hearing(quiet=True) as heard:
        open_dataset(tmp_path, index="index.csv")
    assert [f"{odd!r} look like several" in doubt for doubt in heard] == [True] * bool(odd)
