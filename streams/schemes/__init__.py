"""Schemes: the order of rows, and how many go in a step, from counts and arrays alone."""

from streams.schemes.base import Plan, Scheme

__all__ = ["Plan", "Scheme"]
