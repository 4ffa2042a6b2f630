"""NumPy files."""
