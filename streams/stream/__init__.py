"""Streams: what the batches are, from a dataset, a generator, a function or several sides."""

from streams.stream.base import Stream

__all__ = ["Stream"]
