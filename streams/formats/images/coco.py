"""Images with boxes, as COCO's JSON lists them."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streams.datasets import Column
from streams.datasets.names import Names, names_in
from streams.errors import listed, unknown_name, warn
from streams.formats.encoded import IMAGE
from streams.formats.folders.files import Files
from streams.formats.folders.store import FileStore, Values
from streams.formats.images.folders import images_among
from streams.formats.images.overlays import Boxes, Pieces
from streams.formats.lists.matching import matched
from streams.formats.text import read_text
from streams.spec import Array, Rows, Spec

_ODD_SHARE = 0.001  # COCO itself has a few boxes without an area.
_FIELDS = {
    "images": ("id", "file_name"),
    "annotations": ("image_id", "category_id", "bbox"),
    "categories": ("id", "name"),
}


class Coco:
    """The JSON at `path`, with the boxes that have an area and are no crowds, image by image.

    Attributes:
        entries: Each image's file.
        ids: Each image's id.
        sizes: Each image's height and width, or zeros.
        classes: The categories' names, in the order of their ids.
        boxes: Rows of (x1, y1, x2, y2).
        codes: The class of each.
        bounds: Where each image's boxes start, and where the last one's end.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        images, annotations, categories = self._lists()
        self.is_labeled = bool(annotations)
        self.entries = [str(image["file_name"]) for image in images]
        rows = self._places("images", images)
        ids = list(rows)
        self.ids = np.array(ids, np.int64 if {*map(type, ids)} == {int} else object)
        categories.sort(key=lambda category: (type(category["id"]) is str, category["id"]))
        self.classes = [str(category["name"]) for category in categories]
        codes = self._places("categories", categories)
        self.sizes = self._numbers(
            "images", images, [[i.get("height") or 0, i.get("width") or 0] for i in images], 2
        ).astype(np.int64)
        kept = [one for one in annotations if one.get("iscrowd") not in (1, "1")]
        owners = self._looked_up(kept, "image_id", rows)
        boxes = self._numbers("annotations", kept, [one["bbox"] for one in kept], 4)
        self._doubt(kept, boxes, self.sizes[owners, ::-1])
        order = np.argsort(owners, kind="stable")
        order = order[boxes[order, 2:].all(1)]
        self.codes = self._looked_up(kept, "category_id", codes)[order]
        boxes = boxes[order]
        self.boxes = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).astype(np.float32)
        self.bounds = owners[order].searchsorted(np.arange(len(images) + 1))

    def where(self, row: int) -> str:
        return f"{self.path}, the image {self.ids.item(row)!r}"

    def _doubt(self, items: Sequence[Any], boxes: Array, sides: Array) -> None:
        """Warn where many `boxes` are unlike COCO's, in images of those widths and heights."""
        ends, is_flat = boxes[:, :2] + boxes[:, 2:], ~boxes[:, 2:].all(1)
        is_out = ((np.maximum(ends - sides, -boxes[:, :2]) > sides / 10 + 1) & (sides > 0)).any(1)
        faults = {
            "have no area, and are left out": is_flat,
            "are no larger than a pixel, as if in fractions of the image": ~is_flat
            & (boxes <= 1).all(),
            "reach far outside their images, as if written as corners": is_out,
        }
        for fault, found in faults.items():
            if found.sum() > _ODD_SHARE * len(found):
                item = items[found.argmax()]
                warn(
                    f"In {self.path}, {found.sum():,} of {len(found):,} boxes {fault}, such as "
                    f"{item['bbox']} in the image {item['image_id']!r}. A bbox is "
                    "[x, y, width, height] in pixels."
                )

    def _lists(self) -> list[list[dict[str, Any]]]:
        try:
            document = json.loads(read_text(self.path, "an index"), object_hook=_without_outlines)
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"{self.path} is not whole JSON ({error}). Get it again.") from None
        if not isinstance(document, dict) or not document.get("images"):
            raise self._unlike("it lists no 'images'")
        lists = [document.get(name) or [] for name in _FIELDS]
        for (name, fields), items in zip(_FIELDS.items(), lists, strict=True):
            for item in items if isinstance(items, list) else [None]:
                for field in fields:
                    kinds = list if field == "bbox" else int | float | str
                    if not isinstance(item, dict) or not isinstance(item.get(field), kinds):
                        raise self._unlike(f"{_called(name, item)} has no {field!r}")
        return lists

    def _places(self, name: str, items: Sequence[dict[str, Any]]) -> dict[Any, int]:
        places: dict[Any, int] = {}
        for place, item in enumerate(items):
            if places.setdefault(item["id"], place) != place:
                raise self._unlike(f"two of its {name} have the id {item['id']!r}")
        return places

    def _looked_up(self, items: Sequence[dict[str, Any]], field: str, places: Any) -> Array:
        found = np.array([places.get(item[field], -1) for item in items], np.int64)
        for item in (items[place] for place in np.flatnonzero(found < 0).tolist()):
            raise self._unlike(
                f"{_called('annotations', item)} has the {field} {item[field]!r}, and the ids are "
                f"{listed(places, 5) or 'none'}"
            )
        return found

    def _numbers(self, name: str, items: Sequence[Any], values: list[Any], width: int) -> Array:
        """`values` as a table, whose last two columns are sizes."""

        def table(values: list[Any]) -> Array | None:
            try:
                numbers = np.array(values, np.float64).reshape(len(values), width)
            except (ValueError, TypeError, OverflowError):
                return None
            is_sound = (abs(numbers) < 2**31).all() and (numbers[:, -2:] >= 0).all()
            return numbers if is_sound else None

        if (numbers := table(values)) is not None:
            return numbers
        place = next((place for place, own in enumerate(values) if table([own]) is None), 0)
        form = "[x, y, width, height]" if width == 4 else "a height and a width"
        raise self._unlike(f"{_called(name, items[place])} has {values[place]!r:.80} for {form}")

    def _unlike(self, fault: str) -> ValueError:
        return ValueError(
            f"{self.path} is not in COCO's format for boxes: {fault}. Correct it, or pass a file "
            "such as instances_train2017.json."
        )


