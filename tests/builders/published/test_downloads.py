import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from streams.builders import build, downloads
from streams.builders.published import mnist
from tests.builders.helpers import everything, idx_folder

IMAGES = "train-images-idx3-ubyte.gz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            return self.send_error(404)
        trouble = self.server.troubles.pop(0) if self.server.troubles else 1.0
        if isinstance(trouble, int):
            return self.send_error(trouble)
        asked = self.headers["Range"] if self.server.has_ranges else None
        data = self.server.files[name][int(asked[6:-1]) if asked else 0 :]
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(len(data) + self.server.withheld))
        self.end_headers()
        self.server.sent += int(trouble * len(data))
        self.wfile.write(data[: int(trouble * len(data))])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server on this machine that publishes a small MNIST."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "_PAUSES", (0, 0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.parts = idx_folder(tmp_path / "served")
        server.files = {path.name: path.read_bytes() for path in (tmp_path / "served").iterdir()}
        server.requests, server.withheld = [], 0
        # For each request in turn, a status, or the share of the bytes to send.
        server.troubles, server.has_ranges, server.sent = [], False, 0
        sums = {
            name.removesuffix(".gz"): [
                hashlib.md5(d).hexdigest() for d in (data, gzip.decompress(data))
            ]
            for name, data in server.files.items()
        }
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(mnist, "MNIST", mnist.Published(url, sums))
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def files_in(*folders):
    return [path for folder in folders for path in folder.rglob("*") if path.is_file()]


def test_a_build_downloads_each_file_once(server):
    build("mnist")
    path = build("mnist")
    assert sorted(server.requests) == sorted(server.files)
    np.testing.assert_array_equal(everything(path)["features"][:, 0], server.parts["train"][0])


def test_a_download_that_was_damaged_later_is_fetched_again(server, tmp_path):
    build("mnist")
    next((tmp_path / "cache").rglob(IMAGES)).write_bytes(b"damaged")
    build("mnist")
    assert server.requests[4:] == [IMAGES]


def test_a_bad_checksum_is_refused_and_nothing_is_kept(server, tmp_path):
    server.files[IMAGES] = b"<html>Please sign in</html>"
    with pytest.raises(ValueError, match=f"{IMAGES} has the MD5 checksum .* discarded"):
        build("mnist")
    assert not files_in(tmp_path / "cache", tmp_path / "built")


def test_a_connection_that_breaks_keeps_nothing(server, tmp_path):
    server.withheld = 1000
    with pytest.raises(OSError, match=f"Could not download .*{IMAGES}.*--from"):
        build("mnist")
    assert not files_in(tmp_path / "cache", tmp_path / "built")


def test_a_file_that_is_gone_gives_the_status_and_the_way_out(server):
    del server.files[IMAGES]
    with pytest.raises(OSError, match=r"\(404\)\. Try again, or .*--from"):
        build("mnist")
    assert server.requests == [IMAGES]


@pytest.fixture
def fetch(server, tmp_path):
    data = server.files["large"] = np.random.default_rng(0).bytes(4 << 20)
    url = f"http://127.0.0.1:{server.server_port}/large"
    download = downloads.Download(url, hashlib.md5(data).hexdigest())
    return lambda: downloads.fetch(download, tmp_path / "cache").read_bytes() == data


@pytest.mark.parametrize("troubles", [[503], [0.97], [0.3, 503, 0.3, 503, 0.3, 429, 0.3]])
def test_a_download_goes_on_from_where_it_stopped(server, fetch, troubles):
    server.troubles, server.has_ranges = troubles, True
    assert fetch()
    assert server.sent < 1.1 * len(server.files["large"])


@pytest.mark.parametrize("troubles", [[0.97], [0.97, 416]])
def test_a_download_starts_again_where_the_server_takes_no_ranges(server, fetch, troubles):
    server.troubles = troubles
    assert fetch()


def test_a_server_that_stays_busy_is_given_up(server, fetch):
    server.troubles = [503] * 10
    with pytest.raises(ConnectionError, match="503"):
        fetch()
    assert len(server.requests) == 4


def test_a_bad_output_is_refused_before_anything_is_downloaded(server, tmp_path):
    with pytest.raises(OSError, match="is a folder"):
        build("mnist", output=tmp_path)
    assert server.requests == []
