"""Patterns, saved indexes, commands, and what would have to be fetched whole."""

import json
import os
import re
import shlex
import shutil
import zlib
from urllib.request import urlopen

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image

import streams
from servers import KEY, SECRET
from streams.cli import main
from streams.formats import ranges, shard_index
from streams.formats.tables import survey
from streams.settings import cache_folder
from tests.conftest import ROOT


def shard(path, labels):
    with webdataset.TarWriter(str(path), mtime=0) as writer:
        for row, label in enumerate(labels):
            members = {"npy": np.full(1000, row), "cls": label, "json": {"age": row}}
            writer.write({"__key__": f"{path.stem}-{row}", **members})
    return path


@pytest.fixture
def all_is_large(monkeypatch):
    for module in (ranges, shard_index, survey):
        monkeypatch.setattr(module, "WORTH_A_WARNING", 1)


def test_patterns_and_prefixes_give_the_files_that_they_give_on_a_disk(bucket, tmp_path):
    names = ["a/1", "a/10", "a/2", "a/.3", "a/b/4", "a-b/5", "run[1]/6", "run1/7"]
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / f"{name}.npy", np.full((1, 2), number))
    root = bucket.upload(tmp_path)
    for pattern in ["a/*.npy", "**/*.npy", "a/?.npy", "a/{2,1}.npy", "*/[4-7].npy", "run[1]/6.npy"]:
        local, remote = streams.open_dataset(tmp_path / pattern), bucket.open(f"{root}/{pattern}")
        assert remote.whole("features").tolist() == local.whole("features").tolist()
    mixed = bucket.open([tmp_path / "a/2.npy", f"{root}/a/1.npy"])
    assert mixed.whole("features")[:, 0].tolist() == [2, 0]


def test_a_listing_goes_on_over_its_pages_and_gives_a_folder_of_images(
    bucket, tmp_path, monkeypatch
):
    monkeypatch.setattr(bucket.proxy.server, "PAGE", 2, raising=False)
    for row in range(5):
        (tmp_path / "train" / "ab"[row % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2), (row, 0, 0)).save(
            tmp_path / "train" / "ab"[row % 2] / f"{row}.png"
        )
    (tmp_path / "list.csv").write_text("file,label\ntrain/b/3.png,x\ntrain/a/0.png,y\n")
    root = bucket.upload(tmp_path)
    for pattern, index in [("", None), ("/train/a/*.png", None), ("", "list.csv")]:
        local = streams.open_dataset(f"{tmp_path}{pattern}", index=index)
        remote = bucket.open(f"{root}{pattern}", index=index)
        assert list(remote.names) == list(local.names) and remote.spec == local.spec
        np.testing.assert_array_equal(*(list(d.whole("features")) for d in (remote, local)))


def test_the_labeled_rows_of_a_remote_dataset_are_fetched_once(bucket, tmp_path):
    np.savez(tmp_path / "a.npz", X=np.zeros((200, 10_000), np.float32), y=np.arange(200) % 2)
    dataset = bucket.open(bucket.upload(tmp_path / "a.npz"))
    pool = {"features": np.zeros((40, 10_000), np.float32)}
    data = streams.semi_supervised(dataset, labeled=10, unlabeled=pool, batch_size=5)
    for _ in range(3):
        assert len(list(data.train)) == 8
    assert 10 * 40_000 <= bucket.proxy.nbytes < 12 * 40_000


