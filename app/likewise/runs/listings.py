"""A stored run's rows and groups: a page as JSON, or all of them as a file."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET, Meta, Struct, UnsetType

from likewise.answers.flat import input_columns, score_column
from likewise.answers.json import Candidate, Row, encode, lookup_results
from likewise.answers.render import Writer, group_answer, lookup_answer
from likewise.errors import NotAcceptable
from likewise.formats.chunking import spans
from likewise.formats.csv_writer import write_for_excel
from likewise.formats.files import write_file
from likewise.formats.media import CSV, JSON, TYPED
from likewise.limits.claims import need
from likewise.limits.estimates import READING
from likewise.matching.output_columns import flat_header
from likewise.matching.results import Found, row_sizes
from likewise.matching.search import as_map
from likewise.options import ColumnMap, Decision, FileOutput, Grouping, Shown
from likewise.runs.grouped import GroupedFile
from likewise.runs.matched import Matched
from likewise.runs.options import RunGroupListing, RunListing, RunReviewListing, RunRowListing
from likewise.runs.store import Run
from likewise.tables.column_names import fold
from likewise.tables.frame import Frame, Series, flags
from likewise_engine.errors import InvalidInput
from likewise_engine.lookup.matches import DECISIONS
from likewise_engine.runtime.arrays import Flags, Ints

_MOST_MEMBERS = 1000


class RowDecision(Struct):
    id: int
    by: str | None


class RunRow(Struct, kw_only=True):
    """Those of a grouped file have `group` and `confidence`, and those of a matched file the other fields."""

    number: Annotated[int, Meta(description="Its position in the file, from 1.")]
    row: Row
    input: Annotated[Row, Meta(description="Its compared values. Send it in a decision, with `on` and `map`.")] | (
        UnsetType
    ) = UNSET
    decision: Decision | UnsetType = UNSET
    decided: Annotated[RowDecision | None, Meta(description="The latest decision on it.")] | UnsetType = UNSET
    seen: Annotated[int, Meta(description="Among reviews, how many rows have its input.")] | UnsetType = UNSET
    candidates: list[Candidate] | UnsetType = UNSET
    group: Annotated[int, Meta(description="The number of its group's representative.")] | UnsetType = UNSET
    confidence: float | UnsetType = UNSET


class RunRowList(Struct, kw_only=True):
    total: Annotated[
        int, Meta(description="How many there are without `limit` and `offset`; of reviews, how many are listed.")
    ]
    on: Sequence[str]
    map: Annotated[ColumnMap | None, Meta(description="Null unless one value stands for several columns.")] = None
    rows: list[RunRow]


class GroupMember(Struct):
    key: Annotated[int, Meta(description="Its position in the file, from 1.")]
    row: Row
    confidence: float


class RunGroup(Struct):
    group: Annotated[int, Meta(description="The number of its representative, which is the first member.")]
    size: int
    confidence: Annotated[float, Meta(description="The least of its members'.")]
    clean: Row
    members: Annotated[list[GroupMember], Meta(description=f"At most {_MOST_MEMBERS:,}.")]


class RunGroupList(Struct):
    """The most doubtful first."""

    total: int
    groups: list[RunGroup]


def rows_answer(run: Run, result: Matched | GroupedFile, options: RunRowListing, form: str) -> Iterable[bytes]:
    kept, write = _holding(result.rows, options.search), _writer(run, options, form)
    if isinstance(result, GroupedFile):
        if options.decision:
            raise InvalidInput("A grouped file's rows have no decisions. Leave `decision` out.")
        if form != JSON:
            asked = Grouping(columns=result.setup.columns, **_file_options(options, result.rows.names))
            return group_answer(result.result(np.flatnonzero(kept)), asked, form, write)
        shown, groups = options.page(np.flatnonzero(kept)), result.groups
        rows = [
            RunRow(
                number=at + 1, row=row, group=groups.representative.item(at) + 1, confidence=groups.confidence.item(at)
            )
            for at, row in zip(shown.tolist(), _rows(result.rows, shown), strict=True)
        ]
        return [encode(RunRowList(total=int(kept.sum()), on=result.setup.names, rows=rows))]
    if form != JSON:
        if options.search:
            raise InvalidInput("`search` does not apply to a matched file's download. Leave it out.")
        update = _file_options(options, result.rows.names) | {"only": options.decision and (options.decision,)}
        found = Found(result.rows, result.index, result.matches)
        return lookup_answer(found, result.options.model_copy(update=update), form, write)
    if options.decision:
        kept &= result.matches.decisions == DECISIONS.index(options.decision)
    return [encode(_matched_rows(result, options.page(np.flatnonzero(kept)), int(kept.sum()), options))]


def reviews_answer(result: Matched, options: RunReviewListing) -> Iterable[bytes]:
    rows, seen = result.doubtful([number - 1 for number in options.skip], options.limit)
    listed = _matched_rows(result, rows, len(rows), options)
    for row, count in zip(listed.rows, seen.tolist(), strict=True):
        row.seen = count
    return [encode(listed)]


def _matched_rows(result: Matched, shown: Ints, total: int, options: Shown) -> RunRowList:
    found, latest = result.look_up(shown, options.candidates, options.explain), result.latest_decisions(shown)
    inputs = result.queries.take(shown, result.on).to_rows()
    answers = zip(shown.tolist(), _rows(result.rows, shown), inputs, lookup_results(found, 0, len(shown)), strict=True)
    rows = [
        RunRow(
            number=at + 1,
            row=row,
            input=given,
            decision=answer.decision,
            decided=RowDecision(latest[at][0], latest[at][1].by) if at in latest else None,
            candidates=answer.candidates,
        )
        for at, row, given, answer in answers
    ]
    return RunRowList(total=total, on=result.on, map=as_map(result.spread), rows=rows)


def groups_answer(run: Run, result: GroupedFile, options: RunGroupListing, form: str) -> Iterable[bytes]:
    members, write = result.members, _writer(run, options, form)
    is_found = np.logical_or.reduceat(_holding(result.rows, options.search)[members.rows], members.starts)
    listed = np.flatnonzero(is_found & (members.sizes >= options.min_size))
    if form != JSON:
        return write(_clean_parts(result, listed, options, form in TYPED), form, options.raw)
    shown, groups = options.page(listed[np.argsort(members.confidence[listed], kind="stable")]), []
    for at, clean in zip(shown.tolist(), result.clean(shown).to_table().to_rows(), strict=True):
        size = members.sizes.item(at)
        rows = members.rows[members.starts[at] :][: min(size, _MOST_MEMBERS)]
        own = map(GroupMember, (rows + 1).tolist(), _rows(result.rows, rows), result.groups.confidence[rows].tolist())
        groups.append(RunGroup(rows.item(0) + 1, size, members.confidence.item(at), clean, list(own)))
    return [encode(RunGroupList(len(listed), groups))]


def _clean_parts(result: GroupedFile, listed: Ints, options: FileOutput, typed: bool) -> Iterator[Frame]:
    members, clean = result.members, input_columns(result.clean(listed), typed)
    added = FileOutput(**_file_options(options, clean.names))
    names = tuple(flat_header(clean.names, ["_Group", "_Size", "_Confidence"], added))
    numbers = members.representatives[listed] + 1, members.sizes[listed]
    columns = [*(Series.of_numbers(pa.array(each)) for each in numbers), score_column(members.confidence[listed])]
    whole = Frame(names, [*clean.columns, *columns], len(clean))
    return (whole.slice(span.start, span.stop) for span in spans(row_sizes(clean), names))


def _rows(rows: Frame, places: Ints) -> list[Row]:
    taken = Frame(rows.names, [column.take(places) for column in rows.columns], len(places))
    need("work", READING * taken.text_bytes, more=True)
    return taken.to_table().to_rows()


def _holding(rows: Frame, text: str | None) -> Flags:
    """Whether each row has every word of the text in some cell."""
    kept = np.ones(len(rows), np.bool_)
    for word in (text or "").split():
        kept &= np.any([flags(pc.match_substring(each.text, word, ignore_case=True)) for each in rows.columns], axis=0)
    return kept


def _writer(run: Run, options: RunListing, form: str) -> Writer:
    if form != JSON and (options.limit or options.offset):
        raise InvalidInput("A file has all rows. Leave `limit` and `offset` out, or ask for JSON.")
    if options.excel and form != CSV:
        raise NotAcceptable(f"`excel` is a way to write CSV. Ask for {CSV}, or leave it out.")
    return partial(_for_excel, run.delimiter or ",") if options.excel else write_file


def _for_excel(delimiter: str, parts: Iterable[Frame], form: str, raw: bool) -> Iterable[bytes]:
    return write_for_excel(parts, delimiter, raw)


def _file_options(options: FileOutput, names: Sequence[str]) -> dict[str, Any]:
    """Unless a prefix is given, one is found for a file that has columns like the added ones, as an answer has."""
    prefix, folded = options.output_prefix, list(map(fold, names))
    if not prefix and any(name.startswith(("_", "match_")) or name.endswith("_clean") for name in folded):
        prefix = "new_"
        while any(name.startswith(prefix) for name in folded):
            prefix += "new_"
    return {"output_prefix": prefix, "rename": options.rename, "raw": options.raw}
