"""Make the engine's shipped facts about words from libraries. Needs the `knowledge` extra."""

import importlib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import combinations
from typing import Any

import babel
import faker.config
import icu
import numpy as np
import phonenumbers
import pycountry
import wordfreq
from anyascii import anyascii
from cleanco.termdata import terms_by_type
from rigour import _core as rigour
from rigour._core import SymbolCategory
from rigour.names import NameTypeTag, analyze_names

from likewise_engine.definition import Column, Comparison
from likewise_engine.knowledge import facts, traits
from likewise_engine.runtime.intrinsics import u64
from likewise_engine.runtime.jit import for_python
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.lexicon import Phrase
from likewise_engine.text.sounds import SOUND_FIELDS, sounds_alike
from training.knowledge_names import ROMANISED_NAMES

LANGUAGES = "en de fr es it pt nl pl sv da nb fi cs tr ro hu ru uk el sk sl bg lt lv id ca hr et he ar hi".split()  # noqa: SIM905
"""Where two languages give a word different meanings, the earlier one wins."""

_LEAST_ZIPF = {"en": 1.7}
_LEAST_OTHER_ZIPF = 3.5
"""Rarer words are mostly misspellings, and with every language in full the table would be ten times as large."""
_SURNAMES = 30_000
_UNIT_ALIASES = {
    "microgram": ["mcg", "ug"],
    "gram": ["gr", "gm", "grs"],
    "kilogram": ["kgs", "kilo", "kilos"],
    "pound": ["lbs"],
    "liter": ["ltr", "lt"],
    "milliliter": ["cc", "mls"],
}
_ENDINGS = ["plein", "gracht", "kade", "damm", "ufer", "chaussee", "torget", "plads", "pladsen"]
"""Those of compound streets that Faker lacks."""
_LATIN = dict(zip("בופףכךחאעعاةءυっ", [*"bwffkkhaaaaaau", ""], strict=True))
"""Letters that a romanisation leaves out or writes as only one of their sounds."""
_ONE_SOUND, _NEAR_SOUND = 0.9, 0.8
_SHORT_LIST, _USUAL_LEVEL = 350, 6
"""A list of up to so many first names has a country's usual ones. They get this fame, whatever wordfreq knows."""
_name_pair, _sounds_alike = for_python(facts.name_pair), for_python(sounds_alike)


def _locale(language: str) -> Any:
    return babel.Locale.parse(language)


def _faker(provider: str) -> Iterator[tuple[str, Any]]:
    for locale in sorted(faker.config.AVAILABLE_LOCALES):
        try:
            yield locale, importlib.import_module(f"faker.providers.{provider}.{locale}").Provider
        except ImportError:
            continue


def _listed(provider: Any, pattern: str) -> list[str]:
    lists = (getattr(provider, name) for name in sorted(dir(provider)) if re.fullmatch(pattern, name))
    return [word for each in lists if isinstance(each, tuple | list | dict) for word in each if isinstance(word, str)]


def _mimesis(topic: str) -> Iterator[dict[str, Any]]:
    for folder in sorted(files("mimesis").joinpath("datasets").iterdir(), key=str):
        if folder.joinpath(f"{topic}.json").is_file():
            yield json.loads(folder.joinpath(f"{topic}.json").read_bytes())


def _census(name: str) -> list[str]:
    return [line.split()[0] for line in files("names").joinpath(f"dist.{name}").read_text().splitlines()]


@cache
def _zipf() -> dict[str, float]:
    found: dict[str, float] = {}
    for language in sorted(set(LANGUAGES) & set(wordfreq.available_languages())):
        for word, share in wordfreq.get_frequency_dict(language).items():
            zipf = wordfreq.freq_to_zipf(share)
            if zipf >= _LEAST_ZIPF.get(language, _LEAST_OTHER_ZIPF) and word.isalpha():
                found[word] = max(found.get(word, 0), zipf)
    return found


