"""Streams."""

from streams.stream.base import Stream

__all__ = ["Stream"]
