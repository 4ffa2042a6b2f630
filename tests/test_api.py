"""The public names are exactly those of docs/api.md."""

import ast
import importlib
import re
from pathlib import Path
from types import ModuleType

import pytest

from tests.test_imports import MODULES

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
DIRECTIVE = re.compile(r"^::: (\S+)\n((?: +.*\n)*)", re.M)


def documented(page):
    """The names that `page` gives for each module."""
    names = {}
    for path, options in DIRECTIVE.findall(page):
        if path in MODULES:
            members = re.search(r"members: \[(.*?)\]", options, re.S)
            assert members, f"List the members of {path}."
            names.setdefault(path, set()).update(re.findall(r"\w+", members[1]))
        else:
            module, _, name = path.rpartition(".")
            names.setdefault(module, set()).add(name)
    return names


def exported(module):
    """The `__all__` of `module`, read from its source, since some need a framework to import."""
    for node in MODULES[module].body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return set(ast.literal_eval(node.value))
    return None


def differences(page):
    names = documented(page)
    found = set()
    for module in {"streams", *names, *(m for m in MODULES if m.startswith("streams.adapters."))}:
        if (own := exported(module)) is not None:
            # A package may offer a submodule, or one of the root's names again.
            own = {name for name in own if f"{module}.{name}" not in MODULES}
            again = names["streams"] if module != "streams" else set()
            listed = names.get(module, set())
            found |= {f"{module}.{name}" for name in (own - listed - again) | (listed - own)}
    return found


def test_what_a_public_module_exports_is_what_the_page_lists():
    assert differences(PAGE) == set()


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("::: streams.select\n", "", "streams.select"),
        (" Flip,", "", "streams.transforms.Flip"),
        (" Flip,", " Flip, Flop,", "streams.transforms.Flop"),
    ],
)
def test_a_name_that_is_missing_or_too_many_is_found(old, new, name):
    assert name in differences(PAGE.replace(old, new))


@pytest.mark.parametrize("module", [m for m in documented(PAGE) if ".adapters." not in m])
def test_every_listed_name_is_there(module):
    found = importlib.import_module(module)
    for name in documented(PAGE)[module]:
        assert not isinstance(getattr(found, name), ModuleType)
