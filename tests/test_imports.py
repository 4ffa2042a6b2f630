"""The package's layers import one way, and a script pays only for what it uses."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import streams

PACKAGE = Path(streams.__file__).parent

# A package imports only from lines below its own. The ground's modules may use each other.
LAYERS = [
    "__init__ __main__",
    "adapters cli fuel",
    "experiment",
    "loader report",
    "stream",
    "opening cache",
    "selection transforms builders",
    "formats labels sampling",
    "schemes",
    "datasets",
    "spec seeding errors files settings progress compat",
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
STORAGE_LIBRARIES = {"h5py", "hdf5plugin", "deflate", "scipy", "csv", "PIL"}
STORAGE_LIBRARIES |= {"pyarrow", "zarr", "soundfile"}


def modules_in(folder):
    """The tree of each module, by its dotted name."""
    paths = {path: path.relative_to(folder.parent).with_suffix("") for path in folder.rglob("*.py")}
    return {
        ".".join(name.parts).removesuffix(".__init__"): ast.parse(path.read_text(encoding="utf-8"))
        for path, name in paths.items()
    }


MODULES = modules_in(PACKAGE)


def imports(tree, modules):
    """Yield (module, name) for every import: under TYPE_CHECKING, and within functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield (whole, "") if whole in modules else (node.module, alias.name)


def own_imports(modules):
    for name, tree in modules.items():
        for other, member in imports(tree, modules):
            if other.split(".")[0] == "streams":
                yield name, other, member


def package_of(module):
    return [*module.split("."), "__init__"][1]


def upward(modules):
    return [
        f"{name} imports {other}"
        for name, other, _ in own_imports(modules)
        if (mine := package_of(name)) != (theirs := package_of(other))
        if DEPTH[theirs] <= DEPTH[mine] and DEPTH[theirs] < len(LAYERS) - 1
    ]


def circle(modules):
    graph = graphlib.TopologicalSorter()
    for name, other, _ in own_imports(modules):
        graph.add(name, other)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def borrowed(modules):
    """Each `_name` that is imported from another package, or used where it isn't defined."""
    found = [
        f"{name} imports {other}.{member}"
        for name, other, member in own_imports(modules)
        if is_private(member) and package_of(name) != package_of(other)
    ]
    defined = {}
    for name, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(getattr(node, "ctx", None), ast.Store) or hasattr(node, "body"):
                word = getattr(node, "attr", "") or getattr(node, "id", getattr(node, "name", ""))
                defined.setdefault(package_of(name), set()).add(word)
    return found + [
        f"{name} uses {ast.unparse(node)}"
        for name, tree in modules.items()
        if name != "streams.compat.released"  # Its job is the private state of an earlier release.
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and is_private(node.attr)
        if ast.unparse(node.value) not in ("self", "super()", "os", "sys")
        # Hugging Face's public way through a shuffled dataset is a slice for each row.
        if (name, node.attr) != ("streams.formats.tables.objects", "_indices")
        if node.attr not in {*defined[package_of(name)], "_asdict", "_fields", "_replace"}
    ]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_the_root_holds_only_the_ground_and_opening():
    loose = {path.stem for path in PACKAGE.glob("*.py")}
    assert loose <= {*LAYERS[0].split(), *LAYERS[-1].split(), "opening"}


def test_a_package_imports_only_from_the_lines_below_it():
    assert upward(MODULES) == []


def test_no_modules_import_each_other_in_a_circle():
    assert circle(MODULES) == []


def test_no_private_name_crosses_packages():
    assert borrowed(MODULES) == []


def test_no_module_goes_by_a_former_path():
    assert {other for _, other, _ in own_imports(MODULES)} <= set(MODULES)


def test_only_formats_fuel_and_the_picture_import_a_storage_library():
    users = {
        name
        for name, tree in MODULES.items()
        if any(other.split(".")[0] in STORAGE_LIBRARIES for other, _ in imports(tree, MODULES))
    }
    assert {name for name in users if package_of(name) not in ("formats", "fuel")} == {
        "streams.datasets.sparse",  # For SciPy's matrices in memory.
        "streams.report.lettering",
        "streams.report.page",
        "streams.report.picture",
        "streams.report.tiles",
        "streams.report.views_picture",
    }


@pytest.mark.parametrize(
    ("check", "module", "code"),
    [
        (upward, "report.facts", "if TYPE_CHECKING:\n    from streams.experiment import Side"),
        (upward, "report.facts", "def late():\n    from streams.loader import Loader"),
        (circle, "selection.file", "if TYPE_CHECKING:\n    import streams.selection.selection"),
        (circle, "errors", "from streams import transforms"),
        (borrowed, "report.facts", "from streams.labels.reading import _names"),
        (borrowed, "report.facts", "selection._basis"),
    ],
)
def test_each_check_finds_the_fault_that_it_is_for(check, module, code):
    assert check(MODULES | {f"streams.{module}": ast.parse(code)})


def test_importing_loads_no_framework_and_no_optional_package():
    code = "import sys, streams; streams.semi_supervised; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    heavy = "torch tensorflow keras jax matplotlib PIL scipy numba pooch tqdm h5py streams.fuel"
    assert loaded.isdisjoint(heavy.split())
