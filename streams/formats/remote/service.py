"""A bucket or a web server: what its objects were at first sight, and their bytes as of then."""

import hashlib
import os
import random
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from streams.compat import Recipe
from streams.errors import NeedsOption, Option, listed, many, printable, require
from streams.formats.remote import keys
from streams.formats.remote.client import Client
from streams.formats.remote.options import check_options
from streams.spec import Array

RETRIES = 7
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=0.25), timedelta(seconds=16)

# A stall is a silence, however long a slow line takes for the whole reply.
_CLIENT_OPTIONS = {"read_timeout": "30s", "timeout": "10m"}
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")

_given: dict[str, dict[str, Any]] = {}  # The options with keys, by those without.


class RemoteError(OSError):
    """A request that failed. It says nothing of whether the object is sound."""


class MissingError(RemoteError, FileNotFoundError):
    """There is no such object."""


class RefusedError(RemoteError, PermissionError):
    """The server doesn't accept the credentials."""


class Version(NamedTuple):
    """One state of an object."""

    size: int
    etag: str
    modified: float

    @property
    def mark(self) -> str:
        """What tells it from others. A listing and a reply may quote an ETag differently."""
        own = self.etag.removeprefix("W/").strip('"') or int(self.modified)
        return hashlib.sha256(f"{self.size} {own}".encode()).hexdigest()[:16]


class Listing(NamedTuple):
    """The objects below a prefix, in the order of their keys, without a Python object for each."""

    keys: Array
    sizes: Array
    etags: Array
    times: Array

    @classmethod
    def of(cls, found: Sequence[tuple[str, int, str, float]]) -> "Listing":
        rows = sorted((key.encode(), size, etag.encode(), at) for key, size, etag, at in found)
        columns: Any = zip(*rows, strict=True) if rows else [()] * 4
        return cls(*(np.array(own, dtype) for own, dtype in zip(columns, "SqSd", strict=True)))

    def below(self, prefix: str) -> "Listing":
        start = prefix.encode()
        low, high = self.keys.searchsorted([start, start + b"\xff"])
        return Listing(*(column[low:high] for column in self))

    def version(self, key: str) -> Version | None:
        at = self.keys.searchsorted(own := key.encode())
        if at == len(self.keys) or self.keys[at] != own:
            return None
        return Version(self.sizes.item(at), self.etags[at].decode(), self.times.item(at))


