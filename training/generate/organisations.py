"""Companies, and names built from a pattern: institutions, events, offices."""

import re

from anyascii import anyascii

from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import STOP_WORDS, Pen
from training.generate.places import Addresses
from training.generate.values import domain, write_url
from training.generate.words import zipf

_FORMS = {
    "en": "Incorporated|LLC|Limited|Corporation|Company|Co., Ltd.|PLC|LLP|Pty Limited|Holdings Incorporated",
    "de": "GmbH|AG|GmbH & Co. KG|KG|e.V.",
    "fr": "SARL|S.A.|SAS",
    "es": "S.L.|S.A.|S.A. de C.V.",
    "pt": "Ltda.|S/A",
    "nl": "B.V.|N.V.",
    "pl": "Sp. z o.o.|S.A.",
    "sv": "AB|HB",
    "it": "S.r.l.|S.p.A.|S.n.c.",
    "da": "ApS|A/S",
    "fi": "Oy|Oyj|Ky",
    "cs": "s.r.o.|a.s.",
    "tr": "A.Ş.|Ltd. Şti.",
    "hu": "Kft.|Zrt.|Bt.",
    "ru": "ООО|АО|ЗАО",
    "zh": "有限公司|股份有限公司|集团",
    "ja": "株式会社|有限会社",
}
_HEADS = (
    "University College Institute Academy|Hospital Clinic Infirmary|Museum Gallery Collection|Stadium Arena Park Field|"
    "Department Ministry Office Agency Commission|League Championship Cup Trophy|Association Society Union Federation|"
    "Church Abbey Cathedral|Station Terminal Airport|Festival Prize Award|Duke Count Baron Prince|School Center Library"
)
_PATTERNS = [
    *[
        "{own} {head}",
        "{own} {common} {head}",
        "{head} of {own}",
        "{common} {head} of {own}",
        "{own}",
        "{own} {common}",
    ],
    *[
        "{year} {own} {common} {head}",
        "{own} {head} {year}",
        "{person}, {head} of {own}",
        "{person} {head}",
        "{person}",
    ],
    *[
        "{head} of {common} and {own}",
        "{own} {common} {other} {head}",
        "{person} {numeral} of {own}",
        "The {own} {head}",
    ],
]
_TRANSLATIONS = {
    "University": "Universidad Université Universität",
    "Institute": "Institut Instituto Istituto",
    "Museum": "Musée Museo",
    "Center": "Centro Centrum",
    "Ministry": "Ministerio Ministère",
}
_NUMERALS = ["I", "II", "III", "IV", "V", "VI", "VII", "IX"]


def _acronym(name: str, pen: Pen) -> str:
    """Initials for the whole name or for its last words."""
    words = [word for word in name.split() if word.lower() not in STOP_WORDS]
    if len(words) < 3 or not all(word.isalpha() for word in words):
        return name
    kept, mark = pen.rng.choice((0, 0, 1, len(words) - 2)), pen.rng.choice(("", "", "."))
    return " ".join([*words[:kept], "".join(word[0].upper() + mark for word in words[kept:])])


