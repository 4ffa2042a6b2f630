"""Laying a report's facts out for a terminal or a notebook."""

import html
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streams.errors import many, printable
from streams.report.blocks import block_lines

Facts = Mapping[str, Any]

_MOST_CLASSES = 30
_LONGEST_NAME = 40
_USUAL_SETTINGS = {"shares": "balanced", "short": "refuse", "pool_has_labeled": True}
_PARTS = {"train": "all", "labeled": "labeled", "pool": "pool", "valid": "valid", "test": "test"}


class Grid(NamedTuple):
    """Rows of text. With `counts`, the first row is a heading, and later columns are numbers."""

    title: str
    rows: Sequence[Sequence[str]]
    counts: bool = False

    def lines(self) -> Iterator[str]:
        """The rows with their columns aligned."""
        rows = [[printable(cell) for cell in row] for row in self.rows]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = []
            for place, (cell, width) in enumerate(zip(row, widths, strict=True)):
                gap = " " * (width - _width(cell))
                cells.append(gap + cell if self.counts and place else cell + gap)
            yield "  ".join(cells).rstrip()


def as_text(facts: Facts) -> str:
    """The report for a terminal."""
    lines = [printable(_title(facts))]
    for table in _tables(facts):
        lines += ["", table.title, *(f"  {line}" for line in table.lines())]
    if facts["warnings"]:
        lines += ["", "Warnings"]
    for warning in map(printable, facts["warnings"]):
        lines += textwrap.wrap(warning, 100, initial_indent="  ! ", subsequent_indent="    ")
    return "\n".join(lines)


def as_html(facts: Facts) -> str:
    """The report for a notebook. Every name in it stays text."""
    parts = [f"<h4>{_escaped(_title(facts))}</h4>"]
    if warnings := "".join(f"<li>{_escaped(warning)}</li>" for warning in facts["warnings"]):
        parts.append(f"<p><b>Warnings</b></p><ul>{warnings}</ul>")
    for table in _tables(facts):
        parts.append(f"<p><b>{table.title}</b></p><table>")
        for number, row in enumerate(table.rows):
            tag = "th" if table.counts and not number else "td"
            cells = (
                f'<{tag} style="text-align:{"right" if table.counts and place else "left"}">'
                f"{_escaped(cell)}</{tag}>"
                for place, cell in enumerate(row)
            )
            parts.append(f"<tr>{''.join(cells)}</tr>")
        parts.append("</table>")
    # Without these classes, MathJax would typeset whatever lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def class_table(
    classes: Sequence[Facts], totals: Mapping[str, int], most: int = _MOST_CLASSES
) -> Grid:
    """The rows of each class in each part, of which `totals` gives the sizes."""
    parts = [part for part in _PARTS if part in classes[0]]
    shown = classes if len(classes) <= most else classes[: most - 10]
    counts = [(_class_name(entry), [entry[part] for part in parts]) for entry in shown]
    if rest := classes[len(shown) :]:
        counts.append((f"({len(rest):,} more)", [sum(e[part] for e in rest) for part in parts]))
    unknown = [totals[part] - sum(entry[part] for entry in classes) for part in parts]
    if any(unknown):
        counts.append(("(no class)", unknown))
    counts.append(("(total)", [totals[part] for part in parts]))
    rows = [[name, *(f"{count:,}" for count in row)] for name, row in counts]
    return Grid("Classes", [["class", *(_PARTS[part] for part in parts)], *rows], counts=True)


def _title(facts: Facts) -> str:
    rows = facts["rows"]
    return (
        f"{facts['dataset']}: {rows['train']:,} training rows, {rows['no_label']:,} without a label"
    )


def _tables(facts: Facts) -> Iterator[Grid]:
    yield Grid("Sources", list(_source_rows(facts)))
    yield Grid("Selection", list(_selection_rows(facts)))
    if "book" in facts:
        yield from _book_tables(facts["book"])
    if facts["classes"]:
        yield class_table(facts["classes"], facts["rows"])
    if matched := [[part, note] for part, notes in facts["matched"].items() for note in notes]:
        yield Grid("Matched by name", matched)
    yield Grid("Batches", list(_batch_rows(facts)))
    evaluation = {
        f"{name} in evaluation": text for name, text in facts["keys"]["evaluation"].items()
    }
    yield Grid("Pipelines", list({**facts["keys"]["train"], **evaluation}.items()))


