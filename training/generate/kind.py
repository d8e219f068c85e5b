"""What all kinds of table have in common."""

import random
import re
import string
from abc import ABC, abstractmethod

from training.generate.pen import PLACEHOLDERS, Pen
from training.generate.words import Language, zipf

Thing = dict[str, str]
"""The facts about one entity. Those whose name starts with `_` do not tell it from another."""
Cells = dict[str, str]


class Kind(ABC):
    """One table's entities and how they are written. Making one draws the table's columns and character."""

    columns: list[str]
    """The first one names the entity."""
    numbers: tuple[str, ...] = ()
    """Columns whose digits may be mistyped, because the other columns still identify the row."""

    def __init__(self, rng: random.Random, words: Language, rows: int) -> None:
        self.rng, self.words, self.rows = rng, words, rows
        self.plan()

    @abstractmethod
    def plan(self) -> None: ...

    @abstractmethod
    def new(self) -> Thing: ...

    @abstractmethod
    def sibling(self, thing: Thing) -> Thing:
        """Another entity that is easily mistaken for this one."""

    @abstractmethod
    def cells(self, thing: Thing, pen: Pen) -> Cells:
        """The entity in one source's wording, before typing."""

    def fragment(self, thing: Thing) -> str:
        """Words of the first column that are too few or too common to mean this entity; blank if there are none."""
        return ""

    def add_heading(self) -> None:
        """Add a column such as a cuisine or a trade: the heading under which each source files an entity."""
        count = self.rng.choice((4, 15, 60))
        self.headings = zipf([self.words.trades.draw(self.rng) for _ in range(count)], 1)
        self.columns, self.refiled = [*self.columns, "heading"], self.rng.choice((0.1, 0.3, 0.6))

    def write(self, thing: Thing, pen: Pen) -> list[str]:
        cells = self.cells(thing, pen)
        if "heading" in self.columns:
            usual = random.Random(next(iter(thing.values())))
            cells = cells | {"heading": self.headings.draw(self.rng if pen.does("refiled", self.refiled) else usual)}
        row = [pen.smudge(column, cells.get(column, ""), column in self.numbers) for column in self.columns]
        if len(row) > 1 and pen.dirt:
            for at, column in enumerate(self.columns):
                if pen.does(f"blank {column}", 0.08 if at else 0.015 * (len(row) > 3)):
                    row[at] = self.rng.choice(PLACEHOLDERS) if pen.does("placeholder", 0.15) else ""
                elif at and len(row) > 4 and pen.prefers(f"lacks {column}", (False,) * 5 + (True,)):
                    row[at] = ""
            at = self.rng.randrange(len(row) - 1)
            if pen.does("swap columns", 0.02):
                row[at], row[at + 1] = row[at + 1], row[at]
            elif pen.does("merge columns", 0.015):
                row[at], row[at + 1] = f"{row[at]} {row[at + 1]}".strip(), ""
        return row

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def some(self, **chances: float) -> list[str]:
        return [name for name, probability in chances.items() if self.chance(probability)]

    def digits(self, count: int) -> str:
        return f"{int(self.rng.random() * 10**count):0{count}}"

    def code(self, shape: str) -> str:
        """`A` stands for a letter and `9` for a digit."""
        alphabets = {"A": string.ascii_uppercase, "9": string.digits}
        return "".join(self.rng.choice(alphabets.get(mark, mark)) for mark in shape)

    def nearby(self, code: str) -> str:
        """The number or code of a neighbour: a step away, or with one character changed, added, dropped or moved."""
        rng = self.rng
        if code.isdigit() and self.chance(0.5):
            return str(abs(int(code) + rng.choice((-10, -4, -2, -1, 1, 2, 4, 10)))).zfill(len(code))
        spots = [at for at, mark in enumerate(code) if mark.isalnum()]
        if not spots:
            return code
        at = max(rng.choice(spots), rng.choice(spots))
        new = self.code("9" if code[at].isdigit() else "A")
        changed = code[:at] + new + code[at + 1 :]
        swapped = code[:-2] + code[-2:][::-1]
        return rng.choice((changed, changed, changed, code + new, code[:-1] or changed, swapped))


def identity(thing: Thing) -> str:
    """Equal for two things that no reader could tell apart, which therefore never get different labels."""
    return re.sub(r"[^\w<>≤$€£%+]", "", "".join([value for name, value in thing.items() if name[0] != "_"])).casefold()
