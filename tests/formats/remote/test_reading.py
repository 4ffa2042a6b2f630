"""Each format gives from a server what it gives from a disk, and fetches little else."""

import pickle

import numpy as np
import pytest

import streams
from streams.datasets.extents import extents_in
from tests.formats.remote.written import ROWS, WRITERS, assert_same


@pytest.fixture(scope="module", params=WRITERS)
def written(request, tmp_path_factory, server):
    folder = tmp_path_factory.mktemp(request.param)
    name = WRITERS[request.param](folder)
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    return str(folder / name), f"{server.upload(request.param, folder)}/{name}", size


def test_rows_names_and_extents_are_those_of_a_local_copy(written, bucket):
    local, remote = streams.open_dataset(written[0]), bucket.open(written[1])
    assert (remote.spec, list(remote.names or ())) == (local.spec, list(local.names or ()))
    rows = np.array([ROWS - 1, 5, 170, 5, 0, 99, 100])
    for dataset in (remote, pickle.loads(pickle.dumps(remote))):
        assert_same(dataset.read(rows), local.read(rows))
    assert_same(remote.read([]), local.read([]))
    here, there = (dataset.stored_column("features") for dataset in (local, remote))
    assert there.is_remote() and not here.is_remote()
    np.testing.assert_equal(tuple(extents_in(there)), tuple(extents_in(here)))


def test_a_fetched_run_costs_its_own_bytes_and_is_then_taken_without_a_request(written, bucket):
    local, remote = streams.open_dataset(written[0]), bucket.open(written[1])
    column, rows = remote.stored_column("features"), np.array([109, 90, 100, 99, 90])
    column.fetched(90, 110)
    bucket.proxy.reset()
    takes = [own.fetched(90, 110) for own in (column, local.stored_column("features"))]
    assert 0 < bucket.proxy.nbytes < written[2] / 5
    bucket.proxy.reset()
    for take in takes:
        assert_same({"features": take(rows)}, local.read(rows, ["features"]))
    assert not bucket.proxy.requests


def test_layout_labels_and_names_are_fetched_once_on_a_machine(written, bucket):
    for _ in range(2):
        bucket.proxy.reset()
        dataset = bucket.open(written[1])
        list(dataset.names or ())
        if "targets" in dataset.spec:
            assert len(dataset.whole("targets")) == ROWS
    # All that is left is to ask for the ETags.
    assert {request.headers.get("range") for request in bucket.proxy.log} <= {None, "bytes=0-0"}


@pytest.mark.parametrize("kind", ["h5ad", "npy", "hdf5_gzip", "zarr_chunks", "named_parquet"])
def test_a_list_of_objects_names_its_rows_as_local_files_do(kind, bucket, tmp_path):
    for day in ("monday", "friday"):
        (tmp_path / day).mkdir()
        name = WRITERS[kind](tmp_path / day)
    paths = [str(tmp_path / day / name) for day in ("monday", "friday")]
    addresses = [f"{bucket.upload(tmp_path / day)}/{name}" for day in ("monday", "friday")]
    local, remote = streams.open_dataset(paths), bucket.open(addresses)
    assert list(remote.names or ()) == list(local.names or ())
    mixed, rows = bucket.open([paths[0], addresses[1]]), np.array([2 * ROWS - 1, 5, ROWS])
    assert len(set(mixed.names or ())) == len(local.names or ())
    for dataset in (remote, mixed):
        assert_same(dataset.read(rows), local.read(rows))
