"""Random numbers as pure functions of a key.

A key is a 64-bit integer that names one use of randomness, such as (seed, split, side). Nothing
here has state, so any draw can be computed on its own, in any process and in any order. All but
`generator` is integer arithmetic: the same on every machine and NumPy version. Recorded vectors in
the tests freeze it, because a seed must keep its rows and their order in every release.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from streams.spec import Array, Rows

Keys = NDArray[np.uint64]

# Up to here a permutation is a sort of hashed indices. Beyond, a Feistel network gives any entry
# without the others; its halves would be too narrow to mix a small set well.
_LARGEST_SORTED = 1 << 14
_LONG_CHAIN = 2048  # From here on a call for each chain costs less than working on all at once.
_FEISTEL_ROUNDS = 8
_ROUND_FACTORS = np.uint32(0x7FEB352D), np.uint32(0x846CA68B)
_ROUND_SHIFT = np.uint32(15)
_STRIDE = np.uint64(0x9E3779B97F4A7C15)
# NumPy takes arrays without axes sooner than it takes scalars.
_MIX_SHIFTS = [np.array(shift, np.uint64) for shift in (30, 27, 31)]
_MIX_FACTORS = [np.array(factor, np.uint64) for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]


def make_key(*parts: int | str) -> int:
    """Hash `parts` to a key. Different sequences, such as (5,) and (5, 0), are unrelated."""
    text = "".join(f"{len(p)}s{p}" if isinstance(p, str) else f"{int(p)}i" for p in parts)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def make_keys(key: int, numbers: Rows) -> Keys:
    """Return `make_key(key, number)` for each of `numbers`, without a call for each."""
    start = b"%di%%di" % key
    digests = [hashlib.blake2b(start % n, digest_size=8).digest() for n in numbers.tolist()]
    return np.frombuffer(b"".join(digests), "<u8")


def row_keys(key: int | Keys, draws: range | Array) -> Keys:
    """Give each draw number under `key` a key of its own."""
    if isinstance(draws, range):
        draws = np.arange(draws.start, draws.stop, dtype=np.uint64)
    return _mix(_mix(draws.astype(np.uint64) * _STRIDE + _STRIDE) ^ np.uint64(key))


def derive(keys: Keys, *parts: int | str) -> Keys:
    """Branch each row's key for the use that `parts` name, such as a view."""
    return _mix(keys ^ _branch(*parts))


