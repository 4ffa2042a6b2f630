"""From a script's options to its data, and from a model's answers to the test error."""

import hashlib
import json
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import streams
from experiments.ranks import Ranks
from experiments.runs import Record, Run
from streams.builders import NAMES
from streams.errors import warn
from streams.labels.reading import Reading, hash_values, read_labels, row_shape
from streams.spec import Array, is_ragged

HELD_OUT = 0.2


def open_rows(options: Namespace) -> streams.Dataset:
    """Open the training split."""
    return streams.open_dataset(options.dataset, sources=_sources(options))


def row_spec(options: Namespace) -> streams.Spec:
    """Describe one row of the features."""
    return open_rows(options).spec["features"]


def open_data(options: Namespace, **more: Any) -> streams.SemiSupervised:
    """Return the data for `options`, holding rows out if there are no others to test on."""
    opened = partial(
        streams.semi_supervised,
        options.dataset,
        labeled=options.labeled,
        seed=options.seed,
        test=options.test,
        sources=_sources(options),
        **{"valid_batch_size": 1000, **more},
    )
    data = opened()
    if (tested := data.test or data.valid) is None:
        return opened(valid=HELD_OUT)
    ours, theirs = (loader.spec["features_labeled"].shape[1:] for loader in (data.train, tested))
    if ours != theirs:
        raise ValueError(
            f"The network takes rows of shape {ours}, but the test rows have {theirs}. "
            "Pass rows like the training rows as --test."
        )
    if "targets_labeled" not in tested.spec:
        raise ValueError("The test rows have no targets. Pass rows with labels as --test.")
    return data


def _sources(options: Namespace) -> list[str] | dict[str, str]:
    paths = {"features": options.features, "targets": options.targets}
    if not any(paths.values()):
        return list(paths)
    return {source: path or source for source, path in paths.items()}


def class_count(data: streams.SemiSupervised) -> int:
    """Return how many classes the training rows have."""
    return 0 if data.classes is None else len(data.classes)


def run_of(script: str, options: Namespace, data: streams.SemiSupervised, ranks: Ranks) -> Run:
    """Return the run that `options` name, which knows its settings and its data."""
    digests = {"training": _digest(data.dataset), "test": _digest(_tested(data))}
    return Run(options.output, _settings(script, options, data, ranks), digests)


def _tested(data: streams.SemiSupervised) -> Any:
    return data.test_dataset if data.test else data.valid_dataset


def _digest(dataset: streams.Dataset) -> str:
    """Hash every value, and what the classes and the columns are called.

    Photographs count by their names, since decoding them all would take as long as an epoch.
    """
    digests = {source: hashlib.sha256() for source in dataset.spec}
    names = dataset.names if dataset.spec["features"].ragged else None
    if names is not None:
        hash_values(digests["features"], np.array(list(names), object))
    for block in dataset.blocks([s for s in digests if names is None or s != "features"]):
        for source, rows in block.items():
            for values in rows if is_ragged(rows) else [rows]:
                hash_values(digests[source], values)
    facts = [
        (digests[source].hexdigest(), row.shape, row.class_names, row.columns)
        for source, row in dataset.spec.items()
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _settings(
    script: str, options: Namespace, data: streams.SemiSupervised, ranks: Ranks
) -> Record:
    """Return all that decides a run's result. Batch statistics make the number of ranks count."""
    settings = {"script": script, **vars(options)}
    del settings["output"], settings["device"]
    for name in ("dataset", "test"):
        path = Path(settings[name] or "").expanduser()
        if path.is_file() or (path.is_dir() and settings[name] not in (None, *NAMES)):
            settings[name] = str(path.resolve())
    return {**settings, "ranks": ranks.size, "selection": data.selection.fingerprint}


@torch.no_grad()
def error_rate(
    data: streams.SemiSupervised, classify: Callable[[Tensor], Tensor], ranks: Ranks
) -> float:
    """Return the share of the test rows with a label whose largest logit is another class's.

    A row of a class that no training row has is an error, since no answer is right.
    """
    right = []
    for batch in data.test or data.valid or ():
        features = torch.as_tensor(batch["features_labeled"], device=ranks.device)
        right.append(classify(features).argmax(1).cpu().numpy() == batch["targets_labeled"])
    known = _has_label(_tested(data), data.dataset.label_column)
    if not known.any():
        raise ValueError("No test row has a label. Pass others as --test.")
    if not known.all():
        warn(f"The test error leaves out {np.sum(~known):,} rows that have no label.")
    return float(np.mean(~np.concatenate(right)[known]))


def _has_label(rows: streams.Dataset, column: int | None) -> Array:
    """Ask the stored targets, since ClassIndex gives -1 for an unknown class too."""
    spec = rows.spec["targets"]
    markers = (-1,) if spec.dtype.kind in "biuf" else (-1, "nan")
    reading = Reading(markers, column if row_shape(spec) else None, as_classes=True)
    return read_labels(rows, reading)[0].known
