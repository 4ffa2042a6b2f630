"""Write small stand-ins for the data that the manual's examples open, into the current folder.

    python scripts/stand_ins.py imagenet

A page asks for one with `<!-- stand-in: imagenet -->`, and tests/test_docs.py then makes it.
"""

import argparse
import csv
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image, ImageDraw

import streams

STAND_INS: dict[str, Callable[[], None]] = {}


def stand_in(write: Callable[[], None]) -> Callable[[], None]:
    STAND_INS[write.__name__] = write
    return write


def made(path: str) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def scene(seed: int, kinds: Sequence[int] = (1, 2)) -> tuple[Image.Image, Image.Image, list[Any]]:
    """A ball (1) and a kite (2) over a meadow, with their mask and their boxes."""
    random, boxes = np.random.default_rng(seed), []
    colours = np.array([[[70, 130, 220]], [[200, 225, 245]], [[60, 140, 60]]], np.uint8)
    image = Image.fromarray(colours).resize((320, 240 - 8 * (seed % 3)))
    mask = Image.new("L", image.size)
    for x, y in random.integers([0, 140], [320, 240], (90, 2)).tolist():
        ImageDraw.Draw(image).regular_polygon((x, y, 4), 5, x, "white" if x % 2 else "gold")
    for kind in kinds:
        x, y, r = random.integers([65, 70, 40], [95, 150, 62]).tolist()
        x += 160 * (kind - 1)
        colour = tuple(random.integers([160, 0, 0], 230))
        ImageDraw.Draw(image).regular_polygon((x, y, r), [40, 4][kind - 1], 45, colour)
        ImageDraw.Draw(mask).regular_polygon((x, y, r), [40, 4][kind - 1], 45, kind)
        boxes.append([x - r, y - r, 2 * r, 2 * r])
    return image, mask, boxes


@stand_in
def imagenet() -> None:
    for n in range(48):
        split, kind = "train" if n < 40 else "val", 1 + n % 2
        scene(n, [kind])[0].save(made(f"imagenet/{split}/n0{kind}/n0{kind}_{n}.JPEG"))
    made("10percent.txt").write_text("n01_4.JPEG\nn01_18.JPEG\nn02_7.JPEG\nn02_31.JPEG\n")


@stand_in
def voc() -> None:
    splits = {"labeled": range(4), "unlabeled": range(4, 20), "val": range(20, 22)}
    for split, rows in splits.items():
        for n in rows:
            image, mask, _ = scene(n)
            image.save(made(f"VOC/JPEGImages/{n:06}.jpg"))
            mask.save(made(f"VOC/SegmentationClass/{n:06}.png"))
        lines = [f"JPEGImages/{n:06}.jpg SegmentationClass/{n:06}.png\n" for n in rows]
        made(f"splits/{split}.txt").write_text("".join(lines))


@stand_in
def acdc() -> None:
    cases = [f"patient{n:03}_frame01" for n in range(6)]
    for n, case in enumerate(cases):
        pairs = [scene(n + 3 * z)[:2] for z in range(3)]
        image = np.array([picture.convert("L") for picture, _ in pairs], np.float32) / 255
        label = np.array([mask for _, mask in pairs], np.uint8)
        parts: dict[str, Any] = {case: ..., **{f"slices/{case}_slice_{z}": z for z in range(3)}}
        for name, z in parts.items():
            with h5py.File(made(f"ACDC/data/{name}.h5"), "w") as file:
                file["image"], file["label"] = image[z], label[z]
    lines = [f"{case}_slice_{z}\n" for case in cases[:4] for z in range(3)]
    made("ACDC/train_slices.list").write_text("".join(lines))
    made("ACDC/val.list").write_text("\n".join(cases[4:]))


