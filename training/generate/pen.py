"""How one source writes things down: its conventions and its mistakes."""

import random
import re
import string
import unicodedata
from collections.abc import Sequence
from typing import TypeVar

from anyascii import anyascii

Option = TypeVar("Option")


def pairs(text: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in text.split())


SHORT = pairs(
    "Street:St Avenue:Ave Road:Rd Drive:Dr Lane:Ln Court:Ct Boulevard:Blvd Place:Pl Circle:Cir Terrace:Ter "
    "Parkway:Pkwy Highway:Hwy Square:Sq Trail:Trl North:N South:S East:E West:W Northeast:NE Southwest:SW "
    "Apartment:Apt Suite:Ste Floor:Fl Saint:St Mount:Mt Fort:Ft Company:Co Corporation:Corp Incorporated:Inc "
    "Limited:Ltd International:Intl National:Natl University:Univ Institute:Inst Department:Dept Association:Assn "
    "Center:Ctr Hospital:Hosp Services:Svcs Manufacturing:Mfg Management:Mgmt Brothers:Bros Group:Grp and:& "
    "Technology:Tech Laboratories:Labs Volume:Vol Number:No Part:Pt Edition:Ed Journal:J Proceedings:Proc "
    "Conference:Conf First:1st Second:2nd Third:3rd Fourth:4th Fifth:5th Black:Blk White:Wht Professional:Pro "
    "Straße:Str Platz:Pl boulevard:bd avenue:av chemin:ch impasse:imp place:pl cours:crs Calle:C Avenida:Avda "
    "Plaza:Pza Paseo:Pº Viale:V.le Piazza:P.zza Corso:C.so Rua:R Travessa:Tv ulica:ul aleja:al náměstí:nám "
    "Caddesi:Cad Sokak:Sk utca:u"
)
STOP_WORDS = {"the", "of", "and", "for", "in", "on", "de", "a", "with"}
PLACEHOLDERS = ["N/A", "n/a", "unknown", "UNKNOWN", "-", "none", "NULL", "?", "0", "not given", "TBD", "xxx"]
_KEYS = ["qwertyuiop", "asdfghjkl", "zxcvbnm", "йцукенгшщзх", "фывапролджэ", "ячсмитьбю", "1234567890"]
_NEAR = {key: row[max(at - 1, 0) : at] + row[at + 1 : at + 2] for row in _KEYS for at, key in enumerate(row)}
_SOUNDS = pairs("ph:f ck:k c:k s:z y:i ie:ei ee:ea ou:o ll:l tt:t nn:n ss:s th:t v:w er:ar on:en ey:y x:ks о:а е:и")
_RESPELLINGS = pairs(
    "ph:f ph:v ck:k c:k s:z y:i ie:y ee:i oo:u ou:u ll:l tt:t nn:n ss:s mm:m rr:r th:t v:w kh:h ch:kh sh:ch x:ks q:k "
    "ei:ai ah:a u:o a:e ij:y dt:t ff:v j:y ts:tz"
)
_SCANS = pairs("m:rn l:1 o:0 e:c h:b i:l d:cl u:v s:5 g:q")
_SWAPS = [[*table.items(), *((b, a) for a, b in table.items())] for table in (_SOUNDS, _SOUNDS, _SCANS)]
# Short words and numerals stay whole: with one other character they mean something else.
_WORD = re.compile(r"(?<!\w)(?![IVX]+\b)(?:[^\W\d]{4,}|[\u3040-\u9fff]{3})(?!\w)")
_WORD_OR_NUMBER = re.compile(r"\w{3,}|\d+")


