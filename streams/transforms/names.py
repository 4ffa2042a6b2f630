"""The key of an array in a batch: its source, its side and its view, made text in one place."""

from collections.abc import Iterable, Mapping
from typing import Any

from streams.compat import VERSION, blank
from streams.spec import Spec

TRAINING_SIDES = ("labeled", "unlabeled")
INSIDE = "inside"
GEOMETRY = "geometry"


class Viewed(str):
    """The name of a `source` as one `view` gives it. Until it has a side it reads `source/view`."""

    source: str
    view: str

    def __new__(cls, source: str, view: str) -> "Viewed":
        name = super().__new__(cls, f"{source}/{view}")
        name.source, name.view = source, view
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return blank, ("Viewed", VERSION, self.source, self.view)


def written_name(name: str) -> str:
    """Read a name that a user's step made up. There, unlike in a file, a slash marks a view."""
    if type(name) is not str or "/" not in name:
        return name
    return Viewed(*name.rsplit("/", 1))


def key_of(name: str, side: str) -> str:
    """Return the key of `name` on `side`: `features_labeled`, `masks_unlabeled_weak`."""
    source, view = (name.source, name.view) if isinstance(name, Viewed) else (name, "")
    return "_".join(filter(None, ["masks" if source == "mask" else source, side, view]))


def check_inside_is_free(specs: Mapping[str, Spec]) -> None:
    """Refuse a stored source called `inside`. The one that a step made has spatial axes by name."""
    if INSIDE in specs and "spatial" not in specs[INSIDE].axes:
        raise ValueError(
            f"The dataset has a source called {INSIDE!r}, the name under which steps mark their "
            "padding. Leave it out, or give it another name, with sources=."
        )


def geometry_axes(source: str) -> tuple[str, str]:
    """Names for the axes of `geometry`, which tell it from a stored source, and name its image."""
    return "moved", f"stored {source}"


def check_added_are_free(asking: Iterable[Any], specs: Mapping[str, Spec]) -> None:
    """Refuse a stored source with the name of one that the steps `asking` would add."""
    for step in asking:
        if step.inside:
            check_inside_is_free(specs)
        if step.geometry and GEOMETRY in specs and "moved" not in specs[GEOMETRY].axes:
            raise ValueError(
                f"The dataset has a source called {GEOMETRY!r}, the name under which steps tell "
                "their moves. Leave it out, or give it another name, with sources=."
            )


def unlabeled_sides(count: int) -> list[str]:
    """The names of `count` sides that draw from one pool."""
    return ["unlabeled", *(f"unlabeled{number}" for number in range(2, count + 1))]
