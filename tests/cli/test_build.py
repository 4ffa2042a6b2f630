import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from streams.builders import convert
from streams.cli import main
from streams.files import writable
from streams.opening import open_dataset


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMS_DATA", str(tmp_path / "built"))
    Path("table.csv").write_text('id,x,kind\nA1,"1,125",a\nA2,2,\n')
    Path("sheet.xlsx").touch()
    np.savez("a.npz", [[1], [2]], [3, 4])


def test_a_build_says_what_it_wrote_and_where(tmp_path, capsys):
    assert main(["build", "digits"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"Wrote {tmp_path / 'built' / 'digits.hdf5'} (0.1 MB)",
        "  train: 1,500 rows of features (1, 8, 8) uint8; targets (1,) uint8",
        "  test: 297 rows of features (1, 8, 8) uint8; targets (1,) uint8",
    ]


def test_an_output_without_a_suffix_may_have_a_datasets_name():
    assert main(["build", "digits", "--output", "mnist"]) == 0
    assert len(open_dataset("./mnist")) == 1500


def test_the_options_for_a_table_reach_it():
    command = "build --from table.csv --output new/t.h5 --target kind --drop id --decimal ,"
    assert main(command.split()) == 0
    assert open_dataset("new/t.h5").whole("features").tolist() == [[1.125], [2]]


def test_the_options_for_images_reach_them():
    Path("images").mkdir()
    Image.new("L", (50, 50)).save("images/a.png")
    command = "build --from images --output i.h5 --size 20x30 --compress"
    assert main(command.split()) == 0
    assert open_dataset("i.h5").spec["features"].shape == (1, 20, 30)


def test_the_options_for_arrays_reach_them():
    command = "build --from a.npz --output a.h5 --features arr_0 --target arr_1"
    assert main(command.split()) == 0
    assert open_dataset("a.h5").whole("targets").tolist() == [3, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a dataset"),
        ("cifar-10", "Did you mean 'cifar10'"),
        ("table.csv", "pass it as --from"),
        ("mnist --from absent", "There is no absent"),
        ("digits --target kind", "--target is for your own data"),
        ("digits --output .", "it is a folder"),
        ("--from table.csv", "pass --output FILE"),
        ("--from absent.npz --output o", "There is no absent.npz"),
        ("--from table.csv --output o", "pass --target COLUMN"),
        ("--from table.csv --output table.csv --target kind", "also an input"),
        ("--from table.csv --output o --target kind", "line 2, column 1 ('id')"),
        ("--from table.csv --output o --target kind --drop di", "no column 'di'"),
        ("--from table.csv --output o --target kind --decimal ;", "not a decimal mark"),
        ("--from table.csv --output o --target kind --size 8", "--size doesn't apply"),
        ("--from table.csv --output o --target kind --drop id x", "Pass --drop id --drop x"),
        ("--from table.csv --output o --target the kind", "'kind' belongs to no flag"),
        ("--from table.csv --output o --target 2", "pass --no-header"),
        ("--from table.csv --output o --target kind --encoding x", "as in --encoding cp1251"),
        ("--from table.csv --output o --features kind", "Add --table"),
        ("--from a.npz --output o --no-header", "--no-header doesn't apply"),
        ("digits --no-header", "--no-header is for your own data"),
        ("--from . --output o --size 0x8", "size=0 is too small"),
        ("--from sheet.xlsx --output o", "Save the sheet as CSV"),
    ],
)
def test_a_refusal_is_one_line_and_a_failing_status(capsys, arguments, message):
    assert main(["build", *arguments.split()]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("o").exists()


def test_a_table_may_have_no_header_and_any_encoding():
    Path("t.csv").write_text("\n".join(["кит,1,2", "лев,3,4"]), "cp1251")
    command = "build --from t.csv --output t.h5 --no-header --target 0 --drop 1 --encoding cp1251"
    assert main(command.split()) == 0
    assert open_dataset("t.h5").spec["targets"].class_names == ("кит", "лев")
    assert open_dataset("t.h5").whole("features").tolist() == [[2], [4]]


def test_an_output_that_ends_in_a_slash_is_a_folder_for_the_file():
    np.save("pool.npy", [[1]])
    assert main(["build", "digits", "--output", "new/"]) == 0
    assert main(["build", "--from", "pool.npy", "--output", "new/"]) == 0
    assert sorted(os.listdir("new")) == ["digits.hdf5", "pool.hdf5"]
    with pytest.raises(OSError, match="it is a folder"):
        writable("other/")
    assert not Path("other").exists()


@pytest.mark.parametrize(("save", "suffix"), [(np.savez, ".npz"), (np.save, ".npy")])
def test_a_numpy_file_under_another_name_is_to_be_renamed(capsys, save, suffix):
    with open("data.h5", "wb") as file:
        save(file, [[1]])
    assert main(["build", "--from", "data.h5", "--output", "o"]) == 1
    assert f"Rename it to end in {suffix}" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["\x1b[2J.csv", "\x1b[2J.npy", "\x1b[2J.other"])
def test_escape_characters_in_a_name_stay_text(capsys, name):
    Path(name).write_text("x,y\n1,2\n")
    assert main(["build", "--from", name, "--output", "o", "--target", "kind"]) == 1
    with pytest.raises(ValueError) as refusal:
        convert(name, "o", target="kind")
    for message in (capsys.readouterr().err, str(refusal.value)):
        assert "\\x1b[2J" in message
        assert "\x1b" not in message


def written_bytes(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split("wchar:")[1].split()[0])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="watches the build through /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_build_that_is_stopped_midway_leaves_the_old_file_and_no_other(tmp_path, number):
    (tmp_path / "built").mkdir()
    old = tmp_path / "built" / "shapes50k20x20.hdf5"
    old.write_bytes(b"old")
    with subprocess.Popen(
        [sys.executable, "-m", "streams", "build", "shapes50k20x20"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and written_bytes(process) < 10 << 20:
            time.sleep(0.02)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode in (130, -number)
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]
