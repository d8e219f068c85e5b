"""Stored runs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct
from pydantic import Field

from likewise.answers.json import encode
from likewise.errors import Conflict
from likewise.http.access import check_queueing, check_run_change, named_run, owns_run, sees_run
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.routes.indexes import ROW_EXAMPLE
from likewise.http.routes.lookups import QUERY_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.options import NoOptions
from likewise.runs import listings
from likewise.runs.grouped import GroupedFile
from likewise.runs.matched import Matched
from likewise.runs.options import (
    NewGroupRun,
    NewMatchRun,
    RunChange,
    RunDecide,
    RunGroupListing,
    RunReviewListing,
    RunRowListing,
)
from likewise.runs.registry import Result
from likewise.runs.status import ListedRun, RunStatus, run_status
from likewise.runs.store import Run, RunDecision
from likewise.service.service import Service
from likewise_engine.definition import Model
from likewise_engine.errors import InvalidInput


class RunPage(Model):
    index: str | None = Field(None, description="Keep those that are matched against this index.")


class RunList(Struct):
    """The newest first."""

    runs: list[ListedRun]


class RunDecisionList(Struct):
    decisions: Sequence[RunDecision]
    total: int


def _status(call: Call[Any], service: Service, run: Run, result: Result | None = None) -> list[bytes]:
    listed, columns = ListedRun.of(run, owns_run(call.head.who, run)), service.runs.rows(run).names
    try:
        return [encode(run_status(listed, run, columns, result or service.runs.result(run)))]
    except InvalidInput as error:
        return [encode(run_status(listed, run, columns, str(error)))]


def _named(call: Call[Any], service: Service) -> Run:
    return named_run(call.head.who, service.runs.get(call.head.names["run"]))


async def _read(call: Call[Any], service: Service, answer: Callable[[Run], Iterable[bytes]]) -> Answer:
    def work() -> Answer:
        run = _named(call, service)
        return call.reply.of(answer(run), service.sources.is_stale(run.name) if run.name else None)

    return await call.read(work, large=True)


async def create_match_run(call: Call[NewMatchRun], service: Service) -> Answer:
    """Store rows, and match them against an index

    The run has an address of its own. Whenever it is read, it has the answers that a fuzzy lookup would give then.
    """
    if call.options.queue:
        check_queueing(call.head.who)

    def work() -> Answer:
        made = service.runs.match(call.name, call.uploads[0], call.options, call.head.who.id)
        return call.reply.of(_status(call, service, *made))

    return await call.write(work)


async def create_group_run(call: Call[NewGroupRun], service: Service) -> Answer:
    """Store rows, and group them

    The run has an address of its own, and its groups can be corrected.
    """

    def work() -> Answer:
        made = service.runs.group(call.uploads[0], call.options, call.head.who.id)
        return call.reply.of(_status(call, service, *made))

    return await call.write(work)


async def list_runs(call: Call[RunPage], service: Service) -> Answer:
    """List the runs that this key has stored

    An admin of all indexes gets everybody's.
    """
    who, index = call.head.who, call.options.index
    stored = await call.read(lambda: service.runs.store.listed(None if who.is_operator else who.id))
    shown = [ListedRun.of(run, True) for run in stored if sees_run(who, run) and index in (None, run.name)]
    return call.reply.json(RunList(shown))


async def get_run(call: Call[NoOptions], service: Service) -> Answer:
    """Get a run's options and counts"""
    return await _read(call, service, lambda run: _status(call, service, run))


async def change_run(call: Call[RunChange], service: Service) -> Answer:
    """Change a run's threshold or columns"""

    def work() -> Answer:
        check_run_change(call.head.who, run := _named(call, service))
        return call.reply.of(_status(call, service, service.runs.change(run, call.options)))

    return await call.write(work, large=True)


async def delete_run(call: Call[NoOptions], service: Service) -> None:
    """Delete a run and its rows

    The decisions of its index stay.
    """

    def work() -> None:
        check_run_change(call.head.who, run := _named(call, service), deleting=True)
        service.runs.delete(run)

    await call.write(work)


async def list_run_rows(call: Call[RunRowListing], service: Service) -> Answer:
    """List a run's rows

    As a file, it is the answer of a fuzzy lookup or of grouping.
    """
    options, form = call.options, call.reply.form
    return await _read(call, service, lambda run: listings.rows_answer(run, service.runs.result(run), options, form))


async def list_run_reviews(call: Call[RunReviewListing], service: Service) -> Answer:
    """List a matched file's doubtful inputs

    Each is listed once, and those that teach most come first.
    """

    def answer(run: Run) -> Iterable[bytes]:
        if not run.name or not isinstance(result := service.runs.result(run), Matched):
            raise Conflict("This file is grouped, not matched. GET …/groups lists its doubtful groups first.")
        return listings.reviews_answer(result, call.options)

    return await _read(call, service, answer)


async def list_run_groups(call: Call[RunGroupListing], service: Service) -> Answer:
    """List a grouped file's groups

    As a file, it has one clean row for each.
    """

    def answer(run: Run) -> Iterable[bytes]:
        if not isinstance(result := service.runs.result(run), GroupedFile):
            raise Conflict("This file is matched, not grouped. GET …/rows lists its rows.")
        return listings.groups_answer(run, result, call.options, call.reply.form)

    return await _read(call, service, answer)


