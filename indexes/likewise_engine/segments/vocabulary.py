"""Turning rows into tokens, and the vocabulary that those number."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from likewise_engine.errors import InvalidInput
from likewise_engine.runtime.arrays import Hashes, Ids, Ints, Records, Smalls, Smalls2D, ranges
from likewise_engine.runtime.intrinsics import LANES, ZERO, i64, mix, prefetch, u64
from likewise_engine.runtime.jit import inlined, kernel
from likewise_engine.runtime.parallel import in_parts, untouched
from likewise_engine.segments.forms import LOW_BITS, WORD, WORD_SHIFT, Words
from likewise_engine.tables.postings import TOO_MANY_WORDS
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.lexicon import Lexicon, add_traits, mark_placeholders
from likewise_engine.text.read_rows import Reader, read_row
from likewise_engine.text.tokenise import NO_VALUE, ROOM, Rows, two_rows

LEAST_PART, MOST_PART = 2_000, 50_000
_TOKENS_AT_ONCE = 1 << 19
_WORD, _ROW, _PLACE = range(3)


class Survey(NamedTuple):
    """Of each row."""

    contents: Hashes
    """A hash of how it reads."""
    sizes: Smalls2D
    """Each cell's words."""
    letters: Smalls


class Tokens(NamedTuple):
    """Of one row after another, with the words numbered in no order."""

    tokens: Ids
    words: int


def read_tokens(plan: Plan, reader: Reader, size: int) -> tuple[Survey, Tokens]:
    """Each part numbers its words by itself, which keeps its table in the cache, and these numbers are then mapped."""
    out = Survey(np.empty(size, np.uint64), np.empty((size, len(plan.names)), np.int32), np.empty(size, np.int32))
    lexicon, room = plan.lexicon, _TOKENS_AT_ONCE + ROOM

    def number(start: int, stop: int) -> list[tuple[Ids, pa.Array]]:
        hashes, low = untouched(np.dtype(np.uint64), room), untouched(np.dtype(np.uint32), room)
        runs: list[tuple[Ids, pa.Array]] = []
        while start < stop or not runs:
            start, count, column = _survey(reader, lexicon, start, stop, two_rows(), hashes, low, out)
            if column >= 0:
                raise plan.too_long(start, column)
            encoded = pa.array(hashes[:count]).dictionary_encode()
            runs.append((encoded.indices.to_numpy().view(np.uint32) << WORD_SHIFT | low[:count], encoded.dictionary))
        return runs

    parts, dictionaries = zip(
        *(run for runs in in_parts(number, size, LEAST_PART, MOST_PART) for run in runs), strict=True
    )
    merged = pa.concat_arrays(dictionaries).dictionary_encode()
    if len(merged.dictionary) >= 1 << 32 - WORD_SHIFT:
        raise InvalidInput(TOO_MANY_WORDS)
    numbers = np.split(merged.indices.to_numpy().astype(np.uint32), np.cumsum(list(map(len, dictionaries))))
    in_parts(lambda a, b: list(map(_renumber, parts[a:b], numbers[a:b])), len(parts), 1, len(parts))
    return out, Tokens(np.concatenate(parts), len(merged.dictionary))


def collect_words(
    plan: Plan, reader: Reader, survey: Survey, read: Tokens, firsts: Smalls, starts: Ids
) -> tuple[Ids, Records, Smalls]:
    """The tokens of the rows `firsts`, and their words and characters, as `Forms` has them."""
    tokens, bounds, lexicon = np.empty(starts[-1], np.uint32), starts[:: len(plan.names)].astype(np.int64), plan.lexicon
    ends = np.cumsum(survey.sizes.ravel(), dtype=np.int64)[len(plan.names) - 1 :: len(plan.names)]

    def gather(start: int, stop: int) -> None:
        sizes = np.diff(bounds[start : stop + 1])
        tokens[bounds[start] : bounds[stop]] = read.tokens[ranges(ends[firsts[start:stop]] - sizes, sizes)]

    in_parts(gather, len(firsts), LEAST_PART, MOST_PART)
    counts, met = np.zeros((read.words, 2), np.int32), np.empty((read.words, 3), np.int32)
    met = met[: _count_forms(bounds, firsts, tokens, counts, met)]
    words = np.zeros(len(met), WORD)

    def spell(start: int, stop: int) -> Smalls:
        rows = met[start:stop, _ROW]
        room = survey.letters[rows[np.diff(rows, prepend=-1) != 0]].sum(dtype=np.int64)
        chars = untouched(np.dtype(np.int32), int(room))
        return chars[: _spell(reader, lexicon, met[start:stop], two_rows(), words[start:stop], chars)].copy()

    chars = np.concatenate([*in_parts(spell, len(met), LEAST_PART, MOST_PART), np.zeros(LANES, np.int32)])
    if len(chars) >= 1 << 32:
        raise InvalidInput(TOO_MANY_WORDS)
    words["start"], words["rows"] = np.cumsum(words["size"], dtype=np.int64) - words["size"], counts[met[:, _WORD], 0]
    commonest = np.argsort(-words["rows"], kind="stable")
    ranks = np.empty(read.words, np.uint32)
    ranks[met[commonest, _WORD]] = np.arange(len(words), dtype=np.uint32)
    in_parts(lambda a, b: _renumber(tokens[a:b], ranks), len(tokens), 1 << 18, 1 << 22)
    return tokens, words.take(commonest), chars


