"""Every example in the README and the manual runs, prints what is shown, and gives no warning.

A `text` block right after an example must appear in that example's output, and `...` in it stands
for anything. `<!-- stand-in: NAME -->` makes the files of that name in scripts/stand_ins.py.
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
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", *ROOT.glob("CONTRIBUTING.md"), *MANUAL]
RECIPES = [page for page in MANUAL if page.parent.name == "recipes" and page.stem != "index"]
BLOCK = re.compile(r"^(<!-- frameworks -->\s*)?```(python|sh)\n(.*?)^```", re.M | re.S)
SHOWN = re.compile(r"\s*```text\n(.*?)^```", re.M | re.S)
STAND_IN = re.compile(r"<!-- stand-in: (\w+) -->")
NEXT_EXAMPLE = "\f"


def examples(text, frameworks):
    return [block for block in BLOCK.finditer(text) if frameworks or not block[1]]


def program(page, frameworks):
    """The page's examples as one program, in which each line keeps its number."""
    text = page.read_text(encoding="utf-8")
    lines = [
        f"__import__('stand_ins').{name[1]}()" if (name := STAND_IN.fullmatch(line)) else ""
        for line in text.split("\n")
    ]
    for block in examples(text, frameworks):
        _, language, code = block.groups()
        fence = text.count("\n", 0, block.start(3)) - 1
        body = commands(code) if language == "sh" else code.splitlines()
        lines[fence : fence + 1 + len(body)] = [f"print(end={NEXT_EXAMPLE!r})", *body]
    return "\n".join(lines)


def commands(code):
    return [
        "__import__('subprocess').run("
        f"{[sys.executable, '-m', *shlex.split(line, comments=True)]!r}, check=True)"
        for line in code.replace("\\\n", " ").splitlines()
        if line.startswith("streams ")
    ]


def run(page, frameworks, folder):
    """Run the page in `folder`, and return what each of its examples printed."""
    script = folder / f"{page.stem}_examples.py"
    script.write_text(program(page, frameworks), encoding="utf-8")
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "scripts")])
    environment = os.environ | {
        "STREAMS_DATA": str(folder / "data"),
        "STREAMS_CACHE": str(folder / "cache"),
        "PYTHONPATH": os.pathsep.join(paths),
        "OMP_NUM_THREADS": "1",  # On a busy machine, PyTorch's threads wait for each other.
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "NO_ALBUMENTATIONS_UPDATE": "1",
    }
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    warned = re.findall(
        r"(?:_examples\.py:\d+: UserWarning|^streams.*: warning): .*", done.stderr, re.M
    )
    assert not warned, warned
    return done.stdout.split(NEXT_EXAMPLE)[1:]


def name(page):
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


def cases():
    for page in PAGES:
        if program(page, frameworks=False).strip():
            yield pytest.param(page, False, id=name(page))
        if program(page, frameworks=True) != program(page, frameworks=False):
            yield pytest.param(page, True, id=f"{name(page)}-all", marks=pytest.mark.frameworks)


@pytest.mark.parametrize(("page", "frameworks"), list(cases()))
def test_the_examples_print_what_is_shown(page, frameworks, tmp_path):
    if sys.version_info < (3, 11) and "from tokenizers" in program(page, frameworks):
        pytest.skip("tokenizers 1 needs Python 3.11.")
    text, flags = page.read_text(encoding="utf-8"), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outputs = run(page, frameworks, tmp_path)
    for block, printed in zip(examples(text, frameworks), outputs, strict=True):
        if shown := SHOWN.match(text, block.end()):
            wanted = f"...{shown[1].strip()}..."
            assert doctest.OutputChecker().check_output(wanted, printed, flags), printed


@pytest.mark.parametrize("page", RECIPES, ids=name)
def test_a_recipe_takes_ten_lines_and_shows_what_it_prints(page):
    text = page.read_text(encoding="utf-8")
    blocks = examples(text, frameworks=True)
    lines = [line for line in blocks[0][3].splitlines() if not re.match(r"import |from |$", line)]
    assert len(lines) <= 10 and max(map(len, lines)) <= 100
    assert any(SHOWN.match(text, block.end()) for block in blocks)


def test_every_page_is_listed_in_the_readme_or_among_the_recipes():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    recipes = (ROOT / "docs/recipes/index.md").read_text(encoding="utf-8")
    assert [page for page in RECIPES if f"]({page.name})" not in recipes] == []
    others = [name(page) for page in MANUAL if page not in RECIPES]
    assert [page for page in others if f"](docs/{page}.md)" not in readme] == []
