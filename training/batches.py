"""Drawing lists of candidates from many sets into arrays of one size, as a compiled step needs them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likewise_engine.model.table_profile import CROWDING
from likewise_engine.runtime.arrays import Floats, Records, Smalls, ranges
from training.examples import Examples

CELLS, RIVALS = 1536, 768
_SETTING_NOISE = 0.1
"""A table's profile is one point for all its rows; without noise the network would learn tables by it."""


class Batch(NamedTuple):
    """The last candidate and the last list take up the unused room, and count for nothing."""

    evidence: NDArray[np.int8]
    settings: Floats
    rivals: Smalls
    """For each cell, its candidate."""
    widths: Floats
    standing: Floats
    crowding: Floats
    copies: Floats
    targets: Floats
    lists: Smalls
    """For each candidate, its list."""


def _padded(array: Records, size: int, filling: float = 0) -> Records:
    padded = np.full(
        (size, *array.shape[1:]),
        filling,
        {"f": np.float32, "i": np.int32}[array.dtype.kind] if array.itemsize > 1 else array.dtype,
    )
    padded[: len(array)] = array
    return padded


def batches(sets: Sequence[Examples], shares: Sequence[float], rng: np.random.Generator) -> Iterator[Batch]:
    """Draw lists without end, from each set by its share."""
    examples = Examples._make(map(np.concatenate, zip(*sets, strict=True)))
    bases = np.cumsum([0, *(len(each.settings) for each in sets)])[:-1]
    columns = examples.columns + np.repeat(bases, [len(each.columns) for each in sets])
    counts = [len(each.sizes) for each in sets]
    bounds = np.cumsum(np.repeat(np.divide(shares, counts), counts))
    first_rivals, first_cells = np.cumsum(examples.sizes) - examples.sizes, np.cumsum(examples.widths) - examples.widths
    noise = rng.standard_normal((1 << 14, examples.settings.shape[1]), np.float32) * np.float32(_SETTING_NOISE)
    drawn = RIVALS // max(int(examples.sizes.mean()) // 2, 1)
    while True:
        lists = np.searchsorted(bounds, rng.random(drawn) * bounds[-1])
        sizes = examples.sizes[lists]
        fitting = (np.cumsum(sizes) < RIVALS) & (np.cumsum(sizes * examples.widths[first_rivals[lists]]) <= CELLS)
        rivals = ranges(first_rivals[lists[fitting]], sizes[fitting])
        widths, own_lists = examples.widths[rivals], np.repeat(np.arange(np.count_nonzero(fitting)), sizes[fitting])
        cells, own_rivals = ranges(first_cells[rivals], widths), np.repeat(np.arange(len(rivals)), widths)
        # A list's candidates are from one table, and see it alike.
        draws = rng.integers(len(noise), size=len(lists))[own_lists[own_rivals]]
        settings = examples.settings[columns[cells]] + noise[(draws + examples.columns[cells]) % len(noise)]
        firsts = np.cumsum(widths) - widths
        settings[:, -CROWDING:] = settings[firsts, -CROWDING:][own_rivals]
        yield Batch(
            _padded(examples.evidence[cells], CELLS),
            _padded(settings, CELLS),
            _padded(own_rivals, CELLS, RIVALS - 1),
            _padded(widths.astype(np.float32), RIVALS, 1),
            _padded(examples.standing[rivals], RIVALS),
            _padded(settings[firsts, -CROWDING:], RIVALS),
            _padded(examples.copies[rivals], RIVALS, 1),
            _padded(examples.targets[rivals], RIVALS),
            _padded(own_lists, RIVALS, RIVALS - 1),
        )
