"""The keys under which rows and words are filed. Indexing and searching both make them here."""

import math

from likewise_engine.knowledge.traits import FILLER, NUMERIC
from likewise_engine.runtime.arrays import Bytes, Floats, Hash, Hashes, Record, Smalls
from likewise_engine.runtime.intrinsics import BASE, INVERSE_BASE, ONE, ZERO, extend, mix, u64
from likewise_engine.runtime.jit import inner
from likewise_engine.text.tokenise import joined

KEY_WORDS = 7
"""A row is filed under every pair among so many of its most telling words. Pairs have short lists; words do not."""

SHORTEST_CORRECTED, LONGEST_CORRECTED = 3, 24
MOST_GRAMS = 64
LONGEST_PREFIX = 5
_NEAR, _GRAM, _PREFIX = u64(0x51ED270B7A5C9E13), u64(0x2545F4914F6CDD1D), u64(0x6A09E667F3BCC909)
_SOUND, _SENSE = u64(0x3C6EF372FE94F82B), u64(0xA54FF53A5F1D36F1)
ANY_FOREIGN = u64(0x510E527FADE682D1)
"""Under this key stand a few of the words in other scripts than Latin, if there are any."""


@inner
def top_weight(forms: int) -> float:
    """The weight of a word that one row has. The added rows keep a tiny table from calling a repeated word common."""
    return math.log(forms + 8)


@inner
def word_weight(top: float, rows: int, traits: int, size: int) -> float:
    weight = max(top - math.log(max(rows, 1)), 0.05)
    if traits & FILLER:
        return min(weight, 0.3 * top)
    return min(weight, 0.6 * top) if size == 1 and not traits & NUMERIC else weight


@inner
def salience(row: Record, column: int, word: int) -> float:
    """A word's weight, lowered in a long cell so that a description does not drown a name."""
    words = row.first[column + 1] - row.first[column]
    return float(row.weight[word] * (1.0 if words <= 10 else math.sqrt(10 / words)))


@inner
def pick_words(row: Record, columns: int, most: int, words: Smalls, worths: Floats) -> int:
    """List the most salient distinct words, best first."""
    count = 0
    for column in range(columns):
        for word in range(row.first[column], row.first[column + 1]):
            worth, at = salience(row, column, word), 0
            if count == most and worth <= worths[count - 1]:
                continue
            while at < count and row.hash[words[at]] != row.hash[word]:
                at += 1
            if at < count and worth <= worths[at]:
                continue
            if at == count:
                at, count = min(count, most - 1), min(count + 1, most)
            while at and worths[at - 1] < worth - 1e-5:
                words[at], worths[at] = words[at - 1], worths[at - 1]
                at -= 1
            words[at], worths[at] = word, worth
    return count


@inner
def worth_pairing(row: Record, words: Smalls, count: int) -> int:
    """How many of the picked words to pair. Where others are enough, pairs with Street or Ltd only take up room."""
    while count > 5 and row.traits[words[count - 1]] & FILLER:
        count -= 1
    return count


@inner
def pair_key(left: Hash, right: Hash) -> Hash:
    return mix(left) + mix(right)


@inner
def value_key(text: Hash, column: int) -> Hash:
    """The key of a whole cell, from the hash of its words written as one."""
    return mix(text) + u64(column + 1)


@inner
def cell_key(row: Record, column: int) -> Hash:
    return value_key(joined(row, row.first[column], row.first[column + 1]), column)


@inner
def prefix_key(text: Hash) -> Hash:
    """The key of the words that start with some letters, from the hash of those."""
    return text ^ _PREFIX


@inner
def sound_key(skeleton: int, foreign: bool) -> Hash:
    return mix(u64(2 * skeleton + foreign)) ^ _SOUND


@inner
def spoken_key(sounds: Bytes, size: int, column: int) -> Hash:
    """The key of a whole cell in another script, by its sounds. Chinese has no words that a Latin one could find."""
    text = _SOUND
    for at in range(size):
        text = extend(text, sounds[at])
    return value_key(text, column)


@inner
def sense_key(meaning: int) -> Hash:
    return mix(u64(meaning)) ^ _SENSE


@inner
def near_keys(chars: Smalls, start: int, end: int, text: Hash, keys: Hashes) -> int:
    """The word, and the word less each of its letters. Two words that are one slip apart share one of these."""
    keys[0] = text ^ _NEAR
    if not SHORTEST_CORRECTED <= end - start <= LONGEST_CORRECTED:
        return 1
    count, tail, power = 1, ZERO, ONE
    for at in range(end - 1, start - 1, -1):
        letter = extend(ZERO, chars[at])
        text = (text - letter) * INVERSE_BASE
        if at == start or chars[at] != chars[at - 1]:
            keys[count] = (text * power + tail) ^ _NEAR
            count += 1
        tail += letter * power
        power *= BASE
    return count


@inner
def gram_keys(chars: Smalls, start: int, end: int, keys: Hashes) -> int:
    """Each three letters in a row, the word's edges counting as letters."""
    count = min(end - start, MOST_GRAMS)
    for at in range(start, start + count):
        before, after = chars[at - 1] if at > start else 0, chars[at + 1] if at + 1 < end else 0
        keys[at - start] = extend(extend(extend(_GRAM, before), chars[at]), after)
    return count
