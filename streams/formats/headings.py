"""Where the names of an array's columns and classes are kept, and columns put side by side."""

import math
import posixpath
from collections.abc import Iterator, Sequence

import numpy as np

from streams.datasets import Column, derived
from streams.datasets.passes import in_order
from streams.errors import listed, warn
from streams.formats.annotated import gene_table
from streams.formats.catalog import Catalog
from streams.formats.csv.numerals import is_number
from streams.formats.entries import Entry
from streams.formats.names import CLASS_NAMES, COLUMN_NAMES, FEATURES, parse
from streams.spec import Array, Spec, known, texts


def column_lists(catalog: Catalog, source: str, path: str) -> Iterator[str | Array]:
    """Yield what may name the columns of `path`, likeliest first: a list's path, or the list."""
    if (table := gene_table(path)) and (genes := catalog.index_of(table)):
        yield genes
        return
    name = parse(path)
    is_features = source == "features" or name.word in FEATURES
    groups = dict.fromkeys([posixpath.dirname(path), ""]) if is_features else {}
    for holder in dict.fromkeys([path, *groups]):
        attributes = catalog.attributes(holder)
        for key in attributes:
            if str(key).lower() in COLUMN_NAMES and (names := text_list(attributes[key])).size:
                yield names
        members = catalog.members(holder) if holder in groups else []
        lists = [e for e in members if e.kind != "field" and parse(e.path).word in COLUMN_NAMES]
        for split in dict.fromkeys([name.split or "train", None]):
            fitting = (entry for entry in lists if parse(entry.path).split == split)
            yield from (entry.path for entry in fitting if entry.is_text and not entry.problem)


def noted_classes(catalog: Catalog, source: str, path: str) -> tuple[str, ...]:
    """The class names in an attribute of the targets at `path`, or of a group above them."""
    holders = [path, posixpath.dirname(path), ""] if source == "targets" else []
    for attributes in map(catalog.attributes, dict.fromkeys(holders)):
        for key in attributes:
            if str(key).lower() in CLASS_NAMES and (names := text_list(attributes[key])).size:
                return texts(names)
    return ()


def text_list(attribute: object) -> Array:
    """Return an attribute that is a list of text as an array, and any other as an empty one."""
    values = np.array(attribute, object)
    is_text = values.ndim == 1 and all(isinstance(value, str | bytes) for value in values)
    return values if is_text else np.empty(0, object)


def side_by_side(
    catalog: Catalog, source: str, paths: Sequence[str], parts: Sequence[Column]
) -> Column:
    """Return `parts`, which lie at `paths`, as the named columns of one table."""
    for path, part in zip(paths, parts, strict=True):
        spec = part.spec
        is_flat = len(spec.shape) < 2 and not spec.ragged and spec.dtype.kind in "biuf"
        if not is_flat or len(part) != len(parts[0]):
            raise ValueError(
                f"Source {source!r} puts {listed(paths)} side by side, but {path!r} has "
                f"{len(part):,} rows of {spec}. Name only columns of numbers, of one length."
            )
        if doubt := _misreading(catalog.entry(path), part):
            warn(f"Source {source!r} puts {path!r} beside other numbers, {doubt}.")
    names: list[str] = []
    for leaf, part in zip(_leaf_names(catalog, paths), parts, strict=True):
        width = math.prod(known(part.spec.shape))
        numbered = [leaf] if width == 1 else [f"{leaf}[{place}]" for place in range(width)]
        names += part.spec.columns or numbered
    dtype = np.result_type(*(part.spec.dtype for part in parts))
    return derived.Derived(parts, derived.side_by_side, Spec((len(names),), dtype, columns=names))


def _misreading(entry: Entry | None, column: Column) -> str:
    """How one of AnnData's columns gives other numbers than it shows, with the way out."""
    names = column.spec.class_names
    if names and all(map(is_number, names)) and names != texts(range(len(names))):
        return (
            f"as the codes 0, 1, ... of its categories {listed(names, 3)}. For their values, "
            "store it with .astype(float)"
        )
    is_whole = entry and entry.kind == "nullable" and column.spec.dtype.kind == "i"
    if is_whole and any((block == -1).any() for block in in_order(column)):
        return "with -1 for any missing value. For NaN, store it with .astype(float)"
    return ""


def _leaf_names(catalog: Catalog, paths: Sequence[str]) -> list[str]:
    """Name columns by their paths' ends, which are alike in every split."""
    leaves = []
    for path in paths:
        leaf, entry = posixpath.basename(path), catalog.entry(path)
        is_heading = catalog.is_anndata or entry is None or entry.kind == "field"
        leaves.append(parse(path).leaf if parse(leaf).split and not is_heading else leaf)
    return [
        "/".join([*parse(path).group, leaf]) if leaves.count(leaf) > 1 else leaf
        for path, leaf in zip(paths, leaves, strict=True)
    ]
