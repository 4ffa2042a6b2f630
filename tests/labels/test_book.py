"""The label book's file: its versions, what it refuses, and what it survives."""

import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from streams import LabelBook, select, semi_supervised
from tests.labels.books import ANIMALS, by_row, named, names

posix = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and limits on files")


@pytest.fixture
def book(tmp_path):
    return LabelBook(tmp_path / "labels.sqlite")


def started(code, *arguments):
    code = f"import sys, numpy as np, streams\nbook = streams.LabelBook(sys.argv[1])\n{code}"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def is_sound(book):
    with closing(sqlite3.connect(book.path)) as sql:
        return sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_every_change_is_a_version_and_none_is_forgotten(book):
    assert book.version == 0
    assert book.add(["a", "b"], ANIMALS) == 1
    assert book.add(["a"], ["dog"]) == 2
    assert book.remove(["b"]) == 3
    assert book.add(["c"]) == 4
    assert [book.labels(version) for version in range(5)] == [
        {},
        {"a": "cat", "b": "dog"},
        {"a": "dog", "b": "dog"},
        {"a": "dog"},
        {"a": "dog", "c": None},
    ]
    with pytest.raises(ValueError, match="no version 5: its newest is 4"):
        book.at(5)
    assert os.listdir(book.path.parent) == ["labels.sqlite"]


def test_what_changes_nothing_makes_no_version(tmp_path):
    book = LabelBook(tmp_path / "b", classes=ANIMALS)
    book.add(["a", "b"], ANIMALS)
    version = book.remove(["b"])
    assert book.add(["a", "b"], ["cat", None]) == book.remove(["b"]) == book.add([]) == version
    assert book.guess([], [], classes=ANIMALS) == version
    assert LabelBook(book.path, classes=["dog"]).version == version


def test_a_view_stays_at_its_version_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    book = LabelBook("a folder/50% #1?.sqlite")
    book.add(["r0"], ["cat"])
    view, copy = pickle.loads(pickle.dumps((book.at(), book)))
    monkeypatch.chdir("/")
    copy.add(["r1"], ["dog"])
    assert select(named(3), labeled=view).labeled.tolist() == [0]
    assert select(named(3), labeled=book).labeled.tolist() == [0, 1]


def test_names_and_targets_come_in_any_container(book):
    torch, pandas = pytest.importorskip("torch"), pytest.importorskip("pandas")
    book.add(torch.tensor([1, 2]), torch.tensor([[7], [8]]))
    book.add(np.array([b"a", b"b"]), pandas.Series([7, None], dtype="Int64"))
    book.add(pandas.Index(["c", "d"]), np.ma.masked_array([8.0, 9], [0, 1]))
    book.add((name for name in ["e\N{COMBINING ACUTE ACCENT} "]), [torch.tensor(7)])
    assert book.labels() == {"1": "7", "2": "8", "a": "7", "c": "8", "\xe9": "7"}
    scores = torch.tensor([[0.0, 9]], requires_grad=True)
    book.guess([3], scores.bfloat16().softmax(1), classes=np.array([7, 8]))
    assert book.classes == ("7", "8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["x", "y", "x"], ["cat", "cat", "dog"]), "entry 2, labels 'x' as 'dog', but entry 0"),
        ((["x", "y"], ["dog", "Cat"]), "entry 1, has the class 'Cat', .* from 'cat' in the book"),
        ((["x", "y"], ["sea lion", "sea  lion"]), "case or spacing from 'sea lion' in entry 0"),
        ((["x", "y"], ["cat", 1]), "by name and never by code"),
        ((["x", "y"], ["cat", "nan"]), "usually means none"),
        ((["x"], [0.5]), "holds='numbers'"),
        ((["x", "y"], ["cat"]), "2 names and 1 targets"),
        ((["x"], np.ones((1, 3))), "one value for each row"),
        ((["x"], [[0.5, 0.5]]), "one value for each row"),
        ((["x", " "], ANIMALS), "Entry 1 of names is empty"),
        (([True, False], ANIMALS), "names no row"),
        (([0.5], ["cat"]), "names no row"),
        (("x", "cat"), "must be a list"),
    ],
)
def test_a_doubtful_answer_is_refused_and_nothing_is_added(book, arguments, message):
    book.add(["a"], ["cat"])
    with pytest.raises((ValueError, TypeError), match=message):
        book.add(*arguments)
    assert (book.version, book.labels(), book.classes) == (1, {"a": "cat"}, ("cat",))


