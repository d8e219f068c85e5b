"""Pipelines and their runs."""

from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response

from likewise.answers.json import encode
from likewise.errors import NotFound
from likewise.http.access import check_pipeline_change, check_run, sees_pipeline
from likewise.http.auth import caller
from likewise.http.endpoint import Endpoint, named_pipeline
from likewise.http.reply import Reply
from likewise.http.request import receive, refuse_options
from likewise.http.routes.lookups import QUERY_EXAMPLE
from likewise.http.routes.rows import ROW_EXAMPLE
from likewise.pipelines.answers import RunAnswer, pipeline_answer
from likewise.pipelines.run_state import Resolved
from likewise.pipelines.steps import Pipeline, Run
from likewise.service.metrics import count_decisions
from likewise.service.service import Service
from likewise.state.receipts import Receipt


class StoredPipeline(Struct):
    name: str
    steps: Annotated[list[dict[str, Any]], Meta(description="As PUT takes them.")]

    @classmethod
    def of(cls, name: str, pipeline: Pipeline) -> "StoredPipeline":
        return cls(name, pipeline.model_dump(mode="json", by_alias=True, exclude_unset=True)["steps"])


class PipelineList(Struct):
    pipelines: list[StoredPipeline]


async def list_pipelines(request: Request, service: Service) -> Response:
    """List the pipelines"""
    refuse_options(request)
    who, stored = caller(request), await service.read(service.pipelines.store.all)
    listed = [StoredPipeline.of(name, pipeline) for name, pipeline in stored.items() if sees_pipeline(who, pipeline)]
    return Reply(request).json(PipelineList(listed))


async def get_pipeline(request: Request, service: Service) -> Response:
    """Get a pipeline's steps"""
    refuse_options(request)
    pipeline = await named_pipeline(request, service)
    return Reply(request).json(StoredPipeline.of(request.path_params["pipeline"], pipeline))


async def put_pipeline(request: Request, service: Service) -> Response:
    """Create or replace a pipeline

    The steps are checked against their indexes.
    """
    name, call = request.path_params["pipeline"], await receive(request, service, Pipeline)

    def work() -> None:
        check_pipeline_change(caller(request), call.options)
        with suppress(NotFound):
            check_pipeline_change(caller(request), service.pipelines.store.get(name))
        service.pipelines.define(name, call.options, service.limits)

    await service.write(work)
    return Reply(request).json(StoredPipeline.of(name, call.options))


async def delete_pipeline(request: Request, service: Service) -> Response:
    """Delete a pipeline"""
    refuse_options(request)
    check_pipeline_change(caller(request), await named_pipeline(request, service))
    await service.write(lambda: service.pipelines.store.delete(request.path_params["pipeline"]))
    return Response(status_code=204)


async def run_pipeline(request: Request, service: Service) -> Response:
    """Resolve each input row to one entity

    Every row comes back with its key, or with the reason why it has none. A run that inserts is all or nothing.
    """
    pipeline, call = await named_pipeline(request, service), await receive(request, service, Run, "rows")
    check_run(caller(request), pipeline, call.options.dry_run)
    reply = Reply(request, call.options, call.form)

    saved: dict[bool, Response] = {}

    def answer(state: Resolved) -> Response:
        response = reply.of(pipeline_answer(state, call.options, reply.form), state.stale)
        response.raw_headers.append((b"likewise-steps", encode(state.counts())))
        return response

    def save_ahead(state: Resolved, receipt: Receipt) -> None:
        assert call.save_ahead
        saved[state.stale] = answer(state)
        call.save_ahead(saved[state.stale], receipt)

    def work() -> Response:
        before_commit = save_ahead if call.save_ahead else None
        state = service.pipelines.run(pipeline, call.uploads[0], call.options, reply.form, call.progress, before_commit)
        # After the commit, only `stale` can change.
        response = saved.get(state.stale) or answer(state)
        # Last, since work that lacks memory for its answer is tried again.
        if not call.options.dry_run:
            count_decisions("run", request.path_params["pipeline"], state.outcomes)
        return response

    writes = pipeline.steps[-1].insert and not call.options.dry_run
    return await (service.write if writes else service.read)(work, call.large)


_PATH = "/v1/pipelines/{pipeline}"
_STEPS = {"steps": [{"fuzzy_lookup": {"index": "customers"}}]}
_STORED = {"name": "customers", **_STEPS}
_SCORES = {"similarity": 0.95, "confidence": 0.99, "column_similarity": dict.fromkeys(QUERY_EXAMPLE, 0.95)}
_RESULT = {"outcome": "match", "step": 0, "key": 1, "duplicate_of": None, "reasons": [], "checksum": None}

ENDPOINTS = (
    Endpoint(
        "POST",
        f"{_PATH}/run",
        run_pipeline,
        Run,
        ("rows",),
        RunAnswer,
        flat=True,
        example={"rows": [QUERY_EXAMPLE], "dry_run": False},
        answer_example={
            "stale": False,
            "steps": [{"step": "fuzzy_lookup", "in": 1, "out": 0}],
            "results": [_RESULT | {"candidates": [{"key": 1, "row": ROW_EXAMPLE, **_SCORES}]}],
        },
        errors=(404, 409, 413, 422, 503),
        retryable=True,
    ),
    Endpoint("GET", "/v1/pipelines", list_pipelines, answer=PipelineList, answer_example={"pipelines": [_STORED]}),
    Endpoint(
        "PUT",
        _PATH,
        put_pipeline,
        Pipeline,
        answer=StoredPipeline,
        example=_STEPS,
        answer_example=_STORED,
        errors=(422,),
    ),
    Endpoint("GET", _PATH, get_pipeline, answer=StoredPipeline, answer_example=_STORED, errors=(404,)),
    Endpoint("DELETE", _PATH, delete_pipeline, errors=(404,)),
)