class Pen:
    """Each source has habits of its own, drawn when first asked for. `dirt` scales every mistake; 1 is typical."""

    def __init__(self, rng: random.Random, dirt: float, like: "Pen | None" = None) -> None:
        self.rng, self.dirt, self._like = rng, dirt, like
        self.latin = False
        """Whether it writes other scripts in Latin letters."""
        self._rates: dict[str, float] = {}
        self._choices: dict[str, int] = {}

    def does(self, habit: str, rate: float) -> bool:
        if not self.dirt:
            return False
        if habit not in self._rates:
            self._rates[habit] = self.dirt * self.rng.lognormvariate(0, 0.6) * (self.rng.random() < 0.85)
        return self.rng.random() < min(rate * self._rates[habit], 0.75)

    def prefers(self, habit: str, options: Sequence[Option]) -> Option:
        """The source's convention, with lapses. It tends to be that of the source that it is `like`."""
        if habit not in self._choices:
            copied = self._like and self.rng.random() < 0.6
            choice = self._like.prefers(habit, options) if self._like and copied else self.rng.choice(options)
            self._choices[habit] = options.index(choice)
        return self.rng.choice(options) if self.does(habit, 0.15) else options[self._choices[habit]]

    def shorten(self, text: str) -> str:
        """Use the customary abbreviations, if this source does."""
        mark = self.prefers("abbreviations", (None, None, None, "", "."))
        if self.does("abbreviate", 0.15):
            mark = "" if mark is None else None
        if mark is None:
            return text
        return " ".join(SHORT[w] + mark * SHORT[w].isalpha() if w in SHORT else w for w in text.split())

    def reword(self, text: str) -> str:
        """The liberties that people take with a name of several words."""
        words, rng = text.split(), self.rng
        if not self.dirt or len(words) < 2:
            return text
        if self.does("stop words", 0.1):
            words = [word for word in words if word.lower() not in STOP_WORDS] or words
        elif self.does("article", 0.04):
            words = [*words[1:-1], words[-1] + ",", "The"] if words[0] == "The" else ["The", *words]
        at = rng.randrange(len(words))
        if len(words[at]) > 6 and words[at].isalpha() and self.does("truncate word", 0.08):
            vowelless = words[at][0] + re.sub("[aeiou]", "", words[at][1:])
            words[at] = rng.choice([words[at][: rng.randint(3, 5)] + rng.choice(("", "."))] * 3 + [vowelless])
        elif len(words[at]) > 3 and words[at].isalpha() and self.does("plural", 0.03):
            words[at] = words[at][:-1] if words[at].endswith("s") else words[at] + rng.choice(("s", "'s"))
        if self.does("word order", 0.05):
            words = words[at:] + words[:at]
        return " ".join(words)

    def typo(self, text: str, numbers: bool) -> str:
        rng = self.rng
        spots = [at for word in (_WORD_OR_NUMBER if numbers else _WORD).finditer(text) for at in range(*word.span())]
        if not spots:
            return text
        digits = [at for at in spots if text[at].isdigit()]
        at = rng.choice(digits if digits and rng.random() < 0.25 else spots)
        old, before, after = text[at], text[:at], text[at + 1 :]
        if not old.isdigit() and rng.random() < 0.25:
            fitting = [(a, b) for a, b in rng.choice(_SWAPS) if text.startswith(a, at)]
            if fitting:
                a, b = rng.choice(fitting)
                return before + b + text[at + len(a) :]
        alphabet = string.digits if old.isdigit() else string.ascii_lowercase if old.isascii() else text.lower()
        new = rng.choice(_NEAR.get(old.lower(), alphabet) if rng.random() < 0.5 else alphabet)
        slips = [new + after, after, rng.choice((old + new, old + old.lower())) + after, after[:1] + old + after[1:]]
        return before + rng.choice(slips)

    def slip(self, text: str) -> str:
        at, letter = self.rng.randrange(len(text) - 1), self.rng.choice(string.ascii_lowercase)
        old = text[at : at + 2]
        return text[:at] + self.rng.choice((old[::-1], old[1], letter + old, letter + old[1])) + text[at + 2 :]

    def respell(self, text: str) -> str:
        """Write one sound as someone else might."""
        swaps = [swap for a, b in _RESPELLINGS.items() for swap in ((a, b), (b, a))]
        fitting = [(found.start(), a, b) for a, b in swaps for found in re.finditer(f"(?<=\\w){a}", text)]
        # One letter for another is seldom meant as the same sound.
        weights = [len(a + b) ** 3 / (1 + (len(b) > len(a)) * 6) for _, a, b in fitting]
        if not fitting:
            return text
        ((at, a, b),) = self.rng.choices(fitting, weights)
        return text[:at] + b + text[at + len(a) :]

    def scan(self, text: str) -> str:
        misread = {"o": "0", "O": "0", "l": "1", "I": "1", "m": "rn", "S": "5", "B": "8"}
        return "".join(misread[letter] if letter in misread and self.rng.random() < 0.35 else letter for letter in text)

    def romanise(self, text: str) -> str:
        """As someone who can read the script writes it in Latin letters, with the vowels that it leaves out."""
        words = []
        for word in text.split():
            latin = anyascii(word).replace("'", "").replace("`", "a")
            if "\u0590" <= word[0] <= "\u097f":
                latin = re.sub("(?<=[^aeiou])[vw](?![aeiou])", lambda _: self.rng.choice("ou"), latin).replace("y", "i")
                gaps = r"(?<=[^aeiou])(?=[^aeiouh])"
                latin = re.sub(gaps, lambda _: self.rng.choice(("a", "a", "e", "i", "")), latin)
            elif "\u4e00" <= word[0] <= "\ud7af" and len(word) <= 4 and self.rng.random() < 0.8:
                latin = f"{anyascii(word[0])} {anyascii(word[1:]).capitalize()}"
            words.append(self.respell(latin) if self.rng.random() < 0.25 and not word.isascii() else latin)
        return " ".join(words).title()

    def smudge(self, column: str, text: str, numbers: bool) -> str:
        """Type a cell. Digits go wrong only with `numbers`."""
        rng = self.rng
        if self.dirt and text:
            rate = 0.2
            while self.does(f"typo in {column}", rate):
                text, rate = self.typo(text, numbers), rate / 2.5
            if self.does("respell", 0.03):
                text = self.respell(text)
            if self.prefers("scanned", (False,) * 24 + (True,)) and not re.search(r"\d", text):
                text = self.scan(text)
            if self.does("join", 0.04) and (gaps := [gap.start() for gap in re.finditer(r"(?<=\D) (?=\D)", text)]):
                at = rng.choice(gaps)
                text = rng.choice(
                    [text[:at] + glue + text[at + 1 :] for glue in ("", "", "-")] + ["".join(text.split())]
                )
            elif self.does("split", 0.025) and (word := _WORD.search(text, rng.randrange(len(text) or 1))):
                at = rng.randrange(word.start() + 1, word.end())
                text = f"{text[:at]} {text[at:]}"
            if self.does("punctuation", 0.1):
                text = re.sub(r"[.,'()-]", rng.choice(("", " ")), text)
            if len(text) > 12 and self.does("cut off", 0.015):
                cut = rng.randint(len(text) * 3 // 4, len(text) - 1)
                text = text[:cut] if numbers or not re.search(r"\d", text[cut:]) else text
            if not text.isascii() and self.does("accents", 0.3):
                text = text.translate(str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"} if rng.random() < 0.5 else {}))
                text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
        if self.latin and not text.isascii():
            text = self.romanise(text)
        case = self.prefers("case", ("", "", "", "", "upper", "lower"))
        return " ".join((text.upper() if case == "upper" else text.lower() if case else text).split())
