"""Why a candidate scored as it did, in words."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from likewise_engine.index import Index
from likewise_engine.knowledge.traits import FEMALE, FILLER, MALE, STREET
from likewise_engine.lookup.matches import Explanation, Matches, Pair
from likewise_engine.model.table_profile import Profile, Trait
from likewise_engine.model.vetoes import OWN_CODES, OWN_WORDS, Vetoes, find_veto
from likewise_engine.retrieval.search import Request, search
from likewise_engine.runtime.arrays import Doubles, Floats, Record
from likewise_engine.runtime.jit import kernel
from likewise_engine.segments.items import LEVEL_BITS
from likewise_engine.similarity.conflicts import Conflict
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.similarity.values import DIFFERENT, EQUAL, FIRST_PART, LIKELY, PARTIAL, SLIP
from likewise_engine.similarity.workspace import workspace
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import Plan
from likewise_engine.text.kinds import AMOUNT, DATE, EMAIL, PHONE, URL
from likewise_engine.text.lexicon import (
    ABBREVIATION,
    ACRONYM,
    COMPLETED,
    INITIAL,
    JOINED,
    MISREAD,
    MOVED,
    NICKNAME,
    OTHER_NUMBER,
    OTHER_QUANTITY,
    QUANTITY,
    RELATED,
    RESPELT,
    ROMANISED,
    SAME,
    SOUND,
    SYNONYM,
    TYPO,
)
from likewise_engine.text.read_rows import NOT_COMPARED, Reader
from likewise_engine.text.tokenise import AFTER_POINT, GLUED, two_rows

_LINKS = {
    SAME: ("same", ""),
    JOINED: ("joined", "{} and {} differ only in spacing."),
    SYNONYM: ("synonym", "{} and {} mean the same."),
    NICKNAME: ("nickname", "{} and {} are forms of one first name."),
    MISREAD: ("misread", "{} looks like {} as a scanner misreads it."),
    RELATED: ("related", "{} and {} are related words, or one word in two languages."),
    RESPELT: ("respelt", "{} and {} differ only in how an umlaut is written."),
    SOUND: ("sound", "{} and {} sound alike."),
    ROMANISED: ("romanised", "{} and {} sound alike, in different scripts."),
    QUANTITY: ("quantity", "{} and {} are the same quantity."),
    OTHER_QUANTITY: ("other_quantity", "{} is not {}."),
    ACRONYM: ("acronym", "{} and {} could be an acronym and its full form."),
    TYPO: ("typo", "{} looks like a misspelling of {}."),
    ABBREVIATION: ("abbreviation", "{} and {} could be a word and its abbreviation."),
    INITIAL: ("initial", "{} and {} have the same initial."),
    COMPLETED: ("prefix", "{} is the start of {}."),
    OTHER_NUMBER: ("other_number", "the numbers {} and {} differ."),
    MOVED: ("moved", "{} is in another column of the reference row."),
}
_NOUNS = {DATE: "date", PHONE: "telephone number", EMAIL: "mailbox", URL: "web address", AMOUNT: "number"}
_FIRST_PARTS = {
    DATE: "the same day, at another time.",
    PHONE: "the same telephone number, with another extension.",
    EMAIL: "the same name, at another domain.",
    URL: "the same site, but another page.",
}
_CONFLICTS: dict[int, str] = {
    Conflict.NUMBER: "a number, letter or the like differs",
    Conflict.ADDED: "one has an addition that can make another thing",
    Conflict.ORDER: "the order differs",
    Conflict.OTHER_WORD: "a word differs by more than a slip",
    Conflict.FIRST_NAME: "the first names differ",
    Conflict.UNLIKE: "the names are unlike",
    OWN_WORDS: "each has a word of its own",
    OWN_CODES: "each has a code of its own",
}
_find_veto = kernel(find_veto)
_CLOSE_NUMBERS = 0.8
_MOST_NAMED = 6
_CLOSE = 0.75
_MANY_SIBLINGS = 0.2


class Scene(NamedTuple):
    """The table in which two rows were compared, and what to call them."""

    plan: Plan
    profile: Profile
    vetoes: Vetoes
    size: int
    asked: str = "the input"
    held: str = "the reference"


class _Word(NamedTuple):
    text: str
    link: int
    partner: int
    rows: int
    traits: int
    gap: int
    score: float


def _words(row: Record, columns: int) -> list[_Word]:
    count = row["first"][columns]
    starts = row["start"][: count + 1].tolist()
    text = row["chars"][: starts[-1]].tobytes().decode("utf-32-le")
    fields = (row[name][:count].tolist() for name in ("link", "partner", "rows", "traits", "gap", "score"))
    return [
        _Word(text[start:end], link, partner, rows, traits, gap, score)
        for start, end, link, partner, rows, traits, gap, score in zip(starts, starts[1:], *fields, strict=False)
    ]


def _phrase(words: list[_Word]) -> str:
    return "".join({GLUED: "", AFTER_POINT: "."}.get(word.gap, " ") + word.text for word in words).lstrip(" .")


def _quoted(words: list[_Word]) -> str:
    rest = len(words) - _MOST_NAMED
    return ", ".join(f"“{word.text}”" for word in words[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _links(asked: list[_Word], held: list[_Word]) -> Iterator[tuple[int, float, str, str, bool]]:
    """Each link, with its words on both sides. `asked` is one cell; `held` is the whole reference row."""
    for (link, start), run in groupby(asked, lambda word: (word.link, word.partner)):
        if link:
            stop = start + 1
            while stop < len(held) and held[stop][1:3] == held[start][1:3]:
                stop += 1
            words = list(run)
            sexes = (words[0].traits | held[start].traits) & (MALE | FEMALE)
            yield link, held[start].score, _phrase(words), _phrase(held[start:stop]), sexes == MALE | FEMALE


def _explain_cell(
    name: str, asked: list[_Word], cell: slice, held: list[_Word], scene: Scene, out: Explanation
) -> None:
    for link, score, mine, theirs, other_names in _links(asked, held):
        how, sentence = _LINKS[link]
        doubtful = link in (OTHER_NUMBER, OTHER_QUANTITY)
        if link in (TYPO, SOUND, ABBREVIATION) and other_names:
            sentence, doubtful = "{} and {} are different first names.", True
        elif link == TYPO and score < _CLOSE:
            sentence, doubtful = "{} and {} are only partly alike.", True
        out.pairs.append(Pair(name, mine, theirs, how))
        if sentence:
            side = out.against if doubtful else out.in_favour
            side.append(f"{name}: " + sentence.format(f"“{mine}”", f"“{theirs}”"))
    same = sorted((word for word in held[cell] if word.link == SAME), key=lambda word: word.rows)
    if same:
        rarest = same[0]
        have = "no other row has" if rarest.rows <= 1 else f"{rarest.rows:,} of {scene.size:,} rows have"
        out.in_favour.append(f"{name}: both have {_quoted(same)}; {have} “{rarest.text}”.")
    extra, missing = (
        [word for word in words if not word.link and not word.traits & (FILLER if not word.traits & STREET else 0)]
        for words in (asked, held[cell])
    )
    if extra and missing:
        out.against.append(f"{name}: {scene.asked} has {_quoted(extra)} where {scene.held} has {_quoted(missing)}.")
    elif extra or missing:
        out.against.append(f"{name}: only {scene.asked if extra else scene.held} has {_quoted(extra or missing)}.")


def _explain_value(
    name: str, kind: int, relation: int, similarity: float, mine: str, theirs: str, out: Explanation
) -> None:
    noun, both = _NOUNS[kind], f"“{mine}” and “{theirs}”"
    close = kind == AMOUNT and relation == DIFFERENT and similarity >= _CLOSE_NUMBERS
    sentence = {
        EQUAL: f"the same {noun}." if mine == theirs else f"the same {noun}, written differently.",
        LIKELY: f"{both} can be the same {noun}, written differently."
        if kind == DATE
        else f"the same {noun}, written differently.",
        PARTIAL: f"{both} agree as far as both go.",
        SLIP: f"{both} are one slip apart.",
        FIRST_PART: _FIRST_PARTS.get(kind),
        DIFFERENT: f"{both} are close." if close else f"“{mine}” is not “{theirs}”.",
    }[relation]
    (out.in_favour if relation <= PARTIAL or close else out.against).append(f"{name}: {sentence}")
    if relation <= PARTIAL or close:
        out.pairs.append(Pair(name, mine, theirs, "same" if relation == EQUAL else "value"))


def explain_pair(
    scene: Scene, compared: Iterable[int], values: tuple[Table, Table], evidence: Floats, similarities: Doubles
) -> Explanation:
    """Reads the two rows as the search has just left them."""
    out, plan, (query, row) = Explanation([], [], []), scene.plan, two_rows()
    asked, held = _words(query, len(plan.names)), _words(row, len(plan.names))
    for column, similarity in zip(compared, similarities.tolist(), strict=True):
        name, cell = plan.names[column], slice(*row["first"][column : column + 2])
        words = asked[slice(*query["first"][column : column + 2])]
        if plan.columns["exact"][column]:
            out.in_favour.append(f"{name}: equal, as it must be.")
        elif evidence[column, Cell.INPUT_BLANK]:
            # A blank is no evidence, but whoever sent a value should learn that it was taken for one.
            out.against.extend([f"{name}: only a placeholder in {scene.asked}, so it cannot confirm."] * bool(words))
        elif evidence[column, Cell.REFERENCE_BLANK]:
            out.against.append(
                f"{name}: {'only a placeholder' if held[cell] else 'blank'} in {scene.held}, so it cannot confirm."
            )
        elif column in plan.textbook:
            (out.in_favour if similarity >= 0.75 else out.against).append(
                f"{name}: {plan.textbook[column]} gives {similarity}."
            )
        elif relation := int(workspace()[0]["relation"][column]):
            mine, theirs = (side.select([name]).to_arrow().column(0)[0].as_py().strip() for side in values)
            _explain_value(name, plan.columns["kind"][column], relation, similarity, mine, theirs, out)
        else:
            if evidence[column, Cell.NUMBERS_SWAPPED]:
                out.against.append(f"{name}: the same numbers stand in other places.")
            _explain_cell(name, words, cell, held, scene, out)
            if evidence[column, Cell.WORD_CONFLICT] and scene.profile.traits[column, Trait.SIBLINGS] > _MANY_SIBLINGS:
                out.against.append(f"{name}: many reference rows differ from another in this column alone.")
    column, conflict = _find_veto(scene.vetoes, evidence)
    if column >= 0:
        out.against.append(f"{plan.names[column]}: {_CONFLICTS[conflict]}, and no other column outweighs that.")
    return out


def explain(
    index: Index,
    vetoes: Vetoes,
    queries: Table,
    reader: Reader,
    request: Request,
    matches: Matches,
    start: int,
    totals: Doubles,
) -> list[Explanation]:
    """For each candidate of the input rows from `start` on, whose confidences sum to `totals`.

    Each pair is aligned again, as the search did.
    """
    forms, explanations = tuple(segment.forms for segment in index.segments), []
    scene = Scene(index.plan, index.profile, vetoes, len(forms[0].alive))
    compared = np.flatnonzero(reader.positions != NOT_COMPARED).tolist()
    levels = np.searchsorted(index.bases[1:-1], matches.rows, side="right").tolist()
    for at in range(len(matches.decisions)):
        for candidate in range(matches.offsets[at], matches.offsets[at + 1]):
            level = levels[candidate]
            form = int(index.segments[level].form_of[matches.rows[candidate] - index.bases[level]])
            alone = request._replace(seeds=np.array([[form << LEVEL_BITS | level]]), further=0, only_seeds=True)
            _, found = next(search(index.plan, forms, reader, alone, start + at, start + at + 1))
            values = queries.slice(start + at, start + at + 1), index.take(matches.rows[candidate : candidate + 1])
            explanation = explain_pair(scene, compared, values, found.evidence[0], matches.column_similarity[candidate])
            others = totals[at] - matches.confidence[candidate]
            if others >= 0.05:
                explanation.against.append(f"Other rows fit too, and take {others:.0%} of the confidence.")
            explanations.append(explanation)
    return explanations
