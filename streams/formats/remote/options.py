"""Refusing the `storage_options` that obstore would ignore, crash on, or not explain."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

from streams.errors import NeedsOption, Option, listed

_OF_FSSPEC = {
    "key": "'access_key_id'",
    "secret": "'secret_access_key'",
    "anon": "'skip_signature'",
    "client_kwargs": "'endpoint' and 'region', outside it",
}
_MAKERS = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_IN_A_HEADER = re.compile(
    r"(aws_|google_|azure_(storage_)?)?((secret_)?access_key(_id)?|(account|sas)_key"
    r"|((session|sas|bearer)_)?token|(default_)?region)",
    re.IGNORECASE,
)
_RETRY = {
    "max_retries": Integral,
    "retry_timeout": timedelta,
    "backoff": {"init_backoff": timedelta, "max_backoff": timedelta, "base": Real},
}
_KINDS = {Integral: "a whole number", Real: "a number", timedelta: "a datetime.timedelta"}


def check_options(root: str, options: Mapping[str, Any]) -> None:
    """Raise if `options`, or the keys in the environment, cannot serve `root`. Shows no value."""
    if foreign := [name for name in _OF_FSSPEC if name in options]:
        own = "; ".join(f"for {name!r}, write {_OF_FSSPEC[name]}" for name in foreign)
        raise _refusal(f"takes obstore's names, not fsspec's: {own}.")
    maker = _MAKERS.get(root.partition(":")[0], ())
    variables = {name: value for name, value in os.environ.items() if name.startswith(maker)}
    for name, value in {**variables, **options}.items():
        if _IN_A_HEADER.fullmatch(name) and isinstance(value, str) and not value.isprintable():
            fault = "has a line break or another hidden character, as from a file. Strip it."
            if name in options:
                raise _refusal(f"has a wrong {name!r}: it {fault}")
            raise ValueError(f"The environment variable {name} {fault}")
    _check("retry_config", options.get("retry_config") or {}, _RETRY)


def _check(name: str, value: Any, form: Any) -> None:
    is_group = isinstance(form, dict)
    if not isinstance(value, Mapping if is_group else form):
        kind = "a dict" if is_group else _KINDS[form]
        raise _refusal(f"has a {type(value).__name__} as {name!r}. Pass {kind}.")
    for own in value if is_group else ():
        if own not in form:
            raise _refusal(f"has {own!r} in {name!r}, which takes only {listed(form)}.")
        _check(own, value[own], form[own])


def _refusal(words: str) -> NeedsOption:
    return NeedsOption(Option("storage_options"), f" {words}")