class CocoStore(FileStore):
    """The images below `root` that the JSON at `path` lists, in its order.

    `targets` is the class of each of the `boxes`. An image with none is labeled, as showing
    nothing, but a file with no annotations at all has no labels. `image_id` is a further source.
    """

    unasked = ("targets", "boxes")

    def __init__(self, root: Path, path: Path, names: str | None, mode: str | None) -> None:
        if names not in (None, "file_name", "image_id"):
            raise unknown_name("column", names, ["file_name", "image_id"], f"{path}, for names=")
        self._coco, self._names, self.lists = Coco(path), names, [path]
        images = images_among(Files.below(root), root)
        rows, lines = matched(self._coco, images, root)
        images = images.picked(rows)
        # A stand-in would be a guess: the masks of COCO's images have their very stems.
        for line, name in zip(lines.tolist(), images, strict=True):
            if not (entry := self._coco.entries[line]).lower().endswith(name[-4:].lower()):
                raise ValueError(
                    f"{self._coco.where(line)}, is {entry[:120]!r}, which names no file in {root}, "
                    f"though {name!r} is like it. Correct it, or take it out."
                )
        super().__init__(root, images, {"train": np.arange(len(rows))}, IMAGE, mode)

    def offered(self, rows: Rows) -> Collection[str]:
        return [*self.unasked * self._coco.is_labeled, "image_id"]

    def column(self, name: str, rows: Rows) -> Column:
        coco = self._coco  # Its one split has all the rows.
        if name == "boxes":
            return Boxes(coco.boxes, coco.bounds, self.features(rows), coco.sizes, str(coco.path))
        if name == "targets":
            spec = Spec((None,), np.int64, class_names=coco.classes)
            return Pieces(spec, coco.codes, coco.bounds)
        return Values(coco.ids)

    def names(self, rows: Rows) -> Names:
        is_by_id = self._names == "image_id"
        return names_in(Values(self._coco.ids)) if is_by_id else super().names(rows)


def _without_outlines(item: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of the file, and would take gigabytes as Python's numbers."""
    item.pop("segmentation", None)
    return item


def _called(name: str, item: Any) -> str:
    has_id = isinstance(item, dict) and "id" in item
    return f"among its {name}, " + (f"the one with the id {item['id']!r}" if has_id else "one")
