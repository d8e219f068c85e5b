"""People, from a bare name to a dozen columns."""

import calendar
from functools import cache

from nicknames import NickNamer

from training.generate.kind import Cells, Thing
from training.generate.pen import Pen
from training.generate.places import Addresses
from training.generate.words import Pool, zipf

_DATES = ["{y}-{m:02}-{d:02}"] * 3 + ["{y}{m:02}{d:02}", "{m}/{d}/{y}", "{d:02}.{m:02}.{y}", "{d} {name} {y}"]
_MAIL = zipf(["example.com", "mail.example", "post.example.org", "inbox.example.net", "web.example"], 1)
_NICKNAMER = NickNamer()


@cache
def _nicknames(name: str) -> list[str]:
    return sorted(nickname.title() for nickname in _NICKNAMER.nicknames_of(name))


class People(Addresses):
    def plan(self) -> None:
        rng = self.rng
        detail = rng.choice((0, 0, 0.15, 0.15, 0.15, 0.4, 0.4, 0.8)) if self.rows < 20_000 else rng.choice((0.1, 0.4))
        street = self.rows >= 20_000 or (detail > 0 and self.chance(0.75))
        self.plan_homes(0.85 if street else detail, street)
        names = rng.choice(
            [["name"]] * 6 + [["first", "last"]] * 4 + [["last", "first", "middle"], ["name", "first", "last"]]
        )
        own = self.some(
            born=detail * 1.5, phone=detail, email=detail * 0.8, ssn=detail * 0.7, sex=detail * 0.6, job=detail / 3
        )
        self.columns = (names + self.columns + own)[:12]
        self.middles = rng.choice((0, 0, 0.15, 0.8)) if "middle" not in names else 0.8
        self.clues = street + sum(name in self.columns for name in ("born", "phone", "email", "ssn"))
        self.numbers = tuple(self.columns) if self.clues > 1 or len(self.columns) - len(names) > 2 else ()
        self.replaces = self.clues >= 2 and self.chance(0.7)

    def given_names(self, sex: str) -> Pool:
        return self.words.women if sex == "F" else self.words.men

    def person(self, last: str, home: Thing, first: str = "") -> Thing:
        rng = self.rng
        sex = "F" if self.chance(0.5) else "M"
        first = first or self.given_names(sex).draw(rng)
        middle = self.given_names(sex).draw(rng) if self.words.space and self.chance(self.middles) else ""
        person = home | {"first": first, "last": last, "_middle": middle, "_sex": sex}
        for column in self.columns:
            if column == "born":
                person[column] = f"{rng.randint(1935, 2015)} {rng.randint(1, 12)} {rng.randint(1, 28)}"
            elif column == "phone":
                person[column] = home["_area"] + self.digits(7)
            elif column == "ssn":
                person[column] = self.digits(8)
            elif column == "job":
                person["_job"] = self.words.jobs.draw(rng)
            elif column == "email":
                box = rng.choice((f"{first}.{last}", first[0] + last, first + self.digits(3), last + self.digits(2)))
                person["_email"] = f"{box}@{_MAIL.draw(rng)}".lower().replace(" ", "")
        return person

    def new(self) -> Thing:
        last = self.words.surnames.draw(self.rng)
        if self.words.space and self.chance(0.03):
            last = self.rng.choice(("De ", "Van ", "Mc", "O'", f"{self.words.surnames.draw(self.rng)}-")) + last
        return self.person(last, self.home())

    def sibling(self, thing: Thing) -> Thing:
        rng, draw = self.rng, self.rng.random()
        home = {name: thing[name] for name in thing if name in self.shown or name == "_area"}
        if draw < 0.18:
            return self.person(thing["last"], self.home(), thing["first"]) | {"_sex": thing["_sex"]}
        if draw < 0.3:  # a lodger or a neighbour, who may have the same first name
            home = home if self.chance(0.6) else self.next_door(home)
            return self.person(
                self.words.surnames.draw(rng), home, thing["first"] * self.chance(0.3 if self.clues else 1)
            )
        if draw < 0.33 and "born" in thing:  # named after a parent
            return self.person(thing["last"], home, thing["first"]) | {"_sex": thing["_sex"]}
        relative = self.person(thing["last"], home if self.chance(0.85) else self.next_door(home))
        if self.chance(0.1):
            names = [self.given_names(relative["_sex"]).draw(rng) for _ in range(40)]
            alike = (name for name in names if name[0] == thing["first"][0])
            relative = self.person(thing["last"], home, next(alike, ""))
        if relative["first"] == thing["first"] or relative["first"] in _nicknames(thing["first"]):
            return self.new()
        return relative | {name: thing[name] for name in self.some(born=0.25, phone=0.5, _email=0.1) if name in thing}

    def fragment(self, thing: Thing) -> str:
        return thing["first"] if self.columns[0] != "last" else thing["last"]

    def changed(self, thing: Thing, pen: Pen) -> Thing:
        """Life moves on, and clerks copy from the wrong line. The rest of the row must still identify the person."""
        facts = ["phone", "_email", "_job", "postcode", "city", "home"]
        if self.clues >= 3:
            facts += ["last", "born", "ssn", "road", "number"] + ["first"] * ("ssn" in thing)
        for fact in facts:
            if (fact in thing or fact == "home") and pen.does(f"another {fact}", 0.05):
                other = self.new()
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
        if middle:
            middle = pen.prefers("middle", (middle, middle, middle[0] + ".", ""))
        elif self.words.space and pen.does("extra middle", 0.03):
            middle = self.code("A")
        if "-" in last and pen.does("half a surname", 0.2):
            last = rng.choice(last.split("-"))
        given = first if "middle" in self.columns else f"{first} {middle}".strip()
        name = pen.prefers("name", ("{0} {1}",) * 5 + ("{1}, {0}", "{1} {0}")).format(given, last)
        if not self.words.space:
            name = last + pen.prefers("gap", ("", " ")) + first
        elif pen.does("title", 0.04):
            name = rng.choice(("Dr. {}", "Ms {}" if thing["_sex"] == "F" else "Mr {}", "{}, PhD", "Prof {}")).format(
                name
            )
        if pen.does("swap names", 0.03):
            given, last = last, given
        if "born" in thing:
            year, month, day = map(int, thing["born"].split())
            month, day = (1, 1) if pen.does("year only", 0.02) else (month, day)
            cells["born"] = pen.prefers("date", _DATES).format(y=year, m=month, d=day, name=calendar.month_abbr[month])
        sex = pen.prefers("sex", (thing["_sex"], "female" if thing["_sex"] == "F" else "male"))
        cells |= {"name": name, "first": given, "middle": middle, "last": last, "sex": sex}
        return cells | {"email": thing.get("_email", ""), "job": thing.get("_job", "")}
