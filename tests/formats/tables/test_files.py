"""Parquet, Arrow and JSON Lines: what opening reads, partitions, and files as they are saved."""

import gzip
import json
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import streams
from streams import open_dataset

pytestmark = pytest.mark.filterwarnings("error")
FORMS = ["parquet", "feather", "arrows", "jsonl.gz"]


def numbered(count=60):
    rows = np.arange(count)
    return pd.DataFrame(
        {"a": rows, "b": rows / 2, "c": np.where(rows % 2, "odd", "even"), "label": rows % 3}
    )


@pytest.mark.parametrize("form", ["parquet", "feather"])
def test_selecting_reads_labels_and_categories_and_a_step_reads_each_column_once(
    saved, scans, form
):
    data = streams.semi_supervised(saved(numbered(), form), labeled=6, batch_size=5)
    assert {column for columns in scans for column in columns} == {"label", "c"}
    scans.clear()
    assert len(list(data.train)) == 12
    assert sorted(columns for columns in scans if columns != ["label"]) == [["a", "b"], ["c"]]


def test_parquets_footer_tells_lists_of_one_length_and_labels_without_gaps(tmp_path, monkeypatch):
    from streams.formats.tables.batches import BatchTable

    table = pa.table({"features": [[n, n] for n in range(300)], "label": range(300)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=100)
    read, values = [], BatchTable.values
    monkeypatch.setattr(
        BatchTable, "values", lambda t, c, a: read.append(len(a)) or values(t, c, a)
    )
    assert open_dataset(tmp_path / "a.parquet").spec["features"].shape == (2,)
    assert read == [100]


def test_lists_whose_lengths_only_add_up_as_if_dense_are_not_misread(tmp_path):
    rows = [[1, 2]] * 100 + [[5], [6, 7, 8]]
    pq.write_table(pa.table({"features": rows}), tmp_path / "a.parquet", row_group_size=100)
    with pytest.raises(ValueError, match=r"'features'.*differ in length"):
        open_dataset(tmp_path / "a.parquet").read([0])


def test_wide_row_groups_are_read_a_few_columns_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    monkeypatch.setattr("streams.formats.tables.parquet._LEAST_MEMORY", 1 << 20)
    monkeypatch.setattr("streams.formats.tables.batches.BLOCK_BYTES", 1 << 16)
    values = np.random.default_rng(0).random((40_000, 24), np.float32)
    pd.DataFrame(values).add_prefix("c").to_parquet(tmp_path / "a.parquet", row_group_size=30_000)
    held, before = [], pa.total_allocated_bytes()
    monkeypatch.setattr(
        "streams.formats.tables.columns._measured",
        lambda v: held.append(pa.total_allocated_bytes()) or v,
    )
    assert_array_equal(open_dataset(tmp_path / "a.parquet").whole("features"), values)
    assert max(held) - before < 1 << 20


def test_a_dot_in_a_name_is_no_nesting(tmp_path):
    pq.write_table(pa.table({"s": [{"x": 1}], "s.x": [2], "t": [3]}), tmp_path / "a.parquet")
    dataset = open_dataset(tmp_path / "a.parquet", sources={"features": ["t", "s.x"]})
    assert dataset.whole("features").tolist() == [[3, 2]]


@pytest.mark.parametrize("form", FORMS)
def test_a_table_over_the_budget_is_read_from_the_disk_cache(saved, monkeypatch, form):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    dataset = open_dataset(saved(numbered(), form))
    assert dataset.read([59, 4])["features"].tolist() == [[59, 29.5], [4, 2]]
    assert "disk cache" in dataset.storage("features")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.99])
def test_a_cut_off_part_is_refused_by_its_name(saved, form, kept):
    parts = [saved(numbered(), form) for _ in range(2)]
    data = parts[1].read_bytes()
    parts[1].write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(ValueError, match=r"part-1.*(cut off|empty)"):
        open_dataset(parts)


def test_a_stream_that_stops_between_batches_is_refused(saved):
    path = saved(numbered(), "arrows")
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="no end"):
        open_dataset(path)


