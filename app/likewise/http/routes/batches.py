"""Calls that bring all their data with them, and save nothing."""

from likewise.answers.json import CompareAnswer, GroupAnswer, LookupAnswer, compare_json
from likewise.answers.render import group_answer, lookup_answer
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.indexes import ROW_EXAMPLE
from likewise.http.routes.lookups import ANSWER_EXAMPLE, QUERY_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.matching.grouping import group_rows
from likewise.matching.operations import about, compare_pairs, index_reference, look_up
from likewise.options import Compare, Grouping, Match
from likewise.service.metrics import count_decisions
from likewise.service.service import Service


async def match(call: Call[Match], service: Service) -> Answer:
    """Look up rows in a reference that comes with them

    Takes an index's definition and a fuzzy lookup's options at once, with the two tables as JSON or as the files of
    a form.
    """
    options, reply = call.options, call.reply

    def work() -> Answer:
        with about("In `reference`"):
            index = index_reference(call.uploads[0], options, service.limits, service.lookup_weights)
        with about("For `rows`"):
            found = look_up(index, call.uploads[1], options, call.limits, reply.flat, call.claim.check)
        response = reply.of(lookup_answer(found, options, reply.form), stale=False)
        count_decisions("match", "", found.matches.decisions)
        return response

    return await call.read(work)


async def group(call: Call[Grouping], service: Service) -> Answer:
    """Group the rows that stand for the same thing

    The groups do not depend on the order of the rows.
    """
    reply = call.reply

    def work() -> Answer:
        grouped = group_rows(
            call.uploads[0], call.options, service.limits, reply.flat, call.claim.check, service.group_weights
        )
        return reply.of(group_answer(grouped, call.options, reply.form))

    return await call.read(work)


async def compare(call: Call[Compare], service: Service) -> Answer:
    """Give the similarity of each pair of values"""
    return await call.read(
        lambda: call.reply.of(compare_json(compare_pairs(call.uploads[0], call.options, call.limits)))
    )


ENDPOINTS = (
    Endpoint(
        "POST",
        "/v1/match",
        match,
        Match,
        ("reference", "rows"),
        LookupAnswer,
        flat=True,
        example={"key": "id", "columns": list(QUERY_EXAMPLE), "reference": [ROW_EXAMPLE], "rows": [QUERY_EXAMPLE]},
        answer_example=ANSWER_EXAMPLE,
        errors=(413, 422),
    ),
    Endpoint(
        "POST",
        "/v1/group",
        group,
        Grouping,
        ("rows",),
        GroupAnswer,
        form=True,
        flat=True,
        example={
            "key": "id",
            "columns": ["name"],
            "rows": [{"id": 1, "name": "Matthew Harris"}, {"id": 2, "name": "Matthew Harri"}],
        },
        answer_example={
            "groups": 1,
            "results": [
                {"key_in": 1, "key_out": 1, "score": 1.0, "confidence": 0.98, "clean": {"name": "Matthew Harris"}},
                {"key_in": 2, "key_out": 1, "score": 0.95, "confidence": 0.98, "clean": {"name": "Matthew Harris"}},
            ],
        },
        errors=(413, 422),
    ),
    Endpoint(
        "POST",
        "/v1/compare",
        compare,
        Compare,
        ("pairs",),
        CompareAnswer,
        example={"pairs": [["MARTHA", "MARHTA"]], "scorer": "jaro_winkler"},
        answer_example={"results": [0.9611]},
        errors=(413, 422),
    ),
)
