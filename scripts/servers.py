"""Servers on loopback, for tests and benchmarks of remote data. Use each in a `with` block.

with SeaweedFS(folder) as server, Proxy(server, delay=0.02) as proxy:
    server.upload("pool.npy", path)
    streams.open_dataset("s3://bucket/pool.npy", storage_options=proxy.storage_options)
"""

import http.client
import json
import multiprocessing
import os
import re
import shutil
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import formatdate
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

HOST = "127.0.0.1"
BUCKET, KEY, SECRET = "bucket", "test-key-id", "test-secret-key"

Self = TypeVar("Self", bound="Server")


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]  # Their names are in lower case.
    body: bytes


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes = b""
    fault: str | None = None


class Server:
    """Speaks S3 at `url`, where `BUCKET` exists. Anyone may also read `url/BUCKET/name`."""

    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def storage_options(self) -> dict[str, Any]:
        """Static keys and the endpoint, so that a client asks no other address for either."""
        return {
            "endpoint": self.url,
            "region": "us-east-1",
            "access_key_id": KEY,
            "secret_access_key": SECRET,
            "client_options": {"allow_http": True},
        }

    def upload(self, name: str, path: Path) -> str:
        """Store the file or the folder at `path` as `name`, and return its address."""
        files = list(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        names = [Path(name, file.relative_to(path)).as_posix() for file in files]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._put, names, files))
        return f"s3://{BUCKET}/{name}"

    def delete(self, name: str) -> None:
        self._client.delete(name)

    def _put(self, name: str, file: Path) -> None:
        self._client.put(name, file)

    @cached_property
    def _client(self) -> Any:
        from obstore.store import S3Store

        return S3Store(BUCKET, **self.storage_options)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        raise NotImplementedError


