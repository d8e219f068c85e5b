"""Lookups in an index."""

from starlette.requests import Request
from starlette.responses import Response

from likewise.answers.json import LookupAnswer
from likewise.answers.render import lookup_answer
from likewise.catalog.entry import Entry
from likewise.http.endpoint import Endpoint
from likewise.http.reply import Reply
from likewise.http.request import Call, follow, receive
from likewise.http.routes.rows import ROW_EXAMPLE
from likewise.matching.operations import look_up
from likewise.matching.results import Found
from likewise.options import ExactLookup, FuzzyLookup
from likewise.service.metrics import count_decisions
from likewise.service.service import Service

_FEW_CANDIDATES = 20


async def _entry(request: Request, service: Service, fresh: bool) -> tuple[Entry, bool]:
    """The index, and whether it is stale."""
    name = request.path_params["name"]
    if fresh:
        return await service.sources.fresh_async(name), False
    stale = service.sources.is_stale(name)
    return service.catalog.get(name), stale


async def _answer(
    request: Request,
    service: Service,
    entry: Entry,
    stale: bool,
    call: Call[ExactLookup] | Call[FuzzyLookup],
    cheap: bool,
) -> Response:
    options = call.options
    reply = Reply(request, options, call.form)

    def find() -> Found:
        verdicts = service.catalog.decisions.verdicts(entry.record, entry.index)
        found = look_up(
            entry.index, call.uploads[0], options, call.uploads[0].limits, reply.flat, call.progress, verdicts
        )
        found.stale = stale
        return found

    def write(found: Found) -> Response:
        response = reply.of(lookup_answer(found, options, reply.form), stale)
        operation = "fuzzy-lookup" if type(options) is FuzzyLookup else "lookup"
        count_decisions(operation, entry.record.name, found.matches.decisions)
        return response

    early = None
    if cheap and call.tiny and options.limit <= _FEW_CANDIDATES and not reply.flat:
        early = find()
        if early.is_light:
            return write(early)
    follow(request, service, call)
    return await service.read(lambda: write(early or find()), call.large)


async def fuzzy_lookup(request: Request, service: Service) -> Response:
    """Find the most likely reference rows for each input row

    Each result has a decision (`match`, `review` or `no_match`) and up to `limit` candidates, the best first.
    """
    call = await receive(request, service, FuzzyLookup, "rows", may_stay=True)
    entry, stale = await _entry(request, service, call.options.fresh)
    index = entry.index
    cheap = not (call.options.exhaustive or call.options.explain or index.plan.textbook)
    return await _answer(request, service, entry, stale, call, cheap)


async def lookup(request: Request, service: Service) -> Response:
    """Find the reference rows that equal each input row

    Surrounding spaces are ignored. One equal row is a `match`. Several are for `review`, and so is a row that differs
    only in case, unless `ignore_case` is true.
    """
    call = await receive(request, service, ExactLookup, "rows", may_stay=True)
    entry, stale = await _entry(request, service, call.options.fresh)
    join = (entry.built, call.options.on)
    response = await _answer(request, service, entry, stale, call, join in service.joined)
    if join not in service.joined:
        service.joined.append(join)
    return response


def _example(similarity: float, confidence: float, by_column: dict[str, float | None]) -> dict[str, object]:
    scores = {"similarity": similarity, "confidence": confidence, "column_similarity": by_column}
    result = {"decision": "match", "key": 1, "candidates": [{"key": 1, "row": ROW_EXAMPLE, **scores}]}
    return {"stale": False, "results": [result]}


QUERY_EXAMPLE = {"name": "Jonh Sward", "street": "12 Larkspur St", "city": None, "zip": "98052"}
ANSWER_EXAMPLE = _example(0.95, 0.99, {"name": 0.9, "street": 0.97, "city": None, "zip": 1.0})

ENDPOINTS = (
    Endpoint(
        "POST",
        "/v1/indexes/{name}/fuzzy-lookup",
        fuzzy_lookup,
        FuzzyLookup,
        ("rows",),
        LookupAnswer,
        flat=True,
        example={"rows": [QUERY_EXAMPLE], "limit": 1},
        answer_example=ANSWER_EXAMPLE,
        errors=(404, 413, 422, 503),
    ),
    Endpoint(
        "POST",
        "/v1/indexes/{name}/lookup",
        lookup,
        ExactLookup,
        ("rows",),
        LookupAnswer,
        flat=True,
        example={"rows": [{"name": "John Sward"}], "on": ["name"]},
        answer_example=_example(1.0, 1.0, {"name": 1.0}),
        errors=(404, 413, 422, 503),
    ),
)
