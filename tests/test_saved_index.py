"""Exports that release 0.2.0 wrote. Every later version must open them; never make them again."""

import io
import warnings
import zipfile

import numpy as np
import pytest
from servers import ROOT

from likewise.matching.saved_index import read_saved, write_saved
from likewise.options import Reference
from likewise_engine.definition import FuzzyOptions
from likewise_engine.index import Index
from likewise_engine.lookup.fuzzy import fuzzy_lookup
from likewise_engine.model.network import WEIGHTS, aligned
from likewise_engine.tables.table import Table

OWN_WEIGHTS = ROOT / "tests" / "stored" / "own-weights-0.2.0.likewise"
"""Its server had `lookup_weights` that doubt every candidate."""


def is_sure(index):
    asked = Table.from_rows([{"name": "Priya Natarajn", "city": "Leeds"}])
    return bool((fuzzy_lookup(index, asked, FuzzyOptions()).confidence > 0.5).any())


def test_an_export_with_its_own_weights_opens():
    with zipfile.ZipFile(OWN_WEIGHTS) as archive:
        fits = np.load(archive.open("weights.npy")).dtype == WEIGHTS
    with warnings.catch_warnings(record=True, action="always") as warned:
        index, *_ = read_saved(OWN_WEIGHTS)
    assert (len(index), is_sure(index), len(warned)) == ((3, False, 0) if fits else (3, True, 1))


def test_weights_for_another_network_give_way_to_the_shipped_ones(tmp_path):
    other = io.BytesIO()
    np.save(other, np.zeros(1, [("evidence", "f4", (3, 5))]))
    with zipfile.ZipFile(OWN_WEIGHTS) as old, zipfile.ZipFile(tmp_path / "saved", "w") as new:
        for name in old.namelist():
            new.writestr(name, other.getvalue() if name == "weights.npy" else old.read(name))
    with pytest.warns(UserWarning, match="do not fit this version's network, so the shipped ones are used"):
        index, *_ = read_saved(tmp_path / "saved")
    assert (len(index), is_sure(index)) == (3, True)


def test_weights_stay_with_their_index_through_changes_and_saving(tmp_path):
    weights = np.zeros(1, WEIGHTS)
    weights["out_bias"] = -20
    definition = Reference(key="id", columns=["name", "city"])
    rows = Table.from_rows([{"id": 1, "name": "Priya Natarajan", "city": "Leeds"}, {"id": 2, "name": "John Seward"}])
    own, shipped = (Index.build(definition.for_engine(), rows, each) for each in (aligned(weights), None))
    (tmp_path / "saved").write_bytes(write_saved(own.changed(rows.slice(1, 2)), definition, []))
    assert [is_sure(each) for each in (own, shipped, read_saved(tmp_path / "saved")[0])] == [False, True, False]
