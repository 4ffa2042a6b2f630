import argparse
import shlex
import warnings

import h5py
import numpy as np
import pytest

import streams
from streams import Selection, long_tailed, open_dataset, per_class, select
from streams.cli import as_flags, main, reporting_errors
from streams.cli.selection_options import add_selection_options, budget
from streams.errors import Option


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    return main(["select", "digits", *words.split()])


def test_it_saves_a_selection_and_prints_the_counts(capsys):
    assert run("--labeled 30 --valid 10% --seed 2 --protocol usb --output a.json") == 0
    expected = select(open_dataset("digits"), labeled=30, valid=0.1, seed=2, protocol="usb")
    lines = capsys.readouterr().out.splitlines()
    assert Selection.load("a.json") == expected
    assert expected.fingerprint in lines[0]
    assert [line.split()[2] for line in lines[1:]] == ["labeled", *["3"] * 10, "30"]


def test_it_holds_out_listed_groups_and_labels_by_row_or_from_a_list(tmp_path, capsys):
    rows = {"features": np.zeros((40, 1)), "targets": np.arange(40) % 2}
    with h5py.File("a.h5", "w") as file:
        file.update(rows, subject=np.arange(40) // 5)
    (tmp_path / "published.txt").write_text("0\n1\n")
    flags = "a.h5 --source features --source targets --source subject --groups subject "
    flags += "--test groups:3,4 --valid 1 --label-by row --labeled"
    assert main(f"select {flags} 4 published.txt".split()) == 0
    assert "10 to test on (groups: 2)" in capsys.readouterr().out
    for name, labeled in (("4", 4), ("published", 2)):
        chosen = Selection.load(f"a-{name}-seed0.json")
        assert (len(chosen.labeled), chosen.test.tolist()) == (labeled, list(range(15, 25)))
    assert main(f"preview {flags} published.txt".split()) == 0
    assert "10 rows in 2 groups, held out of the training split" in capsys.readouterr().out
    assert run("--labeled 10 --test groups:3") == 1
    assert "with --groups" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ("grid", "digits-{}-seed{}.json"),
        ("grid/", "digits-{}-seed{}.json"),
        ("grid/{labeled}@{seed}.json", "{}@{}.json"),
    ],
)
def test_a_grid_has_a_file_for_each_count_and_seed(tmp_path, output, name):
    assert run(f"--labeled 10 20 --seed 0 1 2 --output {output}") == 0
    expected = {name.format(count, seed) for count in (10, 20) for seed in range(3)}
    assert {path.name for path in (tmp_path / "grid").iterdir()} == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--labeled 10 20 --output a.json", "Several selections"),
        ("--labeled 10 1499", "--short take_all"),
        ("--labeled 0", "labeled side empty"),
        ("--labeled 10 --classes 1,x", "class 'x'"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(tmp_path, capsys, words, message):
    assert run(words) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_another_selection_is_replaced_only_by_force():
    assert [run(f"--labeled {n} --output a.json") for n in (10, 10, 20)] == [0, 0, 1]
    assert len(Selection.load("a.json").labeled) == 10
    assert run("--labeled 20 --output a.json --force") == 0
    assert len(Selection.load("a.json").labeled) == 20


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1_000", 1000),
        ("0.1", 0.1),
        ("1.1%", 0.011),
        ("all", None),
        ("100%", None),
        ("100.0 %", None),
        ("per-class:4", per_class(4)),
        ("long_tailed(150, 100)", long_tailed(150, 100)),
        ("long_tailed:9:3:reverse", long_tailed(9, 3, reverse=True)),
        ("Cat=5, 7=3", {"Cat": 5, "7": 3}),
    ],
)
def test_budgets_are_read_as_typed(text, expected):
    assert budget(text) == expected


@pytest.mark.parametrize("text", ["1,000", "ten", "a=1,a=2", "per_class:0", ""])
def test_other_text_is_no_budget(text):
    with pytest.raises(argparse.ArgumentTypeError, match="not a budget like"):
        budget(text)


def test_a_hundred_per_cent_labels_every_row_and_cannot_be_held_out(capsys):
    assert run("--labeled 100% --output a.json") == 0
    assert len(Selection.load("a.json").labeled) == 1500
    for every in ("100%", "all"):
        with pytest.raises(SystemExit):
            run(f"--labeled 10 --valid {every}")
        assert "is every row. Hold out fewer" in capsys.readouterr().err


def test_the_command_tells_its_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"streams {streams.__version__}\n"


@pytest.mark.filterwarnings("default")
def test_no_name_steers_the_terminal_through_an_error_or_a_warning(capsys):
    name = "\x1b[2J\r.h5"

    def work():
        warnings.warn(name, stacklevel=1)
        raise OSError(name)

    assert reporting_errors("streams", work) == main(["preview", name]) == 1
    with pytest.raises(SystemExit):
        main(["preview", "digits", "--json", name])
    printed = capsys.readouterr().err
    assert "\x1b" not in printed
    assert printed.count(r"\x1b[2J\r.h5") >= 4


@pytest.mark.parametrize(
    "option",
    [
        Option("unlabeled", None),
        Option("unlabeled", {"cat": 5, "sea lion": 3}),
        Option("valid", per_class(4)),
        Option("unlabeled", long_tailed(9, 3)),
        Option("stratify", ("targets", 0)),
        Option("stratify", None),
        Option("classes", ["2", "3"]),
        Option("pool_has_labeled", False),
    ],
    ids=str,
)
def test_advice_can_be_typed_as_it_is_shown(option):
    add_selection_options(parser := argparse.ArgumentParser())
    assert vars(parser.parse_args(shlex.split(as_flags(option)))) == {option.name: option.value}
