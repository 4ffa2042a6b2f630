"""One try of one request, through obstore.

Its threads don't survive a fork, and a child that used it would hang. So a forked process runs this
file as a program, which makes the requests for it.
"""

import itertools
import os
import pickle
import re
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

Outcome = tuple[str, Any]
"""`("", result)`, or a fault's kind and a few words. obstore's own words hold signed addresses."""

_KINDS = {400: "invalid", 401: "refused", 403: "refused", 404: "missing", 412: "replaced"}
_KINDS |= {408: "passing", 416: "beyond", 429: "passing", 501: "invalid"}
_SIGNS = {
    r"RangeNotSupported|NotPartial|NoContentRange": ("whole", ""),
    r"UnexpectedRange": ("passing", "the server sent other bytes than were asked for"),
    r"ShortReply": ("passing", "the server sent fewer bytes than it announced"),
    r"BareRedirect": ("invalid", "a redirect, which means that the 'region' is another"),
    r"BadScheme": ("invalid", "plain HTTP needs 'allow_http' among the 'client_options'"),
    r"InvalidCertificate": ("invalid", "the server's certificate is not trusted"),
    r"InvalidPath|Invalid\w+Response|InvalidPropFind": ("invalid", "the reply makes no sense"),
    r"Timeout|TimedOut": ("passing", "the server stalled"),
    r"kind: Connect": ("passing", "no connection could be made"),
}

_inherited = False  # Whether obstore may have run in a process that this one was forked from.
_relays: dict[int, "_Relay"] = {}


def _note_fork() -> None:
    global _inherited
    _inherited = "obstore" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class Client:
    """Asks the bucket or the server at `url`, with obstore's `options`."""

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self.url, self.options, self._store = url, options, None

    def ask(self, *request: Any) -> Outcome:
        """Call `get`, `list` or `put`, given by name before its arguments."""
        if _inherited:
            relay = _relays.get(os.getpid()) or _relays.setdefault(os.getpid(), _Relay())
            return relay.ask(pickle.dumps((self.url, self.options)), request)
        from obstore import exceptions, store

        try:
            # `from_url` would take an https address of Amazon's for a bucket, and look for keys.
            maker: Any = store.HTTPStore if self.url.startswith("http") else store
            self._store = self._store or maker.from_url(self.url, **self.options)
        except (exceptions.BaseError, TypeError, ValueError, KeyError) as error:
            return "options", str(error).partition("\n")[0]
        try:
            return "", getattr(self, request[0])(self._store, *request[1:])
        except (exceptions.BaseError, OSError, ValueError) as error:
            return _fault(repr(error) + str(error))

    def get(self, store: Any, key: str, options: dict[str, Any]) -> tuple[Any, memoryview]:
        reply = store.get(key, options=options)
        meta, (start, stop), data = reply.meta, reply.range, memoryview(reply.bytes())
        if len(data) != stop - start:  # obstore checks the headers only.
            raise ValueError("ShortReply")
        return meta, data

    def list(self, store: Any, prefix: str) -> list[tuple[str, int, str, float]]:
        return [
            (found["path"], found["size"], found["e_tag"] or "", found["last_modified"].timestamp())
            for page in store.list(prefix or None, chunk_size=1000)
            for found in page
        ]

    def put(self, store: Any, key: str, data: bytes) -> None:
        store.put(key, data, use_multipart=False)


def _fault(text: str) -> Outcome:
    if status := re.search(r"non-2xx status code: ((\d+)[A-Za-z ]*)", text):
        code, number = re.search(r"<Code>(\w+)</Code>", text), int(status[2])
        kind = _KINDS.get(number, "passing" if number >= 500 else "invalid")
        if code and re.search("Token|Auth", code[1]) and kind == "invalid":
            kind = "refused"
        return kind, status[1].strip() + (f", {code[1]}" if code else "")
    found = (outcome for sign, outcome in _SIGNS.items() if re.search(sign, text))
    return next(found, ("passing", "the connection broke off"))


class _Relay:
    """A fresh process that asks for this one, and ends with it."""

    def __init__(self) -> None:
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._waiting: dict[int, Future[Outcome]] = {}
        self._pipe: Any = None

    def ask(self, client: bytes, request: tuple[Any, ...]) -> Outcome:
        answer: Future[Outcome] = Future()
        with self._lock, suppress(BrokenPipeError):
            if self._pipe is None:
                self._pipe = self._started()
            self._waiting[number := next(self._numbers)] = answer
            pickle.dump((number, client, request), self._pipe)
            self._pipe.flush()
        return answer.result()

    def _started(self) -> Any:
        process = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the program.
        )
        threading.Thread(target=self._listen, args=[process], daemon=True).start()
        return process.stdin

    def _listen(self, process: Any) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                number, outcome = pickle.load(process.stdout)
                self._waiting.pop(number).set_result(outcome)
        with self._lock:
            process.wait()
            self._pipe = None
            while self._waiting:
                self._waiting.popitem()[1].set_result(("passing", "the asking process ended"))


def _serve() -> None:
    clients: dict[bytes, Client] = {}
    lock, pool = threading.Lock(), ThreadPoolExecutor(64)

    def ask(client: bytes, request: tuple[Any, ...]) -> Outcome:
        own = clients.get(client) or clients.setdefault(client, Client(*pickle.loads(client)))
        kind, result = own.ask(*request)
        return kind, (result[0], bytes(result[1])) if not kind and request[0] == "get" else result

    def reply(number: int, done: Future[Outcome]) -> None:
        error = done.exception()
        outcome = ("options", type(error).__name__) if error else done.result()
        with lock, suppress(BrokenPipeError):
            pickle.dump((number, outcome), sys.stdout.buffer)
            sys.stdout.buffer.flush()

    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            number, *question = pickle.load(sys.stdin.buffer)
            pool.submit(ask, *question).add_done_callback(partial(reply, number))
    os._exit(0)


if __name__ == "__main__":
    _serve()