def _keep_to_loopback() -> None:
    """Forget the user's own endpoints, tokens and proxy, which a client would heed."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        if name != "AWS_EC2_METADATA_DISABLED":
            del os.environ[name]
    for name in ("NO_PROXY", "no_proxy"):
        os.environ[name] = ",".join(filter(None, [HOST, os.environ.get(name)]))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        reply = self.server.answer(Request(self.command, self.path, headers, body))
        self.close_connection = reply.fault is not None
        if reply.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return self.connection.close()
        self.send_response_only(reply.status)
        for name, value in ({"content-length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[: len(reply.body) // 2] if reply.fault else reply.body)
        if reply.fault == "stall":
            self.rfile.read(1)  # Until the client hangs up.

    do_HEAD = do_PUT = do_POST = do_DELETE = do_PROPFIND = do_GET


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512
    answer: Callable[[Request], Reply]

    def handle_error(self, *request: Any) -> None:
        """Clients hang up at any time."""


class _Own(Server):
    """Serves `answer` on a thread or, if `apart`, in a process of its own."""

    def __init__(self, *, apart: bool = False) -> None:
        self._listener = listener = _Listener((HOST, 0), _Handler)
        listener.answer, self.port = self.answer, listener.server_port
        kind: Any = multiprocessing.get_context("fork").Process if apart else threading.Thread
        self._runner = kind(target=listener.serve_forever, args=[0.01], daemon=True)
        self._runner.start()

    def answer(self, request: Request) -> Reply:
        raise NotImplementedError

    def close(self) -> None:
        getattr(self._runner, "terminate", self._listener.shutdown)()
        self._runner.join()
        self._listener.server_close()


class FolderServer(_Own):
    """The files in `folder`, with ranges, ETags and S3's listing. It checks only a key's name."""

    PAGE = 1000

    def __init__(self, folder: Path) -> None:
        _keep_to_loopback()
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__()

    def delete(self, name: str) -> None:
        (self.folder / name).unlink()

    def _put(self, name: str, file: Path) -> None:
        self._write(self.folder / name, file.read_bytes())

    def answer(self, request: Request) -> Reply:
        address, headers = urlsplit(request.target), request.headers
        bucket, _, name = unquote(address.path)[1:].partition("/")
        path = self.folder / name
        if f"={KEY}/" not in headers.get("authorization", f"={KEY}/"):
            return Reply(403, {}, b"<Error><Code>InvalidAccessKeyId</Code></Error>")
        if bucket != BUCKET or ".." in name.split("/"):
            return Reply(404, {}, b"<Error><Code>NoSuchBucket</Code></Error>")
        if request.method == "PUT":
            self._write(path, request.body)
            return Reply(200, {"etag": _etag(path)})
        if request.method not in ("GET", "HEAD"):
            return Reply(405, {})
        if "list-type" in (query := dict(parse_qsl(address.query))):
            return Reply(200, {}, self._listing(query).encode())
        return self._bytes(path, headers) if path.is_file() else Reply(404, {})

    def _write(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, ns=(time.time_ns(),) * 2)  # Finer than the system's own clock for files.

    def _bytes(self, path: Path, headers: dict[str, str]) -> Reply:
        size, etag = path.stat().st_size, _etag(path)
        facts = {"etag": etag, "last-modified": formatdate(path.stat().st_mtime, usegmt=True)}
        if headers.get("if-match", etag) != etag:
            return Reply(412, {})
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("range", ""))):
            return Reply(200, facts, path.read_bytes())
        start, last = int(span[1]), min(int(span[2]), size - 1)
        if start >= size:
            return Reply(416, {})
        with path.open("rb") as file:
            file.seek(start)
            facts["content-range"] = f"bytes {start}-{last}/{size}"
            return Reply(206, facts, file.read(last + 1 - start))

    def _listing(self, query: dict[str, str]) -> str:
        prefix, after = query.get("prefix", ""), query.get("continuation-token", "")
        below = (self.folder / prefix.rpartition("/")[0]).rglob("*")
        files = {p.relative_to(self.folder).as_posix(): p for p in below if p.is_file()}
        names = sorted(name for name in files if name.startswith(prefix) and name > after)
        items = [
            f"<Contents><Key>{escape(name)}</Key><Size>{files[name].stat().st_size}</Size>"
            f"<ETag>{_etag(files[name])}</ETag><LastModified>"
            + time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(files[name].stat().st_mtime))
            + "</LastModified></Contents>"
            for name in names[: self.PAGE]
        ]
        if names[self.PAGE :]:
            last = escape(names[self.PAGE - 1])
            items.append(f"<NextContinuationToken>{last}</NextContinuationToken>")
        return f"<ListBucketResult>{''.join(items)}</ListBucketResult>"


def _etag(path: Path) -> str:
    status = path.stat()
    return f'"{status.st_size:x}-{status.st_mtime_ns:x}"'


class _Connection(http.client.HTTPConnection):
    def __del__(self) -> None:
        """It ends with its thread. Unclosed, it would give a warning in whatever test runs then."""
        self.close()


class Proxy(_Own):
    """Passes requests on to `server` after `delay` seconds, and counts them.

    Attributes:
        faults: Given a request, what goes wrong with it, if anything: a status such as "503";
            "reset"; "stall" or "short", each after half of the body; "cut", which passes that half
            off as the whole; "no-range", "no-etag" or "no-if-match", as from a server that doesn't
            know that header; or "no-version", with neither an ETag nor a time.
        log: The requests. Where the proxy runs `apart`, this and `faults` are out of reach.
    """

    def __init__(self, server: Server, delay: float = 0, **options: Any) -> None:
        self.server, self.delay = server, delay
        self.faults: Callable[[Request], str | None] = lambda request: None
        self.log: list[Request] = []
        self._counts = multiprocessing.get_context("fork").Array("q", 2)
        self._connections = threading.local()
        super().__init__(**options)

    @property
    def requests(self) -> int:
        return int(self._counts[0])

    @property
    def nbytes(self) -> int:
        """The bytes in the bodies of all replies."""
        return int(self._counts[1])

    def reset(self) -> None:
        self._counts[:], self.log[:] = (0, 0), []

    def answer(self, request: Request) -> Reply:
        self.log.append(request._replace(body=b""))
        fault = self.faults(request) or ""
        time.sleep(self.delay)
        reply = Reply(int(fault), {}) if fault.isdecimal() else self._passed_on(request, fault)
        with self._counts.get_lock():
            self._counts[0] += 1
            self._counts[1] += len(reply.body)
        return reply._replace(fault=fault) if fault in ("reset", "stall", "short") else reply

    def _passed_on(self, request: Request, fault: str) -> Reply:
        unknown = fault.removeprefix("no-")
        headers = {name: value for name, value in request.headers.items() if name != unknown}
        if len(headers) < len(request.headers):  # The signature covers what was taken out.
            headers.pop("authorization", None)
        if not (connection := vars(self._connections).get("own")):
            connection = self._connections.own = _Connection(HOST, self.server.port)
        connection.request(request.method, request.target, request.body or None, headers)
        reply = connection.getresponse()
        headers = {name.lower(): value for name, value in reply.getheaders()}
        body, dropped = reply.read(), {"version": ["etag", "last-modified"]}.get(unknown, [unknown])
        if fault == "cut":
            body, dropped = body[: len(body) // 2], ["content-length"]
        for name in (*dropped, "transfer-encoding", "connection"):
            headers.pop(name, None)
        return Reply(reply.status, headers, body)


class Distance(Server):
    """Holds each request for `delay` seconds on its way to `server`, for timing.

    It parses nothing and runs apart, so it takes far less of the client's cores than a `Proxy`.
    """

    def __init__(self, server: Server, delay: float) -> None:
        self._target, self._delay = (HOST, server.port), delay
        with socket.create_server((HOST, 0), backlog=512) as listener:
            self.port = listener.getsockname()[1]
            fork = multiprocessing.get_context("fork")
            self._runner = fork.Process(target=self._serve, args=[listener], daemon=True)
            self._runner.start()

    def _serve(self, listener: socket.socket) -> None:
        while True:
            near, far = listener.accept()[0], socket.create_connection(self._target)
            for way in ((near, far, self._delay), (far, near, 0)):
                threading.Thread(target=_pass_on, args=way, daemon=True).start()

    def close(self) -> None:
        self._runner.terminate()
        self._runner.join()


def _pass_on(source: socket.socket, sink: socket.socket, delay: float) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    buffer = memoryview(bytearray(1 << 20))
    with suppress(OSError):
        while size := source.recv_into(buffer):
            if delay:
                time.sleep(delay)
            sink.sendall(buffer[:size])
        sink.shutdown(socket.SHUT_WR)


class SeaweedFS(Server):
    """A real S3 server, whose data lie in `folder`. It runs `$WEED`, or `weed` on the path."""

    def __init__(self, folder: Path) -> None:
        if not (program := shutil.which(os.environ.get("WEED", "weed"))):
            raise FileNotFoundError("SeaweedFS is not installed. Run: make test-remote")
        _keep_to_loopback()
        (data := folder.absolute() / "weed").mkdir(parents=True, exist_ok=True)
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        owner = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        identities = [owner, {"name": "anonymous", "actions": ["Read"]}]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        master, volume, filer, self.port = _free_ports(4)
        # Without -ip it would bind to the machine's outside address.
        flags = f"""server -dir=weed -ip={HOST} -ip.bind={HOST} -master.telemetry=false
            -master.port={master} -volume.port={volume} -filer.port={filer}
            -master.volumeSizeLimitMB=512 -volume.max=64 -volume.preStopSeconds=0
            -s3 -s3.port={self.port} -s3.ip.bind={HOST} -s3.port.iceberg=0 -s3.config=s3.json"""
        sockets = [f"-{part}.localSocket={data / part}.sock" for part in ("filer", "s3")]
        with (folder / "weed.log").open("wb") as log:
            command = [os.path.abspath(program), *flags.split(), *sockets]
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            self._await_bucket(filer, folder / "weed.log")
        except BaseException:
            self.close()
            raise

    def _await_bucket(self, filer: int, log: Path) -> None:
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                socket.create_connection((HOST, self.port)).close()
                connection = http.client.HTTPConnection(HOST, filer)
                connection.request("POST", f"/buckets/{BUCKET}/")  # A bucket is a folder there.
                connection.getresponse().read()
                connection.close()
                self._client.put(".ready", b"ready")
                return
            except OSError:
                time.sleep(0.2)
        raise OSError(f"SeaweedFS didn't start. See {log}.")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def _free_ports(count: int) -> list[int]:
    """SeaweedFS listens on each of its ports, and on each plus 10,000."""
    ports: list[int] = []
    for port in range(19420 + os.getpid() % 200 * 10, 22000):
        with socket.socket() as low, socket.socket() as high:
            try:
                low.bind((HOST, port))
                high.bind((HOST, port + 10_000))
            except OSError:
                continue
        if len(ports := [*ports, port]) == count:
            break
    return ports