def test_declared_classes_may_differ_in_case(tmp_path):
    book = LabelBook(tmp_path / "b", classes=["a", "A"])
    book.add(["x", "y"], ["A", "a"])
    assert book.labels() == {"x": "A", "y": "a"}


def test_a_mistyped_class_can_go_once_no_row_has_it(book):
    book.add(["r0", "r1"], ["ctt", "dog"])
    book.guess(["r2"], [[0.25, 0.75]], classes=["ctt", "dog"])
    with pytest.raises(ValueError, match="'ctt' still has labels"):
        book.remove(["r1"], classes=["ctt"])
    book.add(["r0"], ["cat"])
    book.remove(classes=["ctt"])
    data = semi_supervised(named(3), labeled=book)
    assert data.classes.tolist() == ["dog", "cat"]
    assert by_row(data.train, "guesses", "unlabeled")[2] == [0.75, 0]
    assert semi_supervised(named(3), labeled=book.at(2)).classes.tolist() == ["ctt", "dog"]
    with pytest.raises(ValueError, match="never had a label for 'r9'"):
        book.remove(["r0", "r9"])


def test_whole_numbers_can_be_declared_to_be_measurements_later(book):
    book.add(["a"], [30])
    LabelBook(book.path, holds="numbers").add(["b"], np.float32([0.1]))
    assert book.labels() == {"a": 30, "b": 0.1}
    with pytest.raises(
        ValueError, match="entry 0, has the label 'old', and the book holds numbers"
    ):
        book.add(["c"], ["old"])
    LabelBook(book.path, holds="text").add(["c"], ["old"])
    with pytest.raises(ValueError, match="for 'c', has the label 'old'"):
        LabelBook(book.path, holds="numbers")


@pytest.mark.parametrize(
    ("guesses", "classes", "message"),
    [
        ([[2.5, -1.5]], ANIMALS, "'x' is not a row of probabilities"),
        ([[0.9, 0.9]], ANIMALS, "softmax"),
        ([[np.nan, 1]], ANIMALS, "softmax"),
        ([[0.5, 0.25, 0.25]], ANIMALS, r"shape \(1, 3\)"),
        ([1], ANIMALS, "a probability for each class"),
        ([[0.5, 0.5]], ["cat", "cat"], "'cat' twice"),
    ],
)
def test_guesses_must_be_probabilities(book, guesses, classes, message):
    with pytest.raises(ValueError, match=message):
        book.guess(["x"], guesses, classes=classes)
    assert book.version == 0


def test_guesses_in_many_parts_come_back_by_name(book, monkeypatch):
    monkeypatch.setattr("streams.labels.ledger._PART_VALUES", 6)
    shares = np.arange(100, dtype=np.float32) / 128
    book.guess(names(range(100)), np.column_stack([shares, 1 - shares]), classes=ANIMALS)
    book.guess(names(range(50)), np.column_stack([shares, 1 - shares])[:50], classes=ANIMALS[::-1])
    data = semi_supervised(named(np.arange(100)[::-1]), labeled=book)
    found = by_row(data.in_order(), "guesses", "unlabeled")
    assert [found[row][row < 50] for row in range(100)] == shares.tolist()


@pytest.mark.parametrize("kind", ["text", "database", "newer", "cut"])
def test_another_file_is_refused_and_left_alone(book, kind):
    path, message = book.path, "not a label book"
    book.add(names(range(2000)), ["cat"] * 2000)
    if kind == "text":
        path.write_text("name,label\na,cat\n" * 20)
    elif kind == "cut":
        path.write_bytes(path.read_bytes()[:20000])
        message = "is damaged"
    else:
        with closing(sqlite3.connect(path)) as sql:
            sql.execute(f"PRAGMA {'user_version' if kind == 'newer' else 'application_id'} = 2")
        message = "format version 2.*Upgrade" if kind == "newer" else message
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        LabelBook(path).add(["a"], ["cat"])
    assert path.read_bytes() == before


def test_a_book_that_has_gone_is_not_begun_again_unnoticed(book):
    book.path.unlink()
    with pytest.raises(FileNotFoundError, match="no label book"):
        book.add(["a"], ["cat"])


def test_the_seed_of_a_book_cannot_change(book):
    with pytest.raises(ValueError, match="made with seed=0"):
        LabelBook(book.path, seed=1)


