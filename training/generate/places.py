"""Addresses, and places with their regions."""

import re

from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import Pen
from training.generate.values import phone_digits, write_phone
from training.generate.words import zipf

_TYPES = zipf(["Street", "Drive", "Avenue", "Road", "Lane", "Court", "Way", "Place", "Circle", "Boulevard"], 1)
_COMPASS = ["North", "South", "East", "West", "Northeast", "Southwest"]
_STREETS = {
    "de": ("{0}{1} {2}", "straße weg straße platz gasse allee", "Whg. |OG ", "Postfach"),
    "nl": ("{0}{1} {2}", "straat laan weg plein singel", "bus |app. ", "Postbus"),
    "sv": ("{0}{1} {2}", "gatan vägen stigen torget", "lgh ", "Box"),
    "da": ("{0}{1} {2}", "vej gade stræde", "sal ", "Postboks"),
    "fi": ("{0}{1} {2}", "katu tie polku kuja", "as. ", "PL"),
    "fr": ("{2} {1} {0}", "rue rue avenue boulevard chemin place impasse cours", "Appt |Appartement |Bât. ", "BP"),
    "es": ("{1} {0}, {2}", "Calle Calle Avenida Plaza Paseo", "Piso |Puerta ", "Apartado"),
    "it": ("{1} {0} {2}", "Via Via Viale Piazza Corso", "int. |interno ", "Casella Postale"),
    "pt": ("{1} {0}, {2}", "Rua Rua Avenida Travessa", "Apto |ap. ", "Caixa Postal"),
    "pl": ("{1} {0} {2}", "ulica ulica aleja plac", "m. |lok. |/", "Skrytka pocztowa"),
    "cs": ("{0} {1} {2}", "ulice náměstí třída", "byt ", "P.O. Box"),
    "tr": ("{0} {1} No: {2}", "Caddesi Sokak", "Daire |D: ", "PK"),
    "hu": ("{0} {1} {2}", "utca út tér", "ajtó ", "Pf."),
}
"""By language: the order of a street's name, type and number; the types; the words for a flat; and for a box."""
_ORDINALS = (
    "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth Eleventh Twelfth Thirteenth Fourteenth Fifteenth "
    "Sixteenth Seventeenth Eighteenth Nineteenth Twentieth Twenty-First Twenty-Second Twenty-Third Twenty-Fourth"
)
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
        self.suffixes, self.boxes, self.numbered = (rng.choice((0, 0, 0.05, 0.3)) for _ in range(3))
        self.style = _STREETS.get(words.locale[:2])
        self.street_types = (
            _TYPES if words.locale.startswith("en") else zipf(self.style[1].split() if self.style else [""], 1)
        )
        count = max(rng.choice((2, 8, 60, 2000, 20_000)), self.rows // 50)
        towns = [(words.towns.draw(rng), words.regions.draw(rng)) for _ in range(min(count, self.rows * 20))]
        self.towns = [
            {
                "city": city,
                "region": region,
                "postcode": stem + self.code(shape[-2:]),
                "_area": str(rng.randint(200, 999)),
            }
            for city, region in towns
            for stem in [self.code(shape[:-2])] * rng.choice((1, 1, 4))
        ]

    def home(self) -> Thing:
        rng, english = self.rng, self.words.locale.startswith("en")
        home = rng.choice(self.towns) | {
            "number": str(int(10 ** rng.uniform(0.2, 4.3 if self.words.locale == "en_US" else 2.4))),
            "road": self.words.streets.draw(rng),
            "type": self.street_types.draw(rng),
            "compass": rng.choice(_COMPASS) if english and self.chance(self.compass) else "",
            "unit": self.code(rng.choice(("9", "99", "9A", "999"))) if self.chance(self.units) else "",
        }
        if english and self.chance(self.numbered):
            home["road"] = str(rng.randint(1, rng.choice((24, 120))))
        if self.chance(self.suffixes):
            home["number"] += self.suffix()
        if self.chance(self.boxes / 2) and (english or self.style):
            home |= {"road": "", "type": "", "compass": "", "unit": ""}
        return {name: value for name, value in home.items() if name in self.shown or name == "_area"}

    def suffix(self) -> str:
        return self.rng.choice((" bis", " ter", "B") if self.words.locale == "fr_FR" else "aabbcd")

    def phone(self, home: Thing) -> str:
        return home["_area"] + self.digits(phone_digits(self.words.locale) - 3)

    def road_name(self, road: str, pen: Pen) -> str:
        if not road.isdigit():
            return road
        number, names = int(road), _ORDINALS.split()
        ending = "th" if number // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        way = pen.prefers("ordinal", ("digits", "digits", "digits", "words", "bare"))
        return names[number - 1] if way == "words" and number <= len(names) else road + ending * (way != "bare")

    def next_door(self, thing: Thing) -> Thing:
        if "road" not in thing:
            return thing
        options = [{"number": self.nearby(thing["number"])}] * 5 + [{"road": self.words.streets.draw(self.rng)}] * 2
        options += [{"type": self.street_types.draw(self.rng)}] * 2 * bool(thing["type"])
        options += [{"number": re.sub(r"\D", "", thing["number"]) + self.suffix()}] * (1 + 3 * bool(self.suffixes))
        if thing["road"].isdigit() and thing["number"].isdigit():
            options += [{"road": thing["number"], "number": thing["road"]}, {"road": self.nearby(thing["road"])}] * 3
        options += [{"compass": self.rng.choice(_COMPASS)}] * 3 * bool(thing["compass"])
        options += [{"unit": self.nearby(thing["unit"])}] * 3 * bool(thing["unit"])
        options += [{name: value for name, value in self.rng.choice(self.towns).items() if name in thing}]
        return thing | self.rng.choice(options)

    def home_cells(self, thing: Thing, pen: Pen) -> Cells:
        cells = dict(thing)
        if "road" in thing:
            name = self.road_name(thing["road"], pen)
            kind = "" if pen.does("no street type", 0.04) else thing["type"]
            compass = "" if pen.does("no compass point", 0.04) else thing["compass"]
            road = pen.shorten(
                pen.prefers("compass", ("{0} {1} {2}",) * 3 + ("{1} {2} {0}",)).format(compass, name, kind)
            )
            unit = thing["unit"] if not pen.does("no unit", 0.1) else ""
            flats = self.style[2].split("|") if self.style else ("Apt ", "Apartment ", "#", "Unit ", "Suite ", "Flat ")
            unit = unit and pen.prefers("unit", flats) + unit
            number = re.sub(r"(?<=\d) ?(?=[^\d ])", pen.prefers("suffix", ("", "", " ", "-")), thing["number"])
            first = (self.words.locale[:2] in ("en", "fr")) != pen.does("number's place", 0.03)
            street = " ".join([number, road, unit] if first else [road, number, unit]).strip()
            if self.style and name:
                shape = self.style[0]
                if shape.startswith("{0}{1}"):
                    kind = re.sub("^stra(ße|at)$", pen.prefers("street", ("\\g<0>", "\\g<0>", "str.")), kind)
                    shape = shape.replace("}{", "} {") if pen.does("parted street", 0.1) else shape
                road, street = (pen.shorten(shape.format(name, kind, each)).strip(", ") for each in ("", number))
                street = f"{street} {unit}"
            elif not name:
                box = (
                    self.style[3]
                    if self.style
                    else pen.prefers("box", ("PO Box", "P.O. Box", "Post Office Box", "Box", "POB"))
                )
                road, street = box, f"{box} {number}"
            if pen.does("landmark", 0.04):
                street += self.rng.choice((" near ", " at ", ", corner of ")) + self.words.streets.draw(self.rng)
            cells |= {"street": street, "road": road if "unit" in self.columns else f"{road} {unit}", "unit": unit}
            tail = [thing.get(name, "") for name in ("city", "postcode") if not pen.does(f"no {name}", 0.1)]
            cells["address"] = ", ".join([street, *tail])
            if "street" in self.columns and pen.dirt and pen.prefers("one line", (False,) * 9 + (True,)):
                # A system with one address line, whose rows were put under another's columns.
                return cells | self.phone_cells(thing, pen) | {"street": cells["address"], "city": "", "postcode": ""}
        if "postcode" in thing and pen.does("long postcode", 0.03):
            cells["postcode"] += "-" + self.digits(4)
        if "city" in thing and pen.does("district", 0.03):
            cells["city"] = self.rng.choice((f"{thing['city']} City", f"{self.rng.choice(_COMPASS)} {thing['city']}"))
        return cells | self.phone_cells(thing, pen)

    def phone_cells(self, thing: Thing, pen: Pen) -> Cells:
        return {"phone": write_phone(thing["phone"], self.words.locale, pen)} if "phone" in thing else {}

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
        if (near := self.words.places.near(thing["place"])) and self.chance(0.4):
            return thing | {"place": self.rng.choice(near)}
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
