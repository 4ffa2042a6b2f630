"""What users keep as checkpoints, made with the public interface alone.

`python -m tests.compat.stored FOLDER` records one version of the pickles, and what each gives next.
The recorded pickles name this module's classes and functions, so those must stay.
"""

import hashlib
import json
import pickle
import sys
from itertools import islice
from pathlib import Path

import numpy as np

import streams
from streams import transforms as T
from streams.adapters import map_style
from streams.fuel import as_dataset, as_stream
from streams.fuel.datasets import H5PYDataset, IndexableDataset
from streams.fuel.schemes import ShuffledScheme
from streams.fuel.streams import DataStream
from streams.fuel.tagger import AttributeDict, setup_data
from streams.fuel.transformers import Cast, Flatten

FILES = Path(__file__).parents[1] / "recorded" / "formats" / "pickled-files"
ROWS = 12


def arrays():
    pixels = (np.arange(ROWS * 3 * 5 * 6) * 7 % 251).astype(np.uint8).reshape(ROWS, 3, 5, 6)
    return {"features": pixels, "mask": pixels[:, 0] // 64, "targets": np.arange(ROWS) % 3}


def sequences():
    return {"features": [np.arange(1 + n % 4) + n for n in range(ROWS)], "targets": [0, 1] * 6}


def doubled(batch):
    return {**batch, "features": batch["features"] * 2}


def jittered(row, rng):
    return {**row, "features": row["features"] + rng.integers(3, dtype=np.uint8)}


def with_total(batch):
    return {**batch, "total": np.int64(len(batch["features_unlabeled"]))}


def examples():
    return ({"features": np.float32([row]), "targets": row % 2} for row in range(7))


def simulated(step, rng):
    return {"features": rng.integers(9, size=(2, 2)), "targets": np.full(2, step)}


class Squares(streams.Dataset):
    def __len__(self):
        return ROWS

    def read(self, rows):
        return {"features": np.asarray(rows)[:, None] ** 2, "targets": np.asarray(rows) % 2}


class Tagged(streams.ArrayDataset):
    def __init__(self):
        super().__init__(arrays())
        self.tag = "mine"


class Negated(T.Transform):
    def __call__(self, batch, keys=None):
        return {**batch, "features": -batch["features"]}


def experiment(data=None, **options):
    options = {"labeled": 3, "batch_size": 2, "unlabeled_batch_size": 4, "seed": 5} | options
    return streams.semi_supervised(arrays() if data is None else data, **options)


def with_views(**options):
    return experiment(
        augment=T.Flip(),
        views={"weak": T.Shift(1), "strong": [T.Crop(4, inside=True), T.Cutout(2)]},
        labeled_views={"own": T.RowFunction(jittered, random=True)},
        finish=[T.Scale(), T.Normalize(0.5, 0.25), T.OneHot()],
        with_rows=True,
        valid=3,
        **options,
    )


def every_step():
    steps = [T.RandAugment(1), T.Resize(4, nearest=True), T.CenterCrop(3), T.ChannelsLast()]
    steps += [T.ChannelsFirst(), T.GaussianNoise(0), T.ContrastNormalize(0), T.Flatten()]
    steps += [T.ZCA(mean=np.ones(27), matrix=np.eye(27)), T.Cast("float64"), T.ClassIndex()]
    return experiment(augment=steps).train


def relabeled():
    return streams.select(arrays(), labeled=3, valid=2, seed=1).with_labels([0], [2])


def by_hand():
    rows = streams.ArrayDataset(arrays())
    labeled = streams.Stream(rows, streams.Sequential([4, 1, 7], 2)).drop("mask")
    labeled = labeled.rename(targets="y").map(doubled).rename(features="x")
    pool = streams.Stream(rows, streams.Shuffled(ROWS, 5, drop_last=True)).keep("features")
    return streams.Loader(streams.combine(labeled, pool, teacher=pool).map(with_total), seed=2)


def made_on_the_fly():
    pool = streams.from_generator(examples, batch_size=3)
    return streams.Loader(streams.combine(streams.from_function(simulated), pool), workers=1)


def every_reader():
    sources = {name: name for name in ("features", "targets", "tall", "thin", "lzf", "text")}
    sources |= {"ragged": "ragged", "sparse": "sparse", "wide": ["table/a", "table/b"]}
    return experiment(str(FILES / "readers.h5"), sources=sources).train


def fuel_iterator():
    dataset = H5PYDataset(FILES / "fuel.hdf5", ("train",), subset=slice(1, 8))
    stream = DataStream(dataset, iteration_scheme=ShuffledScheme(dataset.num_examples, 2))
    return Cast(Flatten(stream), "float32").get_epoch_iterator(as_dict=True)


def tagger_iterator():
    sizes = {"batch_size": 2, "valid_batch_size": 2, "labeled_samples": 3, "unlabeled_samples": 9}
    p = AttributeDict(dataset=str(FILES / "fuel.hdf5"), seed=1, **sizes)
    return setup_data(p, use_unlabeled=True, use_labeled=True)["train"].get_epoch_iterator(True)


CASES = {
    "views": lambda: with_views().train,
    "evaluation": lambda: with_views(valid_batch_size=1).valid,
    "mixed": lambda: with_views().mixed,
    "experiment": with_views,
    "cached": lambda: with_views(transform=[doubled, T.Resize(5, nearest=True)], cache=True).train,
    "cached-ragged": lambda: experiment(sequences(), finish=T.Pad(), cache=True).train,
    "every-step": every_step,
    "balanced-rank": lambda: experiment(labeled_sampling="balanced", rank=1, world_size=2).train,
    "relabeled": lambda: experiment(labeled=None, selection=relabeled()).train,
    "by-hand": by_hand,
    "on-the-fly": made_on_the_fly,
    "own-classes": lambda: experiment(Squares(), transform=Negated()).train,
    "own-subclass": lambda: experiment(Tagged(), unlabeled=arrays()).mixed,
    "items": lambda: experiment(map_style.dataset([(n, n % 2) for n in range(ROWS)])).train,
    "from-fuel": lambda: experiment(as_dataset(IndexableDataset(arrays()))).train,
    "file": every_reader,
    "file-split": lambda: experiment(str(FILES / "fuel.hdf5")).train,
    "files": lambda: experiment([FILES / "readers.h5"] * 2, sources=["features", "targets"]).train,
    "row-files": lambda: streams.Loader(
        streams.Stream(
            streams.open_dataset([FILES / "readers.h5"] * 3, sources="thin", one_row_per_file=True),
            streams.Shuffled(3, 2),
        )
    ),
    "selection": relabeled,
    "fuel-iterator": fuel_iterator,
    "tagger-iterator": tagger_iterator,
    "as-stream": lambda: as_stream(experiment().train).get_epoch_iterator(as_dict=True),
}


def started(name):
    """The object of a case, one batch into its run."""
    thing = CASES[name]()
    if not isinstance(thing, streams.Selection | streams.SemiSupervised):
        next(iter(thing))
    return thing


def sequel(thing):
    """A hash of all that `thing` gives from here."""
    if isinstance(thing, streams.Selection):
        applied = thing.apply(arrays()).read(thing.labeled)
        return [thing.fingerprint, thing.settings, digest([{"pool": thing.pool, **applied}])]
    if isinstance(thing, streams.SemiSupervised):
        loaders = (thing.train, thing.valid, thing.labels_only, thing.mixed, thing.in_order())
        return [*map(sequel, loaders), key_names(thing.report().to_dict()["keys"])]
    if isinstance(thing, streams.Loader):
        return [as_first_released(thing), digest(islice(thing.forever(), 7))]
    return digest(thing)


def as_first_released(loader):
    """The loader's state in version 1, the form that the recorded sequels have."""
    state = loader.state_dict()
    rows, selection = state.pop("rows", None), state.pop("selection")
    is_mixed = selection and state["split"] == "train" and "length" in state
    return state | {"version": 1, "selection": selection if is_mixed else rows}


def key_names(keys):
    """The keys that a report lists, without the words for their steps, which may change."""
    return {part: list(names) for part, names in keys.items()}


def recorded_sequel(folder, name):
    """The sequel of a case, as a release recorded it."""
    found = json.loads((folder / "sequels.json").read_text())[name]
    return [*found[:-1], key_names(found[-1])] if name == "experiment" else found


def digest(batches):
    found = hashlib.sha256()
    for batch in batches:
        for key, array in batch.items():
            rows = [np.asarray(row) for row in np.atleast_1d(array)]
            found.update(repr([key, *((row.dtype.str, row.tolist()) for row in rows)]).encode())
    return found.hexdigest()[:16]


def record(folder):
    folder.mkdir()
    sequels = {}
    for name in CASES:
        thing = started(name)
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(thing, 4))
        sequels[name] = sequel(pickle.loads(pickle.dumps(thing)))
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(sequels[name])}" for name in sequels)
    (folder / "sequels.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    from tests.compat import stored

    stored.record(Path(sys.argv[1]))
