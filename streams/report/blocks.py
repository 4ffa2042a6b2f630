"""What an order by block will fetch, and how well it mixes: facts, lines and warnings."""

from collections.abc import Iterator, Mapping
from typing import Any

from streams.errors import many
from streams.schemes.blocks import ByBlock
from streams.schemes.layout import LARGEST_BLOCK
from streams.spec import Array

Facts = Mapping[str, Any]

_POORLY_MIXED = 0.9
_WASTEFUL = 1.5
_NAMES = {"labeled": "the labeled rows", "unlabeled": "the pool"}


def block_facts(scheme: ByBlock, key: int, world_size: int, classes: Array | None) -> Facts:
    """Describe one pass. `classes` has that of each row of the dataset, if they are known."""
    return {
        "blocks": len(scheme.nbytes),
        "block_bytes": int(scheme.nbytes.mean()),
        "mixed_at_once": min(scheme.lanes * scheme.depth, len(scheme.nbytes)),
        "lanes": scheme.lanes,
        "fits": scheme.fits,
        "window_for_ranks": (window := scheme.window_for(world_size)),
        "fits_that_window": window >= int(scheme.nbytes.sum()),
        "used_bytes": scheme.used,
        "fetched_bytes": scheme.fetched(key, world_size),
        "mixing": scheme.mixing(key, classes),
        "classes_known": classes is not None,
    }


def block_lines(side: str, facts: Facts) -> Iterator[list[str]]:
    """The report's rows for one side."""
    blocks = f"{many(facts['blocks'], 'block')} of {_size(facts['block_bytes'])}"
    fetched = _size(facts["fetched_bytes"])
    if facts["fits"]:
        yield [f"{side} fetches", f"{fetched} once, in {blocks} for each rank, which keeps them"]
        return
    yield [f"{side} fetches", f"{fetched} a pass, {_waste(facts):.2f} for each byte used; {blocks}"]
    yield [
        f"{side} mixing",
        f"{facts['mixing']:.0%} of a full shuffle's class entropy"
        + ", at worst" * (not facts["classes_known"])
        + f"; {many(facts['mixed_at_once'], 'block')} at once",
    ]


def block_findings(steps: Facts) -> Iterator[str]:
    """Say where blocks would cost accuracy, or bytes."""
    for side, facts in steps["orders"].items():
        if facts.get("fits", True):
            continue
        name, is_known = _NAMES[side], facts["classes_known"]
        if facts["mixing"] < _POORLY_MIXED and (is_known or facts["block_bytes"] > LARGEST_BLOCK):
            yield (
                f"Batches of {name} mix only {many(facts['mixed_at_once'], 'block')} of "
                f"{_size(facts['block_bytes'])}. "
                + ("Since" if is_known else "If")
                + f" like rows lie together, they have {facts['mixing']:.0%} of a full shuffle's "
                "class entropy, which costs accuracy. Rewrite the data once with "
                "`streams repack --shuffle`, or give by_block a larger window."
            )
        if _waste(facts) > _WASTEFUL:
            ranks, lanes = steps["world_size"], facts["lanes"]
            yield f"A pass over {name} fetches {_waste(facts):.1f} bytes for each one used, " + (
                f"since {ranks} ranks share {many(lanes, 'lane')}. {_way_to_own_lanes(facts)}"
                if lanes % ranks
                else "since its blocks hold other rows too. Store those rows on their own."
            )


def _way_to_own_lanes(facts: Facts) -> str:
    effect = "lanes of its own"
    if facts["fits_that_window"]:
        effect = "room for all the rows, which it then fetches once and keeps"
    return (
        f"by_block({facts['window_for_ranks'] >> 20} * 2**20) gives each rank {effect}."
        + " Or try the smaller blocks of `streams repack`." * (facts["block_bytes"] > LARGEST_BLOCK)
    )


def _waste(facts: Facts) -> float:
    return facts["fetched_bytes"] / max(facts["used_bytes"], 1)


def _size(nbytes: int) -> str:
    power = min((len(str(nbytes)) - 1) // 3, 4)
    return f"{nbytes / 1000**power:,.{int(power > 0)}f} {('bytes', 'KB', 'MB', 'GB', 'TB')[power]}"
