"""Columns that describe a row and not its entity, as when a batch of orders or filings is grouped by who made them."""

from collections.abc import Callable

from training.generate.kind import Kind
from training.generate.words import zipf


def add_events(kind: Kind, clusters: list[list[list[str]]]) -> None:
    """Append such columns to the kind and to each entity's rows. An entity has habits, which others may share."""
    rng, words = kind.rng, kind.words
    sources: dict[str, Callable[[], str]] = {
        "people": lambda: f"{words.surnames.draw(rng)} {words.men.draw(rng)}",
        "codes": lambda: kind.code("A99A"),
        "subject": lambda: words.plain.draw(rng),
        "office": lambda: words.towns.draw(rng),
        "amount due": lambda: f"{10 ** rng.uniform(1, 4):.2f}",
        "day": lambda: f"{rng.randint(2019, 2025)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
    }
    for name in rng.sample(sorted(sources), rng.randint(1, 4)):
        listed = name in ("people", "codes", "subject")
        most, loyalty = rng.choice((2, 5, 25)) if listed else 1, rng.choice((0.3, 0.7, 0.95))
        common = zipf([sources[name]() for _ in range(rng.choice((30, 500, 5000)))])
        filled = rng.choice((0.6, 1, 1))
        kind.columns = [*kind.columns, name]
        for rows in clusters:
            own = zipf([common.draw(rng) for _ in range(most + len(rows) * most // rng.choice((2, 20)))], 1)
            for at, row in enumerate(rows):
                items = {(own if kind.chance(loyalty) else common).draw(rng): 0 for _ in range(rng.randint(1, most))}
                rows[at] = [*row, "; ".join(items) if kind.chance(filled) else ""]
