"""Which training rows are labeled, in the pool, and held out."""

from streams.labels.classes import Labels
from streams.selection.choose import select
from streams.selection.quotas import long_tailed, per_class
from streams.selection.selection import Selection

__all__ = ["Labels", "Selection", "long_tailed", "per_class", "select"]
