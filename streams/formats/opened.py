"""A split of some files, which pickles as the way to open it again."""

import sys
from collections.abc import Sequence
from typing import Any

from streams.compat import Recipe, changed
from streams.datasets import Dataset, Wrapper
from streams.datasets.names import ListedNames, Names
from streams.datasets.sharing import Once
from streams.errors import hearing
from streams.formats.local import StoredFile
from streams.formats.sources import SourceMap
from streams.formats.store import Store


class Opened(Wrapper):
    """`base`, which `store` gave for `split` and `sources` when its `files` were as recorded.

    A pickle holds nothing of how the rows are read. It opens the files at its first read.
    """

    on_disk = True
    _call: dict[str, Any]
    _learned, _derived = ("_length", "spec", "names", "label_column"), ()

    def __init__(
        self,
        store: Store,
        split: Sequence[str],
        sources: SourceMap,
        files: Sequence[StoredFile],
        base: Dataset | None = None,
    ) -> None:
        self._call = {"store": store, "split": split, "sources": sources, "files": files}
        self._base: Once[Dataset] = Once()
        if base is not None:
            self._base.get(lambda: base)
            self.spec, self.names, self.label_column = base.spec, base.names, base.label_column
            self._length = len(base)
            if not isinstance(base.names, ListedNames | None):
                self.names = ReopenedNames(changed(self, names=None), len(base))

    @property
    def base(self) -> Dataset:  # type: ignore[override]
        return self._base.get(self._reopened)

    def __len__(self) -> int:
        return self._length

    def options(self) -> dict[str, Any]:
        """The keywords with which `open_dataset` would open other files alike."""
        return dict(self._call["store"].options(self._call["sources"]))

    def __copy__(self) -> "Opened":
        return changed(self)

    def _reopened(self) -> Dataset:
        for file in self._call["files"]:
            file.check_path()
        with hearing(quiet=True), self._call["store"] as store:  # The first opening has warned.
            return store.dataset(self._call["split"], self._call["sources"])

    def _arguments(self) -> dict[str, Any]:
        # A worker that is being started runs this very release, and may be spared the opening.
        context = sys.modules.get("multiprocessing.context")
        starting = context is not None and context.get_spawning_popen() is not None
        return {**self._call, "base": self.base} if starting else self._call


class ReopenedNames(Recipe, Names):
    """The names in the files of `opened`. A pickle holds none of them."""

    def __init__(self, opened: Opened, length: int) -> None:
        super().__init__(length, lambda: opened.base.names or ())
        self.opened = opened
