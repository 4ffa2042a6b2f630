"""Finding the files that a build reads, and recording what they were."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from streams.builders.downloads import Download, fetch
from streams.errors import warn
from streams.files import PathLike
from streams.formats.blocks import file_md5
from streams.settings import cache_folder


class Inputs:
    """The files of one build: those in the user's `folder`, or else downloads.

    Attributes:
        stack: Holds what a recipe opens until the build ends.
    """

    def __init__(
        self,
        builder: str,
        folder: PathLike | None,
        output: Path,
        stack: ExitStack,
        *,
        check: bool = True,
    ) -> None:
        self.builder = builder
        self.folder = None if folder is None else Path(folder).expanduser()
        self.stack = stack
        self._output = output
        self._check = check
        self._checksums: dict[str, str] = {}
        self._levels: dict[int, dict[str, list[Path]]] = {}
        self._warned = False
        if self.folder is not None and not self.folder.exists():
            raise FileNotFoundError(f"There is no {self.folder}. Check the path given to --from.")

    def provenance(self, **options: Any) -> dict[str, Any]:
        """How the file was made. Its checksums fill in as the recipe reads."""
        return {"builder": self.builder, "options": options, "inputs": self._checksums}

    def need_none(self) -> None:
        """Refuse a folder, for a dataset that reads none of the user's files."""
        if self.folder is not None:
            raise ValueError(f"{self.builder} needs no files. Leave out --from {self.folder}.")

    def find(self, *names: str) -> Path | None:
        """The first of `names`, in any letter case, in the folder or up to two levels below."""
        if self.folder is None:
            return None
        if self.folder.is_file():
            return self.folder if self.folder.name.lower() in map(str.lower, names) else None
        for depth in range(1, 4):
            for name in names:
                found = [
                    path for path in self._level(depth).get(name.lower(), []) if path.is_file()
                ]
                if len(found) > 1:
                    raise ValueError(
                        f"Both {found[0]} and {found[1]} could be the file that {self.builder} "
                        "needs. Give --from the folder that holds the right one."
                    )
                if found:
                    return found[0]
        return None

    def _level(self, depth: int) -> dict[str, list[Path]]:
        if self.folder is not None and depth not in self._levels:
            level = self._levels[depth] = {}
            for path in sorted(self.folder.glob("/".join("*" * depth))):
                level.setdefault(path.name.lower(), []).append(path)
        return self._levels[depth]

    def get(self, download: Download, *other_names: str) -> Path:
        """The user's copy of `download`, under any of its names; with no folder, a download."""
        if self.folder is None:
            return fetch(download, cache_folder() / "downloads")
        if path := self.find(download.name, *other_names):
            return path
        raise FileNotFoundError(
            f"{self.folder} has no {' or '.join((download.name, *other_names[:1]))}, which "
            f"{self.builder} needs. Get it from {download.url}, or leave out --from to download it."
        )

    def record(self, path: Path, name: str | None = None, digest: str | None = None) -> str:
        """Note the MD5 sum of an input, reading it unless `digest` is given, and return the sum."""
        protect(self._output, [path])
        digest = digest or file_md5(path)
        self._checksums[name or path.name] = f"md5:{digest}"
        return digest

    def compare(self, path: object, digest: str, published: str | None, *, full_size: bool) -> None:
        """Refuse a file that passes for the published one but isn't; warn once of any other."""
        if digest == published or not self._check:
            return
        if full_size and published is not None:
            raise ValueError(
                f"{path} is damaged, or is of another dataset than {self.builder}: its MD5 "
                f"checksum is {digest}, and the published one is {published}. Get the file "
                "again, or pass --no-check to build from it as it is."
            )
        if not full_size and not self._warned:
            self._warned = True
            warn(
                f"{path} is not the published file of {self.builder}: it has another size, so "
                "results will not compare with published ones."
            )


def protect(output: Path, inputs: Iterable[PathLike]) -> None:
    """Refuse to write `output` over one of `inputs`."""
    if output.exists() and any(map(output.samefile, inputs)):
        raise ValueError(f"The output {output} is also an input. Give another --output.")
