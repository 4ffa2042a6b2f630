"""Draw the pictures of docs/photographs.md, by running its examples in a temporary folder."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

from streams.report.picture import draw_views

DOCS = Path(__file__).resolve().parent.parent / "docs"
BLOCK = re.compile(r"^(?:<!-- picture: (\w+) -->\n)?```python\n(.*?)^```", re.M | re.S)


def main() -> None:
    blocks = BLOCK.findall((DOCS / "photographs.md").read_text(encoding="utf-8"))
    last = max(number for number, (picture, _) in enumerate(blocks) if picture)
    names: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for picture, code in blocks[: last + 1]:
            exec(code, names)
            if picture:
                draw_views(names["data"], DOCS / "images" / f"photographs-{picture}.webp", rows=2)
        os.chdir(DOCS)


if __name__ == "__main__":
    main()
