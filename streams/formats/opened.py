"""A split of some files, which pickles as the way to open it again."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streams.compat import Recipe, changed
from streams.datasets import Dataset, Wrapper
from streams.datasets.concatenated import Concatenated
from streams.datasets.names import ListedNames, Names
from streams.datasets.sharing import Once
from streams.datasets.wrappers import Described
from streams.errors import hearing
from streams.formats.copies import copies_of, labels_digest, sampled
from streams.formats.local import StoredFile
from streams.formats.names import usual_split
from streams.formats.sources import SourceMap
from streams.formats.store import Store
from streams.spec import Array, Batch


class Opened(Wrapper):
    """`base`, which `store` gave for `split` and `sources` when its `files` were as recorded.

    A pickle holds nothing of how the rows are read. It opens the files at its first read, and
    takes copies under the same paths in their place if a digest of their contents agrees.
    """

    on_disk = True
    _call: dict[str, Any]
    _learned, _derived = ("_length", "spec", "names", "label_column", "_listing"), ()
    _listing: int | None = None  # A digest of a folder's names, of which `files` may be a sample.

    def __init__(
        self,
        store: Store,
        split: Sequence[str],
        sources: SourceMap,
        files: Sequence[StoredFile],
        base: Dataset | None = None,
        digests: Sequence[str] = (),
    ) -> None:
        """`digests` are those of each file, and then of the labels."""
        self._call = {"store": store, "split": split, "sources": sources, "files": files}
        self._digests: Once[Sequence[str]] = Once()
        if base is None or digests:
            self._digests.get(lambda: digests)
        self._base: Once[Dataset] = Once()
        if base is not None:
            self._base.get(lambda: base)
            self.spec, self.names, self.label_column = base.spec, base.names, base.label_column
            self._length, self._listing = len(base), getattr(base.names, "listing", None)
            if not isinstance(base.names, ListedNames | None):
                self.names = ReopenedNames(changed(self, names=None), len(base))

    @property
    def base(self) -> Dataset:  # type: ignore[override]
        return self._base.get(self._reopened)

    def __len__(self) -> int:
        return self._length

    def blocks(self, sources: Iterable[str] | None = None) -> Iterator[Batch]:
        return self.base.blocks(sources)

    def whole(self, source: str) -> Array:
        return self.base.whole(source)

    @property
    def store(self) -> Store:
        return self._call["store"]

    def options(self) -> dict[str, Any]:
        """The keywords with which `open_dataset` would open other files alike."""
        return dict(self._call["store"].options(self._call["sources"]))

    def split(self, name: str) -> Dataset:
        for file in self._call["files"]:
            file.check_path()
        with hearing() as doubts, self._call["store"] as store:
            other = changed(
                store.dataset(name, self._call["sources"]), label_column=self.label_column
            )
        return Described(other, {}, doubts) if doubts else other

    def _siblings(self) -> tuple[str, ...]:
        own = set(map(usual_split, self._call["split"]))
        with hearing(quiet=True), self._call["store"] as store:
            splits = store.complete_splits(self._call["sources"])
        return tuple(split for split in splits if usual_split(split) not in own)

    def __copy__(self) -> "Opened":
        return changed(self)

    def _reopened(self) -> Dataset:
        files, digests = self._call["files"], self._digests.get(tuple)
        present = copies_of(files, digests[:-1]) if digests else files
        for file in present:
            file.check_path()
        with hearing(quiet=True), self._call["store"] as store:  # The first opening has warned.
            base = store.dataset(self._call["split"], self._call["sources"])
        others = [old for old, new in zip(files, present, strict=True) if old is not new]
        if others and labels_digest(base) != digests[-1]:
            raise others[0].changed()
        if len(base) != self._length:
            raise OSError(
                f"{store.title} has changed since it was opened: it had {self._length:,} rows, and "
                f"now has {len(base):,}. Open the dataset again."
            )
        if self._listing not in (None, getattr(base, "_listing", None)):
            raise OSError(
                f"{store.title} has changed since it was opened: some of its files were moved or "
                "renamed. Open the dataset again."
            )
        self._call["files"] = present
        return base

    def _digested(self) -> Sequence[str]:
        """The digests, or none if the files are no longer the ones that were opened."""
        files = self._call["files"]
        try:
            for file in files:
                file.check_path()
            return (*sampled(files), labels_digest(self.base))
        except OSError:  # Reading from the pickle will name the cause.
            return ()

    def _arguments(self) -> dict[str, Any]:
        # A worker that is being started runs this very release, and may be spared the opening.
        context = sys.modules.get("multiprocessing.context")
        starting = context is not None and context.get_spawning_popen() is not None
        if starting and self._call["store"].pickles_rows:
            return {**self._call, "base": self.base}
        return {**self._call, "digests": self._digests.get(self._digested)}


def is_named_on_request(dataset: Dataset) -> bool:
    """Whether the user said where the rows' names are, with `names=`."""
    return (opened := opened_in(dataset)) is not None and "names" in opened.options()


def opened_in(dataset: Dataset) -> Opened | None:
    """The files that `dataset` is or wraps."""
    while isinstance(dataset, Wrapper) and not isinstance(dataset, Opened):
        dataset = dataset.base
    return dataset if isinstance(dataset, Opened) else None


def objects_of(datasets: Iterable[Dataset]) -> dict[str, Any]:
    """What a state says of the objects behind `datasets`: where they are, and in which version."""
    opened = _all_opened(datasets)
    if not (files := [file for own in opened for file in own._call["files"] if file.is_remote]):
        return {}
    facts = {"addresses": [f.path for f in files], "versions": [f.identity.inode for f in files]}
    hashes = {name: hashlib.sha256(ascii(own).encode()) for name, own in facts.items()}
    return {"objects": {name: own.hexdigest()[:16] for name, own in hashes.items()}}


def _all_opened(datasets: Iterable[Dataset]) -> Iterator[Opened]:
    for dataset in datasets:
        if isinstance(dataset, Opened):
            yield dataset
        elif isinstance(dataset, Wrapper):
            yield from _all_opened([dataset.base])
        elif isinstance(dataset, Concatenated):
            yield from _all_opened(dataset.parts)


class ReopenedNames(Recipe, Names):
    """The names in the files of `opened`. A pickle holds none of them."""

    def __init__(self, opened: Opened, length: int) -> None:
        super().__init__(length, lambda: opened.base.names or ())
        self.opened = opened
