"""Transforms of pixels."""
