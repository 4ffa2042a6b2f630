"""Images without masks, where they are read as one with images that have them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streams.datasets import ColumnDataset, Dataset
from streams.datasets.wrappers import Joined
from streams.formats.encoded import IMAGE, MASKS, EncodedColumn
from streams.formats.images import masks
from streams.formats.images.decoding import frame_in
from streams.formats.runs import pictures_in


class Maskless(Joined):
    """The images of `base`, whose `targets` of `dtype` are no label and read as all 255."""

    def __init__(self, base: Dataset, dtype: str) -> None:
        images = pictures_in(base.stored_column("features"))
        assert images
        column = EncodedColumn(
            MASKS[dtype],
            len(base),
            lambda row: masks.blank(images.examined(row, frame_in)),
            images.name,
            labeled=np.zeros(len(base), bool),
        )
        column.parts, self.dtype = images.parts, dtype
        super().__init__(base, ColumnDataset({"targets": column}, on_disk=True))

    def _arguments(self) -> dict[str, Any]:
        return {"base": self.base, "dtype": self.dtype}


def with_blank_masks(parts: Sequence[Dataset]) -> list[Dataset]:
    """Give `targets` to the `parts` of images that lack them, if the others' are masks' files."""
    having = [part for part in parts if "targets" in part.spec]
    if not having or not all(_kind(part, "targets") == MASKS["uint8"].what for part in having):
        return list(parts)
    dtype = having[0].spec["targets"].dtype.name
    lacks = ("targets" not in p.spec and _kind(p, "features") == IMAGE.what for p in parts)
    return [Maskless(p, dtype) if own else p for p, own in zip(parts, lacks, strict=True)]


def _kind(part: Dataset, source: str) -> str | None:
    pictures = pictures_in(part.stored_column(source)) if source in part.spec else None
    return None if pictures is None else pictures.codec.what