def _book_tables(book: Facts) -> Iterator[Grid]:
    rows = [["file", book["path"]], ["version", f"{book['version']}, as {book['call']}"]]
    if book["example_of_no_row"] is not None:
        strays = (
            f"{many(book['labels_of_no_row'], 'label')} and {book['guesses_of_no_row']:,} guessed"
        )
        rows.append(["match no row", f"{strays}, such as {book['example_of_no_row']!r}"])
    yield Grid("Label book", rows)
    parts = ("labels", "from_the_file", "held_out", "guesses", "promoted")
    shown = [(_cut(entry["name"], _LONGEST_NAME), entry) for entry in book["classes"]]
    if rest := [entry for _, entry in shown[_MOST_CLASSES:]]:
        sums = {part: sum(entry[part] for entry in rest) for part in parts}
        shown[_MOST_CLASSES:] = [(f"({len(rest):,} more)", sums)]
    rows = [[name, *(f"{e[part]:,}" for part in parts)] for name, e in [*shown, ("(total)", book)]]
    heading = ["class", *(part.replace("_", " ") for part in parts)]
    yield Grid("Labels and guesses", [heading, *rows], counts=True)


def _source_rows(facts: Facts) -> Iterator[list[str]]:
    for split, sources in facts["sources"].items():
        for place, (name, source) in enumerate(sources.items()):
            values = ""
            if source["range"]:
                values = " to ".join(
                    f"{n:.4g}" if isinstance(n, float) else str(n) for n in source["range"]
                )
                values += " (sampled)" if source["sampled"] < facts["rows"][split] else ""
            row = f"{tuple(source['shape'])} {source['dtype']}"
            row += f" at {source['rate']:,} Hz" if "rate" in source else ""
            yield ["" if place else split, name, row, values, source["storage"]]


def _selection_rows(facts: Facts) -> Iterator[list[str]]:
    selection, rows = facts["selection"], facts["rows"]

    def size(part: str, key: str) -> str:
        groups = selection["groups"].get(part)
        return many(rows[key], "row") + (f" in {many(groups, 'group')}" if groups else "")

    inside = selection["labeled_in_pool"]
    shared = {0: "none", rows["labeled"]: "all"}.get(inside, f"{inside:,}")
    yield ["labeled", size("labeled", "labeled")]
    if "pool" in facts["sources"]:
        yield ["pool", f"{many(rows['pool'], 'row')} of a second dataset"]
    else:
        yield ["pool", f"{size('pool', 'pool')}, with {shared} of the labeled ones"]
    if rows["held_out"]:
        yield ["held out", size("valid", "held_out")]
    if "held_out_to_test" in rows:
        yield ["test", f"{size('test', 'test')}, held out of the training split"]
    for split in ("valid", "test"):
        if split in facts["sources"]:
            yield [split, many(rows[split], "row")]
    for split, equal in (facts["identical_rows"] or {}).items():
        yield [f"copies in {split}", f"{equal['labeled']:,} labeled, {equal['pool']:,} in the pool"]
    settings = selection["settings"].items()
    unusual = [(name, value) for name, value in settings if _USUAL_SETTINGS.get(name, ...) != value]
    yield ["settings", ", ".join(f"{name}={_cut(str(value), 80)}" for name, value in unusual)]
    yield ["fingerprint", selection["fingerprint"]]


def _batch_rows(facts: Facts) -> Iterator[list[str]]:
    steps = facts["steps"]

    def sides(suffix: str) -> str:
        passes = f"{steps['unlabeled_sides']} x " * (steps["unlabeled_sides"] > 1)
        labeled, unlabeled = (
            "up to " * (side in steps["bounded"]) + f"{steps[f'{side}_rows{suffix}']:,}"
            for side in ("labeled", "unlabeled")
        )
        return f"{labeled} labeled + {passes}{unlabeled} unlabeled rows"

    yield ["an epoch", many(steps["per_epoch"], "step")]
    yield ["a step", sides("")]
    if steps["world_size"] > 1:
        yield [f"each of {steps['world_size']} ranks", sides("_per_rank")]
    seen = (f"{n:,.1f}" if n >= 1 else f"{n:.2g}" for n in steps["times_a_labeled_row_is_seen"])
    times = " to ".join(dict.fromkeys(text.removesuffix(".0") for text in seen))
    yield ["a labeled row", f"is seen {'once' if times == '1' else times + ' times'} in an epoch"]
    for side, order in steps["orders"].items():
        if (sampling := steps[f"{side}_sampling"]) != "cycle":
            yield [f"{side} order", sampling]
        if "blocks" in order:
            yield from block_lines(side, order)
        if "padding" in order:
            sizes = " to ".join(f"{rows:,}" for rows in dict.fromkeys(order["rows"]))
            yield [
                f"{side} padding",
                f"{order['padding']:.1%} of batches of {sizes} row{'s' * (sizes != '1')}, "
                f"and {order['padding_if_shuffled']:.1%} if shuffled",
            ]
    for side, storage in facts["cache"].items():
        yield [f"{side} rows", storage]


def _class_name(entry: Facts) -> str:
    name = _cut(entry["name"], _LONGEST_NAME)
    return name if entry["name"] == str(entry["value"]) else f"{entry['value']} {name}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def _escaped(text: str) -> str:
    # JupyterLab looks for formulas in text, and finds none that spans elements.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(bool(unicodedata.combining(letter)) for letter in text)
