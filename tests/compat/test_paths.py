"""The module paths of the first release still import."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

MODULES = json.loads((Path(__file__).parents[1] / "recorded" / "modules.json").read_text())
NEED_A_FRAMEWORK = ("keras", "lightning", "tensorflow", "tensorpack", "torch")
# Helpers that the manual never offered, and whose job is now done in another way.
GONE = {
    "builders": "array_splits ImageFolder Variable open_variable NpyArray arrays_in "
    "name_of_file Table Picture find_pictures spelled",
    "cache": "Part Budget Table",
    "cli": "opener_of in_command_words source_options reworded dataset_of in_option_words "
    "add_dataset add_file_options",
    "combination": "unlabeled_names",
    "hdf5": "anndata_layout listing find_by_names readers stored_arrays unread_arrays slowness "
    "Part needs_disk_cache examining file_layout split_in Name as_paths Opener Place Budget",
    "origins": "Closable",
    "parts": "inputs open_parts",
    "prefetch": "naming_the_step",
    "report": "Table",
    "spec": "as_column",
    "transforms": "view_name changed training_rows stand_in dimensions",
}


@pytest.mark.parametrize("path", [m for m in MODULES if not m.endswith(NEED_A_FRAMEWORK)])
def test_a_released_module_imports_with_its_names(path):
    module = importlib.import_module(path)
    lost = {name for name in MODULES[path].split() if not hasattr(module, name)}
    assert lost <= set(GONE.get([*path.split("."), ""][1], "").split())


def test_a_former_path_gives_the_present_object_in_a_new_process():
    code = (
        "from streams.hdf5.writer import Split; from streams.schemes import Shuffled\n"
        "from streams.builders import mnist; from streams.semi import semi_supervised\n"
        "import streams, streams.formats.hdf5.writer as new\n"
        "assert (Split, Shuffled) == (new.Split, streams.Shuffled) and mnist.MNIST\n"
        "assert semi_supervised is streams.semi_supervised"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_assignment_through_a_former_path_takes_effect(monkeypatch):
    from streams.builders import mnist as former
    from streams.builders.published import mnist

    monkeypatch.setattr(former, "MNIST", "a mirror")
    assert mnist.MNIST == former.MNIST == "a mirror"
