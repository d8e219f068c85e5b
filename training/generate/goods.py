"""Catalogues in which a quantity, a size, a suffix or a sign makes another article, and listings of few articles."""

from training.generate.items import Products
from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import Pen
from training.generate.words import zipf

_UNITS: list[dict[str, float]] = [
    {"g": 1, "kg": 1000, "lb": 453.592, "oz": 28.3495},
    {"ml": 1, "l": 1000, "cl": 10},
    {"mcg": 1, "mg": 1000, "g": 1e6},
    {"mm": 1, "cm": 10, "m": 1000, "in": 25.4},
    {"GB": 1, "TB": 1000},
    {"W": 1, "kW": 1000, "V": 7},
]
_SPELLINGS = {
    "g": "grams gr",
    "kg": "kilo kilogram",
    "l": "L litre Liter ltr",
    "lb": "lbs pounds",
    "mcg": "µg",
    "in": "inch",
}
_AMOUNTS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 10, 12, 16, 20, 25, 32, 40, 50, 64, 75, 100, 125, 200, 250, 330, 500, 750)
_SUFFIXES = [
    "Pro",
    "Max",
    "Plus",
    "Mini",
    "Ultra",
    "Lite",
    "XL",
    "XS",
    "S",
    "M",
    "L",
    "+",
    "II",
    "SE",
    "AA",
    "AAA",
    "XXL",
]
_SIGNS = ["<{}", ">{}", "${}", "€{}", "£{}", "{}%", "≤{}"]
_FORMS = {"tablets": "tabs", "capsules": "caps", "bottle": "btl", "pack": "pk", "carton": "ctn", "pieces": "pcs"}


