import json
import shlex

import numpy as np
import pytest

from streams.cli import inspect, main
from tests.formats.hdf5.helpers import flip_a_bit, numbered, write, write_fuel

PIXELS = np.arange(10, 250, dtype="u1").reshape(20, 12)
LABELS = np.array([3, 7, 7, -1] * 5)


def printed(capsys, *words):
    assert main(["inspect", *map(str, words)]) == 0
    return capsys.readouterr().out


def summary(capsys, *words):
    return json.loads(printed(capsys, *words, "--json"), parse_constant=pytest.fail)


@pytest.fixture
def path(tmp_path):
    arrays = {"train/X": PIXELS, "train/y": LABELS, "test/X": PIXELS[:4], "test/y": LABELS[:4]}
    return write(tmp_path / "data.h5", arrays)


def test_it_shows_splits_shapes_ranges_classes_and_readers(path, capsys):
    text = printed(capsys, path)
    assert "train: 20 rows\n  features  (12,) uint8, from 10 to 249\n" in text
    assert "stored: 'train/X', contiguous" in text
    assert "reader: memory map" in text
    assert "classes   3: 5; 7: 10; no label: 5" in text
    assert "test: 4 rows" in text
    assert "streams repack" not in text


def test_json_holds_the_same_facts(path, capsys):
    train = summary(capsys, path)["splits"]["train"]
    features = train["sources"]["features"]
    assert (train["rows"], train["unlabeled"]) == (20, 5)
    assert (features["shape"], features["dtype"], features["range"]) == ([12], "uint8", [10, 249])
    assert [(entry["value"], entry["count"]) for entry in train["classes"]] == [(3, 5), (7, 10)]


def test_ragged_sources_and_splits_without_targets_are_described(recorded, capsys):
    split = summary(capsys, recorded / "fuel-files/layouts.hdf5")["splits"]["unlabeled"]
    assert (split["sources"]["images"]["shape"], split["classes"]) == ([None, None], None)


def test_a_built_dataset_is_found_by_name(capsys):
    assert summary(capsys, "digits")["provenance"]["builder"] == "digits"


def test_values_that_are_not_finite_are_pointed_out_and_stay_out_of_the_range(tmp_path, capsys):
    arrays = {"X": [[1.5, np.nan], [np.inf, -2]], "y": [0.5, 0.25]}
    train = summary(capsys, write(tmp_path / "data.h5", arrays))["splits"]["train"]
    features = train["sources"]["features"]
    assert (features["range"], features["all_finite"], train["classes"]) == ([-2, 1.5], False, None)


def test_labels_of_minus_and_plus_one_are_both_counted(tmp_path, capsys):
    path = write(tmp_path / "data.h5", {"X": PIXELS[:3], "y": [-1, 1, 1]})
    assert "-1: 1; 1: 2" in printed(capsys, path)


def test_a_large_file_is_sampled_and_not_decoded(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(inspect, "_SAMPLE_BYTES", 800)
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    text = printed(capsys, write(tmp_path / "data.h5", {"X": numbered(999, 3)}, compression="gzip"))
    assert "from 0 to 1004 in a sample of 40 rows" in text
    assert "reader: decoded once into the disk cache" in text
    assert not (tmp_path / "cache").exists()


def test_the_command_that_it_advises_makes_a_file_that_needs_none(tmp_path, capsys):
    path = write(tmp_path / "it's $mine.h5", {"a b": PIXELS, "c": PIXELS}, chunks=(1, 12))
    (advice,) = summary(capsys, path, "--source", "features=a b")["advice"]
    assert main(shlex.split(advice.partition(": streams ")[2])) == 0
    capsys.readouterr()
    assert summary(capsys, tmp_path / "it's $mine-repacked.hdf5")["advice"] == []


def test_an_ambiguous_file_is_listed_with_options_that_settle_it(tmp_path, capsys):
    path = write(tmp_path / "data.h5", {"left eye": PIXELS, "right eye": PIXELS, "y": LABELS})
    text = printed(capsys, path)
    assert "  right eye  (20, 12) uint8\n" in text
    assert "train: 20 rows" in printed(capsys, path, *shlex.split(text.partition("as in: ")[2]))


def test_each_file_can_be_one_row(tmp_path, capsys):
    files = [write(tmp_path / f"{n}.h5", {"image": PIXELS[:n], "label": n}) for n in (2, 3)]
    assert "2 rows\n  features  (None, 12)" in printed(capsys, *files, "--one-row-per-file")


def test_names_in_a_file_cannot_steer_the_terminal(tmp_path, capsys):
    path = write(tmp_path / "data.h5", {"X": PIXELS[:1], "y": ["a\x1b[2Jb"]})
    assert "a\\x1b[2Jb: 1" in printed(capsys, path)


def test_a_bad_file_is_one_line_and_a_failure(tmp_path, capsys):
    damaged = write(tmp_path / "bad.h5", {"X": PIXELS}, chunks=(1, 12), fletcher32=True)
    flip_a_bit(damaged, "X", (4, 0))
    (tmp_path / "page.h5").write_text("<html>")
    for path, cause in {damaged: "row 4", tmp_path / "page.h5": "web page"}.items():
        assert main(["inspect", str(path)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line


def test_every_public_file_is_described_or_refused_in_a_line(shared, capsys):
    for path in (shared / "reference" / "public-files").iterdir():
        status, (out, err) = main(["inspect", str(path)]), capsys.readouterr()
        assert path.name in (err if status else out)
        assert len(err.splitlines()) == status


def test_it_names_the_arrays_that_are_not_sources(tmp_path, capsys):
    path = write(tmp_path / "data.h5", {"X": PIXELS, "meta/grade": LABELS})
    assert "Not sources: 'meta/grade'" in printed(capsys, path)


def test_it_counts_the_classes_of_a_dataset_that_calls_them_something_else(tmp_path, capsys):
    arrays = {"features": PIXELS, "fine_labels": LABELS}
    path = write_fuel(tmp_path / "cifar100.hdf5", arrays, {"train": (0, 20)})
    assert "classes      3: 5; 7: 10" in printed(capsys, path)


def test_advice_is_given_as_options(tmp_path, capsys):
    files = [str(write(tmp_path / name, {"image": PIXELS, "label": PIXELS})) for name in "ab"]
    assert main(["inspect", *files]) == 1
    assert "Use --one-row-per-file if each file is one example, or --no-" in capsys.readouterr().err
    assert main(["inspect", "mnst"]) == 1
    assert "Did you mean 'mnist'?" in capsys.readouterr().err