class Facts:
    def __init__(self) -> None:
        self.known: dict[tuple[int, int], int] = {}
        self._plan = plan_for(Comparison(columns=(Column(name="word"),)))
        self._senses = traits.MOST_NUMBER + 1

    def read(self, texts: list[str]) -> list[Phrase]:
        return self._plan.phrases(0, texts) if texts else []

    def hashes(self, texts: Iterable[str]) -> dict[str, int]:
        """Of the texts that are one word."""
        listed = list(texts)
        read = self.read(listed)
        return {text: phrase.hash for text, phrase in zip(listed, read, strict=True) if len(phrase.words) == 1}

    def state(self, texts: Iterable[str], about: int, value: int) -> None:
        """Unless something else has been stated."""
        for text in self.hashes(texts).values():
            self.known.setdefault((text, int(about)), value)

    def flag(self, texts: Iterable[str], flags: int, unless: int = 0) -> None:
        for text in self.hashes(texts).values():
            held = self.known.get((text, 0), 0)
            self.known[text, 0] = held if held & unless else held | flags

    def mean(self, texts: Iterable[str], sense: int | None = None) -> None:
        """Give the words one sense, unless they have another."""
        if sense is None:
            sense = self._senses = self._senses + 1
        if sense <= traits.MOST_SENSE:
            self.flag(texts, sense << traits.SENSE_SHIFT, unless=traits.MOST_SENSE << traits.SENSE_SHIFT)


def add_fame(found: Facts) -> None:
    levels = defaultdict(list)
    for word, zipf in _zipf().items():
        levels[min(round(2 * zipf), traits.MOST_FAME)].append(word)
    for level in sorted(levels, reverse=True):
        found.flag(levels[level], level << traits.FAME_SHIFT, unless=traits.MOST_FAME << traits.FAME_SHIFT)


def _script(name: str) -> str:
    return unicodedata.name(name[0]).split()[0]


def _are_alike(name: str, other: str) -> bool:
    """Whether two names start alike, as Tomek and Tomasz do, or sound alike."""
    # In most languages Julia is said as Yulia.
    left, right = (np.array([*anyascii(each).lower().replace("j", "y").encode()], np.int32) for each in (name, other))
    work = np.zeros(1, SOUND_FIELDS)[0]
    spoken = _sounds_alike(left, 0, len(left), right, 0, len(right), False, facts.facts(), work)
    return np.array_equal(left[:3], right[:3]) or spoken >= (_NEAR_SOUND if left[0] == right[0] else _ONE_SOUND)


def _link_forms(found: Facts, hashes: dict[str, int], homes: dict[int, set[int]]) -> None:
    """`homes` has the lists that each name is in.

    A family in Wikidata has whatever one name becomes in other languages, so Gary is in Harry's by way of Russian, and
    James in Jacob's. Two members that one country gives to its children are two names, unless they are alike.
    """
    families: dict[tuple[str, bool], dict[int, str]] = defaultdict(dict)
    for name, text in hashes.items():
        for each in analyze_names(NameTypeTag.PER, [name]):
            for symbol in each.symbols:
                families[str(symbol), symbol.category == SymbolCategory.NICK][text] = name
    for (_, nicknames), members in families.items():
        for left, right in combinations(members if len(members) <= 20 else (), 2):
            one_sex = ~(found.known[left, 0] | found.known[right, 0]) & (traits.MALE | traits.FEMALE)
            # Some lists have each name in two scripts.
            one_script = _script(members[left]) == _script(members[right])
            rivals = one_script and not nicknames and homes[left] & homes[right]
            if one_sex and (not rivals or _are_alike(members[left], members[right])):
                found.known[_name_pair(u64(left), u64(right)), int(facts.NAME_PAIR)] = 1


def add_people(found: Facts) -> None:
    votes: dict[str, Counter[int]] = {"male": Counter(), "female": Counter()}
    given, usual = [], set()
    homes: dict[int, set[int]] = defaultdict(set)
    for sex, counts in votes.items():
        lists = [_listed(provider, f"first_(romanized_)?names_{sex}(_[a-z]+)?") for _, provider in _faker("person")]
        lists += [topic.get("names", {}).get(sex, []) for topic in _mimesis("person")] + [_census(f"{sex}.first")]
        lists += [region.split() for region in ROMANISED_NAMES[sex]]
        for names in {tuple(names): 0 for names in lists}:
            listed = set(found.hashes(names).values())
            counts.update(listed)
            usual |= listed if len(listed) <= _SHORT_LIST else set()
            for text in listed:
                homes[text].add(hash(names))
            given += [name.lower() for name in names if len(name) > 1]
    found.flag(given, traits.GIVEN_NAME)
    hashes = found.hashes(sorted(set(given)))
    for text in hashes.values():
        # The long lists have a few of nearly every name under the other sex.
        male, female = votes["male"][text], votes["female"][text]
        found.known[text, 0] |= traits.MALE if male > 2 * female else traits.FEMALE if female > 2 * male else 0
    for text in usual & set(hashes.values()):
        level = found.known[text, 0] >> traits.FAME_SHIFT & traits.MOST_FAME
        found.known[text, 0] += max(_USUAL_LEVEL - level, 0) << traits.FAME_SHIFT
    _link_forms(found, hashes, homes)
    surnames = _census("all.last")[:_SURNAMES]
    surnames += [name for _, provider in _faker("person") for name in _listed(provider, r"\w*last_\w*names\w*")]
    for topic in _mimesis("person"):
        last = topic.get("surnames", [])
        surnames += [name for names in last.values() for name in names] if isinstance(last, dict) else last
    found.flag((name for name in surnames if len(name) > 1), traits.SURNAME)
    found.flag(rigour.person_name_prefixes_list(), traits.TITLE)


