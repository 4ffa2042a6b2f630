import itertools
from datetime import timedelta

import pytest

import streams

_numbers = itertools.count()


class Bucket:
    """A prefix of this test's own. It is read through the proxy, with short waits for retries."""

    def __init__(self, proxy):
        self.proxy, self.prefix = proxy, f"test-{next(_numbers)}"
        self.url, self.web = f"s3://bucket/{self.prefix}", f"{proxy.url}/bucket/{self.prefix}"
        backoff = {"init_backoff": timedelta(milliseconds=1)}
        self.options = proxy.storage_options | {"retry_config": {"backoff": backoff}}
        plain = [item for item in proxy.storage_options.items() if item[0] != "client_options"]
        self.flags = [f"--storage-options={name}={value}" for name, value in plain]

    def upload(self, path, name=None):
        return self.proxy.server.upload(f"{self.prefix}/{name or path.name}", path)

    def open(self, address, *split, **options):
        return streams.open_dataset(address, *split, storage_options=self.options, **options)


@pytest.fixture
def bucket(proxy, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path_factory.mktemp("cache")))
    # Some tests give no keys, and expect a refusal. Should that break, they still stay here.
    for name in ("AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"):
        monkeypatch.setenv(name, proxy.url)
    return Bucket(proxy)
