"""Lookups in an index."""

from likewise.answers.json import LookupAnswer
from likewise.answers.render import lookup_answer
from likewise.catalog.entry import Entry
from likewise.http.access import check_queueing
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.indexes import ROW_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.matching.operations import look_up
from likewise.matching.results import Found
from likewise.options import ExactLookup, ServedFuzzyLookup
from likewise.reviews.items import Doubtful
from likewise.service.metrics import count_decisions
from likewise.service.service import Service
from likewise_engine.runtime.parallel import Progress

_QUICK_BYTES, _QUICK_OBJECTS, _QUICK_CANDIDATES = 2048, 10, 20
"""Reading and matching so little takes about as long as handing it to a thread."""


def _is_quick(call: Call[ExactLookup] | Call[ServedFuzzyLookup], service: Service, entry: Entry) -> bool:
    """Whether the lookup is done on the event loop, which no other work is."""
    options, body = call.options, call.short_json
    if body is None or len(body) > _QUICK_BYTES or body.count(b"{") > _QUICK_OBJECTS:
        return False
    if options.limit > _QUICK_CANDIDATES or call.reply.flat or options.where or options.between:
        return False
    if isinstance(options, ServedFuzzyLookup):
        return not (options.queue or options.exhaustive or options.explain or entry.index.plan.textbook)
    return (entry.built, options.on) in service.joined


async def _answer(call: Call[ExactLookup] | Call[ServedFuzzyLookup], service: Service, operation: str) -> Answer:
    name, options, reply = call.name, call.options, call.reply
    stale = not options.fresh and service.sources.is_stale(name)
    entry = await service.sources.fresh_async(name) if options.fresh else service.catalog.get(name)

    def find(progress: Progress | None) -> Found:
        verdicts = service.catalog.decisions.verdicts(entry.record, entry.index)
        found = look_up(entry.index, call.uploads[0], options, call.limits, reply.flat, progress, verdicts)
        found.stale = stale
        return found

    def write(found: Found) -> Answer:
        answer = reply.of(lookup_answer(found, options, reply.form), stale)
        if found.queries is not None and isinstance(options, ServedFuzzyLookup):
            doubtful = [Doubtful.of(entry, found.queries, options, found.matches)]
            service.reviews.check_room(doubtful)
            service.reviews.add(doubtful)
        count_decisions(operation, name, found.matches.decisions)
        return answer

    early = find(None) if _is_quick(call, service, entry) else None
    # Only now is it known whether the rows that were found are long.
    if early and early.is_light:
        service.queues.note_quick_work()
        return write(early)
    answer = await call.read(lambda: write(early or find(call.claim.check)))
    if isinstance(options, ExactLookup) and not options.between and (entry.built, options.on) not in service.joined:
        service.joined.append((entry.built, options.on))
    return answer


async def fuzzy_lookup(call: Call[ServedFuzzyLookup], service: Service) -> Answer:
    """Find the most likely reference rows for each input row

    Each result has a decision (`match`, `review` or `no_match`) and up to `limit` candidates, the best first.
    """
    if call.options.queue:
        check_queueing(call.head.who)
    return await _answer(call, service, "fuzzy-lookup")


async def lookup(call: Call[ExactLookup], service: Service) -> Answer:
    """Find the reference rows that equal each input row

    Surrounding spaces are ignored. One equal row is a `match`. Several are for `review`, and so is a row that differs
    only in case, unless `ignore_case` is true.
    """
    return await _answer(call, service, "lookup")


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
        ServedFuzzyLookup,
        ("rows",),
        LookupAnswer,
        flat=True,
        example={"rows": [QUERY_EXAMPLE], "limit": 1},
        answer_example=ANSWER_EXAMPLE,
        errors=(404, 409, 413, 422, 503),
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
