"""The pictures: a run's learning curve, and a sweep's error against the number of labels."""

from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

from experiments.runs import Record
from streams.files import replacing_file

# The colours of Okabe and Ito, which colour-blind readers can tell apart.
_STYLES = {
    "full": {"label": "ladder network", "color": "#0072B2", "marker": "o"},
    "gamma": {"label": "gamma model", "color": "#009E73", "marker": "^"},
    "baseline": {"label": "labels only", "color": "#D55E00", "marker": "s"},
    "random": {"label": "random picks", "color": "#D55E00", "marker": "s"},
    "least_sure": {"label": "least-sure picks", "color": "#0072B2", "marker": "o"},
    "promoted": {"label": "least-sure picks, promoted guesses", "color": "#009E73", "marker": "^"},
}


def learning_curve(history: list[Record], settings: Record, path: Path) -> None:
    """Draw each epoch's training cost and test error."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    cost, error = figure.subplots(1, 2)
    epochs = [record["epoch"] for record in history]
    for axes, key, name in [(cost, "cost", "training cost"), (error, "test_error", "test error")]:
        axes.plot(epochs, [record[key] for record in history], marker=".", color="#0072B2")
        axes.set(xlabel="epoch", ylabel=name, xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        _tidy(axes)
    error.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    title = (
        f"{settings['script']} ({settings['model']}) on {Path(settings['dataset']).name}, "
        f"{settings['labeled']:,} labels, seed {settings['seed']}: "
        f"{history[-1]['test_error']:.2%} test error"
    )
    _save(figure, title, path)


def error_against_labels(
    summary: list[Record], dataset: str, path: Path, scale: str = "log"
) -> None:
    """Draw each model's mean test error, with bars of one deviation over the seeds."""
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for model in dict.fromkeys(cell["model"] for cell in summary):
        cells = [cell for cell in summary if cell["model"] == model]
        axes.errorbar(
            [cell["labeled"] for cell in cells],
            [cell["mean"] for cell in cells],
            [cell["deviation"] or 0 for cell in cells],
            capsize=3,
            **_STYLES[model],
        )
    counts = sorted({cell["labeled"] for cell in summary})
    axes.set(xscale=scale, xlabel="labeled rows", ylabel="test error", ylim=(0, None))
    axes.set_xticks(counts, [f"{count:,}" for count in counts])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.legend(frameon=False)
    _tidy(axes)
    seeds = summary[0]["seeds"]
    over = f"mean and deviation of {seeds} seeds" if seeds > 1 else "one seed"
    _save(figure, f"{Path(dataset).name}: {over}", path)


def _tidy(axes: Any) -> None:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _save(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)  # A file's name may hold dollar signs.
    with replacing_file(path) as file:
        figure.savefig(file, format="png", dpi=130)
