"""Globs and braces stand for lists of files."""

import numpy as np
import pytest

from streams import open_dataset
from streams.formats.patterns import expanded
from tests.formats.hdf5.helpers import write


@pytest.fixture
def folder(tmp_path):
    for number in (10, 8, 9):
        write(tmp_path / f"part-{number:02}.h5", {"X": np.full((2, 1), number), "y": np.arange(2)})
    return tmp_path


def parts(given):
    return open_dataset(given).whole("features")[::2, 0].tolist()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.h5", [8, 9, 10]),
        ("**/part-0?.h5", [8, 9]),
        ("part-{08..10}.h5", [8, 9, 10]),
        ("part-{10,08}.h5", [10, 8]),
        ("part-{1*,0*}.h5", [10, 8, 9]),
    ],
)
def test_a_glob_is_sorted_and_braces_keep_their_order(folder, pattern, expected, monkeypatch):
    monkeypatch.chdir(folder)
    assert parts(pattern) == parts(folder / pattern) == parts([pattern]) == expected


def test_an_existing_path_is_never_a_pattern(folder):
    (folder / "part-08.h5").rename(folder / "part-[01]*.h5")
    assert parts(folder / "part-[01]*.h5") == [8]


def test_a_part_that_braces_spell_must_exist(folder):
    with pytest.raises(FileNotFoundError, match=r"1 name of .*part-07\.h5"):
        open_dataset(folder / "part-{07..10}.h5")


def test_a_glob_without_matches_says_where_it_looked(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(FileNotFoundError, match=f"No file matches.*looked for in {folder}"):
        open_dataset("*.parquet")


def test_an_absurd_range_is_refused_at_once():
    with pytest.raises(ValueError, match="more than 1,000,000 names"):
        expanded("part-{0..99999999999}.tar")
