"""Building datasets: the published ones by name, and the user's own from common formats."""

from streams.builders.building import build, convert, locate
from streams.builders.registry import NAMES

__all__ = ["NAMES", "build", "convert", "locate"]
