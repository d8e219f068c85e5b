"""Pipelines and their runs."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from likewise.answers.json import encode
from likewise.http.access import check_pipeline_change, check_run, named_pipeline, sees_pipeline
from likewise.http.auth import Caller
from likewise.http.call import Call
from likewise.http.endpoint import Endpoint
from likewise.http.reply import Reply
from likewise.http.routes.indexes import ROW_EXAMPLE
from likewise.http.routes.lookups import QUERY_EXAMPLE
from likewise.jobs.answer_store import Answer
from likewise.options import NoOptions, refuse_file_options
from likewise.pipelines.answers import RunAnswer
from likewise.pipelines.steps import Pipeline, Run
from likewise.service.metrics import count_decisions
from likewise.service.service import Service

_AS_PUT = Meta(description="As PUT takes it.")


class StoredPipeline(Struct, kw_only=True):
    name: str
    input: Annotated[dict[str, Any], _AS_PUT] | UnsetType = UNSET
    steps: Annotated[list[dict[str, Any]], Meta(description="As PUT takes them.")]
    outputs: Annotated[list[dict[str, Any]], _AS_PUT] | UnsetType = UNSET
    discard: list[str] | UnsetType = UNSET

    @classmethod
    def of(cls, name: str, pipeline: Pipeline) -> "StoredPipeline":
        given = pipeline.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return cls(name=name, **{field: value for field, value in given.items() if value is not None})


class PipelineList(Struct):
    pipelines: list[StoredPipeline]


async def _named(call: Call[Any], service: Service) -> Pipeline:
    return await call.read(lambda: named_pipeline(call.head.who, call.head.names["pipeline"], service.pipelines.store))


async def list_pipelines(call: Call[NoOptions], service: Service) -> Answer:
    """List the pipelines"""
    who, stored = call.head.who, await call.read(service.pipelines.store.all)
    listed = [StoredPipeline.of(name, pipeline) for name, pipeline in stored.items() if sees_pipeline(who, pipeline)]
    return call.reply.json(PipelineList(listed))


async def get_pipeline(call: Call[NoOptions], service: Service) -> Answer:
    """Get a pipeline's steps"""
    pipeline = await _named(call, service)
    return call.reply.json(StoredPipeline.of(call.head.names["pipeline"], pipeline))


def _check_replacing(who: Caller, name: str, service: Service) -> None:
    """Whoever changes an attached pipeline decides what becomes of the rows of those that attach it."""
    for own, pipeline in () if who.is_operator else service.pipelines.store.all().items():
        if own == name or any(name in each.attaches for each in (pipeline, *pipeline.attached.values())):
            check_pipeline_change(who, pipeline)


async def put_pipeline(call: Call[Pipeline], service: Service) -> Answer:
    """Create or replace a pipeline

    The steps are checked against their indexes.
    """
    name = call.head.names["pipeline"]

    def work() -> None:
        pipeline = service.pipelines.store.linked(call.options)
        check_pipeline_change(call.head.who, pipeline)
        _check_replacing(call.head.who, name, service)
        service.pipelines.define(name, pipeline, service.limits)

    await call.write(work)
    return call.reply.json(StoredPipeline.of(name, call.options))


async def delete_pipeline(call: Call[NoOptions], service: Service) -> None:
    """Delete a pipeline"""
    await _named(call, service)
    await call.read(lambda: _check_replacing(call.head.who, call.head.names["pipeline"], service))
    await call.write(lambda: service.pipelines.store.delete(call.head.names["pipeline"]))


async def run_pipeline(call: Call[Run], service: Service) -> Answer:
    """Take rows through a pipeline's steps

    Every row comes back with its key, or with the reason why it has none. A pipeline that has an `input` takes no
    rows, and answers with its counts. A run that writes is all or nothing.
    """
    pipeline, options, name = call.pipeline, call.options, call.head.names["pipeline"]
    check_run(call.head.who, pipeline, options.dry_run)
    upload = service.pipelines.rows_for(pipeline, next(iter(call.uploads), None), call.limits)
    if pipeline.input:
        refuse_file_options(options, "Give its outputs an `only` or a `map`")
    reply = Reply(call.head.headers) if pipeline.input else call.reply

    def work() -> Answer:
        result = service.pipelines.run(pipeline, upload, options, reply.form, call.claim.check, call.attempt, name)
        reply.form = result.form
        answer = reply.of(result.answer, result.stale)
        answer.headers["likewise-steps"] = encode(result.steps).decode()
        # Last, since work that lacks memory for its answer is tried again.
        if not options.dry_run:
            count_decisions("run", name, result.outcomes)
        return answer

    writes = pipeline.writes or pipeline.queues
    return await (call.write if writes and not options.dry_run else call.read)(work, large=pipeline.is_load)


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
        own_rows=True,
        example={"rows": [QUERY_EXAMPLE], "dry_run": False},
        answer_example={
            "stale": False,
            "steps": [{"step": "fuzzy_lookup", "in": 1, "out": 0}],
            "results": [_RESULT | {"candidates": [{"key": 1, "row": ROW_EXAMPLE, **_SCORES}]}],
        },
        errors=(404, 409, 413, 422, 503),
        retryable=True,
        writes=True,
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