async def add_run_decisions(call: Call[RunDecide], service: Service) -> Answer:
    """Say which of a grouped file's rows belong together, and which apart

    All or nothing. Where two decisions disagree, the later one holds.
    """

    def work() -> Answer:
        check_run_change(call.head.who, run := _named(call, service))
        return call.reply.json(RunDecisionList(*service.runs.decide(run, call.options.decisions)))

    return await call.write(work)


async def delete_run_decision(call: Call[NoOptions], service: Service) -> None:
    """Take a decision about a grouped file back"""

    def work() -> None:
        check_run_change(call.head.who, run := _named(call, service))
        service.runs.take_back(run, call.id)

    await call.write(work)


_PATH = "/v1/runs/{run}"
_NAMES = [{"name": "Matthew Harris"}, {"name": "Matthew Harri"}]
_LISTED = {
    "id": "7b1d4e0c9a2f4c6e8d3b5a1f0e9c7d24",
    "title": "orders.csv",
    "index": "customers",
    "rows": 1,
    "created_at": "2027-01-04T09:30:00Z",
    "own": True,
}
_MATCHED = _LISTED | {
    "columns": list(QUERY_EXAMPLE),
    "options": {"map": None, "on": None, "accept": {"confidence": 0.9}},
    "decisions": [],
    "error": None,
    "counts": {"match": 1, "review": 0, "no_match": 0, "decided": 0, "settled": 0},
    "histogram": {"match": [0, 1], "review": [0, 0], "no_match": [0, 0]},
}
_GROUPED = _MATCHED | {
    "index": None,
    "rows": 2,
    "columns": ["name"],
    "options": NewGroupRun.model_validate({"columns": ["name"]}).model_dump(
        mode="json", include={"columns", "delimiters", "synonyms", "accept", "survive"}
    ),
    "counts": {"groups": 1, "duplicates": 1, "doubtful": 0},
    "histogram": {"duplicates": [0, 1]},
}
_SCORES = {"similarity": 0.81, "confidence": 0.62, "column_similarity": dict.fromkeys(QUERY_EXAMPLE, 0.81)}
_ROW = {
    "number": 1,
    "row": QUERY_EXAMPLE,
    "input": QUERY_EXAMPLE,
    "decision": "review",
    "decided": None,
    "candidates": [{"key": 1, "row": ROW_EXAMPLE, **_SCORES}],
}
_ROWS = {"total": 1, "on": list(QUERY_EXAMPLE), "map": None}
_MEMBERS = [{"key": key, "row": row, "confidence": 0.98} for key, row in enumerate(_NAMES, 1)]
_GROUP = {"group": 1, "size": 2, "confidence": 0.98, "clean": _NAMES[0], "members": _MEMBERS}
_DECISION = {"id": 1, "together": None, "apart": [1, 2], "by": "ada", "retry_key": None}

ENDPOINTS = (
    Endpoint(
        "POST",
        "/v1/indexes/{name}/runs",
        create_match_run,
        NewMatchRun,
        ("rows",),
        RunStatus,
        example={"title": "orders.csv", "rows": [QUERY_EXAMPLE]},
        answer_example=_MATCHED,
        errors=(404, 409, 413, 422),
    ),
    Endpoint(
        "POST",
        "/v1/group/runs",
        create_group_run,
        NewGroupRun,
        ("rows",),
        RunStatus,
        example={"title": "contacts.csv", "columns": ["name"], "rows": _NAMES},
        answer_example=_GROUPED,
        errors=(409, 413, 422),
    ),
    Endpoint("GET", "/v1/runs", list_runs, RunPage, answer=RunList, answer_example={"runs": [_LISTED]}),
    Endpoint("GET", _PATH, get_run, answer=RunStatus, answer_example=_MATCHED, errors=(404,)),
    Endpoint(
        "PATCH",
        _PATH,
        change_run,
        RunChange,
        answer=RunStatus,
        example={"accept": {"confidence": 0.95}},
        answer_example=_MATCHED,
        errors=(404, 422),
    ),
    Endpoint("DELETE", _PATH, delete_run, errors=(404,)),
    Endpoint(
        "GET",
        f"{_PATH}/rows",
        list_run_rows,
        RunRowListing,
        answer=listings.RunRowList,
        flat=True,
        answer_example=_ROWS | {"rows": [_ROW]},
        errors=(404, 422),
    ),
    Endpoint(
        "GET",
        f"{_PATH}/reviews",
        list_run_reviews,
        RunReviewListing,
        answer=listings.RunRowList,
        answer_example=_ROWS | {"rows": [_ROW | {"seen": 1}]},
        errors=(404, 409, 422),
    ),
    Endpoint(
        "GET",
        f"{_PATH}/groups",
        list_run_groups,
        RunGroupListing,
        answer=listings.RunGroupList,
        flat=True,
        answer_example={"total": 1, "groups": [_GROUP]},
        errors=(404, 409, 422),
    ),
    Endpoint(
        "POST",
        f"{_PATH}/decisions",
        add_run_decisions,
        RunDecide,
        answer=RunDecisionList,
        example={"decisions": [{"apart": [1, 2], "by": "ada"}]},
        answer_example={"decisions": [_DECISION], "total": 1},
        errors=(404, 409, 422),
    ),
    Endpoint("DELETE", _PATH + "/decisions/{id}", delete_run_decision, errors=(404,)),
)