def test_a_large_chunk_is_fetched_once_for_the_batches_that_follow_each_other(bucket, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("X", data=np.ones((600, 1000), np.float32), chunks=(300, 1000))
    dataset = bucket.open(bucket.upload(tmp_path / "a.h5"))
    for rows in np.split(np.arange(600), 15):
        assert dataset.read(rows)["features"].all()
    assert bucket.proxy.nbytes < 1.05 * 600 * 4000


def test_features_of_one_value_are_not_taken_for_labels(bucket, tmp_path):
    np.save(tmp_path / "tokens.npy", np.arange(100_000))
    assert bucket.open(bucket.upload(tmp_path / "tokens.npy")).read([7])["features"] == [7]
    assert bucket.proxy.nbytes < 10_000


def test_a_saved_index_spares_another_machine_the_scan(bucket, tmp_path, all_is_large, capsys):
    for name in "ab":
        bucket.upload(shard(tmp_path / f"{name}.tar", [0, 1] * 20))
    sources = {"features": "npy", "targets": "json/age"}
    with pytest.warns(UserWarning, match="fetched whole.*`streams index`"):
        bucket.open(f"{bucket.url}/*")
    named = [f"--source={name}={path}" for name, path in sources.items()]
    assert not main(["index", bucket.url, *named, *bucket.flags])
    assert capsys.readouterr() == (
        f"Indexed 80 rows in 2 shards, as in {bucket.url}/.a.tar.index\n",
        "",
    )
    shutil.rmtree(cache_folder())
    bucket.proxy.reset()
    assert bucket.open(f"{bucket.url}/*").whole("targets").tolist() == [0, 1] * 40
    dataset = bucket.open(f"{bucket.url}/*", sources=sources)
    assert (dataset.names[41], dataset.whole("targets")[41]) == ("b-1", 1)
    assert bucket.proxy.nbytes < 10_000


def test_the_index_of_a_replaced_shard_is_passed_over(bucket, tmp_path):
    address = bucket.upload(shard(tmp_path / "a.tar", labels := [0] * 40))
    assert not main(["index", address, *bucket.flags])
    labels[20] = 1  # Neither the size nor the ends show it.
    bucket.upload(shard(tmp_path / "a.tar", labels))
    assert bucket.open(address).whole("targets").tolist() == labels


def test_an_index_that_was_made_on_a_disk_holds_for_a_file_of_that_time(
    bucket, tmp_path, recorded, all_is_large
):
    if not hasattr(server := bucket.proxy.server, "folder"):
        pytest.skip("sets the times of the server's files")
    address = bucket.upload(recorded / "formats" / "shard-index-1") + "/rows.tar"
    os.utime(path := server.folder / address.removeprefix("s3://bucket/"), (1e9, 1e9))
    assert bucket.open(address).whole("targets").tolist() == [0, 1]
    shutil.rmtree(cache_folder())
    index = path.with_name(".rows.tar.index")
    index.write_bytes(zlib.compress(json.dumps({"version": 2}).encode()))
    with pytest.raises(ValueError, match=r"\.rows\.tar\.index has format version 2"):
        bucket.open(address)
    index.write_bytes(b"cut off")
    with pytest.warns(UserWarning, match="no saved index holds"):
        assert len(bucket.open(address)) == 2


def test_what_no_range_can_read_is_fetched_with_a_warning(bucket, tmp_path, all_is_large):
    np.savez_compressed(tmp_path / "a.npz", X=np.eye(4))
    with pytest.warns(UserWarning, match="'features' in .*a.npz are fetched .* it is compressed"):
        dataset = bucket.open(bucket.upload(tmp_path / "a.npz"))
    assert dataset.read([2])["features"].tolist() == [[0, 0, 1, 0]]


def test_a_survey_that_has_to_fetch_a_wide_column_says_so(bucket, tmp_path, all_is_large):
    table = pa.table({"features": list(np.random.default_rng(0).random((100, 50)))})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=10)
    assert bucket.open(bucket.upload(tmp_path / "a.parquet")).spec["features"].shape == (50,)
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=10, write_statistics=False)
    with pytest.warns(UserWarning, match="Opening fetches all of 'features' in s3://"):
        bucket.open(bucket.upload(tmp_path / "a.parquet"))


def test_a_prefix_is_told_from_an_object_without_a_retry(bucket, tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "X.npy", np.ones((3, 2)))
    address = bucket.upload(tmp_path / "in")
    assert len(bucket.open(address)) == len(bucket.open(f"{address}/")) == 3
    assert bucket.proxy.requests <= 5


def test_what_cannot_be_read_from_a_server_is_refused(bucket, tmp_path):
    (tmp_path / "a.csv").write_text("a,label\n1,2\n")
    (tmp_path / "empty.npy").touch()
    (tmp_path / "page.h5").write_text("<html>")
    np.save(tmp_path / "turned.npy", np.ones((3, 4), order="F"))
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        file["own"], file["X"] = np.zeros((3, 2)), h5py.ExternalLink("other.h5", "own")
    root = bucket.upload(tmp_path)
    for name, cause in {
        "a.csv": "a CSV file, which cannot be read from a server",
        "empty.npy": "is empty",
        "page.h5": "is a web page",
        "turned.npy": "Fortran order",
        "linked.h5": "is a link to other.h5, which is not followed",
    }.items():
        with pytest.raises((ValueError, OSError), match=cause):
            bucket.open(f"{root}/{name}")


