"""`streams labels`."""

from pathlib import Path

import numpy as np
import pytest

from streams import LabelBook
from streams.cli import main


@pytest.fixture
def labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(["labels", *line.split()]) == status
        return "".join(capsys.readouterr())

    return run


def asked(path="ask.csv"):
    return [line.split(",")[0] for line in Path(path).read_text("utf-8-sig").splitlines()[1:]]


def test_a_round_from_the_shell(labels):
    np.savez("rows.npz", features=np.zeros((6, 5, 5)), targets=[-1, -1, -1, -1, -1, 3])
    assert "5 rows, and ask.html" in labels("ask b.sqlite ask.csv --data rows.npz")
    assert sorted(asked()) == list("01234")
    Path("ask.csv").write_text("name;label\n0;cat\n1;dog\n2;\n")
    assert "version 1: labeled 2 rows, new classes 'cat', 'dog'" in labels("add b.sqlite ask.csv")
    assert "version 1: no new answer" in labels("add b.sqlite ask.csv")
    guesses = [[0.5, 0.5], [0.1, 0.9], [0.4, 0.6]]
    LabelBook("b.sqlite").guess([1, 2, 3], guesses, classes=["cat", "dog"])
    labels("ask b.sqlite ask.csv --data rows.npz")
    assert asked() == ["3", "2", "4"]
    labels("ask b.sqlite ask.csv --count 1")
    assert asked() == ["3"]
    lines = [line.split() for line in labels("show b.sqlite").splitlines()]
    assert " ".join(lines[0]) == "b.sqlite, version 2: 2 labels and 3 guessed"
    assert ["cat", "1", "1"] in lines
    assert ["dog", "1", "2"] in lines
    assert "0 labels and 0 guessed" in labels("show b.sqlite --version 0")
    labels("export b.sqlite out.csv --version 1")
    assert Path("out.csv").read_text("utf-8-sig") == "name,label\n0,cat\n1,dog\n"
    labels("export b.sqlite out.csv --guesses")
    assert asked("out.csv") == ["1", "2", "3"]


def test_a_list_of_names_is_asked_about(labels):
    Path("names.txt").write_text("b.jpg\n\na.jpg\n")
    labels("ask b.sqlite ask.csv --list names.txt")
    assert asked() == ["b.jpg", "a.jpg"]


@pytest.mark.parametrize(
    "line", ["show typo", "export typo out.csv", "ask typo out.csv", "add typo absent.csv"]
)
def test_a_mistyped_path_makes_no_book(labels, line):
    assert "Check the path" in labels(line, status=1)
    assert not list(Path().iterdir())


def test_a_refused_answer_is_named_by_its_line_and_a_flag_settles_it(labels):
    Path("answers.csv").write_text("name,label\nx,a\ny,A\nz,\x1b[2J\n")
    refusal = labels("add b.sqlite answers.csv", status=1)
    assert "answers.csv, line 3" in refusal
    assert "--classes A" in refusal
    labels("add b.sqlite answers.csv --classes a,A")
    assert "\x1b" not in labels("show b.sqlite")
    assert len(LabelBook("b.sqlite").labels()) == 3
