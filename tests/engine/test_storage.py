"""An index against a dictionary, through changes and files."""

import json
import random
import struct
import zlib

import numpy as np
import pytest

from likewise_engine import index as index_module
from likewise_engine import index_file
from likewise_engine.errors import InvalidInput, UnusableIndexFile
from likewise_engine.index import Index
from likewise_engine.tables.table import Table

from .samples import build, dirty, exact, fuzzy, people, plain


def filled(row):
    return {name: value for name, value in row.items() if value is not None}


@pytest.mark.parametrize(("key", "size"), [(("id",), 400), (("shop", "id"), 400), (("id",), 0)])
def test_changes_leave_what_they_leave_in_a_dictionary(key, size, monkeypatch, tmp_path):
    monkeypatch.setattr(index_module, "_MOST_RECENT", 30)
    rng = random.Random(size + len(key))
    pool = people(rng, 600)
    keys = [{"shop": "ab"[at % 2], "id": at // len(key)} for at in range(600)]
    twin = {at: pool[at] | keys[at] for at in range(size)}
    index_file.save(build(list(twin.values()), key=key), tmp_path / "index", {})
    index, snapshots = index_file.load(tmp_path / "index")[0], []
    for step in range(25):
        deleted, written = (rng.sample(range(600), rng.choice([0, 1, 5, 40])) for _ in range(2))
        upserts = {at: rng.choice(pool) | keys[at] | ({f"new{step % 3}": step} if at % 5 else {}) for at in written}
        index = index.changed(Table.from_rows(list(upserts.values())), Table.from_rows([keys[at] for at in deleted]))
        twin = {at: row for at, row in twin.items() if at not in deleted} | upserts
        snapshots.append((index, twin))
    assert not size or all(len(segment.table) for segment in index.segments[:2])
    for index, twin in snapshots:
        assert len(index) == len(index.rows()) == len(twin)
        assert sorted(sorted(filled(row).items()) for row in plain(index.rows())) == sorted(
            sorted(row.items()) for row in twin.values()
        )
        found = index.find(Table.from_rows(keys))
        assert list(map(filled, plain(index.take(found)))) == [twin.get(at, {}) for at in range(600)]
        assert index.take(found, ["id", "name", "id"]).names == ("id", "name", "id")
        asked = rng.sample(pool, 25)
        for row, near, equal in zip(asked, fuzzy(index, asked, limit=9), exact(index, asked, limit=9), strict=True):
            same = [other for other in twin.values() if all(other[n] == row[n] for n in ("name", "street", "city"))]
            expected = sorted((other["shop"], other["id"]) if len(key) > 1 else other["id"] for other in same)
            assert sorted(c.key for c in near.candidates if c.similarity == 1) == sorted(equal.keys) == expected
            assert (equal.decision == "match") == (len(same) == 1)
            assert not same or (near.decision == "match") == (len(same) == 1)


@pytest.mark.parametrize("entity", [None, "person"])
def test_an_index_answers_the_same_whatever_the_order_of_its_rows(entity, tmp_path):
    rng = random.Random(1)
    rows = people(rng, 1200)
    rows += [row | {"id": 2000 + at, "name": row["name"].upper()} for at, row in enumerate(rng.choices(rows, k=600))]
    rows = [row | {"person": row["street"]} for row in rows]
    new = build(rows, entity=entity)
    changed = build(rng.sample(rows, 1500), entity=entity).changed(Table.from_rows(rng.sample(rows, 700)))
    missing = np.flatnonzero(changed.find(Table.from_rows(rows)) < 0)
    changed = changed.changed(Table.from_rows([rows[at] for at in missing]))
    assert changed.wants_rebuild
    index_file.save(Index.build(new.definition, changed.rows()), tmp_path / "index", {"position": 7})
    rebuilt, stamp = index_file.load(tmp_path / "index")
    assert (stamp, rebuilt.definition, rebuilt.wants_rebuild) == ({"position": 7}, new.definition, False)
    asked = [dirty(rng, row) for row in rng.sample(rows, 200)] + rng.sample(rows, 200)
    assert fuzzy(rebuilt, asked, limit=5) == fuzzy(new, asked, limit=5)
    for options in ({}, {"on": ["city"], "limit": 3}, {"on": ["name"], "ignore_case": True}):
        assert exact(rebuilt, asked, **options) == exact(new, asked, **options)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"id": 900}, "Row 2 repeats the key of row 1"),
        ({"id": " "}, "Row 2 has a blank key"),
        ({"id": 1, "c3": "x" * 32_769}, "Row 2 is too long to compare in column 'c3'"),
        ({"id": 1} | {f"c{at}": "x" * 30_000 for at in range(20)}, "Row 2 is too long"),
    ],
)
@pytest.mark.parametrize("size", [5, 300])
def test_a_bad_change_names_its_own_row(bad, message, size):
    index = build([{"id": at, "c0": f"v{at}"} for at in range(size)], [f"c{at}" for at in range(20)])
    with pytest.raises(InvalidInput, match=message):
        index.changed(Table.from_rows([{"id": 800}])).changed(Table.from_rows([{"id": 900}, bad]))


def test_an_empty_index_is_saved_and_filled(tmp_path):
    index_file.save(build([]), tmp_path / "index", {})
    index, rows = index_file.load(tmp_path / "index")[0], people(random.Random(1), 3)
    assert [answer.decision for answer in fuzzy(index, rows) + exact(index, rows)] == ["no_match"] * 6
    assert [answer.keys for answer in fuzzy(index.changed(Table.from_rows(rows)), rows)] == [[0], [1], [2]]


def sealed(directory):
    text = json.dumps(directory).encode()
    text += struct.pack("<I", len(text))
    return text + struct.pack("<I", zlib.crc32(text))


def test_damaged_and_foreign_files_are_refused(tmp_path):
    rng, path = random.Random(1), tmp_path / "index"
    with pytest.raises(UnusableIndexFile):
        index_file.load(path)
    index_file.save(build(people(rng, 20)), path, {})
    good = path.read_bytes()
    places = [0, len(good) - 1, len(good) - 5, *rng.sample(range(len(good)), 30)]
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in places]
    foreign = [sealed(directory) for directory in ([], 7, {}, {"writer": ["other"]})]
    for content in [*flipped, *(good[:at] for at in places), *map(bytes, range(12)), good + b"\0", *foreign]:
        path.write_bytes(content)
        with pytest.raises(UnusableIndexFile):
            index_file.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path, rows = tmp_path / "index", people(random.Random(1), 20)
    index_file.save(build(rows), path, {})
    with pytest.raises(TypeError):
        index_file.save(build(rows[:5]), path, {"unwritable": object()})
    assert list(tmp_path.iterdir()) == [path]
    assert plain(index_file.load(path)[0].rows()) == rows


def test_a_file_holds_only_its_own_rows(tmp_path):
    rows = [{"id": 1, "name": "left out"}, {"id": 2, "name": "kept"}]
    index_file.save(
        Index.build(build([], ["name"]).definition, Table.from_rows(rows).slice(1, 2)), tmp_path / "index", {}
    )
    assert b"left out" not in (tmp_path / "index").read_bytes()
    assert plain(index_file.load(tmp_path / "index")[0].rows()) == rows[1:]