class Companies(Addresses):
    def plan(self) -> None:
        detail = self.rng.choice((0, 0, 0.3, 0.9))
        self.plan_homes(detail, self.chance(detail))
        self.columns = ["name", *self.columns, *self.some(phone=detail * 0.6, sector=detail * 0.7, tags=detail / 5)]
        self.columns += self.some(register=detail * 0.4 + 0.05, site=detail * 0.3, latitude=detail * 0.15)
        self.columns += ["longitude"] * ("latitude" in self.columns)
        self.register = self.rng.choice(
            ("HRB 99999", "99999999", "AA999999999", "99-9999999", "999 999 999", "A99999999")
        )
        self.centre, self.reach = (
            (self.rng.uniform(-50, 65), self.rng.uniform(-150, 150)),
            10 ** self.rng.uniform(-2, 1),
        )
        self.located = "road" in self.shown or bool({"phone", "register", "site", "latitude"} & set(self.columns))
        self.numbers = tuple(self.columns[1:]) if len(self.columns) > 2 else ()
        self.forms = zipf(_FORMS.get(self.words.locale[:2], _FORMS["en"]).split("|"), 1)
        self.formal = self.rng.choice((0.05, 0.6, 0.95))
        trades = [self.words.trades.draw(self.rng) for _ in range(self.rng.choice((12, 100, 3000)))]
        self.trades = zipf(trades)

    def own(self) -> str:
        rng, words, draw = self.rng, self.words, self.rng.random()
        if draw < 0.45 or not words.space:
            return words.brands.draw(rng)
        if draw < 0.65:
            return " and ".join(words.surnames.draw(rng) for _ in range(rng.choice((1, 1, 1, 2))))
        if draw < 0.93:
            return rng.choice((words.places, words.plain)).draw(rng) + f" {words.plain.draw(rng)}" * self.chance(0.6)
        return self.code(rng.choice(("AAA", "AAA", "AA", "A and A", "9999", "999999")))

    def new(self) -> Thing:
        rng = self.rng
        trade = " ".join(dict.fromkeys(self.trades.draw(rng) for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3)))))
        form = self.forms.draw(rng) if self.chance(self.formal) else ""
        thing = self.home() | {"own": self.own(), "trade": trade, "branch": "", "_form": form}
        if "phone" in self.columns:
            thing["phone"] = self.phone(thing)
        if "register" in self.columns:
            thing["register"] = (
                self.register[:4] + self.code(self.register[4:]) if "HRB" in self.register else self.code(self.register)
            )
        if "site" in self.columns:
            thing["_site"] = domain(anyascii(f"{thing['own']} {trade}"), self.words.locale, rng)
        if "latitude" in self.columns:
            thing["_spot"] = " ".join(str(rng.gauss(middle, self.reach)) for middle in self.centre)
        if "tags" in self.columns:
            thing["_tags"] = " ".join(self.words.surnames.draw(rng) for _ in range(8))
        return thing | {"_sector": self.trades.draw(rng)}

    def sibling(self, thing: Thing) -> Thing:
        other, draw = self.new(), self.rng.random()
        if "register" in thing and self.chance(0.3):  # another legal entity of one group
            register = self.rng.choice((other["register"], other["register"], self.nearby(thing["register"])))
            trade = thing["trade"] + self.rng.choice(
                ("", " Holding", " International", f" {self.trades.draw(self.rng)}")
            )
            return thing | {"register": register, "trade": trade}
        if (near := self.words.brands.near(thing["own"])) and self.chance(0.3):
            return other | {"own": self.rng.choice(near), "trade": thing["trade"]}
        if self.chance(0.2):  # a sister whose name has one word more
            more, words = (
                self.rng.choice((self.trades, self.trades, self.words.regions)).draw(self.rng),
                thing["trade"].split(),
            )
            words.insert(self.rng.randint(0, len(words)), more)
            return other | {"own": thing["own"], "trade": " ".join(words), "_form": thing["_form"]}
        if draw < 0.25 and len(self.columns) > 1:  # one of a chain
            return other | {
                name: thing[name] for name in ("own", "trade", "_form", "_sector", "_site") if name in thing
            }
        if draw < 0.45 and self.located:  # in the same building
            return other | {name: thing[name] for name in thing if name in self.shown or name == "_spot"}
        if draw < 0.75:
            own = thing["own"]
            start = f"{own.split()[0]} {self.words.plain.draw(self.rng)}" if " " in own else other["own"]
            own = self.nearby(own) if own.isupper() or own.isdigit() else self.rng.choice((start, other["own"]))
            return other | {"own": own, "trade": thing["trade"], "_form": thing["_form"]}
        if draw < 0.93 or not thing["trade"]:
            return other | {"own": thing["own"], "trade": other["trade"] or self.trades.draw(self.rng)}
        branch = self.rng.choice((self.words.towns.draw(self.rng), self.digits(2), self.rng.choice(_NUMERALS[1:])))
        return other | {"own": thing["own"], "trade": thing["trade"], "branch": branch}

    def fragment(self, thing: Thing) -> str:
        return self.rng.choice((thing["_form"], f"{thing['trade'].rpartition(' ')[2]} {thing['_form']}"))

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        rng, trade, form = self.rng, thing["trade"], thing["_form"]
        if "road" in thing and "phone" in thing and pen.does("new phone", 0.08):
            kept = rng.choice((3, 6))
            thing = thing | {"phone": thing["phone"][:kept] + self.phone(thing)[kept:]}
        if "road" in thing and pen.does("moved", 0.08 if "register" in thing else 0.025):
            thing = thing | self.home()
        if pen.does("fewer words", 0.2 if self.located else 0.04):
            trade = trade.rpartition(" ")[0]
        elif pen.does("more words", 0.15 if self.located else 0.03):
            trade += " " + self.trades.draw(rng)
        if pen.does("legal form", 0.25):
            form = "" if form and self.chance(0.85) else self.forms.draw(rng)
        name = f"{thing['own']} {trade} {thing['branch']}".strip()
        name = _acronym(name, pen) if pen.does("acronym", 0.04) else pen.reword(name)
        if form:
            name = (
                f"{form} {name}"
                if self.words.locale == "ru_RU"
                else name + pen.prefers("comma", (" ", " ", ", ")) + form
            )
        if pen.does("remark", 0.03):
            name += rng.choice((" ({})", " - {}", ", {}")).format(thing.get("city") or self.words.regions.draw(rng))
        name = pen.shorten(name) if self.words.space or pen.does("spaces", 0.15) else re.sub("[ ,]", "", name)
        sector = (
            self.trades.draw(rng)
            if self.chance(pen.prefers("own sectors", (0.1, 0.3, 0.9)) * bool(pen.dirt))
            else thing["_sector"]
        )
        tags = [tag for tag in thing.get("_tags", "").split() if self.chance(0.5)]
        cells = self.home_cells(thing, pen) | {"name": name, "sector": sector, "tags": "; ".join(tags)}
        if "register" in thing:
            cells["register"] = (
                re.sub(r"\W", "", thing["register"]) if pen.prefers("register", (0, 0, 1)) else thing["register"]
            )
        if "_site" in thing:
            cells["site"] = write_url(thing["_site"], pen)
        for axis, value in zip(("latitude", "longitude"), thing.get("_spot", "").split(), strict=False):
            error = rng.gauss(0, pen.dirt * 10 ** rng.uniform(-5, -3))
            cells[axis] = f"{float(value) + error:.{pen.prefers('decimals', (4, 5, 6))}f}"
        return cells