@kernel
def _survey(
    reader: Reader, lexicon: Lexicon, start: int, stop: int, rows: Rows, hashes: Hashes, low: Ids, out: Survey
) -> tuple[int, int, int]:
    """Also write each word's hash and the low bits of its token, until the rows or the room end.

    Gives the next row, the number of words, and the column in which that row is too long, or -1.
    """
    row, columns, count = rows[0], len(reader.columns), 0
    for number in range(start, stop):
        if count > _TOKENS_AT_ONCE:
            return number, count, -1
        column = read_row(reader, number, row)
        if column >= 0:
            return number, count, column
        mark_placeholders(lexicon.entries, row, columns)
        content = ZERO
        for column in range(columns):
            first, state = row.first[column], i64(row.state[column])
            out.sizes[number, column] = row.first[column + 1] - first
            # A placeholder follows from the words.
            content = mix(content + u64(column + 1 + ((state & ~NO_VALUE) << 8)))
            for word in range(first, row.first[column + 1]):
                content = mix(content + row.hash[word]) + u64(row.gap[word])
                hashes[count], low[count], count = row.hash[word], row.gap[word] if word > first else state, count + 1
        out.contents[number], out.letters[number] = content, row.start[row.first[columns]]
    return stop, count, -1


@kernel
def _renumber(tokens: Ids, numbers: Ids) -> None:
    for at in range(len(tokens)):
        tokens[at] = numbers[tokens[at] >> WORD_SHIFT] << WORD_SHIFT | tokens[at] & LOW_BITS


@kernel
def _count_forms(bounds: Ints, firsts: Smalls, tokens: Ids, counts: Smalls2D, met: Smalls2D) -> int:
    """List the words as they are first met, each with its row and its place there. Gives how many there are.

    `counts` gets for each word how many forms have it, and the one after the last of them.
    """
    size = 0
    for form in range(len(firsts)):
        for at in range(bounds[form], bounds[form + 1]):
            prefetch(counts, 2 * (tokens[min(at + 32, len(tokens) - 1)] >> WORD_SHIFT))
            number = tokens[at] >> WORD_SHIFT
            if not counts[number, 0]:
                met[size, _WORD], met[size, _ROW], met[size, _PLACE] = number, firsts[form], at - bounds[form]
                size += 1
            counts[number, 0] += counts[number, 1] <= form
            counts[number, 1] = form + 1
    return size


@inlined
def _ask_for_rows(reader: Reader, later: int, sooner: int) -> None:
    data, offsets, kinds, width = reader.cells
    prefetch(offsets, later * width)
    prefetch(offsets, (later + 1) * width)
    prefetch(kinds, later * width)
    prefetch(data, offsets[sooner * width])
    prefetch(data, offsets[(sooner + 1) * width] - 1)


@kernel
def _spell(reader: Reader, lexicon: Lexicon, met: Smalls2D, rows: Rows, words: Words, chars: Smalls) -> int:
    """Gives the number of characters."""
    row, size, last = rows[0], 0, len(met) - 1
    for number in range(len(met)):
        _ask_for_rows(reader, met[min(number + 8, last), _ROW], met[min(number + 4, last), _ROW])
        if not number or met[number, _ROW] != met[number - 1, _ROW]:
            read_row(reader, met[number, _ROW], row)
        word, at = words[number], met[number, _PLACE]
        add_traits(lexicon, row, at)
        word.hash, word.traits, word.letters = row.hash[at], row.traits[at], row.letters[at]
        word.size = row.start[at + 1] - row.start[at]
        for letter in range(row.start[at], row.start[at + 1]):
            chars[size] = row.chars[letter]
            size += 1
    return size