def test_a_book_of_format_version_1_opens(recorded, tmp_path):
    book = LabelBook(shutil.copy(recorded / "formats" / "label-book-1.sqlite", tmp_path))
    assert book.labels(2) == {"r0": "cat", "r1": "dog", "r2": "dog"}
    assert book.labels() == {"r0": "cat", "r2": "dog", "r3": None}
    dataset = named(6, ["", "", "", "cat", "", ""])
    data = semi_supervised(dataset, labeled=book.at(base=0, promote=0.75), valid=0.5)
    assert data.classes.tolist() == ["cat", "dog", "bird"]
    assert by_row(data.valid, "targets") == {2: "dog", 3: "cat"}
    assert by_row(data.train, "guesses") == {0: [1, 0, 0], 1: [0, 1, 0]}
    assert by_row(data.train, "guesses", "unlabeled")[4] == [0.125, 0.125, 0.75]
    assert book.add(["r5"], ["bird"]) == 6


@posix
def test_a_change_is_all_or_nothing_under_kill_9(book):
    book.add(["first"], ["cat"])
    journal, size, hot = book.path.with_name("labels.sqlite-journal"), 30_000, 0
    writer = """
while True:
    version = book.version
    rows = [f"{version} {n:0>100}" for n in range(int(sys.argv[2]))]
    print(flush=True)
    book.add(rows, ["dog"] * len(rows))
    print(book.version, flush=True)
"""
    for wait in (0, 0, 0.02):
        before = book.path.stat().st_size
        with started(writer, book.path, size) as process:
            assert process.stdout.readline(), process.stderr.read()
            while book.path.stat().st_size == before:  # Until a part of the change is in the file.
                time.sleep(0.001)
            time.sleep(wait)
            process.send_signal(signal.SIGKILL)
            confirmed = process.stdout.read().split()
        hot += journal.exists()
        assert len(book.labels()) == 1 + size * (book.version - 1)
        assert book.version >= max(map(int, confirmed), default=1)
        assert is_sound(book)
    assert hot, "No kill fell within a change."
    assert book.add(["last"], ["cat"]) == book.version


@posix
def test_a_change_is_all_or_nothing_on_a_full_disk(book):
    book.add(["first"], ["cat"])
    before = book.path.read_bytes()
    writer = """
import resource
rows = [f"{n:0>100}" for n in range(30_000)]
for room in (0, 5_000, 50_000, 1_000_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    for change in (
        lambda: book.add(rows, ["dog"] * len(rows)),
        lambda: book.guess(rows, np.ones((len(rows), 1)), classes=["dog"]),
    ):
        try:
            change()
        except OSError as error:
            print(error)
"""
    output, errors = started(writer, book.path).communicate()
    assert output.count("Free some space on its disk; nothing was changed.") == 8, errors
    assert (book.version, book.labels(), book.classes) == (1, {"first": "cat"}, ("cat",))
    assert book.path.read_bytes() == before


def test_writers_work_beside_readers_who_see_only_whole_versions(tmp_path):
    path, dataset = tmp_path / "new.sqlite", named(200)
    writer = """
for start in range(int(sys.argv[2]), 200, 10):
    book.add([f"r{n}" for n in range(start, start + 5)], ["cat"] * 5)
"""
    writers, book = [started(writer, path, first) for first in (0, 5)], LabelBook(path)
    while True:
        is_over = None not in [process.poll() for process in writers]
        view = book.at()
        assert len(select(dataset, labeled=view).labeled) == 5 * view.version
        if is_over:
            break
    assert [process.communicate()[1] for process in writers] == ["", ""]
    assert view.version == 40


def test_threads_may_share_a_book(book):
    with ThreadPoolExecutor(4) as pool:
        versions = pool.map(lambda row: book.add([row], ["cat"]), range(12))
        assert sorted(versions) == list(range(1, 13))


def test_a_lock_that_stays_is_named(book, monkeypatch):
    monkeypatch.setattr("streams.labels.ledger._PATIENCE", 0.01)
    with closing(sqlite3.connect(book.path)) as sql:
        sql.execute("BEGIN IMMEDIATE")
        assert LabelBook(book.path).labels() == {}
        with pytest.raises(TimeoutError, match="Close the program that holds it"):
            book.add(["a"], ["cat"])
