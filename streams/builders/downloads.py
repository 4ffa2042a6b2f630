"""Downloading a published file, through a busy server or a connection that drops."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from streams.files import writable
from streams.progress import progress_bar

_TIMEOUT_SECONDS = 60
_PAUSES = (0.5, 2.0, 8.0)
_PASSING = (408, 416, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Download:
    """A published file, and the MD5 sum that its authors give."""

    url: str
    md5: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def fetch(download: Download, folder: Path) -> Path:
    """Return the file of `download` in `folder`, downloading it unless a sound copy is there."""
    import pooch
    import requests

    by_hand = "Try again, or get the file yourself and pass its folder to --from."
    # Datasets share file names, but not checksums.
    path = writable(folder / download.md5[:8] / download.name)
    try:
        pooch.retrieve(download.url, f"md5:{download.md5}", path.name, path.parent, None, _persist)
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else error.response.status_code
        raise ConnectionError(f"Could not download {download.url} ({cause}). {by_hand}") from None
    except ValueError:
        raise ValueError(
            f"The download of {download.url} has the MD5 checksum of another file than the "
            f"published one, {download.md5}, so it was discarded. {by_hand}"
        ) from None
    return path


def _persist(url: str, path: str, _: object) -> None:
    """Try until several tries in a row get no further. pooch's own would start from nothing."""
    import requests

    furthest, pauses = 0, list(_PAUSES)
    while True:
        try:
            return _go_on(url, path)
        except requests.RequestException as error:
            if (size := os.path.getsize(path)) > furthest:
                furthest, pauses = size, list(_PAUSES)
            answer = error.response
            if not pauses or (answer is not None and answer.status_code not in _PASSING):
                raise
            asked = "" if answer is None else answer.headers.get("Retry-After", "")
            time.sleep(max(pauses.pop(0), min(int(asked), 60) if asked.isdecimal() else 0))


def _go_on(url: str, path: str) -> None:
    """Add the rest to `path`, or start it again if the server sends the whole."""
    import requests

    with open(path, "ab") as file:
        done = file.tell()
        # A range counts bytes as they are sent, so they must be sent as they are kept.
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as answer:
            if answer.status_code in (200, 416):  # 416: the server refuses the range.
                done = file.truncate(0)
            answer.raise_for_status()
            length = answer.headers.get("Content-Length", "")
            total = done + int(length) if length.isdecimal() else None
            with progress_bar(url.rpartition("/")[2], total, "B") as bar:
                bar.update(done)
                for block in answer.iter_content(1 << 16):
                    bar.update(file.write(block))
