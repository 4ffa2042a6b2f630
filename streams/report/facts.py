"""Gathering a report's facts as JSON values."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from streams.datasets import Column, Dataset, Subset, inputs_of
from streams.datasets.base import doubts_about, joins_inner
from streams.datasets.recoded import Recoded
from streams.datasets.windows import PARENT
from streams.labels.classes import Classes, Labels
from streams.labels.reading import Reading, look_like_sentences, read_classes, row_shape
from streams.report.blocks import block_facts
from streams.report.overlap import identical_rows, shared_groups, shared_recordings, shared_rows
from streams.sampling.measures import sample_of
from streams.schemes.blocks import ByBlock
from streams.selection.booked import booked_of
from streams.selection.selection import Selection, doubts_of, reading_of
from streams.spec import Array, Batch, Rows
from streams.stream.origins import Run
from streams.stream.side import Side
from streams.transforms.names import key_of, unlabeled_sides

Facts = dict[str, Any]

_SAMPLE_ROWS = 1000
_SAMPLE_BYTES = 4 << 20
_FEWEST_SAMPLED = 8
_MOSTLY = 0.5  # So many rows need a label, before their classes tell how well batches mix.
_FEWEST_REPEATS = 30  # Rows beyond the first of their class, so that chance explains no pattern.


class Experiment(Protocol):
    """What a report is handed: the `sides` as stored, and as `prepared` for batches."""

    name: str
    selection: Selection
    sides: dict[str, Side]
    prepared: dict[str, Side]
    unlabeled_sides: int
    train: Any
    pipeline: Any
    doubts: tuple[str, ...]


def gather(data: Experiment, duplicates: bool) -> Facts:
    """Describe `data`."""
    labeled, pool, *others = data.sides.values()
    selection, dataset = data.selection, labeled.dataset
    booked = booked_of(selection)
    labels = Labels(**booked.truth) if booked else selection.labels(dataset)  # With no guesses.
    trained, evaluated = {"labeled": labeled, "pool": pool}, {side.name: side for side in others}
    parts = {"pool": pool, **evaluated}
    datasets = {name: side.dataset for name, side in parts.items() if side.dataset is not dataset}
    return {
        "dataset": data.name,
        "rows": {
            "train": len(dataset),
            "no_label": int(np.count_nonzero(~labels.known)),
            **{name: len(side.rows) for name, side in trained.items()},
            "held_out": len(selection.valid),
            **({"held_out_to_test": len(selection.test)} if len(selection.test) else {}),
            **{name: len(side.rows) for name, side in evaluated.items()},
        },
        "sources": {
            split: {source: _source(rows, source) for source in rows.sources}
            for split, rows in {"train": dataset, **datasets}.items()
        },
        "selection": {
            "fingerprint": selection.fingerprint,
            "settings": selection.settings,
            "groups": selection.groups,
            "labeled_in_pool": 0
            if "pool" in datasets
            else _among(selection.labeled, selection.pool),
        },
        **({"book": dict(booked.facts)} if booked else {}),
        **_classes(data, labels, parts),
        "doubted_classes": [value for value, _ in labels.suspects],
        "steps": _steps(data),
        "keys": _keys(data),
        "cache": _cache(data),
        "matched": _matching({"train": dataset, **datasets}),
        "follow_the_class": _following_the_class(labeled, pool, labels),
        "masks_in_white": _masks_in_white(data, labeled),
        "shared_rows": shared_rows(trained, evaluated),
        "shared_groups": shared_groups(trained, evaluated, selection.settings.get("groups")),
        "shared_recordings": shared_recordings(trained, evaluated),
        "identical_rows": identical_rows(trained, evaluated) if duplicates else None,
    }


def doubts(data: Experiment) -> list[str]:
    """The warnings that opening the data, choosing the rows and building the loaders gave."""
    opening = [doubt for side in data.sides.values() for doubt in doubts_about(side.dataset)]
    return [*opening, *doubts_of(data.selection), *data.doubts]


def _matching(datasets: dict[str, Dataset]) -> dict[str, list[str]]:
    """What was matched by name in each dataset, and how many columns an inner join has left."""
    is_inner, found = any(map(joins_inner, datasets.values())), dict[str, list[str]]()
    for name, rows in datasets.items():
        notes = list(rows.notes) if isinstance(rows, Recoded) and name != "train" else []
        notes += [
            f"join='inner' keeps {len(spec.columns):,} of the "
            f"{_most_columns(rows.stored_column(source)):,} columns of {source!r}"
            for source, spec in rows.spec.items()
            if is_inner and spec.columns
        ]
        found |= {name: notes} if notes else {}
    return found


def _most_columns(column: Column) -> int:
    return max([len(column.spec.columns), *map(_most_columns, column.parts)])


def _following_the_class(labeled: Side, pool: Side, labels: Labels) -> list[str]:
    """The pool's further inputs that vary, and are the same throughout each class of a sample."""
    if labels.indices is None:
        return []
    rows = np.flatnonzero(labels.known)
    rows = np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLE_ROWS), False))
    _, first, classes = np.unique(labels.indices[rows], return_index=True, return_inverse=True)
    if len(rows) < len(first) + _FEWEST_REPEATS:
        return []
    found, specs = [], labeled.dataset.spec
    for source in (
        s for s in inputs_of(pool.dataset) if s not in ("features", PARENT) and s in specs
    ):
        spec = specs[source]
        if not spec.ragged and (spec.nbytes or 0) * len(rows) <= _SAMPLE_BYTES:
            values = labeled.dataset.read(rows, [source])[source]
            if np.array_equal(values, values[first][classes]) and (values != values[0]).any():
                found.append(source)
    return found


