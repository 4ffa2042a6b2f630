"""The position, and all that runs."""

from streams.loader.base import Loader

__all__ = ["Loader"]
