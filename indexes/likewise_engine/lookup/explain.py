"""Why a candidate scored as it did, in words."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from likewise_engine.index import Index
from likewise_engine.lookup.matches import Explanation, Matches, Pair
from likewise_engine.model.table_profile import Trait
from likewise_engine.retrieval.search import Request, search
from likewise_engine.runtime.arrays import Doubles, Floats, Record
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.text.lexicon import (
    ABBREVIATION,
    ACRONYM,
    COMPLETED,
    INITIAL,
    JOINED,
    MOVED,
    NICKNAME,
    OTHER_NUMBER,
    SAME,
    SYNONYM,
    TYPO,
)
from likewise_engine.text.tokenise import FILLER, GLUED, NOT_COMPARED, Reader, two_rows

_LINKS = {
    SAME: ("same", ""),
    JOINED: ("joined", "{} and {} differ only in spacing."),
    SYNONYM: ("synonym", "{} and {} mean the same."),
    NICKNAME: ("nickname", "{} and {} are forms of one first name."),
    ACRONYM: ("acronym", "{} and {} could be an acronym and its full form."),
    TYPO: ("typo", "{} looks like a misspelling of {}."),
    ABBREVIATION: ("abbreviation", "{} and {} could be a word and its abbreviation."),
    INITIAL: ("initial", "{} and {} have the same initial."),
    COMPLETED: ("prefix", "{} is the start of {}."),
    OTHER_NUMBER: ("other_number", "the numbers {} and {} differ."),
    MOVED: ("moved", "{} is in another column of the reference row."),
}
_MOST_NAMED = 6
_CLOSE = 0.75
_MANY_SIBLINGS = 0.2


class _Word(NamedTuple):
    text: str
    link: int
    partner: int
    rows: int
    filler: bool
    glued: bool
    score: float


def _words(row: Record, columns: int) -> list[_Word]:
    count = row["first"][columns]
    starts = row["start"][: count + 1].tolist()
    text = row["chars"][: starts[-1]].tobytes().decode("utf-32-le")
    fields = (row[name][:count].tolist() for name in ("link", "partner", "rows", "traits", "gap", "score"))
    return [
        _Word(text[start:end], link, partner, rows, bool(traits & FILLER), gap == GLUED, score)
        for start, end, link, partner, rows, traits, gap, score in zip(starts, starts[1:], *fields, strict=False)
    ]


def _phrase(words: list[_Word]) -> str:
    return "".join(word.text if word.glued else f" {word.text}" for word in words).strip()


def _quoted(words: list[_Word]) -> str:
    rest = len(words) - _MOST_NAMED
    return ", ".join(f"“{word.text}”" for word in words[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _links(asked: list[_Word], held: list[_Word]) -> Iterator[tuple[int, float, str, str]]:
    """Each link, with its words on both sides. `asked` is one cell; `held` is the whole reference row."""
    for (link, start), run in groupby(asked, lambda word: (word.link, word.partner)):
        if link:
            stop = start + 1
            while stop < len(held) and held[stop][1:3] == held[start][1:3]:
                stop += 1
            yield link, held[start].score, _phrase(list(run)), _phrase(held[start:stop])


def _explain_cell(name: str, asked: list[_Word], cell: slice, held: list[_Word], size: int, out: Explanation) -> None:
    for link, score, mine, theirs in _links(asked, held):
        how, sentence = _LINKS[link]
        if link == TYPO and score < _CLOSE:
            sentence = "{} and {} are only partly alike."
        out.pairs.append(Pair(name, mine, theirs, how))
        if sentence:
            side = out.against if link == OTHER_NUMBER or (link == TYPO and score < _CLOSE) else out.in_favour
            side.append(f"{name}: " + sentence.format(f"“{mine}”", f"“{theirs}”"))
    same = sorted((word for word in held[cell] if word.link == SAME), key=lambda word: word.rows)
    if same:
        rarest = same[0]
        have = "no other row has" if rarest.rows <= 1 else f"{rarest.rows:,} of {size:,} rows have"
        out.in_favour.append(f"{name}: both have {_quoted(same)}; {have} “{rarest.text}”.")
    extra, missing = ([word for word in words if not word.link and not word.filler] for words in (asked, held[cell]))
    if extra and missing:
        out.against.append(f"{name}: the input has {_quoted(extra)} where the reference has {_quoted(missing)}.")
    elif extra or missing:
        out.against.append(f"{name}: only the {'input' if extra else 'reference'} has {_quoted(extra or missing)}.")


def _explain_pair(index: Index, reader: Reader, evidence: Floats, similarities: Doubles) -> Explanation:
    """Reads the two rows as the search has just left them."""
    out, plan, (query, row) = Explanation([], [], []), index.plan, two_rows()
    asked, held = _words(query, len(plan.names)), _words(row, len(plan.names))
    compared = np.flatnonzero(reader.positions != NOT_COMPARED).tolist()
    for column, similarity in zip(compared, similarities.tolist(), strict=True):
        name, cell = plan.names[column], slice(*row["first"][column : column + 2])
        words = asked[slice(*query["first"][column : column + 2])]
        if plan.columns["exact"][column]:
            out.in_favour.append(f"{name}: equal, as it must be.")
        elif evidence[column, Cell.INPUT_BLANK]:
            out.against.append(
                f"{name}: {'only a placeholder' if words else 'blank'} in the input, so it cannot confirm."
            )
        elif evidence[column, Cell.REFERENCE_BLANK]:
            out.against.append(
                f"{name}: {'only a placeholder' if held[cell] else 'blank'} in the reference, so it cannot confirm."
            )
        elif column in plan.textbook:
            (out.in_favour if similarity >= 0.75 else out.against).append(
                f"{name}: {plan.textbook[column]} gives {similarity}."
            )
        else:
            _explain_cell(name, words, cell, held, len(index.segments[0].forms.alive), out)
            if evidence[column, Cell.WORD_CONFLICT] and index.profile.traits[column, Trait.SIBLINGS] > _MANY_SIBLINGS:
                out.against.append(f"{name}: many reference rows differ from another in this column alone.")
    return out


def explain(
    index: Index, reader: Reader, request: Request, matches: Matches, start: int, totals: Doubles
) -> list[Explanation]:
    """For each candidate of the input rows from `start` on, whose confidences sum to `totals`.

    Each pair is aligned again, as the search did.
    """
    forms, explanations = tuple(segment.forms for segment in index.segments), []
    levels = np.searchsorted(index.bases[1:-1], matches.rows, side="right").tolist()
    for at in range(len(matches.decisions)):
        for candidate in range(matches.offsets[at], matches.offsets[at + 1]):
            level = levels[candidate]
            form = int(index.segments[level].form_of[matches.rows[candidate] - index.bases[level]])
            alone = request._replace(seeds=np.array([[form << LEVEL_BITS | level]]), further=0, only_seeds=True)
            _, found = next(search(index.plan, forms, reader, alone, start + at, start + at + 1))
            explanation = _explain_pair(index, reader, found.evidence[0], matches.column_similarity[candidate])
            others = totals[at] - matches.confidence[candidate]
            if others >= 0.05:
                explanation.against.append(f"Other rows fit too, and take {others:.0%} of the confidence.")
            explanations.append(explanation)
    return explanations
