"""Companies, and names built from a pattern: institutions, events, offices."""

import re

from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import STOP_WORDS, Pen
from training.generate.places import Addresses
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
        self.located = "road" in self.shown or "phone" in self.columns
        self.numbers = tuple(self.columns[1:]) if len(self.columns) > 2 else ()
        self.forms = zipf(_FORMS[self.words.locale[:2]].split("|"), 1)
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
            thing["phone"] = thing["_area"] + self.digits(7)
        if "tags" in self.columns:
            thing["_tags"] = " ".join(self.words.surnames.draw(rng) for _ in range(8))
        return thing | {"_sector": self.trades.draw(rng)}

    def sibling(self, thing: Thing) -> Thing:
        other, draw = self.new(), self.rng.random()
        if draw < 0.25 and len(self.columns) > 1:  # one of a chain
            return other | {name: thing[name] for name in ("own", "trade", "_form", "_sector")}
        if draw < 0.45 and self.located:  # in the same building
            return other | {name: thing[name] for name in thing if name in self.shown}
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
            thing = thing | {"phone": thing["phone"][: rng.choice((3, 6))] + self.digits(7)}
            thing["phone"] = thing["phone"][:10]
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
        return self.home_cells(thing, pen) | {"name": name, "sector": sector, "tags": "; ".join(tags)}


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
