"""Products, publications, and short codes and words."""

import re

from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import STOP_WORDS, Pen, pairs
from training.generate.values import write_amount
from training.generate.words import invent, zipf

_MODELS = ["AA-999", "AAA9999", "A99", "AA99AA999", "AAA-A999A", "9999", "999999-999", "AA9999A/A", "A9-99"]
_FIGURES = ["9", "99", "999", "9.9", "99.9", "9.9AA", "99AA", "999A", "9999x999", "9-AAAA", "99:9", "AA9"]
_COLOURS = ["Black", "White", "Silver", "Red", "Blue", "Grey", "Green"]
_EDITIONS = ["Professional", "Standard", "Deluxe", "Home", "Upgrade", "Mini", "Max", "Plus", "Lite"]
_PARTS = ["{}", "{}", "Volume {}", "Part {}", "Book {}", "Number {}", "Season {}", "Edition {}", "Section {}"]
_ROMAN = pairs("1:I 2:II 3:III 4:IV 5:V 6:VI 7:VII 8:VIII 9:IX")


class Products(Kind):
    """Two shops describe one product in their own words; the model code, where there is one, settles it."""

    def plan(self) -> None:
        rng, words = self.rng, self.words
        self.columns = ["name", *self.some(description=0.5, brand=0.3, model=0.15, price=0.45)]
        self.brands = zipf([words.brands.draw(rng) for _ in range(rng.choice((5, 40, 300)) + self.rows // 300)], 2)
        self.terms = zipf([words.plain.draw(rng) for _ in range(rng.choice((150, 2000)))], 8)
        self.types = zipf([self.phrase(rng.randint(1, 3)) for _ in range(rng.choice((6, 50, 400)))])
        self.coded, self.loose = rng.choice((0, 0.5, 0.95, 1, 1)), rng.choice((0, 0.3, 1, 1, 2))
        self.figures = zipf([self.code(rng.choice(_FIGURES)) for _ in range(400)], 4)
        self.shapes, self.unit = rng.sample(_MODELS, 4), rng.choice(("GB", "mm", "W", "ml", "in", "Pack"))

    def phrase(self, length: int) -> str:
        return " ".join(self.terms.draw(self.rng) for _ in range(length))

    def new(self) -> Thing:
        rng = self.rng
        model = self.code(rng.choice(self.shapes)) if self.chance(self.coded) else ""
        return {
            "brand": self.brands.draw(rng),
            "line": self.phrase(rng.randint(0, 1) if model else rng.randint(1, 3)),
            "model": model,
            "type": self.types.draw(rng),
            "size": str(rng.choice((2, 4, 8, 12, 16, 24, 32, 50, 250, 500))) * self.chance(0.4),
            "variant": rng.choice(_COLOURS if model else _EDITIONS) * self.chance(0.5),
            "_features": self.phrase(30 if "description" in self.columns else 4),
            "_figures": " ".join(self.figures.draw(rng) for _ in range(8)),
            "_price": f"{10 ** rng.uniform(0.7, 3.2):.2f}",
        }

    def sibling(self, thing: Thing) -> Thing:
        other = self.new()
        changed = self.some(size=0.4, variant=0.4, line=0.25, type=0.15, _features=0.3, _price=0.7)
        # Leaving out a size or a colour is a way of wording, so a sibling has another one or the same.
        sibling = thing | {name: other[name] for name in changed if thing[name] and other[name]}
        if model := thing["model"]:
            suffixed = model + self.code(self.rng.choice(("A", "AA", "-A")))
            shape = re.sub(r"\d", "9", model[2:])
            sibling["model"] = self.rng.choice(
                [self.nearby(model)] * 3 + [suffixed, model[:2] + self.code(re.sub("[A-Z]", "A", shape))]
            )
        return sibling

    def fragment(self, thing: Thing) -> str:
        return self.rng.choice((thing["type"], thing["brand"]))

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        rng, model, features = self.rng, thing["model"], thing["_features"].split()
        model = pen.prefers(
            "model", (model, model, re.sub(r"\W", "", model), re.sub(r"(?<=[A-Z])-?(?=\d)", " ", model))
        )
        size = thing["size"] and thing["size"] + pen.prefers("unit", ("", " ", "-")) + self.unit
        parts = {name: thing[name] for name in ("brand", "line", "type", "variant")} | {"model": model, "size": size}
        for name, rate in {"brand": 0.08, "model": 0.1, "size": 0.15, "variant": 0.2, "type": 0.1}.items():
            if pen.does(f"no {name}", rate * (self.loose + 0.1)):
                parts[name] = ""
        # Where the code says which product it is, each shop words the rest as it likes.
        if parts["model"] and pen.does("own words", 0.25 * self.loose):
            parts |= {
                "line": self.phrase(rng.randint(0, 3)),
                "type": self.phrase(rng.randint(1, 2)) + " " + parts["type"].rpartition(" ")[2],
            }
        parts["type"] = " ".join(
            self.phrase(1) if pen.does("synonym", 0.2 * self.loose) else w for w in parts["type"].split()
        )
        parts["more"] = " ".join(rng.sample(features[:4], rng.randint(0, 3))) if self.chance(self.loose * 0.7) else ""
        for _ in range(rng.randint(1, 2) if self.chance(self.loose * 0.4) else 0):
            parts["more"] += " " + rng.choice(thing["_figures"].split())
        if pen.does("stock number", 0.1 * self.loose):
            parts["more"] += " " + self.digits(rng.randint(5, 8))
        order = pen.prefers("order", (
            "{brand} {line} {model} {size} {type} {more} {variant}",
            "{brand} {line} {size} {variant} {more} {type} - {model}",
            "{brand} {model} {line} {type} {variant} {size} {more}",
            "{line} {type} {more} {size} {variant} {brand} {model}",
            "{brand} {model} {line} {size} {type} {more} {variant} - {bare}",
        ))  # fmt: skip
        name = pen.shorten(order.format(**parts, bare=re.sub(r"\W", "", parts["model"])).strip(" -"))
        length = rng.randint(1, pen.prefers("length", (4, 12, 30)))
        told = [
            self.phrase(1) if self.chance(0.5 * self.loose) else word
            for word in rng.sample(features, min(length, len(features)))
        ]
        told += rng.sample(thing["_figures"].split(), min(length // 2, pen.prefers("figures", (0, 3, 8))))
        rng.shuffle(told)
        told = [name] * pen.prefers("repeat name", (0, 1)) + told + [self.phrase(pen.prefers("blurb", (0, 0, 8, 70)))]
        price = float(thing["_price"]) * (rng.uniform(0.7, 1.2) if self.chance(self.loose) else 1)
        written = write_amount(price, self.words.locale, pen)
        return {"name": name, "description": " ".join(told), "brand": thing["brand"], "model": model, "price": written}


class Variants(Kind):
    """Articles that are a choice from each of a few short lists, so that no word is rare and every one counts."""

    def plan(self) -> None:
        rng = self.rng
        count = rng.randint(3, 6)
        options = max(round((self.rows * rng.choice((2, 10, 100))) ** (1 / count)), 3)
        self.lists = [[self.words.plain.draw(rng) for _ in range(options)] for _ in range(count)]
        self.lists[-1] = rng.choice((self.lists[-1], [str(2 * size + 2) for size in range(options)]))
        self.places = sorted(rng.randrange(rng.choice((1, 2, count))) for _ in range(count))
        self.columns = [f"part{place}" for place in sorted(set(self.places))]

    def new(self) -> Thing:
        return {str(at): self.rng.choice(options) for at, options in enumerate(self.lists)}

    def sibling(self, thing: Thing) -> Thing:
        changed = self.rng.choice(sorted(thing))
        return thing | {changed: self.new()[changed]}

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        cells = dict.fromkeys(self.columns, "")
        for place, word in zip(self.places, thing.values(), strict=True):
            cells[f"part{place}"] += f" {word}"
        return {column: pen.reword(text.strip()) for column, text in cells.items()}


class Titles(Kind):
    """Books, episodes and papers, as a bare title or a whole citation."""

    def plan(self) -> None:
        rng, detail = self.rng, self.rng.choice((0, 0, 0.4, 0.9))
        self.columns = [
            "title",
            *self.some(authors=detail, year=detail, venue=detail, pages=detail / 2, volume=detail / 2),
        ]
        self.cited = len(self.columns) == 1 and self.chance(0.15)
        self.series, self.part = rng.choice((0, 0.15, 0.5, 0.9)), rng.choice(_PARTS)
        self.length = rng.choice((3, 5, 9))
        self.venues = zipf(
            [f"{rng.choice(('Journal of', 'Proceedings of the', 'Conference on'))} {self.phrase(3)}" for _ in range(30)]
        )
        self.numbers = ("pages", "volume", "year") if len(self.columns) > 3 else ()

    def phrase(self, length: int) -> str:
        rng, words = self.rng, []
        for at in range(length):
            if at and self.words.locale.startswith("en") and self.chance(0.3):
                words.append(rng.choice(sorted(STOP_WORDS)))
            words.append((self.words.plain if self.chance(0.85) else self.words.brands).draw(rng))
        return self.words.space.join(words)

    def new(self) -> Thing:
        rng, page = self.rng, self.rng.randint(1, 900)
        authors = [f"{self.words.men.draw(rng)} {self.words.surnames.draw(rng)}" for _ in range(rng.randint(1, 4))]
        return {
            "title": "The " * (self.words.locale.startswith("en") and self.chance(0.2))
            + self.phrase(rng.randint(1 + self.length // 4, self.length)),
            "part": str(rng.randint(1, rng.choice((4, 9, 40)))) * self.chance(self.series),
            "_subtitle": self.phrase(rng.randint(2, 6)) if self.chance(0.15) else "",
            "_authors": "|".join(authors),
            "_year": str(rng.randint(1970, 2025)),
            "_venue": self.venues.draw(rng),
            "_pages": f"{page}-{page + rng.randint(3, 30)}",
            "_volume": str(rng.randint(1, 60)),
        }

    def sibling(self, thing: Thing) -> Thing:
        rng, words = self.rng, thing["title"].split()
        other = self.new() | {name: thing[name] for name in self.some(_authors=0.6, _venue=0.4, _year=0.2)}
        if thing["part"] and self.chance(0.8):
            return other | {
                "title": thing["title"],
                "part": self.nearby(thing["part"]),
                "_subtitle": thing["_subtitle"],
            }
        if self.columns[1:] and self.chance(0.5):  # another work of the same people
            return other | {name: thing[name] for name in self.some(_authors=0.8, _venue=0.6, _year=0.5)}
        at = rng.choice([at for at, word in enumerate(words) if word.lower() not in STOP_WORDS] or [0])
        replaced = " ".join([*words[:at], self.phrase(1), *words[at + 1 :]])
        about = f"{self.phrase(rng.randint(1, 3))} {thing['title']} {self.phrase(rng.randint(2, 4))}"
        start = " ".join([*words[: len(words) // 2], self.phrase(2)])
        sequel = {"title": thing["title"], "part": str(rng.randint(2, 4))}
        return other | rng.choice(
            [{"title": title, "part": thing["part"]} for title in (replaced, replaced, about, start)] + [sequel]
        )

    def fragment(self, thing: Thing) -> str:
        words = f"{thing['title']} {thing['_subtitle']}".split()
        at = self.rng.choice((0, self.rng.randrange(len(words))))
        return " ".join(words[at : at + self.rng.randint(1, max(len(words) * 2 // 5, 1))]) if len(words) > 3 else ""

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        words = thing["title"].split()
        if len(words) > 4 and pen.does("lost word", 0.04 * min(len(self.columns), 3)):
            del words[self.rng.randrange(len(words))]
        title = pen.reword(" ".join(words))
        if part := thing["part"]:
            title += pen.prefers("comma", (" ", " ", ", ")) + self.part.format(
                _ROMAN.get(part, part) if pen.does("roman", 0.04) else part
            )
        if thing["_subtitle"] and not pen.does("no subtitle", 0.06 * min(len(self.columns), 4)):
            title += ": " + thing["_subtitle"]
        if pen.does("remark", 0.06):
            title += (
                f" ({self.rng.choice((thing['_year'], 'novel', 'reprint', 'film', thing['_authors'].split()[-1]))})"
            )
        style = pen.prefers("authors", ("{0} {1}", "{0[0]}. {1}", "{1}, {0[0]}.", "{1} {0[0]}"))
        authors = [style.format(*author.rsplit(" ", 1)) for author in thing["_authors"].split("|")]
        cells = {name[1:]: value for name, value in thing.items() if name[0] == "_"}
        cells["authors"] = f"{authors[0]} et al." if authors[1:] and pen.does("et al", 0.1) else ", ".join(authors)
        initials = "".join(word[0] for word in cells["venue"].split() if word.istitle())
        cells["venue"] = initials if pen.does("venue's initials", 0.15) else pen.shorten(pen.reword(cells["venue"]))
        cells["pages"] = pen.prefers("pages", ("", "pp. ", "pages ")) + cells["pages"]
        if self.cited:
            title = pen.prefers(
                "citation", ("{authors} ({year}). {0}. {venue}", "{0}, {authors}, {venue}, {pages}, {year}")
            ).format(title, **cells)
        return cells | {"title": pen.shorten(title)}


class Codes(Kind):
    """Only the spelling of a code may vary: one other character makes it another code."""

    def plan(self) -> None:
        self.columns = ["code"]
        short = ["A", "AA", "A9", "AAA", "A99", "999"] * (self.rows < 500)
        self.shapes = self.rng.sample([*short, *_MODELS, "AAAA-AA", "AAA-99999"], self.rng.randint(1, 4))

    def new(self) -> Thing:
        return {"code": self.code(self.rng.choice(self.shapes))}

    def sibling(self, thing: Thing) -> Thing:
        return {"code": self.nearby(thing["code"])}

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        if not pen.does("separators", 0.3):
            return thing
        return {"code": re.sub(r"\W|(?<=[A-Z])(?=\d)", self.rng.choice(("", " ", "-")), thing["code"])}

    def write(self, thing: Thing, pen: Pen) -> list[str]:
        code = self.cells(thing, pen)["code"]
        return [code.lower() if pen.does("case", 0.2) else code]


class Terms(Kind):
    """Single words, or a family's name and a member's, as in lists of drugs and species."""

    def plan(self) -> None:
        rng, words = self.rng, self.words
        self.columns = ["term"]
        self.source = rng.choice((words.plain, words.surnames, words.brands, words.women))
        self.families = zipf([invent(rng) for _ in range(self.rows // 12 + 2)] if self.chance(0.35) else [""])

    def new(self) -> Thing:
        return {"family": self.families.draw(self.rng), "term": self.source.draw(self.rng)}

    def sibling(self, thing: Thing) -> Thing:
        if (near := self.source.near(thing["term"])) and self.chance(0.4):
            return thing | {"term": self.rng.choice(near)}
        other, half = self.source.draw(self.rng), len(thing["term"]) // 2
        return thing | {
            "term": self.rng.choice(
                (other, thing["term"][:half] + other[-4:].lower(), other[:4] + thing["term"][half:])
            )
        }

    def fragment(self, thing: Thing) -> str:
        return thing["family"]

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        family, term = thing["family"], thing["term"]
        if family and pen.does("family", 0.08):
            family = self.rng.choice((family[0] + ".", self.families.draw(self.rng)))
        for _ in range(self.rng.randint(2, 3) if len(term) > 8 and pen.does("respelling", 0.08) else 0):
            term = pen.typo(term, numbers=False)
        if len(term) > 5 and pen.does("ending", 0.06):
            term = self.rng.choice((term + "s", term[:-1] + self.rng.choice(("a", "us", "e")), term[:-2] + "."))
        if pen.does("remark", 0.04):
            term += f" ({self.words.plain.words[self.rng.randrange(5)].lower()})"
        return {"term": f"{family} {term}"}
