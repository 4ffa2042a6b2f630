"""Draw the picture of docs/performance.md from that page's first table."""

import re
from pathlib import Path

from matplotlib import ticker
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


def main() -> None:
    page = (DOCS / "performance.md").read_text(encoding="utf-8").split("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| (.+?) \| ([\d.]+) \|$", page, re.M)[::-1]
    figure = Figure(figsize=(9, 0.42 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    names = [f"{work}\nagainst {peer}".replace("`", "") for work, peer, _ in rows]
    bars = axes.barh(names, [float(ratio) - 1 for *_, ratio in rows], 0.6, 1, color="#0072B2")
    axes.bar_label(bars, [ratio for *_, ratio in rows], padding=3)
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times as fast as the peer, at its best settings")
    axes.xaxis.set_major_formatter(ticker.ScalarFormatter())
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(DOCS / "images" / "performance.png", dpi=110)


if __name__ == "__main__":
    main()
