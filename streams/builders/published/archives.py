"""The files of a published tar archive, packed or not.

A packed one is read in place and never extracted, so it cannot write anywhere.
"""

import io
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from streams.builders.downloads import Download
from streams.builders.inputs import Inputs
from streams.formats.blocks import md5, reading, records
from streams.spec import Array

# Going back in a gzip stream means inflating it from its start, so small files are kept.
_LARGEST_KEPT = 1 << 20


@dataclass(frozen=True)
class Form:
    """One way in which a dataset is published.

    Attributes:
        download: Its archive.
        files: The files that a build needs, each with its published MD5 sum if it has one.
        extras: The files that a build can do without, such as the names of the classes.
    """

    download: Download
    files: Mapping[str, str | None]
    extras: Sequence[str] = ()


@dataclass(frozen=True)
class Member:
    """A file of an archive. `label` names it in messages."""

    label: str
    size: int
    md5: str
    open: Callable[[], IO[Any]]

    def read(self, limit: int = _LARGEST_KEPT) -> bytes:
        """Return the whole file, unless it has more than `limit` bytes."""
        if self.size > limit:
            raise ValueError(
                f"{self.label} has {self.size:,} bytes, far more than the published file; the "
                f"limit is {limit:,}. Get the file again."
            )
        with reading(self.label), self.open() as stream:
            return stream.read()

    def records(self, size: int) -> Iterator[Array]:
        """Yield the file as rows of `size` bytes, a block at a time."""
        with self.open() as stream:
            yield from records(stream, self.label, self.size // size, size)


class Archive:
    """Whichever of `forms` the user has; with no folder, a download of the first."""

    def __init__(self, inputs: Inputs, forms: Sequence[Form]) -> None:
        self._inputs = inputs
        self._packed: tuple[Path, str] | None = None
        for form in forms:
            if all(inputs.find(name) for name in form.files):
                self.form, self.members = form, self._unpacked(form)
                return
        path = self._find_packed(forms)
        self._packed = (path, inputs.record(path))
        with reading(path):
            self.members = self._index(path, forms)
        self.form = max(forms, key=lambda form: len(form.files.keys() & self.members.keys()))
        if missing := [name for name in self.form.files if name not in self.members]:
            raise ValueError(
                f"{path} holds no {missing[0]}, which {inputs.builder} needs. "
                f"Get the archive from {self.form.download.url}."
            )

    def compare(self, *, full_size: bool) -> None:
        """Check each file against its published sum or, where it has none, the whole archive."""
        for name, published in self.form.files.items():
            label, digest = self.members[name].label, self.members[name].md5
            if published is None and self._packed and self._packed[0].suffix != ".tar":
                label, digest = map(str, self._packed)
                published = self.form.download.md5
            self._inputs.compare(label, digest, published, full_size=full_size)

    def class_names(self, name: str, count: int) -> Sequence[str]:
        """The lines of the file `name`, if it is there and names `count` classes."""
        text = self.members[name].read().decode(errors="replace") if name in self.members else ""
        return text.split() if len(text.split()) == count else ()

    def _unpacked(self, form: Form) -> dict[str, Member]:
        members = {}
        for name in (*form.files, *form.extras):
            if path := self._inputs.find(name):
                digest, opener = self._inputs.record(path), partial(path.open, "rb")
                members[name] = Member(str(path), path.stat().st_size, digest, opener)
        return members

    def _find_packed(self, forms: Sequence[Form]) -> Path:
        folder = self._inputs.folder
        if folder is not None and folder.is_file():
            return folder
        names = [form.download.name for form in forms]
        names += [name.removesuffix(".gz") for name in names]  # As some browsers save it.
        if folder is not None and not self._inputs.find(*names):
            for form in forms:
                missing = [name for name in form.files if not self._inputs.find(name)]
                if len(missing) < len(form.files):
                    raise FileNotFoundError(
                        f"{folder} has some files of {form.download.name}, but no {missing[0]}. "
                        "Unpack it again, or give --from the archive itself."
                    )
        return self._inputs.get(forms[0].download, *names[1:])

    def _index(self, path: Path, forms: Sequence[Form]) -> dict[str, Member]:
        wanted = {name for form in forms for name in (*form.files, *form.extras)}
        archive = self._inputs.stack.enter_context(tarfile.open(path))  # noqa: SIM115
        members = {}
        for entry in archive:
            name = PurePosixPath(entry.name).name
            # A sparse entry can declare terabytes that the archive doesn't hold.
            if name not in wanted or not entry.isfile() or entry.issparse():
                continue
            opener: Callable[..., IO[bytes]] = partial(archive.extractfile, entry)  # type: ignore[assignment]
            if entry.size <= _LARGEST_KEPT:
                opener = partial(io.BytesIO, opener().read())
            members[name] = Member(f"{entry.name} in {path}", entry.size, md5(opener()), opener)
        # The gzip checksum comes after the last file.
        while archive.fileobj is not None and archive.fileobj.read(_LARGEST_KEPT):
            pass
        return members


def record_count(member: Member, size: int) -> int:
    """The number of `size`-byte records in `member`, which must hold nothing else."""
    if member.size % size or not member.size:
        raise ValueError(
            f"{member.label} is cut off or damaged: its {member.size:,} bytes are not a whole "
            f"number of images of {size:,}. Get the file again."
        )
    return member.size // size
