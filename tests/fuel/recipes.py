"""Seeded random pipelines of Fuel's classes, as recipes for `driver`."""

import hashlib
import json
import random
from dataclasses import dataclass, replace
from pathlib import Path

DIGESTS = Path(__file__).with_name("pipeline_digests.json")
UNEVEN = {"uneven", "images"}
LAYOUTS = {
    ("train",): (6, ["features", "images", "targets"]),
    ("test",): (4, ["features", "images", "targets"]),
    ("unlabeled",): (8, ["features", "images"]),
    ("train", "test"): (10, ["features", "images", "targets"]),
    ("unlabeled", "train"): (14, ["features", "images"]),
}
AXES = {"pixels": ["batch", "height", "width"], "floats": ["batch", "index"], "numbers": ["batch"]}


def call(kind, *args, **kwargs):
    return {"$": kind, "args": list(args), "kwargs": kwargs}


def digest(result):
    return hashlib.sha256(json.dumps(result, sort_keys=True).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Pipeline:
    recipe: dict
    sources: dict
    """Whether each source's examples differ in shape."""
    examples: bool
    gives_lists: bool = False
    needs_numpy_1: bool = False
    """Whether the real Fuel gives other dtypes, or fails, on NumPy 2."""

    def then(self, name, *args, kwargs=None, **changes):
        recipe = call(f"transformers.{name}", self.recipe, *args, **(kwargs or {}))
        return replace(self, recipe=recipe, **changes)


def random_pipeline(seed):
    rng = random.Random(seed)
    pipeline = _stream(rng, examples=rng.random() < 0.4)
    for number in range(rng.randrange(6)):
        pipeline = rng.choice(_STEPS)(rng, pipeline, f"new{number}")
    return pipeline


def regrouped_pipeline(seed):
    """Like `random_pipeline`, with the steps that regroup, filter and pad, over joined schemes."""
    rng = random.Random(seed)
    rows, examples = rng.randint(1, 14), rng.random() < 0.4
    sources = _some(rng, ["pixels", "floats", "numbers", "listed", "uneven"])
    options = {"sources": sources, "axis_labels": rng.choice([None, AXES])}
    parts = [_scheme(rng, rows, examples) for _ in range(rng.randint(1, 3))]
    recipe = call(
        "streams.DataStream",
        call("datasets.IndexableDataset", call("arrays", rows), **options),
        iteration_scheme=call("schemes.ConcatenatedScheme", parts),
    )
    # Only NumPy 1 lets the real Fuel stack uneven rows.
    uneven = {source: source in UNEVEN for source in sources}
    pipeline = Pipeline(recipe, uneven, examples, needs_numpy_1="uneven" in sources)
    for number in range(rng.randrange(5)):
        step = rng.choice([_batch, _cache, _keep, _sort, _unpack])
        pipeline = step(rng, pipeline, f"new{number}")
    return rng.choice([_pad, _pad, _to_bytes, _force])(rng, pipeline, "last")


def _some(rng, items):
    return rng.sample(list(items), rng.randint(1, len(items)))


def _stream(rng, examples):
    kind = rng.choice(["Indexable", "H5PY", "H5PY"] + ["Iterable"] * examples)
    if kind == "H5PY":
        which_sets = rng.choice(list(LAYOUTS))
        rows, sources = LAYOUTS[which_sets]
        args = [call("file", "layouts.hdf5"), list(which_sets)]
        options = {"load_in_memory": rng.random() < 0.5}
        if (chance := rng.random()) < 0.25:
            chosen = _some(rng, range(rows))
            options["subset"], rows = call("list", *chosen), len(chosen)
        elif chance < 0.5:
            options["subset"], rows = call("slice", 1, rows - 1), rows - 2
    else:
        rows, sources = rng.randint(1, 12), ["pixels", "floats", "numbers", "listed", "uneven"]
        args, options = [call("arrays", rows)], {"axis_labels": rng.choice([None, AXES])}
    if rng.random() < 0.7:
        options["sources"] = sources = _some(rng, sources)
    dataset = call(f"datasets.{kind}Dataset", *args, **options)
    scheme = None if kind == "Iterable" else _scheme(rng, rows, examples)
    recipe = call("streams.DataStream", dataset, iteration_scheme=scheme)
    return Pipeline(recipe, {source: source in UNEVEN for source in sources}, examples)


def _scheme(rng, rows, examples):
    args = [rng.choice([rows, call("list", *_some(rng, range(rows)))])]
    order, options = rng.choice(["Sequential", "Shuffled", "Shuffled"]), {}
    if order == "Shuffled" and rng.random() < 0.5:
        options["rng"] = call("rng", rng.randrange(1000))
    if examples:
        return call(f"schemes.{order}ExampleScheme", *args, **options)
    if order == "Shuffled":
        options["sorted_indices"] = rng.random() < 0.3
    return call(f"schemes.{order}Scheme", *args, rng.randint(1, 5), **options)


def _sourcewise(rng, pipeline, name, *args, **changes):
    even = [source for source, uneven in pipeline.sources.items() if not uneven]
    if not even:
        return pipeline
    whole = len(even) == len(pipeline.sources) and rng.random() < 0.4
    kwargs = {} if whole else {"which_sources": _some(rng, even)}
    return pipeline.then(name, *args, kwargs=kwargs, gives_lists=False, **changes)


def _flatten(rng, pipeline, new):
    return _sourcewise(rng, pipeline, "Flatten")


def _cast(rng, pipeline, new):
    return _sourcewise(rng, pipeline, "Cast", rng.choice(["floatX", "float32", "int32", "int64"]))


def _scale(rng, pipeline, new):
    numbers = [0.5, 1 / 255, 2, 0]
    widening = [-128, 300, 40000, call("scalar", "float64", 0.25), call("scalar", "int64", 3)]
    scale, shift = (rng.choice(numbers * 3 + widening) for _ in range(2))
    old = pipeline.needs_numpy_1 or pipeline.examples or scale in widening or shift in widening
    return _sourcewise(rng, pipeline, "ScaleAndShift", scale, shift, needs_numpy_1=old)


def _force(rng, pipeline, new):
    return pipeline.then("ForceFloatX", gives_lists=False)


def _rename(rng, pipeline, new):
    names = {source: f"{new}_{source}" for source in _some(rng, pipeline.sources)}
    sources = {names.get(source, source): uneven for source, uneven in pipeline.sources.items()}
    return pipeline.then("Rename", names, sources=sources)


def _filter(rng, pipeline, new):
    kept = _some(rng, pipeline.sources)
    sources = {source: uneven for source, uneven in pipeline.sources.items() if source in kept}
    return pipeline.then("FilterSources", kept, sources=sources, gives_lists=True)


def _map(rng, pipeline, new):
    unevenness = list(pipeline.sources.values())
    # Fuel cannot add a tuple of new values to the list that FilterSources gives.
    if unevenness[0] or pipeline.gives_lists or rng.random() < 0.4:
        sources = dict(zip(pipeline.sources, unevenness[::-1], strict=True))
        function = call("function", "reversed_order")
        return pipeline.then("Mapping", function, sources=sources, gives_lists=False)
    sources = pipeline.sources | {new: False}
    return pipeline.then("Mapping", call("function", "doubled"), [new], sources=sources)


def _batch(rng, pipeline, new):
    # NumPy 1.16 cannot stack matrices that differ only in their width, so "images" is left out.
    images = "layouts" in str(pipeline.recipe) and any(pipeline.sources.values())
    if images or not pipeline.examples:
        return pipeline
    limit = rng.choice([{}, {}, {"times": 2}, {"num_examples": 7}])
    scheme = call("schemes.ConstantScheme", rng.randint(1, 4), **limit)
    old = pipeline.needs_numpy_1 or any(pipeline.sources.values())
    changes = {"examples": False, "gives_lists": False, "needs_numpy_1": old}
    return pipeline.then("Batch", scheme, rng.randrange(2), **changes)


def _merge(rng, pipeline, new):
    other = _stream(rng, pipeline.examples)
    sources = pipeline.sources | {f"{new}_{name}": flag for name, flag in other.sources.items()}
    recipe = call("transformers.Merge", [pipeline.recipe, other.recipe], list(sources))
    return replace(pipeline, recipe=recipe, sources=sources, gives_lists=False)


def _cache(rng, pipeline, new):
    scheme = call("schemes.ConstantScheme", rng.randint(1, 4), times=rng.choice([None, None, 3]))
    return pipeline if pipeline.examples else pipeline.then("Cache", scheme)


def _keep(rng, pipeline, new):
    # Fuel's Filter ignores `as_dict`, so a step that changes nothing follows it.
    return pipeline.then("Filter", call("function", "is_kept")).then("Rename", {})


def _sort(rng, pipeline, new):
    mapping = call("transformers.SortMapping", call("function", "total"), rng.random() < 0.5)
    return pipeline if pipeline.examples else pipeline.then("Mapping", mapping)


def _unpack(rng, pipeline, new):
    return pipeline if pipeline.examples else pipeline.then("Unpack", examples=True)


def _pad(rng, pipeline, new):
    sequences = [name for name in pipeline.sources if name in ("pixels", "floats", "uneven")]
    if pipeline.examples or not sequences:
        return pipeline
    whole = len(sequences) == len(pipeline.sources) and rng.random() < 0.5
    chosen = None if whole else _some(rng, sequences)
    return pipeline.then("Padding", chosen, rng.choice([None, "uint8", "bool"]))


def _to_bytes(rng, pipeline, new):
    arrays = [name for name in pipeline.sources if name in ("pixels", "floats")]
    if not arrays:
        return pipeline
    kwargs = {"which_sources": _some(rng, arrays)}
    pipeline = pipeline.then("defaults.ToBytes", kwargs=kwargs, needs_numpy_1=True)
    labels = call("axis_labels_of", pipeline.recipe)
    return pipeline.then("Mapping", call("function", "byte_values"), kwargs={"axis_labels": labels})


_STEPS = [_flatten, _cast, _scale, _force, _rename, _filter, _map, _batch, _batch, _merge]
