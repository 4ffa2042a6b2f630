"""Draw the pictures of the recipes for photographs, by running each in a temporary folder."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from stand_ins import STAND_INS
from streams.report.views_picture import draw_views

RECIPES = Path(__file__).resolve().parent.parent / "docs" / "recipes"
PICTURED = re.compile(r"stand-in: (\w+) -->.*?```python\n(.*?)^```.*?\]\((\S+\.webp)", re.M | re.S)


def main() -> None:
    for page in sorted(RECIPES.glob("*.md")):
        if found := PICTURED.search(page.read_text(encoding="utf-8")):
            stand_in, code, picture = found.groups()
            names: dict[str, Any] = {}
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                STAND_INS[stand_in]()
                exec(code, names)
                draw_views(names["data"], RECIPES / picture, rows=2)
                os.chdir(RECIPES)


if __name__ == "__main__":
    main()
