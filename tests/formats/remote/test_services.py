"""Addresses other than S3's, each against a server of its kind on loopback."""

import base64
import os
import pickle
import re
import shutil
import subprocess
import threading

import numpy as np
import pytest

import streams
from servers import BUCKET, HOST, FolderServer
from streams.cli import main
from streams.sampling import by_block
from tests.formats.remote.written import FEATURES, ROWS, WRITERS, assert_same

pytestmark = pytest.mark.remote

ACCOUNT, ACCOUNT_KEY = "account", base64.b64encode(b"test-account-key").decode()
PASSWORD = "test-password"


class Folder:
    """A service that serves the files of `folder` at `root`."""

    def __init__(self, folder, root, options):
        self.folder, self.root, self.options = folder, root, options

    def upload(self, name, folder):
        shutil.copytree(folder, self.folder / name, dirs_exist_ok=True)
        return f"{self.root}/{name}"


class Container:
    def __init__(self, options):
        from obstore.store import AzureStore

        self.options = options
        self._store = AzureStore(BUCKET, **options, client_options={"allow_http": True})

    def upload(self, name, folder):
        for file in filter(os.path.isfile, folder.rglob("*")):
            self._store.put(f"{name}/{file.relative_to(folder)}", file)
        return f"az://{BUCKET}/{name}"


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    """Azurite, Microsoft's emulator."""
    from azure.storage.blob import BlobServiceClient

    flags = f"--blobHost {HOST} --blobPort 0 --disableTelemetry --skipApiVersionCheck --silent"
    with subprocess.Popen(
        ["azurite-blob", *flags.split(), "--inMemoryPersistence"],
        cwd=tmp_path_factory.mktemp("azurite"),
        env=os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            listening = next(line for line in process.stdout if "listens" in line)
            endpoint = f"{re.search(r'http://[0-9.:]+', listening)[0]}/{ACCOUNT}"
            keys = {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY}
            BlobServiceClient(endpoint, keys).create_container(BUCKET)
            yield Container(keys | {"endpoint": endpoint})
        finally:
            process.kill()


@pytest.fixture(scope="module")
def google(tmp_path_factory):
    """Google's XML interface gets and lists as S3's does, so the tests' own server stands in."""
    folder = tmp_path_factory.mktemp("google")
    with FolderServer(folder) as server:
        yield Folder(folder, f"gs://{BUCKET}", {"base_url": server.url, "skip_signature": True})


@pytest.fixture(scope="module")
def webdav(tmp_path_factory):
    """WsgiDAV over TLS, with a password and an authority of its own."""
    import trustme
    from cheroot.ssl.builtin import BuiltinSSLAdapter
    from cheroot.wsgi import Server
    from wsgidav.wsgidav_app import WsgiDAVApp

    folder, authority = tmp_path_factory.mktemp("webdav"), trustme.CA()
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem)
    users = {"user_mapping": {"*": {"user": {"password": PASSWORD}}}}
    config = {"provider_mapping": {"/": str(folder)}, "simple_dc": users, "verbose": 0}
    server = Server((HOST, 0), WsgiDAVApp(config), request_queue_size=128)
    server.ssl_adapter = BuiltinSSLAdapter(str(pem), str(pem))
    server.prepare()
    threading.Thread(target=server.serve, daemon=True).start()
    options = {"client_options": {"root_certificate": authority.cert_pem.bytes().decode()}}
    yield Folder(folder, f"https://user:{PASSWORD}@{HOST}:{server.bind_addr[1]}", options)
    server.stop()


@pytest.fixture(params=["azure", "google", "webdav"])
def service(request, monkeypatch):
    # Should a test's keys ever be passed over, its client still asks nothing but loopback.
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, f"{HOST}:9")
    monkeypatch.setenv("AZURE_MSI_ENDPOINT", f"http://{HOST}:9")
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_rows_of_a_local_copy(service, kind, tmp_path):
    name = WRITERS[kind](tmp_path)
    address = f"{service.upload(kind, tmp_path)}/{name}"
    local = streams.open_dataset(str(tmp_path / name))
    remote = streams.open_dataset(address, storage_options=service.options)
    assert (remote.spec, list(remote.names or ())) == (local.spec, list(local.names or ()))
    rows = np.array([ROWS - 1, 5, 170, 5, 0, 99, 100])
    assert_same(remote.read(rows), local.read(rows))
    assert_same(pickle.loads(pickle.dumps(remote)).read(rows), local.read(rows))
    assert not re.search(f"{ACCOUNT_KEY}|{PASSWORD}".encode(), pickle.dumps(remote))


def test_a_pool_gives_the_batches_of_a_local_copy(service, tmp_path):
    name, labeled = (
        WRITERS["tar"](tmp_path),
        {"features": FEATURES[:6], "targets": np.arange(6) % 3},
    )
    address = f"{service.upload('pool', tmp_path)}/{name}"
    pools = str(tmp_path / name), streams.open_dataset(address, storage_options=service.options)
    options = {"unlabeled_sampling": by_block(window=2**20), "batch_size": 2}
    local, remote = (streams.semi_supervised(labeled, unlabeled=p, **options).train for p in pools)
    for found, expected in zip(remote, local, strict=True):
        assert_same(found, expected)


def test_a_replaced_object_and_a_missing_one_are_named(service, tmp_path):
    np.save(tmp_path / "rows.npy", FEATURES)
    address = service.upload("replaced", tmp_path)
    dataset = streams.open_dataset(f"{address}/rows.npy", storage_options=service.options)
    np.save(tmp_path / "rows.npy", FEATURES[1:])
    service.upload("replaced", tmp_path)
    with pytest.raises(OSError, match=r"replaced/rows\.npy has changed"):
        dataset.read([200])
    with pytest.raises(FileNotFoundError, match=r"no object .*replaced/other\.npy"):
        streams.open_dataset(f"{address}/other.npy", storage_options=service.options)


def test_azure_refuses_a_wrong_key_and_takes_an_index(azure, tmp_path):
    name = WRITERS["tar"](tmp_path)
    address = f"{azure.upload('indexed', tmp_path)}/{name}"
    wrong = azure.options | {"account_key": base64.b64encode(b"wrong").decode()}
    with pytest.raises(PermissionError, match="refuses access"):
        streams.open_dataset(address, storage_options=wrong)
    with pytest.raises(FileNotFoundError, match="no bucket az://other"):
        streams.open_dataset("az://other/rows.npy", storage_options=azure.options)
    flags = [f"--storage-options={name}={value}" for name, value in azure.options.items()]
    assert not main(["index", address, *flags])
    assert azure._store.head("indexed/.shard-0.tar.index")["size"]


def test_a_wrong_password_and_an_unknown_authority_are_named(webdav, tmp_path):
    name = WRITERS["npy"](tmp_path)
    address = f"{webdav.upload('guarded', tmp_path)}/{name}"
    with pytest.raises(PermissionError, match="refuses access"):
        streams.open_dataset(address.replace(PASSWORD, "wrong"), storage_options=webdav.options)
    with pytest.raises(OSError, match="certificate is not trusted"):
        streams.open_dataset(address)
