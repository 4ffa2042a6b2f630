"""A run's folder: whose it is, its checkpoint and its result."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import torch

from streams.errors import warn
from streams.files import replacing_file

VERSION = 1
Record = dict[str, Any]


class Run:
    """The folder of the run with these `settings`. Each file is replaced whole, or not at all.

    `digests` stand for the training and the test rows, since a file may be replaced under its name.
    """

    def __init__(self, folder: Path, settings: Record, digests: Record | None = None) -> None:
        self.folder, self.digests = folder.expanduser(), digests or {}
        self.settings = json.loads(json.dumps(settings))
        self.checkpoint_path = self.folder / "checkpoint.pt"
        self.result_path = self.folder / "result.json"
        self.curve_path = self.folder / "curve.png"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep a second process from training in it."""
        if self.folder.is_file():
            raise ValueError(f"{self.folder} is a file. Give --output a folder.")
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise OSError(
                f"Another process is training in {self.folder}. "
                "Wait for it, or choose another --output."
            ) from None
        with lock:
            yield

    def check(self) -> None:
        """Refuse a folder that holds another run, or a damaged file of this one."""
        if self.result() is None:
            self.checkpoint()

    def result(self) -> Record | None:
        """Return the result, if the run has finished."""
        if not self.result_path.exists():
            return None
        try:
            result = json.loads(self.result_path.read_bytes())
        except ValueError:
            result = None
        return self._own(result, self.result_path, "Delete it to have it written again")

    def checkpoint(self) -> Record | None:
        """Return the state after the last whole epoch, if there was one."""
        if not self.checkpoint_path.exists():
            return None
        with self.checkpoint_path.open("rb") as file:
            try:
                # PyTorch loads changed bytes without looking at the archive's checksums.
                intact = zipfile.ZipFile(file).testzip() is None
                file.seek(0)
                state = torch.load(file, map_location="cpu", weights_only=True) if intact else None
            except Exception:  # Damage surfaces as any of a dozen types.
                state = None
        return self._own(state, self.checkpoint_path, "Restore it, or delete it to start again")

    def save_checkpoint(self, state: Record) -> None:
        """Replace the checkpoint."""
        with replacing_file(self.checkpoint_path) as file:
            torch.save(self._signed(state), file)

    def save_result(self, result: Record) -> Record:
        """Mark the run as finished, and return what was written."""
        result = self._signed(result)
        with replacing_file(self.result_path) as file:
            file.write(json.dumps(result, indent=2).encode() + b"\n")
        return result

    def _signed(self, record: Record) -> Record:
        return {"version": VERSION, "settings": self.settings, "data": self.digests, **record}

    def _own(self, record: Any, path: Path, remedy: str) -> Record:
        """Return `record` if this run wrote it."""
        version = record.get("version") if isinstance(record, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise ValueError(
                f"{path} has format {version}, but these scripts read up to {VERSION}. "
                "Update them, or choose another --output."
            )
        if version != VERSION or not isinstance(theirs := record.get("settings"), dict):
            raise ValueError(f"{path} is damaged, or another program wrote it. {remedy}.")
        differences = [
            f"{name} is {theirs.get(name)!r} there and {self.settings.get(name)!r} here"
            for name in {**self.settings, **theirs}
            if theirs.get(name) != self.settings.get(name)
        ]
        if differences:
            raise ValueError(
                f"{self.folder} holds a run with other settings: {'; '.join(differences)}. "
                "Pass the same settings to resume it, or choose another --output."
            )
        self._check_data(record.get("data"), path)
        return record

    def _check_data(self, theirs: object, path: Path) -> None:
        if isinstance(theirs, dict):
            if changed := [part for part, ours in self.digests.items() if theirs.get(part) != ours]:
                raise ValueError(
                    f"{self.folder} holds a run on other data: the {' and the '.join(changed)} "
                    "rows have changed since. Restore them, or choose another --output."
                )
        elif self.digests:  # The first scripts recorded none.
            for file in (Path(self.settings[name] or "") for name in ("dataset", "test")):
                if file.is_file() and file.stat().st_ctime > path.stat().st_mtime:
                    warn(
                        f"{file} was written after {path}, which doesn't say what data it came "
                        "from. If the rows have changed, choose another --output."
                    )
