"""The normaliser against a twin that works on whole strings."""

import random
import re
import unicodedata
from typing import get_args

import pytest

from likewise_engine.definition import Column, Comparison, Ignorable, Kind
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.kinds import Reading

ALL = get_args(Ignorable)
PIECES = [
    *"abZ19 \t-./,'&éÉñßİжЖΣςǅ한글がガカｶﾞＡ１ﬁ㍿漢字😀\0\u00a0\u00ad",
    *["e\u0301", "o\u0302\u0323", "o\u0323\u0302", "a\u0301\u0302\u0323\u0327", "\u1112\u1161\u11ab", "か\u3099", "कि"],
]


def normalised(texts, ignore=ALL, delimiters=None):
    plan = plan_for(Comparison(columns=[Column(name="a", ignore=ignore)], delimiters=delimiters))
    return plan.texts(Table.from_rows([{"a": text} for text in texts]), 0)


def twin(text, ignore, delimiters):
    form = "NFKD" if "width" in ignore else "NFD"
    text = unicodedata.normalize(form, text.strip())
    if "case" in ignore:
        text = unicodedata.normalize(form, text.casefold())
    if "accents" in ignore:
        text = re.sub("[\u0300-\u036f]", "", text)
    if "kana" in ignore:
        text = re.sub("[ァ-ヶ]", lambda found: chr(ord(found[0]) - 0x60), text)
    text, symbols = text.replace("\u00ad", ""), "[-./,'&+😀㍿]"
    if delimiters is not None:
        words = text.split(delimiters)
        if "symbols" in ignore:
            words = [re.sub(rf"{symbols}|[\s\0]", "", word) for word in words]
        return unicodedata.normalize("NFD", " ".join(filter(None, words)))
    if "symbols" in ignore:
        text = re.sub(symbols, " ", text.replace("'", ""))
    return unicodedata.normalize("NFD", " ".join(text.replace("\0", " ").split()))


@pytest.mark.parametrize("delimiters", [None, "/"])
@pytest.mark.parametrize("counted", [None, *ALL])
def test_texts_are_normalised_as_by_the_twin(counted, delimiters):
    rng, ignore = random.Random(1), tuple(kind for kind in ALL if kind != counted)
    texts = ["".join(rng.choices(PIECES, k=rng.randrange(12))) for _ in range(1500)]
    texts = [text for text in texts if not re.search(r"(^|[\s\0])['\xad]*(-[\d.]|\.\d)", text)]
    assert normalised(texts, ignore, delimiters) == [twin(text, ignore, delimiters) for text in texts]


@pytest.mark.parametrize(
    ("kind", "left", "right"),
    [
        ("case", "STRASSE", "straße"),
        ("accents", "Łódź", "Lodz"),
        ("accents", "שָׁלוֹם", "שלום"),
        ("width", "ＡＢＣ１", "ABC1"),
        ("width", "ｶﾞｽ", "ガス"),
        ("width", "1½ in", "1 1/2 in"),
        ("kana", "ヤマダ", "やまだ"),
        ("symbols", "O'Neil-Day", "ONeil Day"),
    ],
)
def test_a_difference_counts_once_it_is_left_out_of_ignore(kind, left, right):
    assert len(set(normalised([left, right]))) == 1
    assert len(set(normalised([left, right], tuple(other for other in ALL if other != kind)))) == 2


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("かす", "がす"),
        ("कम", "काम"),
        ("한", "할"),
        ("1.5 l", "15 l"),
        ("1½", "11/2"),
        ("10² m", "102 m"),
        ("a b", "b a"),
    ],
)
def test_texts_that_differ_are_not_wholly_similar(left, right):
    assert compare(Table.from_rows([{"a": left, "b": right}]), "auto")[0] < 1


def test_a_sign_is_a_part_of_its_value():
    texts = ["C++", "C# 7", "A+, O-", "salt+pepper", "Apt#4", "+44 20", "a + b", "-5", "1-5"]
    assert normalised(texts) == ["c++", "c# 7", "a+ o", "salt pepper", "apt 4", "44 20", "a b", "-5", "1 5"]


@pytest.mark.parametrize("kind", get_args(Kind))
def test_a_value_is_read_alike_whatever_was_read_before(kind):
    """An index reads each row twice, and sizes its arrays by the first reading."""
    rng = random.Random(4)
    pieces = ["0", "0", "07936", "521076", "12", "1984", "a", "www", "com", "mar", "weg", *"....-/ @+,:"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(4000)]
    plan = plan_for(Comparison(columns=[Column(name="a")]), (Reading(kind),))
    forth, back = (plan.texts(Table.from_rows([{"a": text} for text in each]), 0) for each in (texts, texts[::-1]))
    assert forth == back[::-1]
