import numpy as np
import pandas as pd
import pytest

from streams import open_dataset
from streams.formats import format_of
from tests.contracts import formats


def table(path, start=0):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame({"a": np.arange(start, start + 4.0), "label": 0}).to_parquet(path)
    return path


def test_tables_beside_shards_of_the_same_name_are_not_the_data(tmp_path):
    formats.shards(tmp_path)
    for shard in list(tmp_path.iterdir()):
        table(shard.with_suffix(".parquet"))
    assert list(open_dataset(tmp_path).names) == formats.NAMES


def test_a_link_within_a_folder_repeats_no_rows(tmp_path):
    table(tmp_path / "v2" / "part.parquet")
    (tmp_path / "latest").symlink_to("v2")
    assert len(open_dataset(tmp_path)) == 4


def test_a_folder_of_files_that_are_not_parts_names_the_pattern(tmp_path):
    assert format_of(table(tmp_path / "_a.parquet").parent).name == "folder"
    with pytest.raises(ValueError, match=r"pattern such as .*_\*"):
        open_dataset(tmp_path)
    assert len(open_dataset(tmp_path / "_*")) == 4


def test_a_glob_may_lie_in_a_folder_with_brackets(tmp_path):
    table(tmp_path / "run[1]" / "a.parquet")
    assert len(open_dataset(tmp_path / "run[1]" / "*.parquet")) == 4


def test_lists_that_begin_alike_keep_their_own_copies_and_a_pass_makes_none(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    first, *others = (table(tmp_path / f"{number}.parquet", number) for number in range(3))
    for copies, other in enumerate(others):
        dataset = open_dataset([first, other], sources="features")
        assert sum(len(block["features"]) for block in dataset.blocks()) == 8
        assert len(list(tmp_path.glob("cache/decoded/*.v1"))) == copies
        dataset.read([0])
        assert len(list(tmp_path.glob("cache/decoded/*.v1"))) == copies + 1
