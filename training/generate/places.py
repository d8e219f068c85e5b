"""Addresses, and places with their regions."""

from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import Pen
from training.generate.words import zipf

_TYPES = zipf(["Street", "Drive", "Avenue", "Road", "Lane", "Court", "Way", "Place", "Circle", "Boulevard"], 1)
_COMPASS = ["North", "South", "East", "West", "Northeast", "Southwest"]
_PHONES = ["{}-{}-{}", "({}) {}-{}", "{}{}{}", "{}/{}-{}", "+1 {} {} {}", "{}.{}.{}"]
_PREFIXES = ["North", "South", "East", "West", "New", "Old", "Upper", "Lower", "Saint", "Mount", "Fort", "Port"]


class Addresses(Kind):
    """Also lends homes and telephones to people and companies."""

    def plan(self) -> None:
        self.plan_homes(self.rng.choice((0.3, 0.9)), street=True)
        self.numbers = ("postcode",) if "city" in self.columns else ()

    def plan_homes(self, detail: float, street: bool) -> None:
        rng, words = self.rng, self.words
        lines = rng.choice([["street"]] * 5 + [["number", "road"], ["number", "road", "unit"], ["address"]]) * street
        self.columns = lines + self.some(city=detail, postcode=detail * 0.8, region=detail * 0.4) * (
            lines != ["address"]
        )
        shown = {"number", "road", "type", "compass", "unit"} if street else set()
        self.shown = shown | {"city", "postcode"} if lines == ["address"] else shown | set(self.columns)
        self.compass, self.units = rng.choice((0, 0.1, 0.6)), rng.choice((0, 0, 0.1, 0.4))
        shape = "AA9 9AA" if words.locale == "en_GB" else rng.choice(("99999", "99999", "9999"))
        count = max(rng.choice((2, 8, 60, 2000, 20_000)), self.rows // 50)
        towns = [(words.towns.draw(rng), words.regions.draw(rng)) for _ in range(min(count, self.rows * 20))]
        self.towns = [
            {"city": city, "region": region, "postcode": stem + self.code(shape[-2:]), "_area": self.digits(3)}
            for city, region in towns
            for stem in [self.code(shape[:-2])] * rng.choice((1, 1, 4))
        ]

    def home(self) -> Thing:
        rng, english = self.rng, self.words.locale.startswith("en")
        home = rng.choice(self.towns) | {
            "number": str(int(10 ** rng.uniform(0.2, 4.3 if self.words.locale == "en_US" else 2.4))),
            "road": self.words.streets.draw(rng),
            "type": _TYPES.draw(rng) if english else "",
            "compass": rng.choice(_COMPASS) if english and self.chance(self.compass) else "",
            "unit": self.code(rng.choice(("9", "99", "9A", "999"))) if self.chance(self.units) else "",
        }
        return {name: value for name, value in home.items() if name in self.shown or name == "_area"}

    def next_door(self, thing: Thing) -> Thing:
        if "road" not in thing:
            return thing
        options = [{"number": self.nearby(thing["number"])}] * 5 + [{"road": self.words.streets.draw(self.rng)}] * 2
        options += [{"type": _TYPES.draw(self.rng)}] * bool(thing["type"])
        options += [{"compass": self.rng.choice(_COMPASS)}] * 3 * bool(thing["compass"])
        options += [{"unit": self.nearby(thing["unit"])}] * 3 * bool(thing["unit"])
        options += [{name: value for name, value in self.rng.choice(self.towns).items() if name in thing}]
        return thing | self.rng.choice(options)

    def home_cells(self, thing: Thing, pen: Pen) -> Cells:
        cells = dict(thing)
        if "road" in thing:
            kind = "" if pen.does("no street type", 0.04) else thing["type"]
            compass = "" if pen.does("no compass point", 0.04) else thing["compass"]
            road = pen.shorten(
                pen.prefers("compass", ("{0} {1} {2}",) * 3 + ("{1} {2} {0}",)).format(compass, thing["road"], kind)
            )
            unit = thing["unit"] if not pen.does("no unit", 0.1) else ""
            unit = unit and pen.prefers("unit", ("Apt ", "Apartment ", "#", "Unit ", "Suite ")) + unit
            first = (self.words.locale[:2] in ("en", "fr")) != pen.does("number's place", 0.03)
            street = " ".join([thing["number"], road, unit] if first else [road, thing["number"], unit]).strip()
            if pen.does("landmark", 0.04):
                street += self.rng.choice((" near ", " at ", ", corner of ")) + self.words.streets.draw(self.rng)
            cells |= {"street": street, "road": road if "unit" in self.columns else f"{road} {unit}", "unit": unit}
            tail = [thing.get(name, "") for name in ("city", "postcode") if not pen.does(f"no {name}", 0.1)]
            cells["address"] = ", ".join([street, *tail])
        if "postcode" in thing and pen.does("long postcode", 0.03):
            cells["postcode"] += "-" + self.digits(4)
        if "city" in thing and pen.does("district", 0.03):
            cells["city"] = self.rng.choice((f"{thing['city']} City", f"{self.rng.choice(_COMPASS)} {thing['city']}"))
        if phone := thing.get("phone"):
            shape = "{1}-{2}" if pen.does("no area code", 0.04) else pen.prefers("phone", _PHONES)
            cells["phone"] = shape.format(phone[:3], phone[3:6], phone[6:])
        return cells

    def new(self) -> Thing:
        return self.home()

    def sibling(self, thing: Thing) -> Thing:
        return self.next_door(thing)

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        return self.home_cells(thing, pen)


class Places(Kind):
    def plan(self) -> None:
        self.columns = ["place", *self.some(region=0.7, country=0.3)]
        self.inline = len(self.columns) == 1 and self.chance(0.5)
        self.countries = zipf([self.words.brands.draw(self.rng) for _ in range(self.rng.choice((2, 40)))], 1)

    def new(self) -> Thing:
        prefix = self.rng.choice(_PREFIXES) if self.words.space and self.chance(0.1) else ""
        region = "region" if self.inline or "region" in self.columns else "_region"
        place = {"prefix": prefix, "place": self.words.places.draw(self.rng)}
        return place | {region: self.words.regions.draw(self.rng), "_country": self.countries.draw(self.rng)}

    def sibling(self, thing: Thing) -> Thing:
        other = self.new()
        ending = thing["place"][: len(thing["place"]) * 2 // 3] + other["place"][-4:]
        namesake = other | {"place": thing["place"], "prefix": thing["prefix"]}
        return self.rng.choice((namesake, thing | {"prefix": self.rng.choice(_PREFIXES)}, thing | {"place": ending}))

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        place, region = pen.shorten(f"{thing['prefix']} {thing['place']}"), thing.get("region", "")
        if pen.does("kind of place", 0.06):
            place = self.rng.choice(("City of {}", "{} Township", "{} (town)", "{} Municipality")).format(place)
        if pen.does("region code", 0.08):
            region = "".join(word[0] for word in region.split()) if " " in region else region[:3]
        if self.inline and not pen.does("no region", 0.2):
            place = pen.prefers("region", ("{}, {}", "{} ({})", "{} {}")).format(place, region)
        return {"place": place, "region": region, "country": thing["_country"]}
