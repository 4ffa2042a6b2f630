"""Named rows, stored in each format with codes and an order of columns of their own."""

import anndata
import h5py
import numpy as np
import pandas as pd

import streams
from streams.builders import convert


def table(rows, columns, every):
    """A cell holds its row's number and its column's place in `every`."""
    return np.array([[100 * row + every.index(c) for c in columns] for row in rows], "float32")


def as_csv(path, values, columns, names, classes):
    frame = pd.DataFrame(values, columns=columns).assign(label=names)
    frame.to_csv(path.with_suffix(".csv"), index=False)
    return convert(path.with_suffix(".csv"), path.with_suffix(".h5"), target="label")


def as_anndata(path, values, columns, names, classes, **more):
    obs = {"label": pd.Categorical(names, classes)} if names is not None else {}
    obs = pd.DataFrame(obs | more, index=[f"{path.stem}-{n}" for n in range(len(values))])
    path = path.with_suffix(".h5ad")
    anndata.AnnData(values, obs, pd.DataFrame(index=list(columns))).write_h5ad(path)
    return path


def as_enum(path, values, columns, names, classes):
    codes = {name: 3 * code + 1 for code, name in enumerate(classes)}
    labels = np.array([codes[name] for name in names], h5py.enum_dtype(codes, "i2"))
    return _plain(path, values, columns, labels)


def as_text(path, values, columns, names, classes):
    return _plain(path, values, columns, np.array(names, h5py.string_dtype()))


def as_table(path, values, columns, names, classes):
    return pd.DataFrame(values, columns=columns).assign(label=pd.Categorical(names, classes))


def as_parquet(path, *rows):
    as_table(path, *rows).to_parquet(path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def as_csv_in_place(path, *rows):
    as_table(path, *rows).to_csv(path.with_suffix(".csv"), index=False)
    return path.with_suffix(".csv")


def _plain(path, values, columns, labels):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file["X"], file["y"], file["feature_names"] = values, labels, list(columns)
    return path.with_suffix(".h5")


FORMATS = (as_csv, as_anndata, as_enum, as_text, as_table, as_parquet, as_csv_in_place)


def names_of(targets, *datasets):
    """The name of each of `targets`, by the first of `datasets` that names its code."""
    names = {}
    for dataset in reversed(datasets):
        spec = dataset.spec["targets"]
        enum = h5py.check_enum_dtype(spec.dtype) or {}
        names |= dict(enumerate(spec.class_names)) | {code: name for name, code in enum.items()}
    values = [v.decode() if isinstance(v, bytes) else v for v in np.ravel(targets).tolist()]
    return [names.get(value, value) for value in values]


def whole(loader):
    batches = list(loader)
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def stored(kind, path, names, classes=None, columns=("age", "mass"), start=0, **more):
    values = table(range(start, start + len(names)), columns, ["age", "mass", "size"])
    return kind(path, values, columns, names, classes or sorted(set(names)), **more)


def experiment(training, **options):
    return streams.semi_supervised(training, **{"labeled": None, "batch_size": 4} | options)