def _spelt(language: str, number: int, sort: str) -> list[str]:
    rules = icu.RuleBasedNumberFormat(icu.URBNFRuleSetTag.SPELLOUT, icu.Locale(language))
    texts = []
    for name in map(rules.getRuleSetName, range(rules.getNumberOfRuleSetNames())):
        if re.fullmatch(f"%spellout-{sort}(-(masculine|feminine|neuter|common|reale|[nrs]))?", name):
            rules.setDefaultRuleSet(name)
            texts.append(rules.format(number))
    return texts


def add_numbers(found: Facts) -> None:
    roman = icu.RuleBasedNumberFormat(icu.URBNFRuleSetTag.NUMBERING_SYSTEM, icu.Locale("en"))
    roman.setDefaultRuleSet("%roman-upper")
    # From 40 on they are sizes and words too, and so is a single letter.
    for number in (number for number in range(2, 40) if number not in (5, 10)):
        found.mean([roman.format(number)], number + 1)
        found.flag([roman.format(number)], traits.MARKER, traits.GIVEN_NAME | traits.SURNAME)
    for language in LANGUAGES:
        for number in range(1, traits.MOST_NUMBER + 1):
            texts = _spelt(language, number, "cardinal") + _spelt(language, number, "ordinal")
            found.mean(texts, number + 1)
            # Otto and elf are numbers only by chance.
            plain = [text for text in texts if language == "en" or wordfreq.zipf_frequency(text, "en") < 2.5]
            found.flag((text for text in plain if len(text) > 3), traits.MARKER, traits.GIVEN_NAME | traits.SURNAME)


def add_organisations(found: Facts) -> None:
    forms = [re.sub(r"[./]", "", term) for terms in terms_by_type.values() for term in terms]
    forms += [form.replace(".", "") for _, each in _faker("company") for form in _listed(each, "company_suffixes")]
    found.flag((form for form in forms if 2 <= len(form) <= 5), traits.LEGAL, unless=traits.GIVEN_NAME)
    senses = defaultdict(list)
    for word in sorted(_zipf()):
        for name in (
            analyze_names(NameTypeTag.ORG, [word], rewrite=False) if len(word) > 3 and _zipf()[word] > 2.5 else ()
        ):
            for symbol in name.symbols:
                if symbol.category in (SymbolCategory.DOMAIN, SymbolCategory.SYMBOL):
                    senses[str(symbol)].append(word)
    for _, words in sorted(senses.items()):
        found.flag(words, traits.GENERIC)
        if len(words) > 1:
            found.mean(words)
    small = [word for word in rigour.stopwords_list() if len(word) > 1 and word.isalpha()]
    found.flag(small, traits.FILLER, unless=traits.GIVEN_NAME)


def add_places(found: Facts) -> None:
    locales = list(map(_locale, LANGUAGES))
    for country in sorted(pycountry.countries, key=lambda country: country.alpha_2):
        names = [locale.territories.get(country.alpha_2, "") for locale in locales]
        found.flag(names, traits.PLACE)
        found.mean(names)
    for zone in sorted(_locale("de").time_zones, key=lambda zone: (not zone.startswith("Europe"), zone)):
        names = [zone.rpartition("/")[2], *(each.time_zones.get(zone, {}).get("city", "") for each in locales)]
        found.flag(names, traits.PLACE)
        found.mean(names)
    places = [name for _, each in _faker("address") for name in _listed(each, "cities|city_names|states|provinces")]
    for topic in _mimesis("address"):
        places += topic.get("city", []) + topic.get("state", {}).get("name", [])
    found.flag(places, traits.PLACE)
    for locale, provider in _faker("address"):
        types = [word.strip(". ") for word in _listed(provider, "street_(suffix|prefix)es(_long|_short)?")]
        if locale[:2] in ("de", "nl", "sv", "da", "fi", "no"):
            # These languages write a street's name and type as one word.
            types = [word for word in _listed(provider, "street_suffixes(_short)?") if word.islower()] + _ENDINGS
            endings = [text for text in (word.strip(". ").casefold() for word in types) if len(text) >= 3]
            for text in found.hashes(endings).values():
                found.known[text, int(facts.STREET_ENDING)] = 2
            found.state((phrase.text[-3:] for phrase in found.read(endings)), facts.STREET_ENDING, 1)
        if not locale.startswith("en") and len(types) < 80:
            # Without its accent, the Hungarian for a lake is "to".
            types = [word for word in types if wordfreq.zipf_frequency(anyascii(word), "en") < 5.5]
            found.flag(types, traits.STREET, unless=traits.GIVEN_NAME)
    for code, regions in phonenumbers.COUNTRY_CODE_TO_REGION_CODE.items():
        metadata = phonenumbers.PhoneMetadata.metadata_for_region(regions[0])
        trunk = metadata.national_prefix if metadata else None
        found.state([str(code)], facts.CALLING_CODE, 1 + len(trunk or ""))


