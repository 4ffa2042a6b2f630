"""Objects on a server, read by ranges. An `Address` stands in for a `Path`, so no format needs a
second reader."""

# ruff: noqa: F401
from streams.formats.remote.address import Address, concurrently, is_address
from streams.formats.remote.service import RemoteError