class Goods(Kind):
    def plan(self) -> None:
        rng, words = self.rng, self.words
        self.columns = ["name", *self.some(brand=0.2)]
        self.brands = zipf([words.brands.draw(rng) for _ in range(rng.choice((1, 8, 60)) + self.rows // 40)], 2)
        self.facts = self.some(quantity=0.75, pack=0.25, suffix=0.4, sign=0.12, fit=0.15, model=0.35, form=0.3) or [
            "quantity"
        ]
        self.units, self.length = rng.sample(_UNITS, rng.choice((1, 3))), rng.choice((0, 1, 2, 2))

    def fact(self, name: str) -> str:
        rng = self.rng
        return {
            "quantity": lambda: f"{rng.choice(_AMOUNTS):g} {rng.choice(list(rng.choice(self.units)))}",
            "pack": lambda: str(rng.choice((2, 4, 6, 12, 24))),
            "suffix": lambda: " ".join(rng.sample(_SUFFIXES, rng.choice((0, 1, 1, 2)))),
            "sign": lambda: rng.choice(_SIGNS).format(rng.choice((5, 10, 20, 50))),
            "fit": lambda: f"W{rng.randint(28, 36)} L{rng.randint(28, 36)}",
            "model": lambda: self.code(rng.choice(("99", "A99", "999"))),
            "form": lambda: rng.choice(list(_FORMS)),
        }[name]()

    def new(self) -> Thing:
        line = " ".join(self.words.plain.draw(self.rng) for _ in range(self.length))
        own = self.brands.draw(self.rng) if line else self.words.brands.draw(self.rng)
        return {"brand": own, "line": line} | {name: self.fact(name) for name in self.facts if self.chance(0.9)}

    def sibling(self, thing: Thing) -> Thing:
        rng, name = self.rng, self.rng.choice([*self.facts, "brand"])
        value = thing.get(name, "")
        if name == "brand":
            start, end = self.words.brands.draw(rng), self.words.brands.draw(rng)
            options = [
                start[:3] + value.lower(),
                value[: len(value) // 2] + end[2:4] + value[len(value) // 2 :],
                start[:3] + value[2:],
            ]
            return thing | {"brand": rng.choice([*options, *self.words.brands.near(value)[:3]])}
        if not value and name != "suffix":
            return self.new()
        if name == "quantity" and self.chance(0.6):
            amount, unit = value.split()
            other = rng.choice(list(next(units for units in self.units if unit in units)))
            return thing | {name: rng.choice((f"{amount} {other}", f"{float(amount) * 10:g} {unit}"))}
        if name == "pack" and thing.get("quantity", ".").split()[0].isdigit() and self.chance(0.5):
            amount, unit = thing["quantity"].split()
            return thing | {"pack": amount, "quantity": f"{value} {unit}"}
        if name == "fit" and self.chance(0.5):
            return thing | {name: f"W{value[5:]} L{value[1:3]}"}
        if name == "sign":
            return thing | {name: rng.choice(_SIGNS).format(value.strip("<>$€£%≤"))}
        if name == "suffix" and value[-1:].isupper() and self.chance(0.5):
            return thing | {name: self.rng.choice((value + value[-1], "X" + value, value[:-1]))}
        if name == "suffix" and self.chance(0.6):
            return thing | {name: f"{value} {rng.choice(_SUFFIXES)}".strip()}
        return thing | {name: self.nearby(value) if name == "model" else self.fact(name)}

    def fragment(self, thing: Thing) -> str:
        return thing.get("quantity", "")

    def quantity(self, text: str, pen: Pen) -> str:
        amount, unit = float(text.split()[0]), text.split()[1]
        units = next(units for units in self.units if unit in units)
        other = self.rng.choice(list(units))
        converted = amount * units[unit] / units[other]
        if (
            pen.does("other unit", 0.3)
            and units[unit] % 10 in (0, 1)
            and units[other] % 10 in (0, 1)
            and 0.1 <= converted < 10_000
        ):
            amount, unit = converted, other
        if pen.does("unit's name", 0.2):
            unit = self.rng.choice(_SPELLINGS.get(unit, unit).split())
        return f"{amount:g}".replace(".", pen.prefers("mark", (".", ".", ","))) + pen.prefers("unit", ("", " ")) + unit

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        parts = dict.fromkeys(("quantity", "pack", "suffix", "sign", "fit", "model", "form"), "") | thing
        parts["quantity"] = parts["quantity"] and self.quantity(parts["quantity"], pen)
        parts["pack"] = parts["pack"] and parts["pack"] + (
            pen.prefers("times", (" x", "x")) if parts["quantity"] else " Pack"
        )
        parts["form"] = _FORMS.get(parts["form"], "") if pen.does("short form", 0.3) else parts["form"]
        glued = parts["suffix"].startswith("+") or (parts["suffix"].startswith("X") and pen.prefers("glue", (0, 1)))
        parts["model"] += " " * (not glued) + parts["suffix"]
        order = pen.prefers(
            "order",
            ("{line} {model} {fit} {sign} {pack} {quantity} {form}",) * 3
            + ("{model} {pack} {quantity} {sign} {line} {fit} {form}",),
        )
        name = order.format(**parts)
        return {"name": name if "brand" in self.columns else f"{thing['brand']} {name}", "brand": thing["brand"]}


class Listings(Products):
    """Sellers' titles: a maker and a model among selling points, extras and conditions that all articles share."""

    def plan(self) -> None:
        super().plan()
        rng = self.rng
        self.columns, self.coded = ["name"], 1
        self.shapes = rng.sample(["A999", "AA999", "99A", "AAA-A99", "A9999", "AA99", "A9", "999 AA"], 4)
        self.brands = zipf(self.brands.words[: rng.choice((4, 15))], 2)
        self.lines = {brand: [self.words.brands.draw(rng) for _ in range(3)] for brand in self.brands.words}
        self.types = zipf(self.types.words[: rng.choice((1, 3, 30))])
        self.patter = zipf([self.phrase(rng.choice((1, 1, 2, 3))) for _ in range(200)] + self.figures.words[:60], 4)
        self.tails = zipf([self.phrase(length) for length in (1, 0, 4, 3, 6)], 0.7)
        self.chatter = rng.choice((2, 4, 8))

    def new(self) -> Thing:
        thing = super().new()
        kept = {name: thing[name] for name in ("brand", "model")}
        facts = {"_line": self.rng.choice(self.lines[thing["brand"]]), "_type": thing["type"]}
        return kept | facts | {"_figures": " ".join(thing["_figures"].split()[:3]), "_stock": self.digits(10)}

    def sibling(self, thing: Thing) -> Thing:
        model = self.rng.choice([self.nearby(thing["model"])] * 4 + [f"{thing['model']} {self.rng.choice(_SUFFIXES)}"])
        model = self.new()["model"] if self.chance(0.3) else model
        return (
            thing
            | {"model": model, "_stock": self.digits(10)}
            | ({"_figures": self.new()["_figures"]} if self.chance(0.5) else {})
        )

    def fragment(self, thing: Thing) -> str:
        return thing["brand"]

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        rng = self.rng
        model = thing["model"].replace("-", rng.choice(("-", " ", "")))
        told = [figure for figure in thing["_figures"].split() if self.chance(0.5)] + [thing["_type"]] * self.chance(
            0.85
        )
        told += [self.patter.draw(rng) for _ in range(rng.randint(0, self.chatter))]
        told += [thing["_stock"] + self.digits(1)] * self.chance(0.25) + [self.tails.draw(rng)]
        before = [self.patter.draw(rng)] * self.chance(0.15) + [thing["brand"]] * self.chance(0.97)
        return {"name": " ".join([*before, thing["_line"] * self.chance(0.8), model, *told])}
