"""The table that is measured when the user brings none. It is equally dirty at every size."""

import random
from collections.abc import Sequence
from pathlib import Path

from training.generate.pen import Option, Pen
from training.generate.people import People
from training.generate.sets import Conditions, write_lookup
from training.generate.words import language


class _Customers(People):
    def plan(self) -> None:
        self.columns = ["name", "street", "city", "postcode"]
        self.numbers = tuple(self.columns)
        self.shown = {"number", "road", "type", "compass", "unit", "city", "postcode"}
        self.compass, self.units, self.middles, self.clues, self.replaces = 0.1, 0.1, 0, 1, False
        self.towns = [
            {"city": self.words.towns.draw(self.rng), "postcode": self.digits(5), "_area": ""} for _ in range(30_000)
        ]


class _SteadyPen(Pen):
    """Makes every mistake at its usual rate, and keeps to the first of each choice of conventions but for lapses."""

    def does(self, habit: str, rate: float) -> bool:
        return self.rng.random() < rate * self.dirt

    def prefers(self, habit: str, options: Sequence[Option]) -> Option:
        return self.rng.choice(options) if self.does(habit, 0.15) else options[0]


def write_customers(folder: Path, rows: int, queries: int) -> None:
    rng = random.Random(1)
    conditions = Conditions(_SteadyPen(rng, 0), _SteadyPen(rng, 1.5), siblings=0.1, unmatched=0.2, hard=0.25)
    write_lookup(folder, _Customers(rng, language("en_US", None), rows), queries, conditions)
