"""The shipped table of facts about words, which `python -m training.knowledge` makes from libraries.

It is a hash table with linear probing. An entry has 32 bits of a key's hash above the fact, and holds no text.
"""

import json
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from likewise_engine.runtime.arrays import Hash, Hashes
from likewise_engine.runtime.intrinsics import i64, mix, prefetch, u64
from likewise_engine.runtime.jit import for_python, inner

FOLDER = Path(__file__).with_name("data")

TRAITS, MONTH, MEASURE, STREET_ENDING, CALLING_CODE, NAME_PAIR, LATIN = (u64(at) for at in range(7))
"""What a fact is about, by the hash of a word.

MONTH is 1 to 12, or 13 for another word that dates are written with. MEASURE counts `UNITS` from 1. STREET_ENDING is
2 for the type of street that ends a compound, and 1 for its last three letters. CALLING_CODE is 1 and the length of the
country's trunk prefix. NAME_PAIR is 1 by the `name_pair` of two forms of one first name. LATIN is by a
code point, and has up to six letters of five bits, the first one lowest.
"""

UNITS: dict[str, dict[str, float]] = {
    "mass": {"microgram": 1e-6, "milligram": 1e-3, "gram": 1, "kilogram": 1e3, "ounce": 28.3495, "pound": 453.592},
    "volume": {"milliliter": 1e-3, "centiliter": 0.01, "deciliter": 0.1, "liter": 1, "gallon": 3.78541},
    "length": {"millimeter": 1e-3, "centimeter": 0.01, "meter": 1, "kilometer": 1e3, "inch": 0.0254, "foot": 0.3048},
    "digital": {"kilobyte": 1e3, "megabyte": 1e6, "gigabyte": 1e9, "terabyte": 1e12},
    "power": {"watt": 1, "kilowatt": 1e3, "megawatt": 1e6},
    "frequency": {"hertz": 1, "kilohertz": 1e3, "megahertz": 1e6, "gigahertz": 1e9},
    "electric": {"volt": 1},
    "graphics": {"megapixel": 1},
}
"""By their names in Unicode's CLDR: each dimension's units and their sizes."""


@cache
def facts() -> Hashes:
    # A private map counts as writable, as all the kernels' other arrays do.
    return np.asarray(np.load(FOLDER / "facts.npy", mmap_mode="c"))


@cache
def facts_stamp() -> str:
    return f"{zlib.crc32(facts().data, zlib.crc32((FOLDER / 'phrases.json').read_bytes())):x}"


@cache
def phrases() -> list[list[str]]:
    """Groups of equivalent phrases."""
    groups: list[list[str]] = json.loads((FOLDER / "phrases.json").read_bytes())
    return groups


@inner
def name_pair(left: Hash, right: Hash) -> Hash:
    return mix(left) ^ mix(right)


@inner
def _slot(table: Hashes, text: Hash, about: Hash) -> int:
    """Where the fact is, or would be."""
    key = mix(mix(text) + about)
    slot = i64(key & u64(len(table) - 1))
    while table[slot] and table[slot] >> u64(32) != key >> u64(32):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inner
def fact(table: Hashes, text: Hash, about: Hash) -> int:
    """0 where nothing is known."""
    return i64(table[_slot(table, text, about)] & u64(0xFFFFFFFF))


@inner
def prefetch_traits(table: Hashes, text: Hash) -> None:
    prefetch(table, i64(mix(mix(text)) & u64(len(table) - 1)))


def build_facts(known: Mapping[tuple[int, int], int]) -> Hashes:
    """From each word's hash and what the fact is about, to the fact."""
    table = np.zeros(1 << int(1.25 * len(known)).bit_length(), np.uint64)
    _fill(table, np.array([(*key, value) for key, value in sorted(known.items())], np.uint64))
    return table


@for_python
def _fill(table: Hashes, entries: Hashes) -> None:
    for text, about, value in entries:
        table[_slot(table, text, about)] = mix(mix(text) + about) >> u64(32) << u64(32) | value