def test_a_damaged_page_is_refused_by_its_file_when_it_is_read(tmp_path):
    path = tmp_path / "a.parquet"
    numbered(500).to_parquet(path, write_page_checksum=True, compression=None, use_dictionary=False)
    data = bytearray(path.read_bytes())
    data[500] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"a\.parquet .*damaged"):
        open_dataset(path).read([0])


@pytest.mark.parametrize("form", FORMS)
def test_a_file_without_rows_is_refused(saved, form):
    with pytest.raises(ValueError, match=r"part-0.* is empty"):
        open_dataset(saved(numbered(0), form))


@pytest.mark.parametrize(
    "write", ["write_parquet", "write_ipc", "write_ipc_stream", "write_ndjson"]
)
def test_files_that_polars_writes_open_alike(tmp_path, write):
    path = tmp_path / {"write_parquet": "a.parquet", "write_ndjson": "a.ndjson"}.get(
        write, "a.arrow"
    )
    frame = pl.from_pandas(numbered()).with_columns(d=pl.col("c").cast(pl.Categorical))
    getattr(frame, write)(path)
    dataset = open_dataset(path)
    codes = dataset.read([1])["categories"][0]
    names = dataset.spec["categories"].categories
    assert [own[code] for own, code in zip(names, codes, strict=True)] == ["odd", "odd"]


def test_a_partitioned_folder_has_its_keys_as_columns(tmp_path):
    frame = numbered(6).assign(c=["a/b", "a/b", "x y", None, "007", "007"], year=[9, 10] * 3)
    pq.write_to_dataset(pa.table(frame), tmp_path, partition_cols=["year", "c", "label"])
    (tmp_path / "_SUCCESS").touch()
    shutil.copytree(tmp_path / "year=9", tmp_path / "_temporary" / "year=9")
    dataset = open_dataset(tmp_path)
    batch = dataset.read(np.argsort(dataset.whole("features")[:, 0]))
    assert_array_equal(batch["features"], frame[["a", "b", "year"]])
    assert dataset.spec["categories"].categories == (("007", "a/b", "x y"),)
    assert batch["categories"].ravel().tolist() == [1, 1, 2, -1, 0, 0]
    assert batch["targets"].tolist() == [0, 1, 2] * 2


def test_a_partition_by_split_gives_splits(tmp_path):
    frame = numbered(6).assign(split=["train", "train", "val"] * 2)
    frame.to_parquet(tmp_path, partition_cols=["split"])
    dataset = open_dataset(tmp_path)
    assert dataset.split("valid").whole("features").tolist() == [[2, 1], [5, 2.5]]
    assert (len(dataset), dataset.spec["categories"].columns) == (4, ("c",))


def test_partitioned_folders_of_splits_keep_their_keys(tmp_path):
    for split, count in {"train": 6, "test": 3}.items():
        numbered(count).to_parquet(tmp_path / split, partition_cols=["label"])
    assert open_dataset(tmp_path, "test").whole("targets").tolist() == [0, 1, 2]


def test_a_delta_table_is_refused_since_its_files_keep_deleted_rows(tmp_path):
    numbered().to_parquet(tmp_path, partition_cols=["c"])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta table"):
        open_dataset(tmp_path)


LINES = ['{"text": "café\u2028one", "label": 0}', '{"label": 1, "text": "two"}']


