"""The parts that `select` is given as lists: published labeled rows, and held-out groups."""

from itertools import combinations
from typing import Any

import numpy as np

from streams.datasets import Dataset
from streams.errors import NeedsOption, Option
from streams.selection.lists import listed_rows
from streams.selection.settings import Settings
from streams.selection.units import with_their_groups
from streams.spec import Rows


def listed_parts(dataset: Dataset, settings: Settings, groups: Any) -> dict[str, Rows]:
    """The rows of each list among `settings`. No group may be in two of them."""
    lists, found, owners = dict(settings.lists), {}, None
    if settings.label_by and "labeled" in lists:
        found = listed_rows(dataset, {"labeled": lists.pop("labeled")}, None)[0]
    if lists:
        others, owners = listed_rows(dataset, lists, None, groups)
        found |= others
    if "labeled" in found and not len(found["labeled"]):
        raise ValueError(
            f"{settings.lists['labeled']} lists no rows, which leaves the labeled side empty."
        )
    for one, other in combinations(found, 2):
        assert owners is not None
        if len(both := np.flatnonzero(with_their_groups(found[one], owners)[found[other]])):
            raise NeedsOption(
                Option(one),
                " and ",
                Option(other),
                f" both have the group of row {found[other][both[0]]}, so one would give the "
                "other away. Take it out of one of the two.",
            )
    return found
