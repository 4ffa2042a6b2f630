"""Folders in which each file is a row: finding the files, placing them, and reading them."""
