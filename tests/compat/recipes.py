"""Checkpoints of what the first release didn't have: other formats, steps and the label book.

`python -m tests.compat.recipes FOLDER` records them, beside the few small files that they read.
"""

import json
import pickle
import sys
from itertools import islice
from pathlib import Path

import numpy as np

import streams
from streams import transforms as T
from tests.compat.stored import ROWS, arrays, digest, experiment


class Pickler(pickle.Pickler):
    """Writes the paths within `folder` as relative ones, which `load` resolves."""

    def persistent_id(self, value):
        if isinstance(value, str) and value.startswith(self.folder):
            return value.removeprefix(self.folder)


def load(folder, name):
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, rest):
            return f"{folder}{rest}"

        def find_class(self, module, name):
            is_old = np.lib.NumpyVersion(np.__version__) < "2.0.0"
            return super().find_class(module.replace("._core", ".core") if is_old else module, name)

    with (folder / f"{name}.pkl").open("rb") as file:
        return Unpickler(file).load()


def sequel(loader):
    return digest(islice(loader.forever(), 5))


def write_files(folder):
    import pandas as pd
    from PIL import Image

    rows = np.arange(ROWS)
    table = pd.DataFrame({"a": rows / 2, "town": pd.Categorical([*"uvw"] * 4), "label": rows % 3})
    table.to_parquet(folder / "table.parquet", index=False)
    table.iloc[:, ::-1].assign(a=table.a.where(rows > 2)).to_csv(folder / "table.csv", index=False)
    np.savez(folder / "arrays.npz", X=arrays()["features"], y=rows % 3)
    for row, pixels in enumerate(arrays()["features"][:6]):
        path = folder / "pictures" / "abc"[row % 3] / f"{row}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.transpose(1, 2, 0)).save(path)


def cases(folder):
    geometry = [T.Zoom((1, 2)), T.Rotate(20), T.Rot90(), T.ResizedCrop(4, geometry=True)]
    colour = [T.Maybe(0.5, T.ColorJitter(0.4, 0.4, 0.4, 0.1)), T.OneOf(T.Grayscale(), T.Erase())]
    copies = T.Repeat(2, [T.Crop(4), T.GaussianBlur((0.1, 2))])
    tables = [folder / "table.parquet", folder / "table.csv"]
    recordings = {"features": np.arange(ROWS * 16.0).reshape(ROWS, 8, 2), "targets": [0, 1, 2] * 4}
    book = streams.LabelBook(folder / "labels.sqlite", seed=1)
    book.add(["a/0.png", "b/1.png"], ["b", "new"])
    book.guess(["c/2.png"], [[0.9, 0.1]], classes=["a", "b"])
    return {
        "geometry": experiment(augment=geometry, finish=T.Pad(multiple=8)),
        "colour": experiment(views={"one": colour, "many": copies}),
        "tables": experiment(tables, transform=T.Impute(), augment=T.Corrupt(0.5)),
        "arrays": experiment(folder / "arrays.npz"),
        "pictures": experiment(folder / "pictures", transform=T.Resize(4), cache=True),
        "windows": experiment(streams.windows(recordings, 4, 2)),
        "book": experiment(folder / "pictures", labeled=book.at(base=0, promote=0.8)),
    }


def record(folder):
    folder.mkdir()
    write_files(folder)
    sequels = {}
    for name, data in cases(folder).items():
        next(iter(data.train))
        with (folder / f"{name}.pkl").open("wb") as file:
            pickler = Pickler(file, 4)
            pickler.folder = str(folder)
            pickler.dump(data.train)
        sequels[name] = sequel(data.train)
    (folder / "sequels.json").write_text(json.dumps(sequels, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).absolute())
