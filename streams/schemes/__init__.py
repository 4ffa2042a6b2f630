"""The order of rows, from counts and arrays alone."""

from streams.schemes.base import Balanced, Scheme, Sequential, Shuffled

__all__ = ["Balanced", "Scheme", "Sequential", "Shuffled"]
