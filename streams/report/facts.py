"""Gathering a report's facts as JSON values."""

from typing import TYPE_CHECKING, Any

import numpy as np

from streams.datasets import Dataset
from streams.labels.classes import Classes, Labels
from streams.labels.reading import Reading, read_classes, row_shape
from streams.report.overlap import identical_rows, shared_rows
from streams.spec import Array, Rows
from streams.stream.combination import Suffix, unlabeled_names

if TYPE_CHECKING:
    from streams.experiment.loaders import SemiSupervised

Facts = dict[str, Any]

_SAMPLE_ROWS = 1000
_SAMPLE_BYTES = 4 << 20
_FEWEST_SAMPLED = 8


def gather(data: "SemiSupervised", duplicates: bool) -> Facts:
    """Describe `data`."""
    selection, dataset = data.selection, data.dataset
    labels = selection.labels(dataset)
    given = {"valid": data.valid_dataset, "test": data.test_dataset}
    evaluated = {split: rows for split, rows in given.items() if rows is not None}
    second = data.pool_dataset is not dataset
    trained = {
        "labeled": (dataset, selection.labeled),
        "pool": (data.pool_dataset, data.pool_rows),
    }
    datasets = {"train": dataset, **({"pool": data.pool_dataset} if second else {}), **evaluated}
    held_out = data._parts.valid_is_held_out
    if held_out:
        del datasets["valid"]
    return {
        "dataset": data.name,
        "rows": {
            "train": len(dataset),
            "no_label": int(np.count_nonzero(~labels.known)),
            "labeled": len(selection.labeled),
            "pool": len(data.pool_rows),
            "held_out": len(selection.valid),
            **{split: len(rows) for split, rows in evaluated.items()},
        },
        "sources": {
            split: {source: _source(rows, source) for source in rows.sources}
            for split, rows in datasets.items()
        },
        "selection": {
            "fingerprint": selection.fingerprint,
            "settings": selection.settings,
            "groups": selection.groups,
            "labeled_in_pool": 0 if second else _among(selection.labeled, selection.pool),
        },
        **_classes(data, labels, evaluated, held_out),
        "steps": _steps(data, labels),
        "keys": _keys(data),
        "cache": _cache(data),
        "shared_rows": shared_rows(trained, evaluated),
        "identical_rows": identical_rows(trained, evaluated) if duplicates else None,
    }


def _among(rows: Rows, ascending: Rows) -> int:
    places = np.searchsorted(ascending[:-1], rows)
    return int(np.count_nonzero(ascending[places] == rows))


def _source(dataset: Dataset, source: str) -> Facts:
    spec = dataset.spec[source]
    facts: Facts = {
        "shape": list(spec.shape),
        "dtype": "text" if spec.dtype.kind in "SUO" else spec.dtype.name,
        "range": None,
        "finite": True,
        "sampled": 0,
        "storage": dataset.storage(source),
    }
    if spec.dtype.kind not in "biuf" or not len(dataset):
        return facts
    fitting = _SAMPLE_BYTES // spec.nbytes if spec.nbytes else 0
    count = min(len(dataset), _SAMPLE_ROWS, max(fitting, _FEWEST_SAMPLED))
    ends: list[Any] = []
    # One row from each equal stretch, at a place that drifts, so that no period of the file hides.
    drift = np.arange(count) * 0.618 % 1
    rows = ((np.arange(count) + drift) * len(dataset) / count).astype(np.int64)
    dataset.check()
    read = dataset.reader({source: source})
    for part in [rows] if fitting >= count else rows[:, None]:
        batch = read(part)[source]
        for values in batch if spec.ragged else [batch]:
            finite = values[np.isfinite(values)]
            facts["finite"] &= finite.size == values.size
            ends += [finite.min(), finite.max()] if finite.size else []
    number = float if spec.dtype.kind == "f" else int
    facts["range"] = [number(min(ends)), number(max(ends))] if ends else None
    return {**facts, "sampled": count}