def test_commands_take_addresses_and_storage_options(bucket, tmp_path, capsys):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"], file["y"] = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
    np.save(tmp_path / "pool.npy", np.ones((30, 2)))
    address, pool = bucket.upload(tmp_path / "a.h5"), bucket.upload(tmp_path / "pool.npy")
    assert not main(["inspect", address, *bucket.flags])
    assert "fetched by ranges" in capsys.readouterr().out
    preview = ["preview", address, "--labeled=4", "--batch-size=2", "--unlabeled", pool]
    assert not main([*preview, *bucket.flags])
    for _ in range(2):
        assert not main(["repack", address, "--output", f"{tmp_path}/b.h5", *bucket.flags])
    assert streams.open_dataset(tmp_path / "b.h5").read([3])["features"].tolist() == [[6, 7]]
    assert main(["index", pool, *bucket.flags])
    assert "is no tar shard" in capsys.readouterr().err


def test_the_examples_in_the_manual_run(bucket, tmp_path, monkeypatch, capsys):
    """They name a bucket, and so run here, where the environment leads to the test's server."""
    variables = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    variables |= dict.fromkeys(["AWS_ENDPOINT_URL", "LAB_ENDPOINT"], bucket.proxy.url)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    shard(tmp_path / "labeled.tar", [0, 1] * 50)
    for name in (f"pool-00{number}.tar" for number in range(4)):
        bucket.proxy.server.upload(name, shard(tmp_path / name, [0] * 100))
    page = (ROOT / "docs" / "remote.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)), names := {})
    assert len(names["pool"]) == 400
    [(command, output)] = re.findall(r"^\$ streams (.*)\n(.*\n)", page, re.M)
    assert not main(shlex.split(command)) and capsys.readouterr().out == output


@pytest.mark.parametrize("is_stale", [False, True])
def test_an_index_from_a_disk_is_never_taken_for_a_corrected_upload(bucket, tmp_path, is_stale):
    path = shard(tmp_path / "a.tar", labels := [0] * 40)
    assert not main(["index", str(path)])
    labels[20] = int(is_stale)  # Neither the size nor the ends show it.
    address = bucket.upload(shard(path, labels) if is_stale else path)
    bucket.upload(tmp_path / ".a.tar.index")
    assert bucket.open(address).whole("targets").tolist() == labels
    if not hasattr(bucket.proxy.server, "folder"):  # Its ETags are S3's.
        assert (bucket.proxy.nbytes > path.stat().st_size) == is_stale


def test_an_index_in_a_web_servers_folder_holds_until_the_shard_is_corrected(bucket, tmp_path):
    if not hasattr(server := bucket.proxy.server, "folder"):
        pytest.skip("works in the server's folder")
    bucket.upload(shard(tmp_path / "a.tar", labels := [0] * 40))
    path = server.folder / bucket.prefix / "a.tar"
    assert not main(["index", str(path)])
    for is_stale in (False, True):
        bucket.proxy.reset()
        assert streams.open_dataset(f"{bucket.web}/a.tar").whole("targets").tolist() == labels
        assert (bucket.proxy.nbytes > path.stat().st_size) == is_stale
        labels[20] = 1
        shard(path, labels)
        path.with_name(".a.tar.index").touch()


def test_an_index_from_a_server_is_not_taken_for_a_corrected_copy(bucket, tmp_path):
    address = bucket.upload(shard(tmp_path / "a.tar", labels := [0] * 40))
    assert not main(["index", address, *bucket.flags])
    with urlopen(f"{bucket.web}/.a.tar.index") as reply:
        (index := tmp_path / "index").write_bytes(reply.read())
    labels[20] = 1
    address = bucket.upload(shard(tmp_path / "a.tar", labels), "copy/a.tar")
    bucket.upload(index, "copy/.a.tar.index")
    assert bucket.open(address).whole("targets").tolist() == labels
