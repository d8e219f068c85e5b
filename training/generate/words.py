"""The words that tables are made of, and how often each is used."""

import csv
import gzip
import random
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path

from faker import Faker

LOCALES = {"en_US": 44, "en_GB": 10, "de_DE": 8, "fr_FR": 6, "es_ES": 5, "it_IT": 3, "pt_BR": 3, "nl_NL": 3, "pl_PL": 2}
LOCALES |= {"sv_SE": 2, "da_DK": 1, "fi_FI": 1, "cs_CZ": 1, "tr_TR": 1, "hu_HU": 1}
OTHER_SCRIPTS = {
    "ru_RU": 3,
    "uk_UA": 1,
    "el_GR": 1,
    "he_IL": 1,
    "ar_SA": 1,
    "hi_IN": 1,
    "ko_KR": 1,
    "zh_CN": 6,
    "ja_JP": 2,
}
LOCALES |= OTHER_SCRIPTS
_ONSETS = [*"bcdfghjklmnprstvwzlmnrst", "br", "ch", "cl", "dr", "gr", "ph", "sh", "st", "th", "tr", ""]
_VOWELS = [*"aaaeeeiiioouy", "ai", "ea", "ia", "ou"]
_CODAS = [*"lnnrrsmtxk", "nd", "rt", "ll", *[""] * 16]


class Pool:
    """Words with weights."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.words = list(weights)
        self._bounds = list(accumulate(weights.values()))
        shares = list(weights.values())
        self._commonest = sorted(range(len(shares)), key=lambda at: -shares[at])[: max(len(shares) // 12, 2500)]

    def draw(self, rng: random.Random) -> str:
        return self.words[bisect(self._bounds, rng.random() * self._bounds[-1], hi=len(self.words) - 1)]

    def near(self, word: str) -> list[str]:
        """The other words that are a slip or two from this one, the commonest first."""
        found = {at for key in _deletions(word.lower()) for at in self._by_deletion.get(key, ())}
        return [self.words[at] for at in sorted(found) if self.words[at].lower() != word.lower()]

    @cached_property
    def _by_deletion(self) -> dict[str, list[int]]:
        filed: dict[str, list[int]] = {}
        for at in self._commonest:
            for key in _deletions(self.words[at].lower()):
                filed.setdefault(key, []).append(at)
        return filed


def _deletions(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}


def zipf(words: Iterable[str], head: float = 3) -> Pool:
    """The earlier a word, the commoner. About `head` words share the top."""
    return Pool({word: 1 / (rank + head) for rank, word in enumerate(dict.fromkeys(words))})


def invent(rng: random.Random) -> str:
    parts = [rng.choice(_ONSETS) + rng.choice(_VOWELS) + rng.choice(_CODAS) for _ in range(rng.choice((2, 2, 2, 3)))]
    return "".join(parts).title()


@dataclass
class Language:
    locale: str
    space: str
    women: Pool
    men: Pool
    surnames: Pool
    streets: Pool
    towns: Pool
    places: Pool
    regions: Pool
    jobs: Pool
    plain: Pool
    """Everyday words."""
    trades: Pool
    """The words that many names of companies share."""
    brands: Pool
    """The words that tell them apart."""


@cache
def language(locale: str, lists: Path | None) -> Language:
    """The same for every seed, as a real language is. `lists` holds frequencies for US English."""
    fake, rng = Faker(locale), random.Random(locale)
    fake.seed_instance(0)
    space = "" if locale in ("zh_CN", "ja_JP") else " "
    latin = locale not in OTHER_SCRIPTS

    def pool(source: Callable[[], str], invented: int = 0, head: float = 8) -> Pool:
        words = [word for word, _ in Counter(source() for _ in range(1500)).most_common()]
        # Faker's lists are short. The start of one word and the end of another make a long tail in the same script.
        halves = zip(rng.choices(words, k=invented), rng.choices(words, k=invented), strict=True)
        return zipf(words + [a[: len(a) // 2 + 1] + b[len(b) // 2 :] for a, b in halves], head)

    surnames, towns = pool(fake.last_name, 20_000 if space else 300), pool(fake.city, 5000)
    plain = pool(lambda: fake.word().title(), 4000, 20)
    coined = [invent(rng) if latin else plain.draw(rng)[:4] + plain.draw(rng)[-3:].lower() for _ in range(30_000)]
    english = locale.startswith("en")
    found = Language(
        locale=locale,
        space=space,
        women=pool(fake.first_name_female, 500),
        men=pool(fake.first_name_male, 500),
        surnames=surnames,
        streets=pool(fake.last_name if latin else getattr(fake, "town", fake.street_name), 3000),
        towns=towns,
        places=zipf(towns.words + coined[:10_000], 500),
        regions=pool(getattr(fake, "administrative_unit", fake.city)),
        jobs=pool(fake.job, head=1),
        plain=plain,
        trades=pool(lambda: rng.choice(fake.bs().split()).title()) if english else zipf(plain.words[:300]),
        brands=zipf(coined, 2000),
    )
    if lists and english:
        _use_lists(found, lists)
    return found


def _use_lists(found: Language, lists: Path) -> None:
    def read(name: str) -> list[dict[str, str]]:
        with gzip.open(lists / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def weighted(rows: Iterable[dict[str, str]], column: str = "name", power: float = 1) -> Pool:
        weights: dict[str, float] = {}
        for row in rows:
            weights[row[column]] = weights.get(row[column], 0) + float(row["weight"] or 0) ** power
        return Pool(weights)

    given = read("first_names")
    found.women, found.men = (weighted(row for row in given if row["sex"] == sex) for sex in "FM")
    found.surnames, found.streets = weighted(read("surnames")), weighted(read("street_names"))
    found.towns, found.places = weighted(read("us_zip_cities"), "city"), weighted(read("world_places"), power=0.4)
    names = [row["name"].title().split() for row in read("companies_sec") + read("companies_ieee")]
    found.brands = Pool(Counter(name[0] for name in names if name[0].isalpha()))
    later = Counter(word for name in names for word in name[1:-1] if word.isalpha() and len(word) > 4)
    found.trades = Pool({word: count for word, count in later.items() if count > 3})
    found.plain = zipf(found.plain.words[:700] + [word for word, _ in later.most_common()], 20)
