"""From stored targets to classes."""