class Institutions(Kind):
    """A few patterns and common words make a crowded table, in which a single word or year tells rows apart."""

    def plan(self) -> None:
        rng, words = self.rng, self.words
        self.columns = ["name", *self.some(city=0.15)]
        self.patterns = zipf(rng.sample(_PATTERNS, rng.choice((1, 2, 4, 8))), 1)
        native = words.locale.startswith("en") and self.chance(0.7)
        self.heads = zipf(
            rng.choice(_HEADS.split("|")).split() if native else rng.sample(words.plain.words[:200], 4), 1
        )
        self.common = zipf([words.plain.draw(rng) for _ in range(rng.choice((6, 30, 300)))], 2)
        self.sources = rng.sample(
            [words.places, words.places, words.towns, words.brands, words.surnames, words.plain], 2
        )
        self.qualified = rng.choice((0, 0.05, 0.3))
        self.novel = [self.part("own"), words.plain.draw(rng), self.code("AAA")]
        # Some lists are kept by people who rename things freely.
        self.loose = rng.choice((0.3, 1, 3))

    def part(self, slot: str) -> str:
        rng, words = self.rng, self.words
        if slot == "own":
            return " ".join(rng.choice(self.sources).draw(rng) for _ in range(rng.choice((1, 1, 1, 2))))
        if slot == "person":
            return f"{words.men.draw(rng)} {words.surnames.draw(rng)}"
        if slot == "year":
            return str(rng.randint(1930, 2025))
        if slot == "qualifier":
            return rng.choice((self.common, words.regions)).draw(rng)
        return rng.choice(_NUMERALS) if slot == "numeral" else (self.heads if slot == "head" else self.common).draw(rng)

    def new(self) -> Thing:
        pattern = self.patterns.draw(self.rng)
        thing = {
            slot: self.part(slot) for slot in re.findall(r"{(\w+)}", pattern) + self.some(qualifier=self.qualified)
        }
        return thing | {"_pattern": pattern, "_city": self.words.towns.draw(self.rng)}

    def sibling(self, thing: Thing) -> Thing:
        slots = [slot for slot in thing if slot[0] != "_"]
        slot = self.rng.choice(slots + [slot for slot in slots if slot in ("year", "own", "numeral")] * 2)
        value = self.part(slot)
        if slot == "year" and self.chance(0.6):
            value = str(int(thing[slot]) + self.rng.choice((-2, -1, 1, 2)))
        elif slot == "own" and len(thing[slot]) > 5 and self.chance(0.3):
            value = self.rng.choice(
                (value[:3] + thing[slot][3:], value[:2] + thing[slot][2:], thing[slot][:-3] + value[-3:])
            )
        elif " " in thing[slot] and self.chance(0.6):
            first, last = thing[slot].rsplit(" ", 1)
            value = self.rng.choice((f"{first} {value.split()[-1]}", f"{value.split()[0]} {last}"))
        return thing | {slot: value} | ({"_city": self.words.towns.draw(self.rng)} if self.chance(0.7) else {})

    def fragment(self, thing: Thing) -> str:
        if "head" not in thing:
            return ""
        return thing["_pattern"].format_map(thing | dict.fromkeys(("own", "person", "year"), "")).strip(", ")

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        rng, parts, pattern = self.rng, dict(thing), thing["_pattern"]
        for slot, rate in (("head", 0.04), ("common", 0.015)):
            if slot in parts and pen.does(f"other {slot}", rate * self.loose):
                parts[slot] = self.part(slot)
            elif slot in parts and pen.does(f"new {slot}", rate * self.loose):
                parts[slot] = pen.prefers(f"name for {slot}", self.novel) if self.chance(0.6) else self.part("own")
            elif slot in parts and pen.does(f"no {slot}", 0.035 * self.loose):
                parts[slot] = ""
        if pen.does("extra word", 0.06 * self.loose):
            slot = rng.choice([slot for slot in thing if slot in ("own", "head", "person")])
            extra = self.part(rng.choice(("common", "common", "head", "own")))
            parts[slot] = rng.choice((f"{extra} {parts[slot]}", f"{parts[slot]} {extra}"))
        if "person" in parts and pen.does("middle name", 0.06 * self.loose):
            parts["person"] = parts["person"].replace(" ", f" {self.words.men.draw(rng)} ", 1)
        if "year" in parts and pen.does("season", 0.08):
            parts["year"] += f"–{(int(thing['year']) + 1) % 100:02}"
        if pen.does("turn around", 0.12):
            pattern = (
                re.sub(r"(.*) of (.*)", r"\2 \1", pattern)
                if " of " in pattern
                else re.sub(r"^({own}) (.*)", r"\2 of \1", pattern)
            )
        name = re.sub(r"^(?:of|and) |,? of$", "", " ".join(pattern.format_map(parts).split()))
        name = _acronym(name, pen) if pen.does("acronym", 0.03) else pen.reword(name)
        qualifier = thing.get("qualifier", "")
        if pen.does("qualifier", 0.3 if qualifier else 0.06 * self.loose):
            qualifier = "" if qualifier else rng.choice((self.part("qualifier"), thing["_city"], self.part("head")))
        if qualifier:
            name = pen.prefers("brackets", ("{} ({})", "{} ({})", "{}, {}")).format(name, qualifier)
        return {
            "name": pen.shorten(name) if self.words.space else re.sub(" of | and |The | ", "", name),
            "city": thing["_city"],
        }


