"""Calls that bring all their data with them, and save nothing."""

from starlette.requests import Request
from starlette.responses import Response

from likewise.answers.json import CompareAnswer, GroupAnswer, LookupAnswer, compare_json
from likewise.answers.render import group_answer, lookup_answer
from likewise.http.endpoint import Endpoint
from likewise.http.reply import Reply
from likewise.http.request import receive
from likewise.http.routes.lookups import ANSWER_EXAMPLE, QUERY_EXAMPLE
from likewise.http.routes.rows import ROW_EXAMPLE
from likewise.matching.operations import about, compare_pairs, group_rows, index_reference, look_up
from likewise.options import Compare, Grouping, Match
from likewise.service.metrics import count_decisions
from likewise.service.service import Service


async def match(request: Request, service: Service) -> Response:
    """Look up rows in a reference that comes with them

    Takes an index's definition and a fuzzy lookup's options at once, with the two tables as JSON or as the files of
    a form.
    """
    call = await receive(request, service, Match, "reference", "rows")
    options, reply = call.options, Reply(request, call.options, call.form)

    def work() -> Response:
        with about("In `reference`"):
            index = index_reference(call.uploads[0], options, service.limits, service.lookup_weights)
        with about("For `rows`"):
            found = look_up(index, call.uploads[1], options, call.uploads[1].limits, reply.flat, call.progress)
        response = reply.of(lookup_answer(found, options, reply.form), stale=False)
        count_decisions("match", "", found.matches.decisions)
        return response

    return await service.read(work, call.large)


async def group(request: Request, service: Service) -> Response:
    """Group the rows that stand for the same thing

    The groups do not depend on the order of the rows.
    """
    call = await receive(request, service, Grouping, "rows")
    reply = Reply(request, call.options, call.form)

    def work() -> Response:
        grouped = group_rows(
            call.uploads[0], call.options, service.limits, reply.flat, call.progress, service.group_weights
        )
        return reply.of(group_answer(grouped, call.options, reply.form))

    return await service.read(work, call.large)


async def compare(request: Request, service: Service) -> Response:
    """Give the similarity of each pair of values"""
    call, reply = await receive(request, service, Compare, "pairs"), Reply(request)

    def work() -> Response:
        return reply.of(compare_json(compare_pairs(call.uploads[0], call.options, service.limits)))

    return await service.read(work, call.large)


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
        flat=True,
        example={
            "key": "id",
            "columns": ["name"],
            "rows": [{"id": 1, "name": "Matthew Harris"}, {"id": 2, "name": "Matthew Harri"}],
        },
        answer_example={
            "groups": 1,
            "results": [
                {"key_in": 1, "key_out": 1, "score": 1.0, "clean": {"name": "Matthew Harris"}},
                {"key_in": 2, "key_out": 1, "score": 0.95, "clean": {"name": "Matthew Harris"}},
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
