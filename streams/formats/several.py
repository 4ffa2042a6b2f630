"""Several stores as one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from streams.compat import changed
from streams.datasets import Dataset
from streams.datasets.alignment import end_to_end
from streams.datasets.repeats import told_apart
from streams.errors import warn_if_misspelled
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store, title_of


class ListStore(Store):
    """Several stores, whose rows follow each other. Some may lack the targets."""

    def __init__(
        self, parts: Sequence[Store], join: str | None, *, refuses_empty: bool = False
    ) -> None:
        self.parts, self.join, self.title = parts, join, title_of([part.title for part in parts])
        self.refuses_empty = refuses_empty

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        each = [part.splits(sources) for part in self.parts]
        shared = [split for split in each[0] if all(split in other for other in each)]
        return {s: tuple(dict.fromkeys(name for held in each for name in held[s])) for s in shared}

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        targets = sources.within(["targets"])
        labeled = [not targets.paths or bool(part.splits(targets)) for part in self.parts]
        inputs = sources.within(set(sources.paths) - {"targets"}) if any(labeled) else sources
        parts = [
            part.dataset(split, sources if has_labels else inputs)
            for part, has_labels in zip(self.parts, labeled, strict=True)
        ]
        for store, has_labels in zip(self.parts, labeled, strict=True):
            try:
                if not has_labels:
                    store.dataset(split, targets)
            except (KeyError, ValueError) as lack:
                warn_if_misspelled(lack, store.title)
        titles = [f"part {n} ({part.title})" for n, part in enumerate(self.parts)]
        for title, part in zip(titles, parts, strict=True):
            if self.refuses_empty and not len(part):
                raise ValueError(
                    f"{title} is empty: it has no rows. Write it again, or leave it out."
                )
        if any(spec.kind == "mask" for part in parts for spec in part.spec.values()):
            from streams.formats.images.blanks import with_blank_masks

            parts = with_blank_masks(parts)
        rows = end_to_end(parts, self.join, titles)
        if self.refuses_empty:
            files = [next(iter(part.paths), None) for part in self.parts]
            return changed(rows, names=told_apart(parts, files))
        return rows

    def unused(self, sources: SourceMap) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.unused(sources)))

    def files(self) -> Iterable[Path]:
        return [file for part in self.parts for file in part.files()]

    def watched(self) -> Iterable[Path]:
        return [file for part in self.parts for file in part.watched()]

    def close(self) -> None:
        for part in self.parts:
            part.close()