def _classes(
    data: "SemiSupervised", labels: Labels, evaluated: dict[str, Dataset], held_out: bool
) -> Facts:
    """Count each class in each part, and name the evaluated classes that training lacks."""
    if labels.indices is None:
        return {"classes": None, "unseen_classes": {}}
    selection, classes = data.selection, Classes.of(labels.classes, labels.names)
    reading = selection._origin.reading
    counts = {"train": labels.counts(), "labeled": labels.counts(selection.labeled)}
    if data.pool_dataset is data.dataset:
        counts["pool"] = labels.counts(selection.pool)
    others = {} if "pool" in counts else {"pool": data.pool_dataset}
    unseen = {}
    for split, dataset in {**others, **evaluated}.items():
        if split == "valid" and held_out:
            counts[split] = labels.counts(selection.valid)
        elif (found := _classes_in(dataset, reading)) is not None:
            counts[split], unseen[split] = _matched(found, classes, reading)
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
    }


def _classes_in(dataset: Dataset, reading: Reading) -> Labels | None:
    if "targets" not in dataset.spec or not len(dataset):
        return None
    column = reading.column if row_shape(dataset.spec["targets"]) else None
    # Training settled what -1 means, and a marker's name may be absent here.
    try:
        return read_classes(dataset, "targets", Reading(tuple(reading.numbers), column))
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


def _steps(data: "SemiSupervised", labels: Labels) -> Facts:
    steps, ranks, labeled = len(data.train), data.train.world_size, data.selection.labeled
    draws = steps * data.batch_size
    seen = [draws / len(labeled)] * 2
    if data.labeled_sampling == "balanced":
        sizes = labels.counts(labeled)
        sizes = sizes[sizes > 0]
        seen = [draws / len(sizes) / int(size) for size in (sizes.max(), sizes.min())]
    return {
        "per_epoch": steps,
        "labeled_rows": data.batch_size,
        "unlabeled_rows": data.unlabeled_batch_size,
        "unlabeled_sides": data.unlabeled_sides,
        "world_size": ranks,
        "labeled_rows_per_rank": data.batch_size // ranks,
        "unlabeled_rows_per_rank": data.unlabeled_batch_size // ranks,
        "labeled_sampling": data.labeled_sampling,
        "times_a_labeled_row_is_seen": seen,
    }


def _keys(data: "SemiSupervised") -> Facts:
    """Each key of a training batch and of an evaluated one, with the steps that write it."""
    pool = {name: spec for name, spec in data.pool_dataset.spec.items() if name != "targets"}
    sides = {"labeled": data.pipeline.describe("labeled", data.dataset.spec)}
    unlabeled = data.pipeline.describe("unlabeled", pool)
    sides.update(dict.fromkeys(unlabeled_names(data.unlabeled_sides), unlabeled))
    steps = {
        Suffix(side, (*data.dataset.sources, *pool))(source): text
        for side, sources in sides.items()
        for source, text in sources.items()
    }
    evaluated = data.valid_dataset or data.test_dataset or data.dataset
    return {
        "train": {key: steps.get(key) or _unwritten(key) for key in data.train.spec},
        "evaluation": data.pipeline.describe("evaluation", evaluated.spec),
    }


def _unwritten(key: str) -> str:
    return "row numbers" if key.startswith(("rows_", "positions_")) else "added by a function"


def _cache(data: "SemiSupervised") -> Facts:
    """How each side is read, where a cache has changed that."""
    found = {}
    for side, read, stored in (
        ("labeled", data.labeled_storage, data.dataset),
        ("pool", data.pool_storage, data.pool_dataset),
    ):
        sources = [name for name in stored.sources if name in read.spec and name != "targets"]
        if sources and (storage := read.storage(sources[0])) != stored.storage(sources[0]):
            found[side] = storage
    return found