def bits(keys: Keys, count: int) -> Keys:
    """Draw `count` 64-bit words for each key, as an array of shape (keys, count)."""
    return _mix(keys[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _STRIDE)


def uniform(keys: Keys, count: int) -> NDArray[np.float64]:
    """Draw `count` numbers in [0, 1) for each key, as an array of shape (keys, count)."""
    return (bits(keys, count) >> np.uint64(11)) * 2.0**-53


def generator(key: int | np.uint64) -> np.random.Generator:
    """Return a NumPy generator for one key. Costs about 10 microseconds."""
    return np.random.Generator(np.random.PCG64(int(key)))


def shuffled(key: int, size: int, start: int, stop: int) -> Rows:
    """Return draws `start` to `stop` of an endless chain of permutations of `range(size)`.

    Draw `p` is entry `p % size` of permutation `p // size`. The cost follows `stop - start`, and
    not `start` or a large `size`.
    """
    first = start // size
    keys = row_keys(key, range(first, (stop - 1) // size + 1))
    start, stop = start - first * size, stop - first * size
    if size <= _LARGEST_SORTED:
        return _sorted_permutations(keys, int(size)).ravel()[start:stop]
    return np.concatenate(
        [
            _feistel_entries(rounds, size, max(start - n * size, 0), min(stop - n * size, size))
            for n, rounds in enumerate(bits(keys, _FEISTEL_ROUNDS))
        ],
        dtype=np.int64,
        casting="unsafe",
    )


def shuffled_each(keys: Keys, sizes: Rows, start: int, stop: int) -> Rows:
    """Return `shuffled(key, size, start, stop)` for many keys and sizes at once, a row for each."""
    chains = np.empty((len(keys), stop - start), np.int64)
    together = (sizes <= _LARGEST_SORTED) & (stop - start < _LONG_CHAIN)
    for one in np.flatnonzero(~together):
        chains[one] = shuffled(int(keys[one]), int(sizes[one]), start, stop)
    scales = np.frexp(sizes)[1] // 2  # Sizes within a factor of four are sorted together.
    for scale in set(scales[together].tolist()):
        group = np.flatnonzero(together & (scales == scale))
        passes, entries = np.divmod(np.arange(start, stop), sizes[group, None])
        is_new = np.diff(passes, prepend=-1) > 0
        owners = group.repeat(is_new.sum(axis=1))
        orders = _sorted_permutations(row_keys(keys[owners], passes[is_new]), sizes[owners, None])
        chains[group] = orders[is_new.cumsum().reshape(entries.shape) - 1, entries]
    return chains


def permuted(keys: Keys, sizes: int | Rows, places: Rows) -> Rows:
    """Return entry `places[i]` of the permutation of `range(sizes[i])` that `keys[i]` names.

    Each entry costs the same, whatever the sizes and however many permutations there are.
    """
    counts = np.broadcast_to(sizes, places.shape).astype(np.uint64)
    entries = _on_grids(keys, counts, places.astype(np.uint64))
    outside = np.flatnonzero(entries >= counts)
    while len(outside):
        entries[outside] = again = _on_grids(keys[outside], counts[outside], entries[outside])
        outside = outside[again >= counts[outside]]
    # A network mixes a few cells unevenly. A turn of the result makes each as likely in any place.
    entries += (_mix(~keys) >> np.uint64(1)) % counts
    return np.minimum(entries, entries - counts).view(np.int64)


def _on_grids(keys: Keys, sizes: Keys, cells: Keys) -> Keys:
    """A Feistel network for each cell, on a grid that is about square and holds its size."""
    half = np.uint64(32)
    width = np.ceil(np.sqrt(sizes)).astype(np.uint64)
    height = (sizes + width - np.uint64(1)) // width
    line, column = np.divmod(cells, width)
    keys, noise = keys.copy(), np.empty_like(cells)
    for _ in range(_FEISTEL_ROUNDS // 2):
        for moved, other, count in ((line, column, height), (column, line, width)):
            keys += _STRIDE
            _mix(np.add(keys, other, out=noise))
            noise >>= half
            noise *= count
            noise >>= half
            moved += noise
            np.minimum(moved, np.subtract(moved, count, out=noise), out=moved)  # Unsigned `%`.
    return line * width + column


@lru_cache(1024)
def _branch(*parts: int | str) -> np.uint64:
    return np.uint64(make_key(*parts))


def _mix(words: Keys) -> Keys:
    """Scramble `words` in place with the SplitMix64 finaliser, which is a bijection."""
    words ^= words >> _MIX_SHIFTS[0]
    words *= _MIX_FACTORS[0]
    words ^= words >> _MIX_SHIFTS[1]
    words *= _MIX_FACTORS[1]
    words ^= words >> _MIX_SHIFTS[2]
    return words


def _sorted_permutations(keys: Keys, sizes: int | Rows) -> Rows:
    """A permutation for each key, of one size or of a column of sizes. Short ones are padded."""
    # With the index in its low bits no two words tie, so every sort algorithm gives one order,
    # and a plain sort does the work of a slower argsort.
    index_bits = np.uint64(_LARGEST_SORTED - 1)
    size = sizes if isinstance(sizes, int) else int(sizes.max())
    words = bits(keys, size)
    if not isinstance(sizes, int):
        words[np.arange(size) >= sizes] = ~np.uint64(0)
    words &= ~index_bits
    words |= np.arange(size, dtype=np.uint64)
    words.sort(axis=1)
    words &= index_bits
    return words.view(np.int64)


def _feistel_entries(rounds: Keys, size: int, start: int, stop: int) -> Array:
    # The network permutes a grid a little larger than `size`. An entry that lands past `size`
    # goes through it again until it is back inside, which keeps the mapping one to one.
    round_keys = list(rounds.astype(np.uint32))
    word = np.uint32 if size < 1 << 31 else np.uint64
    entries = _feistel(np.arange(start, stop, dtype=word), round_keys, size)
    outside = np.flatnonzero(entries >= size)
    while len(outside):
        entries[outside] = again = _feistel(entries[outside], round_keys, size)
        outside = outside[again >= size]
    return entries


def _feistel(values: Array, round_keys: Sequence[np.uint32], size: int) -> Array:
    """Permute a grid with a power of two of columns, and just enough lines for `size` cells."""
    word = values.dtype.type
    column_bits = (size - 1).bit_length() // 2
    lines = np.uint32(((size - 1) >> column_bits) + 1)
    line = (values >> word(column_bits)).astype(np.uint32, copy=False)
    column = (values & word((1 << column_bits) - 1)).astype(np.uint32, copy=False)
    for line_key, column_key in zip(round_keys[::2], round_keys[1::2], strict=True):
        line += _round(column, line_key, 31)
        line -= line // lines * lines  # NumPy vectorises this, but not `%`.
        column ^= _round(line, column_key, column_bits)
    return line.astype(word, copy=False) << word(column_bits) | column


def _round(half: Array, key: np.uint32, width: int) -> Array:
    noise = half ^ key
    noise *= _ROUND_FACTORS[0]
    noise ^= noise >> _ROUND_SHIFT
    noise *= _ROUND_FACTORS[1]
    noise >>= np.uint32(32 - width)
    return noise
