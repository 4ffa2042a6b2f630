"""Keeping rows in memory: the labeled ones, and what the start of a pipeline makes of any."""

from streams.cache.bounds import Cache

__all__ = ["Cache"]