class Affiliations(Institutions):
    """Institutions as their members write them: inside a department, and with more or less of an address."""

    def plan(self) -> None:
        super().plan()
        rng, words = self.rng, self.words
        self.columns = rng.choice((["name"], ["name"], ["name", "city", "country"]))
        self.patterns = zipf(rng.sample(_PATTERNS[:4], rng.randint(1, 4)), 1)
        self.countries = zipf([words.regions.draw(rng) for _ in range(rng.choice((1, 30)))], 1)
        self.subjects = zipf([self.subject() for _ in range(rng.choice((3, 20, 300)))], 2)
        self.placed, self.inside, self.loose = self.chance(0.6), rng.choice((0.2, 0.6, 0.9)), 0.3

    def subject(self) -> str:
        pool = self.words.trades
        return self.rng.choice(("{}", "{} {}", "{} and {}")).format(pool.draw(self.rng), pool.draw(self.rng))

    def new(self) -> Thing:
        thing = super().new()
        named = {"_city": thing["own"]} if self.chance(0.4) else {}
        return thing | named | {"_country": self.countries.draw(self.rng)}

    def sibling(self, thing: Thing) -> Thing:
        """In the same town, and often with a name that holds the other's or is made of a department's words."""
        if self.chance(0.45):
            return super().sibling(thing)
        subject, head = self.subjects.draw(self.rng), self.rng.choice((thing["head"], thing["head"], self.part("head")))
        pattern = self.rng.choice(
            (
                "{own} {head} of {common}",
                "{own} {common} {head}",
                "{head} of {common}",
                "{own} {head} {common}",
                "{own} {head}",
            )
        )
        parts = {"own": thing.get("own") or thing["_city"], "head": head, "common": subject}
        named = {slot: value for slot, value in parts.items() if f"{{{slot}}}" in pattern}
        return named | {"_pattern": pattern, "_city": thing["_city"], "_country": thing["_country"]}

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        cells, rng = super().cells(thing, pen) | {"country": thing["_country"]}, self.rng
        if not pen.dirt:
            place = [cells["city"], cells["country"]] * (self.placed and len(self.columns) == 1)
            return cells | {"name": ", ".join([cells["name"], *place])}
        name, initials = cells["name"], "".join(word[0] for word in cells["name"].split() if word.istitle())
        for word, others in _TRANSLATIONS.items():
            name = name.replace(word, rng.choice(others.split())) if pen.does("language", 0.1) else name
        parts = [f"{name} ({initials})" if len(initials) > 2 and pen.does("initials", 0.1) else name]
        while self.chance(self.inside / len(parts) ** 2):
            shape = rng.choice(
                ("Department of {}", "Department of {}", "School of {}", "{} Laboratory", "{} Group", "{} Division")
            )
            parts.insert(0 if self.chance(0.85) else len(parts), pen.shorten(shape.format(self.subjects.draw(rng))))
        if len(self.columns) == 1:
            street = f"{rng.randint(1, 900)} {self.words.streets.draw(rng)} Street"
            shares = (
                (street, 0.1),
                (f"{cells['city']} {self.digits(5) * self.chance(0.3)}", 0.5),
                (cells["country"], 0.45),
            )
            parts += [part for part, share in shares if self.chance(share)]
        return cells | {"name": pen.prefers("commas", (", ", ", ", ", ", " ")).join(parts)}