class Service(Recipe):
    """The objects at `root`, such as `s3://bucket`. Each opening has its own.

    A pickle holds no key: `withheld` names those that it has to find again, among the options that
    its process has been given for the same place, or in the environment. Only a worker that is
    being started is handed them.
    """

    def __init__(self, root: str, options: Mapping[str, Any], withheld: Sequence[str] = ()) -> None:
        self.root, self._options, self._lacking = root, dict(options), list(withheld)
        self._public, own = keys.public(options)
        self._withheld, self._name = [*withheld, *own], ascii([root, sorted(self._public.items())])
        if own:
            _given[self._name] = self._options
        self.has_query = keys.QUERY in self._withheld
        self.versions: dict[str, Version | None] = {}
        self._listings: dict[str, Listing] = {}
        self._client: Client | None = None

    @property
    def place(self) -> str:
        """What tells it from a bucket of the same name elsewhere."""
        public = self._public.items()
        named = (str(value) for name, value in public if keys.is_endpoint(name) or "name" in name)
        variables = (*_ENDPOINTS, "AZURE_STORAGE_ACCOUNT_NAME")
        return f"{self.root} {next(named, None) or list(map(os.environ.get, variables))}"

    def version(self, key: str) -> Version | None:
        """The object at `key` as it was first seen, or `None` if there was none."""
        if key not in self.versions:
            if (listing := self._listed(key)) is not None:
                return listing.version(key)
            self.versions.setdefault(key, self._first_sight(key) if key else None)
        return self.versions[key]

    def has(self, key: str) -> bool:
        """Whether there is an object at or below `key`, as far as the server will say."""
        try:
            return self.version(key) is not None or self._is_folder(key)
        except (RefusedError, MissingError):
            return False

    def listing(self, prefix: str) -> Listing:
        """All objects below `prefix`, which is empty or ends in a slash."""
        if (listing := self._listed(prefix)) is not None:
            return listing.below(prefix)
        kind, found = self._ask(prefix, "list", prefix)
        if kind in ("invalid", "refused") and self.root.startswith("http"):
            raise MissingError(
                f"{self.title(prefix).rstrip('/')} is no file, and its server lists no folders "
                f"({found}). Name a file, or several in a list or in a pattern such as "
                "part-{000..099}.tar."
            )
        if kind not in ("", "missing"):
            raise self._failure(prefix, kind, found)
        listing = Listing.of([] if kind else found)
        # Consoles and Hadoop mark a folder with an empty object.
        following = np.char.startswith(listing.keys[1:], np.char.add(listing.keys[:-1], b"/"))
        is_file = ~np.append(following, False)[: len(listing.keys)] | (listing.sizes > 0)
        return self._listings.setdefault(prefix, Listing(*(a[is_file] for a in listing))).below(
            prefix
        )

    def read(self, key: str, start: int, size: int) -> memoryview:
        """Return `size` bytes of the object as it was first seen, or raise `RemoteError`."""
        if (version := self.version(key)) is None:
            raise self.missing(key)
        options: dict[str, Any] = {"range": (start, start + size)}
        if version.etag and not version.etag.startswith("W/"):  # A weak one never matches.
            options["if_match"] = version.etag
        kind, found = self._ask(key, "get", key, options)
        if kind == "replaced" and self._first_sight(key) is None:  # No ETag matches a deleted one.
            kind = "missing"
        if not kind and (sent := _version(found[0])) != version and sent.mark != version.mark:
            kind = "replaced"  # Some servers ignore If-Match.
        if kind:
            raise self._failure(key, "gone" if kind == "missing" else kind, found)
        return memoryview(found[1])

    def write(self, key: str, data: bytes) -> None:
        kind, found = self._ask(key, "put", key, data)
        if kind:
            raise RemoteError(
                f"{self.title(key)} cannot be written ({found}). Use credentials that may write "
                "there. For a web server, work on its own folder."
            )

    def title(self, key: str) -> str:
        return printable(f"{self.root}/{key}")

    def missing(self, key: str) -> RemoteError:
        return self._failure(key, "missing", "")

    def _listed(self, key: str) -> Listing | None:
        known = self._listings.copy().items()
        return next((own for prefix, own in known if key.startswith(prefix)), None)

    def _is_folder(self, key: str) -> bool:
        try:
            return len(self.listing(f"{key}/").keys) > 0
        except (RefusedError, MissingError):
            return False

    def _first_sight(self, key: str) -> Version | None:
        # An address that is signed for GET refuses HEAD, and this also tries the ranges out.
        kind, found = self._ask(key, "get", key, {"range": (0, 1)})
        if kind in ("missing", "beyond"):
            return None if kind == "missing" else Version(0, "", 0)
        if kind:
            with suppress(RemoteError):  # The first failure says more.
                if self.root.startswith("http") and self._is_folder(key):
                    return None  # A web server shows a folder as a page, or refuses to.
            raise self._failure(key, kind, found)
        if not ((version := _version(found[0])).etag or version.modified):
            raise RemoteError(
                f"The server of {self.title(key)} gives neither an ETag nor a time of change, so a "
                "new file would pass for the old. Download the file, or use another server."
            )
        return version

    def _ask(self, key: str, *request: Any) -> tuple[str, Any]:
        """Try until the outcome is not a passing fault. obstore would not count a broken body."""
        client = self._client = self._client or self._connected()
        retry = self._options.get("retry_config") or {}
        backoff, tries = retry.get("backoff", {}), retry.get("max_retries", RETRIES) + 1
        wait, began = backoff.get("init_backoff", FIRST_WAIT), time.monotonic()
        for done in range(1, tries + 1):
            kind, found = client.ask(*request)
            if kind == "options":
                raise NeedsOption(
                    Option("storage_options"),
                    f" doesn't suit {self.root}: {keys.scrubbed(found, self._options).rstrip('.')}"
                    ". Give obstore's settings for that kind of store.",
                )
            if kind == "missing" and found.endswith(("NoSuchBucket", "ContainerNotFound")):
                raise MissingError(
                    f"The server has no bucket {printable(self.root)}. Check its name, and the "
                    "endpoint."
                )
            if kind != "passing":
                return kind, found
            spent = timedelta(seconds=time.monotonic() - began)
            if done == tries or spent > retry.get("retry_timeout", timedelta.max):
                break
            time.sleep(wait.total_seconds() * random.SystemRandom().uniform(0.5, 1))
            wait = min(wait * backoff.get("base", 2), backoff.get("max_backoff", LONGEST_WAIT))
        has_keys = self.root.startswith("http") or any(map(keys.in_environment, ["access_key_id"]))
        is_bare = not (has_keys or self._withheld or self._options.get("skip_signature"))
        raise RemoteError(
            f"{self.title(key)} could not be reached in {many(done, 'attempt')} over "
            f"{spent.total_seconds():,.0f} s. The last fault: {found}. Check the network and the "
            "server, and try again; a saved state resumes exactly."
            + " No keys were given: for a public bucket, set 'skip_signature'."
            * is_bare
        )

    def _connected(self) -> Client:
        require("obstore", f"Reading {self.root}")
        if self._lacking and self._name in _given:
            self._options = _given[self._name]
        elif lacking := [name for name in self._lacking if not keys.in_environment(name)]:
            raise RefusedError(
                f"A pickle holds no keys, and this one needs {listed(lacking)} for {self.root}. "
                "Open a dataset there with the same options first, or set them in the environment."
            )
        check_options(self.root, self._options)
        options = dict(self._options)
        query, client = options.pop(keys.QUERY, ""), options.get("client_options") or {}
        given = [str(options[name]) for name in options if keys.is_endpoint(name)]
        ruling = self.root.startswith("s3") and os.environ.get(_ENDPOINTS[0])
        if given and ruling and ruling.rstrip("/") != given[0].rstrip("/"):
            raise NeedsOption(
                Option("storage_options"),
                f" gives an endpoint for {self.root}, but obstore would ask the other one in "
                f"{_ENDPOINTS[0]}. Unset that variable, or rename it {_ENDPOINTS[1]}.",
            )
        places = [self.root, *given, *(os.environ.get(name, "") for name in _ENDPOINTS)]
        plain = {"allow_http": True} if any(own.startswith("http:") for own in places) else {}
        options["client_options"] = _CLIENT_OPTIONS | plain | dict(client)
        options["retry_config"] = {"max_retries": 0}
        if self.root.startswith("http"):  # A bucket's settings may serve other parts of a list.
            options = {name: options[name] for name in ("client_options", "retry_config")}
        return Client(self.root + f"?{query}" * bool(query), options)

    def _failure(self, key: str, kind: str, words: object) -> RemoteError:
        title = self.title(key)
        if kind == "missing":
            return MissingError(
                f"There is no object {title}, and none below it. Check the address."
            )
        if kind == "gone":
            return MissingError(
                f"{title} is gone: it was moved or deleted after the dataset was opened. Put it "
                "back, or open the dataset again from its new place."
            )
        if kind == "refused":
            return RefusedError(
                f"The server refuses access to {title} ({words}). Check that the credentials or "
                "the signature are right, have not expired, and may read and list there."
            )
        if kind in ("replaced", "beyond"):
            return RemoteError(
                f"{title} has changed since it was opened: it was replaced, so its rows may "
                "differ. Open the dataset again. If rows have moved, a saved state or selection no "
                "longer fits: put the old object back, or start afresh."
            )
        if kind == "whole":
            return RemoteError(
                f"The server of {title} ignores ranges, and would send the whole file for every "
                "read. Download the file, or put it on a server that answers a Range header."
            )
        return RemoteError(
            f"The request for {title} failed ({words}). Check the address and storage_options."
        )

    def _arguments(self) -> dict[str, Any]:
        context = sys.modules.get("multiprocessing.context")
        is_starting = context is not None and context.get_spawning_popen() is not None
        if is_starting and (not self._lacking or self._name in _given):
            own = _given[self._name] if self._lacking else self._options
            return {"root": self.root, "options": own}
        return {"root": self.root, "options": self._public, "withheld": self._withheld}


def _version(meta: Mapping[str, Any]) -> Version:
    return Version(meta["size"], meta["e_tag"] or "", meta["last_modified"].timestamp())
