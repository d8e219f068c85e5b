"""Tables in which the least difference makes another thing, although few of their own rows are that close."""

from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import Pen
from training.generate.people import People
from training.generate.places import Addresses
from training.generate.words import invent, zipf


class Substances(Kind):
    """Long coined names, as of medicines and chemicals, whose families share a start or an end."""

    def plan(self) -> None:
        self.columns = ["name"]
        self.endings = zipf([invent(self.rng).lower()[-5:] for _ in range(30)])
        self.forms = zipf([self.words.plain.draw(self.rng).lower() for _ in range(self.rng.choice((3, 200)))])

    def new(self) -> Thing:
        rng = self.rng
        name = self.words.brands.draw(rng)[:7] + self.endings.draw(rng) * self.chance(0.7)
        return {
            "name": name,
            "dose": f"{rng.choice((1, 5, 20, 25, 50, 500))} {rng.choice(('mg', 'mg', 'ml'))}",
            "form": self.forms.draw(rng),
        }

    def sibling(self, thing: Thing) -> Thing:
        name, more, at = thing["name"], invent(self.rng).lower(), self.rng.randint(1, max(len(thing["name"]) - 2, 1))
        names = (
            more[: self.rng.choice((2, 3))] + name.lower(),
            name[2:],
            name[:at] + more[:2] + name[at:],
            name[:at] + name[at + 2 :],
        )
        return thing | {"name": self.rng.choice((*names, name[:at] + more[:3] + name[at + 2 :])).title()}

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        form = thing["form"][:3] + "s" if len(thing["form"]) > 5 and pen.does("short form", 0.2) else thing["form"]
        return {"name": f"{thing['name']} {thing['dose'].replace(' ', pen.prefers('unit', ('', ' ')))} {form}"}


class Series(Kind):
    """A word or two with a number or a grade. A slip in the word is harmless, and one in the rest is not."""

    def plan(self) -> None:
        rng = self.rng
        self.columns, self.graded = ["name"], self.chance(0.4)
        self.stems = zipf([self.stem() for _ in range(rng.choice((2, 5, 5000)) + self.rows // 20)], 50)

    def stem(self) -> str:
        return " ".join(self.words.plain.draw(self.rng) for _ in range(self.rng.randint(1, 1 + 2 * self.graded)))

    def new(self) -> Thing:
        mark = self.code(self.rng.choice(("A", "AA", "AAA"))) if self.graded else str(self.rng.randint(1, 30))
        return {"stem": self.stems.draw(self.rng), "mark": mark, "_rest": self.stem() * self.graded}

    def sibling(self, thing: Thing) -> Thing:
        mark = thing["mark"]
        return thing | {"mark": self.rng.choice((self.nearby(mark), mark + mark[-1], mark + "+"))}

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        return {"name": f"{thing['stem']} {thing['mark']} {thing['_rest']}"}


class Branches(Kind):
    """Clubs, schools and the like: a place or a name, which several may have, with one of a few wordings."""

    def plan(self) -> None:
        rng, words = self.rng, self.words
        self.columns, shared = ["name"], [words.plain.draw(rng) for _ in range(rng.randint(1, 2))]
        self.wordings = [" ".join([*shared[1:], words.trades.draw(rng), shared[0]]) for _ in range(rng.randint(1, 4))]
        self.owns = [self.own() for _ in range(self.rows // rng.randint(1, len(self.wordings)) + 2)]

    def own(self) -> str:
        return self.rng.choice((self.words.towns, self.words.places, self.words.surnames)).draw(self.rng)

    def new(self) -> Thing:
        return {"own": self.rng.choice(self.owns), "wording": self.rng.choice(self.wordings)}

    def sibling(self, thing: Thing) -> Thing:
        return thing | self.rng.choice(({"own": self.own()}, {"wording": self.rng.choice(self.wordings)}))

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        own = pen.typo(thing["own"], numbers=False) if pen.does("slip", 0.3) else thing["own"]
        return {"name": f"{own} {thing['wording']}"}


class Grids(Addresses):
    """Addresses in a town of numbered streets."""

    def plan(self) -> None:
        super().plan()
        self.numbered, self.compass = self.rng.choice((0.3, 0.9)), 0.7

    def sibling(self, thing: Thing) -> Thing:
        if thing["road"].isdigit() and thing["number"].isdigit() and self.chance(0.5):
            return thing | {"road": thing["number"], "number": thing["road"]}
        return super().sibling(thing)


class Names(People):
    """Little more than names, where a slip often leaves another real name, and so does a sister's."""

    def plan(self) -> None:
        super().plan()
        self.columns = self.rng.choice((["name"], ["name"], ["first", "last"])) + self.columns[-1:] * self.chance(0.3)
        self.columns, self.twins = list(dict.fromkeys(self.columns)), 0.6

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        part, names = self.rng.choice((("last", self.words.surnames), ("first", self.given_names(thing["_sex"]))))
        if pen.dirt and self.chance(0.3):
            shorter = [name for name in names.near(thing[part]) if len(name) < len(thing[part])]
            thing = thing | {part: self.rng.choice(shorter or [self.shortened(thing[part])])}
        return super().cells(thing, pen)


class Answers(Kind):
    """Many columns of free text, in which some words are alike by chance."""

    def plan(self) -> None:
        self.columns = [f"answer{at}" for at in range(self.rng.choice((4, 9, 16, 30)))]
        self.length, self.coined = self.rng.choice((3, 12, 50)), self.chance(0.6)

    def answer(self) -> str:
        rng = self.rng
        return " ".join(invent(rng) if self.coined else self.words.plain.draw(rng) for _ in range(self.length))

    def new(self) -> Thing:
        return {column: self.answer() for column in self.columns}

    def sibling(self, thing: Thing) -> Thing:
        return self.new() | {self.columns[-1]: thing[self.columns[-1]]}

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        return thing

    def write(self, thing: Thing, pen: Pen) -> list[str]:
        if self.chance(0.3):
            return super().write(thing, pen)
        return [pen.slip(thing[column]) if self.chance(0.1) else thing[column] for column in self.columns]
