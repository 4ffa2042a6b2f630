"""A checkpoint of a pool on a server opens in every later release."""

import os
import pickle
from itertools import islice

import numpy as np
import pytest

import servers
import streams
from streams.sampling import by_block

ROWS = np.arange(2048, dtype="float32")[:, None].repeat(256, 1)


@pytest.fixture
def train(tmp_path, monkeypatch):
    """The loader that was recorded, on a server whose objects have the ETags that they had."""
    pytest.importorskip("obstore")
    with servers.FolderServer(tmp_path) as server:
        for number, part in enumerate(np.split(ROWS, 2)):
            np.save(tmp_path / f"{number}.npy", part)
            os.utime(tmp_path / f"{number}.npy", (10**9, 10**9))
        monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", servers.KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", servers.SECRET)
        yield streams.semi_supervised(
            {"features": ROWS[:4], "targets": np.arange(4) % 2},
            unlabeled="s3://bucket/{0..1}.npy",
            unlabeled_sampling=by_block(1 << 20),
            batch_size=4,
        ).train


def test_a_recorded_loader_over_an_address_goes_on_where_it_was(train, recorded):
    train.seek(3)
    with pickle.loads((recorded / "formats" / "address-2.pkl").read_bytes()) as stored:
        assert stored.state_dict() == train.state_dict()
        rows = [batch["features_unlabeled"][:, 9].tolist() for batch in islice(stored, 2)]
    assert rows == [[663, 1631, 643, 1678], [1281, 1429, 1238, 868]]