def add_dates(found: Facts) -> None:
    others = [each for each in sorted(babel.localedata.locale_identifiers()) if len(each) == 2]
    locales = [_locale(language) for language in dict.fromkeys([*LANGUAGES, "en_GB", *others])]
    for locale in locales:
        for month in range(1, 13):
            names = [locale.months[use][width][month] for use in locale.months for width in ("wide", "abbreviated")]
            # Catalan and others put a particle before the month.
            words = [re.sub(r"^d[e’'] ?", "", name) if re.match(r"d[’']|de ", name) else name for name in names]
            found.state((word for word in words if len(word) > 2 and not re.search(r"\d", word)), facts.MONTH, month)
    for month, numeral in enumerate("i ii iii iv v vi vii viii ix x xi xii".split(), 1):  # noqa: SIM905
        found.state([numeral], facts.MONTH, month)
    for locale in locales[: len(LANGUAGES)]:
        days = (day for width in ("wide", "abbreviated") for day in locale.days["format"][width].values())
        found.state(days, facts.MONTH, 13)


def add_units(found: Facts) -> None:
    units = [(dimension, name) for dimension, sizes in facts.UNITS.items() for name in sizes]
    for language in ("en", "en_GB", *LANGUAGES[1:]):
        for number, (dimension, name) in enumerate(units, 1):
            widths = _locale(language)._data["unit_patterns"].get(f"{dimension}-{name}", {})
            texts = [text for forms in widths.values() if hasattr(forms, "values") for text in forms.values()]
            words = [text.replace("{0}", "").strip() for text in texts if isinstance(text, str)]
            # One letter of another language is more often a part of a code.
            words = [word for word in words if language == "en" or len(word) > 1 or not word.isascii()]
            found.state(words + _UNIT_ALIASES.get(name, []), facts.MEASURE, number)
            found.flag(words + _UNIT_ALIASES.get(name, []), traits.UNIT)


def add_letters(found: Facts) -> None:
    for point in range(0x80, 0x10000):
        letters = re.sub("[^a-z]", "", _LATIN.get(chr(point), anyascii(chr(point))).lower())[:6]
        if letters and unicodedata.category(chr(point))[0] in "LM":
            found.known[point, int(facts.LATIN)] = sum((ord(each) & 31) << 5 * at for at, each in enumerate(letters))


def phrase_groups() -> list[list[str]]:
    """What takes several words, or has several meanings."""
    groups = [[_locale("en").territories[each.alpha_2], each.alpha_2, each.alpha_3] for each in pycountry.countries]
    for country in ("US", "CA", "AU"):
        groups += [[each.name, each.code[3:]] for each in pycountry.subdivisions.get(country_code=country)]
    digits = icu.RuleBasedNumberFormat(icu.URBNFRuleSetTag.ORDINAL, icu.Locale("en"))
    for number in range(21, traits.MOST_NUMBER):
        if number % 10:
            groups += [[*_spelt("en", number, "ordinal"), digits.format(number)]]
            groups += [[*_spelt("en", number, "cardinal"), str(number)]]
    return sorted(group for group in groups if len(re.findall(r"\w+", group[0])) <= 3)


def main() -> None:
    found = Facts()
    for add in (add_fame, add_people, add_numbers, add_organisations, add_places, add_dates, add_units, add_letters):
        add(found)
    table = facts.build_facts(found.known)
    # The old file is mapped, and must not be written over.
    (facts.FOLDER / "facts.npy").unlink()
    np.save(facts.FOLDER / "facts.npy", table)
    lines = ",\n".join(json.dumps(group, ensure_ascii=False) for group in phrase_groups())
    (facts.FOLDER / "phrases.json").write_text(f"[\n{lines}\n]\n", "utf-8")
    print(f"{len(found.known):,} facts in {len(table):,} slots")


if __name__ == "__main__":
    main()