def _masks_in_white(data: Experiment, labeled: Side) -> bool:
    """Whether some labeled masks have 255 for their foreground, as stored and after the steps."""

    def in_white(batch: Batch) -> bool:
        found = [set(np.unique(mask).tolist()) for mask in batch.get("targets", ())]
        return {0, 255} in found and all(own <= {0, 1} or own <= {0, 255} for own in found)

    dataset, rows = labeled.dataset, labeled.rows
    spec = dataset.spec.get("targets")
    if not spec or len(spec.shape) < 2 or spec.dtype.kind not in "iu" or not len(rows):
        return False
    count = max(_FEWEST_SAMPLED, min(_SAMPLE_BYTES // (spec.nbytes or _SAMPLE_BYTES), 64))
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, count).astype(np.int64))]
    return in_white(dataset.read(rows, ["targets"])) and in_white(
        data.pipeline.evaluation(dataset.spec)(dataset.read(rows))
    )


def _among(rows: Rows, ascending: Rows) -> int:
    places = np.searchsorted(ascending[:-1], rows)
    return int(np.count_nonzero(ascending[places] == rows))


def _source(dataset: Dataset, source: str) -> Facts:
    spec = dataset.spec[source]
    facts: Facts = {
        "shape": list(spec.shape),
        "dtype": "text" if spec.dtype.kind in "SUO" else spec.dtype.name,
        **({"rate": spec.rate} if spec.rate else {}),
        "range": None,
        "finite": True,
        "sampled": 0,
        "storage": dataset.storage(source),
    }
    if spec.dtype.kind not in "biuf" or not len(dataset):
        return facts
    fitting = _SAMPLE_BYTES // spec.nbytes if spec.nbytes else 0
    count = min(len(dataset), _SAMPLE_ROWS, max(fitting, _FEWEST_SAMPLED))
    # One row from each equal stretch, at a place that drifts, so that no period of the file hides.
    drift = np.arange(count) * 0.618 % 1
    rows = ((np.arange(count) + drift) * len(dataset) / count).astype(np.int64)
    runs = [rows] if fitting >= count else rows[:, None]
    if dataset.stored_column(source).is_remote():  # A few runs, since each is a request.
        own = sample_of(Subset(dataset, sources=[source]), None, _SAMPLE_BYTES)
        if own is not None:
            count = min(count, len(own))
            runs = [own[np.arange(count) * len(own) // count]]
    facts["range"], facts["finite"] = value_range(dataset, source, runs)
    return {**facts, "sampled": count}


def value_range(dataset: Dataset, source: str, runs: Iterable[Rows]) -> tuple[Any, bool]:
    """The least and greatest finite value in some `runs` of rows, and whether all are finite."""
    dataset.check()
    read, spec, all_finite = dataset.reader({source: source}), dataset.spec[source], True
    ends: list[Any] = []
    for rows in runs:
        batch = read(rows)[source]
        for values in batch if spec.ragged else [batch]:
            finite = values[np.isfinite(values)]
            all_finite &= finite.size == values.size
            ends += [finite.min(), finite.max()] if finite.size else []
    number = float if spec.dtype.kind == "f" else int
    return [number(min(ends)), number(max(ends))] if ends else None, all_finite


def _classes(data: Experiment, labels: Labels, parts: dict[str, Side]) -> Facts:
    """Count each class in each part, and name the evaluated classes that training lacks."""
    if labels.indices is None or look_like_sentences(labels):
        return {"classes": None, "unseen_classes": {}, "without_a_class": {}}
    selection, classes = data.selection, Classes.of(labels.classes, labels.names)
    reading = reading_of(selection)
    taught = selection.labels(data.sides["labeled"].dataset) if booked_of(selection) else labels
    counts = {"train": labels.counts(), "labeled": taught.counts(selection.labeled)}
    unseen, blank = {}, {}
    for name, side in parts.items():
        if side.dataset is data.sides["labeled"].dataset:
            counts[name] = labels.counts(side.rows)
        elif (found := _classes_in(side.dataset, reading)) is not None:
            counts[name], unseen[name] = _matched(found, classes, reading)
            marked = found.counts()[np.isin(found.names, reading.words)].sum()
            blank[name] = int(np.count_nonzero(~found.known) + marked)
    wanted = selection.settings.get("classes")
    chosen = range(len(classes)) if wanted is None else set(map(classes.find, wanted))
    columns = {part: column.tolist() for part, column in counts.items()}
    return {
        "classes": [
            {
                "value": value,
                "name": name,
                "gets_labels": index in chosen,
                **{part: column[index] for part, column in columns.items()},
            }
            for index, (value, name) in enumerate(zip(classes.values, classes.names, strict=True))
        ],
        "unseen_classes": {split: names for split, names in unseen.items() if names},
        "without_a_class": blank,
    }


def _classes_in(dataset: Dataset, reading: Reading) -> Labels | None:
    if "targets" not in dataset.spec or not len(dataset):
        return None
    column = reading.column if row_shape(dataset.spec["targets"]) else None
    # Training settled what -1 means, and a marker's name may be absent here.
    markers = (*reading.numbers, *[-1] * bool(dataset.spec["targets"].class_names))
    try:
        return read_classes(dataset, "targets", Reading(markers, column))
    except ValueError:  # Targets of another form than the training split's.
        return None


def _matched(found: Labels, classes: Classes, reading: Reading) -> tuple[Array, list[str]]:
    counts, unseen = np.zeros(len(classes), np.int64), []
    own = Classes.of(found.classes, found.names)
    for value, name, count in zip(own.values, own.names, found.counts(), strict=True):
        if (index := classes.find(value)) is not None:
            counts[index] += count
        elif name not in reading.words:
            unseen.append(name)
    return counts, unseen


def _steps(data: Experiment) -> Facts:
    labeled, pool = data.sides["labeled"], data.sides["unlabeled"]
    steps, ranks = len(data.train), data.train.world_size
    is_full = data.train.steps_per_epoch or pool.scheme.drop_last
    last = (0 if is_full else len(pool.rows) % pool.scheme.batch_size) or pool.scheme.batch_size
    seen = [steps * share for share in labeled.scheme.frequencies] if len(labeled.rows) else [0, 0]
    return {
        "per_epoch": steps,
        **{f"{side.name}_rows": side.scheme.batch_size for side in (labeled, pool)},
        "unlabeled_sides": data.unlabeled_sides,
        "world_size": ranks,
        **{
            f"{side.name}_rows_per_rank": -(-side.scheme.batch_size // ranks)
            for side in (labeled, pool)
        },
        "last_unlabeled_rows_per_rank": -(-last // ranks) if pool.scheme.equal_shares else None,
        **{f"{side.name}_sampling": side.scheme.order for side in (labeled, pool)},
        "bounded": [side.name for side in (labeled, pool) if not side.scheme.equal_shares],
        "orders": {side.name: _order(data, side) for side in (labeled, pool)},
        "times_a_labeled_row_is_seen": seen,
    }


def _order(data: Experiment, side: Side) -> Facts:
    cycles = side.name == "labeled" or data.train.steps_per_epoch
    scheme = side.scheme.cycled() if cycles else side.scheme
    key = Run(data.train.seed, side=side.name).key("order")
    if not isinstance(scheme, ByBlock):
        return scheme.facts(key, len(data.train))
    labels: Labels | None = None
    if side.dataset is data.sides["labeled"].dataset:
        labels = data.selection.labels(side.dataset)
    elif not scheme.fits:
        labels = _classes_in(side.dataset, reading_of(data.selection))
    classes = labels.indices if labels and labels.known.mean() > _MOSTLY else None
    return {**block_facts(scheme, key, data.train.world_size, classes)}


def _keys(data: Experiment) -> Facts:
    """Each key of a training batch and of an evaluated one, with the steps that write it."""
    labeled, pool, *evaluated = (side.dataset for side in data.sides.values())
    unlabeled = data.pipeline.describe("unlabeled", {s: pool.spec[s] for s in inputs_of(pool)})
    sides = dict.fromkeys(unlabeled_sides(data.unlabeled_sides), unlabeled)
    sides["labeled"] = data.pipeline.describe("labeled", labeled.spec)
    numbers = dict.fromkeys(["rows", "positions"], "row numbers")
    if booked_of(data.selection):
        numbers |= dict.fromkeys(["guesses", "is_guess"], "from the label book")
    steps = {key_of(s, side): text for side in sides for s, text in (numbers | sides[side]).items()}
    return {
        "train": {key: steps.get(key, "added by a function") for key in data.train.spec},
        "evaluation": data.pipeline.describe("evaluation", [*evaluated, labeled][0].spec),
    }


def _cache(data: Experiment) -> Facts:
    """How each side is read, where a cache has changed that."""
    found = {}
    for title, side in (("labeled", "labeled"), ("pool", "unlabeled")):
        stored, read = data.sides[side].dataset, data.prepared[side].dataset
        sources = [name for name in inputs_of(stored) if name in read.spec]
        if sources and (storage := read.storage(sources[0])) != stored.storage(sources[0]):
            found[title] = storage
    return found
