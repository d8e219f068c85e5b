"""Invented rows, and the engine's answers as plain values."""

import json
import math
from typing import NamedTuple

from likewise_engine.definition import Comparison, Definition, ExactOptions, FuzzyOptions
from likewise_engine.grouping.group import group
from likewise_engine.index import Index
from likewise_engine.lookup.exact import exact_lookup
from likewise_engine.lookup.fuzzy import fuzzy_lookup
from likewise_engine.lookup.matches import DECISIONS
from likewise_engine.tables.table import Table

LETTERS = "abcdefghiklmnoprstuvz"
CITIES = ["Leeds", "Porto", "Graz", "Turku", "Ghent", "Malmö", "Kraków", "Nantes"]


class Candidate(NamedTuple):
    key: object
    similarity: float
    confidence: float
    columns: dict


class Answer(NamedTuple):
    decision: str
    candidates: list

    @property
    def keys(self):
        return [candidate.key for candidate in self.candidates]


def word(rng, syllables=3):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(syllables)).title()


def people(rng, size):
    given, family, streets = ([word(rng, n) for _ in range(size // few + 5)] for n, few in ((3, 20), (4, 3), (3, 10)))
    return [
        {
            "id": at,
            "name": f"{rng.choice(given)} {rng.choice(family)}",
            "street": f"{rng.randint(1, 300)} {rng.choice(streets)} Road",
            "city": rng.choice(CITIES),
        }
        for at in range(size)
    ]


def slip(rng, text):
    """The text with one letter dropped, replaced or doubled."""
    at = rng.choice([at for at, letter in enumerate(text) if letter.isalpha()])
    return text[:at] + rng.choice(["", rng.choice(LETTERS), text[at] * 2]) + text[at + 1 :]


def dirty(rng, row):
    """A slip in the name, and sometimes a slip or a blank in the street."""
    street = rng.choice([row["street"], row["street"], slip(rng, row["street"]), None])
    return row | {"name": slip(rng, row["name"]), "street": street}


def named(*names):
    return [{"id": at, "name": name} for at, name in enumerate(names)]


def plain(table):
    return [
        {name: value if value is None or isinstance(value, str) else json.loads(bytes(value)) for name, value in items}
        for items in map(dict.items, table.to_rows())
    ]


def build(rows, columns=("name", "street", "city"), key=("id",), **definition):
    return Index.build(Definition(columns=columns, key=key, **definition), Table.from_rows(rows))


def answers(index, matches):
    keys = [tuple(row.values()) for row in plain(index.take(matches.rows, index.definition.key))]
    candidates = [
        Candidate(
            key if len(key) > 1 else key[0],
            similarity,
            confidence,
            {name: None if math.isnan(value) else value for name, value in zip(matches.columns, values, strict=True)},
        )
        for key, similarity, confidence, values in zip(
            keys,
            matches.similarity.tolist(),
            matches.confidence.tolist(),
            matches.column_similarity.tolist(),
            strict=True,
        )
    ]
    return [
        Answer(DECISIONS[decision], candidates[matches.offsets[at] : matches.offsets[at + 1]])
        for at, decision in enumerate(matches.decisions)
    ]


def fuzzy(index, rows, **options):
    return answers(index, fuzzy_lookup(index, Table.from_rows(rows), FuzzyOptions(**options)))


def one(index, row, **options):
    return fuzzy(index, [{"name": row} if isinstance(row, str) else row], **options)[0]


def exact(index, rows, **options):
    return answers(index, exact_lookup(index, Table.from_rows(rows), ExactOptions(**options)))


def grouped(rows, columns=("name", "street", "city"), min_similarity=None):
    """Each row's id, with its representative's id and its score."""
    groups = group(Table.from_rows(rows), Comparison(columns=columns), min_similarity)
    pairs = zip(rows, groups.representative.tolist(), groups.score.tolist(), strict=True)
    return {row["id"]: (rows[at]["id"], score) for row, at, score in pairs}
