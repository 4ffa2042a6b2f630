"""Objects on a server, read by ranges. An `Address` stands in for a `Path`, so no format needs a
second reader."""

# ruff: noqa: F401
from streams.datasets.sharing import concurrently
from streams.formats.remote.address import Address, is_address, shown, warm
from streams.formats.remote.service import RemoteError
