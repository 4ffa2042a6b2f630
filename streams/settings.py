"""What the environment decides: where files go, and how much memory and how many threads to use."""

import os
from pathlib import Path

from streams.errors import scheme_in

DEFAULT_MEMORY_MB = 2048


def cache_folder() -> Path:
    """Where downloads and decoded copies go: `$STREAMS_CACHE`, or the user's cache folder."""
    import platformdirs

    return Path(_folder("STREAMS_CACHE") or platformdirs.user_cache_dir("streams")).expanduser()


def data_folder() -> Path:
    """Where built datasets go: `$STREAMS_DATA`, else `./data` if it exists, else the cache."""
    if chosen := _folder("STREAMS_DATA"):
        return Path(chosen).expanduser()
    return Path("data").absolute() if Path("data").is_dir() else cache_folder()


def memory_budget() -> int:
    """The bytes of a file's rows that may be held in memory: `$STREAMS_MEMORY_MB`, or 2 GiB."""
    size = _megabytes("STREAMS_MEMORY_MB")
    return DEFAULT_MEMORY_MB << 20 if size is None else size


def cache_bound() -> int | None:
    """The bytes that decoded copies may take on disk, if `$STREAMS_CACHE_MB` says."""
    return _megabytes("STREAMS_CACHE_MB")


def _folder(variable: str) -> str:
    if scheme_in(text := os.environ.get(variable, "")):
        raise ValueError(f"{variable} is an address, and cannot be written. Set a local folder.")
    return text


def _megabytes(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise ValueError(
            f"{variable}={text!r} is not a whole number of megabytes. "
            f"Set it to a number such as {DEFAULT_MEMORY_MB}, or unset it."
        )
    return int(text) << 20 if text else None


def machine_memory() -> int:
    """The bytes of this machine's memory, or the budget where the system doesn't tell."""
    if not hasattr(os, "sysconf"):
        return memory_budget()
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class Allowance:
    """The bytes `left` for rows in memory, by default the budget. All that keeps rows has one."""

    def __init__(self, left: int | None = None) -> None:
        self.left = memory_budget() if left is None else left

    def portion(self, share: int, of: int) -> "Allowance":
        """Return an allowance of `share` parts in `of`, for one of several that keep rows."""
        return Allowance(self.left * share // (of or 1))

    def admits(self, size: int) -> bool:
        """Whether `size` bytes fit."""
        return size <= self.left

    def spend(self, size: int) -> bool:
        """Take `size` bytes, and say whether there were so many."""
        self.left -= size
        return self.left >= 0


def thread_count() -> int:
    """How many threads decode or fill a cache: one for each usable core, 8 at most."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)
