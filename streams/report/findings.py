"""What in a report's facts would spoil an experiment."""

import re
from collections import Counter
from collections.abc import Iterator

from streams.errors import listed, many
from streams.report.blocks import block_findings
from streams.report.facts import Facts
from streams.selection.doubts import marker_as_class

_MARKER_NAME = re.compile(
    r"un(known|k|labell?ed|assigned|annotated|classified|defined|specified)|no[ _-]?label|"
    r"not[ _-]?(labell?ed|available|assigned)|missing|none|null|nan|"
    r"#?n/?a|<na>|tbd|ignored?|\?+|-+",
    re.IGNORECASE,
)
# The -1 of unsigned types, PyTorch's `ignore_index`, and the codes that surveys use.
_MARKER_VALUES = {255, 65535, 2**32 - 1, 2**64 - 1, -100, -99, -999, -9999, 99, 999, 9999}
_SKEWED = 3
_MOST_REPEATS = 0.1
_SPLITS = {"valid": "validation", "test": "test", "pool": "the pool"}


def findings(facts: Facts) -> list[str]:
    """Say what is wrong, worst first."""
    found = [*_lost_labels(facts), *_odd_targets(facts), *_leaks(facts), *_truth(facts)]
    found += [*_values(facts), *_last_batch(facts), *_small_budgets(facts["steps"])]
    found += [*block_findings(facts["steps"])]
    if facts["classes"] is not None:
        found += [*_markers(facts), *_coverage(facts), *_skew(facts)]
    return found


def _leaks(facts: Facts) -> Iterator[str]:
    for split, shared in facts["shared_rows"].items():
        total = f"the {facts['rows'][split]:,} {_SPLITS[split]} rows"
        if any(shared.values()):
            yield (
                f"Held-out rows are trained on: of {total}, {shared['labeled']:,} are also labeled "
                f"and {shared['pool']:,} are also in the pool. Scores on them will be too good."
            )
        elif count := facts["shared_groups"].get(split):
            source = facts["selection"]["settings"]["groups"]
            yield (
                f"Training sees the same groups: of {total}, {count:,} have the {source!r} of a "
                "training row. Scores on them will be too good for new groups. Take those groups "
                "out of one dataset, or if they only share their numbers, give them other ones."
            )
        if (close := facts["shared_recordings"].get(split)) and close["parent"]:
            overlap = f", and {close['overlap']:,} overlap one" * bool(close["overlap"])
            yield (
                f"Training sees the same recordings: of {total}, {close['parent']:,} have the "
                f"parent of a training window{overlap}. Scores on them will be too good for new "
                "recordings. Hold out whole ones, with selection=select(..., groups='parent'), "
                "or with groups= of each window's subject."
            )
        equal = (facts["identical_rows"] or {}).get(split, shared)
        if any(equal[side] > shared[side] for side in shared):
            yield (
                f"Training holds copies: of {total}, {equal['labeled']:,} are identical to a "
                f"labeled row and {equal['pool']:,} to a row of the pool."
            )


def _truth(facts: Facts) -> Iterator[str]:
    for source in facts["follow_the_class"]:
        yield (
            f"The unlabeled side shows {source!r}, which is the same for all rows of a class. "
            f"If it is truth, withhold it with sources={{..., {source!r}: Source(hidden=True)}}."
        )


def _lost_labels(facts: Facts) -> Iterator[str]:
    """A function may rename the targets. Then the labeled side still has a key of its own."""
    labeled, unlabeled = (
        {key.partition(side)[0] for key in facts["keys"]["train"] if side in key}
        for side in ("_labeled", "_unlabeled")
    )
    is_named = any("target" in source or "label" in source for source in labeled)
    if "targets" in facts["sources"]["train"] and labeled and labeled <= unlabeled and not is_named:
        yield (
            "Training batches have no labels: a function of yours leaves 'targets' out. Return "
            "the other sources too, as in {**row, 'features': new_features}."
        )


def _odd_targets(facts: Facts) -> Iterator[str]:
    sources = facts["sources"]
    if "targets" in sources["train"] and "targets" not in sources.get("valid", ["targets"]):
        yield (
            "The validation data has no 'targets', so it cannot be scored. If a list or a CSV "
            "labels its files, pass valid=open_dataset(folder, index=...)."
        )
    if facts["masks_in_white"]:
        yield (
            "In a sample, masks have 255 beside 0 alone. 255 is also the fill of padding, and "
            "stands for no label. If it is the foreground, turn it into 1 in transform=."
        )


def _last_batch(facts: Facts) -> Iterator[str]:
    steps = facts["steps"]
    if steps["last_unlabeled_rows_per_rank"] == 1 < steps["unlabeled_rows_per_rank"]:
        yield (
            "An epoch's last batch has one row of the pool, on which batch normalisation fails. "
            "Pass drop_last=True, or another unlabeled_batch_size."
        )