@pytest.mark.parametrize(
    "data",
    [
        "\r\n".join(LINES).encode("utf-8-sig"),
        "\r\n".join(LINES).encode("utf-16"),
        ("\n \n" + "\n\n".join(LINES) + "\n\n").encode(),
        "\r".join(LINES).encode(),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_json_lines_open_as_they_are_saved(tmp_path, data, pack):
    path = tmp_path / ("a.jsonl" if pack is bytes else "a.jsonl.gz")
    path.write_bytes(pack(data))
    assert open_dataset(path).whole("features").tolist() == ["café\u2028one", "two"]


@pytest.fixture(params=[1, 1 << 20], ids=["a line at a time", "at once"])
def jsonl(request, tmp_path, monkeypatch):
    monkeypatch.setattr("streams.formats.tables.jsonl._BLOCK_LETTERS", request.param)

    def write(*rows):
        lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
        (tmp_path / "a.jsonl").write_text("\n".join(lines))
        return tmp_path / "a.jsonl"

    return write


def test_keys_may_appear_late_and_types_widen_late(jsonl):
    path = jsonl(
        {"a": 1, "when": "2020-01-01", "v": [], "day": "1970-01-02", "c": None},
        {"a": 2, "when": "2020-01-01", "v": [1], "day": "1970-01-02T12:00:00.000"},
        {"a": 2.5, "when": "never", "v": [0.5], "late": True, "c": "x", "label": 3},
    )
    dataset = open_dataset(path, sources=["features", "targets", "v"])
    assert_array_equal(
        dataset.whole("features"), [[1, 1, np.nan], [2, 1.5, np.nan], [2.5, np.nan, 1]]
    )
    assert dataset.spec["categories"].categories == (("2020-01-01", "never"), ("x",))
    assert [row.tolist() for row in dataset.whole("v")] == [[], [1], [0.5]]
    assert dataset.whole("targets").tolist() == [-1, -1, 3]


def test_the_nan_that_python_writes_is_missing_but_within_text(jsonl):
    text = 'say "NaN" \\'
    path = jsonl({"t": text, "a": np.nan, "label": np.nan}, {"t": np.nan, "a": 0.5, "label": "x"})
    rows = open_dataset(path, sources=["t", "a", "targets"]).read([0, 1])
    assert (rows["t"].tolist(), rows["targets"].tolist()) == ([text, ""], ["", "x"])
    assert_array_equal(rows["a"], [np.nan, 0.5])


def test_whole_numbers_past_int64_keep_their_digits_as_text(jsonl):
    ids = [5, 2**64 - 1, 2**64 - 2, 2**63, -7]
    path = jsonl(*({"id": n, "hashes": [n, 1], "mass": 1e30, "label": 0} for n in ids))
    dataset = open_dataset(path, sources=["id", "hashes", "mass"], names="id")
    assert dataset.whole("id").tolist() == list(dataset.names) == list(map(str, ids))
    assert [list(row) for row in dataset.whole("hashes")] == [[str(n), "1"] for n in ids]
    assert dataset.whole("mass").tolist() == [1e30] * 5


def test_long_whole_numbers_beside_fractions_are_floats_and_name_no_rows(jsonl):
    path = jsonl({"id": 2**64 - 1, "a": 1}, {"id": 2**64 - 2, "a": 2}, {"id": 0.5, "a": 3})
    assert open_dataset(path, sources=["id"]).whole("id").tolist() == [2.0**64, 2.0**64, 0.5]
    with pytest.raises(ValueError, match=r"'id' of .*a\.jsonl cannot name the rows"):
        list(open_dataset(path, names="id").names)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1, "b', r"line 4, is cut off or is not JSON"),
        ("{'a': 1}", r"line 4, is cut off or is not JSON"),
        pytest.param(
            '{"a": -Infinity}',
            r"line 4, has -Infinity",
            marks=pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 27, reason="25 reads it"),
        ),
        ("null", r"line 4, is not an object"),
        ('{"a": "1"}', r"line 4: the key 'a' changed from"),
        ('{"a": 1, "a": 2}', r"line 4: the key 'a' was specified twice"),
    ],
)
def test_a_bad_line_is_refused_by_its_number(jsonl, line, message):
    with pytest.raises(ValueError, match=rf"a\.jsonl.*{message}"):
        open_dataset(jsonl({"a": 1}, "", {"a": 2}, line, {"a": 3}))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["records", "columns", "split"])
def test_one_json_document_is_told_from_json_lines(tmp_path, orient, indent):
    numbered().to_json(tmp_path / "a.json", orient=orient, indent=indent)
    with pytest.raises(ValueError, match=r"not JSON Lines.*lines=True"):
        open_dataset(tmp_path / "a.json")


def test_json_lines_in_a_code_page_are_refused(tmp_path):
    (tmp_path / "a.jsonl").write_bytes('{"text": "café"}'.encode("cp1252"))
    with pytest.raises(ValueError, match="UTF-8"):
        open_dataset(tmp_path / "a.jsonl")