class Sites(Kind):
    """Works, hotels, schools and the like, whose own name is enough and whose description each source words its way."""

    def plan(self) -> None:
        rng, words = self.rng, self.words
        self.columns = ["name", *self.some(region=0.6, owner=0.25)]
        self.sorts = zipf([self.wording() for _ in range(rng.choice((3, 10, 40)))], 1)
        self.owners = zipf([f"{words.brands.draw(rng)} {self.wording()}" for _ in range(self.rows // 8 + 2)])
        self.told = rng.choice((0.2, 0.5, 0.9))

    def wording(self) -> str:
        return " ".join(self.words.trades.draw(self.rng) for _ in range(self.rng.choice((1, 1, 2))))

    def new(self) -> Thing:
        rng, words = self.rng, self.words
        own = " ".join(
            rng.choice((words.places, words.surnames, words.towns, words.plain)).draw(rng)
            for _ in range(rng.choice((1, 1, 2)))
        )
        region = "region" if "region" in self.columns else "_region"
        return {
            "own": own,
            "part": "",
            region: words.regions.draw(rng),
            "_sort": self.sorts.draw(rng),
            "_owner": self.owners.draw(rng),
        }

    def sibling(self, thing: Thing) -> Thing:
        other, rng = self.new(), self.rng
        longer = f"{thing['own'].split()[0]} {other['own'].split()[-1]}"
        part = rng.choice(("II", "III", "2", "3", "North", "South", "East", "West"))
        return rng.choice(
            (thing | {"part": part}, thing | {"own": longer}, other | {"own": thing["own"]}, other | {"own": longer})
        )

    def fragment(self, thing: Thing) -> str:
        return thing["_sort"]

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        sort = self.sorts.draw(self.rng) if pen.does("other sort", 0.3) else thing["_sort"]
        owner = self.owners.draw(self.rng) if pen.does("sold", 0.15) else thing["_owner"]
        told = self.chance(pen.prefers("told", (0.3, 0.9)) if pen.dirt else self.told)
        name = f"{owner.split()[0] * pen.does('owner first', 0.06)} {thing['own']} {thing['part']} {sort * told}"
        if pen.does("remark", 0.15):
            name += self.rng.choice((" ({})", " - No. {}", " licence {}")).format(self.digits(4))
        return {"name": pen.shorten(name), "region": thing.get("region", ""), "owner": pen.shorten(pen.reword(owner))}


class Shops(Companies):
    """Shops and restaurants as two guides list them: with where they are, and each with its own words for the rest."""

    def plan(self) -> None:
        super().plan()
        self.plan_homes(0.6, street=True)
        self.columns = ["name", *self.columns, *self.some(phone=0.4, sector=0.5, latitude=0.6)]
        self.columns += ["longitude"] * ("latitude" in self.columns)
        self.located, self.formal, self.numbers = True, 0.03, tuple(self.columns[1:])
        self.trades = zipf(self.trades.words[:30], 1)

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        if pen.does("next door", 0.08):
            thing = thing | {"number": self.nearby(thing["number"])}
        cells = super().cells(thing, pen)
        if "city" in thing and pen.does("quarter", 0.12):
            cells["city"] = self.rng.choice(self.towns)["city"]
        if "latitude" in self.columns and pen.does("no address", 0.25):
            cells |= dict.fromkeys(("street", "address", "road", "number", "postcode"), "")
        return cells


class Brands(Companies):
    """Bare names of companies, among which another one is often a letter or a word away."""

    def plan(self) -> None:
        super().plan()
        self.plan_homes(0, street=False)
        self.columns, self.located, self.numbers = ["name"], False, ()

    def new(self) -> Thing:
        return super().new() | ({"own": self.words.brands.draw(self.rng), "trade": ""} if self.chance(0.5) else {})

    def sibling(self, thing: Thing) -> Thing:
        own, other = thing["own"], self.words.brands.draw(self.rng)
        near = [*self.words.brands.near(own)[:4], own[: len(own) * 2 // 3] + other[-3:].lower()]
        return thing | {"own": self.rng.choice(near)} if self.chance(0.6) and " " not in own else super().sibling(thing)
