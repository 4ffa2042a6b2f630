"""Servers and settings that would give wrong rows with no error, if they were taken on trust."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset

import streams
from servers import SECRET, Proxy
from streams.cli import main
from streams.formats.remote import RemoteError


def write(path, features):
    labels = np.arange(len(features)) % 2
    if path.suffix == ".npz":
        np.savez(path, X=features, y=labels)
    elif path.suffix == ".parquet":
        table = pa.table({"features": list(features), "label": labels})
        pq.write_table(table, path, row_group_size=50, compression="none", use_dictionary=False)
    else:
        with webdataset.TarWriter(str(path)) as writer:
            for row, label in enumerate(labels.tolist()):
                writer.write({"__key__": f"{path.stem}-{row}", "npy": features[row], "cls": label})
    return path


def test_a_reply_that_ends_early_and_in_good_order_is_retried(bucket, tmp_path):
    features = np.arange(4000.0).reshape(4, 1000)
    dataset = bucket.open(bucket.upload(write(tmp_path / "a.npz", features)))
    turns = iter(["cut"])
    bucket.proxy.faults = lambda request: next(turns, None)
    np.testing.assert_array_equal(dataset.read([1, 2], ["features"])["features"], features[1:3])
    bucket.proxy.faults = lambda request: "cut"
    with pytest.raises(RemoteError, match=r"8 attempts.*fewer bytes"):
        dataset.read([1, 2], ["features"])


def test_web_addresses_that_differ_only_after_the_question_mark(bucket, tmp_path, monkeypatch):
    for number in range(2):
        bucket.upload(write(tmp_path / f"{number}.tar", np.full((4, 2), number)))
    passed_on = bucket.proxy._passed_on

    def by_query(request, fault):
        target = request.target.replace("/get.", f"/{request.target[-1]}.")
        return passed_on(request._replace(target=target), fault)

    monkeypatch.setattr(bucket.proxy, "_passed_on", by_query)
    first, second = (f"{bucket.web}/get.tar?version={number}" for number in range(2))
    both = streams.open_dataset([first, second])
    assert both.whole("features")[:, 0].tolist() == [0] * 4 + [1] * 4


def test_a_server_that_cannot_tell_of_a_change_is_refused(bucket, tmp_path):
    bucket.upload(write(tmp_path / "a.npz", np.ones((4, 2))))
    bucket.proxy.faults = lambda request: "no-version"
    with pytest.raises(RemoteError, match=r"a\.npz gives neither an ETag nor a time"):
        streams.open_dataset(f"{bucket.web}/a.npz")


@pytest.mark.parametrize("name", ["endpoint", "aws_endpoint_url"])
def test_an_endpoint_that_a_variable_overrules_is_refused(bucket, tmp_path, monkeypatch, name):
    address = bucket.upload(write(tmp_path / "a.npz", np.ones((4, 2))))
    bucket.options[name] = bucket.options.pop("endpoint")
    with Proxy(bucket.proxy.server) as other:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", other.url)
        with pytest.raises(ValueError, match="the other one in AWS_ENDPOINT_URL_S3"):
            bucket.open(address)
        assert not other.requests
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", bucket.proxy.url)
    assert len(bucket.open(address)) == 4


def test_an_address_in_place_of_a_list_of_rows_is_refused_without_its_signature(bucket):
    rows = {"features": np.ones((4, 2)), "targets": np.arange(4) % 2}
    with pytest.raises(ValueError, match=r"rows\.txt is on a server") as caught:
        streams.semi_supervised(rows, labeled=f"{bucket.web}/rows.txt?token={SECRET}")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(("kind", "count"), [("parquet", 1200), ("tar", 6)])
def test_repack_fetches_once_what_it_shuffles(bucket, tmp_path, kind, count):
    path = write(tmp_path / f"a.{kind}", np.random.default_rng(0).random((count, 2000)))
    address, outputs = bucket.upload(path), [tmp_path / "out" / f"{n}.h5" for n in range(2)]
    for given, output in zip((str(path), address), outputs, strict=True):
        assert not main(["repack", given, "--shuffle", f"--output={output}", *bucket.flags])
    assert kind == "tar" or bucket.proxy.nbytes < 1.5 * path.stat().st_size
    assert sorted((tmp_path / "out").iterdir()) == outputs
    local, remote = map(streams.open_dataset, outputs)
    assert remote.spec == local.spec and list(remote.names or ()) == list(local.names or ())
    for source in local.sources:
        np.testing.assert_array_equal(remote.whole(source), local.whole(source))
