"""Tables of one value with a format. Its spelling is free, and one other character makes it another value."""

from datetime import date, timedelta

from anyascii import anyascii

from training.generate.kind import Cells, Kind, Thing
from training.generate.pen import Pen
from training.generate.values import domain, phone_digits, write_amount, write_date, write_email, write_phone, write_url
from training.generate.words import zipf


class Identifiers(Kind):
    def plan(self) -> None:
        rng = self.rng
        self.sort = rng.choice(("phone", "phone", "email", "email", "email", "site", "site", "date", "amount"))
        self.columns = [self.sort]
        self.domains = zipf([self.site() for _ in range(rng.choice((1, 5, 200)))], 1)
        self.exchanges = zipf([str(rng.randint(20_000, 99_999)) for _ in range(rng.choice((1, 5, 500)))], 1)

    def site(self) -> str:
        words = self.words
        name = self.rng.choice((words.brands, words.surnames)).draw(
            self.rng
        ) + f" {words.plain.draw(self.rng)}" * self.chance(0.3)
        return domain(anyascii(name), words.locale, self.rng)

    def mailbox(self, last: str = "") -> str:
        rng, words = self.rng, self.words
        first, last = anyascii(words.women.draw(rng)), last or anyascii(words.surnames.draw(rng))
        boxes = (
            f"{first}.{last}",
            f"{first[0]}.{last}",
            first[0] + last,
            f"{first}.{last}{self.digits(2)}",
            "info",
            "sales",
        )
        return rng.choice(boxes).lower().replace(" ", "")

    def new(self) -> Thing:
        rng = self.rng
        value = {
            "phone": lambda: self.exchanges.draw(rng) + self.digits(phone_digits(self.words.locale) - 5),
            "email": lambda: f"{self.mailbox()}@{self.domains.draw(rng)}",
            "site": lambda: (
                self.site() if self.chance(0.8) else f"{self.domains.draw(rng)}/{self.site().split('.')[0]}"
            ),
            "date": lambda: (date(1990, 1, 1) + timedelta(rng.randrange(13_000))).isoformat(),
            "amount": lambda: f"{10 ** rng.uniform(0, 4):.2f}",
        }[self.sort]()
        return {"value": value}

    def sibling(self, thing: Thing) -> Thing:
        rng, value = self.rng, thing["value"]
        if self.sort == "date":
            return {"value": (date.fromisoformat(value) + timedelta(rng.choice((-1, 1, 10, 31, 365)))).isoformat()}
        if self.sort == "amount":
            return {"value": f"{float(value) * rng.choice((1, 1, 1.01, 10)) + rng.choice((0, 0.01, 0.1, 1)):.2f}"}
        if self.sort == "phone":
            return {"value": value[:-3] + self.nearby(value[-3:])[-3:].zfill(3)}
        letter = self.code("A").lower()
        if self.sort == "email":
            box, site = value.split("@")
            numbered = box[:-2] + self.nearby(box[-2:]) if box[-1].isdigit() else box + self.digits(1)
            relative = self.mailbox(box.rpartition(".")[2])
            return {
                "value": rng.choice(
                    (f"{letter}{box[1:]}@{site}", f"{numbered}@{site}", f"{box}@{self.site()}", f"{relative}@{site}")
                )
            }
        name, _, rest = value.partition(".")
        at = rng.randrange(len(name))
        page = f"{value.partition('/')[0]}/{value.partition('/')[2].partition('-')[0]}-{self.site().split('.')[0]}"
        return {
            "value": page
            if "/" in value
            else rng.choice((f"{name[:at]}{letter}{name[at + 1 :]}.{rest}", f"{name}.{self.site().partition('.')[2]}"))
        }

    def cells(self, thing: Thing, pen: Pen) -> Cells:
        value, locale = thing["value"], self.words.locale
        text = {
            "phone": lambda: write_phone(value, locale, pen),
            "email": lambda: write_email(value, pen),
            "site": lambda: write_url(value, pen),
            "date": lambda: write_date(date.fromisoformat(value), locale, pen),
            "amount": lambda: write_amount(float(value), locale, pen),
        }[self.sort]()
        return {self.sort: text}

    def write(self, thing: Thing, pen: Pen) -> list[str]:
        text = self.cells(thing, pen)[self.sort]
        return [pen.typo(text, numbers=False) if self.sort in ("email", "site") and pen.does("typo", 0.04) else text]
