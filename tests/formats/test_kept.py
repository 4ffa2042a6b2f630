"""Rows that can only be scanned are decoded once, into memory or the disk cache."""

import os
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.datasets import ColumnDataset
from streams.datasets.scanned import ScannedColumn
from streams.formats.kept import Keeper, kept
from streams.formats.local import StoredFile
from streams.settings import Allowance
from streams.spec import Spec, ragged
from tests.helpers import plain

KINDS = {
    "numbers": np.arange(40.0).reshape(20, 2),
    "text": ragged(["", "é\0", "\ud800", '"'] * 5),
    "bytes": ragged([b"", b"\xff\0"] * 10),
    "ragged": ragged(np.full((n % 3, n), n, np.int16) for n in range(20)),
    "words": ragged(ragged(["a"] * (n % 3)) for n in range(20)),
}


class Scans:
    def __init__(self, rows, step=3):
        self.rows, self.step, self.count = rows, step, 0

    def __call__(self):
        self.count += 1
        return (self.rows[at : at + self.step] for at in range(0, len(self.rows), self.step))

    def column(self, length=None):
        return ScannedColumn(Spec.of(self.rows), length or len(self.rows), self)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "decoded"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "rows").write_text("rows")
    return tmp_path / "rows"


def opened(scans, file=None, memory=0, name=""):
    files = [StoredFile(file)] if file else []
    keeper = Keeper("the rows", files, name, Allowance(memory))
    return kept(ColumnDataset({"features": scans.column()}), keeper, files)


def copies(cache):
    return sorted(cache.glob("*.v*"))


@given(st.lists(st.lists(st.integers(0, 19), max_size=6), max_size=5))
def test_a_scanned_column_gives_any_rows(requests):
    take = Scans(np.arange(20)).column().open()
    assert [take(np.array(rows, np.int64)).tolist() for rows in requests] == requests


def test_ascending_reads_share_one_scan():
    take = (scans := Scans(np.arange(20))).column().open()
    assert [take(np.arange(at, at + 4))[0] for at in range(0, 20, 4)] == [0, 4, 8, 12, 16]
    assert scans.count == 1


@pytest.mark.parametrize("length", [19, 21])
def test_a_scan_of_another_length_is_refused(length):
    with pytest.raises(OSError, match=f"no longer has the {length} rows"):
        Scans(np.arange(20)).column(length).open()(np.arange(length))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("memory", "has_file"), [(1 << 20, True), (0, True), (0, False), (900, True)]
)
def test_rows_are_scanned_once_wherever_they_are_kept(kind, memory, has_file, file, cache):
    scans = Scans(KINDS[kind])
    dataset = opened(scans, file if has_file else None, memory)
    assert scans.count == 0
    for rows in ([19, 0, 5, 5], [2, 1], []):
        assert plain(dataset.read(rows)) == plain({"features": KINDS[kind][rows]})
    assert scans.count == 1
    assert memory == 900 or len(copies(cache)) == (has_file and not memory)


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_run_finds_the_copy_unless_the_file_has_changed(kind, file, cache):
    scans = Scans(KINDS[kind])
    for _ in range(2):
        opened(scans, file).read([3])
    assert scans.count == 1
    file.write_text("other rows")
    opened(scans, file).read([3])
    assert (scans.count, len(copies(cache))) == (2, 1)


def test_a_pass_in_order_keeps_nothing(file, cache):
    assert len(next(opened(Scans(KINDS["numbers"]), file).blocks())["features"]) == 20
    assert not copies(cache)


def test_rows_over_the_budget_pass_through_little_memory(file, cache):
    rows = np.broadcast_to(np.arange(100_000.0)[:, None], (100_000, 100))
    dataset = opened(Scans(rows, 1000), file, 8 << 20)
    tracemalloc.start()
    try:
        assert dataset.read([99_999])["features"][0, 0] == 99_999
        assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 4
    finally:
        tracemalloc.stop()


def test_the_copy_that_has_gone_unused_the_longest_makes_room(file, cache, monkeypatch):
    monkeypatch.setenv("STREAMS_CACHE_MB", "1")
    scans = {name: Scans(np.full((50, 1000), ord(name))) for name in "abc"}
    held = opened(scans["b"], file, name="b")
    for name in "abac":
        (held if name == "b" else opened(scans[name], file, name=name)).read([0])
    assert sum(map(os.path.getsize, copies(cache))) <= 1 << 20
    assert held.read([49])["features"][0, 0] == ord("b")
    for name in "acb":
        opened(scans[name], file, name=name).read([0])
    assert {name: scans[name].count for name in scans} == {"a": 1, "b": 2, "c": 1}


@pytest.mark.parametrize("rows", [np.zeros((200, 1000)), ragged(["a" * 10_000] * 200)])
def test_a_copy_larger_than_the_bound_is_refused(rows, file, cache, monkeypatch):
    monkeypatch.setenv("STREAMS_CACHE_MB", "1")
    with pytest.raises(OSError, match="STREAMS_CACHE_MB allows 1 MB"):
        opened(Scans(rows), file).read([0])
    assert not copies(cache)
