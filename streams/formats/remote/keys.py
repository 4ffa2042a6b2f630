"""Telling the settings that may be stored from the keys, which stay in this process."""

import os
from collections.abc import Mapping
from typing import Any

# A web address's query counts as an option, beside the path for which it was given.
QUERY, SIGNED = "the address's own signature", "signed"

# Whatever is not known to be harmless counts as a key.
_PUBLIC = {
    *("endpoint", "endpoint_url", "region", "default_region", "account_name", "base_url"),
    *("storage_endpoint", "storage_account_name", "use_emulator", "request_payer", "s3_express"),
    *("skip_signature", "virtual_hosted_style_request", "client_options", "retry_config"),
    SIGNED,
}
_SECRET_CLIENT_OPTIONS = ("default_headers", "proxy_url")
_MAKERS = ("aws_", "google_", "azure_")


def public(options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return `options` without their keys, and the names of those."""
    shown = {name: value for name, value in options.items() if _is_public(name, value)}
    withheld = [name for name in options if name not in shown]
    if client := dict(shown.get("client_options") or {}):
        withheld += [name for name in _SECRET_CLIENT_OPTIONS if client.pop(name, None)]
        shown["client_options"] = client
    return shown, withheld


def in_environment(name: str) -> bool:
    """Whether obstore would find the option `name` by itself."""
    names = (maker + infix + _bare(name) for maker in _MAKERS for infix in ("", "storage_"))
    return any(own.upper() in os.environ for own in names)


def is_endpoint(name: str) -> bool:
    """Whether the option `name` says where the objects are."""
    return _bare(name).removeprefix("storage_").startswith(("endpoint", "base_url"))


def scrubbed(text: str, options: Mapping[str, Any]) -> str:
    """Return `text` without the value of any key among `options`."""
    for name, value in options.items():
        if isinstance(value, Mapping):
            text = scrubbed(text, value)
        elif isinstance(value, str) and len(value) > 3 and not _is_public(name, value):
            text = text.replace(value, "...")
    return text


def _is_public(name: str, value: object) -> bool:
    return _bare(name) in _PUBLIC and not (isinstance(value, str) and set(value) & set("@?"))


def _bare(name: str) -> str:
    name = name.lower()
    return next((name.removeprefix(maker) for maker in _MAKERS if name.startswith(maker)), name)