def _small_budgets(steps: Facts) -> Iterator[str]:
    ranks = steps["world_size"]
    for side, order in steps["orders"].items():
        if "batches_by_rows" not in order:
            continue
        sampling, counts = steps[f"{side}_sampling"], list(enumerate(order["batches_by_rows"]))
        repeated = sum(count * max(ranks - rows, 0) for rows, count in counts)
        share = repeated / (repeated + sum(count * rows for rows, count in counts))
        if order["median_length"] > order["budget"]:
            yield (
                f"Most {side} rows are longer than the budget of {sampling}, and go alone: half "
                f"have a length of {order['median_length']:,.6g} or more. A budget counts what the "
                "source holds, so for sound, multiply seconds by the sample rate."
            )
        elif share > _MOST_REPEATS:
            yield (
                f"The batches of {sampling} have too few rows for {ranks} ranks, so {share:.0%} of "
                f"the {side} rows in training are repeats. The budget is for all ranks: raise it."
            )


def _values(facts: Facts) -> Iterator[str]:
    for split, sources in facts["sources"].items():
        for name, source in sources.items():
            is_filled = "Impute(" in facts["keys"]["evaluation"].get(name, "")
            if name != "targets" and not source["finite"] and not is_filled:
                yield f"Source {name!r} of {split} has NaN or infinite values."
            own, trained = source["shape"], facts["sources"]["train"].get(name, source)["shape"]
            is_table = len(own) == len(trained) == 1 and None not in own + trained
            is_as_stored = split != "pool" and facts["keys"]["evaluation"].get(name) == "as stored"
            if own != trained and is_table and is_as_stored:
                yield f"Source {name!r} has {own[0]} columns in {split} and {trained[0]} in train."


def _markers(facts: Facts) -> Iterator[str]:
    classes = facts["classes"]
    values = {entry["value"] for entry in classes}
    for entry in classes:
        value, name = entry["value"], entry["name"]
        apart = value in _MARKER_VALUES and values.isdisjoint(range(value - 5, value + 6, 2))
        if _MARKER_NAME.fullmatch(name) or (
            apart and len(classes) > 1 and value not in facts["doubted_classes"]
        ):
            marker = value if name == str(value) else name
            yield marker_as_class(name, entry["train"], marker)
    spellings = Counter(entry["name"].casefold() for entry in classes)
    alike = [e["name"] for e in classes if spellings[e["name"].casefold()] > 1]
    if alike := [name for name in alike if len(name) > 1]:  # "a" and "A" are two characters.
        yield f"Some classes differ only in letter case, or share a name: {listed(alike, 10)}."


def _coverage(facts: Facts) -> Iterator[str]:
    chosen = [entry for entry in facts["classes"] if entry["gets_labels"]]
    if missing := [entry["name"] for entry in chosen if not entry["labeled"]]:
        yield f"No row is labeled in {_classes(missing)}. Ask for more labels."
    for split in ("valid", "test"):
        if missing := [entry["name"] for entry in chosen if entry.get(split) == 0]:
            yield f"No {_SPLITS[split]} row is of {_classes(missing)}, so the score is incomplete."
        if blank := facts["without_a_class"].get(split):
            rows = many(blank, f"{_SPLITS[split]} row")
            yield f"{rows} without a label would spoil the score. Leave them out of it."
        others = [e["name"] for e in facts["classes"] if e.get(split) and not e["gets_labels"]]
        if others := others + facts["unseen_classes"].get(split, []):
            yield (
                f"Some {_SPLITS[split]} rows are of {_classes(others)}, for which training has no "
                "labels. Leave them out of the score."
            )
    if unseen := facts["unseen_classes"].get("pool"):
        yield f"The pool has rows of {_classes(unseen)}, which the labeled dataset lacks."


def _skew(facts: Facts) -> Iterator[str]:
    pool = [e for e in facts["classes"] if e["gets_labels"] and "pool" in e]
    budgets = map(facts["selection"]["settings"].get, ["labeled", "unlabeled"])
    if (
        "book" in facts and facts["rows"]["no_label"]
    ):  # People label what is odd, not what is usual.
        return
    if not pool or any(str(budget).startswith("long_tailed") for budget in budgets):
        return
    least, most = (pick(pool, key=lambda entry: entry["pool"]) for pick in (min, max))
    if most["pool"] > _SKEWED * max(least["pool"], 1):
        yield (
            f"The pool is skewed: class {most['name']!r} has {most['pool']:,} rows and class "
            f"{least['name']!r} has {least['pool']:,}. Pseudo-labels drift to the larger classes."
        )


def _classes(names: list[str]) -> str:
    return f"class {names[0]!r}" if len(names) == 1 else f"classes {listed(names, 10)}"
