"""Recorded loaders over the later formats and steps go on, from copies of their files."""

import json
import shutil

import pytest

from tests.compat import recipes, stored

RECORDED = stored.FILES.parent / "recipes-2"
SEQUELS = json.loads((RECORDED / "sequels.json").read_text())


@pytest.mark.parametrize("name", SEQUELS)
def test_a_recorded_loader_goes_on_as_it_would_have(name, tmp_path):
    folder = shutil.copytree(RECORDED, tmp_path / "copy", copy_function=shutil.copy)
    assert recipes.sequel(recipes.load(folder, name)) == SEQUELS[name]
