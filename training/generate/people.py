"""People, from a bare name to a dozen columns."""

from datetime import date, timedelta
from functools import cache

from anyascii import anyascii
from nicknames import NickNamer

from training.generate.kind import Cells, Thing
from training.generate.pen import Pen
from training.generate.places import Addresses
from training.generate.values import write_date, write_email
from training.generate.words import Pool, zipf

_MAIL = zipf(["example.com", "mail.example", "post.example.org", "inbox.example.net", "web.example.de"], 1)
_GENERATIONS = (("Sr.", "Jr."), ("Senior", "Junior"), ("II", "III"), ("Jr", "III"), ("sen.", "jun."))
_PARTICLES = ("De ", "Van ", "Mc", "O'", "van der ", "von ", "da ", "de la ", "Al-")
_USUAL_NAMES = 500
_NICKNAMER = NickNamer()


@cache
def _nicknames(name: str) -> list[str]:
    return sorted(nickname.title() for nickname in _NICKNAMER.nicknames_of(name))


class People(Addresses):
    def plan(self) -> None:
        rng = self.rng
        detail = (
            rng.choice((0, 0, 0, 0.15, 0.15, 0.4, 0.4, 0.8, 0.8))
            if self.rows < 20_000
            else rng.choice((0.1, 0.1, 0.4, 0.9))
        )
        street = self.rows >= 20_000 or (detail > 0 and self.chance(0.75))
        self.plan_homes(0.85 if street else detail, street)
        names = rng.choice(
            [["name"]] * 6 + [["first", "last"]] * 4 + [["last", "first", "middle"], ["name", "first", "last"]]
        )
        own = self.some(
            born=detail * 1.5, phone=detail * 1.2, email=detail, ssn=detail * 0.5, sex=detail * 0.4, job=detail / 4
        )
        self.columns = (names + self.columns + own)[:12]
        self.middles = rng.choice((0, 0, 0.15, 0.8, 0.8)) if "middle" not in names else 0.8
        self.doubles, self.generations = (
            rng.choice((0.01, 0.01, 0.05, 0.7 if self.columns[1:] else 0.3, 0.7)),
            rng.choice((0, 0, 0.02, 0.2)),
        )
        self.formal = rng.choice((0, 0, 0, 0.2, 0.5))
        self.clues = street + sum(name in self.columns for name in ("born", "phone", "email", "ssn"))
        self.numbers = tuple(self.columns) if self.clues > 1 or len(self.columns) - len(names) > 2 else ()
        self.replaces = self.clues >= 2 and self.chance(0.85)
        self.careless = self.chance(0.3)
        self.twins = rng.choice((0, 0, 0.1, 0.3, 0.5))

    def given_names(self, sex: str) -> Pool:
        return self.words.women if sex == "F" else self.words.men

    def namesakes(self, first: str, sex: str) -> list[str]:
        """The usual names that are spelt almost alike. A rare one, such as Ames for James, is more often a slip."""
        names = self.given_names(sex)
        return [name for name in names.near(first)[:2] if name in names.words[:_USUAL_NAMES]]

    def person(self, last: str, home: Thing, first: str = "") -> Thing:
        rng = self.rng
        sex = "F" if self.chance(0.5) else "M"
        first = first or self.given_names(sex).draw(rng)
        middle = self.given_names(sex).draw(rng) if self.words.space and self.chance(self.middles) else ""
        person = home | {"first": first, "last": last, "_middle": middle, "_sex": sex, "_further": ""}
        if self.words.space and self.chance(self.formal):
            # Further surnames, which only papers give.
            person["_further"] = " ".join(self.words.surnames.draw(rng) for _ in range(rng.choice((1, 1, 2))))
        for column in self.columns:
            if column == "born":
                person[column] = (date(1935, 1, 1) + timedelta(rng.randrange(29_000))).isoformat()
            elif column == "phone":
                person[column] = self.phone(home)
            elif column == "ssn":
                person[column] = self.digits(8)
            elif column == "job":
                person["_job"] = self.words.jobs.draw(rng)
            elif column == "email":
                box = rng.choice(
                    (
                        f"{first}.{last}",
                        first[0] + last,
                        first + self.digits(3),
                        last + self.digits(2),
                        f"{first[0]}.{last}",
                    )
                )
                person["_email"] = f"{anyascii(box)}@{_MAIL.draw(rng)}".lower().replace(" ", "")
        if self.words.space and self.chance(self.generations):
            person["generation"] = rng.choice(rng.choice(_GENERATIONS))
        return person

    def new(self) -> Thing:
        last = self.words.surnames.draw(self.rng)
        if self.words.space and self.chance(0.03):
            last = self.rng.choice(_PARTICLES) + last
        if self.words.space and self.chance(self.doubles):
            last += self.rng.choice("- " if self.doubles < 0.5 else "   -") + self.words.surnames.draw(self.rng)
        return self.person(last, self.home())

    def sibling(self, thing: Thing) -> Thing:
        rng, draw = self.rng, self.rng.random()
        home = {name: thing[name] for name in thing if name in self.shown or name == "_area"}
        if not self.words.space and len(thing["first"]) == 2 and self.chance(0.5):
            given = rng.choice((thing["first"][::-1], thing["first"][::-1], thing["first"][0]))
            return self.person(thing["last"], home, given) if given != thing["first"] else self.new()
        if draw < 0.18:
            return self.person(thing["last"], self.home(), thing["first"]) | {"_sex": thing["_sex"]}
        if draw < 0.3:  # a lodger or a neighbour, who may have the same first name
            home = home if self.chance(0.6) else self.next_door(home)
            return self.person(
                self.words.surnames.draw(rng), home, thing["first"] * self.chance(0.3 if self.clues else 1)
            )
        if draw < 0.37 and ("born" in thing or "generation" in thing):  # named after a parent
            child = self.person(thing["last"], home, thing["first"]) | {"_sex": thing["_sex"]}
            child.pop("generation", "")
            if "generation" in thing:
                child["generation"] = next(
                    b if a == thing["generation"] else a for a, b in _GENERATIONS if thing["generation"] in (a, b)
                )
            return child | {name: thing[name] for name in self.some(phone=0.5) if name in thing}
        if 0.39 < draw < 0.42 and self.clues == 0 and (near := self.words.surnames.near(thing["last"])):
            return self.person(rng.choice(near), home, thing["first"])
        relative = self.person(thing["last"], home if self.chance(0.85) else self.next_door(home))
        if self.chance(0.08):
            names = [self.given_names(relative["_sex"]).draw(rng) for _ in range(40)]
            alike = (name for name in names if name[0] == thing["first"][0])
            relative = self.person(thing["last"], home, next(alike, ""))
        elif self.chance(self.twins) and self.words.space:  # Daniel and Daniela
            other = "M" if thing["_sex"] == "F" else "F"
            if near := self.namesakes(thing["first"], other):
                relative = self.person(thing["last"], home, rng.choice(near)) | {"_sex": other}
                relative |= {name: thing[name] for name in ("_middle", "_further")}
        if relative["first"] == thing["first"] or relative["first"] in _nicknames(thing["first"]):
            return self.new()
        return relative | {name: thing[name] for name in self.some(born=0.2, phone=0.5, _email=0.05) if name in thing}

    def write(self, thing: Thing, pen: Pen) -> list[str]:
        row = super().write(thing, pen)
        if not self.words.space and row[0]:
            # A Chinese name has no slips: another character or another order is another name.
            cells = self.cells(thing, pen)
            return [
                cells[column] if column in ("name", "first", "last") else cell
                for column, cell in zip(self.columns, row, strict=True)
            ]
        # Where other columns help, a slip may also hit a short word or a space.
        return [pen.slip(cell) if self.numbers and len(cell) > 4 and pen.does("slip", 0.1) else cell for cell in row]

    def shortened(self, name: str) -> str:
        """Without one letter. Of all slips, this one most often leaves another real name."""
        at = self.rng.choice((0, len(name) - 1, len(name) - 1, self.rng.randrange(len(name))))
        return name[:at] + name[at + 1 :]

    def fragment(self, thing: Thing) -> str:
        return thing["first"] if self.columns[0] != "last" else thing["last"]

    def changed(self, thing: Thing, pen: Pen) -> Thing:
        """Life moves on, and clerks copy from the wrong line. The rest of the row must still identify the person."""
        facts = ["phone", "_email", "_job", "postcode", "city", "home"]
        if self.clues >= 3:
            facts += ["last", "last", "road", "number"] + ["born", "ssn", "first"] * (self.careless and "ssn" in thing)
        for fact in self.rng.sample(facts, len(facts)):
            if (fact in thing or fact == "home") and pen.does(f"another {fact}", 0.05):
                other = self.person(thing["last"], self.home(), thing["first"]) if fact == "_email" else self.new()
                thing = thing | {
                    name: other[name] for name in thing if name == fact or (fact == "home" and name in self.shown)
                }
                if self.clues < 3 or self.chance(0.6):
                    break
        return thing

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        if self.replaces and pen.dirt:
            thing = self.changed(thing, pen)
        cells, rng = self.home_cells(thing, pen), self.rng
        first, middle, last = thing["first"], thing["_middle"], thing["last"]
        if pen.does("nickname", 0.16) and _nicknames(first):
            first = rng.choice(_nicknames(first))
        elif self.words.space and pen.does("initial", 0.06):
            first, middle = first[0] + rng.choice((".", "")), middle[:1]
        elif self.words.space and len(first) > 3 and pen.does("slip", 0.05):
            short = self.shortened(first)
            first = first if short in self.namesakes(first, "M") + self.namesakes(first, "F") else short
        if self.words.space and len(last) > 3 and pen.does("slip", 0.06):
            last = self.shortened(last)
        if middle:
            middle = pen.prefers("middle", (middle, middle, middle[0] + ".", ""))
        elif self.words.space and pen.does("extra middle", 0.03):
            middle = self.code("A")
        if (
            len(halves := last.replace("-", " ").split()) == 2
            and len(halves[0]) > 3
            and pen.does("half a surname", 0.35)
        ):
            last = rng.choice((halves[0], halves[0], halves[1]))
        if thing["_further"] and not pen.does("short name", 0.6):
            last = f"{thing['last']} {thing['_further']}"
        if "generation" in thing and not (self.clues > 1 and pen.does("no generation", 0.3)):
            last += pen.prefers("generation", (" ", " ", ", ")) + thing["generation"]
        given = first if "middle" in self.columns else f"{first} {middle}".strip()
        name = pen.prefers("name", ("{0} {1}",) * 5 + ("{1}, {0}", "{1} {0}")).format(given, last)
        if not self.words.space:
            name = last + pen.prefers("gap", ("", " ")) + first
        elif pen.does("title", 0.04):
            name = rng.choice(
                (
                    "Dr. {}",
                    "Ms {}" if thing["_sex"] == "F" else "Mr {}",
                    "{}, PhD",
                    "Prof {}",
                    "Herr {}",
                    "Mme {}",
                    "Ing. {}",
                )
            ).format(name)
        if pen.does("swap names", 0.03):
            given, last = last, given
        if "born" in thing:
            cells["born"] = write_date(date.fromisoformat(thing["born"]), self.words.locale, pen)
        sex = pen.prefers("sex", (thing["_sex"], "female" if thing["_sex"] == "F" else "male"))
        cells |= {"name": name, "first": given, "middle": middle, "last": last, "sex": sex}
        return cells | {
            "email": write_email(thing.get("_email", ""), pen) if "_email" in thing else "",
            "job": thing.get("_job", ""),
        }


class Customers(People):
    """The commonest table of all: a name and a home, with relatives in it."""

    def plan(self) -> None:
        super().plan()
        self.plan_homes(0.8, street=True)
        own = self.some(born=0.2, phone=0.2, email=0.2)
        self.columns = self.rng.choice((["name"], ["name"], ["first", "last"])) + self.columns + own
        self.clues, self.careless, self.formal, self.middles = 1 + len(own), False, 0, self.rng.choice((0, 0, 0.15))
        self.numbers = tuple(self.columns) if len(self.columns) > 3 else ()
        self.replaces = self.clues >= 2
