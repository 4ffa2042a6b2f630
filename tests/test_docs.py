"""Every example in the README and the manual runs, prints what is shown, and gives no warning.

A `text` block right after an example is its output, in which `...` stands for anything.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("CONTRIBUTING.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- frameworks -->\s*)?```(python|sh)\n(.*?)^```", re.M | re.S)


def outputs(page, frameworks):
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        shown = re.match(r"\s*```text\n(.*?)^```", text[block.end() :], re.M | re.S)
        if shown and (frameworks or not block[1]):
            yield shown[1]


def program(page, frameworks):
    """The page's examples as one program, in which each line keeps its number."""
    text = page.read_text(encoding="utf-8")
    lines = [""] * (text.count("\n") + 1)
    for block in BLOCK.finditer(text):
        marked, language, code = block.groups()
        if marked and not frameworks:
            continue
        for number, line in enumerate(code.splitlines(), text.count("\n", 0, block.start(3))):
            lines[number] = line
        if language == "sh":
            first = text.count("\n", 0, block.start(3))
            lines[first : first + len(code.splitlines())] = commands(code)
    return "\n".join(lines)


def commands(code):
    calls = [
        "__import__('subprocess').run("
        f"{[sys.executable, '-m', *shlex.split(line, comments=True)]!r}, check=True)"
        for line in code.replace("\\\n", " ").splitlines()
        if line.startswith("streams ")
    ]
    return calls + [""] * (len(code.splitlines()) - len(calls))


def cases():
    for page in PAGES:
        if program(page, frameworks=False).strip():
            yield pytest.param(page, False, id=page.stem)
        if program(page, frameworks=True) != program(page, frameworks=False):
            yield pytest.param(page, True, id=f"{page.stem}-all", marks=pytest.mark.frameworks)


@pytest.mark.parametrize(("page", "frameworks"), list(cases()))
def test_the_examples_run(page, frameworks, tmp_path):
    if sys.version_info < (3, 11) and "from tokenizers" in program(page, frameworks):
        pytest.skip("tokenizers 1 needs Python 3.11.")
    script = tmp_path / f"{page.stem}_examples.py"
    script.write_text(program(page, frameworks), encoding="utf-8")
    environment = os.environ | {
        "STREAMS_DATA": str(tmp_path / "data"),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "NO_ALBUMENTATIONS_UPDATE": "1",
    }
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert not re.findall(
        r"(?:_examples\.py:\d+: UserWarning|^streams.*: warning): .*", done.stderr, re.M
    )
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for shown in outputs(page, frameworks):
        assert doctest.OutputChecker().check_output(f"...{shown}...", done.stdout, flags), shown