@stand_in
def coco() -> None:
    images, annotations = [], []
    for n in range(40):
        image, _, boxes = scene(n)
        name = f"{n:012}.jpg"
        image.save(made(f"coco/train2017/{name}"))
        images.append({"id": n, "file_name": name, "width": image.width, "height": image.height})
        for category, box in enumerate(boxes, 37):
            annotations.append({"image_id": n, "category_id": category, "bbox": box})
    categories = [{"id": 37, "name": "ball"}, {"id": 38, "name": "kite"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    made("coco/annotations/instances_train2017.json").write_text(json.dumps(document))


@stand_in
def volumes() -> None:
    random = np.random.default_rng(0)
    for n in range(10):
        with h5py.File(made(f"volumes/case{n}.h5"), "w") as file:
            file["image"] = image = random.random((20 + n, 24, 24), np.float32)
            file["label"] = (image > 0.9).astype(np.uint8)


@stand_in
def visits() -> None:
    import pandas as pd

    random = np.random.default_rng(0)
    columns = {
        "visit": [f"v{number}" for number in range(600)],
        "patient": [f"p{number // 3}" for number in range(600)],
        "age": random.choice([*range(20, 90), np.nan], 600),
        "smoker": random.random(600) < 0.3,
        "seen": pd.date_range("2024-01-01", periods=600),
        "city": random.choice(np.array(["Lima", "Oslo", "Pune", None]), 600),
        "outcome": random.choice(np.array(["ill", "well", None]), 600),
    }
    pd.DataFrame(columns).to_parquet("visits.parquet")


@stand_in
def reviews() -> None:
    """A few labeled reviews and many others, each with a paraphrase, and a tokenizer for them."""
    adjectives = ["fine", "dull", "long", "witty", "slow"]
    lines = []
    for n, (a, b, c) in enumerate(np.random.default_rng(0).choice(adjectives, (400, 3))):
        row = {"text": f"A {a}, {b} film.", "paraphrase": f"The film is {b}, and also {a} and {c}."}
        lines.append(json.dumps(row | ({"label": ["bad", "good"][n % 2]} if n < 40 else {})) + "\n")
    made("labeled.jsonl").write_text("".join(lines[:40]))
    made("pool.jsonl").write_text("".join(lines[40:]))

    words = ["[PAD]", "[UNK]", "A", "The", "film", "is", "and", "also", ",", ".", *adjectives]
    model = {
        "type": "WordPiece",
        "vocab": {word: number for number, word in enumerate(words)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "BertPreTokenizer"}, "model": model}
    made("tokenizer.json").write_text(json.dumps(tokenizer))


@stand_in
def cells() -> None:
    """Two files have their genes in different orders. The third has one more, and no labels."""
    import anndata
    import pandas as pd
    import scipy.sparse

    random = np.random.default_rng(0)
    genes = [f"gene{number}" for number in range(200)]
    for day, order in {"day1": genes, "day2": genes[::-1], "day3": [*genes, "XIST"]}.items():
        counts = scipy.sparse.csr_matrix(random.poisson(0.2, (300, len(order))), dtype=np.float32)
        barcodes = [f"AC{n}-1" for n in range(300)]
        obs = pd.DataFrame({"donor": [f"{day}-a", f"{day}-b"] * 150}, barcodes)
        if day != "day3":
            obs["cell_type"] = random.choice(["B", "T", "NK", "Unknown"], 300)
        table = anndata.AnnData(counts, obs, pd.DataFrame(index=order))
        table.write_h5ad(f"{day}.h5ad", compression="gzip")


def sounds(counts: dict[str, int], shortest: float, longest: float) -> None:
    import soundfile

    random = np.random.default_rng(0)
    for folder, count in counts.items():
        for number in range(count):
            samples = random.uniform(-0.5, 0.5, int(random.uniform(shortest, longest) * 16_000))
            soundfile.write(made(f"{folder}/{Path(folder).name}{number}.wav"), samples, 16_000)


@stand_in
def clips() -> None:
    sounds({"clips/no": 20, "clips/yes": 20, "radio": 64}, 0.75, 1)


@stand_in
def utterances() -> None:
    sounds({"speech/english": 20, "speech/french": 20, "podcasts": 120}, 0.5, 4)


@stand_in
def sessions() -> None:
    random = np.random.default_rng(0)
    for number in range(16):
        activity = np.repeat(random.permutation(4), 300 + 10 * number)
        with h5py.File(f"session-{number:02}.h5", "w") as file:
            file["acceleration"] = random.normal(activity[:, None], size=(len(activity), 3))
            file["activity"], file["subject"] = activity, f"s{number // 2}"


@stand_in
def shards() -> None:
    import webdataset

    random = np.random.default_rng(0)
    with webdataset.TarWriter("labeled.tar") as writer:
        for n in range(120):
            about = {"species": ["owl", "wren", "crow"][n % 3], "site": f"site-{n % 10}"}
            row = {"npy": random.random(64, np.float32), "cls": n % 3, "json": about}
            writer.write({"__key__": f"labeled-{n:04d}", **row})
    with webdataset.ShardWriter("pool-%03d.tar", maxcount=100, verbose=0) as writer:
        for n in range(2000):
            writer.write({"__key__": f"pool-{n:06d}", "npy": random.random(64, np.float32)})


def bucket() -> None:
    """Serve the pool's shards on loopback while this process lives, and lead `s3://` there."""
    from servers import BUCKET, KEY, SECRET, FolderServer

    shards()
    server = FolderServer(Path(BUCKET).resolve())
    for shard in Path().glob("pool-*.tar"):
        server.upload(shard.name, shard)
        shard.unlink()
    os.environ.update(AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=SECRET)
    os.environ.update(AWS_ENDPOINT_URL=server.url, LAB_ENDPOINT=server.url)


def digits_as_files(path: str, rows: Iterable[int]) -> None:
    digits = streams.open_dataset("digits")
    pixels, labels = digits.whole("features")[:, 0], digits.whole("targets")[:, 0]
    for row in rows:
        Image.fromarray(pixels[row]).save(made(path.format(row=row, label=labels[row])))


@stand_in
def scans() -> None:
    digits_as_files("scans/scan{row}.png", range(400))


@stand_in
def answers() -> None:
    """Fill in to_label.csv, which asks about the scans, from the digits' own labels."""
    labels = streams.open_dataset("digits").whole("targets")[:, 0]
    with open("to_label.csv", encoding="utf-8-sig", newline="") as file:
        heading, *rows = csv.reader(file)
    filled = [[name, labels[int(Path(name).stem.removeprefix("scan"))]] for name, _ in rows]
    with open("to_label.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([heading, *filled])


@stand_in
def sorted_and_pool() -> None:
    digits_as_files("sorted/{label}/scan{row}.png", range(100))
    digits_as_files("pool/scan{row}.png", range(500, 800))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=STAND_INS)
    STAND_INS[parser.parse_args().name]()
